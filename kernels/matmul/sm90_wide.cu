// Hopper's matmul for products too small for the persistent kernels: a sparse A with blocks from 64
// on, a dense or compressed A, and sparse outputs.
//
// A CTA computes one tile, a warpgroup 64 rows of it. One more warp loads A by TMA, which needs no
// column, and another loads B. A stage holds 128 bytes of k of B and then of A. The CTAs of a
// cluster split k. A tile of a sparse output is computed whole, and its stored blocks are written.
#include "common/sparse_wgmma.cuh"
#include "matmul/sm90_csr.cuh"
#include "matmul/sm90_mma.cuh"

namespace bsk {

BSK_DEFINE_WGMMA(192, 96, 96, 97, 98, 99, 100, 101, 102)
BSK_DEFINE_SPARSE_WGMMA(32, 16, 16, 17, 18, 19, 20, 21)

namespace {

template <const bsk_matmul_shape &SHAPE, bool A_IS_COMPRESSED> struct Wide {
  static constexpr bool COMPRESSED = A_IS_COMPRESSED, CAN_PROMOTE = bsk_wide_can_promote(SHAPE);
  static constexpr int ROWS = SHAPE.rows, COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes,
                       ACC_REGS = COLS / 2;
  static constexpr int WARPS = SHAPE.warps_down, THREADS = (WARPS + 2) * WARP,
                       RESIDENTS = SHAPE.residents;
  static constexpr int A_AT = COLS * DEPTH, STAGE_BYTES = bsk_wide_stage_bytes(SHAPE, COMPRESSED);
  static constexpr int MN_MAJOR_BOX = bsk_tile_b_box(SHAPE);
  static_assert(ROWS == WARPS * BSK_PATCH && (!COMPRESSED || ROWS == BSK_BRICK_ROWS));

  const bsk_mapped_csr_product &arguments;
  const bsk_csr_tile tile;
  const bsk_k_range steps;
  CsrRing ring;
  const bsk_product &product = arguments.csr.product;

  static BSK_DEVICE int depth_shift(const bsk_product &product) {
    return bsk_log2(DEPTH) - bsk_input_bytes(product.a.type) / 2;
  }
  BSK_DEVICE int steps_shift() const { // from steps to entries
    return product.a.is_sparse ? bsk_log2(product.a.block_width) - depth_shift(product) : 0;
  }
  BSK_DEVICE int k_of(int step) const { // within its block
    return bsk_col_in_block(&product.a,
                            static_cast<int>(static_cast<uint32_t>(step) << depth_shift(product)));
  }
  BSK_DEVICE uint32_t stage() const {
    return shared_address(dynamic_shared()) + ring.stage * STAGE_BYTES;
  }

  BSK_DEVICE void load_bricks() {
    const bsk_view &a = product.a;
    const bsk_brick brick = bsk_brick_of(a.type);
    const int bytes = DEPTH / brick.size / brick.cols * brick.bytes;
    const char *matrix = static_cast<const char *>(product.a_data) +
                         bsk_view_matrix(&a, tile.batch, tile.head) * brick.size;
    for (int step = steps.first; step < steps.first + steps.count; step++, ring.advance()) {
      const char *source =
          matrix +
          bsk_brick_offset(brick, bsk_view_offset(&a, a.is_sparse ? step >> steps_shift() : 0,
                                                  tile.row, k_of(step)));
      ring.await_empty();
      if (lane_index() != 0) continue;
      ring.full().arrive_expecting(bytes);
      if (product.a_is_read_once)
        bulk_load_once(stage() + A_AT, source, bytes, ring.full());
      else
        bulk_load(stage() + A_AT, source, bytes, ring.full());
    }
  }

  // A lane loads each box. Those beyond the matrix are left out.
  BSK_DEVICE void load_a() {
    const bsk_view &a = product.a;
    const int box = product.a_is_k_major ? ROWS : BSK_TMA_BOX, y = lane_index() * box;
    const bool loads = y < ROWS && tile.row + y < a.rows;
    const uint32_t bytes = __popc(__ballot_sync(ALL_LANES, loads)) * box * DEPTH;
    ReadAhead blocks(a.blocks, steps, steps_shift());
    for (int step = steps.first; step < steps.first + steps.count; step++, ring.advance()) {
      const int block = a.blocks ? blocks.at(step) : a.is_sparse ? step >> steps_shift() : 0;
      const Corner at = bsk_corner_in(&a, product.a_is_k_major, tile.batch, tile.head, block,
                                      bsk_row_in_block(&a, tile.row + y), k_of(step));
      ring.await_empty();
      if (lane_index() == 0) ring.full().arrive_expecting(bytes);
      if (loads && product.a_is_read_once)
        tma_load_once(stage() + A_AT + y * DEPTH, arguments.a, at, ring.full());
      else if (loads)
        tma_load(stage() + A_AT + y * DEPTH, arguments.a, at, ring.full());
      __syncwarp();
    }
  }

  BSK_DEVICE void load_b() {
    const int x = lane_index() * arguments.b_box;
    const bool loads = x < arguments.csr.grid.tile_cols && tile.col + x < product.b.rows &&
                       (x == 0 || !product.b_is_k_major);
    const uint32_t bytes = __popc(__ballot_sync(ALL_LANES, loads)) * arguments.b_box * DEPTH;
    ReadAhead columns(product.a.columns, steps, steps_shift());
    for (int step = steps.first; step < steps.first + steps.count; step++, ring.advance()) {
      const int k = columns.at(step) * product.a.block_width + k_of(step);
      ring.await_empty();
      if (lane_index() == 0) ring.full().arrive_expecting(bytes);
      if (loads)
        tma_load(stage() + x * DEPTH, arguments.b,
                 bsk_corner_in(&product.b, product.b_is_k_major, tile.batch, tile.head, 0,
                               tile.col + x, k),
                 ring.full());
      __syncwarp();
    }
  }

  // Starts the present stage's product for N columns from `col` on, as one group.
  template <class In, int N>
  BSK_DEVICE void issue(typename In::Acc *acc, int col, bool accumulate) const {
    const WgmmaInput<In::B_MAJOR> b(stage() + col * DEPTH, DEPTH, MN_MAJOR_BOX);
    if constexpr (COMPRESSED) {
      constexpr bool TWO_BRICKS = In::ELEMENT_BYTES == 1;
      const bsk_brick brick = bsk_brick_of(In::A_TYPE);
      const uint32_t own = stage() + A_AT + brick.value_bytes + 4 * threadIdx.x;
      const uint32_t first = load_shared(own),
                     second = TWO_BRICKS ? load_shared(own + brick.bytes) : first;
      const Descriptor a = describe_chunks(stage() + A_AT, BSK_BRICK_ROWS);
      wgmma_fence();
      SparseWgmma<N>::template multiply<In::A_TYPE, In::B_TYPE, In::B_MAJOR, 0>(acc, a, b.first,
                                                                                first, accumulate);
      SparseWgmma<N>::template multiply<In::A_TYPE, In::B_TYPE, In::B_MAJOR, TWO_BRICKS ? 0 : 1>(
          acc, a + (TWO_BRICKS ? brick.bytes : brick.value_bytes / 2), b.first + 2 * b.slice_bytes,
          second, true);
      wgmma_commit();
      fence_async_proxy(); // TMA will overwrite the metadata
    } else {
      const WgmmaInput<In::A_MAJOR> a(stage() + A_AT +
                                          uniform(threadIdx.x / WARPGROUP) * BSK_TMA_BOX * DEPTH,
                                      DEPTH, BSK_TMA_BOX);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < DEPTH / 32; i++)
        multiply_slice<N, In>(acc, a.first + i * a.slice_bytes, b.first + i * b.slice_bytes,
                              accumulate || i > 0);
      wgmma_commit();
    }
  }

