// Gather, scatter, and the layouts that indices reach.
#include <math.h>
#include <stdlib.h>

#include "memory/variety.h"

typedef struct problem {
  bsk_axis axis;
  tensor listed, index, weights, addressed; // weights.data is NULL if there are none
} problem;

static int64_t *along(shape *extents, bsk_axis axis) {
  int64_t *by_axis[] = {&extents->cols, &extents->rows, &extents->heads, &extents->batch};
  return by_axis[axis];
}

static double weight_at(const problem *it, int64_t i) {
  return it->weights.data ? broadcast_at(&it->weights, place_in(&it->listed, i)) : 1;
}

enum { ABSENT = -1, BAD = -2 };

// The addressed element of the i-th listed one.
static int64_t addressed_by(const problem *it, int64_t i) {
  const tensor *addressed = &it->addressed;
  if (it->listed.offsets[i] < 0) return ABSENT;
  shape place = place_in(&it->listed, i);
  shape extents = {addressed->batch, addressed->heads, addressed->rows, addressed->cols};
  const int64_t index = (int64_t)broadcast_at(&it->index, place);
  if (index < 0 || index >= *along(&extents, it->axis)) return BAD;
  *along(&place, it->axis) = index;
  return addressed->offsets[index_of(addressed, place)] < 0 ? ABSENT : index_of(addressed, place);
}

static void fill_indices(trial *test, tensor *index, int64_t extent) {
  const double strays[] = {-1, (double)extent, index->operand.type == BSK_I64 ? 0x1p32 : INT32_MIN};
  for (int64_t i = 0; i < index->count; i++)
    index->values[i] = extent && pick(test, 20) ? (double)pick(test, extent) : PICK(test, strays);
  tensor_upload(index, pick(test, 2) ? -7 : 0);
}

// A third each: sparse operands along columns, whole dense rows, and anything.
static problem any_problem(const target *on, trial *test, bsk_type type, bool may_weigh) {
  const int64_t kind = pick(test, 3);
  const bool columns = kind == 0, rows = kind == 1;
  problem it = {.axis = columns ? BSK_AXIS_COL : rows ? BSK_AXIS_ROW : pick(test, 4)};
  shape listed = any_shape(test);
  if (rows) listed.cols = (listed.cols + 15) / 16 * 16 * (test->block == 16 ? 9 : 1);
  shape addressed = listed, vector = listed;
  vector.cols = 1;
  *along(&addressed, it.axis) =
      it.axis >= BSK_AXIS_HEAD ? 1 + pick(test, 3) : any_shape(test).rows + 5;
  if (pick(test, 6) == 0) addressed.batch = 1;
  if (kind == 2) addressed.rows += pick(test, 20);

  const bsk_operand lead = rows      ? any_dense(test, listed, type)
                           : columns ? any_sparse(test, listed, test->block, type)
                                     : any_operand(test, listed, type);
  const bsk_type index_type = pick(test, 2) ? BSK_I32 : BSK_I64;
  it.listed = random_tensor(on->context, test, lead);
  it.index = tensor_new(on->context, rows ? any_dense(test, vector, index_type)
                                          : stored_like(test, lead, index_type));
  fill_indices(test, &it.index, *along(&addressed, it.axis));
  if (may_weigh && type <= BSK_F32 && !columns && pick(test, 2))
    it.weights = random_tensor(on->context, test, any_dense(test, vector, any_wide_float(test)));
  if (kind == 2) test->block = 16 << pick(test, 3);
  it.addressed = random_tensor(on->context, test,
                               rows      ? any_dense(test, addressed, type)
                               : columns ? any_sparse(test, addressed, test->block, type)
                                         : any_operand(test, addressed, type));
  return it;
}

static void problem_free(problem *it) {
  tensor_free(&it->listed);
  tensor_free(&it->index);
  tensor_free(&it->addressed);
  if (it->weights.data) tensor_free(&it->weights);
}

static tensor new_counter(const target *on) {
  tensor counter = tensor_new(on->context, bsk_dense(1, 1, BSK_I64));
  tensor_fill(&counter, 5);
  return counter;
}

