// Arithmetic on pairs of elements.
#pragma once

#include <bsk/elementwise.h>

#include "host_device/squares.h"

typedef struct bsk_elementwise_call {
  bsk_array a, b, out;
  bsk_tiling tiling; // of out
  bsk_arithmetic arithmetic;
} bsk_elementwise_call;

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_elementwise_float_kernel, bsk_elementwise_f64_kernel;
extern const bsk_kernel bsk_elementwise_i8_kernel, bsk_elementwise_i16_kernel;
extern const bsk_kernel bsk_elementwise_i32_kernel, bsk_elementwise_i64_kernel;
BSK_END_DECLS
