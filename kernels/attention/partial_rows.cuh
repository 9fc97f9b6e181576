// Rows that have seen only some of their columns, and how they are joined. Their format is that of
// bsk_partial_row, in shared memory too.
#pragma once

#include "attention/scores.cuh"
#include "host_device/item_parts.h"

namespace bsk {

// Of a warp's strip, whose first row is at `rows`.
template <int WIDTH> BSK_DEVICE void store_row_states(float *rows, const Softmax &softmax) {
  static_assert(BSK_ROW_MAX == 0 && BSK_ROW_SUM == 1);
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const float2 state = {softmax.row_max[half], softmax.total(half)};
    if (lane_index() % 4 == 0)
      *reinterpret_cast<float2 *>(rows + row_of(2 * half) * (WIDTH + BSK_ROW_STATE) + WIDTH) =
          state;
  }
}

template <int COUNT> BSK_DEVICE void store_row_sums(float *rows, const float (&acc)[COUNT]) {
  constexpr int PITCH = 2 * COUNT + BSK_ROW_STATE;
  float *own = rows + row_of(0) * PITCH + col_of(0);
#pragma unroll
  for (int i = 0; i < COUNT; i += 2)
    *reinterpret_cast<float2 *>(own + 8 * half_of(i) * PITCH + i / 4 * 8) = {acc[i], acc[i + 1]};
}

template <int COUNT>
BSK_DEVICE void store_partial_rows(float *rows, const float (&acc)[COUNT], const Softmax &softmax) {
  store_row_sums(rows, acc);
  store_row_states<2 * COUNT>(rows, softmax);
}

// For f16 and bf16.
BSK_DEVICE uint32_t scaled_pair(bsk_type type, float first, float second, float factor) {
  return type == BSK_F16 ? pack_pair<BSK_F16>(first * factor, second * factor)
                         : pack_pair<BSK_BF16>(first * factor, second * factor);
}

BSK_DEVICE void store_four(const bsk_attention_tensor &tensor, int64_t offset, float4 sums,
                           float factor) {
  static_cast<uint2 *>(tensor.data)[offset / 4] = {
      scaled_pair(tensor.view.type, sums.x, sums.y, factor),
      scaled_pair(tensor.view.type, sums.z, sums.w, factor)};
}

BSK_DEVICE float4 exchange(float4 own, int distance) {
  const auto other = [&](float value) { return __shfl_xor_sync(ALL_LANES, value, distance); };
  return {other(own.x), other(own.y), other(own.z), other(own.w)};
}

// Four adjacent sums of a gradient.
struct Addend {
  float4 sums = {};

  static BSK_DEVICE Addend at(const float *row, int, int col) {
    return {*reinterpret_cast<const float4 *>(row + col)};
  }
  BSK_DEVICE Addend of_lane(int distance) const { return {exchange(sums, distance)}; }
  BSK_DEVICE void merge(Addend other) {
    sums = {sums.x + other.sums.x, sums.y + other.sums.y, sums.z + other.sums.z,
            sums.w + other.sums.w};
  }

  // Writes them, once all columns are in. By keys, a row is d_k and then d_v, each `size` wide.
  BSK_DEVICE void finish(const bsk_attention_call &call, bsk_side side, bsk_walk_item token,
                         int col, int size) const {
    const bool is_d_v = col >= size;
    const bsk_attention_tensor &result = side == BSK_BY_QUERIES ? call.d_q
                                         : is_d_v               ? call.d_v
                                                                : call.d_k;
    if (is_d_v) col -= size;
    if (col < result.view.cols)
      store_four(result, bsk_row_offset(&call, side, &result.view, token) + col, sums,
                 is_d_v ? 1 : call.scale);
  }
};

// Four adjacent sums of the forward pass.
struct Partial {
  float4 sums = {};
  float row_max = -INFINITY, row_sum = 0;

  static BSK_DEVICE Partial at(const float *row, int width, int col) {
    const float2 state = *reinterpret_cast<const float2 *>(row + width);
    return {*reinterpret_cast<const float4 *>(row + col), state.x, state.y};
  }

  BSK_DEVICE void store(float *row, int width, int col) const {
    *reinterpret_cast<float4 *>(row + col) = sums;
    if (col == 0) *reinterpret_cast<float2 *>(row + width) = {row_max, row_sum};
  }

  BSK_DEVICE Partial of_lane(int distance) const {
    return {exchange(sums, distance), __shfl_xor_sync(ALL_LANES, row_max, distance),
            __shfl_xor_sync(ALL_LANES, row_sum, distance)};
  }

  BSK_DEVICE void merge(Partial other) {
    const float top = fmaxf(row_max, other.row_max), base = top == -INFINITY ? 0 : top;
    const float own = power_of_two((row_max - base) * LOG2_E);
    const float theirs = power_of_two((other.row_max - base) * LOG2_E);
    sums = {own * sums.x + theirs * other.sums.x, own * sums.y + theirs * other.sums.y,
            own * sums.z + theirs * other.sums.z, own * sums.w + theirs * other.sums.w};
    row_sum = own * row_sum + theirs * other.row_sum;
    row_max = top;
  }

  BSK_DEVICE void add_sink(const bsk_attention_call &call, int head) {
    if (call.sinks) merge({{}, call.sinks[head], 1});
  }

  // Writes out and lse, once all keys are in. The sink joins only here, so that it counts once.
  BSK_DEVICE void finish(const bsk_attention_call &call, bsk_walk_item query, int col) {
    if (col >= call.out.view.cols) return;
    add_sink(call, query.head);
    store_four(call.out, bsk_row_offset(&call, BSK_BY_QUERIES, &call.out.view, query) + col, sums,
               row_sum == 0 ? 0 : __fdividef(1, row_sum));
    if (call.lse && col == 0)
      call.lse[bsk_query_index(&call, query.batch, query.head, query.row)] =
          row_max + logf(row_sum);
  }
};

} // namespace bsk
