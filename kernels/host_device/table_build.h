// Writing a matmul's tables from a topology. A pass is one launch, and the CPU path runs its
// threads in a loop. They are few, so what counts is the longest chain of loads in any one.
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
//     cuts    ^       ^   ^   here two columns to a record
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
  BSK_PASS_MARK,   // for each group, panel and row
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

typedef struct bsk_grouped_row {
  int32_t top; // in its matrix; -1 if the group lacks this row
  bsk_entry_range entries;
} bsk_grouped_row;

// Panel groups share the rows evenly.
BSK_INLINE bsk_grouped_row bsk_row_of_group(const bsk_table_call *call, int32_t group,
                                            int32_t row) {
  const bsk_view *view = bsk_grouped_view(call);
  const bsk_work_item item = bsk_pattern_item(call, group / call->row_tiles);
  const int32_t rows = bsk_block_rows_of(view), nth = group % call->row_tiles;
  int32_t top = nth * BSK_SDDMM_ROWS + row * bsk_sddmm_unit(view);
  if (call->form == BSK_FORM_PANELS) {
    const int32_t each = rows / call->row_tiles, taller = rows % call->row_tiles;
    const int32_t member = bsk_member_in_row(&call->sizes, row);
    top = member < each + (nth < taller) ? nth * each + bsk_lesser(nth, taller) + member : rows;
    top *= view->block_height;
  }
  const int32_t block_row = top >> bsk_log2(view->block_height);
  const bsk_grouped_row found = {block_row < rows ? top : -1,
                                 bsk_item_entries(view, &item, block_row)};
  return found;
}

// A panel's rows are neighbouring threads, and on a GPU lanes of one warp.
BSK_INLINE void bsk_mark_panel(const bsk_table_call *call, int32_t thread) {
  const bsk_view *view = bsk_grouped_view(call);
  const int32_t index = thread >> call->height_shift, row = thread - (index << call->height_shift);
  const int32_t panel = index % call->pitch;
  bool stores = row < call->height && (int64_t)panel * call->depth < view->cols;
  if (stores) {
    const bsk_entry_range entries = bsk_row_of_group(call, index / call->pitch, row).entries;
    stores =
        bsk_find_column(view->columns, entries.first, entries.end, panel >> call->slice_shift) >= 0;
  }
  const uint32_t all = (1u << call->height) - 1;
#ifdef __CUDA_ARCH__
  const uint32_t marks = __ballot_sync(UINT32_MAX, stores) >> thread % 32;
  if (row == 0) call->marks[index] = marks & all;
#else
  call->marks[index] = (call->marks[index] & all & ~(1u << row)) | (uint32_t)stores << row;
#endif
  if (thread == 0) *call->ordered = 0;
}

// Each record takes as many panels as it holds. The next marks load while these are counted.
BSK_INLINE void bsk_cut_group(const bsk_table_call *call, int32_t group) {
  const bsk_mark_batch *batches = (const bsk_mark_batch *)(call->marks + group * call->pitch);
  int32_t *cuts = call->cuts + group * (call->group_records + 1);
  int32_t count = 0, panels = 0, units = 0;
  bsk_mark_batch next = *batches;
  cuts[0] = 0;
  for (int32_t first = 0; first < call->pitch; first += BSK_MARKS_AT_ONCE) {
    const bsk_mark_batch marks = next;
    if (first + BSK_MARKS_AT_ONCE < call->pitch) next = *++batches;
    BSK_UNROLL for (int i = 0; i < BSK_MARKS_AT_ONCE; i++) {
      const int32_t more = bsk_count_bits(marks.of[i]);
      panels += more > 0, units += more;
      if (!bsk_stage_holds(&call->sizes, panels, units))
        cuts[++count] = first + i, panels = 1, units = more;
    }
  }
  if (panels) cuts[++count] = call->pitch;
  call->record_counts[group] = count;
}

// The panels of one record. Those that no row marks are no part of it.
typedef struct bsk_cut {
  const uint32_t *marks; // of its group
  int32_t first, end;
} bsk_cut;

