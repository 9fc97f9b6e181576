// A tile of a sparse output (SDDMM), gathered from rows and columns that need not be neighbours.
//
// It is made of square units: a block, or 64 x 64 of a larger one. With blocks of 64:
//
//             cols   0  192  256   -1
//     rows    64  [  3    4   -1   -1 ]   blocks
//            320  [ -1    9   10   -1 ]
#pragma once

#include "host_device/matmul.h"

enum { BSK_SDDMM_ROWS = 128, BSK_SDDMM_COLS = 256, BSK_LARGEST_SDDMM_UNIT = 64 };

// So many rows of tiles go through the columns together, to share them in L2.
enum { BSK_RASTER_ROWS = 16 };

// Larger units leave the arrays' ends unused. -1 means none.
typedef struct bsk_sddmm_tile {
  int32_t rows[BSK_SDDMM_ROWS / BSK_PATCH]; // the first row of each row of units
  int32_t cols[BSK_SDDMM_COLS / BSK_PATCH];
  int32_t blocks[BSK_SDDMM_ROWS / BSK_PATCH][BSK_SDDMM_COLS / BSK_PATCH]; // where each is stored
} bsk_sddmm_tile;

// The side of a unit. A dense output has the largest.
BSK_INLINE int bsk_sddmm_unit(const bsk_view *out) {
  return out->is_sparse && out->block_height < BSK_LARGEST_SDDMM_UNIT ? out->block_height
                                                                      : BSK_LARGEST_SDDMM_UNIT;
}
