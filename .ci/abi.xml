<abi-corpus version='2.1' soname='libbsk.so.0'>
  <elf-function-symbols>
    <elf-symbol name='bsk_alloc' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_attention' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_attention_backward' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_attention_backward_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_attention_merge' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_attention_merge_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_attention_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_attention_variant' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_batched' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_block_means' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_block_means_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_block_norms' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_block_norms_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_clear_padding' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_clear_padding_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_combine' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_combine_backward' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_combine_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_compress' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_compress_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_compressed' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_context_backend' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_context_compute_capability' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_context_create' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_context_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_context_device_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_copy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_decompress' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_decompress_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_dense' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_elementwise' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_elementwise_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_error_message' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_from_floats' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_gather' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_gather_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_grid' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_grid_batched' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_grid_rectangular' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_interleaved_heads' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_block_cols' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_block_diagonal' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_block_rows' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_blocks' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_capacity' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_causal' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_density' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_documents' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_draw' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_dynamic' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_find' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_from_blocks' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_from_bsr' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_from_elements' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_from_indices' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_from_mask' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_from_topology' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_from_values' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_full' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_global' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_grid' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_intersection' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_moved' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_product' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_random' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_strided' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_to_bsr' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_to_mask' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_transpose' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_union' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_layout_window' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_matmul' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_matmul_check' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_matmul_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_matmul_tune' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_matmul_variant' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_move' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_move_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_operand_bytes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_plan_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_plan_variant' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_plan_workspace_bytes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_prune' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_prune_check' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_prune_check_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_prune_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_quantise' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_quantise_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_reduce' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_reduce_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_route' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_route_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_scale_count' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_scatter' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_scatter_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_softmax' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_softmax_backward' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_softmax_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_sparse' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_status_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_to_floats' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_topology' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_topology_bytes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_topology_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_transpose_topology' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_transpose_topology_plan' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_transposed' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_type_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_type_size' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_version' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='bsk_wait' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='src/attention/merge.c' language='LANG_C11'>
    <enum-decl name='bsk_format' id='2a2fb826'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_NO_FORMAT' value='0'/>
      <enumerator name='BSK_FORMAT_DENSE' value='1'/>
      <enumerator name='BSK_FORMAT_BLOCKS' value='2'/>
      <enumerator name='BSK_FORMAT_2_4_V1' value='3'/>
    </enum-decl>
    <enum-decl name='bsk_orientation' id='8ee08dd5'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_AS_STORED' value='0'/>
      <enumerator name='BSK_TRANSPOSED' value='1'/>
    </enum-decl>
    <enum-decl name='bsk_status' id='2e9758eb'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_OK' value='0'/>
      <enumerator name='BSK_ERROR_INVALID' value='1'/>
      <enumerator name='BSK_ERROR_UNSUPPORTED' value='2'/>
      <enumerator name='BSK_ERROR_OUT_OF_MEMORY' value='3'/>
      <enumerator name='BSK_ERROR_NO_DEVICE' value='4'/>
      <enumerator name='BSK_ERROR_CUDA' value='5'/>
    </enum-decl>
    <enum-decl name='bsk_type' id='6ad8e261'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_NO_TYPE' value='0'/>
      <enumerator name='BSK_F16' value='1'/>
      <enumerator name='BSK_BF16' value='2'/>
      <enumerator name='BSK_F32' value='3'/>
      <enumerator name='BSK_F64' value='4'/>
      <enumerator name='BSK_F8_E4M3' value='5'/>
      <enumerator name='BSK_F8_E5M2' value='6'/>
      <enumerator name='BSK_I8' value='7'/>
      <enumerator name='BSK_U8' value='8'/>
      <enumerator name='BSK_I16' value='9'/>
      <enumerator name='BSK_I32' value='10'/>
      <enumerator name='BSK_I64' value='11'/>
    </enum-decl>
    <type-decl name='float' size-in-bits='32' id='a6c45d85'/>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <array-type-def dimensions='1' type-id='9da381c4' size-in-bits='384' id='2de31ed9'>
      <subrange length='6' type-id='f0981eeb' id='52fa524b'/>
    </array-type-def>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='bsk_attention_merge_args' size-in-bits='448' is-struct='yes' visibility='default' id='6c7fe407'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='a' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='b' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='a_lse' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='b_lse' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='lse' type-id='361f7a7d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_attention_merge_params' size-in-bits='6208' is-struct='yes' visibility='default' id='6492c7d4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='a' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='b' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='a_lse' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4160'>
        <var-decl name='b_lse' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='5184'>
        <var-decl name='lse' type-id='8c11d066' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_operand' size-in-bits='1024' is-struct='yes' visibility='default' id='02afa5a9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='format' type-id='7fece3aa' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='type' type-id='08fd6535' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='orientation' type-id='a93c1189' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='alignment' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='batch' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='heads' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='rows' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='cols' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='batch_stride' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='head_stride' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='row_stride' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='reserved' type-id='2de31ed9' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='bsk_attention_merge_args' type-id='6c7fe407' id='a34d0b02'/>
    <typedef-decl name='bsk_attention_merge_params' type-id='6492c7d4' id='610c2385'/>
    <typedef-decl name='bsk_format' type-id='2a2fb826' id='7fece3aa'/>
    <typedef-decl name='bsk_operand' type-id='02afa5a9' id='8c11d066'/>
    <typedef-decl name='bsk_orientation' type-id='8ee08dd5' id='a93c1189'/>
    <typedef-decl name='bsk_status' type-id='2e9758eb' id='83b857a7'/>
    <typedef-decl name='bsk_stream' type-id='075513f9' id='58aa64ed'/>
    <typedef-decl name='bsk_type' type-id='6ad8e261' id='08fd6535'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <pointer-type-def type-id='20f43441' size-in-bits='64' id='075513f9'/>
    <qualified-type-def type-id='a34d0b02' const='yes' id='0d392212'/>
    <pointer-type-def type-id='0d392212' size-in-bits='64' id='08f0de28'/>
    <qualified-type-def type-id='610c2385' const='yes' id='a23fc975'/>
    <pointer-type-def type-id='a23fc975' size-in-bits='64' id='c96a008d'/>
    <qualified-type-def type-id='a6c45d85' const='yes' id='73f3791e'/>
    <pointer-type-def type-id='73f3791e' size-in-bits='64' id='bc47ccdc'/>
    <pointer-type-def type-id='a6c45d85' size-in-bits='64' id='361f7a7d'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43441'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='bsk_attention_merge_plan' mangled-name='bsk_attention_merge_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_attention_merge_plan'>
      <parameter type-id='c96a008d' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_attention_merge' mangled-name='bsk_attention_merge' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_attention_merge'>
      <parameter type-id='08f0de28' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/attention/plan.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <enum-decl name='bsk_causality' id='bb1aeda0'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_BIDIRECTIONAL' value='0'/>
      <enumerator name='BSK_CAUSAL' value='1'/>
    </enum-decl>
    <enum-decl name='bsk_determinism' id='0cf18c86'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_ANY_ORDER' value='0'/>
      <enumerator name='BSK_DETERMINISTIC' value='1'/>
    </enum-decl>
    <enum-decl name='bsk_diagonal' id='4b300896'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_DIAGONAL_TOP_LEFT' value='0'/>
      <enumerator name='BSK_DIAGONAL_BOTTOM_RIGHT' value='1'/>
    </enum-decl>
    <enum-decl name='bsk_lengths' id='d76ee9a6'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_LENGTHS_NONE' value='0'/>
      <enumerator name='BSK_LENGTHS_KEYS' value='1'/>
      <enumerator name='BSK_LENGTHS_QUERIES' value='2'/>
      <enumerator name='BSK_LENGTHS_BOTH' value='3'/>
    </enum-decl>
    <enum-decl name='bsk_packing' id='9c16d484'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_PACKED_NONE' value='0'/>
      <enumerator name='BSK_PACKED_KEYS' value='1'/>
      <enumerator name='BSK_PACKED_QUERIES' value='2'/>
      <enumerator name='BSK_PACKED_BOTH' value='3'/>
    </enum-decl>
    <enum-decl name='bsk_precision' id='1753206b'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_PRECISION_FULL' value='0'/>
      <enumerator name='BSK_PRECISION_TF32' value='1'/>
      <enumerator name='BSK_PRECISION_FAST_FP8' value='2'/>
    </enum-decl>
    <class-decl name='bsk_attention_params' size-in-bits='13888' is-struct='yes' visibility='default' id='5982bafd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='q' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='k' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='v' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3200'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4224'>
        <var-decl name='mask' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='5248'>
        <var-decl name='bias' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='6272'>
        <var-decl name='window' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='6336'>
        <var-decl name='causality' type-id='dafc00b4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='6368'>
        <var-decl name='diagonal' type-id='657c0dd2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='6400'>
        <var-decl name='lengths' type-id='694ca24a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='6432'>
        <var-decl name='determinism' type-id='569f5b7a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='6464'>
        <var-decl name='d_out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='7488'>
        <var-decl name='d_q' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8512'>
        <var-decl name='d_k' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='9536'>
        <var-decl name='d_v' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10560'>
        <var-decl name='variant' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10624'>
        <var-decl name='key_block_lengths' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='11648'>
        <var-decl name='packing' type-id='4246c480' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='11680'>
        <var-decl name='sequences' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='11712'>
        <var-decl name='page_table' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='12736'>
        <var-decl name='relative_bias' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='13760'>
        <var-decl name='relative_origin' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='13824'>
        <var-decl name='soft_cap' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='13856'>
        <var-decl name='precision' type-id='56b3811f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_attention_params' type-id='5982bafd' id='0e49a7e8'/>
    <typedef-decl name='bsk_causality' type-id='bb1aeda0' id='dafc00b4'/>
    <typedef-decl name='bsk_determinism' type-id='0cf18c86' id='569f5b7a'/>
    <typedef-decl name='bsk_diagonal' type-id='4b300896' id='657c0dd2'/>
    <typedef-decl name='bsk_lengths' type-id='d76ee9a6' id='694ca24a'/>
    <typedef-decl name='bsk_packing' type-id='9c16d484' id='4246c480'/>
    <typedef-decl name='bsk_precision' type-id='1753206b' id='56b3811f'/>
    <qualified-type-def type-id='0e49a7e8' const='yes' id='b0db7fd8'/>
    <pointer-type-def type-id='b0db7fd8' size-in-bits='64' id='5b8a69f6'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <function-decl name='bsk_attention_plan' mangled-name='bsk_attention_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_attention_plan'>
      <parameter type-id='5b8a69f6' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_attention_backward_plan' mangled-name='bsk_attention_backward_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_attention_backward_plan'>
      <parameter type-id='5b8a69f6' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/attention/problem.c' language='LANG_C11'>
    <function-decl name='bsk_interleaved_heads' mangled-name='bsk_interleaved_heads' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_interleaved_heads'>
      <parameter type-id='9da381c4' name='batch'/>
      <parameter type-id='9da381c4' name='tokens'/>
      <parameter type-id='9da381c4' name='heads'/>
      <parameter type-id='9da381c4' name='size'/>
      <parameter type-id='08fd6535' name='type'/>
      <return type-id='8c11d066'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/attention/run.c' language='LANG_C11'>
    <class-decl name='bsk_attention_args' size-in-bits='1408' is-struct='yes' visibility='default' id='cdd371aa'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='q' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='k' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='v' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='mask' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='query_lengths' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='key_lengths' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='lse' type-id='361f7a7d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='scale' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='workspace' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='key_block_lengths' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='query_offsets' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='key_offsets' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='page_table' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='key_scales' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='value_scales' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='relative_bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='sinks' type-id='bc47ccdc' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_attention_backward_args' size-in-bits='1728' is-struct='yes' visibility='default' id='98eb86b2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='q' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='k' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='v' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='mask' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='query_lengths' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='key_lengths' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='lse' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='scale' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='d_out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='d_q' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='d_k' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='d_v' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='d_bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='workspace' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='key_block_lengths' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='query_offsets' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='key_offsets' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='d_lse' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='relative_bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='sinks' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='d_relative_bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='d_sinks' type-id='361f7a7d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_attention_args' type-id='cdd371aa' id='22c970fb'/>
    <typedef-decl name='bsk_attention_backward_args' type-id='98eb86b2' id='797499d5'/>
    <qualified-type-def type-id='22c970fb' const='yes' id='a8b2d18b'/>
    <pointer-type-def type-id='a8b2d18b' size-in-bits='64' id='32800073'/>
    <qualified-type-def type-id='797499d5' const='yes' id='d4c29865'/>
    <pointer-type-def type-id='d4c29865' size-in-bits='64' id='3d55c45d'/>
    <qualified-type-def type-id='3ff5601b' const='yes' id='922df12b'/>
    <pointer-type-def type-id='922df12b' size-in-bits='64' id='1f526493'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43442'/>
    <function-decl name='bsk_attention' mangled-name='bsk_attention' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_attention'>
      <parameter type-id='32800073' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_attention_backward' mangled-name='bsk_attention_backward' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_attention_backward'>
      <parameter type-id='3d55c45d' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/attention/variants.c' language='LANG_C11'>
    <function-decl name='bsk_attention_variant' mangled-name='bsk_attention_variant' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_attention_variant'>
      <parameter type-id='95e97e5e' name='index'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/block_norms/from_values.c' language='LANG_C11'>
    <enum-decl name='bsk_selection' id='ec0a7191'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_KEEP_NONZERO' value='0'/>
      <enumerator name='BSK_KEEP_LARGEST' value='1'/>
      <enumerator name='BSK_KEEP_LARGEST_PER_ROW' value='2'/>
    </enum-decl>
    <class-decl name='bsk_survey' size-in-bits='1280' is-struct='yes' visibility='default' id='6fca4c12'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='operand' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='values' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='block' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1184'>
        <var-decl name='selection' type-id='1eb73f7d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='count' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_selection' type-id='ec0a7191' id='1eb73f7d'/>
    <typedef-decl name='bsk_survey' type-id='6fca4c12' id='1d10314f'/>
    <qualified-type-def type-id='1d10314f' const='yes' id='fafe073f'/>
    <pointer-type-def type-id='fafe073f' size-in-bits='64' id='32e5260f'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43443'/>
    <function-decl name='bsk_layout_from_values' mangled-name='bsk_layout_from_values' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_from_values'>
      <parameter type-id='32e5260f' name='survey'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/block_norms/summary.c' language='LANG_C11'>
    <class-decl name='bsk_summary_args' size-in-bits='320' is-struct='yes' visibility='default' id='0bc2ff58'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='lengths' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_summary_params' size-in-bits='3200' is-struct='yes' visibility='default' id='7fad85ef'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='lengths' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='block' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3168'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_summary_args' type-id='0bc2ff58' id='5cebabf1'/>
    <typedef-decl name='bsk_summary_params' type-id='7fad85ef' id='593e98ea'/>
    <qualified-type-def type-id='5cebabf1' const='yes' id='b92dd421'/>
    <pointer-type-def type-id='b92dd421' size-in-bits='64' id='8e24cd51'/>
    <qualified-type-def type-id='593e98ea' const='yes' id='56ea267a'/>
    <pointer-type-def type-id='56ea267a' size-in-bits='64' id='229a4ff0'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43444'/>
    <function-decl name='bsk_block_means_plan' mangled-name='bsk_block_means_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_block_means_plan'>
      <parameter type-id='229a4ff0' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_block_norms_plan' mangled-name='bsk_block_norms_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_block_norms_plan'>
      <parameter type-id='229a4ff0' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_block_means' mangled-name='bsk_block_means' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_block_means'>
      <parameter type-id='8e24cd51' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_block_norms' mangled-name='bsk_block_norms' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_block_norms'>
      <parameter type-id='8e24cd51' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/core/element.c' language='LANG_C11'>
    <function-decl name='bsk_type_size' mangled-name='bsk_type_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_type_size'>
      <parameter type-id='08fd6535' name='type'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='bsk_type_name' mangled-name='bsk_type_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_type_name'>
      <parameter type-id='08fd6535' name='type'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='bsk_from_floats' mangled-name='bsk_from_floats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_from_floats'>
      <parameter type-id='08fd6535' name='type'/>
      <parameter type-id='bc47ccdc' name='floats'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='eaa32e2f' name='elements'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_to_floats' mangled-name='bsk_to_floats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_to_floats'>
      <parameter type-id='08fd6535' name='type'/>
      <parameter type-id='eaa32e2f' name='elements'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='361f7a7d' name='floats'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/core/status.c' language='LANG_C11'>
    <function-decl name='bsk_error_message' mangled-name='bsk_error_message' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_error_message'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='bsk_status_name' mangled-name='bsk_status_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_status_name'>
      <parameter type-id='83b857a7' name='status'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='bsk_version' mangled-name='bsk_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_version'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/device/context.c' language='LANG_C11'>
    <enum-decl name='bsk_backend' id='8575edc3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_BACKEND_AUTO' value='0'/>
      <enumerator name='BSK_BACKEND_CUDA' value='1'/>
      <enumerator name='BSK_BACKEND_CPU' value='2'/>
    </enum-decl>
    <enum-decl name='bsk_log_level' id='b746bbfc'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_LOG_DEFAULT' value='0'/>
      <enumerator name='BSK_LOG_OFF' value='1'/>
      <enumerator name='BSK_LOG_WARNING' value='2'/>
      <enumerator name='BSK_LOG_INFO' value='3'/>
      <enumerator name='BSK_LOG_DEBUG' value='4'/>
    </enum-decl>
    <class-decl name='bsk_context_params' size-in-bits='448' is-struct='yes' visibility='default' id='b9b6925e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='backend' type-id='c569eb97' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='device' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='log' type-id='fc91a0c6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='log_level' type-id='6c2afd00' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='allocate' type-id='0bc7c9b4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='release' type-id='debb4ee8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_backend' type-id='8575edc3' id='c569eb97'/>
    <typedef-decl name='bsk_context_params' type-id='b9b6925e' id='fd0a1827'/>
    <typedef-decl name='bsk_log_level' type-id='b746bbfc' id='6c2afd00'/>
    <qualified-type-def type-id='fd0a1827' const='yes' id='cffc2597'/>
    <pointer-type-def type-id='cffc2597' size-in-bits='64' id='26ef6887'/>
    <pointer-type-def type-id='d6cdf41c' size-in-bits='64' id='fc91a0c6'/>
    <pointer-type-def type-id='c039af2e' size-in-bits='64' id='debb4ee8'/>
    <pointer-type-def type-id='3b757b4a' size-in-bits='64' id='0bc7c9b4'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43445'/>
    <function-decl name='bsk_context_create' mangled-name='bsk_context_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_context_create'>
      <parameter type-id='26ef6887' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_context_destroy' mangled-name='bsk_context_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_context_destroy'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='bsk_context_backend' mangled-name='bsk_context_backend' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_context_backend'>
      <return type-id='c569eb97'/>
    </function-decl>
    <function-decl name='bsk_context_device_name' mangled-name='bsk_context_device_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_context_device_name'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='bsk_context_compute_capability' mangled-name='bsk_context_compute_capability' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_context_compute_capability'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='bsk_alloc' mangled-name='bsk_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_alloc'>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='63e171df' name='memory'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_free' mangled-name='bsk_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_free'>
      <parameter type-id='eaa32e2f' name='memory'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='bsk_copy' mangled-name='bsk_copy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_copy'>
      <parameter type-id='eaa32e2f' name='to'/>
      <parameter type-id='eaa32e2f' name='from'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_wait' mangled-name='bsk_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_wait'>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-type size-in-bits='64' id='d6cdf41c'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='6c2afd00'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c039af2e'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='3b757b4a'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='eaa32e2f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='src/experts/combine.c' language='LANG_C11'>
    <class-decl name='bsk_combine_args' size-in-bits='448' is-struct='yes' visibility='default' id='814d4f57'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='rows' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='weights' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='tokens' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='in_rows' type-id='505bed1a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_combine_backward_args' size-in-bits='576' is-struct='yes' visibility='default' id='2da87a31'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='rows' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='weights' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='d_out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='d_in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='d_weights' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='tokens' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='in_rows' type-id='505bed1a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_combine_params' size-in-bits='4160' is-struct='yes' visibility='default' id='9686d8c4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='rows' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='weights' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_combine_args' type-id='814d4f57' id='f6ce7772'/>
    <typedef-decl name='bsk_combine_backward_args' type-id='2da87a31' id='4caae3ca'/>
    <typedef-decl name='bsk_combine_params' type-id='9686d8c4' id='edd64fd5'/>
    <qualified-type-def type-id='f6ce7772' const='yes' id='ba9524a2'/>
    <pointer-type-def type-id='ba9524a2' size-in-bits='64' id='40c88218'/>
    <qualified-type-def type-id='4caae3ca' const='yes' id='01e8783a'/>
    <pointer-type-def type-id='01e8783a' size-in-bits='64' id='10f50130'/>
    <qualified-type-def type-id='edd64fd5' const='yes' id='632ac525'/>
    <pointer-type-def type-id='632ac525' size-in-bits='64' id='2b54369d'/>
    <qualified-type-def type-id='9da381c4' const='yes' id='f07b7694'/>
    <pointer-type-def type-id='f07b7694' size-in-bits='64' id='505bed1a'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43446'/>
    <function-decl name='bsk_combine_plan' mangled-name='bsk_combine_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_combine_plan'>
      <parameter type-id='2b54369d' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_combine' mangled-name='bsk_combine' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_combine'>
      <parameter type-id='40c88218' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_combine_backward' mangled-name='bsk_combine_backward' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_combine_backward'>
      <parameter type-id='10f50130' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/experts/quantise.c' language='LANG_C11'>
    <enum-decl name='bsk_spread' id='0f05e362'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_ABSENT' value='0'/>
      <enumerator name='BSK_PER_TENSOR' value='1'/>
      <enumerator name='BSK_PER_ROW' value='2'/>
      <enumerator name='BSK_PER_COL' value='3'/>
      <enumerator name='BSK_PER_1X128' value='4'/>
      <enumerator name='BSK_PER_128X128' value='5'/>
    </enum-decl>
    <class-decl name='bsk_quantise_args' size-in-bits='320' is-struct='yes' visibility='default' id='3aa6e79a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='scales' type-id='361f7a7d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='rows' type-id='505bed1a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_quantise_params' size-in-bits='2176' is-struct='yes' visibility='default' id='1394918d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='spread' type-id='d6bd5c66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2144'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_quantise_args' type-id='3aa6e79a' id='0b645df1'/>
    <typedef-decl name='bsk_quantise_params' type-id='1394918d' id='d1939aea'/>
    <typedef-decl name='bsk_spread' type-id='0f05e362' id='d6bd5c66'/>
    <qualified-type-def type-id='0b645df1' const='yes' id='f674ad41'/>
    <pointer-type-def type-id='f674ad41' size-in-bits='64' id='64acff71'/>
    <qualified-type-def type-id='d1939aea' const='yes' id='955b389a'/>
    <pointer-type-def type-id='955b389a' size-in-bits='64' id='ce9a3d10'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43447'/>
    <function-decl name='bsk_scale_count' mangled-name='bsk_scale_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_scale_count'>
      <parameter type-id='8c11d066' name='operand'/>
      <parameter type-id='d6bd5c66' name='spread'/>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='bsk_quantise_plan' mangled-name='bsk_quantise_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_quantise_plan'>
      <parameter type-id='ce9a3d10' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_quantise' mangled-name='bsk_quantise' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_quantise'>
      <parameter type-id='64acff71' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/experts/route.c' language='LANG_C11'>
    <class-decl name='bsk_route_args' size-in-bits='640' is-struct='yes' visibility='default' id='81de8183'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ids' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='offsets' type-id='4aafb922' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='rows' type-id='4aafb922' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='sources' type-id='4aafb922' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='order' type-id='4aafb922' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bad_ids' type-id='4aafb922' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='tokens' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='workspace' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_route_params' size-in-bits='1152' is-struct='yes' visibility='default' id='47f69720'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ids' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='experts' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1120'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_route_args' type-id='81de8183' id='220ea85e'/>
    <typedef-decl name='bsk_route_params' type-id='47f69720' id='a1bf8a61'/>
    <qualified-type-def type-id='220ea85e' const='yes' id='78cf212e'/>
    <pointer-type-def type-id='78cf212e' size-in-bits='64' id='3210f94c'/>
    <qualified-type-def type-id='a1bf8a61' const='yes' id='c0c56011'/>
    <pointer-type-def type-id='c0c56011' size-in-bits='64' id='b1b67ce1'/>
    <pointer-type-def type-id='3ff5601b' size-in-bits='64' id='4aafb922'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43448'/>
    <function-decl name='bsk_route_plan' mangled-name='bsk_route_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_route_plan'>
      <parameter type-id='b1b67ce1' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_route' mangled-name='bsk_route' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_route'>
      <parameter type-id='3210f94c' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/gather/from_indices.c' language='LANG_C11'>
    <enum-decl name='bsk_axis' id='498b4068'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_AXIS_COL' value='0'/>
      <enumerator name='BSK_AXIS_ROW' value='1'/>
      <enumerator name='BSK_AXIS_HEAD' value='2'/>
      <enumerator name='BSK_AXIS_BATCH' value='3'/>
    </enum-decl>
    <array-type-def dimensions='1' type-id='3ff5601b' size-in-bits='224' id='a86051d1'>
      <subrange length='7' type-id='f0981eeb' id='16fc326e'/>
    </array-type-def>
    <class-decl name='bsk_block_grid' size-in-bits='512' is-struct='yes' visibility='default' id='33b9fabe'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='batch' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='heads' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='rows' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='cols' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='block' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='' type-id='ac5ab595' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_indices' size-in-bits='1216' is-struct='yes' visibility='default' id='7200bb81'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='index' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='values' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='axis' type-id='bdf8e84c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1184'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_axis' type-id='498b4068' id='bdf8e84c'/>
    <typedef-decl name='bsk_block_grid' type-id='33b9fabe' id='ff1e5ad3'/>
    <typedef-decl name='bsk_indices' type-id='7200bb81' id='a451a54a'/>
    <union-decl name='__anonymous_union__' size-in-bits='224' is-anonymous='yes' visibility='default' id='ac5ab595'>
      <data-member access='public'>
        <var-decl name='block_height' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='reserved' type-id='a86051d1' visibility='default'/>
      </data-member>
    </union-decl>
    <qualified-type-def type-id='a451a54a' const='yes' id='6b6380da'/>
    <pointer-type-def type-id='6b6380da' size-in-bits='64' id='fda3f9d0'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43449'/>
    <function-decl name='bsk_layout_from_indices' mangled-name='bsk_layout_from_indices' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_from_indices'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='fda3f9d0' name='indices'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/gather/gather.c' language='LANG_C11'>
    <class-decl name='bsk_gather_args' size-in-bits='640' is-struct='yes' visibility='default' id='7c979369'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='index' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='weights' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bad_indices' type-id='5d6479ae' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='in_rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='out_rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='in_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='out_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_gather_params' size-in-bits='4224' is-struct='yes' visibility='default' id='dcdd3432'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='index' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='weights' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4160'>
        <var-decl name='axis' type-id='bdf8e84c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4192'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='bsk_gather_args' type-id='7c979369' id='aba1ac72'/>
    <typedef-decl name='bsk_gather_params' type-id='dcdd3432' id='29b90cd5'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <qualified-type-def type-id='aba1ac72' const='yes' id='5b7dce42'/>
    <pointer-type-def type-id='5b7dce42' size-in-bits='64' id='6f0bedb8'/>
    <qualified-type-def type-id='29b90cd5' const='yes' id='855d8ac5'/>
    <pointer-type-def type-id='855d8ac5' size-in-bits='64' id='e141b63d'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f4344a'/>
    <function-decl name='bsk_gather_plan' mangled-name='bsk_gather_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_gather_plan'>
      <parameter type-id='e141b63d' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_gather' mangled-name='bsk_gather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_gather'>
      <parameter type-id='6f0bedb8' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/gather/scatter.c' language='LANG_C11'>
    <enum-decl name='bsk_reduction' id='988464fe'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_REDUCTION_NONE' value='0'/>
      <enumerator name='BSK_REDUCTION_SUM' value='1'/>
      <enumerator name='BSK_REDUCTION_MAX' value='2'/>
    </enum-decl>
    <enum-decl name='bsk_scatter_start' id='2da53a6e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_SCATTER_FROM_NOTHING' value='0'/>
      <enumerator name='BSK_SCATTER_FROM_OUT' value='1'/>
    </enum-decl>
    <class-decl name='bsk_scatter_args' size-in-bits='768' is-struct='yes' visibility='default' id='9ee21c12'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='index' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='weights' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bad_indices' type-id='5d6479ae' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='in_rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='out_rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='workspace' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='in_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='out_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_scatter_params' size-in-bits='4288' is-struct='yes' visibility='default' id='dbb25375'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='index' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='weights' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4160'>
        <var-decl name='axis' type-id='bdf8e84c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4192'>
        <var-decl name='reduction' type-id='c29e37aa' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4224'>
        <var-decl name='start' type-id='27a345fa' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4256'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_reduction' type-id='988464fe' id='c29e37aa'/>
    <typedef-decl name='bsk_scatter_args' type-id='9ee21c12' id='427598a3'/>
    <typedef-decl name='bsk_scatter_params' type-id='dbb25375' id='770fbd40'/>
    <typedef-decl name='bsk_scatter_start' type-id='2da53a6e' id='27a345fa'/>
    <qualified-type-def type-id='427598a3' const='yes' id='728ac9d3'/>
    <pointer-type-def type-id='728ac9d3' size-in-bits='64' id='497bf2fb'/>
    <qualified-type-def type-id='770fbd40' const='yes' id='b40bced0'/>
    <pointer-type-def type-id='b40bced0' size-in-bits='64' id='6896d38e'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f4344b'/>
    <function-decl name='bsk_scatter_plan' mangled-name='bsk_scatter_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_scatter_plan'>
      <parameter type-id='6896d38e' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_scatter' mangled-name='bsk_scatter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_scatter'>
      <parameter type-id='497bf2fb' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/algebra.c' language='LANG_C11'>
    <function-decl name='bsk_layout_transpose' mangled-name='bsk_layout_transpose' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_transpose'>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_union' mangled-name='bsk_layout_union' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_union'>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_intersection' mangled-name='bsk_layout_intersection' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_intersection'>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_product' mangled-name='bsk_layout_product' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_product'>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/coordinates.c' language='LANG_C11'>
    <class-decl name='bsk_coordinates' size-in-bits='384' is-struct='yes' visibility='default' id='035e3f0b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='count' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='rows' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='cols' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='patterns' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='index_type' type-id='08fd6535' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='base' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_coordinates' type-id='035e3f0b' id='ca069750'/>
    <qualified-type-def type-id='ca069750' const='yes' id='5487d7a0'/>
    <pointer-type-def type-id='5487d7a0' size-in-bits='64' id='9bd84e3e'/>
    <pointer-type-def type-id='9da381c4' size-in-bits='64' id='cb785ebf'/>
    <function-decl name='bsk_layout_from_blocks' mangled-name='bsk_layout_from_blocks' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_from_blocks'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9bd84e3e' name='blocks'/>
      <parameter type-id='cb785ebf' name='positions'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_from_elements' mangled-name='bsk_layout_from_elements' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_from_elements'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9bd84e3e' name='elements'/>
      <parameter type-id='cb785ebf' name='offsets'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/diagonal.c' language='LANG_C11'>
    <function-decl name='bsk_layout_block_diagonal' mangled-name='bsk_layout_block_diagonal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_block_diagonal'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9da381c4' name='groups'/>
      <parameter type-id='505bed1a' name='block_rows'/>
      <parameter type-id='505bed1a' name='block_cols'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/draw.c' language='LANG_C11'>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <function-decl name='bsk_layout_draw' mangled-name='bsk_layout_draw' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_draw'>
      <parameter type-id='9da381c4' name='pattern'/>
      <parameter type-id='3ff5601b' name='side'/>
      <parameter type-id='26a90f95' name='text'/>
      <parameter type-id='b59d7dce' name='text_bytes'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/dynamic.c' language='LANG_C11'>
    <enum-decl name='bsk_traversal' id='855893bd'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_ROWS_AND_COLUMNS' value='0'/>
      <enumerator name='BSK_ROWS_ONLY' value='1'/>
    </enum-decl>
    <class-decl name='bsk_capacity' size-in-bits='256' is-struct='yes' visibility='default' id='c862a7e0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='row_blocks' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='pattern_blocks' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='traversal' type-id='7fc13289' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_capacity' type-id='c862a7e0' id='a5637fc1'/>
    <typedef-decl name='bsk_traversal' type-id='855893bd' id='7fc13289'/>
    <qualified-type-def type-id='a5637fc1' const='yes' id='27d3b8f1'/>
    <pointer-type-def type-id='27d3b8f1' size-in-bits='64' id='8d4c00c1'/>
    <function-decl name='bsk_layout_dynamic' mangled-name='bsk_layout_dynamic' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_dynamic'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='8d4c00c1' name='capacity'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_capacity' mangled-name='bsk_layout_capacity' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_capacity'>
      <return type-id='9da381c4'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/import.c' language='LANG_C11'>
    <class-decl name='bsk_bsr' size-in-bits='320' is-struct='yes' visibility='default' id='c1b63813'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='row_offsets' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='columns' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='blocks' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='index_type' type-id='08fd6535' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='base' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='bsk_bsr' type-id='c1b63813' id='c6e7ee98'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <qualified-type-def type-id='c6e7ee98' const='yes' id='0eea2708'/>
    <pointer-type-def type-id='0eea2708' size-in-bits='64' id='9c9b9a86'/>
    <qualified-type-def type-id='b96825af' const='yes' id='2b61797f'/>
    <pointer-type-def type-id='2b61797f' size-in-bits='64' id='9f7200cf'/>
    <function-decl name='bsk_layout_from_mask' mangled-name='bsk_layout_from_mask' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_from_mask'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9f7200cf' name='mask'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_from_bsr' mangled-name='bsk_layout_from_bsr' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_from_bsr'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9c9b9a86' name='bsr'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/layout.c' language='LANG_C11'>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <pointer-type-def type-id='b96825af' size-in-bits='64' id='ae3e8ca6'/>
    <function-decl name='bsk_grid' mangled-name='bsk_grid' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_grid'>
      <parameter type-id='9da381c4' name='rows'/>
      <parameter type-id='9da381c4' name='cols'/>
      <parameter type-id='3ff5601b' name='block'/>
      <return type-id='ff1e5ad3'/>
    </function-decl>
    <function-decl name='bsk_grid_rectangular' mangled-name='bsk_grid_rectangular' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_grid_rectangular'>
      <parameter type-id='9da381c4' name='rows'/>
      <parameter type-id='9da381c4' name='cols'/>
      <parameter type-id='3ff5601b' name='block_height'/>
      <parameter type-id='3ff5601b' name='block_width'/>
      <return type-id='ff1e5ad3'/>
    </function-decl>
    <function-decl name='bsk_grid_batched' mangled-name='bsk_grid_batched' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_grid_batched'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9da381c4' name='batch'/>
      <parameter type-id='9da381c4' name='heads'/>
      <return type-id='ff1e5ad3'/>
    </function-decl>
    <function-decl name='bsk_layout_destroy' mangled-name='bsk_layout_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_destroy'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='bsk_layout_grid' mangled-name='bsk_layout_grid' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_grid'>
      <return type-id='ff1e5ad3'/>
    </function-decl>
    <function-decl name='bsk_layout_block_rows' mangled-name='bsk_layout_block_rows' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_block_rows'>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='bsk_layout_block_cols' mangled-name='bsk_layout_block_cols' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_block_cols'>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='bsk_layout_blocks' mangled-name='bsk_layout_blocks' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_blocks'>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='bsk_layout_density' mangled-name='bsk_layout_density' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_density'>
      <return type-id='a0eb0f08'/>
    </function-decl>
    <function-decl name='bsk_layout_find' mangled-name='bsk_layout_find' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_find'>
      <parameter type-id='9da381c4' name='pattern'/>
      <parameter type-id='9da381c4' name='block_row'/>
      <parameter type-id='9da381c4' name='block_col'/>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='bsk_layout_to_mask' mangled-name='bsk_layout_to_mask' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_to_mask'>
      <parameter type-id='ae3e8ca6' name='mask'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_to_bsr' mangled-name='bsk_layout_to_bsr' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_to_bsr'>
      <parameter type-id='08fd6535' name='index_type'/>
      <parameter type-id='3ff5601b' name='base'/>
      <parameter type-id='eaa32e2f' name='row_offsets'/>
      <parameter type-id='eaa32e2f' name='columns'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/patterns.c' language='LANG_C11'>
    <function-decl name='bsk_layout_causal' mangled-name='bsk_layout_causal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_causal'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='657c0dd2' name='diagonal'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_window' mangled-name='bsk_layout_window' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_window'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9da381c4' name='window'/>
      <parameter type-id='dafc00b4' name='causality'/>
      <parameter type-id='657c0dd2' name='diagonal'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_strided' mangled-name='bsk_layout_strided' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_strided'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='9da381c4' name='stride_blocks'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_documents' mangled-name='bsk_layout_documents' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_documents'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='505bed1a' name='lengths'/>
      <parameter type-id='9da381c4' name='count'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_global' mangled-name='bsk_layout_global' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_global'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='505bed1a' name='tokens'/>
      <parameter type-id='9da381c4' name='count'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/layout/random.c' language='LANG_C11'>
    <function-decl name='bsk_layout_random' mangled-name='bsk_layout_random' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_random'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <parameter type-id='a0eb0f08' name='density'/>
      <parameter type-id='9c313c2d' name='seed'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_layout_full' mangled-name='bsk_layout_full' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_full'>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/matmul/calls.c' language='LANG_C11'>
    <enum-decl name='bsk_activation' id='18ab9679'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_ACTIVATION_NONE' value='0'/>
      <enumerator name='BSK_ACTIVATION_RELU' value='1'/>
      <enumerator name='BSK_ACTIVATION_GELU' value='2'/>
      <enumerator name='BSK_ACTIVATION_SILU' value='3'/>
      <enumerator name='BSK_ACTIVATION_RELU_GRADIENT' value='4'/>
      <enumerator name='BSK_ACTIVATION_GELU_GRADIENT' value='5'/>
      <enumerator name='BSK_ACTIVATION_SILU_GRADIENT' value='6'/>
      <enumerator name='BSK_ACTIVATION_SWIGLU' value='7'/>
      <enumerator name='BSK_ACTIVATION_GEGLU' value='8'/>
      <enumerator name='BSK_ACTIVATION_SWIGLU_GRADIENT' value='9'/>
      <enumerator name='BSK_ACTIVATION_GEGLU_GRADIENT' value='10'/>
    </enum-decl>
    <enum-decl name='bsk_gathered' id='142807a7'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_GATHERED_NONE' value='0'/>
      <enumerator name='BSK_GATHERED_A' value='1'/>
      <enumerator name='BSK_GATHERED_B' value='2'/>
    </enum-decl>
    <enum-decl name='bsk_ragged' id='c184f6a7'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_RAGGED_NONE' value='0'/>
      <enumerator name='BSK_RAGGED_M' value='1'/>
      <enumerator name='BSK_RAGGED_K' value='2'/>
    </enum-decl>
    <enum-decl name='bsk_second_output' id='f89b887b'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_SECOND_OUTPUT_NONE' value='0'/>
      <enumerator name='BSK_SECOND_OUTPUT_PRE_ACTIVATION' value='1'/>
    </enum-decl>
    <enum-decl name='bsk_split_k' id='17c3d3f1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_SPLIT_K_AUTO' value='0'/>
      <enumerator name='BSK_SPLIT_K_NONE' value='1'/>
      <enumerator name='BSK_SPLIT_K_ONE_KERNEL' value='2'/>
      <enumerator name='BSK_SPLIT_K_TWO_KERNELS' value='3'/>
      <enumerator name='BSK_SPLIT_K_STREAM' value='4'/>
    </enum-decl>
    <class-decl name='bsk_matmul_args' size-in-bits='1408' is-struct='yes' visibility='default' id='b300436c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='a' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='b' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='a_scale' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='b_scale' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='second_output' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='alpha' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='beta' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='608'>
        <var-decl name='relu_limit' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='m' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='n' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='k' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='workspace' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='saved_input' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='a_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='b_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='out_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='offsets' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='sources' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='source_rows' type-id='505bed1a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_matmul_params' size-in-bits='3648' is-struct='yes' visibility='default' id='9ff598a3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='a' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='b' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='precision' type-id='56b3811f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3168'>
        <var-decl name='a_scale' type-id='d6bd5c66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3200'>
        <var-decl name='b_scale' type-id='d6bd5c66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3232'>
        <var-decl name='bias' type-id='d6bd5c66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3264'>
        <var-decl name='bias_type' type-id='08fd6535' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3296'>
        <var-decl name='activation' type-id='6591f035' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3328'>
        <var-decl name='second_output' type-id='b971a0b7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3360'>
        <var-decl name='split_k' type-id='d41b8e75' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3392'>
        <var-decl name='split_factor' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3424'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3456'>
        <var-decl name='variant' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3520'>
        <var-decl name='tuning' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3584'>
        <var-decl name='ragged' type-id='2d1073bb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3616'>
        <var-decl name='gathered' type-id='653a5da3' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_activation' type-id='18ab9679' id='6591f035'/>
    <typedef-decl name='bsk_gathered' type-id='142807a7' id='653a5da3'/>
    <typedef-decl name='bsk_matmul_args' type-id='b300436c' id='0f09fb4b'/>
    <typedef-decl name='bsk_matmul_params' type-id='9ff598a3' id='a28a3f98'/>
    <typedef-decl name='bsk_ragged' type-id='c184f6a7' id='2d1073bb'/>
    <typedef-decl name='bsk_second_output' type-id='f89b887b' id='b971a0b7'/>
    <typedef-decl name='bsk_split_k' type-id='17c3d3f1' id='d41b8e75'/>
    <qualified-type-def type-id='0f09fb4b' const='yes' id='1de27d1b'/>
    <pointer-type-def type-id='1de27d1b' size-in-bits='64' id='3c8b1423'/>
    <qualified-type-def type-id='a28a3f98' const='yes' id='6bb01f08'/>
    <pointer-type-def type-id='6bb01f08' size-in-bits='64' id='a8410286'/>
    <pointer-type-def type-id='80f4b756' size-in-bits='64' id='7d3cd834'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f4344c'/>
    <function-decl name='bsk_matmul_plan' mangled-name='bsk_matmul_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_matmul_plan'>
      <parameter type-id='a8410286' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_matmul_check' mangled-name='bsk_matmul_check' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_matmul_check'>
      <parameter type-id='a8410286' name='params'/>
      <parameter type-id='7d3cd834' name='variant'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_matmul' mangled-name='bsk_matmul' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_matmul'>
      <parameter type-id='3c8b1423' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_matmul_variant' mangled-name='bsk_matmul_variant' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_matmul_variant'>
      <parameter type-id='95e97e5e' name='index'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/matmul/tuner.c' language='LANG_C11'>
    <function-decl name='bsk_matmul_tune' mangled-name='bsk_matmul_tune' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_matmul_tune'>
      <parameter type-id='a8410286' name='params'/>
      <parameter type-id='26a90f95' name='text'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/move/layout.c' language='LANG_C11'>
    <enum-decl name='bsk_mapping' id='c1d724c9'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_MAP_DIRECT' value='0'/>
      <enumerator name='BSK_MAP_REPEAT' value='1'/>
      <enumerator name='BSK_MAP_INTERLEAVE' value='2'/>
      <enumerator name='BSK_MAP_SUM_REPEATS' value='3'/>
      <enumerator name='BSK_MAP_SUM_INTERLEAVED' value='4'/>
      <enumerator name='BSK_MAP_SPLIT' value='5'/>
      <enumerator name='BSK_MAP_MERGE' value='6'/>
    </enum-decl>
    <typedef-decl name='bsk_mapping' type-id='c1d724c9' id='bf224bbd'/>
    <function-decl name='bsk_layout_moved' mangled-name='bsk_layout_moved' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_moved'>
      <parameter type-id='bf224bbd' name='mapping'/>
      <parameter type-id='ff1e5ad3' name='grid'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/move/move.c' language='LANG_C11'>
    <class-decl name='bsk_move_args' size-in-bits='512' is-struct='yes' visibility='default' id='25a036ab'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='fill' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='cols' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='in_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='out_topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_move_params' size-in-bits='2176' is-struct='yes' visibility='default' id='8153fdf8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='mapping' type-id='bf224bbd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2144'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_move_args' type-id='25a036ab' id='18af36b8'/>
    <typedef-decl name='bsk_move_params' type-id='8153fdf8' id='7320554f'/>
    <qualified-type-def type-id='18af36b8' const='yes' id='2c8901e8'/>
    <pointer-type-def type-id='2c8901e8' size-in-bits='64' id='ddadc466'/>
    <qualified-type-def type-id='7320554f' const='yes' id='c8b3291f'/>
    <pointer-type-def type-id='c8b3291f' size-in-bits='64' id='2709de6f'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f4344d'/>
    <function-decl name='bsk_move_plan' mangled-name='bsk_move_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_move_plan'>
      <parameter type-id='2709de6f' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_move' mangled-name='bsk_move' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_move'>
      <parameter type-id='ddadc466' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/move/padding.c' language='LANG_C11'>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f4344e'/>
    <function-decl name='bsk_clear_padding_plan' mangled-name='bsk_clear_padding_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_clear_padding_plan'>
      <parameter type-id='8c11d066' name='operand'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_clear_padding' mangled-name='bsk_clear_padding' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_clear_padding'>
      <parameter type-id='eaa32e2f' name='values'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/move/topology.c' language='LANG_C11'>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f4344f'/>
    <function-decl name='bsk_transpose_topology_plan' mangled-name='bsk_transpose_topology_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_transpose_topology_plan'>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_transpose_topology' mangled-name='bsk_transpose_topology' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_transpose_topology'>
      <parameter type-id='eaa32e2f' name='in'/>
      <parameter type-id='eaa32e2f' name='out'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/plan/checks.c' language='LANG_C11'>
    <function-decl name='bsk_operand_bytes' mangled-name='bsk_operand_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_operand_bytes'>
      <parameter type-id='8c11d066' name='operand'/>
      <return type-id='b59d7dce'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/plan/operand.c' language='LANG_C11'>
    <function-decl name='bsk_dense' mangled-name='bsk_dense' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_dense'>
      <parameter type-id='9da381c4' name='rows'/>
      <parameter type-id='9da381c4' name='cols'/>
      <parameter type-id='08fd6535' name='type'/>
      <return type-id='8c11d066'/>
    </function-decl>
    <function-decl name='bsk_sparse' mangled-name='bsk_sparse' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_sparse'>
      <parameter type-id='08fd6535' name='type'/>
      <return type-id='8c11d066'/>
    </function-decl>
    <function-decl name='bsk_transposed' mangled-name='bsk_transposed' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_transposed'>
      <parameter type-id='8c11d066' name='operand'/>
      <return type-id='8c11d066'/>
    </function-decl>
    <function-decl name='bsk_compressed' mangled-name='bsk_compressed' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_compressed'>
      <parameter type-id='8c11d066' name='operand'/>
      <parameter type-id='7fece3aa' name='format'/>
      <return type-id='8c11d066'/>
    </function-decl>
    <function-decl name='bsk_batched' mangled-name='bsk_batched' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_batched'>
      <parameter type-id='8c11d066' name='operand'/>
      <parameter type-id='9da381c4' name='batch'/>
      <parameter type-id='9da381c4' name='heads'/>
      <return type-id='8c11d066'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/plan/plan.c' language='LANG_C11'>
    <function-decl name='bsk_plan_destroy' mangled-name='bsk_plan_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_plan_destroy'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='bsk_plan_workspace_bytes' mangled-name='bsk_plan_workspace_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_plan_workspace_bytes'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='bsk_plan_variant' mangled-name='bsk_plan_variant' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_plan_variant'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/pointwise/elementwise.c' language='LANG_C11'>
    <enum-decl name='bsk_arithmetic' id='628ccc45'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_ADD' value='0'/>
      <enumerator name='BSK_SUBTRACT' value='1'/>
      <enumerator name='BSK_MULTIPLY' value='2'/>
      <enumerator name='BSK_DIVIDE' value='3'/>
    </enum-decl>
    <class-decl name='bsk_elementwise_args' size-in-bits='448' is-struct='yes' visibility='default' id='5165f468'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='a' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='b' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='cols' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_elementwise_params' size-in-bits='3200' is-struct='yes' visibility='default' id='17e39f9f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='a' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='b' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='arithmetic' type-id='960afc99' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3168'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_arithmetic' type-id='628ccc45' id='960afc99'/>
    <typedef-decl name='bsk_elementwise_args' type-id='5165f468' id='2a7f54fd'/>
    <typedef-decl name='bsk_elementwise_params' type-id='17e39f9f' id='448c8ee6'/>
    <qualified-type-def type-id='2a7f54fd' const='yes' id='fcbdfe8d'/>
    <pointer-type-def type-id='fcbdfe8d' size-in-bits='64' id='8617e0e5'/>
    <qualified-type-def type-id='448c8ee6' const='yes' id='79daa3d6'/>
    <pointer-type-def type-id='79daa3d6' size-in-bits='64' id='cf3025b4'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43450'/>
    <function-decl name='bsk_elementwise_plan' mangled-name='bsk_elementwise_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_elementwise_plan'>
      <parameter type-id='cf3025b4' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_elementwise' mangled-name='bsk_elementwise' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_elementwise'>
      <parameter type-id='8617e0e5' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/rows/reduce.c' language='LANG_C11'>
    <class-decl name='bsk_reduce_args' size-in-bits='512' is-struct='yes' visibility='default' id='8dd48b52'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cols' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='workspace' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_reduce_params' size-in-bits='2176' is-struct='yes' visibility='default' id='eab039b5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='reduction' type-id='c29e37aa' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2144'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_reduce_args' type-id='8dd48b52' id='3b89d21d'/>
    <typedef-decl name='bsk_reduce_params' type-id='eab039b5' id='3b1c2206'/>
    <qualified-type-def type-id='3b89d21d' const='yes' id='9c85f6ed'/>
    <pointer-type-def type-id='9c85f6ed' size-in-bits='64' id='2de37b45'/>
    <qualified-type-def type-id='3b1c2206' const='yes' id='409c4236'/>
    <pointer-type-def type-id='409c4236' size-in-bits='64' id='d1fc1214'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43451'/>
    <function-decl name='bsk_reduce_plan' mangled-name='bsk_reduce_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_reduce_plan'>
      <parameter type-id='d1fc1214' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_reduce' mangled-name='bsk_reduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_reduce'>
      <parameter type-id='2de37b45' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/rows/softmax.c' language='LANG_C11'>
    <enum-decl name='bsk_softmax_mask' id='1a0f295e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_SOFTMAX_UNMASKED' value='0'/>
      <enumerator name='BSK_SOFTMAX_CAUSAL' value='1'/>
    </enum-decl>
    <class-decl name='bsk_softmax_args' size-in-bits='448' is-struct='yes' visibility='default' id='66630052'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='x' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='y' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='scale' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='cols' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_softmax_backward_args' size-in-bits='512' is-struct='yes' visibility='default' id='e93a41ea'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='y' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dy' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='dx' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='scale' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='rows' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='cols' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='topology' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_softmax_params' size-in-bits='2240' is-struct='yes' visibility='default' id='8ae036b5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='x' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='y' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='mask' type-id='82a81182' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2144'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='diagonal' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_softmax_args' type-id='66630052' id='aaf0ec1b'/>
    <typedef-decl name='bsk_softmax_backward_args' type-id='e93a41ea' id='345175b5'/>
    <typedef-decl name='bsk_softmax_mask' type-id='1a0f295e' id='82a81182'/>
    <typedef-decl name='bsk_softmax_params' type-id='8ae036b5' id='0581a608'/>
    <qualified-type-def type-id='aaf0ec1b' const='yes' id='5ee72deb'/>
    <pointer-type-def type-id='5ee72deb' size-in-bits='64' id='26ed06d3'/>
    <qualified-type-def type-id='345175b5' const='yes' id='eb7f9e05'/>
    <pointer-type-def type-id='eb7f9e05' size-in-bits='64' id='e8e603fd'/>
    <qualified-type-def type-id='0581a608' const='yes' id='19ba2238'/>
    <pointer-type-def type-id='19ba2238' size-in-bits='64' id='9203a256'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43452'/>
    <function-decl name='bsk_softmax_plan' mangled-name='bsk_softmax_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_softmax_plan'>
      <parameter type-id='9203a256' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_softmax' mangled-name='bsk_softmax' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_softmax'>
      <parameter type-id='26ed06d3' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_softmax_backward' mangled-name='bsk_softmax_backward' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_softmax_backward'>
      <parameter type-id='e8e603fd' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/topology/build.c' language='LANG_C11'>
    <enum-decl name='bsk_source' id='cd0afe34'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_NO_SOURCE' value='0'/>
      <enumerator name='BSK_FROM_COLUMNS' value='1'/>
      <enumerator name='BSK_FROM_MASK' value='2'/>
      <enumerator name='BSK_FROM_BSR' value='3'/>
      <enumerator name='BSK_FROM_TOP_OF_ROW' value='4'/>
      <enumerator name='BSK_FROM_TOP_OF_PATTERN' value='5'/>
      <enumerator name='BSK_FROM_SHARE_OF_ROW' value='6'/>
    </enum-decl>
    <class-decl name='bsk_topology_args' size-in-bits='512' is-struct='yes' visibility='default' id='b20727c3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='counts' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='offsets' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='tally' type-id='579cbbc6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='workspace' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_topology_params' size-in-bits='3520' is-struct='yes' visibility='default' id='b599b260'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='source' type-id='8968d3c0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='counts' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2240'>
        <var-decl name='offsets' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3328'>
        <var-decl name='count' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3392'>
        <var-decl name='share' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3456'>
        <var-decl name='causality' type-id='dafc00b4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3488'>
        <var-decl name='diagonal' type-id='657c0dd2' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_topology_tally' size-in-bits='192' is-struct='yes' visibility='default' id='fecfaf80'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='blocks' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bad_indices' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='overflow' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_source' type-id='cd0afe34' id='8968d3c0'/>
    <typedef-decl name='bsk_topology_args' type-id='b20727c3' id='02930698'/>
    <typedef-decl name='bsk_topology_params' type-id='b599b260' id='79b3a22f'/>
    <typedef-decl name='bsk_topology_tally' type-id='fecfaf80' id='6d091481'/>
    <pointer-type-def type-id='6d091481' size-in-bits='64' id='579cbbc6'/>
    <qualified-type-def type-id='02930698' const='yes' id='5610e688'/>
    <pointer-type-def type-id='5610e688' size-in-bits='64' id='1e9b1106'/>
    <qualified-type-def type-id='79b3a22f' const='yes' id='6ff78bbf'/>
    <pointer-type-def type-id='6ff78bbf' size-in-bits='64' id='d7b0bb8f'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43453'/>
    <function-decl name='bsk_topology_plan' mangled-name='bsk_topology_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_topology_plan'>
      <parameter type-id='d7b0bb8f' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_topology' mangled-name='bsk_topology' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_topology'>
      <parameter type-id='1e9b1106' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/topology/topology.c' language='LANG_C11'>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43454'/>
    <function-decl name='bsk_topology_bytes' mangled-name='bsk_topology_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_topology_bytes'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='bsk_layout_from_topology' mangled-name='bsk_layout_from_topology' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_layout_from_topology'>
      <parameter type-id='eaa32e2f' name='topology'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/two_four/two_four.c' language='LANG_C11'>
    <enum-decl name='bsk_pruning' id='86d3a03c'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='BSK_PRUNING_STRIP' value='0'/>
      <enumerator name='BSK_PRUNING_TILE' value='1'/>
    </enum-decl>
    <class-decl name='bsk_compression_params' size-in-bits='2112' is-struct='yes' visibility='default' id='fd9bc819'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_prune_check_args' size-in-bits='192' is-struct='yes' visibility='default' id='783118f9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='offender' type-id='cb785ebf' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_prune_check_params' size-in-bits='1088' is-struct='yes' visibility='default' id='fcf40d62'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_prune_params' size-in-bits='2176' is-struct='yes' visibility='default' id='8b66f487'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='out' type-id='8c11d066' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='pruning' type-id='1d7ba958' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2144'>
        <var-decl name='reserved' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='bsk_two_four_args' size-in-bits='192' is-struct='yes' visibility='default' id='e822bde5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='bsk_compression_params' type-id='fd9bc819' id='3039d0ac'/>
    <typedef-decl name='bsk_prune_check_args' type-id='783118f9' id='d013ad6c'/>
    <typedef-decl name='bsk_prune_check_params' type-id='fcf40d62' id='a17012a3'/>
    <typedef-decl name='bsk_prune_params' type-id='8b66f487' id='b1c790f6'/>
    <typedef-decl name='bsk_pruning' type-id='86d3a03c' id='1d7ba958'/>
    <typedef-decl name='bsk_two_four_args' type-id='e822bde5' id='c897128a'/>
    <qualified-type-def type-id='3039d0ac' const='yes' id='07f864fc'/>
    <pointer-type-def type-id='07f864fc' size-in-bits='64' id='6206bce2'/>
    <qualified-type-def type-id='d013ad6c' const='yes' id='14d5789c'/>
    <pointer-type-def type-id='14d5789c' size-in-bits='64' id='820d0682'/>
    <qualified-type-def type-id='a17012a3' const='yes' id='6276f6b3'/>
    <pointer-type-def type-id='6276f6b3' size-in-bits='64' id='9a4632db'/>
    <qualified-type-def type-id='b1c790f6' const='yes' id='b10a2566'/>
    <pointer-type-def type-id='b10a2566' size-in-bits='64' id='fef8b6a4'/>
    <qualified-type-def type-id='c897128a' const='yes' id='bb0a437a'/>
    <pointer-type-def type-id='bb0a437a' size-in-bits='64' id='c127f6f0'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43455'/>
    <function-decl name='bsk_prune_plan' mangled-name='bsk_prune_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_prune_plan'>
      <parameter type-id='fef8b6a4' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_compress_plan' mangled-name='bsk_compress_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_compress_plan'>
      <parameter type-id='6206bce2' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_decompress_plan' mangled-name='bsk_decompress_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_decompress_plan'>
      <parameter type-id='6206bce2' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_prune_check_plan' mangled-name='bsk_prune_check_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_prune_check_plan'>
      <parameter type-id='9a4632db' name='params'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_prune' mangled-name='bsk_prune' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_prune'>
      <parameter type-id='c127f6f0' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_compress' mangled-name='bsk_compress' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_compress'>
      <parameter type-id='c127f6f0' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_decompress' mangled-name='bsk_decompress' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_decompress'>
      <parameter type-id='c127f6f0' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
    <function-decl name='bsk_prune_check' mangled-name='bsk_prune_check' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='bsk_prune_check'>
      <parameter type-id='820d0682' name='args'/>
      <parameter type-id='58aa64ed' name='stream'/>
      <return type-id='83b857a7'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
