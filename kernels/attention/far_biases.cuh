// Far from the diagonal, all of a strip's keys have the first entry of a relative bias, or its
// last. If its queries share one row of the table, and there is no other extra, such a step is a
// plain one but for a constant. A forward warp finds both constants once for each item.
#pragma once

#include "attention/score_terms.cuh"

namespace bsk {

struct alignas(16) FarBiases {
  int32_t until; // a quarter that starts at this column or earlier has the bias `before`
  int32_t from;  // one that starts here or later has `after`
  float before, after;

  // For steps of COLS columns. No step counts as far if a bias is too large for Softmax::absorb.
  template <int COLS> static BSK_DEVICE FarBiases of(const bsk_attention_call &call, Strip strip) {
    const FarBiases none = {-1, INT32_MAX};
    if (call.relative.view.row_stride || call.soft_cap != 0 || call.bias.data ||
        (call.mask.data && !call.masks_keys))
      return none;
    const int last = static_cast<int>(call.relative.view.cols) - 1;
    const int64_t row = bsk_relative_row(&call, {strip.batch, strip.head, 0});
    const int key_of_first_entry = strip.row - bsk_first_relative_entry(&call, strip.batch);
    const FarBiases far = {key_of_first_entry - (COLS / 4 - 1),
                           key_of_first_entry + last + (BSK_STRIP - 1),
                           load_wide(call.relative, row),
                           load_wide(call.relative, row + bsk_relative_entry(&call, last))};
    return fabsf(far.before) < BSK_LARGE_SCORE && fabsf(far.after) < BSK_LARGE_SCORE ? far : none;
  }

  // Returns whether the step is far. If not, the bias is 0.
  BSK_DEVICE bool find(Step step, float &bias) const {
    const int col = bsk_span_col(step.quarter);
    const bool is_before = __ballot_sync(ALL_LANES, col > until) % 16 == 0;
    const bool is_after = __ballot_sync(ALL_LANES, col < from) % 16 == 0;
    bias = is_before ? before : is_after ? after : 0;
    return is_before | is_after;
  }
};

} // namespace bsk
