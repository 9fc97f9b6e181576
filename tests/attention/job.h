// One attention problem on a device, with the tensors of both passes.
#pragma once

#include "support/tensor.h"

enum { MAX_BATCH = 4 };

typedef struct job {
  bsk_attention_params params;
  const float *scale;
  int32_t query_lengths[MAX_BATCH], key_lengths[MAX_BATCH]; // used if the params ask for them
  tensor q, k, v, mask, bias, out, lse, d_out, d_q, d_k, d_v, d_bias;
  tensor relative, d_relative;
  tensor sinks, d_sinks;                            // see job_add_sinks
  tensor key_block_lengths, page_table, offsets[2]; // the last of queries and keys
  tensor d_lse, key_scales, value_scales;           // only if a test makes them
  const void *topology;                             // for plans of a dynamic layout
  target *on;
  int seed;                     // for messages
  bsk_plan *forward, *backward; // NULL where a forced variant refuses
  size_t backward_workspace;    // 0 for what the plan asks
  size_t forward_workspace;     // the same
  buffer lengths;
} job;

// Lists the variants that take f16 and bf16, for programs that have no f32.
const char *half_variant(int index);

// Parameters for one sequence of `heads` heads, in the shape of the layout.
bsk_attention_params plain_params(const bsk_layout *layout, int64_t heads, int64_t size,
                                  bsk_type type);

// Plans both passes, and takes over the layouts. All tensors start as NaN.
job job_new(target *on, bsk_attention_params params);
void job_free(job *work);

// The tensors alone, for the oracle. It does not take over the layouts.
job job_unplanned(target *on, bsk_attention_params params);
void job_free_tensors(job *work);

// Gives the backward pass a gradient of lse.
void job_add_d_lse(job *work, rng *random);

// Gives each head a sink that takes a fair share of the weight, and asks for their gradient.
void job_add_sinks(job *work, rng *random);

// Normal inputs, a mask that hides a quarter, key blocks of any length, and NaN in every token past
// a valid length.
void job_fill(job *work, rng *random);

// Enough for either pass.
buffer job_workspace(const job *work);

// These two only launch.
void job_launch_forward(const job *work, const buffer *scratch, bsk_stream stream);
void job_launch_backward(const job *work, const buffer *scratch, bsk_stream stream);

// Each runs with no more workspace than it needs, downloads the results, and returns false if the
// pass has no plan.
bool job_forward(job *work);
bool job_backward(job *work);

// The valid length of a batch entry.
int64_t valid_queries(const job *work, int64_t batch);
int64_t valid_keys(const job *work, int64_t batch);

// Plans both passes again, for a dynamic layout that stands in for the job's own.
void job_plan_dynamic(job *work, const bsk_layout *dynamic, const void *topology);

// Runs both passes of `fixed`, whose results must be those that `other` has downloaded, bit for
// bit. Only a d_q that is summed in any order may differ, by rounding.
void job_expect_same(job *fixed, const job *other);

// Runs both passes, and holds each element to the oracle's, within what rounding can do to it.
void job_verify_bounds(job *work);

// The same for results that are in the tensors' values already.
void job_hold_to_bounds(const job *work, bool with_gradients);

// As job_verify, for results that are in the tensors' values already.
void job_hold_to_unfused(const job *work, bool with_gradients);

// Runs both passes and holds them to their bounds, and each result may err only twice as much as
// unfused attention does. That takes many elements: with few, the unfused errors may vanish by
// luck.
void job_verify(job *work);
