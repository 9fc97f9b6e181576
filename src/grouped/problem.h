// A grouped product as its variants see it: checked, and normalised so that the weights are A.
#pragma once

#include "host_device/grouped.h"
#include "plan/operand.h"

typedef struct bsk_grouped_problem {
  bsk_matmul_params asked; // as the caller gave it
  bool swapped;            // it is computed as out^T = B^T A^T
  bsk_operand a, b, out;   // m x k; n x k, with the tokens that the product takes; and the output
  int64_t groups;
  bsk_gate gate;
} bsk_grouped_problem;

// Whether a matmul has anything that only the grouped kernels do.
bool bsk_is_grouped(const bsk_matmul_params *asked);

bsk_status bsk_grouped_problem_init(const bsk_matmul_params *asked, bsk_grouped_problem *problem);

// Shortens a problem to a run's tokens and source rows, or refuses its extents.
bsk_status bsk_shorten_grouped(const bsk_matmul_args *args, bsk_grouped_problem *problem);

// The caller's operand with the tokens, and the one with the weights.
static inline const bsk_operand *bsk_tokens_of(const bsk_grouped_problem *problem) {
  return problem->swapped ? &problem->asked.a : &problem->asked.b;
}
static inline const bsk_operand *bsk_weights_of(const bsk_grouped_problem *problem) {
  return problem->swapped ? &problem->asked.b : &problem->asked.a;
}

static inline bool bsk_has_ragged_k(const bsk_grouped_problem *problem) {
  return problem->asked.ragged == BSK_RAGGED_K;
}

static inline bool bsk_has_block_scales(const bsk_matmul_params *asked) {
  return asked->a_scale > BSK_PER_COL || asked->b_scale > BSK_PER_COL;
}

// As the caller stores it. It has no format unless the plan has one.
bsk_operand bsk_second_output_of(const bsk_grouped_problem *problem);
