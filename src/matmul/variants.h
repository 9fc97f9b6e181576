// The matmul's variants: what each accepts, what it costs, and how it is planned and
// launched.
#pragma once

#include "matmul/cost.h"
#include "matmul/tables.h"
#include "plan/variant.h"

typedef struct bsk_matmul_rung bsk_matmul_rung;

// What the kernels of one source file have in common.
typedef struct bsk_matmul_family {
  void (*settle_tile)(bsk_matmul_tables *tables); // NULL if the tile is always the kernel's
  bsk_status (*list_work)(bsk_matmul_tables *tables);
  bsk_status (*launch)(const bsk_matmul_rung *rung, const bsk_product *product, bsk_stream stream);
  bsk_matmul_boxes (*boxes)(const bsk_matmul_shape *shape, const bsk_product *product); // for TMA
  bool persistent;             // it follows work lists; otherwise each tile has a CTA
  bool reads_csr;              // csr.c launches it, and only a sparse output needs a table
  const bsk_cost_model *costs; // NULL for the last resorts
} bsk_matmul_family;

typedef struct bsk_matmul_variant_row {
  bsk_variant variant;
  const bsk_matmul_family *family;
  const bsk_matmul_shape *shape;
  const bsk_kernel *kernel; // NULL on the CPU path
} bsk_matmul_variant_row;

extern const bsk_variant_table bsk_matmul_variants;

static inline const bsk_matmul_variant_row *bsk_matmul_row(const bsk_variant *variant) {
  return (const bsk_matmul_variant_row *)variant;
}

// Whether a plan that chooses for itself may take a variant that has a cost model.
bool bsk_is_candidate(const bsk_matmul_variant_row *row, const bsk_matmul_problem *problem,
                      const bsk_device_facts *facts);

// Whether a variant needs more than A's CSR.
static inline bool bsk_needs_tables(const bsk_matmul_variant_row *row,
                                    const bsk_matmul_problem *problem) {
  return !row->family->reads_csr || problem->out.layout;
}

// The microseconds of a run in the variant's best configuration; infinite without a cost model.
double bsk_time_on(const bsk_matmul_variant_row *row, const bsk_matmul_work *work,
                   bsk_matmul_config *config);

// All of a variant's tables, or only its tile if they are made on the device. Destroy them whether
// or not this succeeds.
bsk_status bsk_build_tables(const bsk_matmul_variant_row *row, const bsk_matmul_problem *problem,
                            const bsk_device_facts *facts, bsk_matmul_tables *tables);
