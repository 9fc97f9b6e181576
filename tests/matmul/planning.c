// What planning and running refuse, how long a plan lives, and tuning.
#include <stdio.h>
#include <string.h>

#include "matmul/trial.h"

static bsk_matmul_params dense_product(bsk_type in, bsk_type out) {
  return *BSK_MATMUL(.a = bsk_dense(32, 64, in), .b = bsk_dense(64, 16, in),
                     .out = bsk_dense(32, 16, out));
}

static void assert_plan_refused(const target *on, bsk_matmul_params params, bsk_status status,
                                const char *words) {
  bsk_plan *plan = NULL;
  assert_refused(bsk_matmul_check(on->context, &params, NULL), status, words);
  assert_refused(bsk_matmul_plan(on->context, &params, &plan), status, words);
  assert_null(plan);
}

static void layout_of_another_shape(void **state) {
  bsk_layout *layout;
  assert_ok(bsk_layout_full(bsk_grid(256, 256, 64), &layout));
  bsk_matmul_params params =
      *BSK_MATMUL(.a = bsk_sparse(layout, BSK_F16), .b = bsk_dense(128, 8, BSK_F16),
                  .out = bsk_dense(128, 8, BSK_F16));
  assert_plan_refused(*state, params, BSK_ERROR_INVALID, "a is 256 x 256, b is 128 x 8");
  params.a.rows = params.a.cols = 128;
  assert_plan_refused(*state, params, BSK_ERROR_INVALID, "128 x 128, but its layout is 256 x 256");
  bsk_layout_destroy(layout);
}

static void impossible_requests_name_their_reason(void **state) {
  assert_plan_refused(*state, dense_product(BSK_F16, BSK_BF16), BSK_ERROR_UNSUPPORTED, "or f32");
  assert_plan_refused(*state, dense_product(BSK_F64, BSK_F64), BSK_ERROR_UNSUPPORTED, "a is f64");
  bsk_matmul_params params = dense_product(BSK_I8, BSK_I32);
  params.bias = BSK_PER_ROW;
  assert_plan_refused(*state, params, BSK_ERROR_UNSUPPORTED, "exact sums");

  const bsk_matmul_params good = dense_product(BSK_F16, BSK_F16);
  params = good, params.precision = BSK_PRECISION_TF32;
  assert_plan_refused(*state, params, BSK_ERROR_INVALID, "needs f32");
  params = good, params.activation = (bsk_activation)99;
  assert_plan_refused(*state, params, BSK_ERROR_INVALID, "activation is 99");
  params = good, params.a_scale = BSK_PER_COL;
  assert_plan_refused(*state, params, BSK_ERROR_INVALID, "a_scale");
  params = good, params.a = bsk_batched(good.a, 3, 1), params.out = bsk_batched(good.out, 2, 1);
  assert_plan_refused(*state, params, BSK_ERROR_INVALID, "a has batch 3");
  params = good, params.variant = "fastest";
  assert_plan_refused(*state, params, BSK_ERROR_INVALID, "\"fastest\"");
  params = good, params.variant = on_gpu(*state) ? "cpu" : "generic";
  assert_plan_refused(*state, params, BSK_ERROR_UNSUPPORTED, "not for this device");
}

static void a_refused_run_writes_nothing(void **state) {
  const target *on = *state;
  bsk_layout *layout;
  assert_ok(bsk_layout_full(bsk_grid(64, 64, 16), &layout));
  const bsk_operand dense = bsk_dense(64, 64, BSK_F16);
  bsk_plan *plan;
  assert_ok(bsk_matmul_plan(on->context,
                            BSK_MATMUL(.a = bsk_sparse(layout, BSK_F16), .b = dense, .out = dense,
                                       .split_k = BSK_SPLIT_K_ONE_KERNEL),
                            &plan));
  bsk_layout_destroy(layout);
  tensor in = tensor_new(on->context, dense), out = tensor_new(on->context, dense);
  tensor_fill(&out, 5);
  buffer scratch = buffer_new(on->context, bsk_plan_workspace_bytes(plan), 16);
  const bsk_matmul_args good =
      *BSK_MATMUL_ARGS(.a = in.data, .b = in.data, .out = out.data, .workspace = scratch.data,
                       .workspace_bytes = scratch.bytes);
  const int64_t fewer = 32, more = 65;

#define ASSERT_RUN_REFUSED(field, value, words)                                                    \
  args = good, args.field = (value);                                                               \
  assert_refused(bsk_matmul(plan, &args, NULL), BSK_ERROR_INVALID, words)
  bsk_matmul_args args;
  ASSERT_RUN_REFUSED(a, NULL, "a is NULL");
  ASSERT_RUN_REFUSED(b, (char *)in.data + 2, "alignment of 16");
  ASSERT_RUN_REFUSED(b, out.data, "out overlaps b");
  ASSERT_RUN_REFUSED(n, &more, "planned 64");
  ASSERT_RUN_REFUSED(m, &fewer, "a layout fixes it");
  ASSERT_RUN_REFUSED(bias, in.data, "the plan has none");
  ASSERT_RUN_REFUSED(relu_limit, 6, "ReLU");
  if (on_gpu(on)) {
    ASSERT_RUN_REFUSED(workspace_bytes, 0, "workspace_bytes is 0");
  }
  assert_refused(bsk_matmul(NULL, &good, NULL), BSK_ERROR_INVALID, "plan is NULL");
  assert_refused(bsk_matmul(plan, NULL, NULL), BSK_ERROR_INVALID, "args is NULL");

  tensor_download(&out);
  for (int64_t i = 0; i < out.count; i++) assert_true(out.values[i] == 5);
  buffer_free(&scratch);
  tensor_free(&in);
  tensor_free(&out);
  bsk_plan_destroy(plan);
}

