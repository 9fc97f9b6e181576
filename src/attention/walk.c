#include "attention/walk.h"

#include <string.h>

#include "core/arithmetic.h"
#include "layout/index.h"
#include "plan/operand.h"

// How many matrices may be in work at once while their columns stay in L2, half of which serves
// any one SM.
static int64_t matrices_per_round(const bsk_attention_call *call, bsk_walk_shape shape,
                                  int64_t cols) {
  const int64_t head_bytes = 2 * (call->k.view.cols + call->v.view.cols) * cols;
  const int64_t heads = shape.l2_bytes / 4 / bsk_max(head_bytes, 1);
  const int64_t group = bsk_max(call->group, 1);
  return shape.side == BSK_BY_KEYS ? bsk_max(heads / group, 1) : bsk_max(heads, 1) * group;
}

static void add_patterns(bsk_walk_recipe *recipe, const bsk_layout *layout) {
  if (layout && layout->grid.batch != 1) recipe->batch = layout->grid.batch;
  if (layout && layout->grid.heads != 1) recipe->heads = layout->grid.heads;
}

// A block's sides, as a walk sees them.
static int32_t block_cols(const bsk_attention_problem *problem, bsk_side side) {
  const bsk_layout *layout = problem->asked.layout;
  return side == BSK_BY_KEYS ? layout->block_height : layout->block_width;
}
static int32_t block_rows(const bsk_attention_problem *problem, bsk_side side) {
  return block_cols(problem, side == BSK_BY_KEYS ? BSK_BY_QUERIES : BSK_BY_KEYS);
}

static int32_t item_block_rows(const bsk_attention_problem *problem,
                               const bsk_walk_recipe *recipe) {
  return bsk_ceil_div(bsk_rows_of_items(recipe), block_rows(problem, recipe->side));
}

// A forward step is short beside storing and merging a part, so a row must be longer than a share
// by as many steps as a short item has blocks.
static int32_t split_margin(const bsk_attention_problem *problem, const bsk_walk_recipe *recipe,
                            int32_t step_cols) {
  if (recipe->side == BSK_BY_KEYS) return 0;
  return BSK_LONGEST_SHORT_ITEM * item_block_rows(problem, recipe) * step_cols /
         block_cols(problem, recipe->side);
}

static int32_t item_count(const bsk_attention_call *call, const bsk_walk_recipe *recipe) {
  return recipe->item_heads * bsk_tiles_of_head(call, recipe->side, bsk_rows_of_items(recipe));
}

static bool has_dense_extras(const bsk_attention_problem *problem) {
  const bsk_attention_params *asked = &problem->asked;
  return (asked->mask.format == BSK_FORMAT_DENSE && !problem->call.masks_keys) ||
         asked->bias.format == BSK_FORMAT_DENSE || asked->relative_bias.format != BSK_NO_FORMAT ||
         asked->soft_cap != 0;
}

static bsk_walk_recipe recipe_of(const bsk_attention_problem *problem, bsk_walk_shape shape) {
  const bsk_attention_params *asked = &problem->asked;
  const bsk_attention_call *call = &problem->call;
  bsk_walk_recipe recipe = {.side = shape.side,
                            .band = bsk_band_of(call, shape.side, 0),
                            .tile_rows = shape.tile_rows,
                            .span_cols = bsk_min(block_cols(problem, shape.side), shape.step_cols),
                            .in_pairs = shape.in_pairs,
                            .batch = 1,
                            .heads = 1,
                            .dense_extras = has_dense_extras(problem),
                            .may_split = shape.may_split,
                            .item_heads = shape.side == BSK_BY_KEYS ? call->key_heads : call->heads,
                            .workers = shape.workers};
  if ((asked->lengths || asked->packing) && call->bottom_right) { // each run moves the diagonal
    recipe.band.lowest = -BSK_ENDLESS_REACH;
    recipe.band.highest = BSK_ENDLESS_REACH;
  }
  recipe.split_margin = split_margin(problem, &recipe, shape.step_cols);
  recipe.tiles = bsk_ceil_div(recipe.band.rows, shape.tile_rows);
  add_patterns(&recipe, asked->layout); // first, because it may have fewer heads than the others
  add_patterns(&recipe, asked->mask.layout);
  add_patterns(&recipe, asked->bias.layout);

  const int64_t items = item_count(call, &recipe);
  int64_t per_round =
      bsk_max(matrices_per_round(call, shape, recipe.band.cols) * bsk_items_of_matrix(&recipe), 1);
  if (bsk_orders_on_device(problem, shape.side))
    per_round = bsk_max(per_round, bsk_ceil_div(items, BSK_MOST_DEVICE_ROUNDS));
  recipe.items_per_round = bsk_min(per_round, INT32_MAX);
  recipe.rounds = bsk_max(items / per_round - 1, 1);
  return recipe;
}

