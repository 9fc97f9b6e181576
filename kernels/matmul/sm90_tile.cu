// Hopper's matmul for products whose tiles can share nothing: two sparse operands, or few columns.
//
// A CTA computes one tile within one block of each sparse operand, a warpgroup 64 rows of
// it. Its first warp finds the runs of k and loads them by TMA into a ring of stages, between its
// own multiplications. Several CTAs share a SM and fill each other's gaps.
#include "matmul/k_iterator.cuh"
#include "matmul/sm90_pipeline.cuh"
#include "matmul/tile_store.cuh"

namespace bsk {
namespace {

constexpr int DEPTH = BSK_DIRECT_DEPTH_BYTES;

template <int TILE_ROWS, int TILE_COLS, int STAGE_COUNT, int RESIDENT_CTAS> struct Shape {
  static constexpr int ROWS = TILE_ROWS, COLS = TILE_COLS, ACC_REGS = COLS / 2;
  static constexpr int B_BOX = COLS < BSK_TMA_BOX ? COLS : BSK_TMA_BOX;
  static constexpr int WARPS = ROWS / BSK_PATCH, THREADS = WARPS * WARP;
  static constexpr int STAGES = STAGE_COUNT, STAGE_BYTES = (ROWS + COLS) * DEPTH;
  static constexpr int BYTES = STAGES * (STAGE_BYTES + 8), RESIDENTS = RESIDENT_CTAS;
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
    const uint32_t target = stages + stage * S::STAGE_BYTES + lane * BSK_TMA_BOX * DEPTH;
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
    k_iterator.advance(DEPTH / 2 >> (product.a.type == BSK_F32));
    return true;
  }

  BSK_DEVICE Corner corner(const bsk_view &input, bool k_major, int block, int first) const {
    const int inside = input.block - 1; // all ones if the input is dense
    return corner_in(input, k_major, batch, head, block, first & inside, k_iterator.k & inside);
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
  if (!has_work(product.split, *tile.item) || (row >= product.out.rows && !product.out.block))
    return;

  const uint32_t stages = uniform(shared_address(shared));
  const int warp = uniform(threadIdx.x / WARP);
  Loader<S> loader{arguments,
                   KIterator(product, tile, row, col, DEPTH / element_bytes(product.a.type)),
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
      const WgmmaInput<In::A_MAJOR> a(stage + warp / 4 * BSK_TMA_BOX * DEPTH, DEPTH, BSK_TMA_BOX);
      const WgmmaInput<In::B_MAJOR> b(stage + S::ROWS * DEPTH, DEPTH, S::B_BOX);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < DEPTH / 32; i++)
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

// Tile; stages; residents.
using bsk::Shape;
#define TILE_KERNEL(...)                                                                           \
  BSK_KERNEL((bsk::multiply_tile<Shape<__VA_ARGS__>>), (Shape<__VA_ARGS__>::THREADS),              \
             (Shape<__VA_ARGS__>::BYTES))
const bsk_kernel bsk_matmul_sm90_128x128 = TILE_KERNEL(128, 128, 3, 2);
const bsk_kernel bsk_matmul_sm90_64x64 = TILE_KERNEL(64, 64, 3, 4);
const bsk_kernel bsk_matmul_sm90_64x16 = TILE_KERNEL(64, 16, 7, 3);
