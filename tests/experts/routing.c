// Routing and combining against their definitions.
#include <math.h>
#include <stdlib.h>

#include "support/tensor.h"

enum { OFFSETS, ROWS, SOURCES, ORDER, BAD_IDS, RESULTS };

// Expert by expert and in their order, the choices must take the rows from 0 on.
static void check_routes(const tensor *ids, int64_t count, int32_t experts, const tensor *of) {
  int64_t row = 0, bad = 0;
  for (int32_t expert = 0; expert <= experts; expert++) {
    assert_int_equal((int64_t)of[OFFSETS].values[expert], row);
    for (int64_t choice = 0; expert < experts && choice < count; choice++) {
      if (ids->values[choice] != expert) continue;
      assert_int_equal((int64_t)of[ROWS].values[choice], row);
      assert_int_equal((int64_t)of[ORDER].values[row], choice);
      assert_int_equal((int64_t)of[SOURCES].values[row++], choice / ids->cols);
    }
  }
  for (; row < count; row++)
    assert_true(of[SOURCES].values[row] == -1 && of[ORDER].values[row] == -1);
  for (int64_t choice = 0; choice < count; choice++) {
    const double id = ids->values[choice];
    bad += id < -1 || id >= experts;
    if (id < 0 || id >= experts) assert_true(of[ROWS].values[choice] == -1);
  }
  assert_int_equal((int64_t)of[BAD_IDS].values[0], bad);
}

// Frees the ids.
static void route(bsk_context *context, tensor ids, int64_t tokens, int32_t experts) {
  const int64_t count = tokens * ids.cols, lengths[] = {experts + 1, count, count, count, 1};
  tensor of[RESULTS];
  for (int i = 0; i < RESULTS; i++) { // -1, which is poison, is a result here
    of[i] = tensor_new(context, bsk_dense(1, lengths[i], BSK_I32));
    tensor_fill(&of[i], -5);
  }
  bsk_plan *plan;
  tensor_upload(&ids, 0);
  assert_ok(bsk_route_plan(context, BSK_ROUTE(.ids = ids.operand, .experts = experts), &plan));
  buffer workspace = buffer_new(context, bsk_plan_workspace_bytes(plan), 16);
  assert_ok(
      bsk_route(plan,
                BSK_ROUTE_ARGS(.ids = ids.data, .offsets = of[OFFSETS].data, .rows = of[ROWS].data,
                               .sources = of[SOURCES].data, .order = of[ORDER].data,
                               .bad_ids = of[BAD_IDS].data, .tokens = &tokens,
                               .workspace = workspace.data, .workspace_bytes = workspace.bytes),
                NULL));
  for (int i = 0; i < RESULTS; i++) tensor_download(&of[i]);
  check_routes(&ids, count, experts, of);
  for (int i = 0; i < RESULTS; i++) tensor_free(&of[i]);
  buffer_free(&workspace);
  bsk_plan_destroy(plan);
  tensor_free(&ids);
}

static bool route_seed(target *on, uint64_t seed) {
  static const int32_t experts[] = {1, 3, 31, 32, 64, 257, BSK_MOST_EXPERTS};
  static const double strays[] = {-1, -1, -2, INT32_MAX, INT32_MIN, 0x1p32};
  rng random = {seed + 1};
  const int32_t count = experts[seed % COUNT_OF(experts)];
  bsk_operand operand =
      bsk_dense(draw_extent(&random, 3000), rng_below(&random, 10), seed % 2 ? BSK_I64 : BSK_I32);
  operand.row_stride += rng_below(&random, 2);
  tensor ids = tensor_new(on->context, operand);
  for (int64_t i = 0; i < ids.count; i++)
    ids.values[i] = seed % 3 && one_in(&random, 9)
                        ? strays[rng_below(&random, 5 + seed % 2)]
                        : (double)rng_below(&random, count + (seed % 3 > 0));
  route(on->context, ids, one_in(&random, 3) ? rng_below(&random, ids.rows + 1) : ids.rows, count);
  return true;
}

static void random_routes(void **state) { run_random_cases(*state, 60, route_seed); }

// So each token chooses it twice. There are more choices than one round of every warp takes.
static void all_choose_one_expert(void **state) {
  bsk_context *context = ((target *)*state)->context;
  for (int id = -1; id <= 3; id += 4) {
    tensor ids = tensor_new(context, bsk_dense(90001, 2, BSK_I32));
    for (int64_t i = 0; i < ids.count; i++) ids.values[i] = id;
    route(context, ids, ids.rows, 5);
  }
}

// ---- Combining ----

typedef struct mixture {
  tensor in, rows, weights, out, d_in, d_weights;
  bool weighted;
  int64_t tokens, in_rows; // of the run
} mixture;

static bsk_operand draw_matrix(rng *random, int64_t rows, int64_t cols) {
  bsk_operand operand = bsk_dense(rows, cols, BSK_F16 + rng_below(random, 3));
  if (!one_in(random, 4)) operand.row_stride = (cols + 7) / 8 * 8;
  if (one_in(random, 6)) operand.alignment = 4;
  return operand;
}

