// Finding a CTA's work: its tile of rows, and the spans that it visits, in steps.
#pragma once

#include "common/basics.cuh"
#include "host_device/kv_iterator.h"

namespace bsk {

template <int ROWS>
BSK_DEVICE bsk_walk_item own_rows(const bsk_attention_call &call, bsk_side side) {
  return bsk_rows_of_cta(&call, side, blockIdx.x, ROWS);
}

// The lane, read anew. The compiler works out what follows from lane_index() ahead of all loops,
// and keeps it in registers. Code that runs seldom uses this, and leaves those to the main loop.
BSK_DEVICE unsigned fresh_lane() {
  unsigned lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// What follows from the result can live in uniform registers, and is not hoisted out of a loop.
template <class Place> BSK_DEVICE Place uniform_place(Place place) {
  return {static_cast<int>(uniform(place.batch)), static_cast<int>(uniform(place.head)),
          static_cast<int>(uniform(place.row))};
}

// The bytes of a mask of keys, for one head.
struct KeyMask {
  const bsk_attention_call &call;
  const uint8_t *row;

  BSK_DEVICE KeyMask(const bsk_attention_call &call, int batch, int head)
      : call(call), row(static_cast<const uint8_t *>(call.mask.data) +
                        bsk_view_matrix(&call.mask.view, batch, head)) {}
  BSK_DEVICE bool hides(int key) const {
    return __ldg(row + min(key, call.keys - 1) * call.mask.view.col_stride);
  }
};

// A warp's first four lanes hold one quarter of a step each. In a short step by queries, the next
// four have a bit for each hidden key of those quarters.
struct Step {
  static constexpr int WORDS = 8, MASKING = BSK_SPAN_PARTIAL | BSK_SPAN_EXTRAS | BSK_SPAN_SHORT;
  int32_t quarter;

  BSK_DEVICE int word(int lane) const { return __shfl_sync(ALL_LANES, quarter, lane); }
  BSK_DEVICE bool has(int flags) const { return __ballot_sync(ALL_LANES, quarter & flags) % 16; }

  // The flags of any quarter but for the hidden strips, in whose place bit i says that quarter i is
  // short. A plain step has none.
  BSK_DEVICE unsigned flags() const {
    const unsigned own = quarter & MASKING | (quarter & BSK_SPAN_SHORT ? 1 << lane_index() : 0);
    return __reduce_or_sync(ALL_LANES, lane_index() < 4 ? own : 0);
  }

  // The hidden keys' bits, from `offset` of a step of COLS columns to the end of its quarter.
  template <int COLS> BSK_DEVICE unsigned hidden_keys(int offset) const {
    return static_cast<unsigned>(__shfl_sync(ALL_LANES, quarter, 4 + offset / (COLS / 4))) >>
           offset % (COLS / 4);
  }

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
    return {__shfl_sync(ALL_LANES, quarter, (lane_index() & 4) + 2 * which + lane_index() % 4 / 2)};
  }

  // A tile's own rows, in the form that loaders take.
  template <int ROWS> static BSK_DEVICE Step adjacent(int row) {
    return {bsk_span_at(row + lane_index() % 4 * (ROWS / 4))};
  }
};

template <bsk_side SIDE, int ROWS, int COLS> struct KvIterator : bsk_kv_iterator {
  const bsk_attention_call &call;
  int head;
  bsk_span ahead = 0; // see next_quarter

  BSK_DEVICE KvIterator(const bsk_attention_call &call, int batch, int head, int row)
      : bsk_kv_iterator(bsk_kv_start(&call, {SIDE, ROWS, COLS}, {batch, head, row})), call(call),
        head(head) {}

  BSK_DEVICE int span_cols() const { return 1 << call.walks[SIDE].span_shift; }
  BSK_DEVICE int steps() const { return bsk_kv_steps(&call, {SIDE, ROWS, COLS}, this); }
  BSK_DEVICE bsk_span own_quarter(int step) const {
    return bsk_kv_quarter(&call, {SIDE, ROWS, COLS}, this, step, lane_index() % 4);
  }
  BSK_DEVICE Step step(int number) const { return with_hidden_keys(own_quarter(number)); }

  // The same as own_quarter, for steps that count up from 0. It works out eight at once.
  BSK_DEVICE bsk_span next_quarter(int step) {
    if (step % (WARP / 4) == 0) ahead = own_quarter(step + lane_index() / 4);
    return __shfl_sync(ALL_LANES, ahead, 4 * step + lane_index() % 4);
  }

  BSK_DEVICE Step with_hidden_keys(bsk_span span) const {
    if (SIDE == BSK_BY_KEYS || !Step{span}.has(BSK_SPAN_SHORT)) return {span};
    const int first = bsk_span_col(span);
    const int valid = bsk_clamp(bsk_valid_keys_end(&call, batch, first) - first, 0, COLS / 4);
    unsigned hidden = __funnelshift_lc(0, ~0u, valid);
    if (call.masks_keys) { // eight lanes share a quarter
      const KeyMask mask(call, uniform(batch), uniform(head));
      const unsigned own = fresh_lane() / 4;
#pragma unroll
      for (int i = 0; i < COLS / 4; i += 8)
        hidden |= unsigned{mask.hides(first + own + i)} << (own + i);
      for (int lanes = 4; lanes < WARP; lanes *= 2)
        hidden |= __shfl_xor_sync(ALL_LANES, hidden, lanes);
    }
    const bsk_span exact = hidden << (WARP - COLS / 4) ? span : span & ~BSK_SPAN_SHORT;
    return {lane_index() < 4 ? exact : static_cast<int32_t>(hidden)};
  }
};

} // namespace bsk
