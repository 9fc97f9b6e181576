// What holds for a run of every operation, on every variant. These are the tests to put under
// compute-sanitizer. BSK_TEST_CALLS picks calls from the catalogue by a glob, such as 'attention*'.
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "hardening/stage.h"

#if BSK_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

// `first` has had a plain run. `second` has the same inputs, and poison in all else.
typedef void run_check(const stage *first, const stage *second, const bsk_plan *plan);

static void on_every_variant(const target *on, run_check *check) {
  const char *wanted = getenv("BSK_TEST_CALLS");
  for (int index = 0; index < call_count(); index++) {
    if (wanted && fnmatch(wanted, call_name(index), 0) != 0) continue;
    call it = call_new(index, usual_scale);
    stage second = stage_new(on->context, it);
    bsk_plan *plan;
    for (int next = 0; plan_next_variant(on->context, &it, &next, &plan);) {
      // initcheck needs memory that nothing has touched, but it does not see TMA's stores.
      stage first = stage_new(on->context, it);
      if (strncmp(bsk_plan_variant(plan), "sm90", 4) == 0) stage_reset(&first, 2);
      stage_fit(&first, plan);
      stage_fit(&second, plan);
      stage_run(&first, plan);
      stage_reset(&second, POISON);
      check(&first, &second, plan);
      stage_free(&first);
      bsk_plan_destroy(plan);
      if (!on_gpu(on)) break;
    }
    stage_free(&second);
    call_free(&it);
  }
}

static void run_on_other_bytes(const stage *first, const stage *second, const bsk_plan *plan) {
  stage_run(second, plan);
  expect_same_results(second, first, plan);
  stage_reset(second, 0);
  stage_run(second, plan);
  expect_same_results(second, first, plan);
}

static void old_contents_do_not_matter(void **state) {
  on_every_variant(*state, run_on_other_bytes);
}

#if BSK_WITH_CUDA
static void replay(const stage *first, const stage *second, const bsk_plan *plan) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  assert_int_equal(cudaStreamCreate(&stream), cudaSuccess);
  assert_int_equal(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  assert_ok(second->it.run(plan, &second->it.args, stream));
  assert_int_equal(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  assert_int_equal(cudaGraphInstantiate(&ready, graph, 0), cudaSuccess);
  expect_nothing_written(second);
  for (int round = 0; round < 2; round++) {
    stage_reset(second, round ? 1 : POISON);
    assert_int_equal(cudaGraphLaunch(ready, stream), cudaSuccess);
    assert_ok(bsk_wait(second->context, stream));
    expect_same_results(second, first, plan);
  }
  cudaGraphExecDestroy(ready);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

static void graphs_replay(void **state) {
  if (!on_gpu(*state)) skip();
  on_every_variant(*state, replay);
}
#endif

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(old_contents_do_not_matter),
#if BSK_WITH_CUDA
      cmocka_unit_test(graphs_replay),
#endif
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
