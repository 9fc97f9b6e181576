// Layouts from the caller's masks and BSR arrays.
#include "core/element.h"
#include "core/params.h"
#include "layout/layout.h"

bsk_status bsk_layout_from_mask(bsk_block_grid grid, const uint8_t *mask, bsk_layout **layout) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_grid_check(grid));
  if (grid.batch && grid.heads && grid.rows && grid.cols) BSK_REQUIRE(mask);
  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  const int64_t rows = bsk_stacked_rows(builder.layout), cols = builder.layout->block_cols;
  for (int64_t row = 0; mask && row < rows; row++)
    for (int64_t col = 0; col < cols; col++)
      if (mask[row * cols + col]) bsk_builder_add(&builder, row, col);
  return bsk_builder_finish(&builder, layout);
}

// After this, every offset points inside `columns`.
static bsk_status check_offsets(const bsk_bsr *bsr, int64_t rows) {
  int64_t previous = bsk_load_index(bsr->index_type, bsr->row_offsets, 0);
  if (previous != bsr->base)
    return BSK_INVALID("row_offsets[0] is %" PRId64 "; it must be the base, %d", previous,
                       bsr->base);
  for (int64_t row = 1; row <= rows; row++) {
    const int64_t offset = bsk_load_index(bsr->index_type, bsr->row_offsets, row);
    if (offset < previous)
      return BSK_INVALID("row_offsets[%" PRId64 "] is %" PRId64 ", after %" PRId64
                         "; offsets must not fall",
                         row, offset, previous);
    previous = offset;
  }
  if (previous - bsr->base != bsr->blocks)
    return BSK_INVALID("row_offsets[%" PRId64 "], the last, counts %" PRId64
                       " blocks, but bsr.blocks is %" PRId64,
                       rows, previous - bsr->base, bsr->blocks);
  return BSK_OK;
}

static bsk_status add_row(bsk_layout_builder *builder, const bsk_bsr *bsr, int32_t row) {
  const int64_t first = bsk_load_index(bsr->index_type, bsr->row_offsets, row) - bsr->base;
  const int64_t end = bsk_load_index(bsr->index_type, bsr->row_offsets, row + 1) - bsr->base;
  const int32_t cols = builder->layout->block_cols;
  for (int64_t i = first, previous = -1; i < end; i++) {
    const int64_t col = bsk_load_index(bsr->index_type, bsr->columns, i);
    if (col < bsr->base || col - bsr->base >= cols)
      return BSK_INVALID("columns[%" PRId64 "] is %" PRId64
                         "; the grid has %d block columns, counted from %d",
                         i, col, cols, bsr->base);
    if (col == previous)
      return BSK_INVALID("columns[%" PRId64 "] repeats column %" PRId64 " in block row %d", i, col,
                         row + bsr->base);
    if (col < previous)
      return BSK_INVALID("columns[%" PRId64 "] is %" PRId64 ", after %" PRId64
                         "; columns must rise within a row (bsk_layout_from_blocks sorts)",
                         i, col, previous);
    bsk_builder_add(builder, row, col - bsr->base);
    previous = col;
  }
  return BSK_OK;
}

bsk_status bsk_layout_from_bsr(bsk_block_grid grid, const bsk_bsr *bsr, bsk_layout **layout) {
  bsk_bsr arrays;
  BSK_REQUIRE(layout);
  BSK_TRY(BSK_IMPORT(bsr, &arrays));
  BSK_TRY(bsk_check_indexing(arrays.index_type, arrays.base));
  BSK_TRY(bsk_check_block_count(arrays.blocks));
  if (arrays.blocks < 0)
    return BSK_INVALID("bsr.blocks is %" PRId64 "; it must not be negative", arrays.blocks);
  const size_t size = bsk_index_size(arrays.index_type);
  BSK_TRY(bsk_check_array("bsr.row_offsets", arrays.row_offsets, 1, size));
  BSK_TRY(bsk_check_array("bsr.columns", arrays.columns, arrays.blocks, size));

  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  const int32_t rows = bsk_stacked_rows(builder.layout);
  bsk_status status = check_offsets(&arrays, rows);
  for (int32_t row = 0; status == BSK_OK && arrays.blocks && row < rows; row++)
    status = add_row(&builder, &arrays, row);
  if (status == BSK_OK) return bsk_builder_finish(&builder, layout);
  bsk_builder_abandon(&builder);
  return bsk_suggest_index_type(status, arrays.index_type);
}
