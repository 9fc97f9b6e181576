// The layout that a move produces: each stored block's image, one axis at a time.
#include "core/arithmetic.h"
#include "layout/algebra.h"
#include "move/mapping.h"

// Elements along one axis.
typedef struct span {
  int64_t first, end;
} span;

// Block rows, block columns, batch entries or heads that a span reaches, each `unit` elements long.
typedef struct image {
  bsk_list reached; // of int32_t
  int64_t unit;
} image;

typedef struct projection {
  bsk_place_map map;
  const bsk_layout *result;
  image batch, heads, rows, cols;
  bsk_list keys;
} projection;

static void reach(image *into, int64_t first, int64_t end) {
  for (int32_t index = first / into->unit; index <= (end - 1) / into->unit; index++) {
    const bsk_list *reached = &into->reached;
    if (reached->count == 0 || ((const int32_t *)reached->items)[reached->count - 1] != index)
      bsk_list_append(&into->reached, &index, 1);
  }
}

static void project(bsk_mapping mapping, span from, int64_t smaller, int64_t factor, image *into) {
  into->reached.count = 0;
  if (mapping == BSK_MAP_REPEAT) {
    for (int64_t copy = 0; copy < factor; copy++)
      reach(into, copy * smaller + from.first, copy * smaller + from.end);
  } else if (mapping == BSK_MAP_INTERLEAVE) {
    reach(into, from.first * factor, from.end * factor);
  } else if (mapping == BSK_MAP_SUM_INTERLEAVED) {
    reach(into, from.first / factor, bsk_ceil_div(from.end, factor));
  } else if (mapping == BSK_MAP_SUM_REPEATS) {
    const int64_t first = from.first % smaller, end = first + from.end - from.first;
    reach(into, first, bsk_min(end, smaller));
    if (end > smaller) reach(into, 0, bsk_min(end - smaller, smaller));
  } else {
    reach(into, from.first, from.end);
  }
}

// Notes every combination of the four images.
static void note_blocks(projection *work) {
  const bsk_list *batch = &work->batch.reached, *heads = &work->heads.reached;
  const bsk_list *rows = &work->rows.reached, *cols = &work->cols.reached;
  for (int64_t i = 0; i < batch->count * heads->count && work->keys.status == BSK_OK; i++) {
    const int32_t pattern =
        ((const int32_t *)batch->items)[i / heads->count] * work->result->grid.heads +
        ((const int32_t *)heads->items)[i % heads->count];
    for (int64_t j = 0; j < rows->count * cols->count && work->keys.status == BSK_OK; j++)
      bsk_note_block(&work->keys,
                     pattern * work->result->block_rows +
                         ((const int32_t *)rows->items)[j / cols->count],
                     ((const int32_t *)cols->items)[j % cols->count]);
  }
}

// A level of 1 that the mapping does not change serves all of the result's.
static span level_span(int64_t index, int64_t extent, int64_t factor, int64_t result_extent) {
  return extent == 1 && factor == 1 ? (span){0, result_extent} : (span){index, index + 1};
}

static void project_columns(projection *work, span heads, span cols) {
  const bsk_place_map *map = &work->map;
  project(map->mapping, heads, map->smaller.head, map->factors.head, &work->heads);
  project(map->mapping, cols, map->smaller.col, map->factors.col, &work->cols);
  note_blocks(work);
}

// Split and merge trade columns for heads, which the other mappings leave apart.
static void project_block(projection *work, span heads, span cols) {
  const int64_t parts = work->map.factors.col, width = work->map.smaller.col;
  if (work->map.mapping == BSK_MAP_MERGE) {
    const int64_t head = heads.first / parts, shift = heads.first % parts * width;
    project_columns(work, (span){head, head + 1}, (span){cols.first + shift, cols.end + shift});
  } else if (work->map.mapping == BSK_MAP_SPLIT) {
    for (int64_t part = cols.first / width; part * width < cols.end; part++) {
      const int64_t head = heads.first * parts + part, shift = part * width;
      project_columns(work, (span){head, head + 1},
                      (span){bsk_max(cols.first - shift, 0), bsk_min(cols.end - shift, width)});
    }
  } else {
    project_columns(work, heads, cols);
  }
}

static span block_span(int64_t index, int64_t side, int64_t extent) {
  return (span){index * side, bsk_min((index + 1) * side, extent)};
}

static void project_layout(projection *work, const bsk_layout *layout) {
  const bsk_block_grid *from = &layout->grid, *to = &work->result->grid;
  const bsk_place_map *map = &work->map;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) {
    const int32_t pattern = row / layout->block_rows;
    const span batch =
        level_span(pattern / from->heads, from->batch, map->factors.batch, to->batch);
    const span heads = level_span(pattern % from->heads, from->heads, map->factors.head, to->heads);
    project(map->mapping, batch, map->smaller.batch, map->factors.batch, &work->batch);
    project(map->mapping, block_span(row % layout->block_rows, from->block, from->rows),
            map->smaller.row, map->factors.row, &work->rows);
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++)
      project_block(work, heads, block_span(layout->columns[i], from->block, from->cols));
  }
}

static bsk_place extents_of(bsk_block_grid grid) {
  return (bsk_place){grid.batch, grid.heads, grid.rows, grid.cols};
}

static double volume(bsk_block_grid grid) {
  return (double)grid.batch * (double)grid.heads * (double)grid.rows * (double)grid.cols;
}

// A move never lowers the share of the elements that are stored.
static int64_t least_moved_blocks(const bsk_layout *layout, bsk_block_grid grid) {
  const bsk_block_grid *from = &layout->grid;
  double elements = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) {
    const span rows = block_span(row % layout->block_rows, from->block, from->rows);
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++) {
      const span cols = block_span(layout->columns[i], from->block, from->cols);
      elements += (double)((rows.end - rows.first) * (cols.end - cols.first));
    }
  }
  if (elements == 0) return 0;
  return (int64_t)(elements / volume(*from) * volume(grid) / (grid.block * grid.block));
}

bsk_status bsk_layout_moved(const bsk_layout *layout, bsk_mapping mapping, bsk_block_grid grid,
                            bsk_layout **result) {
  BSK_REQUIRE(layout);
  BSK_REQUIRE(result);
  BSK_TRY(bsk_require_static("layout", layout));
  BSK_TRY(bsk_grid_check(grid));
  BSK_TRY(bsk_require_square("layout", layout->grid));
  BSK_TRY(bsk_require_square("grid", grid));
  const image level = {BSK_LIST(int32_t), 1}, side = {BSK_LIST(int32_t), grid.block};
  projection work = {
      .batch = level, .heads = level, .rows = side, .cols = side, .keys = BSK_LIST(int64_t)};
  BSK_TRY(bsk_relate_extents(mapping, extents_of(layout->grid), extents_of(grid), &work.map));
  BSK_TRY(bsk_check_block_count(least_moved_blocks(layout, grid)));
  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  work.result = builder.layout;
  if (bsk_stacked_rows(work.result) && grid.cols) project_layout(&work, layout);

  image *images[] = {&work.batch, &work.heads, &work.rows, &work.cols};
  for (size_t i = 0; i < BSK_COUNT_OF(images); i++) {
    if (images[i]->reached.status != BSK_OK) work.keys.status = images[i]->reached.status;
    free(images[i]->reached.items);
  }
  bsk_builder_add_noted(&builder, &work.keys);
  free(work.keys.items);
  return bsk_builder_finish(&builder, result);
}
