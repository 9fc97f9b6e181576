// Passing a warpgroup's results through shared memory, from which TMA stores them while the
// warpgroup moves on. An operand that is laid out like the output comes in by the same way.
//
// The accumulators are subtiles of 64 x 64, and y and x count down and across one as in
// epilogue.cuh. A buffer holds one portion: a subtile of 16-bit elements, or its left or right half
// of 32-bit ones. It is cut into the boxes that TMA moves, each swizzled over its own lines, and
// each may go to another place in the output:
//
//             x: 0    16   32   48
//     warp 0    [    |    |    |    ]    a patch is 16 x 16
//     warp 1    [ box 0   | box 1   ]    here with boxes of 32 x 32
//     warp 2    [---------+---------]
//     warp 3    [ box 2   | box 3   ]
#pragma once

#include "common/ampere.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/tile_scheduler.cuh"

namespace bsk {

constexpr int SUBTILE = 64, BUFFER_BYTES = SUBTILE * SUBTILE * 2;
constexpr int SUBTILE_PATCHES = SUBTILE / BSK_PATCH, SUBTILE_REGS = SUBTILE_PATCHES * PATCH_VALUES;
using SubtileValues = float[SUBTILE_REGS];

// Where an accumulator belongs.
struct Destination {
  int row, col;
  int block; // the output's packed block, or 0 if it is dense; -1 if it has no place
};

BSK_DEVICE void tma_prefetch(const bsk_tensor_map &map, Corner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map),
               "r"(at.col), "r"(at.row), "r"(at.head), "r"(at.batch)
               : "memory");
}

