// wgmma with a 2:4 operand on the left.
#pragma once

#include "common/wgmma.cuh"

namespace bsk {

// Describes a K-major tile without a swizzle, in which 16 bytes of each of `rows` rows follow each
// other, and then the next 16 bytes of each.
BSK_DEVICE Descriptor describe_chunks(uint32_t address, uint32_t rows) {
  return {(address & 0x3ffff) >> 4 | rows << 16, 8};
}

// As Wgmma, over 64 bytes of K, of which `a` holds the 32 that were kept. The warpgroup's
// `metadata` say where those belong. Except in 8-bit types they cover two instructions, and HALF
// picks one.
template <int N> struct SparseWgmma;

// clang-format off
#define BSK_ACC96(kind, i) BSK_ACC64(kind, i), BSK_ACC32(kind, (i) + 64)
#define BSK_LIST96 BSK_LIST60 BSK_TEN(6) BSK_TEN(7) BSK_TEN(8) ",%90,%91,%92,%93,%94,%95"

#define BSK_SPARSE_IF(type_a, type_b, n, count, kind, k_and_types, flag, operands) \
  if constexpr (A == (type_a) && B == (type_b)) \
    asm volatile("{ .reg .pred accumulate; setp.ne.b32 accumulate, %" #flag ", 0;" \
                 "  wgmma.mma_async.sp.sync.aligned.m64n" #n k_and_types \
                 "  {" BSK_LIST##count "}, " operands "; }" \
                 : BSK_ACC##count(kind, 0) \
                 : "r"(static_cast<int>(accumulate)), "l"(a.bits()), "l"(b.bits()), "r"(metadata), \
                   "n"(HALF), "n"(static_cast<int>(B_MAJOR)))

#define BSK_SPARSE_TYPES(n, count, flag, operands, major) \
  BSK_SPARSE_IF(BSK_F16, BSK_F16, n, count, "+f", "k32.f32.f16.f16", flag, operands ", 1, 1, 0, " major); \
  BSK_SPARSE_IF(BSK_BF16, BSK_BF16, n, count, "+f", "k32.f32.bf16.bf16", flag, operands ", 1, 1, 0, " major); \
  BSK_SPARSE_IF(BSK_F32, BSK_F32, n, count, "+f", "k16.f32.tf32.tf32", flag, operands ", 1, 1"); \
  BSK_SPARSE_IF(BSK_I8, BSK_I8, n, count, "+r", "k64.s32.s8.s8", flag, operands); \
  BSK_SPARSE_IF(BSK_F8_E4M3, BSK_F8_E4M3, n, count, "+f", "k64.f32.e4m3.e4m3", flag, operands ", 1, 1"); \
  BSK_SPARSE_IF(BSK_F8_E4M3, BSK_F8_E5M2, n, count, "+f", "k64.f32.e4m3.e5m2", flag, operands ", 1, 1"); \
  BSK_SPARSE_IF(BSK_F8_E5M2, BSK_F8_E4M3, n, count, "+f", "k64.f32.e5m2.e4m3", flag, operands ", 1, 1"); \
  BSK_SPARSE_IF(BSK_F8_E5M2, BSK_F8_E5M2, n, count, "+f", "k64.f32.e5m2.e5m2", flag, operands ", 1, 1")

// i0 to i5 are the operand numbers that follow the sums'.
#define BSK_DEFINE_SPARSE_WGMMA(n, count, i0, i1, i2, i3, i4, i5) \
  template <> struct SparseWgmma<n> { \
    template <bsk_type A, bsk_type B, Major B_MAJOR, int HALF, class Acc> \
    static BSK_DEVICE void multiply(Acc *acc, Descriptor a, Descriptor b, uint32_t metadata, bool accumulate) { \
      BSK_SPARSE_TYPES(n, count, i0, "%" #i1 ", %" #i2 ", %" #i3 ", %" #i4 ", accumulate", "%" #i5); \
    } \
  };
// clang-format on

BSK_DEFINE_SPARSE_WGMMA(64, 32, 32, 33, 34, 35, 36, 37)
BSK_DEFINE_SPARSE_WGMMA(128, 64, 64, 65, 66, 67, 68, 69)
BSK_DEFINE_SPARSE_WGMMA(192, 96, 96, 97, 98, 99, 100, 101)
BSK_DEFINE_SPARSE_WGMMA(256, 128, 128, 129, 130, 131, 132, 133)

} // namespace bsk
