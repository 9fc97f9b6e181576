// Gather, scatter, and the blocks that their indices reach.
#pragma once

#include <bsk/gather.h>

#include "host_device/squares.h"

// What happens between a listed element and the one that its index addresses.
typedef enum bsk_index_op {
  BSK_INDEX_READ,
  BSK_INDEX_WRITE,
  BSK_INDEX_ADD, // 16-bit floats are added to an addressed array of f32
  BSK_INDEX_MAX
} bsk_index_op;

typedef struct bsk_index_call {
  bsk_array listed, index, weights, addressed; // weights.data may be NULL
  bsk_tiling tiling;                           // of listed
  uint64_t *bad_indices;                       // or NULL
  int64_t extent;                              // of addressed, along the axis
  int64_t heads;                               // of listed
  bsk_axis axis;
  bsk_index_op op;
  int32_t element_bytes; // of listed

  // For the staged kernels.
  int32_t row_shift; // the logarithm of the rows that a CTA takes
  int32_t slots;     // of int16_t, in shared memory before the cells
  bool keep;         // a scatter starts from out's values
} bsk_index_call;

typedef struct bsk_reach_call {
  bsk_array index;
  bsk_tiling tiling;
  uint32_t *bits; // one for each block of the grid, in the order of a mask
  int64_t extent, batch, heads, block_rows, block_cols;
  int32_t block;
  bsk_axis axis;
} bsk_reach_call;

// Moves `place` to where an element's index points. False if that is out of range.
BSK_INLINE bool bsk_follow_index(const bsk_array *index, const bsk_square *element, bsk_axis axis,
                                 int64_t extent, bsk_place *place) {
  const int64_t at = bsk_square_offset(&index->view, element);
  const int64_t value = index->view.type == BSK_I64 ? ((const int64_t *)index->data)[at]
                                                    : ((const int32_t *)index->data)[at];
  place->batch = axis == BSK_AXIS_BATCH ? value : element->place.batch;
  place->head = axis == BSK_AXIS_HEAD ? value : element->place.head;
  place->row = axis == BSK_AXIS_ROW ? value : element->place.row;
  place->col = axis == BSK_AXIS_COL ? value : element->place.col;
  return value >= 0 && value < extent;
}

// The bit of the block that an element's index reaches, or -1.
BSK_INLINE int64_t bsk_reached_bit(const bsk_reach_call *call, const bsk_square *element) {
  bsk_place place;
  if (!element->length ||
      !bsk_follow_index(&call->index, element, call->axis, call->extent, &place))
    return -1;
  const int64_t pattern =
      (call->batch > 1 ? place.batch : 0) * call->heads + (call->heads > 1 ? place.head : 0);
  return (pattern * call->block_rows + place.row / call->block) * call->block_cols +
         place.col / call->block;
}

enum {
  BSK_INDEX_SIDE = 32,                 // of the squares in which single indices are followed
  BSK_STAGED_SHARED_BYTES = 96 * 1024, // every supported GPU has that much
  BSK_WARP_ROW_BYTES = 2048            // of a row, that one warp moves
};

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_index_generic_kernel, bsk_reach_kernel;
extern const bsk_kernel bsk_index_rows_kernels[BSK_WIDE_FLOATS];
extern const bsk_kernel bsk_staged_read_kernels[BSK_ELEMENT_SIZES];
extern const bsk_kernel bsk_staged_write_kernels[BSK_ELEMENT_SIZES];
extern const bsk_kernel bsk_staged_add_kernels[BSK_WIDE_FLOATS];
extern const bsk_kernel bsk_staged_max_kernels[BSK_WIDE_FLOATS];
BSK_END_DECLS
