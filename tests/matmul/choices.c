// What the cost model chooses for problems whose best kernel is beyond doubt.
#include <string.h>

#include "matmul/plan.h"
#include "support/devices.h"
#include "support/tensor.h"

static char warning[LOG_LINE_BYTES];

// The variant's name must start with `expected`.
static void assert_choice(const bsk_device_facts *facts, const bsk_matmul_params *params,
                          const char *expected) {
  const bsk_context context = {.facts = *facts,
                               .logger = {BSK_LOG_WARNING, keep_log_line, warning}};
  const char *variant;
  assert_ok(bsk_check_product(&context, params, &variant));
  if (strncmp(variant, expected, strlen(expected)) != 0)
    fail_test("the choice is %s; expected %s", variant, expected);
}

// A block of 0 makes it dense.
static bsk_operand weights(int64_t side, int32_t block, double density, bsk_type type,
                           bsk_layout **layout) {
  *layout = NULL;
  if (!block) return bsk_dense(side, side, type);
  assert_ok(bsk_layout_random(bsk_grid(side, side, block), density, 1, layout));
  return bsk_sparse(*layout, type);
}

typedef struct layer_case {
  const bsk_device_facts *facts;
  int32_t block, tokens;
  bsk_type type;
  const char *expected;
} layer_case;

static void check_layers(const layer_case *cases, size_t count, bsk_format format) {
  enum { SIDE = 8192 };
  for (const layer_case *it = cases; it < cases + count; it++) {
    bsk_layout *layout;
    const bsk_operand w = weights(SIDE, it->block, 0.25, it->type, &layout);
    assert_choice(
        it->facts,
        BSK_MATMUL(.a = bsk_dense(it->tokens, SIDE, it->type),
                   .b = bsk_transposed(format == BSK_FORMAT_2_4_V1 ? compressed(w) : w),
                   .out = bsk_dense(it->tokens, SIDE, it->type == BSK_I8 ? BSK_I32 : it->type)),
        it->expected);
    bsk_layout_destroy(layout);
  }
}

static void layers_follow_their_tokens_and_device(void **state) {
  (void)state;
  const layer_case cases[] = {
      {&h100, 256, 8192, BSK_BF16, "sm90-direct"},  {&h100, 64, 8192, BSK_F16, "sm90-panel64"},
      {&h100, 32, 8192, BSK_BF16, "sm90-panel32"},  {&h100, 16, 8192, BSK_BF16, "sm90-panel16"},
      {&h100, 128, 128, BSK_BF16, "sm90-wide"},     {&h100, 16, 200, BSK_BF16, "sm90-stream16"},
      {&h100, 32, 1, BSK_BF16, "sm80-thin"},        {&a100, 32, 8, BSK_BF16, "sm80-thin"},
      {&a100, 128, 4096, BSK_BF16, "sm80-128x128"}, {&a100, 64, 4096, BSK_BF16, "sm80-64x256"},
      {&h100, 64, 4096, BSK_F32, "sm80-f32-64x64"},
  };
  check_layers(cases, COUNT_OF(cases), BSK_FORMAT_DENSE);
}

static void compressed_layers_do_too(void **state) {
  (void)state;
  const layer_case cases[] = {
      {&h100, 0, 6144, BSK_BF16, "sm90-s24-512x192"},
      {&h100, 128, 4096, BSK_I8, "sm90-s24-128x256"},
      {&h100, 64, 4096, BSK_F16, "sm90-s24-64x256"},
      {&h100, 0, 1, BSK_F16, "sm90-s24-wide"},
      {&h100, 64, 4096, BSK_I8, "sm80-s24-64x128"},
      {&a100, 0, 4096, BSK_F16, "sm80-s24"},
      {&a100, 128, 1, BSK_F16, "sm80-s24-64x32"},
      {&h100, 0, 4096, BSK_F32, "generic"},
  };
  check_layers(cases, COUNT_OF(cases), BSK_FORMAT_2_4_V1);
  assert_non_null(strstr(warning, "falls to the slow generic kernel"));
}

static void sparse_outputs_follow_their_k(void **state) {
  (void)state;
  const struct {
    int32_t side, block, k, batch;
    double density;
    const char *expected;
  } cases[] = {{4096, 32, 128, 32, 0.25, "sm80-sampled"},
               {4096, 64, 128, 32, 0.25, "sm80-sampled"},
               {4096, 128, 4096, 4, 0.25, "sm90-direct"},
               {768, 128, 65536, 1, 0.25, "sm90-wide"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    bsk_layout *layout;
    const bsk_operand out =
        weights(cases[i].side, cases[i].block, cases[i].density, BSK_F16, &layout);
    const bsk_operand tokens =
        bsk_batched(bsk_dense(cases[i].side, cases[i].k, BSK_F16), cases[i].batch, 1);
    assert_choice(&h100,
                  BSK_MATMUL(.a = tokens, .b = bsk_transposed(tokens),
                             .out = bsk_batched(out, cases[i].batch, 1)),
                  cases[i].expected);
    bsk_layout_destroy(layout);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(layers_follow_their_tokens_and_device),
      cmocka_unit_test(compressed_layers_do_too),
      cmocka_unit_test(sparse_outputs_follow_their_k),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
