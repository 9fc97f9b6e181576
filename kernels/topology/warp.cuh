// Counting across the lanes of a warp.
#pragma once

#include "common/basics.cuh"

namespace bsk {

BSK_DEVICE int warp_index() { return threadIdx.x / WARP; }

// The set bits that belong to lower lanes.
BSK_DEVICE int bits_before_lane(uint32_t bits) { return __popc(bits & ((1u << lane_index()) - 1)); }

template <class T> BSK_DEVICE T warp_total(T value) {
#pragma unroll
  for (int bit = 1; bit < WARP; bit *= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
  return value;
}

BSK_DEVICE int warp_total(int value) { return __reduce_add_sync(ALL_LANES, value); }

// The sum over this lane and the lower ones.
template <class T> BSK_DEVICE T running_total(T value) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const T lower = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane_index() >= distance) value += lower;
  }
  return value;
}

// The sum over a CTA, in all its threads. `partials` is shared, with room for each warp.
template <class T> BSK_DEVICE T cta_total(T value, T *partials) {
  value = warp_total(value);
  __syncthreads(); // the last sum has been read
  if (lane_index() == 0) partials[warp_index()] = value;
  __syncthreads();
  return warp_total(lane_index() < blockDim.x / WARP ? partials[lane_index()] : T{});
}

} // namespace bsk
