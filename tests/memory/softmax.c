// Softmax and its gradient.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "memory/variety.h"

// f32 arithmetic and an approximate exponential, relative to the terms.
#define ARITHMETIC 0x1p-18

static bool sees(const bsk_softmax_params *params, const tensor *matrix, int64_t i) {
  const shape at = place_in(matrix, i);
  return matrix->offsets[i] >= 0 && (!params->mask || at.cols <= at.rows + params->diagonal);
}

static void expect_softmax(trial *test, const bsk_softmax_params *params, double scale,
                           const tensor *x, tensor *y) {
  double *expected = zeroed(x->count, sizeof(double)), *slack = zeroed(x->count, sizeof(double));
  for (int64_t row = 0; row < x->count; row += x->cols) {
    double sum = 0;
    for (int64_t i = row; i < row + x->cols; i++)
      if (sees(params, x, i)) sum += expected[i] = exp(scale * x->values[i]);
    for (int64_t i = row; sum > 0 && i < row + x->cols; i++)
      slack[i] = ARITHMETIC * (expected[i] /= sum);
  }
  expect_values(test, y, expected, slack);
  free(expected);
  free(slack);
}

static void expect_gradient(trial *test, const bsk_softmax_params *params, double scale,
                            const tensor *y, const tensor *dy, tensor *dx) {
  double *expected = zeroed(y->count, sizeof(double)), *slack = zeroed(y->count, sizeof(double));
  for (int64_t row = 0; row < y->count; row += y->cols) {
    double sum = 0, magnitude = 0;
    for (int64_t i = row; i < row + y->cols; i++) {
      const double term = sees(params, y, i) ? y->values[i] * dy->values[i] : 0;
      sum += term;
      magnitude += fabs(term);
    }
    for (int64_t i = row; i < row + y->cols; i++) {
      if (!sees(params, y, i)) continue;
      expected[i] = scale * y->values[i] * (dy->values[i] - sum);
      slack[i] = ARITHMETIC * fabs(scale) * y->values[i] * (fabs(dy->values[i]) + magnitude);
    }
  }
  expect_values(test, dx, expected, slack);
  free(expected);
  free(slack);
}

// What the mask hides must never be used.
static void poison_hidden(const bsk_softmax_params *params, tensor *matrix) {
  for (int64_t i = 0; i < matrix->count; i++)
    if (!sees(params, matrix, i)) matrix->values[i] = NAN;
  tensor_upload(matrix, NAN);
}

static void check_both_ways(target *on, trial *test, const bsk_softmax_params *params, float scale,
                            bool in_place) {
  bsk_plan *plan;
  assert_ok(bsk_softmax_plan(on->context, params, &plan));
  note_variant(plan);
  tensor x = random_tensor(on->context, test, params->x), dx = tensor_new(on->context, params->x);
  tensor y = tensor_new(on->context, params->y), dy = random_tensor(on->context, test, params->y);
  poison_hidden(params, &x);
  poison_hidden(params, &dy);
  if (in_place) {
    assert_ok(bsk_copy(on->context, y.data, x.data, x.memory.bytes, NULL));
    assert_ok(bsk_copy(on->context, dx.data, dy.data, dy.memory.bytes, NULL));
  }
  assert_ok(bsk_softmax(
      plan, BSK_SOFTMAX_ARGS(.x = in_place ? y.data : x.data, .y = y.data, .scale = &scale), NULL));
  expect_softmax(test, params, scale, &x, &y);
  assert_ok(bsk_softmax_backward(plan,
                                 BSK_SOFTMAX_BACKWARD_ARGS(.y = y.data,
                                                           .dy = in_place ? dx.data : dy.data,
                                                           .dx = dx.data, .scale = &scale),
                                 NULL));
  expect_gradient(test, params, scale, &y, &dy, &dx);
  tensor *all[] = {&x, &dx, &y, &dy};
  for (size_t i = 0; i < COUNT_OF(all); i++) tensor_free(all[i]);
  bsk_plan_destroy(plan);
}

static void random_problems(void **state) {
  static const float scales[] = {1, 0.3f, -1.5f};
  for (int seed = 0; seed < random_case_count(99); seed++) {
    trial test = trial_new(seed);
    const shape seen = any_shape(&test);
    bsk_softmax_params params = *BSK_SOFTMAX(.x = any_operand(&test, seen, any_wide_float(&test)));
    const bool in_place = pick(&test, 3) == 0;
    params.y =
        in_place ? params.x
                 : stored_like(&test, params.x, test.plain ? params.x.type : any_wide_float(&test));
    params.mask = pick(&test, 2);
    if (params.mask && pick(&test, 2)) params.diagonal = pick(&test, 60) - 20;
    check_both_ways(*state, &test, &params, PICK(&test, scales), in_place);
    trial_free(&test);
  }
  EXPECT_VARIANTS(*state, "sm80-rows", "generic");
}

