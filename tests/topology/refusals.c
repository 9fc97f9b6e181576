// What dynamic layouts and the builder of topologies refuse. tests/hardening has the rules that
// they share with other operations.
#include "support/tensor.h"

#define assert_invalid(call, words) assert_refused(call, BSK_ERROR_INVALID, words)
#define assert_unsupported(call, words) assert_refused(call, BSK_ERROR_UNSUPPORTED, words)

// Two patterns of 4 x 6 blocks, with up to 2 in a row.
static bsk_layout *dynamic_layout(bsk_traversal traversal) {
  bsk_layout *layout;
  assert_ok(bsk_layout_dynamic(bsk_grid_batched(bsk_grid(64, 96, 16), 1, 2),
                               BSK_CAPACITY(.row_blocks = 2, .traversal = traversal), &layout));
  return layout;
}

static void sizes_follow_the_capacity(void **state) {
  (void)state;
  bsk_layout *layout = dynamic_layout(BSK_ROWS_AND_COLUMNS), *lean = dynamic_layout(BSK_ROWS_ONLY);
  assert_int_equal(bsk_layout_capacity(layout), 16);
  assert_int_equal(bsk_operand_bytes(bsk_batched(bsk_sparse(layout, BSK_F16), 3, 2)),
                   3 * 16 * 16 * 16 * 2);
  assert_true(bsk_topology_bytes(lean) < bsk_topology_bytes(layout));
  assert_int_equal(bsk_topology_bytes(NULL), 0);
  bsk_layout_destroy(layout);
  bsk_layout_destroy(lean);

  // 2^32 blocks, of which a row holds 4.
  const bsk_block_grid vast = bsk_grid(1 << 20, 1 << 20, 16);
  assert_unsupported(bsk_layout_dynamic(vast, BSK_CAPACITY(.row_blocks = 0), &layout), "2^31");
  assert_invalid(bsk_layout_dynamic(vast, BSK_CAPACITY(.row_blocks = -1), &layout), "row_blocks");
  assert_invalid(bsk_layout_dynamic(vast, NULL, &layout), "capacity is NULL");
  assert_ok(bsk_layout_dynamic(vast, BSK_CAPACITY(.row_blocks = 4), &layout));
  assert_true(bsk_topology_bytes(layout) < 24 * (size_t)bsk_layout_capacity(layout));
  bsk_layout_destroy(layout);
}

static void the_host_cannot_read_a_dynamic_layout(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = dynamic_layout(BSK_ROWS_AND_COLUMNS), *square, *result = NULL;
  assert_ok(bsk_layout_full(bsk_grid(64, 64, 16), &square));
  int32_t words[64];
  assert_int_equal(bsk_layout_blocks(layout), -1);
  assert_true(bsk_layout_density(layout) == -1);
  assert_int_equal(bsk_layout_find(layout, 0, 0, 0), -1);
  assert_unsupported(bsk_layout_to_mask(layout, (uint8_t *)words), "is dynamic");
  assert_unsupported(bsk_layout_to_bsr(layout, BSK_I32, 0, words, words + 16), "is dynamic");
  assert_unsupported(bsk_layout_draw(layout, 0, 8, (char *)words, sizeof words), "is dynamic");
  assert_unsupported(bsk_layout_transpose(layout, &result), "is dynamic");
  assert_unsupported(bsk_layout_union(layout, layout, &result), "a is dynamic");
  assert_unsupported(bsk_layout_intersection(layout, layout, &result), "a is dynamic");
  assert_unsupported(bsk_layout_product(square, layout, &result), "b is dynamic");
  assert_unsupported(bsk_layout_moved(layout, BSK_MAP_DIRECT, bsk_layout_grid(layout), &result),
                     "is dynamic");
  assert_unsupported(bsk_layout_from_values(context,
                                            BSK_SURVEY(.operand = bsk_sparse(layout, BSK_F32),
                                                       .values = words, .block = 16),
                                            NULL, &result),
                     "is dynamic");

  buffer poison = buffer_new(context, bsk_topology_bytes(layout), 16);
  assert_invalid(bsk_layout_from_topology(context, layout, poison.data, NULL, &result),
                 "did not write it");
  assert_invalid(bsk_layout_from_topology(context, layout, NULL, NULL, &result),
                 "topology is NULL");
  assert_invalid(bsk_layout_from_topology(context, square, poison.data, NULL, &result),
                 "bsk_layout_dynamic");
  assert_null(result);
  buffer_free(&poison);
  bsk_layout_destroy(square);
  bsk_layout_destroy(layout);
}

