// Layouts from lists of blocks or elements, in any order.
#include "core/element.h"
#include "core/params.h"
#include "layout/layout.h"

typedef enum unit { BLOCKS, ELEMENTS } unit;

typedef struct place {
  int32_t stacked_row, block_col;
  int32_t inside; // an element's offset in its block
  int64_t source; // its index in the caller's list
} place;

static bool same_block(const place *a, const place *b) {
  return a->stacked_row == b->stacked_row && a->block_col == b->block_col;
}

static int by_packed_order(const void *left, const void *right) {
  const place *a = left, *b = right;
  if (a->stacked_row != b->stacked_row) return a->stacked_row < b->stacked_row ? -1 : 1;
  if (a->block_col != b->block_col) return a->block_col < b->block_col ? -1 : 1;
  return a->source < b->source ? -1 : 1;
}

static bsk_status read_coordinate(const bsk_coordinates *list, const char *name, const void *array,
                                  int64_t i, int64_t extent, int64_t *coordinate) {
  const int64_t value = bsk_load_index(list->index_type, array, i);
  if (value < list->base || value - list->base >= extent)
    return BSK_INVALID("%s[%" PRId64 "] is %" PRId64 "; the grid has %" PRId64 ", counted from %d",
                       name, i, value, extent, list->base);
  *coordinate = value - list->base;
  return BSK_OK;
}

static bsk_status read_places(const bsk_layout *shape, const bsk_coordinates *list, unit listed,
                              place *places) {
  const int32_t height = listed == ELEMENTS ? shape->block_height : 1;
  const int32_t width = listed == ELEMENTS ? shape->block_width : 1;
  const int64_t rows = listed == ELEMENTS ? shape->grid.rows : shape->block_rows;
  const int64_t cols = listed == ELEMENTS ? shape->grid.cols : shape->block_cols;
  for (int64_t i = 0; i < list->count; i++) {
    int64_t pattern = 0, row, col;
    if (list->patterns)
      BSK_TRY(read_coordinate(list, "patterns", list->patterns, i, shape->patterns, &pattern));
    BSK_TRY(read_coordinate(list, "rows", list->rows, i, rows, &row));
    BSK_TRY(read_coordinate(list, "cols", list->cols, i, cols, &col));
    places[i] = (place){.stacked_row = pattern * shape->block_rows + row / height,
                        .block_col = col / width,
                        .inside = row % height * width + col % width,
                        .source = i};
  }
  return BSK_OK;
}

static bsk_status add_places(bsk_layout_builder *builder, const bsk_coordinates *list, unit listed,
                             place *places) {
  BSK_TRY(read_places(builder->layout, list, listed, places));
  qsort(places, list->count, sizeof *places, by_packed_order);
  for (const place *at = places; at < places + list->count; at++) {
    if (at == places || !same_block(at - 1, at))
      bsk_builder_add(builder, at->stacked_row, at->block_col);
    else if (listed == BLOCKS)
      return BSK_INVALID("block %" PRId64 " of the list repeats block %" PRId64, at->source,
                         at[-1].source);
  }
  return BSK_OK;
}

static void report_positions(const place *places, int64_t count, int64_t per_block,
                             int64_t *positions) {
  for (int64_t i = 0, block = 0; i < count; i++) {
    block += i > 0 && !same_block(&places[i - 1], &places[i]);
    positions[places[i].source] = block * per_block + places[i].inside;
  }
}

static bsk_status check_list(bsk_block_grid grid, const bsk_coordinates *list, unit listed) {
  BSK_TRY(bsk_grid_check(grid));
  BSK_TRY(bsk_check_indexing(list->index_type, list->base));
  if (list->count < 0)
    return BSK_INVALID("coordinates.count is %" PRId64 "; it must not be negative", list->count);
  if (listed == BLOCKS) BSK_TRY(bsk_check_block_count(list->count));
  const size_t size = bsk_index_size(list->index_type);
  if (list->patterns || grid.batch * grid.heads != 1)
    BSK_TRY(bsk_check_array("coordinates.patterns", list->patterns, list->count, size));
  BSK_TRY(bsk_check_array("coordinates.rows", list->rows, list->count, size));
  return bsk_check_array("coordinates.cols", list->cols, list->count, size);
}

static bsk_status from_list(bsk_block_grid grid, const bsk_coordinates *coordinates, unit listed,
                            int64_t *positions, bsk_layout **layout) {
  bsk_coordinates list;
  BSK_REQUIRE(layout);
  BSK_TRY(BSK_IMPORT(coordinates, &list));
  BSK_TRY(check_list(grid, &list, listed));

  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  place *places = BSK_NEW(place, list.count);
  bsk_status status =
      places ? add_places(&builder, &list, listed, places) : BSK_ERROR_OUT_OF_MEMORY;
  if (status == BSK_OK)
    status = bsk_builder_finish(&builder, layout);
  else
    bsk_builder_abandon(&builder);
  if (places && status == BSK_OK && positions)
    report_positions(places, list.count, listed == BLOCKS ? 1 : bsk_block_height(grid) * grid.block,
                     positions);
  free(places);
  return bsk_suggest_index_type(status, list.index_type);
}

bsk_status bsk_layout_from_blocks(bsk_block_grid grid, const bsk_coordinates *blocks,
                                  int64_t *positions, bsk_layout **layout) {
  return from_list(grid, blocks, BLOCKS, positions, layout);
}

bsk_status bsk_layout_from_elements(bsk_block_grid grid, const bsk_coordinates *elements,
                                    int64_t *offsets, bsk_layout **layout) {
  return from_list(grid, elements, ELEMENTS, offsets, layout);
}
