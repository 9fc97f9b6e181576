// The products of a linear layer whose weights W are m x k, for n tokens.
#pragma once

#include "sweep.h"

typedef enum layer_product { LAYER_Y, LAYER_DX, LAYER_DW } layer_product; // a case's mode

// y = x W^T, dx = dy W, or dW = dy^T x.
bsk_matmul_params layer_params(layer_product product, bsk_operand weights, int64_t tokens);

extern const bench_sweep layers_sweep, tokens_sweep;
