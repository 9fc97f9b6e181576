// A dynamic layout and a topology that hold the blocks of an ordinary layout.
#pragma once

#include "support/tensor.h"

typedef struct twin {
  bsk_layout *layout; // dynamic
  buffer topology;    // its room past the count is POISON
} twin;

// The capacity is that of the fullest row and the fullest pattern, with `spare` blocks more in
// each.
twin twin_new(bsk_context *context, const bsk_layout *layout, int64_t spare);

// Builds the topology again, from another layout that fits.
void twin_set(twin *dynamic, const bsk_layout *layout);

void twin_free(twin *dynamic);

// The same operand over the dynamic layout, with its batch, type and orientation.
bsk_operand twin_operand(const twin *dynamic, bsk_operand operand);
