// The matmul of the CPU backend.
#pragma once

#include "host_device/tile_scheduler.h"
#include "matmul/cpu_patch.h"

// The product's tiles are single patches.
void bsk_matmul_on_cpu(const bsk_product *product);

// Computes down x across patches of the output, at most 4 x 8, from a tile on.
void bsk_multiply_patches(const bsk_product *product, const bsk_tile *tile, int down, int across);

// Applies the epilogue to one sum, and stores it at offset `at`. Padding becomes zero.
void bsk_finish_element(const bsk_product *product, int64_t row, int64_t col, int64_t at, float sum,
                        uint32_t exact_sum);

// An epilogue's activation, and for a gradient the smooth one that it belongs to; and its slope.
float bsk_function_at(const bsk_epilogue *epilogue, float x);
float bsk_slope_at(const bsk_epilogue *epilogue, float x);
