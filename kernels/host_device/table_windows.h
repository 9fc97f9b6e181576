// Gathered tiles from a topology whose rows need not be adjacent. The grid is cut into windows, and
// one thread covers each (block_cover.h). They are lower than the host's, to keep that short.
//
//     0 3      Windows count downwards, so that those which run together share B's columns.
//     1 4
//     2 5
#pragma once

#include "host_device/table_call.h"

enum { BSK_FIXED_WINDOW_ROWS = 16 };

// One block row of a window.
typedef struct bsk_window_row {
  int32_t block_row, left; // the latter is the window's first column
  bsk_entry_range entries; // from that column on
} bsk_window_row;

BSK_INLINE bsk_window_row bsk_row_of_window(const bsk_table_call *call, int32_t window,
                                            int32_t row) {
  const bsk_view *out = &call->out;
  const bsk_work_item item = bsk_pattern_item(call, window / call->row_tiles);
  const int32_t down = (bsk_block_rows_of(out) - 1) / BSK_FIXED_WINDOW_ROWS + 1;
  const int32_t nth = window % call->row_tiles;
  bsk_window_row found;
  found.block_row = nth % down * BSK_FIXED_WINDOW_ROWS + row;
  found.left = nth / down * BSK_WINDOW_COLS;
  found.entries = bsk_item_entries(out, &item, found.block_row);
  found.entries.first =
      bsk_lower_bound(out->columns, found.entries.first, found.entries.end, found.left);
  return found;
}

BSK_INLINE void bsk_mark_window_row(const bsk_table_call *call, int32_t thread) {
  const int32_t window = thread / BSK_FIXED_WINDOW_ROWS, row = thread % BSK_FIXED_WINDOW_ROWS;
  const bsk_window_row own = bsk_row_of_window(call, window, row);
  const int32_t count = bsk_lesser(own.entries.end - own.entries.first, BSK_WINDOW_COLS);
  uint64_t blocks = 0;
  for (int32_t i = 0; i < count; i++) {
    const int32_t place = call->out.columns[own.entries.first + i] - own.left;
    if (place < BSK_WINDOW_COLS) blocks |= UINT64_C(1) << place;
  }
  call->window_marks[thread] = blocks;
  if (thread == 0) *call->ordered = 0;
}

// The greedy reads what it has just written, which on a GPU is quick only in shared memory. So a
// window has a CTA, and its first thread works alone.
#ifdef __CUDA_ARCH__
#define BSK_OF_CTA __shared__
#else
#define BSK_OF_CTA
#endif

BSK_INLINE void bsk_cover_window(const bsk_table_call *call, int32_t thread) {
  if (thread % BSK_TABLE_THREADS != 0) return;
  BSK_OF_CTA bsk_block_window blocks;
  BSK_OF_CTA bsk_rectangle found[2];
  const int32_t window = thread / BSK_TABLE_THREADS;
  const bsk_cover_sizes sizes = {BSK_FIXED_WINDOW_ROWS, call->height, call->sizes.most_panels};
  BSK_UNROLL for (int32_t row = 0; row < sizes.rows; row++) {
    blocks.uncovered[row] = call->window_marks[window * sizes.rows + row];
    blocks.lengths[row] = bsk_count_bits64(blocks.uncovered[row]);
  }
  bsk_rectangle *rectangles = call->rectangles + (int64_t)window * call->group_records;
  int32_t count = 0, wide = 0;
  for (int more; (more = bsk_cover_next(&blocks, sizes, found)) > 0;)
    for (int i = 0; i < more; i++) {
      rectangles[count++] = found[i];
      if (2 * bsk_count_bits64(found[i].places) > sizes.across) wide = count;
    }
  call->record_counts[window] = count, call->wide_counts[window] = wide;
}

// A lane writes one block of a tile.
BSK_INLINE void bsk_fill_rectangle(const bsk_table_call *call, int32_t record, int32_t lane) {
  const bsk_view *out = &call->out;
  const int32_t window = record / call->group_records;
  if (record % call->group_records >= call->record_counts[window]) return;
  const bsk_rectangle *from = call->rectangles + record;
  bsk_sddmm_tile *tile = (bsk_sddmm_tile *)call->records + record;
  const int32_t y = lane % call->height, x = lane / call->height;
  uint64_t places = from->places;
  for (int32_t before = 0; before < x; before++) places &= places - 1;
  const bool has_row = y < from->height;
  const bsk_window_row row = bsk_row_of_window(call, window, has_row ? from->rows[y] : 0);
  const int32_t column = places ? row.left + bsk_lowest_bit64(places) : -1;
  const int32_t entry =
      has_row && from->covered[y] & places & -places
          ? bsk_lower_bound(out->columns, row.entries.first, row.entries.end, column)
          : -1;
  tile->blocks[y][x] = entry < 0 ? -1 : bsk_block_of_entry(out, entry);
  if (y == 0) tile->cols[x] = places ? column * out->block_width : -1;
  if (x == 0) tile->rows[y] = has_row ? row.block_row * out->block_height : -1;
}
