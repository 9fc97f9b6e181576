// What the tensor-core kernels do to a warp's strip of scores.
#pragma once

#include <math.h>

#include "attention/extras.cuh"
#include "attention/soft_cap.cuh"

namespace bsk {

template <bsk_side SIDE, int COUNT>
BSK_DEVICE void hide_outside_band(float (&S)[COUNT], const bsk_attention_call &call, Strip strip,
                                  Step step) {
  const bsk_band band = bsk_band_of(&call, SIDE, strip.batch);
  const bsk_range reach[2] = {bsk_band_reach(band, strip.row + row_of(0), 1),
                              bsk_band_reach(band, strip.row + row_of(2), 1)};
  constexpr int RUN = COUNT > 32 ? COUNT / 4 : 8; // a thread's sums in adjacent columns
  // A thread's columns of a run are numbered from 0. Those of a row before `col` give a bit each.
  const auto bits_before = [](int col) {
    col = bsk_clamp(col, 0, 2 * RUN);
    return (1u << (col / 8 * 2 + min(col % 8, 2))) - 1;
  };
#pragma unroll
  for (int first = 0; first < COUNT; first += RUN) {
    const int col = step.token<2 * COUNT>(2 * first) + col_of(0);
    unsigned hidden[2];
#pragma unroll
    for (int half = 0; half < 2; half++)
      hidden[half] = bits_before(reach[half].first - col) | ~bits_before(reach[half].end - col);
#pragma unroll
    for (int i = 0; i < RUN; i++)
      if (hidden[half_of(i)] & 1u << (i / 4 * 2 + i % 2)) S[first + i] = -INFINITY;
  }
}

// Hides the keys that a step by queries marks.
template <int COUNT>
BSK_DEVICE void hide_marked_keys(float (&S)[COUNT], Step step, unsigned flags) {
  constexpr int RUN = COUNT > 32 ? COUNT / 4 : 8;
#pragma unroll
  for (int first = 0; first < COUNT; first += RUN) {
    if (!(flags >> first / (COUNT / 4) & 1)) continue;
    const unsigned hidden = step.hidden_keys<2 * COUNT>(2 * first) >> col_of(0);
#pragma unroll
    for (int i = 0; i < RUN; i++)
      if (hidden & 1u << cols_ahead(i)) S[first + i] = -INFINITY;
  }
}

// The same by keys, where they are the strip's rows.
template <int COUNT>
BSK_DEVICE void hide_own_keys(float (&S)[COUNT], const bsk_attention_call &call, Strip strip) {
  const unsigned lane = fresh_lane();
  const int key = strip.row + lane % 16;
  const bool is_masked = call.masks_keys && KeyMask(call, strip.batch, strip.head).hides(key);
  const unsigned hidden =
      __ballot_sync(ALL_LANES, is_masked || !bsk_is_valid_key(&call, strip.batch, key));
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    if (hidden >> lane / 4 & 1u << 8 * half_of(i)) S[i] = -INFINITY;
}

// Turns the products Q K^T into scores. Returns the positive factor that they still lack, which for
// a plain step is all there is to do. It leaves out log2(e), because the lowest float is a common
// bias, and that product would overflow. If there is a soft cap, it calls capped(factor) once S is
// capped.
//
// `flags` are the step's, which a kernel can find while it waits for S. find_strip() must hide its
// result from the compiler, which would otherwise work out all that follows ahead of the main loop,
// where there are no registers to keep it in.
template <bsk_type TYPE, bsk_side SIDE, int COUNT, class FindStrip, class Capped>
BSK_DEVICE float mask_scores(float (&S)[COUNT], const bsk_attention_call &call,
                             FindStrip find_strip, Step step, unsigned flags, Capped capped) {
  float factor = call.scale;
  if (__builtin_expect(!flags, true)) return factor;
  if (call.span_flags) {
    scale_rows(S, factor, factor);
    factor = 1;
  }
  if (flags & BSK_SPAN_EXTRAS) {
    if (call.soft_cap != 0) {
      cap_scores(S, factor, call.soft_cap);
      capped(factor);
    }
    if (call.relative.data || call.bias.data || call.mask.data)
      Extras<TYPE, SIDE, COUNT>(S, call, find_strip(), step).apply(factor);
  }
  if (flags & BSK_SPAN_SHORT) {
    if constexpr (SIDE == BSK_BY_KEYS)
      hide_own_keys(S, call, find_strip());
    else
      hide_marked_keys(S, step, flags);
  }
  if (flags & BSK_SPAN_PARTIAL) hide_outside_band<SIDE>(S, call, find_strip(), step);
  return factor;
}

template <int COUNT> BSK_DEVICE void hide_quarters(float (&S)[COUNT], unsigned hidden) {
  if (!hidden) return;
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    if (hidden >> (i / (COUNT / 4)) & 1) S[i] = -INFINITY;
}

// The online softmax of a thread's two rows.
//
// Weights are relative to a peak that trails the row's maximum: it moves only when a weight would
// pass 2^HEADROOM. Most steps then need no shuffle, and leave the earlier sums as they are.
struct Softmax {
  static constexpr float HEADROOM = 8; // far below f16's limit

