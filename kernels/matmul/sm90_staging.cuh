// Passing a warpgroup's 16-bit results through shared memory, from which TMA stores them while the
// warpgroup moves on.
//
// The accumulators are subtiles of 64 x 64, and y and x count down and across one as in
// epilogue.cuh. A subtile fills one buffer. The buffer is cut into the boxes that TMA moves, each
// swizzled over its own lines, and each may go to another place in the output:
//
//             x: 0    16   32   48
//     warp 0    [    |    |    |    ]    a patch is 16 x 16
//     warp 1    [ box 0   | box 1   ]    here with boxes of 32 x 32
//     warp 2    [---------+---------]
//     warp 3    [ box 2   | box 3   ]
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/tile_scheduler.cuh"

namespace bsk {

constexpr int SUBTILE = 64, SUBTILE_BYTES = SUBTILE * SUBTILE * 2;
constexpr int SUBTILE_PATCHES = SUBTILE / BSK_PATCH, SUBTILE_REGS = SUBTILE_PATCHES * PATCH_VALUES;

// Where an accumulator belongs.
struct Destination {
  int row, col;
  int block; // the output's packed block, or 0 if it is dense; -1 if it has no place
};

// A kernel describes its tile by a Placement, which has:
//   SWAPPED, CONSUMERS, BUFFERS   as its Shape has them, the last for each consumer;
//   box_y, box_x                  the extents of a box;
//   at(subtile, y, x)             which gives a Destination.
template <class Placement, int SUBTILES> class Staging {
public:
  static constexpr int BUFFERS = Placement::BUFFERS;
  static_assert(SUBTILES % BUFFERS == 0, "every tile must start at the first buffer");

  const bsk_sm90_product &arguments;
  const TileScheduler &scheduler;
  const Placement placement;
  const uint32_t all_buffers;
  const int consumer_warp = uniform(thread() / WARP);

  BSK_DEVICE int warp() const { return consumer_warp & 3; }

  // Sends a whole tile.
  BSK_DEVICE void put_all(const float (&acc)[SUBTILES * SUBTILE_REGS]) const {
    with_writer([&](auto write_patch) {
      const Box box = own_box(warp());
      uint32_t addresses[SUBTILE_PATCHES];
#pragma unroll
      for (int i = 0; i < SUBTILE_PATCHES; i++)
        addresses[i] = buffer(0) + lane_offset(i * BSK_PATCH);
#pragma unroll
      for (int subtile = 0; subtile < SUBTILES; subtile++) {
        await_empty(subtile);
#pragma unroll
        for (int i = 0; i < SUBTILE_PATCHES; i++)
          write_patch(addresses[i] + subtile % BUFFERS * SUBTILE_BYTES,
                      acc + subtile * SUBTILE_REGS + i * PATCH_VALUES);
        await_full();
        if (warp() == subtile % 4) send(subtile < 4 ? box : own_box(subtile));
      }
    });
  }

  // Or each of its patches in turn.
  BSK_DEVICE void put_patch(int subtile, int x, const PatchValues &values) const {
    if (x == 0) await_empty(subtile);
    with_writer([&](auto write_patch) { write_patch(buffer(subtile) + lane_offset(x), values); });
    if (x < SUBTILE - BSK_PATCH) return;
    await_full();
    if (warp() == (subtile & 3)) send(own_box(subtile));
  }

private:
  // With two consumers there are registers to keep the addresses in from tile to tile.
  static BSK_DEVICE uint32_t thread() {
    return Placement::CONSUMERS > 2 ? fresh_thread() : threadIdx.x;
  }

  BSK_DEVICE int warpgroup() const { return consumer_warp >> 2; }
  BSK_DEVICE bool x_is_contiguous() const {
    return arguments.product.out_is_row_major != Placement::SWAPPED;
  }
  BSK_DEVICE uint32_t buffer(int subtile) const {
    return all_buffers + (warpgroup() * BUFFERS + subtile % BUFFERS) * SUBTILE_BYTES;
  }

  // Where in a buffer this lane's line of eight values goes, for the warp's patch at `patch_x`.
  BSK_DEVICE uint32_t lane_offset(int patch_x) const {
    const int lane = thread() & (WARP - 1), box_y = placement.box_y, box_x = placement.box_x;
    const int y = thread() % WARPGROUP / WARP * 16 + (x_is_contiguous() ? lane % 16 : lane & 8);
    const int x = patch_x + lane / 16 * 8 + (x_is_contiguous() ? 0 : lane % 8);
    const int in_y = y & (box_y - 1), in_x = x & (box_x - 1);
    const int box = (y - in_y) * SUBTILE + (x - in_x) * box_y;
    return x_is_contiguous() ? swizzle(2 * (box + in_y * box_x + in_x), 2 * box_x)
                             : swizzle(2 * (box + in_x * box_y + in_y), 2 * box_y);
  }

  template <bsk_type TYPE, bool TRANSPOSE> struct PatchWriter {
    BSK_DEVICE void operator()(uint32_t address, const float *values) const {
      uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; i++) pairs[i] = pack_pair<TYPE>(values[2 * i], values[2 * i + 1]);
      store_matrices<TRANSPOSE>(address, pairs);
    }
  };

  template <class Body> BSK_DEVICE void with_writer(Body body) const {
    if (arguments.product.out.type == BSK_F16)
      return x_is_contiguous() ? body(PatchWriter<BSK_F16, false>{})
                               : body(PatchWriter<BSK_F16, true>{});
    return x_is_contiguous() ? body(PatchWriter<BSK_BF16, false>{})
                             : body(PatchWriter<BSK_BF16, true>{});
  }

  // Warp s % 4 sends subtile s, a lane each box, so the warps work out their corners side by side.
  struct Box {
    Corner corner;
    uint32_t source; // 0 if the lane has no box
  };

  BSK_DEVICE Box own_box(int subtile) const {
    const bsk_view &out = arguments.product.out;
    const int along = (thread() & (WARP - 1)) * placement.box_x;
    const int y = along / SUBTILE * placement.box_y, x = along % SUBTILE;
    const Destination to = placement.at(subtile, y % SUBTILE, x);
    return {bsk_corner_in(&out, arguments.product.out_is_row_major, scheduler.batch(),
                          scheduler.head(), to.block, bsk_row_in_block(&out, to.row),
                          bsk_col_in_block(&out, to.col)),
            y < SUBTILE && to.block >= 0 ? buffer(subtile) + 2 * along * placement.box_y : 0};
  }

  BSK_DEVICE void send(Box box) const {
    if (box.source) tma_store(arguments.out, box.corner, box.source);
    tma_store_commit();
    __syncwarp();
  }

  // Only the warp that sent a buffer last can tell when TMA has read it.
  BSK_DEVICE void await_empty(int subtile) const {
    const int earlier = subtile - BUFFERS + (subtile < BUFFERS ? SUBTILES : 0);
    if (warp() == (earlier & 3)) tma_store_wait_read<0>();
    sync_threads(1 + warpgroup(), WARPGROUP);
  }

  BSK_DEVICE void await_full() const {
    fence_async_proxy();
    sync_threads(1 + warpgroup(), WARPGROUP);
  }
};

} // namespace bsk
