// Storing a Hopper warpgroup's sums, which are squares of 64 x 64 with p and q as in
// epilogue.cuh.
//
// A 16-bit output goes square by square through a buffer in shared memory, from which TMA takes it
// in boxes while the warpgroup moves on. Anything else is stored from the registers.
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/sm90_pipeline.cuh"

namespace bsk {

constexpr int SQUARE = 64, SQUARE_BYTES = SQUARE * SQUARE * 2, SQUARE_PATCHES = SQUARE / BSK_PATCH;
constexpr int SQUARE_REGS = SQUARE_PATCHES * PATCH_VALUES; // in one thread

// Where a sum belongs.
struct Destination {
  int row, col;
  int block; // the output's packed block, or 0 if it is dense; -1 if the sum has no place
};

// A Placement has box_p and box_q, the extents over which the sums lie together in the output, and
// at(square, p, q), which gives a Destination.
template <bool SWAPPED, int CONSUMERS, int BUFFERS, class Placement> class Results {
public:
  BSK_DEVICE Results(const bsk_sm90_product &arguments, const TileScheduler &scheduler,
                     Placement placement, uint32_t all_buffers)
      : arguments(arguments), product(arguments.product), scheduler(scheduler),
        placement(placement), all_buffers(all_buffers) {}

  template <int ACC_REGS> BSK_DEVICE void store(float (&acc)[ACC_REGS]) const {
    static_assert(ACC_REGS / SQUARE_REGS % BUFFERS == 0);
    if (!parts<ACC_REGS>().contribute(acc)) return;
    if (!staged() || !product.epilogue.plain) return store_finished(acc);
    if (product.epilogue.alpha != 1)
      for (float &sum : acc) sum *= product.epilogue.alpha;
    with_staging_form([&](auto form) { store_plain(form, acc); });
  }

private:
  const bsk_sm90_product &arguments;
  const bsk_product &product;
  const TileScheduler &scheduler;
  const Placement placement;
  const uint32_t all_buffers;
  const int consumer_warp = uniform(thread() / WARP);

  // With two consumers there are registers to keep the addresses in from tile to tile.
  static BSK_DEVICE uint32_t thread() { return CONSUMERS > 2 ? fresh_thread() : threadIdx.x; }

  BSK_DEVICE int warpgroup() const { return consumer_warp >> 2; }
  BSK_DEVICE int warp() const { return consumer_warp & 3; }

  template <int ACC_REGS> BSK_DEVICE Parts<ACC_REGS> parts() const {
    const int cluster = arguments.lists.cluster, rank = blockIdx.x & (cluster - 1);
    return {product, scheduler.item(), scheduler.slab(), rank * 4 * CONSUMERS + consumer_warp,
            cluster * 4 * CONSUMERS};
  }

  // The warps of a split tile finish in different CTAs, so they cannot cooperate.
  BSK_DEVICE bool staged() const {
    return arguments.staged && !is_split(product.split, scheduler.item());
  }

  BSK_DEVICE bool q_is_contiguous() const { return product.out_is_row_major != SWAPPED; }
  BSK_DEVICE uint32_t buffer(int square) const {
    return all_buffers + (warpgroup() * BUFFERS + square % BUFFERS) * SQUARE_BYTES;
  }

  // Where this lane's row of eight goes in a buffer, for the warp's patch at q. The boxes follow
  // each other, each swizzled over its own lines.
  BSK_DEVICE uint32_t staging_offset(int patch_q) const {
    const int lane = thread() & (WARP - 1), box_p = placement.box_p, box_q = placement.box_q;
    const int p = thread() % WARPGROUP / WARP * 16 + (q_is_contiguous() ? lane % 16 : lane & 8);
    const int q = patch_q + lane / 16 * 8 + (q_is_contiguous() ? 0 : lane % 8);
    const int in_p = p & (box_p - 1), in_q = q & (box_q - 1);
    const int box = (p - in_p) * SQUARE + (q - in_q) * box_p;
    return q_is_contiguous() ? swizzle(2 * (box + in_p * box_q + in_q), 2 * box_q)
                             : swizzle(2 * (box + in_q * box_p + in_p), 2 * box_p);
  }

  template <bsk_type TYPE, bool TRANSPOSE> struct StagingForm {
    static BSK_DEVICE void stage_patch(uint32_t address, const float *values) {
      uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; i++) pairs[i] = pack_pair<TYPE>(values[2 * i], values[2 * i + 1]);
      store_matrices<TRANSPOSE>(address, pairs);
    }
  };

