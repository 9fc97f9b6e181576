#include "matmul/rung.h"

#include "core/arithmetic.h"
#include "matmul/cpu.h"

// Clearing the counters of claims takes a few microseconds, which a shorter run would notice.
static const double LEAST_CLOCKS_TO_CLAIM = 4e5;

static bool is_worth_claiming(const bsk_matmul_rung *rung, int64_t slabs) {
  return rung->slab_clocks * (double)slabs >= LEAST_CLOCKS_TO_CLAIM;
}

// Only the automatic mode has a workspace that is optional.
static void size_claims(bsk_matmul_rung *rung, const bsk_matmul_tables *tables) {
  const bsk_costed_item *items = tables->work.items;
  if (tables->workers < 2 || rung->problem.asked.split_k != BSK_SPLIT_K_AUTO) return;
  for (int64_t i = 0; i < tables->work.count; i++)
    rung->slab_clocks += (double)items[i].cost / tables->workers;
  if (is_worth_claiming(rung, bsk_planned_slabs(tables)))
    rung->claim_bytes = bsk_round_up(tables->workers, BSK_SPLIT_WARPS) * sizeof(int32_t);
}

static bsk_status size_workspace(bsk_matmul_rung *rung, const bsk_matmul_tables *tables) {
  const int64_t slots = bsk_saturating_mul(tables->slots, bsk_planned_slabs(tables));
  if (slots >= INT32_MAX / BSK_SPLIT_WARPS)
    return BSK_UNSUPPORTED("split-K would make %" PRId64 " parts; it must stay below 2^26", slots);
  rung->arrival_bytes = slots * BSK_SPLIT_WARPS * sizeof(int32_t);
  size_claims(rung, tables);
  rung->workspace_bytes = rung->arrival_bytes + rung->claim_bytes +
                          slots * tables->tile.rows * tables->tile.cols * sizeof(float);
  return BSK_OK;
}

static bsk_status upload_items(bsk_plan *plan, bsk_matmul_rung *rung,
                               const bsk_matmul_tables *tables) {
  const bsk_costed_item *costed = tables->work.items;
  bsk_list items = BSK_LIST(bsk_work_item);
  for (int64_t i = 0; i < tables->work.count; i++) bsk_list_append(&items, &costed[i].item, 1);
  const bsk_status status = bsk_plan_upload_list(plan, &items, &rung->product.items);
  free(items.items);
  return status;
}

static bsk_status upload_work_lists(bsk_plan *plan, bsk_matmul_rung *rung,
                                    const bsk_matmul_tables *tables) {
  BSK_TRY(bsk_plan_upload_list(plan, &tables->nodes, &rung->lists.nodes));
  BSK_TRY(bsk_plan_upload_list(plan, &tables->short_run_nodes, &rung->short_run_nodes));
  BSK_TRY(bsk_plan_upload_list(plan, &tables->sddmm_tiles, &rung->sddmm_tiles));
  BSK_TRY(bsk_plan_upload_list(plan, &tables->panel_groups, &rung->panel_groups));
  return bsk_plan_upload_list(plan, &tables->panel_steps, &rung->panel_steps);
}

// A layout that the kernel's own table replaces stays on the host.
static bsk_status make_view(bsk_plan *plan, const bsk_operand *operand, bool in_table,
                            bsk_view *view) {
  if (!in_table) return view->starts ? BSK_OK : bsk_plan_view(plan, operand, view);
  *view = bsk_operand_view(operand);
  return bsk_plan_keep(plan, operand->layout);
}

static bsk_status describe_product(bsk_plan *plan, bsk_matmul_rung *rung,
                                   const bsk_matmul_tables *tables, int32_t item_count) {
  const bsk_matmul_problem *problem = &rung->problem;
  bsk_product *product = &rung->product;
  *product = (bsk_product){.a = product->a,
                           .a_is_read_once = !problem->out.layout && bsk_planned_slabs(tables) == 1,
                           .a_is_k_major = bsk_is_k_major(&problem->a),
                           .b_is_k_major = bsk_is_k_major(&problem->b),
                           .out_is_row_major = problem->out.orientation == BSK_AS_STORED,
                           .precision = problem->asked.precision,
                           .split.slots = tables->slots,
                           .item_count = item_count,
                           .tile_rows = tables->tile.rows,
                           .raster_group = tables->raster_group,
                           .slab_heads = problem->slab_heads};
  rung->tile_cols = tables->tile.cols;
  rung->workers = tables->workers;
  rung->short_runs = tables->short_runs;
  rung->lists = (bsk_work_lists){.period = tables->period, .cluster = tables->cluster};
  bsk_log(&plan->context->logger, BSK_LOG_DEBUG,
          "%s has %d work items, %d of them parts of split tiles, in raster groups of %d",
          rung->row->variant.name, item_count, tables->slots, tables->raster_group);
  BSK_TRY(make_view(plan, &problem->a, tables->panel_groups.count > 0, &product->a));
  BSK_TRY(make_view(plan, &problem->b, false, &product->b));
  BSK_TRY(make_view(plan, &problem->out, rung->row->family->persistent, &product->out));
  return bsk_plan_prepare(plan, rung->row->kernel);
}

static bsk_status upload(bsk_plan *plan, bsk_matmul_rung *rung, const bsk_matmul_tables *tables) {
  BSK_TRY(size_workspace(rung, tables));
  BSK_TRY(describe_product(plan, rung, tables, tables->work.count));
  return rung->row->family->persistent ? upload_work_lists(plan, rung, tables)
                                       : upload_items(plan, rung, tables);
}