// A lane writes one row's part of a step.
BSK_INLINE void bsk_fill_step(const bsk_table_call *call, bsk_cut cut, int32_t row,
                              bsk_entry_range entries, bsk_panel_step *step) {
  const bsk_panel_sizes *sizes = &call->sizes;
  int32_t panels = 0, units = 0, unit = 0;
  for (int32_t panel = cut.first; panel < cut.end; panel++) {
    panels += cut.marks[panel] != 0;
    units += bsk_count_bits(cut.marks[panel]);
    unit += bsk_count_bits(cut.marks[panel] & ((1u << row) - 1));
  }
  const int32_t consumer = row / sizes->consumer_rows, own_row = row % sizes->consumer_rows;
  if (row == 0) step->panel_count = panels, step->unit_count = units;
  if (own_row == 0)
    step->units_at[consumer] = panels * sizes->panel_bytes + unit * sizes->unit_bytes;

  // The kernel reads a whole record before it knows the counts.
  const bsk_panel_unit none = {0, 0};
  for (int32_t i = panels + row; i < sizes->most_panels; i += call->height) step->panel_k[i] = 0;
  for (int32_t i = units + row; i < sizes->most_units; i += call->height) step->units[i] = none;

  const uint32_t last_slice = (1u << call->slice_shift) - 1;
  int32_t entry =
      bsk_lower_bound(call->a.columns, entries.first, entries.end, cut.first >> call->slice_shift);
  uint32_t mask = 0;
  for (int32_t panel = cut.first; panels > 0; panel++) {
    const uint32_t marks = cut.marks[panel];
    if (!marks) continue;
    panels--;
    if (row == 0) step->panel_k[panels] = panel * call->depth;
    if (!(marks >> row & 1)) continue;
    const bsk_panel_unit found = {panel & last_slice,
                                  (uint32_t)bsk_block_of_entry(&call->a, entry)};
    step->units[unit++] = found;
    mask |= 1u << panels;
    entry += found.slice == last_slice;
  }
  step->masks[consumer][own_row] = (uint16_t)mask;
}

// A lane writes one unit of a gathered tile.
BSK_INLINE void bsk_fill_tile(const bsk_table_call *call, bsk_cut cut, int32_t y, int32_t x,
                              bsk_grouped_row row, bsk_sddmm_tile *tile) {
  const bsk_view *out = &call->out;
  const int32_t offset = x * bsk_sddmm_unit(out);
  int32_t column = cut.first;
  for (int32_t before = offset >> bsk_log2(out->block_width); column < cut.end; column++)
    if (cut.marks[column] && before-- == 0) break;
  const bool used = column < cut.end;
  const int32_t entry =
      used ? bsk_find_column(out->columns, row.entries.first, row.entries.end, column) : -1;
  tile->blocks[y][x] = entry < 0 ? -1 : bsk_block_of_entry(out, entry);
  if (y == 0) tile->cols[x] = used ? column * out->block_width + bsk_col_in_block(out, offset) : -1;
  if (x == 0) tile->rows[y] = row.top;
}

BSK_INLINE void bsk_fill_record(const bsk_table_call *call, int32_t record, int32_t lane) {
  const int32_t group = record / call->group_records, nth = record % call->group_records;
  const int32_t count = call->record_counts[group], y = lane % call->height;
  if (nth >= count && nth > 0) return;
  const bsk_grouped_row row = bsk_row_of_group(call, group, y);
  if (call->form == BSK_FORM_PANELS && nth == 0) call->groups[group].first_rows[y] = row.top;
  if (count == 0) return;
  const int32_t *cuts = call->cuts + record + group;
  const bsk_cut cut = {call->marks + group * call->pitch, cuts[0], cuts[1]};
  if (call->form == BSK_FORM_PANELS)
    bsk_fill_step(
        call, cut, y, row.entries,
        (bsk_panel_step *)((char *)call->records + (int64_t)record * call->sizes.step_bytes));
  else
    bsk_fill_tile(call, cut, y, lane / call->height, row, (bsk_sddmm_tile *)call->records + record);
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

// Each round gives every worker a tile. Its place in the round moves on by the golden section, so
// that it meets all rows, long and short; and by an even number, so that neighbours stay together.
// A worker without tiles has a node that every run leaves out.
BSK_INLINE void bsk_deal_node(const bsk_table_call *call, int32_t index) {
  const int32_t items =
      call->form == BSK_FORM_SDDMM ? *call->ordered : call->patterns * call->pattern_items;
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
  switch (call->pass) {
  case BSK_PASS_LIST: call->items[thread] = bsk_listed_item(call, thread); break;
  case BSK_PASS_MARK: bsk_mark_panel(call, thread); break;
  case BSK_PASS_CUT: bsk_cut_group(call, thread); break;
  case BSK_PASS_ORDER: bsk_order_tiles(call, thread * BSK_RASTER_ROWS); break;
  default:
    if (thread < records * call->lanes)
      bsk_fill_record(call, thread / call->lanes, thread % call->lanes);
    else
      bsk_deal_node(call, thread - records * call->lanes);
  }
}
