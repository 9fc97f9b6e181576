#include "matmul/cpu.h"

#include <math.h>
#include <string.h>

#include "core/element.h"
#include "host_device/bricks.h"
#include "host_device/patch_iterator.h"

typedef float patch[BSK_PATCH][BSK_PATCH];

float bsk_cut_to_tf32(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits &= 0xffffe000;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// As [k][row], with zeros outside the matrix.
typedef struct input_patch {
  patch values;
  bool dropped[BSK_PATCH][BSK_PATCH]; // by compression
} input_patch;

static void load_patch(const bsk_product *product, const bsk_view *input, const void *data,
                       const bsk_tile *tile, int64_t row, int64_t k, input_patch *loaded) {
  memset(loaded, 0, sizeof *loaded);
  const bool compressed = bsk_view_is_compressed(input);
  const uint8_t *corner =
      (const uint8_t *)data + bsk_locate_corner(input, tile->batch, tile->head, row, k);
  for (int y = 0; y < BSK_PATCH && row + y < input->rows; y++)
    for (int i = 0; i < BSK_PATCH && k + i < input->cols; i++) {
      const int64_t at = compressed ? bsk_locate_kept(input->type, corner, row + y, k + i)
                                    : y * input->row_stride + i * input->col_stride;
      const float value = at < 0 ? 0 : (float)bsk_load_element(input->type, corner, at);
      loaded->dropped[i][y] = at < 0;
      loaded->values[i][y] =
          product->precision == BSK_PRECISION_TF32 ? bsk_cut_to_tf32(value) : value;
    }
}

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

static void multiply_tile(const bsk_product *product, const bsk_tile *tile) {
  const int64_t row = tile->row * BSK_PATCH, col = tile->col * BSK_PATCH;
  input_patch a, b;
  patch sums = {0};
  uint32_t exact_sums[BSK_PATCH][BSK_PATCH] = {0};
  for (int64_t k = bsk_next_common(product, tile, 0); k < product->a.cols;
       k = bsk_next_common(product, tile, k + BSK_PATCH)) {
    load_patch(product, &product->a, product->a_data, tile, row, k, &a);
    load_patch(product, &product->b, product->b_data, tile, col, k, &b);
    for (int y = 0; y < BSK_PATCH; y++) {
      float patch_sums[BSK_PATCH] = {0}; // exact for i8: 16 products stay below 2^24
      for (int i = 0; i < BSK_PATCH; i++)
        if (!a.dropped[i][y])
          for (int x = 0; x < BSK_PATCH; x++) patch_sums[x] += a.values[i][y] * b.values[i][x];
      for (int x = 0; x < BSK_PATCH; x++) sums[y][x] += patch_sums[x];
      for (int x = 0; product->a.type == BSK_I8 && x < BSK_PATCH; x++)
        exact_sums[y][x] += (int32_t)patch_sums[x];
    }
  }
  const bsk_view *out = &product->out;
  for (int y = 0; y < BSK_PATCH; y++)
    for (int x = 0; x < BSK_PATCH; x++)
      if (out->is_sparse || (row + y < out->rows && col + x < out->cols))
        bsk_finish_element(product, row + y, col + x,
                           bsk_view_locate(out, tile->batch, tile->head, row + y, col + x),
                           sums[y][x], exact_sums[y][x]);
}

void bsk_matmul_on_cpu(const bsk_product *product) {
  for (int64_t index = 0; index < product->item_count * product->slabs; index++) {
    const bsk_tile tile = bsk_tile_at(product, index);
    if (!bsk_is_idle(tile.item)) multiply_tile(product, &tile);
  }
}
