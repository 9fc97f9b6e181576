// Writing a matmul's tables from a topology. A pass is one launch, whose threads do not
// communicate; the CPU path runs them in a loop.
//
//     form        passes                      for
//     tiles       list                        a CTA for each tile
//                 finish                      the direct kernel, with a dense output
//     covering    list                        tiles that are larger than a block
//     panels      mark, cut, finish           the panel kernels
//     sddmm       mark, cut, order, finish    the direct kernel, with a sparse output
//
// The last two take adjacent rows in groups, and cut a group's columns into records: the steps of a
// panel kernel, or gathered tiles.
//
//     row 0   x . . x x .
//     row 1   . . . x . x
//     marks   1 0 0 3 1 2     a bit for each row
//     cuts    [-----) [-)     here two columns to a record
#pragma once

#include "host_device/matmul_sm90.h"
#include "host_device/row_merge.h"

typedef enum bsk_table_form {
  BSK_FORM_TILES,
  BSK_FORM_COVERING,
  BSK_FORM_PANELS,
  BSK_FORM_SDDMM
} bsk_table_form;

typedef enum bsk_table_pass {
  BSK_PASS_LIST,   // a thread for each work item
  BSK_PASS_MARK,   // for each group and block column
  BSK_PASS_CUT,    // for each group
  BSK_PASS_ORDER,  // for each BSK_RASTER_ROWS groups
  BSK_PASS_FINISH, // for each node of the work lists, and for each lane of a record
  BSK_TABLE_PASSES
} bsk_table_pass;

enum { BSK_TABLE_THREADS = 128, BSK_MARKS_AT_ONCE = 16 };

// A record's share of its group. Panels count along k; a gathered tile's are block columns.
typedef struct bsk_cut {
  int32_t first_panel, panels, units;
} bsk_cut;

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

  // Of groups.
  bsk_panel_sizes sizes;        // a gathered tile has only `most_panels`
  int32_t depth, all_panels;    // elements of a row in one panel, and the panels of a row
  int32_t pitch;                // of `marks`: a multiple of BSK_MARKS_AT_ONCE
  int32_t group_records, lanes; // that a group has room for, and the threads that fill one
  uint32_t *marks;
  bsk_cut *cuts;
  int32_t *record_counts;
  int32_t *order, *ordered; // the gathered tiles in use, and their number
  bsk_panel_group *groups;
  void *records;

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

// None beyond the matrix, nor in row -1.
BSK_INLINE bsk_entry_range bsk_item_entries(const bsk_view *view, const bsk_work_item *item,
                                            int32_t block_row) {
  bsk_entry_range entries = {0, 0};
  if (block_row < 0 || block_row >= bsk_block_rows_of(view)) return entries;
  const int32_t *start = bsk_view_starts(view, item->batch, item->head) + block_row;
  entries.first = start[0], entries.end = start[1];
  return entries;
}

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

// ---- Groups of rows ----

BSK_INLINE const bsk_view *bsk_grouped_view(const bsk_table_call *call) {
  return call->form == BSK_FORM_PANELS ? &call->a : &call->out;
}

BSK_INLINE int32_t bsk_group_height(const bsk_table_call *call) {
  return call->form == BSK_FORM_PANELS ? BSK_PANEL_CONSUMERS * call->sizes.consumer_rows
                                       : BSK_SDDMM_ROWS / bsk_sddmm_unit(&call->out);
}

// Where a row of a group starts in its matrix, or -1. Panel groups share the rows evenly.
BSK_INLINE int32_t bsk_grouped_row(const bsk_table_call *call, int32_t group, int32_t row) {
  const bsk_view *view = bsk_grouped_view(call);
  const int32_t rows = bsk_block_rows_of(view);
  group %= call->row_tiles;
  if (call->form == BSK_FORM_SDDMM) {
    const int32_t top = group * BSK_SDDMM_ROWS + row * bsk_sddmm_unit(view);
    return top < rows * view->block_height ? top : -1;
  }
  const int32_t each = rows / call->row_tiles, taller = rows % call->row_tiles;
  const int32_t member = bsk_member_in_row(&call->sizes, row);
  if (member >= each + (group < taller)) return -1;
  return (group * each + bsk_lesser(group, taller) + member) * view->block_height;
}

