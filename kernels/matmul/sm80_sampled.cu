// Dense inputs into a sparse output when k is at most 128, as in attention's scores. Writing the
// output then takes longer than multiplying, so the kernel computes stored blocks alone and keeps
// many warps' stores in flight.
//
// A CTA takes a tile of many rows by 512 columns, whose part of B it copies to
// shared memory once. After that barrier the warps are independent. Each claims a strip of rows,
// takes it from global memory into registers, and makes its stored squares one by one.
//
// A lane holds eight adjacent k where mma.sync expects others. Both inputs agree, so the sums do.
#include "common/ampere.cuh"
#include "host_device/matmul_sm80.h"
#include "host_device/tile_scheduler.h"
#include "matmul/epilogue.cuh"

namespace bsk {
namespace {

constexpr bsk_matmul_shape SHAPE = bsk_matmul_sm80_sampled_shape;
constexpr int WARPS = SHAPE.warps_down, THREADS = WARPS * WARP, MOST_ROWS = SHAPE.rows,
              COLS = SHAPE.cols;
constexpr int DEPTH = SHAPE.depth_bytes / 2, HALF_DEPTH = DEPTH / 2;
constexpr int CHUNK = 8, LINE_CHUNKS = DEPTH / CHUNK, SLICE = 4 * CHUNK, SLICES = DEPTH / SLICE;

// This CTA's tile, in elements.
struct Tile {
  int64_t batch, head;
  int row, col, rows;
};

BSK_DEVICE Tile own_tile(const bsk_product &product) {
  const bsk_tile tile = bsk_tile_at<uint32_t>(&product, blockIdx.x);
  const int row = static_cast<int>(tile.row) * product.tile_rows;
  return {tile.batch, tile.head, row, static_cast<int>(tile.col) * COLS,
          bsk_sampled_rows(&product, row)};
}

// Two neighbouring columns are read at once, so they take opposite halves of the banks.
BSK_DEVICE uint4 *chunk_of_b(int col, int chunk) {
  extern __shared__ uint4 lines[];
  return lines + col * LINE_CHUNKS + (chunk ^ col % 2 * 4);
}

BSK_DEVICE void copy_b(const bsk_product &product, const Tile &tile) {
  const bsk_view &b = product.b;
  const int chunk = threadIdx.x % LINE_CHUNKS, k = static_cast<int>(b.cols);
  const int bytes = 2 * max(0, min(k - chunk * CHUNK, CHUNK));
  const auto *first = static_cast<const uint16_t *>(product.b_data) +
                      bsk_view_matrix(&b, tile.batch, tile.head) + chunk * CHUNK;
  if (chunk * CHUNK < HALF_DEPTH || k > HALF_DEPTH)
    for (int col = threadIdx.x / LINE_CHUNKS; col < COLS; col += THREADS / LINE_CHUNKS)
      copy_async(shared_address(chunk_of_b(col, chunk)), first + (tile.col + col) * b.row_stride,
                 tile.col + col < b.rows ? bytes : 0);
  copy_commit();
}

__device__ __noinline__ uint4 load_short_chunk(const uint16_t *from, int count) {
  uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < CHUNK - 1; i++)
    if (i < count) words[i / 2] |= static_cast<uint32_t>(from[i]) << i % 2 * 16;
  return {words[0], words[1], words[2], words[3]};
}

// All tiles of a row need the same rows at about the same time, so all would wait for DRAM.
BSK_DEVICE void prefetch_rows(const bsk_product &product, const Tile &tile, int first_row,
                              int count) {
  const bsk_view &a = product.a;
  const int row = first_row + lane_index() % count;
  const auto *line = static_cast<const uint16_t *>(product.a_data) +
                     bsk_view_matrix(&a, tile.batch, tile.head) + row * a.row_stride;
  if (row >= a.rows) return;
  prefetch_to_l2(line);
  if (a.cols > HALF_DEPTH) prefetch_to_l2(line + HALF_DEPTH);
}

// SIDE rows of A in a warp's registers, with zeros beyond the matrix.
template <int SIDE> struct Strip {
  static constexpr int PATCHES = SIDE / BSK_PATCH, ACC_REGS = PATCHES * PATCHES * PATCH_VALUES;
  uint32_t fragments[PATCHES][2 * SLICES][4];

  BSK_DEVICE void set(int eighth, int slice, uint4 chunk) {
    uint32_t (&low)[4] = fragments[eighth / 2][2 * slice],
             (&high)[4] = fragments[eighth / 2][2 * slice + 1];
    low[eighth % 2] = chunk.x, low[2 + eighth % 2] = chunk.y;
    high[eighth % 2] = chunk.z, high[2 + eighth % 2] = chunk.w;
  }

  BSK_DEVICE void load(const bsk_product &product, const Tile &tile, int first_row) {
    const bsk_view &a = product.a;
    const int row = first_row + lane_index() / 4, first_k = lane_index() % 4 * CHUNK;
    const auto *first = static_cast<const uint16_t *>(product.a_data) +
                        bsk_view_matrix(&a, tile.batch, tile.head) + row * a.row_stride + first_k;
    const auto load_all = [&](auto load_chunk) {
#pragma unroll
      for (int y = 0; y < SIDE / 8; y++)
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) {
          const int left =
              row + 8 * y < a.rows ? static_cast<int>(a.cols) - first_k - slice * SLICE : 0;
          set(y, slice, load_chunk(first + 8 * y * a.row_stride + slice * SLICE, left));
        }
    };
    const auto whole = [](const uint16_t *from, int left) {
      return left > 0 ? __ldg(reinterpret_cast<const uint4 *>(from)) : uint4{};
    };
    if (a.cols % CHUNK == 0)
      load_all(whole);
    else
      load_all([&](const uint16_t *from, int left) {
        return left > 0 && left < CHUNK ? load_short_chunk(from, left) : whole(from, left);
      });
    // A dense block size is 0, which ptxas cannot know. Otherwise it leaves the words where they
    // were loaded, and gathers four of them anew before every mma.sync.
#pragma unroll
    for (int i = 0; i < PATCHES * SLICES * 8; i++)
      fragments[i / (SLICES * 8)][i / 4 % (2 * SLICES)][i % 4] |= a.block_width;
  }

