// What the 2:4 operations refuse, and which variant a compressed product gets.
#include <string.h>

#include "matmul/variants.h"
#include "support/devices.h"
#include "support/tensor.h"

static bsk_status try_compress(void **state, bsk_operand in, bsk_operand out) {
  bsk_plan *plan = NULL;
  const bsk_status status =
      bsk_compress_plan(((target *)*state)->context, BSK_COMPRESSION(.in = in, .out = out), &plan);
  assert_true((status == BSK_OK) == (plan != NULL));
  bsk_plan_destroy(plan);
  return status;
}

static void bad_operands_are_refused(void **state) {
  const bsk_operand dense = bsk_dense(64, 128, BSK_F16), packed = compressed(dense);
  const bsk_operand doubles = bsk_dense(64, 128, BSK_F64), wide = bsk_dense(64, 132, BSK_F16);
  const bsk_operand huge = bsk_dense(INT64_C(1) << 40, INT64_C(1) << 40, BSK_F16);
  const bsk_operand large = bsk_dense(1 << 22, 1 << 22, BSK_F16);
  bsk_layout *small_blocks = layout_from_picture(bsk_grid(64, 128, 32), "x.../...x");
  bsk_operand misaligned = packed, overlapping = bsk_batched(packed, 2, 1), strided = packed;
  misaligned.alignment = 8;
  overlapping.batch_stride = 64;
  strided.row_stride = 128;
  const struct {
    bsk_operand in, out;
    bsk_status status;
    const char *words;
  } cases[] = {
      {dense, dense, BSK_ERROR_INVALID, "out is not compressed"},
      {packed, packed, BSK_ERROR_UNSUPPORTED, "in is compressed"},
      {dense, bsk_compressed(dense, 4), BSK_ERROR_INVALID, "out.format is 0"},
      {dense, compressed(bsk_sparse(NULL, BSK_F16)), BSK_ERROR_INVALID, "out.format is 0"},
      {dense, compressed(wide), BSK_ERROR_INVALID, "out is 64 x 132"},
      {dense, compressed(bsk_dense(-1, 128, BSK_F16)), BSK_ERROR_INVALID, "out.rows is -1"},
      {bsk_dense(64, 128, BSK_BF16), packed, BSK_ERROR_INVALID, "the same type"},
      {doubles, compressed(doubles), BSK_ERROR_UNSUPPORTED, "in is f64"},
      {bsk_sparse(small_blocks, BSK_F16), packed, BSK_ERROR_UNSUPPORTED, "blocks of 32"},
      {bsk_transposed(dense), bsk_transposed(packed), BSK_ERROR_INVALID, "transposed"},
      {bsk_batched(dense, 2, 1), packed, BSK_ERROR_INVALID, "in has batch 2"},
      {dense, misaligned, BSK_ERROR_INVALID, "multiples of 16"},
      {dense, overlapping, BSK_ERROR_INVALID, "overlaps itself"},
      {dense, strided, BSK_ERROR_INVALID, "row_stride must be 0"},
      {dense, compressed(huge), BSK_ERROR_INVALID, "2^56"},
      {large, compressed(large), BSK_ERROR_UNSUPPORTED, "2^31"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_refused(try_compress(state, cases[i].in, cases[i].out), cases[i].status, cases[i].words);
  assert_ok(try_compress(state, dense, packed));
  bsk_layout_destroy(small_blocks);
}

static void bad_parameters_are_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  const bsk_operand dense = bsk_dense(64, 128, BSK_F16);
  bsk_plan *plan;
  assert_refused(bsk_prune_plan(NULL, BSK_PRUNE(.in = dense, .out = dense), &plan),
                 BSK_ERROR_INVALID, "context is NULL");
  assert_refused(bsk_prune_plan(context, BSK_PRUNE(.in = dense, .out = dense), NULL),
                 BSK_ERROR_INVALID, "plan is NULL");
  assert_refused(bsk_prune_plan(context, BSK_PRUNE(.in = dense, .out = dense, .pruning = 2), &plan),
                 BSK_ERROR_INVALID, "pruning is 2");
  assert_refused(bsk_prune_plan(context, NULL, &plan), BSK_ERROR_INVALID, "params is NULL");
  assert_refused(bsk_compress_plan(context, NULL, &plan), BSK_ERROR_INVALID, "params is NULL");
  assert_refused(bsk_decompress_plan(context, BSK_COMPRESSION(.in = dense, .out = dense), &plan),
                 BSK_ERROR_INVALID, "in is not compressed");
  assert_refused(bsk_prune_check_plan(context, BSK_PRUNE_CHECK(.in = compressed(dense)), &plan),
                 BSK_ERROR_UNSUPPORTED, "in is compressed");
}

static void bad_runs_are_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  const bsk_operand dense = bsk_dense(64, 64, BSK_F16);
  buffer memory = buffer_new(context, 2 * bsk_operand_bytes(dense), 16);
  char *in = memory.data, *out = in + bsk_operand_bytes(dense);
  bsk_plan *compression, *pruning, *check;
  assert_ok(bsk_compress_plan(context, BSK_COMPRESSION(.in = dense, .out = compressed(dense)),
                              &compression));
  assert_ok(
      bsk_prune_plan(context, BSK_PRUNE(.in = dense, .out = bsk_transposed(dense)), &pruning));
  assert_ok(bsk_prune_check_plan(context, BSK_PRUNE_CHECK(.in = dense), &check));
  const bsk_two_four_args *good = BSK_TWO_FOUR_ARGS(.in = in, .out = out);
  const bsk_two_four_args *in_place = BSK_TWO_FOUR_ARGS(.in = in, .out = in);
  assert_refused(bsk_compress(NULL, good, NULL), BSK_ERROR_INVALID, "plan is NULL");
  assert_refused(bsk_compress(compression, NULL, NULL), BSK_ERROR_INVALID, "args is NULL");
  assert_refused(bsk_decompress(compression, good, NULL), BSK_ERROR_INVALID, "for bsk_compress");
  assert_refused(bsk_compress(compression, BSK_TWO_FOUR_ARGS(.out = out), NULL), BSK_ERROR_INVALID,
                 "in is NULL");
  assert_refused(bsk_compress(compression, BSK_TWO_FOUR_ARGS(.in = in, .out = out + 2), NULL),
                 BSK_ERROR_INVALID, "alignment of 16");
  assert_refused(bsk_compress(compression, in_place, NULL), BSK_ERROR_INVALID, "out overlaps in");
  assert_refused(bsk_prune(pruning, in_place, NULL), BSK_ERROR_INVALID, "out overlaps in");
  assert_refused(bsk_prune_check(check, BSK_PRUNE_CHECK_ARGS(.in = in), NULL), BSK_ERROR_INVALID,
                 "offender is NULL");
  assert_refused(
      bsk_prune_check(check, BSK_PRUNE_CHECK_ARGS(.in = in, .offender = memory.data), NULL),
      BSK_ERROR_INVALID, "offender overlaps in");
  bsk_plan_destroy(compression);
  bsk_plan_destroy(pruning);
  bsk_plan_destroy(check);
  buffer_free(&memory);
}

