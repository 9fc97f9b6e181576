// A planned matmul, and what planning and running share.
#pragma once

#include "matmul/ladder.h"

typedef struct bsk_planned_matmul {
  bsk_plan base;
  bsk_matmul_problem problem;
  bsk_matmul_ladder ladder;

  // A batch that shares A is one product, in runs whose columns lie a fixed stride apart.
  int64_t folded_matrices; // 0 if there are none such
  bsk_matmul_ladder folded;
} bsk_planned_matmul;

extern const bsk_operation bsk_matmul_operation;

// The public calls, on the operands as they lie in memory.
bsk_status bsk_check_product(const bsk_context *context, const bsk_matmul_params *params,
                             const char **variant);
bsk_status bsk_plan_product(bsk_context *context, const bsk_matmul_params *params, bsk_plan **plan);
bsk_status bsk_run_product(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream);

// Shortens planned operands to a run's extents, or refuses those.
bsk_status bsk_apply_extents(const bsk_matmul_args *args, bsk_matmul_params *run);

// Takes the choices that the problem leaves open from its tuning text, if that still applies.
bsk_status bsk_apply_tuning(const bsk_context *context, bsk_matmul_problem *problem);
