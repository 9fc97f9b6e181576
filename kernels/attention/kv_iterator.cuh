// Finding a CTA's work: its tile of rows, and the spans that it visits, in steps.
#pragma once

#include "common/basics.cuh"
#include "host_device/kv_iterator.h"

namespace bsk {

template <int ROWS>
BSK_DEVICE bsk_walk_item own_rows(const bsk_attention_call &call, bsk_side side) {
  return bsk_rows_of_cta(&call, side, blockIdx.x, ROWS);
}

// A warp's first four lanes hold one quarter of a step each. The others hold copies, or 0.
struct Step {
  bsk_span quarter;

  BSK_DEVICE bool has(int flags) const { return __any_sync(ALL_LANES, quarter & flags); }

  // The token at `offset` of a step of COLS columns.
  template <int COLS> BSK_DEVICE int token(int offset) const {
    return bsk_span_col(__shfl_sync(ALL_LANES, quarter, offset / (COLS / 4))) + offset % (COLS / 4);
  }

  // Bit i is set if quarter i is hidden from this warp, in a tile of four strips.
  BSK_DEVICE unsigned hidden_quarters() const {
    return __ballot_sync(ALL_LANES, quarter >> (threadIdx.x / WARP % 4) & 1) % 16;
  }

  // The first or the second half of a step of BSK_STEP columns, as a step of half as many.
  BSK_DEVICE Step half(int which) const {
    return {__shfl_sync(ALL_LANES, quarter, 2 * which + lane_index() % 4 / 2)};
  }

  // A tile's own rows, in the form that loaders take.
  template <int ROWS> static BSK_DEVICE Step adjacent(int row) {
    return {bsk_span_at(row + lane_index() % 4 * (ROWS / 4))};
  }
};

template <bsk_side SIDE, int ROWS, int COLS> struct KvIterator : bsk_kv_iterator {
  const bsk_attention_call &call;

  BSK_DEVICE KvIterator(const bsk_attention_call &call, int batch, int head, int row)
      : bsk_kv_iterator(bsk_kv_start(&call, {SIDE, ROWS, COLS}, {batch, head, row})), call(call) {}

  BSK_DEVICE int span_cols() const { return 1 << call.walks[SIDE].span_shift; }
  BSK_DEVICE int steps() const { return bsk_kv_steps(&call, {SIDE, ROWS, COLS}, this); }
  BSK_DEVICE Step step(int number) const {
    return {bsk_kv_quarter(&call, {SIDE, ROWS, COLS}, this, number, lane_index() % 4)};
  }
};

} // namespace bsk
