// The cases of attention on patterns that are built on the device.
#include "bench.h"

const bench_family dynamic_attention_family = {NULL, 0, NULL};