// The entry that a row of a group has in a block column, or -1.
BSK_INLINE int32_t bsk_grouped_entry(const bsk_table_call *call, int32_t group, int32_t row,
                                     int32_t column) {
  const bsk_view *view = bsk_grouped_view(call);
  const bsk_work_item item = bsk_pattern_item(call, group / call->row_tiles);
  const int32_t top = bsk_grouped_row(call, group, row);
  if (top < 0) return -1;
  const bsk_entry_range entries =
      bsk_item_entries(view, &item, top >> bsk_log2(view->block_height));
  return bsk_find_column(view->columns, entries.first, entries.end, column);
}

BSK_INLINE int bsk_slice_shift(const bsk_table_call *call) {
  return bsk_log2(bsk_grouped_view(call)->block_width) - bsk_log2(call->depth);
}

BSK_INLINE uint32_t bsk_marks_of(const bsk_table_call *call, int32_t group, int32_t panel) {
  return call->marks[group * call->pitch + (panel >> bsk_slice_shift(call))];
}

BSK_INLINE void bsk_mark_column(const bsk_table_call *call, int32_t index) {
  uint32_t marks = 0;
  for (int32_t row = 0; row < bsk_group_height(call); row++)
    if (bsk_grouped_entry(call, index / call->pitch, row, index % call->pitch) >= 0)
      marks |= 1u << row;
  call->marks[index] = marks;
  if (index == 0) *call->ordered = 0;
}

// Each record takes as many panels as it holds. Loading marks in batches hides their latency.
BSK_INLINE void bsk_cut_group(const bsk_table_call *call, int32_t group) {
  const int shift = bsk_slice_shift(call);
  const uint32_t *marks = call->marks + group * call->pitch;
  bsk_cut *cuts = call->cuts + group * call->group_records, cut = {0, 0, 0};
  int32_t count = 0;
  for (int32_t first = 0; first < call->pitch; first += BSK_MARKS_AT_ONCE) {
    int32_t units[BSK_MARKS_AT_ONCE];
    BSK_UNROLL for (int i = 0; i < BSK_MARKS_AT_ONCE; i++) {
      units[i] = bsk_count_bits(marks[first + i]);
    }
    BSK_UNROLL for (int i = 0; i < BSK_MARKS_AT_ONCE; i++) {
      const int32_t end = units[i] ? bsk_lesser((first + i + 1) << shift, call->all_panels) : 0;
      for (int32_t panel = (first + i) << shift; panel < end; panel++) {
        if (!bsk_stage_holds(&call->sizes, cut.panels + 1, cut.units + units[i])) {
          cuts[count++] = cut;
          cut.first_panel = panel, cut.panels = cut.units = 0;
        }
        cut.panels++, cut.units += units[i];
      }
    }
  }
  if (cut.panels) cuts[count++] = cut;
  call->record_counts[group] = count;
}

// The first panel from `panel` on that a row of the group uses. There must be one.
BSK_INLINE int32_t bsk_next_panel(const bsk_table_call *call, int32_t group, int32_t panel) {
  while (!bsk_marks_of(call, group, panel)) panel++;
  return panel;
}

// A lane writes one row's part of a step.
BSK_INLINE void bsk_fill_step(const bsk_table_call *call, int32_t group, int32_t record,
                              int32_t row) {
  const bsk_panel_sizes *sizes = &call->sizes;
  const bsk_cut cut = call->cuts[record];
  bsk_panel_step *step =
      (bsk_panel_step *)((char *)call->records + (int64_t)record * sizes->step_bytes);
  int32_t unit = 0;
  for (int32_t i = 0, panel = cut.first_panel; i < cut.panels; i++, panel++) {
    panel = bsk_next_panel(call, group, panel);
    unit += bsk_count_bits(bsk_marks_of(call, group, panel) & ((1u << row) - 1));
  }
  const int32_t consumer = row / sizes->consumer_rows, own_row = row % sizes->consumer_rows;
  if (row == 0) step->panel_count = cut.panels, step->unit_count = cut.units;
  if (own_row == 0)
    step->units_at[consumer] = cut.panels * sizes->panel_bytes + unit * sizes->unit_bytes;

  const int shift = bsk_slice_shift(call);
  uint32_t mask = 0;
  for (int32_t place = cut.panels - 1, panel = cut.first_panel; place >= 0; place--, panel++) {
    panel = bsk_next_panel(call, group, panel);
    if (row == 0) step->panel_k[place] = panel * call->depth;
    if (!(bsk_marks_of(call, group, panel) >> row & 1)) continue;
    const int32_t entry = bsk_grouped_entry(call, group, row, panel >> shift);
    const bsk_panel_unit found = {(uint32_t)panel & ((1u << shift) - 1),
                                  (uint32_t)bsk_block_of_entry(&call->a, entry)};
    step->units[unit++] = found;
    mask |= 1u << place;
  }
  step->masks[consumer][own_row] = (uint16_t)mask;
}

