// Sixteen threads share a context, layouts and a plan of every operation.
#include <pthread.h>

#include "hardening/stage.h"

enum { THREADS = 16 };

typedef struct worker {
  pthread_t thread;
  const bsk_plan *plan;
  stage set;
  bsk_status status;
} worker;

// Each thread also makes a plan of its own, and runs on a stream of its own.
static void *work(void *argument) {
  bsk_stream per_thread = (bsk_stream)2; // NOLINT(performance-no-int-to-ptr): cudaStreamPerThread
  worker *self = argument;
  const call *it = &self->set.it;
  bsk_plan *own = NULL;
  self->status = it->plan(self->set.context, &it->params, &own);
  for (int run = 0; run < 3 && self->status == BSK_OK; run++)
    self->status = it->run(run == 1 ? own : self->plan, &it->args, per_thread);
  if (self->status == BSK_OK) self->status = bsk_wait(self->set.context, per_thread);
  bsk_plan_destroy(own);
  return NULL;
}

static void share(bsk_context *context, call it) {
  static worker workers[THREADS];
  bsk_plan *plan;
  assert_ok(it.plan(context, &it.params, &plan));
  stage alone = stage_new(context, it);
  stage_fit(&alone, plan);
  stage_run(&alone, plan);
  for (worker *each = workers; each < workers + THREADS; each++) {
    *each = (worker){.plan = plan, .set = stage_new(context, it)};
    stage_fit(&each->set, plan);
    stage_reset(&each->set, POISON);
  }
  for (worker *each = workers; each < workers + THREADS; each++)
    assert_int_equal(pthread_create(&each->thread, NULL, work, each), 0);
  for (worker *each = workers; each < workers + THREADS; each++)
    assert_int_equal(pthread_join(each->thread, NULL), 0);
  for (worker *each = workers; each < workers + THREADS; each++) {
    assert_int_equal(each->status, BSK_OK);
    expect_same_results(&each->set, &alone, plan);
    stage_free(&each->set);
  }
  stage_free(&alone);
  bsk_plan_destroy(plan);
}

static void threads_share_a_context_and_a_plan(void **state) {
  const target *on = *state;
  for (int index = 0; index < call_count(); index++) {
    call it = call_new(index, on_gpu(on) ? usual_scale : (scale){1, 128, 128, 8, 0.5});
    share(on->context, it);
    call_free(&it);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(threads_share_a_context_and_a_plan)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
