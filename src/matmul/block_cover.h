// Covering the blocks of a band of block rows with few rectangles, whose rows and columns need not
// be neighbours.
//
//     row 0   a a . a b a      Two rows by four columns. Row 0 shares `a` with row 2, and what is
//     row 1   . b b . b b      left of it goes with row 1.
//     row 2   a . . a . a
//
// It is greedy, within a window of columns that moves on as they are covered. So rectangles that
// follow each other lie close together, and their inputs meet in L2.
#pragma once

#include "host_device/row_merge.h"
#include "host_device/sddmm_tile.h"

enum { BSK_BAND_ROWS = 64, BSK_WINDOW_COLS = 64 }; // the latter are the bits of a mask

typedef struct bsk_block_cover {
  const int32_t *columns;
  int32_t rows, down, across;
  bsk_entry_range left[BSK_BAND_ROWS]; // what lies beyond the window
  int32_t next_columns[BSK_BAND_ROWS]; // the first of that, or INT32_MAX

  // The window. A column takes any free place in it.
  int32_t column_at[BSK_WINDOW_COLS];
  int32_t entries[BSK_BAND_ROWS][BSK_WINDOW_COLS];
  uint64_t uncovered[BSK_BAND_ROWS];
  int32_t lengths[BSK_BAND_ROWS]; // the bits in each mask
} bsk_block_cover;

typedef struct bsk_rectangle {
  int32_t height, width;
  int32_t rows[BSK_SDDMM_ROWS / BSK_PATCH];                                // within the band
  int32_t columns[BSK_SDDMM_COLS / BSK_PATCH];                             // of the layout
  int32_t entries[BSK_SDDMM_ROWS / BSK_PATCH][BSK_SDDMM_COLS / BSK_PATCH]; // -1 if it covers none
} bsk_rectangle;

// For rectangles of up to `down` x `across` blocks. `rows` are block rows that index `starts`.
void bsk_start_cover(bsk_block_cover *cover, const int32_t *starts, const int32_t *columns,
                     const int32_t *rows, int32_t count, int32_t down, int32_t across);

// Gives one rectangle, or two with the same rows, and returns how many. 0 at the end.
int bsk_cover_next(bsk_block_cover *cover, bsk_rectangle found[2]);
