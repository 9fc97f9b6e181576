#include "model/matmul_tile.h"

#include <string.h>

#include "core/arithmetic.h"
#include "core/element.h"
#include "matmul/cpu.h"

// What lies beyond the matrices reaches no output, so these hold only the part inside.
static struct {
  double a[MOST_TILE_ROWS][MOST_DEPTH], b[MOST_DEPTH][MOST_TILE_COLS];
  bool dropped[MOST_TILE_ROWS][MOST_DEPTH]; // by compression
  bool has_row[MOST_TILE_ROWS];
  int cols;
} stage;

static double acc[MOST_TILE_ROWS][MOST_TILE_COLS];

void model_start_tile(const model_tile *tile) {
  model_require(tile->rows <= MOST_TILE_ROWS && tile->cols <= MOST_TILE_COLS,
                "a tile is too large");
  for (int y = 0; y < tile->rows; y++) memset(acc[y], 0, tile->cols * sizeof **acc);
  memset(stage.has_row, 0, sizeof stage.has_row);
  stage.cols = 0;
}

static const bsk_view *view_of(const model_tile *tile, model_load load) {
  return load.input == INPUT_A ? &tile->product->a : &tile->product->b;
}

// NULL stands for zero.
static void put(const model_tile *tile, model_load load, int y, int i, const void *element) {
  float value = element ? (float)bsk_load_element(view_of(tile, load)->type, element, 0) : 0;
  if (tile->product->precision == BSK_PRECISION_TF32) value = bsk_cut_to_tf32(value);
  y += load.first;
  if (load.input == INPUT_A) {
    stage.a[y][i] = value;
    stage.dropped[y][i] = false;
    stage.has_row[y] = true;
  } else {
    stage.b[i][y] = value;
    stage.cols = bsk_max(stage.cols, y + 1);
  }
}

static int rows_inside(const model_tile *tile, model_load load) {
  return bsk_min(load.count, view_of(tile, load)->rows - load.row);
}

static void copy_from_brick(const model_tile *tile, model_load load, int y, int i) {
  const bsk_view *a = &tile->product->a;
  const bsk_brick brick = bsk_brick_of(a->type);
  const int row = load.row + y, k = load.k + i;
  const uint8_t *bytes =
      (const uint8_t *)tile->product->a_data +
      bsk_view_matrix(a, tile->at.batch, tile->at.head) * brick.size +
      bsk_brick_offset(brick,
                       bsk_view_offset(a, load.block, row & -BSK_BRICK_ROWS, k & -brick.cols));
  const int kept = bsk_locate_kept(a->type, bytes, row, k);
  put(tile, load, y, i, kept < 0 ? NULL : bytes + kept * brick.size);
  stage.dropped[load.first + y][i] = kept < 0;
}

void model_copy(const model_tile *tile, model_load load) {
  const bsk_view *view = view_of(tile, load);
  const char *data = load.input == INPUT_A ? tile->product->a_data : tile->product->b_data;
  const int64_t matrix = bsk_view_matrix(view, tile->at.batch, tile->at.head);
  const int size = bsk_input_bytes(view->type);
  for (int y = 0; y < rows_inside(tile, load); y++)
    for (int i = 0; i < load.depth; i++)
      if (load.k + i >= view->cols)
        put(tile, load, y, i, NULL);
      else if (bsk_view_is_compressed(view))
        copy_from_brick(tile, load, y, i);
      else
        put(tile, load, y, i,
            data + (matrix + bsk_view_offset(view, load.block, load.row + y, load.k + i)) * size);
}

void model_load_box(const model_tile *tile, model_load load, const bsk_corner *corner) {
  const bsk_view *view = view_of(tile, load);
  const bsk_tensor_map *map = load.input == INPUT_A ? &tile->maps->a : &tile->maps->b;
  const bool k_major =
      load.input == INPUT_A ? tile->product->a_is_k_major : tile->product->b_is_k_major;
  const int rows = rows_inside(tile, load), width = bsk_min(load.count, BSK_TMA_BOX);
  if (rows <= 0) return;
  const bsk_corner at =
      corner ? *corner
             : bsk_corner_in(view, k_major, tile->at.batch, tile->at.head, load.block,
                             bsk_row_in_block(view, load.row), bsk_col_in_block(view, load.k));
  model_check_box(map, bsk_input_bytes(view->type),
                  k_major ? load.count : load.count / width * load.depth,
                  k_major ? load.depth : width);
  for (int y = 0; y < rows; y++)
    for (int i = 0; i < load.depth; i++)
      put(tile, load, y, i,
          k_major ? model_box_element(map, at, y, i)
                  : model_box_element(map, at, y / width * load.depth + i, y % width));
}

void model_multiply(int first, int count, int depth) {
  const int cols = stage.cols;
  for (int y = first; y < first + count; y++)
    for (int i = 0; stage.has_row[y] && i < depth; i++) {
      const double a = stage.a[y][i];
      if (stage.dropped[y][i]) continue;
      for (int x = 0; x < cols; x++) acc[y][x] += a * stage.b[i][x];
    }
}

