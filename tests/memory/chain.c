// One chain of the memory-bound operations, at sizes too large for a host copy.
#include <stdlib.h>

#include "support/harness.h"

enum { FILL, FILL_INDEX, SOFTMAX, TRANSPOSE, DOUBLE, GATHER, SCATTER, SUM, STEPS };

typedef struct chain {
  bsk_context *context;
  bsk_plan *plans[STEPS];
  void *a, *b, *index, *sums, *workspace;
  int64_t rows;
} chain;

// `layout` has one block in each block row, in the first column.
static chain chain_new(bsk_context *context, const bsk_layout *layout, int64_t batch) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  bsk_layout *nothing, *mirrored;
  assert_ok(bsk_layout_random(grid, 0, 0, &nothing));
  assert_ok(bsk_layout_transpose(layout, &mirrored));
  const bsk_operand x = bsk_batched(bsk_sparse(layout, BSK_F16), batch, 1);
  const bsk_operand turned = bsk_transposed(bsk_batched(bsk_sparse(mirrored, BSK_F16), batch, 1));
  const bsk_operand index = bsk_sparse(layout, BSK_I32);
  const bsk_operand sums = bsk_batched(bsk_dense(grid.rows, 1, BSK_F32), batch, 1);

  chain it = {.context = context, .rows = batch * grid.rows};
  bsk_plan **plans = it.plans;
  assert_ok(
      bsk_move_plan(context, BSK_MOVE(.in = bsk_sparse(nothing, BSK_F16), .out = x), &plans[FILL]));
  assert_ok(bsk_move_plan(context, BSK_MOVE(.in = bsk_sparse(nothing, BSK_I32), .out = index),
                          &plans[FILL_INDEX]));
  assert_ok(bsk_softmax_plan(context, BSK_SOFTMAX(.x = x, .y = x), &plans[SOFTMAX]));
  assert_ok(bsk_move_plan(context, BSK_MOVE(.in = turned, .out = x), &plans[TRANSPOSE]));
  assert_ok(
      bsk_elementwise_plan(context, BSK_ELEMENTWISE(.a = x, .b = x, .out = x), &plans[DOUBLE]));
  assert_ok(
      bsk_gather_plan(context, BSK_GATHER(.in = x, .index = index, .out = x), &plans[GATHER]));
  assert_ok(
      bsk_scatter_plan(context,
                       BSK_SCATTER(.in = x, .index = index, .out = x,
                                   .reduction = BSK_REDUCTION_SUM, .start = BSK_SCATTER_FROM_OUT),
                       &plans[SCATTER]));
  assert_ok(bsk_reduce_plan(
      context, BSK_REDUCE(.in = x, .out = sums, .reduction = BSK_REDUCTION_SUM), &plans[SUM]));
  assert_ok(bsk_alloc(context, bsk_operand_bytes(x), &it.a));
  assert_ok(bsk_alloc(context, bsk_operand_bytes(x), &it.b));
  assert_ok(bsk_alloc(context, bsk_operand_bytes(index), &it.index));
  assert_ok(bsk_alloc(context, bsk_operand_bytes(sums), &it.sums));
  assert_ok(bsk_alloc(context, bsk_plan_workspace_bytes(plans[SCATTER]), &it.workspace));
  bsk_layout_destroy(nothing);
  bsk_layout_destroy(mirrored);
  return it;
}

// Each row's sum is 1 after softmax, 2 once doubled, and 4 once its gathered copy is added to it.
static void run_chain(const chain *it) {
  bsk_plan *const *plans = it->plans;
  assert_ok(bsk_move(plans[FILL], BSK_MOVE_ARGS(.out = it->a, .fill = 5), NULL));
  assert_ok(bsk_move(plans[FILL_INDEX], BSK_MOVE_ARGS(.out = it->index, .fill = 3), NULL));
  assert_ok(bsk_softmax(plans[SOFTMAX], BSK_SOFTMAX_ARGS(.x = it->a, .y = it->a), NULL));
  assert_ok(bsk_move(plans[TRANSPOSE], BSK_MOVE_ARGS(.in = it->a, .out = it->b), NULL));
  assert_ok(bsk_elementwise(plans[DOUBLE],
                            BSK_ELEMENTWISE_ARGS(.a = it->b, .b = it->b, .out = it->b), NULL));
  assert_ok(bsk_gather(plans[GATHER],
                       BSK_GATHER_ARGS(.in = it->b, .index = it->index, .out = it->a), NULL));
  assert_ok(bsk_scatter(
      plans[SCATTER],
      BSK_SCATTER_ARGS(.in = it->a, .index = it->index, .out = it->b, .workspace = it->workspace,
                       .workspace_bytes = bsk_plan_workspace_bytes(plans[SCATTER])),
      NULL));
  assert_ok(bsk_reduce(plans[SUM], BSK_REDUCE_ARGS(.in = it->b, .out = it->sums), NULL));
}

static void check_and_free(chain *it) {
  float *sums = zeroed(it->rows, sizeof *sums);
  assert_ok(bsk_copy(it->context, sums, it->sums, it->rows * sizeof *sums, NULL));
  for (int64_t i = 0; i < it->rows; i++)
    if (sums[i] != 4) fail_test("row %ld sums to %g, not 4", i, sums[i]);
  free(sums);
  for (int i = 0; i < STEPS; i++) bsk_plan_destroy(it->plans[i]);
  void *memory[] = {it->a, it->b, it->index, it->sums, it->workspace};
  for (size_t i = 0; i < COUNT_OF(memory); i++) bsk_free(it->context, memory[i]);
}

static chain chain_of(const target *on, int64_t blocks, int32_t block, int64_t batch) {
  bsk_layout *layout;
  assert_ok(bsk_layout_full(bsk_grid(blocks * block, block, block), &layout));
  const chain it = chain_new(on->context, layout, batch);
  bsk_layout_destroy(layout);
  return it;
}

// The CPU path would take minutes over billions of elements.
static void offsets_past_2_to_the_31(void **state) {
  if (!on_gpu(*state)) skip();
  chain it = chain_of(*state, 131073, 128, 1);
  run_chain(&it);
  check_and_free(&it);
}

static void a_batch_beyond_the_grid_limit(void **state) {
  chain it = chain_of(*state, 1, 16, on_gpu(*state) ? 65537 : 257);
  run_chain(&it);
  check_and_free(&it);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(offsets_past_2_to_the_31),
      cmocka_unit_test(a_batch_beyond_the_grid_limit),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
