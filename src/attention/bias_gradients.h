// Planning the tiles of the biases' gradients. It needs no device.
#pragma once

#include "attention/problem.h"
#include "device/context.h"
#include "host_device/bias_gradients.h"

// For BSK_TASK_D_BIAS or BSK_TASK_D_RELATIVE. It does not depend on the layout's blocks, so a
// topology gives the bits of an ordinary layout.
bsk_bias_tiling bsk_bias_tiling_of(const bsk_attention_problem *problem, bsk_attention_task task,
                                   int32_t side, const bsk_device_facts *facts);

int64_t bsk_ctas_adding_shares(const bsk_bias_tiling *tiling);

// Whether it sums into copies in the workspace.
static inline bool bsk_has_copies(const bsk_bias_tiling *tiling) {
  return tiling->is_relative || tiling->shares > 1;
}
