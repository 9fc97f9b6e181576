// Routing, combining and quantising in plain C.
#pragma once

#include "host_device/experts.h"

void bsk_route_on_cpu(const bsk_route_call *call);
void bsk_combine_on_cpu(const bsk_combine_call *call);
void bsk_combine_backward_on_cpu(const bsk_combine_call *call);

// What one CTA would.
void bsk_quantise_on_cpu(const bsk_quantise_call *call, uint32_t cta);
