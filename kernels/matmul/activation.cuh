// The scalar parts of the matmul epilogue.
#pragma once

#include "common/elements.cuh"
#include "host_device/matmul.h"

namespace bsk {

BSK_DEVICE float vector_value(const bsk_matmul_vector &vector, bsk_type type, int64_t row,
                              int64_t col) {
  return load_float(type, vector.data, row * vector.row_step + col * vector.col_step);
}

// Written with comparisons, because fmaxf and fminf would swallow a NaN.
BSK_DEVICE float relu(float x, float limit) { return x < 0 ? 0 : x > limit ? limit : x; }
BSK_DEVICE float gelu(float x) { return 0.5f * x * (1 + erff(x * 0.70710678f)); }
BSK_DEVICE float silu(float x) { return __fdividef(x, 1 + __expf(-x)); }

template <int COUNT> BSK_DEVICE void activate(const bsk_epilogue &epilogue, float (&x)[COUNT]) {
  if (epilogue.activation == BSK_ACTIVATION_RELU)
    for (float &value : x) value = relu(value, epilogue.relu_limit);
  if (epilogue.activation == BSK_ACTIVATION_GELU)
    for (float &value : x) value = gelu(value);
  if (epilogue.activation == BSK_ACTIVATION_SILU)
    for (float &value : x) value = silu(value);
}

} // namespace bsk
