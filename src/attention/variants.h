// Attention's kernel variants. Both passes choose from one table.
#pragma once

#include "attention/problem.h"
#include "plan/variant.h"

// How a variant's kernels find their work.
typedef enum bsk_attention_method {
  BSK_METHOD_STRIPS, // from the layout, a tile of rows at a time
  BSK_METHOD_WALK,
  BSK_METHOD_DECODE,
  BSK_METHOD_SELECT
} bsk_attention_method;

typedef struct bsk_attention_variant_row {
  bsk_variant base;
  bsk_attention_method method;
  const bsk_attention_shape *shape; // NULL if it has no walks
  // Without kernels for BSK_TASK_D_QUERIES, those for the keys add to d_q_sums.
  const bsk_attention_kernels *tasks[BSK_TASK_D_KEYS + 1];
} bsk_attention_variant_row;

extern const bsk_variant_table bsk_attention_variants;

// The head size of the tensor-core kernels that serve a problem: 64, 128 or 256.
static inline int32_t bsk_padded_size(const bsk_attention_problem *problem) {
  return problem->widest <= 64 ? 64 : problem->widest <= 128 ? 128 : 256;
}

// Whether the wide heads are narrow enough for BSK_SIZES_192_128, which the sm90 kernels have.
static inline bool bsk_fits_192_128(const bsk_attention_problem *problem) {
  return problem->widest > 128 && problem->call.q.view.cols <= 192 &&
         problem->call.v.view.cols <= 128;
}

// The row that runs a problem, for one of the table's variants.
const bsk_attention_variant_row *bsk_attention_row(const bsk_variant *chosen,
                                                   const bsk_attention_problem *problem);

// The rows of a CTA in the variant's kernels that have no walk: four strips on tensor cores.
static inline int32_t bsk_rows_without_walk(const bsk_attention_variant_row *variant) {
  return variant->base.path == BSK_PATH_GENERIC ? BSK_STRIP : BSK_STEP;
}

// NULL if the variant, or this build, has none.
const bsk_kernel *bsk_attention_kernel(const bsk_attention_variant_row *variant,
                                       const bsk_attention_problem *problem,
                                       bsk_attention_task task);
