// The tiles of the decoding kernels, and how workers share them out.
//
// With few queries in a block row, the heads that share a key head fill a tile together (GQA).
// Row r is query r / heads of head r % heads. By keys those pairs are the columns instead. There
// are no tables: a tile reads its row of the layout's CSR, 16 columns (a quarter of a step) at
// once.
//
// All tiles' steps lie end to end, and each worker takes an equal stretch of them (stream-K). So a
// tile may be split, and a worker has at most two parts. A later launch joins them in order.
//
//     tiles     A A A A A A A A A A A B B C C C
//     workers   0 0 0 0 1 1 1 1 2 2 2 2 2 3 3 3       A has the parts 1, 2 and 4
#pragma once

#include "host_device/item_parts.h"
#include "host_device/stored_blocks.h"

enum {
  BSK_DECODE_ROWS = 64,
  BSK_DECODE_WARPS = 4,
  BSK_TILE_OVERHEAD = 2, // the steps that starting and finishing a tile count for
  BSK_LEAST_SHARE = 6,
  BSK_ENDLESS_SHARE = 1 << 30 // more than all tiles cost, if they are shared out
};

typedef struct bsk_decode_tiling {
  bsk_side side;
  int32_t tokens, heads; // of a tile; its tokens lie in one block row
  int32_t head_tiles;    // across the heads of one key head
  int32_t count;
  int32_t workers; // 0 if each tile has a CTA
  bool reads_once; // no two tiles have the same columns, and those are to give way in L2
} bsk_decode_tiling;

typedef struct bsk_decode_call {
  bsk_attention_call call; // with two `parts` for each worker, of which an unused one counts 0
  bsk_decode_tiling tiling;
} bsk_decode_call;

// ---- A tile's rows ----

typedef struct bsk_decode_rows {
  bsk_walk_item first;
  int32_t heads, count;
} bsk_decode_rows;

BSK_INLINE bsk_walk_item bsk_decode_item(const bsk_decode_call *decode, int32_t index) {
  const bsk_attention_call *call = &decode->call;
  const bsk_decode_tiling *tiling = &decode->tiling;
  // Workers never reach the empty slots after the last sequence if heads run fastest. CTAs that
  // start in turn find their keys in L2 if they do not.
  const int32_t across = call->key_heads * tiling->head_tiles;
  bsk_walk_item item = bsk_tile_of_batch(call, tiling->side, index, across,
                                         tiling->workers ? across : 1, tiling->tokens);
  if (tiling->side == BSK_BY_QUERIES)
    item.head = item.head / tiling->head_tiles * call->group +
                item.head % tiling->head_tiles * tiling->heads;
  return item;
}

BSK_INLINE bsk_decode_rows bsk_decode_rows_of(const bsk_decode_call *decode, bsk_walk_item item) {
  const bsk_attention_call *call = &decode->call;
  const bsk_decode_tiling *tiling = &decode->tiling;
  const int32_t tokens = bsk_sequence_of(call, tiling->side, item.batch).tokens - item.row;
  const int32_t heads = bsk_clamp(call->group - item.head % call->group, 1, tiling->heads);
  const bsk_decode_rows rows = {item, heads, bsk_clamp(tokens, 0, tiling->tokens) * heads};
  return rows;
}

// Rows past the last one repeat it.
BSK_INLINE bsk_walk_item bsk_decode_row(bsk_decode_rows rows, int32_t row) {
  if (row >= rows.count) row = rows.count - 1;
  const bsk_walk_item token = {rows.first.batch, rows.first.head + row % rows.heads,
                               rows.first.row + row / rows.heads};
  return token;
}

// ---- A tile's columns ----

typedef struct bsk_decode_tile {
  bsk_decode_rows rows;
  bsk_entry_range entries; // that the band reaches
  int32_t key_head, steps;
} bsk_decode_tile;

BSK_INLINE int32_t bsk_columns_of_entry(const bsk_attention_call *call, bsk_side side) {
  return call->layouts[side].block_width * (side == BSK_BY_KEYS ? call->group : 1);
}

