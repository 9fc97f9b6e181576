// The compressed 2:4 format, written from its documentation. It shares no code with the library.
#pragma once

#include "support/tensor.h"

// Elements in a group.
static inline int group_length(bsk_type type) { return type == BSK_F32 ? 2 : 4; }

// Whether element i is in the half of its group that has the largest magnitudes.
bool is_kept(const double *group, int length, int i);

// Rounds a compressed tensor's values, prunes them, and writes their bricks to `image`. A dropped
// element's offset becomes -1, like that of an absent one.
void encode_bricks(tensor *matrix, uint8_t *image);
