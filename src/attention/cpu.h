// Attention in plain C, a token at a time and in doubles.
#pragma once

#include "host_device/attention_merge.h"

// The backward tasks must come in their order.
void bsk_attention_on_cpu(const bsk_attention_call *call, bsk_attention_task task);

void bsk_attention_merge_on_cpu(const bsk_merge_call *call);
