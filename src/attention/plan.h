// The inside of an attention plan.
#pragma once

#include "attention/variants.h"
#include "host_device/bias_gradients.h"
#include "host_device/select.h"
#include "host_device/walk_build.h"
#include "plan/plan.h"

// The struct that a kernel takes.
typedef enum bsk_attention_argument {
  BSK_TAKES_ATTENTION_CALL,
  BSK_TAKES_SM90_CALL,
  BSK_TAKES_DECODE_CALL,
  BSK_TAKES_SELECT_CALL,
  BSK_TAKES_BIAS_CALL
} bsk_attention_argument;

// One launch of a run.
typedef struct bsk_attention_launch {
  const char *name;
  const bsk_kernel *kernel;
  int64_t ctas;
  bsk_attention_task task;
  bsk_attention_argument argument;
  bool joins_parts;
  bool needs_no_walk; // so it may run beside the kernel that builds one
} bsk_attention_launch;

// A walk whose items each run orders, and whose spans it writes if it has a topology.
typedef struct bsk_dynamic_walk {
  bsk_walk_recipe recipe;
  int32_t pattern_slots;
  int64_t ctas;                                     // 0 if there is no such walk
  size_t items, costs, tiles, spans, splits, parts; // offsets in the workspace
} bsk_dynamic_walk;

// The parts that a task may leave in the workspace.
typedef struct bsk_planned_parts {
  int32_t count, rows, width;
  size_t records, sums; // offsets in the workspace; only decoding has the first
} bsk_planned_parts;

// The gradient of the bias or of the relative bias.
typedef struct bsk_planned_bias {
  bsk_bias_tiling tiling;
  size_t sums; // an offset in the workspace, or 0 for none
} bsk_planned_bias;

static inline bsk_side bsk_side_of(bsk_attention_task task) {
  return task == BSK_TASK_D_KEYS ? BSK_BY_KEYS : BSK_BY_QUERIES;
}

// The workspace starts with the counters; lse2, the deltas, d_q_sums, dynamic walks and the
// sums of shares and of parts follow.
enum { BSK_COUNTER_BYTES = 16 };

typedef struct bsk_planned_attention {
  bsk_plan base;
  bsk_attention_problem problem; // its call has the tables too
  const bsk_attention_variant_row *variant;
  bsk_dynamic_walk dynamic_walks[2]; // these three by side
  bsk_decode_tiling tilings[2];
  bsk_planned_parts parts[2];
  bsk_planned_bias biases[2];                    // the second is the relative one
  size_t least_workspace_bytes;                  // with which a run may go unsplit
  const struct bsk_planned_attention *lean_twin; // for a run with less; may be NULL
  bsk_attention_launch launches[11];
  int launch_count;
} bsk_planned_attention;

extern const bsk_operation bsk_attention_passes[2];
