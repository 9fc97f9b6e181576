// Problems drawn from a seed, which kernels cannot be fitted to.
//
// A problem's yardstick is the slower of dense work of its size and a copy of its fewest bytes. Its
// efficiency is the yardstick's time over its own, so 1 means that sparsity costs nothing.
#pragma once

#include "bench.h"

typedef struct bench_sweep {
  const char *name;
  int count;
  bench_case (*draw)(int number); // with random_below
  const bench_family *family;
} bench_sweep;

// NULL, after saying so, if there is none of that name.
const bench_sweep *find_sweep(const char *name);

// Prints each problem as it goes, and then the means. False if one failed or was wrong.
bool run_sweep(bench *on, const bench_sweep *sweep, int64_t seed, const bench_case *overrides,
               bool json);
