// The layouts of attention's usual patterns.
#include "layout/patterns.h"

#include <stdbool.h>

#include "core/arithmetic.h"
#include "core/params.h"
#include "layout/layout.h"

// The block columns first, first + stride and so on, below `end`.
typedef struct progression {
  int64_t first, end, stride;
} progression;

typedef progression row_rule(const void *pattern, bsk_block_grid grid, int64_t block_row);

static bsk_status build(bsk_block_grid grid, row_rule *rule, const void *pattern,
                        bsk_layout **layout) {
  const int64_t rows = bsk_grid_block_rows(grid), patterns = grid.batch * grid.heads;
  int64_t blocks = 0;
  for (int64_t row = 0; row < rows && blocks < INT32_MAX; row++) {
    const progression cols = rule(pattern, grid, row);
    blocks += patterns * bsk_ceil_div(bsk_max(cols.end - cols.first, 0), cols.stride);
  }
  BSK_TRY(bsk_check_block_count(blocks));

  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  for (int32_t row = 0; bsk_builder_needs_row(&builder, row); row++) {
    const progression cols = rule(pattern, grid, row % rows);
    for (int64_t col = cols.first; col < cols.end; col += cols.stride)
      bsk_builder_add(&builder, row, col);
  }
  return bsk_builder_finish(&builder, layout);
}

// The blocks that hold the columns from `first` to before `end`.
static progression covering(bsk_block_grid grid, int64_t first, int64_t end) {
  first = bsk_max(first, 0);
  end = bsk_min(end, grid.cols);
  return (progression){first / grid.block, first < end ? bsk_ceil_div(end, grid.block) : 0, 1};
}

static int64_t end_of_block_row(bsk_block_grid grid, int64_t block_row) {
  return bsk_min((block_row + 1) * bsk_block_height(grid), grid.rows);
}

bsk_status bsk_reach_of(int64_t window, bsk_causality causality, bsk_diagonal diagonal,
                        int64_t endless, bsk_reach *reach) {
  if (window < 0) return BSK_INVALID("window is %" PRId64 "; it must not be negative", window);
  BSK_TRY(bsk_check_choice("causality", causality, BSK_CAUSAL));
  BSK_TRY(bsk_check_choice("diagonal", diagonal, BSK_DIAGONAL_BOTTOM_RIGHT));
  const int64_t back = window ? bsk_min(window - 1, endless) : endless;
  *reach = (bsk_reach){back, causality == BSK_CAUSAL ? 0 : back};
  return BSK_OK;
}

typedef struct band {
  bsk_reach reach;
  int64_t shift; // from a query to its own key
} band;

static progression band_row(const void *pattern, bsk_block_grid grid, int64_t block_row) {
  const band *seen = pattern;
  return covering(grid, block_row * bsk_block_height(grid) + seen->shift - seen->reach.back,
                  end_of_block_row(grid, block_row) + seen->shift + seen->reach.ahead);
}

static bsk_status build_band(bsk_block_grid grid, int64_t window, bsk_causality causality,
                             bsk_diagonal diagonal, bsk_layout **layout) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_grid_check(grid));
  band seen = {.shift = diagonal == BSK_DIAGONAL_BOTTOM_RIGHT ? grid.cols - grid.rows : 0};
  BSK_TRY(bsk_reach_of(window, causality, diagonal, grid.rows + grid.cols, &seen.reach));
  return build(grid, band_row, &seen, layout);
}

bsk_status bsk_layout_causal(bsk_block_grid grid, bsk_diagonal diagonal, bsk_layout **layout) {
  return build_band(grid, 0, BSK_CAUSAL, diagonal, layout);
}

bsk_status bsk_layout_window(bsk_block_grid grid, int64_t window, bsk_causality causality,
                             bsk_diagonal diagonal, bsk_layout **layout) {
  if (window < 1) return BSK_INVALID("window is %" PRId64 "; it must be at least 1", window);
  return build_band(grid, window, causality, diagonal, layout);
}

static progression strided_row(const void *pattern, bsk_block_grid grid, int64_t block_row) {
  const int64_t stride = *(const int64_t *)pattern;
  return (progression){block_row % stride, bsk_ceil_div(grid.cols, grid.block), stride};
}

bsk_status bsk_layout_strided(bsk_block_grid grid, int64_t stride_blocks, bsk_layout **layout) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_grid_check(grid));
  if (stride_blocks < 1)
    return BSK_INVALID("stride_blocks is %" PRId64 "; it must be at least 1", stride_blocks);
  const int64_t stride = bsk_min(stride_blocks, INT32_MAX);
  return build(grid, strided_row, &stride, layout);
}

