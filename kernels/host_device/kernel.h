// What the host knows of a kernel. Headers in this folder are both C and CUDA C++.
#pragma once

#include <bsk/base.h>
#include <stdalign.h>
#include <stdbool.h>

#ifdef __CUDACC__
#define BSK_INLINE static __host__ __device__ __forceinline__
#define BSK_CONSTANT_FUNCTION BSK_INLINE constexpr
#define BSK_CONSTANT inline constexpr
#else
#define BSK_INLINE static inline
#define BSK_CONSTANT_FUNCTION static inline
#define BSK_CONSTANT static const
#endif

#ifdef __CUDA_ARCH__
#define BSK_UNROLL _Pragma("unroll")
#else
#define BSK_UNROLL
#endif

// The most that a thread moves at once.
enum { BSK_CHUNK_BYTES = 16 };

// Of a power of two.
BSK_INLINE int bsk_log2(int32_t power) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(power);
#else
  return __builtin_ctz(power);
#endif
}

BSK_INLINE int bsk_count_bits(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

BSK_INLINE int bsk_count_bits64(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __popcll(bits);
#else
  return __builtin_popcountll(bits);
#endif
}

// There must be one.
BSK_INLINE int bsk_lowest_bit64(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __ffsll(bits) - 1;
#else
  return __builtin_ctzll(bits);
#endif
}

// A kernel takes one struct by value.
typedef struct bsk_kernel {
  const void *entry;
  int32_t threads;
  int32_t shared_bytes; // dynamic shared memory
} bsk_kernel;

// A kernel's address, or NULL in a build without it. The host's tables are thus the same in every
// build, and can be tested without nvcc.
#if BSK_WITH_CUDA
#define BSK_PORTABLE_KERNEL(kernel) (&(kernel))
#else
#define BSK_PORTABLE_KERNEL(kernel) NULL
#endif
#if BSK_WITH_SM90
#define BSK_SM90_KERNEL(kernel) (&(kernel))
#else
#define BSK_SM90_KERNEL(kernel) NULL
#endif

// A CUtensorMap. The kernel's argument that holds one must be __grid_constant__.
typedef struct bsk_tensor_map {
  alignas(128) uint64_t opaque[16];
} bsk_tensor_map;

// A box's first element in a tensor map of rank 4.
typedef struct bsk_corner {
  int32_t col, row, head, batch;
} bsk_corner;
