// Walking k in patches, for the CPU path and the generic matmul. Their tiles are single patches.
#pragma once

#include "host_device/tile_scheduler.h"

// The first k, from `k` on, at which an input stores something in `row`; its `cols` if none.
BSK_INLINE int64_t bsk_next_stored(const bsk_view *input, const bsk_tile *tile, int64_t row,
                                   int64_t k) {
  if (row >= input->rows || k >= input->cols) return input->cols;
  if (!input->is_sparse) return k;
  const int32_t *start =
      bsk_view_starts(input, tile->batch, tile->head) + row / input->block_height;
  const int32_t entry =
      bsk_lower_bound(input->columns, start[0], start[1], (int32_t)(k / input->block_width));
  if (entry == start[1]) return input->cols;
  const int64_t block_start = (int64_t)input->columns[entry] * input->block_width;
  return block_start > k ? block_start : k;
}

// The first k, from `k` on, at which both inputs store something.
BSK_INLINE int64_t bsk_next_common(const bsk_product *product, const bsk_tile *tile, int64_t k) {
  for (;;) {
    const int64_t in_a = bsk_next_stored(&product->a, tile, tile->row * BSK_PATCH, k);
    k = bsk_next_stored(&product->b, tile, tile->col * BSK_PATCH, in_a);
    if (k == in_a) return k;
  }
}
