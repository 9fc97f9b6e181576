// The grouped product in plain CUDA, for what the tensor cores do not take. A thread has one
// element of each half of a tile, and reads the inputs an element at a time.
#include "common/overlap.cuh"
#include "grouped/finish.cuh"
#include "host_device/bricks.h"

namespace bsk {
namespace {

constexpr bsk_grouped_shape SHAPE = bsk_grouped_generic_shape;
constexpr int COLS = SHAPE.cols, THREADS = SHAPE.half_rows * COLS;

BSK_DEVICE float input(const bsk_grouped_product &product, bsk_type type, const void *array,
                       int64_t at) {
  const float value = load_float(type, array, at);
  return product.precision == BSK_PRECISION_TF32
             ? __uint_as_float(__float_as_uint(value) & 0xffffe000)
             : value;
}

// Over the BSK_PATCH elements from `first` on, as far as the tile has them.
BSK_DEVICE float sum_step(const bsk_grouped_product &product, const bsk_grouped_tile &tile, int row,
                          int col, int first) {
  const bsk_view &a = product.a, &b = product.b;
  const int count = min(tile.k - first, BSK_PATCH), k = tile.first_k + first;
  const uint8_t *corner =
      static_cast<const uint8_t *>(product.a_data) + bsk_locate_corner(&a, tile.group, 0, row, k);
  int source = product.ragged_k ? 0 : bsk_source_of(&product, col);
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < count; i++) {
    const int64_t a_at =
        bsk_view_is_compressed(&a) ? bsk_locate_kept(a.type, corner, row, k + i) : i * a.col_stride;
    if (product.ragged_k) source = bsk_source_of(&product, k + i);
    const int64_t b_at = product.ragged_k ? source * b.col_stride + col * b.row_stride
                                          : source * b.row_stride + (k + i) * b.col_stride;
    if (a_at >= 0)
      sum += input(product, a.type, corner, a_at) *
             (source < 0 ? 0 : input(product, b.type, product.b_data, b_at));
  }
  if (!product.a_block_scales || source < 0) return sum;
  return sum * (*bsk_a_block_scale(&product, tile.group, row, k) *
                *bsk_b_block_scale(&product, source, k));
}

BSK_DEVICE float sum_of(const bsk_grouped_product &product, const bsk_grouped_tile &tile, int half,
                        int y, int x) {
  const int row = bsk_row_of_half(&product, &tile, half, y);
  if (row < 0 || x >= tile.cols) return 0;
  float sum = 0;
  for (bsk_strip_walk walk = bsk_start_strip(&product.a, &tile, row); walk.k != BSK_NO_K;
       bsk_advance_strip(&product.a, &tile, BSK_PATCH, &walk))
    sum += sum_step(product, tile, row, tile.col + x, walk.k);
  if (product.epilogue.scales[1].data) sum *= bsk_col_scale(&product, tile.col + x);
  const RowTerms terms = row_terms(product, tile.group, row);
  return fmaf(sum, terms.factor, terms.bias);
}

__global__ void __launch_bounds__(THREADS, 2)
    multiply_groups_plainly(const __grid_constant__ bsk_grouped_product product) {
  const int y = threadIdx.x % SHAPE.half_rows, x = threadIdx.x / SHAPE.half_rows;
  join_chain();
  for (bsk_group_cursor at = bsk_first_group(&product, blockIdx.x);
       bsk_find_group(&product, COLS, &at); at.index += gridDim.x) {
    const bsk_grouped_tile tile = bsk_grouped_tile_at(&product, COLS, &at);
    float up = 0;
#pragma unroll 1
    for (int half = 1; half >= 0; half--) {
      const float sum = sum_of(product, tile, half, y, x);
      if (half == 1 && product.gate == BSK_GATE_FORWARD)
        up = sum;
      else
        finish_element(product, tile, tile.row + half * product.second_half + y, x, sum, up);
    }
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_grouped_generic = BSK_KERNEL(bsk::multiply_groups_plainly, bsk::THREADS, 0);
