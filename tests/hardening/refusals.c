// Every way to break a call's rules, on every operation: a status, the field's name, nothing
// written.
#include <string.h>

#include "core/status.h"
#include "hardening/stage.h"

static void expect_refusal(const call *it, const char *name, bsk_status status, const char *words) {
  const bool refused = status == BSK_ERROR_INVALID || status == BSK_ERROR_UNSUPPORTED;
  if (!refused || !*bsk_error_message() || !strstr(bsk_error_message(), words))
    fail_test("%s with a bad %s: got %s with \"%s\"", it->name, name, bsk_status_name(status),
              bsk_error_message());
  bsk_set_error("%s", "");
}

static void expect_no_plan(bsk_context *context, const call *it, const char *name,
                           const char *words) {
  bsk_plan *plan = NULL;
  expect_refusal(it, name, it->plan(context, &it->params, &plan), words);
  assert_null(plan);
}

static void expect_no_run(const bsk_plan *plan, const call *it, const char *name,
                          const char *words) {
  expect_refusal(it, name, it->run(plan, &it->args, NULL), words);
}

typedef void attempt(const stage *set, const bsk_plan *plan);

static void on_every_call(void **state, attempt *break_rules) {
  bsk_context *context = ((target *)*state)->context;
  for (int index = 0; index < call_count(); index++) {
    stage set = stage_new(context, call_new(index, usual_scale));
    bsk_plan *plan;
    assert_ok(set.it.plan(context, &set.it.params, &plan));
    stage_fit(&set, plan);
    stage_reset(&set, POISON);
    break_rules(&set, plan);
    expect_nothing_written(&set);
    bsk_plan_destroy(plan);
    call_free(&set.it);
    stage_free(&set);
  }
}

// ---- Planning ----

static void pass_bad_structs(const stage *set, const bsk_plan *plan) {
  const call *good = &set->it;
  bsk_plan *unmade = NULL;
  expect_no_plan(NULL, good, "context", "context is NULL");
  expect_refusal(good, "plan", good->plan(set->context, &good->params, NULL), "plan is NULL");
  expect_no_run(NULL, good, "plan", "plan is NULL");
  if (!good->params.size) return;
  expect_refusal(good, "params", good->plan(set->context, NULL, &unmade), "params is NULL");
  expect_refusal(good, "args", good->run(plan, NULL, NULL), "args is NULL");
  static const size_t sizes[] = {0, 12, SIZE_MAX - 7};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    call bad = *good;
    bad.params.size = bad.args.size = sizes[i];
    expect_no_plan(set->context, &bad, "size", "params.size");
    expect_no_run(plan, &bad, "size", "args.size");
  }
}

static void pass_bad_choices(const stage *set, const bsk_plan *plan) {
  (void)plan;
  FOR_EACH (choice, set->it.choices) {
    call bad = set->it;
    FIELD(int32_t, &bad, choice->offset) = -1;
    expect_no_plan(set->context, &bad, choice->name, choice->name);
    FIELD(int32_t, &bad, choice->offset) = 1000;
    expect_no_plan(set->context, &bad, choice->name, choice->name);
  }
  if (!set->it.variant) return;
  call bad = set->it;
  FIELD(const char *, &bad, bad.variant) = "sm70";
  expect_no_plan(set->context, &bad, "variant", "sm70");
}

// False past the last way.
static bool damage(bsk_operand *operand, int way) {
  switch (way) {
  case 0: operand->format = 99; break;
  case 1: operand->type = BSK_NO_TYPE; break;
  case 2: operand->type = 99; break;
  case 3: operand->orientation = 2; break;
  case 4: operand->alignment = 0; break;
  case 5: operand->alignment = 24; break;
  case 6: operand->rows = -1; break;
  case 7: operand->cols = INT64_MAX; break;
  case 8: operand->heads = INT64_MIN; break;
  case 9: operand->batch_stride = -16; break;
  case 10: operand->batch = operand->batch_stride = INT64_C(1) << 40; break;
  case 11: operand->row_stride = INT64_MAX; break;
  case 12: operand->reserved[5] = 1; break;
  case 13: operand->format = operand->layout ? BSK_FORMAT_DENSE : BSK_FORMAT_BLOCKS; break;
  default: return false;
  }
  return true;
}

static void pass_bad_operands(const stage *set, const bsk_plan *plan) {
  (void)plan;
  FOR_EACH (operand, set->it.operands)
    for (int way = 0;; way++) {
      call bad = set->it;
      if (!damage(&FIELD(bsk_operand, &bad, operand->offset), way)) break;
      expect_no_plan(set->context, &bad, operand->name, operand->name);
    }
}

