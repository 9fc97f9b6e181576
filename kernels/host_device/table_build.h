// Writing a matmul's tables from a topology. A pass is one launch, and the CPU path runs its
// threads in a loop. They are few, so what counts is the longest chain of loads in any one.
//
//     form        passes                      for
//     tiles       list                        a CTA for each tile
//                 finish                      the direct kernel, with a dense output
//     covering    list                        tiles that are larger than a block
//     panels      mark, cut, finish           the panel kernels
//     sddmm       mark, cut, order, finish    the direct kernel, with a sparse output
//     windows     mark, cut, order, finish    the same, if fuller tiles are worth the time
#pragma once

#include "host_device/table_groups.h"
#include "host_device/table_windows.h"

// ---- Work items of adjacent rows and columns ----

// Block by block, in the order of the entries.
BSK_INLINE void bsk_place_in_block(const bsk_table_call *call, int32_t index, bsk_work_item *item) {
  const bsk_view *out = &call->out;
  const int32_t down = out->block_height / call->tile_rows;
  const int32_t across = out->block_width / call->tile_cols, rows = bsk_block_rows_of(out);
  const int32_t *starts = bsk_view_starts(out, item->batch, item->head);
  const int32_t nth = index / (down * across);
  item->parts = nth < starts[rows] - starts[0];
  if (bsk_is_idle(item)) return;
  const int32_t entry = starts[0] + nth;
  item->tile_row = (bsk_lower_bound(starts, 0, rows, entry + 1) - 1) * down + index / across % down;
  item->tile_col = out->columns[entry] * across + index % across;
  item->block = bsk_block_of_entry(out, entry);
}

BSK_INLINE bool bsk_covers_a_block(const bsk_table_call *call, const bsk_work_item *item) {
  const bsk_view *out = &call->out;
  const int shift = bsk_log2(out->block_height);
  const int32_t top = item->tile_row * call->tile_rows, left = item->tile_col * call->tile_cols;
  for (int32_t row = top >> shift; row <= (top + call->tile_rows - 1) >> shift; row++) {
    const bsk_entry_range entries = bsk_item_entries(out, item, row);
    const int32_t entry = bsk_lower_bound(out->columns, entries.first, entries.end, left >> shift);
    if (entry < entries.end && out->columns[entry] << shift < left + call->tile_cols) return true;
  }
  return false;
}

// Column by column within BSK_RASTER_ROWS rows. A tall tile is seldom empty, and slow to search.
BSK_INLINE void bsk_place_on_grid(const bsk_table_call *call, int32_t index, bsk_work_item *item) {
  const int32_t col_tiles = call->pattern_items / call->row_tiles;
  const int32_t first = index / col_tiles / BSK_RASTER_ROWS * BSK_RASTER_ROWS;
  const int32_t height = bsk_lesser(call->row_tiles - first, BSK_RASTER_ROWS);
  index -= first * col_tiles;
  item->tile_row = first + index % height;
  item->tile_col = index / height;
  item->block = -1;
  item->parts = call->tile_rows > BSK_SDDMM_ROWS || bsk_covers_a_block(call, item);
}

BSK_INLINE bsk_work_item bsk_listed_item(const bsk_table_call *call, int32_t index) {
  bsk_work_item item = bsk_pattern_item(call, index / call->pattern_items);
  index %= call->pattern_items;
  if (!call->out.is_sparse)
    item.tile_row = index;
  else if (call->form == BSK_FORM_COVERING)
    bsk_place_on_grid(call, index, &item);
  else
    bsk_place_in_block(call, index, &item);
  if (call->a.is_sparse) {
    const int64_t row = (int64_t)item.tile_row * call->tile_rows;
    const bsk_entry_range entries =
        bsk_item_entries(&call->a, &item, (int32_t)(row >> bsk_log2(call->a.block_height)));
    item.first = entries.first, item.count = entries.end - entries.first;
  }
  return item;
}

// ---- The order of gathered tiles ----

// Returns the old value. No result depends on the order in which threads come.
BSK_INLINE int32_t bsk_take_places(int32_t *counter, int32_t count) {
#ifdef __CUDA_ARCH__
  return atomicAdd(counter, count);
#else
  return (*counter += count) - count;
#endif
}

// A group's tiles go in twos, because neighbouring CTAs share their reads of the same rows.
BSK_INLINE void bsk_order_tiles(const bsk_table_call *call, int32_t first_group) {
  int32_t counts[BSK_RASTER_ROWS], left = 0;
  BSK_UNROLL for (int i = 0; i < BSK_RASTER_ROWS; i++) {
    const bool exists = first_group + i < call->patterns * call->row_tiles;
    left += counts[i] = exists ? call->record_counts[first_group + i] : 0;
  }
  int32_t *place = call->order + bsk_take_places(call->ordered, left);
  const int32_t *end = place + left;
  for (int32_t pair = 0; place < end; pair += 2) {
    BSK_UNROLL for (int i = 0; i < 2 * BSK_RASTER_ROWS; i++) {
      if (pair + i % 2 < counts[i / 2])
        *place++ = (first_group + i / 2) * call->group_records + pair + i % 2;
    }
  }
}

