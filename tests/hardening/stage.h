// A call with its memory. Inputs are small integers that repeat every three matrices, so sums are
// exact in any order, and a long batch must repeat a short one's results. There are no guard bytes,
// so that the sanitizers see every step outside.
#pragma once

#include "hardening/catalogue.h"
#include "support/tensor.h"

typedef struct bytes {
  uint8_t *data;
  size_t count;
} bytes;

typedef struct stage {
  bsk_context *context;
  call it;                  // its arguments point to the memory
  bytes memory[MAX_FIELDS]; // by pointer, on the device
  bytes inputs[MAX_FIELDS]; // one period of what is read, on the host
  bytes workspace;
} stage;

enum { PERIOD = 3 };

// Fills the inputs, and leaves the outputs as they were allocated. It borrows the call's layouts.
stage stage_new(bsk_context *context, call it);
void stage_free(stage *set);

// Replaces the workspace by a fresh one.
void stage_fit(stage *set, const bsk_plan *plan);

// Restores the inputs that a run changes, and sets every byte of the outputs and the workspace.
void stage_reset(const stage *set, uint8_t value);

// Runs, and waits.
void stage_run(const stage *set, const bsk_plan *plan);

// All that is written must equal the other stage's, or if it is longer, repeat that.
void expect_same_results(const stage *set, const stage *other, const bsk_plan *plan);

// Since a reset to POISON.
void expect_nothing_written(const stage *set);
