// A planned matmul, and what planning and running share.
#pragma once

#include "matmul/variants.h"
#include "plan/plan.h"

typedef struct bsk_planned_matmul {
  bsk_plan base;
  bsk_matmul_problem problem;
  const bsk_matmul_variant_row *row;
  int32_t tile_cols;
  bsk_product product;  // all that a run does not change
  size_t arrival_bytes; // at the front of the workspace
  bsk_work_lists lists; // of a persistent kernel
  int32_t workers;
} bsk_planned_matmul;

extern const bsk_operation bsk_matmul_operation;

// Takes the choices that the problem leaves open from its tuning text, if that still applies.
bsk_status bsk_apply_tuning(const bsk_context *context, bsk_matmul_problem *problem);

// Adds the tensor maps to a run's product, and launches a Hopper kernel.
bsk_status bsk_launch_sm90_matmul(const bsk_planned_matmul *plan, const bsk_product *product,
                                  bsk_stream stream);