static bsk_status plan_device_tables(bsk_plan *plan, bsk_matmul_rung *rung,
                                     bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = &rung->problem;
  const bsk_table_call *call = &rung->device_tables.call;
  BSK_TRY(bsk_size_device_tables(tables, rung->row->family->persistent, &rung->device_tables));
  const int32_t items = call->patterns * call->pattern_items;
  const double k = problem->a.layout ? problem->profile.row_length : (double)problem->k;
  rung->workspace_bytes = rung->device_tables.bytes;
  if (tables->workers > 1)
    rung->slab_clocks = (double)bsk_tile_cost(tables, k) * items / tables->workers;
  BSK_TRY(describe_product(plan, rung, tables, items));
  return bsk_plan_prepare(plan, BSK_PORTABLE_KERNEL(bsk_matmul_table_kernel));
}

bsk_status bsk_plan_rung(bsk_plan *plan, const bsk_matmul_variant_row *row,
                         const bsk_matmul_problem *problem, bsk_view a_csr, bsk_matmul_rung *rung) {
  *rung = (bsk_matmul_rung){
      .context = plan->context, .problem = *problem, .row = row, .product.a = a_csr};
  bsk_matmul_tables tables;
  bsk_status status = bsk_build_tables(row, problem, &plan->context->facts, &tables);
  if (status == BSK_OK)
    status = bsk_lists_on_device(problem) ? plan_device_tables(plan, rung, &tables)
                                          : upload(plan, rung, &tables);
  bsk_tables_destroy(&tables);
  return status;
}

const bsk_work_node *bsk_nodes_for(const bsk_matmul_rung *rung, int64_t slabs) {
  const bool is_short = slabs <= BSK_SHORT_RUN_SLABS && rung->short_runs >> (slabs - 1) & 1;
  return is_short ? rung->short_run_nodes : rung->lists.nodes;
}

bsk_status bsk_run_matmul_on_cpu(const bsk_matmul_rung *rung, const bsk_product *product,
                                 bsk_stream stream) {
  (void)rung, (void)stream;
  bsk_matmul_on_cpu(product);
  return BSK_OK;
}

bsk_status bsk_launch_tiles(const bsk_matmul_rung *rung, const bsk_product *product,
                            bsk_stream stream) {
  return bsk_gpu_launch(rung->context->gpu, &(bsk_launch){.name = "bsk_matmul",
                                                          .kernel = rung->row->kernel,
                                                          .ctas = bsk_saturating_mul(
                                                              product->item_count, product->slabs),
                                                          .arguments = product,
                                                          .stream = stream});
}

bsk_status bsk_list_on_device(const bsk_matmul_rung *rung, bsk_product *product, void *workspace,
                              bsk_stream stream) {
  if (!bsk_lists_on_device(&rung->problem)) return BSK_OK;
  bsk_table_call call;
  BSK_TRY(bsk_write_device_tables(rung->context, &rung->device_tables, product, workspace, stream,
                                  &call));
  product->items = call.items;
  return BSK_OK;
}

static bsk_status run_on_device_tables(bsk_matmul_rung rung, bsk_product *product, void *workspace,
                                       bsk_stream stream) {
  bsk_table_call call;
  BSK_TRY(bsk_write_device_tables(rung.context, &rung.device_tables, product, workspace, stream,
                                  &call));
  product->items = call.items;
  if (is_worth_claiming(&rung, product->slabs)) product->claims = call.claims;
  rung.lists.nodes = call.nodes;
  rung.sddmm_tiles = call.records;
  rung.panel_groups = call.groups;
  rung.panel_steps = call.records;
  return rung.row->family->launch(&rung, product, stream);
}

bsk_status bsk_run_rung(const bsk_matmul_rung *rung, bsk_product product, void *workspace,
                        bsk_stream stream) {
  const bsk_matmul_problem *problem = &rung->problem;
  const bsk_matmul_family *family = rung->row->family;
  product.col_tiles = bsk_col_tiles(problem, rung->tile_cols, product.out.cols);
  product.raster_group = bsk_min(product.raster_group, product.col_tiles);
  product.slabs = product.col_tiles * problem->slab_batch * problem->slab_heads;
  product.split.phase = BSK_SPLIT_OFF;
  if (product.item_count == 0 || product.slabs == 0 || product.out.rows == 0) return BSK_OK;
  if (bsk_lists_on_device(problem)) return run_on_device_tables(*rung, &product, workspace, stream);
  const size_t counter_bytes = rung->arrival_bytes + rung->claim_bytes;
  const bool claims = rung->claim_bytes && is_worth_claiming(rung, product.slabs);
  if (!workspace || !(rung->arrival_bytes || claims)) return family->launch(rung, &product, stream);

  if (claims) product.claims = (int32_t *)((char *)workspace + rung->arrival_bytes);
  product.split.arrivals = workspace;
  product.split.partials = (char *)workspace + counter_bytes;
  if (problem->asked.split_k == BSK_SPLIT_K_TWO_KERNELS) {
    product.split.phase = BSK_SPLIT_STORE;
    BSK_TRY(family->launch(rung, &product, stream));
    product.split.phase = BSK_SPLIT_ADD;
  } else {
    BSK_TRY(bsk_gpu_fill(rung->context->gpu, workspace, 0, counter_bytes, stream));
    product.split.phase = BSK_SPLIT_LAST_ADDS;
  }
  return family->launch(rung, &product, stream);
}