bool model_join_parts(const model_tile *tile) {
  const bsk_split *split = &tile->product->split;
  const bsk_work_item *item = tile->at.item;
  if (!bsk_is_split(split, item)) return split->phase != BSK_SPLIT_ADD;
  const bsk_type type = tile->product->a.type == BSK_I8 ? BSK_I32 : BSK_F32;
  const int64_t slot = tile->at.slab * split->slots + item->slot, area = tile->rows * tile->cols;
  float *parts = (float *)split->partials + slot * area;
  model_check_memory("the workspace", parts, item->parts * area * sizeof *parts);
  for (int i = 0; split->phase != BSK_SPLIT_ADD && i < area; i++)
    bsk_store_element(type, parts, item->part * area + i, acc[i / tile->cols][i % tile->cols]);
  if (split->phase == BSK_SPLIT_STORE) return false;
  if (split->phase == BSK_SPLIT_LAST_ADDS &&
      ++split->arrivals[slot * BSK_SPLIT_WARPS] != item->parts)
    return false;
  for (int i = 0; i < area; i++) {
    double *sum = &acc[i / tile->cols][i % tile->cols];
    *sum = 0;
    for (int part = 0; part < item->parts; part++)
      *sum += bsk_load_element(type, parts, part * area + i);
  }
  return true;
}

// Where TMA would find an element of the rectangle, or NULL.
static const void *address_by_map(const model_tile *tile, const bsk_tensor_map *map,
                                  model_store store, int y, int x) {
  const bsk_view *out = &tile->product->out;
  const bool row_major = tile->product->out_is_row_major;
  const bsk_box box = bsk_result_box((bsk_box){store.rows, store.cols}, tile->maps->store_path);
  const int in_y = y % box.rows, in_x = x % box.cols;
  const bsk_corner corner = bsk_corner_in(out, row_major, tile->at.batch, tile->at.head,
                                          store.block, bsk_row_in_block(out, store.row + y - in_y),
                                          bsk_col_in_block(out, store.col + x - in_x));
  model_check_box(map, bsk_type_size(out->type), row_major ? box.rows : box.cols,
                  row_major ? box.cols : box.rows);
  return model_box_element(map, corner, row_major ? in_y : in_x, row_major ? in_x : in_y);
}

// Of the arrays that are laid out like the output. `at` is -1 for an element beyond them.
static void check_maps(const model_tile *tile, model_store store, int y, int x, int64_t at) {
  const bsk_epilogue *epilogue = &tile->product->epilogue;
  const char *operand = epilogue->beta != 0 ? epilogue->out : epilogue->saved_input;
  const char *const arrays[] = {epilogue->out, epilogue->pre_activation, operand};
  const bsk_tensor_map *const maps[] = {&tile->maps->out, &tile->maps->pre_activation,
                                        &tile->maps->operand};
  model_require(!epilogue->saved_input || (epilogue->beta == 0 && !epilogue->pre_activation),
                "the staging cannot take this gradient");
  for (size_t i = 0; i < BSK_COUNT_OF(arrays); i++)
    model_require(!arrays[i] ||
                      address_by_map(tile, maps[i], store, y, x) ==
                          (at < 0 ? NULL : arrays[i] + at * bsk_type_size(tile->product->out.type)),
                  "a map of the epilogue misplaces (%d, %d)", store.row + y, store.col + x);
}

void model_store_results(const model_tile *tile, model_store store) {
  const bsk_product *product = tile->product;
  const bsk_view *out = &product->out;
  const bsk_epilogue *epilogue = &product->epilogue;
  const bool by_map = tile->maps && tile->maps->store_path != BSK_STORE_FROM_REGISTERS;
  const int64_t matrix = bsk_view_matrix(out, tile->at.batch, tile->at.head);
  // One more row and column than the output has show that TMA clips there.
  const int rows = out->is_sparse ? store.rows : bsk_min(store.rows, out->rows - store.row + 1);
  const int cols = out->is_sparse ? store.cols : bsk_min(store.cols, out->cols - store.col + 1);
  for (int y = 0; y < rows; y++)
    for (int x = 0; x < cols; x++) {
      const int row = store.row + y, col = store.col + x;
      const bool exists = out->is_sparse || (row < out->rows && col < out->cols);
      const int64_t at = matrix + bsk_view_offset(out, store.block, row, col);
      const double sum = acc[store.y + y][store.x + x];
      if (by_map) check_maps(tile, store, y, x, exists ? at : -1);
      if (exists && epilogue->plain)
        bsk_store_element(out->type, epilogue->out, at, epilogue->alpha * (float)sum);
      else if (exists)
        bsk_finish_element(product, row, col, at, (float)sum,
                           product->a.type == BSK_I8 ? (uint32_t)(int64_t)sum : 0);
    }
}
