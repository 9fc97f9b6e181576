// The attention that takes every problem: types, strides and block sizes are run-time values.
//
// A CTA owns 16 rows, and visits their stored columns 16 at a time. Both are converted to
// floats in shared memory. Thread (y, x) computes one score, and then sums elements x, x + 16 and
// so on of row y. Every sum has a fixed order.
#include <math.h>

#include "attention/kv_iterator.cuh"
#include "common/elements.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_STRIP * BSK_STRIP, ACC_REGS = BSK_MAX_HEAD_SIZE / BSK_STRIP;

using Tokens = float[BSK_STRIP][BSK_MAX_HEAD_SIZE + 1];

struct Shared {
  Tokens q, k, v, d_out;
};

BSK_DEVICE Shared &shared() {
  extern __shared__ float shared_memory[];
  return *reinterpret_cast<Shared *>(shared_memory);
}

BSK_DEVICE int thread_row() { return threadIdx.x / BSK_STRIP; }
BSK_DEVICE int thread_col() { return threadIdx.x % BSK_STRIP; }

// 16 tokens from `from.row` on. Those from `length` on become zeros.
BSK_DEVICE void load_tokens(Tokens &tokens, const bsk_attention_call &call, bsk_side side,
                            const bsk_attention_tensor &tensor, bsk_walk_item from, int length,
                            float scale = 1) {
  const bsk_view &view = tensor.view;
  const int token = from.row + thread_row();
  const bsk_token_place place = bsk_place_token(&call, side, from.batch, token);
  const bool exists = token < length && place.matrix != BSK_NO_PAGE;
  const int64_t first = bsk_token_offset(&view, place, from.head);
#pragma unroll 1
  for (int i = thread_col(); i < view.cols; i += BSK_STRIP)
    tokens[thread_row()][i] =
        exists ? scale * load_float(view.type, tensor.data, first + i * view.col_stride) : 0;
}

// Whether the queries of a strip lie in several block rows.
BSK_DEVICE bool has_low_blocks(const bsk_attention_call &call) {
  return call.layouts[BSK_BY_QUERIES].block_height < BSK_STRIP;
}

// 16 queries and 16 keys of one head.
struct Patch {
  const bsk_attention_call &call;
  int batch, head, query, key;
  bsk_band band = bsk_band_of(&call, BSK_BY_QUERIES, batch);

  BSK_DEVICE void load_queries() const {
    __syncthreads();
    const bsk_walk_item from = {batch, head, query};
    load_tokens(shared().q, call, BSK_BY_QUERIES, call.q, from, band.rows);
    if (call.d_out.data)
      load_tokens(shared().d_out, call, BSK_BY_QUERIES, call.d_out, from, band.rows);
    __syncthreads();
  }

  BSK_DEVICE void load_keys(int key_head) const {
    __syncthreads();
    const bsk_walk_item from = {batch, key_head, key};
    load_tokens(shared().k, call, BSK_BY_KEYS, call.k, from, band.cols,
                bsk_head_scale(call.key_scales, key_head));
    load_tokens(shared().v, call, BSK_BY_KEYS, call.v, from, band.cols,
                bsk_head_scale(call.value_scales, key_head));
    __syncthreads();
  }

  static BSK_DEVICE float dot(const float *a, const float *b, int size) {
    float acc[4] = {};
    for (int i = 0; i < size; i += 4)
      for (int j = 0; j < 4; j++) acc[j] += a[i + j] * b[i + j];
    return (acc[0] + acc[1]) + (acc[2] + acc[3]);
  }

  // Of query y and key x.
  BSK_DEVICE float score(int y, int x) const {
    if (!bsk_band_covers(band, query + y, 1, key + x, 1) ||
        !bsk_is_valid_key(&call, batch, key + x) ||
        (has_low_blocks(call) && !bsk_attends(&call, batch, head, query + y, key)))
      return -INFINITY;
    const auto locate = [&](const bsk_attention_tensor &extra) {
      return extra.data ? bsk_view_locate(&extra.view, batch, head, query + y, key + x) : -1;
    };
    const int64_t in_mask = locate(call.mask), in_bias = locate(call.bias);
    if (in_mask >= 0 && static_cast<const uint8_t *>(call.mask.data)[in_mask]) return -INFINITY;
    const float bias = in_bias < 0 ? 0 : load_float(call.bias.view.type, call.bias.data, in_bias);
    return fmaf(call.scale, dot(shared().q[y], shared().k[x], call.q.view.cols), bias);
  }

  BSK_DEVICE float lse(int y) const {
    return query + y < band.rows ? call.lse[bsk_query_index(&call, batch, head, query + y)] : 0;
  }

  struct Gradient {
    float P, dS; // the probability, and the gradient of the score
  };

