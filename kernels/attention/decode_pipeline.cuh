// What the decoding kernels share. host_device/decode.h says how their work is split.
//
// A CTA is four warps, and each copies one quarter of every step into a ring of stages. A tile has
// 1, 2 or 4 strips of rows, and a warp multiplies one strip by that many quarters, its own among
// them. So with one strip no warp waits for another until the tile's end, when they join their sums
// through the ring's memory.
#pragma once

#include "attention/partial_rows.cuh"
#include "attention/score_terms.cuh"
#include "common/ampere.cuh"
#include "common/overlap.cuh"
#include "host_device/decode.h"
#include "topology/warp.cuh"

namespace bsk {

constexpr int DECODE_THREADS = BSK_DECODE_WARPS * WARP;

// ---- Scheduling ----

// A CTA's way through its tiles. It lies in shared memory, as the main loops need the registers.
struct Schedule {
  int warp_costs[BSK_DECODE_WARPS];
  int next, start; // the next tile, and the cost of those before it
  int share;

  // The work in hand.
  bool is_over;
  bsk_decode_tile tile;
  bsk_range steps;
  int part; // -1 for a whole tile

  // Every CTA adds up the costs of all tiles for itself, which is quicker than a launch for it.
  BSK_DEVICE void find_stretch(const bsk_decode_call &decode) {
    const int count = decode.tiling.count, each = (count + DECODE_THREADS - 1) / DECODE_THREADS;
    const int first = min(static_cast<int>(threadIdx.x) * each, count);
    const int end = min(first + each, count);
    int cost = 0, total = 0;
#pragma unroll 1
    for (int i = first; i < end; i++) cost += bsk_decode_cost(&decode, i);
    int before = running_total(cost) - cost;
    if (lane_index() == WARP - 1) warp_costs[warp_index()] = before + cost;
    if (threadIdx.x == 0) next = count;
    __syncthreads();
    for (int warp = 0; warp < BSK_DECODE_WARPS; warp++) {
      if (warp == warp_index()) before += total;
      total += warp_costs[warp];
    }
    const int length = bsk_decode_share(total, decode.tiling.workers), own = blockIdx.x * length;
    if (before <= own && own < before + cost) {
      int i = first;
#pragma unroll 1
      for (; i + 1 < end && before + (cost = bsk_decode_cost(&decode, i)) <= own; i++)
        before += cost;
      next = i, start = before, share = length;
    }
    __syncthreads();
  }

  // By one thread. Returns false if nothing is left.
  BSK_DEVICE bool advance(const bsk_decode_call &decode) {
    const int worker = decode.tiling.workers ? blockIdx.x : 0;
    const int end = decode.tiling.workers ? decode.tiling.count : blockIdx.x + 1;
    bsk_walk_item item = {0, 0, BSK_NO_ROW};
    while (item.row == BSK_NO_ROW) {
      if (next >= end || start >= (worker + 1) * share) return false;
      item = bsk_decode_item(&decode, next++);
    }
    tile = bsk_decode_tile_of(&decode, item);
    const bsk_segment own = bsk_segment_of(worker, share, start, tile.steps);
    start += BSK_TILE_OVERHEAD + tile.steps;
    steps = own.steps;
    part = own.parts > 1 ? bsk_part_of_worker(worker, own.which) : -1;
    if (part >= 0) parts(decode)[part] = bsk_part_of(item, own.which, own.parts);
    return true;
  }

  static BSK_DEVICE bsk_item_part *parts(const bsk_decode_call &decode) {
    return const_cast<bsk_item_part *>(decode.call.parts);
  }

  // Calls visit() with each of the CTA's tiles in hand. It must end with a barrier.
  template <class Visit> BSK_DEVICE void for_each_tile(const bsk_decode_call &decode, Visit visit) {
    join_chain();
    if (decode.tiling.workers) {
      if (threadIdx.x == 0) parts(decode)[2 * blockIdx.x] = parts(decode)[2 * blockIdx.x + 1] = {};
      find_stretch(decode);
    } else if (threadIdx.x == 0) {
      next = blockIdx.x, start = 0, share = BSK_ENDLESS_SHARE;
    }
    for (;;) {
      if (threadIdx.x == 0) is_over = !advance(decode);
      __syncthreads();
      if (is_over) return;
      visit();
    }
  }
};

// A warp's place in a tile.
struct Warp {
  int strips;

