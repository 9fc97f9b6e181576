// Checking and timing one memory-bound operation.
#pragma once

#include "data.h"

enum memory_mode {
  SOFTMAX,
  SOFTMAX_BACKWARD,
  ROW_SUM,
  ROW_MAX,
  COL_SUM,
  ROW_ADD,
  TRANSPOSE,
  PACK,
  UNPACK,
  CONVERT,
  GATHER,
  SCATTER_SUM
};

// The case's mode is one of those. Without a block its matrices are dense.
bool run_memory_case(bench *on, const bench_case *problem, bench_result *result);
