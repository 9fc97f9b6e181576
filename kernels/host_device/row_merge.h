// Merging block rows: each column that any of them stores, in rising order.
//
//     row 0   x . . x        column    0   1   3
//     row 1   . x . x        present  01  10  11
#pragma once

#include "host_device/view.h"

enum { BSK_MOST_MERGED_ROWS = 24 };

typedef struct bsk_entry_range {
  int32_t first, end;
} bsk_entry_range;

typedef struct bsk_row_merge {
  int32_t column;   // where it stands
  uint32_t present; // bit i: row i stores that column
  int32_t count;
  struct {
    const int32_t *columns;
    bsk_entry_range left;
  } rows[BSK_MOST_MERGED_ROWS];
} bsk_row_merge;

// Rows are numbered as they are added to a zeroed merge. A row may be empty.
BSK_INLINE void bsk_merge_add(bsk_row_merge *merge, const int32_t *columns,
                              bsk_entry_range entries) {
  merge->rows[merge->count].columns = columns;
  merge->rows[merge->count++].left = entries;
}

// Moves to the next column. False at the end.
BSK_INLINE bool bsk_merge_next(bsk_row_merge *merge) {
  int32_t column = INT32_MAX;
  uint32_t present = 0;
  for (int i = 0; i < merge->count; i++) {
    bsk_entry_range *left = &merge->rows[i].left;
    left->first += merge->present >> i & 1;
    const int32_t own = left->first < left->end ? merge->rows[i].columns[left->first] : INT32_MAX;
    present = (own < column ? 0 : present) | (uint32_t)(own <= column) << i;
    column = own < column ? own : column;
  }
  merge->column = column;
  merge->present = column == INT32_MAX ? 0 : present;
  return merge->present != 0;
}

// A row's entry in the present column, or -1.
BSK_INLINE int32_t bsk_merged_entry(const bsk_row_merge *merge, int row) {
  return merge->present >> row & 1 ? merge->rows[row].left.first : -1;
}
