// The direct kernel's tiles for a sparse output.
//
// Rows of units are put into groups of 128 rows, and a group's tiles cover the columns that any of
// its rows stores. With blocks below 128 that computes some absent blocks too and drops them, which
// costs less than the loads that narrower tiles would need.
#include <string.h>

#include "core/arithmetic.h"
#include "host_device/row_merge.h"
#include "matmul/matching.h"
#include "matmul/tables.h"

typedef struct group {
  int32_t rows[BSK_SDDMM_ROWS / BSK_PATCH]; // in units; -1 for none
  int32_t first_tile, tiles;
} group;

typedef struct gatherer {
  bsk_matmul_tables *tables;
  int32_t unit, per_block, down, across; // units along a block, and along a tile
  const int32_t *starts;                 // of the present pattern
  int32_t *order;                        // its block rows that store something
  bsk_matcher matcher;
} gatherer;

// Puts the merge's block column into a tile, from unit `x` on.
static void place_column(const gatherer *from, const bsk_row_merge *merge, int32_t x,
                         bsk_sddmm_tile *tile) {
  for (int32_t i = 0; i < from->per_block; i++) {
    tile->cols[x + i] = (merge->column * from->per_block + i) * from->unit;
    for (int32_t y = 0; y < from->down; y++) {
      const int32_t entry = bsk_merged_entry(merge, y);
      if (entry >= 0) tile->blocks[y][x + i] = bsk_packed_block(&from->tables->out_index, entry);
    }
  }
}

// Merges the rows' columns, and writes a tile for each tile's worth of them.
static void write_tiles(const gatherer *from, group *rows) {
  bsk_list *tiles = &from->tables->sddmm_tiles;
  bsk_row_merge merge = {0};
  bsk_sddmm_tile empty;
  memset(&empty, -1, sizeof empty);
  for (int32_t y = 0; y < from->down && rows->rows[y] >= 0; y++) {
    const int32_t *start = from->starts + rows->rows[y] / from->per_block;
    bsk_merge_add(&merge, from->tables->out.columns, (bsk_entry_range){start[0], start[1]});
    empty.rows[y] = rows->rows[y] * from->unit;
  }
  rows->first_tile = tiles->count;
  for (bool more = bsk_merge_next(&merge); more; rows->tiles++) {
    bsk_sddmm_tile tile = empty;
    for (int32_t x = 0; more && x < from->across;
         x += from->per_block, more = bsk_merge_next(&merge))
      place_column(from, &merge, x, &tile);
    bsk_list_append(tiles, &tile, 1);
  }
}

// A group's tiles go in twos, because neighbouring CTAs share their reads of the same rows.
static void list_groups(bsk_matmul_tables *tables, const group *groups, int count,
                        bsk_work_item item) {
  bsk_costed_item costed = {item, bsk_tile_cost(tables, (double)tables->problem->k)};
  int32_t most = 0;
  for (int i = 0; i < count; i++) most = bsk_max(most, groups[i].tiles);
  for (int32_t pair = 0; pair < most; pair += 2)
    for (const group *rows = groups; rows < groups + count; rows++)
      for (int32_t tile = pair; tile < bsk_min(pair + 2, rows->tiles); tile++) {
        costed.item.gathered = rows->first_tile + tile;
        bsk_list_append(&tables->work, &costed, 1);
      }
}

static void list_pattern(gatherer *from, bsk_work_item item) {
  const bsk_matmul_tables *tables = from->tables;
  from->starts = bsk_view_starts(&tables->out, item.batch, item.head);
  int32_t count = 0;
  for (int32_t row = 0; row < tables->out_index.layout->block_rows; row++)
    if (from->starts[row] < from->starts[row + 1]) from->order[count++] = row;
  if (from->per_block == 1)
    bsk_match_rows(&from->matcher, from->starts, from->order, count, from->down);

  const int32_t per_block = from->per_block, unit_rows = count * per_block;
  for (int32_t done = 0; done < unit_rows && tables->sddmm_tiles.status == BSK_OK;) {
    group together[BSK_RASTER_ROWS] = {0};
    int groups = 0;
    for (; groups < BSK_RASTER_ROWS && done < unit_rows; groups++) {
      for (int32_t y = 0; y < from->down; y++, done++)
        together[groups].rows[y] =
            done < unit_rows ? from->order[done / per_block] * per_block + done % per_block : -1;
      write_tiles(from, &together[groups]);
    }
    if (tables->sddmm_tiles.status == BSK_OK) list_groups(from->tables, together, groups, item);
  }
}

bsk_status bsk_list_sddmm_tiles(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const bsk_layout *layout = tables->out_index.layout;
  const int32_t unit = bsk_sddmm_unit(&tables->out), per_block = layout->grid.block / unit;
  gatherer from = {.tables = tables,
                   .unit = unit,
                   .per_block = per_block,
                   .down = BSK_SDDMM_ROWS / unit,
                   .across = BSK_SDDMM_COLS / unit,
                   .order = BSK_NEW(int32_t, layout->block_rows),
                   .matcher = bsk_matcher_for(layout)};
  const bool allocated = from.order && from.matcher.marks;
  for (int32_t pattern = 0; allocated && pattern < layout->patterns; pattern++)
    list_pattern(&from, bsk_item_in_pattern(problem, pattern));
  free(from.order);
  free(from.matcher.marks);
  BSK_TRY(allocated ? tables->sddmm_tiles.status : BSK_ERROR_OUT_OF_MEMORY);
  return tables->work.status;
}
