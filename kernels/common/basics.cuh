// What every kernel uses. Shared memory is addressed by 32-bit offsets, as PTX does it.
#pragma once

#include "host_device/kernel.h"

#define BSK_DEVICE __device__ __forceinline__

// Initialises a bsk_kernel. Put a template's instance in brackets.
#define BSK_KERNEL(entry, threads, shared_bytes)                                                   \
  {reinterpret_cast<const void *>(entry), (threads), (shared_bytes)}

namespace bsk {

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = ~0u;

// Which of a matrix operand's two dimensions is contiguous: the inner one of the product, or its
// own rows (of A) or columns (of B). The values are those of wgmma's transposition flags.
enum class Major { K = 0, MN = 1 };

BSK_DEVICE int lane_index() { return threadIdx.x % WARP; }

// Lane 0's value. It also tells ptxas that the result may live in a uniform register.
BSK_DEVICE uint32_t uniform(uint32_t value) { return __shfl_sync(ALL_LANES, value, 0); }

constexpr float LOG2_E = 1.44269504088896341f;

BSK_DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

BSK_DEVICE uint32_t shared_address(const void *pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

BSK_DEVICE uint32_t load_shared(uint32_t address) {
  uint32_t value;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
  return value;
}

BSK_DEVICE void store_shared(uint32_t address, uint32_t value) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

// At an address aligned to 8 bytes.
BSK_DEVICE void store_shared(uint32_t address, uint32_t first, uint32_t second) {
  asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(address), "r"(first), "r"(second)
               : "memory");
}

// A hint, so the address need not be valid.
BSK_DEVICE void prefetch(const void *global) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(global));
}

// Up to 1 KB, a sector for each lane.
BSK_DEVICE void prefetch_by_warp(const void *global, int bytes) {
  if (lane_index() * 32 < bytes) prefetch(static_cast<const char *>(global) + lane_index() * 32);
}

BSK_DEVICE void prefetch_to_l2(const void *global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Where the byte at `offset` goes in a tile with rows of `row_bytes` (32, 64 or 128), so that eight
// rows of 16 bytes fall into different banks. TMA and wgmma use the same pattern.
BSK_DEVICE uint32_t swizzle(uint32_t offset, uint32_t row_bytes) {
  return offset ^ ((offset >> 3) & (row_bytes - 16));
}

// Waits for `threads` threads at barrier `id` (1 to 15; __syncthreads takes 0).
BSK_DEVICE void sync_threads(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// Counts towards the same barrier without waiting.
BSK_DEVICE void arrive_threads(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

} // namespace bsk
