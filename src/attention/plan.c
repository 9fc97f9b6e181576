// Planning either pass: its tables, its launches and its workspace.
#include "attention/plan.h"

#include "attention/bias_gradients.h"
#include "attention/decode.h"
#include "attention/walk.h"
#include "core/arithmetic.h"
#include "layout/layout.h"

const bsk_operation bsk_attention_passes[2] = {
    [BSK_FORWARD] = {"bsk_attention", sizeof(bsk_planned_attention)},
    [BSK_BACKWARD] = {"bsk_attention_backward", sizeof(bsk_planned_attention)}};

static bsk_status plan_layout(bsk_planned_attention *plan, bsk_side side) {
  const bsk_operand scores = bsk_scores_from(&plan->problem, side);
  return bsk_plan_view(&plan->base, &scores, &plan->problem.call.layouts[side]);
}

static bsk_status upload_spans(bsk_plan *plan, const bsk_walk_tables *tables, bsk_walk *walk) {
  BSK_TRY(bsk_plan_upload_list(plan, &tables->tiles, &walk->tiles));
  return bsk_plan_upload_list(plan, &tables->spans, &walk->spans);
}

static bsk_status upload_items(bsk_plan *plan, const bsk_walk_tables *tables,
                               bsk_attention_call *call) {
  BSK_TRY(bsk_plan_upload_list(plan, &tables->items, &call->walks[tables->recipe.side].items));
  if (tables->most_parts == 0) return BSK_OK;
  BSK_TRY(bsk_plan_upload_list(plan, &tables->parts, &call->parts));
  return bsk_plan_upload(plan, &tables->splits, sizeof tables->splits, &call->splits);
}

// Returns the offset of an array that it adds to the workspace.
static size_t reserve(bsk_plan *plan, int64_t count, size_t item_bytes) {
  const size_t offset = bsk_max(plan->workspace_bytes, BSK_COUNTER_BYTES);
  plan->workspace_bytes = offset + bsk_round_up(count * item_bytes, BSK_CHUNK_BYTES);
  return offset;
}

static bsk_status plan_dynamic_walk(bsk_planned_attention *plan, const bsk_walk_tables *tables) {
  const bsk_walk_recipe *recipe = &tables->recipe;
  const int64_t slots = (int64_t)recipe->batch * recipe->heads * tables->pattern_slots;
  const int32_t tiles = plan->problem.asked.layout->is_dynamic ? bsk_table_tiles(recipe) : 0;
  bsk_dynamic_walk *walk = &plan->dynamic_walks[recipe->side];
  *walk = (bsk_dynamic_walk){.recipe = *recipe,
                             .pattern_slots = tables->pattern_slots,
                             .ctas = 1 + bsk_ceil_div(tiles, BSK_WALK_WARPS)};
  walk->items = reserve(&plan->base, tables->walk.item_count, sizeof(bsk_walk_item));
  walk->costs = reserve(&plan->base, tables->walk.item_count, sizeof(int32_t));
  walk->tiles = reserve(&plan->base, tiles, sizeof(bsk_range));
  walk->spans = reserve(&plan->base, slots, sizeof(bsk_span));
  walk->splits = reserve(&plan->base, recipe->may_split, sizeof(bsk_split_counts));
  walk->parts = reserve(&plan->base, tables->most_parts, sizeof(bsk_item_part));
  BSK_TRY(plan_layout(plan, recipe->side));
  return bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_attention_walk_kernel));
}

static bsk_status plan_walk(bsk_planned_attention *plan, bsk_side side) {
  const bsk_attention_shape *kernel = plan->variant->shape;
  const bsk_device_facts *facts = &plan->base.context->facts;
  const bsk_walk_shape shape = {
      .side = side,
      .tile_rows = kernel->tile_rows,
      .step_cols = plan->problem.pass == BSK_FORWARD
                       ? bsk_forward_cols(bsk_item_rows(kernel), plan->problem.widest)
                       : BSK_STEP,
      .l2_bytes = facts->l2_bytes,
      .workers = facts->sm_count * bsk_max(kernel->teams, 1),
      .may_split = plan->variant->base.path == BSK_PATH_SM90 &&
                   (side == BSK_BY_KEYS || plan->problem.pass == BSK_FORWARD),
      .in_pairs = kernel->in_pairs};
  bsk_walk_tables tables;
  bsk_attention_call *call = &plan->problem.call;
  bsk_status status = bsk_walk_build(&plan->problem, shape, &tables);
  call->walks[side] = tables.walk;
  const bool has_narrow_sums = side == BSK_BY_QUERIES && bsk_fits_192_128(&plan->problem);
  plan->parts[side] =
      (bsk_planned_parts){tables.most_parts, bsk_item_rows(kernel),
                          .width = has_narrow_sums ? 128 : bsk_padded_size(&plan->problem)};
  if (status == BSK_OK && !plan->problem.asked.layout->is_dynamic)
    status = upload_spans(&plan->base, &tables, &call->walks[side]);
  if (status == BSK_OK)
    status = bsk_orders_on_device(&plan->problem, side) ? plan_dynamic_walk(plan, &tables)
                                                        : upload_items(&plan->base, &tables, call);
  bsk_walk_destroy(&tables);
  return status;
}

