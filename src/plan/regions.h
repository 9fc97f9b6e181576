// Checking the pointers of a run. `name` is the field that a message blames.
#pragma once

#include "plan/operand.h"

// Refuses a pointer that is less aligned than promised, or NULL unless the operand is empty. An
// operand without a format is one that the plan lacks, and takes NULL alone.
bsk_status bsk_check_pointer(const char *name, const bsk_operand *operand, const void *pointer);

// Refuses two operands that certainly share memory. Those with gaps may interleave.
bsk_status bsk_check_disjoint(const char *name, const bsk_operand *operand, const void *pointer,
                              const char *other_name, const bsk_operand *other,
                              const void *other_pointer);

// An operand for `count` adjacent elements, or without a format unless it is `planned`.
bsk_operand bsk_array_operand(bool planned, int64_t count, bsk_type type);

typedef enum bsk_access { BSK_IS_READ, BSK_IS_WRITTEN } bsk_access;

typedef struct bsk_region {
  const char *name;
  const bsk_operand *operand;
  const void *pointer;
  bsk_access access;
} bsk_region;

// Checks each pointer, and that what is written is disjoint from all else.
bsk_status bsk_check_regions(const bsk_region *regions, int count);
