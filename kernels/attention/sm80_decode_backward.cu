// The backward pass for blocks of fewer than 16 queries. See decode_pipeline.cuh for its warps and
// its ring. Every sum has a fixed order.
//
// A tile's two tensors of rows stay in shared memory: Q and d_out for d_q, or K and V for d_k and
// d_v. By keys, each column is gathered on its own, with its lse2 and its delta.
#include "attention/decode_pipeline.cuh"

namespace bsk {
namespace {

// The note of a quarter by keys.
struct QueryNote {
  alignas(8) float lse2[BSK_STRIP], deltas[BSK_STRIP];
  int heads[BSK_STRIP], queries[BSK_STRIP];
  int flags;
};

template <bsk_side SIDE> struct Columns {
  using Note = bsk_span;
  KeyLoader loader;
};
template <> struct Columns<BSK_BY_KEYS> {
  using Note = QueryNote;
};

// Zero unless it `exists`.
BSK_DEVICE void copy_float_async(float *target, const float *source, bool exists) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(target)),
               "l"(source), "r"(exists ? 4 : 0)
               : "memory");
}

// Copies Q and d_out. Lane i names token i, or BSK_NO_ROW for zeros.
template <class Tokens>
BSK_DEVICE void gather_queries(Tokens (&pair)[2], const bsk_attention_call &call,
                               bsk_walk_item own) {
  const int first = bsk_sequence_of(&call, BSK_BY_QUERIES, own.batch).first;
#pragma unroll 2
  for (int row = Tokens::lane_row(); row < BSK_STRIP; row += Tokens::ROWS_AT_ONCE) {
    const int query = __shfl_sync(ALL_LANES, own.row, row);
    const int head = __shfl_sync(ALL_LANES, own.head, row);
#pragma unroll
    for (int i = 0; i < 2; i++) {
      const bsk_attention_tensor &tensor = i ? call.d_out : call.q;
      const bool exists = query != BSK_NO_ROW && Tokens::lane_byte() < 2 * tensor.view.cols;
      copy_async(pair[i].chunk(row),
                 static_cast<const char *>(tensor.data) + Tokens::lane_byte() +
                     2 * bsk_token_offset(&tensor.view, {own.batch, first + query}, head),
                 exists ? BSK_CHUNK_BYTES : 0);
    }
  }
}

