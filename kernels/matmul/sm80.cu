// Matmul with mma.sync and cp.async, for every product.
//
// A CTA computes one tile, which lies within one block of each sparse operand; each warp
// takes a rectangle of it. Shared memory is a ring of stages, each with DEPTH bytes of k of both
// inputs. All threads copy and all multiply, with one __syncthreads a step. Whatever lies beyond a
// matrix or a run is filled with zeros in both inputs. A compressed A is copied as it is, one
// brick for each 64 rows, and multiplied with mma.sp.
#include "common/ampere.cuh"
#include "host_device/matmul_compressed.h"
#include "matmul/inputs.cuh"
#include "matmul/k_iterator.cuh"
#include "matmul/tile_store.cuh"

namespace bsk {
namespace {

template <int TILE_ROWS, int TILE_COLS, int DOWN, int ACROSS, int DEPTH_BYTES, int STAGE_COUNT,
          int RESIDENT_CTAS, bool A_IS_COMPRESSED = false>
struct Shape {
  static constexpr int ROWS = TILE_ROWS, COLS = TILE_COLS, DEPTH = DEPTH_BYTES;
  static constexpr int WARPS_ACROSS = ACROSS, WARPS = DOWN * ACROSS, THREADS = WARPS * WARP;
  static constexpr int PATCHES_DOWN = ROWS / DOWN / BSK_PATCH;     // per warp
  static constexpr int PATCHES_ACROSS = COLS / ACROSS / BSK_PATCH; // per warp
  static constexpr int ACC_REGS = PATCHES_DOWN * PATCHES_ACROSS * PATCH_VALUES;
  static constexpr bool COMPRESSED = A_IS_COMPRESSED;
  static constexpr int B_AT =
      COMPRESSED ? ROWS / BSK_BRICK_ROWS * BSK_LARGEST_BRICK_BYTES : ROWS * DEPTH;
  static constexpr int STAGES = STAGE_COUNT, STAGE_BYTES = B_AT + COLS * DEPTH;
  static constexpr int RESIDENTS = RESIDENT_CTAS; // per SM; it caps the registers
};

// An input's part of a stage is lines of LINE_BYTES, as they lie in memory, from an aligned
// `start`.
template <int LINE_BYTES> BSK_DEVICE uint32_t place(uint32_t start, int line, int byte) {
  if constexpr (LINE_BYTES > 128) return start + line * LINE_BYTES + (byte ^ line % 8 * 16);
  return start + swizzle(line * LINE_BYTES + byte, LINE_BYTES);
}

template <int THREADS, int LINES, int LINE_BYTES, class... Policy>
BSK_DEVICE void copy_lines(uint32_t target, const char *source, int64_t pitch, int lines_left,
                           int bytes_left, Policy... policy) {
  constexpr int CHUNKS = LINE_BYTES / 16, LINES_AT_ONCE = THREADS / CHUNKS;
  const int first_line = threadIdx.x / CHUNKS, byte = threadIdx.x % CHUNKS * 16;
  if (LINES < LINES_AT_ONCE && first_line >= LINES) return;
  const auto copy = [&](auto bytes_of_line) {
    const char *from = source + first_line * pitch + byte;
#pragma unroll
    for (int i = 0; i < LINES; i += LINES_AT_ONCE, from += LINES_AT_ONCE * pitch)
      copy_async(place<LINE_BYTES>(target, first_line + i % 8, byte) + i / 8 * 8 * LINE_BYTES, from,
                 bytes_of_line(first_line + i), policy...);
  };
  // Filling with zeros takes several instructions a copy, so whole tiles go without.
  if (lines_left >= LINES && bytes_left >= LINE_BYTES) return copy([](int) { return 16; });
  const int bytes = max(0, min(bytes_left - byte, 16));
  copy([&](int line) { return line < lines_left ? bytes : 0; });
}

// Copies EXTENT rows of A or columns of B, of which `extent_left` exist.
template <class S, int EXTENT, Major MAJOR, int SIZE, class... Policy>
BSK_DEVICE void copy_input(uint32_t target, const bsk_view &input, const void *data, int64_t offset,
                           int extent_left, int k_left, Policy... policy) {
  const char *source = static_cast<const char *>(data) + offset * SIZE;
  if constexpr (MAJOR == Major::K)
    copy_lines<S::THREADS, EXTENT, S::DEPTH>(target, source, input.row_stride * SIZE, extent_left,
                                             min(k_left, S::DEPTH) * SIZE, policy...);
  else
    copy_lines<S::THREADS, S::DEPTH / SIZE, EXTENT * SIZE>(target, source, input.col_stride * SIZE,
                                                           k_left, min(extent_left, EXTENT) * SIZE,
                                                           policy...);
}

// 16 rows of A or columns of B by 32 bytes of k, as four quarters. mma.sync wants A's with the row
// changing first, and B's with k changing first.
using Fragment = uint32_t[4];
enum class Side { A, B };

template <class S, Side SIDE, Major MAJOR>
BSK_DEVICE void load_fragment(Fragment &to, uint32_t stage, int first, int slice) {
  constexpr int EXTENT = SIDE == Side::A ? S::ROWS : S::COLS;
  const uint32_t input = stage + (SIDE == Side::A ? 0 : S::B_AT);
  const int lane = lane_index(), odd = lane / 8 % 2, high = lane / 16;
  const int row = first + 8 * (SIDE == Side::A ? odd : high),
            k_half = 2 * slice + (SIDE == Side::A ? high : odd);
  if constexpr (MAJOR == Major::K)
    load_matrices<false>(to, place<S::DEPTH>(input, row + lane % 8, 16 * k_half));
  else
    load_matrices<true>(to, place<EXTENT * 2>(input, 8 * k_half + lane % 8, 2 * row));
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
template <Side SIDE>
BSK_DEVICE void widen(Fragment &to, const Fragment &from, int half, bsk_type type) {
  constexpr int ROW_STEP = SIDE == Side::A ? 1 : 2, K_STEP = 3 - ROW_STEP;
#pragma unroll
  for (int row = 0; row < 2 * ROW_STEP; row += ROW_STEP) {
    const uint32_t four = half ? from[row + K_STEP] : from[row];
    to[row] = widen_pair(__byte_perm(four, 0, 0x1404), type);
    to[row + K_STEP] = widen_pair(__byte_perm(four, 0, 0x3424), type);
  }
}

template <bsk_type TYPE>
BSK_DEVICE void multiply_patch(float *acc, const Fragment &a, const Fragment &b) {
  if constexpr (TYPE == BSK_I8) {
    int32_t integers[PATCH_VALUES];
    for (int i = 0; i < PATCH_VALUES; i++) integers[i] = __float_as_int(acc[i]);
    mma<TYPE>(integers, a, b[0], b[1]);
    mma<TYPE>(integers + 4, a, b[2], b[3]);
    for (int i = 0; i < PATCH_VALUES; i++) acc[i] = as_bits(integers[i]);
  } else {
    mma<TYPE>(acc, a, b[0], b[1]);
    mma<TYPE>(acc + 4, a, b[2], b[3]);
  }
}

// `row` and `col` are the warp's corner in the tile.
template <class S, class In>
BSK_DEVICE void multiply_stage(const bsk_product &product, float (&acc)[S::ACC_REGS],
                               uint32_t stage, int row, int col) {
  constexpr int SLICES = S::DEPTH / 32, HALVES = In::IS_FP8 ? 2 : 1;
#pragma unroll In::IS_FP8 ? 1 : SLICES
  for (int step = 0; step < SLICES * HALVES; step++) {
    const int slice = step / HALVES;
    Fragment a[S::PATCHES_DOWN], b, loaded;
#pragma unroll
    for (int y = 0; y < S::PATCHES_DOWN; y++) {
      load_fragment<S, Side::A, In::A_MAJOR>(In::IS_FP8 ? loaded : a[y], stage, row + 16 * y,
                                             slice);
      if constexpr (In::IS_FP8) widen<Side::A>(a[y], loaded, step % 2, product.a.type);
    }
#pragma unroll
    for (int x = 0; x < S::PATCHES_ACROSS; x++) {
      load_fragment<S, Side::B, In::B_MAJOR>(In::IS_FP8 ? loaded : b, stage, col + 16 * x, slice);
      if constexpr (In::IS_FP8) widen<Side::B>(b, loaded, step % 2, product.b.type);
#pragma unroll
      for (int y = 0; y < S::PATCHES_DOWN; y++)
        multiply_patch<(In::IS_FP8 ? BSK_F16 : In::A_TYPE)>(
            acc + (y * S::PATCHES_ACROSS + x) * PATCH_VALUES, a[y], b);
    }
  }
}

// Bricks beyond the matrix repeat the first, so that all metadata words are valid. They reach no
// output.
template <class S, class In>
BSK_DEVICE void copy_bricks(uint32_t target, const bsk_product &product, int64_t matrix,
                            int64_t offset, int rows_left) {
  const bsk_brick brick = bsk_brick_of(In::A_TYPE);
  const char *first =
      static_cast<const char *>(product.a_data) + matrix * brick.size + 16 * threadIdx.x;
#pragma unroll
  for (int row = 0; row < S::ROWS; row += BSK_BRICK_ROWS, target += BSK_LARGEST_BRICK_BYTES) {
    const int64_t down = row < rows_left ? row * product.a.row_stride : 0;
    const char *source = first + bsk_brick_offset(brick, offset - matrix + down);
#pragma unroll
    for (int byte = 0; byte < BSK_LARGEST_BRICK_BYTES; byte += 16 * S::THREADS)
      if (byte + 16 * static_cast<int>(threadIdx.x) < brick.bytes)
        copy_async(target + byte + 16 * threadIdx.x, source + byte);
  }
}

// The lane's pair of fp8 values among the eight at `address`, as f16. Codes depend on the order of
// k, so `widen` will not do.
BSK_DEVICE uint32_t load_widened(uint32_t address, bsk_type type) {
  const uint32_t four = load_shared(address + (lane_index() & 2) * 2);
  return widen_pair(__byte_perm(four, 0, lane_index() % 2 ? 0x3424 : 0x1404), type);
}

// Sixteen rows of a brick, over one instruction's k.
template <class In, int HALF> struct KeptFragment {
  Fragment values;
  uint32_t metadata;

  BSK_DEVICE void load(uint32_t stage, int tile_row, bsk_type type) {
    constexpr int CHUNK = BSK_BRICK_ROWS * BSK_CHUNK_BYTES;
    const int lane = lane_index(), row = tile_row % BSK_BRICK_ROWS;
    const uint32_t brick = stage + tile_row / BSK_BRICK_ROWS * BSK_LARGEST_BRICK_BYTES;
    const uint32_t word = brick + bsk_brick_of(In::A_TYPE).value_bytes + 8 * row + 4 * lane;
    if constexpr (In::IS_FP8) {
#pragma unroll
      for (int i = 0; i < 4; i++)
        values[i] = load_widened(brick + HALF * CHUNK +
                                     (row + lane / 4 + i % 2 * 8) * BSK_CHUNK_BYTES + i / 2 * 8,
                                 type);
      // An 8-bit type's word has one row's metadata words, and f16's has half of each of two rows'.
      metadata =
          __byte_perm(load_shared(word & ~4), load_shared(word | 4), lane % 2 ? 0x7632 : 0x5410);
    } else {
      load_matrices<false>(values, brick + (2 * HALF + lane / 16) * CHUNK +
                                       (row + lane % 16) * BSK_CHUNK_BYTES);
      metadata = load_shared(word);
    }
  }

  BSK_DEVICE void multiply(float *acc, const Fragment &b) const {
    if constexpr (In::A_TYPE == BSK_I8) {
      int32_t integers[4];
      for (int i = 0; i < 4; i++) integers[i] = __float_as_int(acc[i]);
      sparse_mma<BSK_I8, HALF>(integers, values, b, metadata);
      for (int i = 0; i < 4; i++) acc[i] = as_bits(integers[i]);
    } else {
      sparse_mma<(In::IS_FP8 ? BSK_F16 : In::A_TYPE), HALF>(acc, values, b, metadata);
    }
  }
};

// A brick is two instructions deep, or one in i8.
template <class S, class In, int HALF = 0>
BSK_DEVICE void multiply_bricks(const bsk_product &product, float (&acc)[S::ACC_REGS],
                                uint32_t stage, int row, int col) {
  KeptFragment<In, HALF> a[S::PATCHES_DOWN];
#pragma unroll
  for (int y = 0; y < S::PATCHES_DOWN; y++) a[y].load(stage, row + 16 * y, product.a.type);
#pragma unroll
  for (int x = 0; x < S::PATCHES_ACROSS; x++) {
    Fragment b[2];
#pragma unroll
    for (int slice = 0; slice < 2; slice++)
      if constexpr (In::IS_FP8)
        for (int i = 0; i < 4; i++)
          b[slice][i] = load_widened(place<S::DEPTH>(stage + S::B_AT,
                                                     col + 16 * x + i / 2 * 8 + lane_index() / 4,
                                                     32 * HALF + 16 * slice + i % 2 * 8),
                                     product.b.type);
      else
        load_fragment<S, Side::B, In::B_MAJOR>(b[slice], stage, col + 16 * x, 2 * HALF + slice);
#pragma unroll
    for (int y = 0; y < S::PATCHES_DOWN; y++) {
      float *patch = acc + (y * S::PATCHES_ACROSS + x) * PATCH_VALUES;
      a[y].multiply(patch, {b[0][0], b[0][1], b[1][0], b[1][1]});
      a[y].multiply(patch + 4, {b[0][2], b[0][3], b[1][2], b[1][3]});
    }
  }
  if constexpr (HALF == 0 && In::A_TYPE != BSK_I8)
    multiply_bricks<S, In, 1>(product, acc, stage, row, col);
}

// The k of one step.
template <class S> BSK_DEVICE int depth_of(bsk_type type) {
  return S::COMPRESSED ? bsk_brick_of(type).cols : S::DEPTH / element_bytes(type);
}

template <class S> BSK_DEVICE int warp_row() {
  return threadIdx.x / WARP / S::WARPS_ACROSS * S::PATCHES_DOWN * BSK_PATCH;
}
template <class S> BSK_DEVICE int warp_col() {
  return threadIdx.x / WARP % S::WARPS_ACROSS * S::PATCHES_ACROSS * BSK_PATCH;
}

template <class S, class In>
BSK_DEVICE void multiply_tile(const bsk_product &product, const bsk_tile &tile,
                              KIterator &k_iterator, int rows_left, int cols_left,
                              float (&acc)[S::ACC_REGS]) {
  extern __shared__ __align__(128) char shared[];
  constexpr int SIZE = In::ELEMENT_BYTES;
  const int depth = depth_of<S>(In::A_TYPE);
  const auto stage = [&](uint32_t step) {
    return shared_address(shared) + step % S::STAGES * S::STAGE_BYTES;
  };
  const CachePolicy a_policy = cache_policy(product.a_is_read_once);

  // The copies run STAGES - 1 steps ahead, so the first rounds only copy.
#pragma unroll 1
  for (int step = 1 - S::STAGES, copied = 0; step < copied; step++) {
    const bool copies = k_iterator.any_left();
    if (step >= 0) {
      copy_wait<S::STAGES - 2>();
      __syncthreads();
    }
    if (copies) {
      const uint32_t target = stage(copied++);
      if constexpr (S::COMPRESSED)
        copy_bricks<S, In>(target, product, bsk_view_matrix(&product.a, tile.batch, tile.head),
                           k_iterator.a_at, rows_left);
      else if constexpr (S::COLS <= 32)
        // ptxas 13.0 emits an illegal instruction for a copy with a policy whose target has a
        // warp-uniform term. Passing it through a shuffle hides that.
        copy_input<S, S::ROWS, In::A_MAJOR, SIZE>(
            __shfl_xor_sync(ALL_LANES, target + (threadIdx.x >> 10), 1), product.a, product.a_data,
            k_iterator.a_at, rows_left, k_iterator.length, a_policy);
      else
        copy_input<S, S::ROWS, In::A_MAJOR, SIZE>(target, product.a, product.a_data,
                                                  k_iterator.a_at, rows_left, k_iterator.length);
      copy_input<S, S::COLS, In::B_MAJOR, SIZE>(
          target + S::B_AT, product.b, product.b_data, k_iterator.b_at, cols_left,
          S::COMPRESSED ? min(k_iterator.length, depth) : k_iterator.length);
      k_iterator.advance(depth);
    }
    copy_commit();
    if (step < 0) continue;
    if constexpr (S::COMPRESSED)
      multiply_bricks<S, In>(product, acc, stage(step), warp_row<S>(), warp_col<S>());
    else
      multiply_stage<S, In>(product, acc, stage(step), warp_row<S>(), warp_col<S>());
  }
}

// Asking for more CTAs than a SM holds is an error. All hold 16.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int MOST_RESIDENTS = 32;
#else
constexpr int MOST_RESIDENTS = 16;
#endif

template <class S>
__global__ void __launch_bounds__(S::THREADS,
                                  S::RESIDENTS < MOST_RESIDENTS ? S::RESIDENTS : MOST_RESIDENTS)
    multiply(const __grid_constant__ bsk_product product) {
  const bsk_tile tile = bsk_tile_at<uint32_t>(&product, blockIdx.x);
  const int row = static_cast<int>(tile.row) * S::ROWS, col = static_cast<int>(tile.col) * S::COLS;
  const int rows_left = static_cast<int>(product.out.rows) - row;
  const int cols_left = static_cast<int>(product.out.cols) - col;
  if (!has_work(product.split, *tile.item) || (rows_left <= 0 && !product.out.block)) return;

  KIterator k_iterator(product, tile, row, col, depth_of<S>(product.a.type));
  float acc[S::ACC_REGS] = {};
  with_inputs<Types::ANY_FP8_AS_ONE, S::COMPRESSED>(product, [&](auto inputs) {
    multiply_tile<S, decltype(inputs)>(product, tile, k_iterator, rows_left, cols_left, acc);
  });
  store_tile<S::PATCHES_ACROSS>(product, tile, row + warp_row<S>(), col + warp_col<S>(), S::WARPS,
                                acc);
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
const bsk_kernel bsk_matmul_sm80_32x16 = SM80_KERNEL(32, 16, 2, 1, 64, 8, 8);
const bsk_kernel bsk_matmul_sm80_32x16_deep = SM80_KERNEL(32, 16, 2, 1, 256, 4, 4);
const bsk_kernel bsk_matmul_sm80_16x128 = SM80_KERNEL(16, 128, 1, 2, 32, 6, 8);
const bsk_kernel bsk_matmul_sm80_16x16 = SM80_KERNEL(16, 16, 1, 1, 32, 8, 20);
const bsk_kernel bsk_matmul_sm80_s24_128x128 = SM80_KERNEL(128, 128, 2, 4, 128, 3, 1, true);
const bsk_kernel bsk_matmul_sm80_s24_64x128 = SM80_KERNEL(64, 128, 1, 4, 128, 3, 3, true);
const bsk_kernel bsk_matmul_sm80_s24_64x32 = SM80_KERNEL(64, 32, 4, 1, 128, 5, 4, true);
