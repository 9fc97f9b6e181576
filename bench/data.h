// Matrices on the device. Random ones repeat a pool of normal values with a long prime period, so
// the host knows each element without holding the matrix.
#pragma once

#include "bench.h"

typedef struct bench_matrix {
  bsk_operand operand;
  void *data;
  int64_t phase;      // where in the pool it starts
  bsk_operand source; // what lies over the pool: the operand itself, or what it was compressed from
} bench_matrix;

// Extents after transposition, as rows and columns are counted below.
static inline int64_t seen_rows(const bsk_operand *operand) {
  return operand->orientation == BSK_TRANSPOSED ? operand->cols : operand->rows;
}
static inline int64_t seen_cols(const bsk_operand *operand) {
  return operand->orientation == BSK_TRANSPOSED ? operand->rows : operand->cols;
}

// Normal values (integers: times 32), and zeros in the padding of edge blocks.
bool random_matrix(bench *on, bsk_operand operand, bench_matrix *matrix);

// Every byte 0xff, which is NaN in every float type.
bool poisoned_matrix(bench *on, bsk_operand operand, bench_matrix *matrix);

// Below, `which` numbers the matrices of a batch, the head running fastest.

// An element's offset, or -1 in an absent block.
int64_t element_offset(const bsk_operand *operand, int64_t which, int64_t row, int64_t col);

// What random_matrix put there; 0 in an absent block, and where compression dropped it.
double random_element(const bench_matrix *matrix, int64_t which, int64_t row, int64_t col);

// A whole row of those, of a dense matrix that is not transposed.
void random_row(const bench_matrix *matrix, int64_t which, int64_t row, float *values);

// What the device holds at an offset now.
bool read_element(bench *on, const bench_matrix *matrix, int64_t offset, double *value);

// 0 to bound - 1, from one sequence for the whole program.
int64_t random_below(int64_t bound);
void seed_random(int64_t seed);

// The largest relative error of rounding to a float type; 0 for integers.
double unit_roundoff(bsk_type type);
