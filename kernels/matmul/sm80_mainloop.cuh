// The matmul for mma.sync and cp.async, but for how A is copied and a stage is multiplied.
//
// A CTA computes one tile, which lies within one block of each sparse operand; each warp takes a
// rectangle of it. Shared memory is a ring of stages, each with DEPTH bytes of k of A and then of
// B. All threads copy and all multiply, with one __syncthreads a step. Whatever lies beyond a
// matrix or a segment of k is filled with zeros in both inputs.
#pragma once

#include "common/ampere.cuh"
#include "host_device/matmul_sm80.h"
#include "matmul/inputs.cuh"
#include "matmul/k_iterator.cuh"
#include "matmul/tile_store.cuh"
#include "matmul/widen_fp8.cuh"

namespace bsk {

// Asking for more CTAs than an SM holds is an error. All hold 16.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int MOST_RESIDENTS = 32;
#else
constexpr int MOST_RESIDENTS = 16;
#endif

template <const bsk_matmul_shape &SHAPE, bool A_IS_COMPRESSED> struct Sm80Shape {
  static constexpr bool COMPRESSED = A_IS_COMPRESSED;
  static constexpr int ROWS = SHAPE.rows, COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes;
  static constexpr int WARPS_ACROSS = SHAPE.warps_across, WARPS = SHAPE.warps_down * WARPS_ACROSS;
  static constexpr int THREADS = WARPS * WARP;
  static constexpr int PATCHES_DOWN = ROWS / SHAPE.warps_down / BSK_PATCH; // per warp
  static constexpr int PATCHES_ACROSS = COLS / WARPS_ACROSS / BSK_PATCH;   // per warp
  static constexpr int ACC_REGS = PATCHES_DOWN * PATCHES_ACROSS * PATCH_VALUES;
  static constexpr int B_AT = bsk_sm80_a_bytes(SHAPE, COMPRESSED), STAGES = SHAPE.stages;
  static constexpr int BYTES = bsk_sm80_shared_bytes(SHAPE, COMPRESSED),
                       STAGE_BYTES = BYTES / STAGES;
  static constexpr int RESIDENTS =
      SHAPE.residents < MOST_RESIDENTS ? SHAPE.residents : MOST_RESIDENTS;

  static_assert(BYTES <= 99 * 1024, "Ada has no more");

  // Sharing code keeps the library small, but the short steps of a small tile would feel it.
  static constexpr bool SHARES_CODE = SHAPE.rows * SHAPE.cols > 32 * 32;

  template <class Body>
  static BSK_DEVICE void with_own_inputs(const bsk_product &product, Body body) {
    with_inputs<SHARES_CODE ? Types::ALIKE_AS_ONE : Types::FP8_AS_ONE, COMPRESSED>(product, body);
  }

  // The warp's corner in the tile.
  static BSK_DEVICE int warp_row() {
    return threadIdx.x / WARP / WARPS_ACROSS * PATCHES_DOWN * BSK_PATCH;
  }
  static BSK_DEVICE int warp_col() {
    return threadIdx.x / WARP % WARPS_ACROSS * PATCHES_ACROSS * BSK_PATCH;
  }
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

// A Kernel is an Sm80Shape, made from the product, with:
//   depth(type)                                  the k of one step;
//   copy_a<In>(target, tile, k_iterator, rows_left);
//   multiply<In>(acc, stage).
template <class Kernel, class In>
BSK_DEVICE void mainloop(const bsk_product &product, const bsk_tile &tile, KIterator &k_iterator,
                         int rows_left, int cols_left, float (&acc)[Kernel::ACC_REGS]) {
  extern __shared__ __align__(128) char shared[];
  const int depth = Kernel::depth(In::A_TYPE);
  const Kernel kernel(product);
  const auto stage = [&](uint32_t step) {
    return shared_address(shared) + step % Kernel::STAGES * Kernel::STAGE_BYTES;
  };

  // The copies run STAGES - 1 steps ahead, so the first rounds only copy.
#pragma unroll 1
  for (int step = 1 - Kernel::STAGES, copied = 0; step < copied; step++) {
    const bool copies = k_iterator.any_left();
    if (step >= 0) {
      copy_wait<Kernel::STAGES - 2>();
      __syncthreads();
    }
    if (copies) {
      const uint32_t target = stage(copied++);
      kernel.template copy_a<In>(target, tile, k_iterator, rows_left);
      copy_input<Kernel, Kernel::COLS, In::B_MAJOR, In::ELEMENT_BYTES>(
          target + Kernel::B_AT, product.b, product.b_data, k_iterator.b_at, cols_left,
          Kernel::COMPRESSED ? min(k_iterator.length, depth) : k_iterator.length);
      k_iterator.advance(depth);
    }
    copy_commit();
    if (step < 0) continue;
    // f16 may share bf16's loop, of which finding and copying the inputs is most of the code.
    using Half = Inputs<BSK_F16, BSK_F16, In::A_MAJOR, In::B_MAJOR>;
    if (Kernel::SHARES_CODE && In::IS_16_BIT && product.a.type == BSK_F16)
      kernel.template multiply<Half>(acc, stage(step));
    else
      kernel.template multiply<In>(acc, stage(step));
  }
}

template <class Kernel>
__global__ void __launch_bounds__(Kernel::THREADS, Kernel::RESIDENTS)
    multiply_sm80(const __grid_constant__ bsk_product product) {
  const bsk_tile tile = bsk_tile_at<uint32_t>(&product, blockIdx.x);
  const int row = static_cast<int>(tile.row) * Kernel::ROWS,
            col = static_cast<int>(tile.col) * Kernel::COLS;
  const int rows_left = static_cast<int>(product.out.rows) - row;
  const int cols_left = static_cast<int>(product.out.cols) - col;
  if (bsk_is_idle(tile.item) || !bsk_has_work(&product.split, tile.item) ||
      (rows_left <= 0 && !product.out.is_sparse))
    return;

  KIterator k_iterator(product, tile, row, col, Kernel::depth(product.a.type));
  float acc[Kernel::ACC_REGS] = {};
  Kernel::with_own_inputs(product, [&](auto inputs) {
    mainloop<Kernel, decltype(inputs)>(product, tile, k_iterator, rows_left, cols_left, acc);
  });
  store_tile<Kernel::PATCHES_ACROSS, Kernel::SHARES_CODE && !Kernel::COMPRESSED>(
      product, tile, row + Kernel::warp_row(), col + Kernel::warp_col(), Kernel::WARPS, acc);
}

// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot stand in brackets.
#define BSK_DEFINE_SM80_KERNEL(name, Kernel)                                                       \
  const bsk_kernel name =                                                                          \
      BSK_KERNEL(bsk::multiply_sm80<bsk::Kernel<name##_shape>>,                                    \
                 bsk::Kernel<name##_shape>::THREADS, bsk::Kernel<name##_shape>::BYTES)
// NOLINTEND(bugprone-macro-parentheses)

} // namespace bsk
