// Measuring squares in plain C.
#pragma once

#include "host_device/block_norms.h"
#include "host_device/summary.h"

void bsk_measure_on_cpu(const bsk_block_norms_call *call);

// One part of the input, in host memory.
void bsk_summarise_on_cpu(const bsk_summary_call *call, bsk_summary kind, int64_t index);
