#include "hardening/stage.h"

#include <stdlib.h>
#include <string.h>

#include "topology/twin.h"

static bytes download(bsk_context *context, const void *from, size_t count) {
  const bytes copy = {zeroed(count, 1), count};
  assert_ok(bsk_copy(context, copy.data, from, count, NULL));
  return copy;
}

static bytes build_topology(bsk_context *context, const call *it) {
  twin built = {it->dynamic, buffer_new(context, bsk_topology_bytes(it->dynamic), 16)};
  twin_set(&built, it->layouts[0]);
  const bytes copy = download(context, built.topology.data, built.topology.bytes);
  buffer_free(&built.topology);
  return copy;
}

static bytes sequence_offsets(const call *it) {
  int32_t *offsets = zeroed(it->size.batch + 1, sizeof *offsets);
  for (int64_t i = 0; i <= it->size.batch; i++)
    offsets[i] = i * it->size.rows - (i < it->size.batch ? i % PERIOD * 37 : 0);
  return (bytes){(uint8_t *)offsets, (it->size.batch + 1) * sizeof *offsets};
}

static bytes count_up(size_t size) {
  int32_t *numbers = zeroed(size, 1);
  for (size_t i = 0; i < size / sizeof *numbers; i++) numbers[i] = (int32_t)i;
  return (bytes){(uint8_t *)numbers, size};
}

// Indices and lengths stay inside the layout. A mask hides half.
static bytes draw_period(bsk_context *context, const call *it, const field *pointer) {
  if (pointer->traits & TOPOLOGY) return build_topology(context, it);
  if (pointer->traits & SEQUENCES) return sequence_offsets(it);
  if (pointer->traits & COUNTS_UP) return count_up(bsk_operand_bytes(pointer->operand));
  bsk_operand operand = pointer->operand;
  if (operand.layout && operand.layout == it->dynamic) operand.layout = it->layouts[0];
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

static bool repeats_bytes(const stage *set, const stage *other, int pointer) {
  const bytes theirs = other->memory[pointer];
  const bytes expected = download(other->context, theirs.data, theirs.count);
  const bool equal = repeats(set, set->memory[pointer], expected);
  free(expected.data);
  return equal;
}

static bytes mask_of_topology(const stage *set, int pointer) {
  bsk_layout *layout;
  assert_ok(bsk_layout_from_topology(set->context, set->it.dynamic, set->memory[pointer].data, NULL,
                                     &layout));
  const size_t count =
      bsk_layout_grid(layout).batch * bsk_layout_block_rows(layout) * bsk_layout_block_cols(layout);
  const bytes mask = {zeroed(count, 1), count};
  assert_ok(bsk_layout_to_mask(layout, mask.data));
  bsk_layout_destroy(layout);
  return mask;
}

static bool repeats_blocks(const stage *set, const stage *other, int pointer) {
  const bytes actual = mask_of_topology(set, pointer), period = mask_of_topology(other, pointer);
  bool equal = true;
  for (size_t at = 0; at < actual.count; at += period.count)
    equal &= memcmp(actual.data + at, period.data, period.count) == 0;
  free(actual.data);
  free(period.data);
  return equal;
}

void expect_same_results(const stage *set, const stage *other, const bsk_plan *plan) {
  for (int i = 0; i < set->it.pointers.count; i++) {
    const int traits = set->it.pointers.of[i].traits;
    if (!(traits & WRITTEN) || (traits & TOTAL && set->it.size.batch != other->it.size.batch))
      continue;
    const bool equal = (traits & TOPOLOGY ? repeats_blocks : repeats_bytes)(set, other, i);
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
