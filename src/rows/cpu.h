// The row operations in plain C. `extents` are those of the input.
#pragma once

#include "host_device/rows.h"

void bsk_softmax_on_cpu(const bsk_softmax_call *call, bsk_place extents);
void bsk_softmax_backward_on_cpu(const bsk_softmax_call *call, bsk_place extents);
void bsk_reduce_on_cpu(const bsk_reduce_call *call, bsk_place extents);