static void pass_other_shapes(const stage *set, const bsk_plan *plan) {
  (void)plan;
  FOR_EACH (operand, set->it.operands) {
    call bad = set->it;
    bsk_operand *changed = &FIELD(bsk_operand, &bad, operand->offset);
    if (operand->traits & WRITTEN) {
      changed->batch_stride = 0;
      expect_no_plan(set->context, &bad, operand->name, "overlaps itself");
    }
    if (operand->traits & ANY_SHAPE) continue;
    *changed = bsk_batched(operand->operand, PERIOD + 2, 1);
    expect_no_plan(set->context, &bad, operand->name, "");
    *changed = operand->operand;
    changed->rows += 16;
    *changed = bsk_batched(*changed, PERIOD, 1);
    expect_no_plan(set->context, &bad, operand->name, "");
  }
}

// ---- Running ----

static void pass_other_plans(const stage *set, const bsk_plan *plan) {
  for (int index = 0; index < call_count(); index++) {
    call other = call_new(index, usual_scale);
    const bool shares_plans = (strstr(other.name, "softmax") && strstr(set->it.name, "softmax")) ||
                              (strstr(other.name, "combine") && strstr(set->it.name, "combine"));
    if (other.run != set->it.run && !shares_plans)
      expect_no_run(plan, &other, "plan", "the plan is for");
    call_free(&other);
  }
}

static void pass_bad_pointers(const stage *set, const bsk_plan *plan) {
  FOR_EACH (pointer, set->it.pointers) {
    call bad = set->it;
    FIELD(char *, &bad, pointer->offset) += 1;
    expect_no_run(plan, &bad, pointer->name, "alignment");
    FIELD(char *, &bad, pointer->offset) = NULL;
    if (!(pointer->traits & OPTIONAL)) expect_no_run(plan, &bad, pointer->name, pointer->name);
  }
}

static void pass_shared_memory(const stage *set, const bsk_plan *plan) {
  FOR_EACH (other, set->it.pointers) {
    char *theirs = FIELD(char *, &set->it, other->offset);
    FOR_EACH (written, set->it.pointers) {
      if (written == other || !(written->traits & WRITTEN)) continue;
      call bad = set->it;
      FIELD(char *, &bad, written->offset) = theirs + (other->traits & IN_PLACE ? 16 : 0);
      expect_no_run(plan, &bad, written->name, "overlaps");
    }
    if (!set->workspace.count) continue;
    call bad = set->it;
    FIELD(char *, &bad, bad.workspace) = theirs;
    expect_no_run(plan, &bad, "workspace", "overlaps");
  }
}

static void pass_bad_workspaces(const stage *set, const bsk_plan *plan) {
  if (!set->workspace.count) return;
  call small = set->it, missing = set->it, misaligned = set->it;
  FIELD(size_t, &small, small.workspace_bytes) -= 1;
  FIELD(char *, &missing, missing.workspace) = NULL;
  FIELD(char *, &misaligned, misaligned.workspace) += 8;
  expect_no_run(plan, &small, "workspace", "workspace_bytes");
  expect_no_run(plan, &missing, "workspace", "workspace is NULL");
  expect_no_run(plan, &misaligned, "workspace", "aligned");
}

static void pass_bad_extents(const stage *set, const bsk_plan *plan) {
  static const int64_t values[] = {-1, INT64_MAX};
  FOR_EACH (extent, set->it.extents)
    for (size_t i = 0; i < COUNT_OF(values); i++) {
      call bad = set->it;
      FIELD(const int64_t *, &bad, extent->offset) = &values[i];
      expect_no_run(plan, &bad, extent->name, "");
    }
}

static void null_and_unsized_structs(void **state) { on_every_call(state, pass_bad_structs); }
static void bad_choices(void **state) { on_every_call(state, pass_bad_choices); }
static void bad_operands(void **state) { on_every_call(state, pass_bad_operands); }
static void mismatched_shapes(void **state) { on_every_call(state, pass_other_shapes); }
static void plans_of_other_operations(void **state) { on_every_call(state, pass_other_plans); }
static void null_and_misaligned_pointers(void **state) { on_every_call(state, pass_bad_pointers); }
static void outputs_in_other_memory(void **state) { on_every_call(state, pass_shared_memory); }
static void bad_workspaces(void **state) { on_every_call(state, pass_bad_workspaces); }
static void extents_beyond_the_plan(void **state) { on_every_call(state, pass_bad_extents); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(null_and_unsized_structs),
      cmocka_unit_test(bad_choices),
      cmocka_unit_test(bad_operands),
      cmocka_unit_test(mismatched_shapes),
      cmocka_unit_test(plans_of_other_operations),
      cmocka_unit_test(null_and_misaligned_pointers),
      cmocka_unit_test(outputs_in_other_memory),
      cmocka_unit_test(bad_workspaces),
      cmocka_unit_test(extents_beyond_the_plan),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
