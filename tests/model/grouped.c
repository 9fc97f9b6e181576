// The models of the grouped kernels. Those that read through pointers are the CPU path on their own
// tiles. Hopper's moves boxes through its tensor maps, where its own functions place them.
#include <math.h>

#include "core/element.h"
#include "grouped/cpu.h"
#include "host_device/grouped_sm90.h"
#include "matmul/cpu.h"
#include "model/model.h"

enum { BOX = BSK_TMA_BOX, MOST_DEPTH = 128 };

static void run_plain(const bsk_launch *launch, const void *shape) {
  for (int64_t cta = 0; cta < launch->ctas; cta++)
    bsk_grouped_on_cpu(launch->arguments, shape, cta, launch->ctas);
}

// 64 rows of A or columns of B in one step, as [row][k].
typedef float box_values[BOX][MOST_DEPTH];

static int depth_of(const bsk_grouped_product *product) {
  return 128 / bsk_input_bytes(product->a.type);
}

static void load_box(const bsk_tensor_map *map, bsk_corner corner, const bsk_view *input,
                     bool k_major, box_values values) {
  const int size = bsk_input_bytes(input->type);
  model_check_box(map, size, BOX, 128 / size);
  for (int line = 0; line < BOX; line++)
    for (int along = 0; along < 128 / size; along++) {
      const void *element = model_box_element(map, corner, line, along);
      *(k_major ? &values[line][along] : &values[along][line]) =
          element ? (float)bsk_load_element(input->type, element, 0) : 0;
    }
}

static void gather_box(const bsk_grouped_product *product, const bsk_grouped_tile *tile, int left,
                       int first, box_values values) {
  const bsk_view *b = &product->b;
  for (int x = 0; x < BOX; x++)
    for (int i = 0; i < depth_of(product); i++) {
      int32_t col = tile->col + left + x, k = tile->first_k + first + i;
      int32_t *row = product->ragged_k ? &k : &col;
      *row = left + x < tile->cols && first + i < tile->k ? bsk_source_of(product, *row) : -1;
      values[x][i] = *row < 0 ? 0
                              : (float)bsk_load_element(b->type, product->b_data,
                                                        col * b->row_stride + k * b->col_stride);
    }
}

static float block_scales(const bsk_grouped_product *product, const bsk_grouped_tile *tile, int row,
                          int x, int k) {
  if (!product->a_block_scales) return 1;
  const int32_t source = bsk_source_of(product, tile->col + x);
  return *bsk_a_block_scale(product, tile->group, row, k) *
         (source < 0 ? 0 : *bsk_b_block_scale(product, source, k));
}

// The sums of a strip by 64 columns, as [y][x].
static void multiply_strip(const bsk_grouped_sm90_product *arguments, const bsk_grouped_tile *tile,
                           int strip, int left, float sums[BOX][BOX]) {
  const bsk_grouped_product *product = &arguments->product;
  const int row = bsk_needed_strip(product, tile, strip), depth = depth_of(product);
  for (bsk_strip_walk walk = bsk_start_strip(&product->a, tile, row); walk.k != BSK_NO_K;
       bsk_advance_strip(&product->a, tile, depth, &walk)) {
    static box_values a, b;
    load_box(&arguments->a, bsk_grouped_a_corner(product, tile, row, &walk), &product->a,
             product->a_is_k_major, a);
    if (product->sources)
      gather_box(product, tile, left, walk.k, b);
    else
      load_box(&arguments->b, bsk_grouped_b_corner(product, tile, left, walk.k), &product->b,
               !product->ragged_k, b);
    for (int x = 0; x < BOX && left + x < tile->cols; x++)
      for (int y = 0; y < BOX; y++) {
        float sum = 0;
        for (int i = 0; i < depth; i++) sum += a[y][i] * b[x][i];
        sums[y][x] += sum * block_scales(product, tile, row, left + x, walk.k);
      }
  }
}

// Between the values and a box of `map`, `ahead` along its lines from the output's.
static void move_box(const bsk_grouped_product *product, const bsk_tensor_map *map, bool stores,
                     const bsk_grouped_tile *tile, int row, int left, int ahead,
                     float values[BOX][BOX]) {
  const int block = bsk_grouped_out_block(product, tile, row, left);
  if (block < 0) return;
  model_check_box(map, 2, BOX, BOX);
  bsk_corner corner = bsk_grouped_out_corner(product, tile, block, row, left);
  corner.col += ahead;
  for (int y = 0; y < BOX; y++)
    for (int x = 0; x < BOX; x++) {
      void *element = product->out_is_row_major ? model_box_element(map, corner, y, x)
                                                : model_box_element(map, corner, x, y);
      if (element && stores) bsk_store_element(product->out.type, element, 0, values[y][x]);
      if (element && !stores) values[y][x] = (float)bsk_load_element(product->out.type, element, 0);
    }
}

