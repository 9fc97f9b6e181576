// bsk-bench's command line.
#pragma once

#include "sweep.h"

typedef struct options {
  char **patterns; // names of cases, or globs
  int pattern_count;
  bsk_backend backend;
  const char *variant, *matrix_dir, *pattern_dir;
  const bench_sweep *sweep; // in place of cases
  int64_t seed;
  bool tune, json, list, help;
  bench_case overrides; // zero leaves a case's own value; `file` is --matrix
} options;

extern const char usage[];

bool parse_options(int argc, char **argv, options *parsed);

void apply_overrides(const bench_case *overrides, bench_case *problem);
