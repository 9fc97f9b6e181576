#include "matmul/epilogue.h"

#include <math.h>

#include "core/params.h"
#include "topology/topology.h"

bsk_status bsk_check_epilogue(const bsk_matmul_params *params) {
  BSK_TRY(bsk_check_choice("a_scale", params->a_scale, BSK_PER_128X128));
  BSK_TRY(bsk_check_choice("b_scale", params->b_scale, BSK_PER_128X128));
  BSK_TRY(bsk_check_choice("bias", params->bias, BSK_PER_COL));
  BSK_TRY(bsk_check_choice("activation", params->activation, BSK_ACTIVATION_GEGLU_GRADIENT));
  BSK_TRY(
      bsk_check_choice("second_output", params->second_output, BSK_SECOND_OUTPUT_PRE_ACTIVATION));
  if (params->a_scale == BSK_PER_COL)
    return BSK_INVALID("a_scale is per column; it must be per tensor, row or block");
  if (params->b_scale == BSK_PER_ROW)
    return BSK_INVALID("b_scale is per row; it must be per tensor, column or block");
  if (params->bias_type && !bsk_is_wide_float(params->bias_type))
    return BSK_UNSUPPORTED("bias_type is %s; it must be f16, bf16 or f32",
                           bsk_type_name(params->bias_type));
  if (params->out.type == BSK_I32 && (params->a_scale || params->b_scale || params->bias ||
                                      params->activation || params->second_output))
    return BSK_UNSUPPORTED("out is i32, which takes the exact sums: scales, a bias, an activation "
                           "and a second output need another type");
  return BSK_OK;
}

// A scale or a bias. An empty output needs none.
static bsk_operand vector_operand(bsk_spread spread, const bsk_operand *out, bsk_type type) {
  const int64_t lengths[] = {
      [BSK_PER_TENSOR] = 1, [BSK_PER_ROW] = bsk_rows(out), [BSK_PER_COL] = bsk_cols(out)};
  const bool writes = out->batch && out->heads && out->rows && out->cols;
  return bsk_array_operand(spread, writes ? lengths[spread] : 0, type);
}

static bsk_status check_memory(const bsk_matmul_params *asked, const bsk_matmul_args *args,
                               size_t workspace_bytes) {
  const bsk_operand a_scale = vector_operand(asked->a_scale, &asked->out, BSK_F32);
  const bsk_operand b_scale = vector_operand(asked->b_scale, &asked->out, BSK_F32);
  const bsk_operand bias = vector_operand(asked->bias, &asked->out, bsk_bias_type(asked));
  const bsk_operand scratch = bsk_array_operand(true, workspace_bytes, BSK_U8), unused = {0};
  const bsk_operand topologies[] = {bsk_topology_operand(asked->a.layout),
                                    bsk_topology_operand(asked->b.layout),
                                    bsk_topology_operand(asked->out.layout)};
  return BSK_CHECK_REGIONS(
      {"a", &asked->a, args->a, BSK_IS_READ}, {"b", &asked->b, args->b, BSK_IS_READ},
      {"a_scale", &a_scale, args->a_scale, BSK_IS_READ},
      {"b_scale", &b_scale, args->b_scale, BSK_IS_READ}, {"bias", &bias, args->bias, BSK_IS_READ},
      {"saved_input", bsk_is_gradient(asked->activation) ? &asked->out : &unused, args->saved_input,
       BSK_IS_READ},
      {"offsets", &unused, args->offsets, BSK_IS_READ},
      {"sources", &unused, args->sources, BSK_IS_READ},
      {"a_topology", &topologies[0], args->a_topology, BSK_IS_READ},
      {"b_topology", &topologies[1], args->b_topology, BSK_IS_READ},
      {"out_topology", &topologies[2], args->out_topology, BSK_IS_READ},
      {"out", &asked->out, args->out, BSK_IS_WRITTEN},
      {"second_output", asked->second_output ? &asked->out : &unused, args->second_output,
       BSK_IS_WRITTEN},
      {"workspace", &scratch, args->workspace, BSK_IS_WRITTEN});
}

bsk_status bsk_check_matmul_scalars(const bsk_matmul_params *asked, const bsk_matmul_args *args) {
  const bool has_relu =
      asked->activation == BSK_ACTIVATION_RELU || asked->activation == BSK_ACTIVATION_RELU_GRADIENT;
  if (!(args->relu_limit >= 0) || (args->relu_limit > 0 && !has_relu))
    return BSK_INVALID("relu_limit is %g; it must be 0, or positive in a plan with ReLU",
                       args->relu_limit);
  const float alpha = args->alpha ? *args->alpha : 1;
  if (asked->out.type == BSK_I32 && (alpha != 1 || (args->beta != 0 && args->beta != 1)))
    return BSK_UNSUPPORTED("alpha is %g and beta is %g; into i32 they must be 1, and 0 or 1", alpha,
                           args->beta);
  return BSK_OK;
}

bsk_status bsk_check_matmul_args(const bsk_matmul_params *params, const bsk_matmul_args *args,
                                 size_t workspace_bytes) {
  BSK_TRY(bsk_check_matmul_scalars(params, args));
  if (args->source_rows) return BSK_INVALID("source_rows is given, but the plan gathers nothing");
  return check_memory(params, args, workspace_bytes);
}

static bsk_matmul_vector vector(bool swapped, const void *data, bsk_spread spread) {
  const bool per_row = spread == BSK_PER_ROW, per_col = spread == BSK_PER_COL;
  return (bsk_matmul_vector){data, swapped ? per_col : per_row, swapped ? per_row : per_col};
}

bsk_epilogue bsk_describe_epilogue(const bsk_matmul_params *asked, bool swapped,
                                   const bsk_matmul_args *args) {
  // The kernels take the scale of their rows first.
  const bsk_matmul_vector scales[] = {vector(swapped, args->a_scale, asked->a_scale),
                                      vector(swapped, args->b_scale, asked->b_scale)};
  return (bsk_epilogue){
      .out = args->out,
      .pre_activation = args->second_output,
      .saved_input = args->saved_input,
      .scales = {scales[swapped], scales[!swapped]},
      .bias = vector(swapped, args->bias, asked->bias),
      .bias_type = bsk_bias_type(asked),
      .activation = asked->activation,
      .alpha = args->alpha ? *args->alpha : 1,
      .beta = args->beta,
      .relu_limit = args->relu_limit > 0 ? args->relu_limit : INFINITY,
  };
}

bsk_epilogue bsk_make_epilogue(const bsk_matmul_problem *problem, const bsk_matmul_args *args) {
  const bsk_matmul_params *asked = &problem->asked;
  const int32_t block = bsk_layout_grid(problem->out.layout).block;
  const bool padded = block && (problem->m % block || problem->n % block);
  bsk_epilogue epilogue = bsk_describe_epilogue(asked, problem->swapped, args);
  epilogue.plain_inside = asked->a.type != BSK_I8 && args->beta == 0 && !asked->a_scale &&
                          !asked->b_scale && !asked->bias && !asked->activation &&
                          !asked->second_output;
  epilogue.plain = epilogue.plain_inside && !padded;
  epilogue.wide_store = bsk_is_aligned(&problem->out, 8);
  return epilogue;
}