  BSK_DEVICE Gradient gradient(int y, int x) const {
    const float exponent = score(y, x);
    if (exponent == -INFINITY) return {0, 0};
    const int64_t padded = bsk_padded_query(&call, batch, head, query + y);
    const float P = expf(exponent - lse(y) - call.lse_residuals[padded]);
    const float delta = call.deltas[padded];
    return {P, P * (dot(shared().d_out[y], shared().v[x], call.v.view.cols) - delta)};
  }
};

// A thread's share of one row of a result.
struct RowAcc {
  const bsk_attention_tensor &tensor;
  float acc[ACC_REGS] = {};

  // Each thread of the row gives the weight of one of the tokens.
  BSK_DEVICE void add(float P, const Tokens &tokens, float decay = 1) {
    float row_P[BSK_STRIP];
#pragma unroll
    for (int x = 0; x < BSK_STRIP; x++) row_P[x] = __shfl_sync(ALL_LANES, P, x, BSK_STRIP);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) {
      const int element = i * BSK_STRIP + thread_col();
      if (element >= tensor.view.cols) break;
      float sum = 0;
#pragma unroll
      for (int x = 0; x < BSK_STRIP; x++) sum += row_P[x] * tokens[x][element];
      acc[i] = acc[i] * decay + sum;
    }
  }

  BSK_DEVICE void store(const bsk_attention_call &call, bsk_side side, bsk_walk_item rows,
                        float factor) const {
    const bsk_view &view = tensor.view;
    rows.row += thread_row();
    if (rows.row >= bsk_sequence_of(&call, side, rows.batch).tokens) return;
    const int64_t token = bsk_row_offset(&call, side, &view, rows);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) {
      const int element = i * BSK_STRIP + thread_col();
      if (element < view.cols)
        store_float(view.type, tensor.data, token + element * view.col_stride, acc[i] * factor);
    }
  }
};

// The first 16 columns from `col` on in which any of a strip's block rows stores something.
BSK_DEVICE int next_patch(const bsk_attention_call &call, bsk_side side, bsk_walk_item strip,
                          int col) {
  const int end_row = min(strip.row + BSK_STRIP, bsk_most_tokens(&call, side));
  int next = BSK_ENDLESS_REACH;
#pragma unroll 1
  for (int row = strip.row; row < end_row; row += call.layouts[side].block_height)
    next = min(next, bsk_next_attended(&call, side, strip.batch, strip.head, row, col));
  return next / BSK_STRIP * BSK_STRIP;
}

// Calls visit(col) for every 16 columns that the layout stores and the band reaches.
template <class Visit>
BSK_DEVICE void for_each_patch(const bsk_attention_call &call, bsk_side side, int batch, int head,
                               int row, Visit visit) {
  const bsk_range reach = bsk_band_reach(bsk_band_of(&call, side, batch), row, BSK_STRIP);
  for (int col = reach.first / BSK_STRIP * BSK_STRIP;
       (col = next_patch(call, side, {batch, head, row}, col)) < reach.end; col += BSK_STRIP)
    visit(col);
}

template <class Combine> BSK_DEVICE float across_row(float value, Combine combine) {
  for (int lanes = 1; lanes < BSK_STRIP; lanes *= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, lanes));
  return value;
}

// The online softmax of a thread's row.
struct Softmax {
  float row_max = -INFINITY, row_sum = 0, decay = 1;

  // Each thread of the row gives one score, and gets its weight.
  BSK_DEVICE float absorb(float score) {
    const float top =
        fmaxf(row_max, across_row(score, [](float a, float b) { return fmaxf(a, b); }));
    const float base = top == -INFINITY ? 0 : top, P = expf(score - base);
    decay = expf(row_max - base);
    row_sum = row_sum * decay + across_row(P, [](float a, float b) { return a + b; });
    row_max = top;
    return P;
  }
};

// Calls visit() with each of the patch's keys in shared memory in turn.
template <class Visit> BSK_DEVICE void for_each_key_patch(Patch &patch, Visit visit) {
  for_each_patch(patch.call, BSK_BY_QUERIES, patch.batch, patch.head, patch.query, [&](int key) {
    patch.key = key;
    patch.load_keys(patch.head / patch.call.group);
    visit();
  });
}

