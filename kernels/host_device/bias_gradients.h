// How the gradients of the bias and of the relative bias are split among CTAs.
//
// A CTA owns a tile of rows in one matrix of the gradient, and a stretch of its keys. It recomputes
// the scores' gradient for the tile's sharers: the tiles of queries, in any batch entry and head,
// that read it. Where that leaves too few CTAs, the sharers are dealt out in shares. Each share has
// a copy of the gradient in f32, and a later launch adds the copies. Every sum has a fixed order.
//
//     sharers  0 1 2 3 4 5 6        sums  [share][batch][head][row][col]
//     share    0 1 2 0 1 2 0
#pragma once

#include "host_device/sequences.h"

typedef struct bsk_bias_tiling {
  bool is_relative;
  int32_t batch, heads, rows, cols; // of the gradient, with the padding of its edge blocks
  int32_t side;                     // of a tile of scores
  int32_t stretches, stretch_keys;
  int32_t sharers, shares;
  int32_t sharing_heads, sharing_tiles; // of one batch entry, and of one head
} bsk_bias_tiling;

typedef struct bsk_bias_call {
  bsk_attention_call call;
  bsk_bias_tiling tiling;
  float *sums; // in the workspace; NULL if one share writes the bias's gradient itself
} bsk_bias_call;

typedef struct bsk_bias_work {
  bsk_walk_item tile;
  int32_t first_key, share;
} bsk_bias_work;

BSK_INLINE int32_t bsk_bias_row_tiles(const bsk_bias_tiling *tiling) {
  return (tiling->rows + tiling->side - 1) / tiling->side;
}

BSK_INLINE int64_t bsk_bias_ctas(const bsk_bias_tiling *tiling) {
  return (int64_t)tiling->batch * tiling->heads * bsk_bias_row_tiles(tiling) * tiling->stretches *
         tiling->shares;
}

// The last tiles come first, since causality gives them the most keys.
BSK_INLINE bsk_bias_work bsk_bias_work_of(const bsk_bias_tiling *tiling, int32_t cta) {
  const int32_t backwards = (int32_t)bsk_bias_ctas(tiling) - 1 - cta;
  const int32_t stretch = backwards / tiling->shares;
  const bsk_bias_work work = {bsk_tile_at(stretch / tiling->stretches, tiling->heads,
                                          bsk_bias_row_tiles(tiling), tiling->side),
                              stretch % tiling->stretches * tiling->stretch_keys,
                              backwards % tiling->shares};
  return work;
}

BSK_INLINE bsk_walk_item bsk_sharer_of(const bsk_bias_tiling *tiling, bsk_walk_item tile,
                                       int32_t number) {
  const bsk_walk_item step =
      bsk_tile_at(number, tiling->sharing_heads, tiling->sharing_tiles, tiling->side);
  const bsk_walk_item sharer = {tile.batch + step.batch, tile.head + step.head,
                                tile.row + step.row};
  return sharer;
}

BSK_INLINE int64_t bsk_bias_elements(const bsk_bias_tiling *tiling) {
  return (int64_t)tiling->batch * tiling->heads * tiling->rows * tiling->cols;
}

// The first of a CTA's sums.
BSK_INLINE float *bsk_bias_sums(const bsk_bias_call *own, bsk_bias_work work) {
  const bsk_bias_tiling *tiling = &own->tiling;
  const int64_t matrix =
      ((int64_t)work.share * tiling->batch + work.tile.batch) * tiling->heads + work.tile.head;
  return own->sums + (matrix * tiling->rows + work.tile.row) * tiling->cols;
}

// Where element `index` of a copy lies in the gradient, or -1 if its block is absent.
BSK_INLINE int64_t bsk_bias_locate(const bsk_bias_call *own, int64_t index) {
  const bsk_bias_tiling *tiling = &own->tiling;
  const int64_t row = index / tiling->cols;
  const int32_t matrix = (int32_t)(row / tiling->rows);
  return bsk_view_locate(tiling->is_relative ? &own->call.relative.view : &own->call.bias.view,
                         matrix / tiling->heads, matrix % tiling->heads,
                         row - (int64_t)matrix * tiling->rows, index - row * tiling->cols);
}

enum {
  BSK_BIAS_RESIDENCY = 3, // CTAs on a multiprocessor
  BSK_SHARE_THREADS = 256 // of a CTA that adds the copies
};

// The threads that add one element's copies.
BSK_INLINE int32_t bsk_share_lanes(const bsk_bias_tiling *tiling) {
  return tiling->shares < 16 ? 1 : 8;
}

// The sinks' kernel has a CTA for each head, and takes a bsk_attention_call.
BSK_BEGIN_DECLS
extern const bsk_kernel bsk_attention_generic_bias_kernel, bsk_attention_sm80_bias_kernel;
extern const bsk_kernel bsk_attention_add_shares_kernel, bsk_attention_d_sinks_kernel;
BSK_END_DECLS
