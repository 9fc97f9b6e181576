// cap * tanh(x / cap), to within 2^-19 of itself. The hardware's tanh has only 11 bits, and would
// also double the work of the unit that takes the exponentials.
#pragma once

#include "common/basics.cuh"

namespace bsk {

constexpr float SERIES_REACH = 0.5f;

// cap * tanh(ratio) for |ratio| <= SERIES_REACH, by a minimax polynomial.
BSK_DEVICE float cap_by_series(float ratio, float cap) {
  const float square = ratio * ratio;
  const float tail = fmaf(-0.04474999f * cap, square, 0.13205341f * cap);
  return ratio * fmaf(fmaf(tail, square, -0.33328158f * cap), square, cap);
}

// The same for any ratio, to within 2^-21 of the cap.
BSK_DEVICE float cap_by_power(float ratio, float cap) {
  return fmaf(-2 * cap, __fdividef(1, 1 + power_of_two(2 * LOG2_E * ratio)), cap);
}

// cap * tanh(ratio).
BSK_DEVICE float soft_cap(float ratio, float cap) {
  return fabsf(ratio) <= SERIES_REACH ? cap_by_series(ratio, cap) : cap_by_power(ratio, cap);
}

// The slope of the cap where it gives `capped`.
BSK_DEVICE float cap_slope(float capped, float inverse_cap) {
  const float tanh = capped * inverse_cap;
  return fmaf(-tanh, tanh, 1);
}

// Caps factor * S. One score past the series' reach takes the whole warp the slower way.
template <int COUNT> BSK_DEVICE void cap_scores(float (&S)[COUNT], float factor, float cap) {
  const float to_ratio = __fdividef(factor, cap);
  float largest = 0;
#pragma unroll
  for (int i = 0; i < COUNT; i++) largest = fmaxf(largest, fabsf(S[i] *= to_ratio));
  if (__all_sync(ALL_LANES, largest <= SERIES_REACH)) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) S[i] = cap_by_series(S[i], cap);
  } else {
#pragma unroll
    for (int i = 0; i < COUNT; i++) S[i] = cap_by_power(S[i], cap);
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