static bsk_status add_launch(bsk_planned_attention *plan, bsk_attention_launch planned) {
  if (plan->launch_count == BSK_COUNT_OF(plan->launches))
    return BSK_UNSUPPORTED("%s is one launch more than a plan holds", planned.name);
  plan->launches[plan->launch_count++] = planned;
  return bsk_plan_prepare(&plan->base, planned.kernel);
}

static bsk_status plan_join(bsk_planned_attention *plan, bsk_attention_task task,
                            const bsk_kernel *kernel, bsk_attention_argument argument) {
  const int32_t parts = plan->parts[bsk_side_of(task)].count;
  if (parts == 0) return BSK_OK;
  return add_launch(plan, (bsk_attention_launch){"bsk_attention: join parts", kernel, parts, task,
                                                 argument, .joins_parts = true});
}

static bsk_status plan_strips(bsk_planned_attention *plan, bsk_attention_launch launch) {
  const bsk_side side = bsk_side_of(launch.task);
  BSK_TRY(plan_layout(plan, side));
  launch.ctas = bsk_ctas_of_rows(&plan->problem.call, side, bsk_rows_without_walk(plan->variant));
  return plan->variant->base.path == BSK_PATH_CPU ? BSK_OK : add_launch(plan, launch);
}

static bsk_status plan_walking(bsk_planned_attention *plan, bsk_attention_launch launch) {
  const bsk_side side = bsk_side_of(launch.task);
  BSK_TRY(plan_walk(plan, side));
  launch.ctas = plan->problem.call.walks[side].item_count + plan->parts[side].count;
  if (plan->variant->base.path == BSK_PATH_SM90) {
    launch.ctas = bsk_min(launch.ctas, plan->base.context->facts.sm_count);
    launch.argument = BSK_TAKES_SM90_CALL;
  }
  BSK_TRY(add_launch(plan, launch));
  return plan_join(plan, launch.task,
                   side == BSK_BY_KEYS ? BSK_PORTABLE_KERNEL(bsk_attention_add_parts_kernel)
                                       : BSK_PORTABLE_KERNEL(bsk_attention_merge_parts_kernel),
                   BSK_TAKES_ATTENTION_CALL);
}

static bsk_status plan_decoding(bsk_planned_attention *plan, bsk_attention_launch launch) {
  const bsk_decode_tiling tiling =
      bsk_decode_tiling_of(&plan->problem, launch.task, &plan->base.context->facts);
  const int32_t results = tiling.side == BSK_BY_KEYS ? 2 : 1;
  BSK_TRY(plan_layout(plan, tiling.side));
  plan->tilings[tiling.side] = tiling;
  plan->parts[tiling.side] =
      (bsk_planned_parts){2 * tiling.workers, tiling.tokens * tiling.heads,
                          .width = results * bsk_padded_size(&plan->problem)};
  launch.ctas = tiling.workers ? tiling.workers : tiling.count;
  launch.argument = BSK_TAKES_DECODE_CALL;
  BSK_TRY(add_launch(plan, launch));
  return plan_join(plan, launch.task,
                   launch.task == BSK_TASK_FORWARD
                       ? BSK_PORTABLE_KERNEL(bsk_attention_decode_merge_kernel)
                       : BSK_PORTABLE_KERNEL(bsk_attention_decode_add_kernel),
                   BSK_TAKES_DECODE_CALL);
}

static bsk_status plan_selecting(bsk_planned_attention *plan, bsk_attention_launch launch) {
  BSK_TRY(plan_layout(plan, BSK_BY_QUERIES));
  plan->tilings[BSK_BY_QUERIES] = bsk_select_tiling_of(&plan->problem);
  launch.ctas = bsk_min(plan->tilings[BSK_BY_QUERIES].count, plan->base.context->facts.sm_count);
  launch.argument = BSK_TAKES_SELECT_CALL;
  return add_launch(plan, launch);
}

// A task that follows the layout from one side.
static bsk_status plan_task(bsk_planned_attention *plan, bsk_attention_task task,
                            const char *name) {
  const bsk_attention_launch launch = {
      .name = name,
      .kernel = bsk_attention_kernel(plan->variant, &plan->problem, task),
      .task = task};
  switch (plan->variant->method) {
  case BSK_METHOD_WALK: return plan_walking(plan, launch);
  case BSK_METHOD_DECODE: return plan_decoding(plan, launch);
  case BSK_METHOD_SELECT: return plan_selecting(plan, launch);
  default: return plan_strips(plan, launch);
  }
}

