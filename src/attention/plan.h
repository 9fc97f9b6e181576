// The inside of an attention plan.
#pragma once

#include "attention/variants.h"
#include "host_device/walk_build.h"
#include "plan/plan.h"

// One launch of a run.
typedef struct bsk_attention_launch {
  const char *name;
  const bsk_kernel *kernel;
  int64_t ctas;
  bsk_attention_task task;
  bool needs_maps; // its argument is a bsk_attention_sm90_call
  bool adds_parts;
  bool needs_no_walk; // so it may run beside the kernel that builds one
} bsk_attention_launch;

// A walk that each run builds from its topology.
typedef struct bsk_dynamic_walk {
  bsk_walk_recipe recipe;
  int32_t pattern_slots;
  int64_t ctas;                                     // 0 if there is no such walk
  size_t items, costs, tiles, spans, splits, parts; // offsets in the workspace
} bsk_dynamic_walk;

// The workspace starts with the counters; lse2, the deltas, d_q_sums, dynamic walks and the
// sums of parts follow.
enum { BSK_COUNTER_BYTES = 16 };

typedef struct bsk_planned_attention {
  bsk_plan base;
  bsk_attention_problem problem; // its call has the tables too
  const bsk_attention_variant_row *variant;
  bsk_dynamic_walk dynamic_walks[2]; // by side
  int32_t most_parts;                // of split items
  size_t part_sums;                  // their offset, which is all the workspace without them
  bsk_attention_launch launches[5];
  int launch_count;
} bsk_planned_attention;

extern const bsk_operation bsk_attention_passes[2];
