// From a grouped product's sums, with their scales and bias, to its outputs.
#pragma once

#include "host_device/grouped.h"
#include "matmul/activation.cuh"

namespace bsk {

// What a row's sums are multiplied by, and what is added to them.
struct RowTerms {
  float factor, bias;
};

BSK_DEVICE RowTerms row_terms(const bsk_grouped_product &product, int group, int row) {
  const bsk_epilogue &epilogue = product.epilogue;
  const auto value = [&](const bsk_matmul_vector &vector, bsk_type type, float absent) {
    return vector.data && row >= 0
               ? load_float(type, vector.data, bsk_row_value(&product, &vector, group, row))
               : absent;
  };
  return {epilogue.alpha * value(epilogue.scales[0], BSK_F32, 1),
          value(epilogue.bias, epilogue.bias_type, -0.0f)};
}

// From the gradient of a gate's results, in `values`, to those of the gate and of `up`.
template <int N>
BSK_DEVICE void differentiate_gate(const bsk_epilogue &epilogue, float (&values)[N], float (&up)[N],
                                   const float (&gate)[N]) {
  const auto by = [&](auto function, auto slope) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      const float gradient = values[i];
      values[i] = gradient * up[i] * slope(gate[i]);
      up[i] = gradient * function(gate[i]);
    }
  };
  if (epilogue.activation == BSK_ACTIVATION_SILU_GRADIENT)
    by([](float x) { return silu(x); }, [](float x) { return silu_slope(x); });
  else
    by([](float x) { return gelu(x); }, [](float x) { return gelu_slope(x); });
}

// Finishes N adjacent results, at `offset` in column `col` of the output. `up` is the other half of
// a gate: its sums, or for its gradient the saved values. store(array, offset, values) writes them.
template <int N, class Store>
BSK_DEVICE void finish(const bsk_grouped_product &product, int64_t offset, int col,
                       float (&values)[N], float (&up)[N], const float (&operand)[N], Store store) {
  const bsk_epilogue &epilogue = product.epilogue;
  if (epilogue.beta != 0)
    for (int i = 0; i < N; i++) values[i] = fmaf(epilogue.beta, operand[i], values[i]);
  if (epilogue.pre_activation) {
    const int64_t second = bsk_second_offset(&product, offset, col);
    store(epilogue.pre_activation, second, values);
    if (product.gate) store(epilogue.pre_activation, second + product.rows, up);
  }
  if (product.gate == BSK_GATE_GRADIENT) {
    differentiate_gate(epilogue, values, up, operand);
    store(epilogue.out, offset + product.rows, up);
  } else if (epilogue.saved_input) {
    apply_gradient(epilogue, values, operand);
  } else {
    activate(epilogue, values);
    if (product.gate)
      for (int i = 0; i < N; i++) values[i] *= up[i];
  }
  store(epilogue.out, offset, values);
}

// For any place in a tile: beyond the matrix it writes a sparse output's padding, or nothing.
BSK_DEVICE void finish_element(const bsk_grouped_product &product, const bsk_grouped_tile &tile,
                               int row, int x, float value, float up_sum) {
  const bsk_view &out = product.out;
  const int64_t offset = bsk_grouped_place(&product, &tile, row, x);
  if (offset < 0) return;
  if (row >= product.rows || x >= tile.cols)
    return store_float(out.type, product.epilogue.out, offset, 0);
  const void *array = bsk_operand_of(&product.epilogue);
  const float operand[] = {array ? load_float(out.type, array, offset) : 0};
  float values[] = {value};
  float up[] = {product.gate == BSK_GATE_GRADIENT
                    ? load_float(out.type, array, offset + product.rows)
                    : up_sum};
  finish(product, offset, tile.col + x, values, up, operand,
         [&](void *to, int64_t at, const float *one) { store_float(out.type, to, at, *one); });
}

} // namespace bsk
