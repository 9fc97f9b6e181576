// To fp8 with block scales. A CTA keeps 128 x 128 elements in registers between finding their
// largest magnitudes and dividing by the scales. Half a warp has a row, and a thread one vector of
// every sixteenth.
#include <cfloat>

#include "common/overlap.cuh"
#include "host_device/experts.h"
#include "matmul/epilogue.cuh"
#include "pointwise/vectors.cuh"
#include "topology/warp.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_QUANTISE_THREADS, ACROSS = BSK_SCALE_BLOCK / BSK_VECTOR;
constexpr int DOWN = THREADS / ACROSS, HELD = BSK_SCALE_BLOCK / DOWN;
static_assert(BSK_VECTOR == PATCH_VALUES, "so that for_each_patch takes a vector at a time");

BSK_DEVICE bsk_place place_of(bsk_place first, int held) {
  first.row += held * DOWN;
  return first;
}

BSK_DEVICE int count_at(const bsk_view &view, bsk_place at) {
  return at.row < view.rows ? bsk_up_to(view.cols - at.col, BSK_VECTOR) : 0;
}

BSK_DEVICE void load(const bsk_array &in, bsk_place first, float (&held)[HELD * BSK_VECTOR]) {
  const auto load_whole = [&](auto floats) {
    const int64_t at = bsk_view_locate(&in.view, first.batch, first.head, first.row, first.col);
#pragma unroll
    for (int i = 0; i < HELD; i++)
      floats.unpack(*floats.at(in.data, at + i * DOWN * in.view.row_stride), held + i * BSK_VECTOR);
  };
  if (in.aligned && !in.view.is_sparse && in.view.type != BSK_F32 &&
      count_at(in.view, place_of(first, HELD - 1)) == BSK_VECTOR)
    return in.view.type == BSK_F16 ? load_whole(Floats<BSK_F16>{}) : load_whole(Floats<BSK_BF16>{});
#pragma unroll
  for (int i = 0; i < HELD; i++) {
    const int count = count_at(in.view, place_of(first, i));
    const int64_t at = count ? bsk_stored_offset(&in.view, place_of(first, i)) : -1;
    const Vector<float> vector = at < 0 ? Vector<float>{} : load_vector<float>(in, at, 1, count);
    for (int j = 0; j < BSK_VECTOR; j++) held[i * BSK_VECTOR + j] = vector.values[j];
  }
}

// Zeros stand beyond the matrix, for a sparse output's padding.
BSK_DEVICE void store(const bsk_array &out, bsk_place at, const PatchValues &values, float scale) {
  const int64_t offset = bsk_stored_offset(&out.view, at);
  if (offset < 0) return;
  uint64_t bytes = 0;
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i += 2)
    bytes |= uint64_t{__nv_cvt_float2_to_fp8x2({values[i] / scale, values[i + 1] / scale},
                                               __NV_SATFINITE, fp8_format(out.view.type))}
             << 8 * i;
  uint8_t *to = static_cast<uint8_t *>(out.data) + offset;
  const int count = out.view.is_sparse ? BSK_VECTOR : count_at(out.view, at);
  if (count == BSK_VECTOR && out.aligned) return store_bits(BSK_VECTOR, to, 0, bytes);
#pragma unroll 1
  for (int i = 0; i < count; i++) to[i] = bytes >> 8 * i;
}

// Magnitudes rise with their bits.
BSK_DEVICE float largest_of(uint32_t lanes, float magnitude) {
  return __uint_as_float(__reduce_max_sync(lanes, __float_as_uint(magnitude)));
}

BSK_DEVICE float largest_in_row(const PatchValues &values) {
  float largest = 0;
  for (const float value : values) largest = fmaxf(largest, fabsf(value));
  for (int bit = 1; bit < ACROSS; bit *= 2)
    largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, bit));
  return largest;
}

BSK_DEVICE float largest_in_cta(float magnitude) {
  __shared__ float of_warps[THREADS / WARP];
  magnitude = largest_of(ALL_LANES, magnitude);
  if (lane_index() == 0) of_warps[warp_index()] = magnitude;
  __syncthreads();
  return largest_of(ALL_LANES, of_warps[lane_index() % (THREADS / WARP)]);
}

__global__ void __launch_bounds__(THREADS, 2)
    quantise(const __grid_constant__ bsk_quantise_call call) {
  join_chain();
  bsk_place first = bsk_quantised_square(&call, blockIdx.x);
  first.row += threadIdx.x / ACROSS, first.col += threadIdx.x % ACROSS * BSK_VECTOR;
  float held[HELD * BSK_VECTOR];
  load(call.in, first, held);
  float largest = 0;
  if (!call.by_row) {
    for (const float value : held) largest = fmaxf(largest, fabsf(value));
    largest = largest_in_cta(largest);
  }
  for_each_patch(held, [&](int i, const PatchValues &values) {
    if (call.by_row) largest = largest_in_row(values);
    const float scale = fmaxf(largest / call.largest, FLT_MIN);
    store(call.out, place_of(first, i), values, scale);
    if (call.by_row ? threadIdx.x % ACROSS == 0 : threadIdx.x + i == 0)
      if (float *to = bsk_scale_of(&call, place_of(first, i))) *to = scale;
  });
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_quantise_kernel = BSK_KERNEL(bsk::quantise, bsk::THREADS, 0);
