// A dynamic layout and a topology that hold the blocks of an ordinary layout.
#pragma once

#include "support/tensor.h"

typedef struct twin {
  bsk_layout *layout; // dynamic
  buffer topology;    // its room past the count is POISON
} twin;

// The capacity is that of the fullest row and the fullest pattern, with `spare` blocks more in
// each.
twin twin_new(bsk_context *context, const bsk_layout *layout, int64_t spare);

// Builds the topology again, from another layout that fits.
void twin_set(twin *dynamic, const bsk_layout *layout);

void twin_free(twin *dynamic);

// The same operand over the dynamic layout, with its batch, type and orientation.
bsk_operand twin_operand(const twin *dynamic, bsk_operand operand);

// A twin whose topology follows a full one, and keeps that one's entries past its count.
twin twin_after_full(bsk_context *context, const bsk_layout *layout);

// One operand twice: on its static layout, and on a dynamic one with POISON past the count.
typedef struct pair {
  tensor fixed;
  bsk_operand operand;
  buffer memory;
  const void *topology;
} pair;

// Takes over `fixed`, and copies it. Without `dynamic` both sides have the same operand.
pair pair_new(tensor fixed, const twin *dynamic);

// Fails the test, naming the seed and the dynamic plan's variant, if the sides differ in a byte.
void pair_verify_and_free(pair *it, int seed, const bsk_plan *plan);

// Side 0 is the static one.
static inline bsk_operand operand_of(const pair *it, int side) {
  return side ? it->operand : it->fixed.operand;
}
static inline void *data_of(const pair *it, int side) {
  return side ? it->memory.data : it->fixed.data;
}
static inline const void *topology_of(const pair *it, int side) {
  return side ? it->topology : NULL;
}
