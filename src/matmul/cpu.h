// The matmul of the CPU backend.
#pragma once

#include "host_device/matmul.h"

// The product's tiles are single patches.
void bsk_matmul_on_cpu(const bsk_product *product);

// Applies the epilogue to one sum, and stores it at offset `at`. Padding becomes zero.
void bsk_finish_element(const bsk_product *product, int64_t row, int64_t col, int64_t at, float sum,
                        uint32_t exact_sum);

// Drops the bits that the tensor cores ignore.
float bsk_cut_to_tf32(float value);

// An epilogue's activation, and for a gradient the smooth one that it belongs to; and its slope.
float bsk_function_at(const bsk_epilogue *epilogue, float x);
float bsk_slope_at(const bsk_epilogue *epilogue, float x);
