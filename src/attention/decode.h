// Planning the tiles of the decoding kernels. It needs no device.
#pragma once

#include "attention/problem.h"
#include "device/context.h"
#include "host_device/select.h"

// Whether the heads of each key head have one pattern.
bool bsk_heads_share_patterns(const bsk_attention_problem *problem);

// Whether a tile with so many columns could be longer than a worker's share.
static inline bool bsk_is_worth_splitting(int64_t columns) {
  return columns > (BSK_LEAST_SHARE - BSK_TILE_OVERHEAD) * BSK_STEP;
}

// It does not depend on the layout's blocks, so a topology gives the bits of an ordinary layout.
bsk_decode_tiling bsk_decode_tiling_of(const bsk_attention_problem *problem,
                                       bsk_attention_task task, const bsk_device_facts *facts);

bsk_decode_tiling bsk_select_tiling_of(const bsk_attention_problem *problem);
