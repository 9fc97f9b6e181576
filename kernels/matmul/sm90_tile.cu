// Hopper's matmul for products whose tiles can share nothing: two sparse operands, or few columns.
//
// A CTA computes one tile within one block of each sparse operand, a warpgroup 64 rows of
// it. Its first warp finds the segments of k and loads them by TMA into a ring of stages, between
// its own multiplications. Several CTAs share a SM and fill each other's gaps.
#include "matmul/k_iterator.cuh"
#include "matmul/sm90_mma.cuh"
#include "matmul/tile_store.cuh"

namespace bsk {
namespace {

template <const bsk_matmul_shape &SHAPE> struct Shape {
  static constexpr int ROWS = SHAPE.rows, COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes;
  static constexpr int ACC_REGS = COLS / 2, B_BOX = bsk_tile_b_box(SHAPE);
  static constexpr int WARPS = SHAPE.warps_down, THREADS = WARPS * WARP;
  static constexpr int STAGES = SHAPE.stages, STAGE_BYTES = (ROWS + COLS) * DEPTH;
  static constexpr int BYTES = STAGES * (STAGE_BYTES + 8), RESIDENTS = SHAPE.residents;
  static_assert(ROWS == WARPS * BSK_PATCH && BYTES <= HOPPER_SHARED_BYTES);
};

// The first warp's side of the ring.
template <class S> struct Loader {
  const bsk_sm90_product &arguments;
  KIterator k_iterator;
  int batch, head, row, col;
  uint32_t stages;

  static BSK_DEVICE Barrier full(uint32_t stages, int stage) {
    return {stages + S::STAGES * S::STAGE_BYTES + 8 * stage};
  }

  // Loads the next step into `stage`, a lane each box. False if there is none.
  BSK_DEVICE bool load(int stage) {
    if (!k_iterator.any_left()) return false;
    const bsk_product &product = arguments.product;
    constexpr int A_BOXES = S::ROWS / BSK_TMA_BOX, BOXES = A_BOXES + S::COLS / S::B_BOX;
    const int lane = lane_index();
    const uint32_t target = stages + stage * S::STAGE_BYTES + lane * BSK_TMA_BOX * S::DEPTH;
    if (lane == 0) full(stages, stage).arrive_expecting(S::STAGE_BYTES);
    if (lane < A_BOXES) {
      const Corner at =
          corner(product.a, product.a_is_k_major, k_iterator.a_block, row + lane * BSK_TMA_BOX);
      if (product.a_is_read_once)
        tma_load_once(target, arguments.a, at, full(stages, stage));
      else
        tma_load(target, arguments.a, at, full(stages, stage));
    } else if (lane < BOXES) {
      tma_load(target, arguments.b,
               corner(product.b, product.b_is_k_major, k_iterator.b_block,
                      col + (lane - A_BOXES) * BSK_TMA_BOX),
               full(stages, stage));
    }
    __syncwarp();
    k_iterator.advance(S::DEPTH / 2 >> (product.a.type == BSK_F32));
    return true;
  }

  BSK_DEVICE Corner corner(const bsk_view &input, bool k_major, int block, int first) const {
    return bsk_corner_in(&input, k_major, batch, head, block, bsk_row_in_block(&input, first),
                         bsk_col_in_block(&input, k_iterator.k));
  }
};

template <class S>
__global__ void __launch_bounds__(S::THREADS, S::RESIDENTS)
    multiply_tile(const __grid_constant__ bsk_sm90_product arguments) {
  extern __shared__ __align__(1024) char shared[];
  const bsk_product &product = arguments.product;
  prefetch_input_maps(arguments);
  const bsk_tile tile = bsk_tile_at<uint32_t>(&product, blockIdx.x);
  const int row = static_cast<int>(tile.row) * S::ROWS, col = static_cast<int>(tile.col) * S::COLS;
  if (bsk_is_idle(tile.item) || !bsk_has_work(&product.split, tile.item) ||
      (row >= product.out.rows && !product.out.is_sparse))
    return;

  const uint32_t stages = uniform(shared_address(shared));
  const int warp = uniform(threadIdx.x / WARP);
  Loader<S> loader{arguments,
                   KIterator(product, tile, row, col, S::DEPTH / bsk_input_bytes(product.a.type)),
                   static_cast<int>(tile.batch),
                   static_cast<int>(tile.head),
                   row,
                   col,
                   stages};
  int ahead = 0; // steps that are loaded and not yet multiplied; the first warp knows
  if (warp == 0) {
    if (lane_index() < S::STAGES) Loader<S>::full(stages, lane_index()).init(1);
    publish_barriers();
    __syncwarp();
    while (ahead < S::STAGES && loader.load(ahead)) ahead++;
  }

  float acc[S::ACC_REGS] = {};
  pin(acc);
  // The barrier tells all warps whether there is another step, and frees the last step's stage.
  Cursor<S::STAGES> cursor;
  bool more = __syncthreads_or(ahead > 0);
#pragma unroll 1
  for (; more; cursor.advance()) {
    const uint32_t stage = stages + cursor.stage * S::STAGE_BYTES;
    Loader<S>::full(stages, cursor.stage).wait(cursor.parity);
    with_inputs<Types::NO_8_BIT>(product, [&](auto inputs) {
      using In = decltype(inputs);
      const WgmmaInput<In::A_MAJOR> a(stage + warp / 4 * BSK_TMA_BOX * S::DEPTH, S::DEPTH,
                                      BSK_TMA_BOX);
      const WgmmaInput<In::B_MAJOR> b(stage + S::ROWS * S::DEPTH, S::DEPTH, S::B_BOX);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < S::DEPTH / 32; i++)
        multiply_slice<S::COLS, In>(acc, a.first + i * a.slice_bytes, b.first + i * b.slice_bytes);
      wgmma_commit();
      wgmma_wait<0>();
    });
    more = __syncthreads_or(--ahead > 0);
    if (warp == 0) ahead += loader.load(cursor.stage);
  }
  pin(acc);
  store_tile<S::COLS / BSK_PATCH>(product, tile, row + warp * BSK_PATCH, col, S::WARPS, acc);
}

} // namespace
} // namespace bsk

#define DEFINE_KERNEL(name)                                                                        \
  const bsk_kernel name =                                                                          \
      BSK_KERNEL(bsk::multiply_tile<bsk::Shape<name##_shape>>, bsk::Shape<name##_shape>::THREADS,  \
                 bsk::Shape<name##_shape>::BYTES)
DEFINE_KERNEL(bsk_matmul_sm90_128x128);
DEFINE_KERNEL(bsk_matmul_sm90_64x64);
DEFINE_KERNEL(bsk_matmul_sm90_64x16);
