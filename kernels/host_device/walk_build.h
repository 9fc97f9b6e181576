// Building the tables of a bsk_walk: while planning for an ordinary layout, and at the start of
// each run for a topology. Both read the layout, the mask and the bias through the call's views.
// The items of packed sequences are mostly ordered by the run.
#pragma once

#include "host_device/item_parts.h"
#include "host_device/stored_blocks.h"

enum { BSK_TILE_STRIPS = 4, BSK_NO_SPAN = -1 };

typedef struct bsk_walk_recipe {
  bsk_side side;
  bsk_band band; // as far as planning knows it
  int32_t tile_rows, span_cols;
  bool in_pairs;        // see bsk_attention_shape
  int32_t tiles;        // of one matrix
  int32_t batch, heads; // of the table's patterns, over the layout, the mask and the bias
  bool dense_extras;
  bool may_split;       // its kernel takes parts of items
  int32_t split_margin; // see bsk_worker_share

  // Items start in rounds of matrices whose columns fit L2.
  int32_t item_heads, items_per_round, rounds, workers;
} bsk_walk_recipe;

BSK_INLINE int32_t bsk_table_tiles(const bsk_walk_recipe *recipe) {
  return recipe->batch * recipe->heads * recipe->tiles;
}

BSK_INLINE int32_t bsk_rows_of_items(const bsk_walk_recipe *recipe) {
  return recipe->tile_rows << recipe->in_pairs;
}

BSK_INLINE int32_t bsk_items_of_matrix(const bsk_walk_recipe *recipe) {
  return (recipe->tiles + recipe->in_pairs) >> recipe->in_pairs;
}

// A tile of the table, in the first matrix that uses it. Its head is a query head.
BSK_INLINE bsk_walk_item bsk_table_tile(const bsk_attention_call *call,
                                        const bsk_walk_recipe *recipe, int32_t index) {
  bsk_walk_item tile = bsk_tile_at(index, recipe->heads, recipe->tiles, recipe->tile_rows);
  tile.head *= call->walks[recipe->side].pattern_group;
  return tile;
}

// The layout's `starts` for the matrix of a tile.
BSK_INLINE const int32_t *bsk_pattern_starts(const bsk_attention_call *call, bsk_side side,
                                             bsk_walk_item tile) {
  return bsk_view_starts(&call->layouts[side], tile.batch, tile.head / call->pattern_group);
}

// How many block rows a tile or an item of `rows` holds, or lies in.
BSK_INLINE int32_t bsk_block_rows_in(const bsk_view *layout, int32_t rows) {
  return ((rows - 1) >> bsk_log2(layout->block_height)) + 1;
}

// The entries of one of them; none past the edge.
BSK_INLINE bsk_entry_range bsk_tile_entries(const bsk_view *layout, const int32_t *starts,
                                            int32_t tile_row, int32_t which) {
  const int32_t shift = bsk_log2(layout->block_height), row = (tile_row >> shift) + which;
  bsk_entry_range entries = {0, 0};
  if (row << shift < layout->rows) entries.first = starts[row], entries.end = starts[row + 1];
  return entries;
}

BSK_INLINE bool bsk_reaches_span(const bsk_walk_recipe *recipe, int32_t tile_row, int32_t col) {
  const bsk_range reach = bsk_band_reach(recipe->band, tile_row, recipe->tile_rows);
  return reach.first < reach.end && col + recipe->span_cols > reach.first && col < reach.end;
}

// The span from `col` on, with the flags that its masking needs; BSK_NO_SPAN if the band hides it.
// Bit i of `present` says that block row i of the tile stores its block.
BSK_INLINE bsk_span bsk_span_of(const bsk_attention_call *call, const bsk_walk_recipe *recipe,
                                bsk_walk_item tile, int32_t col, uint32_t present) {
  const bsk_range rows = {tile.row, tile.row + recipe->tile_rows};
  const bsk_range cols = {col, col + recipe->span_cols};
  if (!bsk_reaches_span(recipe, tile.row, col)) return BSK_NO_SPAN;
  bsk_span span = bsk_span_at(col);
  const int32_t block_shift = bsk_log2(call->layouts[recipe->side].block_height);
  for (int strip = 0; strip < BSK_TILE_STRIPS; strip++)
    span |= (~present >> (strip * BSK_STRIP >> block_shift) & 1) << strip;
  const bool by_keys = recipe->side == BSK_BY_KEYS;
  const int32_t stored_rows =
      by_keys ? recipe->tile_rows : bsk_rows_inside(recipe->band, tile.row, recipe->tile_rows);
  if (!bsk_band_covers(recipe->band, tile.row, stored_rows, col, recipe->span_cols))
    span |= BSK_SPAN_PARTIAL;
  const bsk_range queries = by_keys ? cols : rows, keys = by_keys ? rows : cols;
  if (recipe->dense_extras || bsk_stores_in(&call->mask.view, tile, queries, keys) ||
      bsk_stores_in(&call->bias.view, tile, queries, keys))
    span |= BSK_SPAN_EXTRAS;
  return span;
}

