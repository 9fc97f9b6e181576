// The catalogue's calls for mixtures of experts.
#pragma once

#include "hardening/catalogue.h"

// The catalogue has this one, as a call's `run` tells which operation it is.
void start_matmul(call *it);

void gated_groups(call *it, int32_t block);
void gradient_of_gates(call *it, int32_t block);
void sums_of_groups(call *it, int32_t block);
void scaled_groups(call *it, int32_t block);
void route(call *it, int32_t choices);
void combine(call *it, int32_t choices);
void combine_backward(call *it, int32_t block);
void quantise(call *it, int32_t height);
