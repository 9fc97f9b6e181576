// The cases of layers with an epilogue, and a GPU that is busy.
#include "bench.h"

const bench_family epilogues_family = {NULL, 0, NULL};
