// One kernel with its tables on the device, ready to run a planned matmul.
#pragma once

#include "matmul/device_tables.h"
#include "matmul/variants.h"
#include "plan/plan.h"

struct bsk_matmul_rung {
  const bsk_context *context;
  bsk_matmul_problem problem; // at the largest extents that it runs
  const bsk_matmul_variant_row *row;
  int32_t tile_cols;
  bsk_product product; // all that a run does not change
  size_t workspace_bytes;
  size_t arrival_bytes, claim_bytes; // at the front of the workspace, in this order
  bsk_device_tables device_tables;   // or else these fill it

  // Of a persistent kernel.
  bsk_work_lists lists;
  const bsk_work_node *short_run_nodes; // these two as in the tables
  uint64_t short_runs;
  int32_t workers;
  double slab_clocks; // what one slab adds to a run's time, roughly
  const bsk_sddmm_tile *sddmm_tiles;
  const bsk_panel_group *panel_groups;
  const bsk_panel_step *panel_steps;
};

// Builds and uploads the tables, which `plan` then owns. `a_csr` is a view of A whose CSR is on the
// device already, or else empty.
bsk_status bsk_plan_rung(bsk_plan *plan, const bsk_matmul_variant_row *row,
                         const bsk_matmul_problem *problem, bsk_view a_csr, bsk_matmul_rung *rung);

// `product` is the rung's, with a run's extents, inputs and epilogue. `workspace` may be NULL.
bsk_status bsk_run_rung(const bsk_matmul_rung *rung, bsk_product product, void *workspace,
                        bsk_stream stream);

// The work lists that a persistent kernel follows over so many slabs, which is at least 1.
const bsk_work_node *bsk_nodes_for(const bsk_matmul_rung *rung, int64_t slabs);

// Writes the work items of a kernel that is not persistent, if they depend on a topology.
bsk_status bsk_list_on_device(const bsk_matmul_rung *rung, bsk_product *product, void *workspace,
                              bsk_stream stream);

// ---- The ways to launch a run's product ----

bsk_status bsk_run_matmul_on_cpu(const bsk_matmul_rung *rung, const bsk_product *product,
                                 bsk_stream stream);

// A CTA for each tile, with the product as its argument.
bsk_status bsk_launch_tiles(const bsk_matmul_rung *rung, const bsk_product *product,
                            bsk_stream stream);

// With a bsk_sm90_product.
bsk_status bsk_launch_with_maps(const bsk_matmul_rung *rung, const bsk_product *product,
                                bsk_stream stream);

// The map of one of a run's operands. `view` has the run's extents.
bsk_status bsk_map_operand(const bsk_gpu *gpu, const bsk_operand *operand, const bsk_view *view,
                           const void *data, bsk_box box, bsk_tensor_map *map);

bsk_divisor bsk_divisor_for(uint32_t value);
