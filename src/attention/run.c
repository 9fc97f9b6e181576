// Running either pass: checking the pointers, then launching the plan's launches.
#include <float.h>
#include <math.h>

#include "attention/cpu.h"
#include "attention/plan.h"
#include "core/arithmetic.h"
#include "core/params.h"
#include "topology/topology.h"

// Programs may have sized their workspace for release 0.1.0, which split no item.
static bool goes_unsplit(const bsk_planned_attention *plan,
                         const bsk_attention_backward_args *args) {
  return plan->problem.call.splits && args->workspace_bytes >= plan->part_sums &&
         args->workspace_bytes < plan->base.workspace_bytes;
}

static bsk_status check_memory(const bsk_planned_attention *plan, const bsk_attention_call *call,
                               const bsk_attention_backward_args *args) {
  const bsk_attention_params *asked = &plan->problem.asked;
  const bool forward = plan->problem.pass == BSK_FORWARD;
  const bsk_operand query_lengths =
      bsk_array_operand(asked->lengths & BSK_LENGTHS_QUERIES, call->batch, BSK_I32);
  const bsk_operand key_lengths =
      bsk_array_operand(asked->lengths & BSK_LENGTHS_KEYS, call->batch, BSK_I32);
  const bsk_operand lse =
      bsk_array_operand(call->lse || !forward, bsk_query_index(call, call->batch, 0, 0), BSK_F32);
  const size_t used = goes_unsplit(plan, args) ? plan->part_sums : plan->base.workspace_bytes;
  BSK_TRY(bsk_check_workspace_of(used, args->workspace, args->workspace_bytes));
  const bsk_operand scratch = bsk_array_operand(true, used, BSK_U8);
  const bsk_operand pattern = bsk_topology_operand(asked->layout), unused = {0};
  BSK_TRY(BSK_CHECK_REGIONS(
      {"q", &asked->q, call->q.data, BSK_IS_READ}, {"k", &asked->k, call->k.data, BSK_IS_READ},
      {"v", &asked->v, call->v.data, BSK_IS_READ},
      {"mask", &asked->mask, call->mask.data, BSK_IS_READ},
      {"bias", &asked->bias, call->bias.data, BSK_IS_READ},
      {"query_lengths", &query_lengths, call->query_lengths, BSK_IS_READ},
      {"key_lengths", &key_lengths, call->key_lengths, BSK_IS_READ},
      {"key_block_lengths", &asked->key_block_lengths, call->key_block_lengths, BSK_IS_READ},
      {"topology", &pattern, args->topology, BSK_IS_READ},
      {"out", &asked->out, call->out.data, forward ? BSK_IS_WRITTEN : BSK_IS_READ},
      {"lse", &lse, call->lse, forward ? BSK_IS_WRITTEN : BSK_IS_READ},
      {"d_out", &asked->d_out, call->d_out.data, BSK_IS_READ},
      {"d_q", &asked->d_q, call->d_q.data, BSK_IS_WRITTEN},
      {"d_k", &asked->d_k, call->d_k.data, BSK_IS_WRITTEN},
      {"d_v", &asked->d_v, call->d_v.data, BSK_IS_WRITTEN},
      {"d_bias", call->d_bias ? &asked->bias : &unused, call->d_bias, BSK_IS_WRITTEN},
      {"workspace", &scratch, args->workspace, BSK_IS_WRITTEN}));
  return call->d_bias ? bsk_check_output("d_bias", &asked->bias) : BSK_OK;
}

// TMA takes no stride of 0, so a level that broadcasts has one matrix.
static bsk_status map_tensor(const bsk_planned_attention *plan, const bsk_attention_tensor *tensor,
                             int32_t heads, int32_t box_rows, bsk_tensor_map *map) {
  const bsk_view *view = &tensor->view;
  const bsk_tensor_shape shape = {
      .base = tensor->data,
      .element_bytes = 2,
      .rank = 4,
      .extents = {view->cols, view->rows, view->head_stride ? heads : 1,
                  view->batch_stride ? plan->problem.call.batch : 1},
      .strides = {1, view->row_stride, view->head_stride, view->batch_stride},
      .box = {BSK_ATTENTION_BOX, box_rows},
      .swizzle_bytes = 128};
  return bsk_gpu_tensor_map(plan->base.context->gpu, &shape, map);
}

