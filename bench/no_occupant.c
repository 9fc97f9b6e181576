#include "occupant.h"

bool with_occupant(bool (*work)(void *closure), void *closure) {
  (void)work, (void)closure;
  return bench_fail("this build has no GPU to keep busy");
}
