// Matmul with mma.sync, for every product of uncompressed inputs. sm80_mainloop.cuh has the
// contract.
#include "matmul/sm80_mainloop.cuh"

namespace bsk {
namespace {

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

template <const bsk_matmul_shape &SHAPE> struct Uncompressed : Sm80Shape<SHAPE, false> {
  using S = Sm80Shape<SHAPE, false>;
  const bsk_product &product;
  const CachePolicy a_policy = cache_policy(product.a_is_read_once);

  BSK_DEVICE explicit Uncompressed(const bsk_product &product) : product(product) {}

  static BSK_DEVICE int depth(bsk_type type) { return S::DEPTH / bsk_input_bytes(type); }

  template <class In>
  BSK_DEVICE void copy_a(uint32_t target, const bsk_tile &, const KIterator &k_iterator,
                         int rows_left) const {
    const auto copy = [&](uint32_t to, auto... policy) {
      copy_input<S, S::ROWS, In::A_MAJOR, In::ELEMENT_BYTES>(
          to, product.a, product.a_data, k_iterator.a_at, rows_left, k_iterator.length, policy...);
    };
    if constexpr (S::COLS <= 32)
      // ptxas 13.0 emits an illegal instruction for a copy with a policy whose target has a
      // warp-uniform term. Passing it through a shuffle hides that.
      copy(__shfl_xor_sync(ALL_LANES, target + (threadIdx.x >> 10), 1), a_policy);
    else
      copy(target);
  }

  template <class In> BSK_DEVICE void multiply(float (&acc)[S::ACC_REGS], uint32_t stage) const {
    multiply_stage<S, In>(product, acc, stage, S::warp_row(), S::warp_col());
  }
};

} // namespace
} // namespace bsk

BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_128x128, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_64x256, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_64x64, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_32x128, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_32x32, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_32x16, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_32x16_deep, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_16x128, Uncompressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_16x16, Uncompressed);
