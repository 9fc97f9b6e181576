// An operand of a memory-bound operation, from planning to the launch. A plan holds its arguments;
// a run copies them, may shorten the copies, and binds them to memory.
#pragma once

#include "host_device/squares.h"
#include "plan/plan.h"

typedef struct bsk_argument {
  const char *name; // the field that a message blames
  bsk_operand operand;
  bsk_array array;
  bsk_operand topology_memory; // without a format unless the layout is dynamic
  const void *topology;        // a run's
} bsk_argument;

// Each checks the operand, and has the plan keep its layout.
bsk_status bsk_plan_input(bsk_plan *plan, const char *name, bsk_operand operand,
                          bsk_argument *argument);
bsk_status bsk_plan_output(bsk_plan *plan, const char *name, bsk_operand operand,
                           bsk_argument *argument);

// The same, but they also take a dynamic layout. Runs must then call bsk_bind_topology.
bsk_status bsk_plan_dynamic_input(bsk_plan *plan, const char *name, bsk_operand operand,
                                  bsk_argument *argument);
bsk_status bsk_plan_dynamic_output(bsk_plan *plan, const char *name, bsk_operand operand,
                                   bsk_argument *argument);

// Uploads the layout, for an argument whose blocks are looked up by their places.
bsk_status bsk_plan_lookup(bsk_plan *plan, bsk_argument *argument);

// Whether both are dense, or they have equal layouts and orientations.
bool bsk_stored_alike(const bsk_argument *a, const bsk_argument *b);

// Checks an input that is read at each of `lead`'s elements, and makes its extents of 1 broadcast.
// It must be dense, or stored like `lead`.
bsk_status bsk_follow(bsk_argument *follower, const bsk_argument *lead);

bsk_status bsk_require_wide_float(const bsk_argument *argument);

// Refuses two arguments, naming their extents and the rule that those break.
bsk_status bsk_refuse_extents(const bsk_argument *a, const bsk_argument *b, const char *rule);

static inline bsk_place bsk_extents(const bsk_argument *argument) {
  const bsk_operand *operand = &argument->operand;
  return (bsk_place){operand->batch, operand->heads, bsk_rows(operand), bsk_cols(operand)};
}

// Applies a run's extents, of which NULL leaves the planned one.
bsk_status bsk_shorten(bsk_argument *argument, const int64_t *rows, const int64_t *cols);

// Cuts a dense argument's rows and columns down to those of `lead`.
void bsk_shorten_to(bsk_argument *argument, const bsk_argument *lead);

// Gives an argument a run's memory. Pass the result to bsk_check_regions with the run's others.
bsk_region bsk_bind(bsk_argument *argument, const void *data, bsk_access access);

// The same for its topology, which must be NULL unless its layout is dynamic.
bsk_region bsk_bind_topology(bsk_argument *argument, const char *name, const void *topology);

// Lets `follower`, which is stored like `lead`, find its blocks in the same arrays.
void bsk_share_lookup(bsk_argument *follower, const bsk_argument *lead);
