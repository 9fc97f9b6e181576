// The attention that takes every problem: types, strides and block sizes are run-time values.
//
// A CTA owns 16 rows, and visits their stored columns 16 at a time. Both are converted to
// floats in shared memory. Thread (y, x) computes one score, and then sums elements x, x + 16 and
// so on of row y. Every sum has a fixed order.
//
// Shared memory and registers hold 256 elements of a token. With wider heads the products take them
// in chunks, and all is done again for each chunk of the result.
#include "attention/bias_sums.cuh"
#include "common/overlap.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_STRIP * BSK_STRIP, CHUNK = 256, ACC_REGS = CHUNK / BSK_STRIP;

using Tokens = float[BSK_STRIP][CHUNK + 1];
using Sums = RelativeSums<BSK_STRIP, THREADS>;

struct Shared {
  Tokens tokens[2][2]; // by side: q and d_out, and k and v
  Sums::Tile dS;
};

BSK_DEVICE Shared &shared() {
  extern __shared__ float shared_memory[];
  return *reinterpret_cast<Shared *>(shared_memory);
}

BSK_DEVICE const Tokens &tokens_of(bsk_side side, int which) {
  return shared().tokens[side][which];
}

BSK_DEVICE int thread_row() { return threadIdx.x / BSK_STRIP; }
BSK_DEVICE int thread_col() { return threadIdx.x % BSK_STRIP; }

// Those of a tensor's elements from `col` on that fit a chunk.
BSK_DEVICE int chunk_size(const bsk_attention_tensor &tensor, int col) {
  return min(static_cast<int>(tensor.view.cols) - col, CHUNK);
}

// 16 queries and 16 keys of one head. The rows of SIDE stay while the columns change.
template <bsk_side SIDE> struct Patch {
  const bsk_attention_call &call;
  int batch, head, query, key;
  bsk_band band = bsk_band_of(&call, BSK_BY_QUERIES, batch);
  bool has_rows = false;

  // This thread's query and key.
  static BSK_DEVICE int y() { return SIDE == BSK_BY_KEYS ? thread_col() : thread_row(); }
  static BSK_DEVICE int x() { return SIDE == BSK_BY_KEYS ? thread_row() : thread_col(); }

  // Tokens past their valid length become zeros.
  BSK_DEVICE void load_tensor(bsk_side side, int which, int col) const {
    const bool of_keys = side == BSK_BY_KEYS;
    const bsk_attention_tensor &tensor =
        of_keys ? (which ? call.v : call.k) : (which ? call.d_out : call.q);
    const bsk_view &view = tensor.view;
    const int token = (of_keys ? key : query) + thread_row();
    const int own_head = of_keys ? head / call.group : head;
    const float scale =
        of_keys ? bsk_head_scale(which ? call.value_scales : call.key_scales, own_head) : 1;
    const bsk_token_place place = bsk_place_token(&call, side, batch, token);
    const bool exists = token < (of_keys ? band.cols : band.rows) && place.matrix != BSK_NO_PAGE;
    const int64_t first = bsk_token_offset(&view, place, own_head) + col * view.col_stride;
#pragma unroll 1
    for (int i = thread_col(); i < chunk_size(tensor, col); i += BSK_STRIP)
      shared().tokens[side][which][thread_row()][i] =
          exists ? scale * load_float(view.type, tensor.data, first + i * view.col_stride) : 0;
  }

  BSK_DEVICE void load(int col) const {
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < 4; i++)
      if (i / 2 != SIDE || !has_rows) load_tensor(static_cast<bsk_side>(i / 2), i % 2, col);
    __syncthreads();
  }

  static BSK_DEVICE float dot(int which, int size) {
    const float *a = tokens_of(BSK_BY_QUERIES, which)[y()], *b = tokens_of(BSK_BY_KEYS, which)[x()];
    float acc[4] = {};
#pragma unroll 2
    for (int i = 0; i < size; i += 4)
      for (int j = 0; j < 4; j++) acc[j] += a[i + j] * b[i + j];
    return (acc[0] + acc[1]) + (acc[2] + acc[3]);
  }

  struct Products {
    float S, dP, slope; // the score, the gradient of its probability, and the soft cap's slope
  };

  // Leaves the tokens' chunk from `kept` on in shared memory.
  BSK_DEVICE Products multiply(int kept) {
    const int widest = static_cast<int>(max(call.q.view.cols, call.v.view.cols));
    float S[1] = {}, dP = 0, slope[1] = {1};
#pragma unroll 1
    for (int col = 0; col < widest + (widest > CHUNK) * CHUNK; col += CHUNK) {
      load(col < widest ? col : kept);
      S[0] += dot(0, chunk_size(call.q, col));
      dP += dot(1, chunk_size(call.d_out, col));
    }
    has_rows = widest <= CHUNK;
    scale_and_cap(S, call);
    times_cap_slope(slope, S, call);
    // The queries of a strip may lie in several block rows.
    if (call.layouts[BSK_BY_QUERIES].block_height < BSK_STRIP &&
        !bsk_attends(&call, batch, head, query + y(), key))
      return {-INFINITY};
    return {with_term(S[0], score_term(call, band, {batch, head, query + y()}, key + x())), dP,
            slope[0]};
  }

  BSK_DEVICE float lse() const {
    return query + y() < band.rows ? call.lse[bsk_query_index(&call, batch, head, query + y())] : 0;
  }

  struct Gradient {
    float P, dS;     // the probability, and the gradient of the score
    float d_product; // that of scale * q . k
  };

  BSK_DEVICE Gradient gradient(Products own) const {
    if (own.S == -INFINITY) return {};
    const int64_t padded = bsk_padded_query(&call, batch, head, query + y());
    const float P = expf(own.S - lse() - call.lse_residuals[padded]);
    const float dS = P * (own.dP - call.deltas[padded]);
    return {P, dS, dS * own.slope};
  }

  // Calls visit() for every 16 columns that the layout stores and the band reaches.
  template <class Visit>
  BSK_DEVICE void for_each_step(Visit visit, bsk_range cols = {0, BSK_ENDLESS_REACH}) {
    const bsk_band reach = bsk_band_of(&call, SIDE, batch);
    const bsk_walk_item rows = {batch, head, SIDE == BSK_BY_KEYS ? key : query};
#pragma unroll 1
    for (int col = cols.first; col < cols.end; col += BSK_STRIP) {
      col = next_step(call, SIDE, reach, rows, BSK_STRIP, col, BSK_STRIP);
      if (col >= cols.end) return;
      (SIDE == BSK_BY_KEYS ? query : key) = col;
      visit();
    }
  }
};