// Programs may have sized their workspace for release 0.1.0, which split nothing.
static bool may_go_unsplit(const bsk_attention_params *asked) {
  const bsk_layout *layout = asked->layout;
  return !layout->is_dynamic && layout->block_height == layout->block_width && !asked->packing &&
         !asked->page_table.format && asked->k.type == asked->q.type &&
         !asked->relative_bias.format;
}

// They come last in the workspace.
static void reserve_parts(bsk_planned_attention *plan) {
  const size_t unsplit_bytes = plan->base.workspace_bytes;
  for (bsk_side side = BSK_BY_QUERIES; side <= BSK_BY_KEYS; side++) {
    bsk_planned_parts *parts = &plan->parts[side];
    if (parts->count == 0) continue;
    const bool decodes = plan->variant->method == BSK_METHOD_DECODE;
    const int32_t floats =
        side == BSK_BY_KEYS && !decodes ? 2 * parts->width : parts->width + BSK_ROW_STATE;
    if (decodes) parts->records = reserve(&plan->base, parts->count, sizeof(bsk_item_part));
    parts->sums = reserve(&plan->base, parts->count, sizeof(float) * parts->rows * floats);
  }
  for (bsk_planned_bias *bias = plan->biases; bias < plan->biases + 2; bias++)
    if (bsk_has_copies(&bias->tiling))
      bias->sums = reserve(&plan->base, bias->tiling.shares * bsk_bias_elements(&bias->tiling),
                           sizeof(float));
  plan->least_workspace_bytes =
      may_go_unsplit(&plan->problem.asked) ? unsplit_bytes : plan->base.workspace_bytes;
}

// If each team of a persistent kernel has one item at most, a run has no counter to clear.
static bsk_status plan_forward(bsk_planned_attention *plan) {
  BSK_TRY(plan_task(plan, BSK_TASK_FORWARD, "bsk_attention"));
  const bsk_attention_shape *shape = plan->variant->shape;
  if (shape && shape->teams &&
      plan->problem.call.walks[BSK_BY_QUERIES].item_count > plan->launches[0].ctas * shape->teams)
    plan->base.workspace_bytes = bsk_max(plan->base.workspace_bytes, BSK_COUNTER_BYTES);
  return BSK_OK;
}

static bsk_status plan_bias_gradient(bsk_planned_attention *plan, bsk_attention_task task,
                                     const char *name) {
  bsk_bias_tiling *tiling = &plan->biases[task == BSK_TASK_D_RELATIVE].tiling;
  *tiling = bsk_bias_tiling_of(&plan->problem, task, bsk_rows_without_walk(plan->variant),
                               &plan->base.context->facts);
  const bsk_kernel *kernel = bsk_attention_kernel(plan->variant, &plan->problem, task);
  BSK_TRY(add_launch(plan, (bsk_attention_launch){name, kernel, bsk_bias_ctas(tiling), task,
                                                  .argument = BSK_TAKES_BIAS_CALL}));
  if (!bsk_has_copies(tiling)) return BSK_OK;
  return add_launch(plan,
                    (bsk_attention_launch){"bsk_attention_backward: add shares",
                                           BSK_PORTABLE_KERNEL(bsk_attention_add_shares_kernel),
                                           bsk_ctas_adding_shares(tiling), task,
                                           BSK_TAKES_BIAS_CALL, .joins_parts = true});
}

// Only a run says which of these it wants, and whether there are sinks.
static bsk_status plan_optional_gradients(bsk_planned_attention *plan) {
  const bsk_attention_params *asked = &plan->problem.asked;
  if (plan->variant->shape && (asked->bias.format || asked->relative_bias.format))
    BSK_TRY(plan_layout(plan, BSK_BY_QUERIES));
  if (asked->bias.format)
    BSK_TRY(plan_bias_gradient(plan, BSK_TASK_D_BIAS, "bsk_attention_backward: d_bias"));
  if (asked->relative_bias.format)
    BSK_TRY(
        plan_bias_gradient(plan, BSK_TASK_D_RELATIVE, "bsk_attention_backward: d_relative_bias"));
  return add_launch(
      plan, (bsk_attention_launch){.name = "bsk_attention_backward: d_sinks",
                                   .kernel = BSK_PORTABLE_KERNEL(bsk_attention_d_sinks_kernel),
                                   .ctas = plan->problem.call.heads,
                                   .task = BSK_TASK_D_SINKS});
}

