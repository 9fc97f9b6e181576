// The matmul's variants: what each accepts, when it is the fastest, and how its work is cut up.
#pragma once

#include "matmul/tables.h"
#include "plan/variant.h"

typedef struct bsk_matmul_variant_row {
  bsk_variant variant;
  const bsk_kernel *kernel; // NULL on the CPU path
  bsk_tile_shape tiling;
  bsk_status (*list_items)(bsk_matmul_tables *tables);
  int32_t block;   // the one block size of A that it takes, or 0
  bool persistent; // it follows work lists; otherwise each tile has a CTA
} bsk_matmul_variant_row;

extern const bsk_variant_table bsk_matmul_variants;

static inline const bsk_matmul_variant_row *bsk_matmul_row(const bsk_variant *variant) {
  return (const bsk_matmul_variant_row *)variant;
}

// All of a variant's tables. Destroy them whether or not this succeeds.
bsk_status bsk_build_tables(const bsk_matmul_variant_row *row, const bsk_matmul_problem *problem,
                            const bsk_device_facts *facts, bsk_matmul_tables *tables);
