// Arithmetic on pairs of elements, with broadcasting.
#include <math.h>
#include <stdlib.h>

#include "memory/variety.h"

// Stored like `out`, a vector either way, or a dense matrix that serves the whole batch.
static bsk_operand any_input(trial *test, bsk_operand out, shape seen) {
  const bsk_type type = out.type <= BSK_F32 ? any_wide_float(test) : out.type;
  switch (pick(test, 4)) {
  case 0: return stored_like(test, out, type);
  case 1: seen.cols = 1; break;
  case 2: seen.rows = 1; break;
  default: seen.batch = 1;
  }
  return any_dense(test, seen, type);
}

static void check_arithmetic(const target *on, trial *test, const bsk_elementwise_params *params,
                             bool in_place) {
  tensor a = random_tensor(on->context, test, params->a),
         b = random_tensor(on->context, test, params->b);
  tensor out = tensor_new(on->context, params->out);
  double *expected = zeroed(out.count, sizeof(double)), *slack = zeroed(out.count, sizeof(double));
  for (int64_t i = 0; i < out.count; i++) {
    const double x = broadcast_at(&a, place_in(&out, i)), y = broadcast_at(&b, place_in(&out, i));
    const double results[] = {x + y, x - y, x * y, x / y};
    expected[i] = results[params->arithmetic];
    if (out.operand.type == BSK_F16 && fabs(expected[i]) >= 65520) expected[i] *= INFINITY;
    if (out.operand.type == BSK_I8) expected[i] = remainder(expected[i] + 0.5, 256) - 0.5;
    if (out.operand.type == BSK_U8) expected[i] -= 256 * floor(expected[i] / 256);
    if (out.operand.type < BSK_F32) slack[i] = rounding_error(BSK_F32, expected[i]);
  }
  bsk_plan *plan;
  assert_ok(bsk_elementwise_plan(on->context, params, &plan));
  assert_ok(bsk_elementwise(
      plan, BSK_ELEMENTWISE_ARGS(.a = a.data, .b = b.data, .out = in_place ? a.data : out.data),
      NULL));
  expect_values(test, in_place ? &a : &out, expected, slack);
  bsk_plan_destroy(plan);
  free(expected);
  free(slack);
  tensor_free(&a);
  tensor_free(&b);
  tensor_free(&out);
}

static void random_problems(void **state) {
  static const bsk_type types[] = {BSK_F16, BSK_BF16, BSK_F32, BSK_F64, BSK_I8,
                                   BSK_U8,  BSK_I16,  BSK_I32, BSK_I64};
  for (int seed = 0; seed < random_case_count(198); seed++) {
    trial test = trial_new(seed);
    const shape seen = any_shape(&test);
    bsk_elementwise_params params =
        *BSK_ELEMENTWISE(.out = any_operand(&test, seen, PICK(&test, types)));
    const bool in_place = pick(&test, 4) == 0;
    params.a = in_place ? params.out : any_input(&test, params.out, seen);
    params.b = any_input(&test, params.out, seen);
    params.arithmetic = pick(&test, params.out.type < BSK_I8 ? 4 : 3);
    check_arithmetic(*state, &test, &params, in_place);
    trial_free(&test);
  }
}

static void integers_are_exact_and_wrap_in_a_shorter_run(void **state) {
  bsk_context *context = ((target *)*state)->context;
  int64_t values[] = {INT64_MAX, (INT64_C(1) << 60) + 1, 5, 7, 2, 0};
  buffer memory = buffer_new(context, sizeof values, 16);
  int64_t *data = memory.data;
  assert_ok(bsk_copy(context, data, values, sizeof values, NULL));
  const bsk_operand most = bsk_dense(4, 1, BSK_I64);
  bsk_plan *plan;
  assert_ok(bsk_elementwise_plan(
      context, BSK_ELEMENTWISE(.a = most, .b = bsk_dense(1, 1, BSK_I64), .out = most), &plan));
  assert_ok(bsk_elementwise(
      plan, BSK_ELEMENTWISE_ARGS(.a = data, .b = data + 4, .out = data, .rows = &(int64_t){3}),
      NULL));
  assert_ok(bsk_copy(context, values, data, sizeof values, NULL));
  assert_memory_equal(values, ((int64_t[]){INT64_MIN + 1, (INT64_C(1) << 60) + 3, 7, 7, 2, 0}),
                      sizeof values);
  assert_refused(
      bsk_elementwise(plan, BSK_ELEMENTWISE_ARGS(.a = data, .b = data, .out = data), NULL),
      BSK_ERROR_INVALID, "out overlaps b");
  bsk_plan_destroy(plan);
  buffer_free(&memory);
}

// The row is a whole vector and one element more.
static void sixteen_bit_products_wrap(void **state) {
  bsk_context *context = ((target *)*state)->context;
  int16_t values[] = {-1, INT16_MIN, INT16_MAX, 256, 181, 182, -300, 0, -2};
  buffer memory = buffer_new(context, sizeof values, 16);
  assert_ok(bsk_copy(context, memory.data, values, sizeof values, NULL));
  bsk_operand row = bsk_dense(1, COUNT_OF(values), BSK_I16);
  row.row_stride = 16;
  bsk_plan *plan;
  assert_ok(bsk_elementwise_plan(
      context, BSK_ELEMENTWISE(.a = row, .b = row, .out = row, .arithmetic = BSK_MULTIPLY), &plan));
  assert_ok(bsk_elementwise(
      plan, BSK_ELEMENTWISE_ARGS(.a = memory.data, .b = memory.data, .out = memory.data), NULL));
  assert_ok(bsk_copy(context, values, memory.data, sizeof values, NULL));
  assert_memory_equal(values, ((int16_t[]){1, 0, 1, 0, 32761, -32412, 24464, 0, 4}), sizeof values);
  bsk_plan_destroy(plan);
  buffer_free(&memory);
}

static void bad_input_is_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = layout_from_picture(bsk_grid(32, 32, 16), "x./xx");
  const bsk_operand sparse = bsk_sparse(layout, BSK_F32), whole = bsk_dense(32, 32, BSK_I32);
  bsk_plan *plan = NULL;
#define REFUSED(status, words, ...)                                                                \
  assert_refused(bsk_elementwise_plan(context, BSK_ELEMENTWISE(__VA_ARGS__), &plan), status, words)
  REFUSED(BSK_ERROR_INVALID, "b is 1 x 1 x 16 x 1", .a = sparse, .b = bsk_dense(16, 1, BSK_F32),
          .out = sparse);
  REFUSED(BSK_ERROR_INVALID, "layout and orientation of out", .a = bsk_transposed(sparse),
          .b = sparse, .out = sparse);
  REFUSED(BSK_ERROR_UNSUPPORTED, "b is i32", .a = sparse, .b = whole, .out = sparse);
  REFUSED(BSK_ERROR_UNSUPPORTED, "one integer type", .a = bsk_dense(32, 32, BSK_I8), .b = whole,
          .out = whole);
  REFUSED(BSK_ERROR_UNSUPPORTED, "cannot be divided", .a = whole, .b = whole, .out = whole,
          .arithmetic = BSK_DIVIDE);
  REFUSED(BSK_ERROR_INVALID, "arithmetic is 4", .a = whole, .b = whole, .out = whole,
          .arithmetic = 4);
  assert_null(plan);
  bsk_layout_destroy(layout);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_problems),
      cmocka_unit_test(integers_are_exact_and_wrap_in_a_shorter_run),
      cmocka_unit_test(sixteen_bit_products_wrap),
      cmocka_unit_test(bad_input_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
