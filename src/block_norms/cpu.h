// Measuring squares in plain C.
#pragma once

#include "host_device/block_norms.h"

void bsk_measure_on_cpu(const bsk_block_norms_call *call);
