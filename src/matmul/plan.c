// Planning a matmul.
#include "matmul/plan.h"

#include "core/arithmetic.h"

const bsk_operation bsk_matmul_operation = {"bsk_matmul", sizeof(bsk_planned_matmul)};

static bsk_status choose(const bsk_context *context, const bsk_matmul_params *params,
                         bsk_matmul_problem *problem, const bsk_variant **variant) {
  BSK_REQUIRE(context);
  BSK_TRY(bsk_matmul_problem_init(params, problem));
  BSK_TRY(bsk_apply_tuning(context, problem));
  return bsk_choose_variant(&bsk_matmul_variants, problem, &context->facts, problem->asked.variant,
                            &context->logger, variant);
}

bsk_status bsk_matmul_check(const bsk_context *context, const bsk_matmul_params *params,
                            const char **variant) {
  bsk_matmul_problem problem;
  const bsk_variant *chosen;
  BSK_TRY(choose(context, params, &problem, &chosen));
  if (variant) *variant = chosen->name;
  return BSK_OK;
}

static bsk_status size_workspace(bsk_planned_matmul *plan, const bsk_matmul_tables *tables) {
  const int64_t slots = bsk_saturating_mul(tables->slots, bsk_planned_slabs(tables));
  if (slots >= INT32_MAX / BSK_SPLIT_WARPS)
    return BSK_UNSUPPORTED("split-K would make %" PRId64 " parts; it must stay below 2^26", slots);
  plan->arrival_bytes = slots * BSK_SPLIT_WARPS * sizeof(int32_t);
  plan->base.workspace_bytes =
      plan->arrival_bytes + slots * tables->tiling.rows * tables->tiling.cols * sizeof(float);
  return BSK_OK;
}

static bsk_status upload_items(bsk_planned_matmul *plan, const bsk_matmul_tables *tables) {
  const bsk_costed_item *costed = tables->work.items;
  bsk_list items = BSK_LIST(bsk_work_item);
  for (int64_t i = 0; i < tables->work.count; i++) bsk_list_append(&items, &costed[i].item, 1);
  const bsk_status status = bsk_plan_upload_list(&plan->base, &items, &plan->product.items);
  free(items.items);
  return status;
}

static bsk_status upload_work_lists(bsk_planned_matmul *plan, const bsk_matmul_tables *tables) {
  plan->workers = tables->workers;
  plan->lists = (bsk_work_lists){.period = tables->period, .cluster = tables->cluster};
  BSK_TRY(bsk_plan_upload_list(&plan->base, &tables->nodes, &plan->lists.nodes));
  return bsk_plan_upload_list(&plan->base, &tables->words, &plan->lists.words);
}

// A layout that the kernel's own table replaces stays on the host.
static bsk_status make_view(bsk_planned_matmul *plan, const bsk_operand *operand, bool in_table,
                            bsk_view *view) {
  if (!in_table) return bsk_plan_view(&plan->base, operand, view);
  *view = bsk_operand_view(operand);
  return bsk_plan_keep(&plan->base, operand->layout);
}

static bsk_status upload(bsk_planned_matmul *plan, const bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = &plan->problem;
  const bool persistent = plan->row->persistent;
  bsk_product *product = &plan->product;
  *product = (bsk_product){.a_is_read_once = !problem->out.layout && bsk_planned_slabs(tables) == 1,
                           .a_is_k_major = bsk_is_k_major(&problem->a),
                           .b_is_k_major = bsk_is_k_major(&problem->b),
                           .out_is_row_major = problem->out.orientation == BSK_AS_STORED,
                           .precision = problem->asked.precision,
                           .split.slots = tables->slots,
                           .item_count = tables->work.count,
                           .raster_group = tables->raster_group,
                           .slab_heads = problem->slab_heads};
  plan->tile_cols = tables->tiling.cols;
  BSK_TRY(size_workspace(plan, tables));
  BSK_TRY(make_view(plan, &problem->a, tables->words.count > 0, &product->a));
  BSK_TRY(make_view(plan, &problem->b, false, &product->b));
  BSK_TRY(make_view(plan, &problem->out, persistent, &product->out));
  BSK_TRY(bsk_plan_prepare(&plan->base, plan->row->kernel));
  return persistent ? upload_work_lists(plan, tables) : upload_items(plan, tables);
}

bsk_status bsk_matmul_plan(bsk_context *context, const bsk_matmul_params *params, bsk_plan **plan) {
  BSK_REQUIRE(plan);
  bsk_matmul_problem problem;
  const bsk_variant *variant;
  BSK_TRY(choose(context, params, &problem, &variant));
  bsk_plan *base;
  BSK_TRY(bsk_plan_new(context, &bsk_matmul_operation, &base));
  bsk_planned_matmul *built = (bsk_planned_matmul *)base;
  base->variant = variant->name;
  built->problem = problem;
  built->row = bsk_matmul_row(variant);

  bsk_matmul_tables tables;
  bsk_status status = bsk_build_tables(built->row, &problem, &context->facts, &tables);
  if (status == BSK_OK) status = upload(built, &tables);
  if (status == BSK_OK)
    bsk_log(&context->logger, BSK_LOG_DEBUG,
            "matmul has %" PRId64 " pieces, %d of them parts of split tiles, in bands of %d tiles",
            tables.work.count, tables.slots, tables.raster_group);
  bsk_tables_destroy(&tables);
  return bsk_plan_publish(status, base, plan);
}
