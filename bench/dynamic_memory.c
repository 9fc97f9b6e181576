// The cases of memory-bound operations on patterns that are built on the device.
#include "bench.h"

const bench_family dynamic_memory_family = {NULL, 0, NULL};
