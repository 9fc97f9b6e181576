// Work items for tiles larger than a block: each tile of a sparse output in which something is
// stored.
#include <math.h>

#include "core/arithmetic.h"
#include "matmul/tables.h"

enum {
  FEWEST_ROWS = 256,
  STARTING_COST = 40000 // of a tile, as the elements that could be stored in that time
};

// Tall tiles reuse their part of B most, but all SMs should finish together.
void bsk_settle_sampled_tile(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const double density = bsk_stored_share(problem->out.layout);
  const int32_t width = tables->shape->cols;
  int32_t best = tables->shape->rows;
  double least_time = INFINITY;
  for (int32_t height = best; height > 0 && density > 0; height -= FEWEST_ROWS) {
    const double tiles = round(bsk_tile_count(problem, height, width) / density);
    const double elements = density * (double)bsk_min(height, problem->m) * width;
    const double time = ceil(tiles / tables->facts->sm_count) * (STARTING_COST + elements);
    if (time < least_time) best = height, least_time = time;
  }
  tables->tile.rows = best;
}

// `listed` holds for each column of tiles one more than the number of its latest item.
static void list_row_of_tiles(bsk_matmul_tables *tables, bsk_work_item item, int32_t *listed) {
  const bsk_view *out = &tables->out;
  const int32_t *starts = bsk_view_starts(out, item.batch, item.head);
  const int32_t width = tables->tile.cols, earlier = tables->work.count;
  const int64_t top = (int64_t)item.tile_row * tables->tile.rows;
  const int32_t first_row = top / out->block_height;
  const int32_t end_row = bsk_min(bsk_ceil_div(top + tables->tile.rows, out->block_height),
                                  tables->out_index.layout->block_rows);
  for (int32_t entry = starts[first_row]; entry < starts[end_row]; entry++) {
    const int64_t left = (int64_t)out->columns[entry] * out->block_width;
    for (item.tile_col = left / width; (int64_t)item.tile_col * width < left + out->block_width;
         item.tile_col++) {
      if (listed[item.tile_col] > earlier) continue;
      bsk_list_append(&tables->work, &(bsk_costed_item){item, 1}, 1);
      listed[item.tile_col] = tables->work.count;
    }
  }
}

bsk_status bsk_list_covering_tiles(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const int64_t rows = bsk_round_up(problem->m, problem->block),
                cols = bsk_round_up(problem->n, problem->block);
  int32_t *listed = BSK_NEW(int32_t, bsk_ceil_div(cols, tables->tile.cols));
  if (!listed) return BSK_ERROR_OUT_OF_MEMORY;
  for (int32_t pattern = 0; pattern < problem->out.layout->patterns; pattern++) {
    bsk_work_item item = bsk_item_in_pattern(problem, pattern);
    for (item.block = -1; item.tile_row < bsk_ceil_div(rows, tables->tile.rows); item.tile_row++)
      list_row_of_tiles(tables, item, listed);
  }
  free(listed);
  return tables->work.status;
}
