// Choosing the kernels of memory-bound operations.
#pragma once

#include "core/arithmetic.h"
#include "plan/plan.h"
#include "plan/variant.h"

// The last two of most tables. They run everything.
extern const bsk_variant bsk_plain_gpu, bsk_plain_cpu;

// Names the plan after the first of `variants` that suits `problem`.
bsk_status bsk_plan_choose(bsk_plan *plan, const bsk_variant *const *variants, int count,
                           const void *problem, const bsk_variant **chosen);

// Places in the arrays of kernels.
static inline int bsk_size_index(bsk_type type) { return bsk_shift_for(bsk_type_size(type)); }
static inline int bsk_float_index(bsk_type type) { return (int)type - BSK_F16; }
