// What the host hands to the attention kernels and to the CPU path.
//
// The scores are walked from one of two sides. By queries, a row is a query and a column is a key;
// by keys it is the reverse. Rows are a worker's own, and columns stream past them.
#pragma once

#include <math.h>

#include "host_device/view.h"

typedef enum bsk_side { BSK_BY_QUERIES, BSK_BY_KEYS } bsk_side;

enum {
  BSK_MAX_HEAD_SIZE = 256, // on tensor cores
  BSK_MAX_WIDE_HEAD_SIZE = 1024,
  BSK_MAX_TOKENS = 1 << 28, // so that positions, and their sums with a reach, fit 32 bits
  BSK_ENDLESS_REACH = 1 << 29,
  BSK_LARGE_SCORE = 1024, // from here on, rounding a score to f32 changes its weight by 2^-14
  BSK_STRIP = 16,         // the rows of one warp; a square of that side never straddles blocks
  BSK_STEP = 64           // the columns of one step, in most kernels
};

// What causality, the window and the lengths leave: lowest <= col - row <= highest.
typedef struct bsk_band {
  int32_t rows, cols;
  int32_t lowest, highest;
} bsk_band;

typedef struct bsk_range {
  int32_t first, end;
} bsk_range;

BSK_INLINE int32_t bsk_clamp(int32_t value, int32_t lowest, int32_t highest) {
  return value < lowest ? lowest : value > highest ? highest : value;
}

// The columns that any of `count` rows sees.
BSK_INLINE bsk_range bsk_band_reach(bsk_band band, int32_t row, int32_t count) {
  const int32_t end_row = row + count < band.rows ? row + count : band.rows;
  bsk_range reach;
  reach.first = bsk_clamp(row + band.lowest, 0, band.cols);
  reach.end = bsk_clamp(row < end_row ? end_row + band.highest : 0, reach.first, band.cols);
  return reach;
}

// Whether a whole rectangle lies inside.
BSK_INLINE bool bsk_band_covers(bsk_band band, int32_t row, int32_t rows, int32_t col,
                                int32_t cols) {
  return row + rows <= band.rows && col + cols <= band.cols &&
         col - (row + rows - 1) >= band.lowest && col + cols - 1 - row <= band.highest;
}

// A span is adjacent columns that a tile of rows must visit. One without flags needs no masking.
// It is one word, so that spans sort by column and pass between lanes in one shuffle:
//
//     | first column / 16 | short | extras | partial | hidden from strip 3, 2, 1, 0 |
//      30                7    6        5         4     3                          0
typedef int32_t bsk_span;

enum {
  BSK_SPAN_HIDDEN = 15,  // bit i: strip i of the tile lies in a block row that lacks the block
  BSK_SPAN_PARTIAL = 16, // the band cuts it
  BSK_SPAN_EXTRAS = 32,  // there is a soft cap, or a mask or a bias has something there
  BSK_SPAN_SHORT = 64    // it may have keys that no query sees; only a run sets this
};

BSK_INLINE bsk_span bsk_span_at(int32_t col) { return col << 3; }
BSK_INLINE int32_t bsk_span_col(bsk_span span) { return span >> 7 << 4; }

// The first of a tile's spans from `col` on, which may be BSK_MAX_TOKENS.
BSK_INLINE int32_t bsk_first_span_from(const bsk_span *spans, int32_t first, int32_t end,
                                       int32_t col) {
  return bsk_lower_bound(spans, first, end, col < BSK_MAX_TOKENS ? bsk_span_at(col) : INT32_MAX);
}

// A tile of rows. By keys, `head` is a key head, and the tile visits each head of its group.
typedef struct bsk_walk_item {
  int32_t batch, head, row; // the row is BSK_NO_ROW if the tile lies past its packed sequence
} bsk_walk_item;

enum { BSK_NO_ROW = -1 };

// Tile `index`, of `tiles` in each of `heads` matrices a batch entry.
BSK_INLINE bsk_walk_item bsk_tile_at(int32_t index, int32_t heads, int32_t tiles,
                                     int32_t tile_rows) {
  const bsk_walk_item tile = {index / tiles / heads, index / tiles % heads,
                              index % tiles * tile_rows};
  return tile;
}

