// The scalar parts of the matmul epilogue.
#pragma once

#include "common/elements.cuh"
#include "host_device/matmul.h"

namespace bsk {

BSK_DEVICE float vector_value(const bsk_matmul_vector &vector, bsk_type type, int64_t row,
                              int64_t col) {
  return load_float(type, vector.data, row * vector.row_step + col * vector.col_step);
}

// fmaxf and fminf would swallow a NaN.
BSK_DEVICE float at_least(float x, float bound) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
  return x;
}
BSK_DEVICE float at_most(float x, float bound) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
  return x;
}

constexpr float NORMAL_TAIL_END = 14; // where it has underflowed to 0

// Phi(-t) within 2e-7, for t from 0 to NORMAL_TAIL_END. The polynomial is a fit of its logarithm
// that has the least absolute error in Phi. It takes a quarter of erff's instructions.
BSK_DEVICE float normal_tail(float t) {
  float sum = 1.78153464e-5f;
  sum = fmaf(sum, t, -6.48206423e-4f);
  sum = fmaf(sum, t, 7.72525502e-3f);
  sum = fmaf(sum, t, -5.29281931e-2f);
  sum = fmaf(sum, t, -0.459081978f);
  sum = fmaf(sum, t, -1.15111699f);
  return power_of_two(fmaf(sum, t, -1));
}

BSK_DEVICE float sigmoid(float x) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(1 + power_of_two(-LOG2_E * x)));
  return inverse;
}

BSK_DEVICE float relu(float x, float limit) { return at_most(at_least(x, 0), limit); }
BSK_DEVICE float silu(float x) { return x * sigmoid(x); }
BSK_DEVICE float gelu(float x) {
  const float t = at_most(fabsf(x), NORMAL_TAIL_END);
  return fmaf(-t, normal_tail(t), fmaxf(x, 0));
}

BSK_DEVICE float relu_slope(float x, float limit) {
  return x <= 0 || x > limit ? 0 : at_least(1, at_most(x, 1)); // 1, or x's NaN
}
BSK_DEVICE float silu_slope(float x) {
  const float s = sigmoid(x);
  return fmaf(x * s, 1 - s, s);
}
BSK_DEVICE float gelu_slope(float x) {
  constexpr float LOG2_OF_PEAK = -1.32574806f; // of the normal density
  const float t = at_most(fabsf(x), NORMAL_TAIL_END);
  const float density = power_of_two(fmaf(t * t, -LOG2_E / 2, LOG2_OF_PEAK));
  const float on_the_left = fmaf(-t, density, normal_tail(t));
  return x < 0 ? on_the_left : 1 - on_the_left;
}

// Does nothing if the activation is a gradient.
template <int COUNT> BSK_DEVICE void activate(const bsk_epilogue &epilogue, float (&x)[COUNT]) {
  if (epilogue.activation == BSK_ACTIVATION_RELU)
    for (float &value : x) value = relu(value, epilogue.relu_limit);
  if (epilogue.activation == BSK_ACTIVATION_GELU)
    for (float &value : x) value = gelu(value);
  if (epilogue.activation == BSK_ACTIVATION_SILU)
    for (float &value : x) value = silu(value);
}

// For an epilogue with a saved input, whose elements are `saved`: x[0 .. COUNT) times the slopes.
template <int COUNT>
BSK_DEVICE void apply_gradient(const bsk_epilogue &epilogue, float *x,
                               const float (&saved)[COUNT]) {
  const auto times = [&](auto slope) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) x[i] *= slope(saved[i]);
  };
  if (epilogue.activation == BSK_ACTIVATION_SILU_GRADIENT)
    times([](float at) { return silu_slope(at); });
  else if (epilogue.activation == BSK_ACTIVATION_GELU_GRADIENT)
    times([](float at) { return gelu_slope(at); });
  else
    times([&](float at) { return relu_slope(at, epilogue.relu_limit); });
}

} // namespace bsk
