// An operand's memory as numbered squares, for the operations that visit every stored element.
//
// Inside a square, lines are the rows as they are stored, whatever the operand's orientation.
#pragma once

#include "host_device/view.h"

typedef struct bsk_array {
  bsk_view view;
  void *data;
  bool aligned; // the pointer and every stride, to 16 bytes
} bsk_array;

// An element as the operation sees it; also four extents.
typedef struct bsk_place {
  int64_t batch, head, row, col;
} bsk_place;

// Where a packed block lies in its layout.
typedef struct bsk_block_place {
  int32_t stacked_row, col;
} bsk_block_place;

// A slab is what the batch and head strides step over: a dense matrix, or all of a layout's blocks.
typedef struct bsk_tiling {
  int64_t squares, squares_per_slab, slab_heads;
  int64_t rows, cols, pitch;     // as stored
  const bsk_block_place *blocks; // NULL if dense
  const int32_t *count;          // of a topology's blocks, past which squares do not exist; or NULL
  int32_t block_rows, pattern_heads;
  int32_t block_shift, shift; // the logarithms of a block's side and of a square's
  bool transposed;
} bsk_tiling;

typedef struct bsk_square {
  bsk_place place;       // of its first element
  int64_t offset;        // of that element from its matrix
  int32_t lines, length; // inside the matrix; the rest is padding, or if dense does not exist
} bsk_square;

// `value`, kept between 0 and `most`.
BSK_INLINE int32_t bsk_up_to(int64_t value, int32_t most) {
  return value < 0 ? 0 : value > most ? most : (int32_t)value;
}

BSK_INLINE bool bsk_square_exists(const bsk_tiling *tiling, int64_t index) {
  if (index >= tiling->squares) return false;
  return !tiling->count || index % tiling->squares_per_slab >>
                               2 * (tiling->block_shift - tiling->shift) < *tiling->count;
}

// Squares are numbered in the order of their first elements in memory.
BSK_INLINE bsk_square bsk_square_at(const bsk_tiling *tiling, int64_t index) {
  const int64_t slab = index / tiling->squares_per_slab;
  const int64_t in_slab = index - slab * tiling->squares_per_slab;
  const int32_t side = 1 << tiling->shift;
  bsk_square square;
  square.place.batch = slab / tiling->slab_heads;
  square.place.head = slab - square.place.batch * tiling->slab_heads;
  int64_t row, col;
  if (tiling->blocks) {
    const int32_t split = tiling->block_shift - tiling->shift, last = (1 << split) - 1;
    const int64_t block = in_slab >> 2 * split;
    const bsk_block_place where = tiling->blocks[block];
    const int32_t pattern = where.stacked_row / tiling->block_rows;
    const int64_t y = (in_slab >> split & last) * side, x = (in_slab & last) * side;
    square.place.batch += pattern / tiling->pattern_heads;
    square.place.head += pattern % tiling->pattern_heads;
    square.offset = (block * tiling->pitch + y) * tiling->pitch + x;
    row = where.stacked_row % tiling->block_rows * tiling->pitch + y;
    col = where.col * tiling->pitch + x;
  } else {
    const int64_t across = (tiling->cols + side - 1) >> tiling->shift;
    row = in_slab / across * side;
    col = in_slab % across * side;
    square.offset = row * tiling->pitch + col;
  }
  square.place.row = tiling->transposed ? col : row;
  square.place.col = tiling->transposed ? row : col;
  square.lines = bsk_up_to(tiling->rows - row, side);
  square.length = bsk_up_to(tiling->cols - col, side);
  return square;
}

// Element `at` of a square's line, as a square of its own: `length` is 1, or 0 outside the matrix.
BSK_INLINE bsk_square bsk_square_element(const bsk_tiling *tiling, bsk_square square, int32_t line,
                                         int32_t at) {
  square.place.row += tiling->transposed ? at : line;
  square.place.col += tiling->transposed ? line : at;
  square.offset += line * tiling->pitch + at;
  square.lines = square.length = line < square.lines && at < square.length;
  return square;
}

// Where a square starts in the tiled operand, in another of the same layout, or in a dense one.
BSK_INLINE int64_t bsk_square_offset(const bsk_view *view, const bsk_square *square) {
  const bsk_place *place = &square->place;
  return bsk_view_matrix(view, place->batch, place->head) +
         (view->is_sparse ? square->offset
                          : place->row * view->row_stride + place->col * view->col_stride);
}

// A view's strides from one line of a square to the next, and along a line.
BSK_INLINE int64_t bsk_line_stride(const bsk_tiling *tiling, const bsk_view *view) {
  return tiling->transposed ? view->col_stride : view->row_stride;
}
BSK_INLINE int64_t bsk_step_stride(const bsk_tiling *tiling, const bsk_view *view) {
  return tiling->transposed ? view->row_stride : view->col_stride;
}

BSK_INLINE int64_t bsk_locate(const bsk_view *view, bsk_place place) {
  return bsk_view_locate(view, place.batch, place.head, place.row, place.col);
}

// How many elements of the row with entries [first, end) lie left of column `limit`.
BSK_INLINE int64_t bsk_stored_before(const bsk_view *view, int32_t first, int32_t end,
                                     int64_t limit) {
  if (first == end || limit <= 0) return 0;
  const int32_t column = (int32_t)(limit / view->block_width), last = view->columns[end - 1];
  if (last < column) return (int64_t)(end - first) * view->block_width;
  const int32_t entry =
      last == column ? end - 1 : bsk_lower_bound(view->columns, first, end, column);
  return (int64_t)(entry - first) * view->block_width +
         (view->columns[entry] == column ? limit % view->block_width : 0);
}

// Tiled kernels have this many threads. Those that work in pieces, of 16 bytes or of BSK_VECTOR
// elements, need squares of at most 8 pieces a line. Many pieces a thread hide the lookups.
enum {
  BSK_TILED_THREADS = 256,
  BSK_TILED_PIECES = 8,
  BSK_VECTOR = 8,
  BSK_VECTOR_SIDE = 8 * BSK_VECTOR
};

// Kernels that treat elements as bits come in arrays, for 1, 2, 4 and 8 bytes.
enum { BSK_ELEMENT_SIZES = 4 };

// Kernels for f16, bf16 and f32 come in arrays that start at BSK_F16.
enum { BSK_WIDE_FLOATS = 3 };
