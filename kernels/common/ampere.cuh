// PTX from sm_80 on: asynchronous copies, and the warp's tensor-core instructions.
#pragma once

#include <bsk/types.h>

#include "common/basics.cuh"

namespace bsk {

// Fills 16 bytes of shared memory: the first `bytes` from `source`, the rest with zeros.
BSK_DEVICE void copy_async(uint32_t target, const void *source, int bytes = 16) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
               "r"(bytes)
               : "memory");
}

// How L2 treats what a copy reads.
struct CachePolicy {
  uint64_t bits;
};

// Data that is read once should give way to itself, not push other data out.
BSK_DEVICE CachePolicy cache_policy(bool read_once) {
  CachePolicy policy;
  if (read_once)
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy.bits));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy.bits));
  return policy;
}

// ptxas 13.0 can emit an illegal instruction for a copy with a policy, and does so for sm_120. The
// policy is only a hint, so it is kept for sm_90 alone, where the tests have run that code.
BSK_DEVICE void copy_async(uint32_t target, const void *source, int bytes,
                           [[maybe_unused]] CachePolicy policy) {
#if __CUDA_ARCH__ == 900
  asm volatile(
      "cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %3;" ::"r"(target),
      "l"(source), "r"(bytes), "l"(policy.bits)
      : "memory");
#else
  copy_async(target, source, bytes);
#endif
}

BSK_DEVICE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> BSK_DEVICE void copy_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four 8 x 8 matrices of 16-bit elements. Lane i gives the address of row i % 8 of matrix i / 8.
template <bool TRANSPOSE> BSK_DEVICE void load_matrices(uint32_t (&to)[4], uint32_t address) {
  if constexpr (TRANSPOSE)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

#define BSK_MMA(shape_and_types, kind)                                                             \
  asm volatile("mma.sync.aligned." shape_and_types                                                 \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                  \
               : kind(acc[0]), kind(acc[1]), kind(acc[2]), kind(acc[3])                            \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// acc (16 x 8) += a (16 rows) * b (8 columns), over 32 bytes of K. BSK_F32 means TF32, and i8's
// sums are integers.
template <bsk_type TYPE, class Acc>
BSK_DEVICE void mma(Acc *acc, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if constexpr (TYPE == BSK_F16) BSK_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  if constexpr (TYPE == BSK_BF16) BSK_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  if constexpr (TYPE == BSK_F32) BSK_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  if constexpr (TYPE == BSK_I8) BSK_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

#define BSK_SPARSE_MMA(shape_and_types, kind)                                                      \
  asm volatile(                                                                                    \
      "mma.sp::ordered_metadata.sync.aligned." shape_and_types                                     \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, %13;"       \
      : kind(acc[0]), kind(acc[1]), kind(acc[2]), kind(acc[3])                                     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]),    \
        "r"(metadata), "n"(HALF))

// The same over 64 bytes of K, of which `a` holds the 32 that 2:4 kept. The warp's `metadata` say
// where those belong. Except in i8 they cover two instructions, and HALF picks one.
template <bsk_type TYPE, int HALF, class Acc>
BSK_DEVICE void sparse_mma(Acc *acc, const uint32_t (&a)[4], const uint32_t (&b)[4],
                           uint32_t metadata) {
  if constexpr (TYPE == BSK_F16) BSK_SPARSE_MMA("m16n8k32.row.col.f32.f16.f16.f32", "+f");
  if constexpr (TYPE == BSK_BF16) BSK_SPARSE_MMA("m16n8k32.row.col.f32.bf16.bf16.f32", "+f");
  if constexpr (TYPE == BSK_F32) BSK_SPARSE_MMA("m16n8k16.row.col.f32.tf32.tf32.f32", "+f");
  if constexpr (TYPE == BSK_I8) BSK_SPARSE_MMA("m16n8k64.row.col.s32.s8.s8.s32", "+r");
}

} // namespace bsk
