// What the host hands to the kernels of a grouped product, and how they find their tiles.
//
// The product is normalised as in matmul.h, so that A is the weights and B's rows are the tokens.
// The offsets cut either those or k. There are no tables: CTA i takes tile i, and then every tile a
// grid further on, counting through the groups as it goes.
//
// A tile has two halves of A's rows. They are adjacent, unless a gate pairs each row with its `up`.
//
//                        group 0        1  group 2
//     gate   half 0     [tile][tile][ti]  [til]
//     up     half 1     [    ][    ][  ]  [   ]
#pragma once

#include "host_device/matmul.h"
#include "host_device/squares.h"

enum { BSK_SCALE_SHIFT = 7, BSK_SCALE_BLOCK = 1 << BSK_SCALE_SHIFT };

typedef enum bsk_gate {
  BSK_NO_GATE,
  BSK_GATE_FORWARD, // the output has half of A's rows
  BSK_GATE_GRADIENT // and here twice as many
} bsk_gate;

typedef struct bsk_grouped_product {
  bsk_view a, b, out; // a group is a batch entry; B's rows count the gathered tokens
  const void *a_data, *b_data;
  bool a_is_k_major, b_is_k_major, out_is_row_major;
  bool out_is_aligned; // to 16 bytes, with a gate's second half
  bsk_precision precision;

  bool ragged_k;
  int32_t groups;
  const int32_t *offsets; // NULL if there is one group, which has all tokens
  const int32_t *sources; // of B's stored rows; NULL unless it is gathered
  int32_t source_rows;

  const float *a_block_scales, *b_block_scales; // both, or neither
  int32_t a_scale_steps[3];                     // for a group, a row and a column of scales
  int32_t b_scale_pitch;

  bsk_gate gate;
  bsk_epilogue epilogue; // has the activation of a gate; `plain` means no scale and no bias

  int32_t rows; // that the first halves cover
  int32_t row_step, second_half;
  int32_t row_tiles, col_tiles; // the latter only for a ragged k
} bsk_grouped_product;

typedef struct bsk_grouped_shape {
  int32_t half_rows, cols;
  int32_t strip_rows; // that follow one block row of a sparse A together
  int32_t depth_bytes, residents;
} bsk_grouped_shape;

// ---- Tiles ----

// A CTA starts with its own number as the index, and adds the grid after each tile.
typedef struct bsk_group_cursor {
  int32_t group, start, end;
  uint32_t index; // of a tile, from the group's first
} bsk_group_cursor;

// It never falls below `least` or passes the extent, so groups never overlap.
BSK_INLINE int32_t bsk_offset_of(const bsk_grouped_product *product, int32_t group, int32_t least) {
  const int32_t extent = (int32_t)(product->ragged_k ? product->b.cols : product->b.rows);
  const int32_t offset = product->offsets ? product->offsets[group] : group * extent;
  return offset < least ? least : offset > extent ? extent : offset;
}

BSK_INLINE bsk_group_cursor bsk_first_group(const bsk_grouped_product *product, uint32_t cta) {
  const int32_t start = bsk_offset_of(product, 0, 0);
  const bsk_group_cursor at = {0, start, bsk_offset_of(product, 1, start), cta};
  return at;
}

BSK_INLINE uint32_t bsk_group_col_tiles(const bsk_grouped_product *product, int32_t tile_cols,
                                        const bsk_group_cursor *at) {
  return product->ragged_k ? (uint32_t)product->col_tiles
                           : (uint32_t)(at->end - at->start + tile_cols - 1) / tile_cols;
}

// Moves on to the group that holds the tile. False past the last.
BSK_INLINE bool bsk_find_group(const bsk_grouped_product *product, int32_t tile_cols,
                               bsk_group_cursor *at) {
  for (;;) {
    const uint32_t tiles = product->row_tiles * bsk_group_col_tiles(product, tile_cols, at);
    if (at->index < tiles) return true;
    at->index -= tiles;
    if (++at->group == product->groups) return false;
    at->start = at->end;
    at->end = bsk_offset_of(product, at->group + 1, at->start);
  }
}

typedef struct bsk_grouped_tile {
  int32_t group, row, col;
  int32_t cols; // of the group or the matrix, from `col` on; they may pass the tile, or be none
  int32_t first_k, k;
} bsk_grouped_tile;

// Neighbours have the same rows, and so share their reads of the weights. They go through so many
// columns of tiles that those stay in L2.
enum { BSK_GROUPED_RASTER = 16 };

BSK_INLINE bsk_grouped_tile bsk_grouped_tile_at(const bsk_grouped_product *product,
                                                int32_t tile_cols, const bsk_group_cursor *at) {
  const uint32_t first = at->index / product->row_tiles / BSK_GROUPED_RASTER * BSK_GROUPED_RASTER;
  const uint32_t left = bsk_group_col_tiles(product, tile_cols, at) - first;
  const uint32_t width = left < BSK_GROUPED_RASTER ? left : (uint32_t)BSK_GROUPED_RASTER;
  const uint32_t index = at->index - first * product->row_tiles, row_tile = index / width;
  const int32_t col = (int32_t)(first + index - row_tile * width) * tile_cols;
  bsk_grouped_tile tile = {at->group, (int32_t)row_tile * product->row_step,
                           col,       (int32_t)product->b.rows - col,
                           at->start, at->end - at->start};
  if (product->ragged_k) return tile;
  tile.col += at->start, tile.cols = at->end - tile.col;
  tile.first_k = 0, tile.k = (int32_t)product->b.cols;
  return tile;
}

