#include "plan/operand.h"

#include "host_device/bricks.h"
#include "layout/layout.h"

static bsk_operand single_matrix(bsk_format format, bsk_type type, int64_t rows, int64_t cols) {
  return (bsk_operand){.format = format,
                       .type = type,
                       .alignment = 16,
                       .batch = 1,
                       .heads = 1,
                       .rows = rows,
                       .cols = cols};
}

bsk_operand bsk_dense(int64_t rows, int64_t cols, bsk_type type) {
  bsk_operand operand = single_matrix(BSK_FORMAT_DENSE, type, rows, cols);
  operand.row_stride = cols;
  return bsk_batched(operand, 1, 1);
}

bsk_operand bsk_sparse(const bsk_layout *layout, bsk_type type) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  bsk_operand operand = single_matrix(BSK_FORMAT_BLOCKS, type, grid.rows, grid.cols);
  operand.layout = layout;
  return bsk_batched(operand, grid.batch, grid.heads);
}

bsk_operand bsk_transposed(bsk_operand operand) {
  operand.orientation ^= BSK_TRANSPOSED;
  return operand;
}

bsk_operand bsk_compressed(bsk_operand operand, bsk_format format) {
  const bool sound = operand.format == (operand.layout ? BSK_FORMAT_BLOCKS : BSK_FORMAT_DENSE) ||
                     bsk_is_compressed(&operand);
  operand.format = sound && format == BSK_FORMAT_2_4_V1 ? format : BSK_NO_FORMAT;
  operand.alignment = 16;
  operand.row_stride = 0;
  return bsk_batched(operand, operand.batch, operand.heads);
}

int64_t bsk_brick_pitch(bsk_type type, int64_t cols) {
  const int64_t multiple = BSK_BRICK_PITCH_BYTES / bsk_brick_of(type).size;
  return bsk_saturating_mul(bsk_ceil_div(cols, multiple), multiple);
}

// Whether an operand has no rows of its own in memory, but blocks or bricks.
static bool is_packed(const bsk_operand *operand) {
  return operand->layout || bsk_is_compressed(operand);
}

// The memory of one matrix, or of all of a layout's patterns. Codes count as elements too.
static int64_t packed_elements(const bsk_operand *operand) {
  const bsk_layout *layout = operand->layout;
  const int64_t in_blocks =
      layout ? (int64_t)layout->blocks * layout->block_height * layout->block_width : 0;
  if (!bsk_is_compressed(operand)) return in_blocks;
  const bsk_brick brick = bsk_brick_of(operand->type);
  const int64_t bricks =
      layout ? in_blocks / BSK_BRICK_ROWS / brick.cols
             : bsk_saturating_mul(bsk_ceil_div(operand->rows, BSK_BRICK_ROWS),
                                  bsk_brick_pitch(operand->type, operand->cols) / brick.cols);
  return bsk_saturating_mul(bricks, brick.bytes / brick.size);
}

// The extent of a level, as far as its stride steps through it and not the layout.
static int64_t strided_batch(const bsk_operand *operand) {
  return operand->layout && operand->layout->grid.batch != 1 ? 1 : operand->batch;
}
static int64_t strided_heads(const bsk_operand *operand) {
  return operand->layout && operand->layout->grid.heads != 1 ? 1 : operand->heads;
}

bsk_operand bsk_batched(bsk_operand operand, int64_t batch, int64_t heads) {
  const bsk_block_grid grid = bsk_layout_grid(operand.layout);
  const int64_t matrix = is_packed(&operand) ? packed_elements(&operand)
                                             : bsk_saturating_mul(operand.rows, operand.row_stride);
  operand.batch = batch;
  operand.heads = heads;
  operand.head_stride = grid.heads == 1 ? matrix : 0;
  operand.batch_stride = grid.batch == 1 ? bsk_saturating_mul(matrix, strided_heads(&operand)) : 0;
  return operand;
}

bsk_footprint bsk_footprint_of(const bsk_operand *operand) {
  bsk_footprint memory = {.adjacent = is_packed(operand) ? packed_elements(operand) : operand->cols,
                          .levels = {{is_packed(operand) ? 1 : operand->rows, operand->row_stride},
                                     {strided_heads(operand), operand->head_stride},
                                     {strided_batch(operand), operand->batch_stride}}};
  memory.count = memory.span = memory.adjacent;
  for (int i = 0; i < 3; i++) {
    memory.count = bsk_saturating_mul(memory.count, memory.levels[i].extent);
    memory.span = memory.count ? bsk_span_after(memory.span, memory.levels[i]) : 0;
  }
  return memory;
}

bsk_slabs bsk_slabs_of(const bsk_operand *operand) {
  return (bsk_slabs){strided_batch(operand) * strided_heads(operand), strided_heads(operand)};
}

bool bsk_is_aligned(const bsk_operand *operand, int bytes) {
  const bsk_footprint memory = bsk_footprint_of(operand);
  for (int i = 0; i < 3; i++)
    if (memory.levels[i].extent > 1 &&
        memory.levels[i].stride * bsk_type_size(operand->type) % bytes)
      return false;
  return operand->alignment >= bytes;
}

bsk_view bsk_operand_view(const bsk_operand *operand) {
  const bool transposed = operand->orientation == BSK_TRANSPOSED;
  const bsk_layout *layout = operand->layout;
  const bool compressed = bsk_is_compressed(operand);
  const int64_t pitch = layout       ? layout->block_width
                        : compressed ? bsk_brick_pitch(operand->type, operand->cols)
                                     : operand->row_stride;
  const int64_t step = compressed ? BSK_BRICK_ROWS : 1;
  bsk_view view = {.rows = bsk_rows(operand),
                   .cols = bsk_cols(operand),
                   .row_stride = transposed ? step : pitch,
                   .col_stride = transposed ? pitch : step,
                   .batch_stride = operand->batch > 1 ? operand->batch_stride : 0,
                   .head_stride = operand->heads > 1 ? operand->head_stride : 0,
                   .type = operand->type,
                   .format = operand->format};
  if (layout) {
    const int32_t block_rows = transposed ? layout->block_cols : layout->block_rows;
    view.is_sparse = true;
    view.block_height = transposed ? layout->block_width : layout->block_height;
    view.block_width = transposed ? layout->block_height : layout->block_width;
    view.head_rows = layout->grid.heads > 1 ? block_rows : 0;
    view.batch_rows = layout->grid.batch > 1 ? block_rows * layout->grid.heads : 0;
  }
  return view;
}
