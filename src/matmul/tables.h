// Building a matmul's tables on the host. Nothing here touches a device.
#pragma once

#include "device/context.h"
#include "host_device/matmul_sm90.h"
#include "layout/index.h"
#include "matmul/problem.h"

// How a variant cuts the output up.
typedef struct bsk_tile_shape {
  int32_t rows, cols; // of a tile
  int32_t residents;  // tiles that a SM needs at once to be busy; 0 if it never splits
} bsk_tile_shape;

// Costs are rough clock counts. They only rank work items and decide on splitting.
typedef struct bsk_costed_item {
  bsk_work_item item;
  float cost;
} bsk_costed_item;

typedef struct bsk_matmul_tables {
  const bsk_matmul_problem *problem;
  const bsk_device_facts *facts;
  bsk_block_index a_index, out_index; // of those that are sparse
  bsk_view a, out;                    // over those indices
  bsk_tile_shape tiling;
  int32_t cluster; // CTAs to a tile

  bsk_list work;        // bsk_costed_item
  bsk_list words;       // int32_t: a Hopper kernel's own table
  int32_t raster_group; // columns of tiles that fit L2 together
  int32_t slots;        // parts of split tiles in one slab

  bsk_list nodes; // bsk_work_node: the work lists of a persistent kernel
  int32_t workers, period;
} bsk_matmul_tables;

// Destroy the tables whether or not this succeeds.
bsk_status bsk_tables_init(bsk_matmul_tables *tables, const bsk_matmul_problem *problem,
                           const bsk_device_facts *facts, bsk_tile_shape tiling);
void bsk_tables_destroy(bsk_matmul_tables *tables);

// Columns of tiles in a run with `n` columns.
int64_t bsk_col_tiles(const bsk_matmul_problem *problem, int32_t tile_cols, int64_t n);

// At the planned extents.
int64_t bsk_planned_slabs(const bsk_matmul_tables *tables);

// CTAs or clusters that work at once.
int32_t bsk_concurrent_tiles(const bsk_matmul_tables *tables);

// Of a whole tile over `k`.
float bsk_tile_cost(const bsk_matmul_tables *tables, double k);

// ---- The ways to list the work items ----

// A work item for each row of tiles of a dense output, or each tile of a sparse one.
bsk_status bsk_list_tiles(bsk_matmul_tables *tables);

// For the direct kernel's sparse output.
bsk_status bsk_list_sddmm_tiles(bsk_matmul_tables *tables);

// For the sampled kernel.
bsk_status bsk_list_sampled_tiles(bsk_matmul_tables *tables);

// For the panel kernel. It also settles the cluster, and widens the tiling to it.
bsk_status bsk_list_panel_steps(bsk_matmul_tables *tables);

// ---- Sharing them out, in this order ----

// Cuts work items along k as the problem's split_k asks.
bsk_status bsk_split_items(bsk_matmul_tables *tables);

// Moves the work items that would finish last to the front, and sets the band.
bsk_status bsk_order_items(bsk_matmul_tables *tables);

// Deals the work items of every slab out to persistent workers.
bsk_status bsk_deal_work(bsk_matmul_tables *tables);
