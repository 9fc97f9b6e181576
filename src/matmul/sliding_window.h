// A window over some block rows that moves on through their columns as those are covered. So
// rectangles that follow each other lie close together, and their inputs meet in L2.
#pragma once

#include "host_device/block_cover.h"
#include "host_device/row_merge.h"

typedef struct bsk_sliding_window {
  bsk_block_window blocks;
  bsk_cover_sizes sizes;
  const int32_t *rows; // of the layout
  int32_t column_at[BSK_WINDOW_COLS];
  int32_t entries[BSK_WINDOW_ROWS][BSK_WINDOW_COLS];

  const int32_t *columns;
  bsk_entry_range left[BSK_WINDOW_ROWS]; // what lies beyond the window
  int32_t next_columns[BSK_WINDOW_ROWS]; // the first of that, or INT32_MAX
} bsk_sliding_window;

// `rows` are block rows that index `starts`.
void bsk_start_window(bsk_sliding_window *window, const int32_t *starts, const int32_t *columns,
                      const int32_t *rows, bsk_cover_sizes sizes);

// Gives the places that nothing uses any more to the next columns.
void bsk_slide_window(bsk_sliding_window *window);
