// Planning and running a grouped product. It has no tables but its layouts' CSR.
#pragma once

#include "grouped/variants.h"
#include "plan/plan.h"

typedef struct bsk_planned_grouped {
  bsk_plan base;
  bsk_grouped_problem problem;
  const bsk_grouped_variant *variant;
  bsk_view a, out; // with their layouts on the device
} bsk_planned_grouped;

extern const bsk_operation bsk_grouped_operation;

bsk_status bsk_check_grouped(const bsk_context *context, const bsk_matmul_params *asked,
                             const char **variant);
bsk_status bsk_plan_grouped(bsk_context *context, const bsk_matmul_params *asked, bsk_plan **plan);
bsk_status bsk_run_grouped(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream);

// Makes the tensor maps of Hopper's kernel, and launches it. `run` has the run's extents.
bsk_status bsk_launch_grouped_with_maps(const bsk_planned_grouped *plan,
                                        const bsk_grouped_problem *run,
                                        const bsk_grouped_product *product, int64_t ctas,
                                        bsk_stream stream);
