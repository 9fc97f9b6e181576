// The catalogue's calls of attention for serving, and with what else joins its scores.
#pragma once

#include "hardening/catalogue.h"

// The catalogue has these two, as a call's `run` tells which operation it is.
void start_attention(call *it);
void start_attention_backward(call *it);

void paged_attention(call *it, int32_t block);
void e4m3_attention(call *it, int32_t block);
void packed_attention(call *it, int32_t block);
void packed_attention_backward(call *it, int32_t block);
void low_block_attention_backward(call *it, int32_t block);
void scored_attention(call *it, int32_t block);
void scored_attention_backward(call *it, int32_t block);
void attention_merge(call *it, int32_t block);
