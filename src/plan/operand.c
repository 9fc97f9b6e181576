#include "plan/operand.h"

#include "abi/bricks.h"
#include "core/arithmetic.h"
#include "core/params.h"
#include "layout/layout.h"

// Far beyond any memory, and low enough that offsets in bytes never overflow.
#define MAX_ELEMENTS (INT64_C(1) << 56)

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
      layout ? (int64_t)layout->blocks * layout->grid.block * layout->grid.block : 0;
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

// An operand's memory is runs of adjacent elements, repeated along three strides.
typedef struct extent_and_stride {
  int64_t extent, stride;
} extent_and_stride;

typedef struct footprint {
  int64_t run;
  extent_and_stride levels[3];
} footprint;

static footprint footprint_of(const bsk_operand *operand) {
  return (footprint){is_packed(operand) ? packed_elements(operand) : operand->cols,
                     {{is_packed(operand) ? 1 : operand->rows, operand->row_stride},
                      {strided_heads(operand), operand->head_stride},
                      {strided_batch(operand), operand->batch_stride}}};
}

static int64_t element_count(const bsk_operand *operand) {
  const footprint memory = footprint_of(operand);
  int64_t count = memory.run;
  for (int i = 0; i < 3; i++) count = bsk_saturating_mul(count, memory.levels[i].extent);
  return count;
}

static int64_t span_after(int64_t span, extent_and_stride level) {
  return bsk_saturating_add(span, bsk_saturating_mul(level.extent - 1, level.stride));
}

static int64_t element_span(const bsk_operand *operand) {
  if (element_count(operand) == 0) return 0;
  const footprint memory = footprint_of(operand);
  int64_t span = memory.run;
  for (int i = 0; i < 3; i++) span = span_after(span, memory.levels[i]);
  return span;
}

static size_t byte_span(const bsk_operand *operand) {
  return element_span(operand) * bsk_type_size(operand->type);
}

size_t bsk_operand_bytes(bsk_operand operand) {
  return bsk_check_any_format("operand", &operand) == BSK_OK ? byte_span(&operand) : 0;
}

static bsk_status check_level(const char *name, const char *level, int64_t patterns, int64_t extent,
                              int64_t stride) {
  if (patterns == 1 || (extent == patterns && stride == 0)) return BSK_OK;
  return BSK_INVALID("%s has a %s extent of %" PRId64 " with stride %" PRId64 "; its layout has "
                     "%" PRId64 " patterns there, so it needs that extent and a stride of 0",
                     name, level, extent, stride, patterns);
}

static bsk_status check_format(const char *name, const bsk_operand *operand) {
  if (operand->format == BSK_FORMAT_DENSE)
    return operand->layout ? BSK_INVALID("%s is dense, but has a layout", name) : BSK_OK;
  if (operand->format != BSK_FORMAT_BLOCKS && !bsk_is_compressed(operand))
    return BSK_INVALID("%s.format is %d; set %s with bsk_dense(), bsk_sparse() or bsk_compressed()",
                       name, operand->format, name);
  if (!operand->layout)
    return bsk_is_compressed(operand) ? BSK_OK : BSK_INVALID("%s.layout is NULL", name);
  const bsk_block_grid *grid = &operand->layout->grid;
  if (operand->rows != grid->rows || operand->cols != grid->cols)
    return BSK_INVALID("%s is %" PRId64 " x %" PRId64 ", but its layout is %" PRId64 " x %" PRId64,
                       name, operand->rows, operand->cols, grid->rows, grid->cols);
  BSK_TRY(check_level(name, "batch", grid->batch, operand->batch, operand->batch_stride));
  return check_level(name, "head", grid->heads, operand->heads, operand->head_stride);
}

bsk_status bsk_check_compressible(const char *name, const bsk_operand *operand) {
  const bsk_type type = operand->type;
  if ((size_t)bsk_brick_of(type).size != bsk_type_size(type) || type == BSK_U8)
    return BSK_UNSUPPORTED("%s is %s; 2:4 takes f16, bf16, f32, fp8 and i8", name,
                           bsk_type_name(type));
  if (operand->layout && operand->layout->grid.block < BSK_BRICK_ROWS)
    return BSK_UNSUPPORTED("%s has blocks of %d; 2:4 takes blocks of 64 and up", name,
                           operand->layout->grid.block);
  return BSK_OK;
}

static bsk_status check_compressed(const char *name, const bsk_operand *operand) {
  BSK_TRY(bsk_check_compressible(name, operand));
  if (operand->row_stride)
    return BSK_INVALID("%s is compressed, so its row_stride must be 0, not %" PRId64, name,
                       operand->row_stride);
  if (!bsk_is_aligned(operand, 16))
    return BSK_INVALID(
        "%s is compressed, so its alignment and strides must be multiples of 16 bytes", name);
  return BSK_OK;
}

