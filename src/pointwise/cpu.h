// Elementwise arithmetic in plain C.
#pragma once

#include "host_device/elementwise.h"

// `closure` is the bsk_elementwise_call.
void bsk_elementwise_on_cpu(const void *closure, const bsk_square *element);
