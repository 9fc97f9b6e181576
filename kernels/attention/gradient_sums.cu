// The last sums of the backward pass: over the shares of a bias's gradient, and over the queries of
// a sink. Both have a fixed order.
#include "attention/bias_sums.cuh"
#include "common/overlap.cuh"

namespace bsk {
namespace {

constexpr int SINK_THREADS = 1024;

// Where there are many shares, adjacent threads take turns at an element's.
__global__ void __launch_bounds__(BSK_SHARE_THREADS)
    add_shares(const __grid_constant__ bsk_bias_call own) {
  await_earlier_kernels();
  const bsk_bias_tiling &tiling = own.tiling;
  const int64_t elements = bsk_bias_elements(&tiling);
  const int lanes = bsk_share_lanes(&tiling), each = BSK_SHARE_THREADS / lanes;
#pragma unroll 1
  for (int64_t first = int64_t{blockIdx.x} * each; first < elements;
       first += int64_t{gridDim.x} * each) {
    const int64_t index = first + threadIdx.x / lanes;
    const int64_t offset = index < elements ? bsk_bias_locate(&own, index) : -1;
    float sum = 0;
#pragma unroll 4
    for (int share = threadIdx.x % lanes; offset >= 0 && share < tiling.shares; share += lanes)
      sum += own.sums[share * elements + index];
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2)
      sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    if (offset < 0 || threadIdx.x % lanes) continue;
    if (tiling.is_relative)
      store_wide(own.call.relative.view.type, own.call.d_relative, offset, sum);
    else
      store_wide(own.call.bias.view.type, own.call.d_bias, offset, sum);
  }
}

// A sink's value is 0, and so is the gradient of its probability. Short sequences are taken several
// at a time.
__global__ void __launch_bounds__(SINK_THREADS)
    sink_gradient(const __grid_constant__ bsk_attention_call call) {
  __shared__ float scratch[SINK_THREADS / WARP];
  const int head = blockIdx.x, shift = bsk_log2(bsk_clamp(call.queries, 1, SINK_THREADS));
  const float sink = call.sinks[head];
  float sum = 0;
#pragma unroll 1
  for (int64_t batch = threadIdx.x >> shift; batch < call.batch && sink != -INFINITY;
       batch += SINK_THREADS >> shift) {
    const int queries = bsk_band_of(&call, BSK_BY_QUERIES, batch).rows;
    const float *lse = call.lse + bsk_query_index(&call, batch, head, 0);
    const int64_t first = bsk_padded_query(&call, batch, head, 0);
#pragma unroll 2
    for (int query = threadIdx.x & ((1 << shift) - 1); query < queries; query += 1 << shift) {
      const float residual = call.vectorised ? 0 : call.lse_residuals[first + query];
      sum -= expf(sink - lse[query] - residual) * call.deltas[first + query];
    }
  }
  sum = sum_over_cta<SINK_THREADS>(sum, scratch);
  if (threadIdx.x == 0) call.d_sinks[head] = sum;
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_attention_add_shares_kernel =
    BSK_KERNEL(bsk::add_shares, BSK_SHARE_THREADS, 0);
const bsk_kernel bsk_attention_d_sinks_kernel =
    BSK_KERNEL(bsk::sink_gradient, bsk::SINK_THREADS, 0);
