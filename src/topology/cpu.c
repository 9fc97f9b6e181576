#include "topology/cpu.h"

#include "core/arithmetic.h"
#include "core/element.h"

static float score_at(const bsk_topology_call *call, const bsk_source_row *row, int32_t col) {
  return (float)bsk_load_element(call->in.view.type, call->in.data,
                                 bsk_source_offset(call, row, col));
}

// Block rows whose scores compete. Each score weighs 1, or if there is a total its share of that.
typedef struct contest {
  const bsk_topology_call *call;
  int32_t first_row, rows;
  float top, total;
} contest;

// Adds up the weights of the ranks that start with `prefix`, by the byte that follows it.
static void weigh_bytes(const contest *of, uint64_t prefix, int shift, uint32_t bins[256]) {
  for (int32_t i = 0; i < of->rows; i++) {
    const bsk_source_row row = bsk_source_row_at(of->call, of->first_row + i);
    for (int32_t col = 0; col < row.end; col++) {
      const float score = score_at(of->call, &row, col);
      const uint64_t rank = bsk_rank(score, &row, col);
      if (!rank || (rank ^ prefix) >> shift > 255) continue;
      bins[rank >> shift & 255] +=
          of->total ? bsk_share_units(bsk_softmax_term(score, of->top), of->total) : 1;
    }
  }
}

// The highest cut that leaves a weight of `needed`, or all there is: a radix select.
static uint64_t find_cut(const contest *of, uint32_t needed) {
  uint64_t cut = 0;
  if (needed == 0) return UINT64_MAX;
  for (int shift = 56; shift >= 0; shift -= 8) {
    uint32_t bins[256] = {0};
    weigh_bytes(of, cut, shift, bins);
    int byte = 255;
    while (byte >= 0 && bins[byte] < needed) needed -= bins[byte--];
    if (byte < 0) return 1;
    cut |= (uint64_t)byte << shift;
    if (bins[byte] == needed) break;
  }
  return cut ? cut : 1; // the lowest scores share their first byte with -infinity
}

static uint64_t find_cut_by_share(contest of) {
  const bsk_source_row row = bsk_source_row_at(of.call, of.first_row);
  of.top = -INFINITY;
  for (int32_t col = 0; col < row.end; col++) of.top = fmaxf(of.top, score_at(of.call, &row, col));
  double total = 0;
  for (int32_t col = 0; col < row.end; col++)
    total += bsk_softmax_term(score_at(of.call, &row, col), of.top);
  of.total = (float)total;
  return find_cut(&of, bsk_needed_units(of.call));
}

static void rank(const bsk_topology_call *call, int32_t rows) {
  for (int32_t first = 0; first < bsk_topology_rows(call); first += rows) {
    const contest scores = {.call = call, .first_row = first, .rows = rows};
    const uint64_t by_count = find_cut(&scores, call->count);
    const uint64_t by_share = call->source == BSK_FROM_SHARE_OF_ROW ? find_cut_by_share(scores) : 0;
    call->cuts[first] = by_count > by_share ? by_count : by_share;
  }
}

enum { ABSENT, CHOSEN, ALWAYS };

// Marks a window of a row's columns, from `left` on. Returns the row's bad indices.
static int32_t mark(const bsk_topology_call *call, int32_t stacked_row, int64_t left,
                    uint8_t marks[BSK_WINDOW]) {
  const bsk_source_row row = bsk_source_row_at(call, stacked_row);
  const int64_t right = left + BSK_WINDOW;
  int32_t bad_indices = row.clamped;
  memset(marks, ABSENT, BSK_WINDOW);
  if (bsk_is_listed(call->source))
    for (int32_t at = row.first; at < row.end; at++) {
      const int32_t col =
          bsk_checked_column(call, bsk_index_at(&call->in, bsk_source_offset(call, &row, at)));
      bad_indices += col == BSK_BAD_COLUMN;
      if (col >= left && col < right) marks[col - left] = CHOSEN;
    }
  else
    for (int32_t col = left; col < bsk_min(right, row.end); col++) {
      const float score = score_at(call, &row, col);
      if (call->source == BSK_FROM_MASK
              ? score != 0
              : bsk_rank(score, &row, col) >= *bsk_cut_of(call, stacked_row))
        marks[col - left] = CHOSEN;
    }
  const bsk_entry_range always = bsk_always_in(call, stacked_row, 1);
  for (int32_t entry = always.first; entry < always.end; entry++) {
    const int32_t col = call->always.columns[entry];
    if (col >= left && col < right) marks[col - left] = ALWAYS;
  }
  return bad_indices;
}