// A lane writes one column of units of a gathered tile.
BSK_INLINE void bsk_fill_tile(const bsk_table_call *call, int32_t group, int32_t record,
                              int32_t x) {
  const bsk_cut cut = call->cuts[record];
  const int32_t unit = bsk_sddmm_unit(&call->out), per_block = call->out.block_width / unit;
  bsk_sddmm_tile *tile = (bsk_sddmm_tile *)call->records + record;
  const bool used = x / per_block < cut.panels;
  int32_t column = cut.first_panel - 1;
  for (int32_t i = 0; used && i <= x / per_block; i++)
    column = bsk_next_panel(call, group, column + 1);
  tile->cols[x] = used ? (column * per_block + x % per_block) * unit : -1;
  for (int32_t y = 0; y < bsk_group_height(call); y++) {
    const int32_t entry = used ? bsk_grouped_entry(call, group, y, column) : -1;
    tile->blocks[y][x] = entry < 0 ? -1 : bsk_block_of_entry(&call->out, entry);
    if (x == 0) tile->rows[y] = bsk_grouped_row(call, group, y);
  }
}

BSK_INLINE void bsk_fill_record(const bsk_table_call *call, int32_t record, int32_t lane) {
  const int32_t group = record / call->group_records, nth = record % call->group_records;
  if (call->form == BSK_FORM_PANELS && nth == 0)
    call->groups[group].first_rows[lane] = bsk_grouped_row(call, group, lane);
  if (nth >= call->record_counts[group]) return;
  if (call->form == BSK_FORM_PANELS)
    bsk_fill_step(call, group, record, lane);
  else
    bsk_fill_tile(call, group, record, lane);
}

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

// ---- Work lists ----

BSK_INLINE bsk_work_item bsk_dealt_item(const bsk_table_call *call, int32_t index) {
  if (call->form == BSK_FORM_TILES) return bsk_listed_item(call, index);
  const int32_t gathered = call->form == BSK_FORM_SDDMM ? call->order[index] : index;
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

// The workers take the tiles in turn. One that gets none has a node that every run leaves out.
BSK_INLINE void bsk_deal_node(const bsk_table_call *call, int32_t index) {
  const int32_t items =
      call->form == BSK_FORM_SDDMM ? *call->ordered : call->patterns * call->pattern_items;
  const int32_t after = items * call->period - index;
  if (after <= 0 && index >= call->workers) return;
  bsk_work_node node = {.least_slab = INT32_MAX, .next = -1};
  if (after > 0) node = bsk_node_at(call, items, index);
  if (after > call->workers) {
    node.next = index + call->workers;
    const bsk_work_item next = bsk_node_at(call, items, node.next).item;
    node.next_gathered = next.gathered, node.next_first = next.first;
  }
  call->nodes[index] = node;
  if (index < call->workers) call->claims[index] = call->first_claim;
}

BSK_INLINE void bsk_run_table_pass(const bsk_table_call *call, int32_t thread) {
  const int32_t records = call->patterns * call->row_tiles * call->group_records;
  switch (call->pass) {
  case BSK_PASS_LIST: call->items[thread] = bsk_listed_item(call, thread); break;
  case BSK_PASS_MARK: bsk_mark_column(call, thread); break;
  case BSK_PASS_CUT: bsk_cut_group(call, thread); break;
  case BSK_PASS_ORDER: bsk_order_tiles(call, thread * BSK_RASTER_ROWS); break;
  default:
    if (thread < records * call->lanes)
      bsk_fill_record(call, thread / call->lanes, thread % call->lanes);
    else
      bsk_deal_node(call, thread - records * call->lanes);
  }
}
