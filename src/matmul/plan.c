// Planning a matmul.
#include "matmul/plan.h"

#include <string.h>

const bsk_operation bsk_matmul_operation = {"bsk_matmul", sizeof(bsk_planned_matmul)};

// Whether the matrices of a dense operand continue each other's rows. If so it becomes one matrix.
static bool stack_rows(bsk_operand *operand, int64_t batch, int64_t heads) {
  if (operand->format != BSK_FORMAT_DENSE || operand->batch != batch || operand->heads != heads)
    return false;
  const int64_t matrix = heads > 1 ? operand->head_stride : operand->batch_stride;
  if (batch > 1 && heads > 1 && operand->batch_stride != heads * matrix) return false;
  if (operand->rows == 1) operand->row_stride = matrix;
  if (matrix != operand->rows * operand->row_stride || operand->row_stride < operand->cols)
    return false;
  operand->rows *= batch * heads;
  *operand = bsk_batched(*operand, 1, 1);
  return true;
}

// A scale or a bias for each column would have to repeat, so it rules folding out.
static bool fold_batch(const bsk_matmul_problem *problem, bsk_matmul_problem *folded) {
  const bsk_matmul_params *asked = &problem->asked;
  const bsk_spread by_column = problem->swapped ? BSK_PER_ROW : BSK_PER_COL;
  const int64_t batch = problem->out.batch, heads = problem->out.heads;
  *folded = *problem;
  if (batch * heads < 2 || problem->a.batch * problem->a.heads != 1 ||
      !bsk_is_k_major(&problem->b) || problem->out.orientation != BSK_TRANSPOSED ||
      asked->a_scale == by_column || asked->b_scale == by_column || asked->bias == by_column)
    return false;
  folded->n *= batch * heads;
  folded->slab_batch = folded->slab_heads = 1;
  return stack_rows(&folded->b, batch, heads) && stack_rows(&folded->out, batch, heads);
}

typedef struct choices {
  bsk_matmul_problem problem, folded;
  const bsk_variant *variant, *folded_variant; // the latter is NULL unless the batch folds
  bsk_chooser chooser;
} choices;

static bsk_status choose(const bsk_context *context, const bsk_matmul_params *params,
                         choices *chosen) {
  BSK_REQUIRE(context);
  bsk_matmul_problem *problem = &chosen->problem;
  BSK_TRY(bsk_matmul_problem_init(params, problem));
  BSK_TRY(bsk_profile_problem(problem));
  const char *forced = problem->asked.variant;
  BSK_TRY(bsk_apply_tuning(context, problem));
  BSK_TRY(bsk_choose_variant(&bsk_matmul_variants, problem, &context->facts, problem->asked.variant,
                             &context->logger, &chosen->variant));
  const char *asked = problem->asked.variant; // a retired one leaves the choice to the model
  chosen->chooser = !asked || strcmp(asked, chosen->variant->name) != 0 ? BSK_CHOSEN_BY_MODEL
                    : forced                                            ? BSK_CHOSEN_BY_CALLER
                                                                        : BSK_CHOSEN_BY_TUNING;
  chosen->folded_variant = NULL;
  if (!context->gpu || chosen->chooser == BSK_CHOSEN_BY_CALLER ||
      !fold_batch(problem, &chosen->folded))
    return BSK_OK;
  return bsk_choose_variant(&bsk_matmul_variants, &chosen->folded, &context->facts, NULL,
                            &context->logger, &chosen->folded_variant);
}

static const char *name_at_the_maximum(const choices *chosen) {
  return (chosen->folded_variant ? chosen->folded_variant : chosen->variant)->name;
}

bsk_status bsk_check_product(const bsk_context *context, const bsk_matmul_params *params,
                             const char **variant) {
  choices chosen;
  BSK_TRY(choose(context, params, &chosen));
  if (variant) *variant = name_at_the_maximum(&chosen);
  return BSK_OK;
}

static bsk_status build(bsk_planned_matmul *plan, const choices *chosen) {
  const bsk_matmul_problem *problem = &chosen->problem;
  plan->base.variant = name_at_the_maximum(chosen);
  plan->problem = *problem;
  BSK_TRY(bsk_build_ladder(&plan->base, problem, bsk_matmul_row(chosen->variant), chosen->chooser,
                           &plan->ladder));
  if (chosen->folded_variant) {
    plan->folded_matrices = problem->out.batch * problem->out.heads;
    BSK_TRY(bsk_build_ladder(&plan->base, &chosen->folded, bsk_matmul_row(chosen->folded_variant),
                             BSK_CHOSEN_BY_MODEL, &plan->folded));
  }
  plan->base.workspace_bytes = bsk_max(plan->ladder.workspace_bytes, plan->folded.workspace_bytes);
  return BSK_OK;
}

bsk_status bsk_plan_product(bsk_context *context, const bsk_matmul_params *params,
                            bsk_plan **plan) {
  BSK_REQUIRE(plan);
  choices chosen;
  bsk_plan *base;
  BSK_TRY(choose(context, params, &chosen));
  BSK_TRY(bsk_plan_new(context, &bsk_matmul_operation, &base));
  return bsk_plan_publish(build((bsk_planned_matmul *)base, &chosen), base, plan);
}