// Around what registers hold, and several times that.
static void long_rows(void **state) {
  static const int64_t lengths[] = {4104, 16384, 16400, 40003, 70000};
  for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
    trial test = trial_new((int)i);
    test.plain = true;
    const shape seen = {1, 1, 3, lengths[i / 2]};
    const bsk_type type = i % 4 < 2 ? BSK_BF16 : BSK_F32;
    const bsk_operand x = i % 2 ? any_dense(&test, seen, type) : any_sparse(&test, seen, 16, type);
    check_both_ways(
        *state, &test,
        BSK_SOFTMAX(.x = x, .y = x, .mask = BSK_SOFTMAX_CAUSAL, .diagonal = seen.cols - 700), 1,
        i % 3 == 0);
    trial_free(&test);
  }
}

// Each row starts at another place in its 16 bytes, and in y perhaps at yet another than in x.
static void odd_rows(void **state) {
  static const int64_t lengths[] = {1, 3, 9, 127, 1023, 4097, 32767, 50257};
  for (size_t i = 0; i < 3 * COUNT_OF(lengths); i++) {
    trial test = trial_new((int)i);
    const int64_t cols = lengths[i / 3];
    const bsk_operand x = bsk_dense(cols > 5000 ? 2 : 9, cols, BSK_F16 + i % 3);
    bsk_softmax_params params = *BSK_SOFTMAX(.x = x, .y = x, .mask = i % 5 == 0);
    if (i % 4 == 1) params.y.row_stride += 2;
    if (i % 4 == 2) params.y.alignment = bsk_type_size(x.type);
    if (params.mask) params.diagonal = cols / 2 - 2;
    check_both_ways(*state, &test, &params, 1, i % 4 == 0);
  }
  EXPECT_VARIANTS(*state, "sm80-rows");
}

static void special_rows(void **state) {
  const target *on = *state;
  bsk_layout *layout = layout_from_picture(bsk_grid(32, 128, 32), "x.xx");
  const bsk_operand operand = bsk_sparse(layout, BSK_F32);
  tensor x = tensor_new(on->context, operand), y = tensor_new(on->context, operand);
  for (int col = 0; col < 128; col++) {
    x.values[128 + col] = -INFINITY;
    x.values[2 * 128 + col] = -FLT_MAX;
    x.values[3 * 128 + col] = col == 70 ? 1e30 : 0;
    x.values[4 * 128 + col] = col == 70 ? NAN : 0;
  }
  tensor_upload(&x, 0);
  bsk_plan *plan;
  assert_ok(bsk_softmax_plan(on->context, BSK_SOFTMAX(.x = operand, .y = operand), &plan));
  assert_ok(
      bsk_softmax(plan, BSK_SOFTMAX_ARGS(.x = x.data, .y = y.data, .scale = &(float){0.9f}), NULL));
  tensor_download(&y);
  tensor_fill(&x, 3);
  assert_ok(bsk_softmax_backward(
      plan, BSK_SOFTMAX_BACKWARD_ARGS(.y = y.data, .dy = x.data, .dx = x.data), NULL));
  tensor_download(&x);
  for (int col = 0; col < 128; col++) {
    if (y.offsets[col] < 0) continue;
    assert_true(agrees(y.values[col], 1.0 / 96, 1e-9));
    assert_true(y.values[128 + col] == 0 && x.values[128 + col] == 0);
    assert_true(agrees(y.values[2 * 128 + col], 1.0 / 96, 1e-9));
    assert_true(y.values[3 * 128 + col] == (col == 70));
    assert_true(isnan(y.values[4 * 128 + col]));
  }
  bsk_plan_destroy(plan);
  tensor_free(&x);
  tensor_free(&y);
  bsk_layout_destroy(layout);
}

static void gradient_agrees_with_finite_differences(void **state) {
  const target *on = *state;
  const float scale = 0.7f;
  const double step = 0x1p-6;
  trial test = trial_new(1);
  const bsk_operand operand =
      bsk_sparse(keep_layout(&test, layout_from_picture(bsk_grid(20, 40, 16), "x.x/xx.")), BSK_F32);
  tensor x = random_tensor(on->context, &test, operand),
         dy = random_tensor(on->context, &test, operand);
  tensor y = tensor_new(on->context, operand), dx = tensor_new(on->context, operand);
  bsk_plan *plan;
  assert_ok(bsk_softmax_plan(on->context, BSK_SOFTMAX(.x = operand, .y = operand), &plan));
  const bsk_softmax_args *forward = BSK_SOFTMAX_ARGS(.x = x.data, .y = y.data, .scale = &scale);
  assert_ok(bsk_softmax(plan, forward, NULL));
  assert_ok(bsk_softmax_backward(
      plan, BSK_SOFTMAX_BACKWARD_ARGS(.y = y.data, .dy = dy.data, .dx = dx.data, .scale = &scale),
      NULL));
  tensor_download(&dx);
  for (int64_t i = 0; i < x.count; i += 7) {
    if (x.offsets[i] < 0) continue;
    const double middle = x.values[i];
    double slope = 0;
    for (int side = -1; side <= 1; side += 2) {
      x.values[i] = middle + side * step;
      tensor_upload(&x, 0);
      assert_ok(bsk_softmax(plan, forward, NULL));
      tensor_download(&y);
      for (int64_t j = 0; j < y.count; j++) slope += side * y.values[j] * dy.values[j] / (2 * step);
    }
    x.values[i] = middle;
    assert_true(agrees(dx.values[i], slope, 1e-4));
  }
  tensor *all[] = {&x, &dx, &y, &dy};
  for (size_t i = 0; i < COUNT_OF(all); i++) tensor_free(all[i]);
  bsk_plan_destroy(plan);
  trial_free(&test);
}

