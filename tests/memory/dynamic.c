// Each operation on a topology gives the bits of a static plan, and leaves the spare room alone.
#include <stdlib.h>
#include <string.h>

#include "memory/variety.h"
#include "topology/twin.h"

typedef struct stage {
  bsk_context *context;
  trial test;
  pair pairs[4];
  twin twins[2];
  const bsk_layout *originals[2];
  int pair_count, twin_count;
  bsk_plan *plans[2]; // static, and dynamic
  buffer workspaces[2];
} stage;

static twin *add_twin(stage *set, const bsk_layout *layout) {
  if (set->twin_count >= (int)COUNT_OF(set->twins)) fail_test("too many layouts");
  set->originals[set->twin_count] = layout;
  return &set->twins[set->twin_count++];
}

// In every other case the topology follows a full one, whose entries it leaves stale.
static const twin *twin_of(stage *set, const bsk_layout *layout) {
  for (int i = 0; i < set->twin_count; i++)
    if (set->originals[i] == layout) return &set->twins[i];
  twin *made = add_twin(set, layout);
  *made = pick(&set->test, 2) ? twin_new(set->context, layout, pick(&set->test, 3))
                              : twin_after_full(set->context, layout);
  return made;
}

static pair *add_pair(stage *set, tensor fixed) {
  const bsk_layout *layout = fixed.operand.layout;
  set->pairs[set->pair_count] = pair_new(fixed, layout ? twin_of(set, layout) : NULL);
  return &set->pairs[set->pair_count++];
}

static pair *add_input(stage *set, bsk_operand operand) {
  return add_pair(set, random_tensor(set->context, &set->test, operand));
}
static pair *add_output(stage *set, bsk_operand operand) {
  return add_pair(set, tensor_new(set->context, operand));
}
static pair *add_integers(stage *set, bsk_operand operand, int lowest, int highest) {
  tensor fixed = tensor_new(set->context, operand);
  tensor_fill_integers(&fixed, &set->test.random, lowest, highest);
  return add_pair(set, fixed);
}

static buffer workspace_of(stage *set, int side) {
  return set->workspaces[side] =
             buffer_new(set->context, bsk_plan_workspace_bytes(set->plans[side]), 16);
}

static void run_cases(void **state, void (*run_both_sides)(stage *set)) {
  for (int seed = 0; seed < random_case_count(66); seed++) {
    stage set = {.context = ((target *)*state)->context, .test = trial_new(seed)};
    run_both_sides(&set);
    assert_string_equal(bsk_plan_variant(set.plans[0]), bsk_plan_variant(set.plans[1]));
    note_variant(set.plans[1]);
    for (int i = 0; i < set.pair_count; i++)
      pair_verify_and_free(&set.pairs[i], seed, set.plans[1]);
    for (int side = 0; side < 2; side++) {
      if (set.workspaces[side].context) buffer_free(&set.workspaces[side]);
      bsk_plan_destroy(set.plans[side]);
    }
    for (int i = 0; i < set.twin_count; i++) twin_free(&set.twins[i]);
    trial_free(&set.test);
  }
}

static bsk_operand any_blocks(stage *set, shape seen, bsk_type type) {
  return any_sparse(&set->test, seen, set->test.block, type);
}

// Now and then with rows long enough for several warps.
static shape any_rows(trial *test) {
  shape seen = any_shape(test);
  if (test->plain && test->block <= 32 && pick(test, 4) == 0) seen.rows = 20, seen.cols *= 12;
  return seen;
}

// ---- The operations ----

