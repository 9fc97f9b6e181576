// Layouts that have a capacity in place of blocks.
#include <bsk/topology.h>

#include "core/params.h"
#include "layout/layout.h"

static int64_t within(int64_t limit, int64_t most) { return limit ? bsk_min(limit, most) : most; }

bsk_status bsk_layout_dynamic(bsk_block_grid grid, const bsk_capacity *capacity,
                              bsk_layout **layout) {
  bsk_capacity asked;
  BSK_REQUIRE(layout);
  BSK_TRY(BSK_IMPORT(capacity, &asked));
  BSK_TRY(bsk_grid_check(grid));
  BSK_TRY(bsk_check_choice("traversal", asked.traversal, BSK_ROWS_ONLY));
  BSK_TRY(bsk_check_choice("reserved", asked.reserved, 0));
  if (asked.row_blocks < 0 || asked.pattern_blocks < 0)
    return BSK_INVALID("row_blocks is %" PRId64 " and pattern_blocks is %" PRId64
                       "; neither may be negative",
                       asked.row_blocks, asked.pattern_blocks);
  const int64_t in_row = within(asked.row_blocks, bsk_ceil_div(grid.cols, grid.block));
  const int64_t in_pattern = within(asked.pattern_blocks, in_row * bsk_grid_block_rows(grid));
  BSK_TRY(
      bsk_check_block_count(bsk_saturating_mul(in_pattern, bsk_max(grid.batch * grid.heads, 1))));

  bsk_layout *made = bsk_layout_new(grid);
  if (!made) return BSK_ERROR_OUT_OF_MEMORY;
  made->is_dynamic = true;
  made->rows_only = asked.traversal == BSK_ROWS_ONLY;
  made->row_capacity = bsk_min(in_row, in_pattern);
  made->pattern_capacity = in_pattern;
  made->blocks = in_pattern * made->patterns;
  *layout = made;
  return BSK_OK;
}

int64_t bsk_layout_capacity(const bsk_layout *layout) { return layout ? layout->blocks : 0; }

bsk_status bsk_require_static(const char *name, const bsk_layout *layout) {
  if (!bsk_is_dynamic(layout)) return BSK_OK;
  return BSK_UNSUPPORTED("%s is dynamic, but the host must know its blocks here; "
                         "bsk_layout_from_topology gives such a layout",
                         name);
}

bsk_status bsk_require_dynamic(const char *name, const bsk_layout *layout) {
  if (bsk_is_dynamic(layout)) return BSK_OK;
  return BSK_INVALID("%s must be a layout from bsk_layout_dynamic", name);
}

bsk_status bsk_require_columns(const bsk_layout *layout) {
  if (!layout->rows_only) return BSK_OK;
  return BSK_UNSUPPORTED("this plan follows the columns of a dynamic layout whose traversal is "
                         "BSK_ROWS_ONLY");
}
