// The activations and their slopes in doubles, for the oracles. A gate counts as its activation.
#pragma once

#include <bsk/matmul.h>
#include <math.h>

// `limit` is ReLU's, or 0.
static inline double activation_at(bsk_activation activation, double limit, double x) {
  switch (activation) {
  case BSK_ACTIVATION_RELU: return isnan(x) ? x : fmin(fmax(x, 0), limit > 0 ? limit : INFINITY);
  case BSK_ACTIVATION_GELU:
  case BSK_ACTIVATION_GEGLU:
  case BSK_ACTIVATION_GEGLU_GRADIENT: return x * erfc(-x / sqrt(2)) / 2;
  case BSK_ACTIVATION_SILU:
  case BSK_ACTIVATION_SWIGLU:
  case BSK_ACTIVATION_SWIGLU_GRADIENT: return x / (1 + exp(-x));
  default: return x;
  }
}

static inline double slope_at(bsk_activation gradient, double limit, double x) {
  switch (gradient) {
  case BSK_ACTIVATION_RELU_GRADIENT: return x > 0 && (limit == 0 || x <= limit);
  case BSK_ACTIVATION_GELU_GRADIENT:
  case BSK_ACTIVATION_GEGLU_GRADIENT:
    return erfc(-x / sqrt(2)) / 2 + x * exp(-x * x / 2) / sqrt(2 * acos(-1));
  default: return (1 + exp(-x) * (1 + x)) / pow(1 + exp(-x), 2);
  }
}