static void run_softmax(stage *set) {
  trial *test = &set->test;
  const bsk_operand operand = any_blocks(set, any_rows(test), any_wide_float(test));
  const pair *x = add_input(set, operand), *dy = add_input(set, operand);
  const pair *y = add_output(set, operand), *dx = add_output(set, operand);
  const bsk_softmax_mask mask = pick(test, 2);
  for (int side = 0; side < 2; side++) {
    const bsk_operand all = operand_of(x, side);
    assert_ok(bsk_softmax_plan(set->context, BSK_SOFTMAX(.x = all, .y = all, .mask = mask),
                               &set->plans[side]));
    assert_ok(bsk_softmax(set->plans[side],
                          BSK_SOFTMAX_ARGS(.x = data_of(x, side), .y = data_of(y, side),
                                           .topology = topology_of(x, side)),
                          NULL));
    assert_ok(bsk_softmax_backward(
        set->plans[side],
        BSK_SOFTMAX_BACKWARD_ARGS(.y = data_of(y, side), .dy = data_of(dy, side),
                                  .dx = data_of(dx, side), .topology = topology_of(x, side)),
        NULL));
  }
}

static void run_reduction(stage *set) {
  trial *test = &set->test;
  shape seen = any_rows(test);
  bsk_operand operand = any_blocks(set, seen, any_wide_float(test));
  if (pick(test, 2)) operand = bsk_transposed(operand), seen.rows = seen.cols;
  seen.cols = 1;
  const pair *in = add_input(set, operand), *out = add_output(set, any_dense(test, seen, BSK_F32));
  const bsk_reduction reduction = pick(test, 3) ? BSK_REDUCTION_SUM : BSK_REDUCTION_MAX;
  for (int side = 0; side < 2; side++) {
    assert_ok(bsk_reduce_plan(
        set->context,
        BSK_REDUCE(.in = operand_of(in, side), .out = out->operand, .reduction = reduction),
        &set->plans[side]));
    const buffer workspace = workspace_of(set, side);
    assert_ok(
        bsk_reduce(set->plans[side],
                   BSK_REDUCE_ARGS(.in = data_of(in, side), .out = data_of(out, side),
                                   .workspace = workspace.data, .workspace_bytes = workspace.bytes,
                                   .topology = topology_of(in, side)),
                   NULL));
  }
}

static void run_elementwise(stage *set) {
  trial *test = &set->test;
  shape seen = any_shape(test);
  const bsk_operand operand = any_blocks(set, seen, any_wide_float(test));
  if (pick(test, 2)) seen.cols = 1;
  const pair *a = add_input(set, operand), *b = add_input(set, any_dense(test, seen, BSK_F32));
  const pair *out = add_output(set, operand);
  for (int side = 0; side < 2; side++) {
    assert_ok(bsk_elementwise_plan(
        set->context,
        BSK_ELEMENTWISE(.a = operand_of(a, side), .b = b->operand, .out = operand_of(out, side)),
        &set->plans[side]));
    assert_ok(bsk_elementwise(set->plans[side],
                              BSK_ELEMENTWISE_ARGS(.a = data_of(a, side), .b = data_of(b, side),
                                                   .out = data_of(out, side),
                                                   .topology = topology_of(out, side)),
                              NULL));
  }
}

static void run_move(stage *set) {
  trial *test = &set->test;
  shape seen = any_shape(test);
  const bsk_mapping mapping = pick(test, 4) ? BSK_MAP_DIRECT : BSK_MAP_INTERLEAVE;
  const bool converts = pick(test, 3) == 0;
  const bsk_type type = converts ? any_wide_float(test) : any_type(test);
  const pair *in = add_input(set, any_operand(test, seen, type));
  if (mapping) seen.cols *= 2;
  if (pick(test, 2)) test->block = 16 << pick(test, 3);
  const pair *out = add_output(set, any_operand(test, seen, converts ? BSK_BF16 : type));
  for (int side = 0; side < 2; side++) {
    assert_ok(bsk_move_plan(
        set->context,
        BSK_MOVE(.in = operand_of(in, side), .out = operand_of(out, side), .mapping = mapping),
        &set->plans[side]));
    assert_ok(bsk_move(set->plans[side],
                       BSK_MOVE_ARGS(.in = data_of(in, side), .out = data_of(out, side), .fill = 3,
                                     .in_topology = topology_of(in, side),
                                     .out_topology = topology_of(out, side)),
                       NULL));
  }
}

