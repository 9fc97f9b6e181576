#include "attention/walk.h"

#include "core/arithmetic.h"
#include "layout/algebra.h"
#include "layout/index.h"
#include "plan/operand.h"

enum { LAYOUT, MASK, BIAS, SOURCES, TILE_STRIPS = 4 };

typedef struct walker {
  const bsk_attention_call *call;
  bsk_walk_shape shape;
  bsk_walk_tables *tables;
  bsk_band band;                    // as far as planning knows it
  int32_t span_cols, tiles;         // the latter in one matrix
  int64_t batch, heads;             // of the patterns, over all three sources
  bsk_block_index sources[SOURCES]; // from the walk's side; zeroed if dense or absent
  bool dense_extras;
} walker;

// The entries of the block row that holds `row`; none past the edge.
static bsk_entry_range entries_of(const bsk_layout *layout, bsk_walk_item at) {
  if (at.row >= layout->grid.rows) return (bsk_entry_range){0, 0};
  return bsk_layout_row(layout, at.batch, at.head, at.row / layout->block_height);
}

static bool stores_in_span(const walker *from, const bsk_layout *layout, bsk_walk_item tile,
                           int32_t col) {
  if (!layout) return false;
  const int32_t width = layout->block_width, end_row = tile.row + from->shape.tile_rows;
  for (; tile.row < end_row; tile.row += layout->block_height) {
    const bsk_entry_range row = entries_of(layout, tile);
    const int32_t entry = bsk_lower_bound(layout->columns, row.first, row.end, col / width);
    if (entry < row.end && layout->columns[entry] * width < col + from->span_cols) return true;
  }
  return false;
}

// Leaves out what the band hides, and marks what needs masking.
static void add_block(const walker *from, bsk_walk_item tile, int32_t block_col, int32_t hidden) {
  const int32_t width = from->sources[LAYOUT].layout->block_width, rows = from->shape.tile_rows;
  const bsk_range reach = bsk_band_reach(from->band, tile.row, rows);
  for (int32_t col = block_col * width; col < (block_col + 1) * width; col += from->span_cols) {
    if (bsk_max(col, reach.first) >= bsk_min(col + from->span_cols, reach.end)) continue;
    int32_t span = bsk_span_at(col) | hidden;
    if (!bsk_band_covers(from->band, tile.row, rows, col, from->span_cols))
      span |= BSK_SPAN_PARTIAL;
    if (from->dense_extras || stores_in_span(from, from->sources[MASK].layout, tile, col) ||
        stores_in_span(from, from->sources[BIAS].layout, tile, col))
      span |= BSK_SPAN_EXTRAS;
    bsk_list_append(&from->tables->spans, &span, 1);
  }
}

// Merges the block rows of a tile's strips.
static void add_tile(const walker *from, bsk_walk_item tile) {
  const bsk_layout *layout = from->sources[LAYOUT].layout;
  bsk_row_merge strips = {0};
  for (int i = 0; i < TILE_STRIPS; i++) {
    const int32_t row = tile.row + i * BSK_STRIP / layout->block_height * layout->block_height;
    bsk_merge_add(&strips, layout->columns,
                  entries_of(layout, (bsk_walk_item){tile.batch, tile.head, row}));
  }
  while (bsk_merge_next(&strips))
    add_block(from, tile, strips.column, ~strips.present & BSK_SPAN_HIDDEN);
}

static bsk_status add_spans(const walker *from) {
  bsk_walk_tables *tables = from->tables;
  const bsk_layout *layout = from->sources[LAYOUT].layout;
  const int64_t per_block = bsk_ceil_div(layout->block_height, from->shape.tile_rows) *
                            (layout->block_width / from->span_cols);
  BSK_TRY(bsk_check_table_length(
      bsk_saturating_mul(bsk_blocks_over(layout, from->batch * from->heads), per_block)));
  bsk_list_append(&tables->starts, &(int32_t){0}, 1);
  for (int32_t batch = 0; batch < from->batch; batch++)
    for (int32_t head = 0; head < from->heads; head++)
      for (int32_t tile = 0; tile < from->tiles; tile++) {
        add_tile(from, (bsk_walk_item){batch, head, tile * from->shape.tile_rows});
        bsk_list_append(&tables->starts, &(int32_t){tables->spans.count}, 1);
      }
  BSK_TRY(tables->spans.status);
  return tables->starts.status;
}

typedef struct ranked_item {
  bsk_walk_item item;
  int32_t round, index;
  int64_t spans;
} ranked_item;

static int by_round_then_longest(const void *left, const void *right) {
  const ranked_item *a = left, *b = right;
  if (a->round != b->round) return a->round - b->round;
  if (a->spans != b->spans) return a->spans < b->spans ? 1 : -1;
  return a->index - b->index;
}