static void runs_may_be_shorter(void **state) {
  const target *on = *state;
  bsk_plan *plan;
  const bsk_operand most = bsk_dense(100, 64, BSK_F16);
  assert_ok(bsk_softmax_plan(on->context, BSK_SOFTMAX(.x = most, .y = most), &plan));
  for (int64_t cols = 39; cols <= 40; cols++) {
    trial test = trial_new((int)cols);
    bsk_operand used = bsk_dense(7, cols, BSK_F16);
    used.row_stride = most.row_stride;
    tensor x = random_tensor(on->context, &test, used), y = tensor_new(on->context, used);
    assert_ok(bsk_softmax(
        plan, BSK_SOFTMAX_ARGS(.x = x.data, .y = y.data, .rows = &used.rows, .cols = &cols), NULL));
    expect_softmax(&test, BSK_SOFTMAX(.x = used), 1, &x, &y);
    tensor_free(&x);
    tensor_free(&y);
  }
  bsk_plan_destroy(plan);
}

static void bad_input_is_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = layout_from_picture(bsk_grid(32, 32, 16), "x./xx");
  bsk_layout *other = layout_from_picture(bsk_grid(32, 32, 16), "xx/.x");
  const bsk_operand x = bsk_sparse(layout, BSK_F16), whole = bsk_sparse(layout, BSK_I32);
  bsk_plan *plan = NULL;
#define REFUSED(status, words, ...)                                                                \
  assert_refused(bsk_softmax_plan(context, BSK_SOFTMAX(__VA_ARGS__), &plan), status, words)
  REFUSED(BSK_ERROR_INVALID, "y.format is 0", .x = x);
  REFUSED(BSK_ERROR_INVALID, "same layout", .x = x, .y = bsk_sparse(other, BSK_F16));
  REFUSED(BSK_ERROR_INVALID, "32 x 32 and y is 1 x 1 x 16 x 32", .x = x,
          .y = bsk_dense(16, 32, BSK_F16));
  REFUSED(BSK_ERROR_UNSUPPORTED, "x is i32", .x = whole, .y = whole);
  REFUSED(BSK_ERROR_INVALID, "mask is 2", .x = x, .y = x, .mask = 2);
  REFUSED(BSK_ERROR_INVALID, "not causal", .x = x, .y = x, .diagonal = 1);
  assert_refused(bsk_softmax_plan(NULL, BSK_SOFTMAX(.x = x, .y = x), &plan), BSK_ERROR_INVALID,
                 "context is NULL");
  assert_refused(bsk_softmax_plan(context, NULL, &plan), BSK_ERROR_INVALID, "params is NULL");
  assert_null(plan);

  assert_ok(bsk_softmax_plan(context, BSK_SOFTMAX(.x = x, .y = x), &plan));
  buffer memory = buffer_new(context, 2 * bsk_operand_bytes(x), 16);
  char *data = memory.data;
#define RUN_REFUSED(words, ...)                                                                    \
  assert_refused(bsk_softmax(plan, BSK_SOFTMAX_ARGS(__VA_ARGS__), NULL), BSK_ERROR_INVALID, words)
  RUN_REFUSED("x is NULL", .y = data);
  RUN_REFUSED("alignment of 16", .x = data, .y = data + 2);
  RUN_REFUSED("y overlaps x", .x = data, .y = data + 16);
  RUN_REFUSED("its layout has 32", .x = data, .y = data, .rows = &(int64_t){16});
  assert_refused(bsk_softmax_backward(plan, BSK_SOFTMAX_BACKWARD_ARGS(.y = data, .dx = data), NULL),
                 BSK_ERROR_INVALID, "dy is NULL");
  assert_refused(bsk_move(plan, BSK_MOVE_ARGS(.in = data), NULL), BSK_ERROR_INVALID,
                 "for bsk_softmax");
  buffer_free(&memory);
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
  bsk_layout_destroy(other);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_problems),
      cmocka_unit_test(long_rows),
      cmocka_unit_test(odd_rows),
      cmocka_unit_test(special_rows),
      cmocka_unit_test(gradient_agrees_with_finite_differences),
      cmocka_unit_test(runs_may_be_shorter),
      cmocka_unit_test(bad_input_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