// The values are small integers, whose sums do not depend on the order of the atomics.
static void run_indexing(stage *set) {
  trial *test = &set->test;
  const shape seen = any_shape(test);
  const bsk_type type = any_wide_float(test);
  const bsk_axis axis = pick(test, 3) ? BSK_AXIS_COL : BSK_AXIS_ROW;
  const bsk_operand listed = any_blocks(set, seen, type), addressed = any_operand(test, seen, type);
  const bool gathers = pick(test, 2);
  const pair *in = add_integers(set, gathers ? addressed : listed, -4, 4);
  const pair *index = add_integers(set, stored_like(test, listed, BSK_I32), -1, (int)seen.cols);
  const pair *out = add_integers(set, gathers ? listed : addressed, -4, 4);
  const bsk_reduction reduction = 1 + pick(test, 2);
  const bsk_scatter_start start = pick(test, 2);
  for (int side = 0; side < 2; side++) {
#define OPERANDS                                                                                   \
  .in = operand_of(in, side), .index = operand_of(index, side), .out = operand_of(out, side),      \
  .axis = axis
#define POINTERS                                                                                   \
  .in = data_of(in, side), .index = data_of(index, side), .out = data_of(out, side),               \
  .in_topology = topology_of(in, side), .out_topology = topology_of(out, side)
    if (gathers) {
      assert_ok(bsk_gather_plan(set->context, BSK_GATHER(OPERANDS), &set->plans[side]));
      assert_ok(bsk_gather(set->plans[side], BSK_GATHER_ARGS(POINTERS), NULL));
      continue;
    }
    assert_ok(bsk_scatter_plan(set->context,
                               BSK_SCATTER(OPERANDS, .reduction = reduction, .start = start),
                               &set->plans[side]));
    const buffer workspace = workspace_of(set, side);
    assert_ok(bsk_scatter(
        set->plans[side],
        BSK_SCATTER_ARGS(POINTERS, .workspace = workspace.data, .workspace_bytes = workspace.bytes),
        NULL));
  }
}

// The output's topology is the input's transposed. Moving back follows its columns.
static void run_transposition(stage *set) {
  trial *test = &set->test;
  test->plain = true;
  const bsk_operand operand = any_blocks(set, any_shape(test), BSK_I16);
  const pair *in = add_input(set, operand), *back = add_output(set, operand);
  bsk_layout *mirrored;
  assert_ok(bsk_layout_transpose(operand.layout, &mirrored));
  twin *turned = add_twin(set, keep_layout(test, mirrored));
  assert_ok(bsk_layout_dynamic(bsk_layout_grid(mirrored), BSK_CAPACITY(.row_blocks = 0),
                               &turned->layout));
  turned->topology = buffer_new(set->context, bsk_topology_bytes(turned->layout), 16);
  bsk_plan *plan;
  assert_ok(bsk_transpose_topology_plan(set->context, in->operand.layout, turned->layout, &plan));
  assert_ok(bsk_transpose_topology(plan, in->topology, turned->topology.data, NULL));
  const pair *out =
      add_output(set, bsk_batched(bsk_sparse(mirrored, BSK_I16), operand.batch, operand.heads));
  const pair *const steps[] = {in, out, back};
  for (int i = 0; i < 4; i++) {
    const int side = i % 2;
    const pair *from = steps[i / 2], *to = steps[i / 2 + 1];
    assert_ok(bsk_wait(set->context, NULL));
    bsk_plan_destroy(set->plans[side]);
    assert_ok(bsk_move_plan(
        set->context,
        BSK_MOVE(.in = bsk_transposed(operand_of(from, side)), .out = operand_of(to, side)),
        &set->plans[side]));
    assert_ok(bsk_move(set->plans[side],
                       BSK_MOVE_ARGS(.in = data_of(from, side), .out = data_of(to, side),
                                     .in_topology = topology_of(from, side),
                                     .out_topology = topology_of(to, side)),
                       NULL));
  }
  bsk_plan_destroy(plan);
}

static void softmax(void **state) {
  run_cases(state, run_softmax);
  EXPECT_VARIANTS(*state, "sm80-rows", "generic");
}

static void reductions(void **state) {
  run_cases(state, run_reduction);
  EXPECT_VARIANTS(*state, "sm80-rows");
}