// A kernel describes its tile by a Placement, which has:
//   SWAPPED, CONSUMERS, BUFFERS   as its Shape has them, the last for each consumer;
//   SUBTILES, ACROSS              a consumer's subtiles, and how many of them lie along x;
//   MAY_BE_SPARSE                 whether the output may have blocks;
//   box_y, box_x                  the extents of a box of 16-bit elements;
//   at(subtile, y, x)             which gives a Destination.
//
// A Staging serves one tile.
template <class Placement> class Staging {
public:
  static constexpr int BUFFERS = Placement::BUFFERS, SUBTILES = Placement::SUBTILES;
  static constexpr bool SHORT_OF_REGISTERS = Placement::CONSUMERS * SUBTILES >= 12; // 3/4 hold sums
  static_assert(SUBTILES % BUFFERS == 0 && BUFFERS <= 2,
                "every tile must start at the first buffer");
  static_assert(SUBTILES <= 8, "a warp has lanes for the boxes of two subtiles");

  const bsk_sm90_product &arguments;
  const TileScheduler &scheduler;
  const Placement placement;
  const uint32_t all_buffers;
  const int consumer_warp = uniform(thread() / WARP);

  // Warp s % 4 moves subtile s, a lane each box. So all boxes of a tile are worked out at once.
  struct Box {
    Corner corner;
    uint32_t offset; // in the buffer
    int portion;     // counted through the tile; -1 if the lane has no box
  };

  // A thread's values in a buffer: value i of a portion lies at `first` XOR the steps of i's bits.
  // For 16-bit elements i counts patches, and the place is that of the lane's line of eight.
  struct Places {
    uint32_t first, steps[4];
    BSK_DEVICE uint32_t operator[](int i) const {
      uint32_t offset = first;
#pragma unroll
      for (int bit = 3; bit >= 0; bit--) offset ^= i >> bit & 1 ? steps[bit] : 0;
      return offset;
    }
  };

  BSK_DEVICE int warp() const { return consumer_warp & 3; }
  BSK_DEVICE int warpgroup() const { return consumer_warp >> 2; }
  BSK_DEVICE void sync_warpgroup() const { sync_threads(1 + warpgroup(), WARPGROUP); }

  BSK_DEVICE bool has_words() const { return arguments.store_path == BSK_STORE_32_BIT_BOXES; }
  BSK_DEVICE int portions() const { return SUBTILES << has_words(); }
  BSK_DEVICE uint32_t buffer(int portion) const {
    return all_buffers + (warpgroup() * BUFFERS + (portion & (BUFFERS - 1))) * BUFFER_BYTES;
  }
  BSK_DEVICE Box own_box() const { return own_box(boxing(has_words())); }
  BSK_DEVICE Places own_places() const { return has_words() ? word_places() : line_places(); }

  // Until TMA has read all that the warpgroup sent.
  BSK_DEVICE void await_buffers() const {
    tma_store_wait_read<0>();
    sync_warpgroup();
  }

  // ---- Sending results ----

  // A whole tile of 16-bit elements.
  BSK_DEVICE void put_all(const float (&acc)[SUBTILES * SUBTILE_REGS]) const {
    with_writer([&](auto write_patch) {
      const Box box = own_box(boxing(false));
      const Places places = line_places();
#pragma unroll
      for (int subtile = 0; subtile < SUBTILES; subtile++) {
        // Only the warp that sent a buffer last can tell when TMA has read it.
        if (warp() == (subtile + SUBTILES - BUFFERS) % SUBTILES % 4) tma_store_wait_read<0>();
        sync_warpgroup();
#pragma unroll
        for (int i = 0; i < SUBTILE_PATCHES; i++)
          write_patch(buffer(0) + places[i] + subtile % BUFFERS * BUFFER_BYTES,
                      acc + subtile * SUBTILE_REGS + i * PATCH_VALUES);
        hand_over();
        if (warp() == subtile % 4) send(arguments.out, box, subtile, buffer(subtile));
      }
    });
  }

  // One subtile, to the array that `map` describes. `sent` counts the tile's portions so far. Every
  // warp commits a group for each, if only an empty one, so that all can tell when a buffer is
  // free. Between this and put_all, a thread must wait for all that it has sent.
  BSK_DEVICE void put(const bsk_tensor_map &map, Box box, Places places, int subtile,
                      const SubtileValues &values, int &sent) const {
    const auto pass_on = [&](int portion, auto write) {
      const uint32_t to = buffer(sent++);
      tma_store_wait_read<BUFFERS - 1>();
      sync_warpgroup();
      write(to);
      hand_over();
      send(map, box, portion, to);
    };
    if (has_words()) {
#pragma unroll
      for (int half = 0; half < 2; half++)
        pass_on(2 * subtile + half, [&](uint32_t to) {
          if (SHORT_OF_REGISTERS) places = word_places(); // or all addresses would be kept
#pragma unroll
          for (int i = 0; i < HALF_REGS; i++)
            store_shared(to + places[i], __float_as_uint(values[half * HALF_REGS + i]));
        });
    } else {
      pass_on(subtile, [&](uint32_t to) {
        with_writer([&](auto write_patch) {
#pragma unroll
          for (int i = 0; i < SUBTILE_PATCHES; i++)
            write_patch(to + places[i], values + i * PATCH_VALUES);
        });
      });
    }
  }

  // ---- Bringing in `arguments.operand` ----

  // Starts a portion on its way to its buffer, which must be free.
  BSK_DEVICE void fetch(Box box, int portion, Barrier landed) const {
    if (warp() != (portion >> has_words() & 3)) return;
    const Boxing shape = boxing(has_words());
    const int boxes = __popc(__ballot_sync(ALL_LANES, box.portion == portion));
    if (lane_index() == 0) landed.arrive_expecting(boxes * shape.y * shape.x * shape.size);
    if (box.portion == portion)
      tma_load(buffer(portion) + box.offset, arguments.operand, box.corner, landed);
    __syncwarp();
  }

  // One of a tile's patches, from its portion, which has landed at `from`.
  BSK_DEVICE void get(uint32_t from, Places places, int patch, float *values) const {
    const uint32_t odd = patch & 1 ? ~0u : 0;
    if (has_words()) {
      places.first ^= odd & places.steps[3];
#pragma unroll
      for (int i = 0; i < PATCH_VALUES; i++)
        values[i] = __uint_as_float(load_shared(from + places[i]));
    } else {
      places.first ^= (odd & places.steps[0]) ^ (patch & 2 ? places.steps[1] : 0);
      read_pairs(from + places.first, values);
    }
  }

  // After this, TMA may read what the warpgroup has written, and overwrite what it has read.
  BSK_DEVICE void hand_over() const {
    fence_async_proxy();
    sync_warpgroup();
  }

private:
  static constexpr int HALF_REGS = SUBTILE_REGS / 2;

  // With two consumers there are registers to keep the addresses in from tile to tile.
  static BSK_DEVICE uint32_t thread() {
    return Placement::CONSUMERS > 2 ? fresh_thread() : threadIdx.x;
  }

  BSK_DEVICE bool x_is_contiguous() const {
    return arguments.product.out_is_row_major != Placement::SWAPPED;
  }

  // ---- What lies where in a buffer ----

  struct Boxing {
    int size, width; // an element's bytes, and the buffer's extent along x
    int y, x;        // of a box
  };

  BSK_DEVICE Boxing boxing(bool words) const {
    const int width = words ? BSK_WORD_BOX : SUBTILE;
    return {words ? 4 : 2, width, min(placement.box_y, width), min(placement.box_x, width)};
  }

  // All extents are powers of two, so the XOR of two places has the XOR of their offsets.
  BSK_DEVICE uint32_t offset_of(Boxing box, int y, int x) const {
    const int in_y = y & (box.y - 1), in_x = x & (box.x - 1);
    const int corner = (y - in_y) * box.width + (x - in_x) * box.y;
    return x_is_contiguous() ? swizzle(box.size * (corner + in_y * box.x + in_x), box.size * box.x)
                             : swizzle(box.size * (corner + in_x * box.y + in_y), box.size * box.y);
  }

  BSK_DEVICE Places line_places() const {
    const Boxing box = boxing(false);
    const int lane = thread() & (WARP - 1);
    const int y = thread() % WARPGROUP / WARP * 16 + (x_is_contiguous() ? lane % 16 : lane & 8);
    return {offset_of(box, y, lane / 16 * 8 + (x_is_contiguous() ? 0 : lane % 8)),
            {offset_of(box, 0, 16), offset_of(box, 0, 32)}};
  }

  BSK_DEVICE Places word_places() const {
    const Boxing box = boxing(true);
    const int lane = fresh_lane();
    return {
        offset_of(box, 16 * warp() + lane / 4, lane % 4 * 2),
        {offset_of(box, 0, 1), offset_of(box, 8, 0), offset_of(box, 0, 8), offset_of(box, 0, 16)}};
  }

  // Each half of a warp has a subtile; with 32-bit elements, each quarter has half of one.
  BSK_DEVICE Box own_box(Boxing box) const {
    const bsk_view &out = arguments.product.out;
    const bool words = box.size == 4;
    const int lane = thread() & (WARP - 1), subtile = warp() + (SUBTILES > 4 ? lane / 16 * 4 : 0);
    const int half = words ? lane / 8 % 2 : 0, along = (lane & (words ? 7 : 15)) * box.x;
    const int y = (along >> (words ? 5 : 6)) * box.y,
              x = half * box.width + (along & (box.width - 1));
    const Destination to = placement.at(subtile, y % SUBTILE, x);
    const bool exists =
        y < SUBTILE && subtile < SUBTILES && (SUBTILES > 4 || lane < 16) && to.block >= 0;
    return {
        bsk_corner_in(&out, arguments.product.out_is_row_major, scheduler.batch(), scheduler.head(),
                      to.block, bsk_row_in_block(&out, to.row), bsk_col_in_block(&out, to.col)),
        static_cast<uint32_t>(box.size * along * box.y), exists ? (subtile << words) + half : -1};
  }

  static BSK_DEVICE void send(const bsk_tensor_map &map, Box box, int portion, uint32_t buffer) {
    if (box.portion == portion) tma_store(map, box.corner, buffer + box.offset);
    tma_store_commit();
    __syncwarp();
  }

  // ---- Between registers and a buffer ----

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

  BSK_DEVICE void read_pairs(uint32_t address, float *values) const {
    uint32_t pairs[4];
    x_is_contiguous() ? load_matrices<false>(pairs, address) : load_matrices<true>(pairs, address);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float2 pair = arguments.product.out.type == BSK_F16 ? unpack_pair<BSK_F16>(pairs[i])
                                                                : unpack_pair<BSK_BF16>(pairs[i]);
      values[2 * i] = pair.x, values[2 * i + 1] = pair.y;
    }
  }
};

} // namespace bsk