  float row_max[2] = {-INFINITY, -INFINITY};
  float offsets[2] = {INFINITY, INFINITY}; // -peak * log2(e); infinity if the peak is large
  float row_sum[2] = {0, 0};               // of this thread's columns alone
  float decays[2] = {1, 1};                // by how much the last move shrank earlier weights
  bool moved = false;                      // in the last step, for any row of the warp

  BSK_DEVICE bool has_room(int half, float top, float factor, float bias = 0) const {
    return fmaf(top, factor * LOG2_E, fmaf(bias, LOG2_E, offsets[half])) <= HEADROOM;
  }

  // Of a thread's scores in one row.
  template <int COUNT> static BSK_DEVICE float top_of(const float (&S)[COUNT], int half) {
    float top = S[2 * half];
#pragma unroll
    for (int i = 2 * half; i < COUNT; i += 4) top = fmaxf(top, fmaxf(S[i], S[i + 1]));
    return top;
  }

  // The top, or 0 if that is more. Floats from 0 up compare like integers, and of those Hopper
  // takes the maximum of three at once.
  template <int COUNT> static BSK_DEVICE float bound_of(const float (&S)[COUNT], int half) {
    int top = 0;
#pragma unroll
    for (int i = 2 * half; i < COUNT; i += 4)
      // With casts in C, the compiler would keep a copy of S as integers.
      asm("{ .reg .s32 a, b; mov.b32 a, %1; mov.b32 b, %2; max.s32 a, a, b; max.s32 %0, %0, a; }"
          : "+r"(top)
          : "f"(S[i]), "f"(S[i + 1]));
    return __int_as_float(top);
  }

