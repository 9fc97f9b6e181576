// The warpgroup's tensor-core instruction on sm_90a, and the descriptors of its operands.
//
// ptxas closes a group of wgmmas at the end of every basic block. So put the fence and the commit
// inside a branch, or it adds an empty group that makes wgmma_wait<1> wait for everything.
#pragma once

#include <bsk/types.h>

#include "common/basics.cuh"

namespace bsk {

// Two words, so that moving on is one 32-bit addition.
struct Descriptor {
  uint32_t low, high;
  BSK_DEVICE Descriptor operator+(uint32_t bytes) const { return {low + (bytes >> 4), high}; }
  // For a K-major tile whose groups of eight rows are not adjacent.
  BSK_DEVICE Descriptor with_groups_apart(uint32_t bytes) const {
    return {low, (high & ~0x3fffu) | bytes >> 4};
  }
  BSK_DEVICE uint64_t bits() const { return static_cast<uint64_t>(high) << 32 | low; }
};

// Describes a tile as TMA leaves it: rows of `row_bytes` (32, 64 or 128) under the swizzle of that
// width, from an address aligned to eight rows. A wider tile is several such boxes, `box_bytes`
// apart, which matters only if it is MN-major.
//
// The next instruction's slice of K starts 32 bytes on in a K-major tile, and 16 rows on otherwise.
BSK_DEVICE Descriptor describe_tile(uint32_t address, uint32_t row_bytes, uint32_t box_bytes = 0) {
  const uint32_t swizzle_mode = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
  return {(address & 0x3ffff) >> 4 | (box_bytes >> 4) << 16,
          (8 * row_bytes) >> 4 | swizzle_mode << 30};
}

BSK_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
BSK_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> BSK_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Stops the compiler from moving uses of the accumulators across this point.
template <int COUNT> BSK_DEVICE void pin(float (&acc)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(acc[i])::"memory");
}
template <int COUNT> BSK_DEVICE void pin(int32_t (&acc)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) asm volatile("" : "+r"(acc[i])::"memory");
}

// acc (64 x N) = a (64 rows) * b (N columns) over 32 bytes of K, plus sums if `accumulate`.
// multiply takes f16 or bf16, with `a` in shared memory or in registers. multiply_k_major takes the
// types that cannot be transposed: TF32 (as BSK_F32), fp8, and i8 with integer sums.
//
// A thread holds N / 2 sums. Number i is at row 16 * warp + lane / 4 + 8 * (i / 2 % 2) and column
// 8 * (i / 4) + 2 * (lane % 4) + i % 2.
template <int N> struct Wgmma;

// clang-format off
#define BSK_ACC8(kind, i) kind(acc[i]), kind(acc[(i) + 1]), kind(acc[(i) + 2]), \
  kind(acc[(i) + 3]), kind(acc[(i) + 4]), kind(acc[(i) + 5]), kind(acc[(i) + 6]), kind(acc[(i) + 7])
#define BSK_ACC16(kind, i) BSK_ACC8(kind, i), BSK_ACC8(kind, (i) + 8)
#define BSK_ACC32(kind, i) BSK_ACC16(kind, i), BSK_ACC16(kind, (i) + 16)
#define BSK_ACC64(kind, i) BSK_ACC32(kind, i), BSK_ACC32(kind, (i) + 32)
#define BSK_ACC128(kind, i) BSK_ACC64(kind, i), BSK_ACC64(kind, (i) + 64)

#define BSK_TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define BSK_LIST8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define BSK_LIST16 BSK_LIST8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define BSK_LIST30 BSK_LIST8 ",%8,%9" BSK_TEN(1) BSK_TEN(2)
#define BSK_LIST32 BSK_LIST30 ",%30,%31"
#define BSK_LIST60 BSK_LIST30 BSK_TEN(3) BSK_TEN(4) BSK_TEN(5)
#define BSK_LIST64 BSK_LIST60 ",%60,%61,%62,%63"
#define BSK_LIST128 BSK_LIST60 BSK_TEN(6) BSK_TEN(7) BSK_TEN(8) BSK_TEN(9) BSK_TEN(10) BSK_TEN(11) \
  ",%120,%121,%122,%123,%124,%125,%126,%127"

