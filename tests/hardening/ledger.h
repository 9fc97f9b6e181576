// Counts the library's allocations on the host and on the device, and fails one of them. The linker
// sends calloc, realloc and free here.
#pragma once

#include "support/harness.h"

typedef struct ledger {
  int requests;
  int live; // not yet released
  size_t host_bytes, peak_host_bytes, device_bytes;
} ledger;

enum { NONE_FAILS = -1 };

// Starts counting. The request of that number, from 0, is refused.
void ledger_open(int failing);
ledger ledger_close(void);

// A context on the same device, whose allocator is counted. It gives the least alignment allowed.
bsk_context *counted_context(bsk_context *lender);
