// Measuring an operand's squares, from which a layout is chosen.
#pragma once

#include <float.h>

#include "host_device/squares.h"

typedef struct bsk_measure {
  bsk_block_place block; // of the new layout, that the square lies in
  double energy;         // the sum of squares; 0 only if every element is
} bsk_measure;

typedef struct bsk_block_norms_call {
  bsk_array in;
  bsk_tiling tiling;
  bsk_measure *measures; // one for each square
  int64_t heads;
  int32_t block, block_rows; // of the new layout
} bsk_block_norms_call;

// A square that underflows must not make its block look empty.
BSK_INLINE double bsk_energy(double value) {
  return value != 0 && value * value == 0 ? DBL_MIN : value * value;
}

BSK_INLINE bsk_measure bsk_measure_of(const bsk_block_norms_call *call, bsk_place place,
                                      double energy) {
  const int64_t pattern = place.batch * call->heads + place.head;
  const bsk_measure measure = {{(int32_t)(pattern * call->block_rows + place.row / call->block),
                                (int32_t)(place.col / call->block)},
                               energy};
  return measure;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_block_norms_kernel;
BSK_END_DECLS
