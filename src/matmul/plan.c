// Planning a matmul.
#include "matmul/plan.h"

const bsk_operation bsk_matmul_operation = {"bsk_matmul", sizeof(bsk_planned_matmul)};

static bsk_status choose(const bsk_context *context, const bsk_matmul_params *params,
                         bsk_matmul_problem *problem, const bsk_variant **variant) {
  BSK_REQUIRE(context);
  BSK_TRY(bsk_matmul_problem_init(params, problem));
  BSK_TRY(bsk_apply_tuning(context, problem));
  return bsk_choose_variant(&bsk_matmul_variants, problem, &context->facts, problem->asked.variant,
                            &context->logger, variant);
}

bsk_status bsk_check_product(const bsk_context *context, const bsk_matmul_params *params,
                             const char **variant) {
  bsk_matmul_problem problem;
  const bsk_variant *chosen;
  BSK_TRY(choose(context, params, &problem, &chosen));
  if (variant) *variant = chosen->name;
  return BSK_OK;
}

bsk_status bsk_plan_product(bsk_context *context, const bsk_matmul_params *params,
                            bsk_plan **plan) {
  BSK_REQUIRE(plan);
  bsk_matmul_problem problem;
  const bsk_variant *variant;
  BSK_TRY(choose(context, params, &problem, &variant));
  bsk_plan *base;
  BSK_TRY(bsk_plan_new(context, &bsk_matmul_operation, &base));
  bsk_planned_matmul *built = (bsk_planned_matmul *)base;
  base->variant = variant->name;
  built->problem = problem;
  const bsk_status status = bsk_plan_rung(base, bsk_matmul_row(variant), &problem, &built->rung);
  base->workspace_bytes = built->rung.workspace_bytes;
  return bsk_plan_publish(status, base, plan);
}
