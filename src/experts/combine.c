// Planning and running the combining of each token's rows, in both directions.
#include "core/params.h"
#include "experts/cpu.h"
#include "plan/plan.h"

typedef struct planned_combine {
  bsk_plan base;
  bsk_combine_params asked;
} planned_combine;

static const bsk_operation operation = {"bsk_combine", sizeof(planned_combine)};

static bsk_status check_floats(const char *name, const bsk_operand *operand) {
  BSK_TRY(bsk_check_output(name, operand)); // each has a gradient
  BSK_TRY(bsk_require_one_dense_matrix(name, operand));
  if (bsk_is_wide_float(operand->type)) return BSK_OK;
  return BSK_UNSUPPORTED("%s is %s; it must be f16, bf16 or f32", name,
                         bsk_type_name(operand->type));
}

static bsk_status require_extents(const char *name, const bsk_operand *operand, int64_t rows,
                                  int64_t cols, const char *meaning) {
  if (operand->rows == rows && operand->cols == cols) return BSK_OK;
  return BSK_INVALID("%s is %" PRId64 " x %" PRId64 "; it must be %" PRId64 " x %" PRId64 ", %s",
                     name, operand->rows, operand->cols, rows, cols, meaning);
}

static bsk_status check_params(const bsk_combine_params *asked) {
  const bsk_operand *rows = &asked->rows;
  BSK_TRY(check_floats("in", &asked->in));
  BSK_TRY(check_floats("out", &asked->out));
  BSK_TRY(bsk_check_input("rows", rows));
  BSK_TRY(bsk_require_one_dense_matrix("rows", rows));
  if (rows->type != BSK_I32)
    return BSK_UNSUPPORTED("rows is %s; it must be i32", bsk_type_name(rows->type));
  if (bsk_max(rows->cols, asked->in.cols) > INT32_MAX)
    return BSK_UNSUPPORTED("rows or in has 2^31 columns or more");
  BSK_TRY(
      require_extents("out", &asked->out, rows->rows, asked->in.cols, "the tokens by in's width"));
  if (!asked->weights.format) return BSK_OK;
  BSK_TRY(check_floats("weights", &asked->weights));
  return require_extents("weights", &asked->weights, rows->rows, rows->cols, "like rows");
}

static bsk_status prepare(const bsk_plan *plan) {
  BSK_TRY(bsk_plan_prepare(plan, BSK_PORTABLE_KERNEL(bsk_combine_kernel)));
  return bsk_plan_prepare(plan, BSK_PORTABLE_KERNEL(bsk_combine_backward_kernel));
}

bsk_status bsk_combine_plan(bsk_context *context, const bsk_combine_params *params,
                            bsk_plan **plan) {
  bsk_combine_params asked;
  BSK_REQUIRE(context);
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(check_params(&asked));
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  ((planned_combine *)built)->asked = asked;
  return bsk_plan_publish(prepare(built), built, plan);
}

// The planned operands at a run's extents.
static bsk_status shorten(const bsk_plan *plan, const int64_t *tokens, const int64_t *in_rows,
                          bsk_combine_params *run) {
  *run = ((const planned_combine *)plan)->asked;
  BSK_TRY(bsk_shorten_extent("tokens", tokens, &run->out.rows));
  run->rows.rows = run->weights.rows = run->out.rows;
  return bsk_shorten_extent("in_rows", in_rows, &run->in.rows);
}

static bsk_array array_of(const bsk_operand *operand, const void *data) {
  if (!operand->format) return (bsk_array){0};
  return (bsk_array){bsk_operand_view(operand), (void *)data,
                     bsk_is_aligned(operand, BSK_CHUNK_BYTES)};
}

static bsk_combine_call describe(const bsk_combine_params *run, const void *in, const void *rows,
                                 const void *weights, const void *out) {
  return (bsk_combine_call){array_of(&run->in, in), array_of(&run->rows, rows),
                            array_of(&run->weights, weights), array_of(&run->out, out),
                            .stretches = bsk_ceil_div(run->in.cols, BSK_COMBINE_STRETCH)};
}

bsk_status bsk_combine(const bsk_plan *plan, const bsk_combine_args *args, bsk_stream stream) {
  bsk_combine_args given;
  bsk_combine_params run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &given));
  BSK_TRY(shorten(plan, given.tokens, given.in_rows, &run));
  BSK_TRY(BSK_CHECK_REGIONS({"in", &run.in, given.in, BSK_IS_READ},
                            {"rows", &run.rows, given.rows, BSK_IS_READ},
                            {"weights", &run.weights, given.weights, BSK_IS_READ},
                            {"out", &run.out, given.out, BSK_IS_WRITTEN}));
  const bsk_combine_call call = describe(&run, given.in, given.rows, given.weights, given.out);
  if (plan->context->gpu)
    return bsk_plan_launch_early(plan, BSK_PORTABLE_KERNEL(bsk_combine_kernel),
                                 bsk_ceil_div(run.out.rows * call.stretches, BSK_COMBINE_WARPS),
                                 &call, stream);
  bsk_combine_on_cpu(&call);
  return BSK_OK;
}

bsk_status bsk_combine_backward(const bsk_plan *plan, const bsk_combine_backward_args *args,
                                bsk_stream stream) {
  bsk_combine_backward_args given;
  bsk_combine_params run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &given));
  BSK_TRY(shorten(plan, given.tokens, given.in_rows, &run));
  if (given.in && !given.d_weights && run.rows.rows && run.rows.cols)
    return BSK_INVALID("in is given without d_weights, which alone needs it");
  const bsk_operand unused = {0};
  BSK_TRY(BSK_CHECK_REGIONS(
      {"in", given.d_weights || given.in ? &run.in : &unused, given.in, BSK_IS_READ},
      {"rows", &run.rows, given.rows, BSK_IS_READ},
      {"weights", &run.weights, given.weights, BSK_IS_READ},
      {"d_out", &run.out, given.d_out, BSK_IS_READ}, {"d_in", &run.in, given.d_in, BSK_MAY_REPLACE},
      {"d_weights", given.d_weights ? &run.weights : &unused, given.d_weights, BSK_IS_WRITTEN}));
  bsk_combine_call call = describe(&run, given.in, given.rows, given.weights, given.d_out);
  call.d_in = given.d_in, call.d_weights = given.d_weights;
  if (plan->context->gpu)
    return bsk_plan_launch_early(plan, BSK_PORTABLE_KERNEL(bsk_combine_backward_kernel),
                                 bsk_ceil_div(run.rows.rows * run.rows.cols, BSK_COMBINE_WARPS),
                                 &call, stream);
  bsk_combine_backward_on_cpu(&call);
  return BSK_OK;
}
