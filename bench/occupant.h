// Holding one multiprocessor from another stream, as a collective's kernel does. A build without
// CUDA has no_occupant.c, and never calls this.
#pragma once

#include "bench.h"

// Runs `work` while the multiprocessor is held. It must not allocate, free or load a kernel, which
// would wait for the occupant.
bool with_occupant(bool (*work)(void *closure), void *closure);