  BSK_DEVICE explicit Warp(int rows)
      : strips(rows <= BSK_STRIP       ? 1
               : rows <= 2 * BSK_STRIP ? 2
                                       : 4) {}
  BSK_DEVICE int strip_row() const { return (warp_index() & (strips - 1)) * BSK_STRIP; }
  BSK_DEVICE int first_quarter() const { return warp_index() & -strips; }
  BSK_DEVICE void sync() const { strips == 1 ? __syncwarp() : __syncthreads(); }
};

// ---- The ring ----

// 16 tokens in shared memory, as swizzled boxes.
template <int ROW_BYTES> struct alignas(128) Quarter {
  static constexpr int CHUNKS = ROW_BYTES / BSK_CHUNK_BYTES, ROWS_AT_ONCE = WARP / CHUNKS;
  uint8_t bytes[BSK_STRIP * ROW_BYTES];

  // What a lane copies: one chunk of every ROWS_AT_ONCE-th row.
  static BSK_DEVICE int lane_row() { return lane_index() / CHUNKS; }
  static BSK_DEVICE int lane_byte() { return lane_index() % CHUNKS * BSK_CHUNK_BYTES; }
  BSK_DEVICE uint32_t chunk(int row) const {
    return element_address<BSK_STRIP>(shared_address(bytes), row, lane_byte() / 2);
  }

  // Adjacent tokens. Those from `tokens` on, and elements past the head, become zeros.
  template <int ELEMENT_BYTES>
  BSK_DEVICE void copy(const bsk_attention_tensor &tensor, bsk_token_place first, int head,
                       int tokens, CachePolicy policy) {
    const bsk_view &view = tensor.view;
    first.row += lane_row();
    const char *source = static_cast<const char *>(tensor.data) + lane_byte() +
                         bsk_token_offset(&view, first, head) * ELEMENT_BYTES;
    const int rows = lane_byte() < view.cols * ELEMENT_BYTES ? tokens - lane_row() : 0;
#pragma unroll
    for (int row = 0; row < BSK_STRIP; row += ROWS_AT_ONCE) {
      copy_async(chunk(row + lane_row()), source, row < rows ? BSK_CHUNK_BYTES : 0, policy);
      source += ROWS_AT_ONCE * ELEMENT_BYTES * view.row_stride;
    }
  }

  // For ldmatrix: all tokens' 32 bytes from 32 * `number` on.
  BSK_DEVICE uint32_t patch(int number) const {
    return patch_address<BSK_STRIP>(shared_address(bytes), 0, 16 * number);
  }
};

template <int ROW_BYTES, class Note> struct DecodeRing {
  static constexpr int STAGES = BSK_DECODE_STAGES(ROW_BYTES);
  using Tokens = Quarter<ROW_BYTES>;
  using Pair = Tokens[2];

  Pair quarters[STAGES][BSK_DECODE_WARPS];

  // Calls load(step, pair, note) for this warp's quarters, ready() once the first are
  // under way, and use(pair, note) for those that it multiplies.
  template <class Load, class Ready, class Use>
  BSK_DEVICE void follow(Note (&notes)[STAGES][BSK_DECODE_WARPS], Warp warp, bsk_range steps,
                         Load load, Ready ready, Use use) {
    const auto fill = [&](int step) {
      const int stage = step & (STAGES - 1), own = warp_index();
      if (step < steps.end) load(step, quarters[stage][own], notes[stage][own]);
      copy_commit();
    };
#pragma unroll 1
    for (int i = 0; i < STAGES; i++) fill(steps.first + i);
    ready();
#pragma unroll 1
    for (int step = steps.first; step < steps.end; step++) {
      const int stage = step & (STAGES - 1);
      copy_wait<STAGES - 1>();
      warp.sync();
#pragma unroll 1
      for (int i = warp.first_quarter(); i < warp.first_quarter() + warp.strips; i++)
        use(quarters[stage][i], notes[stage][i]);
      warp.sync();
      fill(step + STAGES);
    }
  }
};

// Copies K and V for a tile by queries. Each lane looks up one of its warp's next 32 quarters, so
// that the layout's and the page table's latency is paid once for all of them.
struct alignas(16) KeyLoader {
  bsk_key_quarter ahead[BSK_DECODE_WARPS][WARP];

