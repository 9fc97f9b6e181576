// Reading the caller's structs, which may come from an older or a newer header.
#pragma once

#include <stdbool.h>

#include "core/status.h"

// Copies a struct that starts with its size. Fields that the caller's header lacks become zero;
// fields that this library lacks must be zero.
bsk_status bsk_import_params(const char *name, const void *theirs, void *ours, size_t our_bytes);

#define BSK_IMPORT(theirs, ours) bsk_import_params(#theirs, (theirs), (ours), sizeof *(ours))

bool bsk_all_zero(const void *memory, size_t bytes);
