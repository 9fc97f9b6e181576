// The direct kernel's tiles for a sparse output.
//
// Rows of units are put into groups of 128 rows, and a group's tiles cover the columns that any of
// its rows stores. With blocks below 128 that computes some absent blocks too and drops them, which
// costs less than the loads that narrower tiles would need.
#include <string.h>

#include "core/arithmetic.h"
#include "matmul/matching.h"
#include "matmul/tables.h"

enum {
  MAX_GROUP = BSK_DIRECT_ROWS / BSK_PATCH,
  MAX_ACROSS = BSK_DIRECT_COLS / BSK_PATCH,
  BAND = 16 // groups that go through the columns together, to share them in L2
};

typedef struct group {
  int32_t rows[MAX_GROUP]; // in units; -1 for none
  int32_t first_word, tiles;
} group;

typedef struct gatherer {
  bsk_matmul_tables *tables;
  int32_t unit, per_block, down, across; // units along a block, and along a tile
  const int32_t *starts;                 // of the present pattern
  int32_t *order;                        // its block rows that store something
  bsk_matcher matcher;
} gatherer;

static const int32_t *entries_of(const gatherer *from, int32_t row) {
  return from->starts + row / from->per_block;
}

// Merges the rows' columns, and writes a record for each tile's worth of them.
static void write_tiles(gatherer *from, group *rows) {
  bsk_matmul_tables *tables = from->tables;
  const bsk_view *out = &tables->out;
  const int32_t down = from->down, across = from->across, words = down + across + down * across;
  int32_t next[MAX_GROUP] = {0}, end[MAX_GROUP] = {0};
  int32_t record[MAX_GROUP + MAX_ACROSS + MAX_GROUP * MAX_ACROSS];
  for (int32_t y = 0; y < down; y++) {
    record[y] = rows->rows[y] < 0 ? -1 : rows->rows[y] * from->unit;
    if (rows->rows[y] < 0) continue;
    next[y] = entries_of(from, rows->rows[y])[0];
    end[y] = entries_of(from, rows->rows[y])[1];
  }

  rows->first_word = tables->words.count;
  for (rows->tiles = 0;; rows->tiles++) {
    memset(record + down, -1, (words - down) * sizeof *record);
    int32_t x = 0;
    for (; x < across; x += from->per_block) {
      int32_t column = INT32_MAX;
      for (int32_t y = 0; y < down; y++)
        if (next[y] < end[y]) column = bsk_min(column, out->columns[next[y]]);
      if (column == INT32_MAX) break;
      for (int32_t i = 0; i < from->per_block; i++)
        record[down + x + i] = column * out->block + i * from->unit;
      for (int32_t y = 0; y < down; y++) {
        if (next[y] == end[y] || out->columns[next[y]] != column) continue;
        const int32_t block = bsk_packed_block(&tables->out_index, next[y]++);
        for (int32_t i = 0; i < from->per_block; i++)
          record[down + across + y * across + x + i] = block;
      }
    }
    if (x == 0) return;
    bsk_list_append(&tables->words, record, words);
  }
}

// A group's tiles go in twos, because neighbouring CTAs share their reads of the same
// rows.
static void list_band(const gatherer *from, const group *groups, int count, bsk_work_item item) {
  bsk_matmul_tables *tables = from->tables;
  const int32_t words = from->down + from->across + from->down * from->across;
  bsk_costed_item costed = {item, bsk_tile_cost(tables, (double)tables->problem->k)};
  int32_t most = 0;
  for (int i = 0; i < count; i++) most = bsk_max(most, groups[i].tiles);
  for (int32_t pair = 0; pair < most; pair += 2)
    for (const group *rows = groups; rows < groups + count; rows++)
      for (int32_t tile = pair; tile < bsk_min(pair + 2, rows->tiles); tile++) {
        costed.item.row = rows->first_word + tile * words;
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
  for (int32_t done = 0; done < unit_rows && tables->words.status == BSK_OK;) {
    group band[BAND] = {0};
    int groups = 0;
    for (; groups < BAND && done < unit_rows; groups++) {
      for (int32_t y = 0; y < from->down; y++, done++)
        band[groups].rows[y] =
            done < unit_rows ? from->order[done / per_block] * per_block + done % per_block : -1;
      write_tiles(from, &band[groups]);
    }
    if (tables->words.status == BSK_OK) list_band(from, band, groups, item);
  }
}

bsk_status bsk_list_sddmm_tiles(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const bsk_layout *layout = tables->out_index.layout;
  const int32_t unit = bsk_sddmm_unit(layout->grid.block), per_block = layout->grid.block / unit;
  gatherer from = {.tables = tables,
                   .unit = unit,
                   .per_block = per_block,
                   .down = BSK_DIRECT_ROWS / unit,
                   .across = BSK_DIRECT_COLS / unit,
                   .order = BSK_NEW(int32_t, layout->block_rows),
                   .matcher = bsk_matcher_for(layout)};
  const bool allocated = from.order && from.matcher.marks;
  for (int32_t pattern = 0; allocated && pattern < layout->patterns; pattern++)
    list_pattern(&from, (bsk_work_item){.batch = pattern / problem->pattern_heads,
                                        .head = pattern % problem->pattern_heads,
                                        .parts = 1});
  free(from.order);
  free(from.matcher.marks);
  BSK_TRY(allocated ? tables->words.status : BSK_ERROR_OUT_OF_MEMORY);
  return tables->work.status;
}