  template <int ELEMENT_BYTES, class Tokens>
  BSK_DEVICE void load(const bsk_decode_call &decode, const Schedule &work, int step,
                       Tokens (&pair)[2], bsk_span &note) {
    const int place = (step - work.steps.first) & (WARP - 1);
    if (place == 0) {
      __syncwarp();
      ahead[warp_index()][lane_index()] = bsk_key_quarter_at(
          &decode.call, &work.tile, (step + lane_index()) * BSK_DECODE_WARPS + warp_index());
      __syncwarp();
    }
    const bsk_key_quarter own = ahead[warp_index()][place];
    const CachePolicy policy = cache_policy(decode.tiling.reads_once);
    const int head = work.tile.key_head;
    if (lane_index() == 0) note = own.span;
    pair[0].template copy<ELEMENT_BYTES>(decode.call.k, own.first, head, own.tokens, policy);
    pair[1].template copy<ELEMENT_BYTES>(decode.call.v, own.first, head, own.tokens, policy);
  }
};

// ---- Masking ----

// For a strip's scores with the keys from `first_key` on.
template <int COUNT>
BSK_DEVICE void mask_keys(float (&S)[COUNT], const bsk_attention_call &call,
                          const bsk_decode_rows &rows, int strip_row, int first_key) {
  const bsk_band band = bsk_band_of(&call, BSK_BY_QUERIES, rows.first.batch);
  change_scores(S, [&](float score, int row, int col) {
    return with_term(
        score, score_term(call, band, bsk_decode_row(rows, strip_row + row), first_key + col));
  });
}

// ---- Products ----

// A strip of Q as the left operand. From e4m3, ldmatrix gives a thread four adjacent elements of K,
// so it takes the same of Q.
template <bool FOR_FP8, int PATCHES>
BSK_DEVICE void load_queries(uint32_t (&Q)[PATCHES][4], const bsk_attention_call &call,
                             bsk_decode_rows rows, int strip_row) {
  constexpr int LANE_COLS = FOR_FP8 ? 4 : 2, APART = FOR_FP8 ? 2 : 8;
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const bsk_walk_item query = bsk_decode_row(rows, strip_row + row_of(2 * half));
    const auto *pairs = static_cast<const uint32_t *>(call.q.data) +
                        bsk_row_offset(&call, BSK_BY_QUERIES, &call.q.view, query) / 2 +
                        lane_index() % 4 * LANE_COLS / 2;
#pragma unroll
    for (int i = 0; i < 2 * PATCHES; i++) {
      const int col = i / 2 * 16 + i % 2 * APART;
      if (col < static_cast<int>(call.q.view.cols)) Q[i / 2][i % 2 * 2 + half] = pairs[col / 2];
    }
  }
}

// S += rows * tokens^T, over one patch.
template <bsk_type TYPE>
BSK_DEVICE void add_scores(float *S, const uint32_t (&rows)[4], uint32_t patch) {
  uint32_t b[4];
  load_matrices<false>(b, patch);
  mma<TYPE>(S, rows, b[0], b[2]);
  mma<TYPE>(S + 4, rows, b[1], b[3]);
}

// acc += weights * tokens, from their patch `first` on.
template <bsk_type TYPE, int COUNT, class Tokens>
BSK_DEVICE void add_weighted(float (&acc)[COUNT], const float (&weights)[8], const Tokens &tokens,
                             int first = 0) {
  uint32_t a[1][4], b[4];
  pack<TYPE>(a, weights);
#pragma unroll
  for (int i = 0; i < COUNT; i += 8) {
    load_matrices<true>(b, tokens.patch(first + i / 8));
    mma<TYPE>(acc + i, a[0], b[0], b[1]);
    mma<TYPE>(acc + i + 4, a[0], b[2], b[3]);
  }
}

// Joins the warps' sums. Each calls store(its rows of `scratch`). Then threads call take(row, col,
// sums) for each four adjacent columns of the tile. `Sums` is Partial or Addend.
template <class Sums, int WIDTH, class Store, class Take>
BSK_DEVICE void join_warps(float *scratch, Warp warp, int rows, Store store, Take take) {
  constexpr int PITCH = WIDTH + BSK_ROW_STATE, ACROSS = WIDTH / 4;
  __syncthreads();
  store(scratch + warp_index() * BSK_STRIP * PITCH);
  __syncthreads();
#pragma unroll 1
  for (int row = threadIdx.x / ACROSS; row < rows; row += DECODE_THREADS / ACROSS) {
    const int col = threadIdx.x % ACROSS * 4;
    Sums sums;
#pragma unroll 1
    for (int from = row; from < BSK_DECODE_ROWS; from += warp.strips * BSK_STRIP)
      sums.merge(Sums::at(scratch + from * PITCH, WIDTH, col));
    take(row, col, sums);
  }
  __syncthreads();
}

} // namespace bsk
