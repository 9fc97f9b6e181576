// The means of blocks of rows, and the norms of blocks. Each part of the input gives its own
// results.
#pragma once

#include "host_device/squares.h"

typedef enum bsk_summary { BSK_MEANS, BSK_NORMS } bsk_summary;

enum {
  BSK_SUMMARY_WARPS = 8,
  BSK_MEAN_COLS = 8 * BSK_VECTOR // of a part, for means; for norms a part is a block
};

typedef struct bsk_summary_call {
  bsk_array in, out, lengths; // the last has no data if there are none
  int64_t parts, heads;
  int32_t parts_down, parts_across; // one matrix
  int32_t block, part_cols;
  int32_t part_warps; // 1, or a whole CTA
} bsk_summary_call;

typedef struct bsk_part {
  int64_t in,
      out; // the offsets of its first element, or -1 if it is absent, and of its first result
  int32_t rows, cols;
} bsk_part;

BSK_INLINE bsk_part bsk_part_at(const bsk_summary_call *call, bsk_summary kind, int64_t index) {
  const bsk_view *in = &call->in.view, *lengths = &call->lengths.view;
  const int64_t line = index / call->parts_across, x = index - line * call->parts_across;
  const int64_t matrix = line / call->parts_down, y = line - matrix * call->parts_down;
  const int64_t batch = matrix / call->heads, head = matrix - batch * call->heads;
  const int64_t row = y * call->block, col = x * call->part_cols;
  bsk_part part = {bsk_view_locate(in, batch, head, row, col),
                   bsk_view_matrix(&call->out.view, batch, head) + y * call->out.view.row_stride +
                       (kind == BSK_MEANS ? col : x) * call->out.view.col_stride,
                   bsk_up_to(in->rows - row, call->block),
                   bsk_up_to(in->cols - col, call->part_cols)};
  if (call->lengths.data) {
    const int64_t at = bsk_view_matrix(lengths, batch, head) + y * lengths->col_stride;
    part.rows = bsk_up_to(((const int32_t *)call->lengths.data)[at], part.rows);
  }
  if (part.in < 0) part.rows = part.cols = 0;
  return part;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_summary_kernels[2];
BSK_END_DECLS
