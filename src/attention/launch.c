#include "attention/launch.h"

// TMA takes no stride of 0, so a level that broadcasts has one matrix. No box leaves its page.
static bsk_status map_tensor(const bsk_planned_attention *plan, const bsk_attention_tensor *tensor,
                             bool is_keys, int32_t box_rows, bsk_tensor_map *map) {
  const bsk_attention_call *call = &plan->problem.call;
  const bsk_view *view = &tensor->view;
  const bool paged = is_keys && bsk_is_paged(&plan->problem);
  const int32_t heads = is_keys ? call->key_heads : call->heads;
  const int32_t batch = paged ? call->page_table.count : call->batch;
  const bsk_tensor_shape shape = {
      .base = tensor->data,
      .element_bytes = 2,
      .rank = 4,
      .extents = {view->cols, view->rows, view->head_stride ? heads : 1,
                  view->batch_stride ? batch : 1},
      .strides = {1, view->row_stride, view->head_stride, view->batch_stride},
      .box = {BSK_ATTENTION_BOX, paged ? bsk_min(box_rows, view->rows) : box_rows},
      .swizzle_bytes = 128};
  return bsk_gpu_tensor_map(plan->base.context->gpu, &shape, map);
}

static bsk_status map_tensors(const bsk_planned_attention *plan, bsk_attention_task task,
                              bsk_attention_sm90_call *maps) {
  const bsk_attention_call *call = &maps->call;
  const bsk_side side = bsk_side_of(task);
  const bsk_attention_tensor *inputs[2][2] = {{&call->q, &call->d_out}, {&call->k, &call->v}};
  const bsk_attention_tensor *results[][2] = {[BSK_TASK_FORWARD] = {&call->out},
                                              [BSK_TASK_D_QUERIES] = {&call->d_q},
                                              [BSK_TASK_D_KEYS] = {&call->d_k, &call->d_v}};
  int32_t item_rows = bsk_item_rows(plan->variant->shape);
  if (task == BSK_TASK_FORWARD) item_rows = bsk_forward_cols(item_rows, plan->problem.widest);
  const int32_t span = 1 << call->walks[side].span_shift;
  for (int i = 0; i < 2; i++) {
    if (inputs[side][i]->data)
      BSK_TRY(map_tensor(plan, inputs[side][i], side, item_rows, &maps->rows[i]));
    BSK_TRY(map_tensor(plan, inputs[!side][i], !side, span, &maps->cols[i]));
    if (results[task][i])
      BSK_TRY(map_tensor(plan, results[task][i], side, BSK_STRIP, &maps->results[i]));
  }
  return BSK_OK;
}

// The kernel also clears that side's counter.
static bsk_status build_walk(const bsk_attention_run *it, const bsk_dynamic_walk *walk) {
  if (walk->ctas == 0) return BSK_OK;
  const bsk_walk_call build = {it->call, walk->recipe, walk->pattern_slots,
                               bsk_in_workspace(it, walk->costs)};
  return bsk_plan_launch_early(&it->plan->base, BSK_PORTABLE_KERNEL(bsk_attention_walk_kernel),
                               walk->ctas, &build, it->stream);
}

typedef union kernel_argument {
  bsk_attention_call plain;
  bsk_attention_sm90_call sm90;
  bsk_decode_call decode;
  bsk_select_call select;
  bsk_bias_call bias;
} kernel_argument;

static bsk_attention_call with_parts(const bsk_attention_run *it, bsk_side side) {
  const bsk_planned_parts *parts = &it->plan->parts[side];
  bsk_attention_call call = it->call;
  if (parts->count == 0 || it->goes_unsplit) return call;
  call.part_sums = bsk_in_workspace(it, parts->sums);
  call.part_rows = parts->rows;
  call.part_width = parts->width;
  if (parts->records) call.parts = bsk_in_workspace(it, parts->records);
  return call;
}

static bsk_bias_call with_shares(const bsk_attention_run *it, bsk_attention_task task) {
  const bsk_planned_bias *bias = &it->plan->biases[task == BSK_TASK_D_RELATIVE];
  bsk_bias_call own = {it->call, bias->tiling, NULL};
  if (it->goes_unsplit)
    own.tiling.shares = 1;
  else if (bias->sums)
    own.sums = bsk_in_workspace(it, bias->sums);
  return own;
}

