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
  UNPAD, // from rows padded to 16 elements
  CONVERT,
  GATHER,
  SCATTER_SUM
};

typedef struct memory_job {
  enum memory_mode mode;
  bsk_plan *plan;
  bench_matrix in, second, out; // the second input is dy, a vector or the index
  int32_t *indices;             // the host's copy
  void *workspace;
} memory_job;

// The operands of a case, whose mode is one of those. Without a block its matrices are dense. Fills
// in the result's shape and bytes.
bool make_memory_job(bench *on, const bench_case *problem, memory_job *work, bench_result *result);

bool check_memory_job(bench *on, const memory_job *work, bool *correct);

// Makes, plans, checks and times the job.
bool run_memory_case(bench *on, const bench_case *problem, bench_result *result);

void shrink_memory_case(bench_case *problem);

#define MEMORY_CASE(name, run, mode, type, block)                                                  \
  BENCH_CASE(name "-b" #block, run, mode, 4096, 4096, 0, 32, block, 0.25, type)
