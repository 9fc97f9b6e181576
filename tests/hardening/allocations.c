// Failing each allocation in turn: a status, no leak, and a context that still works.
#include "hardening/builders.h"
#include "hardening/ledger.h"
#include "hardening/stage.h"
#include "support/devices.h"

// Makes something and destroys it. It returns BSK_ERROR_INVALID if a failed call gave a result.
typedef bsk_status task(const void *closure);

static void fail_each_allocation(const char *name, task *attempt, const void *closure) {
  assert_ok(attempt(closure)); // CUDA allocates too, when it first loads a kernel
  for (int failing = 0;; failing++) {
    ledger_open(failing);
    const bsk_status status = attempt(closure);
    const ledger counted = ledger_close();
    const bool all_were_granted = counted.requests <= failing;
    if (counted.live || status != (all_were_granted ? BSK_OK : BSK_ERROR_OUT_OF_MEMORY))
      fail_test("%s, with allocation %d refused: %s, and %d leaks", name, failing,
                bsk_status_name(status), counted.live);
    if (all_were_granted) return;
  }
}

static bsk_status outcome(bsk_status status, const void *result) {
  return (status == BSK_OK) == (result != NULL) ? status : BSK_ERROR_INVALID;
}

static bsk_status make_plan(const void *closure) {
  const stage *set = closure;
  bsk_plan *plan = NULL;
  bsk_status status = set->it.plan(set->context, &set->it.params, &plan);
  status = outcome(status, plan);
  bsk_plan_destroy(plan);
  return status;
}

static void fail_while_planning(stage *set) {
  bsk_plan *plan;
  for (int next = 0; plan_next_variant(set->context, &set->it, &next, &plan);) {
    fail_each_allocation(set->it.name, make_plan, set);
    bsk_plan_destroy(plan);
  }
}

// The counted context's tables and operands are aligned to just 16 bytes.
static void run_without_allocating(stage *set, bsk_context *plain_context) {
  stage plain = stage_new(plain_context, set->it);
  bsk_plan *plan;
  for (int next = 0; plan_next_variant(set->context, &set->it, &next, &plan);) {
    stage_fit(set, plan);
    stage_fit(&plain, plan);
    stage_run(&plain, plan);
    ledger_open(NONE_FAILS);
    const bsk_status status = set->it.run(plan, &set->it.args, NULL);
    assert_int_equal(ledger_close().requests, 0);
    assert_ok(status);
    expect_same_results(set, &plain, plan);
    bsk_plan_destroy(plan);
  }
  stage_free(&plain);
}

static void plans(void **state) {
  const target *on = *state;
  bsk_context *context = counted_context(on->context);
  for (int index = 0; index < call_count(); index++) {
    stage set = stage_new(context,
                          call_new(index, on_gpu(on) ? usual_scale : (scale){1, 256, 256, 8, 0.5}));
    fail_while_planning(&set);
    if (!gpu_is_modelled) run_without_allocating(&set, on->context); // the model's kernels do
    call_free(&set.it);
    stage_free(&set);
  }
  bsk_context_destroy(context);
}

static void plans_for_hopper_without_one(void **state) {
  const target *on = *state;
  if (on_gpu(on)) skip();
  stage set = {.context = counted_context(on->context)};
  pretend_to_be_hopper(set.context);
  for (int index = 0; index < call_count(); index++) {
    set.it = call_new(index, (scale){1, 4096, 4096, 128, 0.25});
    fail_while_planning(&set);
    call_free(&set.it);
  }
  bsk_context_destroy(set.context);
}

typedef struct building {
  int which;
  sources from;
} building;

static bsk_status make_layout(const void *closure) {
  const building *job = closure;
  bsk_layout *layout = NULL;
  bsk_status status = build_layout(job->which, &job->from, bsk_grid(32, 32, 16), &layout);
  status = outcome(status, layout);
  bsk_layout_destroy(layout);
  return status;
}

static void layouts(void **state) {
  building job = {.from = sources_new(counted_context(((target *)*state)->context))};
  for (; job.which < BUILDERS; job.which++) fail_each_allocation("a layout", make_layout, &job);
  sources_free(&job.from);
  bsk_context_destroy(job.from.context);
}

static bsk_status make_context(const void *model) {
  bsk_context *context = NULL;
  bsk_status status =
      bsk_context_create(BSK_CONTEXT(.backend = bsk_context_backend(model)), &context);
  status = outcome(status, context);
  bsk_context_destroy(context);
  return status;
}

static void contexts(void **state) {
  fail_each_allocation("a context", make_context, ((target *)*state)->context);
}

// The tuner passes over a split that has no room, so it may succeed all the same.
static void tuning(void **state) {
  bsk_context *context = counted_context(((target *)*state)->context);
  const bsk_operand square = bsk_dense(128, 128, BSK_F16);
  const bsk_matmul_params *params = BSK_MATMUL(.a = square, .b = square, .out = square,
                                               .variant = on_gpu(*state) ? "sm80-64x64" : NULL);
  for (int failing = NONE_FAILS, requests = 0; failing <= requests; failing++) {
    char text[BSK_TUNING_BYTES] = "";
    ledger_open(failing);
    const bsk_status status = bsk_matmul_tune(context, params, text);
    const ledger counted = ledger_close();
    if (failing == NONE_FAILS)
      requests = counted.requests;
    else
      assert_int_equal(counted.live, 0);
    assert_int_equal(status, *text ? BSK_OK : BSK_ERROR_OUT_OF_MEMORY);
  }
  bsk_context_destroy(context);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(plans),   cmocka_unit_test(plans_for_hopper_without_one),
      cmocka_unit_test(layouts), cmocka_unit_test(contexts),
      cmocka_unit_test(tuning),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
