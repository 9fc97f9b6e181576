// A warp's own weighted sums of a step's tokens, with mma.sync. Unlike a wgmma, it can leave out
// the quarters that the warp's block row lacks.
#pragma once

#include "attention/strip.cuh"
#include "common/ampere.cuh"

namespace bsk {

// With few keys, the rounding of a score's gradient is as large as d_q's own. So for d_q, what the
// rounding lost is added too.
enum class Weights { ROUNDED, SPLIT };

// acc += weights * tile, for a tile of BSK_STEP tokens.
template <bsk_type TYPE, Weights HOW = Weights::ROUNDED, int COUNT, int WEIGHTS>
BSK_DEVICE void add_weighted(float (&acc)[COUNT], const float (&P)[WEIGHTS], uint32_t tile,
                             unsigned hidden) {
  uint32_t a[WEIGHTS / 8][4];
  pack<TYPE>(a, P);
#pragma unroll
  for (int quarter = 0; quarter < WEIGHTS / 8; quarter++) {
    if (hidden >> quarter & 1) continue;
    uint32_t lost[4], b[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float2 rounded = unpack_pair<TYPE>(a[quarter][i]);
      const float *exact = P + 8 * quarter + 2 * i;
      lost[i] = pack_pair<TYPE>(exact[0] - rounded.x, exact[1] - rounded.y);
    }
#pragma unroll
    for (int i = 0; i < COUNT; i += 8) {
      load_matrices<true>(b, patch_address<BSK_STEP>(tile, 16 * quarter, 2 * i));
      mma<TYPE>(acc + i, a[quarter], b[0], b[1]);
      mma<TYPE>(acc + i + 4, a[quarter], b[2], b[3]);
      if (HOW == Weights::ROUNDED) continue;
      mma<TYPE>(acc + i, lost, b[0], b[1]);
      mma<TYPE>(acc + i + 4, lost, b[2], b[3]);
    }
  }
}

} // namespace bsk
