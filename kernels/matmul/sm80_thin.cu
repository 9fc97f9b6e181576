// Matmul for a sparse A and few columns, with k contiguous in both inputs. Its time is that of
// reading A, or of the chain of loads from a row's start to its columns to B.
//
// A CTA takes 16 or 32 rows, and its warps take their steps of 64 bytes in turn. Both inputs go
// from global memory straight into the fragments of mma.sync, 16 bytes a lane: any order of k will
// do if both agree. A and its columns are read STAGES steps ahead of B. The warps meet once, to add
// their sums in shared memory.
#include "common/ampere.cuh"
#include "matmul/inputs.cuh"
#include "matmul/shared_tile.cuh"
#include "matmul/widen_fp8.cuh"

namespace bsk {
namespace {

// The compiler would move a plain load down to its use.
BSK_DEVICE int32_t load_now(const int32_t *address) {
  int32_t value;
  asm volatile("ld.global.nc.s32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

// A is read once, so it stays out of L1, which then keeps B.
BSK_DEVICE uint4 load_past_l1(const char *address) {
  uint4 chunk;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(chunk.x), "=r"(chunk.y), "=r"(chunk.z), "=r"(chunk.w)
               : "l"(address));
  return chunk;
}

// 16 rows by 8 columns. `upper` and `lower` are the lane's chunks of its two rows.
template <bsk_type TYPE>
BSK_DEVICE void multiply_chunks(const bsk_product &product, float *acc, uint4 upper, uint4 lower,
                                uint4 b) {
  if constexpr (TYPE == BSK_I8) {
    int32_t integers[4];
    for (int i = 0; i < 4; i++) integers[i] = __float_as_int(acc[i]);
    mma<TYPE>(integers, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
    mma<TYPE>(integers, {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
    for (int i = 0; i < 4; i++) acc[i] = as_bits(integers[i]);
  } else if constexpr (TYPE == BSK_F8_E4M3) { // or any other mix of fp8
    const auto words = [&](uint32_t up, uint32_t low, uint32_t across) {
      const auto half = [](uint32_t four, int which, bsk_type type) {
        return widen_pair(__byte_perm(four, 0, which ? 0x3424 : 0x1404), type);
      };
      const bsk_type type = product.a.type;
      mma<BSK_F16>(acc,
                   {half(up, 0, type), half(low, 0, type), half(up, 1, type), half(low, 1, type)},
                   half(across, 0, product.b.type), half(across, 1, product.b.type));
    };
    words(upper.x, lower.x, b.x), words(upper.y, lower.y, b.y), words(upper.z, lower.z, b.z),
        words(upper.w, lower.w, b.w);
  } else {
    mma<TYPE>(acc, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
    mma<TYPE>(acc, {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
  }
}

// Where a lane reads. Positions count bytes along its row's stored blocks.
struct Sources {
  const char *a, *b;
  const int32_t *columns;
  int shift;      // from blocks to positions
  int first, end; // positions
  int k_bytes, cols_left;
  uint32_t b_step; // from a column to the lane's next

  // All but the last lines are done while the row's ends are on their way.
  BSK_DEVICE Sources(const bsk_csr_product &csr, bsk_csr_tile tile, int32_t first_entry,
                     int32_t end_entry) {
    const bsk_product &product = csr.product;
    const int size = bsk_input_bytes(product.a.type), own_row = lane_index() / 4;
    shift = bsk_log2(product.a.block_width * size);
    first = threadIdx.x / WARP * 4 * BSK_CHUNK_BYTES + lane_index() % 4 * BSK_CHUNK_BYTES;
    k_bytes = static_cast<int>(product.a.cols) * size;
    cols_left = min(static_cast<int>(product.b.rows) - tile.col, csr.grid.tile_cols) - own_row;
    b_step = 8 * size * static_cast<uint32_t>(product.b.row_stride);
    b = static_cast<const char *>(product.b_data) +
        size * (bsk_view_matrix(&product.b, tile.batch, tile.head) +
                (tile.col + own_row) * product.b.row_stride);
    a = static_cast<const char *>(product.a_data) +
        size * bsk_view_matrix(&product.a, tile.batch, tile.head) +
        (bsk_row_in_block(&product.a, tile.row + own_row) << shift);
    asm volatile("" : "+l"(a), "+l"(b), "+r"(first), "+r"(cols_left));
    a += static_cast<int64_t>(first_entry) * (product.a.block_height << shift);
    columns = product.a.columns + first_entry;
    end = (end_entry - first_entry) << shift;
  }
};

template <const bsk_matmul_shape &SHAPE> struct Thin {
  static constexpr int ROWS = SHAPE.rows, COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes,
                       STAGES = SHAPE.stages;
  static constexpr int MOST_THREADS = SHAPE.warps_across * WARP;
  static constexpr bool WIDENS_FP8 = bsk_thin_takes_fp8(SHAPE);
  static_assert(DEPTH == 4 * BSK_CHUNK_BYTES, "four lanes share a row");

  template <bsk_type TYPE>
  static BSK_DEVICE void multiply(const bsk_product &product, const Sources &from,
                                  float (&acc)[ROWS / 16][COLS / 2]) {
    const int in_block = (1 << from.shift) - 1, stride = blockDim.x / WARP * DEPTH;
    uint4 next_a[STAGES][ROWS / 8];
    int column[STAGES];
    const auto fetch_a = [&](int stage, int position) {
      const uint32_t offset =
          (position & ~in_block) * product.a.block_height + (position & in_block);
      column[stage] = position < from.end ? __ldg(from.columns + (position >> from.shift)) : 0;
#pragma unroll
      for (int y = 0; y < ROWS / 8; y++)
        next_a[stage][y] =
            position < from.end ? load_past_l1(from.a + (offset + (8 * y << from.shift))) : uint4{};
    };

#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) fetch_a(stage, from.first + stage * stride);
#pragma unroll 1
    for (int position = from.first; (position & -DEPTH) < from.end; position += STAGES * stride) {
      uint4 own_a[STAGES][ROWS / 8], own_b[STAGES][COLS / 8];
#pragma unroll
      for (int stage = 0; stage < STAGES; stage++) {
        const int own = position + stage * stride;
        const uint32_t k = column[stage] << from.shift | (own & in_block);
#pragma unroll
        for (int x = 0; x < COLS / 8; x++)
          own_b[stage][x] =
              own < from.end && k < from.k_bytes && 8 * x < from.cols_left
                  ? __ldg(reinterpret_cast<const uint4 *>(from.b + (x * from.b_step + k)))
                  : uint4{};
      }
#pragma unroll
      for (int stage = 0; stage < STAGES; stage++) {
        for (int y = 0; y < ROWS / 8; y++) own_a[stage][y] = next_a[stage][y];
        fetch_a(stage, position + (STAGES + stage) * stride);
      }
#pragma unroll
      for (int stage = 0; stage < STAGES; stage++)
#pragma unroll
        for (int i = 0; i < ROWS / 16 * COLS / 8; i++) {
          const int y = i / (COLS / 8), x = i % (COLS / 8);
          multiply_chunks<TYPE>(product, acc[y] + 4 * x, own_a[stage][2 * y],
                                own_a[stage][2 * y + 1], own_b[stage][x]);
        }
    }
  }
};

template <class T>
__global__ void __launch_bounds__(T::MOST_THREADS, 1)
    multiply_thin(const __grid_constant__ bsk_csr_product csr) {
  extern __shared__ float4 shared[];
  const bsk_csr_tile tile = bsk_csr_tile_at(&csr, blockIdx.x);
  if (tile.col >= csr.product.out.cols) return;
  const bsk_view &a = csr.product.a;
  const int32_t *start =
      bsk_view_starts(&a, tile.batch, tile.head) + (tile.row >> bsk_log2(a.block_height));
  const int32_t first_entry = load_now(start), end_entry = load_now(start + 1);
  SharedTile(csr, tile, shared).note_vectors(blockDim.x);
  SharedTile::Share own;
  if (T::ROWS == 16) own = SharedTile(csr, tile, shared).own_share();
  const Sources from(csr, tile, first_entry, end_entry);
  float acc[T::ROWS / 16][T::COLS / 2] = {};
  switch (csr.product.a.type) {
  case BSK_BF16: T::template multiply<BSK_BF16>(csr.product, from, acc); break;
  case BSK_F16: T::template multiply<BSK_F16>(csr.product, from, acc); break;
  case BSK_F32: T::template multiply<BSK_F32>(csr.product, from, acc); break;
  case BSK_I8: T::template multiply<BSK_I8>(csr.product, from, acc); break;
  default:
    if constexpr (T::WIDENS_FP8) T::template multiply<BSK_F8_E4M3>(csr.product, from, acc);
  }

  const SharedTile sums(csr, T::ROWS == 16 ? tile : tile_again(csr), shared);
#pragma unroll
  for (int y = 0; y < T::ROWS / 16; y++) sums.put<T::COLS>(acc[y], 16 * y, threadIdx.x / WARP);
  if (T::ROWS > 16) own = sums.own_share(); // the main loop needs all registers
  __syncthreads();
  sums.store(own, [&](Quad &values, const float *address) {
    load_quad(values, address);
#pragma unroll 4
    for (int warp = 1; warp < blockDim.x / WARP; warp++) {
      Quad terms;
      load_quad(terms, address + warp * sums.copy_bytes() / 4);
      sums.add(values, terms);
    }
  });
}

} // namespace
} // namespace bsk

#define DEFINE_KERNEL(name)                                                                        \
  const bsk_kernel name = BSK_KERNEL(bsk::multiply_thin<bsk::Thin<name##_shape>>,                  \
                                     bsk::Thin<name##_shape>::MOST_THREADS, BSK_THIN_SHARED_BYTES)
DEFINE_KERNEL(bsk_matmul_sm80_thin16x8);
DEFINE_KERNEL(bsk_matmul_sm80_thin16x16);
DEFINE_KERNEL(bsk_matmul_sm80_thin16x32);
DEFINE_KERNEL(bsk_matmul_sm80_thin32x32);
