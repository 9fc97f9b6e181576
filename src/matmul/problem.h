// A matmul as the variants see it: checked, and normalised so that a compressed input, or else a
// lone sparse one, is A.
#pragma once

#include <bsk/matmul.h>

#include "plan/operand.h"

enum { BSK_MAX_PARTS = 256 }; // that split-K cuts a tile into

typedef struct bsk_matmul_problem {
  bsk_matmul_params asked; // as the caller gave it
  bool swapped;            // it is computed as out^T = B^T A^T
  bsk_operand a;           // m x k
  bsk_operand b;           // n x k: the transpose of B
  bsk_operand out;         // m x n
  int64_t m, n, k;
  int32_t block; // of the sparse operands: 0 if there is none, -1 if they differ

  // The batch splits into the levels where a layout has patterns, and those that share one.
  int64_t pattern_batch, pattern_heads, slab_batch, slab_heads;
} bsk_matmul_problem;

bsk_status bsk_matmul_problem_init(const bsk_matmul_params *params, bsk_matmul_problem *problem);

// About how many tiles of this shape the output has.
double bsk_tile_count(const bsk_matmul_problem *problem, int32_t rows, int32_t cols);

// Whether k is the contiguous dimension of `a` or `b`.
static inline bool bsk_is_k_major(const bsk_operand *input) {
  return input->orientation == BSK_AS_STORED;
}
