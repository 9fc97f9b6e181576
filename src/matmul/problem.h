// A matmul as the variants see it: checked, and normalised so that a compressed input, or else a
// lone sparse one, is A.
#pragma once

#include <bsk/matmul.h>

#include "layout/layout.h"
#include "plan/operand.h"

enum { BSK_MAX_PARTS = 256 }; // that split-K cuts a tile into

// What the cost model knows of the layout of A, or else of the output.
typedef struct bsk_layout_profile {
  double row_length, longest_row; // stored elements in a row: the mean, and the most
  double shared_length; // the mean over adjacent rows that a gathering kernel takes together
} bsk_layout_profile;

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

  int32_t group_rows;         // of a panel kernel, once the cost model has chosen; 0 is the most
  bsk_layout_profile profile; // bsk_profile_problem fills it in
} bsk_matmul_problem;

// What a grouped product must meet too: all but the rules for extents and batches.
bsk_status bsk_check_matmul_fields(const bsk_matmul_params *asked);

// A normalised operand that is transposed needs its layout by columns.
bsk_status bsk_check_traversal(const bsk_operand *operand);

bsk_status bsk_matmul_problem_init(const bsk_matmul_params *params, bsk_matmul_problem *problem);

// About how many tiles of this shape the output has.
double bsk_tile_count(const bsk_matmul_problem *problem, int32_t rows, int32_t cols);

// Whether the caller asked for split-K through the workspace.
static inline bool bsk_needs_workspace(const bsk_matmul_params *params) {
  return params->split_k != BSK_SPLIT_K_AUTO && params->split_k != BSK_SPLIT_K_NONE;
}

// Whether the work items depend on a topology. Those of a dynamic B do not: its kernels search it.
static inline bool bsk_lists_on_device(const bsk_matmul_problem *problem) {
  return bsk_is_dynamic(problem->a.layout) || bsk_is_dynamic(problem->out.layout);
}

// Whether fp8 sums must move to f32 as they go.
static inline bool bsk_promotes(const bsk_matmul_problem *problem) {
  return bsk_is_fp8(problem->a.type) && problem->asked.precision != BSK_PRECISION_FAST_FP8;
}

// Whether k is the contiguous dimension of `a` or `b`.
static inline bool bsk_is_k_major(const bsk_operand *input) {
  return input->orientation == BSK_AS_STORED;
}
