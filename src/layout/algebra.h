// What the makers of derived layouts share.
#pragma once

#include <stdbool.h>

#include "host_device/row_merge.h"
#include "layout/layout.h"

// The stored blocks of one block row of matrix (batch, head).
static inline bsk_entry_range bsk_layout_row(const bsk_layout *layout, int64_t batch, int64_t head,
                                             int64_t block_row) {
  const bsk_block_grid *grid = &layout->grid;
  const int64_t pattern = batch % grid->batch * grid->heads + head % grid->heads;
  const int32_t *start = layout->starts + pattern * layout->block_rows + block_row;
  return (bsk_entry_range){start[0], start[1]};
}

// A dynamic layout equals itself alone, and says nothing of its topologies.
bool bsk_layouts_equal(const bsk_layout *a, const bsk_layout *b);

// Appends a block to a list of int64_t, as a key that sorts in packed order.
void bsk_note_block(bsk_list *keys, int32_t stacked_row, int32_t block_col);

// Adds the blocks of such a list, which may be in any order and repeat, and empties it. A failure
// of the list becomes the builder's.
void bsk_builder_add_noted(bsk_layout_builder *builder, bsk_list *keys);
