// What users stored with a release, and the names that they forced. Each folder here holds files
// that one release wrote, which must never be written again.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "matmul/variants.h"
#include "support/devices.h"
#include "support/tensor.h"

// At most `bytes` of a file, with zeros after them. The caller frees it.
static char *read_file(const char *path, size_t bytes) {
  FILE *file = fopen(path, "rb");
  if (!file) fail_test("there is no %s; run this in the tests folder", path);
  char *contents = zeroed(bytes, 1);
  const size_t count = fread(contents, 1, bytes, file);
  fclose(file);
  assert_true(count > 0);
  return contents;
}

// The stored matrices are 70 x 100, and keep one element of each pair.
static double stored_weight(int64_t row, int64_t col) {
  return (row + col / 2 + col / 12) % 2 == col % 2 ? (double)((7 * row + 3 * col) % 15) - 7 : 0;
}

static void expect_weights(bsk_context *context, const char *path, bsk_operand matrix) {
  tensor weights = tensor_new(context, compressed(matrix)), out = tensor_new(context, matrix);
  char *stored = read_file(path, weights.memory.bytes);
  assert_ok(bsk_copy(context, weights.data, stored, weights.memory.bytes, NULL));
  bsk_plan *plan;
  assert_ok(
      bsk_decompress_plan(context, BSK_COMPRESSION(.in = weights.operand, .out = matrix), &plan));
  assert_ok(bsk_decompress(plan, BSK_TWO_FOUR_ARGS(.in = weights.data, .out = out.data), NULL));
  tensor_download(&out);
  for (int64_t i = 0; i < out.count; i++)
    if (out.offsets[i] >= 0)
      assert_true(out.values[i] == stored_weight(i / out.cols, i % out.cols));
  bsk_plan_destroy(plan);
  free(stored);
  tensor_free(&weights);
  tensor_free(&out);
}

static void stored_weights_open(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = layout_from_picture(bsk_grid(70, 100, 64), "x./.x");
  expect_weights(context, "releases/0.1.0/dense-i8.s24", bsk_dense(70, 100, BSK_I8));
  expect_weights(context, "releases/0.1.0/diagonal-bf16.s24", bsk_sparse(layout, BSK_BF16));
  expect_weights(context, "releases/0.1.0/diagonal-f32.s24", bsk_sparse(layout, BSK_F32));
  bsk_layout_destroy(layout);
}

static bsk_context *logging_hopper(char *line) {
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU, .log = keep_log_line,
                                           .log_level = BSK_LOG_WARNING, .user = line),
                               &context));
  pretend_to_be_hopper(context);
  return context;
}

// It was measured on an H100, for this product.
static void stored_tuning_applies(void **state) {
  (void)state;
  char line[LOG_LINE_BYTES] = "", *text = read_file("releases/0.1.0/tuning.txt", BSK_TUNING_BYTES);
  bsk_context *context = logging_hopper(line);
  const bsk_operand square = bsk_dense(4096, 4096, BSK_BF16);
  const char *variant;
  assert_ok(bsk_matmul_check(
      context, BSK_MATMUL(.a = square, .b = square, .out = square, .tuning = text), &variant));
  assert_non_null(strstr(text, variant));
  assert_string_equal(line, "");
  bsk_context_destroy(context);
  free(text);
}

// A name may refuse this problem, but must not be unknown.
static int count_known_variants(bsk_context *context, const char *path) {
  bsk_layout *layout = layout_from_picture(bsk_grid(64, 64, 64), "x");
  const bsk_operand square = bsk_dense(64, 64, BSK_BF16);
  char *names = read_file(path, 4096), operation[16], name[32];
  int count = 0;
  for (int at = 0, used; sscanf(names + at, "%15s %31s%n", operation, name, &used) == 2;
       at += used) {
    bsk_plan *plan = NULL;
    const bsk_status status =
        strcmp(operation, "matmul") == 0
            ? bsk_matmul_plan(context,
                              BSK_MATMUL(.a = square, .b = square, .out = square, .variant = name),
                              &plan)
            : bsk_attention_plan(context,
                                 BSK_ATTENTION(.layout = layout, .q = square, .k = square,
                                               .v = square, .out = square, .variant = name),
                                 &plan);
    if (status != BSK_ERROR_UNSUPPORTED) assert_ok(status);
    bsk_plan_destroy(plan);
    count++;
  }
  free(names);
  bsk_layout_destroy(layout);
  return count;
}

static void released_variants_are_known(void **state) {
  bsk_context *context = ((target *)*state)->context;
  assert_int_equal(count_known_variants(context, "releases/0.1.0/variants.txt"), 33);
  assert_int_equal(count_known_variants(context, "releases/0.2.0/variants.txt"), 61);
}

static void retired_variants_yield_with_a_warning(void **state) {
  (void)state;
  char line[LOG_LINE_BYTES] = "";
  bsk_context *context = logging_hopper(line);
  const bsk_variant only = {.name = "sm80", .path = BSK_PATH_SM80}, *chosen = NULL;
  const bsk_variant_table table = {.operation = "product",
                                   .variants = &(const bsk_variant *){&only},
                                   .count = 1,
                                   .retired = &(const char *){"old"},
                                   .retired_count = 1};
  assert_ok(bsk_choose_variant(&table, NULL, &h100, "old", &context->logger, &chosen));
  assert_ptr_equal(chosen, &only);
  assert_non_null(strstr(line, "no longer has the variant old"));
  bsk_context_destroy(context);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(stored_weights_open),
                                     cmocka_unit_test(stored_tuning_applies),
                                     cmocka_unit_test(released_variants_are_known),
                                     cmocka_unit_test(retired_variants_yield_with_a_warning)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
