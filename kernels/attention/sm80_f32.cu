// Attention in f32 with mma.sync, for heads of up to 128. padded_tiles.cuh has the arithmetic.
//
// A CTA takes 64 rows, a strip to a warp, and finds their steps of 32 columns in the layout itself:
// beside three products for each, the search costs little. The rows stay in shared memory, with one
// step beside them, and the other CTAs on the SM work while that is copied. A warp leaves out of
// its sums the patches of 16 columns that its block row lacks. Every sum has a fixed order.
#include "attention/padded_tiles.cuh"
#include "host_device/attention_f32.h"

namespace bsk {
namespace {

constexpr int THREADS = 4 * WARP, ROWS = BSK_F32_ROWS, COLS = BSK_F32_COLS, SCORES = COLS / 2;
constexpr int SIZE = BSK_F32_HEAD_SIZE;

using Rows = PaddedTile<ROWS, SIZE * sizeof(float)>;
using Columns = PaddedTile<COLS, SIZE * sizeof(float)>;

// Q and d_out, and K and V. The forward pass has no room for the second tile of rows.
struct Shared {
  Columns cols[2];
  Rows rows[2];
};
static_assert(sizeof(Shared) == BSK_F32_SHARED_BYTES(2));

BSK_DEVICE Shared &shared() {
  extern __shared__ __align__(16) uint8_t shared_memory[];
  return *reinterpret_cast<Shared *>(shared_memory);
}

// A thread's share of a strip of a result. Of each 32 columns, sums 4 j to 4 j + 3 have those that
// leave j over when divided by 4, so that tokens are read and written as vectors.
struct Sums {
  float acc[SIZE / 2] = {};

  // The tensor cores' columns c and c + 4 are tokens 2 c and 2 c + 1, as the weights lie.
  template <Product KIND>
  BSK_DEVICE void add_eight(const float *weights, const uint8_t *tokens, int size) {
    const Fragment<KIND, 4> a({__float_as_uint(weights[0]), __float_as_uint(weights[2]),
                               __float_as_uint(weights[1]), __float_as_uint(weights[3])});
#pragma unroll
    for (int col = 0; col < SIZE; col += 32) {
      if (col >= size) break;
      const auto *own = reinterpret_cast<const uint4 *>(tokens) + col / 4;
      const uint4 even = own[0], odd = own[Columns::offset(1) / sizeof(uint4)];
      add_product<false>(acc + col / 2, a, Fragment<KIND, 2>({even.x, odd.x}));
      add_product<false>(acc + col / 2 + 4, a, Fragment<KIND, 2>({even.y, odd.y}));
      add_product<false>(acc + col / 2 + 8, a, Fragment<KIND, 2>({even.z, odd.z}));
      add_product<false>(acc + col / 2 + 12, a, Fragment<KIND, 2>({even.w, odd.w}));
    }
  }

  // Adds weights * tile, over the patches that are `stored`. The weights rotate, and end as they
  // began.
  template <Product KIND>
  BSK_DEVICE void add_as(float (&weights)[SCORES], const Columns &tile, int size, unsigned stored) {
    const uint8_t *tokens = tile.bytes + Columns::offset(col_of(0)) + row_of(0) * sizeof(uint4);
#pragma unroll 1
    for (int token = 0; token < COLS; token += 8) {
      const float own[4] = {weights[0], weights[1], weights[2], weights[3]};
      if (stored >> token / BSK_STRIP & 1)
        add_eight<KIND>(own, tokens + Columns::offset(token), size);
#pragma unroll
      for (int i = 0; i < SCORES; i++) weights[i] = i + 4 < SCORES ? weights[i + 4] : own[i % 4];
    }
  }

  BSK_DEVICE void add(const bsk_attention_call &call, float (&weights)[SCORES], const Columns &tile,
                      int size, unsigned stored) {
    if (call.allows_tf32)
      add_as<Product::TF32>(weights, tile, size, stored);
    else
      add_as<Product::F32>(weights, tile, size, stored);
  }

