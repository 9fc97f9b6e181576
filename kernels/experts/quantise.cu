// To fp8 with block scales. A CTA keeps 128 x 128 elements in registers between finding their
// largest magnitudes and dividing by the scales. Half a warp has a row, and a thread one vector of
// every sixteenth.
#include <cfloat>

#include "common/overlap.cuh"
#include "host_device/experts.h"
#include "pointwise/vectors.cuh"
#include "topology/warp.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_QUANTISE_THREADS, ACROSS = BSK_SCALE_BLOCK / BSK_VECTOR;
constexpr int DOWN = THREADS / ACROSS, HELD = BSK_SCALE_BLOCK / DOWN;

BSK_DEVICE bsk_place place_of(bsk_place first, int held) {
  first.row += held * DOWN;
  return first;
}

BSK_DEVICE int count_at(const bsk_view &view, bsk_place at) {
  return at.row < view.rows ? bsk_up_to(view.cols - at.col, BSK_VECTOR) : 0;
}

BSK_DEVICE void load(const bsk_array &in, bsk_place first, Vector<float> (&held)[HELD]) {
  const auto load_whole = [&](auto floats) {
    const int64_t at = bsk_view_locate(&in.view, first.batch, first.head, first.row, first.col);
#pragma unroll
    for (int i = 0; i < HELD; i++)
      floats.unpack(*floats.at(in.data, at + i * DOWN * in.view.row_stride), held[i].values);
  };
  if (in.aligned && !in.view.is_sparse && in.view.type != BSK_F32 &&
      count_at(in.view, place_of(first, HELD - 1)) == BSK_VECTOR)
    return in.view.type == BSK_F16 ? load_whole(Floats<BSK_F16>{}) : load_whole(Floats<BSK_BF16>{});
#pragma unroll
  for (int i = 0; i < HELD; i++) {
    const int count = count_at(in.view, place_of(first, i));
    const int64_t at = count ? bsk_stored_offset(&in.view, place_of(first, i)) : -1;
    held[i] = at < 0 ? Vector<float>{} : load_vector<float>(in, at, 1, count);
  }
}

// Zeros stand beyond the matrix, for a sparse output's padding.
BSK_DEVICE void store(const bsk_array &out, bsk_place at, Vector<float> vector, float scale) {
  const int64_t offset = bsk_stored_offset(&out.view, at);
  if (offset < 0) return;
  uint64_t bytes = 0;
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i += 2)
    bytes |=
        uint64_t{__nv_cvt_float2_to_fp8x2({vector.values[i] / scale, vector.values[i + 1] / scale},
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
  Vector<float> held[HELD];
  load(call.in, first, held);
  float largest[HELD] = {}, of_all = 0;
#pragma unroll
  for (int i = 0; i < HELD; i++) {
    for (const float value : held[i].values) largest[i] = fmaxf(largest[i], fabsf(value));
    of_all = fmaxf(of_all, largest[i]);
  }
  if (!call.by_row) of_all = largest_in_cta(of_all);
#pragma unroll
  for (int i = 0; i < HELD; i++) {
    for (int bit = 1; bit < ACROSS; bit *= 2)
      largest[i] = fmaxf(largest[i], __shfl_xor_sync(ALL_LANES, largest[i], bit));
    const float scale = fmaxf((call.by_row ? largest[i] : of_all) / call.largest, FLT_MIN);
    store(call.out, place_of(first, i), held[i], scale);
    if (call.by_row ? threadIdx.x % ACROSS == 0 : threadIdx.x + i == 0)
      if (float *to = bsk_scale_of(&call, place_of(first, i))) *to = scale;
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_quantise_kernel = BSK_KERNEL(bsk::quantise, bsk::THREADS, 0);
