// Running either pass: checking the pointers, and pointing the call at them.
#include <float.h>
#include <math.h>

#include "attention/cpu.h"
#include "attention/launch.h"
#include "core/arithmetic.h"
#include "core/params.h"
#include "topology/topology.h"

// The workspace that a run uses, which is less than the plan's if it goes unsplit.
static size_t workspace_in_use(const bsk_planned_attention *plan, size_t given) {
  const size_t least = plan->least_workspace_bytes, wanted = plan->base.workspace_bytes;
  return given >= least && given < wanted ? least : wanted;
}

static bsk_status check_memory(const bsk_planned_attention *plan, const bsk_attention_call *call,
                               const bsk_attention_backward_args *args) {
  const bsk_attention_params *asked = &plan->problem.asked;
  const bool forward = plan->problem.pass == BSK_FORWARD;
  const bsk_operand query_lengths =
      bsk_array_operand(asked->lengths & BSK_LENGTHS_QUERIES, call->batch, BSK_I32);
  const bsk_operand key_lengths =
      bsk_array_operand(asked->lengths & BSK_LENGTHS_KEYS, call->batch, BSK_I32);
  const int64_t queries = asked->q.batch * asked->q.heads * call->q.view.rows;
  const bsk_operand lse = bsk_array_operand(call->lse || !forward, queries, BSK_F32);
  const bsk_operand d_lse = bsk_array_operand(call->d_lse, queries, BSK_F32);
  const bsk_operand query_offsets =
      bsk_array_operand(call->packed[BSK_BY_QUERIES], call->batch + 1, BSK_I32);
  const bsk_operand key_offsets =
      bsk_array_operand(call->packed[BSK_BY_KEYS], call->batch + 1, BSK_I32);
  const bool scaled = asked->k.type == BSK_F8_E4M3;
  const bsk_operand key_scales =
      bsk_array_operand(scaled && call->key_scales, call->key_heads, BSK_F32);
  const bsk_operand value_scales =
      bsk_array_operand(scaled && call->value_scales, call->key_heads, BSK_F32);
  const bsk_operand sinks = bsk_array_operand(call->sinks, call->heads, BSK_F32);
  if (call->d_sinks && !call->sinks) return BSK_INVALID("d_sinks is given, but sinks is NULL");
  const size_t used = workspace_in_use(plan, args->workspace_bytes);
  BSK_TRY(bsk_check_workspace_of(used, args->workspace, args->workspace_bytes));
  const bsk_operand scratch = bsk_array_operand(true, used, BSK_U8);
  const bsk_operand pattern = bsk_topology_operand(asked->layout), unused = {0};
  BSK_TRY(BSK_CHECK_REGIONS(
      {"q", &asked->q, call->q.data, BSK_IS_READ}, {"k", &asked->k, call->k.data, BSK_IS_READ},
      {"v", &asked->v, call->v.data, BSK_IS_READ},
      {"mask", &asked->mask, call->mask.data, BSK_IS_READ},
      {"bias", &asked->bias, call->bias.data, BSK_IS_READ},
      {"relative_bias", &asked->relative_bias, call->relative.data, BSK_IS_READ},
      {"sinks", &sinks, call->sinks, BSK_IS_READ},
      {"query_lengths", &query_lengths, call->query_lengths, BSK_IS_READ},
      {"key_lengths", &key_lengths, call->key_lengths, BSK_IS_READ},
      {"key_block_lengths", &asked->key_block_lengths, call->key_block_lengths, BSK_IS_READ},
      {"query_offsets", &query_offsets, call->offsets[BSK_BY_QUERIES], BSK_IS_READ},
      {"key_offsets", &key_offsets, call->offsets[BSK_BY_KEYS], BSK_IS_READ},
      {"page_table", &asked->page_table, call->page_table.pages, BSK_IS_READ},
      {"key_scales", &key_scales, call->key_scales, BSK_IS_READ},
      {"value_scales", &value_scales, call->value_scales, BSK_IS_READ},
      {"d_lse", &d_lse, call->d_lse, BSK_IS_READ},
      {"topology", &pattern, args->topology, BSK_IS_READ},
      {"out", &asked->out, call->out.data, forward ? BSK_IS_WRITTEN : BSK_IS_READ},
      {"lse", &lse, call->lse, forward ? BSK_IS_WRITTEN : BSK_IS_READ},
      {"d_out", &asked->d_out, call->d_out.data, BSK_IS_READ},
      {"d_q", &asked->d_q, call->d_q.data, BSK_IS_WRITTEN},
      {"d_k", &asked->d_k, call->d_k.data, BSK_IS_WRITTEN},
      {"d_v", &asked->d_v, call->d_v.data, BSK_IS_WRITTEN},
      {"d_bias", call->d_bias ? &asked->bias : &unused, call->d_bias, BSK_IS_WRITTEN},
      {"d_relative_bias", call->d_relative ? &asked->relative_bias : &unused, call->d_relative,
       BSK_IS_WRITTEN},
      {"d_sinks", call->d_sinks ? &sinks : &unused, call->d_sinks, BSK_IS_WRITTEN},
      {"workspace", &scratch, args->workspace, BSK_IS_WRITTEN}));
  if (call->d_relative) BSK_TRY(bsk_check_output("d_relative_bias", &asked->relative_bias));
  return call->d_bias ? bsk_check_output("d_bias", &asked->bias) : BSK_OK;
}

