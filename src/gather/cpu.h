// Gather and scatter in plain C.
#pragma once

#include "host_device/gather.h"

// Follows the index of one listed element. `closure` is the bsk_index_call.
void bsk_index_on_cpu(const void *closure, const bsk_square *element);

// Sets the bit of the block that one index reaches. `closure` is the bsk_reach_call.
void bsk_reach_on_cpu(const void *closure, const bsk_square *element);