// The plan also outlives its layout and its context.
static void split_sums_repeat_bit_for_bit(void **state) {
  const target *on = *state;
  rng random = {1};
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = bsk_context_backend(on->context)), &context));
  bsk_layout *layout = layout_by_chance(bsk_grid(64, 4096, 64), &random, 90);
  tensor a = tensor_new(on->context, bsk_sparse(layout, BSK_BF16));
  tensor b = tensor_new(on->context, bsk_dense(4096, 32, BSK_BF16));
  tensor out = tensor_new(on->context, bsk_dense(64, 32, BSK_F32));
  tensor_fill_normal(&a, &random);
  tensor_fill_normal(&b, &random);
  bsk_plan *plan;
  assert_ok(bsk_matmul_plan(context,
                            BSK_MATMUL(.a = a.operand, .b = b.operand, .out = out.operand,
                                       .split_k = BSK_SPLIT_K_ONE_KERNEL, .split_factor = 13),
                            &plan));
  bsk_layout_destroy(layout);
  bsk_context_destroy(context);

  buffer workspace = buffer_new(on->context, bsk_plan_workspace_bytes(plan), 16);
  static double first[64 * 32];
  for (int run = 0; run < 10; run++) {
    assert_ok(
        bsk_matmul(plan,
                   BSK_MATMUL_ARGS(.a = a.data, .b = b.data, .out = out.data,
                                   .workspace = workspace.data, .workspace_bytes = workspace.bytes),
                   NULL));
    tensor_download(&out);
    if (run == 0) memcpy(first, out.values, sizeof first);
    for (int64_t i = 0; i < out.count; i++) assert_true(out.values[i] == first[i]);
  }
  buffer_free(&workspace);
  tensor_free(&a);
  tensor_free(&b);
  tensor_free(&out);
  bsk_plan_destroy(plan);
}

static void tuned_text_selects_its_variant(void **state) {
  target *on = *state;
  bsk_layout *layout;
  assert_ok(bsk_layout_random(bsk_grid(256, 512, 64), 0.5, 1, &layout));
  bsk_matmul_params params =
      *BSK_MATMUL(.a = bsk_sparse(layout, BSK_BF16), .b = bsk_dense(512, 96, BSK_BF16),
                  .out = bsk_dense(256, 96, BSK_BF16), .bias = BSK_PER_ROW);
  char text[BSK_TUNING_BYTES];
  const char *variant;
  assert_ok(bsk_matmul_tune(on->context, &params, text));
  params.tuning = text;
  assert_ok(bsk_matmul_check(on->context, &params, &variant));
  assert_non_null(strstr(text, variant));
  run_trial(on, (trial){.params = params});
  bsk_layout_destroy(layout);
}

// These texts are stored data: every later release must read them alike.
static void stored_texts_apply_or_fall_back(void **state) {
  const target *on = *state;
  char line[LOG_LINE_BYTES] = "", text[BSK_TUNING_BYTES];
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = bsk_context_backend(on->context),
                                           .log = keep_log_line, .log_level = BSK_LOG_WARNING,
                                           .user = line),
                               &context));
  const int arch = bsk_context_compute_capability(context);
  bsk_matmul_params params = dense_product(BSK_F16, BSK_F16);
  const char *untuned, *variant;
  assert_ok(bsk_matmul_check(context, &params, &untuned));
  params.tuning = text;

  snprintf(text, sizeof text, "\r\n BSK-Matmul/1\tsplit=None arch=%d\r\nfactor=0 variant=%s\r\n",
           arch, arch ? "GENERIC" : "CPU");
  assert_ok(bsk_matmul_check(context, &params, &variant));
  assert_string_equal(variant, arch ? "generic" : "cpu");
  assert_string_equal(line, "");

  const struct {
    int version, arch;
    const char *variant, *reason;
  } stale[] = {{1, arch, "retired", "none of that name"},
               {1, arch, "sm90-panel64", "cannot run"},
               {1, arch + 1, "generic", "another kind of device"},
               {2, arch, "generic", "another version"}};
  for (size_t i = 0; i < COUNT_OF(stale); i++) {
    snprintf(text, sizeof text, "bsk-matmul/%d arch=%d variant=%s split=stream factor=2",
             stale[i].version, stale[i].arch, stale[i].variant);
    assert_ok(bsk_matmul_check(context, &params, &variant));
    assert_string_equal(variant, untuned);
    assert_non_null(strstr(line, stale[i].reason));
  }
  bsk_context_destroy(context);
}

static void damaged_texts_are_refused(void **state) {
  const char *const cases[][2] = {
      {"fast please", "starts with \"fast\""},
      {"bsk-matmul/1 arch=90 variant=generic split=none", "lacks its factor"},
      {"bsk-matmul/1 arch=90 arch=80", "a second field"},
      {"bsk-matmul/1 split=sideways", "\"sideways\""},
      {"bsk-matmul/1 factor=999", "\"999\""},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    bsk_matmul_params params = dense_product(BSK_F16, BSK_F16);
    params.tuning = cases[i][0];
    assert_plan_refused(*state, params, BSK_ERROR_INVALID, cases[i][1]);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(layout_of_another_shape),
      cmocka_unit_test(impossible_requests_name_their_reason),
      cmocka_unit_test(a_refused_run_writes_nothing),
      cmocka_unit_test(split_sums_repeat_bit_for_bit),
      cmocka_unit_test(tuned_text_selects_its_variant),
      cmocka_unit_test(stored_texts_apply_or_fall_back),
      cmocka_unit_test(damaged_texts_are_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