static bsk_status set_scale(bsk_attention_call *call, const float *scale) {
  call->scale = scale ? *scale : (float)(1 / sqrt((double)call->q.view.cols));
  if (!isfinite(call->scale)) return BSK_INVALID("scale is %g; it must be finite", call->scale);
  // Full spans take their maximum before the scale, which is right only if that is positive.
  call->span_flags = call->scale >= FLT_MIN ? 0 : BSK_SPAN_PARTIAL;
  return BSK_OK;
}

static void divide_workspace(bsk_attention_run *it, size_t bytes) {
  const bsk_planned_attention *plan = it->plan;
  bsk_attention_call *call = &it->call;
  it->goes_unsplit = bytes < plan->base.workspace_bytes;
  if (it->goes_unsplit) call->splits = NULL;
  if (bytes) call->claimed = bsk_in_workspace(it, 0);
  if (plan->problem.pass == BSK_FORWARD) return;
  call->lse2 = call->lse_residuals = bsk_in_workspace(it, BSK_COUNTER_BYTES);
  call->deltas = call->lse2 + bsk_padded_query_count(call);
  call->d_q_sums = call->deltas + bsk_padded_query_count(call);
}

static void place_dynamic_walk(bsk_attention_run *it, bsk_side side, const void *topology) {
  const bsk_operand scores = bsk_scores_from(&it->plan->problem, side);
  const bsk_dynamic_walk *walk = &it->plan->dynamic_walks[side];
  bsk_attention_call *call = &it->call;
  if (topology) bsk_view_topology(&call->layouts[side], &scores, topology);
  if (walk->ctas == 0) return;
  call->walks[side].items = bsk_in_workspace(it, walk->items);
  if (topology) {
    call->walks[side].tiles = bsk_in_workspace(it, walk->tiles);
    call->walks[side].spans = bsk_in_workspace(it, walk->spans);
  }
  if (!walk->recipe.may_split) return;
  call->splits = bsk_in_workspace(it, walk->splits);
  call->parts = bsk_in_workspace(it, walk->parts);
}

static void run_on_cpu(const bsk_attention_call *call, bsk_pass pass) {
  for (bsk_attention_task task = 0; task < BSK_TASK_COUNT; task++)
    if ((task == BSK_TASK_FORWARD) == (pass == BSK_FORWARD) && bsk_is_asked_for(call, task))
      bsk_attention_on_cpu(call, task);
}

// What only the forward pass has.
typedef struct cache_args {
  const int32_t *page_table;
  const float *key_scales, *value_scales;
} cache_args;