static void bad_products_are_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  const bsk_operand x = bsk_dense(64, 64, BSK_F16), w = compressed(x), wt = bsk_transposed(w);
  const struct {
    bsk_operand a, b, out;
    const char *words;
  } cases[] = {{wt, x, x, "a is compressed and transposed"},
               {x, w, x, "b is compressed but not transposed"},
               {w, wt, x, "both compressed"},
               {x, x, w, "out is compressed"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_refused(
        bsk_matmul_check(context, BSK_MATMUL(.a = cases[i].a, .b = cases[i].b, .out = cases[i].out),
                         NULL),
        BSK_ERROR_UNSUPPORTED, cases[i].words);

  bsk_plan *plan;
  const int64_t fewer = 32;
  assert_ok(bsk_matmul_plan(context, BSK_MATMUL(.a = x, .b = wt, .out = x), &plan));
  assert_refused(bsk_matmul(plan, BSK_MATMUL_ARGS(.k = &fewer), NULL), BSK_ERROR_INVALID,
                 "k is 32");
  assert_refused(bsk_matmul(plan, BSK_MATMUL_ARGS(.n = &fewer), NULL), BSK_ERROR_INVALID,
                 "n is 32");
  bsk_plan_destroy(plan);
}

static void tuned_text_selects_its_variant(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_matmul_params params =
      *BSK_MATMUL(.a = compressed(bsk_dense(256, 1024, BSK_F16)), .b = bsk_dense(1024, 64, BSK_F16),
                  .out = bsk_dense(256, 64, BSK_F16));
  char text[BSK_TUNING_BYTES];
  const char *variant;
  assert_ok(bsk_matmul_tune(context, &params, text));
  params.tuning = text;
  assert_ok(bsk_matmul_check(context, &params, &variant));
  assert_non_null(strstr(text, variant));
  assert_non_null(strstr(variant, on_gpu(*state) ? "-s24-" : "cpu"));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bad_operands_are_refused),
      cmocka_unit_test(bad_parameters_are_refused),
      cmocka_unit_test(bad_runs_are_refused),
      cmocka_unit_test(bad_products_are_refused),
      cmocka_unit_test(tuned_text_selects_its_variant),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