// Whether the other tile of its pair has one of a tile's spans too. Those come first, in falling
// order, and then the others rise.
BSK_INLINE bool bsk_pair_shares(const bsk_attention_call *call, const bsk_walk_recipe *recipe,
                                bsk_walk_item tile, bsk_span span) {
  const int32_t other = tile.row ^ recipe->tile_rows, col = bsk_span_col(span);
  if (!recipe->in_pairs || !bsk_reaches_span(recipe, other, col)) return false;
  const bsk_range rows = {other, other + recipe->tile_rows}, cols = {col, col + 1};
  tile.head /= call->pattern_group;
  return bsk_stores_in(&call->layouts[recipe->side], tile, rows, cols);
}

// Items in their natural order.
BSK_INLINE bsk_walk_item bsk_item_at(const bsk_attention_call *call, const bsk_walk_recipe *recipe,
                                     int32_t index) {
  const int32_t sharing_keys = recipe->side == BSK_BY_QUERIES ? call->group : 1;
  if (!call->packed[recipe->side])
    return bsk_tile_at(index, recipe->item_heads, bsk_items_of_matrix(recipe),
                       bsk_rows_of_items(recipe));
  return bsk_tile_of_batch(call, recipe->side, index, recipe->item_heads, sharing_keys,
                           recipe->tile_rows);
}

// The first item that is known to cost the same: with packed sequences and one pattern for all
// heads, the first head's.
BSK_INLINE int32_t bsk_item_like(const bsk_attention_call *call, const bsk_walk_recipe *recipe,
                                 int32_t index) {
  if (!call->packed[recipe->side] || recipe->heads > 1) return index;
  if (!bsk_counts_slots(call, recipe->side, recipe->tile_rows))
    return index - index / recipe->tiles % recipe->item_heads * recipe->tiles;
  const int32_t sharing_keys = recipe->side == BSK_BY_QUERIES ? call->group : 1;
  return index / sharing_keys % bsk_slot_count(call, recipe->side, recipe->tile_rows) *
         sharing_keys;
}

enum { BSK_NO_COST = -1 }; // of an item without rows

// The blocks of an item that the band reaches. Unlike its spans, they are known from the start.
BSK_INLINE int32_t bsk_item_cost(const bsk_attention_call *call, const bsk_walk_recipe *recipe,
                                 bsk_walk_item item) {
  const bsk_view *layout = &call->layouts[recipe->side];
  if (item.row == BSK_NO_ROW) return BSK_NO_COST;
  const bsk_band band =
      call->packed[recipe->side] ? bsk_band_of(call, recipe->side, item.batch) : recipe->band;
  const bsk_range reach = bsk_band_reach(band, item.row, bsk_rows_of_items(recipe));
  const int32_t visits = recipe->side == BSK_BY_KEYS ? call->group : 1;
  int64_t cost = 0;
  item.head *= visits;
  for (int32_t visit = 0; visit < visits; visit++, item.head++) {
    const int32_t *starts = bsk_pattern_starts(call, recipe->side, item);
    for (int32_t i = 0; i < bsk_block_rows_in(layout, bsk_rows_of_items(recipe)); i++) {
      const bsk_entry_range row =
          bsk_entries_within(layout, bsk_tile_entries(layout, starts, item.row, i), reach);
      cost += row.end - row.first;
    }
  }
  return cost < INT32_MAX ? (int32_t)cost : INT32_MAX;
}

// Ahead of the rounds go the items that are split, and then those that would outlast all the work
// from their own round on.
enum { BSK_SPLIT_ROUND, BSK_EARLY_ROUND, BSK_FIRST_ROUND };

// The round in which a whole item starts; within a round the longest start first. The last round is
// at least twice as large, so that it has enough short items to even out the finish.
BSK_INLINE int32_t bsk_round_of(const bsk_walk_recipe *recipe, int32_t index, int32_t count,
                                float cost, float mean_cost) {
  const int32_t round = bsk_clamp(index / recipe->items_per_round, 0, recipe->rounds - 1);
  const int32_t items_left = count - round * recipe->items_per_round;
  return cost * (float)recipe->workers > mean_cost * (float)items_left ? BSK_EARLY_ROUND
                                                                       : BSK_FIRST_ROUND + round;
}

// ---- On the device ----
//
// A tile's room for spans follows from the layout's `starts`, so no tile waits for another. Each
// entry of its block rows finds its own slot there, as in a merge that keeps repeats:
//
//     block row 0   x . x x        slots   0 | 1 | 2 (2) | 3
//     block row 1   . x x .
//
// A repeat, and a span that the band hides, leave BSK_NO_SPAN. Then the gaps are closed. A tile of
// a pair has as much room again before its slots, where the common spans go.