// `count` sums of constraint `kind`; `flag` numbers the input that says whether to accumulate.
#define BSK_WGMMA(n, count, kind, k_and_types, flag, operands, ...) \
  asm volatile("{ .reg .pred accumulate; setp.ne.b32 accumulate, %" #flag ", 0;" \
               "  wgmma.mma_async.sync.aligned.m64n" #n k_and_types \
               "  {" BSK_LIST##count "}, " operands "; }" \
               : BSK_ACC##count(kind, 0) : "r"(static_cast<int>(accumulate)), __VA_ARGS__)

#define BSK_WGMMA_16_BIT(n, count, ...) \
  if constexpr (TYPE == BSK_F16) BSK_WGMMA(n, count, "+f", "k16.f32.f16.f16", __VA_ARGS__); \
  else BSK_WGMMA(n, count, "+f", "k16.f32.bf16.bf16", __VA_ARGS__)

#define BSK_WGMMA_IF(type_a, type_b, n, count, kind, k_and_types, flag, operands) \
  if constexpr (A == (type_a) && B == (type_b)) \
    BSK_WGMMA(n, count, kind, k_and_types, flag, operands, "l"(a.bits()), "l"(b.bits()))

#define BSK_WGMMA_K_MAJOR(n, count, flag, operands) \
  BSK_WGMMA_IF(BSK_I8, BSK_I8, n, count, "+r", "k32.s32.s8.s8", flag, operands); \
  BSK_WGMMA_IF(BSK_F32, BSK_F32, n, count, "+f", "k8.f32.tf32.tf32", flag, operands ", 1, 1"); \
  BSK_WGMMA_IF(BSK_F8_E4M3, BSK_F8_E4M3, n, count, "+f", "k32.f32.e4m3.e4m3", flag, operands ", 1, 1"); \
  BSK_WGMMA_IF(BSK_F8_E4M3, BSK_F8_E5M2, n, count, "+f", "k32.f32.e4m3.e5m2", flag, operands ", 1, 1"); \
  BSK_WGMMA_IF(BSK_F8_E5M2, BSK_F8_E4M3, n, count, "+f", "k32.f32.e5m2.e4m3", flag, operands ", 1, 1"); \
  BSK_WGMMA_IF(BSK_F8_E5M2, BSK_F8_E5M2, n, count, "+f", "k32.f32.e5m2.e5m2", flag, operands ", 1, 1")

// i0 to i6 are the operand numbers that follow the sums'.
#define BSK_DEFINE_WGMMA(n, count, i0, i1, i2, i3, i4, i5, i6) \
  template <> struct Wgmma<n> { \
    template <bsk_type TYPE, Major A, Major B> \
    static BSK_DEVICE void multiply(float *acc, Descriptor a, Descriptor b, bool accumulate = true) { \
      BSK_WGMMA_16_BIT(n, count, i0, "%" #i1 ", %" #i2 ", accumulate, 1, 1, %" #i3 ", %" #i4, \
                       "l"(a.bits()), "l"(b.bits()), "n"(static_cast<int>(A)), "n"(static_cast<int>(B))); \
    } \
    template <bsk_type TYPE, Major B> \
    static BSK_DEVICE void multiply(float *acc, const uint32_t *a, Descriptor b, bool accumulate = true) { \
      BSK_WGMMA_16_BIT(n, count, i0, \
                       "{%" #i1 ", %" #i2 ", %" #i3 ", %" #i4 "}, %" #i5 ", accumulate, 1, 1, %" #i6, \
                       "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits()), "n"(static_cast<int>(B))); \
    } \
    template <bsk_type A, bsk_type B, class Acc> \
    static BSK_DEVICE void multiply_k_major(Acc *acc, Descriptor a, Descriptor b, bool accumulate = true) { \
      BSK_WGMMA_K_MAJOR(n, count, i0, "%" #i1 ", %" #i2 ", accumulate"); \
    } \
  };
// clang-format on

BSK_DEFINE_WGMMA(16, 8, 8, 9, 10, 11, 12, 13, 14)
BSK_DEFINE_WGMMA(32, 16, 16, 17, 18, 19, 20, 21, 22)
BSK_DEFINE_WGMMA(64, 32, 32, 33, 34, 35, 36, 37, 38)
BSK_DEFINE_WGMMA(128, 64, 64, 65, 66, 67, 68, 69, 70)
BSK_DEFINE_WGMMA(256, 128, 128, 129, 130, 131, 132, 133, 134)

} // namespace bsk
