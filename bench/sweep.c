// Problems drawn from a seed.
#include "bench.h"
