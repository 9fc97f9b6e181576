// What a grouped product refuses, beyond the rules for every operation, and which kernel it gets.
#include "support/devices.h"
#include "support/tensor.h"

static bsk_matmul_params layer(bsk_type type) {
  return *BSK_MATMUL(.a = bsk_dense(40, 128, type),
                     .b = bsk_transposed(bsk_batched(bsk_dense(256, 128, type), 4, 1)),
                     .out = bsk_dense(40, 256, BSK_F32), .ragged = BSK_RAGGED_M);
}

#define REFUSES(status, words, change)                                                             \
  do {                                                                                             \
    bsk_matmul_params it = good;                                                                   \
    change;                                                                                        \
    assert_refused(bsk_matmul_check(context, &it, NULL), BSK_ERROR_##status, words);               \
  } while (0)

static void plans_name_the_broken_rule(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_matmul_params good = layer(BSK_F8_E4M3);
  char text[BSK_TUNING_BYTES];
  assert_ok(bsk_matmul_check(context, &good, NULL));
  assert_refused(bsk_matmul_tune(context, &good, text), BSK_ERROR_UNSUPPORTED, "grouped");
  REFUSES(INVALID, "k x 2 n", it.activation = BSK_ACTIVATION_SWIGLU);
  REFUSES(INVALID, "m x 2 n", it.activation = BSK_ACTIVATION_GEGLU_GRADIENT);
  REFUSES(INVALID, "m x k", it.a.rows = 41);
  REFUSES(UNSUPPORTED, "a must be as stored",
          it.a = bsk_transposed(bsk_dense(128, 40, BSK_F8_E4M3)));
  REFUSES(UNSUPPORTED, "out has batch 4", it.out = bsk_batched(it.out, 4, 1));
  REFUSES(UNSUPPORTED, "needs a ragged k", it.gathered = BSK_GATHERED_B);
  REFUSES(UNSUPPORTED, "for each token", it.bias = BSK_PER_ROW);
  REFUSES(UNSUPPORTED, "128 for the weights", it.a_scale = BSK_PER_1X128);
  REFUSES(UNSUPPORTED, "tuning", it.tuning = "bsk-matmul/1");
  REFUSES(UNSUPPORTED, "it is grouped", it.variant = "sm80-64x64");
  REFUSES(UNSUPPORTED, "i8", it = layer(BSK_I8));
  good = layer(BSK_BF16);
  REFUSES(UNSUPPORTED, "are for fp8", it.b_scale = BSK_PER_128X128);
  good = *BSK_MATMUL(.a = bsk_transposed(good.a), .b = good.a, .ragged = BSK_RAGGED_K,
                     .out = bsk_batched(bsk_dense(128, 128, BSK_F32), 4, 1));
  assert_ok(bsk_matmul_check(context, &good, NULL));
  REFUSES(UNSUPPORTED, "k is ragged", it.activation = BSK_ACTIVATION_RELU);
  REFUSES(UNSUPPORTED, "a must be transposed", it.a = bsk_dense(128, 40, BSK_BF16));
}

// The pointers are never followed.
static void runs_name_the_broken_rule(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_matmul_params params = layer(BSK_BF16);
  params.activation = BSK_ACTIVATION_SWIGLU, params.out = bsk_dense(40, 128, BSK_BF16);
  const int64_t fewer = 8;
  bsk_plan *plan;
  assert_ok(bsk_matmul_plan(context, &params, &plan));
  assert_refused(bsk_matmul(plan, BSK_MATMUL_ARGS(.n = &fewer), NULL), BSK_ERROR_INVALID,
                 "fixes it at 128");
  assert_refused(bsk_matmul(plan, BSK_MATMUL_ARGS(.source_rows = &fewer), NULL), BSK_ERROR_INVALID,
                 "gathers nothing");
  assert_refused(bsk_matmul(plan, BSK_MATMUL_ARGS(.beta = 1), NULL), BSK_ERROR_UNSUPPORTED,
                 "beta is 1");
  bsk_plan_destroy(plan);
}

static void expect_variant(bsk_context *context, bsk_matmul_params params, const char *expected) {
  const char *variant;
  assert_ok(bsk_matmul_check(context, &params, &variant));
  assert_string_equal(variant, expected);
}

static void usual_layers_get_tensor_cores(void **state) {
  (void)state;
  bsk_context *context;
  bsk_layout *layout;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU), &context));
  assert_ok(bsk_layout_full(bsk_grid(256, 128, 32), &layout));
  bsk_matmul_params sparse = layer(BSK_F16), two_four = layer(BSK_BF16);
  sparse.b = bsk_transposed(bsk_batched(bsk_sparse(layout, BSK_F16), 4, 1));
  two_four.b = compressed(two_four.b);
  context->facts = h100;
  expect_variant(context, layer(BSK_F8_E4M3), "sm90-grouped");
  expect_variant(context, two_four, "sm90-grouped");
  expect_variant(context, sparse, "sm80-grouped");
  context->facts = rtx4090;
  expect_variant(context, layer(BSK_F8_E4M3), "sm80-grouped");
  bsk_layout_destroy(layout);
  bsk_context_destroy(context);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(plans_name_the_broken_rule),
                                     cmocka_unit_test(runs_name_the_broken_rule),
                                     cmocka_unit_test(usual_layers_get_tensor_cores)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
