// The direct kernel's tiles for a sparse output.
//
// A tile is gathered from 128 rows and 256 columns of whole blocks. With blocks below 128 that
// computes some absent blocks too and drops them, which costs less than the loads that narrower
// tiles would need. Tiles are listed in twos, because CTAs 2i and 2i + 1 share the loads that they
// have in common, and they do so only while they keep in step.
#include <string.h>

#include "core/arithmetic.h"
#include "matmul/cost.h"
#include "matmul/sliding_window.h"
#include "matmul/tables.h"

typedef struct gatherer {
  bsk_matmul_tables *tables;
  int32_t block, unit;
  int32_t down;                // a tile's block rows
  int32_t *rows;               // the present pattern's block rows that store something
  bsk_sliding_window *windows; // those that go through the columns together
  bsk_costed_item costed;      // for a whole tile of the pattern

  // Tiles that are not listed yet, as indices of their records.
  int32_t single;  // one of no pair, or -1
  bsk_list narrow; // they go last, where they even out the finish
} gatherer;

// Of the rectangle's rows, a tile takes 128 from `top` on.
static int32_t write_tile(const gatherer *from, const bsk_sliding_window *window,
                          const bsk_rectangle *rectangle, int32_t top) {
  const int32_t unit = from->unit, shift = bsk_log2(from->block / unit), inside = (1 << shift) - 1;
  const int32_t down = bsk_min(rectangle->height << shift, BSK_SDDMM_ROWS / unit);
  bsk_sddmm_tile tile;
  memset(&tile, -1, sizeof tile);
  for (int32_t y = 0; y < down; y++)
    tile.rows[y] =
        window->rows[rectangle->rows[y >> shift]] * from->block + top + (y & inside) * unit;
  uint64_t places = rectangle->places;
  for (int32_t x = 0; places; x++) {
    const int place = bsk_lowest_bit64(places);
    tile.cols[x] = window->column_at[place] * from->block + (x & inside) * unit;
    for (int32_t y = 0; y < down; y++)
      if (rectangle->covered[y >> shift] >> place & 1)
        tile.blocks[y][x] = bsk_packed_block(&from->tables->out_index,
                                             window->entries[rectangle->rows[y >> shift]][place]);
    if ((x & inside) == inside) places &= places - 1;
  }
  bsk_list_append(&from->tables->sddmm_tiles, &tile, 1);
  return (int32_t)from->tables->sddmm_tiles.count - 1;
}

static void list_tile(gatherer *from, int32_t record, double share) {
  bsk_costed_item costed = from->costed;
  costed.item.gathered = record;
  costed.cost *= (float)share;
  bsk_list_append(&from->tables->work, &costed, 1);
}

static void list_when_two(gatherer *from, int32_t record) {
  if (from->single >= 0) list_tile(from, from->single, 1), list_tile(from, record, 1);
  from->single = from->single < 0 ? record : -1;
}

static bool is_narrow(const gatherer *from, const bsk_rectangle *rectangle) {
  return bsk_has_narrow_tiles(from->tables->problem) &&
         2 * bsk_count_bits64(rectangle->places) * from->block <= BSK_SDDMM_COLS;
}

// False once the window has passed all columns.
static bool list_next_tiles(gatherer *from, bsk_sliding_window *window) {
  bsk_rectangle found[2];
  bsk_slide_window(window);
  const int count = bsk_cover_next(&window->blocks, window->sizes, found);
  if (count == 0) return false;
  const bool is_pair = count == 2 && !is_narrow(from, &found[0]) && !is_narrow(from, &found[1]);
  for (int32_t top = 0; top < from->block; top += BSK_SDDMM_ROWS)
    for (int i = 0; i < 2 && i < count; i++) {
      const int32_t record = write_tile(from, window, &found[i], top);
      if (is_pair)
        list_tile(from, record, 1);
      else if (is_narrow(from, &found[i]))
        bsk_list_append(&from->narrow, &record, 1);
      else
        list_when_two(from, record);
    }
  return true;
}

// Covers `count` rows through windows of `height`, which take turns.
static void list_rows(gatherer *from, const int32_t *rows, int32_t count, int32_t height) {
  const bsk_view *out = &from->tables->out;
  const int32_t *starts = bsk_view_starts(out, from->costed.item.batch, from->costed.item.head);
  for (int32_t first = 0; first < count; first += height)
    bsk_start_window(&from->windows[first / height], starts, out->columns, rows + first,
                     (bsk_cover_sizes){bsk_min(count - first, height), from->down,
                                       BSK_SDDMM_COLS / from->block});
  for (bool more = true; more && from->tables->sddmm_tiles.status == BSK_OK;) {
    more = false;
    for (int32_t first = 0; first < count; first += height)
      more |= list_next_tiles(from, &from->windows[first / height]);
  }
}