static void store_with_operand(const bsk_grouped_sm90_product *arguments,
                               const bsk_grouped_tile *tile, int row, int left,
                               float sums[BOX][BOX]) {
  const bsk_grouped_product *product = &arguments->product;
  const bsk_epilogue *epilogue = &product->epilogue;
  float operand[BOX][BOX] = {0}, up[BOX][BOX] = {0};
  move_box(product, &arguments->operand, false, tile, row, left, 0, operand);
  if (product->gate)
    move_box(product, &arguments->operand, false, tile, row, left, product->rows, up);
  for (int y = 0; y < BOX; y++)
    for (int x = 0; x < BOX; x++) {
      const float sum = sums[y][x], factor = product->gate ? up[y][x] : 1;
      sums[y][x] = epilogue->saved_input ? sum * factor * bsk_slope_at(epilogue, operand[y][x])
                                         : sum + epilogue->beta * operand[y][x];
      up[y][x] = sum * bsk_function_at(epilogue, operand[y][x]);
    }
  move_box(product, &arguments->out, true, tile, row, left, 0, sums);
  if (product->gate) move_box(product, &arguments->out, true, tile, row, left, product->rows, up);
}

// What lies beyond the matrix is NaN, which TMA must clip.
static void store_boxes(const bsk_grouped_sm90_product *arguments, const bsk_grouped_tile *tile,
                        int top, int left, float sums[2][BOX][BOX]) {
  const bsk_grouped_product *product = &arguments->product;
  for (int half = 1; half >= 0; half--) {
    const int first_row = bsk_row_of_half(product, tile, half, top);
    for (int i = 0; i < BOX * BOX; i++) {
      const int row = bsk_row_of_half(product, tile, half, top + i / BOX), x = left + i % BOX;
      float *sum = &sums[half][i / BOX][i % BOX];
      *sum = row < 0 || x >= tile->cols ? NAN : bsk_scale_grouped(product, tile, row, x, *sum);
    }
    if (arguments->has_operand) store_with_operand(arguments, tile, first_row, left, sums[half]);
    if (product->epilogue.pre_activation)
      move_box(product, &arguments->pre_activation, true, tile, first_row, left, 0, sums[half]);
    if (arguments->has_operand || (half == 1 && product->gate)) continue;
    for (int i = 0; i < BOX * BOX; i++) {
      float *sum = &sums[half][i / BOX][i % BOX];
      *sum = bsk_function_at(&product->epilogue, *sum) *
             (product->gate ? sums[1][i / BOX][i % BOX] : 1);
    }
    move_box(product, &arguments->out, true, tile, first_row, left, 0, sums[half]);
  }
}

static void multiply_boxes(const bsk_grouped_sm90_product *arguments, const bsk_grouped_tile *tile,
                           int top, int left) {
  float sums[2][BOX][BOX] = {0};
  for (int half = 0; half < 2 && left < tile->cols; half++)
    multiply_strip(arguments, tile, 2 * half + top / BOX, left, sums[half]);
  if (arguments->stores_boxes) store_boxes(arguments, tile, top, left, sums);
  for (int i = 0; !arguments->stores_boxes && i < BOX * BOX; i++)
    bsk_finish_grouped(&arguments->product, tile, top + i / BOX, left + i % BOX,
                       (float[]){sums[0][i / BOX][i % BOX], sums[1][i / BOX][i % BOX]});
}

// Bricks are copied without a map, so the CPU path stands in for those.
static void run_sm90(const bsk_launch *launch, const void *detail) {
  const bsk_grouped_sm90_product *arguments = launch->arguments;
  const bsk_grouped_product *product = &arguments->product;
  const bsk_grouped_shape *shape = detail;
  for (int64_t cta = 0; cta < launch->ctas; cta++) {
    if (bsk_view_is_compressed(&product->a)) {
      bsk_grouped_on_cpu(product, shape, cta, launch->ctas);
      continue;
    }
    for (bsk_group_cursor at = bsk_first_group(product, cta);
         bsk_find_group(product, shape->cols, &at); at.index += launch->ctas) {
      const bsk_grouped_tile tile = bsk_grouped_tile_at(product, shape->cols, &at);
      for (int top = 0; top < shape->half_rows; top += BOX)
        for (int left = 0; left < shape->cols; left += BOX)
          multiply_boxes(arguments, &tile, top, left);
    }
  }
}

const bsk_kernel bsk_grouped_generic =
    MODEL_KERNEL(BSK_PATH_GENERIC, run_plain, &bsk_grouped_generic_shape, 256, 0);
const bsk_kernel bsk_grouped_sm80 =
    MODEL_KERNEL(BSK_PATH_SM80, run_plain, &bsk_grouped_sm80_shape, 128, 0);
const bsk_kernel bsk_grouped_sm90 =
    MODEL_KERNEL(BSK_PATH_SM90, run_sm90, &bsk_grouped_sm90_shape, 384, 0);
