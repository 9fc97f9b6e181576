// Gather and scatter in plain C.
#pragma once

#include "abi/gather.h"

// Follows the index of one listed element. `closure` is the bsk_index_job.
void bsk_exchange_on_cpu(const void *closure, const bsk_square *element);
