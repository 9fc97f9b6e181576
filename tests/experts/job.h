// One grouped product, run on a target and compared element by element with sums in doubles.
#pragma once

#include "matmul/trial.h"

typedef struct job {
  uint64_t seed;
  type_set types;
  int64_t tokens, groups;
  int64_t inputs, outputs; // of a token, before a gate
  int64_t source_rows;     // that are gathered from
  int64_t fewer_tokens;    // than planned, and as many fewer source rows
  const int32_t *offsets;  // NULL draws some, with tokens before and after the groups

  // The weights, or with a ragged k their gradient: outputs x inputs, unless they are flipped.
  int32_t block; // or 0
  bool flipped, compressed, dynamic, one_pattern;

  bool weights_first; // W x^T, for a product that is not ragged; with a ragged k, x^T dy
  bool unaligned;     // the output
  bool has_nan;       // in one token

  bsk_matmul_params params; // all but the operands and the variant; scales as in x W^T
  bsk_matmul_args args;     // the host values but the extents
} job;

// False if the target is a variant that does not take the problem.
bool run_job(target *on, job it);
