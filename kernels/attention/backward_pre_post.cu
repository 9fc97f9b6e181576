// The memory-bound launches around the backward pass. A CTA takes 64 queries of one head, or a
// part of a split item.
#include "attention/partial_rows.cuh"
#include "common/overlap.cuh"

namespace bsk {
namespace {

constexpr int THREADS = 256, ROW_LANES = 16, ROWS_AT_ONCE = THREADS / ROW_LANES;

// The last come first. The kernel between starts with the first heads, and so finds them in L2; and
// it leaves the last ones there.
BSK_DEVICE bsk_walk_item own_queries(const bsk_attention_call &call) {
  return bsk_rows_of_cta(&call, BSK_BY_QUERIES, gridDim.x - 1 - blockIdx.x, BSK_STEP);
}

template <bsk_type TYPE> BSK_DEVICE float dot_of_eight(uint4 a, uint4 b) {
  const uint32_t left[] = {a.x, a.y, a.z, a.w}, right[] = {b.x, b.y, b.z, b.w};
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const float2 x = unpack_pair<TYPE>(left[i]), y = unpack_pair<TYPE>(right[i]);
    sum += x.x * y.x + x.y * y.y;
  }
  return sum;
}

// One lane's part of the dot product of a query's out and d_out.
BSK_DEVICE float partial_delta(const bsk_attention_call &call, int batch, int head, int query) {
  const bsk_view &out = call.out.view, &d_out = call.d_out.view;
  const int64_t in_out = bsk_row_offset(&call, BSK_BY_QUERIES, &out, {batch, head, query});
  const int64_t in_d_out = bsk_row_offset(&call, BSK_BY_QUERIES, &d_out, {batch, head, query});
  const int lane = threadIdx.x % ROW_LANES;
  float sum = 0;
  if (call.vectorised) {
    for (int i = lane; i < out.cols / 8; i += ROW_LANES) {
      const uint4 a = static_cast<const uint4 *>(call.out.data)[in_out / 8 + i];
      const uint4 b = static_cast<const uint4 *>(call.d_out.data)[in_d_out / 8 + i];
      sum += out.type == BSK_F16 ? dot_of_eight<BSK_F16>(a, b) : dot_of_eight<BSK_BF16>(a, b);
    }
    return sum;
  }
#pragma unroll 1
  for (int i = lane; i < out.cols; i += ROW_LANES)
    sum += load_float(out.type, call.out.data, in_out + i * out.col_stride) *
           load_float(out.type, call.d_out.data, in_d_out + i * d_out.col_stride);
  return sum;
}

BSK_DEVICE void prepare_queries(const bsk_attention_call &call, bsk_walk_item own) {
  const int64_t first = bsk_padded_query(&call, own.batch, own.head, own.row);
  const int length = bsk_band_of(&call, BSK_BY_QUERIES, own.batch).rows;
  const int64_t first_lse = bsk_query_index(&call, own.batch, own.head, own.row);
  auto *acc = reinterpret_cast<float4 *>(call.d_q_sums + first * call.d_q_width);
  for (int i = threadIdx.x; i < BSK_STEP * call.d_q_width / 4; i += THREADS) acc[i] = {};

  for (int row = threadIdx.x / ROW_LANES; row < BSK_STEP; row += ROWS_AT_ONCE) {
    const int query = own.row + row;
    float lse = -INFINITY, delta = 0;
    if (query < length) {
      lse = call.lse[first_lse + row];
      delta = partial_delta(call, own.batch, own.head, query);
      if (threadIdx.x % ROW_LANES == 0) delta -= bsk_lse_gradient(&call, first_lse + row);
    }
    for (int lanes = 1; lanes < ROW_LANES; lanes *= 2)
      delta += __shfl_xor_sync(ALL_LANES, delta, lanes);
    if (threadIdx.x % ROW_LANES != 0) continue;
    // From 2^24 on, a float has lost the weights' sum, and their powers could overflow.
    call.lse2[first + row] = fabsf(lse) >= 0x1p24f ? INFINITY : lse * LOG2_E;
    call.deltas[first + row] = delta;
  }
}

// Fills the workspace: lse2, the deltas, and zeros in the counters and in d_q_sums. It may run
// beside the kernel that builds a walk, and then ends after it.
__global__ void __launch_bounds__(THREADS)
    prepare(const __grid_constant__ bsk_attention_call call) {
  if (blockIdx.x == 0 && threadIdx.x < 2) call.claimed[threadIdx.x] = 0;
  const bsk_walk_item own = own_queries(call);
  if (own.row != BSK_NO_ROW) prepare_queries(call, own);
  if (blockIdx.x + 1 == gridDim.x) await_earlier_kernels();
}

// Scales d_q_sums into d_q. Sixteen adjacent sums are eight columns of two rows, eight apart.
__global__ void __launch_bounds__(THREADS)
    round_d_q(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = own_queries(call);
  if (own.row == BSK_NO_ROW) return;
  const bsk_view &view = call.d_q.view;
  const int queries = bsk_sequence_of(&call, BSK_BY_QUERIES, own.batch).tokens;
  const int64_t first_row = bsk_row_offset(&call, BSK_BY_QUERIES, &view, {own.batch, own.head, 0});
  const int chunks = call.d_q_width / 8;
  const auto *tile = reinterpret_cast<const float4 *>(
      call.d_q_sums + bsk_padded_query(&call, own.batch, own.head, own.row) * call.d_q_width);
  const auto rounded = [&](float first, float second) {
    return scaled_pair(view.type, first, second, call.scale);
  };

  for (int i = threadIdx.x; i < BSK_STEP / 2 * chunks; i += THREADS) {
    const int chunk = i % chunks, strip = i / chunks / 8, row = i / chunks % 8;
    if (8 * chunk >= view.cols) continue;
    const float4 *acc = tile + bsk_d_q_offset(call.d_q_width, strip, 8 * chunk) / 4 + 4 * row;
    const float4 a = acc[0], b = acc[1], c = acc[2], d = acc[3];
    const int query = own.row + strip * BSK_STRIP + row;
    auto *target =
        static_cast<uint4 *>(call.d_q.data) + chunk + (first_row + query * view.row_stride) / 8;
    if (query < queries)
      *target = {rounded(a.x, a.y), rounded(b.x, b.y), rounded(c.x, c.y), rounded(d.x, d.y)};
    if (query + 8 < queries)
      target[view.row_stride] = {rounded(a.z, a.w), rounded(b.z, b.w), rounded(c.z, c.w),
                                 rounded(d.z, d.w)};
  }
}

// Adds the parts of split items into d_k and d_v. The CTAs of an item's parts share its tile out.
__global__ void __launch_bounds__(THREADS)
    add_parts(const __grid_constant__ bsk_attention_call call) {
  const int own_part = gridDim.x - 1 - blockIdx.x; // the last are still in L2
  if (!bsk_is_part(&call, own_part)) return;
  const bsk_item_part own = call.parts[own_part];
  const int across = call.part_width / 4, first_part = own_part - own.which;
  const int keys = bsk_sequence_of(&call, BSK_BY_KEYS, own.item.batch).tokens;
  for (int i = own.which * THREADS + threadIdx.x; i < 2 * call.part_rows * across;
       i += own.count * THREADS) {
    const int gradient = i / across / call.part_rows, row = i / across % call.part_rows;
    const int key = own.item.row + row, col = i % across * 4;
    if (key >= keys || col >= (gradient ? call.d_v : call.d_k).view.cols) continue;
    Addend sums;
#pragma unroll 8
    for (int part = first_part; part < first_part + own.count; part++)
      sums.merge(Addend::at(bsk_part_sums(&call, part, gradient, row), call.part_width, col));
    sums.finish(call, BSK_BY_KEYS, {own.item.batch, own.item.head, key},
                gradient * call.part_width + col, call.part_width);
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_attention_prepare_kernel = BSK_KERNEL(bsk::prepare, bsk::THREADS, 0);
const bsk_kernel bsk_attention_round_d_q_kernel = BSK_KERNEL(bsk::round_d_q, bsk::THREADS, 0);
const bsk_kernel bsk_attention_add_parts_kernel = BSK_KERNEL(bsk::add_parts, bsk::THREADS, 0);
