// fp8 as f16, for mma.sync.
#pragma once

#include <bsk/types.h>

#include "common/basics.cuh"

namespace bsk {

// Two fp8 values, each in the high byte of a half, as f16.
BSK_DEVICE uint32_t widen_pair(uint32_t pair, bsk_type type) {
  if (type == BSK_F8_E5M2) return pair;
  const uint32_t magnitude = pair >> 1 & 0x3f803f80;
  const uint32_t nan = (magnitude + 0x00800080) & 0x40004000; // only an all-ones code carries
  uint32_t widened; // the exponents' biases differ by 8, hence the factor of 256
  asm("mul.f16x2 %0, %1, %2;"
      : "=r"(widened)
      : "r"((pair & 0x80008000) | magnitude | nan), "r"(0x5c005c00));
  return widened;
}

} // namespace bsk