static bsk_status map_tensors(const bsk_planned_attention *plan, bsk_attention_task task,
                              bsk_attention_sm90_call *maps) {
  const bsk_attention_call *call = &maps->call;
  const bsk_side side = task == BSK_TASK_D_KEYS ? BSK_BY_KEYS : BSK_BY_QUERIES;
  const bsk_attention_tensor *inputs[2][2] = {{&call->q, &call->d_out}, {&call->k, &call->v}};
  const bsk_attention_tensor *results[][2] = {[BSK_TASK_FORWARD] = {&call->out},
                                              [BSK_TASK_D_QUERIES] = {&call->d_q},
                                              [BSK_TASK_D_KEYS] = {&call->d_k, &call->d_v}};
  const int32_t heads[2] = {call->heads, call->key_heads};
  const int32_t tile_rows = plan->variant->shape->tile_rows,
                span = 1 << call->walks[side].span_shift;
  for (int i = 0; i < 2; i++) {
    if (inputs[side][i]->data)
      BSK_TRY(map_tensor(plan, inputs[side][i], heads[side], tile_rows, &maps->rows[i]));
    BSK_TRY(map_tensor(plan, inputs[!side][i], heads[!side], span, &maps->cols[i]));
    if (results[task][i])
      BSK_TRY(map_tensor(plan, results[task][i], heads[side], BSK_STRIP, &maps->results[i]));
  }
  return BSK_OK;
}

static void *in_workspace(const bsk_attention_call *call, size_t offset) {
  return (char *)call->claimed + offset;
}

// The kernel also clears that side's counter.
static bsk_status build_walk(const bsk_planned_attention *plan, const bsk_attention_call *call,
                             const bsk_dynamic_walk *walk, bsk_stream stream) {
  if (walk->ctas == 0) return BSK_OK;
  const bsk_walk_call build = {*call, walk->recipe, walk->pattern_slots,
                               in_workspace(call, walk->costs)};
  return bsk_plan_launch_early(&plan->base, BSK_PORTABLE_KERNEL(bsk_attention_walk_kernel),
                               walk->ctas, &build, stream);
}

static bsk_status launch_all(const bsk_planned_attention *plan, const bsk_attention_call *call,
                             bsk_stream stream) {
  const bsk_gpu *gpu = plan->base.context->gpu;
  bsk_attention_sm90_call mapped[BSK_COUNT_OF(plan->launches)];
  for (int i = 0; i < plan->launch_count; i++) { // what may be refused comes before any launch
    if (!plan->launches[i].needs_maps) continue;
    mapped[i] = (bsk_attention_sm90_call){.call = *call};
    BSK_TRY(map_tensors(plan, plan->launches[i].task, &mapped[i]));
  }
  for (bsk_side side = BSK_BY_QUERIES; side <= BSK_BY_KEYS; side++)
    BSK_TRY(build_walk(plan, call, &plan->dynamic_walks[side], stream));
  const bool follows_walk = plan->dynamic_walks[BSK_BY_KEYS].ctas > 0;
  if (plan->problem.pass == BSK_FORWARD && call->claimed &&
      !plan->dynamic_walks[BSK_BY_QUERIES].ctas)
    BSK_TRY(bsk_gpu_fill(gpu, call->claimed, 0, BSK_COUNTER_BYTES, stream));
  for (int i = 0; i < plan->launch_count; i++) {
    const bsk_attention_launch *planned = &plan->launches[i];
    if (planned->task == BSK_TASK_D_BIAS && !call->d_bias) continue;
    if (planned->adds_parts && !call->splits) continue;
    const bsk_launch launch = {
        .name = planned->name,
        .kernel = planned->kernel,
        .ctas = planned->ctas,
        .arguments = planned->needs_maps ? (const void *)&mapped[i] : call,
        .stream = stream,
        .overlaps = (planned->needs_maps || (planned->needs_no_walk && follows_walk)) &&
                    bsk_can_overlap(&plan->base.context->facts)};
    BSK_TRY(bsk_gpu_launch(gpu, &launch));
  }
  return BSK_OK;
}

