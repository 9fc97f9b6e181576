// Finding a CTA's work: its tile of rows, and the spans that it visits, in steps.
#pragma once

#include "common/basics.cuh"
#include "host_device/attention.h"

namespace bsk {

// This CTA's ROWS rows, in a launch without a walk over `heads` matrices a batch entry.
template <int ROWS = BSK_STRIP> BSK_DEVICE bsk_walk_item own_rows(int heads, int rows) {
  const int tiles = (rows + ROWS - 1) / ROWS, index = blockIdx.x;
  return {index / tiles / heads, index / tiles % heads, index % tiles * ROWS};
}

// A step has four quarters, which need not be neighbours if blocks are small. A warp's first
// four lanes hold one each, written like a span. The others hold copies, or 0.
struct Step {
  int32_t quarter;

  BSK_DEVICE bool has(int flags) const { return __any_sync(ALL_LANES, quarter & flags); }

  // The token at `offset` of a step of COLS columns.
  template <int COLS> BSK_DEVICE int token(int offset) const {
    return bsk_span_col(__shfl_sync(ALL_LANES, quarter, offset / (COLS / 4))) + offset % (COLS / 4);
  }

  // Bit i is set if quarter i is hidden from this warp, in a tile of four strips.
  BSK_DEVICE unsigned hidden_quarters() const {
    return __ballot_sync(ALL_LANES, quarter >> (threadIdx.x / WARP % 4) & 1) % 16;
  }

  // A tile's own rows, in the form that loaders take.
  template <int ROWS> static BSK_DEVICE Step adjacent(int row) {
    return {bsk_span_at(row + lane_index() % 4 * (ROWS / 4))};
  }
};

// The way of ROWS rows through one head's columns, COLS at a time.
template <bsk_side SIDE, int ROWS, int COLS> struct KvIterator {
  const bsk_attention_call &call;
  bsk_band band;
  int row, first, count;

  BSK_DEVICE KvIterator(const bsk_attention_call &call, int batch, int head, int row)
      : call(call), band(bsk_band_of(&call, SIDE, batch)), row(row) {
    const bsk_walk &walk = call.walks[SIDE];
    const int32_t *start =
        walk.starts + (batch * walk.batch_tiles + head * walk.head_tiles + row / ROWS);
    int end = start[1];
    first = start[0];
    if (bsk_has_lengths(&call)) { // planning did not know them
      const bsk_range reach = bsk_band_reach(band, row, ROWS);
      const int first_col = reach.first >> walk.span_shift << walk.span_shift;
      const int end_col = reach.first < reach.end ? (reach.end + 15) & -16 : 0;
      first = bsk_lower_bound(walk.spans, first, end, bsk_span_at(first_col));
      end = bsk_lower_bound(walk.spans, first, end, bsk_span_at(end_col));
    }
    count = end - first;
  }

  BSK_DEVICE int span_cols() const { return 1 << call.walks[SIDE].span_shift; }
  BSK_DEVICE int steps() const { return (count * span_cols() + COLS - 1) / COLS; }

  // The last step is filled up with hidden copies of the last span, whose values are finite.
  BSK_DEVICE Step step(int number) const {
    const bsk_walk &walk = call.walks[SIDE];
    const int offset = number * COLS + lane_index() % 4 * (COLS / 4);
    const int index = offset >> walk.span_shift;
    int32_t quarter = walk.spans[first + min(index, count - 1)] | call.span_flags;
    quarter += bsk_span_at(offset & (span_cols() - 1));
    if (index >= count) quarter |= BSK_SPAN_HIDDEN;
    if (bsk_has_lengths(&call) &&
        !bsk_band_covers(band, row, ROWS, bsk_span_col(quarter), COLS / 4))
      quarter |= BSK_SPAN_PARTIAL;
    return {quarter};
  }
};

} // namespace bsk
