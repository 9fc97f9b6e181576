// Filling one argument from another. Every move is this, and so are a scatter's first and last
// step.
#pragma once

#include "host_device/move.h"
#include "plan/argument.h"

typedef struct bsk_transfer {
  bsk_place_map map;
  bsk_tiling tiling;
  const bsk_kernel *kernel;
  int thread_elements; // 0 if the kernel takes a square at a time
  bool by_lines;       // unless the input is absent
} bsk_transfer;

// Each element to its own place.
extern const bsk_place_map bsk_direct_map;

// The arguments' extents must fit the map, and their types be the same or both floats. `in` must
// have its lookup, unless no run gives it memory.
bsk_status bsk_plan_transfer(bsk_plan *plan, const bsk_argument *in, const bsk_argument *out,
                             bsk_place_map map, bsk_transfer *transfer);

// An input without memory reads as absent.
bsk_status bsk_run_transfer(const bsk_plan *plan, const bsk_transfer *transfer,
                            const bsk_argument *in, const bsk_argument *out, double fill,
                            bsk_stream stream);
