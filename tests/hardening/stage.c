#include "hardening/stage.h"

#include <stdlib.h>
#include <string.h>

static bytes download(bsk_context *context, const void *from, size_t count) {
  const bytes copy = {zeroed(count, 1), count};
  assert_ok(bsk_copy(context, copy.data, from, count, NULL));
  return copy;
}

// Indices and lengths stay inside the layout. A mask hides half.
static bytes draw_period(bsk_context *context, const call *it, const field *pointer) {
  bsk_operand operand = pointer->operand;
  if (operand.batch > PERIOD) operand.batch = PERIOD;
  rng random = {pointer->offset};
  tensor values = tensor_new(context, operand);
  const bool counts = operand.type >= BSK_I32;
  const int64_t lowest = counts || operand.type == BSK_U8 ? 0 : -2;
  const int64_t choices = counts ? it->size.rows : operand.type == BSK_U8 ? 2 : 5;
  for (int64_t i = 0; i < values.count; i++)
    values.values[i] = (double)(lowest + rng_below(&random, choices));
  tensor_upload(&values, 1);
  const bytes period = download(context, values.data, values.memory.bytes);
  tensor_free(&values);
  return period;
}

static void fill(const stage *set, bytes memory, bytes period) {
  repeat_bytes(set->context, memory.data, memory.count, period.data, period.count);
}

stage stage_new(bsk_context *context, call it) {
  stage set = {.context = context, .it = it};
  for (int i = 0; i < it.pointers.count; i++) {
    const field *pointer = &it.pointers.of[i];
    void **data = &FIELD(void *, &set.it, pointer->offset);
    assert_ok(bsk_alloc(context, bsk_operand_bytes(pointer->operand), data));
    set.memory[i] = (bytes){*data, bsk_operand_bytes(pointer->operand)};
    if (!(pointer->traits & READ)) continue;
    set.inputs[i] = draw_period(context, &it, pointer);
    fill(&set, set.memory[i], set.inputs[i]);
  }
  return set;
}

void stage_free(stage *set) {
  for (int i = 0; i < set->it.pointers.count; i++) {
    bsk_free(set->context, set->memory[i].data);
    free(set->inputs[i].data);
  }
  bsk_free(set->context, set->workspace.data);
}

void stage_fit(stage *set, const bsk_plan *plan) {
  const size_t count = bsk_plan_workspace_bytes(plan);
  void *data = NULL;
  bsk_free(set->context, set->workspace.data);
  assert_ok(bsk_alloc(set->context, count, &data));
  set->workspace = (bytes){data, count};
  if (set->it.workspace) {
    FIELD(void *, &set->it, set->it.workspace) = data;
    FIELD(size_t, &set->it, set->it.workspace_bytes) = set->workspace.count;
  }
}

void stage_reset(const stage *set, uint8_t value) {
  uint8_t page[4096];
  const bytes constant = {memset(page, value, sizeof page), sizeof page};
  for (int i = 0; i < set->it.pointers.count; i++)
    if (set->it.pointers.of[i].traits & WRITTEN)
      fill(set, set->memory[i], set->inputs[i].data ? set->inputs[i] : constant);
  fill(set, set->workspace, constant);
}

void stage_run(const stage *set, const bsk_plan *plan) {
  if (set->it.run(plan, &set->it.args, NULL) != BSK_OK || bsk_wait(set->context, NULL) != BSK_OK)
    fail_test("%s on %s: %s", set->it.name, bsk_plan_variant(plan), bsk_error_message());
}

// Looks at the last period, and at up to 200 others that are spread evenly.
static bool repeats(const stage *set, bytes memory, bytes period) {
  const int64_t periods = memory.count / period.count;
  bool equal = memory.count % period.count == 0;
  for (int64_t i = periods - 1; equal && i >= 0; i -= 1 + periods / 200) {
    const bytes part = download(set->context, memory.data + i * period.count, period.count);
    equal = memcmp(part.data, period.data, period.count) == 0;
    free(part.data);
  }
  return equal;
}

void expect_same_results(const stage *set, const stage *other, const bsk_plan *plan) {
  for (int i = 0; i < set->it.pointers.count; i++) {
    if (!(set->it.pointers.of[i].traits & WRITTEN)) continue;
    const bytes expected = download(other->context, other->memory[i].data, other->memory[i].count);
    const bool equal = repeats(set, set->memory[i], expected);
    free(expected.data);
    if (!equal)
      fail_test("%s on %s: %s differs", set->it.name, bsk_plan_variant(plan),
                set->it.pointers.of[i].name);
  }
}

static bool is_poison(const stage *set, bytes memory) {
  const bytes copy = download(set->context, memory.data, memory.count);
  size_t i = 0;
  while (i < copy.count && copy.data[i] == POISON) i++;
  free(copy.data);
  return i == copy.count;
}

void expect_nothing_written(const stage *set) {
  assert_true(is_poison(set, set->workspace));
  for (int i = 0; i < set->it.pointers.count; i++)
    if (set->inputs[i].data ? !repeats(set, set->memory[i], set->inputs[i])
                            : !is_poison(set, set->memory[i]))
      fail_test("%s wrote to %s", set->it.name, set->it.pointers.of[i].name);
}
