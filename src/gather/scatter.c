// The public calls of scatter.
//
// The staged kernel does everything itself. The others update memory that a transfer has prepared:
// the output, or for sums of 16-bit floats its copy in f32, which another transfer then rounds.
#include "core/params.h"
#include "gather/indexing.h"
#include "move/transfer.h"
#include "plan/dispatch.h"

typedef struct scatter_plan {
  bsk_index_plan indexing;
  bsk_transfer start, finish;
} scatter_plan;

static const bsk_operation operation = {"bsk_scatter", sizeof(scatter_plan)};

static bsk_status check_reduction(const bsk_scatter_params *params) {
  const bsk_type type = params->out.type;
  if (params->weights.format && params->reduction != BSK_REDUCTION_SUM)
    return BSK_UNSUPPORTED("weights are given, but the reduction is not the sum");
  if (params->reduction && !bsk_is_wide_float(type) && type != BSK_F64 && type != BSK_I32 &&
      type != BSK_I64)
    return BSK_UNSUPPORTED("out is %s; a reduction needs f16, bf16, f32, f64, i32 or i64",
                           bsk_type_name(type));
  return BSK_OK;
}

// An input's level of 1 serves each of the index's.
static bsk_operand broadcast_to(bsk_operand in, const bsk_operand *index) {
  if (in.batch == 1 && index->batch > 1) in.batch = index->batch, in.batch_stride = 0;
  if (in.heads == 1 && index->heads > 1) in.heads = index->heads, in.head_stride = 0;
  return in;
}

static bsk_status plan_transfers(scatter_plan *plan) {
  bsk_plan *base = &plan->indexing.base;
  const bsk_argument *out = &plan->indexing.arguments.addressed;
  if (plan->indexing.call.op != BSK_INDEX_ADD || bsk_type_size(out->operand.type) != 2)
    return bsk_plan_transfer(base, out, out, bsk_direct_map, &plan->start);

  bsk_argument *sums = &plan->indexing.arguments.sums;
  *sums = *out;
  sums->name = "workspace";
  sums->operand.type = sums->array.view.type = BSK_F32;
  sums->operand.alignment = 16;
  sums->array.aligned = bsk_is_aligned(&sums->operand, 16);
  base->workspace_bytes = bsk_operand_bytes(sums->operand);
  const bsk_argument *first = plan->indexing.call.keep ? out : sums;
  BSK_TRY(bsk_plan_transfer(base, first, sums, bsk_direct_map, &plan->start));
  return bsk_plan_transfer(base, sums, out, bsk_direct_map, &plan->finish);
}

static bsk_status build(scatter_plan *plan, const bsk_scatter_params *params) {
  static const bsk_index_op ops[] = {[BSK_REDUCTION_NONE] = BSK_INDEX_WRITE,
                                     [BSK_REDUCTION_SUM] = BSK_INDEX_ADD,
                                     [BSK_REDUCTION_MAX] = BSK_INDEX_MAX};
  bsk_index_plan *indexing = &plan->indexing;
  bsk_plan *base = &indexing->base;
  BSK_TRY(bsk_check_choice("reduction", params->reduction, BSK_REDUCTION_MAX));
  BSK_TRY(bsk_check_choice("start", params->start, BSK_SCATTER_FROM_OUT));
  BSK_TRY(bsk_check_choice("reserved", params->reserved, 0));
  BSK_TRY(bsk_plan_dynamic_input(base, "in", broadcast_to(params->in, &params->index),
                                 &indexing->arguments.listed));
  BSK_TRY(bsk_plan_dynamic_output(base, "out", params->out, &indexing->arguments.addressed));
  BSK_TRY(check_reduction(params));
  indexing->call.op = ops[params->reduction];
  indexing->call.keep = params->start == BSK_SCATTER_FROM_OUT;
  BSK_TRY(bsk_plan_indexing(indexing, params->index, params->weights, params->axis));
  if (indexing->method == BSK_INDEX_STAGED) return BSK_OK;
  const char *variant = base->variant;
  BSK_TRY(plan_transfers(plan));
  base->variant = variant;
  return BSK_OK;
}

bsk_status bsk_scatter_plan(bsk_context *context, const bsk_scatter_params *params,
                            bsk_plan **plan) {
  bsk_scatter_params asked;
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((scatter_plan *)built, &asked), built, plan);
}

// Fills `target` with out's values or with zeros. Copying out onto itself only clears its padding.
static bsk_status start(const scatter_plan *plan, const bsk_argument *out,
                        const bsk_argument *target, bsk_stream stream) {
  const bool keep = plan->indexing.call.keep;
  if (keep && target == out && !bsk_has_padding(&out->array.view)) return BSK_OK;
  bsk_argument source = keep ? *out : *target;
  if (!keep) source.array.data = NULL;
  return bsk_run_transfer(&plan->indexing.base, &plan->start, &source, target, 0, stream);
}

static bsk_status scatter_into_out(const scatter_plan *plan, const bsk_index_arguments *bound,
                                   uint64_t *bad_indices, bsk_stream stream) {
  const bsk_index_plan *indexing = &plan->indexing;
  if (indexing->method != BSK_INDEX_STAGED) {
    BSK_TRY(start(plan, &bound->addressed, &bound->addressed, stream));
    // The zeros must not take part in a maximum. Any of a place's own elements may.
    if (indexing->call.op == BSK_INDEX_MAX && !indexing->call.keep)
      BSK_TRY(bsk_run_indexing(indexing, bound, BSK_INDEX_WRITE, NULL, stream));
  }
  return bsk_run_indexing(indexing, bound, indexing->call.op, bad_indices, stream);
}

static bsk_status scatter_through_sums(const scatter_plan *plan, bsk_index_arguments bound,
                                       const bsk_scatter_args *run, bsk_stream stream) {
  bsk_bind_topology(&bound.sums, "out_topology", run->out_topology);
  const bsk_argument out = bound.addressed, sums = bound.sums;
  BSK_TRY(start(plan, &out, &sums, stream));
  bound.addressed = sums;
  BSK_TRY(bsk_run_indexing(&plan->indexing, &bound, BSK_INDEX_ADD, run->bad_indices, stream));
  return bsk_run_transfer(&plan->indexing.base, &plan->finish, &sums, &out, 0, stream);
}

bsk_status bsk_scatter(const bsk_plan *plan, const bsk_scatter_args *args, bsk_stream stream) {
  bsk_scatter_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const scatter_plan *planned = (const scatter_plan *)plan;
  const bsk_index_pointers pointers = {.listed = run.in,
                                       .index = run.index,
                                       .weights = run.weights,
                                       .addressed = run.out,
                                       .listed_topology = run.in_topology,
                                       .addressed_topology = run.out_topology,
                                       .listed_rows = run.in_rows,
                                       .addressed_rows = run.out_rows,
                                       .bad_indices = run.bad_indices,
                                       .sums = plan->workspace_bytes ? run.workspace : NULL};
  bsk_index_arguments bound;
  BSK_TRY(bsk_check_workspace(plan, run.workspace, run.workspace_bytes));
  BSK_TRY(bsk_bind_indexing(&planned->indexing, &pointers, &bound));
  return plan->workspace_bytes ? scatter_through_sums(planned, bound, &run, stream)
                               : scatter_into_out(planned, &bound, run.bad_indices, stream);
}