// The tables of the tensor-core kernels: each tile's spans, and the order of the tiles.
//
//     tile 0   [ 0 ][64p]              items  tile 1, tile 0
//     tile 1   [ 0 ][64 ][128p]        tiles  [0, 2) [2, 5)
typedef struct bsk_walk {
  const bsk_walk_item *items; // in the order in which to start them
  const bsk_range *tiles;     // the spans of each pattern's tiles in turn
  const bsk_span *spans;      // rising within a tile, unless tiles are paired
  int32_t item_count;
  int32_t batch_tiles, head_tiles; // from one pattern to the next, or 0
  int32_t pattern_group;           // the query heads of one step of `head_tiles`
  int32_t span_shift;              // a span has 1 << span_shift columns
  int32_t phase_shift;             // see bsk_heads_of_task
  bool hides_quarters;             // from some strips, or to fill a step: see bsk_kv_quarter
} bsk_walk;

// The place in `tiles` of a query head's tile.
BSK_INLINE int32_t bsk_tile_index(const bsk_walk *walk, bsk_walk_item tile, int32_t tile_rows) {
  return tile.batch * walk->batch_tiles + tile.head / walk->pattern_group * walk->head_tiles +
         tile.row / tile_rows;
}

// Of the items that are split: see item_parts.h.
typedef struct bsk_item_part {
  bsk_walk_item item;
  uint16_t which, count; // an item's parts are adjacent
} bsk_item_part;

typedef struct bsk_split_counts {
  int32_t items, parts;
  int32_t ahead; // whole items that start before the parts
} bsk_split_counts;

typedef struct bsk_attention_tensor {
  bsk_view view;
  void *data; // NULL if there is none
} bsk_attention_tensor;

typedef struct bsk_page_table {
  const int32_t *pages; // NULL unless k and v are pools
  int64_t batch_stride;
  int32_t shift; // a page has 1 << shift tokens
  int32_t count; // of pages in the pools
} bsk_page_table;

typedef struct bsk_attention_call {
  int32_t batch, heads, key_heads, group;
  int32_t queries, keys;           // the most in a sequence
  int32_t pattern_group;           // the query heads that one of the layout's heads serves
  int32_t reach_back, reach_ahead; // from a query's own key
  bool bottom_right;
  bool packed[2];  // by side
  bool is_ragged;  // the run has lengths, offsets or pages, so it knows more than its plan did
  bool vectorised; // tokens are 16-bit elements in runs of 16 aligned bytes
  float scale;
  float soft_cap;     // 0 for none
  bool masks_keys;    // the mask is dense, and has one row for all queries
  int32_t span_flags; // added to every span
  const int32_t *query_lengths, *key_lengths;
  const int32_t *key_block_lengths;    // NULL if all keys of a block are valid
  int32_t key_block_shift, key_blocks; // of the layout
  int64_t key_blocks_batch_stride;
  const int32_t *offsets[2]; // by side
  bsk_page_table page_table;
  const float *key_scales, *value_scales; // NULL for 1

  bsk_walk walks[2];   // by side
  bsk_view layouts[2]; // by side, for what has no walk

  bsk_attention_tensor q, k, v, out, mask, bias, d_out, d_q, d_k, d_v;
  float *lse;
  const float *d_lse; // NULL for 0
  void *d_bias;
  int32_t bias_batch, bias_heads;
  bsk_attention_tensor relative; // its row stride is 0 if all queries share one row
  int32_t relative_origin;       // an entry of the table
  int32_t relative_batch, relative_heads, relative_rows;
  const float *sinks; // NULL for none
  void *d_relative;
  float *d_sinks;
  bool allows_tf32;

  // In the workspace. All but the first are indexed by bsk_padded_query.
  int32_t *claimed;     // by side: items taken by persistent kernels; zero at the start
  float *lse2;          // to base 2; plus infinity for a query without a gradient
  float *lse_residuals; // the CPU and generic paths keep bsk_lse_residual in place of lse2
  float *deltas;        // the dot product of out and d_out, less d_lse
  float *d_q_sums;      // `d_q_width` for each query; see bsk_d_q_offset
  int32_t d_q_width;
  int32_t padded_queries; // of one matrix of q; a multiple of BSK_STEP

  const bsk_split_counts *splits; // NULL if no item is split
  const bsk_item_part *parts;
  float *part_sums; // in the workspace
  int32_t part_rows, part_width;
} bsk_attention_call;