static bsk_attention_call bind_memory(const bsk_planned_attention *plan,
                                      const bsk_attention_backward_args *args, cache_args cache) {
  bsk_attention_call call = plan->problem.call;
  call.q.data = (void *)args->q;
  call.k.data = (void *)args->k;
  call.v.data = (void *)args->v;
  call.mask.data = (void *)args->mask;
  call.bias.data = (void *)args->bias;
  call.query_lengths = args->query_lengths;
  call.key_lengths = args->key_lengths;
  call.key_block_lengths = args->key_block_lengths;
  call.out.data = (void *)args->out;
  call.lse = (float *)args->lse;
  call.d_out.data = (void *)args->d_out;
  call.d_q.data = args->d_q;
  call.d_k.data = args->d_k;
  call.d_v.data = args->d_v;
  call.d_bias = args->d_bias;
  call.d_lse = args->d_lse;
  call.relative.data = (void *)args->relative_bias;
  call.d_relative = args->d_relative_bias;
  call.sinks = args->sinks;
  call.d_sinks = args->d_sinks;
  call.offsets[BSK_BY_QUERIES] = args->query_offsets;
  call.offsets[BSK_BY_KEYS] = args->key_offsets;
  call.page_table.pages = cache.page_table;
  call.key_scales = cache.key_scales;
  call.value_scales = cache.value_scales;
  call.is_ragged = plan->problem.asked.lengths || plan->problem.asked.packing || cache.page_table;
  return call;
}

// The backward pass's arguments include most of the forward pass's, so they serve for both.
static bsk_status run_pass(const bsk_plan *base, bsk_pass pass,
                           const bsk_attention_backward_args *args, cache_args cache,
                           bsk_stream stream) {
  BSK_TRY(bsk_check_plan(base, &bsk_attention_passes[pass]));
  const bsk_planned_attention *plan = (const bsk_planned_attention *)base;
  if (plan->lean_twin && args->workspace_bytes < plan->least_workspace_bytes)
    plan = plan->lean_twin;
  bsk_attention_run it = {plan, bind_memory(plan, args, cache), args->workspace, .stream = stream};
  BSK_TRY(set_scale(&it.call, args->scale));
  BSK_TRY(check_memory(plan, &it.call, args));
  divide_workspace(&it, workspace_in_use(plan, args->workspace_bytes));
  for (bsk_side side = BSK_BY_QUERIES; side <= BSK_BY_KEYS; side++)
    place_dynamic_walk(&it, side, args->topology);
  if (base->context->gpu) return bsk_attention_launch_all(&it);
  run_on_cpu(&it.call, pass);
  return BSK_OK;
}

bsk_status bsk_attention(const bsk_plan *plan, const bsk_attention_args *args, bsk_stream stream) {
  bsk_attention_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  const bsk_attention_backward_args widened = {.q = given.q,
                                               .k = given.k,
                                               .v = given.v,
                                               .mask = given.mask,
                                               .bias = given.bias,
                                               .query_lengths = given.query_lengths,
                                               .key_lengths = given.key_lengths,
                                               .out = given.out,
                                               .lse = given.lse,
                                               .scale = given.scale,
                                               .workspace = given.workspace,
                                               .workspace_bytes = given.workspace_bytes,
                                               .topology = given.topology,
                                               .key_block_lengths = given.key_block_lengths,
                                               .query_offsets = given.query_offsets,
                                               .key_offsets = given.key_offsets,
                                               .relative_bias = given.relative_bias,
                                               .sinks = given.sinks};
  const cache_args cache = {given.page_table, given.key_scales, given.value_scales};
  return run_pass(plan, BSK_FORWARD, &widened, cache, stream);
}

bsk_status bsk_attention_backward(const bsk_plan *plan, const bsk_attention_backward_args *args,
                                  bsk_stream stream) {
  bsk_attention_backward_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  return run_pass(plan, BSK_BACKWARD, &given, (cache_args){0}, stream);
}
