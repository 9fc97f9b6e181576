// Planning and running the merge of two results of attention.
#include <bsk/attention.h>

#include "attention/cpu.h"
#include "core/params.h"
#include "plan/plan.h"

typedef struct planned_merge {
  bsk_plan base;
  bsk_attention_merge_params asked; // with the log-sum-exps filled in
  bsk_merge_call call;
} planned_merge;

static const bsk_operation operation = {"bsk_attention_merge", sizeof(planned_merge)};

#define EXTENTS "%" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64

static bsk_status check_rows(const char *name, const bsk_operand *operand, const bsk_operand *out,
                             int64_t cols) {
  BSK_TRY(bsk_check_input(name, operand));
  if (operand->layout) return BSK_UNSUPPORTED("%s is sparse; it must be dense", name);
  if (!bsk_is_wide_float(operand->type))
    return BSK_UNSUPPORTED("%s is %s; it must be f16, bf16 or f32", name,
                           bsk_type_name(operand->type));
  if (operand->batch == out->batch && operand->heads == out->heads &&
      bsk_rows(operand) == bsk_rows(out) && bsk_cols(operand) == cols)
    return BSK_OK;
  return BSK_INVALID("%s is " EXTENTS " (batch, heads, rows, cols), but out needs " EXTENTS, name,
                     operand->batch, operand->heads, bsk_rows(operand), bsk_cols(operand),
                     out->batch, out->heads, bsk_rows(out), cols);
}

static bsk_status settle_lse(const char *name, bsk_operand *lse, const bsk_operand *out) {
  if (lse->format == BSK_NO_FORMAT) {
    *lse = bsk_batched(bsk_dense(bsk_rows(out), 1, BSK_F32), out->batch, out->heads);
    lse->alignment = sizeof(float);
  }
  BSK_TRY(check_rows(name, lse, out, 1));
  if (lse->type == BSK_F32) return BSK_OK;
  return BSK_UNSUPPORTED("%s is %s; it must be f32", name, bsk_type_name(lse->type));
}

static bsk_status settle_params(bsk_attention_merge_params *asked) {
  const bsk_operand *out = &asked->out;
  BSK_TRY(check_rows("out", out, out, bsk_cols(out)));
  BSK_TRY(bsk_check_no_overlap("out", out));
  if (bsk_cols(out) < 1 || bsk_cols(out) > BSK_MAX_TOKENS)
    return BSK_UNSUPPORTED("out has %" PRId64 " columns; it must have 1 to 2^28", bsk_cols(out));
  BSK_TRY(check_rows("a", &asked->a, out, bsk_cols(out)));
  BSK_TRY(check_rows("b", &asked->b, out, bsk_cols(out)));
  BSK_TRY(settle_lse("a_lse", &asked->a_lse, out));
  BSK_TRY(settle_lse("b_lse", &asked->b_lse, out));
  BSK_TRY(settle_lse("lse", &asked->lse, out));
  return bsk_check_no_overlap("lse", &asked->lse);
}

static bool has_vectors(const bsk_operand *operand) {
  return operand->orientation == BSK_AS_STORED && operand->cols % 4 == 0 &&
         bsk_is_aligned(operand, BSK_CHUNK_BYTES);
}

static bsk_merge_call describe(const bsk_attention_merge_params *asked) {
  return (bsk_merge_call){
      .ins = {{.view = bsk_operand_view(&asked->a)}, {.view = bsk_operand_view(&asked->b)}},
      .in_lses = {{.view = bsk_operand_view(&asked->a_lse)},
                  {.view = bsk_operand_view(&asked->b_lse)}},
      .out.view = bsk_operand_view(&asked->out),
      .lse.view = bsk_operand_view(&asked->lse),
      .heads = asked->out.heads,
      .rows = asked->out.batch * asked->out.heads * bsk_rows(&asked->out),
      .vectorised = has_vectors(&asked->a) && has_vectors(&asked->b) && has_vectors(&asked->out)};
}

bsk_status bsk_attention_merge_plan(bsk_context *context, const bsk_attention_merge_params *params,
                                    bsk_plan **plan) {
  BSK_REQUIRE(context);
  BSK_REQUIRE(plan);
  bsk_attention_merge_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(settle_params(&asked));
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  ((planned_merge *)built)->asked = asked;
  ((planned_merge *)built)->call = describe(&asked);
  return bsk_plan_publish(bsk_plan_prepare(built, BSK_PORTABLE_KERNEL(bsk_attention_merge_kernel)),
                          built, plan);
}

bsk_status bsk_attention_merge(const bsk_plan *plan, const bsk_attention_merge_args *args,
                               bsk_stream stream) {
  bsk_attention_merge_args given;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &given));
  const planned_merge *planned = (const planned_merge *)plan;
  const bsk_attention_merge_params *asked = &planned->asked;
  const bsk_operand unused = {0};
  BSK_TRY(BSK_CHECK_REGIONS(
      {"a", &asked->a, given.a, BSK_IS_READ}, {"b", &asked->b, given.b, BSK_IS_READ},
      {"a_lse", &asked->a_lse, given.a_lse, BSK_IS_READ},
      {"b_lse", &asked->b_lse, given.b_lse, BSK_IS_READ},
      {"out", &asked->out, given.out, BSK_MAY_REPLACE},
      {"lse", given.lse ? &asked->lse : &unused, given.lse, BSK_MAY_REPLACE}));

  bsk_merge_call call = planned->call;
  call.ins[0].data = (void *)given.a;
  call.ins[1].data = (void *)given.b;
  call.in_lses[0].data = (void *)given.a_lse;
  call.in_lses[1].data = (void *)given.b_lse;
  call.out.data = given.out;
  call.lse.data = given.lse;
  if (plan->context->gpu)
    return bsk_plan_launch_early(plan, BSK_PORTABLE_KERNEL(bsk_attention_merge_kernel),
                                 bsk_ceil_div(call.rows, BSK_MERGE_ROWS_PER_CTA), &call, stream);
  bsk_attention_merge_on_cpu(&call);
  return BSK_OK;
}
