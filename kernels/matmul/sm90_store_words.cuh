// Storing a Hopper warp's sums as they are, or times alpha, in a dense output of i32 or f32.
//
// Stores from the registers would reach L2 in work items of 32 bytes, at a third of the speed. So
// each warp passes boxes through buffers of its own, from which TMA takes them. No warp waits for
// another.
#pragma once

#include "matmul/sm90_staging.cuh"

namespace bsk {

constexpr int WORD_BOX_BYTES = BSK_PATCH * BSK_WORD_BOX_COLS * 4;

// `acc` are rows of COLS columns, 64 apart from `corner` on.
template <int COLS, int BUFFERS, int ACC_REGS>
BSK_DEVICE void store_words(const bsk_sm90_product &arguments, const TileScheduler &scheduler,
                            Destination corner, uint32_t all_buffers,
                            const float (&acc)[ACC_REGS]) {
  constexpr int BOX_REGS = BSK_WORD_BOX_COLS / 2, ACROSS = COLS / BSK_WORD_BOX_COLS;
  const bsk_product &product = arguments.product;
  const bool row_major = product.out_is_row_major, exact = product.out.type == BSK_I32;
  const int warp = uniform(fresh_thread() / WARP), lane = fresh_lane();
  const int y = lane / 4, x = lane % 4 * 2;
  const Corner first = bsk_corner_in(&product.out, row_major, scheduler.batch(), scheduler.head(),
                                     0, corner.row + warp % 4 * BSK_PATCH, corner.col);
  const auto bits = [&](float sum) {
    return __float_as_uint(exact ? sum : sum * product.epilogue.alpha);
  };
#pragma unroll
  for (int box = 0; box < ACC_REGS / BOX_REGS; box++) {
    const uint32_t buffer = all_buffers + (warp * BUFFERS + box % BUFFERS) * WORD_BOX_BYTES;
    const float *values = acc + box * BOX_REGS;
    tma_store_wait_read<BUFFERS - 1>();
    __syncwarp();
    // Value i lies 8 * (i / 2 % 2) rows and 8 * (i / 4) + i % 2 columns from value 0. Columns that
    // are 8 apart differ by an XOR under a swizzle of rows, and by a sum under one of columns.
    if (row_major) {
      const uint32_t own = buffer + swizzle(128 * y + 4 * x, 128);
#pragma unroll
      for (int i = 0; i < BOX_REGS; i += 2)
        store_shared((own ^ i / 4 * 32) + i / 2 % 2 * 1024, bits(values[i]), bits(values[i + 1]));
    } else {
      const uint32_t own = buffer + swizzle(64 * x + 4 * y, 64);
#pragma unroll
      for (int i = 0; i < BOX_REGS; i++)
        store_shared((own ^ i / 2 % 2 * 32) + i / 4 * 512 + i % 2 * 64, bits(values[i]));
    }
    fence_async_proxy();
    __syncwarp();
    const int down = box / ACROSS * SUBTILE, across = box % ACROSS * BSK_WORD_BOX_COLS;
    Corner at = first;
    at.col += row_major ? across : down;
    at.row += row_major ? down : across;
    if (lane == 0) tma_store(arguments.out, at, buffer);
    tma_store_commit();
  }
}

} // namespace bsk
