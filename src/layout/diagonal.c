// Block-diagonal layouts.
#include "core/arithmetic.h"
#include "core/params.h"
#include "layout/layout.h"

static bsk_status check_sizes(const char *name, const int64_t *sizes, int64_t groups,
                              int64_t expected) {
  BSK_TRY(bsk_check_array(name, sizes, groups, sizeof *sizes));
  int64_t total = 0;
  for (int64_t i = 0; i < groups; i++) {
    if (sizes[i] < 0)
      return BSK_INVALID("%s[%" PRId64 "] is %" PRId64 "; it must not be negative", name, i,
                         sizes[i]);
    total = bsk_saturating_add(total, sizes[i]);
  }
  if (total == expected) return BSK_OK;
  return BSK_INVALID("%s add up to %" PRId64 ", but the grid has %" PRId64, name, total, expected);
}

bsk_status bsk_layout_block_diagonal(bsk_block_grid grid, int64_t groups, const int64_t *block_rows,
                                     const int64_t *block_cols, bsk_layout **layout) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_grid_check(grid));
  if (grid.batch != 1 || grid.heads != 1)
    return BSK_INVALID("the grid has %" PRId64 " patterns; it must have one",
                       grid.batch * grid.heads);
  if (groups < 0) return BSK_INVALID("groups is %" PRId64 "; it must not be negative", groups);
  BSK_TRY(check_sizes("block_rows", block_rows, groups, bsk_grid_block_rows(grid)));
  BSK_TRY(check_sizes("block_cols", block_cols, groups, bsk_ceil_div(grid.cols, grid.block)));
  int64_t blocks = 0;
  for (int64_t i = 0; i < groups; i++) blocks += block_rows[i] * block_cols[i];
  BSK_TRY(bsk_check_block_count(blocks));

  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  for (int64_t i = 0, row = 0, first_col = 0; i < groups; first_col += block_cols[i++])
    for (const int64_t end = row + block_rows[i]; row < end; row++)
      for (int64_t col = 0; col < block_cols[i]; col++)
        bsk_builder_add(&builder, row, first_col + col);
  return bsk_builder_finish(&builder, layout);
}
