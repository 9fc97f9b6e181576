// What the libFuzzer targets share. Each holds a reader to its promises, and aborts on a broken
// one.
#pragma once

#include <bsk/bsk.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort();             \
  } while (0)
