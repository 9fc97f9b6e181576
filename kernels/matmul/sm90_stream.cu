// Hopper's matmul for f16 and bf16 blocks of 16 and 32, in products too small for the panel kernel.
//
// The last warp streams all of B's tile through a ring, 128 of k a stage. Each other warp owns a
// block row. It pulls its blocks through a ring of its own with cp.async, and multiplies them with
// mma.sync at its own pace. Shared memory holds B's stages, and then the warps' rings. The CTAs of
// a cluster split k.
#include "common/ampere.cuh"
#include "matmul/inputs.cuh"
#include "matmul/sm90_csr.cuh"

namespace bsk {
namespace {

template <const bsk_matmul_shape &SHAPE> struct Stream {
  static constexpr int BLOCK = SHAPE.block, COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes / 2;
  static constexpr int STAGE_BYTES = COLS * SHAPE.depth_bytes, PER_STAGE = DEPTH / BLOCK;
  static constexpr int SLOTS = SHAPE.stages, RING_BYTES = bsk_stream_ring_bytes(SHAPE);
  static constexpr int BLOCK_BYTES = RING_BYTES / SLOTS, LINE_BYTES = 2 * BLOCK,
                       TALL = BLOCK / BSK_PATCH;
  static constexpr int MOST_THREADS = (SHAPE.warps_down + 1) * WARP;
  using Acc = float[TALL][COLS / 2];

  static BSK_DEVICE uint32_t slot_of(uint32_t entry) { return entry % SLOTS * BLOCK_BYTES; }

  // A K-major stage is two boxes of 64 of k. An MN-major one has a box for each 32 columns.
  static BSK_DEVICE void load_b(const bsk_mapped_csr_product &arguments, bsk_csr_tile tile,
                                bsk_k_range stages, CsrRing ring) {
    const bsk_product &product = arguments.csr.product;
    const bool k_major = product.b_is_k_major;
    const int lane = lane_index(), x = k_major ? 0 : lane * BSK_STREAM_BOX,
              in_stage = k_major ? lane * DEPTH / 2 : 0;
    const bool loads =
        in_stage < DEPTH && x < arguments.csr.grid.tile_cols && tile.col + x < product.b.rows;
    const uint32_t bytes =
        __popc(__ballot_sync(ALL_LANES, loads)) * arguments.b_box * (k_major ? DEPTH : 2 * DEPTH);
    const uint32_t target =
        shared_address(dynamic_shared()) + (k_major ? lane * STAGE_BYTES / 2 : x * 2 * DEPTH);
    for (int stage = stages.first; stage < stages.first + stages.count; stage++, ring.advance()) {
      ring.await_empty();
      fence_async_proxy(); // the warps read the last stage with ldmatrix
      if (lane == 0) ring.full().arrive_expecting(bytes);
      if (loads)
        tma_load(target + ring.stage * STAGE_BYTES, arguments.b,
                 bsk_corner_in(&product.b, k_major, tile.batch, tile.head, 0, tile.col + x,
                               stage * DEPTH + in_stage),
                 ring.full());
      __syncwarp();
    }
  }

  // Leaves the entries whose columns lie in those stages.
  static BSK_DEVICE bsk_k_range narrow(const bsk_view &a, bsk_k_range entries, bsk_k_range stages) {
    int before = 0, inside = 0;
#pragma unroll 4
    for (int i = lane_index(); i < entries.count; i += WARP) {
      const int stage = __ldg(a.columns + entries.first + i) / PER_STAGE - stages.first;
      before += stage < 0;
      inside += stage >= 0 && stage < stages.count;
    }
    return {entries.first + static_cast<int>(__reduce_add_sync(ALL_LANES, before)),
            static_cast<int>(__reduce_add_sync(ALL_LANES, inside))};
  }

  // The lane's address for the first 16 x 16 of a tile whose lines are so long. ldmatrix gives its
  // four matrices with the lines changing first if DOWN_FIRST.
  template <bool DOWN_FIRST> static BSK_DEVICE uint32_t lane_offset(int line_bytes) {
    const int lane = lane_index();
    return swizzle(DOWN_FIRST ? lane % 16 * line_bytes + (lane & 16)
                              : (lane / 16 * 8 + lane % 8) * line_bytes + (lane & 8) * 2,
                   line_bytes);
  }

  // `a` and `b` are the lane's addresses in a block and a stage, and `k` is the block's in the
  // stage.
  template <class In>
  static BSK_DEVICE void multiply_block(Acc &acc, uint32_t a, uint32_t b, uint32_t k) {
    constexpr bool A_BY_K = In::A_MAJOR == Major::K, B_BY_K = In::B_MAJOR == Major::K;
    b = B_BY_K ? (b + k / 64 * (STAGE_BYTES / 2)) ^ k % 64 * 2 : b + k * 2 * BSK_STREAM_BOX;
#pragma unroll
    for (int slice = 0; slice < TALL; slice++) {
      uint32_t rows[TALL][4], cols[4];
#pragma unroll
      for (int y = 0; y < TALL; y++)
        load_matrices<!A_BY_K>(rows[y], (a ^ 32 * (A_BY_K ? slice : y)) +
                                            (A_BY_K ? y : slice) * 16 * LINE_BYTES);
#pragma unroll
      for (int x = 0; x < COLS / 16; x++) {
        load_matrices<!B_BY_K>(cols, B_BY_K ? (b ^ 32 * slice) + x * 16 * 128
                                            : (b ^ x % 2 * 32) + (x / 2 * DEPTH + 16 * slice) * 2 *
                                                                     BSK_STREAM_BOX);
#pragma unroll
        for (int y = 0; y < TALL; y++) {
          mma<In::A_TYPE>(acc[y] + 8 * x, rows[y], cols[0], cols[1]);
          mma<In::A_TYPE>(acc[y] + 8 * x + 4, rows[y], cols[2], cols[3]);
        }
      }
    }
  }

  template <class In>
  static BSK_DEVICE void multiply(const bsk_mapped_csr_product &arguments, bsk_csr_tile tile,
                                  bsk_k_range entries, bsk_k_range stages, CsrRing ring, Acc &acc) {
    constexpr bool A_BY_K = In::A_MAJOR == Major::K, B_BY_K = In::B_MAJOR == Major::K;
    const bsk_view &a = arguments.csr.product.a;
    const uint32_t base = shared_address(dynamic_shared());
    const uint32_t own_ring =
        base + arguments.stages * STAGE_BYTES + threadIdx.x / WARP * RING_BYTES;
    const char *values = static_cast<const char *>(arguments.csr.product.a_data) +
                         2 * bsk_view_matrix(&a, tile.batch, tile.head) + 16 * lane_index();
    ReadAhead columns(a.columns, entries), blocks(A_BY_K ? nullptr : a.blocks, entries);
    const auto request = [&](int entry) {
      const char *block =
          values + static_cast<int64_t>(A_BY_K ? entry : blocks.at(entry)) * BLOCK_BYTES;
      if (entry < entries.first + entries.count)
#pragma unroll
        for (int byte = 0; byte < BLOCK_BYTES; byte += 16 * WARP)
          copy_async(own_ring + slot_of(entry) + swizzle(16 * lane_index(), LINE_BYTES) + byte,
                     block + byte);
      copy_commit();
    };
#pragma unroll
    for (int i = 0; i < SLOTS - 1; i++) request(entries.first + i);

    const uint32_t a_lane = own_ring + lane_offset<A_BY_K>(LINE_BYTES);
    const uint32_t b_lane = base + lane_offset<!B_BY_K>(B_BY_K ? 128 : 2 * BSK_STREAM_BOX);
    int entry = entries.first, column = columns.at(entry);
#pragma unroll 1
    for (int stage = stages.first; stage < stages.first + stages.count; stage++, ring.advance()) {
      ring.await_full();
#pragma unroll 1
      for (; column < (stage + 1) * PER_STAGE; entry++) {
        const uint32_t k = static_cast<uint32_t>(column) % PER_STAGE * BLOCK;
        copy_wait<SLOTS - 2>();
        __syncwarp();
        request(entry + SLOTS - 1);
        column = columns.at(entry + 1);
        multiply_block<In>(acc, a_lane + slot_of(entry), b_lane + ring.stage * STAGE_BYTES, k);
      }
      ring.empty().arrive(); // by every lane, for racecheck to see the order
    }
  }
};

template <class S>
__global__ void __launch_bounds__(S::MOST_THREADS, 1)
    multiply_stream(const __grid_constant__ bsk_mapped_csr_product arguments) {
  const bsk_csr_product &csr = arguments.csr;
  const bsk_product &product = csr.product;
  const int warp = uniform(threadIdx.x / WARP), warps = blockDim.x / WARP - 1;
  CsrRing::prepare(arguments, 1, warps * WARP);
  const bsk_csr_tile tile = bsk_csr_tile_at(&csr, blockIdx.x);
  if (tile.col >= product.out.cols) return;
  const CsrRing ring(arguments);
  __syncthreads();
  bsk_k_range entries = bsk_entries_at(&product.a, &tile, tile.row + warp * S::BLOCK);
  const bsk_k_range stages = bsk_part_of(
      &csr.grid, tile.part, (static_cast<int>(product.a.cols) + S::DEPTH - 1) / S::DEPTH);
  if (warp < warps) SharedTile(csr, tile, dynamic_shared()).note_vectors(warps * WARP);

  typename S::Acc acc = {};
  if (warp == warps) {
    S::load_b(arguments, tile, stages, ring);
  } else {
    if (csr.grid.parts.value > 1) entries = S::narrow(product.a, entries, stages);
    const auto multiply = [&](auto inputs) {
      S::template multiply<decltype(inputs)>(arguments, tile, entries, stages, ring, acc);
    };
    if (product.a.type == BSK_BF16)
      with_majors<BSK_BF16, false>(product, multiply);
    else
      with_majors<BSK_F16, false>(product, multiply);
  }
  __syncthreads(); // the tile takes the place of the stages
  const SharedTile sums(csr, tile_again(csr), dynamic_shared());
  const int y = threadIdx.x / WARP * S::BLOCK;
  if (y < csr.grid.tile_rows) put_sums(csr, sums, acc, y);
  store_sums(csr, sums, sums.own_share());
}

} // namespace
} // namespace bsk

#define DEFINE_KERNEL(name)                                                                        \
  const bsk_kernel name =                                                                          \
      BSK_KERNEL(bsk::multiply_stream<bsk::Stream<name##_shape>>,                                  \
                 bsk::Stream<name##_shape>::MOST_THREADS, BSK_CSR_SHARED_BYTES)
DEFINE_KERNEL(bsk_matmul_sm90_stream16x64);
DEFINE_KERNEL(bsk_matmul_sm90_stream16x96);
DEFINE_KERNEL(bsk_matmul_sm90_stream16x128);
DEFINE_KERNEL(bsk_matmul_sm90_stream32x32);
DEFINE_KERNEL(bsk_matmul_sm90_stream32x64);
