// The cases of odd types, strides and lengths.
#include "bench.h"

const bench_family odd_family = {NULL, 0, NULL};
