// An operand as the CPU path and the plain kernels address it: transposition and broadcasting are
// folded into strides, and a layout is its CSR in the device's memory.
//
//     x . x        starts   0 2 2 3
//     . . .        columns  0 2 1      an entry is a place in this array
//     . x .        blocks   NULL, or for a transposed operand where each entry's values lie
#pragma once

#include <bsk/operand.h>

#include "host_device/kernel.h"

BSK_INLINE bool bsk_is_wide_float(bsk_type type) { return type >= BSK_F16 && type <= BSK_F32; }
BSK_INLINE bool bsk_is_fp8(bsk_type type) { return type == BSK_F8_E4M3 || type == BSK_F8_E5M2; }

// Of the types that are multiplied: floats up to f32, and i8.
BSK_INLINE int bsk_input_bytes(bsk_type type) {
  return type == BSK_F32 ? 4 : type == BSK_F16 || type == BSK_BF16 ? 2 : 1;
}

typedef struct bsk_view {
  int64_t rows, cols;
  int64_t row_stride, col_stride;    // inside a block, if there are blocks
  int64_t batch_stride, head_stride; // 0 at a level that broadcasts
  bsk_type type;
  bsk_format format; // host_device/bricks.h addresses a compressed one

  bool is_sparse;                    // if not, the rest is zero
  int32_t block_height, block_width; // powers of two
  int32_t batch_rows, head_rows;     // stacked block rows from one pattern to the next, or 0
  const int32_t *starts;             // each stacked block row's first entry, then the end
  const int32_t *columns;            // each entry's block column
  const int32_t *blocks;             // each entry's packed block; NULL if that is the entry itself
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

BSK_INLINE int32_t bsk_block_area(const bsk_view *view) {
  return view->block_height * view->block_width;
}

// A row or column within its block. A dense view counts as one block: its mask is all ones.
BSK_INLINE int32_t bsk_row_in_block(const bsk_view *view, int32_t row) {
  return row & (view->block_height - 1);
}
BSK_INLINE int32_t bsk_col_in_block(const bsk_view *view, int32_t col) {
  return col & (view->block_width - 1);
}

// Whether its edge blocks reach beyond the matrix.
BSK_INLINE bool bsk_has_padding(const bsk_view *view) {
  return view->is_sparse && (view->rows % view->block_height || view->cols % view->block_width);
}

// The offset of an element of a packed block from its matrix. A dense view's block is 0.
BSK_INLINE int64_t bsk_view_offset(const bsk_view *view, int32_t block, int32_t row, int32_t col) {
  return (int64_t)block * bsk_block_area(view) + bsk_row_in_block(view, row) * view->row_stride +
         bsk_col_in_block(view, col) * view->col_stride;
}

BSK_INLINE int32_t bsk_block_of_entry(const bsk_view *view, int32_t entry) {
  return view->blocks ? view->blocks[entry] : entry;
}

// The offset of an entry's block from its matrix, in elements.
BSK_INLINE int64_t bsk_view_block(const bsk_view *view, int32_t entry) {
  return (int64_t)bsk_block_of_entry(view, entry) * bsk_block_area(view);
}

// The offset of any element, or -1 if its block is absent.
BSK_INLINE int64_t bsk_view_locate(const bsk_view *view, int64_t batch, int64_t head, int64_t row,
                                   int64_t col) {
  const int64_t matrix = bsk_view_matrix(view, batch, head);
  if (!view->is_sparse) return matrix + row * view->row_stride + col * view->col_stride;
  const int32_t *start = bsk_view_starts(view, batch, head) + (row >> bsk_log2(view->block_height));
  const int32_t entry = bsk_find_column(view->columns, start[0], start[1],
                                        (int32_t)(col >> bsk_log2(view->block_width)));
  if (entry < 0) return -1;
  return matrix +
         bsk_view_offset(view, bsk_block_of_entry(view, entry), (int32_t)row, (int32_t)col);
}
