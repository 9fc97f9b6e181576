// Launching a kernel that reads through TMA. Its family says which boxes it moves; this describes
// the run's operands in those.
#include "core/arithmetic.h"
#include "matmul/rung.h"

// Packed blocks count as one tall matrix.
static bsk_tensor_shape shape_of(const bsk_operand *operand, const bsk_view *view, const void *data,
                                 bsk_box box) {
  const bool row_major = operand->orientation == BSK_AS_STORED;
  const int size = bsk_type_size(view->type);
  bsk_tensor_shape shape = {
      .base = data,
      .element_bytes = size,
      .rank = 4,
      .extents = {row_major ? view->cols : view->rows, row_major ? view->rows : view->cols,
                  view->head_stride ? operand->heads : 1, view->batch_stride ? operand->batch : 1},
      .strides = {1, operand->row_stride, view->head_stride, view->batch_stride},
      .box = {row_major ? box.cols : box.rows, row_major ? box.rows : box.cols}};
  shape.swizzle_bytes = shape.box[0] * size;
  if (view->is_sparse) {
    shape.extents[0] = shape.strides[1] = operand->layout->block_width;
    shape.extents[1] = (int64_t)operand->layout->blocks * operand->layout->block_height;
  }
  return shape;
}

static bool is_empty(const bsk_tensor_shape *shape) {
  return !shape->extents[0] || !shape->extents[1];
}

// An operand that is empty, or has no box, gets no map.
static bsk_status encode(const bsk_gpu *gpu, const bsk_tensor_shape *shape, bsk_tensor_map *map) {
  return is_empty(shape) || !shape->box[0] ? BSK_OK : bsk_gpu_tensor_map(gpu, shape, map);
}

bsk_status bsk_map_operand(const bsk_gpu *gpu, const bsk_operand *operand, const bsk_view *view,
                           const void *data, bsk_box box, bsk_tensor_map *map) {
  const bsk_tensor_shape shape = shape_of(operand, view, data, box);
  return encode(gpu, &shape, map);
}

// A swizzled line holds 128 bytes at most. So an MN-major B is cut into columns of boxes, which
// take the heads' dimension if that is spare.
static bool widen(const bsk_product *product, bsk_box wide, bsk_tensor_shape *b) {
  if (!wide.rows || product->b.rows % wide.rows) return false;
  if (product->b_is_k_major) {
    b->box[1] = wide.rows;
    return true;
  }
  if (product->b.head_stride) return false;
  b->extents[2] = b->extents[0] / b->box[0];
  b->extents[0] = b->strides[2] = b->box[0];
  b->box[2] = wide.rows / b->box[0];
  return true;
}

static bsk_status map_inputs(const bsk_matmul_rung *rung, const bsk_matmul_boxes *boxes,
                             bsk_sm90_product *arguments) {
  const bsk_product *product = &arguments->product;
  const bsk_tensor_shape a = shape_of(&rung->problem.a, &product->a, product->a_data, boxes->a);
  bsk_tensor_shape b = shape_of(&rung->problem.b, &product->b, product->b_data, boxes->b);
  arguments->has_inputs = !is_empty(&a) && !is_empty(&b);
  arguments->whole_panels = widen(product, boxes->wide_b, &b);
  BSK_TRY(encode(rung->context->gpu, &a, &arguments->a));
  return encode(rung->context->gpu, &b, &arguments->b);
}

