// Reading the caller's structs, which may come from an older or a newer header, and its arrays.
#pragma once

#include <stdbool.h>

#include "core/status.h"

// Copies a struct that starts with its size. Fields that the caller's header lacks become zero;
// fields that this library lacks must be zero.
bsk_status bsk_import_params(const char *name, const void *theirs, void *ours, size_t our_bytes);

#define BSK_IMPORT(theirs, ours) bsk_import_params(#theirs, (theirs), (ours), sizeof *(ours))

bool bsk_all_zero(const void *memory, size_t bytes);

// Refuses a field that lies outside 0 to `last`. A reserved field's `last` is 0.
bsk_status bsk_check_choice(const char *name, int value, int last);

// Lowers a planned extent to a run's, of which NULL leaves it as it is.
bsk_status bsk_shorten_extent(const char *name, const int64_t *wanted, int64_t *extent);

// One of the caller's arrays in host memory. It may be NULL only if it is empty.
bsk_status bsk_check_array(const char *name, const void *array, uint64_t count, size_t item_bytes);

// Refuses two ranges of memory that meet.
bsk_status bsk_check_ranges_apart(const char *name, const void *start, size_t bytes,
                                  const char *other_name, const void *other_start,
                                  size_t other_bytes);
