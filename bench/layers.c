// The cases of linear layers with few tokens or a long k.
#include "bench.h"

const bench_family layers_family = {NULL, 0, NULL};
