#include "matmul/cpu.h"

#include <math.h>
#include <string.h>

#include "core/arithmetic.h"
#include "core/element.h"
#include "host_device/bricks.h"
#include "host_device/patch_iterator.h"

static float vector_value(const bsk_matmul_vector *vector, bsk_type type, int64_t row,
                          int64_t col) {
  return (float)bsk_load_element(type, vector->data,
                                 row * vector->row_step + col * vector->col_step);
}

float bsk_function_at(const bsk_epilogue *epilogue, float x) {
  switch (epilogue->activation) {
  case BSK_ACTIVATION_RELU: return x < 0 ? 0 : x > epilogue->relu_limit ? epilogue->relu_limit : x;
  case BSK_ACTIVATION_GELU:
  case BSK_ACTIVATION_GELU_GRADIENT: return 0.5f * x * erfcf(-x * 0.70710678f);
  case BSK_ACTIVATION_SILU:
  case BSK_ACTIVATION_SILU_GRADIENT: return x / (1 + expf(-x));
  default: return x;
  }
}

float bsk_slope_at(const bsk_epilogue *epilogue, float x) {
  if (epilogue->activation == BSK_ACTIVATION_RELU_GRADIENT)
    return isnan(x) ? x : (float)(x > 0 && x <= epilogue->relu_limit);
  if (epilogue->activation == BSK_ACTIVATION_GELU_GRADIENT)
    return 0.5f * erfcf(-x * 0.70710678f) + x * 0.39894228f * expf(-0.5f * x * x);
  const float sigmoid = 1 / (1 + expf(-x));
  return sigmoid * (1 + x * (1 - sigmoid));
}

void bsk_finish_element(const bsk_product *product, int64_t row, int64_t col, int64_t at, float sum,
                        uint32_t exact_sum) {
  const bsk_view *out = &product->out;
  const bsk_epilogue *epilogue = &product->epilogue;
  const bool inside = row < out->rows && col < out->cols;
  if (out->type == BSK_I32) {
    uint32_t *element = (uint32_t *)epilogue->out + at;
    *element = inside ? exact_sum + (epilogue->beta != 0 ? *element : 0) : 0;
    return;
  }

  float value = 0;
  if (inside) {
    value = epilogue->alpha * (product->a.type == BSK_I8 ? (float)(int32_t)exact_sum : sum);
    for (int i = 0; i < 2; i++)
      if (epilogue->scales[i].data) value *= vector_value(&epilogue->scales[i], BSK_F32, row, col);
    if (epilogue->beta != 0)
      value += epilogue->beta * (float)bsk_load_element(out->type, epilogue->out, at);
    if (epilogue->bias.data) value += vector_value(&epilogue->bias, epilogue->bias_type, row, col);
  }
  if (epilogue->pre_activation) bsk_store_element(out->type, epilogue->pre_activation, at, value);
  if (epilogue->saved_input && inside)
    value *= bsk_slope_at(epilogue, (float)bsk_load_element(out->type, epilogue->saved_input, at));
  bsk_store_element(out->type, epilogue->out, at,
                    epilogue->saved_input ? value : bsk_function_at(epilogue, value));
}

// Patches of the output that are computed together, so that each input is converted once for a
// whole row or column of them. Their sums take 32 KB of the stack.
enum { MOST_DOWN = 4, MOST_ACROSS = 8 };

typedef union patch_sums {
  bsk_patch floats;
  uint32_t exact[BSK_PATCH][BSK_PATCH]; // for i8
} patch_sums;

// 16 rows of an input, on their way along k.
typedef struct strip {
  int64_t row, k; // the next k at which it stores something
  int rows;
} strip;

static void start_strips(const bsk_view *input, const bsk_tile *tile, int64_t first, int count,
                         strip *strips) {
  for (int i = 0; i < count; i++) {
    const int64_t row = (first + i) * BSK_PATCH;
    strips[i] = (strip){row, bsk_next_stored(input, tile, row, 0),
                        (int)bsk_min(input->rows - row, BSK_PATCH)};
  }
}

// Moves the strips to `k` or beyond, and gives the least k among them.
static int64_t advance_strips(const bsk_view *input, const bsk_tile *tile, int64_t k, int count,
                              strip *strips) {
  int64_t least = input->cols;
  for (strip *it = strips; it < strips + count; it++) {
    if (it->k < k) // within a block there is no need to search
      it->k = k < input->cols && (k ^ it->k) < input->block_width
                  ? k
                  : bsk_next_stored(input, tile, it->row, k);
    least = bsk_min(least, it->k);
  }
  return least;
}

static bsk_patch_source source_of(const bsk_product *product, const bsk_view *input,
                                  const void *data, const bsk_tile *tile, const strip *at) {
  const int64_t corner = bsk_locate_corner(input, tile->batch, tile->head, at->row, at->k);
  return (bsk_patch_source){input,
                            (const uint8_t *)data + corner,
                            at->row,
                            at->k,
                            (int)bsk_min(input->cols - at->k, BSK_PATCH),
                            product->precision};
}

