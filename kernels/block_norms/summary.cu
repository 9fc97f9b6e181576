// Means of blocks of rows, and norms of blocks.
//
// A warp takes a part, or for the norm of a large block a CTA does. Adjacent lanes read adjacent
// vectors of a line, and each lane adds up every few lines; the lanes' sums meet in a fixed order.
#include "common/overlap.cuh"
#include "host_device/summary.h"
#include "pointwise/vectors.cuh"
#include "topology/warp.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_SUMMARY_WARPS * WARP, IN_FLIGHT = 8;

// Vectors of `length` elements `stride` apart, at `count` offsets `step` apart.
struct Vectors {
  int64_t first, step, stride;
  int count, length;
};

template <bsk_type TYPE, class Add>
BSK_DEVICE void add_whole(const bsk_array &in, Vectors &left, Add add) {
  constexpr int AT_ONCE = TYPE == BSK_F32 ? IN_FLIGHT / 2 : IN_FLIGHT;
  for (; left.count >= AT_ONCE; left.count -= AT_ONCE, left.first += AT_ONCE * left.step)
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) add(load_chunks<TYPE>(in.data, left.first + i * left.step));
}

// Calls add(vector) for each. Elements past the length are zero.
template <class Add> BSK_DEVICE void add_vectors(const bsk_array &in, Vectors left, Add add) {
  if (left.length <= 0) return;
  if (in.aligned && left.stride == 1 && left.length == BSK_VECTOR) {
    if (in.view.type == BSK_F16) add_whole<BSK_F16>(in, left, add);
    if (in.view.type == BSK_BF16) add_whole<BSK_BF16>(in, left, add);
    if (in.view.type == BSK_F32) add_whole<BSK_F32>(in, left, add);
  }
#pragma unroll 1
  for (; left.count > 0; left.count--, left.first += left.step) {
    Vector<float> vector = load_vector<float>(in, left.first, left.stride, left.length);
#pragma unroll
    for (int i = 0; i < BSK_VECTOR; i++)
      if (i >= left.length) vector.values[i] = 0;
    add(vector);
  }
}

// The share of `thread` of `threads` in `lines` lines of `length` elements, `across` threads a
// line.
BSK_DEVICE Vectors share_of(int64_t first, int64_t line_stride, int64_t stride, int lines,
                            int length, int thread, int threads, int across) {
  const int line = thread / across, at = thread % across * BSK_VECTOR, down = threads / across;
  return {first + line * line_stride + at * stride, down * line_stride, stride,
          (lines - line + down - 1) / down, min(length - at, BSK_VECTOR)};
}

__global__ void __launch_bounds__(THREADS, 4)
    block_means(const __grid_constant__ bsk_summary_call call) {
  constexpr int ACROSS = BSK_MEAN_COLS / BSK_VECTOR;
  join_chain();
  const int64_t index = int64_t{blockIdx.x} * BSK_SUMMARY_WARPS + warp_index();
  if (index >= call.parts) return;
  const bsk_part part = bsk_part_at(&call, BSK_MEANS, index);
  const Vectors own = share_of(part.in, call.in.view.row_stride, call.in.view.col_stride, part.rows,
                               part.cols, lane_index(), WARP, ACROSS);
  Vector<float> sums = {};
  add_vectors(call.in, own, [&](Vector<float> vector) {
#pragma unroll
    for (int i = 0; i < BSK_VECTOR; i++) sums.values[i] += vector.values[i];
  });
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i++) {
    float sum = sums.values[i];
    for (int bit = ACROSS; bit < WARP; bit *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, bit);
    if (lane_index() < ACROSS && i < own.length)
      store_float(call.out.view.type, call.out.data,
                  part.out + (lane_index() * BSK_VECTOR + i) * call.out.view.col_stride,
                  sum / max(part.rows, 1));
  }
}

__global__ void __launch_bounds__(THREADS, 4)
    block_norms(const __grid_constant__ bsk_summary_call call) {
  __shared__ float partials[BSK_SUMMARY_WARPS];
  join_chain();
  const int64_t index =
      call.part_warps == 1 ? int64_t{blockIdx.x} * BSK_SUMMARY_WARPS + warp_index() : blockIdx.x;
  if (index >= call.parts) return;
  const bsk_part part = bsk_part_at(&call, BSK_NORMS, index);
  const bsk_view &in = call.in.view;
  const int threads = call.part_warps * WARP, thread = threadIdx.x & (threads - 1);
  const bool by_rows = in.col_stride == 1; // lines are the rows as they are stored
  const Vectors own =
      share_of(part.in, by_rows ? in.row_stride : in.col_stride, 1, by_rows ? part.rows : part.cols,
               by_rows ? part.cols : part.rows, thread, threads, call.block / BSK_VECTOR);
  float sum = 0;
  add_vectors(call.in, own, [&](Vector<float> vector) {
    float squares = 0;
#pragma unroll
    for (const float value : vector.values) squares += value * value;
    sum += squares;
  });
  sum = call.part_warps == 1 ? warp_total(sum) : cta_total(sum, partials);
  if (thread == 0) store_float(call.out.view.type, call.out.data, part.out, sqrtf(sum));
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_summary_kernels[2] = {BSK_KERNEL(bsk::block_means, bsk::THREADS, 0),
                                           BSK_KERNEL(bsk::block_norms, bsk::THREADS, 0)};