  // Returns the peak, or 0 while the row has seen nothing.
  BSK_DEVICE float move_max(int half, float top, float factor, float bias) {
    top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 1));
    top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 2));
    const float peak = has_room(half, top, factor, bias)
                           ? row_max[half]
                           : fmaxf(row_max[half], fmaf(top, factor, bias));
    const float base = peak == -INFINITY ? 0 : peak;
    decays[half] = power_of_two((row_max[half] - base) * LOG2_E);
    row_sum[half] *= decays[half];
    row_max[half] = peak;
    offsets[half] = fabsf(peak) < BSK_LARGE_SCORE ? -peak * LOG2_E : INFINITY;
    return base;
  }

  // Gives the exponent of 2 of each score, factor * S + bias, relative to its peak. The arrays may
  // be one. `hidden` quarters move no peak, and their exponents are not to be used. The bias is
  // rounded apart from S, so its size must be below BSK_LARGE_SCORE.
  template <int COUNT>
  BSK_DEVICE void absorb(float (&exponents)[COUNT], float (&S)[COUNT], float factor,
                         unsigned hidden = 0, float bias = 0) {
    float shifts[2] = {fmaf(bias, LOG2_E, offsets[0]), fmaf(bias, LOG2_E, offsets[1])};
    moved = !__all_sync(ALL_LANES, has_room(0, bound_of(S, 0), factor, bias) &
                                       has_room(1, bound_of(S, 1), factor, bias));
    if (moved) {
      hide_quarters(S, hidden);
      const float bases[2] = {move_max(0, top_of(S, 0), factor, bias),
                              move_max(1, top_of(S, 1), factor, bias)};
      shifts[0] = (bias - bases[0]) * LOG2_E, shifts[1] = (bias - bases[1]) * LOG2_E;
      // The fused form below subtracts a rounded peak from an exact product. Around 2^31 that
      // rounding alone would overflow the power, so large scores are rounded like their peak first.
      const bool large = fmaxf(fabsf(bases[0]), fabsf(bases[1])) >= BSK_LARGE_SCORE;
      if (__builtin_expect(__any_sync(ALL_LANES, large), false)) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) S[i] = fmaf(S[i], factor, bias) - bases[half_of(i)];
        factor = 1, shifts[0] = shifts[1] = 0;
      }
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) exponents[i] = fmaf(S[i], factor * LOG2_E, shifts[half_of(i)]);
  }

  // The same under a soft cap, in one pass, for products that are small and move no peak; or
  // returns false.
  template <int COUNT>
  BSK_DEVICE bool absorb_capped(float (&exponents)[COUNT], const float (&S)[COUNT], float factor,
                                float cap) {
    const float to_ratio = __fdividef(factor, cap), largest = largest_size(S);
    if (!__all_sync(ALL_LANES, series_reaches(largest, to_ratio) & has_room(0, largest, factor) &
                                   has_room(1, largest, factor)))
      return false;
    const auto apply = [&](auto series) { // row by row, or the longer series would spill
#pragma unroll
      for (int half = 0; half < 2; half++)
#pragma unroll
        for (int i = 0; i < COUNT; i++)
          if (half_of(i) == half) exponents[i] = fmaf(S[i], series.at(S[i]), offsets[half]);
    };
    if (__all_sync(ALL_LANES, largest * to_ratio <= SERIES_REACH / 2))
      apply(TanhSeries<2>(to_ratio, factor * LOG2_E));
    else
      apply(TanhSeries(to_ratio, factor * LOG2_E));
    moved = false;
    return true;
  }

  // Turns those exponents into weights, and adds them to the rows' sums.
  template <int COUNT>
  BSK_DEVICE void weigh(float (&exponents)[COUNT], int first = 0, int end = COUNT) {
#pragma unroll
    for (int i = first; i < end; i += 2) raise(exponents, i, i + 2), add_up(exponents, i, i + 2);
  }
  template <int COUNT>
  static BSK_DEVICE void raise(float (&exponents)[COUNT], int first = 0, int end = COUNT) {
#pragma unroll
    for (int i = first; i < end; i++) exponents[i] = power_of_two(exponents[i]);
  }
  template <int COUNT>
  BSK_DEVICE void add_up(const float (&weights)[COUNT], int first = 0, int end = COUNT) {
#pragma unroll
    for (int i = first; i < end; i += 2) row_sum[half_of(i)] += weights[i] + weights[i + 1];
  }

  // Weighs and rounds. A hidden quarter costs no exponentials.
  template <bsk_type TYPE, int COUNT>
  BSK_DEVICE void weigh_visible(uint32_t (&P)[COUNT / 8][4], float (&exponents)[COUNT],
                                unsigned hidden) {
#pragma unroll
    for (int quarter = 0; quarter < 4; quarter++) {
      const int first = quarter * COUNT / 4, end = first + COUNT / 4;
#pragma unroll
      for (int i = first; i < end; i += 2) P[i / 8][i / 2 % 4] = 0;
      if (hidden >> quarter & 1) continue;
      weigh(exponents, first, end);
      pack<TYPE>(P, exponents, first, end);
    }
  }

  template <int COUNT> BSK_DEVICE void decay(float (&acc)[COUNT]) const {
    if (moved) scale_rows(acc, decays[0], decays[1]);
  }

  // Over all of the row's columns.
  BSK_DEVICE float total(int half) const {
    const float pair = row_sum[half] + __shfl_xor_sync(ALL_LANES, row_sum[half], 1);
    return pair + __shfl_xor_sync(ALL_LANES, pair, 2);
  }

  // Normalises the weighted sums, and stores the log-sum-exp. The head's sink joins them here.
  template <int COUNT>
  BSK_DEVICE void finish(float (&acc)[COUNT], const bsk_attention_call &call, Strip strip) const {
    float inverses[2], lses[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      float top = row_max[half], sum = total(half), decay = 1;
      if (call.sinks) {
        const float sink = call.sinks[strip.head];
        top = fmaxf(top, sink);
        const float base = top == -INFINITY ? 0 : top;
        decay = power_of_two((row_max[half] - base) * LOG2_E);
        sum = fmaf(sum, decay, power_of_two((sink - base) * LOG2_E));
      }
      inverses[half] = sum == 0 ? 0 : __fdividef(decay, sum);
      lses[half] = top + logf(sum);
    }
    scale_rows(acc, inverses[0], inverses[1]);
    if (!call.lse) return;
    const int half = lane_index() % 4, query = strip.row + lane_index() / 4 + 8 * half;
    if (half < 2 && query < bsk_sequence_of(&call, BSK_BY_QUERIES, strip.batch).tokens)
      call.lse[bsk_query_index(&call, strip.batch, strip.head, query)] = half ? lses[1] : lses[0];
  }
};