// The item must have rows.
BSK_INLINE bsk_decode_tile bsk_decode_tile_of(const bsk_decode_call *decode, bsk_walk_item item) {
  const bsk_attention_call *call = &decode->call;
  const bsk_side side = decode->tiling.side;
  const bsk_view *layout = &call->layouts[side];
  const int32_t pattern = side == BSK_BY_KEYS ? item.head : item.head / call->pattern_group;
  const int32_t *start =
      bsk_view_starts(layout, item.batch, pattern) + (item.row >> bsk_log2(layout->block_height));
  const bsk_entry_range row = {start[0], start[1]};
  const bsk_range reach =
      bsk_band_reach(bsk_band_of(call, side, item.batch), item.row, decode->tiling.tokens);
  bsk_decode_tile tile = {bsk_decode_rows_of(decode, item), bsk_entries_within(layout, row, reach),
                          side == BSK_BY_KEYS ? item.head : item.head / call->group, 0};
  const int32_t columns =
      (tile.entries.end - tile.entries.first) * bsk_columns_of_entry(call, side);
  tile.steps = (columns + BSK_STEP - 1) / BSK_STEP;
  return tile;
}

// 16 keys of a tile by queries. The span is hidden if the tile has none there, and partial if their
// scores need any masking.
typedef struct bsk_key_quarter {
  bsk_span span;
  bsk_token_place first;
  int32_t tokens; // that exist; the others read as zeros
} bsk_key_quarter;

BSK_INLINE bool bsk_may_store_in(const bsk_attention_tensor *extra, bsk_walk_item at,
                                 bsk_range queries, bsk_range keys) {
  return extra->data && (!extra->view.is_sparse || extra->view.head_rows ||
                         bsk_stores_in(&extra->view, at, queries, keys));
}

BSK_INLINE bsk_key_quarter bsk_key_quarter_at(const bsk_attention_call *call,
                                              const bsk_decode_tile *tile, int32_t number) {
  const bsk_view *layout = &call->layouts[BSK_BY_QUERIES];
  const bsk_walk_item item = tile->rows.first;
  const int32_t offset = number * BSK_STRIP, count = tile->rows.count / tile->rows.heads;
  const int32_t entry = offset >> bsk_log2(layout->block_width);
  bsk_key_quarter quarter = {BSK_SPAN_HIDDEN, {BSK_NO_PAGE, 0}, 0};
  if (entry >= tile->entries.end - tile->entries.first) return quarter;

  const int32_t key = layout->columns[tile->entries.first + entry] * layout->block_width +
                      bsk_col_in_block(layout, offset);
  const bsk_band band = bsk_band_of(call, BSK_BY_QUERIES, item.batch);
  const bsk_range reach = bsk_band_reach(band, item.row, count);
  const bsk_range queries = {item.row, item.row + count}, keys = {key, key + BSK_STRIP};
  if (keys.end <= reach.first || key >= reach.end) return quarter;

  quarter.span = bsk_span_at(key);
  quarter.first = bsk_place_token(call, BSK_BY_KEYS, item.batch, key);
  if (quarter.first.matrix != BSK_NO_PAGE) quarter.tokens = band.cols - key;
  if (!bsk_band_covers(band, item.row, count, key, BSK_STRIP) ||
      !bsk_is_valid_key(call, item.batch, keys.end - 1) || call->relative.data ||
      bsk_may_store_in(&call->mask, item, queries, keys) ||
      bsk_may_store_in(&call->bias, item, queries, keys))
    quarter.span |= BSK_SPAN_PARTIAL;
  return quarter;
}

// A column of a tile by keys: a query of one head. Its row is BSK_NO_ROW if there is none.
BSK_INLINE bsk_walk_item bsk_query_column_at(const bsk_attention_call *call,
                                             const bsk_decode_tile *tile, int32_t column) {
  const bsk_view *layout = &call->layouts[BSK_BY_KEYS];
  const bsk_walk_item item = tile->rows.first;
  const int32_t token = column / call->group, entry = token >> bsk_log2(layout->block_width);
  bsk_walk_item query = {item.batch, item.head * call->group + column % call->group, BSK_NO_ROW};
  if (entry >= tile->entries.end - tile->entries.first) return query;
  const int32_t row = layout->columns[tile->entries.first + entry] * layout->block_width +
                      bsk_col_in_block(layout, token);
  if (row < bsk_band_of(call, BSK_BY_KEYS, item.batch).cols) query.row = row;
  return query;
}