using QueryPatch = Patch<BSK_BY_QUERIES>;

// A thread's share of one row of a result, from column `col` on.
struct RowAcc {
  const bsk_attention_tensor &tensor;
  int col;
  float acc[ACC_REGS] = {};

  // Each thread of the row gives the weight of one of the tokens.
  BSK_DEVICE void add(float P, const Tokens &tokens, float decay = 1) {
    float row_P[BSK_STRIP];
#pragma unroll
    for (int x = 0; x < BSK_STRIP; x++) row_P[x] = __shfl_sync(ALL_LANES, P, x, BSK_STRIP);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) {
      const int element = i * BSK_STRIP + thread_col();
      if (element >= chunk_size(tensor, col)) break;
      float sum = 0;
#pragma unroll
      for (int x = 0; x < BSK_STRIP; x++) sum += row_P[x] * tokens[x][element];
      acc[i] = acc[i] * decay + sum;
    }
  }

  // The sums rotate past one copy of the store.
  BSK_DEVICE void store(const bsk_attention_call &call, bsk_side side, bsk_walk_item rows,
                        float factor) {
    const bsk_view &view = tensor.view;
    rows.row += thread_row();
    if (rows.row >= bsk_sequence_of(&call, side, rows.batch).tokens) return;
    const int64_t token = bsk_row_offset(&call, side, &view, rows);
#pragma unroll 1
    for (int element = thread_col(); element < chunk_size(tensor, col); element += BSK_STRIP) {
      store_wide(view.type, tensor.data, token + (col + element) * view.col_stride,
                 acc[0] * factor);
#pragma unroll
      for (int i = 0; i + 1 < ACC_REGS; i++) acc[i] = acc[i + 1];
    }
  }
};

template <class Combine> BSK_DEVICE float across_row(float value, Combine combine) {
  for (int lanes = 1; lanes < BSK_STRIP; lanes *= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, lanes));
  return value;
}

