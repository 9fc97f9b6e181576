// A layout's blocks by the rows that an operation sees, which are its columns if it is transposed.
#pragma once

#include <bsk/operand.h>

#include "layout/layout.h"

typedef struct bsk_block_index {
  bsk_layout *layout; // as the operation sees it
  int32_t *blocks;    // each entry's packed block; NULL if that is the entry itself
} bsk_block_index;

bsk_status bsk_block_index_create(const bsk_layout *layout, bsk_orientation orientation,
                                  bsk_block_index *index);

// A zeroed index is ignored.
void bsk_block_index_destroy(bsk_block_index *index);

static inline int32_t bsk_packed_block(const bsk_block_index *index, int32_t entry) {
  return index->blocks ? index->blocks[entry] : entry;
}
