// One grouped product on the device, and checking samples of its results.
#pragma once

#include "data.h"

static inline bench_matrix transposed(bench_matrix matrix) {
  matrix.operand = bsk_transposed(matrix.operand), matrix.source = bsk_transposed(matrix.source);
  return matrix;
}

// Offsets and sources on the device, with their copies on the host.
typedef struct bench_groups {
  int64_t count;
  int32_t *offsets, *sources;
  const int32_t *offsets_on_host, *sources_on_host;
} bench_groups;

// Weights that are an input must come from random_matrix. All else is read from the device.
typedef struct grouped_product {
  bsk_matmul_params params; // with these operands
  bench_matrix a, b, out;
  bench_matrix gates;     // the second output or the saved input, if there is one
  bench_matrix scales[2]; // of blocks, as one row each
  float alpha;
  const bench_groups *groups;
  bsk_plan *plan;
} grouped_product;

// Gives `params` the operands of the matrices, and adds to the result's planning time.
bool plan_grouped(bench *on, grouped_product *product, bench_result *result);
bool queue_grouped(const grouped_product *product, bsk_stream stream);
bool check_grouped(bench *on, const grouped_product *product);

// A row of a dense matrix on the device, in memory that lasts until the case ends.
bool read_row(bench *on, const bench_matrix *matrix, int64_t row, float **values);

// Whether an element on the device is `expected` within `error`, before its own rounding.
bool expect_element(bench *on, const bench_matrix *matrix, int64_t which, int64_t row, int64_t col,
                    double expected, double error);