  BSK_DEVICE void store(const bsk_attention_call &call, bsk_side side,
                        const bsk_attention_tensor &tensor, bsk_walk_item strip) const {
    const bsk_view &view = tensor.view;
    const int rows_left = bsk_sequence_of(&call, side, strip.batch).tokens - strip.row;
    float *first = static_cast<float *>(tensor.data) + bsk_row_offset(&call, side, &view, strip);
#pragma unroll
    for (int i = 0; i < SIZE / 2; i++) {
      const int col = i / 16 * 32 + 4 * col_of(i % 4);
      if (i % 16 < 4 && row_of(i) < rows_left && col < static_cast<int>(view.cols))
        *reinterpret_cast<float4 *>(first + row_of(i) * view.row_stride +
                                    col) = {acc[i], acc[i + 4], acc[i + 8], acc[i + 12]};
    }
  }
};

// A CTA's rows, against the columns of one query head.
template <bsk_side SIDE> struct Tile {
  static constexpr bool BY_KEYS = SIDE == BSK_BY_KEYS;
  static constexpr bsk_side OTHER = BY_KEYS ? BSK_BY_QUERIES : BSK_BY_KEYS;

  const bsk_attention_call &call;
  bsk_walk_item first; // its head is the queries'
  bsk_band band = bsk_band_of(&call, SIDE, first.batch);

  BSK_DEVICE int strip_row() const { return first.row + threadIdx.x / WARP * BSK_STRIP; }
  BSK_DEVICE int head_of(bsk_side side) const {
    return side == BSK_BY_KEYS ? first.head / call.group : first.head;
  }
  BSK_DEVICE bsk_walk_item strip() const { return {first.batch, head_of(SIDE), strip_row()}; }

  BSK_DEVICE const bsk_attention_tensor &input(bsk_side side, int which) const {
    return side == BSK_BY_KEYS ? (which ? call.v : call.k) : (which ? call.d_out : call.q);
  }

  // The first TILES tensors of a side, from token `row` on.
  template <int TILES, class Tokens>
  BSK_DEVICE void copy(Tokens (&tiles)[2], bsk_side side, int row, int length) const {
    row += Tokens::first_of_warp();
    const bsk_token_place place = bsk_place_token(&call, side, first.batch, row);
#pragma unroll
    for (int which = 0; which < TILES; which++) {
      const bsk_view &view = input(side, which).view;
      const float *token = static_cast<const float *>(input(side, which).data) +
                           bsk_token_offset(&view, place, head_of(side));
      tiles[which].copy(reinterpret_cast<const char *>(token), view.row_stride * sizeof(float),
                        place.matrix == BSK_NO_PAGE ? 0 : length - row,
                        static_cast<int>(view.cols) * sizeof(float), bsk_log2(WARP));
    }
    copy_commit();
  }

  template <int TILES> BSK_DEVICE void load_rows() const {
    copy<TILES>(shared().rows, SIDE, first.row, band.rows);
    copy_wait<0>();
  }

  // Bit i says that the warp's strip has something in patch i of the step.
  BSK_DEVICE unsigned stored_patches(int col) const {
    const bsk_view &layout = call.layouts[SIDE];
    if (layout.block_height >= ROWS && layout.block_width >= COLS) return 3;
    unsigned stored = 0;
#pragma unroll 1
    for (int patch = 0; patch < 2; patch++, col += BSK_STRIP)
      stored |= (next_step(call, SIDE, band, {first.batch, first.head, strip_row()}, BSK_STRIP, col,
                           BSK_STRIP) == col)
                << patch;
    return stored;
  }

  // Calls use(col, stored patches) for each step, with its columns in shared memory. The next one
  // is sought while they are on their way.
  template <class Use> BSK_DEVICE void for_each_step(Use use) const {
#pragma unroll 1
    for (int col = -COLS, next; col != BSK_ENDLESS_REACH; col = next) {
      __syncthreads();
      if (col >= 0) copy<2>(shared().cols, OTHER, col, band.cols);
      next = step_after(call, SIDE, band, first, ROWS, col, COLS);
      const unsigned stored = col >= 0 ? stored_patches(col) : 0;
      copy_wait<0>();
      __syncthreads();
      if (stored) use(col, stored);
    }
  }

  // Q K^T, or d_out V^T, from this side.
  BSK_DEVICE void multiply(float (&S)[SCORES], int which) const {
    const uint32_t own = shared().cols[which].address(lane_index() / 16 * 8 + lane_index() % 8) +
                         lane_index() / 8 % 2 * BSK_CHUNK_BYTES;
    const auto columns = [&](int i) { return own + Columns::offset(BSK_STRIP * i); };
    const int bytes = static_cast<int>(input(BSK_BY_KEYS, which).view.cols) * sizeof(float);
    if (call.allows_tf32)
      add_dots<Product::TF32>(S, shared().rows[which].strip(), columns, bytes);
    else
      add_dots<Product::F32, BY_KEYS>(S, shared().rows[which].strip(), columns, bytes);
  }

  // Adds the biases to scaled products, and hides what is hidden.
  BSK_DEVICE void mask(float (&S)[SCORES], int first_col, unsigned stored) const {
    const bool has_low_blocks = call.layouts[BSK_BY_QUERIES].block_height < BSK_STRIP;
    if (stored == 3 && bsk_band_covers(band, strip_row(), BSK_STRIP, first_col, COLS) &&
        !has_low_blocks && !call.mask.data && !call.bias.data && !call.relative.data &&
        !call.key_block_lengths)
      return;
    const bsk_band by_queries =
        BY_KEYS ? bsk_band{band.cols, band.rows, -band.highest, -band.lowest} : band;
    change_scores(S, [&](float score, int y, int x) {
      const int row = strip_row() + y, col = first_col + x;
      const int query = BY_KEYS ? col : row, key = BY_KEYS ? row : col;
      if (!(stored >> x / BSK_STRIP & 1) ||
          (has_low_blocks && !bsk_attends(&call, first.batch, first.head, query, key)))
        return -INFINITY;
      return with_term(score, score_term(call, by_queries, {first.batch, first.head, query}, key));
    });
  }

  // Gives the scores, and the gradient of their probabilities less the deltas, through the cap.
  template <class Delta>
  BSK_DEVICE void differentiate(float (&S)[SCORES], float (&dP)[SCORES], int col, unsigned stored,
                                Delta delta) const {
    multiply(S, 0);
    multiply(dP, 1);
    scale_and_cap(S, call);
#pragma unroll
    for (int i = 0; i < SCORES; i++) dP[i] -= delta(i);
    times_cap_slope(dP, S, call);
    mask(S, col, stored);
  }
};

BSK_DEVICE float probability(float score, float lse, float residual) {
  return score == -INFINITY ? 0 : expf(score - lse - residual);
}

// The online softmax of a thread's two rows, which starts from the sink.
struct Softmax {
  float row_max[2], row_sum[2], decays[2]; // the sums are of this thread's columns alone