// The online softmax of a thread's row, which starts from the sink.
struct Softmax {
  float row_max, row_sum = row_max != -INFINITY, decay = 1;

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

// The forward pass, or d_q. The second also leaves the residuals for the other gradients, for which
// it first sums the softmax again if any lse is large. One kernel does all three, since most of its
// code is the scores.
__global__ void __launch_bounds__(THREADS, 2)
    by_queries(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = own_rows<BSK_STRIP>(call, BSK_BY_QUERIES);
  if (own.row == BSK_NO_ROW) return;
  QueryPatch patch{call, own.batch, own.head, own.row, 0};
  const bool is_forward = !call.deltas, is_first_of_row = thread_col() == 0;
  const bsk_attention_tensor &result = is_forward ? call.out : call.d_q;
  const int query = own.row + thread_row();
  const float lse = is_forward ? 0 : patch.lse();
  const auto store_residual = [&](float residual) {
    call.lse_residuals[bsk_padded_query(&call, own.batch, own.head, query)] = residual;
  };
  if (!is_forward && is_first_of_row) store_residual(0);
#pragma unroll 1
  for (int col = __syncthreads_or(bsk_is_large_lse(lse)) ? -CHUNK : 0; col < result.view.cols;
       col += CHUNK) {
    const bool resums = col < 0;
    RowAcc sums{result, col};
    Softmax softmax{bsk_sink_of(&call, own.head)};
    patch.for_each_step([&] {
      const auto products = patch.multiply(max(col, 0));
      const float weight =
          is_forward || resums ? softmax.absorb(products.S) : patch.gradient(products).d_product;
      if (!resums) sums.add(weight, tokens_of(BSK_BY_KEYS, is_forward), softmax.decay);
    });
    const float log_sum = logf(softmax.row_sum);
    if (resums) {
      if (is_first_of_row && bsk_is_large_lse(lse))
        store_residual(bsk_lse_residual(lse, softmax.row_max - lse + log_sum));
      continue;
    }
    const float inverse = softmax.row_sum == 0 ? 0 : 1 / softmax.row_sum;
    sums.store(call, BSK_BY_QUERIES, own, is_forward ? inverse : call.scale);
    if (is_forward && call.lse && is_first_of_row &&
        query < bsk_sequence_of(&call, BSK_BY_QUERIES, own.batch).tokens)
      call.lse[bsk_query_index(&call, own.batch, own.head, query)] = softmax.row_max + log_sum;
  }
}

__global__ void __launch_bounds__(THREADS, 1)
    key_gradients(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = own_rows<BSK_STRIP>(call, BSK_BY_KEYS);
  if (own.row == BSK_NO_ROW) return;
  Patch<BSK_BY_KEYS> patch{call, own.batch, 0, 0, own.row};
#pragma unroll 1
  for (int col = 0; col < max(call.d_k.view.cols, call.d_v.view.cols); col += CHUNK) {
    RowAcc d_k{call.d_k, col}, d_v{call.d_v, col};
#pragma unroll 1
    for (patch.head = own.head * call.group; patch.head < (own.head + 1) * call.group; patch.head++)
      patch.for_each_step([&] {
        const auto gradient = patch.gradient(patch.multiply(col));
        d_k.add(gradient.d_product, tokens_of(BSK_BY_QUERIES, 0));
        d_v.add(gradient.P, tokens_of(BSK_BY_QUERIES, 1));
      });
    d_k.store(call, BSK_BY_KEYS, own, call.scale);
    d_v.store(call, BSK_BY_KEYS, own, 1);
  }
}

BSK_DEVICE void store_patch(const bsk_bias_call &own, bsk_bias_work work, int first_key,
                            float sum) {
  const bsk_view &bias = own.call.bias.view;
  const int query = work.tile.row + thread_row(), key = first_key + thread_col();
  if (query >= own.tiling.rows || key >= own.tiling.cols) return;
  if (own.sums)
    bsk_bias_sums(&own, work)[int64_t{thread_row()} * own.tiling.cols + key] = sum;
  else
    store_wide(bias.type, own.call.d_bias,
               bsk_view_locate(&bias, work.tile.batch, work.tile.head, query, key), sum);
}

// Moves on to the next keys whose sums a CTA finishes together. For a relative bias that is all of
// them. For the other it is each patch that the bias stores, whatever the layout does, since all of
// them must be written.
BSK_DEVICE bool next_keys(const bsk_bias_call &own, bsk_bias_work work, bsk_range &keys) {
  if (own.tiling.is_relative) {
    keys = {keys.end, BSK_ENDLESS_REACH};
    return keys.first < keys.end;
  }
  keys.first = next_stored(own.call.bias.view, work.tile, BSK_STRIP, keys.end);
  keys.end = keys.first + BSK_STRIP;
  return keys.first < min(work.first_key + own.tiling.stretch_keys, own.tiling.cols);
}

// Of the bias or of the relative bias.
__global__ void __launch_bounds__(THREADS, 2)
    bias_gradient(const __grid_constant__ bsk_bias_call own) {
  await_earlier_kernels();
  const bsk_bias_tiling &tiling = own.tiling;
  const bsk_bias_work work = bsk_bias_work_of(&tiling, blockIdx.x);
  Sums sums(own, work);
#pragma unroll 1
  for (bsk_range keys = {0, work.first_key}; next_keys(own, work, keys);) {
    float sum = 0;
#pragma unroll 1
    for (int sharer = work.share; sharer < tiling.sharers; sharer += tiling.shares) {
      const bsk_walk_item rows = bsk_sharer_of(&tiling, work.tile, sharer);
      QueryPatch patch{own.call, rows.batch, rows.head, rows.row, 0};
      const auto visit = [&] {
        const float dS = patch.gradient(patch.multiply(0)).dS;
        sum += dS;
        if (!tiling.is_relative) return;
        shared().dS[thread_row()][thread_col()] = dS;
        __syncthreads();
        sums.add(shared().dS,
                 bsk_first_relative_entry(&own.call, rows.batch) + patch.key - rows.row);
      };
      patch.for_each_step(visit, keys);
    }
    if (!tiling.is_relative) store_patch(own, work, keys.first, sum);
  }
  sums.finish(shared().dS);
}

} // namespace
} // namespace bsk

#define BSK_GENERIC(kernel) BSK_KERNEL(bsk::kernel, bsk::THREADS, sizeof(bsk::Shared))

const bsk_kernel bsk_attention_generic_kernels[3] = {
    BSK_GENERIC(by_queries), BSK_GENERIC(by_queries), BSK_GENERIC(key_gradients)};
const bsk_kernel bsk_attention_generic_bias_kernel = BSK_GENERIC(bias_gradient);
