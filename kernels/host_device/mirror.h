// The topology of a transpose. Its rows are the input's columns and the reverse, so nothing is
// sorted: each thread copies one start and one entry.
#pragma once

#include "host_device/topology.h"

typedef struct bsk_mirror_call {
  bsk_topology_arrays in, out;
  int32_t block_rows, block_cols, patterns; // of `in`
} bsk_mirror_call;

// There must be a thread for each block of the capacity, and for each start of either orientation.
BSK_INLINE void bsk_mirror_topology(const bsk_mirror_call *call, int64_t thread) {
  const bsk_topology_arrays *in = &call->in, *out = &call->out;
  const bool with_columns = out->by_columns.starts;
  if (thread <= call->patterns * call->block_cols)
    out->by_rows.starts[thread] = in->by_columns.starts[thread];
  if (with_columns && thread <= call->patterns * call->block_rows)
    out->by_columns.starts[thread] = in->by_rows.starts[thread];
  if (thread >= *in->count) return;

  const int32_t source = in->by_columns.blocks[thread];
  const bsk_block_place from = in->places[source];
  const bsk_block_place to = {from.stacked_row / call->block_rows * call->block_cols + from.col,
                              from.stacked_row % call->block_rows};
  out->places[thread] = to;
  out->by_rows.columns[thread] = to.col;
  if (!with_columns) return;
  out->by_columns.columns[source] = from.col;
  out->by_columns.blocks[source] = (int32_t)thread;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_mirror_kernel;
BSK_END_DECLS
