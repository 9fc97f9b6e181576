// The public calls of the row reductions. Where strips are too few to fill the GPU, each is cut
// into parts, whose results a second launch reduces.
#include "core/params.h"
#include "plan/dispatch.h"
#include "rows/cpu.h"
#include "rows/partition.h"

enum { CTAS_PER_SM = 8, LEAST_BYTES_PER_PART = 32 * 1024 };

typedef struct reduce_plan {
  bsk_plan base;
  bsk_argument in, out, partial; // the last is the workspace, if there are parts
  bsk_row_launch launch;
  bsk_reduction reduction;
} reduce_plan;

static const bsk_operation operation = {"bsk_reduce", sizeof(reduce_plan)};
static const bsk_row_needs needs = {BSK_REDUCE_PIECES, BSK_REDUCE_THREADS, true};

static const char *chunks_refusal(const bsk_variant *variant, const void *problem,
                                  const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  return bsk_why_singly(problem);
}

static const bsk_variant chunks = {"sm80-rows", BSK_PATH_SM80, chunks_refusal, NULL};
static const bsk_variant *const variants[] = {&chunks, &bsk_plain_gpu, &bsk_plain_cpu};

static const bsk_row_kernels *const kernels = BSK_PORTABLE_KERNEL(bsk_reduce_kernels);

static bsk_status check_problem(reduce_plan *plan, const bsk_reduce_params *params) {
  if (params->reduction != BSK_REDUCTION_SUM && params->reduction != BSK_REDUCTION_MAX)
    return BSK_INVALID("reduction is %d; it must be the sum or the maximum", params->reduction);
  BSK_TRY(bsk_check_choice("reserved", params->reserved, 0));
  BSK_TRY(bsk_plan_dynamic_input(&plan->base, "in", params->in, &plan->in));
  BSK_TRY(bsk_plan_dynamic_output(&plan->base, "out", params->out, &plan->out));
  if (params->out.layout) return BSK_INVALID("out has a layout; it must be dense");
  const bsk_place in = bsk_extents(&plan->in), out = bsk_extents(&plan->out);
  if (in.batch != out.batch || in.head != out.head || in.row != out.row || out.col != 1)
    return bsk_refuse_extents(&plan->in, &plan->out,
                              "out must have one column, and be like in otherwise");
  BSK_TRY(bsk_require_wide_float(&plan->in));
  return bsk_require_wide_float(&plan->out);
}

static bsk_status plan_parts(reduce_plan *plan) {
  const int64_t ctas = bsk_max(plan->launch.ctas, 1);
  const int64_t room = CTAS_PER_SM * plan->base.context->facts.sm_count;
  const int64_t bytes = bsk_operand_bytes(plan->in.operand);
  const int64_t parts = bsk_min(room, bytes / LEAST_BYTES_PER_PART) / ctas;
  if (parts < 2) return BSK_OK;
  const bsk_place out = bsk_extents(&plan->out);
  const bsk_operand partial = bsk_batched(bsk_dense(out.row, parts, BSK_F32), out.batch, out.head);
  plan->launch.partition.parts = parts;
  plan->base.workspace_bytes = bsk_operand_bytes(partial);
  return bsk_plan_output(&plan->base, "workspace", partial, &plan->partial);
}

static bsk_status build(reduce_plan *plan, const bsk_reduce_params *params) {
  const bsk_variant *variant;
  BSK_TRY(check_problem(plan, params));
  BSK_TRY(bsk_plan_choose(&plan->base, variants, BSK_COUNT_OF(variants), &plan->in, &variant));
  BSK_TRY(bsk_plan_lookup(&plan->base, &plan->in));
  plan->reduction = params->reduction;
  if (variant == &bsk_plain_cpu) return BSK_OK;

  plan->launch.access = bsk_access_for(&plan->in);
  BSK_TRY(bsk_plan_partition(&plan->base, &plan->in, needs, &plan->launch));
  BSK_TRY(plan_parts(plan));
  return bsk_prepare_rows(&plan->base, kernels, plan->launch.access, params->in.type);
}

bsk_status bsk_reduce_plan(bsk_context *context, const bsk_reduce_params *params, bsk_plan **plan) {
  bsk_reduce_params asked;
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((reduce_plan *)built, &asked), built, plan);
}

static bsk_status launch(const reduce_plan *plan, bsk_row_launch planned, const bsk_argument *in,
                         const bsk_argument *out, bsk_stream stream) {
  const bsk_row_launch rows = bsk_launch_for(planned, in, needs);
  const bsk_reduce_call call = {in->array, out->array, rows.partition, plan->reduction};
  return bsk_launch_rows(&plan->base, kernels, &rows, in->operand.type, &call, stream);
}

bsk_status bsk_reduce(const bsk_plan *plan, const bsk_reduce_args *args, bsk_stream stream) {
  bsk_reduce_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const reduce_plan *planned = (const reduce_plan *)plan;
  bsk_argument in = planned->in, out = planned->out, partial = planned->partial;
  BSK_TRY(bsk_shorten(&in, run.rows, run.cols));
  BSK_TRY(bsk_shorten(&out, run.rows, NULL));
  // Release 0.1.0 read odd rows singly, for which it may have asked for less workspace.
  bsk_row_launch rows = planned->launch;
  const bool odd = rows.access == BSK_READ_SKEWED || rows.access == BSK_READ_STRADDLING;
  if (odd && run.workspace_bytes < plan->workspace_bytes) {
    rows.partition.parts = 1;
    partial = (bsk_argument){.name = "workspace"};
  }
  const bool has_parts = rows.partition.parts > 1;
  if (has_parts) BSK_TRY(bsk_shorten(&partial, run.rows, NULL));
  if (has_parts) BSK_TRY(bsk_check_workspace(plan, run.workspace, run.workspace_bytes));
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&in, run.in, BSK_IS_READ),
                            bsk_bind(&out, run.out, BSK_IS_WRITTEN),
                            bsk_bind(&partial, has_parts ? run.workspace : NULL, BSK_IS_WRITTEN),
                            bsk_bind_topology(&in, "topology", run.topology)));

  if (has_parts) {
    BSK_TRY(launch(planned, rows, &in, &partial, stream));
    return launch(planned, (bsk_row_launch){.partition.parts = 1}, &partial, &out, stream);
  }
  if (plan->context->gpu) return launch(planned, rows, &in, &out, stream);
  bsk_reduce_on_cpu(
      &(bsk_reduce_call){.in = in.array, .out = out.array, .reduction = planned->reduction},
      bsk_extents(&in));
  return BSK_OK;
}