// Window by window, since the tiles of one share their inputs. Their last tiles follow those of
// all, because they are narrow, and so even out the finish.
BSK_INLINE void bsk_order_windows(const bsk_table_call *call, int32_t first_group) {
  const int32_t end = bsk_lesser(first_group + BSK_RASTER_ROWS, call->patterns * call->row_tiles);
  int32_t all = 0, wide = 0;
  for (int32_t group = first_group; group < end; group++)
    all += call->record_counts[group], wide += call->wide_counts[group];
  int32_t *place = call->order + bsk_take_places(call->ordered, all), *late_place = place + wide;
  for (int32_t group = first_group; group < end; group++) {
    const int32_t first = group * call->group_records, count = call->record_counts[group];
    int32_t nth = 0;
    for (wide = call->wide_counts[group]; nth < wide; nth++) *place++ = first + nth;
    for (; nth < count; nth++) *late_place++ = first + nth;
  }
}

// ---- Work lists ----

BSK_INLINE bsk_work_item bsk_dealt_item(const bsk_table_call *call, int32_t index) {
  if (call->form == BSK_FORM_TILES) return bsk_listed_item(call, index);
  const int32_t gathered = bsk_gathers_tiles(call->form) ? call->order[index] : index;
  bsk_work_item item = bsk_pattern_item(call, gathered / call->pattern_items);
  item.gathered = gathered;
  if (call->form == BSK_FORM_PANELS)
    item.first = index * call->group_records, item.count = call->record_counts[index];
  return item;
}

// The tiles of a period go raster group by raster group, as in bsk_tile_at.
BSK_INLINE bsk_work_node bsk_node_at(const bsk_table_call *call, int32_t items, int32_t index) {
  const int32_t first = index / items / call->raster_group * call->raster_group;
  const int32_t width = bsk_lesser(call->period - first, call->raster_group);
  index -= first * items;
  const bsk_work_node node = {.item = bsk_dealt_item(call, index / width),
                              .slab = first + index % width,
                              .least_slab = first,
                              .next = -1};
  return node;
}

// Each round gives every worker a tile. Its place in the round moves on by the golden section, so
// that it meets all rows, long and short; and by an even number, so that neighbours stay together.
// A worker without tiles has a node that every run leaves out.
BSK_INLINE void bsk_deal_node(const bsk_table_call *call, int32_t index) {
  const int32_t items =
      bsk_gathers_tiles(call->form) ? *call->ordered : call->patterns * call->pattern_items;
  const int32_t tiles = items * call->period, workers = call->workers, place = index % workers;
  if (index >= tiles && index >= workers) return;
  bsk_work_node node = {.least_slab = INT32_MAX, .next = -1};
  if (index < tiles) node = bsk_node_at(call, items, index);
  const int32_t ahead = workers - place + (place + workers * 49 / 256 * 2) % workers;
  if (ahead < tiles - index) {
    node.next = index + ahead;
    const bsk_work_item next = bsk_node_at(call, items, node.next).item;
    node.next_gathered = next.gathered, node.next_first = next.first;
  }
  call->nodes[index] = node;
  if (index < call->workers) call->claims[index] = call->first_claim;
}

BSK_INLINE void bsk_run_table_pass(const bsk_table_call *call, int32_t thread) {
  const int32_t records = call->patterns * call->row_tiles * call->group_records;
  const bool windows = call->form == BSK_FORM_WINDOWS;
  switch (call->pass) {
  case BSK_PASS_LIST: call->items[thread] = bsk_listed_item(call, thread); break;
  case BSK_PASS_MARK:
    windows ? bsk_mark_window_row(call, thread) : bsk_mark_panel(call, thread);
    break;
  case BSK_PASS_CUT: windows ? bsk_cover_window(call, thread) : bsk_cut_group(call, thread); break;
  case BSK_PASS_ORDER:
    thread *= BSK_RASTER_ROWS;
    windows ? bsk_order_windows(call, thread) : bsk_order_tiles(call, thread);
    break;
  default:
    if (thread < records * call->lanes && windows)
      bsk_fill_rectangle(call, thread / call->lanes, thread % call->lanes);
    else if (thread < records * call->lanes)
      bsk_fill_record(call, thread / call->lanes, thread % call->lanes);
    else
      bsk_deal_node(call, thread - records * call->lanes);
  }
}
