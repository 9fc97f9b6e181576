#include "grouped/cpu.h"

#include "core/arithmetic.h"
#include "core/element.h"
#include "host_device/bricks.h"
#include "matmul/cpu.h"

// As [k][x], from column `left` of the tile on, with their block scales. A token is a row in
// memory, which is a line of the patch if k is ragged, and otherwise a column.
static void load_tokens(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                        int32_t left, int32_t first, bsk_patch values, float scales[BSK_PATCH]) {
  const bsk_view *b = &product->b;
  const bool ragged_k = product->ragged_k;
  const int cols = bsk_min(tile->cols - left, BSK_PATCH),
            depth = bsk_min(tile->k - first, BSK_PATCH);
  for (int token = 0; token < (ragged_k ? depth : cols); token++) {
    int32_t col = tile->col + left, k = tile->first_k + first;
    int32_t *stored_row = ragged_k ? &k : &col;
    *stored_row = bsk_source_of(product, *stored_row + token);
    if (*stored_row < 0) continue;
    const int64_t at = (col * b->row_stride + k * b->col_stride) * bsk_input_bytes(b->type);
    float line[BSK_PATCH];
    bsk_load_line(b->type, product->precision, (const uint8_t *)product->b_data + at,
                  ragged_k ? b->row_stride : b->col_stride, ragged_k ? cols : depth,
                  ragged_k ? values[token] : line);
    for (int i = 0; i < BSK_PATCH && !ragged_k; i++) values[i][token] = line[i];
    for (int x = 0; product->b_block_scales && x < (ragged_k ? cols : 1); x++)
      scales[ragged_k ? x : token] = *bsk_b_block_scale(product, col + x, k);
  }
}

// Adds a step of one row of A to its sums.
static void multiply_row(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                         int32_t row, int32_t first, bsk_patch tokens, const float *token_scales,
                         float sums[BSK_PATCH]) {
  const bsk_view *a = &product->a;
  const int32_t k = tile->first_k + first;
  const uint8_t *corner =
      (const uint8_t *)product->a_data + bsk_locate_corner(a, tile->group, 0, row, k);
  const int depth = bsk_min(tile->k - first, BSK_PATCH);
  bsk_row_terms terms;
  bsk_load_row_terms(&(bsk_patch_source){a, corner, row, k, depth, product->precision}, &terms);
  if (!product->a_block_scales) {
    bsk_multiply_row(&terms, tokens, sums);
    return;
  }
  float step[BSK_PATCH] = {0};
  bsk_multiply_row(&terms, tokens, step);
  const float scale = *bsk_a_block_scale(product, tile->group, row, k);
  for (int x = 0; x < BSK_PATCH; x++) sums[x] += step[x] * (scale * token_scales[x]);
}

// The sums of one half, as [y][x], from (top, left) of the tile on. A gate's second half need not
// start with a block, so each row has a walk of its own.
static void multiply_patch(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                           int32_t half, int32_t top, int32_t left, bsk_patch sums) {
  bsk_strip_walk walks[BSK_PATCH];
  int32_t rows[BSK_PATCH], k = BSK_NO_K;
  for (int y = 0; y < BSK_PATCH; y++) {
    rows[y] = bsk_row_of_half(product, tile, half, top + y);
    walks[y] = bsk_start_strip(&product->a, tile, rows[y]);
    k = bsk_min(k, walks[y].k);
  }
  for (int32_t next; k != BSK_NO_K; k = next) {
    bsk_patch tokens = {0};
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
  if (scales[1].data) sum *= bsk_col_scale(product, tile->col + x);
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
  bsk_patch sums[2] = {0};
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
