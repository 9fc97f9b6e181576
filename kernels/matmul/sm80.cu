// Matmul with mma.sync and cp.async, for every product.
//
// A thread block computes one tile, which lies within one block of each sparse operand; each warp
// takes a rectangle of it. Shared memory is a ring of stages, each with DEPTH bytes of k of both
// inputs. All threads copy and all multiply, with one __syncthreads a step. Whatever lies beyond a
// matrix or a run is filled with zeros in both inputs.
#include "common/ampere.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/inputs.cuh"
#include "matmul/sm80_runs.cuh"

namespace bsk {
namespace {

template <int TILE_ROWS, int TILE_COLS, int DOWN, int ACROSS, int DEPTH_BYTES, int STAGE_COUNT,
          int RESIDENT_BLOCKS>
struct Shape {
  static constexpr int ROWS = TILE_ROWS, COLS = TILE_COLS, DEPTH = DEPTH_BYTES;
  static constexpr int WARPS_ACROSS = ACROSS, WARPS = DOWN * ACROSS, THREADS = WARPS * WARP;
  static constexpr int PATCHES_DOWN = ROWS / DOWN / BSK_PATCH;     // per warp
  static constexpr int PATCHES_ACROSS = COLS / ACROSS / BSK_PATCH; // per warp
  static constexpr int SUMS = PATCHES_DOWN * PATCHES_ACROSS * PATCH_VALUES;
  static constexpr int STAGES = STAGE_COUNT, STAGE_BYTES = (ROWS + COLS) * DEPTH;
  static constexpr int RESIDENTS = RESIDENT_BLOCKS; // per multiprocessor; it caps the registers
};

// An input's part of a stage is lines of LINE_BYTES, as they lie in memory.
template <int LINE_BYTES> BSK_DEVICE uint32_t place(int line, int byte) {
  if constexpr (LINE_BYTES > 128) return line * LINE_BYTES + (byte ^ line % 8 * 16);
  return swizzle(line * LINE_BYTES + byte, LINE_BYTES);
}

template <int THREADS, int LINES, int LINE_BYTES>
BSK_DEVICE void copy_lines(uint32_t target, const char *source, int64_t pitch, int lines_left,
                           int bytes_left) {
  constexpr int CHUNKS = LINE_BYTES / 16, LINES_AT_ONCE = THREADS / CHUNKS;
  const int first_line = threadIdx.x / CHUNKS, byte = threadIdx.x % CHUNKS * 16;
  const int bytes = max(0, min(bytes_left - byte, 16));
  if (LINES < LINES_AT_ONCE && first_line >= LINES) return;
  source += first_line * pitch + byte;
#pragma unroll
  for (int i = 0; i < LINES; i += LINES_AT_ONCE, source += LINES_AT_ONCE * pitch)
    copy_async(target + place<LINE_BYTES>(first_line + i, byte), source,
               first_line + i < lines_left ? bytes : 0);
}

// Copies EXTENT rows of A or columns of B, of which `extent_left` exist.
template <class S, int EXTENT>
BSK_DEVICE void copy_input(uint32_t target, const bsk_view &input, bool k_major, const void *data,
                           int64_t offset, int extent_left, int k_left) {
  const int size = element_bytes(input.type);
  const char *source = static_cast<const char *>(data) + offset * size;
  if (k_major)
    copy_lines<S::THREADS, EXTENT, S::DEPTH>(target, source, input.row_stride * size, extent_left,
                                             min(k_left, S::DEPTH) * size);
  else
    copy_lines<S::THREADS, S::DEPTH / 2, EXTENT * 2>(target, source, input.col_stride * 2, k_left,
                                                     min(extent_left, EXTENT) * 2);
}

using Fragment = uint32_t[4]; // 16 rows of A or columns of B, by 32 bytes of k

template <class S, int EXTENT, Major MAJOR>
BSK_DEVICE void load_fragment(Fragment &to, uint32_t input, int first, int slice) {
  const int lane = lane_index();
  if constexpr (MAJOR == Major::K)
    load_matrices<false>(to,
                         input + place<S::DEPTH>(first + lane % 16, slice * 32 + lane / 16 * 16));
  else
    load_matrices<true>(to, input + place<EXTENT * 2>(slice * 16 + lane / 16 * 8 + lane % 8,
                                                      (first + (lane & 8)) * 2));
}

// Two fp8 values, each in the high byte of a half, as f16.
BSK_DEVICE uint32_t widen_pair(uint32_t pair, bsk_type type) {
  if (type == BSK_F8_E5M2) return pair;
  const uint32_t magnitude = pair >> 1 & 0x3f803f80;
  const uint32_t nan = (magnitude + 0x00800080) & 0x40004000; // only an all-ones code carries
  uint32_t widened; // the exponents' biases differ by 8, hence the factor of 256
  asm("mul.f16x2 %0, %1, %2;"
      : "=r"(widened)
      : "r"((pair & 0x80008000) | magnitude | nan), "r"(0x5c005c00));
  return widened;
}

// Half of an fp8 fragment as an f16 one. That is exact, and works before sm_89 too. It permutes k,
// but alike in both inputs.
BSK_DEVICE void widen(Fragment &to, const Fragment &from, int half, bsk_type type) {
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const uint32_t four = half ? from[2 + i % 2] : from[i % 2];
    to[i] = widen_pair(__byte_perm(four, 0, i < 2 ? 0x1404 : 0x3424), type);
  }
}

template <bsk_type TYPE>
BSK_DEVICE void multiply_patch(float *sums, const Fragment &a, const Fragment &b) {
  if constexpr (TYPE == BSK_I8) {
    int32_t integers[PATCH_VALUES];
    for (int i = 0; i < PATCH_VALUES; i++) integers[i] = __float_as_int(sums[i]);
    mma<TYPE>(integers, a, b[0], b[2]);
    mma<TYPE>(integers + 4, a, b[1], b[3]);
    for (int i = 0; i < PATCH_VALUES; i++) sums[i] = as_bits(integers[i]);
  } else {
    mma<TYPE>(sums, a, b[0], b[2]);
    mma<TYPE>(sums + 4, a, b[1], b[3]);
  }
}

// `row` and `col` are the warp's corner in the tile.
template <class S, class In>
BSK_DEVICE void multiply_stage(const bsk_product &product, float (&sums)[S::SUMS], uint32_t stage,
                               int row, int col) {
  constexpr int SLICES = S::DEPTH / 32, HALVES = In::IS_FP8 ? 2 : 1;
#pragma unroll(In::IS_FP8 ? 1 : SLICES)
  for (int step = 0; step < SLICES * HALVES; step++) {
    const int slice = step / HALVES;
    Fragment a[S::PATCHES_DOWN], b, loaded;
#pragma unroll
    for (int y = 0; y < S::PATCHES_DOWN; y++) {
      load_fragment<S, S::ROWS, In::A_MAJOR>(In::IS_FP8 ? loaded : a[y], stage, row + 16 * y,
                                             slice);
      if constexpr (In::IS_FP8) widen(a[y], loaded, step % 2, product.a.type);
    }
#pragma unroll
    for (int x = 0; x < S::PATCHES_ACROSS; x++) {
      load_fragment<S, S::COLS, In::B_MAJOR>(In::IS_FP8 ? loaded : b, stage + S::ROWS * S::DEPTH,
                                             col + 16 * x, slice);
      if constexpr (In::IS_FP8) widen(b, loaded, step % 2, product.b.type);
#pragma unroll
      for (int y = 0; y < S::PATCHES_DOWN; y++)
        multiply_patch<(In::IS_FP8 ? BSK_F16 : In::A_TYPE)>(
            sums + (y * S::PATCHES_ACROSS + x) * PATCH_VALUES, a[y], b);
    }
  }
}

template <class S>
BSK_DEVICE void store_sums(const bsk_product &product, const bsk_tile &tile, int row, int col,
                           const float (&sums)[S::SUMS]) {
  const Parts<S::SUMS> parts(product, *tile.piece, tile.slab, threadIdx.x / WARP, S::WARPS);
  if (!parts.contribute(sums)) return;
  const bsk_view &out = product.out;
  const int64_t corner = bsk_view_locate(&out, tile.batch, tile.head, row, col);
  for_each_patch(sums, [&](int i, PatchValues &values) {
    const int y = i / S::PATCHES_ACROSS * BSK_PATCH, x = i % S::PATCHES_ACROSS * BSK_PATCH;
    const Patch<false> patch(product, row + y, col + x,
                             corner + y * out.row_stride + x * out.col_stride);
    parts.total(i, values);
    patch.finish(values);
    patch.store(product.epilogue.out, values);
  });
}

template <class S>
__global__ void __launch_bounds__(S::THREADS, S::RESIDENTS)
    multiply(const __grid_constant__ bsk_product product) {
  extern __shared__ __align__(128) char shared[];
  const bsk_tile tile = bsk_tile_at<uint32_t>(&product, blockIdx.x);
  const int row = static_cast<int>(tile.row) * S::ROWS, col = static_cast<int>(tile.col) * S::COLS;
  const int rows_left = static_cast<int>(product.out.rows) - row;
  const int cols_left = static_cast<int>(product.out.cols) - col;
  if (!has_work(product.split, *tile.piece) || (rows_left <= 0 && !product.out.block)) return;

  const int warp = threadIdx.x / WARP, depth = S::DEPTH / element_bytes(product.a.type);
  const int warp_row = warp / S::WARPS_ACROSS * S::PATCHES_DOWN * BSK_PATCH;
  const int warp_col = warp % S::WARPS_ACROSS * S::PATCHES_ACROSS * BSK_PATCH;
  const auto stage = [&](uint32_t step) {
    return shared_address(shared) + step % S::STAGES * S::STAGE_BYTES;
  };

  Runs runs(product, tile, row, col, depth);
  float sums[S::SUMS] = {};
  // The copies run STAGES - 1 steps ahead, so the first rounds only copy.
#pragma unroll 1
  for (int step = 1 - S::STAGES, copied = 0; step < copied; step++) {
    if (step >= 0) {
      copy_wait<S::STAGES - 2>();
      __syncthreads();
    }
    if (runs.any_left()) {
      const uint32_t target = stage(copied++);
      copy_input<S, S::ROWS>(target, product.a, product.a_is_k_major, product.a_data, runs.a_at,
                             rows_left, runs.length);
      copy_input<S, S::COLS>(target + S::ROWS * S::DEPTH, product.b, product.b_is_k_major,
                             product.b_data, runs.b_at, cols_left, runs.length);
      runs.advance(depth);
    }
    copy_commit();
    if (step >= 0)
      with_inputs<Types::ANY_FP8_AS_ONE>(product, [&](auto inputs) {
        multiply_stage<S, decltype(inputs)>(product, sums, stage(step), warp_row, warp_col);
      });
  }
  store_sums<S>(product, tile, row + warp_row, col + warp_col, sums);
}

} // namespace
} // namespace bsk