// Rows are distinct, and a few lie outside `in`.
static mixture draw_mixture(bsk_context *context, rng *random) {
  const int64_t tokens = draw_extent(random, 40) % 70, choices = rng_below(random, 11);
  const int64_t width =
      one_in(random, 4) ? 1100 + rng_below(random, 1000) : draw_extent(random, 99);
  mixture it = {.in = tensor_new(context, draw_matrix(random, tokens * choices, width)),
                .rows = tensor_new(context, bsk_dense(tokens, choices, BSK_I32)),
                .weights = tensor_new(context, draw_matrix(random, tokens, choices)),
                .out = tensor_new(context, draw_matrix(random, tokens, width)),
                .weighted = !one_in(random, 4)};
  it.d_in = tensor_new(context, it.in.operand),
  it.d_weights = tensor_new(context, it.weights.operand);
  it.tokens = one_in(random, 3) ? rng_below(random, tokens + 1) : tokens;
  it.in_rows = one_in(random, 3) ? rng_below(random, it.in.rows + 1) : it.in.rows;
  for (int64_t i = 0; i < it.rows.count; i++) {
    const int64_t other = rng_below(random, i + 1);
    it.rows.values[i] = it.rows.values[other];
    it.rows.values[other] = one_in(random, 9) ? (i % 2 ? -1 : INT32_MAX) : (double)i;
  }
  tensor_upload(&it.rows, 0);
  tensor_fill_normal(&it.in, random);
  it.weighted ? tensor_fill_normal(&it.weights, random) : tensor_fill(&it.weights, 1);
  return it;
}

static int64_t row_of(const mixture *it, int64_t choice) {
  const double row = it->rows.values[choice];
  return row >= 0 && row < (double)it->in_rows && choice / it->rows.cols < it->tokens ? (int64_t)row
                                                                                      : -1;
}

static void expect_sum(const tensor *out, int64_t at, double sum, double magnitude, int64_t terms) {
  const double error = (double)terms * 0x1p-24 * magnitude;
  if (!agrees(out->values[at], sum, error + rounding_error(out->operand.type, fabs(sum) + error)))
    fail_test("element %ld is %g, not %g", (long)at, out->values[at], sum);
}

static void check_forward(const mixture *it) {
  const int64_t width = it->out.cols, choices = it->rows.cols;
  for (int64_t at = 0; at < it->out.count; at++) {
    double sum = at / width < it->tokens ? 0 : NAN, magnitude = 0;
    for (int64_t choice = at / width * choices; choice < (at / width + 1) * choices; choice++) {
      const int64_t row = row_of(it, choice);
      const double term =
          row < 0 ? 0 : it->weights.values[choice] * it->in.values[row * width + at % width];
      sum += term, magnitude += fabs(term);
    }
    expect_sum(&it->out, at, sum, magnitude, choices + 1);
  }
}

// `out` holds its gradient.
static void check_backward(const mixture *it, const tensor *d_in, bool in_place) {
  const int64_t width = it->out.cols;
  bool *named = zeroed(it->in.rows, sizeof *named);
  for (int64_t choice = 0; choice < it->rows.count; choice++) {
    const int64_t row = row_of(it, choice), token = choice / it->rows.cols;
    double sum = it->weighted && token < it->tokens ? 0 : NAN, magnitude = 0;
    for (int64_t col = 0; row >= 0 && col < width; col++) {
      const double gradient = it->out.values[token * width + col],
                   term = gradient * it->in.values[row * width + col];
      const double scaled = gradient * it->weights.values[choice];
      expect_sum(d_in, row * width + col, scaled, fabs(scaled), 1);
      sum += term, magnitude += fabs(term), named[row] = true;
    }
    expect_sum(&it->d_weights, choice, sum, magnitude, width + 1);
  }
  for (int64_t at = 0; at < d_in->count; at++)
    if (!named[at / width])
      assert_true(agrees(d_in->values[at], in_place ? it->in.values[at] : NAN, 0));
  free(named);
}

static bool combine_seed(target *on, uint64_t seed) {
  rng random = {seed + 1};
  mixture it = draw_mixture(on->context, &random);
  const void *weights = it.weighted ? it.weights.data : NULL;
  bsk_plan *plan;
  assert_ok(bsk_combine_plan(
      on->context,
      BSK_COMBINE(.in = it.in.operand, .rows = it.rows.operand, .out = it.out.operand,
                  .weights = it.weighted ? it.weights.operand : (bsk_operand){0}),
      &plan));
  assert_ok(bsk_combine(plan,
                        BSK_COMBINE_ARGS(.in = it.in.data, .rows = it.rows.data, .weights = weights,
                                         .out = it.out.data, .tokens = &it.tokens,
                                         .in_rows = &it.in_rows),
                        NULL));
  tensor_download(&it.out);
  check_forward(&it);

  const bool in_place = seed % 2;
  if (in_place)
    memcpy(it.d_in.values, it.in.values, it.in.count * sizeof(double)), tensor_upload(&it.d_in, 0);
  tensor_fill_normal(&it.out, &random);
  assert_ok(bsk_combine_backward(
      plan,
      BSK_COMBINE_BACKWARD_ARGS(.in = !it.weighted ? NULL
                                      : in_place   ? it.d_in.data
                                                   : it.in.data,
                                .rows = it.rows.data, .weights = weights, .d_out = it.out.data,
                                .d_in = it.d_in.data,
                                .d_weights = it.weighted ? it.d_weights.data : NULL,
                                .tokens = &it.tokens, .in_rows = &it.in_rows),
      NULL));
  tensor_download(&it.d_in), tensor_download(&it.d_weights);
  check_backward(&it, &it.d_in, in_place);
  tensor *all[] = {&it.in, &it.rows, &it.weights, &it.out, &it.d_in, &it.d_weights};
  for (size_t i = 0; i < COUNT_OF(all); i++) tensor_free(all[i]);
  bsk_plan_destroy(plan);
  return true;
}

static void random_combinations(void **state) { run_random_cases(*state, 60, combine_seed); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_routes),
                                     cmocka_unit_test(all_choose_one_expert),
                                     cmocka_unit_test(random_combinations)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