  // If SHUFFLED, B's columns enter so that each lane's sums in a row are adjacent columns.
  template <bsk_type TYPE, bool SHUFFLED>
  BSK_DEVICE void multiply(float (&acc)[ACC_REGS], int col, int k) const {
    const int own = lane_index() / 4, lane_col = SHUFFLED ? own / 2 * (SIDE / 4) + own % 2 : own;
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
      if (slice * SLICE == HALF_DEPTH && k <= HALF_DEPTH) break;
#pragma unroll
      for (int x = 0; x < SIDE / 8; x++) {
        const uint4 b = chunk_of_b(
            lane_col, 4 * slice + lane_index() % 4)[(col + x * (SHUFFLED ? 2 : 8)) * LINE_CHUNKS];
#pragma unroll
        for (int y = 0; y < PATCHES; y++) {
          mma<TYPE>(acc + (y * SIDE / 8 + x) * 4, fragments[y][2 * slice], b.x, b.y);
          mma<TYPE>(acc + (y * SIDE / 8 + x) * 4, fragments[y][2 * slice + 1], b.z, b.w);
        }
      }
    }
  }
};

// A square's corner: in the output, in its memory, and among the columns in shared memory.
struct Square {
  int row, col;
  int64_t offset;
  int own_col;
};

// For sums in make_plain's order, where a lane has SIDE / 4 adjacent columns of every eighth row.
template <int SIDE>
BSK_DEVICE void clear_padding(const bsk_view &out, Square square,
                              float (&acc)[Strip<SIDE>::ACC_REGS]) {
  const int rows = static_cast<int>(out.rows) - square.row,
            cols = static_cast<int>(out.cols) - square.col;
  if (rows >= SIDE && cols >= SIDE) return;
  const int lane = fresh_lane();
#pragma unroll
  for (int i = 0; i < Strip<SIDE>::ACC_REGS; i++) {
    const int y = i / (SIDE / 2) * 16 + (i & 2) * 4, x = i % (SIDE / 2) / 4 * 2 + i % 2;
    if (lane / 4 + y >= rows || lane % 4 * (SIDE / 4) + x >= cols) acc[i] = 0;
  }
}

template <bsk_type TYPE, int SIDE>
BSK_DEVICE void make_plain(const bsk_product &product, const Strip<SIDE> &strip, Square square) {
  float acc[Strip<SIDE>::ACC_REGS] = {};
  strip.template multiply<TYPE, true>(acc, square.own_col, static_cast<int>(product.a.cols));
  for (float &sum : acc) sum *= product.epilogue.alpha;
  if (!product.epilogue.plain) clear_padding<SIDE>(product.out, square, acc);
  const int pitch = product.out.block_width;
  auto *first = static_cast<uint16_t *>(product.epilogue.out) + square.offset +
                (lane_index() / 4 * pitch + lane_index() % 4 * (SIDE / 4));
#pragma unroll
  for (int y = 0; y < SIDE / 8; y++) {
    const auto pair = [&](int x) {
      const float *two = acc + (y / 2 * SIDE / 8 + x) * 4 + y % 2 * 2;
      return pack_pair<TYPE>(two[0], two[1]);
    };
    if constexpr (SIDE == 32)
      *reinterpret_cast<uint4 *>(first + 8 * y * pitch) = {pair(0), pair(1), pair(2), pair(3)};
    else
      *reinterpret_cast<uint2 *>(first + 8 * y * pitch) = {pair(0), pair(1)};
  }
}

template <int SIDE>
BSK_DEVICE void make_finished(const bsk_product &product, const Strip<SIDE> &strip, Square square) {
  float acc[Strip<SIDE>::ACC_REGS] = {};
  const int k = static_cast<int>(product.a.cols);
  if (product.a.type == BSK_F16)
    strip.template multiply<BSK_F16, false>(acc, square.own_col, k);
  else
    strip.template multiply<BSK_BF16, false>(acc, square.own_col, k);
  for_each_patch(acc, [&](int i, PatchValues &values) {
    const int y = i / Strip<SIDE>::PATCHES * BSK_PATCH, x = i % Strip<SIDE>::PATCHES * BSK_PATCH;
    const Patch<false> patch(product, square.row + y, square.col + x,
                             square.offset + y * product.out.row_stride +
                                 x * product.out.col_stride);
    patch.finish_and_store(values);
  });
}

