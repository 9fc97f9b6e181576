// One plan for every size: the kernels that may run a matmul, of which each run takes the one that
// the cost model expects to be fastest at its extents.
#pragma once

#include "matmul/cost.h"
#include "matmul/rung.h"

enum { BSK_MOST_RUNGS = 4, BSK_MOST_CSR_KERNELS = 20 };

// Who chose the variant for the largest extents.
typedef enum bsk_chooser {
  BSK_CHOSEN_BY_MODEL,
  BSK_CHOSEN_BY_TUNING, // it serves runs of over half the planned work
  BSK_CHOSEN_BY_CALLER  // it serves all runs
} bsk_chooser;

typedef struct bsk_matmul_ladder {
  bsk_matmul_problem problem;
  const bsk_matmul_variant_row *top; // for the largest extents
  bsk_chooser chooser;
  size_t workspace_bytes; // the most that a rung needs

  // Kernels with tables of their own, each for extents up to its problem's.
  bsk_matmul_rung rungs[BSK_MOST_RUNGS];
  int rung_count;

  // Kernels that need A's CSR alone, and so take any extents.
  const bsk_matmul_variant_row *csr_rows[BSK_MOST_CSR_KERNELS];
  int csr_count;
  bsk_product csr_product;
} bsk_matmul_ladder;

bsk_status bsk_build_ladder(bsk_plan *plan, const bsk_matmul_problem *problem,
                            const bsk_matmul_variant_row *top, bsk_chooser chooser,
                            bsk_matmul_ladder *ladder);

// A run, as the normalised problem sees it.
typedef struct bsk_matmul_run {
  int64_t m, n, k;
  const void *a, *b;
  const void *a_topology, *b_topology, *out_topology;
  bsk_epilogue epilogue;
  void *workspace; // or NULL
} bsk_matmul_run;

// The variant that a run of these extents takes, and the model's estimate for it.
const bsk_variant *bsk_variant_for(const bsk_context *context, const bsk_matmul_ladder *ladder,
                                   const bsk_matmul_run *run, double *microseconds);

bsk_status bsk_run_ladder(const bsk_context *context, const bsk_matmul_ladder *ladder,
                          const bsk_matmul_run *run, bsk_stream stream);
