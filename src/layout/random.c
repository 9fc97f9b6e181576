// Layouts with the same number of blocks in every row: random, and full.
#include <math.h>
#include <stdbool.h>

#include "core/arithmetic.h"
#include "layout/layout.h"

// SplitMix64. Seeds are promised to give the same layouts for ever, so it must not change.
static uint64_t next_random(uint64_t *state) {
  uint64_t z = *state += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

static int rising(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

// Floyd's sampling, whose time follows `count` and not `cols`. `taken` is left all false.
static void choose_columns(uint64_t *state, int32_t cols, int32_t count, bool *taken,
                           int32_t *chosen) {
  for (int32_t i = 0; i < count; i++) {
    const int32_t last = cols - count + i, col = next_random(state) % (last + 1u);
    chosen[i] = taken[col] ? last : col;
    taken[chosen[i]] = true;
  }
  for (int32_t i = 0; i < count; i++) taken[chosen[i]] = false;
  qsort(chosen, count, sizeof *chosen, rising);
}

bsk_status bsk_layout_random(bsk_block_grid grid, double density, uint64_t seed,
                             bsk_layout **layout) {
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_grid_check(grid));
  if (!(density >= 0 && density <= 1))
    return BSK_INVALID("density is %g; it must lie between 0 and 1", density);
  const int64_t rows = grid.batch * grid.heads * bsk_grid_block_rows(grid);
  const int32_t cols = bsk_ceil_div(grid.cols, grid.block), count = lround(density * cols);
  BSK_TRY(bsk_check_block_count(rows * count));

  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  bool *taken = BSK_NEW(bool, cols);
  int32_t *chosen = BSK_NEW(int32_t, count);
  if (!taken || !chosen) builder.columns.status = BSK_ERROR_OUT_OF_MEMORY;
  for (int32_t row = 0; bsk_builder_needs_row(&builder, row); row++) {
    if (row == 0 || count < cols) choose_columns(&seed, cols, count, taken, chosen);
    for (int32_t i = 0; i < count; i++) bsk_builder_add(&builder, row, chosen[i]);
  }
  free(taken);
  free(chosen);
  return bsk_builder_finish(&builder, layout);
}

bsk_status bsk_layout_full(bsk_block_grid grid, bsk_layout **layout) {
  return bsk_layout_random(grid, 1, 0, layout);
}
