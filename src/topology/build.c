// Planning and running the builder of topologies.
#include "core/params.h"
#include "plan/plan.h"
#include "topology/cpu.h"
#include "topology/problem.h"
#include "topology/topology.h"

typedef struct planned_topology {
  bsk_plan base;
  bsk_topology_problem problem;
  int64_t ctas[BSK_TOPOLOGY_STEPS]; // 0 for a step that is left out
} planned_topology;

static const bsk_operation operation = {"bsk_topology", sizeof(planned_topology)};

// Few rows go faster on more SMs, but half of those stay free for the next kernel to start on.
static int64_t rows_per_emitter(int64_t rows, int64_t sm_count) {
  const int64_t spread = bsk_ceil_div(2 * rows, sm_count);
  if (spread <= BSK_EMITTING_WARPS) return spread;
  return bsk_round_up(bsk_ceil_div(rows, sm_count), BSK_EMITTING_WARPS);
}

// Each CTA that emits adds up the lengths of all earlier rows, so there are only as many as run at
// once. The last of them, and the last that transposes, end their CSR even if it has no rows.
static void plan_steps(planned_topology *plan) {
  bsk_topology_call *call = &plan->problem.call;
  const int64_t rows = bsk_topology_rows(call), row_ctas = bsk_ceil_div(rows, BSK_TOPOLOGY_WARPS);
  const int64_t resident = bsk_max(plan->base.context->facts.sm_count, 1);
  const int64_t stripes = call->patterns * bsk_ceil_div(call->block_cols, BSK_STRIPE);
  call->rows_per_cta = rows_per_emitter(bsk_max(rows, 1), resident);

  if (call->source == BSK_FROM_TOP_OF_PATTERN)
    plan->ctas[BSK_STEP_RANK_PATTERNS] = rows ? call->patterns : 0;
  else if (bsk_is_scored(call->source))
    plan->ctas[BSK_STEP_RANK_ROWS] = row_ctas;
  plan->ctas[BSK_STEP_COUNT] = row_ctas;
  if (plan->problem.can_overflow)
    plan->ctas[BSK_STEP_TRIM] = bsk_ceil_div(call->patterns, BSK_TOPOLOGY_WARPS);
  plan->ctas[BSK_STEP_EMIT] = bsk_ceil_div(bsk_max(rows, 1), call->rows_per_cta);
  if (!plan->problem.asked.layout->rows_only) plan->ctas[BSK_STEP_TRANSPOSE] = bsk_max(stripes, 1);
}

static bsk_status fill_plan(planned_topology *plan) {
  const bsk_topology_params *asked = &plan->problem.asked;
  bsk_topology_call *call = &plan->problem.call;
  BSK_TRY(bsk_plan_keep(&plan->base, asked->layout));
  if (asked->always) {
    const bsk_operand always = bsk_sparse(asked->always, BSK_U8);
    BSK_TRY(bsk_plan_view(&plan->base, &always, &call->always));
  }
  plan->base.workspace_bytes = bsk_topology_rows(call) * (sizeof(uint64_t) + 3 * sizeof(int32_t));
  plan_steps(plan);
  for (int step = 0; step < BSK_TOPOLOGY_STEPS; step++)
    if (plan->ctas[step])
      BSK_TRY(bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_topology_kernels[step])));
  return BSK_OK;
}

bsk_status bsk_topology_plan(bsk_context *context, const bsk_topology_params *params,
                             bsk_plan **plan) {
  BSK_REQUIRE(context);
  BSK_REQUIRE(plan);
  bsk_topology_problem problem;
  BSK_TRY(bsk_topology_problem_init(params, &problem));
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  ((planned_topology *)built)->problem = problem;
  return bsk_plan_publish(fill_plan((planned_topology *)built), built, plan);
}

static bsk_status check_memory(const planned_topology *plan, const bsk_topology_args *args) {
  const bsk_topology_params *asked = &plan->problem.asked;
  const bsk_operand out = bsk_topology_operand(asked->layout);
  const bsk_operand tally =
      bsk_array_operand(args->tally, sizeof *args->tally / sizeof(int64_t), BSK_I64);
  const bsk_operand scratch = bsk_array_operand(true, plan->base.workspace_bytes, BSK_U8);
  BSK_TRY(bsk_check_workspace(&plan->base, args->workspace, args->workspace_bytes));
  return BSK_CHECK_REGIONS({"in", &asked->in, args->in, BSK_IS_READ},
                           {"counts", &asked->counts, args->counts, BSK_IS_READ},
                           {"offsets", &asked->offsets, args->offsets, BSK_IS_READ},
                           {"out", &out, args->out, BSK_IS_WRITTEN},
                           {"tally", &tally, args->tally, BSK_IS_WRITTEN},
                           {"workspace", &scratch, args->workspace, BSK_IS_WRITTEN});
}

static bsk_topology_call bind(const planned_topology *plan, const bsk_topology_args *args) {
  bsk_topology_call call = plan->problem.call;
  const int32_t rows = bsk_topology_rows(&call);
  call.in.data = (void *)args->in;
  call.bounds.data = (void *)(args->counts ? args->counts : args->offsets);
  call.out = bsk_topology_at(plan->problem.asked.layout, args->out);
  call.tally = args->tally;
  if (rows == 0) return call;
  call.cuts = args->workspace;
  call.lengths = (int32_t *)(call.cuts + rows);
  call.bad_indices = call.lengths + rows;
  call.overflow = call.bad_indices + rows;
  return call;
}

bsk_status bsk_topology(const bsk_plan *plan, const bsk_topology_args *args, bsk_stream stream) {
  bsk_topology_args given;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &given));
  const planned_topology *planned = (const planned_topology *)plan;
  BSK_TRY(check_memory(planned, &given));
  const bsk_topology_call call = bind(planned, &given);
  for (int step = 0; step < BSK_TOPOLOGY_STEPS; step++) {
    if (planned->ctas[step] == 0) continue;
    if (plan->context->gpu)
      BSK_TRY(bsk_plan_launch_early(plan, BSK_PORTABLE_KERNEL(bsk_topology_kernels[step]),
                                    planned->ctas[step], &call, stream));
    else
      bsk_topology_on_cpu(&call, step);
  }
  return BSK_OK;
}
