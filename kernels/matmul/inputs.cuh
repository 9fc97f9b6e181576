// The inputs' types and contiguous dimensions, which an instruction needs at compile time. A kernel
// holds one small loop for each kind and picks it at run time; all its other code exists once.
#pragma once

#include "common/basics.cuh"
#include "host_device/matmul.h"

namespace bsk {

template <bsk_type TYPE> struct AccOf {
  using Type = float;
};
template <> struct AccOf<BSK_I8> {
  using Type = int32_t;
};

template <bsk_type A, bsk_type B = A, Major A_IS = Major::K, Major B_IS = Major::K> struct Inputs {
  static constexpr bsk_type A_TYPE = A, B_TYPE = B;
  static constexpr Major A_MAJOR = A_IS, B_MAJOR = B_IS;
  static constexpr bool IS_16_BIT = A == BSK_F16 || A == BSK_BF16;
  static constexpr bool IS_FP8 = A == BSK_F8_E4M3 || A == BSK_F8_E5M2;
  static constexpr int ELEMENT_BYTES = IS_16_BIT ? 2 : A == BSK_F32 ? 4 : 1;
  using Acc = typename AccOf<A>::Type;
};

// Outside the main loops, integer sums travel as the bits of floats.
BSK_DEVICE float as_bits(float sum) { return sum; }
BSK_DEVICE float as_bits(int32_t sum) { return __int_as_float(sum); }

template <bsk_type TYPE, bool COMPRESSED, class Body>
BSK_DEVICE void with_majors(const bsk_product &product, Body body) {
  if constexpr (COMPRESSED)
    product.b_is_k_major ? body(Inputs<TYPE>{}) : body(Inputs<TYPE, TYPE, Major::K, Major::MN>{});
  else if (product.a_is_k_major && product.b_is_k_major)
    body(Inputs<TYPE, TYPE, Major::K, Major::K>{});
  else if (product.a_is_k_major)
    body(Inputs<TYPE, TYPE, Major::K, Major::MN>{});
  else if (product.b_is_k_major)
    body(Inputs<TYPE, TYPE, Major::MN, Major::K>{});
  else
    body(Inputs<TYPE, TYPE, Major::MN, Major::MN>{});
}

// How much of the range of types a kernel takes. With FP8_AS_ONE e4m3 stands for any fp8, and with
// ALIKE_AS_ONE bf16 also for f16; the kernel tells them apart itself.
enum class Types { NO_8_BIT, NO_FP8, FP8_AS_ONE, ALIKE_AS_ONE, ALL };

// Calls `body` with the Inputs of a product. A COMPRESSED A always has k contiguous.
template <Types TYPES, bool COMPRESSED = false, class Body>
BSK_DEVICE void with_inputs(const bsk_product &product, Body body) {
  const bsk_type a = product.a.type, b = product.b.type;
  if (a == BSK_BF16 || (TYPES == Types::ALIKE_AS_ONE && a == BSK_F16))
    return with_majors<BSK_BF16, COMPRESSED>(product, body);
  if constexpr (TYPES != Types::ALIKE_AS_ONE)
    if (a == BSK_F16) return with_majors<BSK_F16, COMPRESSED>(product, body);
  if (a == BSK_F32 || TYPES == Types::NO_8_BIT) return body(Inputs<BSK_F32>{});
  if constexpr (TYPES != Types::NO_8_BIT)
    if (a == BSK_I8 || TYPES == Types::NO_FP8) return body(Inputs<BSK_I8>{});
  if constexpr (TYPES == Types::FP8_AS_ONE || TYPES == Types::ALIKE_AS_ONE)
    return body(Inputs<BSK_F8_E4M3>{});
  if constexpr (TYPES == Types::ALL) {
    if (a == b) return a == BSK_F8_E4M3 ? body(Inputs<BSK_F8_E4M3>{}) : body(Inputs<BSK_F8_E5M2>{});
    if (a == BSK_F8_E4M3) return body(Inputs<BSK_F8_E4M3, BSK_F8_E5M2>{});
    return body(Inputs<BSK_F8_E5M2, BSK_F8_E4M3>{});
  }
}

} // namespace bsk
