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
