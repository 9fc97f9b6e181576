// What the attention cases share: m queries, k keys, heads of n elements, and `batch` heads.
#pragma once

#include "data.h"
#include "sweep.h"

enum { BACKWARD = 1, CAUSAL = 2, WINDOWED = 4 }; // bits of a case's mode

typedef struct attention {
  bench *on;
  bsk_attention_params params;
  int64_t heads, queries, keys, size; // the heads are those of the whole batch
  bench_matrix q, k, v, out, lse, d_out, d_q, d_k, d_v;
  bench_matrix bias, relative_bias, d_bias, d_relative_bias; // each may have no data
  const uint8_t *mask, *mask_on_host;                        // 1 x keys
  bool backward;                                             // the pass that is planned
  bsk_plan *plan;
  void *workspace;

  // Results are checked against params.layout. If there is a dynamic one, it is planned instead.
  const bsk_layout *dynamic;
  const void *topology;
  const int32_t *key_block_lengths, *key_block_lengths_on_host;

  // Packed sequences are equally long, and `queries` and `keys` count all of them.
  int64_t sequence_tokens;
  const int32_t *offsets;
  const int32_t *key_lengths, *key_lengths_on_host, *page_table, *page_table_on_host;
} attention;

// The parameters, but for the layout, of a batch of sequences.
attention attention_job(bench *on, const bench_case *problem, int64_t batch, int64_t heads,
                        int64_t key_heads);

// Makes the parameters, but for the layout, and the tensors of the forward pass.
bool attention_start(bench *on, const bench_case *problem, attention *job);

// Makes those tensors for parameters that are already set.
bool attention_make_tensors(attention *job);

// Gives the parameters the case's own layout.
bool attention_choose_layout(attention *job, const bench_case *problem);

// Plans, runs and checks the forward pass, and then the backward one if that is the case's. It
// fills in all of the result but the time.
bool attention_verify(attention *job, const bench_case *problem, bench_result *result);

// Does that, and times the case's pass if it is correct.
bool attention_measure(attention *job, const bench_case *problem, bench_result *result);

// Whether samples of what the last pass wrote are right.
bool attention_check(const attention *job);

// Queues the pass that was planned last.
bool attention_queue(const attention *job, bsk_stream stream);

// A copy on the device.
bool attention_upload(bench *on, const int32_t *values, int64_t count, const int32_t **on_device);

void attention_shrink(bench_case *problem);

extern const bench_sweep attention_sweep;