  BSK_DEVICE explicit Softmax(float sink) : row_max{sink, sink} {
    row_sum[0] = row_sum[1] = sink != -INFINITY && lane_index() % 4 == 0;
  }

  // Turns scores into weights.
  BSK_DEVICE void absorb(float (&S)[SCORES]) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      float top = row_max[half], sum = 0;
#pragma unroll
      for (int i = 0; i < SCORES; i++)
        if (half_of(i) == half) top = fmaxf(top, S[i]);
      top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 1));
      top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 2));
      const float base = top == -INFINITY ? 0 : top;
#pragma unroll
      for (int i = 0; i < SCORES; i++)
        if (half_of(i) == half) sum += S[i] = expf(S[i] - base);
      decays[half] = expf(row_max[half] - base);
      row_sum[half] = fmaf(row_sum[half], decays[half], sum);
      row_max[half] = top;
    }
  }

  BSK_DEVICE float total(int half) const {
    const float pair = row_sum[half] + __shfl_xor_sync(ALL_LANES, row_sum[half], 1);
    return pair + __shfl_xor_sync(ALL_LANES, pair, 2);
  }
};

// The quotient to within an ulp, without the call that a division makes for its rare cases.
BSK_DEVICE float inverse_of(float sum) {
  const float guess = __fdividef(1, sum);
  return sum == 0 ? 0 : fmaf(guess, fmaf(-guess, sum, 1), guess);
}

__global__ void __launch_bounds__(THREADS, 3)
    forward(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = bsk_f32_rows_of_cta(&call, BSK_BY_QUERIES, blockIdx.x);
  if (own.row == BSK_NO_ROW) return;
  const Tile<BSK_BY_QUERIES> tile{call, own};
  tile.load_rows<1>();
  Sums out;
  Softmax softmax(bsk_sink_of(&call, own.head));
  tile.for_each_step([&](int col, unsigned stored) {
    float S[SCORES] = {};
    tile.multiply(S, 0);
    scale_and_cap(S, call);
    tile.mask(S, col, stored);
    softmax.absorb(S);
    scale_rows(out.acc, softmax.decays[0], softmax.decays[1]);
    out.add(call, S, shared().cols[1], call.v.view.cols, stored);
  });
  const float totals[2] = {softmax.total(0), softmax.total(1)};
  scale_rows(out.acc, inverse_of(totals[0]), inverse_of(totals[1]));
  out.store(call, BSK_BY_QUERIES, call.out, tile.strip());
  const int half = lane_index() % 4, query = tile.strip_row() + row_of(2 * half);
  // The backward pass takes lse's error into every probability, so it is rounded only once.
  if (call.lse && half < 2 && query < bsk_sequence_of(&call, BSK_BY_QUERIES, own.batch).tokens)
    call.lse[bsk_query_index(&call, own.batch, own.head, query)] =
        static_cast<float>((half ? softmax.row_max[1] : softmax.row_max[0]) +
                           log(double{half ? totals[1] : totals[0]}));
}

