// Planning and running the conversion to fp8 with block scales.
#include <bsk/quantise.h>

#include "core/params.h"
#include "experts/cpu.h"
#include "layout/algebra.h"
#include "plan/plan.h"

typedef struct planned_quantise {
  bsk_plan base;
  bsk_quantise_params asked;
  bsk_quantise_call call;
} planned_quantise;

static const bsk_operation operation = {"bsk_quantise", sizeof(planned_quantise)};

int64_t bsk_scale_count(bsk_operand operand, bsk_spread spread) {
  if ((spread != BSK_PER_1X128 && spread != BSK_PER_128X128) || operand.rows < 0 ||
      operand.cols < 0 || operand.batch < 0 || operand.heads < 0)
    return 0;
  const int64_t rows = bsk_ceil_div(operand.rows, spread == BSK_PER_1X128 ? 1 : BSK_SCALE_BLOCK);
  return bsk_saturating_mul(bsk_saturating_mul(operand.batch, operand.heads),
                            bsk_saturating_mul(rows, bsk_ceil_div(operand.cols, BSK_SCALE_BLOCK)));
}

// A sparse output's padding is written too.
static int64_t squares_over(const bsk_operand *operand, int64_t extent) {
  const int32_t whole = operand->layout ? operand->layout->grid.block : 1;
  return bsk_ceil_div(bsk_round_up(extent, whole), BSK_SCALE_BLOCK);
}

static int64_t count_squares(const bsk_operand *in) {
  return bsk_saturating_mul(in->batch * in->heads, bsk_saturating_mul(squares_over(in, in->rows),
                                                                      squares_over(in, in->cols)));
}

static bsk_status check_params(const bsk_quantise_params *asked) {
  const bsk_operand *in = &asked->in, *out = &asked->out;
  BSK_TRY(bsk_check_choice("reserved", asked->reserved, 0));
  if (asked->spread != BSK_PER_1X128 && asked->spread != BSK_PER_128X128)
    return BSK_INVALID("spread is %d; it must be BSK_PER_1X128 or BSK_PER_128X128", asked->spread);
  BSK_TRY(bsk_check_input("in", in));
  BSK_TRY(bsk_check_output("out", out));
  if (!bsk_is_wide_float(in->type) || !bsk_is_fp8(out->type))
    return BSK_UNSUPPORTED("in is %s and out is %s; they must be f16, bf16 or f32, and fp8",
                           bsk_type_name(in->type), bsk_type_name(out->type));
  if (in->orientation != BSK_AS_STORED || out->orientation != BSK_AS_STORED)
    return BSK_UNSUPPORTED("in or out is transposed, but scales go by the rows in memory");
  if (in->batch != out->batch || in->heads != out->heads || in->rows != out->rows ||
      in->cols != out->cols || in->format != out->format ||
      (in->layout && !bsk_layouts_equal(in->layout, out->layout)))
    return BSK_INVALID("in and out differ in their extents or their layouts");
  return count_squares(in) > INT32_MAX ? BSK_UNSUPPORTED("in has 2^31 squares of 128 x 128 or more")
                                       : BSK_OK;
}

static bsk_status fill_plan(planned_quantise *plan) {
  const bsk_quantise_params *asked = &plan->asked;
  bsk_quantise_call *call = &plan->call;
  *call = (bsk_quantise_call){.in.aligned = bsk_is_aligned(&asked->in, BSK_CHUNK_BYTES),
                              .out.aligned = bsk_is_aligned(&asked->out, BSK_VECTOR),
                              .largest = asked->out.type == BSK_F8_E4M3 ? 448 : 57344,
                              .by_row = asked->spread == BSK_PER_1X128,
                              .heads = asked->in.heads,
                              .across = squares_over(&asked->in, asked->in.cols)};
  BSK_TRY(bsk_plan_view(&plan->base, &asked->in, &call->in.view));
  BSK_TRY(bsk_plan_view(&plan->base, &asked->out, &call->out.view));
  return bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_quantise_kernel));
}

bsk_status bsk_quantise_plan(bsk_context *context, const bsk_quantise_params *params,
                             bsk_plan **plan) {
  bsk_quantise_params asked;
  BSK_REQUIRE(context);
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(check_params(&asked));
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  ((planned_quantise *)built)->asked = asked;
  return bsk_plan_publish(fill_plan((planned_quantise *)built), built, plan);
}

bsk_status bsk_quantise(const bsk_plan *plan, const bsk_quantise_args *args, bsk_stream stream) {
  bsk_quantise_args given;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &given));
  const planned_quantise *planned = (const planned_quantise *)plan;
  bsk_operand in = planned->asked.in, out = planned->asked.out;
  if (given.rows && *given.rows != in.rows) BSK_TRY(bsk_require_one_dense_matrix("in", &in));
  BSK_TRY(bsk_shorten_extent("rows", given.rows, &in.rows));
  out.rows = in.rows;
  const bsk_operand scales =
      bsk_array_operand(true, bsk_scale_count(in, planned->asked.spread), BSK_F32);
  BSK_TRY(BSK_CHECK_REGIONS({"in", &in, given.in, BSK_IS_READ},
                            {"out", &out, given.out, BSK_IS_WRITTEN},
                            {"scales", &scales, given.scales, BSK_IS_WRITTEN}));
  bsk_quantise_call call = planned->call;
  call.in.data = (void *)given.in, call.out.data = given.out, call.scales = given.scales;
  call.in.view.rows = call.out.view.rows = in.rows;
  call.down = squares_over(&in, in.rows);
  const int64_t ctas = count_squares(&in);
  if (plan->context->gpu)
    return bsk_plan_launch_early(plan, BSK_PORTABLE_KERNEL(bsk_quantise_kernel), ctas, &call,
                                 stream);
  for (int64_t cta = 0; cta < ctas; cta++) bsk_quantise_on_cpu(&call, cta);
  return BSK_OK;
}
