// Every operation on more than 2^31 elements. The CPU path would take hours, so it gets short
// batches.
#include "hardening/stage.h"

// Of 2^15 elements each.
static int64_t matrices_for(const target *on) { return on_gpu(on) ? 65538 : 2 * PERIOD; }

static void skip_on_a_small_gpu(const target *on) {
  void *memory = NULL;
  if (on_gpu(on) && bsk_alloc(on->context, UINT64_C(64) << 30, &memory) != BSK_OK) skip();
  bsk_free(on->context, memory);
}

static void long_batches_repeat_short_ones(void **state) {
  const target *on = *state;
  skip_on_a_small_gpu(on);
  scale large_scale = usual_scale;
  large_scale.batch = matrices_for(on);
  for (int index = 0; index < call_count(); index++) {
    stage small = stage_new(on->context, call_new(index, usual_scale));
    stage large = stage_new(on->context, call_new(index, large_scale));
    bsk_plan *plan, *small_plan;
    for (int next = 0; plan_next_variant(on->context, &large.it, &next, &plan);) {
      if (small.it.variant)
        FIELD(const char *, &small.it, small.it.variant) = bsk_plan_variant(plan);
      assert_ok(small.it.plan(on->context, &small.it.params, &small_plan));
      stage_fit(&small, small_plan);
      stage_fit(&large, plan);
      stage_reset(&small, 0);
      stage_reset(&large, POISON);
      stage_run(&small, small_plan);
      stage_run(&large, plan);
      expect_same_results(&large, &small, plan);
      bsk_plan_destroy(small_plan);
      bsk_plan_destroy(plan);
      if (!on_gpu(on)) break;
    }
    call_free(&small.it), stage_free(&small);
    call_free(&large.it), stage_free(&large);
  }
}

// The other results sum a batch up, so these tests put something into the very last element.
typedef struct haystack {
  bsk_operand operand;
  void *values;
  int64_t elements;
} haystack;

static haystack haystack_new(const target *on, bsk_type type, uint8_t hay, const void *needle,
                             size_t needle_bytes) {
  haystack stack = {.operand = bsk_dense(256 * matrices_for(on), 128, type)};
  const size_t size = bsk_operand_bytes(stack.operand);
  stack.elements = size / bsk_type_size(type);
  assert_ok(bsk_alloc(on->context, size, &stack.values));
  repeat_bytes(on->context, stack.values, size, &hay, 1);
  assert_ok(bsk_copy(on->context, (char *)stack.values + size - needle_bytes, needle, needle_bytes,
                     NULL));
  return stack;
}

static void expect_last_block_alone(bsk_layout *layout) {
  assert_int_equal(bsk_layout_blocks(layout), 1);
  assert_int_equal(bsk_layout_find(layout, 0, bsk_layout_block_rows(layout) - 1, 1), 0);
  bsk_layout_destroy(layout);
}

static void the_last_value_is_surveyed(void **state) {
  const target *on = *state;
  const haystack stack = haystack_new(on, BSK_U8, 0, "x", 1);
  bsk_layout *layout;
  assert_ok(bsk_layout_from_values(
      on->context, BSK_SURVEY(.operand = stack.operand, .values = stack.values, .block = 64), NULL,
      &layout));
  expect_last_block_alone(layout);
  bsk_free(on->context, stack.values);
}

static void the_last_index_is_followed(void **state) {
  const target *on = *state;
  const haystack stack = haystack_new(on, BSK_I32, 0xff, &(int32_t){100}, sizeof(int32_t));
  bsk_layout *layout;
  assert_ok(bsk_layout_from_indices(on->context, bsk_grid(stack.operand.rows, 128, 64),
                                    BSK_INDICES(.index = stack.operand, .values = stack.values),
                                    NULL, &layout));
  expect_last_block_alone(layout);
  bsk_free(on->context, stack.values);
}

static void the_last_group_is_checked(void **state) {
  const target *on = *state;
  const haystack stack = haystack_new(on, BSK_I8, 0, "xyz", 3);
  tensor offender = tensor_new(on->context, bsk_dense(1, 1, BSK_I64));
  bsk_plan *plan;
  assert_ok(bsk_prune_check_plan(on->context, BSK_PRUNE_CHECK(.in = stack.operand), &plan));
  assert_ok(bsk_prune_check(
      plan, BSK_PRUNE_CHECK_ARGS(.in = stack.values, .offender = offender.data), NULL));
  tensor_download(&offender);
  assert_int_equal((int64_t)offender.values[0], stack.elements - 4);
  bsk_plan_destroy(plan);
  tensor_free(&offender);
  bsk_free(on->context, stack.values);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(long_batches_repeat_short_ones),
      cmocka_unit_test(the_last_value_is_surveyed),
      cmocka_unit_test(the_last_index_is_followed),
      cmocka_unit_test(the_last_group_is_checked),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
