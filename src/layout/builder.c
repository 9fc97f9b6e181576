// Making a layout's compressed rows.
#include "core/arithmetic.h"
#include "layout/layout.h"

bsk_status bsk_check_block_count(int64_t blocks) {
  if (blocks < INT32_MAX) return BSK_OK;
  return BSK_UNSUPPORTED(
      "the layout would store %" PRId64 " blocks or more; it must stay below 2^31 - 1", blocks);
}

bsk_layout *bsk_layout_new(bsk_block_grid grid) {
  bsk_layout *layout = BSK_NEW(bsk_layout, 1);
  if (!layout) return NULL;
  atomic_init(&layout->references, 1);
  layout->grid = grid;
  layout->patterns = grid.batch * grid.heads;
  layout->block_height = bsk_block_height(grid);
  layout->block_width = grid.block;
  layout->block_rows = bsk_ceil_div(grid.rows, layout->block_height);
  layout->block_cols = bsk_ceil_div(grid.cols, layout->block_width);
  if (grid.block_height == grid.block) layout->grid.block_height = 0; // one way to say square
  return layout;
}

static bsk_status start_unchecked(bsk_layout_builder *builder, bsk_block_grid grid) {
  bsk_layout *layout = bsk_layout_new(grid);
  if (!layout) return BSK_ERROR_OUT_OF_MEMORY;
  layout->starts = BSK_NEW(int32_t, bsk_stacked_rows(layout) + 1);
  if (!layout->starts) {
    free(layout);
    return BSK_ERROR_OUT_OF_MEMORY;
  }
  *builder = (bsk_layout_builder){layout, BSK_LIST(int32_t)};
  return BSK_OK;
}

bsk_status bsk_builder_start(bsk_layout_builder *builder, bsk_block_grid grid) {
  BSK_TRY(bsk_grid_check(grid));
  return start_unchecked(builder, grid);
}

void bsk_builder_add(bsk_layout_builder *builder, int32_t stacked_row, int32_t block_col) {
  bsk_list_append(&builder->columns, &block_col, 1);
  if (builder->columns.status == BSK_OK) builder->layout->starts[stacked_row + 1]++;
}

void bsk_builder_abandon(bsk_layout_builder *builder) {
  free(builder->columns.items);
  bsk_layout_destroy(builder->layout);
}

static void lengths_to_starts(bsk_layout *layout) {
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++)
    layout->starts[row + 1] += layout->starts[row];
}

bsk_status bsk_builder_finish(bsk_layout_builder *builder, bsk_layout **layout) {
  const bsk_status status = builder->columns.status;
  if (status != BSK_OK) {
    bsk_builder_abandon(builder);
    return status;
  }
  lengths_to_starts(builder->layout);
  builder->layout->blocks = builder->columns.count;
  builder->layout->columns = builder->columns.items;
  *layout = builder->layout;
  return BSK_OK;
}

// A counting sort by column.
bsk_status bsk_layout_mirror(const bsk_layout *layout, int32_t *sources, bsk_layout **mirrored) {
  bsk_block_grid grid = layout->grid;
  grid.rows = layout->grid.cols;
  grid.cols = layout->grid.rows;
  grid.block = layout->block_height;
  grid.block_height = layout->block_width;
  bsk_layout_builder builder;
  BSK_TRY(start_unchecked(&builder, grid));
  bsk_layout *result = builder.layout;
  result->blocks = layout->blocks;
  result->columns = BSK_NEW(int32_t, layout->blocks);
  int32_t *filled = BSK_NEW(int32_t, bsk_stacked_rows(result));
  if (!result->columns || !filled) {
    free(filled);
    bsk_builder_abandon(&builder);
    return BSK_ERROR_OUT_OF_MEMORY;
  }

  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++)
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++)
      result->starts[row / layout->block_rows * layout->block_cols + layout->columns[i] + 1]++;
  lengths_to_starts(result);
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++)
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++) {
      const int32_t new_row = row / layout->block_rows * layout->block_cols + layout->columns[i];
      const int32_t place = result->starts[new_row] + filled[new_row]++;
      result->columns[place] = row % layout->block_rows;
      if (sources) sources[place] = i;
    }
  free(filled);
  *mirrored = result;
  return BSK_OK;
}
