// Which tile a CTA of a matmul computes, and which stretch of k. There are two schedulers: one for
// grids with a CTA for each tile, and one for persistent kernels.
#pragma once

#include "host_device/matmul.h"

// One work item in one slab.
typedef struct bsk_tile {
  const bsk_work_item *item;
  int64_t slab, batch, head;
  int64_t row, col; // in tiles
} bsk_tile;

// ---- A CTA for each tile ----

// Tiles go raster group by raster group, so that a group's columns of B stay in L2. `Index` is as
// narrow as the caller allows, because a GPU divides 64-bit integers slowly.
//
//     0 1 | 6  7
//     2 3 | 8  9
//     4 5 | 10 11
#ifdef __cplusplus
template <class Index>
#else
typedef int64_t Index;
#endif
BSK_INLINE bsk_tile bsk_tile_at(const bsk_product *product, Index index) {
  const Index items = product->item_count, col_tiles = (Index)product->col_tiles;
  const Index group = product->raster_group, heads = (Index)product->slab_heads;
  const Index matrix = index / (items * col_tiles), in_matrix = index % (items * col_tiles);
  const Index first_col = in_matrix / (items * group) * group,
              in_group = in_matrix % (items * group);
  const Index width = col_tiles - first_col < group ? col_tiles - first_col : group;
  const Index col = first_col + in_group % width;
  bsk_tile tile;
  tile.item = product->items + in_group / width;
  tile.slab = matrix * col_tiles + col;
  tile.batch = tile.item->batch + matrix / heads;
  tile.head = tile.item->head + matrix % heads;
  tile.row = tile.item->tile_row;
  tile.col = tile.item->tile_col + col;
  return tile;
}

// ---- Split-K ----

BSK_INLINE bool bsk_has_work(const bsk_split *split, const bsk_work_item *item) {
  return !split->slots || split->phase == BSK_SPLIT_LAST_ADDS || split->phase == BSK_SPLIT_STORE ||
         item->part == 0;
}

BSK_INLINE bool bsk_is_split(const bsk_split *split, const bsk_work_item *item) {
  return split->phase != BSK_SPLIT_OFF && item->parts > 1;
}

typedef struct bsk_k_range {
  int32_t first, count;
} bsk_k_range;

// The item's share of a tile's `total` steps.
BSK_INLINE bsk_k_range bsk_share_of(const bsk_split *split, const bsk_work_item *item,
                                    int32_t total) {
  bsk_k_range share = {0, split->phase == BSK_SPLIT_ADD ? 0 : total};
  if (!bsk_is_split(split, item) || split->phase == BSK_SPLIT_ADD) return share;
  const int32_t each = total / item->parts, longer = total % item->parts;
  share.first = item->part * each + (item->part < longer ? item->part : longer);
  share.count = each + (item->part < longer);
  return share;
}

// An item's steps of `depth_bytes`, counted through its blocks or through a dense k.
BSK_INLINE bsk_k_range bsk_steps_of(const bsk_product *product, const bsk_work_item *item,
                                    uint32_t depth_bytes) {
  const bsk_view *a = &product->a;
  const uint32_t size = bsk_input_bytes(a->type);
  if (!a->is_sparse)
    return bsk_share_of(&product->split, item,
                        (int32_t)((uint64_t)(a->cols * size + depth_bytes - 1) / depth_bytes));
  bsk_k_range steps = bsk_share_of(&product->split, item, item->count);
  const int32_t per_block = (int32_t)(a->block_width * size / depth_bytes);
  steps.first *= per_block;
  steps.count *= per_block;
  return steps;
}

// ---- Persistent workers ----

// A worker is a CTA, or a cluster. It starts at the node with its own number and follows `next`.
// The lists cover `period` slabs, and repeat for the rest.
//
//     worker 0:  node 0 -> node 3 -> node 4
//     worker 1:  node 1 -> node 2
typedef struct bsk_work_node {
  alignas(16) bsk_work_item item;
  int32_t slab;
  int32_t least_slab; // of this node and the worker's later ones, so that a short run stops early
  int32_t next;       // -1 at the end
  int32_t next_gathered, next_first; // of that node's item, to prefetch its tables with it
} bsk_work_node;

// For dividends below 2^31, the quotient is dividend * multiplier >> (31 + shift).
typedef struct bsk_divisor {
  uint32_t value, multiplier, shift;
} bsk_divisor;

BSK_INLINE uint32_t bsk_divide(uint32_t dividend, const bsk_divisor *by) {
  return (uint32_t)((uint64_t)(2 * dividend) * by->multiplier >> 32) >> by->shift;
}

typedef struct bsk_work_lists {
  const bsk_work_node *nodes;
  int32_t period;
  int32_t cluster;              // CTAs in a worker
  int32_t row_tiles;            // items from this row on lie beyond the run's m
  bsk_divisor col_tiles, heads; // as in the product
} bsk_work_lists;

// Where a worker stands. It starts as {worker, 0}.
typedef struct bsk_work_cursor {
  int32_t node;
  uint32_t first_slab; // of this round through the list
} bsk_work_cursor;

BSK_INLINE uint32_t bsk_cursor_slab(const bsk_work_lists *lists, bsk_work_cursor at) {
  return at.first_slab + lists->nodes[at.node].slab;
}

BSK_INLINE void bsk_cursor_advance(const bsk_work_lists *lists, bsk_work_cursor *at) {
  at->node = lists->nodes[at->node].next;
}

// Skips the nodes that this run leaves out. False at the end.
BSK_INLINE bool bsk_cursor_find(const bsk_product *product, const bsk_work_lists *lists,
                                int32_t worker, bsk_work_cursor *at) {
  const uint32_t slabs = (uint32_t)product->slabs;
  for (;; bsk_cursor_advance(lists, at)) {
    if (at->node < 0 || at->first_slab + lists->nodes[at->node].least_slab >= slabs) {
      at->first_slab += lists->period;
      at->node = worker;
      if (at->first_slab + lists->nodes[worker].least_slab >= slabs) return false;
    }
    const bsk_work_item *item = &lists->nodes[at->node].item;
    if (bsk_cursor_slab(lists, *at) < slabs && item->tile_row < lists->row_tiles &&
        bsk_has_work(&product->split, item))
      return true;
  }
}

BSK_INLINE bsk_tile bsk_cursor_tile(const bsk_work_lists *lists, bsk_work_cursor at) {
  const bsk_work_item *item = &lists->nodes[at.node].item;
  const uint32_t slab = bsk_cursor_slab(lists, at), matrix = bsk_divide(slab, &lists->col_tiles);
  const uint32_t batch = bsk_divide(matrix, &lists->heads);
  const bsk_tile tile = {item,
                         slab,
                         item->batch + batch,
                         item->head + matrix - batch * lists->heads.value,
                         item->tile_row,
                         slab - matrix * lists->col_tiles.value};
  return tile;
}