// Tile; warps down and across; bytes of k a stage; stages; residents. All fit Ada's 99 KB.
using bsk::Shape;
#define SM80_KERNEL(...)                                                                           \
  BSK_KERNEL((bsk::multiply<Shape<__VA_ARGS__>>), (Shape<__VA_ARGS__>::THREADS),                   \
             (Shape<__VA_ARGS__>::STAGES * Shape<__VA_ARGS__>::STAGE_BYTES))
const bsk_kernel bsk_matmul_sm80_128x128 = SM80_KERNEL(128, 128, 2, 2, 128, 3, 2);
const bsk_kernel bsk_matmul_sm80_64x256 = SM80_KERNEL(64, 256, 1, 4, 64, 4, 2);
const bsk_kernel bsk_matmul_sm80_64x64 = SM80_KERNEL(64, 64, 2, 2, 128, 3, 4);
const bsk_kernel bsk_matmul_sm80_32x128 = SM80_KERNEL(32, 128, 1, 4, 64, 4, 4);
const bsk_kernel bsk_matmul_sm80_32x32 = SM80_KERNEL(32, 32, 2, 1, 64, 8, 7);
const bsk_kernel bsk_matmul_sm80_16x128 = SM80_KERNEL(16, 128, 1, 2, 32, 6, 8);
const bsk_kernel bsk_matmul_sm80_16x16 = SM80_KERNEL(16, 16, 1, 1, 32, 8, 20);