static void expect_count(const problem *it, tensor *counter) {
  int64_t bad = 5;
  for (int64_t i = 0; i < it->listed.count; i++) bad += addressed_by(it, i) == BAD;
  tensor_download(counter);
  assert_int_equal(counter->values[0], bad);
  tensor_free(counter);
}

// A dense operand's plan is made for more rows than the run has, where its strides allow that.
static bsk_operand roomier(const tensor *matrix, bsk_axis axis) {
  bsk_operand operand = matrix->operand;
  const bool alone = operand.batch * operand.heads == 1 && operand.orientation == BSK_AS_STORED;
  if (!operand.layout && alone && axis == BSK_AXIS_ROW) operand.rows += 40;
  return operand;
}

static void gather(const target *on, problem *it) {
  bsk_plan *plan;
  assert_ok(bsk_gather_plan(on->context,
                            BSK_GATHER(.in = roomier(&it->addressed, it->axis),
                                       .index = it->index.operand, .out = it->listed.operand,
                                       .weights = it->weights.operand, .axis = it->axis),
                            &plan));
  note_variant(plan);
  tensor counter = new_counter(on);
  assert_ok(bsk_gather(plan,
                       BSK_GATHER_ARGS(.in = it->addressed.data, .index = it->index.data,
                                       .weights = it->weights.data, .out = it->listed.data,
                                       .bad_indices = counter.data, .in_rows = &it->addressed.rows),
                       NULL));
  expect_count(it, &counter);
  bsk_plan_destroy(plan);
}

static void scatter(const target *on, problem *it, bsk_reduction reduction,
                    bsk_scatter_start start) {
  bsk_plan *plan;
  assert_ok(bsk_scatter_plan(on->context,
                             BSK_SCATTER(.in = it->listed.operand, .index = it->index.operand,
                                         .out = roomier(&it->addressed, it->axis),
                                         .weights = it->weights.operand, .axis = it->axis,
                                         .reduction = reduction, .start = start),
                             &plan));
  note_variant(plan);
  tensor counter = new_counter(on);
  buffer workspace = buffer_new(on->context, bsk_plan_workspace_bytes(plan), 16);
  bsk_scatter_args args =
      *BSK_SCATTER_ARGS(.in = it->listed.data, .index = it->index.data, .weights = it->weights.data,
                        .out = it->addressed.data, .bad_indices = counter.data,
                        .out_rows = &it->addressed.rows, .workspace = workspace.data);
  if (workspace.bytes)
    assert_refused(bsk_scatter(plan, &args, NULL), BSK_ERROR_INVALID, "workspace_bytes is 0");
  args.workspace_bytes = workspace.bytes;
  assert_ok(bsk_scatter(plan, &args, NULL));
  expect_count(it, &counter);
  buffer_free(&workspace);
  bsk_plan_destroy(plan);
}

static void check_gather(const target *on, const trial *test, problem *it) {
  double *expected = zeroed(it->listed.count, sizeof(double)),
         *slack = zeroed(it->listed.count, sizeof(double));
  for (int64_t i = 0; i < it->listed.count; i++) {
    const int64_t from = addressed_by(it, i);
    expected[i] = from < 0 ? 0 : weight_at(it, i) * it->addressed.values[from];
    slack[i] = rounding_error(BSK_F32, expected[i]);
  }
  gather(on, it);
  expect_values(test, &it->listed, expected, it->weights.data ? slack : NULL);
  free(expected);
  free(slack);
}

static void check_scatter(const target *on, const trial *test, problem *it, bsk_reduction reduction,
                          bsk_scatter_start start) {
  tensor *out = &it->addressed;
  double *expected = zeroed(out->count, sizeof(double)),
         *slack = zeroed(out->count, sizeof(double));
  bool *holds = zeroed(out->count, sizeof *holds);
  for (int64_t i = 0; start && i < out->count; i++) {
    expected[i] = out->values[i];
    slack[i] = 0x1p-20 * fabs(expected[i]);
    holds[i] = reduction != BSK_REDUCTION_NONE;
  }
  scatter(on, it, reduction, start);
  tensor_download(out);
  for (int64_t i = 0; i < it->listed.count; i++) {
    const int64_t to = addressed_by(it, i);
    if (to < 0) continue;
    const double value = weight_at(it, i) * it->listed.values[i];
    if (reduction == BSK_REDUCTION_SUM)
      expected[to] += value;
    else if (!holds[to] || isnan(value) ||
             (reduction ? value > expected[to] : value == out->values[to]))
      expected[to] = value; // any one of the elements may overwrite the others
    slack[to] += 0x1p-20 * fabs(value);
    holds[to] = true;
  }
  expect_values(test, out, expected, reduction == BSK_REDUCTION_SUM ? slack : NULL);
  free(expected);
  free(slack);
  free(holds);
}