// A's row for row `y` of one half of a tile, or -1.
BSK_INLINE int32_t bsk_row_of_half(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                                   int32_t half, int32_t y) {
  const int32_t row = tile->row + y + half * product->second_half;
  return tile->row + y < product->rows && row < product->a.rows ? row : -1;
}

// The row in memory of one of B's stored rows, or -1 for zeros.
BSK_INLINE int32_t bsk_source_of(const bsk_grouped_product *product, int32_t row) {
  if (!product->sources) return row;
  const int32_t source = product->sources[row];
  return (uint32_t)source < (uint32_t)product->source_rows ? source : -1;
}

// ---- A strip's way along k ----

enum { BSK_NO_K = INT32_MAX };

typedef struct bsk_strip_walk {
  int32_t k; // of its next step, from the tile's first_k; or BSK_NO_K
  int32_t entry, end;
} bsk_strip_walk;

BSK_INLINE void bsk_enter_block(const bsk_view *a, bsk_strip_walk *walk) {
  walk->k = walk->entry < walk->end ? a->columns[walk->entry] * a->block_width : BSK_NO_K;
}

// `row` is A's, or -1 for a strip without steps.
BSK_INLINE bsk_strip_walk bsk_start_strip(const bsk_view *a, const bsk_grouped_tile *tile,
                                          int32_t row) {
  bsk_strip_walk walk = {row >= 0 && tile->k > 0 && tile->cols > 0 ? 0 : BSK_NO_K, 0, 0};
  if (!a->is_sparse || walk.k == BSK_NO_K) return walk;
  const int32_t *start = bsk_view_starts(a, tile->group, 0) + (row >> bsk_log2(a->block_height));
  walk.entry = start[0], walk.end = start[1];
  bsk_enter_block(a, &walk);
  return walk;
}

// `depth` divides a block.
BSK_INLINE void bsk_advance_strip(const bsk_view *a, const bsk_grouped_tile *tile, int32_t depth,
                                  bsk_strip_walk *walk) {
  walk->k += depth;
  if (walk->k >= tile->k) {
    walk->k = BSK_NO_K;
  } else if (a->is_sparse && bsk_col_in_block(a, walk->k) == 0) {
    walk->entry++;
    bsk_enter_block(a, walk);
  }
}

// ---- Scales and biases ----

BSK_INLINE const float *bsk_a_block_scale(const bsk_grouped_product *product, int32_t group,
                                          int32_t row, int32_t k) {
  const int32_t *steps = product->a_scale_steps;
  return product->a_block_scales + (int64_t)group * steps[0] + (row >> BSK_SCALE_SHIFT) * steps[1] +
         (k >> BSK_SCALE_SHIFT) * steps[2];
}

BSK_INLINE const float *bsk_b_block_scale(const bsk_grouped_product *product, int32_t source,
                                          int32_t k) {
  return product->b_block_scales + (int64_t)source * product->b_scale_pitch +
         (k >> BSK_SCALE_SHIFT);
}

// The index of a row's value in the scale or the bias of A's rows.
BSK_INLINE int64_t bsk_row_value(const bsk_grouped_product *product,
                                 const bsk_matmul_vector *vector, int32_t group, int32_t row) {
  return vector->row_step ? group * product->a.rows + row : group;
}

// The product must have such scales. A token without a source has sums of zero, and needs none.
BSK_INLINE float bsk_col_scale(const bsk_grouped_product *product, int32_t col) {
  const int32_t source = product->epilogue.scales[1].col_step ? bsk_source_of(product, col) : 0;
  return source < 0 ? 1 : ((const float *)product->epilogue.scales[1].data)[source];
}

// What is read in the place of an output: its old value, or the saved input. NULL if nothing is.
BSK_INLINE const void *bsk_operand_of(const bsk_epilogue *epilogue) {
  return epilogue->beta != 0 ? epilogue->out : epilogue->saved_input;
}

// The output's offset for A's row `row` and column `x` of a tile, padding included; or -1.
BSK_INLINE int64_t bsk_grouped_place(const bsk_grouped_product *product,
                                     const bsk_grouped_tile *tile, int32_t row, int32_t x) {
  const bsk_view *out = &product->out;
  const bool may_exist = out->is_sparse ? (row & -out->block_height) < out->rows
                                        : row < product->rows && x < tile->cols;
  return may_exist ? bsk_view_locate(out, tile->group, 0, row, tile->col + x) : -1;
}

// Where the second output has what the output has at `offset`.
BSK_INLINE int64_t bsk_second_offset(const bsk_grouped_product *product, int64_t offset,
                                     int32_t col) {
  return product->gate == BSK_GATE_FORWARD ? offset + col * product->out.col_stride : offset;
}

// Declares a kernel, and its shape as `name`_shape.
#define BSK_GROUPED_KERNEL(name, ...)                                                              \
  BSK_CONSTANT bsk_grouped_shape name##_shape = {__VA_ARGS__};                                     \
  extern const bsk_kernel name

BSK_BEGIN_DECLS
BSK_GROUPED_KERNEL(bsk_grouped_generic, .half_rows = BSK_PATCH, .cols = BSK_PATCH,
                   .strip_rows = BSK_PATCH, .depth_bytes = 0, .residents = 8);
BSK_GROUPED_KERNEL(bsk_grouped_sm80, .half_rows = 64, .cols = 128, .strip_rows = BSK_PATCH,
                   .depth_bytes = 64, .residents = 2);
BSK_END_DECLS
