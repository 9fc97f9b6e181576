#include "plan/checks.h"

#include "core/params.h"
#include "host_device/bricks.h"
#include "layout/layout.h"

size_t bsk_operand_bytes(bsk_operand operand) {
  if (bsk_check_operand("operand", &operand, BSK_TAKES_COMPRESSED | BSK_TAKES_DYNAMIC) != BSK_OK)
    return 0;
  return bsk_footprint_of(&operand).span * bsk_type_size(operand.type);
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
  BSK_TRY(bsk_require_square(name, *grid));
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

bsk_status bsk_check_operand(const char *name, const bsk_operand *operand, unsigned takes) {
  if (bsk_is_compressed(operand) && !(takes & BSK_TAKES_COMPRESSED))
    return BSK_UNSUPPORTED("%s is compressed 2:4, but must be dense or sparse here", name);
  BSK_TRY(check_format(name, operand));
  if (!(takes & BSK_TAKES_DYNAMIC)) BSK_TRY(bsk_require_static(name, operand->layout));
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
    if (fields[i].value < 0 || fields[i].value > BSK_MAX_ELEMENTS)
      return BSK_INVALID("%s.%s is %" PRId64 "; it must lie between 0 and 2^56", name,
                         fields[i].name, fields[i].value);
  const bsk_footprint memory = bsk_footprint_of(operand);
  if (memory.span > BSK_MAX_ELEMENTS || memory.count > BSK_MAX_ELEMENTS ||
      bsk_saturating_mul(operand->batch, operand->heads) > BSK_MAX_ELEMENTS)
    return BSK_INVALID("%s spans more than 2^56 elements", name);
  return bsk_is_compressed(operand) ? check_compressed(name, operand) : BSK_OK;
}

bsk_status bsk_check_any_format(const char *name, const bsk_operand *operand) {
  return bsk_check_operand(name, operand, BSK_TAKES_COMPRESSED);
}

bsk_status bsk_check_input(const char *name, const bsk_operand *operand) {
  return bsk_check_operand(name, operand, 0);
}

static int by_stride(const void *left, const void *right) {
  const bsk_level *a = left, *b = right;
  return (a->stride > b->stride) - (a->stride < b->stride);
}

bsk_status bsk_check_output(const char *name, const bsk_operand *operand) {
  BSK_TRY(bsk_check_input(name, operand));
  return bsk_check_no_overlap(name, operand);
}

bsk_status bsk_check_no_overlap(const char *name, const bsk_operand *operand) {
  bsk_footprint memory = bsk_footprint_of(operand);
  if (memory.count == 0) return BSK_OK;
  qsort(memory.levels, 3, sizeof *memory.levels, by_stride);
  int64_t span = memory.adjacent;
  for (int i = 0; i < 3; i++) {
    if (memory.levels[i].extent > 1 && memory.levels[i].stride < span)
      return BSK_INVALID("%s overlaps itself: a stride of %" PRId64 " steps over %" PRId64
                         " elements",
                         name, memory.levels[i].stride, span);
    span = bsk_span_after(span, memory.levels[i]);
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

bsk_status bsk_require_one_dense_matrix(const char *name, const bsk_operand *operand) {
  if (operand->format == BSK_FORMAT_DENSE && operand->orientation == BSK_AS_STORED &&
      operand->batch == 1 && operand->heads == 1)
    return BSK_OK;
  return BSK_UNSUPPORTED("%s must be one dense matrix, and not transposed", name);
}