  // Each lane that has read metadata must arrive itself, for racecheck to see the order.
  static constexpr int ARRIVALS = COMPRESSED ? WARPS * WARP : WARPS;
  static BSK_DEVICE void release(Barrier empty) {
    if (COMPRESSED || lane_index() == 0) empty.arrive();
  }

  template <class In> BSK_DEVICE void multiply(float (&result)[ACC_REGS]) {
    typename In::Acc acc[ACC_REGS] = {};
    pin(acc); // or ptxas sinks the zeros into the loop, and serialises the wgmmas
    // A step runs on while the next is issued, if that is worth a stage and no metadata is in use.
    const bool overlaps = !COMPRESSED && COLS > 32 && arguments.stages > 2;
    Barrier earlier = {0};
#pragma unroll 1
    for (int left = steps.count; left > 0; left--, earlier = ring.empty(), ring.advance()) {
      ring.await_full();
      issue<In, COLS>(acc, 0, true);
      overlaps ? wgmma_wait<1>() : wgmma_wait<0>();
      if (!overlaps || earlier.address) release(overlaps ? earlier : ring.empty());
    }
    wgmma_wait<0>();
    pin(acc);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) result[i] = as_bits(acc[i]);
  }

  // The fp8 instruction keeps fewer bits than f32, so each step's sums are added outside it, some
  // columns at a time.
  template <class In> BSK_DEVICE void multiply_and_promote(float (&result)[ACC_REGS]) {
    constexpr int N = COLS < 64 ? COLS : 64;
    for (float &sum : result) sum = 0;
#pragma unroll 1
    for (int left = steps.count; left > 0; left--, ring.advance()) {
      ring.await_full();
#pragma unroll
      for (int col = 0; col < COLS; col += N) {
        float acc[N / 2];
        issue<In, N>(acc, col, false);
        wgmma_wait<0>();
        pin(acc);
#pragma unroll
        for (int i = 0; i < N / 2; i++) result[col / 2 + i] += acc[i];
      }
      release(ring.empty());
    }
  }
};