BSK_INLINE int32_t bsk_most_tokens(const bsk_attention_call *call, bsk_side side) {
  return side == BSK_BY_KEYS ? call->keys : call->queries;
}

// Those of all sequences, if the side is packed.
BSK_INLINE int32_t bsk_packed_tokens(const bsk_attention_call *call, bsk_side side) {
  return (int32_t)(side == BSK_BY_KEYS ? call->k.view.rows : call->q.view.rows);
}

// The rows of its matrices that are a sequence's own, valid or not.
typedef struct bsk_sequence {
  int32_t first, tokens;
} bsk_sequence;

BSK_INLINE bsk_sequence bsk_sequence_of(const bsk_attention_call *call, bsk_side side,
                                        int32_t batch) {
  bsk_sequence own = {0, bsk_most_tokens(call, side)};
  if (!call->offsets[side]) return own;
  own.first = bsk_clamp(call->offsets[side][batch], 0, bsk_packed_tokens(call, side));
  const int32_t end =
      bsk_clamp(call->offsets[side][batch + 1], own.first, bsk_packed_tokens(call, side));
  own.tokens = bsk_clamp(end - own.first, 0, own.tokens);
  return own;
}

// The tiles of packed sequences are numbered in slots. Each sequence starts one slot further on
// than its offset alone would put it, which leaves room for its last, short tile.
//
//     offsets  0      70 70         200       in tiles of 64
//     slots    A0 A1  -  C0 C1 C2   -
BSK_INLINE int32_t bsk_first_slot(const bsk_attention_call *call, bsk_side side, int32_t batch,
                                  int32_t tile_rows) {
  return bsk_clamp(call->offsets[side][batch], 0, bsk_packed_tokens(call, side)) / tile_rows +
         batch;
}

BSK_INLINE int32_t bsk_slot_count(const bsk_attention_call *call, bsk_side side,
                                  int32_t tile_rows) {
  return bsk_packed_tokens(call, side) / tile_rows + call->batch;
}

// A query's place in lse.
BSK_INLINE int64_t bsk_query_index(const bsk_attention_call *call, int32_t batch, int32_t head,
                                   int32_t query) {
  const int64_t matrix = call->packed[BSK_BY_QUERIES] ? head : (int64_t)batch * call->heads + head;
  return matrix * call->q.view.rows + bsk_sequence_of(call, BSK_BY_QUERIES, batch).first + query;
}

// Its place in the workspace, where each sequence starts at a multiple of BSK_STEP.
BSK_INLINE int64_t bsk_padded_query(const bsk_attention_call *call, int32_t batch, int32_t head,
                                    int32_t query) {
  if (call->packed[BSK_BY_QUERIES])
    return (int64_t)head * call->padded_queries +
           bsk_first_slot(call, BSK_BY_QUERIES, batch, BSK_STEP) * BSK_STEP + query;
  return ((int64_t)batch * call->heads + head) * call->padded_queries + query;
}

BSK_INLINE int64_t bsk_padded_query_count(const bsk_attention_call *call) {
  return (int64_t)(call->packed[BSK_BY_QUERIES] ? 1 : call->batch) * call->heads *
         call->padded_queries;
}

// d_q_sums are in the order of the registers that add to them: [strip][8 columns][lane][4].
BSK_INLINE int64_t bsk_d_q_offset(int32_t width, int32_t strip, int32_t col) {
  return ((int64_t)strip * width + col) * BSK_STRIP;
}

// A query that sees nothing has no gradient, whatever d_lse holds.
BSK_INLINE float bsk_lse_gradient(const bsk_attention_call *call, int64_t index) {
  return call->d_lse && call->lse[index] != -INFINITY ? call->d_lse[index] : 0;
}

// What storing a large log-sum-exp as a float lost, given its excess when it is summed again. An
// excess beyond rounding means that the caller merged it with other keys', and then it stands.
BSK_INLINE float bsk_lse_residual(float lse, float excess) {
  return fabsf(excess) <= fabsf(lse) * 0x1p-20f ? excess : 0;
}

BSK_INLINE bool bsk_is_large_lse(float lse) {
  return fabsf(lse) >= BSK_LARGE_SCORE && isfinite(lse);
}

