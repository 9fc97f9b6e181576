// The matmul that takes every problem: types, strides and block sizes are run-time values.
//
// A CTA computes one 16 x 16 patch of the output, a thread one element. For each 16 of k
// that both inputs store, the block converts their two patches to floats in shared memory.
#include "host_device/bricks.h"
#include "host_device/patch_iterator.h"
#include "matmul/activation.cuh"

namespace bsk {
namespace {

struct Element {
  float value;
  bool dropped; // by compression
};

// Zero outside the matrix.
BSK_DEVICE Element load_input(const bsk_product &product, const bsk_view &input, const void *data,
                              const bsk_tile &tile, int64_t row, int64_t k) {
  if (row >= input.rows || k >= input.cols) return {0, false};
  const uint8_t *corner =
      static_cast<const uint8_t *>(data) + bsk_locate_corner(&input, tile.batch, tile.head, row, k);
  const int at = bsk_view_is_compressed(&input) ? bsk_locate_kept(input.type, corner, row, k) : 0;
  if (at < 0) return {0, true};
  const float value = load_float(input.type, corner, at);
  const bool cut = product.precision == BSK_PRECISION_TF32;
  return {cut ? __uint_as_float(__float_as_uint(value) & 0xffffe000) : value, false};
}

BSK_DEVICE void store_result(const bsk_product &product, const bsk_tile &tile, int64_t row,
                             int64_t col, float sum, int32_t exact_sum) {
  const bsk_view &out = product.out;
  const bsk_epilogue &epilogue = product.epilogue;
  const bool inside = row < out.rows && col < out.cols;
  if (!inside && !out.is_sparse) return;
  const int64_t at = bsk_view_locate(&out, tile.batch, tile.head, row, col);
  if (out.type == BSK_I32) {
    auto *element = static_cast<uint32_t *>(epilogue.out) + at;
    *element = inside ? exact_sum + (epilogue.beta != 0 ? *element : 0) : 0;
    return;
  }

  float value[1] = {0};
  if (inside) {
    value[0] = epilogue.alpha * (product.a.type == BSK_I8 ? exact_sum : sum);
    for (const bsk_matmul_vector &scale : epilogue.scales)
      if (scale.data) value[0] *= vector_value(scale, BSK_F32, row, col);
    if (epilogue.beta != 0) value[0] += epilogue.beta * load_float(out.type, epilogue.out, at);
    if (epilogue.bias.data) value[0] += vector_value(epilogue.bias, epilogue.bias_type, row, col);
  }
  if (epilogue.pre_activation) store_float(out.type, epilogue.pre_activation, at, value[0]);
  activate(epilogue, value);
  if (epilogue.saved_input && inside)
    apply_gradient(epilogue, value, {load_float(out.type, epilogue.saved_input, at)});
  store_float(out.type, epilogue.out, at, value[0]);
}

__global__ void __launch_bounds__(BSK_PATCH *BSK_PATCH)
    multiply(const __grid_constant__ bsk_product product) {
  __shared__ Element a[BSK_PATCH][BSK_PATCH + 1];
  __shared__ float b[BSK_PATCH][BSK_PATCH + 1];
  const int y = threadIdx.x / BSK_PATCH, x = threadIdx.x % BSK_PATCH;
  const bsk_tile tile = bsk_tile_at<uint32_t>(&product, blockIdx.x);
  if (bsk_is_idle(tile.item)) return;
  const int64_t row = tile.row * BSK_PATCH, col = tile.col * BSK_PATCH;

  float sum = 0;
  uint32_t exact_sum = 0;
  for (int64_t k = bsk_next_common(&product, &tile, 0); k < product.a.cols;
       k = bsk_next_common(&product, &tile, k + BSK_PATCH)) {
    a[y][x] = load_input(product, product.a, product.a_data, tile, row + y, k + x);
    b[y][x] = load_input(product, product.b, product.b_data, tile, col + y, k + x).value;
    __syncthreads();
    float patch_sum = 0; // exact for i8: 16 products stay below 2^24
    for (int i = 0; i < BSK_PATCH; i++)
      if (!a[y][i].dropped) patch_sum += a[y][i].value * b[x][i];
    sum += patch_sum;
    exact_sum += __float2int_rn(patch_sum);
    __syncthreads();
  }
  store_result(product, tile, row + y, col + x, sum, static_cast<int32_t>(exact_sum));
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_matmul_generic = BSK_KERNEL(bsk::multiply, BSK_PATCH *BSK_PATCH, 0);
