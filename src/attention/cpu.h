// Attention in plain C, a token at a time and in doubles.
#pragma once

#include "host_device/attention_merge.h"

// The backward tasks must come in their order.
void bsk_attention_on_cpu(const bsk_attention_call *call, bsk_attention_task task);

// The gradient of one score, once the queries' gradient is done. It is 0 for one that is not seen.
double bsk_attention_dS_on_cpu(const bsk_attention_call *call, bsk_walk_item query, int32_t key);

void bsk_attention_merge_on_cpu(const bsk_merge_call *call);
