// Row sums and maxima, and the strips that the row operations walk.
#include <math.h>
#include <stdlib.h>

#include "memory/variety.h"
#include "rows/partition.h"

// Plans for `most`, and runs on `in`, which may be shorter.
static void reduce_into(const target *on, const bsk_reduce_params *most, const tensor *in,
                        tensor *out) {
  bsk_plan *plan;
  assert_ok(bsk_reduce_plan(on->context, most, &plan));
  note_variant(plan);
  buffer workspace = buffer_new(on->context, bsk_plan_workspace_bytes(plan), 16);
  bsk_reduce_args args = *BSK_REDUCE_ARGS(.in = in->data, .out = out->data, .rows = &in->rows,
                                          .cols = &in->cols, .workspace = workspace.data);
  // Odd rows do without the workspace, which such a case leaves out when its columns are 1 mod 4.
  const bsk_operand *planned = &most->in;
  const bool aligned = bsk_is_aligned(planned, 16);
  const bool odd = planned->layout ? !aligned && planned->orientation == BSK_AS_STORED
                                   : !aligned || planned->cols * bsk_type_size(planned->type) % 16;
  if (workspace.bytes && !odd)
    assert_refused(bsk_reduce(plan, &args, NULL), BSK_ERROR_INVALID, "workspace_bytes is 0");
  args.workspace_bytes = odd && most->in.cols % 4 == 1 ? 0 : workspace.bytes;
  assert_ok(bsk_reduce(plan, &args, NULL));
  buffer_free(&workspace);
  bsk_plan_destroy(plan);
}

static void check_reduction(const target *on, trial *test, const bsk_reduce_params *most,
                            bsk_operand used) {
  const bool sums = most->reduction == BSK_REDUCTION_SUM;
  tensor in = random_tensor(on->context, test, used), out = tensor_new(on->context, most->out);
  reduce_into(on, most, &in, &out);
  double *expected = zeroed(out.count, sizeof(double)), *slack = zeroed(out.count, sizeof(double));
  for (int64_t row = 0; row < out.count; row++) {
    expected[row] = sums ? 0 : -INFINITY;
    for (int64_t i = row * in.cols; i < (row + 1) * in.cols; i++) {
      if (in.offsets[i] < 0) continue;
      expected[row] = sums ? expected[row] + in.values[i] : fmax(expected[row], in.values[i]);
      slack[row] += sums ? 0x1p-21 * fabs(in.values[i]) : 0;
    }
  }
  expect_values(test, &out, expected, slack);
  free(expected);
  free(slack);
  tensor_free(&in);
  tensor_free(&out);
}

static void random_problems(void **state) {
  for (int seed = 0; seed < random_case_count(198); seed++) {
    trial test = trial_new(seed);
    shape seen = any_shape(&test);
    bsk_operand in = any_operand(&test, seen, any_wide_float(&test));
    if (seed % 2) in = bsk_transposed(in), seen.rows = seen.cols;
    seen.cols = 1;
    const bsk_operand out = any_dense(&test, seen, any_wide_float(&test));
    check_reduction(*state, &test,
                    BSK_REDUCE(.in = in, .out = out, .reduction = 1 + pick(&test, 2)), in);
    trial_free(&test);
  }
  EXPECT_VARIANTS(*state, "sm80-rows", "generic");
}

// These are cut into parts on a GPU.
static void few_long_rows(void **state) {
  for (int seed = 0; seed < 8; seed++) {
    trial test = trial_new(seed);
    test.plain = true;
    const bool by_columns = seed & 1, sparse = seed & 2;
    const shape stored = {2, 1, by_columns ? 6000 : 2, by_columns ? 24 : 60000};
    bsk_operand in =
        sparse ? any_sparse(&test, stored, 16, BSK_BF16) : any_dense(&test, stored, BSK_BF16);
    if (by_columns) in = bsk_transposed(in);
    const bsk_operand out = bsk_batched(bsk_dense(by_columns ? 24 : 2, 1, BSK_F32), 2, 1);
    bsk_operand used = in;
    if (!sparse) *(by_columns ? &used.rows : &used.cols) -= seed < 4 ? 1000 : 1001;
    check_reduction(*state, &test, BSK_REDUCE(.in = in, .out = out, .reduction = 1 + seed / 4),
                    used);
    trial_free(&test);
  }
}

// Each row starts at another place in its 16 bytes.
static void odd_rows(void **state) {
  static const int64_t lengths[] = {1, 3, 9, 127, 2047, 16385, 50257, 50259};
  for (size_t i = 0; i < 3 * COUNT_OF(lengths); i++) {
    trial test = trial_new((int)i);
    bsk_operand in = bsk_dense(9, lengths[i / 3], BSK_F16 + i % 3);
    if (i % 4 == 2) in.alignment = bsk_type_size(in.type);
    check_reduction(*state, &test,
                    BSK_REDUCE(.in = in, .out = bsk_dense(9, 1, BSK_F32), .reduction = 1 + i % 2),
                    in);
  }
  for (int i = 0; i < 12; i++) {
    trial test = trial_new(i);
    const int64_t cols = 7 + 22 * i;
    bsk_operand in = bsk_transposed(bsk_dense(i % 4 ? 300 : 3001, cols, BSK_F16 + i % 3));
    if (i % 4 == 2) in.alignment = bsk_type_size(in.type);
    check_reduction(
        *state, &test,
        BSK_REDUCE(.in = in, .out = bsk_dense(cols, 1, BSK_F32), .reduction = 1 + i % 2), in);
  }
  EXPECT_VARIANTS(*state, "sm80-rows");
}

