// Joining results over different columns: the parts of a split tile, and the caller's two results.
//
// A part has a CTA, and the CTAs of a tile's parts share its elements out. Where that leaves
// threads over, several take turns at an element's parts. The order depends on their number alone.
#include "attention/partial_rows.cuh"
#include "common/overlap.cuh"
#include "host_device/attention_merge.h"
#include "host_device/decode.h"

namespace bsk {
namespace {

constexpr int THREADS = 256;

// `part_at` gives the number of each of the tile's parts. Calls finish(row, col, sums).
template <class Sums, class PartAt, class Finish>
BSK_DEVICE void join_parts(const bsk_attention_call &call, bsk_item_part own, int rows,
                           PartAt part_at, Finish finish) {
  const int across = call.part_width / 4, elements = rows * across, threads = own.count * THREADS;
  const int shift = 31 - __clz(bsk_clamp(min(threads / elements, own.count), 1, WARP));
  const int lane = threadIdx.x & ((1 << shift) - 1);
#pragma unroll 1
  for (int i = own.which * THREADS + threadIdx.x; i < elements << shift; i += threads) {
    const int row = (i >> shift) / across, col = (i >> shift) % across * 4;
    Sums sums;
#pragma unroll 4
    for (int which = lane; which < own.count; which += 1 << shift)
      sums.merge(Sums::at(bsk_partial_row(&call, part_at(which), row), call.part_width, col));
#pragma unroll 1
    for (int distance = 1; distance < 1 << shift; distance *= 2) sums.merge(sums.of_lane(distance));
    if (lane == 0) finish(row, col, sums);
  }
}

__global__ void __launch_bounds__(THREADS)
    merge_walk_parts(const __grid_constant__ bsk_attention_call call) {
  await_earlier_kernels();
  if (!bsk_is_part(&call, blockIdx.x)) return;
  const bsk_item_part own = call.parts[blockIdx.x];
  const bsk_walk_item item = own.item;
  const int rows = bsk_sequence_of(&call, BSK_BY_QUERIES, item.batch).tokens - item.row;
  join_parts<Partial>(
      call, own, min(rows, call.part_rows),
      [&](int which) { return blockIdx.x - own.which + which; },
      [&](int row, int col, Partial sums) {
        sums.finish(call, {item.batch, item.head, item.row + row}, col);
      });
}

// Calls finish(token, col, sums).
template <class Sums, class Finish>
BSK_DEVICE void join_workers(const bsk_decode_call &decode, Finish finish) {
  join_chain();
  const bsk_item_part own = decode.call.parts[blockIdx.x];
  if (own.count == 0) return;
  const bsk_decode_rows rows = bsk_decode_rows_of(&decode, own.item);
  join_parts<Sums>(
      decode.call, own, rows.count,
      [&](int which) { return bsk_part_of_worker(blockIdx.x / 2 - own.which + which, which); },
      [&](int row, int col, Sums sums) { finish(bsk_decode_row(rows, row), col, sums); });
}

__global__ void __launch_bounds__(THREADS)
    merge_decode_parts(const __grid_constant__ bsk_decode_call decode) {
  join_workers<Partial>(decode, [&](bsk_walk_item query, int col, Partial sums) {
    sums.finish(decode.call, query, col);
  });
}

__global__ void __launch_bounds__(THREADS)
    add_decode_parts(const __grid_constant__ bsk_decode_call decode) {
  const bsk_side side = decode.tiling.side;
  const int size = decode.call.part_width / (side == BSK_BY_KEYS ? 2 : 1);
  join_workers<Addend>(decode, [&](bsk_walk_item token, int col, Addend sums) {
    sums.finish(decode.call, side, token, col, size);
  });
}

// ---- The public merge ----

constexpr int ROW_LANES = THREADS / BSK_MERGE_ROWS_PER_CTA;

BSK_DEVICE float4 load_four(const bsk_attention_tensor &tensor, int64_t offset) {
  if (tensor.view.type == BSK_F32) return static_cast<const float4 *>(tensor.data)[offset / 4];
  const uint2 pairs = static_cast<const uint2 *>(tensor.data)[offset / 4];
  const bool is_f16 = tensor.view.type == BSK_F16;
  const float2 low = is_f16 ? unpack_pair<BSK_F16>(pairs.x) : unpack_pair<BSK_BF16>(pairs.x);
  const float2 high = is_f16 ? unpack_pair<BSK_F16>(pairs.y) : unpack_pair<BSK_BF16>(pairs.y);
  return {low.x, low.y, high.x, high.y};
}

BSK_DEVICE void merge_vectors(const bsk_merge_call &call, bsk_merge_row at,
                              bsk_merge_weights weights) {
  const int64_t in_a = bsk_merge_offset(&call.ins[0], at),
                in_b = bsk_merge_offset(&call.ins[1], at);
  const int64_t in_out = bsk_merge_offset(&call.out, at);
  const float of_a = weights.of[0], of_b = weights.of[1];
#pragma unroll 1
  for (int col = threadIdx.x % ROW_LANES * 4; col < call.out.view.cols; col += 4 * ROW_LANES) {
    const float4 a = of_a == 0 ? float4{} : load_four(call.ins[0], in_a + col);
    const float4 b = of_b == 0 ? float4{} : load_four(call.ins[1], in_b + col);
    const float4 sums = {of_a * a.x + of_b * b.x, of_a * a.y + of_b * b.y, of_a * a.z + of_b * b.z,
                         of_a * a.w + of_b * b.w};
    if (call.out.view.type == BSK_F32)
      static_cast<float4 *>(call.out.data)[(in_out + col) / 4] = sums;
    else
      store_four(call.out, in_out + col, sums, 1);
  }
}

BSK_DEVICE void merge_elements(const bsk_merge_call &call, bsk_merge_row at,
                               bsk_merge_weights weights) {
#pragma unroll 1
  for (int col = threadIdx.x % ROW_LANES; col < call.out.view.cols; col += ROW_LANES) {
    const auto offset = [&](const bsk_attention_tensor &tensor) {
      return bsk_merge_offset(&tensor, at) + col * tensor.view.col_stride;
    };
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 2; i++)
      if (weights.of[i] != 0)
        sum += weights.of[i] *
               load_float(call.ins[i].view.type, call.ins[i].data, offset(call.ins[i]));
    store_float(call.out.view.type, call.out.data, offset(call.out), sum);
  }
}

__global__ void __launch_bounds__(THREADS) merge(const __grid_constant__ bsk_merge_call call) {
  const int64_t row = int64_t{blockIdx.x} * BSK_MERGE_ROWS_PER_CTA + threadIdx.x / ROW_LANES;
  const bsk_merge_row at = bsk_merge_row_at(&call, row);
  join_chain();
  const bsk_merge_weights weights =
      row < call.rows ? bsk_merge_weights_of(&call, at) : bsk_merge_weights{};
  __syncwarp(); // lse may replace an input's
  if (row >= call.rows) return;
  if (call.lse.data && threadIdx.x % ROW_LANES == 0)
    static_cast<float *>(call.lse.data)[bsk_merge_offset(&call.lse, at)] = weights.lse;
  call.vectorised ? merge_vectors(call, at, weights) : merge_elements(call, at, weights);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_attention_merge_parts_kernel =
    BSK_KERNEL(bsk::merge_walk_parts, bsk::THREADS, 0);
const bsk_kernel bsk_attention_decode_merge_kernel =
    BSK_KERNEL(bsk::merge_decode_parts, bsk::THREADS, 0);
const bsk_kernel bsk_attention_decode_add_kernel =
    BSK_KERNEL(bsk::add_decode_parts, bsk::THREADS, 0);
const bsk_kernel bsk_attention_merge_kernel = BSK_KERNEL(bsk::merge, bsk::THREADS, 0);
