// What the host hands to the matmul kernels.
//
// Kernels see a normalised product: if just one input is sparse, it is A. B is given as its
// transpose, so that both inputs have k along their rows.
#pragma once

#include <bsk/matmul.h>

#include "host_device/view.h"

// The side of the smallest block. Every path works in squares of it, or in multiples.
enum { BSK_PATCH = 16 };

// A scale or bias: the value for (row, col) is data[row * row_step + col * col_step].
typedef struct bsk_matmul_vector {
  const void *data; // NULL if there is none
  int32_t row_step, col_step;
} bsk_matmul_vector;

typedef struct bsk_epilogue {
  void *out, *pre_activation;
  bsk_matmul_vector scales[2], bias;
  bsk_type bias_type;
  bsk_activation activation;
  float alpha, beta, relu_limit;
  bool plain;      // float sums times alpha and nothing else, with no padding to clear
  bool wide_store; // the output and its strides are aligned to 8 bytes
} bsk_epilogue;

// A work item is the part of the work that the layouts fix: one tile of a sparse output, or one row
// of tiles of a dense one, with a range of k. A run repeats it for every slab, which is a column of
// tiles in one of the matrices that share a pattern.
typedef struct bsk_work_item {
  int32_t batch, head;  // 0 at a level where no layout has patterns
  int32_t row, col;     // in tiles, unless the kernel has a table for them; col is 0 if dense
  int32_t block;        // a sparse output's packed block, unless the kernel has a table for it
  int32_t first, count; // A's entries, or the kernel's own steps; unused if A is dense
  int16_t part, parts;  // split-K: it takes this share of the range
  int32_t slot;         // split-K: where the tile's part 0 lies in a slab's workspace
} bsk_work_item;

typedef enum bsk_split_phase {
  BSK_SPLIT_LAST_ADDS, // each part is stored and counted, and the last to arrive adds them
  BSK_SPLIT_STORE,     // each part is stored
  BSK_SPLIT_ADD,       // nothing is multiplied; part 0 adds what an earlier launch stored
  BSK_SPLIT_OFF        // there is no workspace: part 0 takes the whole range
} bsk_split_phase;

typedef struct bsk_split {
  bsk_split_phase phase;
  int32_t slots;     // per slab
  void *partials;    // [slab][slot][one tile of sums]
  int32_t *arrivals; // [slab][slot][BSK_SPLIT_WARPS], zero at the start
} bsk_split;

enum { BSK_SPLIT_WARPS = 32 }; // the most that work on one tile

typedef struct bsk_product {
  bsk_view a, b, out;
  const void *a_data, *b_data;
  bool a_is_k_major, b_is_k_major, out_is_row_major;
  bool a_is_read_once; // by one tile, so L2 need not keep it
  bsk_precision precision;
  bsk_epilogue epilogue;
  bsk_split split;

  const bsk_work_item *items;
  int32_t item_count;
  int32_t raster_group; // columns of tiles that all work items finish before the next ones start
  int64_t col_tiles;    // 1 if the output is sparse
  int64_t slab_heads;   // heads that share a pattern
  int64_t slabs;        // col_tiles * slab_heads * the batch entries that share a pattern
} bsk_product;

// One work item in one slab.
typedef struct bsk_tile {
  const bsk_work_item *item;
  int64_t slab, batch, head;
  int64_t row, col; // in tiles
} bsk_tile;

// The tiles in an order that keeps a band of B in L2. `Index` is as narrow as the caller allows,
// because a GPU divides 64-bit integers slowly.
#ifdef __cplusplus
template <class Index>
#else
typedef int64_t Index;
#endif
BSK_INLINE bsk_tile bsk_tile_at(const bsk_product *product, Index index) {
  const Index items = product->item_count, col_tiles = (Index)product->col_tiles;
  const Index raster_group = product->raster_group, heads = (Index)product->slab_heads;
  const Index matrix = index / (items * col_tiles), in_matrix = index % (items * col_tiles);
  const Index first_col = in_matrix / (items * raster_group) * raster_group,
              in_group = in_matrix % (items * raster_group);
  const Index width = col_tiles - first_col < raster_group ? col_tiles - first_col : raster_group;
  const Index col = first_col + in_group % width;
  bsk_tile tile;
  tile.item = product->items + in_group / width;
  tile.slab = matrix * col_tiles + col;
  tile.batch = tile.item->batch + matrix / heads;
  tile.head = tile.item->head + matrix % heads;
  tile.row = tile.item->row;
  tile.col = tile.item->col + col;
  return tile;
}

// The first k, from `k` on, at which an input stores something in `row`; its `cols` if none.
BSK_INLINE int64_t bsk_next_stored(const bsk_view *input, const bsk_tile *tile, int64_t row,
                                   int64_t k) {
  if (row >= input->rows || k >= input->cols) return input->cols;
  if (!input->block) return k;
  const int32_t *start = bsk_view_starts(input, tile->batch, tile->head) + row / input->block;
  const int32_t entry =
      bsk_lower_bound(input->columns, start[0], start[1], (int32_t)(k / input->block));
  if (entry == start[1]) return input->cols;
  const int64_t block_start = (int64_t)input->columns[entry] * input->block;
  return block_start > k ? block_start : k;
}

// The first k, from `k` on, at which both inputs store something for a tile of one patch.
BSK_INLINE int64_t bsk_next_common(const bsk_product *product, const bsk_tile *tile, int64_t k) {
  for (;;) {
    const int64_t in_a = bsk_next_stored(&product->a, tile, tile->row * BSK_PATCH, k);
    k = bsk_next_stored(&product->b, tile, tile->col * BSK_PATCH, in_a);
    if (k == in_a) return k;
  }
}

// The sampled kernel's work item is `count` rows from `row` on, and its columns from `col` on, all
// in elements.
enum {
  BSK_SAMPLED_ROWS = 4096, // at most
  BSK_SAMPLED_COLS = 512,
  BSK_SAMPLED_DEPTH = 128, // at most
  BSK_SAMPLED_SHARED_BYTES = BSK_SAMPLED_COLS * BSK_SAMPLED_DEPTH * 2
};

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_matmul_generic_kernel, bsk_matmul_sm80_sampled;
extern const bsk_kernel bsk_matmul_sm80_128x128, bsk_matmul_sm80_64x256, bsk_matmul_sm80_64x64,
    bsk_matmul_sm80_32x128, bsk_matmul_sm80_32x32, bsk_matmul_sm80_32x16,
    bsk_matmul_sm80_32x16_deep, bsk_matmul_sm80_16x128, bsk_matmul_sm80_16x16;
BSK_END_DECLS