static void sums_are_wide(void **state) {
  const target *on = *state;
  bsk_layout *layout;
  assert_ok(bsk_layout_full(bsk_grid(1, 4096, 16), &layout));
  tensor in = tensor_new(on->context, bsk_sparse(layout, BSK_BF16));
  tensor out = tensor_new(on->context, bsk_dense(1, 1, BSK_BF16));
  tensor_fill(&in, 1);
  reduce_into(on, BSK_REDUCE(.in = in.operand, .out = out.operand, .reduction = BSK_REDUCTION_SUM),
              &in, &out);
  tensor_download(&out);
  assert_true(out.values[0] == 4096);
  tensor_free(&in);
  tensor_free(&out);
  bsk_layout_destroy(layout);
}

static void maxima_of_awkward_floats(void **state) {
  const target *on = *state;
  const double rows[][3] = {
      {-1, -0.0, -2}, {-3e38f, -3e38f, -3e38f}, {-INFINITY, -INFINITY, -INFINITY}, {1, NAN, 2}};
  const double expected[] = {0, -3e38f, -INFINITY, NAN};
  bsk_layout *layout = layout_from_picture(bsk_grid(4, 3, 16), "x");
  tensor in = tensor_new(on->context, bsk_sparse(layout, BSK_F32));
  tensor out = tensor_new(on->context, bsk_dense(4, 1, BSK_F32));
  for (int i = 0; i < 12; i++) in.values[i] = rows[i / 3][i % 3];
  tensor_upload(&in, 7);
  reduce_into(on, BSK_REDUCE(.in = in.operand, .out = out.operand, .reduction = BSK_REDUCTION_MAX),
              &in, &out);
  expect_values(&(trial){0}, &out, expected, NULL);
  tensor_free(&in);
  tensor_free(&out);
  bsk_layout_destroy(layout);
}

static void strips_cover_each_row_once(void **state) {
  (void)state;
  for (int seed = 0; seed < 66; seed++) {
    trial test = trial_new(seed);
    test.plain = true;
    const shape seen = {1, 1, 3 * test.block - 5, (1 + pick(&test, 300)) * test.block};
    const bsk_operand operand = any_sparse(&test, seen, test.block, any_wide_float(&test));
    const bsk_argument argument = {.operand = operand, .array.view = bsk_operand_view(&operand)};
    bsk_row_launch launch = {.access = pick(&test, 2)};
    bsk_list strips = BSK_LIST(bsk_strip);
    assert_ok(bsk_cut_strips(&argument, (bsk_row_needs){4, 256, true}, &launch, &strips));
    int64_t next_row = 0;
    for (int64_t i = 0; i < strips.count; i++) {
      const bsk_strip strip = ((const bsk_strip *)strips.items)[i];
      assert_int_equal(strip.row, next_row);
      next_row += bsk_min(1 << strip.row_shift, test.block);
      assert_int_equal((next_row - 1) / test.block, strip.row / test.block);
      assert_true(launch.threads >= 1 << (strip.row_shift + launch.partition.lane_shift));
    }
    assert_in_range(next_row, seen.rows, 3 * test.block);
    free(strips.items);
    trial_free(&test);
  }
}

static void bad_input_is_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  const bsk_operand in = bsk_dense(8, 8, BSK_F32), out = bsk_dense(8, 1, BSK_F32);
  bsk_plan *plan = NULL;
#define REFUSED(status, words, ...)                                                                \
  assert_refused(bsk_reduce_plan(context, BSK_REDUCE(__VA_ARGS__), &plan), status, words)
  REFUSED(BSK_ERROR_INVALID, "reduction is 0", .in = in, .out = out);
  REFUSED(BSK_ERROR_INVALID, "one column", .in = in, .out = in, .reduction = BSK_REDUCTION_SUM);
  REFUSED(BSK_ERROR_UNSUPPORTED, "out is f64", .in = in, .out = bsk_dense(8, 1, BSK_F64),
          .reduction = BSK_REDUCTION_SUM);
  assert_ok(bsk_reduce_plan(
      context, BSK_REDUCE(.in = in, .out = out, .reduction = BSK_REDUCTION_SUM), &plan));
  buffer memory = buffer_new(context, bsk_operand_bytes(in), 16);
  assert_refused(bsk_reduce(plan, BSK_REDUCE_ARGS(.in = memory.data, .out = memory.data), NULL),
                 BSK_ERROR_INVALID, "out overlaps in");
  assert_refused(bsk_reduce(plan, BSK_REDUCE_ARGS(.cols = &(int64_t){9}), NULL), BSK_ERROR_INVALID,
                 "allows 0 to 8");
  assert_refused(bsk_reduce(plan, NULL, NULL), BSK_ERROR_INVALID, "args is NULL");
  buffer_free(&memory);
  bsk_plan_destroy(plan);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_problems),
      cmocka_unit_test(few_long_rows),
      cmocka_unit_test(odd_rows),
      cmocka_unit_test(sums_are_wide),
      cmocka_unit_test(maxima_of_awkward_floats),
      cmocka_unit_test(strips_cover_each_row_once),
      cmocka_unit_test(bad_input_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
