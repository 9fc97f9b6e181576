// Building a matmul's tables on the host. Nothing here touches a device.
#pragma once

#include "device/context.h"
#include "host_device/matmul_sm80.h"
#include "host_device/matmul_sm90.h"
#include "layout/index.h"
#include "matmul/problem.h"

typedef struct bsk_tile_size {
  int32_t rows, cols;
} bsk_tile_size;

// The tile of a whole cluster.
static inline bsk_tile_size bsk_worker_tile(const bsk_matmul_shape *shape) {
  return (bsk_tile_size){shape->rows * bsk_cluster_rows(*shape),
                         shape->cols * bsk_cluster_cols(*shape)};
}

// Costs are rough clock counts. They only rank work items and decide on splitting.
typedef struct bsk_costed_item {
  bsk_work_item item;
  float cost;
} bsk_costed_item;

enum { BSK_SHORT_RUN_SLABS = 64 };

typedef struct bsk_matmul_tables {
  const bsk_matmul_problem *problem;
  const bsk_device_facts *facts;
  bsk_block_index a_index, out_index; // of those that are sparse, unless one is dynamic
  bsk_view a, out;                    // over those indices
  const bsk_matmul_shape *shape;
  bsk_tile_size tile; // of a worker
  int32_t cluster;    // CTAs in a worker

  bsk_list work;                                   // bsk_costed_item
  bsk_list sddmm_tiles, panel_groups, panel_steps; // for the kernels that read those
  int32_t raster_group;                            // columns of tiles that fit L2 together
  int32_t slots;                                   // parts of split tiles in one slab

  bsk_list nodes; // bsk_work_node: the work lists of a persistent kernel
  int32_t workers, period;
  bsk_list short_run_nodes; // the same tiles, dealt in another way; or empty
  uint64_t short_runs;      // bit i: those lists are the better for a run of i + 1 slabs
} bsk_matmul_tables;

// Destroy the tables whether or not this succeeds.
bsk_status bsk_tables_init(bsk_matmul_tables *tables, const bsk_matmul_problem *problem,
                           const bsk_device_facts *facts, const bsk_matmul_shape *shape);
void bsk_tables_destroy(bsk_matmul_tables *tables);

// Columns of tiles in a run with `n` columns.
int64_t bsk_col_tiles(const bsk_matmul_problem *problem, int32_t tile_cols, int64_t n);

// At the planned extents.
int64_t bsk_planned_slabs(const bsk_matmul_tables *tables);

// CTAs or clusters that work at once.
int32_t bsk_concurrent_tiles(const bsk_matmul_tables *tables);

// A worker's clocks for a whole tile over `k`.
float bsk_tile_cost(const bsk_matmul_tables *tables, double k);

// An item for all of k, of which only the pattern is filled in.
static inline bsk_work_item bsk_item_in_pattern(const bsk_matmul_problem *problem,
                                                int32_t pattern) {
  return (bsk_work_item){.batch = pattern / problem->pattern_heads,
                         .head = pattern % problem->pattern_heads,
                         .parts = 1};
}

// ---- Tiles that a plan may make smaller than the kernel's ----

// The sampled kernel's height.
void bsk_settle_sampled_tile(bsk_matmul_tables *tables);

// The panel kernel does without its cluster if there are few columns.
void bsk_settle_panel_tile(bsk_matmul_tables *tables);

// ---- The ways to list the work items ----

// A work item for each row of tiles of a dense output, or each tile of a sparse one.
bsk_status bsk_list_tiles(bsk_matmul_tables *tables);

// For the direct kernel's sparse output.
bsk_status bsk_list_sddmm_tiles(bsk_matmul_tables *tables);

// Each tile that meets a stored block of a sparse output. Their `block` is -1.
bsk_status bsk_list_covering_tiles(bsk_matmul_tables *tables);

// For the panel kernel.
bsk_status bsk_list_panel_steps(bsk_matmul_tables *tables);

// ---- Sharing them out, in this order ----

// For a work item of `cost` clocks, where each worker would ideally get `share`.
int32_t bsk_worthwhile_parts(const bsk_matmul_shape *shape, double cost, double share);

// Cuts work items along k as the problem's split_k asks.
bsk_status bsk_split_items(bsk_matmul_tables *tables);

// A work item that costs more is long.
float bsk_long_cost(const bsk_matmul_tables *tables);

// Moves the long work items to the front, or sorts all of them.
bsk_status bsk_order_items(bsk_matmul_tables *tables);

bsk_status bsk_choose_raster_group(bsk_matmul_tables *tables);

// Sets the period, and the number of workers, for so many work items. bsk_deal_work calls it.
void bsk_choose_period(bsk_matmul_tables *tables, int64_t items);

// Deals the work items of every slab out to persistent workers.
bsk_status bsk_deal_work(bsk_matmul_tables *tables);
