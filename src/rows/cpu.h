// The row operations in plain C. `extents` are those of the input.
#pragma once

#include "abi/rows.h"

void bsk_softmax_on_cpu(const bsk_softmax_job *job, bsk_place extents);
void bsk_softmax_backward_on_cpu(const bsk_softmax_job *job, bsk_place extents);
void bsk_reduce_on_cpu(const bsk_reduce_job *job, bsk_place extents, bsk_reduction reduction);
