// What was asked of attention, checked.
#pragma once

#include <bsk/attention.h>

#include "host_device/attention.h"

typedef enum bsk_pass { BSK_FORWARD, BSK_BACKWARD } bsk_pass;

typedef struct bsk_attention_problem {
  bsk_attention_params asked; // with the gradients' operands filled in, or cleared if forward
  bsk_pass pass;
  int32_t widest;          // of the head size and the value size
  bsk_attention_call call; // its extents, its band and its dense views
} bsk_attention_problem;

static inline bool bsk_is_paged(const bsk_attention_problem *problem) {
  return problem->asked.page_table.format != BSK_NO_FORMAT;
}

// The layout as an operand whose rows are those of a walk.
bsk_operand bsk_scores_from(const bsk_attention_problem *problem, bsk_side side);

bsk_status bsk_attention_problem_init(const bsk_attention_params *params, bsk_pass pass,
                                      bsk_attention_problem *problem);
