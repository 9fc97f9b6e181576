// Storing a Hopper warpgroup's sums, which are squares of 64 x 64 with p and q as in epilogue.cuh.
//
// A 16-bit output goes square by square through a buffer in shared memory, from which TMA takes it
// in boxes while the warpgroup moves on. Anything else is stored from the registers.
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/sm90_pipeline.cuh"

namespace bsk {

constexpr int SQUARE = 64, SQUARE_BYTES = SQUARE * SQUARE * 2, SQUARE_PATCHES = SQUARE / BSK_PATCH;

// Where a sum belongs.
struct Destination {
  int row, col;
  int block; // the output's packed block, or 0 if it is dense; -1 if the sum has no place
};

// A Placement has box_p and box_q, the extents over which the sums lie together in the output, and
// at(square, p, q), which gives a Destination.
template <bool SWAPPED, int CONSUMERS, int BUFFERS, class Placement> class Results {
public:
  BSK_DEVICE Results(const bsk_sm90_product &arguments, const Jobs &jobs, Placement placement,
                     uint32_t all_buffers)
      : arguments(arguments), product(arguments.product), jobs(jobs), placement(placement),
        all_buffers(all_buffers) {}

  template <int SUMS> BSK_DEVICE void store(const float (&sums)[SUMS]) const {
    static_assert(SUMS / (SQUARE_PATCHES * PATCH_VALUES) % BUFFERS == 0);
    if (!parts<SUMS>().contribute(sums)) return;
    if (!staged() || !product.epilogue.plain) return store_finished(sums);
    if (product.out.type == BSK_F16) return store_plain<BSK_F16>(sums);
    store_plain<BSK_BF16>(sums);
  }

private:
  const bsk_sm90_product &arguments;
  const bsk_product &product;
  const Jobs &jobs;
  const Placement placement;
  const uint32_t all_buffers;
  const int consumer_warp = uniform(fresh_thread() / WARP);

  BSK_DEVICE int warpgroup() const { return consumer_warp >> 2; }
  BSK_DEVICE int warp() const { return consumer_warp & 3; }

  template <int SUMS> BSK_DEVICE Parts<SUMS> parts() const {
    const int cluster = arguments.lists.cluster, rank = blockIdx.x & (cluster - 1);
    return {product, jobs.piece(), jobs.slab(), rank * 4 * CONSUMERS + consumer_warp,
            cluster * 4 * CONSUMERS};
  }

  // The warps of a split tile finish in different thread blocks, so they cannot cooperate.
  BSK_DEVICE bool staged() const {
    return arguments.staged && !is_split(product.split, jobs.piece());
  }

  BSK_DEVICE bool q_is_contiguous() const { return product.out_is_row_major != SWAPPED; }
  BSK_DEVICE uint32_t buffer(int square) const {
    return all_buffers + (warpgroup() * BUFFERS + square % BUFFERS) * SQUARE_BYTES;
  }

  // Where this lane's row of eight goes in a buffer, for the warp's patch at q. The boxes follow
  // each other, each swizzled over its own lines.
  BSK_DEVICE uint32_t staging_offset(int patch_q) const {
    const int lane = fresh_lane(), box_p = placement.box_p, box_q = placement.box_q;
    const int p = 16 * warp() + (q_is_contiguous() ? lane % 16 : lane & 8);
    const int q = patch_q + lane / 16 * 8 + (q_is_contiguous() ? 0 : lane % 8);
    const int in_p = p & (box_p - 1), in_q = q & (box_q - 1);
    const int box = (p - in_p) * SQUARE + (q - in_q) * box_p;
    return q_is_contiguous() ? swizzle(2 * (box + in_p * box_q + in_q), 2 * box_q)
                             : swizzle(2 * (box + in_q * box_p + in_p), 2 * box_p);
  }

  template <bsk_type TYPE>
  BSK_DEVICE void stage_patch(uint32_t address, const float *values, float factor) const {
    uint32_t pairs[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
      pairs[i] = pack_pair<TYPE>(values[2 * i] * factor, values[2 * i + 1] * factor);
    if (q_is_contiguous())
      store_matrices<false>(address, pairs);
    else
      store_matrices<true>(address, pairs);
  }

  BSK_DEVICE void await_buffer() const {
    if (warp() == 0) tma_store_wait_read<BUFFERS - 1>();
    sync_threads(1 + warpgroup(), WARPGROUP);
  }

  // Each of the first warp's lanes sends one box.
  BSK_DEVICE void send(int square) const {
    fence_async_proxy();
    sync_threads(1 + warpgroup(), WARPGROUP);
    if (warp() != 0) return;
    const int along = fresh_lane() * placement.box_q;
    const int p = along / SQUARE * placement.box_p, q = along % SQUARE;
    if (p < SQUARE) {
      const Destination to = placement.at(square, p, q);
      const int inside = product.out.block - 1; // all ones if the output is dense
      if (to.block >= 0)
        tma_store(arguments.out,
                  corner_in(product.out, product.out_is_row_major, jobs.batch(), jobs.head(),
                            to.block, to.row & inside, to.col & inside),
                  buffer(square) + 2 * along * placement.box_p);
    }
    tma_store_commit();
    __syncwarp();
  }

  template <bsk_type TYPE, int SUMS> BSK_DEVICE void store_plain(const float (&sums)[SUMS]) const {
    uint32_t offsets[SQUARE_PATCHES];
#pragma unroll
    for (int i = 0; i < SQUARE_PATCHES; i++) offsets[i] = buffer(0) + staging_offset(i * BSK_PATCH);
#pragma unroll
    for (int square = 0; square < SUMS / (SQUARE_PATCHES * PATCH_VALUES); square++) {
      await_buffer();
#pragma unroll
      for (int i = 0; i < SQUARE_PATCHES; i++)
        stage_patch<TYPE>(offsets[i] + square % BUFFERS * SQUARE_BYTES,
                          sums + (square * SQUARE_PATCHES + i) * PATCH_VALUES,
                          product.epilogue.alpha);
      send(square);
    }
  }

  BSK_DEVICE int64_t offset_of(Destination to) const {
    const bsk_view &out = product.out;
    const int inside = out.block - 1;
    return bsk_view_matrix(&out, jobs.batch(), jobs.head()) +
           static_cast<int64_t>(to.block) * (out.block * out.block) +
           (to.row & inside) * out.row_stride + (to.col & inside) * out.col_stride;
  }

  template <int SUMS> BSK_DEVICE void store_finished(const float (&sums)[SUMS]) const {
    const bool staged = this->staged();
    for_each_patch(sums, [&](int i, PatchValues &values) {
      const int square = i / SQUARE_PATCHES, q = i % SQUARE_PATCHES * BSK_PATCH;
      if (!staged) parts<SUMS>().total(i, values);
      const Destination to = placement.at(square, 16 * warp(), q);
      if (to.block >= 0) {
        const Patch<SWAPPED> patch(product, to.row, to.col, offset_of(to));
        patch.finish(values);
        if (!staged) patch.store(product.epilogue.out, values);
      }
      __syncwarp();
      if (!staged) return;
      if (q == 0) await_buffer();
      if (product.out.type == BSK_F16)
        stage_patch<BSK_F16>(buffer(square) + staging_offset(q), values, 1);
      else
        stage_patch<BSK_BF16>(buffer(square) + staging_offset(q), values, 1);
      if (q == SQUARE - BSK_PATCH) send(square);
    });
  }
};

} // namespace bsk
