// What the layout, the mask and the bias store in a part of the scores.
#pragma once

#include "host_device/attention.h"
#include "host_device/row_merge.h"

// The first of a row's entries from block column `column` on. No column comes twice, so only the
// row's gaps are searched, and a full row needs no load.
BSK_INLINE int32_t bsk_entry_from(const bsk_view *layout, bsk_entry_range row, int32_t column) {
  const int32_t shift = bsk_log2(layout->block_width), count = row.end - row.first;
  const int32_t later_columns = (((int32_t)layout->cols - 1) >> shift) + 1 - column;
  return bsk_lower_bound(layout->columns, row.end - bsk_clamp(later_columns, 0, count),
                         row.first + bsk_clamp(column, 0, count), column);
}

// Those of a row's entries that hold any of some columns.
BSK_INLINE bsk_entry_range bsk_entries_within(const bsk_view *layout, bsk_entry_range row,
                                              bsk_range cols) {
  const int32_t shift = bsk_log2(layout->block_width);
  bsk_entry_range within = {row.first, row.first};
  if (cols.first >= cols.end) return within;
  within.first = bsk_entry_from(layout, row, cols.first >> shift);
  within.end = bsk_entry_from(layout, row, ((cols.end - 1) >> shift) + 1);
  return within;
}

// Whether a layout, or a sparse mask or bias, stores anything in a rectangle of scores.
BSK_INLINE bool bsk_stores_in(const bsk_view *extra, bsk_walk_item at, bsk_range queries,
                              bsk_range keys) {
  if (!extra->is_sparse) return false;
  for (int32_t query = queries.first & -extra->block_height;
       query < queries.end && query < extra->rows; query += extra->block_height)
    if (bsk_next_column(extra, at.batch, at.head, query, keys.first) < keys.end) return true;
  return false;
}
