// The block scales of a step of a grouped tile, in shared memory.
#pragma once

#include "common/basics.cuh"
#include "host_device/grouped.h"

namespace bsk {

// One for each column, and then one for each strip. Within 16 columns, the four that a thread has
// sums of lie together.
template <int COLS, int STRIPS> struct StepScales {
  static constexpr int BYTES = 4 * (COLS + STRIPS);
  static_assert(BYTES % 16 == 0);
  uint32_t address;

  // Call these two for each column `x`. Without block scales, all are 1 for good.
  BSK_DEVICE void fill_with_ones(int x) const {
    store_shared(address + 4 * x, __float_as_uint(1));
    if (x < STRIPS) store_shared(address + 4 * (COLS + x), __float_as_uint(1));
  }

  // By cp.async. `source` is the column's or -1, and `strip_row` that of strip x.
  BSK_DEVICE void copy(const bsk_grouped_product &product, int group, int x, int source,
                       int strip_row, int k) const {
    copy_word(index_of(x), bsk_b_block_scale(&product, max(source, 0), k), source >= 0);
    if (x < STRIPS)
      copy_word(COLS + x, bsk_a_block_scale(&product, group, max(strip_row, 0), k), true);
  }

  BSK_DEVICE float of_strip(int strip) const {
    return __uint_as_float(load_shared(address + 4 * (COLS + strip)));
  }

  // Of column x + ahead. The two have no bit in common.
  BSK_DEVICE float of_column(int x, int ahead) const {
    return __uint_as_float(load_shared(address + 4 * index_of(x) + 4 * index_of(ahead)));
  }

  // The factors of a thread's columns in a patch of that strip.
  BSK_DEVICE float4 of_patch(int patch, float of_strip) const {
    float4 four;
    asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
                 : "r"(address + 64 * patch + lane_index() % 4 * 16)
                 : "memory");
    return {four.x * of_strip, four.y * of_strip, four.z * of_strip, four.w * of_strip};
  }

private:
  static BSK_DEVICE int index_of(int x) { return (x & ~14) | (x & 6) << 1 | (x & 8) >> 2; }

  BSK_DEVICE void copy_word(int index, const float *from, bool exists) const {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address + 4 * index),
                 "l"(from), "r"(exists ? 4 : 0)
                 : "memory");
  }
};

// For a thread's eight values of a patch.
BSK_DEVICE void add_scaled(float *acc, const float *sums, float4 of_patch) {
  const float factors[] = {of_patch.x, of_patch.y, of_patch.z, of_patch.w};
#pragma unroll
  for (int i = 0; i < 8; i++) acc[i] = fmaf(sums[i], factors[i / 4 * 2 + i % 2], acc[i]);
}

} // namespace bsk
