// Attention in plain C, a token at a time and in doubles.
#pragma once

#include "host_device/attention.h"

void bsk_attention_cpu(const bsk_attention_call *call);
void bsk_attention_backward_cpu(const bsk_attention_call *call);
