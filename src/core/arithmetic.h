// Integer helpers for extents, which are never negative.
#pragma once

#include <stdint.h>

#define BSK_COUNT_OF(array) (sizeof(array) / sizeof *(array))

// Far beyond any memory, and low enough that offsets in bytes never overflow.
#define BSK_MAX_ELEMENTS (INT64_C(1) << 56)

static inline int64_t bsk_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t bsk_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t bsk_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t bsk_round_up(int64_t a, int64_t b) { return bsk_ceil_div(a, b) * b; }

// The least shift with 1 << shift >= count.
static inline int bsk_shift_for(int64_t count) {
  return count <= 1 ? 0 : 1 + (63 & ~__builtin_clzll(count - 1)); // the top bit, plus one
}

// These two stick at INT64_MAX, so that one comparison with a limit checks a whole formula.
static inline int64_t bsk_saturating_add(int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}
static inline int64_t bsk_saturating_mul(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}
