// Checking and timing one matmul, whatever its operands.
#pragma once

#include "data.h"

// Fills in the result's variant, plan time, verdict, time, bytes and dense time. The inputs are
// random, and so is all that the epilogue reads.
bool measure_product(bench *on, bsk_matmul_params params, bench_result *result);

// The same on a plan for larger extents.
bool measure_shortened(bench *on, bsk_matmul_params planned, bsk_matmul_params params,
                       bench_result *result);

typedef struct run_conditions {
  float beta;
  bool busy;    // another stream's kernel holds a multiprocessor
  bool dynamic; // each step builds the one sparse operand's topology from shuffled lists
} run_conditions;

// The same under these conditions.
bool measure_under(bench *on, bsk_matmul_params planned, bsk_matmul_params params,
                   run_conditions conditions, bench_result *result);

// The output type that a case with these inputs uses.
bsk_type output_type(bsk_type input);

// A batch of the case's size. Rows are padded to 16 bytes, as a caller who wants speed would do.
bsk_operand dense_operand(const bench_case *problem, int64_t rows, int64_t cols, bsk_type type);
