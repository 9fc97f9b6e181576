// The tiles of scores that a CTA visits for the gradient of a bias, worked out 32 at a time.
//
// Searching the layout and finding the addresses takes more instructions than a tile's arithmetic.
// So each lane of one warp does it for another tile, and leaves the answers in shared memory.
//
// For the bias, a CTA takes one tile of keys through all of its sharers, and then stores it. For
// the relative bias it takes one sharer through all of its keys.
#pragma once

#include "attention/score_terms.cuh"
#include "host_device/bias_gradients.h"

namespace bsk {

BSK_DEVICE int wide_bytes(const bsk_view &view) { return view.type == BSK_F32 ? 4 : 2; }

BSK_DEVICE bool is_aligned(const void *address) {
  return reinterpret_cast<uintptr_t>(address) % BSK_CHUNK_BYTES == 0;
}

// How a bias lies over a tile.
enum class Cover : uint8_t {
  NOTHING,
  VECTORS,  // as whole rows of 16-bit elements, each aligned
  ROWS,     // as rows of adjacent elements
  CONSTANT, // as one element for each row
  SCATTERED
};

struct alignas(16) Visit {
  static constexpr int SIDE = BSK_STEP;

  const char *tokens[2][2]; // by side: Q and d_out, and K and V
  int64_t corners[2];       // the offsets of the first score's bias and relative bias
  int64_t in_lse, padded;   // of the first query
  bsk_band band;            // counted from the first query and key
  bsk_walk_item queries;
  int key, sharer;
  int entry; // of the first score in the relative bias, before it is clipped
  Cover covers[2];
  bool has_scores, stores_tile;

  BSK_DEVICE void find_tokens(const bsk_attention_call &call) {
    const bsk_token_place places[2] = {
        bsk_place_token(&call, BSK_BY_QUERIES, queries.batch, queries.row),
        {queries.batch, bsk_sequence_of(&call, BSK_BY_KEYS, queries.batch).first + key}};
    const bsk_attention_tensor *const tensors[2][2] = {{&call.q, &call.d_out}, {&call.k, &call.v}};
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const bsk_attention_tensor &tensor = *tensors[i / 2][i % 2];
      const int head = i / 2 ? queries.head / call.group : queries.head;
      tokens[i / 2][i % 2] =
          static_cast<const char *>(tensor.data) +
          bsk_token_offset(&tensor.view, places[i / 2], head) * wide_bytes(call.q.view);
    }
    in_lse = bsk_query_index(&call, queries.batch, queries.head, queries.row);
    padded = bsk_padded_query(&call, queries.batch, queries.head, queries.row);
  }

  BSK_DEVICE Cover find_bias(const bsk_attention_call &call) {
    const bsk_view &view = call.bias.view;
    if (!call.bias.data) return Cover::NOTHING;
    if (view.col_stride != 1 || (view.is_sparse && view.block_width < SIDE))
      return Cover::SCATTERED;
    corners[0] = bsk_view_locate(&view, queries.batch, queries.head, queries.row, key);
    if (corners[0] < 0) return Cover::NOTHING;
    const bool is_whole = queries.row + SIDE <= call.queries && key + SIDE <= call.keys;
    return is_whole && view.type != BSK_F32 && view.row_stride % 8 == 0 &&
                   is_aligned(static_cast<const uint16_t *>(call.bias.data) + corners[0])
               ? Cover::VECTORS
               : Cover::ROWS;
  }

  BSK_DEVICE Cover find_relative(const bsk_attention_call &call) {
    const bsk_view &view = call.relative.view;
    if (!call.relative.data) return Cover::NOTHING;
    const int last = static_cast<int>(view.cols) - 1;
    entry = call.relative_origin - (band.highest - call.reach_ahead);
    corners[1] = bsk_relative_row(&call, queries) + bsk_relative_entry(&call, entry);
    if (entry + SIDE - 1 <= 0 || entry - (SIDE - 1) >= last) return Cover::CONSTANT;
    return view.col_stride == 1 && entry - (SIDE - 1) >= 0 && entry + SIDE - 1 <= last
               ? Cover::ROWS
               : Cover::SCATTERED;
  }
};

// A place in a CTA's two nested loops, which count tiles of keys and its own sharers.
struct Cursor {
  int outer, inner;
};

struct Visits {
  static constexpr int SIDE = Visit::SIDE;

  Visit visits[WARP];
  unsigned wanted; // bit i: there is something to do in visit i
  bool is_over;    // after these
  Cursor next;

  // By a warp.
  BSK_DEVICE void find_more(const bsk_bias_call &own, bsk_bias_work work) {
    const bsk_attention_call &call = own.call;
    const bsk_bias_tiling &tiling = own.tiling;
    const bool is_relative = tiling.is_relative;
    const int end =
        is_relative ? call.keys : min(work.first_key + tiling.stretch_keys, tiling.cols);
    const int key_tiles = (end - work.first_key + SIDE - 1) / SIDE;
    const int sharers = max((tiling.sharers - work.share - 1) / tiling.shares + 1, 1);
    const int outers = is_relative ? sharers : key_tiles;
    const int inners = max(is_relative ? key_tiles : sharers, 1);
    const unsigned ahead = next.inner + lane_index();
    const Cursor at = {next.outer + static_cast<int>(ahead / inners),
                       static_cast<int>(ahead % inners)};
    Cursor after = {at.outer, at.inner + 1};

    Visit &visit = visits[lane_index()];
    const int key = work.first_key + (is_relative ? at.inner : at.outer) * SIDE;
    const int sharer = work.share + (is_relative ? at.outer : at.inner) * tiling.shares;
    bool is_stored = at.outer < outers;
    if (is_stored && !is_relative) { // all of the bias's blocks are written, whatever the layout is
      const int stored = next_stored<false>(call.bias.view, work.tile, SIDE, key);
      is_stored = stored < key + SIDE;
      if (!is_stored) after = {(stored - work.first_key) / SIDE, 0};
    }
    visit.key = key, visit.sharer = sharer, visit.queries = work.tile;
    visit.stores_tile = is_stored && !is_relative && at.inner + 1 == inners;
    visit.has_scores = false;
    if (is_stored && sharer < tiling.sharers) {
      const bsk_walk_item queries = visit.queries = bsk_sharer_of(&tiling, work.tile, sharer);
      const bsk_band band = bsk_band_of(&call, BSK_BY_QUERIES, queries.batch);
      const int seen = next_step<false>(call, BSK_BY_QUERIES, band, queries, SIDE, key, SIDE);
      if (is_relative) after.inner = bsk_clamp(seen / SIDE, after.inner, inners);
      visit.has_scores = seen == key;
      visit.band = {band.rows - queries.row, band.cols - key, band.lowest + queries.row - key,
                    band.highest + queries.row - key};
    }
    if (visit.has_scores) {
      visit.find_tokens(call);
      visit.covers[1] = visit.find_relative(call);
    }
    if (visit.has_scores || visit.stores_tile) visit.covers[0] = visit.find_bias(call);

    const unsigned all = __ballot_sync(ALL_LANES, visit.has_scores || visit.stores_tile);
    __syncwarp();
    if (lane_index() < WARP - 1) return;
    next = after.inner < inners ? after : Cursor{after.outer + 1, 0};
    wanted = all, is_over = next.outer >= outers;
  }
};

} // namespace bsk