BSK_INLINE bsk_band bsk_band_of(const bsk_attention_call *call, bsk_side side, int32_t batch) {
  int32_t queries = call->queries, keys = call->keys;
  if (call->is_ragged) {
    queries = bsk_sequence_of(call, BSK_BY_QUERIES, batch).tokens;
    keys = bsk_sequence_of(call, BSK_BY_KEYS, batch).tokens;
    if (call->query_lengths) queries = bsk_clamp(call->query_lengths[batch], 0, queries);
    if (call->key_lengths) keys = bsk_clamp(call->key_lengths[batch], 0, keys);
  }
  const int32_t own = call->bottom_right ? keys - queries : 0;
  const bsk_band by_queries = {queries, keys, own - call->reach_back, own + call->reach_ahead};
  const bsk_band by_keys = {keys, queries, -by_queries.highest, -by_queries.lowest};
  return side == BSK_BY_KEYS ? by_keys : by_queries;
}

// The relative bias's entry for key 0 of query 0, before it is clipped.
BSK_INLINE int32_t bsk_first_relative_entry(const bsk_attention_call *call, int32_t batch) {
  return call->relative_origin -
         (bsk_band_of(call, BSK_BY_QUERIES, batch).highest - call->reach_ahead);
}

// The offset of the relative bias's row for a query.
BSK_INLINE int64_t bsk_relative_row(const bsk_attention_call *call, bsk_walk_item query) {
  const bsk_view *table = &call->relative.view;
  return bsk_view_matrix(table, query.batch, query.head) + query.row * table->row_stride;
}

// The offset of an entry, once clipped, from its row.
BSK_INLINE int64_t bsk_relative_entry(const bsk_attention_call *call, int32_t entry) {
  const bsk_view *table = &call->relative.view;
  return bsk_clamp(entry, 0, (int32_t)table->cols - 1) * table->col_stride;
}

BSK_INLINE float bsk_sink_of(const bsk_attention_call *call, int32_t head) {
  return call->sinks ? call->sinks[head] : -INFINITY;
}

// The end of the valid keys of the block that holds `key`, or of the last block if none does.
BSK_INLINE int32_t bsk_valid_keys_end(const bsk_attention_call *call, int32_t batch, int32_t key) {
  if (!call->key_block_lengths) return BSK_ENDLESS_REACH;
  const int32_t shift = call->key_block_shift;
  const int32_t block = bsk_clamp(key >> shift, 0, call->key_blocks - 1);
  const int32_t length = call->key_block_lengths[batch * call->key_blocks_batch_stride + block];
  return (block << shift) + bsk_clamp(length, 0, 1 << shift);
}

BSK_INLINE bool bsk_is_valid_key(const bsk_attention_call *call, int32_t batch, int32_t key) {
  return key < bsk_valid_keys_end(call, batch, key);
}

// The first column from `col` on that a row stores, or BSK_ENDLESS_REACH.
BSK_INLINE int32_t bsk_next_column(const bsk_view *view, int32_t batch, int32_t head, int32_t row,
                                   int32_t col) {
  if (!view->is_sparse) return col;
  const int32_t *start = bsk_view_starts(view, batch, head) + row / view->block_height;
  const int32_t entry = bsk_lower_bound(view->columns, start[0], start[1], col / view->block_width);
  if (entry == start[1]) return BSK_ENDLESS_REACH;
  return bsk_clamp(view->columns[entry] * view->block_width, col, BSK_ENDLESS_REACH);
}

// The same in the layout, for a query head.
BSK_INLINE int32_t bsk_next_attended(const bsk_attention_call *call, bsk_side side, int32_t batch,
                                     int32_t head, int32_t row, int32_t col) {
  return bsk_next_column(&call->layouts[side], batch, head / call->pattern_group, row, col);
}

// Whether the layout stores the block of a query and a key, which may lie past the edge.
BSK_INLINE bool bsk_attends(const bsk_attention_call *call, int32_t batch, int32_t head,
                            int32_t query, int32_t key) {
  return query < call->queries && key < call->keys &&
         bsk_next_attended(call, BSK_BY_QUERIES, batch, head, query, key) == key;
}

