// Checking the pointers of a run. `name` is the field that a message blames.
#pragma once

#include "plan/operand.h"

// An operand for `count` adjacent elements, or without a format unless it is `planned`.
bsk_operand bsk_array_operand(bool planned, int64_t count, bsk_type type);

typedef enum bsk_access {
  BSK_IS_READ,
  BSK_IS_WRITTEN,
  BSK_MAY_REPLACE // it is written, and may be the very elements of a region that is read
} bsk_access;

typedef struct bsk_region {
  const char *name;
  const bsk_operand *operand;
  const void *pointer;
  bsk_access access;
} bsk_region;

// Refuses a pointer that is less aligned than promised, or NULL unless its operand is empty. An
// operand without a format is one that the plan lacks, and takes NULL alone. What is written must
// not share memory with anything else, though operands with gaps may interleave.
bsk_status bsk_check_regions(const bsk_region *regions, int count);

#define BSK_CHECK_REGIONS(...)                                                                     \
  bsk_check_regions((const bsk_region[]){__VA_ARGS__},                                             \
                    BSK_COUNT_OF(((const bsk_region[]){__VA_ARGS__})))