static bsk_status set_scale(bsk_attention_call *call, const float *scale) {
  call->scale = scale ? *scale : (float)(1 / sqrt((double)call->q.view.cols));
  if (!isfinite(call->scale)) return BSK_INVALID("scale is %g; it must be finite", call->scale);
  // Full spans take their maximum before the scale, which is right only if that is positive.
  call->span_flags = call->scale >= FLT_MIN ? 0 : BSK_SPAN_PARTIAL;
  return BSK_OK;
}

static void divide_workspace(const bsk_planned_attention *plan, void *workspace,
                             bsk_attention_call *call) {
  if (plan->base.workspace_bytes) call->claimed = workspace;
  if (plan->problem.pass == BSK_FORWARD) return;
  const int64_t queries = bsk_padded_query(call, call->batch, 0, 0);
  call->lse2 = call->lse_residuals = (float *)((char *)workspace + BSK_COUNTER_BYTES);
  call->deltas = call->lse2 + queries;
  call->d_q_sums = call->deltas + queries;
  call->part_sums = in_workspace(call, plan->part_sums);
}

static void follow_topology(const bsk_planned_attention *plan, const void *topology,
                            bsk_attention_call *call) {
  for (bsk_side side = BSK_BY_QUERIES; side <= BSK_BY_KEYS; side++) {
    const bsk_operand scores = bsk_scores_from(&plan->problem, side);
    const bsk_dynamic_walk *walk = &plan->dynamic_walks[side];
    bsk_view_topology(&call->layouts[side], &scores, topology);
    if (walk->ctas == 0) continue;
    call->walks[side].items = in_workspace(call, walk->items);
    call->walks[side].tiles = in_workspace(call, walk->tiles);
    call->walks[side].spans = in_workspace(call, walk->spans);
    if (!walk->recipe.may_split) continue;
    call->splits = in_workspace(call, walk->splits);
    call->parts = in_workspace(call, walk->parts);
  }
}

// The backward pass's arguments include the forward pass's, so they serve for both.
static bsk_status run(const bsk_plan *base, bsk_pass pass, const bsk_attention_backward_args *args,
                      bsk_stream stream) {
  BSK_TRY(bsk_check_plan(base, &bsk_attention_passes[pass]));
  const bsk_planned_attention *plan = (const bsk_planned_attention *)base;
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
  BSK_TRY(set_scale(&call, args->scale));
  BSK_TRY(check_memory(plan, &call, args));
  divide_workspace(plan, args->workspace, &call);
  if (goes_unsplit(plan, args)) call.splits = NULL;
  if (args->topology) follow_topology(plan, args->topology, &call);

  if (base->context->gpu) return launch_all(plan, &call, stream);
  const bsk_attention_task last = pass == BSK_FORWARD ? BSK_TASK_FORWARD
                                  : call.d_bias       ? BSK_TASK_D_BIAS
                                                      : BSK_TASK_D_KEYS;
  for (bsk_attention_task task = pass == BSK_FORWARD ? BSK_TASK_FORWARD : BSK_TASK_D_QUERIES;
       task <= last; task++)
    bsk_attention_on_cpu(&call, task);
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
                                               .key_block_lengths = given.key_block_lengths};
  return run(plan, BSK_FORWARD, &widened, stream);
}

bsk_status bsk_attention_backward(const bsk_plan *plan, const bsk_attention_backward_args *args,
                                  bsk_stream stream) {
  bsk_attention_backward_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  return run(plan, BSK_BACKWARD, &given, stream);
}
