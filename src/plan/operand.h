// Checking operands while planning, and their pointers before a run. `name` is the field that a
// message blames.
#pragma once

#include <bsk/operand.h>

#include "abi/view.h"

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

// For the few operations that can read a compressed operand.
bsk_status bsk_check_any_format(const char *name, const bsk_operand *operand);

// Whether a checked operand's type and blocks have a compressed form.
bsk_status bsk_check_compressible(const char *name, const bsk_operand *operand);

// No two of a checked operand's elements may share an address.
bsk_status bsk_check_no_overlap(const char *name, const bsk_operand *operand);

// A dense or sparse operand.
bsk_status bsk_check_input(const char *name, const bsk_operand *operand);

// As an input, and without overlap.
bsk_status bsk_check_output(const char *name, const bsk_operand *operand);

// Each of the operand's two levels must be 1 or the output's.
bsk_status bsk_check_broadcast(const char *name, const bsk_operand *operand, int64_t batch,
                               int64_t heads);

// Whether its pointer and every stride in use are multiples of `bytes`.
bool bsk_is_aligned(const bsk_operand *operand, int bytes);

// Refuses a pointer that is less aligned than promised, or NULL unless the operand is empty.
bsk_status bsk_check_pointer(const char *name, const bsk_operand *operand, const void *pointer);

// Refuses an output that certainly shares memory with another operand. Operands with gaps may
// interleave, so for those only an equal pointer is certain.
bsk_status bsk_check_disjoint(const char *name, const bsk_operand *operand, const void *pointer,
                              const char *other_name, const bsk_operand *other,
                              const void *other_pointer);

// All of an operand's view but the layout's three arrays, which bsk_plan_view adds.
bsk_view bsk_operand_view(const bsk_operand *operand);
