// The public calls of softmax and its gradient.
#include <bsk/softmax.h>
#include <string.h>

#include "core/params.h"
#include "plan/dispatch.h"
#include "rows/cpu.h"
#include "rows/partition.h"

typedef struct softmax_plan {
  bsk_plan base;
  bsk_argument x, y;
  bsk_row_launch launch;
  int64_t diagonal;
} softmax_plan;

static const bsk_operation operation = {"bsk_softmax", sizeof(softmax_plan)};
static const bsk_row_needs needs = {BSK_SOFTMAX_PIECES, BSK_SOFTMAX_THREADS, false};

static const char *along_refusal(const bsk_variant *variant, const void *problem,
                                 const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_argument *x = &((const softmax_plan *)problem)->x,
                     *y = &((const softmax_plan *)problem)->y;
  if (x->operand.type != y->operand.type) return "x and y differ in type";
  if (x->operand.orientation == BSK_TRANSPOSED || y->operand.orientation == BSK_TRANSPOSED)
    return "an operand is transposed";
  return bsk_why_singly(x);
}

static const bsk_variant along = {"sm80-rows", BSK_PATH_SM80, along_refusal, NULL};
static const bsk_variant *const variants[] = {&along, &bsk_plain_gpu, &bsk_plain_cpu};

static bsk_status check_problem(softmax_plan *plan, const bsk_softmax_params *params) {
  BSK_TRY(bsk_check_choice("mask", params->mask, BSK_SOFTMAX_CAUSAL));
  BSK_TRY(bsk_check_choice("reserved", params->reserved, 0));
  if (params->diagonal && params->mask != BSK_SOFTMAX_CAUSAL)
    return BSK_INVALID("diagonal is %" PRId64 ", but the mask is not causal", params->diagonal);
  BSK_TRY(bsk_plan_output(&plan->base, "x", params->x, &plan->x));
  BSK_TRY(bsk_plan_output(&plan->base, "y", params->y, &plan->y));
  const bsk_place x = bsk_extents(&plan->x), y = bsk_extents(&plan->y);
  if (memcmp(&x, &y, sizeof x) != 0)
    return bsk_refuse_extents(&plan->x, &plan->y, "they must be the same");
  if (!bsk_stored_alike(&plan->x, &plan->y))
    return BSK_INVALID("x and y must both be dense, or have the same layout and orientation");
  BSK_TRY(bsk_require_wide_float(&plan->x));
  return bsk_require_wide_float(&plan->y);
}

static bsk_status build(softmax_plan *plan, const bsk_softmax_params *params) {
  const bsk_variant *variant;
  BSK_TRY(check_problem(plan, params));
  BSK_TRY(bsk_plan_choose(&plan->base, variants, BSK_COUNT_OF(variants), plan, &variant));
  BSK_TRY(bsk_plan_lookup(&plan->base, &plan->x));
  const bsk_view *x = &plan->x.array.view;
  bsk_view *y = &plan->y.array.view;
  y->starts = x->starts, y->columns = x->columns, y->blocks = x->blocks;
  plan->diagonal = params->mask ? bsk_max(-x->rows, bsk_min(params->diagonal, x->cols)) : x->cols;
  if (variant == &bsk_plain_cpu) return BSK_OK;

  bsk_row_access access = variant == &along ? bsk_access_for(&plan->x) : BSK_READ_SINGLY;
  if (access == BSK_READ_ALONG) access = bsk_access_for(&plan->y);
  plan->launch.access = access;
  BSK_TRY(bsk_plan_partition(&plan->base, &plan->x, needs, &plan->launch));
  BSK_TRY(bsk_prepare_rows(&plan->base, BSK_PORTABLE_KERNEL(bsk_softmax_kernels), access, x->type));
  return bsk_prepare_rows(&plan->base, BSK_PORTABLE_KERNEL(bsk_softmax_backward_kernels), access,
                          x->type);
}

bsk_status bsk_softmax_plan(bsk_context *context, const bsk_softmax_params *params,
                            bsk_plan **plan) {
  bsk_softmax_params asked;
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((softmax_plan *)built, &asked), built, plan);
}

static bsk_softmax_call call_for(const softmax_plan *plan, const bsk_argument *in,
                                 const bsk_argument *out, const float *scale) {
  return (bsk_softmax_call){
      .in = in->array, .out = out->array, .diagonal = plan->diagonal, .scale = scale ? *scale : 1};
}

static bsk_status launch(const softmax_plan *plan, const bsk_row_kernels *kernels,
                         const bsk_argument *in, bsk_softmax_call *call, bsk_stream stream) {
  const bsk_row_launch rows = bsk_launch_for(plan->launch, in, needs);
  call->partition = rows.partition;
  call->partition.hides |= plan->diagonal < in->array.view.cols;
  return bsk_launch_rows(&plan->base, kernels, &rows, in->operand.type, call, stream);
}

bsk_status bsk_softmax(const bsk_plan *plan, const bsk_softmax_args *args, bsk_stream stream) {
  bsk_softmax_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const softmax_plan *planned = (const softmax_plan *)plan;
  bsk_argument x = planned->x, y = planned->y;
  BSK_TRY(bsk_shorten(&x, run.rows, run.cols));
  bsk_shorten_to(&y, &x);
  BSK_TRY(
      BSK_CHECK_REGIONS(bsk_bind(&x, run.x, BSK_IS_READ), bsk_bind(&y, run.y, BSK_MAY_REPLACE)));

  bsk_softmax_call call = call_for(planned, &x, &y, run.scale);
  if (plan->context->gpu)
    return launch(planned, BSK_PORTABLE_KERNEL(bsk_softmax_kernels), &x, &call, stream);
  bsk_softmax_on_cpu(&call, bsk_extents(&x));
  return BSK_OK;
}

bsk_status bsk_softmax_backward(const bsk_plan *plan, const bsk_softmax_backward_args *args,
                                bsk_stream stream) {
  bsk_softmax_backward_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const softmax_plan *planned = (const softmax_plan *)plan;
  bsk_argument y = planned->y, dy = planned->y, dx = planned->x;
  dy.name = "dy";
  dx.name = "dx";
  BSK_TRY(bsk_shorten(&y, run.rows, run.cols));
  bsk_shorten_to(&dy, &y);
  bsk_shorten_to(&dx, &y);
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&y, run.y, BSK_IS_READ), bsk_bind(&dy, run.dy, BSK_IS_READ),
                            bsk_bind(&dx, run.dx, BSK_MAY_REPLACE)));

  bsk_softmax_call call = call_for(planned, &y, &dx, run.scale);
  call.gradient = dy.array;
  if (plan->context->gpu)
    return launch(planned, BSK_PORTABLE_KERNEL(bsk_softmax_backward_kernels), &y, &call, stream);
  bsk_softmax_backward_on_cpu(&call, bsk_extents(&y));
  return BSK_OK;
}
