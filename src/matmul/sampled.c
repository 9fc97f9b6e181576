// The sampled kernel's work items: each rectangle of the output in which something is stored.
#include <math.h>

#include "core/arithmetic.h"
#include "matmul/tables.h"

enum {
  FEWEST_ROWS = 256,
  STARTING_COST = 40000 // of a work item, as the elements that could be stored in that time
};

static double time_with_bands(const bsk_matmul_tables *tables, int32_t height) {
  const bsk_matmul_problem *problem = tables->problem;
  const double density = bsk_layout_density(problem->out.layout);
  if (density == 0) return 0;
  const double items = bsk_tile_count(problem, height, BSK_SAMPLED_COLS) / density;
  const double elements = density * (double)bsk_min(height, problem->m) * BSK_SAMPLED_COLS;
  return ceil(round(items) / tables->facts->sm_count) * (STARTING_COST + elements);
}

// Tall bands reuse their part of B most, but all SMs should finish together.
static int32_t band_height(const bsk_matmul_tables *tables) {
  int32_t best = BSK_SAMPLED_ROWS;
  for (int32_t height = best - FEWEST_ROWS; height > 0; height -= FEWEST_ROWS)
    if (time_with_bands(tables, height) < time_with_bands(tables, best)) best = height;
  return best;
}

// `listed` holds for each column of work items one more than the number of its latest work item.
static void list_band(bsk_matmul_tables *tables, bsk_work_item item, int32_t *listed) {
  const bsk_view *out = &tables->out;
  const int32_t *starts = bsk_view_starts(out, item.batch, item.head);
  const int32_t width = tables->tiling.cols, earlier = tables->work.count;
  for (int32_t entry = starts[item.row / out->block];
       entry < starts[(item.row + item.count) / out->block]; entry++) {
    const int64_t first = (int64_t)out->columns[entry] * out->block;
    for (int32_t column = first / width; column <= (first + out->block - 1) / width; column++) {
      if (listed[column] > earlier) continue;
      item.col = column * width;
      bsk_list_append(&tables->work, &(bsk_costed_item){item, 1}, 1);
      listed[column] = tables->work.count;
    }
  }
}

bsk_status bsk_list_sampled_tiles(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const bsk_layout *layout = tables->out_index.layout;
  const int64_t height = band_height(tables), rows = bsk_round_up(problem->m, layout->grid.block);
  int32_t *listed =
      BSK_NEW(int32_t, bsk_round_up(problem->n, layout->grid.block) / tables->tiling.cols + 1);
  if (!listed) return BSK_ERROR_OUT_OF_MEMORY;
  for (int32_t pattern = 0; pattern < layout->patterns; pattern++)
    for (int64_t row = 0; row < rows; row += height)
      list_band(tables,
                (bsk_work_item){.batch = pattern / problem->pattern_heads,
                                .head = pattern % problem->pattern_heads,
                                .row = row,
                                .count = bsk_min(height, rows - row),
                                .parts = 1},
                listed);
  free(listed);
  return tables->work.status;
}
