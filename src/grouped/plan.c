#include "grouped/plan.h"

#include "matmul/variants.h"

const bsk_operation bsk_grouped_operation = {"bsk_matmul", sizeof(bsk_planned_grouped)};

static bsk_status choose(const bsk_context *context, const bsk_matmul_params *asked,
                         bsk_grouped_problem *problem, const bsk_variant **chosen) {
  BSK_REQUIRE(context);
  BSK_TRY(bsk_grouped_problem_init(asked, problem));
  if (!bsk_has_variant(&bsk_grouped_variants, asked->variant) &&
      bsk_has_variant(&bsk_matmul_variants, asked->variant))
    return BSK_UNSUPPORTED("%s cannot run this matmul: it is grouped", asked->variant);
  return bsk_choose_variant(&bsk_grouped_variants, problem, &context->facts, asked->variant,
                            &context->logger, chosen);
}

bsk_status bsk_check_grouped(const bsk_context *context, const bsk_matmul_params *asked,
                             const char **variant) {
  bsk_grouped_problem problem;
  const bsk_variant *chosen;
  BSK_TRY(choose(context, asked, &problem, &chosen));
  if (variant) *variant = chosen->name;
  return BSK_OK;
}

static bsk_status build(bsk_planned_grouped *plan) {
  BSK_TRY(bsk_plan_view(&plan->base, &plan->problem.a, &plan->a));
  BSK_TRY(bsk_plan_view(&plan->base, &plan->problem.out, &plan->out));
  return bsk_plan_prepare(&plan->base, plan->variant->kernel);
}

bsk_status bsk_plan_grouped(bsk_context *context, const bsk_matmul_params *asked, bsk_plan **plan) {
  bsk_grouped_problem problem;
  const bsk_variant *chosen;
  bsk_plan *base;
  BSK_TRY(choose(context, asked, &problem, &chosen));
  BSK_TRY(bsk_plan_new(context, &bsk_grouped_operation, &base));
  bsk_planned_grouped *built = (bsk_planned_grouped *)base;
  base->variant = chosen->name;
  built->problem = problem;
  built->variant = (const bsk_grouped_variant *)chosen;
  return bsk_plan_publish(build(built), base, plan);
}
