// Launching a checked run on the GPU.
#pragma once

#include "attention/plan.h"

typedef struct bsk_attention_run {
  const bsk_planned_attention *plan;
  bsk_attention_call call;
  char *workspace;
  bool goes_unsplit; // its workspace has no room for parts
  bsk_stream stream;
} bsk_attention_run;

static inline void *bsk_in_workspace(const bsk_attention_run *it, size_t offset) {
  return it->workspace + offset;
}

// A run may leave out the last three gradients.
static inline bool bsk_is_asked_for(const bsk_attention_call *call, bsk_attention_task task) {
  switch (task) {
  case BSK_TASK_D_BIAS: return call->d_bias;
  case BSK_TASK_D_RELATIVE: return call->d_relative;
  case BSK_TASK_D_SINKS: return call->d_sinks;
  default: return true;
  }
}

bsk_status bsk_attention_launch_all(const bsk_attention_run *it);