  template <class Body> BSK_DEVICE void with_staging_form(Body body) const {
    if (product.out.type == BSK_F16)
      return q_is_contiguous() ? body(StagingForm<BSK_F16, false>{})
                               : body(StagingForm<BSK_F16, true>{});
    return q_is_contiguous() ? body(StagingForm<BSK_BF16, false>{})
                             : body(StagingForm<BSK_BF16, true>{});
  }

  // Warp s % 4 sends square s, a lane each box, so the warps work out their coordinates side by
  // side.
  struct Box {
    Corner corner;
    uint32_t source; // 0 if the lane has no box
  };

  BSK_DEVICE Box own_box(int square) const {
    const int along = (thread() & (WARP - 1)) * placement.box_q;
    const int p = along / SQUARE * placement.box_p, q = along % SQUARE;
    const Destination to = placement.at(square, p % SQUARE, q);
    const int inside = product.out.block - 1; // all ones if the output is dense
    return {corner_in(product.out, product.out_is_row_major, scheduler.batch(), scheduler.head(),
                      to.block, to.row & inside, to.col & inside),
            p < SQUARE && to.block >= 0 ? buffer(square) + 2 * along * placement.box_p : 0};
  }

  BSK_DEVICE void send(Box box) const {
    if (box.source) tma_store(arguments.out, box.corner, box.source);
    tma_store_commit();
    __syncwarp();
  }

  template <int ACC_REGS> BSK_DEVICE void await_buffer(int square) const {
    const int earlier = square - BUFFERS + (square < BUFFERS ? ACC_REGS / SQUARE_REGS : 0);
    if (warp() == (earlier & 3)) tma_store_wait_read<0>();
    sync_threads(1 + warpgroup(), WARPGROUP);
  }

  BSK_DEVICE void await_square() const {
    fence_async_proxy();
    sync_threads(1 + warpgroup(), WARPGROUP);
  }

  template <class Form, int ACC_REGS>
  BSK_DEVICE void store_plain(Form form, const float (&acc)[ACC_REGS]) const {
    const Box box = own_box(warp());
    uint32_t offsets[SQUARE_PATCHES];
#pragma unroll
    for (int i = 0; i < SQUARE_PATCHES; i++) offsets[i] = buffer(0) + staging_offset(i * BSK_PATCH);
#pragma unroll
    for (int square = 0; square < ACC_REGS / SQUARE_REGS; square++) {
      await_buffer<ACC_REGS>(square);
#pragma unroll
      for (int i = 0; i < SQUARE_PATCHES; i++)
        form.stage_patch(offsets[i] + square % BUFFERS * SQUARE_BYTES,
                         acc + (square * SQUARE_PATCHES + i) * PATCH_VALUES);
      await_square();
      if (warp() == square % 4) send(square < 4 ? box : own_box(square));
    }
  }

  BSK_DEVICE int64_t offset_of(Destination to) const {
    const bsk_view &out = product.out;
    const int inside = out.block - 1;
    return bsk_view_matrix(&out, scheduler.batch(), scheduler.head()) +
           static_cast<int64_t>(to.block) * (out.block * out.block) +
           (to.row & inside) * out.row_stride + (to.col & inside) * out.col_stride;
  }

  template <int ACC_REGS> BSK_DEVICE void store_finished(const float (&acc)[ACC_REGS]) const {
    for_each_patch(acc, [&](int i, PatchValues &values) {
      const int square = i / SQUARE_PATCHES, q = i % SQUARE_PATCHES * BSK_PATCH;
      if (!staged()) parts<ACC_REGS>().total(i, values);
      const Destination to = placement.at(square, 16 * warp(), q);
      if (to.block >= 0) {
        const Patch<SWAPPED> patch(product, to.row, to.col, offset_of(to));
        patch.finish(values);
        if (!staged()) patch.store(product.epilogue.out, values);
      }
      __syncwarp();
      if (!staged()) return;
      if (q == 0) await_buffer<ACC_REGS>(square);
      with_staging_form(
          [&](auto form) { form.stage_patch(buffer(square) + staging_offset(q), values); });
      if (q < SQUARE - BSK_PATCH) return;
      await_square();
      if (warp() == (square & 3)) send(own_box(square));
    });
  }
};

} // namespace bsk