static bsk_status make_argument(const bsk_attention_run *it, const bsk_attention_launch *planned,
                                kernel_argument *argument) {
  const bsk_side side = bsk_side_of(planned->task);
  bsk_decode_tiling tiling = it->plan->tilings[side];
  if (it->goes_unsplit) tiling.workers = 0;
  switch (planned->argument) {
  case BSK_TAKES_SM90_CALL:
    argument->sm90 = (bsk_attention_sm90_call){.call = with_parts(it, side)};
    return map_tensors(it->plan, planned->task, &argument->sm90);
  case BSK_TAKES_SELECT_CALL:
    argument->select.decode = (bsk_decode_call){it->call, tiling};
    BSK_TRY(map_tensor(it->plan, &it->call.k, true, BSK_STEP, &argument->select.cols[0]));
    return map_tensor(it->plan, &it->call.v, true, BSK_STEP, &argument->select.cols[1]);
  case BSK_TAKES_DECODE_CALL:
    argument->decode = (bsk_decode_call){with_parts(it, side), tiling};
    break;
  case BSK_TAKES_BIAS_CALL: argument->bias = with_shares(it, planned->task); break;
  default: argument->plain = with_parts(it, side);
  }
  return BSK_OK;
}

// Without parts or shares, some grids are others than planned.
static int64_t ctas_of(const bsk_attention_run *it, const bsk_attention_launch *planned,
                       const kernel_argument *argument) {
  if (it->goes_unsplit && planned->argument == BSK_TAKES_DECODE_CALL)
    return argument->decode.tiling.count;
  if (it->goes_unsplit && planned->argument == BSK_TAKES_BIAS_CALL)
    return bsk_bias_ctas(&argument->bias.tiling);
  return planned->ctas;
}

static bsk_status launch_one(const bsk_attention_run *it, const bsk_attention_launch *planned,
                             const kernel_argument *argument) {
  const bsk_planned_attention *plan = it->plan;
  if (!bsk_is_asked_for(&it->call, planned->task)) return BSK_OK;
  if (planned->joins_parts && it->goes_unsplit) return BSK_OK;
  const bool awaits = planned->argument != BSK_TAKES_ATTENTION_CALL ||
                      (planned->joins_parts && planned->task == BSK_TASK_FORWARD);
  const bool follows_walk = planned->needs_no_walk && plan->dynamic_walks[BSK_BY_KEYS].ctas;
  const bsk_launch launch = {.name = planned->name,
                             .kernel = planned->kernel,
                             .ctas = ctas_of(it, planned, argument),
                             .arguments = argument,
                             .stream = it->stream,
                             .overlaps = (awaits || follows_walk) &&
                                         bsk_can_overlap(&plan->base.context->facts)};
  return bsk_gpu_launch(plan->base.context->gpu, &launch);
}

bsk_status bsk_attention_launch_all(const bsk_attention_run *it) {
  const bsk_planned_attention *plan = it->plan;
  kernel_argument arguments[BSK_COUNT_OF(plan->launches)];
  for (int i = 0; i < plan->launch_count; i++) // what may be refused comes before any launch
    BSK_TRY(make_argument(it, &plan->launches[i], &arguments[i]));
  for (bsk_side side = BSK_BY_QUERIES; side <= BSK_BY_KEYS; side++)
    BSK_TRY(build_walk(it, &plan->dynamic_walks[side]));
  if (plan->problem.pass == BSK_FORWARD && plan->variant->shape && it->call.claimed &&
      !plan->dynamic_walks[BSK_BY_QUERIES].ctas)
    BSK_TRY(
        bsk_gpu_fill(plan->base.context->gpu, it->call.claimed, 0, BSK_COUNTER_BYTES, it->stream));
  for (int i = 0; i < plan->launch_count; i++)
    BSK_TRY(launch_one(it, &plan->launches[i], &arguments[i]));
  return BSK_OK;
}