// What the warps of a CTA share, beside B.
struct Strips {
  int2 entries[MOST_ROWS / BSK_PATCH]; // each strip's first in the tile, and how many
  int claimed;
};

// A thread for each strip. A barrier must follow.
BSK_DEVICE void find_entries(const bsk_view &out, const Tile &tile, int side, Strips &shared) {
  static_assert(MOST_ROWS / BSK_PATCH <= THREADS);
  const int shift = __ffs(out.block_width) - 1, down = threadIdx.x * side, col = tile.col;
  if (threadIdx.x == 0) shared.claimed = WARPS;
  if (down >= tile.rows) return;
  const int32_t *start =
      bsk_view_starts(&out, tile.batch, tile.head) + ((tile.row + down) >> shift);
  const int first = bsk_lower_bound(out.columns, start[0], start[1], col >> shift);
  const int end = bsk_lower_bound(out.columns, first, first + min(start[1] - first, WARP),
                                  (col + COLS + out.block_width - 1) >> shift);
  shared.entries[threadIdx.x] = {first, end - first};
}

BSK_DEVICE int claim_strip(Strips &shared) {
  return static_cast<int>(uniform(lane_index() == 0 ? atomicAdd(&shared.claimed, 1) : 0));
}

// Lane i reads the i-th of a strip's entries for all.
template <int SIDE, class Make>
BSK_DEVICE void for_each_square(const bsk_product &product, const Tile &tile, Strips &shared,
                                Make make) {
  static_assert(COLS <= WARP * BSK_PATCH);
  const bsk_view &out = product.out;
  const int shift = __ffs(out.block_width) - 1, inside = out.block_width - 1,
            strips = tile.rows / SIDE;
  const int first_col = tile.col, end_col = first_col + COLS;
  const int64_t matrix = bsk_view_matrix(&out, tile.batch, tile.head);
  for (int index = threadIdx.x / WARP; index < strips; index = claim_strip(shared)) {
    const int row = tile.row + index * SIDE;
    const int first = shared.entries[index].x, count = shared.entries[index].y;
    if (index + WARPS < strips && shared.entries[index + WARPS].y)
      prefetch_rows(product, tile, row + WARPS * SIDE, SIDE);
    if (count == 0) continue;
    const int entry = first + min(lane_index(), count - 1);
    const int own_column = out.columns[entry], own_block = out.blocks ? out.blocks[entry] : entry;
    Strip<SIDE> strip;
    strip.load(product, tile, row);
#pragma unroll 1
    for (int i = 0; i < count; i++) {
      const int block_col = __shfl_sync(ALL_LANES, own_column, i) << shift;
      const int64_t line =
          matrix + (static_cast<int64_t>(__shfl_sync(ALL_LANES, own_block, i)) << 2 * shift) +
          (row & inside) * static_cast<int>(out.row_stride);
#pragma unroll 1
      for (int col = max(block_col, first_col); col < min(block_col + out.block_width, end_col);
           col += SIDE)
        make(strip, Square{row, col, line + (col & inside) * static_cast<int>(out.col_stride),
                           col - first_col});
    }
  }
}

template <int SIDE>
BSK_DEVICE void sample_in(const bsk_product &product, const Tile &tile, Strips &shared) {
  const auto each = [&](auto make) { for_each_square<SIDE>(product, tile, shared, make); };
  if (!product.epilogue.plain_inside || !product.out_is_row_major || product.out.type == BSK_F32)
    each([&](const Strip<SIDE> &strip, Square square) { make_finished(product, strip, square); });
  else if (product.out.type == BSK_F16)
    each([&](const Strip<SIDE> &strip, Square square) {
      make_plain<BSK_F16>(product, strip, square);
    });
  else
    each([&](const Strip<SIDE> &strip, Square square) {
      make_plain<BSK_BF16>(product, strip, square);
    });
}

__global__ void __launch_bounds__(THREADS, 1)
    multiply_sampled(const __grid_constant__ bsk_product product) {
  __shared__ Strips shared;
  const Tile tile = own_tile(product);
  const int side = product.out.block_width == BSK_PATCH ? BSK_PATCH : 2 * BSK_PATCH;
  copy_b(product, tile);
  prefetch_rows(product, tile, tile.row + threadIdx.x / WARP * side, side);
  find_entries(product.out, tile, side, shared);
  copy_wait<0>();
  __syncthreads();
  if (side == BSK_PATCH)
    sample_in<BSK_PATCH>(product, tile, shared);
  else
    sample_in<2 * BSK_PATCH>(product, tile, shared);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_matmul_sm80_sampled =
    BSK_KERNEL(bsk::multiply_sampled, bsk::THREADS, BSK_SAMPLED_SHARED_BYTES);
