// The grouped product in plain C.
#pragma once

#include "host_device/grouped.h"

// Computes the tiles that one CTA of a grid of `ctas` would.
void bsk_grouped_on_cpu(const bsk_grouped_product *product, const bsk_grouped_shape *shape,
                        uint32_t cta, uint32_t ctas);

// Applies the epilogue to the sum at row `y` of a tile's first half and to that of its second, and
// stores what they give.
void bsk_finish_grouped(const bsk_grouped_product *product, const bsk_grouped_tile *tile, int32_t y,
                        int32_t x, const float sums[2]);

// Alpha, the scales and the bias alone. `row` is A's.
float bsk_scale_grouped(const bsk_grouped_product *product, const bsk_grouped_tile *tile,
                        int32_t row, int32_t x, float sum);
