// Describing a grouped product's operands to TMA, for Hopper's kernel.
#include "grouped/plan.h"
#include "host_device/grouped_sm90.h"
#include "matmul/rung.h"

// A box's lines are rows as they are stored.
static bsk_status map(const bsk_gpu *gpu, const bsk_operand *operand, const void *data, bool ragged,
                      bsk_tensor_map *made) {
  const int32_t size = bsk_type_size(operand->type), length = 128 / size;
  const bsk_view view = bsk_operand_view(operand);
  if (!ragged)
    return bsk_map_operand(gpu, operand, &view, data,
                           operand->orientation == BSK_AS_STORED ? (bsk_box){BSK_TMA_BOX, length}
                                                                 : (bsk_box){length, BSK_TMA_BOX},
                           made);
  if (operand->rows == 0 || operand->cols == 0) return BSK_OK;
  // The stride of a lone row may be anything.
  const int64_t stride = operand->rows > 1 ? operand->row_stride : length;
  return bsk_gpu_tensor_map(
      gpu,
      &(bsk_tensor_shape){.base = data,
                          .origin = -BSK_TMA_BOX * stride,
                          .element_bytes = size,
                          .rank = 4,
                          .extents = {operand->cols, BSK_TMA_BOX, operand->rows + 1, 1},
                          .strides = {1, stride, stride},
                          .box = {length, BSK_TMA_BOX},
                          .swizzle_bytes = 128},
      made);
}

// TMA is trusted to clip a store only at whole 16 bytes, and clears no padding.
static bool can_store_boxes(const bsk_grouped_product *product) {
  const bsk_view *out = &product->out;
  const bsk_epilogue *epilogue = &product->epilogue;
  const bool does_more =
      epilogue->pre_activation || (epilogue->activation && !epilogue->saved_input);
  if (out->type == BSK_F32 || !product->out_is_aligned || (bsk_operand_of(epilogue) && does_more))
    return false;
  if (out->is_sparse) return out->block_height >= BSK_TMA_BOX && !bsk_has_padding(out);
  const bool has_both_halves = product->gate && (epilogue->pre_activation || epilogue->saved_input);
  const bool cuts_a_box = has_both_halves && product->rows % BSK_TMA_BOX;
  return (product->out_is_row_major ? out->cols : out->rows) % 8 == 0 && !cuts_a_box;
}

// That the run may read: a group without tokens reads none.
static double weight_bytes(const bsk_grouped_problem *run, const bsk_grouped_product *product) {
  return (double)bsk_operand_bytes(run->a) * (double)bsk_min(product->b.rows, product->groups) /
         product->groups;
}

bsk_status bsk_launch_grouped_with_maps(const bsk_planned_grouped *plan,
                                        const bsk_grouped_problem *run,
                                        const bsk_grouped_product *product, int64_t ctas,
                                        bsk_stream stream) {
  const bsk_gpu *gpu = plan->base.context->gpu;
  const bsk_epilogue *epilogue = &product->epilogue;
  const bsk_operand second = bsk_second_output_of(run);
  bsk_grouped_sm90_product arguments = {.product = *product,
                                        .stores_boxes = can_store_boxes(product)};
  arguments.spares_l2 =
      !product->ragged_k && bsk_spares_l2(&plan->base.context->facts, weight_bytes(run, product));
  if (!bsk_is_compressed(&run->a))
    BSK_TRY(map(gpu, &run->a, product->a_data, product->ragged_k, &arguments.a));
  if (!product->sources)
    BSK_TRY(map(gpu, &run->b, product->b_data, product->ragged_k, &arguments.b));
  if (arguments.stores_boxes)
    BSK_TRY(map(gpu, &run->out, epilogue->out, bsk_has_ragged_out(product), &arguments.out));
  if (arguments.stores_boxes && epilogue->pre_activation)
    BSK_TRY(map(gpu, &second, epilogue->pre_activation, bsk_has_ragged_out(product),
                &arguments.pre_activation));
  arguments.has_operand = arguments.stores_boxes && bsk_operand_of(epilogue);
  if (arguments.has_operand)
    BSK_TRY(map(gpu, &run->out, bsk_operand_of(epilogue), bsk_has_ragged_out(product),
                &arguments.operand));
  return bsk_plan_launch_early(&plan->base, plan->variant->kernel, ctas, &arguments, stream);
}
