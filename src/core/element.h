// One element of any type, in host memory.
#pragma once

#include <bsk/types.h>

// Exact, except for an i64 beyond 2^53.
double bsk_load_element(bsk_type type, const void *array, int64_t index);

// These two move a run of adjacent elements with vector instructions. Those that are loaded are of
// a float type up to f32, or i8.
enum { BSK_FLOAT_RUN = 16 };
void bsk_store_floats(bsk_type type, const float floats[restrict BSK_FLOAT_RUN],
                      void *restrict array);
void bsk_load_floats(bsk_type type, const void *restrict array,
                     float floats[restrict BSK_FLOAT_RUN]);

// Rounds to nearest even. Integers and fp8 saturate, and NaN becomes an integer's 0.
void bsk_store_element(bsk_type type, void *array, int64_t index, double value);

static inline size_t bsk_index_size(bsk_type type) { return type == BSK_I64 ? 8 : 4; }

// An entry of a BSK_I32 or BSK_I64 array.
static inline int64_t bsk_load_index(bsk_type type, const void *array, int64_t index) {
  return type == BSK_I64 ? ((const int64_t *)array)[index] : ((const int32_t *)array)[index];
}