template <bsk_type TYPE, int SIZE, bsk_side SIDE> struct Gradients {
  static constexpr bool BY_KEYS = SIDE == BSK_BY_KEYS;
  // Registers hold 128 columns of each gradient, so wider heads take two rounds.
  static constexpr int WIDTH = SIZE < 128 ? SIZE : 128, RESULTS = BY_KEYS ? 2 : 1;
  static constexpr int BYTES = BSK_DECODE_BACKWARD_BYTES(SIZE);
  using Note = typename Columns<SIDE>::Note;
  using Ring = DecodeRing<2 * SIZE, Note>;
  using Pair = typename Ring::Pair;
  using Sums = float[RESULTS][WIDTH / 2];

  struct Shared {
    union {
      Ring ring;
      float scratch[BSK_DECODE_ROWS * (WIDTH + BSK_ROW_STATE)];
    };
    Pair rows[BSK_DECODE_WARPS];
    Note notes[Ring::STAGES][BSK_DECODE_WARPS];
    Columns<SIDE> columns;
    Schedule work;
  };
  static_assert(sizeof(Shared) <= BYTES);

  const bsk_decode_call &decode;
  Shared &shared;
  const bsk_decode_tile &tile = shared.work.tile;
  const bsk_attention_call &call = decode.call;
  Warp warp{tile.rows.count};

  BSK_DEVICE void load_rows() const {
    const bsk_walk_item first = tile.rows.first;
    const int row = warp_index() * BSK_STRIP;
    const int length = bsk_band_of(&call, SIDE, first.batch).rows;
    Pair &own = shared.rows[warp_index()];
    if constexpr (BY_KEYS) {
      const bsk_token_place place = bsk_place_token(&call, SIDE, first.batch, first.row + row);
      const int tokens = min(tile.rows.count, length - first.row) - row;
      own[0].template copy<2>(call.k, place, first.head, tokens, cache_policy(false));
      own[1].template copy<2>(call.v, place, first.head, tokens, cache_policy(false));
    } else if (warp_index() < warp.strips) {
      bsk_walk_item query = bsk_decode_row(tile.rows, row + lane_index() % BSK_STRIP);
      if (query.row >= length) query.row = BSK_NO_ROW;
      gather_queries(own, call, query);
    }
    copy_commit();
  }

  // They are the group of copies before the ring's first.
  BSK_DEVICE void await_rows() const {
    copy_wait<Ring::STAGES>();
    __syncthreads();
  }

  BSK_DEVICE void load_columns(int step, Pair &pair, QueryNote &note) const {
    const int column = lane_index() % BSK_STRIP;
    const bsk_walk_item own =
        bsk_query_column_at(&call, &tile, step * BSK_STEP + warp_index() * BSK_STRIP + column);
    const bool exists = own.row != BSK_NO_ROW, lower = lane_index() < BSK_STRIP;
    gather_queries(pair, call, own);
    copy_float_async(lower ? note.lse2 + column : note.deltas + column,
                     (lower ? call.lse2 : call.deltas) +
                         bsk_padded_query(&call, own.batch, own.head, own.row),
                     exists);
    if (lower) note.heads[column] = own.head, note.queries[column] = own.row;
    const bool is_partial = __any_sync(ALL_LANES, bsk_is_partial_column(&call, tile.rows, own));
    if (lane_index() == 0) note.flags = !exists ? BSK_SPAN_HIDDEN : is_partial * BSK_SPAN_PARTIAL;
  }

  // The scores without their biases, and the gradient of the probabilities, through the cap.
  template <class PerQuery>
  BSK_DEVICE void multiply(float (&S)[8], float (&dP)[8], const Pair &cols, PerQuery deltas) const {
    const Pair &rows = shared.rows[warp.strip_row() / BSK_STRIP];
#pragma unroll
    for (int i = 0; i < SIZE / 16; i++) {
      uint32_t a[4];
      load_matrices<false>(a, rows[0].patch(i));
      add_scores<TYPE>(S, a, cols[0].patch(i));
      load_matrices<false>(a, rows[1].patch(i));
      add_scores<TYPE>(dP, a, cols[1].patch(i));
    }
    scale_and_cap(S, call);
    if (__builtin_expect(call.soft_cap != 0, false)) through_cap(dP, S, 1, call.soft_cap, deltas);
  }

  BSK_DEVICE void sum_over_queries(Sums &acc, int col) const {
    const auto use = [&](const Pair &pair, const QueryNote &note) {
      if (note.flags & BSK_SPAN_HIDDEN) return;
      float S[8] = {}, dS[8] = {};
      multiply(S, dS, pair, PerColumn{shared_address(note.deltas)});
      if (note.flags & BSK_SPAN_PARTIAL) {
        const bsk_walk_item first = tile.rows.first;
        const bsk_band band = bsk_band_of(&call, BSK_BY_QUERIES, first.batch);
        change_scores(S, [&](float score, int row, int x) {
          const bsk_walk_item query = {first.batch, note.heads[x], note.queries[x]};
          return with_term(score,
                           score_term(call, band, query, first.row + warp.strip_row() + row));
        });
      }
      recompute_P(S, 1, PerColumn{shared_address(note.lse2)});
      add_weighted<TYPE>(acc[RESULTS - 1], S, pair[1], col / 16);
      through_softmax(dS, S, PerColumn{shared_address(note.deltas)});
      add_weighted<TYPE>(acc[0], dS, pair[0], col / 16);
    };
    shared.ring.follow(
        shared.notes, warp, shared.work.steps,
        [&](int step, Pair &pair, QueryNote &note) { load_columns(step, pair, note); },
        [&] { await_rows(); }, use);
  }

  BSK_DEVICE PerRow of_own_queries(const float *array) const {
    const auto at = [&](int half) {
      const bsk_walk_item own = bsk_decode_row(tile.rows, warp.strip_row() + row_of(2 * half));
      return array[bsk_padded_query(&call, own.batch, own.head, own.row)];
    };
    return {at(0), at(1)};
  }

  BSK_DEVICE void sum_over_keys(Sums &acc, int col) const {
    const PerRow lse2 = of_own_queries(call.lse2), deltas = of_own_queries(call.deltas);
    const auto use = [&](const Pair &pair, bsk_span keys) {
      if (keys & BSK_SPAN_HIDDEN) return;
      float S[8] = {}, dS[8] = {};
      multiply(S, dS, pair, deltas);
      if (__builtin_expect(keys & BSK_SPAN_PARTIAL, false))
        mask_keys(S, call, tile.rows, warp.strip_row(), bsk_span_col(keys));
      recompute_P(S, 1, lse2);
      through_softmax(dS, S, deltas);
      add_weighted<TYPE>(acc[0], dS, pair[0], col / 16);
    };
    shared.ring.follow(
        shared.notes, warp, shared.work.steps,
        [&](int step, Pair &pair, bsk_span &note) {
          shared.columns.loader.template load<2>(decode, shared.work, step, pair, note);
        },
        [&] { await_rows(); }, use);
  }

  // `first` is their first column in a part's row.
  BSK_DEVICE void store(const float (&acc)[WIDTH / 2], int first) const {
    const int part = shared.work.part;
    join_warps<Addend, WIDTH>(
        shared.scratch, warp, tile.rows.count, [&](float *rows) { store_row_sums(rows, acc); },
        [&](int row, int col, Addend own) {
          if (part >= 0)
            *reinterpret_cast<float4 *>(bsk_partial_row(&call, part, row) + first + col) = own.sums;
          else
            own.finish(call, SIDE, bsk_decode_row(tile.rows, row), first + col, SIZE);
        });
  }

  BSK_DEVICE void run() const {
    load_rows();
#pragma unroll 1
    for (int col = 0; col < SIZE; col += WIDTH) {
      Sums acc = {};
      if constexpr (BY_KEYS)
        sum_over_queries(acc, col);
      else
        sum_over_keys(acc, col);
#pragma unroll
      for (int i = 0; i < RESULTS; i++) store(acc[i], i * SIZE + col);
    }
  }
};