// A view's extents, with the padding of the edge blocks.
BSK_INLINE int32_t bsk_stored_rows(const bsk_view *view, int32_t rows) {
  return view->is_sparse ? (rows + view->block_height - 1) & -view->block_height : rows;
}
BSK_INLINE int32_t bsk_stored_cols(const bsk_view *view, int32_t cols) {
  return view->is_sparse ? (cols + view->block_width - 1) & -view->block_width : cols;
}

// The sm90 kernels' argument. By queries, rows are q and d_out and columns are k and v; by keys it
// is the reverse. The results are out; or d_q; or d_k and d_v.
typedef struct bsk_attention_sm90_call {
  bsk_tensor_map rows[2], cols[2], results[2];
  bsk_attention_call call;
} bsk_attention_sm90_call;

typedef enum bsk_attention_task {
  BSK_TASK_FORWARD,
  BSK_TASK_D_QUERIES,
  BSK_TASK_D_KEYS, // d_k and d_v
  BSK_TASK_D_BIAS,
  BSK_TASK_D_RELATIVE,
  BSK_TASK_D_SINKS,
  BSK_TASK_COUNT
} bsk_attention_task;

// One task's instances: for f16 and bf16, and for heads padded to 64, 128 and 256. Some tasks have
// one more, for keys of 192 with values of 128.
enum { BSK_SIZES_192_128 = 3 };

typedef struct bsk_attention_kernels {
  bsk_kernel of[2][4];
} bsk_attention_kernels;

// What a family of tensor-core kernels is built for. They take their constants from this, and the
// host its walks and tensor maps.
typedef struct bsk_attention_shape {
  int32_t tile_rows;
  int32_t teams; // that claim items in a persistent CTA; 0 if each item has a CTA
  bool in_pairs; // an item is two adjacent tiles, whose common spans come first
} bsk_attention_shape;

BSK_CONSTANT bsk_attention_shape bsk_attention_sm80_shape = {.tile_rows = 64, .teams = 0};
BSK_CONSTANT bsk_attention_shape bsk_attention_sm90_64_shape = {.tile_rows = 64, .teams = 2};
BSK_CONSTANT bsk_attention_shape bsk_attention_sm90_128_shape = {.tile_rows = 128, .teams = 1};
BSK_CONSTANT bsk_attention_shape bsk_attention_sm90_wide_shape = {.tile_rows = 64, .teams = 1};
BSK_CONSTANT bsk_attention_shape bsk_attention_sm90_pairs_shape = {
    .tile_rows = 64, .teams = 1, .in_pairs = true};

BSK_INLINE int32_t bsk_item_rows(const bsk_attention_shape *shape) {
  return shape->tile_rows << shape->in_pairs;
}

// The keys of a forward step, which is square unless heads are wide. Backward steps have BSK_STEP.
BSK_CONSTANT_FUNCTION int32_t bsk_forward_cols(int32_t item_rows, int32_t size) {
  return size <= 128 ? item_rows : (int32_t)BSK_STEP;
}

// The elements of a token that one TMA box holds. Its tokens are an item's rows, up to a forward
// step's worth; a span; or for a result a strip.
enum { BSK_ATTENTION_BOX = 64 };

// The sm80 kernels keep `row_tiles` tiles of rows, and stages of two tiles of columns with two
// floats for each column.
#define BSK_ATTENTION_SM80_STAGES(size) ((size) <= 128 ? 2 : 1)
#define BSK_ATTENTION_SM80_BYTES(size, row_tiles)                                                  \
  (BSK_STEP * ((row_tiles) * (size) * 2 + BSK_ATTENTION_SM80_STAGES(size) * 2 * ((size) * 2 + 4)))

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_attention_prepare_kernel, bsk_attention_round_d_q_kernel;
extern const bsk_kernel bsk_attention_generic_kernels[3]; // by task, up to BSK_TASK_D_KEYS
extern const bsk_attention_kernels bsk_attention_sm80_forward, bsk_attention_sm80_d_queries,
    bsk_attention_sm80_d_keys;
extern const bsk_attention_kernels bsk_attention_sm90_forward_64, bsk_attention_sm90_forward_128,
    bsk_attention_sm90_forward_pairs, bsk_attention_sm90_d_queries, bsk_attention_sm90_d_keys,
    bsk_attention_sm90_d_all, bsk_attention_sm90_d_all_256, bsk_attention_sm90_d_all_192;
BSK_END_DECLS
