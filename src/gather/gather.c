// The public calls of gather.
#include "core/params.h"
#include "gather/indexing.h"
#include "plan/dispatch.h"

static const bsk_operation operation = {"bsk_gather", sizeof(bsk_index_plan)};

static bsk_status build(bsk_index_plan *plan, const bsk_gather_params *params) {
  BSK_TRY(bsk_check_choice("reserved", params->reserved, 0));
  BSK_TRY(bsk_plan_dynamic_input(&plan->base, "in", params->in, &plan->arguments.addressed));
  BSK_TRY(bsk_plan_dynamic_output(&plan->base, "out", params->out, &plan->arguments.listed));
  plan->call.op = BSK_INDEX_READ;
  return bsk_plan_indexing(plan, params->index, params->weights, params->axis);
}

bsk_status bsk_gather_plan(bsk_context *context, const bsk_gather_params *params, bsk_plan **plan) {
  bsk_gather_params asked;
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((bsk_index_plan *)built, &asked), built, plan);
}

bsk_status bsk_gather(const bsk_plan *plan, const bsk_gather_args *args, bsk_stream stream) {
  bsk_gather_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const bsk_index_plan *planned = (const bsk_index_plan *)plan;
  const bsk_index_pointers pointers = {.listed = run.out,
                                       .index = run.index,
                                       .weights = run.weights,
                                       .addressed = run.in,
                                       .listed_topology = run.out_topology,
                                       .addressed_topology = run.in_topology,
                                       .listed_rows = run.out_rows,
                                       .addressed_rows = run.in_rows,
                                       .bad_indices = run.bad_indices};
  bsk_index_arguments bound;
  BSK_TRY(bsk_bind_indexing(planned, &pointers, &bound));
  return bsk_run_indexing(planned, &bound, BSK_INDEX_READ, run.bad_indices, stream);
}
