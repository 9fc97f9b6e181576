// Matmul with mma.sp for a compressed A. sm80_mainloop.cuh has the contract. A is copied as it is,
// one brick for each 64 rows, and a step is one brick deep.
#include "matmul/sm80_mainloop.cuh"

namespace bsk {
namespace {

// Bricks beyond the matrix repeat the first, so that all metadata is valid. They reach no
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
      // An 8-bit type's word has one row's metadata, and f16's has half of each of two rows'.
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

template <const bsk_matmul_shape &SHAPE> struct Compressed : Sm80Shape<SHAPE, true> {
  using S = Sm80Shape<SHAPE, true>;
  const bsk_product &product;

  BSK_DEVICE explicit Compressed(const bsk_product &product) : product(product) {}

  static BSK_DEVICE int depth(bsk_type type) { return bsk_brick_of(type).cols; }

  template <class In>
  BSK_DEVICE void copy_a(uint32_t target, const bsk_tile &tile, const KIterator &k_iterator,
                         int rows_left) const {
    copy_bricks<S, In>(target, product, bsk_view_matrix(&product.a, tile.batch, tile.head),
                       k_iterator.a_at, rows_left);
  }

  template <class In> BSK_DEVICE void multiply(float (&acc)[S::ACC_REGS], uint32_t stage) const {
    multiply_bricks<S, In>(product, acc, stage, S::warp_row(), S::warp_col());
  }
};

} // namespace
} // namespace bsk

BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_s24_128x128, Compressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_s24_64x128, Compressed);
BSK_DEFINE_SM80_KERNEL(bsk_matmul_sm80_s24_64x32, Compressed);
