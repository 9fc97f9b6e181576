// How an operand lies in memory.
#pragma once

#include <bsk/operand.h>

#include "core/arithmetic.h"
#include "host_device/view.h"

// Extents as the operation sees them, after transposition.
static inline int64_t bsk_rows(const bsk_operand *operand) {
  return operand->orientation == BSK_TRANSPOSED ? operand->cols : operand->rows;
}
static inline int64_t bsk_cols(const bsk_operand *operand) {
  return operand->orientation == BSK_TRANSPOSED ? operand->rows : operand->cols;
}

static inline bool bsk_is_compressed(const bsk_operand *operand) {
  return operand->format == BSK_FORMAT_2_4_V1;
}

// The columns that a compressed matrix without blocks is padded to.
int64_t bsk_brick_pitch(bsk_type type, int64_t cols);

typedef struct bsk_level {
  int64_t extent, stride;
} bsk_level;

// An operand's memory is so many adjacent elements, repeated along three strides.
typedef struct bsk_footprint {
  int64_t adjacent;
  bsk_level levels[3];
  int64_t count, span; // its elements, and those from its first to its last
} bsk_footprint;

bsk_footprint bsk_footprint_of(const bsk_operand *operand);

static inline int64_t bsk_span_after(int64_t span, bsk_level level) {
  return bsk_saturating_add(span, bsk_saturating_mul(level.extent - 1, level.stride));
}

// Of an operand's batch and heads, the extents that its strides step through and not its layout.
typedef struct bsk_slabs {
  int64_t count, heads;
} bsk_slabs;

bsk_slabs bsk_slabs_of(const bsk_operand *operand);

// Whether its pointer and every stride in use are multiples of `bytes`.
bool bsk_is_aligned(const bsk_operand *operand, int bytes);

// All of an operand's view but the layout's three arrays, which bsk_plan_view adds.
bsk_view bsk_operand_view(const bsk_operand *operand);
