// Grids, and a layout's lifetime, queries and export.
#include "layout/layout.h"

#include <stdio.h>

#include <string.h>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/params.h"
#include "host_device/view.h"

bsk_block_grid bsk_grid(int64_t rows, int64_t cols, int32_t block) {
  return (bsk_block_grid){.batch = 1, .heads = 1, .rows = rows, .cols = cols, .block = block};
}

bsk_block_grid bsk_grid_rectangular(int64_t rows, int64_t cols, int32_t block_height,
                                    int32_t block_width) {
  bsk_block_grid grid = bsk_grid(rows, cols, block_width);
  grid.block_height = block_height;
  return grid;
}

bsk_block_grid bsk_grid_batched(bsk_block_grid grid, int64_t batch, int64_t heads) {
  grid.batch = batch;
  grid.heads = heads;
  return grid;
}

bsk_status bsk_grid_check(bsk_block_grid grid) {
  if (grid.block < 16 || grid.block > 256 || (grid.block & (grid.block - 1)))
    return BSK_INVALID("grid.block is %d; it must be 16, 32, 64, 128 or 256", grid.block);
  const int32_t height = bsk_block_height(grid);
  if (height < 1 || height > 256 || (height & (height - 1)))
    return BSK_INVALID("grid.block_height is %d; it must be 0, or a power of two up to 256",
                       height);
  if (grid.batch < 0 || grid.heads < 0 || grid.rows < 0 || grid.cols < 0)
    return BSK_INVALID("the grid is %" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64
                       " (batch, heads, rows, cols); no extent may be negative",
                       grid.batch, grid.heads, grid.rows, grid.cols);
  if (!bsk_all_zero(grid.reserved + 1, sizeof grid.reserved - sizeof grid.block_height))
    return BSK_INVALID("grid.reserved is not zero; start from bsk_grid()");

  const int64_t patterns = bsk_saturating_mul(bsk_max(grid.batch, 1), bsk_max(grid.heads, 1));
  const int64_t longer_side =
      bsk_max(bsk_grid_block_rows(grid), bsk_ceil_div(grid.cols, grid.block));
  if (bsk_saturating_mul(patterns, bsk_max(longer_side, 1)) >= INT32_MAX)
    return BSK_UNSUPPORTED("the grid has %" PRId64 " patterns of %" PRId64 " blocks a side; their "
                           "product must stay below 2^31 - 1",
                           patterns, longer_side);
  return BSK_OK;
}

bsk_status bsk_require_square(const char *name, bsk_block_grid grid) {
  if (bsk_block_height(grid) == grid.block) return BSK_OK;
  return BSK_UNSUPPORTED("%s has blocks of %d x %d; they must be square here", name,
                         grid.block_height, grid.block);
}

bsk_layout *bsk_layout_retain(const bsk_layout *layout) {
  bsk_layout *shared = (bsk_layout *)layout; // the count is no part of a layout's value
  atomic_fetch_add(&shared->references, 1);
  return shared;
}

void bsk_layout_destroy(bsk_layout *layout) {
  if (!layout || atomic_fetch_sub(&layout->references, 1) > 1) return;
  free(layout->starts);
  free(layout->columns);
  free(layout);
}

bsk_block_grid bsk_layout_grid(const bsk_layout *layout) {
  return layout ? layout->grid : bsk_grid(0, 0, 0);
}

int64_t bsk_layout_block_rows(const bsk_layout *layout) { return layout ? layout->block_rows : 0; }
int64_t bsk_layout_block_cols(const bsk_layout *layout) { return layout ? layout->block_cols : 0; }

int64_t bsk_layout_blocks(const bsk_layout *layout) {
  return !layout ? 0 : layout->is_dynamic ? -1 : layout->blocks;
}

double bsk_layout_density(const bsk_layout *layout) {
  if (bsk_is_dynamic(layout)) return -1;
  return layout ? bsk_stored_share(layout) : 0;
}

int64_t bsk_layout_find(const bsk_layout *layout, int64_t pattern, int64_t block_row,
                        int64_t block_col) {
  if (!layout || layout->is_dynamic || pattern < 0 || pattern >= layout->patterns ||
      block_row < 0 || block_row >= layout->block_rows || block_col < 0 ||
      block_col >= layout->block_cols)
    return -1;
  const int32_t *start = layout->starts + pattern * layout->block_rows + block_row;
  return bsk_find_column(layout->columns, start[0], start[1], block_col);
}

bsk_status bsk_layout_to_mask(const bsk_layout *layout, uint8_t *mask) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_require_static("layout", layout));
  const int64_t rows = bsk_stacked_rows(layout), cols = layout->block_cols;
  if (rows * cols == 0) return BSK_OK;
  BSK_REQUIRE(mask);
  memset(mask, 0, rows * cols);
  for (int64_t row = 0; row < rows; row++)
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++)
      mask[row * cols + layout->columns[i]] = 1;
  return BSK_OK;
}

bsk_status bsk_check_indexing(bsk_type index_type, int32_t base) {
  if (index_type != BSK_NO_TYPE && index_type != BSK_I32 && index_type != BSK_I64)
    return BSK_INVALID("index_type is %s; it must be i32 or i64", bsk_type_name(index_type));
  if (base != 0 && base != 1) return BSK_INVALID("base is %d; it must be 0 or 1", base);
  return BSK_OK;
}

bsk_status bsk_suggest_index_type(bsk_status status, bsk_type index_type) {
  if (status != BSK_ERROR_INVALID || index_type != BSK_NO_TYPE) return status;
  char cause[BSK_MESSAGE_BYTES];
  snprintf(cause, sizeof cause, "%s", bsk_error_message());
  return BSK_INVALID("%s. The arrays were read as i32; if they are i64, set index_type to BSK_I64",
                     cause);
}

bsk_status bsk_layout_to_bsr(const bsk_layout *layout, bsk_type index_type, int32_t base,
                             void *row_offsets, void *columns) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_require_static("layout", layout));
  BSK_TRY(bsk_check_indexing(index_type, base));
  const bsk_type type = index_type ? index_type : BSK_I32;
  const size_t size = bsk_index_size(type), offsets = bsk_stacked_rows(layout) + 1;
  BSK_TRY(bsk_check_array("row_offsets", row_offsets, offsets, size));
  BSK_TRY(bsk_check_array("columns", columns, layout->blocks, size));
  BSK_TRY(bsk_check_ranges_apart("columns", columns, layout->blocks * size, "row_offsets",
                                 row_offsets, offsets * size));
  for (int64_t row = 0; row <= bsk_stacked_rows(layout); row++)
    bsk_store_element(type, row_offsets, row, layout->starts[row] + base);
  for (int32_t i = 0; i < layout->blocks; i++)
    bsk_store_element(type, columns, i, layout->columns[i] + base);
  return BSK_OK;
}
