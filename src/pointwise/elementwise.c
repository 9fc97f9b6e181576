// Arithmetic on pairs of elements: the public calls.
#include "host_device/elementwise.h"

#include "core/params.h"
#include "plan/dispatch.h"
#include "pointwise/cpu.h"
#include "pointwise/tiling.h"

typedef struct elementwise_plan {
  bsk_plan base;
  bsk_argument a, b, out;
  bsk_tiling tiling;
  bsk_arithmetic arithmetic;
} elementwise_plan;

static const bsk_operation operation = {"bsk_elementwise", sizeof(elementwise_plan)};
static const bsk_variant vectors = {.name = "sm80-runs", .path = BSK_PATH_SM80};
static const bsk_variant *const variants[] = {&vectors, &bsk_plain_cpu};

static bool is_integer(bsk_type type) { return type >= BSK_I8; }

static const bsk_kernel *kernel_for(bsk_type type) {
  if (type == BSK_F64) return BSK_PORTABLE_KERNEL(bsk_elementwise_f64_kernel);
  if (type == BSK_I8 || type == BSK_U8) return BSK_PORTABLE_KERNEL(bsk_elementwise_i8_kernel);
  if (type == BSK_I16) return BSK_PORTABLE_KERNEL(bsk_elementwise_i16_kernel);
  if (type == BSK_I32) return BSK_PORTABLE_KERNEL(bsk_elementwise_i32_kernel);
  if (type == BSK_I64) return BSK_PORTABLE_KERNEL(bsk_elementwise_i64_kernel);
  return BSK_PORTABLE_KERNEL(bsk_elementwise_float_kernel);
}

static bsk_status check_types(const bsk_elementwise_params *params) {
  const bsk_type a = params->a.type, b = params->b.type, out = params->out.type;
  if (bsk_is_wide_float(a) && bsk_is_wide_float(b) && bsk_is_wide_float(out)) return BSK_OK;
  if (a != out || b != out || (out != BSK_F64 && !is_integer(out)))
    return BSK_UNSUPPORTED("a is %s, b is %s and out is %s; each must be f16, bf16 or f32, or all "
                           "f64, or all of one integer type",
                           bsk_type_name(a), bsk_type_name(b), bsk_type_name(out));
  if (is_integer(out) && params->arithmetic == BSK_DIVIDE)
    return BSK_UNSUPPORTED("out is %s; integers cannot be divided", bsk_type_name(out));
  return BSK_OK;
}

static bsk_status build(elementwise_plan *plan, const bsk_elementwise_params *params) {
  const bsk_variant *variant;
  BSK_TRY(bsk_check_choice("arithmetic", params->arithmetic, BSK_DIVIDE));
  BSK_TRY(bsk_check_choice("reserved", params->reserved, 0));
  BSK_TRY(bsk_plan_dynamic_input(&plan->base, "a", params->a, &plan->a));
  BSK_TRY(bsk_plan_dynamic_input(&plan->base, "b", params->b, &plan->b));
  BSK_TRY(bsk_plan_dynamic_output(&plan->base, "out", params->out, &plan->out));
  BSK_TRY(bsk_follow(&plan->a, &plan->out));
  BSK_TRY(bsk_follow(&plan->b, &plan->out));
  BSK_TRY(check_types(params));
  plan->arithmetic = params->arithmetic;
  BSK_TRY(bsk_plan_choose(&plan->base, variants, BSK_COUNT_OF(variants), NULL, &variant));
  BSK_TRY(bsk_plan_tiling(&plan->base, &plan->out, BSK_VECTOR_SIDE, &plan->tiling));
  return bsk_plan_prepare(&plan->base, kernel_for(params->out.type));
}

bsk_status bsk_elementwise_plan(bsk_context *context, const bsk_elementwise_params *params,
                                bsk_plan **plan) {
  bsk_elementwise_params asked;
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((elementwise_plan *)built, &asked), built, plan);
}

bsk_status bsk_elementwise(const bsk_plan *plan, const bsk_elementwise_args *args,
                           bsk_stream stream) {
  bsk_elementwise_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const elementwise_plan *planned = (const elementwise_plan *)plan;
  bsk_argument a = planned->a, b = planned->b, out = planned->out;
  BSK_TRY(bsk_shorten(&out, run.rows, run.cols));
  bsk_shorten_to(&a, &out);
  bsk_shorten_to(&b, &out);
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&a, run.a, BSK_IS_READ), bsk_bind(&b, run.b, BSK_IS_READ),
                            bsk_bind(&out, run.out, BSK_MAY_REPLACE),
                            bsk_bind_topology(&out, "topology", run.topology)));

  const bsk_elementwise_call call = {a.array, b.array, out.array,
                                     bsk_tiling_for(planned->tiling, &out), planned->arithmetic};
  if (plan->context->gpu)
    return bsk_plan_launch(plan, kernel_for(out.operand.type),
                           bsk_tiling_groups(&call.tiling, BSK_TILED_PIECES * BSK_VECTOR), &call,
                           stream);
  bsk_visit_elements(&call.tiling, bsk_elementwise_on_cpu, &call);
  return BSK_OK;
}