// Also leaves the residuals for the other gradients, which takes a first pass if any lse is large.
__global__ void __launch_bounds__(THREADS, 2)
    query_gradient(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = bsk_f32_rows_of_cta(&call, BSK_BY_QUERIES, blockIdx.x);
  if (own.row == BSK_NO_ROW) return;
  const Tile<BSK_BY_QUERIES> tile{call, own};
  tile.load_rows<2>();
  const int query = tile.strip_row() + row_of(0);
  const int64_t padded = bsk_padded_query(&call, own.batch, own.head, query);
  const float *own_lse = call.lse + bsk_query_index(&call, own.batch, own.head, query);
  const float lse[2] = {query < tile.band.rows ? own_lse[0] : 0,
                        query + 8 < tile.band.rows ? own_lse[8] : 0};
  const float deltas[2] = {call.deltas[padded], call.deltas[padded + 8]};
  float residuals[2] = {};
  Sums d_q;
  Softmax softmax(bsk_sink_of(&call, own.head));
#pragma unroll 1
  for (bool resums = __syncthreads_or(bsk_is_large_lse(lse[0]) || bsk_is_large_lse(lse[1]));;
       resums = false) {
    tile.for_each_step([&](int col, unsigned stored) {
      float S[SCORES] = {}, dS[SCORES] = {};
      tile.differentiate(S, dS, col, stored, [&](int i) { return deltas[half_of(i)]; });
      if (resums) return softmax.absorb(S);
#pragma unroll
      for (int i = 0; i < SCORES; i++) {
        const float P = probability(S[i], lse[half_of(i)], residuals[half_of(i)]);
        dS[i] = P == 0 ? 0 : P * dS[i];
      }
      d_q.add(call, dS, shared().cols[0], call.k.view.cols, stored);
    });
    if (!resums) break;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float excess = softmax.row_max[half] - lse[half] + logf(softmax.total(half));
      if (bsk_is_large_lse(lse[half])) residuals[half] = bsk_lse_residual(lse[half], excess);
    }
  }
  if (lane_index() % 4 == 0)
    call.lse_residuals[padded] = residuals[0], call.lse_residuals[padded + 8] = residuals[1];
  scale_rows(d_q.acc, call.scale, call.scale);
  d_q.store(call, BSK_BY_QUERIES, call.d_q, tile.strip());
}

__global__ void __launch_bounds__(THREADS, 2)
    key_gradients(const __grid_constant__ bsk_attention_call call) {
  const bsk_walk_item own = bsk_f32_rows_of_cta(&call, BSK_BY_KEYS, blockIdx.x);
  if (own.row == BSK_NO_ROW) return;
  Tile<BSK_BY_KEYS> tile{call, {own.batch, own.head * call.group, own.row}};
  const bsk_walk_item strip = {own.batch, own.head, tile.strip_row()};
  if (call.group) tile.load_rows<2>();
  Sums d_k, d_v;
#pragma unroll 1
  for (; tile.first.head < (own.head + 1) * call.group; tile.first.head++)
    tile.for_each_step([&](int col, unsigned stored) {
      // Lane i holds what belongs to the step's query i.
      const int query = min(col + lane_index(), tile.band.cols - 1), head = tile.first.head;
      const int64_t padded = bsk_padded_query(&call, own.batch, head, query);
      const float lse = call.lse[bsk_query_index(&call, own.batch, head, query)];
      const float residual = call.lse_residuals[padded], delta = call.deltas[padded];
      const auto of = [](float value, int i) { return __shfl_sync(ALL_LANES, value, col_of(i)); };
      float P[SCORES] = {}, dS[SCORES] = {};
      tile.differentiate(P, dS, col, stored, [&](int i) { return of(delta, i & ~2); });
#pragma unroll
      for (int i = 0; i < SCORES; i++) {
        P[i] = probability(P[i], of(lse, i & ~2), of(residual, i & ~2));
        dS[i] = P[i] == 0 ? 0 : P[i] * dS[i];
      }
      d_v.add(call, P, shared().cols[1], call.v.view.cols, stored);
      d_k.add(call, dS, shared().cols[0], call.k.view.cols, stored);
    });
  scale_rows(d_k.acc, call.scale, call.scale);
  d_k.store(call, BSK_BY_KEYS, call.d_k, strip);
  d_v.store(call, BSK_BY_KEYS, call.d_v, strip);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_attention_f32_kernels[3] = {
    BSK_KERNEL(bsk::forward, bsk::THREADS, BSK_F32_SHARED_BYTES(1)),
    BSK_KERNEL(bsk::query_gradient, bsk::THREADS, BSK_F32_SHARED_BYTES(2)),
    BSK_KERNEL(bsk::key_gradients, bsk::THREADS, BSK_F32_SHARED_BYTES(2))};