enum { BSK_WALK_WARPS = 32, BSK_ORDER_BINS = 4096, BSK_MOST_DEVICE_ROUNDS = 1021 };

// CTA 0 orders the items. In the others, which only a topology has, each warp takes a tile of the
// table.
typedef struct bsk_walk_call {
  bsk_attention_call call; // its walk points into the workspace
  bsk_walk_recipe recipe;
  int32_t pattern_slots;
  int32_t *costs; // of each item
} bsk_walk_call;

BSK_INLINE int32_t bsk_spans_across_block(const bsk_view *layout, const bsk_walk_recipe *recipe) {
  return layout->block_width >> bsk_log2(recipe->span_cols);
}

// The slots of a tile of the table.
BSK_INLINE bsk_range bsk_tile_slots(const bsk_walk_call *build, int32_t index, bsk_walk_item tile) {
  const bsk_walk_recipe *recipe = &build->recipe;
  const bsk_view *layout = &build->call.layouts[recipe->side];
  const int32_t *starts = bsk_pattern_starts(&build->call, recipe->side, tile);
  const int32_t block_shift = bsk_log2(layout->block_height),
                tile_shift = bsk_log2(recipe->tile_rows);
  const int32_t last_row = bsk_clamp(tile.row + recipe->tile_rows, 0, (int32_t)layout->rows) - 1;
  const int32_t first = starts[tile.row >> block_shift] - starts[0];
  const int32_t entries = starts[(last_row >> block_shift) + 1] - starts[0] - first;
  const int32_t tiles_down_block = ((layout->block_height - 1) >> tile_shift) + 1;
  const int32_t above =
      first * tiles_down_block + (bsk_row_in_block(layout, tile.row) >> tile_shift) * entries;
  const int32_t across = bsk_spans_across_block(layout, recipe);
  bsk_range slots;
  slots.first = index / recipe->tiles * build->pattern_slots +
                (recipe->in_pairs ? 2 * above + entries : above) * across;
  slots.end = slots.first + entries * across;
  return slots;
}

// Fills the slots of an entry of the tile's block row `which`. `slots` is the tile's first.
BSK_INLINE void bsk_place_entry(const bsk_walk_call *build, bsk_walk_item tile, int32_t which,
                                int32_t entry, bsk_span *slots) {
  const bsk_walk_recipe *recipe = &build->recipe;
  const bsk_view *layout = &build->call.layouts[recipe->side];
  const int32_t *starts = bsk_pattern_starts(&build->call, recipe->side, tile);
  const int32_t column = layout->columns[entry], across = bsk_spans_across_block(layout, recipe);
  int32_t slot = 0;
  uint32_t present = 0;
  for (int32_t i = 0; i < bsk_block_rows_in(layout, recipe->tile_rows); i++) {
    const bsk_entry_range row = bsk_tile_entries(layout, starts, tile.row, i);
    const int32_t at =
        i == which ? entry : bsk_lower_bound(layout->columns, row.first, row.end, column);
    const bool stores = at < row.end && layout->columns[at] == column;
    present |= (uint32_t)stores << i;
    slot += at - row.first + (stores && i < which);
  }
  const bool repeats = present & ((1u << which) - 1);
  for (int32_t i = 0; i < across; i++)
    slots[slot * across + i] =
        repeats ? BSK_NO_SPAN
                : bsk_span_of(&build->call, recipe, tile,
                              column * layout->block_width + i * recipe->span_cols, present);
}

BSK_INLINE bsk_cost_summary bsk_summarise_costs(const bsk_walk_call *build, int32_t most,
                                                int64_t total) {
  const bsk_walk_recipe *recipe = &build->recipe;
  const bsk_cost_summary all = {
      most, (float)total / (float)build->call.walks[recipe->side].item_count,
      recipe->may_split ? bsk_worker_share(total, recipe->workers, recipe->split_margin)
                        : INT64_MAX};
  return all;
}

// Items are sorted by counting. The rounds share the bins, and grade costs as finely as those
// allow. Items without rows come last of all, so that a worker can stop at the first.
BSK_INLINE int32_t bsk_order_bin(const bsk_walk_call *build, int32_t index, bsk_cost_summary all) {
  const bsk_walk_recipe *recipe = &build->recipe;
  const bsk_walk *walk = &build->call.walks[recipe->side];
  const int32_t count = walk->item_count, cost = build->costs[index];
  if (cost == BSK_NO_COST) return BSK_ORDER_BINS - 1;
  const int32_t grades = (BSK_ORDER_BINS - 1) / (BSK_FIRST_ROUND + recipe->rounds);
  const int32_t round = cost > all.share ? BSK_SPLIT_ROUND
                        : bsk_precedes_parts(walk, cost, all)
                            ? BSK_EARLY_ROUND
                            : bsk_round_of(recipe, index, count, (float)cost, all.mean);
  return round * grades + (all.most - cost) / (all.most / grades + 1);
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_attention_walk_kernel;
BSK_END_DECLS
