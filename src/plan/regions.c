#include "plan/regions.h"

#include "core/params.h"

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

bsk_status bsk_check_pointer(const char *name, const bsk_operand *operand, const void *pointer) {
  return check_start(span_of(name, operand, pointer), operand, pointer);
}

bsk_status bsk_check_disjoint(const char *name, const bsk_operand *operand, const void *pointer,
                              const char *other_name, const bsk_operand *other,
                              const void *other_pointer) {
  return check_apart(span_of(name, operand, pointer), span_of(other_name, other, other_pointer));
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
    for (int j = 0; j < i; j++)
      if (one->access == BSK_IS_WRITTEN || regions[j].access == BSK_IS_WRITTEN)
        BSK_TRY(check_apart(spans[i], spans[j]));
  }
  return BSK_OK;
}
