// Matmul for exact f32, with fused multiply-adds. sm80_mainloop.cuh has the contract.
//
// A thread's sums lie where mma.sync would leave them, so the epilogue is the same: in each patch
// two rows, eight apart, by two pairs of columns.
#include "matmul/sm80_mainloop.cuh"

namespace bsk {
namespace {

constexpr int SLICE = 4; // of k, that a thread reads at once

BSK_DEVICE const float *floats_at(uint32_t address) {
  return static_cast<const float *>(__cvta_shared_to_generic(address));
}

// One row of A or column of B, over a slice.
template <int EXTENT, int DEPTH, Major MAJOR>
BSK_DEVICE void load_slice(float (&to)[SLICE], uint32_t input, int row, int slice) {
  if constexpr (MAJOR == Major::K) {
    const float4 four =
        *reinterpret_cast<const float4 *>(floats_at(place<DEPTH>(input, row, 16 * slice)));
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
  } else {
#pragma unroll
    for (int i = 0; i < SLICE; i++)
      to[i] = *floats_at(place<4 * EXTENT>(input, SLICE * slice + i, 4 * row));
  }
}

template <const bsk_matmul_shape &SHAPE> struct Exact : Sm80Shape<SHAPE, false> {
  using S = Sm80Shape<SHAPE, false>;
  const bsk_product &product;

  BSK_DEVICE explicit Exact(const bsk_product &product) : product(product) {}

  static BSK_DEVICE int depth(bsk_type) { return S::DEPTH / sizeof(float); }

  template <class Body>
  static BSK_DEVICE void with_own_inputs(const bsk_product &product, Body body) {
    with_majors<BSK_F32, false>(product, body);
  }

  template <class In>
  BSK_DEVICE void copy_a(uint32_t target, const bsk_tile &, const KIterator &k_iterator,
                         int rows_left) const {
    copy_input<S, S::ROWS, In::A_MAJOR, sizeof(float)>(
        target, product.a, product.a_data, k_iterator.a_at, rows_left, k_iterator.length);
  }

  template <class In> BSK_DEVICE void multiply(float (&acc)[S::ACC_REGS], uint32_t stage) const {
    const int row = S::warp_row() + lane_index() / 4, col = S::warp_col() + lane_index() % 4 * 2;
#pragma unroll 2
    for (int slice = 0; slice < S::DEPTH / 16; slice++) {
      float a[2 * S::PATCHES_DOWN][SLICE], b[SLICE];
#pragma unroll
      for (int y = 0; y < 2 * S::PATCHES_DOWN; y++)
        load_slice<S::ROWS, S::DEPTH, In::A_MAJOR>(a[y], stage, row + 8 * y, slice);
#pragma unroll
      for (int x = 0; x < 4 * S::PATCHES_ACROSS; x++) {
        load_slice<S::COLS, S::DEPTH, In::B_MAJOR>(b, stage + S::B_AT, col + x / 2 * 8 + x % 2,
                                                   slice);
#pragma unroll
        for (int i = 0; i < SLICE; i++)
#pragma unroll
          for (int y = 0; y < 2 * S::PATCHES_DOWN; y++) {
            float &sum = acc[(y / 2 * S::PATCHES_ACROSS + x / 4) * PATCH_VALUES + x / 2 % 2 * 4 +
                             y % 2 * 2 + x % 2];
            sum = fmaf(a[y][i], b[i], sum);
          }
      }
    }
  }
};

} // namespace
} // namespace bsk

BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_f32_64x64, Exact);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_f32_32x32, Exact);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_f32_16x16, Exact);
