// Covering the blocks in a window of a layout with few rectangles, whose rows and columns need not
// be neighbours. It is greedy.
//
//     row 0   a a . a b a      Two rows by four columns. Row 0 shares `a` with row 2, and what is
//     row 1   . b b . b b      left of it goes with row 1.
//     row 2   a . . a . a
#pragma once

#include "host_device/sddmm_tile.h"

enum { BSK_WINDOW_ROWS = 64, BSK_WINDOW_COLS = 64, BSK_MOST_DOWN = BSK_SDDMM_ROWS / BSK_PATCH };

// A column has a place in the window, which is its bit in each mask.
typedef struct bsk_block_window {
  alignas(16) uint64_t uncovered[BSK_WINDOW_ROWS];
  int32_t lengths[BSK_WINDOW_ROWS]; // the bits in each mask
} bsk_block_window;

// In blocks. A GPU keeps the rows' scores in registers, so there `rows` must be a constant.
typedef struct bsk_cover_sizes {
  int32_t rows;         // of the window
  int32_t down, across; // of a rectangle, at most
} bsk_cover_sizes;

typedef struct bsk_rectangle {
  alignas(16) uint64_t places;
  uint64_t covered[BSK_MOST_DOWN]; // each row's blocks that no earlier rectangle has
  int32_t rows[BSK_MOST_DOWN], height;
} bsk_rectangle;

// First the fullest row, and then each time the one that shares most blocks with those before. A
// row's number is the lowest digit of its score, so that no branch has to find the best.
BSK_INLINE void bsk_choose_rows(const bsk_block_window *window, bsk_cover_sizes sizes,
                                bsk_rectangle *found) {
  enum { PER_BLOCK = BSK_WINDOW_ROWS, PER_SHARED_BLOCK = 8 * PER_BLOCK, LAST = PER_BLOCK - 1 };
  int32_t scores[BSK_WINDOW_ROWS], best = 0, height = 0;
  BSK_UNROLL for (int32_t row = 0; row < sizes.rows; row++) {
    scores[row] = window->lengths[row] * PER_BLOCK + LAST - row;
    if (scores[row] > best) best = scores[row];
  }
  while (best >= PER_BLOCK) {
    const int32_t chosen = LAST - best % PER_BLOCK;
    found->rows[height++] = chosen;
    if (height == sizes.down) break;
    const uint64_t blocks = window->uncovered[chosen];
    best = 0;
    BSK_UNROLL for (int32_t row = 0; row < sizes.rows; row++) {
      const int32_t shared = bsk_count_bits64(window->uncovered[row] & blocks);
      scores[row] = row == chosen ? INT32_MIN : scores[row] + PER_SHARED_BLOCK * shared;
      if (scores[row] > best) best = scores[row];
    }
  }
  found->height = height;
}

// The columns that hold most of the rows' blocks. Returns how many blocks that is.
BSK_INLINE int32_t bsk_choose_places(const bsk_block_window *window, bsk_cover_sizes sizes,
                                     const bsk_rectangle *rectangle, uint64_t *places) {
  const int32_t height = rectangle->height;
  uint64_t at_least[BSK_MOST_DOWN + 1] = {UINT64_MAX}; // [i]: the places with i blocks or more
  BSK_UNROLL for (int32_t y = 0; y < BSK_MOST_DOWN; y++) {
    if (y == height) break;
    BSK_UNROLL for (int32_t i = y + 1; i > 0; i--) {
      at_least[i] |= at_least[i - 1] & window->uncovered[rectangle->rows[y]];
    }
  }
  int32_t blocks = 0, width = 0;
  *places = 0;
  BSK_UNROLL for (int32_t i = BSK_MOST_DOWN; i > 0; i--) {
    for (uint64_t rest = at_least[i] & ~*places; rest && width < sizes.across; rest &= rest - 1)
      *places |= rest & -rest, blocks += i, width++;
  }
  return blocks;
}

BSK_INLINE void bsk_cover_places(bsk_block_window *window, const bsk_rectangle *rows,
                                 uint64_t places, bsk_rectangle *found) {
  const int32_t height = rows->height;
  found->places = places, found->height = height;
  for (int32_t y = 0; y < height; y++) {
    const int32_t row = rows->rows[y];
    const uint64_t left = window->uncovered[row] & ~places;
    found->rows[y] = row, found->covered[y] = window->uncovered[row] & places;
    window->uncovered[row] = left, window->lengths[row] = bsk_count_bits64(left);
  }
}

// Gives one rectangle, or a pair with the same rows, and returns how many; 0 at the end. Each has
// all its columns, or else leaves nothing of its rows.
BSK_INLINE int bsk_cover_next(bsk_block_window *window, bsk_cover_sizes sizes,
                              bsk_rectangle *found) {
  uint64_t places;
  bsk_choose_rows(window, sizes, found);
  const int32_t blocks = bsk_choose_places(window, sizes, found, &places);
  if (blocks == 0) return 0;
  bsk_cover_places(window, found, places, found);
  // The tiles of a pair share their loads, which makes up for a fifth fewer blocks.
  const int32_t enough = sizes.rows <= sizes.down ? 1 : blocks - blocks / 5;
  if (bsk_choose_places(window, sizes, found, &places) < enough) return 1;
  bsk_cover_places(window, found, places, found + 1);
  return 2;
}