bsk_status bsk_check_any_format(const char *name, const bsk_operand *operand) {
  BSK_TRY(check_format(name, operand));
  const int32_t size = bsk_type_size(operand->type), alignment = operand->alignment;
  if (!size) return BSK_INVALID("%s.type is %d, which is no bsk_type", name, operand->type);
  if ((unsigned)operand->orientation > BSK_TRANSPOSED)
    return BSK_INVALID("%s.orientation is %d, which is no bsk_orientation", name,
                       operand->orientation);
  if (alignment < size || (alignment & (alignment - 1)))
    return BSK_INVALID("%s.alignment is %d; it must be a power of two, and at least %d for %s",
                       name, alignment, size, bsk_type_name(operand->type));
  if (!bsk_all_zero(operand->reserved, sizeof operand->reserved))
    return BSK_INVALID("%s.reserved is not zero; start from bsk_dense() or bsk_sparse()", name);

  const struct {
    const char *name;
    int64_t value;
  } fields[] = {{"batch", operand->batch},
                {"heads", operand->heads},
                {"rows", operand->rows},
                {"cols", operand->cols},
                {"row_stride", operand->row_stride},
                {"head_stride", operand->head_stride},
                {"batch_stride", operand->batch_stride}};
  for (size_t i = 0; i < BSK_COUNT_OF(fields); i++)
    if (fields[i].value < 0 || fields[i].value > MAX_ELEMENTS)
      return BSK_INVALID("%s.%s is %" PRId64 "; it must lie between 0 and 2^56", name,
                         fields[i].name, fields[i].value);
  if (element_span(operand) > MAX_ELEMENTS || element_count(operand) > MAX_ELEMENTS ||
      bsk_saturating_mul(operand->batch, operand->heads) > MAX_ELEMENTS)
    return BSK_INVALID("%s spans more than 2^56 elements", name);
  return bsk_is_compressed(operand) ? check_compressed(name, operand) : BSK_OK;
}

bsk_status bsk_check_input(const char *name, const bsk_operand *operand) {
  if (bsk_is_compressed(operand))
    return BSK_UNSUPPORTED("%s is compressed 2:4, but must be dense or sparse here", name);
  return bsk_check_any_format(name, operand);
}

static int by_stride(const void *left, const void *right) {
  const extent_and_stride *a = left, *b = right;
  return (a->stride > b->stride) - (a->stride < b->stride);
}

bsk_status bsk_check_output(const char *name, const bsk_operand *operand) {
  BSK_TRY(bsk_check_input(name, operand));
  return bsk_check_no_overlap(name, operand);
}

bsk_status bsk_check_no_overlap(const char *name, const bsk_operand *operand) {
  if (element_count(operand) == 0) return BSK_OK;
  footprint memory = footprint_of(operand);
  qsort(memory.levels, 3, sizeof *memory.levels, by_stride);
  int64_t span = memory.run;
  for (int i = 0; i < 3; i++) {
    if (memory.levels[i].extent > 1 && memory.levels[i].stride < span)
      return BSK_INVALID("%s overlaps itself: a stride of %" PRId64 " steps over %" PRId64
                         " elements",
                         name, memory.levels[i].stride, span);
    span = span_after(span, memory.levels[i]);
  }
  return BSK_OK;
}

bsk_status bsk_check_broadcast(const char *name, const bsk_operand *operand, int64_t batch,
                               int64_t heads) {
  if ((operand->batch == 1 || operand->batch == batch) &&
      (operand->heads == 1 || operand->heads == heads))
    return BSK_OK;
  return BSK_INVALID("%s has batch %" PRId64 " and heads %" PRId64 "; each must be 1 or the "
                     "output's, %" PRId64 " and %" PRId64,
                     name, operand->batch, operand->heads, batch, heads);
}

bool bsk_is_aligned(const bsk_operand *operand, int bytes) {
  const footprint memory = footprint_of(operand);
  for (int i = 0; i < 3; i++)
    if (memory.levels[i].extent > 1 &&
        memory.levels[i].stride * bsk_type_size(operand->type) % bytes)
      return false;
  return operand->alignment >= bytes;
}

bsk_status bsk_check_pointer(const char *name, const bsk_operand *operand, const void *pointer) {
  if (!pointer && element_count(operand)) return BSK_INVALID("%s is NULL", name);
  if ((uintptr_t)pointer % operand->alignment)
    return BSK_INVALID("%s is %p, but the plan was promised an alignment of %d bytes", name,
                       pointer, operand->alignment);
  return BSK_OK;
}

bsk_status bsk_check_disjoint(const char *name, const bsk_operand *operand, const void *pointer,
                              const char *other_name, const bsk_operand *other,
                              const void *other_pointer) {
  const uintptr_t start = (uintptr_t)pointer, other_start = (uintptr_t)other_pointer;
  const size_t bytes = byte_span(operand), other_bytes = byte_span(other);
  if (!bytes || !other_bytes) return BSK_OK;
  const bool gapless = element_span(operand) == element_count(operand) &&
                       element_span(other) == element_count(other);
  const bool spans_meet = start < other_start + other_bytes && other_start < start + bytes;
  if (start == other_start || (gapless && spans_meet))
    return BSK_INVALID("%s overlaps %s; they must not share memory", name, other_name);
  return BSK_OK;
}

bsk_view bsk_operand_view(const bsk_operand *operand) {
  const bool transposed = operand->orientation == BSK_TRANSPOSED;
  const bsk_layout *layout = operand->layout;
  const bool compressed = bsk_is_compressed(operand);
  const int64_t pitch = layout       ? layout->grid.block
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
    view.block = layout->grid.block;
    view.head_rows = layout->grid.heads > 1 ? block_rows : 0;
    view.batch_rows = layout->grid.batch > 1 ? block_rows * layout->grid.heads : 0;
  }
  return view;
}
