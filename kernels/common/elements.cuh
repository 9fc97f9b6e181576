// Elements whose type is known only at run time, and pairs of 16-bit floats.
#pragma once

#include <bsk/types.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "common/basics.cuh"

namespace bsk {

// For f16, bf16, f32, fp8, i8 and i32.
BSK_DEVICE float load_float(bsk_type type, const void *array, int64_t index) {
  switch (type) {
  case BSK_F16: return __half2float(static_cast<const __half *>(array)[index]);
  case BSK_BF16: return __bfloat162float(static_cast<const __nv_bfloat16 *>(array)[index]);
  case BSK_F8_E4M3: return static_cast<float>(static_cast<const __nv_fp8_e4m3 *>(array)[index]);
  case BSK_F8_E5M2: return static_cast<float>(static_cast<const __nv_fp8_e5m2 *>(array)[index]);
  case BSK_I8: return static_cast<const int8_t *>(array)[index];
  case BSK_I32: return static_cast<const int32_t *>(array)[index];
  default: return static_cast<const float *>(array)[index];
  }
}

// For f16, bf16, f32, i8 and i32. Rounds to nearest even; integers saturate, and NaN becomes 0.
BSK_DEVICE void store_float(bsk_type type, void *array, int64_t index, float value) {
  switch (type) {
  case BSK_F16: static_cast<__half *>(array)[index] = __float2half_rn(value); break;
  case BSK_BF16: static_cast<__nv_bfloat16 *>(array)[index] = __float2bfloat16_rn(value); break;
  case BSK_I8:
    static_cast<int8_t *>(array)[index] = max(-128, min(__float2int_rn(value), 127));
    break;
  case BSK_I32: static_cast<int32_t *>(array)[index] = __float2int_rn(value); break;
  default: static_cast<float *>(array)[index] = value;
  }
}

// Two floats as f16 or bf16, `first` at the lower address.
template <bsk_type TYPE> BSK_DEVICE uint32_t pack_pair(float first, float second) {
  uint32_t pair;
  if constexpr (TYPE == BSK_F16)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

template <bsk_type TYPE> BSK_DEVICE float2 unpack_pair(uint32_t pair) {
  if constexpr (TYPE == BSK_F16)
    return {__half2float(__ushort_as_half(pair)), __half2float(__ushort_as_half(pair >> 16))};
  else
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
}

} // namespace bsk