template <bsk_type TYPE, int SIZE, bsk_side SIDE>
__global__ void __launch_bounds__(DECODE_THREADS, bsk_decode_residency(BSK_TASK_D_KEYS, SIZE))
    decode_backward(const __grid_constant__ bsk_decode_call decode) {
  extern __shared__ __align__(128) uint8_t shared_memory[];
  auto &shared = *reinterpret_cast<typename Gradients<TYPE, SIZE, SIDE>::Shared *>(shared_memory);
  shared.work.for_each_tile(decode, [&] { Gradients<TYPE, SIZE, SIDE>{decode, shared}.run(); });
}

} // namespace
} // namespace bsk

#define BSK_SIZED(type, size, side)                                                                \
  BSK_KERNEL((bsk::decode_backward<type, size, side>), bsk::DECODE_THREADS,                        \
             (bsk::Gradients<type, size, side>::BYTES))
#define BSK_SIZES(type, side)                                                                      \
  {BSK_SIZED(type, 64, side), BSK_SIZED(type, 128, side), BSK_SIZED(type, 256, side)}

const bsk_attention_kernels bsk_attention_decode_d_queries = {
    {BSK_SIZES(BSK_F16, BSK_BY_QUERIES), BSK_SIZES(BSK_BF16, BSK_BY_QUERIES)}};
const bsk_attention_kernels bsk_attention_decode_d_keys = {
    {BSK_SIZES(BSK_F16, BSK_BY_KEYS), BSK_SIZES(BSK_BF16, BSK_BY_KEYS)}};
