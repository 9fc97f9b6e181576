// What gather and scatter share: their checks, the choice of a kernel, and one pass over the
// indices.
#pragma once

#include "host_device/gather.h"
#include "plan/argument.h"

typedef struct bsk_index_arguments {
  bsk_argument listed, index, weights, addressed;
  bsk_argument sums; // the workspace of a scatter that has one
} bsk_index_arguments;

typedef enum bsk_index_method {
  BSK_INDEX_ELEMENTS, // each index is followed into memory
  BSK_INDEX_ROWS,     // the same, for whole rows
  BSK_INDEX_STAGED    // a strip of the addressed operand lies in shared memory
} bsk_index_method;

typedef struct bsk_index_plan {
  bsk_plan base;
  bsk_index_arguments arguments;
  bsk_index_call call; // all that no run changes
  bsk_index_method method;
  bsk_kernel kernel;
} bsk_index_plan;

// `listed`, `addressed` and the call's `op` must be set.
bsk_status bsk_plan_indexing(bsk_index_plan *plan, bsk_operand index, bsk_operand weights,
                             bsk_axis axis);

// The memory of one run.
typedef struct bsk_index_pointers {
  const void *listed, *index, *weights, *addressed;
  const void *listed_topology, *addressed_topology;
  const int64_t *listed_rows, *addressed_rows;
  uint64_t *bad_indices;
  void *sums;
} bsk_index_pointers;

// Shortens and binds a copy of the plan's arguments.
bsk_status bsk_bind_indexing(const bsk_index_plan *plan, const bsk_index_pointers *pointers,
                             bsk_index_arguments *bound);

bsk_status bsk_run_indexing(const bsk_index_plan *plan, const bsk_index_arguments *bound,
                            bsk_index_op op, uint64_t *bad_indices, bsk_stream stream);

// The rules on an index, and on the extents that it addresses.
bsk_status bsk_check_index_type(const bsk_argument *index);
bool bsk_covers_off_axis(bsk_place addressed, bsk_place listed, bsk_axis axis);
extern const char bsk_off_axis_rule[];

static inline int64_t bsk_extent_along(bsk_place extents, bsk_axis axis) {
  const int64_t by_axis[] = {extents.col, extents.row, extents.head, extents.batch};
  return by_axis[axis];
}