__global__ void __launch_bounds__(THREADS, 2)
    forward(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = own_rows<BSK_STRIP>(call, BSK_BY_QUERIES);
  if (own.row == BSK_NO_ROW) return;
  Patch patch{call, own.batch, own.head, own.row, 0};
  patch.load_queries();
  RowAcc out{call.out};
  Softmax softmax;
  for_each_key_patch(patch, [&] {
    const float P = softmax.absorb(patch.score(thread_row(), thread_col()));
    out.add(P, shared().v, softmax.decay);
  });
  out.store(call, BSK_BY_QUERIES, own, softmax.row_sum == 0 ? 0 : 1 / softmax.row_sum);
  const int query = own.row + thread_row();
  if (call.lse && query < bsk_sequence_of(&call, BSK_BY_QUERIES, own.batch).tokens &&
      thread_col() == 0)
    call.lse[bsk_query_index(&call, own.batch, own.head, query)] =
        softmax.row_max + logf(softmax.row_sum);
}

BSK_DEVICE void store_lse_residuals(Patch &patch) {
  const float lse = patch.lse(thread_row());
  float residual = 0;
  if (__syncthreads_or(bsk_is_large_lse(lse))) {
    Softmax softmax;
    for_each_key_patch(patch, [&] { softmax.absorb(patch.score(thread_row(), thread_col())); });
    if (bsk_is_large_lse(lse))
      residual = bsk_lse_residual(lse, softmax.row_max - lse + logf(softmax.row_sum));
  }
  const int64_t first = bsk_padded_query(&patch.call, patch.batch, patch.head, patch.query);
  if (thread_col() == 0) patch.call.lse_residuals[first + thread_row()] = residual;
}

// Also leaves the residuals for the other gradients.
__global__ void __launch_bounds__(THREADS, 2)
    query_gradient(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = own_rows<BSK_STRIP>(call, BSK_BY_QUERIES);
  if (own.row == BSK_NO_ROW) return;
  Patch patch{call, own.batch, own.head, own.row, 0};
  patch.load_queries();
  store_lse_residuals(patch);
  RowAcc d_q{call.d_q};
  for_each_key_patch(patch,
                     [&] { d_q.add(patch.gradient(thread_row(), thread_col()).dS, shared().k); });
  d_q.store(call, BSK_BY_QUERIES, own, call.scale);
}

__global__ void __launch_bounds__(THREADS, 1)
    key_gradients(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = own_rows<BSK_STRIP>(call, BSK_BY_KEYS);
  if (own.row == BSK_NO_ROW) return;
  Patch patch{call, own.batch, own.head * call.group, 0, own.row};
  patch.load_keys(own.head);
  RowAcc d_k{call.d_k}, d_v{call.d_v};
  for (; patch.head < (own.head + 1) * call.group; patch.head++)
    for_each_patch(call, BSK_BY_KEYS, own.batch, patch.head, own.row, [&](int query) {
      patch.query = query;
      patch.load_queries();
      const Patch::Gradient gradient = patch.gradient(thread_col(), thread_row());
      d_k.add(gradient.dS, shared().q);
      d_v.add(gradient.P, shared().d_out);
    });
  d_k.store(call, BSK_BY_KEYS, own, call.scale);
  d_v.store(call, BSK_BY_KEYS, own, 1);
}

// Walks the bias's blocks, not the layout's, since all of them must be written.
__global__ void __launch_bounds__(THREADS, 2)
    bias_gradient(const __grid_constant__ bsk_attention_call call) {
  const bsk_view &bias = call.bias.view;
  const int rows = bsk_stored_rows(&bias, call.queries), cols = bsk_stored_cols(&bias, call.keys);
  const bsk_walk_item own = bsk_bias_strip_of_cta(&call, blockIdx.x);
  for (int key = 0; (key = bsk_next_column(&bias, own.batch, own.head, own.row, key)) < cols;
       key += BSK_STRIP) {
    float sum = 0;
    for (int batch = own.batch; batch < call.batch; batch += call.bias_batch)
      for (int head = own.head; head < call.heads; head += call.bias_heads) {
        if (key >= call.keys ||
            next_patch(call, BSK_BY_QUERIES, {batch, head, own.row}, key) != key)
          continue;
        const Patch patch{call, batch, head, own.row, key};
        patch.load_queries();
        patch.load_keys(head / call.group);
        sum += patch.gradient(thread_row(), thread_col()).dS;
      }
    const int y = own.row + thread_row(), x = key + thread_col();
    if (y < rows && x < cols)
      store_float(bias.type, call.d_bias, bsk_view_locate(&bias, own.batch, own.head, y, x), sum);
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_attention_generic_kernels[BSK_TASK_COUNT] = {
    BSK_KERNEL(bsk::forward, bsk::THREADS, sizeof(bsk::Shared)),
    BSK_KERNEL(bsk::query_gradient, bsk::THREADS, sizeof(bsk::Shared)),
    BSK_KERNEL(bsk::key_gradients, bsk::THREADS, sizeof(bsk::Shared)),
    BSK_KERNEL(bsk::bias_gradient, bsk::THREADS, sizeof(bsk::Shared)),
};
