// cap * tanh(x / cap), to within 2^-19 of itself. The hardware's tanh has only 11 bits, and would
// also double the work of the unit that takes the exponentials.
#pragma once

#include "common/basics.cuh"

namespace bsk {

constexpr float SERIES_REACH = 0.5f;

// Past the first two limits, the series' powers would leave the range of floats.
BSK_DEVICE bool series_reaches(float x, float to_ratio) {
  return (x <= 0x1p16f) & (to_ratio <= 0x1p16f) & (x * to_ratio <= SERIES_REACH);
}

// gain * tanh(r) / r, where r = to_ratio * x, by a minimax polynomial. Three terms serve for |r| up
// to SERIES_REACH, and two up to half of that.
template <int TERMS = 3> struct TanhSeries {
  float gain, terms[TERMS];

  BSK_DEVICE explicit TanhSeries(float to_ratio, float gain = 1) : gain(gain) {
    const float square = to_ratio * to_ratio;
    terms[0] = (TERMS == 3 ? -0.33328158f : -0.33324571f) * gain * square;
    terms[1] = (TERMS == 3 ? 0.13205341f : 0.12876421f) * gain * square * square;
    if constexpr (TERMS == 3) terms[2] = -0.04474999f * gain * square * square * square;
  }
  BSK_DEVICE float at(float x) const {
    const float square = x * x;
    float sum = terms[1];
    if constexpr (TERMS == 3) sum = fmaf(terms[2], square, sum);
    return fmaf(fmaf(sum, square, terms[0]), square, gain);
  }
};

// cap * tanh(ratio), to within 2^-21 of the cap.
BSK_DEVICE float cap_by_power(float ratio, float cap) {
  return fmaf(-2 * cap, __fdividef(1, 1 + power_of_two(2 * LOG2_E * ratio)), cap);
}

// cap * tanh(ratio).
BSK_DEVICE float soft_cap(float ratio, float cap) {
  return fabsf(ratio) <= SERIES_REACH ? cap * ratio * TanhSeries(1).at(ratio)
                                      : cap_by_power(ratio, cap);
}

// The slope of the cap where it gives `capped`.
BSK_DEVICE float cap_slope(float capped, float inverse_cap) {
  const float tanh = capped * inverse_cap;
  return fmaf(-tanh, tanh, 1);
}

template <int COUNT> BSK_DEVICE float largest_size(const float (&S)[COUNT]) {
  float sizes[4] = {};
#pragma unroll
  for (int i = 0; i < COUNT; i++) sizes[i % 4] = fmaxf(sizes[i % 4], fabsf(S[i]));
  return fmaxf(fmaxf(sizes[0], sizes[1]), fmaxf(sizes[2], sizes[3]));
}

// Caps factor * S, whose factor it may change. One score past the series' reach takes the whole
// warp the slower way.
template <int COUNT> BSK_DEVICE void cap_scores(float (&S)[COUNT], float &factor, float cap) {
  const float to_ratio = __fdividef(factor, cap);
  const float largest = largest_size(S);
  if (__all_sync(ALL_LANES, series_reaches(largest, to_ratio))) {
    const TanhSeries series(to_ratio);
#pragma unroll
    for (int i = 0; i < COUNT; i++) S[i] *= series.at(S[i]);
  } else {
#pragma unroll
    for (int i = 0; i < COUNT; i++) S[i] = cap_by_power(S[i] * to_ratio, cap);
    factor = 1;
  }
}

// Multiplies by the slope of the cap at factor * S.
template <int COUNT>
BSK_DEVICE void multiply_by_slopes(float (&dS)[COUNT], const float (&S)[COUNT], float factor,
                                   float cap) {
  const float to_ratio = __fdividef(factor, cap);
#pragma unroll
  for (int i = 0; i < COUNT; i++) dS[i] *= cap_slope(cap_by_power(S[i] * to_ratio, 1), 1);
}

} // namespace bsk
