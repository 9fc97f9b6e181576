// One set of plans, and on a GPU one captured graph, for a pattern that changes at every step.
#include "attention/job.h"

#if BSK_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

enum { BLOCKS = 3, LISTED = 2, HEADS = 2, STEPS = 10 };

typedef struct step {
  job work;
  tensor lists;
  bsk_plan *choose;
  buffer topology, choosing, attending; // the last two are workspaces
} step;

static void queue(const step *it, bsk_stream stream) {
  assert_ok(bsk_topology(it->choose,
                         BSK_TOPOLOGY_ARGS(.in = it->lists.data, .out = it->topology.data,
                                           .workspace = it->choosing.data,
                                           .workspace_bytes = it->choosing.bytes),
                         stream));
  job_launch_forward(&it->work, &it->attending, stream);
  if (it->work.backward) job_launch_backward(&it->work, &it->attending, stream);
}

// A job on an ordinary layout of the lists' blocks, with the same inputs each time.
static job job_of(target *on, bsk_block_grid grid, const tensor *lists) {
  uint8_t mask[HEADS * BLOCKS][BLOCKS] = {0};
  for (int64_t i = 0; i < lists->count; i++)
    if (lists->values[i] >= 0) mask[i / LISTED][(int)lists->values[i]] = 1;
  bsk_layout *layout;
  assert_ok(bsk_layout_from_mask(grid, mask[0], &layout));
  job work = job_new(on, plain_params(layout, HEADS, 8, BSK_BF16));
  job_fill(&work, &(rng){1});
  return work;
}

// Calls `run` with new lists at each step.
static void change_and_compare(step *it, void (*run)(void *), void *closure) {
  job *work = &it->work;
  rng random = {2};
  for (int i = 0; i < STEPS; i++) {
    tensor_fill_integers(&it->lists, &random, -1, BLOCKS - 1);
    run(closure);
    tensor *results[] = {&work->out, &work->lse, &work->d_q, &work->d_k, &work->d_v};
    for (size_t j = 0; j < COUNT_OF(results); j++) tensor_download(results[j]);
    job fresh = job_of(work->on, bsk_layout_grid(work->params.layout), &it->lists);
    job_expect_same(&fresh, work);
    job_free(&fresh);
  }
}

static void run_directly(void *it) { queue(it, NULL); }

#if BSK_WITH_CUDA
static void launch(void *graph) { assert_int_equal(cudaGraphLaunch(graph, NULL), cudaSuccess); }

static void replay(step *it) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  assert_int_equal(cudaStreamCreate(&stream), cudaSuccess);
  assert_int_equal(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  queue(it, stream);
  assert_int_equal(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  assert_int_equal(cudaGraphInstantiate(&ready, graph, 0), cudaSuccess);
  change_and_compare(it, launch, ready);
  cudaGraphExecDestroy(ready);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}
#endif

static void each_step_equals_a_fresh_static_plan(void **state) {
  target *on = *state;
  const int32_t block = on_gpu(on) ? 128 : 16;
  const bsk_block_grid grid =
      bsk_grid_batched(bsk_grid(BLOCKS * block - 5, BLOCKS * block - 9, block), 1, HEADS);
  step it = {
      .lists = tensor_new(on->context, bsk_batched(bsk_dense(BLOCKS, LISTED, BSK_I64), 1, HEADS))};
  bsk_layout *dynamic;
  assert_ok(bsk_layout_dynamic(grid, BSK_CAPACITY(.row_blocks = LISTED), &dynamic));
  assert_ok(bsk_topology_plan(
      on->context,
      BSK_TOPOLOGY(.layout = dynamic, .source = BSK_FROM_COLUMNS, .in = it.lists.operand),
      &it.choose));
  it.topology = buffer_new(on->context, bsk_topology_bytes(dynamic), 16);
  it.choosing = buffer_new(on->context, bsk_plan_workspace_bytes(it.choose), 16);
  it.work = job_of(on, grid, &it.lists);
  job_plan_dynamic(&it.work, dynamic, it.topology.data);
  it.attending = job_workspace(&it.work);
  bsk_layout_destroy(dynamic); // the plans keep it

  if (!on_gpu(on)) change_and_compare(&it, run_directly, &it);
#if BSK_WITH_CUDA
  if (on_gpu(on)) replay(&it);
#endif
  job_free(&it.work);
  tensor_free(&it.lists);
  bsk_plan_destroy(it.choose);
  buffer_free(&it.topology);
  buffer_free(&it.choosing);
  buffer_free(&it.attending);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_step_equals_a_fresh_static_plan)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), half_variant);
}
