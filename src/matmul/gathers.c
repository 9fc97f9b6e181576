// The direct kernel's tiles for a sparse output.
//
// Rows of units are put into groups of 128 rows, and a group's tiles cover the columns that any of
// its rows stores. With blocks below 128 that computes some absent blocks too and drops them, which
// costs less than the loads that narrower tiles would need.
#include <string.h>

#include "core/arithmetic.h"
#include "matmul/tables.h"

enum {
  MAX_GROUP = BSK_DIRECT_ROWS / BSK_PATCH,
  MAX_ACROSS = BSK_DIRECT_COLS / BSK_PATCH,
  CANDIDATES = 48, // rows among which a group looks for its next one
  BAND = 16        // groups that go through the columns together, to share them in L2
};

typedef struct group {
  int32_t rows[MAX_GROUP]; // in units; -1 for none
  int32_t first_word, tiles;
} group;

typedef struct gatherer {
  bsk_matmul_tables *tables;
  int32_t unit, per_block, down, across; // units along a block, and along a tile
  const int32_t *starts;                 // of the present pattern
  int32_t *order;                        // its rows of units that store something
  int32_t *marks, mark;                  // per block column: the last group that had it
} gatherer;

static const int32_t *entries_of(const gatherer *from, int32_t row) {
  return from->starts + row / from->per_block;
}

static int32_t new_columns(const gatherer *from, int32_t row) {
  int32_t count = 0;
  for (int32_t i = entries_of(from, row)[0]; i < entries_of(from, row)[1]; i++)
    count += from->marks[from->tables->out.columns[i]] != from->mark;
  return count;
}

// Takes the first of `order`'s rows, then each time the one that adds the fewest columns.
static void choose_rows(gatherer *from, int32_t *order, int32_t count, group *chosen) {
  from->mark++;
  for (int32_t i = 0; i < from->down; i++) {
    chosen->rows[i] = -1;
    if (i >= count) continue;
    int32_t best = i, fewest = i ? new_columns(from, order[i]) : 0;
    for (int32_t other = i + 1; fewest > 0 && other < bsk_min(count, i + CANDIDATES); other++) {
      const int32_t added = new_columns(from, order[other]);
      if (added < fewest) best = other, fewest = added;
    }
    const int32_t row = chosen->rows[i] = order[best];
    memmove(order + i + 1, order + i, (best - i) * sizeof *order);
    for (int32_t entry = entries_of(from, row)[0]; entry < entries_of(from, row)[1]; entry++)
      from->marks[from->tables->out.columns[entry]] = from->mark;
  }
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

// A group's tiles go in twos, because neighbouring thread blocks share their reads of the same
// rows.
static void list_band(const gatherer *from, const group *groups, int count, bsk_piece piece) {
  bsk_matmul_tables *tables = from->tables;
  const int32_t words = from->down + from->across + from->down * from->across;
  bsk_costed_piece costed = {piece, bsk_tile_cost(tables, (double)tables->problem->k)};
  int32_t most = 0;
  for (int i = 0; i < count; i++) most = bsk_max(most, groups[i].tiles);
  for (int32_t pair = 0; pair < most; pair += 2)
    for (const group *rows = groups; rows < groups + count; rows++)
      for (int32_t tile = pair; tile < bsk_min(pair + 2, rows->tiles); tile++) {
        costed.piece.row = rows->first_word + tile * words;
        bsk_list_append(&tables->pieces, &costed, 1);
      }
}

static void list_pattern(gatherer *from, bsk_piece piece) {
  const bsk_matmul_tables *tables = from->tables;
  from->starts = bsk_view_starts(&tables->out, piece.batch, piece.head);
  int32_t count = 0;
  for (int32_t row = 0; row < tables->out_index.layout->block_rows * from->per_block; row++)
    if (entries_of(from, row)[0] < entries_of(from, row)[1]) from->order[count++] = row;

  for (int32_t done = 0; done < count && tables->words.status == BSK_OK;) {
    group band[BAND] = {0};
    int groups = 0;
    for (; groups < BAND && done < count; groups++, done += from->down) {
      choose_rows(from, from->order + done, count - done, &band[groups]);
      write_tiles(from, &band[groups]);
    }
    if (tables->words.status == BSK_OK) list_band(from, band, groups, piece);
  }
}

bsk_status bsk_list_gathers(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const bsk_layout *layout = tables->out_index.layout;
  const int32_t unit = bsk_gather_unit(layout->grid.block), per_block = layout->grid.block / unit;
  gatherer from = {.tables = tables,
                   .unit = unit,
                   .per_block = per_block,
                   .down = BSK_DIRECT_ROWS / unit,
                   .across = BSK_DIRECT_COLS / unit,
                   .order = BSK_NEW(int32_t, layout->block_rows *per_block),
                   .marks = BSK_NEW(int32_t, layout->block_cols)};
  const bool allocated = from.order && from.marks;
  for (int32_t pattern = 0; allocated && pattern < layout->patterns; pattern++)
    list_pattern(&from, (bsk_piece){.batch = pattern / problem->pattern_heads,
                                    .head = pattern % problem->pattern_heads,
                                    .parts = 1});
  free(from.order);
  free(from.marks);
  BSK_TRY(allocated ? tables->words.status : BSK_ERROR_OUT_OF_MEMORY);
  return tables->pieces.status;
}