static void random_gathers(void **state) {
  for (int seed = 0; seed < random_case_count(110); seed++) {
    trial test = trial_new(seed);
    problem it =
        any_problem(*state, &test, seed % 2 ? any_type(&test) : any_wide_float(&test), true);
    check_gather(*state, &test, &it);
    problem_free(&it);
    trial_free(&test);
  }
  EXPECT_VARIANTS(*state, "sm80-staged", "sm80-rows", "generic");
}

static void random_scatters(void **state) {
  static const bsk_type reducible[] = {BSK_F16, BSK_BF16, BSK_F32, BSK_F16, BSK_BF16,
                                       BSK_F32, BSK_F64,  BSK_I32, BSK_I64};
  for (int seed = 0; seed < random_case_count(220); seed++) {
    trial test = trial_new(seed);
    const bsk_reduction reduction = pick(&test, 3);
    problem it = any_problem(*state, &test, reduction ? PICK(&test, reducible) : any_type(&test),
                             reduction == BSK_REDUCTION_SUM);
    check_scatter(*state, &test, &it, reduction, seed % 2);
    problem_free(&it);
    trial_free(&test);
  }
  EXPECT_VARIANTS(*state, "sm80-staged", "sm80-rows", "generic");
}

// One row of `count` elements into one of `extent`, all stored, with indices and values of zero.
static problem one_row(const target *on, trial *test, bool sparse, bsk_type type, int64_t count,
                       int64_t extent) {
  bsk_layout *listed, *addressed;
  assert_ok(bsk_layout_full(bsk_grid(1, count, 16), &listed));
  assert_ok(bsk_layout_full(bsk_grid(1, extent, 16), &addressed));
  keep_layout(test, listed);
  keep_layout(test, addressed);
  problem it = {.listed = tensor_new(on->context, bsk_sparse(listed, type)),
                .index = tensor_new(on->context, bsk_sparse(listed, BSK_I32)),
                .addressed = tensor_new(on->context, sparse ? bsk_sparse(addressed, type)
                                                            : bsk_dense(1, extent, type))};
  tensor_fill(&it.index, 0);
  return it;
}

static void sums_are_wide_and_strays_write_nothing(void **state) {
  for (int sparse = 0; sparse < 2; sparse++) {
    trial test = trial_new(0);
    problem it = one_row(*state, &test, sparse, BSK_BF16, 4097, 2);
    tensor_fill(&it.listed, 1);
    it.index.values[1] = -1;
    tensor_upload(&it.index, 0);
    scatter(*state, &it, BSK_REDUCTION_SUM, BSK_SCATTER_FROM_NOTHING);
    expect_values(&test, &it.addressed, (double[]){4096, 0}, NULL);
    problem_free(&it);
    trial_free(&test);
  }
}

static void maxima_of_awkward_floats(void **state) {
  const double values[] = {-1,        -0.0,      -2,        -3e38f, -3e38f, -3e38f,
                           -INFINITY, -INFINITY, -INFINITY, 1,      NAN,    2};
  for (int sparse = 0; sparse < 2; sparse++) {
    trial test = trial_new(0);
    problem it = one_row(*state, &test, sparse, BSK_F32, COUNT_OF(values), 5);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
      const size_t place = i / 3;
      it.listed.values[i] = values[i];
      it.index.values[i] = (double)place;
    }
    tensor_upload(&it.listed, 0);
    tensor_upload(&it.index, 0);
    scatter(*state, &it, BSK_REDUCTION_MAX, BSK_SCATTER_FROM_NOTHING);
    expect_values(&test, &it.addressed, (double[]){0, -3e38f, -INFINITY, NAN, 0}, NULL);
    problem_free(&it);
    trial_free(&test);
  }
}