static int64_t spans_of(const walker *from, bsk_walk_item item) {
  const bsk_walk *walk = &from->tables->walk;
  const int32_t *starts = from->tables->starts.items;
  const int32_t visits = from->shape.side == BSK_BY_KEYS ? from->call->group : 1;
  int64_t spans = 0;
  for (int32_t head = item.head * visits; head < (item.head + 1) * visits; head++) {
    const int32_t *start = starts + item.batch * walk->batch_tiles + head * walk->head_tiles +
                           item.row / from->shape.tile_rows;
    spans += start[1] - start[0];
  }
  return spans;
}

// How many matrices may be in work at once while their columns stay in L2, half of which serves
// any one SM.
static int64_t matrices_per_round(const walker *from) {
  const bsk_attention_call *call = from->call;
  const int64_t head_bytes = 2 * (call->k.view.cols + call->v.view.cols) * from->band.cols;
  const int64_t heads = from->shape.l2_bytes / 4 / bsk_max(head_bytes, 1);
  const int64_t group = bsk_max(call->group, 1);
  return from->shape.side == BSK_BY_KEYS ? bsk_max(heads / group, 1) : bsk_max(heads, 1) * group;
}

// Within a round the longest items start first. The last round is twice as large, so that it has
// enough short items to even out the finish.
static bsk_status add_items(const walker *from) {
  const int32_t heads = from->shape.side == BSK_BY_KEYS ? from->call->key_heads : from->call->heads;
  const int32_t matrices = from->call->batch * heads, count = matrices * from->tiles;
  const int64_t per_round = matrices_per_round(from);
  const int64_t last_round = bsk_max(matrices / per_round - 2, 0);
  ranked_item *ranked = BSK_NEW(ranked_item, count);
  if (!ranked) return BSK_ERROR_OUT_OF_MEMORY;
  for (int32_t i = 0; i < count; i++) {
    const int32_t matrix = i / from->tiles, row = i % from->tiles * from->shape.tile_rows;
    const bsk_walk_item item = {matrix / heads, matrix % heads, row};
    ranked[i] =
        (ranked_item){item, bsk_min(matrix / per_round, last_round), i, spans_of(from, item)};
  }
  qsort(ranked, count, sizeof *ranked, by_round_then_longest);
  for (int32_t i = 0; i < count; i++) bsk_list_append(&from->tables->items, &ranked[i].item, 1);
  free(ranked);
  from->tables->walk.item_count = count;
  return from->tables->items.status;
}

static bsk_status add_source(walker *from, int which, bsk_operand operand) {
  if (operand.format == BSK_FORMAT_DENSE) from->dense_extras = true;
  if (!operand.layout) return BSK_OK;
  if (operand.layout->grid.batch != 1) from->batch = operand.layout->grid.batch;
  if (operand.layout->grid.heads != 1) from->heads = operand.layout->grid.heads;
  if (from->shape.side == BSK_BY_KEYS) operand = bsk_transposed(operand);
  return bsk_block_index_create(operand.layout, operand.orientation, &from->sources[which]);
}

static bsk_status fill_tables(walker *from, const bsk_attention_params *asked) {
  BSK_TRY(add_source(from, LAYOUT, bsk_sparse(asked->layout, asked->q.type)));
  BSK_TRY(add_source(from, MASK, asked->mask));
  BSK_TRY(add_source(from, BIAS, asked->bias));
  from->tables->walk = (bsk_walk){.batch_tiles = from->batch > 1 ? from->heads * from->tiles : 0,
                                  .head_tiles = from->heads > 1 ? from->tiles : 0,
                                  .span_shift = __builtin_ctz(from->span_cols)};
  BSK_TRY(add_spans(from));
  return add_items(from);
}

bsk_status bsk_walk_build(const bsk_attention_problem *problem, bsk_walk_shape shape,
                          bsk_walk_tables *tables) {
  *tables = (bsk_walk_tables){
      .items = BSK_LIST(bsk_walk_item), .starts = BSK_LIST(int32_t), .spans = BSK_LIST(int32_t)};
  bsk_band band = bsk_band_of(&problem->call, shape.side, 0);
  if (problem->asked.lengths && problem->call.bottom_right) { // each run moves the diagonal
    band.lowest = -BSK_ENDLESS_REACH;
    band.highest = BSK_ENDLESS_REACH;
  }
  walker from = {.call = &problem->call,
                 .shape = shape,
                 .tables = tables,
                 .band = band,
                 .span_cols = bsk_min(problem->block, shape.step_cols),
                 .tiles = bsk_ceil_div(band.rows, shape.tile_rows),
                 .batch = 1,
                 .heads = 1};
  const bsk_status status = fill_tables(&from, &problem->asked);
  for (int i = 0; i < SOURCES; i++) bsk_block_index_destroy(&from.sources[i]);
  return status;
}

void bsk_walk_destroy(bsk_walk_tables *tables) {
  free(tables->items.items);
  free(tables->starts.items);
  free(tables->spans.items);
}
