// The way of a tile of rows through one head's spans, in steps. By keys its columns are queries.
#pragma once

#include "host_device/sequences.h"

// Queries past the end of their sequence are never stored, so they need no masking.
BSK_INLINE int32_t bsk_rows_inside(bsk_band band, int32_t row, int32_t rows) {
  return bsk_clamp(band.rows - row, 1, rows);
}

// The tile's own spans, and what this run's lengths leave of its band.
typedef struct bsk_kv_iterator {
  bsk_band band;
  int32_t batch, row, first, count;
} bsk_kv_iterator;

typedef struct bsk_kv_shape {
  bsk_side side;
  int32_t rows, cols; // of a tile, and of a step
} bsk_kv_shape;

BSK_INLINE bsk_kv_iterator bsk_kv_start(const bsk_attention_call *call, bsk_kv_shape shape,
                                        bsk_walk_item tile) {
  const bsk_walk *walk = &call->walks[shape.side];
  const bsk_band band = bsk_band_of(call, shape.side, tile.batch);
  const bsk_range spans = walk->tiles[bsk_tile_index(walk, tile, shape.rows)];
  int32_t first = spans.first, end = spans.end;
  if (call->is_ragged) { // planning did not know the lengths
    const bsk_range reach = bsk_band_reach(band, tile.row, shape.rows);
    const int32_t first_col = reach.first >> walk->span_shift << walk->span_shift;
    const int32_t end_col = reach.first < reach.end ? (reach.end + 15) & -16 : 0;
    first = bsk_first_span_from(walk->spans, first, end, first_col);
    end = bsk_first_span_from(walk->spans, first, end, end_col);
  }
  const bsk_kv_iterator iterator = {band, tile.batch, tile.row, first, end - first};
  return iterator;
}

BSK_INLINE int32_t bsk_kv_steps(const bsk_attention_call *call, bsk_kv_shape shape,
                                const bsk_kv_iterator *at) {
  return ((at->count << call->walks[shape.side].span_shift) + shape.cols - 1) / shape.cols;
}

// A step has four quarters, which need not be neighbours if blocks are small. Each is written like
// a span, but if one is short the whole step counts as short. The last step is filled up with
// hidden copies of the last span, whose values are finite; or, in steps of more than BSK_STEP, with
// columns past the last key. Such steps may also follow the last.
BSK_INLINE bsk_span bsk_kv_quarter(const bsk_attention_call *call, bsk_kv_shape shape,
                                   const bsk_kv_iterator *at, int32_t step, int32_t quarter) {
  const bsk_walk *walk = &call->walks[shape.side];
  const int32_t offset = step * shape.cols + quarter * (shape.cols / 4);
  const int32_t index = offset >> walk->span_shift;
  bsk_span span = bsk_span_at(BSK_MAX_TOKENS - shape.cols + offset % shape.cols) | BSK_SPAN_PARTIAL;
  if (index < at->count || shape.cols <= BSK_STEP) {
    span = walk->spans[at->first + (index < at->count ? index : at->count - 1)] | call->span_flags;
    span += bsk_span_at(offset & ((1 << walk->span_shift) - 1));
    if (index >= at->count) span |= BSK_SPAN_HIDDEN;
  }
  const bool stores_all = shape.side == BSK_BY_KEYS || call->query_lengths;
  const int32_t rows = stores_all ? shape.rows : bsk_rows_inside(at->band, at->row, shape.rows);
  if (call->is_ragged &&
      !bsk_band_covers(at->band, at->row, rows, bsk_span_col(span), shape.cols / 4))
    span |= BSK_SPAN_PARTIAL;
  // By keys, each quarter answers for a quarter of the tile.
  const int32_t end_key = shape.side == BSK_BY_KEYS ? at->row + (quarter + 1) * (shape.rows / 4)
                                                    : bsk_span_col(span) + shape.cols / 4;
  if (call->masks_keys ||
      (call->key_block_lengths && !bsk_is_valid_key(call, at->batch, end_key - 1)))
    span |= BSK_SPAN_SHORT;
  return span;
}

// ---- Pairs of tiles ----

// A tile that has no second stands in for it, with results that are never stored.
BSK_INLINE int32_t bsk_second_of_pair(const bsk_attention_call *call, int32_t row) {
  return row + BSK_STEP < call->queries ? row + BSK_STEP : row;
}

BSK_INLINE bool bsk_is_common_span(const bsk_attention_call *call, const bsk_kv_iterator *first,
                                   const bsk_kv_iterator *second, int32_t index) {
  const bsk_span *spans = call->walks[BSK_BY_QUERIES].spans;
  return index < first->count && index < second->count &&
         bsk_span_col(spans[first->first + index] ^ spans[second->first + index]) == 0;
}

// The steps that the first `spans` of both fill.
BSK_INLINE int32_t bsk_common_steps(const bsk_attention_call *call, const bsk_kv_iterator *first,
                                    const bsk_kv_iterator *second, int32_t spans) {
  const int32_t cols = spans << call->walks[BSK_BY_QUERIES].span_shift, step = 2 * BSK_STEP;
  return (cols + (spans == first->count && spans == second->count ? step - 1 : 0)) / step;
}

// ---- Without a walk ----

// The rows of a CTA in a launch without a walk, which has one for each tile of each head.
BSK_INLINE bsk_walk_item bsk_rows_of_cta(const bsk_attention_call *call, bsk_side side, int32_t cta,
                                         int32_t tile_rows) {
  const int32_t heads = side == BSK_BY_KEYS ? call->key_heads : call->heads;
  return bsk_tile_of_batch(call, side, cta, heads, 1, tile_rows);
}

BSK_INLINE int64_t bsk_ctas_of_rows(const bsk_attention_call *call, bsk_side side,
                                    int32_t tile_rows) {
  const int32_t heads = side == BSK_BY_KEYS ? call->key_heads : call->heads;
  return heads * bsk_tiles_of_head(call, side, tile_rows);
}
