// Tables from a topology that take adjacent rows in groups, and cut a group's columns into records:
// the steps of a panel kernel, or gathered tiles.
//
//     row 0   x . . x x .
//     row 1   . . . x . x
//     marks   1 0 0 3 1 2     a bit for each row
//     cuts    ^       ^   ^   here two columns to a record
#pragma once

#include "host_device/table_call.h"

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
  const int32_t index = thread >> call->height_shift,
                row = thread & ((1 << call->height_shift) - 1);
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