static bsk_status check_list(const char *name, const int64_t *list, int64_t count) {
  if (count < 0) return BSK_INVALID("count is %" PRId64 "; it must not be negative", count);
  return bsk_check_array(name, list, count, sizeof *list);
}

static progression listed_row(const void *pattern, bsk_block_grid grid, int64_t block_row) {
  (void)grid;
  return ((const progression *)pattern)[block_row];
}

bsk_status bsk_layout_documents(bsk_block_grid grid, const int64_t *lengths, int64_t count,
                                bsk_layout **layout) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_grid_check(grid));
  BSK_TRY(check_list("lengths", lengths, count));
  for (int64_t i = 0, left = bsk_min(grid.rows, grid.cols); i < count; left -= lengths[i++])
    if (lengths[i] < 0 || lengths[i] > left)
      return BSK_INVALID("lengths[%" PRId64 "] is %" PRId64 "; it must lie between 0 and the "
                         "%" PRId64 " tokens that are left",
                         i, lengths[i], left);

  const int64_t block_rows = bsk_grid_block_rows(grid), height = bsk_block_height(grid);
  progression *rows = BSK_NEW(progression, block_rows);
  if (!rows) return BSK_ERROR_OUT_OF_MEMORY;
  for (int64_t row = 0; row < block_rows; row++) rows[row] = covering(grid, 0, 0);
  for (int64_t i = 0, first = 0; i < count; first += lengths[i++]) {
    const progression blocks = covering(grid, first, first + lengths[i]);
    const int64_t end_row = bsk_ceil_div(first + lengths[i], height);
    for (int64_t row = first / height; lengths[i] > 0 && row < end_row; row++) {
      if (rows[row].end == 0) rows[row].first = blocks.first;
      rows[row].end = blocks.end;
    }
  }
  const bsk_status status = build(grid, listed_row, rows, layout);
  free(rows);
  return status;
}

// `global` marks the block rows that hold a global token, and then the block columns.
static bsk_status build_cross(bsk_block_grid grid, const bool *global, bsk_layout **layout) {
  const int32_t rows = bsk_grid_block_rows(grid), patterns = grid.batch * grid.heads;
  const int32_t cols = bsk_ceil_div(grid.cols, grid.block);
  int32_t *marked = BSK_NEW(int32_t, cols), count = 0, full_rows = 0;
  if (!marked) return BSK_ERROR_OUT_OF_MEMORY;
  for (int32_t col = 0; col < cols; col++)
    if (global[rows + col]) marked[count++] = col;
  for (int32_t row = 0; row < rows; row++) full_rows += global[row];

  bsk_layout_builder builder;
  bsk_status status = bsk_check_block_count(
      (int64_t)patterns * ((int64_t)full_rows * cols + (int64_t)(rows - full_rows) * count));
  if (status == BSK_OK) status = bsk_builder_start(&builder, grid);
  for (int32_t row = 0; status == BSK_OK && row < patterns * rows; row++) {
    const bool full = global[row % rows];
    for (int32_t i = 0; i < (full ? cols : count); i++)
      bsk_builder_add(&builder, row, full ? i : marked[i]);
  }
  free(marked);
  return status == BSK_OK ? bsk_builder_finish(&builder, layout) : status;
}

bsk_status bsk_layout_global(bsk_block_grid grid, const int64_t *tokens, int64_t count,
                             bsk_layout **layout) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_grid_check(grid));
  BSK_TRY(check_list("tokens", tokens, count));
  for (int64_t i = 0; i < count; i++)
    if (tokens[i] < 0 || tokens[i] >= bsk_min(grid.rows, grid.cols))
      return BSK_INVALID("tokens[%" PRId64 "] is %" PRId64 "; it must be a row and a column of the "
                         "grid, which is %" PRId64 " x %" PRId64,
                         i, tokens[i], grid.rows, grid.cols);
  const int64_t block_rows = bsk_grid_block_rows(grid);
  bool *global = BSK_NEW(bool, block_rows + bsk_ceil_div(grid.cols, grid.block));
  if (!global) return BSK_ERROR_OUT_OF_MEMORY;
  for (int64_t i = 0; i < count; i++)
    global[tokens[i] / bsk_block_height(grid)] = global[block_rows + tokens[i] / grid.block] = true;
  const bsk_status status = build_cross(grid, global, layout);
  free(global);
  return status;
}
