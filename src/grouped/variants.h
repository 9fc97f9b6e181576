// The kernels of a grouped product, in order of preference.
#pragma once

#include "grouped/problem.h"
#include "plan/variant.h"

typedef struct bsk_grouped_variant {
  bsk_variant variant;
  const bsk_grouped_shape *shape;
  const bsk_kernel *kernel; // NULL on the CPU path
} bsk_grouped_variant;

extern const bsk_variant_table bsk_grouped_variants;

// The table starts with so many of its own. The other names are also an ordinary matmul's.
enum { BSK_OWN_GROUPED_VARIANTS = 2 };