// Merges the tile's block rows, and after them those of the other tile of its pair. As on the
// device, common spans grow down from the middle of the room, in the order of bsk_pair_shares.
static bsk_status add_tile(const bsk_attention_call *call, bsk_walk_tables *tables,
                           bsk_walk_item tile) {
  const bsk_walk_recipe *recipe = &tables->recipe;
  const bsk_view *layout = &call->layouts[recipe->side];
  const int32_t *starts = bsk_pattern_starts(call, recipe->side, tile);
  const int32_t own_rows = bsk_block_rows_in(layout, recipe->tile_rows),
                other = tile.row ^ recipe->tile_rows;
  bsk_row_merge rows = {0};
  int64_t room = 0;
  for (int32_t i = 0; i < own_rows; i++) {
    const bsk_entry_range entries = bsk_tile_entries(layout, starts, tile.row, i);
    bsk_merge_add(&rows, layout->columns, entries);
    room += (int64_t)(entries.end - entries.first) * bsk_spans_across_block(layout, recipe);
  }
  for (int32_t i = 0; recipe->in_pairs && i < own_rows; i++)
    bsk_merge_add(&rows, layout->columns, bsk_tile_entries(layout, starts, other, i));

  bsk_list *list = &tables->spans;
  BSK_TRY(bsk_list_reserve(list, list->count + bsk_max(room << recipe->in_pairs, 1)));
  bsk_span *start = (bsk_span *)list->items + list->count;
  bsk_span *first = start + room * recipe->in_pairs, *end = first;
  while (bsk_merge_next(&rows)) {
    const uint32_t own = rows.present % (1u << own_rows), in_other = rows.present >> own_rows;
    for (int32_t offset = 0; own && offset < layout->block_width; offset += recipe->span_cols) {
      const int32_t col = rows.column * layout->block_width + offset;
      const bsk_span span = bsk_span_of(call, recipe, tile, col, own);
      if (span == BSK_NO_SPAN) continue;
      *(in_other && bsk_reaches_span(recipe, other, col) ? --first : end++) = span;
    }
  }
  memmove(start, first, (end - first) * sizeof *first);
  bsk_list_append(&tables->tiles, &(bsk_range){list->count, list->count + (end - first)}, 1);
  list->count += end - first;
  return BSK_OK;
}

// A view whose arrays are those of `index`, in host memory.
static bsk_status view_on_host(const bsk_operand *operand, bsk_block_index *index, bsk_view *view) {
  *view = bsk_operand_view(operand);
  if (!operand->layout) return BSK_OK;
  BSK_TRY(bsk_block_index_create(operand->layout, operand->orientation, index));
  view->starts = index->layout->starts;
  view->columns = index->layout->columns;
  return BSK_OK;
}

static bsk_status add_spans(const bsk_attention_call *call, bsk_walk_tables *tables) {
  BSK_TRY(bsk_list_reserve(&tables->tiles, bsk_table_tiles(&tables->recipe)));
  for (int32_t i = 0; i < bsk_table_tiles(&tables->recipe); i++)
    BSK_TRY(add_tile(call, tables, bsk_table_tile(call, &tables->recipe, i)));
  return tables->tiles.status;
}

typedef struct ranked_item {
  int32_t round, index;
  int64_t spans;
} ranked_item;

static int by_round_then_longest(const void *left, const void *right) {
  const ranked_item *a = left, *b = right;
  if (a->round != b->round) return a->round - b->round;
  if (a->spans != b->spans) return a->spans < b->spans ? 1 : -1;
  return a->index - b->index;
}