static bsk_status plan_backward(bsk_planned_attention *plan) {
  bsk_attention_call *call = &plan->problem.call;
  const bool on_gpu = plan->variant->base.path != BSK_PATH_CPU;
  const bool sums_d_q = plan->variant->shape && !plan->variant->tasks[BSK_TASK_D_QUERIES];
  const int64_t queries = bsk_padded_query_count(call);
  const int64_t tiles = bsk_ctas_of_rows(call, BSK_BY_QUERIES, BSK_STEP);
  call->d_q_width = sums_d_q ? bsk_padded_size(&plan->problem) : 0;
  plan->base.workspace_bytes = BSK_COUNTER_BYTES + queries * (2 + call->d_q_width) * sizeof(float);

  const bsk_attention_launch prepare = {.name = "bsk_attention_backward: prepare",
                                        .kernel = BSK_PORTABLE_KERNEL(bsk_attention_prepare_kernel),
                                        .ctas = tiles,
                                        .needs_no_walk = true};
  const bsk_attention_launch round = {.name = "bsk_attention_backward: round d_q",
                                      .kernel = BSK_PORTABLE_KERNEL(bsk_attention_round_d_q_kernel),
                                      .ctas = tiles};
  if (on_gpu) BSK_TRY(add_launch(plan, prepare));
  // d_q comes first, because its generic and f32 kernels leave lse_residuals for the others.
  if (!sums_d_q) BSK_TRY(plan_task(plan, BSK_TASK_D_QUERIES, "bsk_attention_backward: d_q"));
  BSK_TRY(plan_task(plan, BSK_TASK_D_KEYS, "bsk_attention_backward: d_k and d_v"));
  if (sums_d_q) BSK_TRY(add_launch(plan, round));
  return on_gpu ? plan_optional_gradients(plan) : BSK_OK;
}

static bsk_status fill_plan(bsk_planned_attention *plan) {
  const bsk_attention_params *asked = &plan->problem.asked;
  bsk_attention_call *call = &plan->problem.call;
  plan->base.variant = plan->variant->base.name;
  call->vectorised = plan->variant->method != BSK_METHOD_STRIPS;
  BSK_TRY(bsk_plan_keep(&plan->base, asked->layout));
  if (asked->mask.layout) BSK_TRY(bsk_plan_view(&plan->base, &asked->mask, &call->mask.view));
  BSK_TRY(bsk_plan_view(&plan->base, &asked->bias, &call->bias.view));
  BSK_TRY(plan->problem.pass == BSK_BACKWARD ? plan_backward(plan) : plan_forward(plan));
  reserve_parts(plan);
  return BSK_OK;
}

static bsk_status plan_problem(bsk_context *context, const bsk_attention_problem *problem,
                               const char *variant, bsk_plan **plan) {
  const bsk_variant *chosen;
  BSK_TRY(bsk_choose_variant(&bsk_attention_variants, problem, &context->facts, variant,
                             &context->logger, &chosen));
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &bsk_attention_passes[problem->pass], &built));
  bsk_planned_attention *attention = (bsk_planned_attention *)built;
  attention->problem = *problem;
  attention->variant = bsk_attention_row(chosen, problem);
  return bsk_plan_publish(fill_plan(attention), built, plan);
}

// Release 0.1.0 ran wide heads on sm80, which needs neither a counter nor sums for d_q.
static bsk_status plan_lean_twin(bsk_planned_attention *plan,
                                 const bsk_attention_problem *problem) {
  if (plan->variant->base.path != BSK_PATH_SM90 || problem->widest <= 128 ||
      problem->asked.variant || !may_go_unsplit(&problem->asked) ||
      plan->least_workspace_bytes == 0)
    return BSK_OK;
  bsk_plan *lean;
  BSK_TRY(plan_problem(plan->base.context, problem, "sm80", &lean));
  plan->lean_twin = (const bsk_planned_attention *)lean;
  return bsk_plan_adopt(&plan->base, lean);
}

static bsk_status plan_pass(bsk_context *context, const bsk_attention_params *params, bsk_pass pass,
                            bsk_plan **plan) {
  BSK_REQUIRE(context);
  BSK_REQUIRE(plan);
  bsk_attention_problem problem;
  bsk_plan *built;
  BSK_TRY(bsk_attention_problem_init(params, pass, &problem));
  BSK_TRY(plan_problem(context, &problem, problem.asked.variant, &built));
  return bsk_plan_publish(plan_lean_twin((bsk_planned_attention *)built, &problem), built, plan);
}

bsk_status bsk_attention_plan(bsk_context *context, const bsk_attention_params *params,
                              bsk_plan **plan) {
  return plan_pass(context, params, BSK_FORWARD, plan);
}

bsk_status bsk_attention_backward_plan(bsk_context *context, const bsk_attention_params *params,
                                       bsk_plan **plan) {
  return plan_pass(context, params, BSK_BACKWARD, plan);
}