// Moves the right half of a tile into a record of its own.
static void halve(gatherer *from, int32_t record) {
  bsk_list *records = &from->tables->sddmm_tiles;
  bsk_sddmm_tile *left = (bsk_sddmm_tile *)records->items + record, right = *left;
  const int32_t half = BSK_SDDMM_COLS / 2 / from->unit;
  for (int32_t x = 0; x < half; x++) {
    right.cols[x] = left->cols[half + x];
    right.cols[half + x] = left->cols[half + x] = -1;
    for (int32_t y = 0; y < BSK_SDDMM_ROWS / from->unit; y++) {
      right.blocks[y][x] = left->blocks[y][half + x];
      right.blocks[y][half + x] = left->blocks[y][half + x] = -1;
    }
  }
  list_tile(from, record, BSK_NARROW_TILE_COST);
  list_tile(from, (int32_t)records->count, BSK_NARROW_TILE_COST);
  bsk_list_append(records, &right, 1);
}

// A last wave ends sooner as narrow tiles, if there is a worker for each of them.
static void halve_last_wave(gatherer *from) {
  bsk_matmul_tables *tables = from->tables;
  const int64_t workers = bsk_concurrent_tiles(tables), count = tables->work.count % workers;
  if (count == 0 || 2 * count + from->narrow.count > workers) return;
  int32_t records[count];
  tables->work.count -= count;
  for (int64_t i = 0; i < count; i++)
    records[i] =
        ((const bsk_costed_item *)tables->work.items)[tables->work.count + i].item.gathered;
  for (int64_t i = 0; i < count; i++) halve(from, records[i]);
}

static void list_pattern(gatherer *from) {
  const bsk_matmul_tables *tables = from->tables;
  const bsk_matmul_problem *problem = tables->problem;
  const int32_t *starts =
      bsk_view_starts(&tables->out, from->costed.item.batch, from->costed.item.head);
  int32_t count = 0;
  for (int32_t row = 0; row < tables->out_index.layout->block_rows; row++)
    if (starts[row] < starts[row + 1]) from->rows[count++] = row;

  const bool regroups = bsk_regroups_rows(problem);
  const int32_t even = bsk_ceil_div(count, bsk_max(bsk_ceil_div(count, BSK_WINDOW_ROWS), 1));
  const int32_t together = regroups ? even : BSK_RASTER_ROWS * from->down;
  for (int32_t first = 0; first < count; first += together)
    list_rows(from, from->rows + first, bsk_min(count - first, together),
              regroups ? even : from->down);

  if (from->single >= 0) list_tile(from, from->single, 1);
  if (bsk_has_narrow_tiles(problem) && problem->out.batch * problem->out.heads == 1 &&
      tables->sddmm_tiles.status == BSK_OK)
    halve_last_wave(from);
  for (int64_t i = 0; i < from->narrow.count; i++)
    list_tile(from, ((const int32_t *)from->narrow.items)[i], BSK_NARROW_TILE_COST);
}

bsk_status bsk_list_sddmm_tiles(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const bsk_layout *layout = tables->out_index.layout;
  gatherer from = {
      .tables = tables,
      .block = layout->grid.block,
      .unit = bsk_sddmm_unit(&tables->out),
      .down = bsk_max(BSK_SDDMM_ROWS / layout->grid.block, 1),
      .rows = BSK_NEW(int32_t, layout->block_rows),
      .windows = BSK_NEW(bsk_sliding_window, bsk_regroups_rows(problem) ? 1 : BSK_RASTER_ROWS),
      .costed.cost = bsk_tile_cost(tables, (double)problem->k),
      .narrow = BSK_LIST(int32_t)};
  const bool allocated = from.rows && from.windows;
  for (int32_t pattern = 0; allocated && pattern < layout->patterns; pattern++) {
    from.costed.item = bsk_item_in_pattern(problem, pattern);
    from.single = -1;
    from.narrow.count = 0;
    list_pattern(&from);
  }
  free(from.rows);
  free(from.windows);
  free(from.narrow.items);
  BSK_TRY(allocated ? tables->sddmm_tiles.status : BSK_ERROR_OUT_OF_MEMORY);
  BSK_TRY(from.narrow.status);
  return tables->work.status;
}
