// The tensor maps of a run on a Hopper kernel.
#include "core/arithmetic.h"
#include "host_device/matmul_compressed.h"
#include "matmul/plan.h"

// What one TMA instruction moves, in a view's own rows and columns.
typedef struct box {
  int32_t rows, cols;
} box;

// Packed blocks count as one tall matrix.
static bsk_tensor_shape shape_of(const bsk_operand *operand, const bsk_view *view, const void *data,
                                 box moved) {
  const bool row_major = operand->orientation == BSK_AS_STORED;
  const int size = bsk_type_size(view->type);
  bsk_tensor_shape shape = {
      .base = data,
      .element_bytes = size,
      .rank = 4,
      .extents = {row_major ? view->cols : view->rows, row_major ? view->rows : view->cols,
                  view->head_stride ? operand->heads : 1, view->batch_stride ? operand->batch : 1},
      .strides = {1, operand->row_stride, view->head_stride, view->batch_stride},
      .box = {row_major ? moved.cols : moved.rows, row_major ? moved.rows : moved.cols}};
  shape.swizzle_bytes = shape.box[0] * size;
  if (view->block) {
    shape.extents[0] = shape.strides[1] = view->block;
    shape.extents[1] = bsk_layout_blocks(operand->layout) * view->block;
  }
  return shape;
}

// An empty operand gets no map, and is never touched.
static bsk_status describe(const bsk_gpu *gpu, bsk_tensor_shape shape, bsk_tensor_map *map) {
  return shape.extents[0] && shape.extents[1] ? bsk_gpu_tensor_map(gpu, &shape, map) : BSK_OK;
}

// With small blocks the producer barely keeps up, so one instruction a panel is worth having. That
// needs panels that are never clipped, and for an MN-major B a spare dimension in the map.
static bool widen_to_panels(const bsk_product *product, bsk_tensor_shape *b) {
  if (product->b.rows % BSK_PANEL_COLS) return false;
  if (product->b_is_k_major) {
    b->box[1] = BSK_PANEL_COLS;
    return true;
  }
  if (product->b.head_stride) return false;
  b->extents[2] = b->extents[0] / BSK_TMA_BOX;
  b->extents[0] = b->strides[2] = BSK_TMA_BOX;
  b->box[2] = BSK_PANEL_COLS / BSK_TMA_BOX;
  return true;
}

// TMA is trusted to clip a store only at whole 16 bytes.
static bool can_stage(const bsk_operand *operand, const bsk_view *out) {
  const int64_t contiguous = operand->orientation == BSK_AS_STORED ? out->cols : out->rows;
  return bsk_type_size(out->type) == 2 && bsk_is_aligned(operand, 16) &&
         (out->block || contiguous % 8 == 0);
}

// For results that are the sums themselves, or those times alpha.
static bool can_stage_words(const bsk_operand *operand, const bsk_product *product) {
  const bsk_view *out = &product->out;
  const bool plain = out->type == BSK_I32 ? product->epilogue.beta == 0 : product->epilogue.plain;
  return plain && bsk_type_size(out->type) == 4 && bsk_is_aligned(operand, 16) &&
         (product->out_is_row_major ? out->cols : out->rows) % 4 == 0;
}

static bsk_divisor divisor(uint32_t value) {
  uint32_t shift = 0;
  while (UINT64_C(1) << shift < value) shift++;
  return (bsk_divisor){value, bsk_ceil_div(INT64_C(1) << (31 + shift), value), shift};
}

// A kernel's boxes. That of the output is for 16-bit results.
typedef struct boxes {
  box a, b, out;
} boxes;

static boxes boxes_of(const bsk_planned_matmul *plan, const bsk_product *product) {
  const int32_t size = bsk_type_size(product->a.type), block = plan->row->block;
  if (block) {
    const int32_t depth = bsk_panel_shape_for(block).depth_bytes / size;
    return (boxes){{block, depth}, {BSK_TMA_BOX, depth}, {block, BSK_TMA_BOX}};
  }
  const int32_t depth = BSK_DIRECT_DEPTH_BYTES / size;
  if (bsk_is_compressed(&plan->problem.a))
    return (boxes){.b = {bsk_box_for(product->b.rows), depth}, .out = {BSK_TMA_BOX, BSK_TMA_BOX}};
  const int32_t unit = plan->row->persistent ? bsk_sddmm_unit(product->out.block) : BSK_TMA_BOX;
  return (boxes){{unit, depth}, {bsk_min(unit, plan->tile_cols), depth}, {unit, unit}};
}

static bsk_status describe_inputs(const bsk_planned_matmul *plan, boxes moved,
                                  bsk_sm90_product *arguments) {
  const bsk_matmul_problem *problem = &plan->problem;
  const bsk_product *product = &arguments->product;
  const bsk_gpu *gpu = plan->base.context->gpu;
  bsk_tensor_shape b = shape_of(&problem->b, &product->b, product->b_data, moved.b);
  arguments->whole_panels = plan->row->block && widen_to_panels(product, &b);
  BSK_TRY(describe(gpu, b, &arguments->b));
  if (bsk_is_compressed(&problem->a)) return BSK_OK; // bricks are copied without a map
  return describe(gpu, shape_of(&problem->a, &product->a, product->a_data, moved.a), &arguments->a);
}

static bool is_empty(const bsk_operand *operand, const bsk_view *view) {
  return view->block ? bsk_layout_blocks(operand->layout) == 0 : view->rows == 0 || view->cols == 0;
}

bsk_status bsk_launch_sm90_matmul(const bsk_planned_matmul *plan, const bsk_product *product,
                                  bsk_stream stream) {
  const bsk_matmul_problem *problem = &plan->problem;
  const bsk_gpu *gpu = plan->base.context->gpu;
  const bool persistent = plan->row->persistent, compressed = bsk_is_compressed(&problem->a);
  bsk_sm90_product arguments = {
      .product = *product,
      .lists = plan->lists,
      .col_tiles = divisor(product->col_tiles),
      .heads = divisor(product->slab_heads),
      .row_tiles = problem->block || compressed ? INT32_MAX
                                                : bsk_ceil_div(product->out.rows, BSK_DIRECT_ROWS),
      .has_inputs = !is_empty(&problem->a, &product->a) && !is_empty(&problem->b, &product->b),
      .staged = persistent && can_stage(&problem->out, &product->out),
      .staged_words = compressed && can_stage_words(&problem->out, product)};

  const boxes moved = boxes_of(plan, product);
  BSK_TRY(describe_inputs(plan, moved, &arguments));
  const box stored = arguments.staged ? moved.out : (box){BSK_PATCH, BSK_WORD_BOX_COLS};
  if (arguments.staged || arguments.staged_words)
    BSK_TRY(describe(gpu, shape_of(&problem->out, &product->out, product->epilogue.out, stored),
                     &arguments.out));

  const int64_t ctas =
      persistent ? plan->workers * plan->lists.cluster : product->item_count * product->slabs;
  return bsk_gpu_launch(gpu, &(bsk_launch){.name = "bsk_matmul",
                                           .kernel = plan->row->kernel,
                                           .ctas = ctas,
                                           .cluster = plan->lists.cluster,
                                           .arguments = &arguments,
                                           .stream = stream});
}
