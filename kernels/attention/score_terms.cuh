// One score at a time, for the kernels that have no walk to say what touches it.
#pragma once

#include <math.h>

#include "attention/soft_cap.cuh"
#include "attention/strip.cuh"

namespace bsk {

// For f16 and bf16.
BSK_DEVICE float2 unpack_pair(bsk_type type, uint32_t pair) {
  return type == BSK_F16 ? unpack_pair<BSK_F16>(pair) : unpack_pair<BSK_BF16>(pair);
}

// For f32 too.
BSK_DEVICE float load_wide(const bsk_attention_tensor &tensor, int64_t offset) {
  if (tensor.view.type == BSK_F32) return static_cast<const float *>(tensor.data)[offset];
  return unpack_pair(tensor.view.type, static_cast<const uint16_t *>(tensor.data)[offset]).x;
}

BSK_DEVICE void store_wide(bsk_type type, void *array, int64_t offset, float value) {
  if (type == BSK_F32)
    static_cast<float *>(array)[offset] = value;
  else
    static_cast<uint16_t *>(array)[offset] =
        type == BSK_F16 ? pack_pair<BSK_F16>(value, 0) : pack_pair<BSK_BF16>(value, 0);
}

// The sum of a score's biases, or minus infinity if anything but the layout hides it.
BSK_DEVICE float score_term(const bsk_attention_call &call, bsk_band band, bsk_walk_item query,
                            int key) {
  if (query.row == BSK_NO_ROW || !bsk_band_covers(band, query.row, 1, key, 1) ||
      !bsk_is_valid_key(&call, query.batch, key))
    return -INFINITY;
  const auto locate = [&](const bsk_attention_tensor &extra) {
    return extra.data ? bsk_view_locate(&extra.view, query.batch, query.head, query.row, key) : -1;
  };
  const int64_t in_mask = locate(call.mask);
  if (in_mask >= 0 && static_cast<const uint8_t *>(call.mask.data)[in_mask]) return -INFINITY;
  const int64_t in_bias = locate(call.bias);
  const float bias = in_bias < 0 ? 0 : load_wide(call.bias, in_bias);
  if (!call.relative.data) return bias;
  const int distance = key - query.row - (band.highest - call.reach_ahead);
  return bias +
         load_wide(call.relative, bsk_relative_row(&call, query) +
                                      bsk_relative_entry(&call, call.relative_origin + distance));
}

// It is never fused with what made the score, so that all kernels round alike.
BSK_DEVICE float with_term(float score, float term) {
  return term == -INFINITY ? term : __fadd_rn(score, term);
}

// Replaces each score by change(score, row, col). It is rare and long, so the scores rotate past
// one copy of it.
template <int COUNT, class Change> BSK_DEVICE void change_scores(float (&S)[COUNT], Change change) {
#pragma unroll 1
  for (int i = 0; i < COUNT; i++) {
    const float changed = change(S[0], row_of(i), col_of(i));
#pragma unroll
    for (int j = 0; j < COUNT - 1; j++) S[j] = S[j + 1];
    S[COUNT - 1] = changed;
  }
}

// Unlike cap_scores, it gives a score the same bits whatever its neighbours are.
template <int COUNT> BSK_DEVICE void cap_each(float (&S)[COUNT], const bsk_attention_call &call) {
  if (__builtin_expect(call.soft_cap == 0, true)) return;
  const float inverse = __fdividef(1, call.soft_cap);
#pragma unroll
  for (int i = 0; i < COUNT; i++) S[i] = soft_cap(S[i] * inverse, call.soft_cap);
}

// Applies the scale and the soft cap to products.
template <int COUNT>
BSK_DEVICE void scale_and_cap(float (&S)[COUNT], const bsk_attention_call &call) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) S[i] = __fmul_rn(S[i], call.scale);
  cap_each(S, call);
}

// Multiplies by the soft cap's slope at scores that have no bias yet.
template <int COUNT>
BSK_DEVICE void times_cap_slope(float (&values)[COUNT], const float (&capped)[COUNT],
                                const bsk_attention_call &call) {
  if (__builtin_expect(call.soft_cap == 0, true)) return;
  const float inverse = __fdividef(1, call.soft_cap);
#pragma unroll
  for (int i = 0; i < COUNT; i++) values[i] *= cap_slope(capped[i], inverse);
}

// The first column from `col` on that any of `count` rows stores, or BSK_ENDLESS_REACH. If a warp
// calls it TOGETHER, each lane searches other block rows.
template <bool TOGETHER = true>
BSK_DEVICE int next_stored(const bsk_view &view, bsk_walk_item first, int count, int col) {
  if (!view.is_sparse) return col;
  const int end = min(first.row + count, static_cast<int>(view.rows));
  const int shift = bsk_log2(view.block_width), row_shift = bsk_log2(view.block_height);
  const int32_t *starts = bsk_view_starts(&view, first.batch, first.head);
  int next = BSK_ENDLESS_REACH;
#pragma unroll 1
  for (int row = (first.row >> row_shift) + (TOGETHER ? lane_index() : 0); row << row_shift < end;
       row += TOGETHER ? WARP : 1) {
    const int entry = bsk_lower_bound(view.columns, starts[row], starts[row + 1], col >> shift);
    if (entry < starts[row + 1]) next = min(next, view.columns[entry] << shift);
  }
  return max(TOGETHER ? __reduce_min_sync(ALL_LANES, next) : next, col);
}

// The first step of `cols` columns, from `col` on, in which the layout and the band leave something
// to `rows` rows of a query head; or BSK_ENDLESS_REACH.
template <bool TOGETHER = true>
BSK_DEVICE int next_step(const bsk_attention_call &call, bsk_side side, bsk_band band,
                         bsk_walk_item first, int rows, int col, int cols) {
  const bsk_range reach = bsk_band_reach(band, first.row, rows);
  if (col >= reach.end) return BSK_ENDLESS_REACH;
  first.head /= call.pattern_group;
  col = next_stored<TOGETHER>(call.layouts[side], first, rows, max(col, reach.first));
  return col < reach.end ? col & -cols : BSK_ENDLESS_REACH;
}

// The same for the step after that at `col`, which needs no search within a block.
BSK_DEVICE int step_after(const bsk_attention_call &call, bsk_side side, bsk_band band,
                          bsk_walk_item first, int rows, int col, int cols) {
  col += cols;
  if (bsk_col_in_block(&call.layouts[side], col) == 0)
    return next_step(call, side, band, first, rows, col, cols);
  return col < bsk_band_reach(band, first.row, rows).end ? col : BSK_ENDLESS_REACH;
}

} // namespace bsk
