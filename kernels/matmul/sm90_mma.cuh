// wgmma on the inputs of a matmul, as TMA leaves them in a stage.
#pragma once

#include "common/hopper.cuh"
#include "common/wgmma.cuh"
#include "host_device/matmul_sm90.h"
#include "matmul/inputs.cuh"

namespace bsk {

BSK_DEVICE void prefetch_input_maps(const bsk_sm90_product &arguments) {
  if (threadIdx.x != 0 || !arguments.has_inputs) return;
  prefetch_map(arguments.a);
  prefetch_map(arguments.b);
}

// An input's tile as wgmma reads it. K-major lines hold `depth_bytes` of k. MN-major lines hold
// `box` rows, and the boxes follow each other.
template <Major MAJOR> struct WgmmaInput {
  Descriptor first;
  uint32_t slice_bytes; // from one instruction's k to the next's

  BSK_DEVICE WgmmaInput(uint32_t address, int depth_bytes, int box)
      : first(MAJOR == Major::K ? describe_tile(address, depth_bytes)
                                : describe_tile(address, 2 * box, box * depth_bytes)),
        slice_bytes(MAJOR == Major::K ? 32 : 32 * box) {}
};

// One instruction. `left` has 64 rows or columns, and is A unless the operands are SWAPPED.
template <int N, class In, bool SWAPPED = false>
BSK_DEVICE void multiply_slice(typename In::Acc *acc, Descriptor left, Descriptor right,
                               bool accumulate = true) {
  constexpr Major LEFT = SWAPPED ? In::B_MAJOR : In::A_MAJOR,
                  RIGHT = SWAPPED ? In::A_MAJOR : In::B_MAJOR;
  constexpr bsk_type LEFT_TYPE = SWAPPED ? In::B_TYPE : In::A_TYPE,
                     RIGHT_TYPE = SWAPPED ? In::A_TYPE : In::B_TYPE;
  if constexpr (In::IS_16_BIT)
    Wgmma<N>::template multiply<LEFT_TYPE, LEFT, RIGHT>(acc, left, right, accumulate);
  else
    Wgmma<N>::template multiply_k_major<LEFT_TYPE, RIGHT_TYPE>(acc, left, right, accumulate);
}

} // namespace bsk
