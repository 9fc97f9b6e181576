// Walking layouts whose levels may broadcast.
#pragma once

#include "layout/layout.h"

typedef struct bsk_entry_range {
  int32_t first, end;
} bsk_entry_range;

// The stored blocks of one block row of matrix (batch, head).
static inline bsk_entry_range bsk_layout_row(const bsk_layout *layout, int64_t batch, int64_t head,
                                             int64_t block_row) {
  const bsk_block_grid *grid = &layout->grid;
  const int64_t pattern = batch % grid->batch * grid->heads + head % grid->heads;
  const int32_t *start = layout->starts + pattern * layout->block_rows + block_row;
  return (bsk_entry_range){start[0], start[1]};
}

// Adds the block columns that a list of int32_t holds, in any order and with repeats, and empties
// the list. A failure of the list becomes the builder's.
void bsk_builder_add_unsorted(bsk_layout_builder *builder, int32_t stacked_row, bsk_list *columns);