static int32_t spans_of_tile(const bsk_walk_tables *tables, bsk_walk_item tile) {
  const bsk_range *tiles = tables->tiles.items;
  const bsk_range own = tiles[bsk_tile_index(&tables->walk, tile, tables->recipe.tile_rows)];
  return own.end - own.first;
}

// A pair takes as long as its longer tile.
static int64_t spans_of(const bsk_attention_call *call, const bsk_walk_tables *tables,
                        bsk_walk_item item) {
  if (tables->recipe.in_pairs) {
    const bsk_walk_item second = {item.batch, item.head, bsk_second_of_pair(call, item.row)};
    return bsk_max(spans_of_tile(tables, item), spans_of_tile(tables, second));
  }
  const int32_t visits = tables->recipe.side == BSK_BY_KEYS ? call->group : 1;
  int64_t spans = 0;
  item.head *= visits;
  for (int32_t visit = 0; visit < visits; visit++, item.head++)
    spans += spans_of_tile(tables, item);
  return spans;
}

// By the same rule as on a topology, so that both give the same bits.
static void split_items(const bsk_attention_call *call, bsk_walk_tables *tables,
                        ranked_item *ranked) {
  const bsk_walk_recipe *recipe = &tables->recipe;
  int64_t total = 0;
  bsk_cost_summary all = {0};
  for (int32_t i = 0; i < tables->walk.item_count; i++) {
    const int32_t cost = bsk_item_cost(call, recipe, bsk_item_at(call, recipe, i));
    total += cost;
    all.most = bsk_max(all.most, cost);
  }
  all.share = bsk_worker_share(total, recipe->workers, recipe->split_margin);
  for (int32_t i = 0; i < tables->walk.item_count; i++) {
    const bsk_walk_item item = bsk_item_at(call, recipe, i);
    const int32_t cost = bsk_item_cost(call, recipe, item);
    const int32_t count = bsk_parts_of(&tables->walk, cost, all.share);
    if (bsk_precedes_parts(&tables->walk, cost, all)) {
      ranked[i].round = BSK_EARLY_ROUND;
      tables->splits.ahead++;
    }
    if (count == 1) continue;
    ranked[i].round = BSK_SPLIT_ROUND;
    tables->splits.items++;
    for (int32_t which = 0; which < count; which++) {
      const bsk_item_part part = bsk_part_of(item, which, count);
      bsk_list_append(&tables->parts, &part, 1);
    }
  }
  tables->most_parts = tables->splits.parts = tables->parts.count;
}

static bsk_status add_items(const bsk_attention_call *call, bsk_walk_tables *tables) {
  const bsk_walk_recipe *recipe = &tables->recipe;
  const int32_t count = tables->walk.item_count;
  ranked_item *ranked = BSK_NEW(ranked_item, count);
  if (!ranked) return BSK_ERROR_OUT_OF_MEMORY;
  double mean = 0;
  for (int32_t i = 0; i < count; i++) {
    ranked[i] =
        (ranked_item){.index = i, .spans = spans_of(call, tables, bsk_item_at(call, recipe, i))};
    mean += (double)ranked[i].spans / count;
  }
  for (int32_t i = 0; i < count; i++)
    ranked[i].round = bsk_round_of(recipe, i, count, (float)ranked[i].spans, (float)mean);
  if (recipe->may_split) split_items(call, tables, ranked);
  qsort(ranked, count, sizeof *ranked, by_round_then_longest);
  for (int32_t i = 0; i < count; i++) {
    const bsk_walk_item item = bsk_item_at(call, recipe, ranked[i].index);
    bsk_list_append(&tables->items, &item, 1);
  }
  free(ranked);
  BSK_TRY(tables->parts.status);
  return tables->items.status;
}

static bsk_status fill_tables(const bsk_attention_problem *problem, bsk_side side,
                              bsk_block_index indices[3], bsk_walk_tables *tables) {
  const bsk_operand scores = bsk_scores_from(problem, side);
  bsk_attention_call call = problem->call;
  call.walks[side] = tables->walk;
  BSK_TRY(view_on_host(&scores, &indices[0], &call.layouts[side]));
  BSK_TRY(view_on_host(&problem->asked.mask, &indices[1], &call.mask.view));
  BSK_TRY(view_on_host(&problem->asked.bias, &indices[2], &call.bias.view));
  BSK_TRY(add_spans(&call, tables));
  return bsk_orders_on_device(problem, side) ? BSK_OK : add_items(&call, tables);
}