// Within shared memory, and beyond it.
static void long_rows(void **state) {
  for (int64_t length = 20000; length <= 60000; length += 40000) {
    trial test = trial_new(0);
    problem it = one_row(*state, &test, true, BSK_F16, 9000, length);
    fill_indices(&test, &it.index, length);
    tensor_fill_normal(&it.addressed, &test.random);
    check_gather(*state, &test, &it);
    check_scatter(*state, &test, &it, BSK_REDUCTION_SUM, BSK_SCATTER_FROM_OUT);
    problem_free(&it);
    trial_free(&test);
  }
  EXPECT_VARIANTS(*state, "sm80-staged", "generic");
}

static void many_rows_are_reversed(void **state) {
  enum { ROWS = 65536 };
  const target *on = *state;
  trial test = trial_new(0);
  for (int64_t cols = 1; cols <= 4; cols += 3) {
    problem it = {.axis = BSK_AXIS_ROW,
                  .listed = tensor_new(on->context, bsk_dense(ROWS, cols, BSK_F32)),
                  .index = tensor_new(on->context, bsk_dense(ROWS, 1, BSK_I32)),
                  .addressed = random_tensor(on->context, &test, bsk_dense(ROWS, cols, BSK_F32))};
    for (int i = 0; i < ROWS; i++) it.index.values[i] = ROWS - 1 - i;
    tensor_upload(&it.index, 0);
    check_gather(on, &test, &it);
    problem_free(&it);
  }
}

// Gather is linear, so its finite difference along any x is its value there.
static void summing_scatter_is_the_gradient_of_gather(void **state) {
  for (int seed = 0; seed < 18; seed++) {
    trial test = trial_new(seed);
    problem it = any_problem(*state, &test, BSK_F32, false);
    double *x = zeroed(it.addressed.count, sizeof *x), *y = zeroed(it.listed.count, sizeof *y),
           difference = 0;
    tensor_fill_integers(&it.addressed, &test.random, -9, 9);
    gather(*state, &it);
    tensor_download(&it.listed);
    for (int64_t i = 0; i < it.addressed.count; i++) x[i] = it.addressed.values[i];
    for (int64_t i = 0; i < it.listed.count; i++) y[i] = it.listed.values[i];
    tensor_fill_integers(&it.listed, &test.random, -9, 9);
    scatter(*state, &it, BSK_REDUCTION_SUM, BSK_SCATTER_FROM_NOTHING);
    tensor_download(&it.addressed);
    for (int64_t i = 0; i < it.listed.count; i++) difference += y[i] * it.listed.values[i];
    for (int64_t i = 0; i < it.addressed.count; i++) difference -= x[i] * it.addressed.values[i];
    assert_true(difference == 0);
    free(x);
    free(y);
    problem_free(&it);
    trial_free(&test);
  }
}

static void indices_reach_exactly_their_blocks(void **state) {
  const target *on = *state;
  for (int seed = 0; seed < 24; seed++) {
    trial test = trial_new(seed);
    test.block = 16;
    shape listed = any_shape(&test), addressed = listed;
    problem it = {.axis = seed % 4,
                  .index =
                      tensor_new(on->context, any_operand(&test, listed, BSK_I32 + seed / 4 % 2))};
    const int64_t extent = *along(&addressed, it.axis) = it.axis >= BSK_AXIS_HEAD ? 5 : 150;
    if (seed % 5 == 0 && it.axis != BSK_AXIS_BATCH) addressed.batch = 1;
    for (int64_t i = 0; i < it.index.count; i++)
      it.index.values[i] = pick(&test, 150) ? -1 : (double)pick(&test, extent + 1);
    tensor_upload(&it.index, 0);
    const bsk_block_grid grid = bsk_grid_batched(bsk_grid(addressed.rows, addressed.cols, 32),
                                                 addressed.batch, addressed.heads);
    bsk_layout *reached;
    assert_ok(bsk_layout_from_indices(
        on->context, grid,
        BSK_INDICES(.index = it.index.operand, .values = it.index.data, .axis = it.axis), NULL,
        &reached));
    it.listed = it.index;
    it.addressed = tensor_new(on->context, bsk_sparse(keep_layout(&test, reached), BSK_U8));
    bool *needed = zeroed(bsk_layout_blocks(reached), sizeof *needed);
    for (int64_t i = 0; i < it.index.count; i++) {
      const int64_t to = addressed_by(&it, i);
      assert_false(to == ABSENT && it.index.offsets[i] >= 0);
      if (to >= 0) needed[it.addressed.offsets[to] / (32 * 32)] = true;
    }
    for (int64_t i = 0; i < bsk_layout_blocks(reached); i++) assert_true(needed[i]);
    free(needed);
    tensor_free(&it.index);
    tensor_free(&it.addressed);
    trial_free(&test);
  }
}