static void count_row(const bsk_topology_call *call, int32_t stacked_row) {
  uint8_t marks[BSK_WINDOW];
  int32_t chosen = 0, bad_indices = 0;
  for (int64_t left = 0; left == 0 || left < call->block_cols; left += BSK_WINDOW) {
    bad_indices = mark(call, stacked_row, left, marks);
    for (int i = 0; i < BSK_WINDOW; i++) chosen += marks[i] == CHOSEN;
  }
  bsk_record_row(call, stacked_row, chosen, bad_indices);
}

static void trim(const bsk_topology_call *call, int32_t pattern) {
  int64_t room = bsk_room_in(call, pattern);
  for (int32_t row = pattern * call->block_rows; row < (pattern + 1) * call->block_rows; row++) {
    const int32_t chosen = bsk_chosen_in(call, row);
    bsk_trim_row(call, row, chosen, room);
    room -= chosen;
  }
}

static void emit_row(const bsk_topology_call *call, int32_t stacked_row, int32_t block) {
  uint8_t marks[BSK_WINDOW];
  int32_t room = bsk_chosen_in(call, stacked_row);
  for (int64_t left = 0; left < call->block_cols; left += BSK_WINDOW) {
    mark(call, stacked_row, left, marks);
    for (int i = 0; i < bsk_min(BSK_WINDOW, call->block_cols - left); i++)
      if (marks[i] == ALWAYS || (marks[i] == CHOSEN && room-- > 0))
        bsk_emit_block(call, block++, stacked_row, left + i);
  }
}

static void emit(const bsk_topology_call *call) {
  bsk_topology_tally tally = {0};
  call->out.by_rows.starts[0] = 0;
  for (int32_t row = 0; row < bsk_topology_rows(call); row++) {
    emit_row(call, row, tally.blocks);
    tally.blocks += call->lengths[row];
    tally.bad_indices += call->bad_indices[row];
    tally.overflow += call->overflow[row];
    call->out.by_rows.starts[row + 1] = tally.blocks;
  }
  if (call->tally) *call->tally = tally;
}

static int32_t stacked_column(const bsk_topology_call *call, bsk_block_place place) {
  return place.stacked_row / call->block_rows * call->block_cols + place.col;
}

// A counting sort, which fills each column from its end.
static void transpose(const bsk_topology_call *call) {
  const bsk_csr to = call->out.by_columns;
  const bsk_block_place *places = call->out.places;
  const int32_t columns = call->patterns * call->block_cols, count = *call->out.count;
  memset(to.starts, 0, ((size_t)columns + 1) * sizeof *to.starts);
  for (int32_t block = 0; block < count; block++) to.starts[stacked_column(call, places[block])]++;
  for (int32_t column = 0; column < columns; column++) to.starts[column + 1] += to.starts[column];
  for (int32_t block = count - 1; block >= 0; block--) {
    const int32_t entry = --to.starts[stacked_column(call, places[block])];
    to.columns[entry] = places[block].stacked_row % call->block_rows;
    to.blocks[entry] = block;
  }
}

void bsk_topology_on_cpu(const bsk_topology_call *call, bsk_topology_step step) {
  if (step == BSK_STEP_RANK_ROWS) rank(call, 1);
  if (step == BSK_STEP_RANK_PATTERNS) rank(call, call->block_rows);
  for (int32_t row = 0; step == BSK_STEP_COUNT && row < bsk_topology_rows(call); row++)
    count_row(call, row);
  for (int32_t pattern = 0; step == BSK_STEP_TRIM && pattern < call->patterns; pattern++)
    trim(call, pattern);
  if (step == BSK_STEP_EMIT) emit(call);
  if (step == BSK_STEP_TRANSPOSE) transpose(call);
}
