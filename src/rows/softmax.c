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
  BSK_TRY(bsk_plan_dynamic_output(&plan->base, "x", params->x, &plan->x));
  BSK_TRY(bsk_plan_dynamic_output(&plan->base, "y", params->y, &plan->y));
  const bsk_place x = bsk_extents(&plan->x), y = bsk_extents(&plan->y);
  if (memcmp(&x, &y, sizeof x) != 0)
    return bsk_refuse_extents(&plan->x, &plan->y, "they must be the same");
  if (!bsk_stored_alike(&plan->x, &plan->y))
    return BSK_INVALID("x and y must both be dense, or have the same layout and orientation");
  BSK_TRY(bsk_require_wide_float(&plan->x));
  return bsk_require_wide_float(&plan->y);
}

// The most shared memory that a row can have with so many CTAs on an SM.
static int64_t staging_room(const bsk_device_facts *facts, int ctas) {
  enum { RESERVED_BYTES = 1024 }; // for each CTA, of which the facts leave out one's
  return (facts->shared_bytes + RESERVED_BYTES) / ctas - RESERVED_BYTES - BSK_SOFTMAX_STATIC_BYTES;
}

// Whether the forward pass might stage a row of `x`, or a shorter one: registers would not hold it.
static bool outgrows_registers(const softmax_plan *plan, const bsk_argument *x) {
  return !x->operand.layout && plan->launch.access != BSK_READ_SINGLY &&
         x->operand.cols * (int64_t)bsk_type_size(x->operand.type) >
             BSK_SOFTMAX_THREADS * BSK_SOFTMAX_PIECES * BSK_CHUNK_BYTES;
}

static bsk_row_launch forward_launch(const softmax_plan *plan, const bsk_argument *x) {
  const bsk_device_facts *facts = &plan->base.context->facts;
  const int64_t bytes =
      bsk_round_up(x->operand.cols * bsk_type_size(x->operand.type), BSK_CHUNK_BYTES) +
      BSK_SKEW_PIECES * BSK_CHUNK_BYTES;
  if (!outgrows_registers(plan, x) || bytes > staging_room(facts, 1))
    return bsk_launch_for(plan->launch, x, needs);
  bsk_row_needs shared_sm = needs;
  if (bytes <= staging_room(facts, 2)) shared_sm.most_threads /= 2;
  const bsk_row_launch staged = {
      .access = BSK_READ_STAGED, .partition.parts = 1, .shared_bytes = bytes};
  return bsk_launch_for(staged, x, shared_sm);
}

// The kernel is granted all the shared memory that any plan may need; a launch asks for less.
static bsk_status prepare_staging(const softmax_plan *plan) {
  const bsk_row_kernels *kernels = BSK_PORTABLE_KERNEL(bsk_softmax_kernels);
  if (!kernels || !outgrows_registers(plan, &plan->x)) return BSK_OK;
  bsk_kernel kernel = kernels->staged[bsk_float_index(plan->x.operand.type)];
  kernel.shared_bytes = staging_room(&plan->base.context->facts, 1);
  return bsk_plan_prepare(&plan->base, &kernel);
}

static bsk_status build(softmax_plan *plan, const bsk_softmax_params *params) {
  const bsk_variant *variant;
  BSK_TRY(check_problem(plan, params));
  BSK_TRY(bsk_plan_choose(&plan->base, variants, BSK_COUNT_OF(variants), plan, &variant));
  BSK_TRY(bsk_plan_lookup(&plan->base, &plan->x));
  const bsk_view *x = &plan->x.array.view;
  bsk_share_lookup(&plan->y, &plan->x);
  plan->diagonal = params->mask ? bsk_max(-x->rows, bsk_min(params->diagonal, x->cols)) : x->cols;
  if (variant == &bsk_plain_cpu) return BSK_OK;

  bsk_row_access access = variant == &along ? bsk_access_for(&plan->x) : BSK_READ_SINGLY;
  if (access == BSK_READ_ALONG) access = bsk_access_for(&plan->y);
  plan->launch.access = access;
  BSK_TRY(bsk_plan_partition(&plan->base, &plan->x, needs, &plan->launch));
  BSK_TRY(prepare_staging(plan));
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
                         bsk_row_launch rows, bsk_softmax_call *call, bsk_stream stream) {
  call->partition = rows.partition;
  call->partition.hides |= plan->diagonal < call->in.view.cols;
  return bsk_launch_rows(&plan->base, kernels, &rows, call->in.view.type, call, stream);
}

bsk_status bsk_softmax(const bsk_plan *plan, const bsk_softmax_args *args, bsk_stream stream) {
  bsk_softmax_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const softmax_plan *planned = (const softmax_plan *)plan;
  bsk_argument x = planned->x, y = planned->y;
  BSK_TRY(bsk_shorten(&x, run.rows, run.cols));
  bsk_shorten_to(&y, &x);
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&x, run.x, BSK_IS_READ), bsk_bind(&y, run.y, BSK_MAY_REPLACE),
                            bsk_bind_topology(&x, "topology", run.topology)));
  bsk_share_lookup(&y, &x);

  bsk_softmax_call call = call_for(planned, &x, &y, run.scale);
  if (plan->context->gpu)
    return launch(planned, BSK_PORTABLE_KERNEL(bsk_softmax_kernels), forward_launch(planned, &x),
                  &call, stream);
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
                            bsk_bind(&dx, run.dx, BSK_MAY_REPLACE),
                            bsk_bind_topology(&y, "topology", run.topology)));
  bsk_share_lookup(&dy, &y);
  bsk_share_lookup(&dx, &y);

  bsk_softmax_call call = call_for(planned, &y, &dx, run.scale);
  call.gradient = dy.array;
  if (plan->context->gpu)
    return launch(planned, BSK_PORTABLE_KERNEL(bsk_softmax_backward_kernels),
                  bsk_launch_for(planned->launch, &y, needs), &call, stream);
  bsk_softmax_backward_on_cpu(&call, bsk_extents(&y));
  return BSK_OK;
}
