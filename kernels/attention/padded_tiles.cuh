// Tokens of any type and size in shared memory, and their products with mma.sync.
//
// An f32 is the sum of two TF32 values, but for its last bit. So three TF32 products give an f32
// one: the fourth, of the two small parts, is below its rounding. Tensor cores truncate their sums,
// which over a long one adds up, so each three start from zero and are then added as floats.
#pragma once

#include "attention/score_terms.cuh"
#include "common/ampere.cuh"

namespace bsk {

// Each row is a chunk longer than its tokens, so that eight neighbours fall into different banks.
// Every eighth row starts SKEW bytes later still.
template <int ROWS, int ROW_BYTES, int SKEW = 0> struct alignas(16) PaddedTile {
  static constexpr int WARPS = 4, WARP_ROWS = ROWS / WARPS;
  static_assert(WARP_ROWS == 8 || WARP_ROWS == BSK_STRIP);

  static constexpr __host__ __device__ int offset(int row) {
    return row * (ROW_BYTES + BSK_CHUNK_BYTES) + row / 8 * SKEW;
  }

  uint8_t bytes[offset(ROWS)];

  BSK_DEVICE uint32_t address(int row) const { return shared_address(bytes) + offset(row); }

  static BSK_DEVICE int first_of_warp() { return threadIdx.x / WARP * WARP_ROWS; }

  // Each warp copies its own rows: `count` tokens, `pitch` bytes apart, of `token_bytes` each. A
  // row has 2^shift lanes, four or more, and what else they cover becomes zeros.
  BSK_DEVICE void copy(const char *first, int64_t pitch, int count, int token_bytes, int shift) {
    const int row = lane_index() >> shift, rows_at_once = WARP >> shift;
    const int byte = (lane_index() - (row << shift)) * BSK_CHUNK_BYTES;
    const int rows_left = byte < token_bytes ? count - row : 0;
    const char *source = first + row * pitch + byte;
    uint32_t target = address(first_of_warp()) + row * offset(1) + byte;
#pragma unroll
    for (int turn = 0; turn < 8 * ROW_BYTES / (WARP * BSK_CHUNK_BYTES); turn++) {
      const int i = turn * rows_at_once;
      if (i >= 8) break;
#pragma unroll
      for (int eight = 0; eight < WARP_ROWS; eight += 8)
        copy_async(target + offset(eight), source + eight * pitch,
                   i + eight < rows_left ? BSK_CHUNK_BYTES : 0);
      source += rows_at_once * pitch, target += rows_at_once * offset(1);
    }
  }

  // This lane's address for loading its warp's strip as the left operand.
  BSK_DEVICE uint32_t strip() const {
    return address(threadIdx.x / WARP * BSK_STRIP + lane_index() % 16) + lane_index() / 16 * 16;
  }
};

BSK_DEVICE uint32_t round_to_tf32(uint32_t bits) {
  uint32_t rounded;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
#endif
  return rounded;
}

enum class Product { F16, BF16, TF32, F32 };

// A thread's share of an operand, ready for the tensor cores.
template <Product KIND, int COUNT> struct Fragment {
  uint32_t large[COUNT], small[COUNT];

  BSK_DEVICE explicit Fragment(const uint32_t (&bits)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      large[i] = KIND >= Product::TF32 ? round_to_tf32(bits[i]) : bits[i];
      small[i] = __float_as_uint(__uint_as_float(bits[i]) - __uint_as_float(large[i]));
    }
  }
};

// acc += a * b. With SWAPPED, the bits are those of the transposed product.
template <bool SWAPPED, Product KIND>
BSK_DEVICE void add_product(float *acc, const Fragment<KIND, 4> &a, const Fragment<KIND, 2> &b) {
  if constexpr (KIND == Product::F32) {
    float sums[4] = {};
    if (SWAPPED) mma<BSK_F32>(sums, a.large, b.small[0], b.small[1]);
    mma<BSK_F32>(sums, a.small, b.large[0], b.large[1]);
    if (!SWAPPED) mma<BSK_F32>(sums, a.large, b.small[0], b.small[1]);
    mma<BSK_F32>(sums, a.large, b.large[0], b.large[1]);
#pragma unroll
    for (int i = 0; i < 4; i++) acc[i] += sums[i];
  } else {
    constexpr bsk_type TYPE = KIND == Product::F16    ? BSK_F16
                              : KIND == Product::BF16 ? BSK_BF16
                                                      : BSK_F32;
    mma<TYPE>(acc, a.large, b.large[0], b.large[1]);
  }
}

// S += strip * columns^T, over `bytes` of each token. columns(i) is this lane's address for the
// columns of sums 8 i to 8 i + 7: the first four sums' two chunks, and then the others'.
template <Product KIND, bool SWAPPED = false, int COUNT, class Columns>
BSK_DEVICE void add_dots(float (&S)[COUNT], uint32_t strip, Columns columns, int bytes) {
  constexpr int AT_ONCE = KIND == Product::F32 ? 1 : 2; // for loads ahead of the products
  const int rounds = (bytes + 32 * AT_ONCE - 1) / (32 * AT_ONCE);
#pragma unroll 1
  for (int round = 0; round < rounds; round++)
#pragma unroll
    for (int step = 0; step < AT_ONCE; step++) {
      const int byte = 32 * (AT_ONCE * round + step);
      uint32_t left[4], right[COUNT / 8][4];
      load_matrices<false>(left, strip + byte);
#pragma unroll
      for (int i = 0; i < COUNT / 8; i++) load_matrices<false>(right[i], columns(i) + byte);
      const Fragment<KIND, 4> a(left);
#pragma unroll
      for (int i = 0; i < COUNT / 4; i++)
        add_product<SWAPPED>(
            S + 4 * i, a,
            Fragment<KIND, 2>({right[i / 2][i % 2 * 2], right[i / 2][i % 2 * 2 + 1]}));
    }
}

} // namespace bsk