static bsk_store_path store_path_for(const bsk_operand *operand, const bsk_product *product,
                                     const bsk_matmul_boxes *boxes) {
  const bsk_view *out = &product->out;
  const int size = bsk_type_size(out->type);
  // TMA is trusted to clip a store only at whole 16 bytes.
  const int64_t line_bytes = (product->out_is_row_major ? out->cols : out->rows) * size;
  if (!boxes->out.rows || size == 1 || !bsk_is_aligned(operand, 16) ||
      (!out->is_sparse && line_bytes % 16))
    return BSK_STORE_FROM_REGISTERS;
  // The staging brings in one operand, of floats, and applies it before anything is stored.
  const bsk_epilogue *epilogue = &product->epilogue;
  if (epilogue->saved_input ? epilogue->beta != 0 || epilogue->pre_activation
                            : epilogue->beta != 0 && out->type == BSK_I32)
    return BSK_STORE_FROM_REGISTERS;
  return size == 2 ? BSK_STORE_16_BIT_BOXES : BSK_STORE_32_BIT_BOXES;
}

static bsk_status map_output(const bsk_matmul_rung *rung, const bsk_matmul_boxes *boxes,
                             bsk_sm90_product *arguments) {
  const bsk_product *product = &arguments->product;
  const bsk_epilogue *epilogue = &product->epilogue;
  arguments->store_path = store_path_for(&rung->problem.out, product, boxes);
  if (arguments->store_path == BSK_STORE_FROM_REGISTERS) return BSK_OK;
  const void *operand = epilogue->beta != 0 ? epilogue->out : epilogue->saved_input;
  const void *const arrays[] = {epilogue->out, epilogue->pre_activation, operand};
  bsk_tensor_map *const maps[] = {&arguments->out, &arguments->pre_activation, &arguments->operand};
  arguments->has_vectors =
      epilogue->scales[0].data || epilogue->scales[1].data || epilogue->bias.data;
  arguments->sends_subtiles = arguments->store_path == BSK_STORE_32_BIT_BOXES ||
                              epilogue->pre_activation ||
                              (epilogue->activation && !epilogue->saved_input);
  arguments->has_operand = operand != NULL;
  arguments->operand_in_ring = operand && boxes->ring_takes_operand && !product->split.slots &&
                               arguments->store_path == BSK_STORE_16_BIT_BOXES;
  for (size_t i = 0; i < BSK_COUNT_OF(arrays); i++)
    if (arrays[i])
      BSK_TRY(bsk_map_operand(rung->context->gpu, &rung->problem.out, &product->out, arrays[i],
                              bsk_result_box(boxes->out, arguments->store_path), maps[i]));
  return BSK_OK;
}

bsk_divisor bsk_divisor_for(uint32_t value) {
  const int shift = bsk_shift_for(value);
  return (bsk_divisor){value, bsk_ceil_div(INT64_C(1) << (31 + shift), value), shift};
}

bsk_status bsk_launch_with_maps(const bsk_matmul_rung *rung, const bsk_product *product,
                                bsk_stream stream) {
  const bsk_matmul_variant_row *row = rung->row;
  bsk_sm90_product arguments = {.product = *product,
                                .lists = rung->lists,
                                .sddmm_tiles = rung->sddmm_tiles,
                                .panel_groups = rung->panel_groups,
                                .panel_steps = rung->panel_steps};
  arguments.lists.nodes = bsk_nodes_for(rung, product->slabs);
  arguments.lists.row_tiles = bsk_ceil_div(product->out.rows, product->tile_rows);
  arguments.lists.col_tiles = bsk_divisor_for(product->col_tiles);
  arguments.lists.heads = bsk_divisor_for(product->slab_heads);
  const bsk_matmul_boxes boxes = row->family->boxes(row->shape, product);
  BSK_TRY(map_inputs(rung, &boxes, &arguments));
  BSK_TRY(map_output(rung, &boxes, &arguments));

  const int64_t ctas = row->family->persistent ? rung->workers * rung->lists.cluster
                                               : product->item_count * product->slabs;
  return bsk_gpu_launch(rung->context->gpu, &(bsk_launch){.name = "bsk_matmul",
                                                          .kernel = row->kernel,
                                                          .ctas = ctas,
                                                          .cluster = rung->lists.cluster,
                                                          .arguments = &arguments,
                                                          .stream = stream});
}