// The backward pass needs two numbers of each query. These two give the one for a thread's sum.
struct PerRow {
  float values[2];
  BSK_DEVICE PerRow(float upper, float lower) : values{upper, lower} {}
  BSK_DEVICE PerRow(const float *array, const bsk_attention_call &call, Strip strip) {
    array += bsk_padded_query(&call, strip.batch, strip.head, strip.row);
    values[0] = array[row_of(0)], values[1] = array[row_of(2)];
  }
  BSK_DEVICE float2 pair(int sum) const { return {values[half_of(sum)], values[half_of(sum)]}; }
};

// A strip's lse2 and deltas in one register, for kernels that have no four to spare.
struct RowTerms {
  float term;
  BSK_DEVICE RowTerms(const bsk_attention_call &call, Strip strip) {
    const float *terms = lane_index() < BSK_STRIP ? call.lse2 : call.deltas;
    term = terms[bsk_padded_query(&call, strip.batch, strip.head, strip.row) +
                 lane_index() % BSK_STRIP];
  }
  BSK_DEVICE PerRow from(int lane) const {
    return {__shfl_sync(ALL_LANES, term, lane + row_of(0)),
            __shfl_sync(ALL_LANES, term, lane + row_of(2))};
  }
  BSK_DEVICE PerRow lse2() const { return from(0); }
  BSK_DEVICE PerRow deltas() const { return from(BSK_STRIP); }
};

struct PerColumn {
  const float2 *first;
  BSK_DEVICE explicit PerColumn(uint32_t array) // in shared memory
      : first(static_cast<const float2 *>(__cvta_shared_to_generic(array + 4 * col_of(0)))) {}
  BSK_DEVICE float2 pair(int sum) const { return first[sum / 4 * 4]; }
};

// A thread's numbers of a PerColumn, read ahead of their use.
template <int COUNT> struct Fetched {
  float2 pairs[COUNT / 4];
  BSK_DEVICE explicit Fetched(PerColumn from) {
#pragma unroll
    for (int i = 0; i < COUNT; i += 4) pairs[i / 4] = from.pair(i);
  }
  BSK_DEVICE float2 pair(int sum) const { return pairs[sum / 4]; }
};

// Leaves in dP what through_softmax turns into the gradient of the scores before their cap.
template <int COUNT, class PerQuery>
BSK_DEVICE void through_cap(float (&dP)[COUNT], const float (&capped)[COUNT], float factor,
                            float cap, PerQuery deltas) {
  const float inverse = __fdividef(factor, cap);
#pragma unroll
  for (int i = 0; i < COUNT; i += 2) {
    const float2 delta = deltas.pair(i);
    dP[i] = fmaf(dP[i] - delta.x, cap_slope(capped[i], inverse), delta.x);
    dP[i + 1] = fmaf(dP[i + 1] - delta.y, cap_slope(capped[i + 1], inverse), delta.y);
  }
}

// Turns scores into the probabilities of the forward pass.
template <int COUNT, class PerQuery>
BSK_DEVICE void recompute_P(float (&S)[COUNT], float factor, PerQuery lse2) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 2) {
    const float2 base = lse2.pair(i);
    S[i] = power_of_two(fmaf(S[i], factor * LOG2_E, -base.x));
    S[i + 1] = power_of_two(fmaf(S[i + 1], factor * LOG2_E, -base.y));
  }
}

// Turns the gradient of the probabilities into that of the scores.
template <int COUNT, class PerQuery>
BSK_DEVICE void through_softmax(float (&dS)[COUNT], const float (&P)[COUNT], PerQuery deltas) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 2) {
    const float2 delta = deltas.pair(i);
    dS[i] = P[i] * (dS[i] - delta.x);
    dS[i + 1] = P[i + 1] * (dS[i + 1] - delta.y);
  }
}

} // namespace bsk
