// Each token's weighted sum of its rows, and its gradients. Every result has one writer.
#include "common/overlap.cuh"
#include "host_device/experts.h"
#include "pointwise/vectors.cuh"
#include "topology/warp.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_COMBINE_WARPS * WARP, IN_FLIGHT = 8;

BSK_DEVICE float weight_of(const bsk_combine_call &call, int64_t token, int choice) {
  const bsk_array &weights = call.weights;
  return weights.data ? load_number<float>(weights, token * weights.view.row_stride + choice) : 1;
}

BSK_DEVICE void add(Vector<float> &sums, float weight, Vector<float> terms) {
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i++)
    sums.values[i] = fmaf(weight, terms.values[i], sums.values[i]);
}

BSK_DEVICE bool has_chunks(const bsk_array &array) {
  return array.aligned && array.view.type != BSK_F32;
}

// Of 16-bit elements.
BSK_DEVICE Chunk load_chunk(const bsk_array &array, int64_t at) {
  return *Floats<BSK_F16>::at(array.data, at);
}
BSK_DEVICE Vector<float> unpack(const bsk_array &array, Chunk chunk) {
  Vector<float> vector;
  array.view.type == BSK_F16 ? Floats<BSK_F16>::unpack(chunk, vector.values)
                             : Floats<BSK_BF16>::unpack(chunk, vector.values);
  return vector;
}

// A lane's vector of a token's sum. The lanes look up a choice each, and tell the others.
struct Token {
  const bsk_combine_call &call;
  const int64_t col;
  const int count; // of its elements that exist
  Vector<float> sums = {};

  // The loads of several choices go out before the first is awaited.
  BSK_DEVICE void add_chunks(int own_row, float own_weight) {
    Chunk chunks[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
      const int row = __shfl_sync(ALL_LANES, own_row, i);
      chunks[i] =
          row >= 0 && count ? load_chunk(call.in, row * call.in.view.row_stride + col) : Chunk{};
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
      add(sums, __shfl_sync(ALL_LANES, own_weight, i), unpack(call.in, chunks[i]));
  }

  BSK_DEVICE void add_vectors(int own_row, float own_weight) {
#pragma unroll 1
    for (int i = 0; i < IN_FLIGHT; i++) {
      const int row = __shfl_sync(ALL_LANES, own_row, i);
      const float weight = __shfl_sync(ALL_LANES, own_weight, i);
      if (row >= 0 && count)
        add(sums, weight,
            load_vector<float>(call.in, row * call.in.view.row_stride + col, 1, count));
    }
  }
};

__global__ void __launch_bounds__(THREADS, 4)
    combine(const __grid_constant__ bsk_combine_call call) {
  join_chain();
  const int64_t index = int64_t{blockIdx.x} * BSK_COMBINE_WARPS + warp_index(),
                token = index / call.stretches;
  if (token >= call.out.view.rows) return;
  const int64_t col =
      (index - token * call.stretches) * BSK_COMBINE_STRETCH + lane_index() * BSK_VECTOR;
  Token own{call, col, bsk_up_to(call.out.view.cols - col, BSK_VECTOR)};
  const bool whole = has_chunks(call.in) && __all_sync(ALL_LANES, own.count % BSK_VECTOR == 0);
  for (int first = 0; first < call.rows.view.cols; first += IN_FLIGHT) {
    const int choice = first + lane_index() % IN_FLIGHT;
    const bool exists = choice < call.rows.view.cols;
    const int row = exists ? bsk_row_of_choice(&call, token, choice) : -1;
    const float weight = exists ? weight_of(call, token, choice) : 0;
    whole ? own.add_chunks(row, row < 0 ? 0 : weight) : own.add_vectors(row, weight);
  }
  if (own.count)
    store_vector(call.out, token * call.out.view.row_stride + col, own.count, own.sums);
}

// A warp's part of the backward pass.
struct Choice {
  const bsk_combine_call &call;
  const int64_t in_at, out_at; // of its row and its token
  const float weight;
  float d_weight = 0; // the lane's share

  BSK_DEVICE void differentiate(int64_t col, int count, Vector<float> in, Vector<float> gradient) {
#pragma unroll
    for (int i = 0; i < BSK_VECTOR; i++) {
      if (i < count) d_weight = fmaf(in.values[i], gradient.values[i], d_weight);
      gradient.values[i] *= weight;
    }
    store_vector({call.in.view, call.d_in, call.in.aligned}, in_at + col, count, gradient);
  }

  BSK_DEVICE void run() {
    constexpr int STEP = BSK_COMBINE_STRETCH, AT_ONCE = IN_FLIGHT / 2;
    const int64_t cols = call.in.view.cols;
    int64_t col = lane_index() * BSK_VECTOR;
    for (; has_chunks(call.in) && has_chunks(call.out) &&
           col + (AT_ONCE - 1) * STEP + BSK_VECTOR <= cols;
         col += AT_ONCE * STEP) {
      Chunk in[AT_ONCE] = {}, gradients[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        if (call.d_weights) in[i] = load_chunk(call.in, in_at + col + i * STEP);
        gradients[i] = load_chunk(call.out, out_at + col + i * STEP);
      }
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++)
        differentiate(col + i * STEP, BSK_VECTOR, unpack(call.in, in[i]),
                      unpack(call.out, gradients[i]));
    }
    for (; col < cols; col += STEP) {
      const int count = bsk_up_to(cols - col, BSK_VECTOR);
      differentiate(col, count,
                    call.d_weights ? load_vector<float>(call.in, in_at + col, 1, count)
                                   : Vector<float>{},
                    load_vector<float>(call.out, out_at + col, 1, count));
    }
  }
};

__global__ void __launch_bounds__(THREADS, 4)
    combine_backward(const __grid_constant__ bsk_combine_call call) {
  join_chain();
  const int64_t index = int64_t{blockIdx.x} * BSK_COMBINE_WARPS + warp_index();
  const int64_t token = index / call.rows.view.cols;
  if (token >= call.out.view.rows) return;
  const int nth = static_cast<int>(index - token * call.rows.view.cols);
  const int row = bsk_row_of_choice(&call, token, nth);
  Choice choice{call, row * call.in.view.row_stride, token * call.out.view.row_stride,
                weight_of(call, token, nth)};
  if (row >= 0) choice.run();
  const float d_weight = warp_total(choice.d_weight);
  if (call.d_weights && lane_index() == 0)
    store_float(call.weights.view.type, call.d_weights, token * call.weights.view.row_stride + nth,
                d_weight);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_combine_kernel = BSK_KERNEL(bsk::combine, bsk::THREADS, 0);
const bsk_kernel bsk_combine_backward_kernel = BSK_KERNEL(bsk::combine_backward, bsk::THREADS, 0);
