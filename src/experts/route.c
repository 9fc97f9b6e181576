// Planning and running the routing of tokens to experts.
#include "core/params.h"
#include "experts/cpu.h"
#include "plan/plan.h"

// A warp takes this many choices at least, so that a few hundred tokens need just one launch.
enum { LEAST_PER_WARP = 128 };

typedef struct planned_route {
  bsk_plan base;
  bsk_route_params asked;
  int64_t most_ctas;
} planned_route;

static const bsk_operation operation = {"bsk_route", sizeof(planned_route)};

static bsk_status check_params(const bsk_route_params *asked) {
  const bsk_operand *ids = &asked->ids;
  BSK_TRY(bsk_check_choice("reserved", asked->reserved, 0));
  if (asked->experts < 1 || asked->experts > BSK_MOST_EXPERTS)
    return BSK_INVALID("experts is %d; it must lie between 1 and %d", asked->experts,
                       BSK_MOST_EXPERTS);
  BSK_TRY(bsk_check_input("ids", ids));
  BSK_TRY(bsk_require_one_dense_matrix("ids", ids));
  if (ids->type != BSK_I32 && ids->type != BSK_I64)
    return BSK_UNSUPPORTED("ids is %s; it must be i32 or i64", bsk_type_name(ids->type));
  if (bsk_saturating_mul(ids->rows, ids->cols) > INT32_MAX)
    return BSK_UNSUPPORTED("ids has 2^31 choices or more");
  return BSK_OK;
}

// Each CTA reads the counts of all, so there are only as many as run at once.
static bsk_status fill_plan(planned_route *plan) {
  const bsk_route_params *asked = &plan->asked;
  const int64_t count = asked->ids.rows * asked->ids.cols;
  plan->most_ctas = bsk_max(bsk_min(bsk_ceil_div(count, LEAST_PER_WARP * BSK_ROUTE_WARPS),
                                    plan->base.context->facts.sm_count),
                            1);
  if (plan->most_ctas > 1)
    plan->base.workspace_bytes = plan->most_ctas * (asked->experts + 1) * sizeof(int32_t);
  BSK_TRY(bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_route_count_kernel)));
  return bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_route_place_kernel));
}

bsk_status bsk_route_plan(bsk_context *context, const bsk_route_params *params, bsk_plan **plan) {
  bsk_route_params asked;
  BSK_REQUIRE(context);
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(check_params(&asked));
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  ((planned_route *)built)->asked = asked;
  return bsk_plan_publish(fill_plan((planned_route *)built), built, plan);
}

static bsk_status check_memory(const planned_route *plan, const bsk_operand *ids,
                               const bsk_route_args *args) {
  const bsk_operand offsets = bsk_array_operand(true, plan->asked.experts + 1, BSK_I32);
  const bsk_operand choices = bsk_array_operand(true, ids->rows * ids->cols, BSK_I32), unused = {0};
  const bsk_operand bad_ids = bsk_array_operand(args->bad_ids, 1, BSK_I32);
  const bsk_operand scratch = bsk_array_operand(true, plan->base.workspace_bytes, BSK_U8);
  BSK_TRY(bsk_check_workspace(&plan->base, args->workspace, args->workspace_bytes));
  return BSK_CHECK_REGIONS({"ids", ids, args->ids, BSK_IS_READ},
                           {"offsets", &offsets, args->offsets, BSK_IS_WRITTEN},
                           {"rows", &choices, args->rows, BSK_IS_WRITTEN},
                           {"sources", &choices, args->sources, BSK_IS_WRITTEN},
                           {"order", args->order ? &choices : &unused, args->order, BSK_IS_WRITTEN},
                           {"bad_ids", &bad_ids, args->bad_ids, BSK_IS_WRITTEN},
                           {"workspace", &scratch, args->workspace, BSK_IS_WRITTEN});
}

bsk_status bsk_route(const bsk_plan *plan, const bsk_route_args *args, bsk_stream stream) {
  bsk_route_args given;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &given));
  const planned_route *planned = (const planned_route *)plan;
  bsk_operand ids = planned->asked.ids;
  BSK_TRY(bsk_shorten_extent("tokens", given.tokens, &ids.rows));
  BSK_TRY(check_memory(planned, &ids, &given));
  const int64_t count = ids.rows * ids.cols;
  const int64_t per_warp = bsk_round_up(
      bsk_ceil_div(bsk_max(count, 1), planned->most_ctas * BSK_ROUTE_WARPS), LEAST_PER_WARP);
  const bsk_route_call call = {.ids = {.view = bsk_operand_view(&ids), .data = (void *)given.ids},
                               .experts = planned->asked.experts,
                               .choices = ids.cols,
                               .count = count,
                               .per_warp = per_warp,
                               .counts = given.workspace,
                               .offsets = given.offsets,
                               .rows = given.rows,
                               .sources = given.sources,
                               .order = given.order,
                               .bad_ids = given.bad_ids};
  if (!plan->context->gpu) {
    bsk_route_on_cpu(&call);
    return BSK_OK;
  }
  const int64_t ctas = bsk_ceil_div(bsk_max(count, 1), per_warp * BSK_ROUTE_WARPS);
  if (ctas > 1)
    BSK_TRY(bsk_plan_launch_early(plan, BSK_PORTABLE_KERNEL(bsk_route_count_kernel), ctas, &call,
                                  stream));
  return bsk_plan_launch_early(plan, BSK_PORTABLE_KERNEL(bsk_route_place_kernel), ctas, &call,
                               stream);
}
