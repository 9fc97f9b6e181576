// Planning the tables of a bsk_walk. It needs no device.
#pragma once

#include "attention/problem.h"
#include "core/memory.h"
#include "host_device/walk_build.h"
#include "layout/layout.h"

typedef struct bsk_walk_shape {
  bsk_side side;
  int32_t tile_rows, step_cols; // 64 or 128; a tile of 128 rows needs blocks at least as large
  int64_t l2_bytes;
  int32_t workers; // that take items at once
  bool may_split, in_pairs;
} bsk_walk_shape;

typedef struct bsk_walk_tables {
  bsk_walk walk; // all but its pointers
  bsk_walk_recipe recipe;
  int32_t most_parts; // of split items

  // A dynamic layout has the first, the most spans of one pattern, and any other the rest. There
  // are no items or parts if the device orders them.
  int32_t pattern_slots;
  bsk_list items, tiles, spans, parts;
  bsk_split_counts splits;
} bsk_walk_tables;

// Whether only a run knows the items' costs. Packed sequences that must all be within about a tile
// of the longest are ordered as if they were padded; the backward pass has no rows for such tiles.
static inline bool bsk_orders_on_device(const bsk_attention_problem *problem, bsk_side side) {
  const bsk_attention_call *call = &problem->call;
  const bool as_if_padded = problem->pass == BSK_FORWARD && !call->bottom_right &&
                            !bsk_counts_slots(call, side, 2 * BSK_STEP) &&
                            !bsk_counts_slots(call, side, BSK_STEP);
  return problem->asked.layout->is_dynamic || (call->packed[side] && !as_if_padded);
}

// Destroy the tables whether or not this succeeds.
bsk_status bsk_walk_build(const bsk_attention_problem *problem, bsk_walk_shape shape,
                          bsk_walk_tables *tables);
void bsk_walk_destroy(bsk_walk_tables *tables);
