#include "plan/regions.h"

#include "core/params.h"
#include "layout/algebra.h"

typedef struct memory_span {
  const char *name, *start;
  size_t bytes;
  bool gapless;
} memory_span;

static memory_span span_of(const char *name, const bsk_operand *operand, const void *pointer) {
  if (operand->format == BSK_NO_FORMAT) return (memory_span){.name = name};
  const bsk_footprint memory = bsk_footprint_of(operand);
  return (memory_span){name, pointer, memory.span * bsk_type_size(operand->type),
                       memory.span == memory.count};
}

static bsk_status check_start(memory_span span, const bsk_operand *operand, const void *pointer) {
  if (operand->format == BSK_NO_FORMAT)
    return pointer ? BSK_INVALID("%s is given, but the plan has none", span.name) : BSK_OK;
  if (!pointer && span.bytes) return BSK_INVALID("%s is NULL", span.name);
  if ((uintptr_t)pointer & (operand->alignment - 1))
    return BSK_INVALID("%s is %p, but the plan needs an alignment of %d bytes", span.name, pointer,
                       operand->alignment);
  return BSK_OK;
}

// Of a span with gaps, only the first and the last byte are certain to be used.
static bsk_status check_apart(memory_span a, memory_span b) {
  if (!a.bytes || !b.bytes) return BSK_OK;
  const size_t a_part = a.gapless ? a.bytes : 1, b_part = b.gapless ? b.bytes : 1;
  BSK_TRY(bsk_check_ranges_apart(a.name, a.start, a_part, b.name, b.start, b_part));
  if (a.gapless && b.gapless) return BSK_OK;
  return bsk_check_ranges_apart(a.name, a.start + a.bytes - a_part, a_part, b.name,
                                b.start + b.bytes - b_part, b_part);
}

static bool same_elements(const bsk_region *first, const bsk_region *second) {
  const bsk_operand *a = first->operand, *b = second->operand;
  if (first->pointer != second->pointer || a->format != b->format || a->type != b->type)
    return false;
  const bsk_view x = bsk_operand_view(a), y = bsk_operand_view(b);
  return a->batch == b->batch && a->heads == b->heads && x.rows == y.rows && x.cols == y.cols &&
         x.row_stride == y.row_stride && x.col_stride == y.col_stride &&
         x.batch_stride == y.batch_stride && x.head_stride == y.head_stride &&
         x.is_sparse == y.is_sparse && (!x.is_sparse || bsk_layouts_equal(a->layout, b->layout));
}

static bool may_share(const bsk_region *written, const bsk_region *other) {
  return written->access == BSK_MAY_REPLACE && other->access == BSK_IS_READ &&
         same_elements(written, other);
}

bsk_operand bsk_array_operand(bool planned, int64_t count, bsk_type type) {
  if (!planned) return (bsk_operand){0};
  bsk_operand operand = bsk_dense(1, count, type);
  operand.alignment = bsk_type_size(type);
  return operand;
}

bsk_status bsk_check_regions(const bsk_region *regions, int count) {
  memory_span spans[count];
  for (int i = 0; i < count; i++) {
    const bsk_region *one = &regions[i];
    spans[i] = span_of(one->name, one->operand, one->pointer);
    BSK_TRY(check_start(spans[i], one->operand, one->pointer));
    for (int j = 0; j < i; j++) {
      const int written = one->access == BSK_IS_READ ? j : i, other = i + j - written;
      if (regions[written].access != BSK_IS_READ && !may_share(&regions[written], &regions[other]))
        BSK_TRY(check_apart(spans[written], spans[other]));
    }
  }
  return BSK_OK;
}
