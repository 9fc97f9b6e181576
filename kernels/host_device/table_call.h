// What the host hands to the passes that write a matmul's tables; table_build.h lists them.
#pragma once

#include "host_device/block_cover.h"
#include "host_device/matmul_sm90.h"
#include "host_device/row_merge.h"

typedef enum bsk_table_form {
  BSK_FORM_TILES,
  BSK_FORM_COVERING,
  BSK_FORM_PANELS,
  BSK_FORM_SDDMM,
  BSK_FORM_WINDOWS
} bsk_table_form;

BSK_INLINE bool bsk_gathers_tiles(bsk_table_form form) { return form >= BSK_FORM_SDDMM; }

typedef enum bsk_table_pass {
  BSK_PASS_LIST,   // a thread for each work item
  BSK_PASS_MARK,   // for each group, panel and row; or each window and row
  BSK_PASS_CUT,    // for each group
  BSK_PASS_ORDER,  // for each BSK_RASTER_ROWS groups
  BSK_PASS_FINISH, // for each node of the work lists, and for each lane of a record
  BSK_TABLE_PASSES
} bsk_table_pass;

enum { BSK_TABLE_THREADS = 128, BSK_MARKS_AT_ONCE = 16 };

typedef struct bsk_mark_batch {
  alignas(16) uint32_t of[BSK_MARKS_AT_ONCE];
} bsk_mark_batch;

typedef struct bsk_table_call {
  bsk_view a, out;
  bsk_table_form form;
  bsk_table_pass pass;
  int32_t threads; // of that pass

  int32_t patterns, pattern_heads;
  int32_t tile_rows, tile_cols;
  int32_t row_tiles;     // of a pattern; or its groups
  int32_t pattern_items; // that a pattern has room for
  bsk_work_item *items;

  // Of groups. The panels of a gathered tile are block columns, and it has only `most_panels`.
  bsk_panel_sizes sizes;
  int32_t height, height_shift; // its rows, and the power of two that holds them
  int32_t depth, slice_shift;   // of a panel: its elements, and how many make a block
  int32_t pitch;                // of `marks`: the panels, rounded up to whole batches
  int32_t group_records, lanes; // that a group has room for, and the threads that fill one
  uint32_t *marks;
  int32_t *cuts; // each record's first panel, and after a group's last record the pitch
  int32_t *record_counts;
  int32_t *order, *ordered; // the gathered tiles in use, and their number
  bsk_panel_group *groups;
  void *records;

  // A window counts as a group, and has these instead of marks and cuts.
  uint64_t *window_marks;    // for each of its rows, a bit for each column
  bsk_rectangle *rectangles; // one for each record
  int32_t *wide_counts;      // its records but the narrow ones at their end

  // Of a persistent kernel.
  int32_t workers, period, raster_group;
  int32_t first_claim; // what each list's counter starts at
  bsk_work_node *nodes;
  int32_t *claims;
} bsk_table_call;

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_matmul_table_kernel;
BSK_END_DECLS

BSK_INLINE int32_t bsk_lesser(int32_t a, int32_t b) { return a < b ? a : b; }

BSK_INLINE int32_t bsk_block_rows_of(const bsk_view *view) {
  return (int32_t)((view->rows + view->block_height - 1) >> bsk_log2(view->block_height));
}

BSK_INLINE bsk_work_item bsk_pattern_item(const bsk_table_call *call, int32_t pattern) {
  const bsk_work_item item = {
      .batch = pattern / call->pattern_heads, .head = pattern % call->pattern_heads, .parts = 1};
  return item;
}

// None beyond the matrix.
BSK_INLINE bsk_entry_range bsk_item_entries(const bsk_view *view, const bsk_work_item *item,
                                            int32_t block_row) {
  bsk_entry_range entries = {0, 0};
  if (block_row >= bsk_block_rows_of(view)) return entries;
  const int32_t *start = bsk_view_starts(view, item->batch, item->head) + block_row;
  entries.first = start[0], entries.end = start[1];
  return entries;
}