static void bad_input_is_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  const bsk_operand values = bsk_dense(4, 8, BSK_F32), index = bsk_dense(4, 8, BSK_I32),
                    bytes = bsk_dense(4, 8, BSK_U8);
  bsk_plan *plan = NULL;
  bsk_layout *layout = NULL;
#define REFUSED(status, words, ...)                                                                \
  assert_refused(bsk_scatter_plan(context, BSK_SCATTER(__VA_ARGS__), &plan), status, words)
  REFUSED(BSK_ERROR_INVALID, "index.format is 0", .in = values, .out = values);
  REFUSED(BSK_ERROR_UNSUPPORTED, "index is f32", .in = values, .index = values, .out = values);
  REFUSED(BSK_ERROR_UNSUPPORTED, "one type", .in = values, .index = index, .out = bytes);
  REFUSED(BSK_ERROR_INVALID, "off the axis", .in = values, .index = index,
          .out = bsk_dense(3, 8, BSK_F32));
  REFUSED(BSK_ERROR_INVALID, "axis is 4", .in = values, .index = index, .out = values, .axis = 4);
  REFUSED(BSK_ERROR_INVALID, "start is 2", .in = values, .index = index, .out = values, .start = 2);
  REFUSED(BSK_ERROR_UNSUPPORTED, "out is u8", .in = bytes, .index = index, .out = bytes,
          .reduction = BSK_REDUCTION_SUM);
  REFUSED(BSK_ERROR_UNSUPPORTED, "not the sum", .in = values, .index = index, .out = values,
          .weights = values);
  assert_refused(bsk_layout_from_indices(context, bsk_grid(3, 8, 16), BSK_INDICES(.index = index),
                                         NULL, &layout),
                 BSK_ERROR_INVALID, "the grid is 1 x 1 x 3 x 8");
  assert_refused(bsk_layout_from_indices(context, bsk_grid(4, 8, 16), BSK_INDICES(.index = index),
                                         NULL, &layout),
                 BSK_ERROR_INVALID, "values is NULL");
  assert_true(!plan && !layout);

  assert_ok(
      bsk_gather_plan(context, BSK_GATHER(.in = values, .index = index, .out = values), &plan));
  buffer memory = buffer_new(context, 256, 16);
  char *in = memory.data, *out = in + 128;
#define RUN_REFUSED(words, ...)                                                                    \
  assert_refused(bsk_gather(plan, BSK_GATHER_ARGS(.in = in, __VA_ARGS__), NULL),                   \
                 BSK_ERROR_INVALID, words)
  RUN_REFUSED("index is NULL", .out = out);
  RUN_REFUSED("out overlaps index", .index = out, .out = out);
  RUN_REFUSED("the plan has none", .index = in, .out = out, .weights = in);
  RUN_REFUSED("bad_indices overlaps out", .index = in, .out = out, .bad_indices = (void *)out);
  RUN_REFUSED("off the axis", .index = in, .out = out, .in_rows = &(int64_t){3});
  assert_refused(bsk_scatter(plan, BSK_SCATTER_ARGS(.in = in), NULL), BSK_ERROR_INVALID,
                 "for bsk_gather");
  buffer_free(&memory);
  bsk_plan_destroy(plan);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_gathers),
      cmocka_unit_test(random_scatters),
      cmocka_unit_test(sums_are_wide_and_strays_write_nothing),
      cmocka_unit_test(maxima_of_awkward_floats),
      cmocka_unit_test(long_rows),
      cmocka_unit_test(many_rows_are_reversed),
      cmocka_unit_test(summing_scatter_is_the_gradient_of_gather),
      cmocka_unit_test(indices_reach_exactly_their_blocks),
      cmocka_unit_test(bad_input_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