static void multiply_patch(const bsk_row_terms *a, int rows, bsk_patch b, bool is_exact,
                           patch_sums *sums) {
  for (int y = 0; y < rows && !is_exact; y++) bsk_multiply_row(&a[y], b, sums->floats[y]);
  for (int y = 0; y < rows && is_exact; y++) {
    float step[BSK_PATCH] = {0};
    bsk_multiply_row(&a[y], b, step);
    for (int x = 0; x < BSK_PATCH; x++) sums->exact[y][x] += (int32_t)step[x];
  }
}

// A line in memory at a time, as the general epilogue would cost as much as 100 of k.
static void store_plainly(const bsk_product *product, int64_t corner, const patch_sums *sums) {
  const bsk_view *out = &product->out;
  const bool by_rows = out->col_stride == 1;
  for (int line = 0; line < BSK_PATCH; line++) {
    float values[BSK_PATCH];
    for (int i = 0; i < BSK_PATCH && by_rows; i++) values[i] = sums->floats[line][i];
    for (int i = 0; i < BSK_PATCH && !by_rows; i++) values[i] = sums->floats[i][line];
    for (int i = 0; i < BSK_PATCH; i++) values[i] *= product->epilogue.alpha;
    const int64_t at = corner + line * (by_rows ? out->row_stride : out->col_stride);
    bsk_store_floats(out->type, values,
                     (char *)product->epilogue.out + at * bsk_input_bytes(out->type));
  }
}

static void finish_patch(const bsk_product *product, const bsk_tile *tile, int64_t row, int64_t col,
                         const patch_sums *sums) {
  const bsk_view *out = &product->out;
  const int64_t rows = out->is_sparse ? BSK_PATCH : bsk_min(out->rows - row, BSK_PATCH);
  const int64_t cols = out->is_sparse ? BSK_PATCH : bsk_min(out->cols - col, BSK_PATCH);
  const int64_t corner = bsk_view_locate(out, tile->batch, tile->head, row, col);
  if (product->epilogue.plain && rows == BSK_PATCH && cols == BSK_PATCH) {
    store_plainly(product, corner, sums);
    return;
  }
  for (int y = 0; y < rows; y++)
    for (int x = 0; x < cols; x++)
      bsk_finish_element(product, row + y, col + x,
                         corner + y * out->row_stride + x * out->col_stride, sums->floats[y][x],
                         sums->exact[y][x]);
}

void bsk_multiply_patches(const bsk_product *product, const bsk_tile *tile, int down, int across) {
  const bsk_view *a = &product->a, *b = &product->b;
  strip rows[MOST_DOWN], cols[MOST_ACROSS];
  start_strips(a, tile, tile->row, down, rows);
  start_strips(b, tile, tile->col, across, cols);
  patch_sums sums[MOST_DOWN * MOST_ACROSS];
  memset(sums, 0, sizeof *sums * down * across);
  for (int64_t k = 0; (k = advance_strips(a, tile, k, down, rows)) < a->cols;) {
    const int64_t in_b = advance_strips(b, tile, k, across, cols);
    if (in_b > k) {
      k = in_b;
      continue;
    }
    bsk_row_terms terms[MOST_DOWN][BSK_PATCH];
    for (int y = 0; y < down; y++) {
      if (rows[y].k != k) continue;
      const bsk_patch_source source = source_of(product, a, product->a_data, tile, &rows[y]);
      bsk_load_terms(&source, rows[y].rows, terms[y]);
    }
    for (int x = 0; x < across; x++) {
      if (cols[x].k != k) continue;
      const bsk_patch_source source = source_of(product, b, product->b_data, tile, &cols[x]);
      bsk_patch values;
      bsk_load_patch(&source, cols[x].rows, values);
      for (int y = 0; y < down; y++)
        if (rows[y].k == k)
          multiply_patch(terms[y], rows[y].rows, values, a->type == BSK_I8, &sums[y * across + x]);
    }
    k += BSK_PATCH;
  }
  for (int i = 0; i < down * across; i++)
    finish_patch(product, tile, rows[i / across].row, cols[i % across].row, &sums[i]);
}

// The patches from `first` on that are taken together, or 0 if `first` belongs to earlier ones.
// Those of a sparse output lie within one block.
static int patches_from(int64_t first, int64_t extent, int32_t block, int most) {
  const int64_t together = block ? bsk_min(block / BSK_PATCH, most) : most;
  if (first % together) return 0;
  return (int)(block ? together : bsk_min(bsk_ceil_div(extent, BSK_PATCH) - first, most));
}

void bsk_matmul_on_cpu(const bsk_product *product) {
  const bsk_view *out = &product->out;
  for (int64_t index = 0; index < product->item_count * product->slabs; index++) {
    const bsk_tile tile = bsk_tile_at(product, index);
    const int down = patches_from(tile.row, out->rows, out->block_height, MOST_DOWN);
    const int across = patches_from(tile.col, out->cols, out->block_width, MOST_ACROSS);
    if (!bsk_is_idle(tile.item) && down > 0 && across > 0)
      bsk_multiply_patches(product, &tile, down, across);
  }
}
