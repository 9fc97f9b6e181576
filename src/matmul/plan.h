// A planned matmul, and what planning and running share.
#pragma once

#include "matmul/rung.h"

typedef struct bsk_planned_matmul {
  bsk_plan base;
  bsk_matmul_problem problem;
  bsk_matmul_rung rung;
} bsk_planned_matmul;

extern const bsk_operation bsk_matmul_operation;

// Takes the choices that the problem leaves open from its tuning text, if that still applies.
bsk_status bsk_apply_tuning(const bsk_context *context, bsk_matmul_problem *problem);
