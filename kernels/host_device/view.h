// An operand as the CPU path and the plain kernels address it: transposition and broadcasting are
// folded into strides, and a layout is three arrays in the device's memory.
#pragma once

#include <bsk/operand.h>

#include "host_device/kernel.h"

BSK_INLINE bool bsk_is_wide_float(bsk_type type) { return type >= BSK_F16 && type <= BSK_F32; }
BSK_INLINE bool bsk_is_fp8(bsk_type type) { return type == BSK_F8_E4M3 || type == BSK_F8_E5M2; }

typedef struct bsk_view {
  int64_t rows, cols;
  int64_t row_stride, col_stride;    // inside a block, if there are blocks
  int64_t batch_stride, head_stride; // 0 at a level that broadcasts
  bsk_type type;
  bsk_format format; // host_device/bricks.h addresses a compressed one

  int32_t block;                 // 0 if dense; the rest is then unused
  int32_t batch_rows, head_rows; // stacked block rows from one pattern to the next, or 0
  const int32_t *starts;         // each stacked block row's first entry, then the end
  const int32_t *columns;        // each entry's block column
  const int32_t *blocks;         // each entry's packed block; NULL if that is the entry itself
} bsk_view;

// The first of columns[first .. end), which rise, that is not below `column`; or `end`.
BSK_INLINE int32_t bsk_lower_bound(const int32_t *columns, int32_t first, int32_t end,
                                   int32_t column) {
  while (first < end) {
    const int32_t middle = first + (end - first) / 2;
    if (columns[middle] < column)
      first = middle + 1;
    else
      end = middle;
  }
  return first;
}

// The entry of columns[first .. end) that equals `column`, or -1.
BSK_INLINE int32_t bsk_find_column(const int32_t *columns, int32_t first, int32_t end,
                                   int32_t column) {
  const int32_t entry = bsk_lower_bound(columns, first, end, column);
  return entry < end && columns[entry] == column ? entry : -1;
}

// The offset of one matrix of the batch, in elements.
BSK_INLINE int64_t bsk_view_matrix(const bsk_view *view, int64_t batch, int64_t head) {
  return batch * view->batch_stride + head * view->head_stride;
}

// `starts`, for the block rows of one matrix of the batch.
BSK_INLINE const int32_t *bsk_view_starts(const bsk_view *view, int64_t batch, int64_t head) {
  return view->starts + batch * view->batch_rows + head * view->head_rows;
}

// The offset of an entry's block from its matrix, in elements.
BSK_INLINE int64_t bsk_view_block(const bsk_view *view, int32_t entry) {
  return (int64_t)(view->blocks ? view->blocks[entry] : entry) * view->block * view->block;
}

// The offset of any element, or -1 if its block is absent.
BSK_INLINE int64_t bsk_view_locate(const bsk_view *view, int64_t batch, int64_t head, int64_t row,
                                   int64_t col) {
  const int64_t matrix = bsk_view_matrix(view, batch, head);
  if (!view->block) return matrix + row * view->row_stride + col * view->col_stride;
  const int32_t *start = bsk_view_starts(view, batch, head) + row / view->block;
  const int32_t entry =
      bsk_find_column(view->columns, start[0], start[1], (int32_t)(col / view->block));
  if (entry < 0) return -1;
  return matrix + bsk_view_block(view, entry) + row % view->block * view->row_stride +
         col % view->block * view->col_stride;
}