// Whether a column's scores need any masking. One without a query is all zeros, and needs none.
BSK_INLINE bool bsk_is_partial_column(const bsk_attention_call *call, bsk_decode_rows keys,
                                      bsk_walk_item query) {
  const bsk_band band = bsk_band_of(call, BSK_BY_KEYS, query.batch);
  return query.row != BSK_NO_ROW &&
         (!bsk_band_covers(band, keys.first.row, keys.count, query.row, 1) ||
          !bsk_is_valid_key(call, query.batch, keys.first.row + keys.count - 1) ||
          call->mask.data || call->bias.data || call->relative.data);
}

// ---- Sharing out ----

BSK_INLINE int32_t bsk_decode_cost(const bsk_decode_call *decode, int32_t index) {
  const bsk_walk_item item = bsk_decode_item(decode, index);
  return item.row == BSK_NO_ROW ? 0 : BSK_TILE_OVERHEAD + bsk_decode_tile_of(decode, item).steps;
}

BSK_INLINE int32_t bsk_decode_share(int32_t total_cost, int32_t workers) {
  return bsk_clamp((total_cost + workers - 1) / workers, BSK_LEAST_SHARE, BSK_ENDLESS_SHARE);
}

// A worker's steps of one tile, and which of the tile's parts they are.
typedef struct bsk_segment {
  bsk_range steps;
  int32_t which, parts;
} bsk_segment;

// `start` is the cost of all earlier tiles.
BSK_INLINE bsk_segment bsk_segment_of(int32_t worker, int32_t share, int32_t start, int32_t steps) {
  const int32_t first_step = worker * share - start - BSK_TILE_OVERHEAD;
  const bsk_segment own = {
      {bsk_clamp(first_step, 0, steps), bsk_clamp(first_step + share, 0, steps)},
      worker - start / share,
      (start + BSK_TILE_OVERHEAD + steps - 1) / share - start / share + 1};
  return own;
}

// A worker's first part ends an earlier worker's tile, and its second starts one.
BSK_INLINE int32_t bsk_part_of_worker(int32_t worker, int32_t which) {
  return 2 * worker + (which == 0);
}

// ---- The kernels ----

// Shared memory is a ring of stages, each two tiles of columns, and some notes. The forward pass
// also keeps Q's columns from 128 on, and the backward pass two tiles of rows.
#define BSK_DECODE_ROW_BYTES(size, bytes) ((size) * (bytes) > 128 ? (size) * (bytes) : 128)
#define BSK_DECODE_STAGES(row_bytes) ((row_bytes) > 128 ? 2 : 4)
#define BSK_DECODE_RING_BYTES(row_bytes) (2 * BSK_DECODE_STAGES(row_bytes) * BSK_STEP * (row_bytes))
#define BSK_DECODE_FORWARD_BYTES(size, bytes)                                                      \
  (BSK_DECODE_RING_BYTES(BSK_DECODE_ROW_BYTES(size, bytes)) + ((size) > 128 ? 16384 : 0) + 3584)
#define BSK_DECODE_BACKWARD_BYTES(size)                                                            \
  (BSK_DECODE_RING_BYTES(2 * (size)) + 4 * BSK_DECODE_ROWS * (size) +                              \
   1280 * BSK_DECODE_STAGES(2 * (size)))

// The CTAs of an SM that there are registers for.
BSK_CONSTANT_FUNCTION int bsk_decode_residency(bsk_attention_task task, int size) {
  return task == BSK_TASK_FORWARD && size <= 128 ? 3 : 2;
}

BSK_BEGIN_DECLS
extern const bsk_attention_kernels bsk_attention_decode_forward, bsk_attention_decode_d_queries,
    bsk_attention_decode_d_keys;
extern const bsk_kernel bsk_attention_decode_e4m3[3];
extern const bsk_kernel bsk_attention_decode_merge_kernel, bsk_attention_decode_add_kernel;
BSK_END_DECLS