static void sources_must_fit_the_layout(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = dynamic_layout(BSK_ROWS_AND_COLUMNS), *full, *other;
  assert_ok(bsk_layout_full(bsk_grid(64, 96, 16), &full));
  assert_ok(bsk_layout_full(bsk_grid(64, 96, 32), &other));
  const bsk_operand lists = bsk_dense(4, 3, BSK_I32), scores = bsk_dense(4, 6, BSK_F32);
  bsk_plan *plan = NULL;
#define PLAN(...) bsk_topology_plan(context, BSK_TOPOLOGY(.layout = layout, __VA_ARGS__), &plan)
#define LISTS .source = BSK_FROM_COLUMNS, .in = lists
  assert_invalid(PLAN(.in = lists), "source is 0");
  assert_invalid(PLAN(.source = BSK_FROM_MASK, .in = lists), "need 4 x 6");
  assert_unsupported(PLAN(.source = BSK_FROM_MASK, .in = scores), "a mask must be u8");
  assert_unsupported(PLAN(.source = BSK_FROM_COLUMNS, .in = scores), "i32 or i64");
  assert_invalid(PLAN(.source = BSK_FROM_BSR, .in = bsk_dense(1, 9, BSK_I32)), "offsets");
  assert_invalid(PLAN(LISTS, .offsets = lists), "only BSK_FROM_BSR");
  assert_invalid(PLAN(LISTS, .counts = bsk_dense(4, 1, BSK_I32)), "need 1 x 4");
  assert_invalid(PLAN(LISTS, .causality = BSK_CAUSAL), "for scores");
  assert_invalid(PLAN(LISTS, .always = full), "the capacity is 2");
  assert_invalid(PLAN(LISTS, .always = other), "in blocks of 32");
  assert_unsupported(PLAN(LISTS, .always = layout), "always is dynamic");
  assert_invalid(PLAN(.source = BSK_FROM_SHARE_OF_ROW, .in = scores), "share is 0");
  assert_invalid(PLAN(.source = BSK_FROM_TOP_OF_ROW, .in = scores, .count = -1), "count is -1");
  assert_invalid(bsk_topology_plan(context, BSK_TOPOLOGY(.layout = full, LISTS), &plan),
                 "bsk_layout_dynamic");
  assert_null(plan);
  bsk_layout_destroy(layout);
  bsk_layout_destroy(full);
  bsk_layout_destroy(other);
}

static void attention_takes_a_dynamic_layout_alone(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = dynamic_layout(BSK_ROWS_ONLY);
  const bsk_operand q = bsk_batched(bsk_dense(64, 8, BSK_F16), 1, 2);
  const bsk_operand k = bsk_batched(bsk_dense(96, 8, BSK_F16), 1, 2);
  bsk_attention_params params = *BSK_ATTENTION(.layout = layout, .q = q, .k = k, .v = k, .out = q);
  bsk_plan *plan = NULL;
  assert_unsupported(bsk_attention_backward_plan(context, &params, &plan), "BSK_ROWS_ONLY");
  params.bias = bsk_sparse(layout, BSK_F32);
  assert_unsupported(bsk_attention_plan(context, &params, &plan), "bias is dynamic");
  assert_null(plan);
  bsk_layout_destroy(layout);
}

static void a_matmul_says_what_it_lacks(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = dynamic_layout(BSK_ROWS_ONLY), *large_blocks;
  assert_ok(bsk_layout_dynamic(bsk_grid(64, 64, 64), BSK_CAPACITY(.row_blocks = 1), &large_blocks));
  const bsk_operand w = bsk_sparse(layout, BSK_F16), square = bsk_dense(64, 64, BSK_F16);
  const bsk_operand x = bsk_batched(bsk_dense(96, 8, BSK_F16), 1, 2);
  const bsk_operand y = bsk_batched(bsk_dense(64, 8, BSK_F16), 1, 2);
  char text[BSK_TUNING_BYTES];
  assert_unsupported(
      bsk_matmul_check(context, BSK_MATMUL(.a = bsk_transposed(w), .b = y, .out = x), NULL),
      "BSK_ROWS_ONLY");
  assert_unsupported(bsk_matmul_tune(context, BSK_MATMUL(.a = w, .b = x, .out = y), text),
                     "a is dynamic");
  assert_unsupported(bsk_matmul_check(context,
                                      BSK_MATMUL(.a = compressed(bsk_sparse(large_blocks, BSK_F16)),
                                                 .b = square, .out = square),
                                      NULL),
                     "a is dynamic");
  bsk_layout_destroy(layout);
  bsk_layout_destroy(large_blocks);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(sizes_follow_the_capacity),
                                     cmocka_unit_test(the_host_cannot_read_a_dynamic_layout),
                                     cmocka_unit_test(sources_must_fit_the_layout),
                                     cmocka_unit_test(attention_takes_a_dynamic_layout_alone),
                                     cmocka_unit_test(a_matmul_says_what_it_lacks)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
