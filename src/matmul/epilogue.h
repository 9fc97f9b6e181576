// What a matmul does to its sums: checking the request, and describing it to the kernels.
#pragma once

#include "host_device/matmul.h"
#include "matmul/problem.h"
#include "plan/regions.h"

bsk_status bsk_check_epilogue(const bsk_matmul_params *params);

// Checks a run's scalars and all of its pointers. `params` has the run's extents.
bsk_status bsk_check_matmul_args(const bsk_matmul_params *params, const bsk_matmul_args *args,
                                 size_t workspace_bytes);

bsk_epilogue bsk_make_epilogue(const bsk_matmul_problem *problem, const bsk_matmul_args *args);

// What a grouped product shares: the checks of a run's host values, and the epilogue without the
// flags for its fast paths.
bsk_status bsk_check_matmul_scalars(const bsk_matmul_params *asked, const bsk_matmul_args *args);
bsk_epilogue bsk_describe_epilogue(const bsk_matmul_params *asked, bool swapped,
                                   const bsk_matmul_args *args);

static inline bsk_type bsk_bias_type(const bsk_matmul_params *asked) {
  return asked->bias_type ? asked->bias_type : BSK_F32;
}