// The most blocks of an item, whatever the topology or the offsets.
static int64_t longest_item(const bsk_attention_problem *problem, const bsk_walk_recipe *recipe) {
  const bsk_layout *layout = problem->asked.layout;
  const int64_t in_pattern = layout->is_dynamic ? layout->pattern_capacity : layout->blocks;
  const bool by_keys = recipe->side == BSK_BY_KEYS;
  const int64_t in_row = by_keys              ? layout->block_rows
                         : layout->is_dynamic ? layout->row_capacity
                                              : layout->block_cols;
  const int64_t in_tile = in_row * item_block_rows(problem, recipe);
  return bsk_min(in_tile, in_pattern) * (by_keys ? problem->call.group : 1);
}

// The most parts that a run can make.
static int32_t bound_parts(const bsk_attention_problem *problem, const bsk_walk_tables *tables) {
  const bsk_walk_recipe *recipe = &tables->recipe;
  const int64_t longest = longest_item(problem, recipe);
  if (!recipe->may_split || longest <= bsk_worker_share(1, 1, recipe->split_margin)) return 0;
  const int64_t total = bsk_saturating_mul(tables->walk.item_count, longest);
  return bsk_parts_per_share(&tables->walk) *
         bsk_min(bsk_ceil_div(total, BSK_LONGEST_SHORT_ITEM), recipe->workers);
}

bsk_status bsk_walk_build(const bsk_attention_problem *problem, bsk_walk_shape shape,
                          bsk_walk_tables *tables) {
  const bsk_layout *layout = problem->asked.layout;
  const bsk_walk_recipe recipe = recipe_of(problem, shape);
  const int32_t group = problem->call.group;
  *tables = (bsk_walk_tables){
      .walk = {.item_count = item_count(&problem->call, &recipe),
               .batch_tiles = recipe.batch > 1 ? recipe.heads * recipe.tiles : 0,
               .head_tiles = recipe.heads > 1 ? recipe.tiles : 0,
               .pattern_group =
                   recipe.heads == layout->grid.heads ? problem->call.pattern_group : 1,
               .span_shift = bsk_log2(recipe.span_cols),
               .phase_shift = shape.side == BSK_BY_KEYS ? (group > 1) + (group >= 8) : 0,
               .hides_quarters = block_rows(problem, shape.side) < shape.tile_rows ||
                                 (recipe.span_cols < BSK_STEP && shape.step_cols == BSK_STEP)},
      .recipe = recipe,
      .items = BSK_LIST(bsk_walk_item),
      .tiles = BSK_LIST(bsk_range),
      .spans = BSK_LIST(bsk_span),
      .parts = BSK_LIST(bsk_item_part)};
  const int64_t per_block = bsk_ceil_div(block_rows(problem, shape.side), shape.tile_rows) *
                            (block_cols(problem, shape.side) / recipe.span_cols << shape.in_pairs);
  const int64_t patterns = bsk_max((int64_t)recipe.batch * recipe.heads, layout->patterns);
  BSK_TRY(bsk_check_table_length(bsk_saturating_mul(bsk_blocks_over(layout, patterns), per_block)));
  if (bsk_orders_on_device(problem, shape.side)) {
    tables->most_parts = bound_parts(problem, tables);
    tables->recipe.may_split = tables->most_parts > 0;
  }
  if (layout->is_dynamic) {
    tables->pattern_slots = layout->blocks ? layout->pattern_capacity * per_block : 0;
    return BSK_OK;
  }

  bsk_block_index indices[3] = {0};
  const bsk_status status = fill_tables(problem, shape.side, indices, tables);
  for (size_t i = 0; i < BSK_COUNT_OF(indices); i++) bsk_block_index_destroy(&indices[i]);
  return status;
}

void bsk_walk_destroy(bsk_walk_tables *tables) {
  free(tables->items.items);
  free(tables->tiles.items);
  free(tables->spans.items);
  free(tables->parts.items);
}
