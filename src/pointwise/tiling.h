// Cutting an argument into squares, and visiting them on the CPU.
#pragma once

#include "plan/argument.h"

// Squares of `side`, a power of two from 16 on, or of the argument's block if that is smaller.
bsk_status bsk_plan_tiling(bsk_plan *plan, const bsk_argument *argument, int side,
                           bsk_tiling *tiling);

// A planned tiling, for an argument that a run may have shortened, or given a topology.
bsk_tiling bsk_tiling_for(bsk_tiling planned, const bsk_argument *argument);

static inline int bsk_squares_per_cta(const bsk_tiling *tiling, int thread_elements) {
  return BSK_TILED_THREADS * thread_elements >> 2 * tiling->shift;
}

// The CTAs of a kernel whose threads take so many elements each, in pieces.
int64_t bsk_tiling_groups(const bsk_tiling *tiling, int thread_elements);

// Calls `visit` for every element in memory, which includes the padding of blocks.
typedef void bsk_element_visitor(const void *call, const bsk_square *element);
void bsk_visit_elements(const bsk_tiling *tiling, bsk_element_visitor *visit, const void *call);

// The same for one square.
void bsk_visit_square(const bsk_tiling *tiling, int64_t index, bsk_element_visitor *visit,
                      const void *call);

// The address of an element in host memory.
static inline void *bsk_element_address(const bsk_array *array, int64_t offset) {
  return (char *)array->data + offset * bsk_type_size(array->view.type);
}

// Stores the low bits of `value` in an array of integers in host memory.
static inline void bsk_store_wrapped(const bsk_array *array, int64_t offset, uint64_t value) {
  switch (array->view.type) {
  case BSK_I64: ((uint64_t *)array->data)[offset] = value; break;
  case BSK_I32: ((uint32_t *)array->data)[offset] = (uint32_t)value; break;
  case BSK_I16: ((uint16_t *)array->data)[offset] = (uint16_t)value; break;
  default: ((uint8_t *)array->data)[offset] = (uint8_t)value;
  }
}
