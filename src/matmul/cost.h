// The cost model: how long a kernel would take on a matmul.
//
// A family of kernels offers configurations, each with the work that it gives one CTA. That becomes
// nine terms in microseconds, which the family weighs. Five add up. The other four are the times of
// DRAM, L2, one SM's loads and its tensor cores, which overlap: they count as a softened maximum.
#pragma once

#include "device/context.h"
#include "host_device/matmul.h"
#include "matmul/problem.h"

// A problem at a run's extents.
typedef struct bsk_matmul_work {
  const bsk_matmul_problem *problem;
  const bsk_device_facts *facts;
  double m, n, k, matrices;
  double size;       // of an input's element
  double row_length; // of the k that a row multiplies
  double a_bytes, b_bytes, out_bytes;
  bool has_workspace;
} bsk_matmul_work;

typedef struct bsk_matmul_config {
  int32_t tile_rows, tile_cols; // of a CTA
  int32_t parts;                // of k
  int32_t warps, stages;        // if the kernel leaves them to the launch
  int32_t residents;            // CTAs on an SM at once
  bool longest_first;           // long rows start early, and so leave no tail

  double ctas;
  // Of one CTA.
  double macs;     // as 16-bit multiply-adds at the tensor cores' full rate
  double l2_bytes; // that it asks for
  double steps;    // round trips to memory, one after another
  double stores;   // sums that it writes, to any memory
} bsk_matmul_config;

typedef enum bsk_cost_term {
  BSK_COST_LAUNCH,
  BSK_COST_WAVES,
  BSK_COST_STORES,
  BSK_COST_JOINING,
  BSK_COST_STEPS,
  BSK_COST_DRAM,
  BSK_COST_L2,
  BSK_COST_INTAKE,
  BSK_COST_MATH,
  BSK_COST_TERMS
} bsk_cost_term;

// Takes each configuration that might be the fastest.
typedef struct bsk_config_sink {
  void (*take)(struct bsk_config_sink *sink, const bsk_matmul_config *config);
} bsk_config_sink;

typedef struct bsk_cost_model {
  const char *name;
  void (*offer)(const bsk_matmul_shape *shape, const bsk_matmul_work *work, bsk_config_sink *sink);
  double weights[BSK_COST_TERMS]; // tests/costs fits them to times on an H100
} bsk_cost_model;

bsk_status bsk_profile_problem(bsk_matmul_problem *problem);

bsk_matmul_work bsk_matmul_work_at(const bsk_matmul_problem *problem, const bsk_device_facts *facts,
                                   int64_t m, int64_t n, int64_t k);

void bsk_cost_terms(const bsk_matmul_work *work, const bsk_matmul_config *config,
                    double terms[BSK_COST_TERMS]);

double bsk_weigh_terms(const bsk_cost_model *model, const double terms[BSK_COST_TERMS]);

// The microseconds of a kernel's best configuration. There is always one.
double bsk_best_config(const bsk_cost_model *model, const bsk_matmul_shape *shape,
                       const bsk_matmul_work *work, bsk_matmul_config *config);

// False for a kernel that is so much too wide or too narrow that it is not worth an estimate.
static inline bool bsk_may_suit(const bsk_matmul_shape *shape, const bsk_matmul_work *work) {
  return shape->cols <= 2 * work->n + 64 && shape->cols * shape->cols >= work->n / 2;
}

// About how many tiles of this size hold something of the output.
double bsk_tiles_in(const bsk_matmul_work *work, int32_t rows, int32_t cols);

// The direct kernel multiplies only the left half of a tile whose right half is empty.
static const double BSK_NARROW_TILE_COST = 0.6; // of a whole one's
static inline bool bsk_has_narrow_tiles(const bsk_matmul_problem *problem) {
  return bsk_type_size(problem->a.type) == 2;
}

// Whether its tiles of a sparse output gain by taking other rows than adjacent ones.
bool bsk_regroups_rows(const bsk_matmul_problem *problem);

// A panel kernel's groups may be lower than its tile by multiples of this.
static inline int32_t bsk_height_step(const bsk_matmul_shape *shape) {
  return shape->block > 32 ? shape->block : 32;
}

// Of the kernels with tables.
extern const bsk_cost_model bsk_sm80_costs, bsk_f32_costs, bsk_sm80_compressed_costs,
    bsk_sampled_costs;
extern const bsk_cost_model bsk_tile_costs, bsk_direct_costs, bsk_compressed_costs;
extern const bsk_cost_model bsk_panel64_costs, bsk_panel32_costs, bsk_panel16_costs;

// Of those that read plain CSR.
extern const bsk_cost_model bsk_thin_costs, bsk_wide_costs, bsk_wide_compressed_costs;
extern const bsk_cost_model bsk_stream16_costs, bsk_stream32_costs;
