// What the host hands to the kernel that merges two results of attention, and to its CPU path.
#pragma once

#include "host_device/attention.h"

typedef struct bsk_merge_call {
  bsk_attention_tensor ins[2], in_lses[2], out, lse;
  int64_t heads, rows; // the second over all matrices
  bool vectorised;     // every row is runs of 16 aligned bytes
} bsk_merge_call;

// A row has 16 threads.
enum { BSK_MERGE_ROWS_PER_CTA = 16 };

typedef struct bsk_merge_row {
  int64_t batch, head, query;
} bsk_merge_row;

BSK_INLINE bsk_merge_row bsk_merge_row_at(const bsk_merge_call *call, int64_t row) {
  const int64_t matrix = row / call->out.view.rows;
  const bsk_merge_row at = {matrix / call->heads, matrix % call->heads, row % call->out.view.rows};
  return at;
}

BSK_INLINE int64_t bsk_merge_offset(const bsk_attention_tensor *tensor, bsk_merge_row at) {
  return bsk_view_matrix(&tensor->view, at.batch, at.head) + at.query * tensor->view.row_stride;
}

// An input whose weight is 0 is not to be read.
typedef struct bsk_merge_weights {
  float of[2], lse;
} bsk_merge_weights;

BSK_INLINE bsk_merge_weights bsk_merge_weights_of(const bsk_merge_call *call, bsk_merge_row at) {
  const bsk_attention_tensor *lses = call->in_lses;
  const float a = ((const float *)lses[0].data)[bsk_merge_offset(&lses[0], at)];
  const float b = ((const float *)lses[1].data)[bsk_merge_offset(&lses[1], at)];
  bsk_merge_weights weights = {{0, 0}, -INFINITY};
  if (a == -INFINITY && b == -INFINITY) return weights;
  const float top = fmaxf(a, b), of_a = expf(a - top), of_b = expf(b - top);
  weights.of[0] = of_a / (of_a + of_b);
  weights.of[1] = of_b / (of_a + of_b);
  weights.lse = top + logf(of_a + of_b);
  return weights;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_attention_merge_kernel;
BSK_END_DECLS
