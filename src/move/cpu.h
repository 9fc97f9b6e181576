// Moves in plain C.
#pragma once

#include "host_device/move.h"

// `closure` is the bsk_transfer_call.
void bsk_transfer_on_cpu(const void *closure, const bsk_square *element);

// One edge block, counted through all slabs.
void bsk_clear_edge_on_cpu(const bsk_padding_call *call, int64_t index);