template <class W>
__global__ void __launch_bounds__(W::THREADS, W::RESIDENTS)
    multiply_wide(const __grid_constant__ bsk_mapped_csr_product arguments) {
  const bsk_csr_product &csr = arguments.csr;
  const bsk_product &product = csr.product;
  CsrRing::prepare(arguments, 2, W::ARRIVALS);
  const bsk_csr_tile tile = bsk_csr_tile_at(&csr, blockIdx.x);
  if (!bsk_csr_has_work(&csr, &tile)) return;
  W wide{arguments, tile, bsk_csr_steps(&csr, &tile, W::depth_shift(product)), CsrRing(arguments)};
  __syncthreads();
  const int warp = uniform(threadIdx.x / WARP);
  const SharedTile sums(csr, tile, dynamic_shared());
  SharedTile::Share own;
  if (warp < W::WARPS) {
    own = sums.own_share();
    sums.note_vectors(W::WARPS * WARP);
    if (product.out.is_sparse) sums.note_blocks(warp * BSK_PATCH);
  }

  float acc[1][W::ACC_REGS];
  if (warp > W::WARPS)
    wide.load_b();
  else if (warp == W::WARPS)
    W::COMPRESSED ? wide.load_bricks() : wide.load_a();
  else
    with_inputs<Types::ALL, W::COMPRESSED>(product, [&](auto inputs) {
      using In = decltype(inputs);
      if constexpr (In::IS_FP8 && W::CAN_PROMOTE)
        if (product.precision != BSK_PRECISION_FAST_FP8)
          return wide.template multiply_and_promote<In>(acc[0]);
      wide.template multiply<In>(acc[0]);
    });
  if (warp >= W::WARPS) own = sums.own_share();
  __syncthreads(); // the tile takes the place of the stages
  if (warp < W::WARPS) put_sums(csr, sums, acc, warp * BSK_PATCH);
  store_sums(csr, sums, own);
}

} // namespace
} // namespace bsk

#define DEFINE_KERNEL(name, compressed)                                                            \
  const bsk_kernel name =                                                                          \
      BSK_KERNEL((bsk::multiply_wide<bsk::Wide<name##_shape, (compressed)>>),                      \
                 (bsk::Wide<name##_shape, (compressed)>::THREADS), BSK_CSR_SHARED_BYTES)
DEFINE_KERNEL(bsk_matmul_sm90_wide64x32, false);
DEFINE_KERNEL(bsk_matmul_sm90_wide64x64, false);
DEFINE_KERNEL(bsk_matmul_sm90_wide64x128, false);
DEFINE_KERNEL(bsk_matmul_sm90_wide64x256, false);
DEFINE_KERNEL(bsk_matmul_sm90_wide128x64, false);
DEFINE_KERNEL(bsk_matmul_sm90_wide128x128, false);
DEFINE_KERNEL(bsk_matmul_sm90_wide128x192, false);
DEFINE_KERNEL(bsk_matmul_sm90_wide128x256, false);
DEFINE_KERNEL(bsk_matmul_sm90_s24_wide64x32, true);
DEFINE_KERNEL(bsk_matmul_sm90_s24_wide64x128, true);
