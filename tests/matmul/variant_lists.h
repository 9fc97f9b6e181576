// The matmul's variants for run_on_targets, apart by whether they take a compressed input. Those
// for grouped products have tests of their own.
#pragma once

#include <string.h>

#include "support/harness.h"

static inline const char *listed_variant(int index, bool compressed) {
  const char *name;
  for (int i = 0; (name = bsk_matmul_variant(i)); i++) {
    const bool takes_both = strncmp(name, "sm", 2) != 0;
    if (strstr(name, "grouped")) continue;
    if ((takes_both || (strstr(name, "-s24-") != NULL) == compressed) && index-- == 0) break;
  }
  return name;
}

static inline const char *uncompressed_variant(int index) { return listed_variant(index, false); }
static inline const char *compressed_variant(int index) { return listed_variant(index, true); }
