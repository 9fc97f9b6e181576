#include "grouped/cpu.h"

#include "core/arithmetic.h"
#include "core/element.h"
#include "host_device/bricks.h"
#include "matmul/cpu.h"

typedef float patch[BSK_PATCH][BSK_PATCH];

static float input(const bsk_grouped_product *product, bsk_type type, const void *array,
                   int64_t at) {
  const float value = (float)bsk_load_element(type, array, at);
  return product->precision == BSK_PRECISION_TF32 ? bsk_cut_to_tf32(value) : value;
}

// As [k][x], from column `left` of the tile on, with their block scales.
static void load_tokens(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                        int32_t left, int32_t first, patch values, float scales[BSK_PATCH]) {
  const bsk_view *b = &product->b;
  for (int32_t x = 0; x < bsk_min(tile->cols - left, BSK_PATCH); x++)
    for (int32_t i = 0; i < bsk_min(tile->k - first, BSK_PATCH); i++) {
      int32_t col = tile->col + left + x, k = tile->first_k + first + i;
      int32_t *stored_row = product->ragged_k ? &k : &col;
      *stored_row = bsk_source_of(product, *stored_row);
      if (*stored_row < 0) continue;
      values[i][x] =
          input(product, b->type, product->b_data, col * b->row_stride + k * b->col_stride);
      if (product->b_block_scales) scales[x] = *bsk_b_block_scale(product, col, k);
    }
}

// Adds a step of one row of A to its sums.
static void multiply_row(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                         int32_t row, int32_t first, patch tokens, const float *token_scales,
                         float sums[BSK_PATCH]) {
  const bsk_view *a = &product->a;
  const int32_t k = tile->first_k + first;
  const uint8_t *corner =
      (const uint8_t *)product->a_data + bsk_locate_corner(a, tile->group, 0, row, k);
  float step[BSK_PATCH] = {0};
  for (int32_t i = 0; i < bsk_min(tile->k - first, BSK_PATCH); i++) {
    const int64_t at = bsk_view_is_compressed(a) ? bsk_locate_kept(a->type, corner, row, k + i)
                                                 : i * a->col_stride;
    if (at < 0) continue;
    const float weight = input(product, a->type, corner, at);
    for (int x = 0; x < BSK_PATCH; x++) step[x] += weight * tokens[i][x];
  }
  const float *scale =
      product->a_block_scales ? bsk_a_block_scale(product, tile->group, row, k) : NULL;
  for (int x = 0; x < BSK_PATCH; x++)
    sums[x] += scale ? step[x] * (*scale * token_scales[x]) : step[x];
}

// The sums of one half, as [y][x], from (top, left) of the tile on. A gate's second half need not
// start with a block, so each row has a walk of its own.
static void multiply_patch(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                           int32_t half, int32_t top, int32_t left, patch sums) {
  bsk_strip_walk walks[BSK_PATCH];
  int32_t rows[BSK_PATCH], k = BSK_NO_K;
  for (int y = 0; y < BSK_PATCH; y++) {
    rows[y] = bsk_row_of_half(product, tile, half, top + y);
    walks[y] = bsk_start_strip(&product->a, tile, rows[y]);
    k = bsk_min(k, walks[y].k);
  }
  for (int32_t next; k != BSK_NO_K; k = next) {
    patch tokens = {0};
    float scales[BSK_PATCH] = {0};
    load_tokens(product, tile, left, k, tokens, scales);
    next = BSK_NO_K;
    for (int y = 0; y < BSK_PATCH; y++) {
      if (walks[y].k == k) {
        multiply_row(product, tile, rows[y], k, tokens, scales, sums[y]);
        bsk_advance_strip(&product->a, tile, BSK_PATCH, &walks[y]);
      }
      next = bsk_min(next, walks[y].k);
    }
  }
}

float bsk_scale_grouped(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                        int32_t row, int32_t x, float sum) {
  const bsk_epilogue *epilogue = &product->epilogue;
  const bsk_matmul_vector *scales = epilogue->scales, *bias = &epilogue->bias;
  sum *= epilogue->alpha;
  if (scales[0].data)
    sum *= ((const float *)scales[0].data)[bsk_row_value(product, scales, tile->group, row)];
  if (scales[1].data) sum *= ((const float *)scales[1].data)[bsk_col_value(product, tile->col + x)];
  if (!bias->data) return sum;
  return sum + (float)bsk_load_element(epilogue->bias_type, bias->data,
                                       bsk_row_value(product, bias, tile->group, row));
}

static void finish_element(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                           int32_t row, int32_t x, float value, float up) {
  const bsk_epilogue *epilogue = &product->epilogue;
  const bsk_type type = product->out.type;
  const int32_t col = tile->col + x, width = product->rows;
  const int64_t at = bsk_grouped_place(product, tile, row, x);
  if (at < 0) return;
  if (row >= width || x >= tile->cols) {
    bsk_store_element(type, epilogue->out, at, 0);
    return;
  }
  value = bsk_scale_grouped(product, tile, row, x, value);
  if (product->gate == BSK_GATE_FORWARD) up = bsk_scale_grouped(product, tile, row + width, x, up);
  if (epilogue->beta != 0)
    value += epilogue->beta * (float)bsk_load_element(type, epilogue->out, at);
  if (epilogue->pre_activation) {
    const int64_t second = bsk_second_offset(product, at, col);
    bsk_store_element(type, epilogue->pre_activation, second, value);
    if (product->gate) bsk_store_element(type, epilogue->pre_activation, second + width, up);
  }
  if (product->gate == BSK_GATE_GRADIENT) {
    const float gate = (float)bsk_load_element(type, epilogue->saved_input, at);
    bsk_store_element(type, epilogue->out, at + width, value * bsk_function_at(epilogue, gate));
    up = (float)bsk_load_element(type, epilogue->saved_input, at + width);
  }
  if (epilogue->saved_input)
    value *= bsk_slope_at(epilogue, (float)bsk_load_element(type, epilogue->saved_input, at));
  else
    value = bsk_function_at(epilogue, value);
  bsk_store_element(type, epilogue->out, at, product->gate ? value * up : value);
}

void bsk_finish_grouped(const bsk_grouped_product *product, const bsk_grouped_tile *tile, int32_t y,
                        int32_t x, const float sums[2]) {
  finish_element(product, tile, tile->row + y, x, sums[0], sums[1]);
  if (product->gate != BSK_GATE_FORWARD)
    finish_element(product, tile, tile->row + product->second_half + y, x, sums[1], 0);
}

static void multiply_patches(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                             int32_t top, int32_t left) {
  patch sums[2] = {0};
  for (int half = 0; half < 2 && left < tile->cols; half++)
    multiply_patch(product, tile, half, top, left, sums[half]);
  for (int y = 0; y < BSK_PATCH; y++)
    for (int x = 0; x < BSK_PATCH; x++)
      bsk_finish_grouped(product, tile, top + y, left + x, (float[]){sums[0][y][x], sums[1][y][x]});
}

void bsk_grouped_on_cpu(const bsk_grouped_product *product, const bsk_grouped_shape *shape,
                        uint32_t cta, uint32_t ctas) {
  for (bsk_group_cursor at = bsk_first_group(product, cta);
       bsk_find_group(product, shape->cols, &at); at.index += ctas) {
    const bsk_grouped_tile tile = bsk_grouped_tile_at(product, shape->cols, &at);
    for (int32_t top = 0; top < shape->half_rows; top += BSK_PATCH)
      for (int32_t left = 0; left < shape->cols; left += BSK_PATCH)
        multiply_patches(product, &tile, top, left);
  }
}