static void elementwise(void **state) {
  run_cases(state, run_elementwise);
  EXPECT_VARIANTS(*state, "sm80-runs");
}

static void moves(void **state) {
  run_cases(state, run_move);
  EXPECT_VARIANTS(*state, "sm80-copy", "sm80-convert", "generic");
}

static void gather_and_scatter(void **state) {
  run_cases(state, run_indexing);
  EXPECT_VARIANTS(*state, "sm80-staged", "generic");
}

static void transposed_topologies(void **state) {
  run_cases(state, run_transposition);
  EXPECT_VARIANTS(*state, "sm80-copy");
}

static void bad_input_is_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *wide, *narrow, *rows_only, *moved;
  assert_ok(bsk_layout_dynamic(bsk_grid(32, 64, 16), BSK_CAPACITY(.row_blocks = 2), &wide));
  assert_ok(bsk_layout_dynamic(bsk_grid(64, 32, 16), BSK_CAPACITY(.row_blocks = 1), &narrow));
  assert_ok(bsk_layout_dynamic(bsk_grid(32, 64, 16), BSK_CAPACITY(.traversal = BSK_ROWS_ONLY),
                               &rows_only));
  const bsk_operand x = bsk_sparse(wide, BSK_F16), dense = bsk_dense(32, 64, BSK_F16);
  bsk_plan *plan = NULL;
  assert_refused(bsk_transpose_topology_plan(context, wide, wide, &plan), BSK_ERROR_INVALID,
                 "64 x 32");
  assert_refused(bsk_transpose_topology_plan(context, wide, narrow, &plan), BSK_ERROR_INVALID,
                 "may have 2 and 4");
  assert_refused(bsk_transpose_topology_plan(context, wide, NULL, &plan), BSK_ERROR_INVALID,
                 "out is NULL");
  assert_true(bsk_transpose_topology_plan(context, rows_only, narrow, &plan) != BSK_OK);
  assert_non_null(strstr(bsk_error_message(), "BSK_ROWS_ONLY"));
  assert_refused(
      bsk_softmax_plan(context, BSK_SOFTMAX(.x = x, .y = bsk_sparse(rows_only, BSK_F16)), &plan),
      BSK_ERROR_INVALID, "same layout");
  assert_refused(bsk_clear_padding_plan(context, x, &plan), BSK_ERROR_UNSUPPORTED, "dynamic");
  assert_refused(bsk_layout_moved(wide, BSK_MAP_DIRECT, bsk_grid(32, 64, 32), &moved),
                 BSK_ERROR_UNSUPPORTED, "dynamic");
  assert_null(plan);

  assert_ok(bsk_move_plan(context, BSK_MOVE(.in = dense, .out = x), &plan));
  buffer memory = buffer_new(context, 4 * bsk_operand_bytes(dense), 16);
  char *in = memory.data, *out = in + memory.bytes / 4, *topology = in + memory.bytes / 2;
#define RUN_REFUSED(words, ...)                                                                    \
  assert_refused(bsk_move(plan, BSK_MOVE_ARGS(.in = in, .out = out, __VA_ARGS__), NULL),           \
                 BSK_ERROR_INVALID, words)
  RUN_REFUSED("out_topology is NULL", .fill = 0);
  RUN_REFUSED("in_topology is given", .in_topology = topology, .out_topology = topology);
  RUN_REFUSED("alignment of 16", .out_topology = topology + 4);
  RUN_REFUSED("out overlaps out_topology", .out_topology = out);
  buffer_free(&memory);
  bsk_plan_destroy(plan);
  bsk_layout *all[] = {wide, narrow, rows_only};
  for (size_t i = 0; i < COUNT_OF(all); i++) bsk_layout_destroy(all[i]);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(softmax),
      cmocka_unit_test(reductions),
      cmocka_unit_test(elementwise),
      cmocka_unit_test(moves),
      cmocka_unit_test(gather_and_scatter),
      cmocka_unit_test(transposed_topologies),
      cmocka_unit_test(bad_input_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
