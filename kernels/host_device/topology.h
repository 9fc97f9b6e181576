// The inside of a topology: the arrays that a plan uploads for an ordinary layout, in one buffer.
//
//     x . x     by rows      starts  0 2 2 3      columns  0 2 1 ?
//     . . .     by columns   starts  0 1 2 3      columns  0 2 0 ?      blocks  0 2 1 ?
//     . x .     places       (0, 0) (0, 2) (2, 1) ?
//
// Patterns are stacked, as in a layout. The arrays have room for the capacity, and what lies past
// the count (?) is stale.
#pragma once

#include "host_device/squares.h"

typedef struct bsk_csr {
  int32_t *starts, *columns, *blocks; // as in a bsk_view
} bsk_csr;

typedef struct bsk_topology_arrays {
  const int32_t *count;        // of blocks, over all patterns; it is the last of the rows' starts
  bsk_csr by_rows, by_columns; // the second is all NULL under BSK_ROWS_ONLY
  bsk_block_place *places;     // COO, as in a bsk_tiling
} bsk_topology_arrays;
