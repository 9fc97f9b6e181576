#include "matmul/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "matmul/activations.h"

const type_set type_sets[] = {
    {BSK_BF16, BSK_BF16, BSK_BF16, 0},
    {BSK_F16, BSK_F16, BSK_F16, 0},
    {BSK_BF16, BSK_BF16, BSK_F32, 0},
    {BSK_F16, BSK_F16, BSK_F32, 0},
    {BSK_F32, BSK_F32, BSK_F32, 0},
    {BSK_F32, BSK_F32, BSK_F32, BSK_PRECISION_TF32},
    {BSK_I8, BSK_I8, BSK_I32, 0},
    {BSK_I8, BSK_I8, BSK_I8, 0},
    {BSK_I8, BSK_I8, BSK_F16, 0},
    {BSK_I8, BSK_I8, BSK_BF16, 0},
    {BSK_I8, BSK_I8, BSK_F32, 0},
    {BSK_F8_E4M3, BSK_F8_E4M3, BSK_BF16, 0},
    {BSK_F8_E4M3, BSK_F8_E5M2, BSK_F32, 0},
    {BSK_F8_E5M2, BSK_F8_E4M3, BSK_F16, 0},
    {BSK_F8_E5M2, BSK_F8_E5M2, BSK_F32, 0},
    {BSK_F8_E4M3, BSK_F8_E4M3, BSK_F32, BSK_PRECISION_FAST_FP8},
    {BSK_F8_E5M2, BSK_F8_E4M3, BSK_BF16, BSK_PRECISION_FAST_FP8},
};

const size_t type_set_count = COUNT_OF(type_sets);

const trial lone_epilogues[] = {
    {.args.alpha = &(const float){-2}},
    {.args.beta = -1},
    {.params.a_scale = BSK_PER_TENSOR},
    {.params.a_scale = BSK_PER_ROW},
    {.params.b_scale = BSK_PER_TENSOR},
    {.params.b_scale = BSK_PER_COL},
    {.params.bias = BSK_PER_TENSOR},
    {.params = {.bias = BSK_PER_ROW, .bias_type = BSK_BF16}},
    {.params = {.bias = BSK_PER_COL, .bias_type = BSK_F16}},
    {.params.bias = BSK_PER_COL},
    {.params.activation = BSK_ACTIVATION_RELU},
    {.params.activation = BSK_ACTIVATION_RELU, .args.relu_limit = 6},
    {.params.activation = BSK_ACTIVATION_GELU},
    {.params.activation = BSK_ACTIVATION_SILU},
    {.params.activation = BSK_ACTIVATION_RELU_GRADIENT},
    {.params.activation = BSK_ACTIVATION_RELU_GRADIENT, .args.relu_limit = 1},
    {.params.activation = BSK_ACTIVATION_GELU_GRADIENT},
    {.params.activation = BSK_ACTIVATION_SILU_GRADIENT},
    {.params.second_output = BSK_SECOND_OUTPUT_PRE_ACTIVATION},
};

const size_t lone_epilogue_count = COUNT_OF(lone_epilogues);

void draw_epilogue(trial *attempt, rng *random) {
  static const float alphas[] = {1, -2, 0.25f};
  bsk_matmul_params *params = &attempt->params;
  bsk_matmul_args *args = &attempt->args;
  if (params->out.type == BSK_I32) {
    args->beta = one_in(random, 2);
    return;
  }
  args->alpha = &alphas[rng_below(random, COUNT_OF(alphas))];
  if (one_in(random, 3)) return;
  args->beta = (float)rng_below(random, 3) - 1;
  params->a_scale = rng_below(random, 3);
  params->b_scale = one_in(random, 2) ? BSK_PER_COL : rng_below(random, 2);
  params->bias = rng_below(random, 4);
  params->bias_type = rng_below(random, 4);
  params->activation = rng_below(random, BSK_ACTIVATION_SILU_GRADIENT + 1);
  params->second_output = one_in(random, 3);
  if (params->activation == BSK_ACTIVATION_RELU && one_in(random, 2)) args->relu_limit = 6;
  if (params->activation == BSK_ACTIVATION_RELU_GRADIENT) args->relu_limit = one_in(random, 2);
}

bsk_operand padded_dense(int64_t rows, int64_t cols, bsk_type type, bool transposed) {
  bsk_operand operand = transposed ? bsk_dense(cols, rows, type) : bsk_dense(rows, cols, type);
  operand.row_stride = (operand.cols + 15) / 16 * 16;
  return transposed ? bsk_transposed(operand) : operand;
}

typedef struct stage {
  const trial *attempt;
  int64_t m, n, k;
  tensor a, b, out, second, saved, a_scale, b_scale, bias;
  double *old_out;
} stage;

static void fill_input(tensor *input, trial_data data, rng *random) {
  if (data == ONES)
    tensor_fill(input, 1);
  else if (data == SMALL_INTEGERS)
    tensor_fill_integers(input, random, -2, 2);
  else if (input->operand.type == BSK_I8)
    tensor_fill_integers(input, random, -128, 127);
  else
    tensor_fill_normal(input, random);
}

static tensor make_vector(const stage *set, bsk_spread spread, bsk_type type, rng *random) {
  const int64_t lengths[] = {0, 1, set->out.rows, set->out.cols};
  tensor vector = tensor_new(set->out.memory.context, bsk_dense(1, lengths[spread], type));
  tensor_fill_normal(&vector, random);
  if (!spread) vector.data = NULL;
  return vector;
}

static double vector_at(const tensor *vector, bsk_spread spread, int64_t row, int64_t col,
                        double absent) {
  const int64_t indices[] = {0, 0, row, col};
  return spread ? vector->values[indices[spread]] : absent;
}

static void cut_to_tf32(tensor *input) {
  for (int64_t i = 0; i < input->count; i++) {
    int exponent;
    const double fraction = frexp(input->values[i], &exponent);
    input->values[i] = ldexp(trunc(fraction * 2048), exponent - 11);
  }
}

static bool is_gradient(const bsk_matmul_params *params) {
  return params->activation > BSK_ACTIVATION_SILU;
}

// Its padding is NaN, or -1 in i8, which must not reach the output's.
static tensor make_saved_input(bsk_context *context, const bsk_matmul_params *params, rng *random) {
  if (!is_gradient(params)) return tensor_new(context, bsk_dense(0, 0, BSK_F32));
  tensor saved = tensor_new(context, params->out);
  if (params->out.type == BSK_I8)
    tensor_fill_integers(&saved, random, -4, 4);
  else
    tensor_fill_normal(&saved, random);
  tensor_upload(&saved, params->out.type == BSK_I8 ? -1 : NAN);
  return saved;
}

static stage set_stage(bsk_context *context, const trial *attempt) {
  const bsk_matmul_params *params = &attempt->params;
  const bsk_matmul_args *args = &attempt->args;
  rng random = {attempt->seed};
  stage set = {.attempt = attempt,
               .a = tensor_new(context, params->a),
               .b = tensor_new(context, params->b),
               .out = tensor_new(context, params->out),
               .second = tensor_new(context, params->second_output ? params->out
                                                                   : bsk_dense(0, 0, BSK_F32))};
  set.m = args->m ? *args->m : set.out.rows;
  set.n = args->n ? *args->n : set.out.cols;
  set.k = args->k ? *args->k : set.a.cols;
  fill_input(&set.a, attempt->data, &random);
  fill_input(&set.b, attempt->data, &random);
  if (attempt->adjust) attempt->adjust(&set.a, &set.b);
  if (params->precision == BSK_PRECISION_TF32) cut_to_tf32(&set.a), cut_to_tf32(&set.b);
  set.a_scale = make_vector(&set, params->a_scale, BSK_F32, &random);
  set.b_scale = make_vector(&set, params->b_scale, BSK_F32, &random);
  set.bias =
      make_vector(&set, params->bias, params->bias_type ? params->bias_type : BSK_F32, &random);
  set.saved = make_saved_input(context, params, &random);

  const uint64_t poison = UINT64_MAX;
  const double untouched = decode_element(params->out.type, &poison);
  for (int64_t i = 0; i < set.out.count; i++)
    set.out.values[i] = args->beta == 0         ? untouched
                        : attempt->data == ONES ? 3
                                                : (double)rng_below(&random, 9) - 4;
  if (args->beta != 0) tensor_upload(&set.out, 7); // the padding must come back as zero
  set.old_out =
      memcpy(zeroed(set.out.count, sizeof(double)), set.out.values, set.out.count * sizeof(double));
  return set;
}

static void clear_stage(stage *set) {
  tensor *all[] = {&set->a,     &set->b,       &set->out,     &set->second,
                   &set->saved, &set->a_scale, &set->b_scale, &set->bias};
  for (size_t i = 0; i < COUNT_OF(all); i++) tensor_free(all[i]);
  free(set->old_out);
}

// The error of a sum, relative to the sum of its terms' magnitudes.
static double sum_error(const stage *set) {
  const bsk_matmul_params *params = &set->attempt->params;
  if (params->a.type == BSK_I8 || set->attempt->data != NORMAL_VALUES) return 0;
  const bool fp8 = params->a.type == BSK_F8_E4M3 || params->a.type == BSK_F8_E5M2;
  if (!fp8) return (double)set->k * 0x1p-23; // tensor cores truncate
  // Hopper's fp8 instruction keeps 13 fraction bits, for 128 of k or in the fast mode for all of
  // it.
  const double instructions = params->precision ? fmax(ceil((double)set->k / 32), 4) : 4;
  return instructions * 0x1p-12;
}

static double stored_as(bsk_type type, double value) {
  return rounded(type, type == BSK_I8 ? fmin(fmax(value, -128), 127) : value);
}

// The element must be what some value within `error` of the expected one rounds to.
static void compare(const stage *set, const tensor *out, int64_t at, double expected,
                    double error) {
  const bsk_type type = out->operand.type;
  const double actual = out->values[at];
  if (agrees(actual, stored_as(type, expected), 0)) return;
  if (actual >= stored_as(type, expected - error) && actual <= stored_as(type, expected + error))
    return;
  fail_test("seed %" PRIu64 ", %s x %s to %s, %" PRId64 " x %" PRId64 " x %" PRId64
            ": matrix %" PRId64 " has %g at (%" PRId64 ", %" PRId64 "); expected %g within %g",
            set->attempt->seed, bsk_type_name(set->a.operand.type),
            bsk_type_name(set->b.operand.type), bsk_type_name(type), set->m, set->n, set->k,
            at / (out->rows * out->cols), actual, at / out->cols % out->rows, at % out->cols,
            expected, error);
}

static void check_element(const stage *set, int64_t at, double sum, double magnitude) {
  const bsk_matmul_params *params = &set->attempt->params;
  const bsk_matmul_args *args = &set->attempt->args;
  const int64_t row = at / set->out.cols % set->out.rows, col = at % set->out.cols;
  if (row >= set->m || col >= set->n) {
    compare(set, &set->out, at, set->old_out[at], 0);
    return;
  }
  const double factor = (args->alpha ? *args->alpha : 1) *
                        vector_at(&set->a_scale, params->a_scale, row, col, 1) *
                        vector_at(&set->b_scale, params->b_scale, row, col, 1);
  const double old = args->beta != 0 ? args->beta * set->old_out[at] : 0;
  const double bias = vector_at(&set->bias, params->bias, row, col, 0);
  const double value = factor * sum + old + bias;

  // The tests' alphas and betas are small powers of two, which round nothing.
  const bool rounds = params->a_scale || params->b_scale || params->bias || params->activation ||
                      (set->attempt->data == NORMAL_VALUES && params->out.type != BSK_I32);
  const double error = fabs(factor) * magnitude * sum_error(set) +
                       (rounds ? 0x1p-21 * (fabs(factor * sum) + fabs(old) + fabs(bias)) : 0);
  if (params->second_output) compare(set, &set->second, at, value, error);
  if (is_gradient(params)) {
    const double saved = set->saved.values[at],
                 slope = slope_at(params->activation, args->relu_limit, saved);
    const double slope_error = 0x1p-21 * (1 + fabs(saved));
    compare(set, &set->out, at, slope * value, fabs(slope) * error + slope_error * fabs(value));
    return;
  }
  compare(set, &set->out, at, activation_at(params->activation, args->relu_limit, value),
          1.13 * error); // GELU's steepest slope
}

static void check_row(const stage *set, int64_t batch, int64_t head, int64_t row) {
  double *sums = zeroed(2 * set->out.cols, sizeof *sums), *magnitudes = sums + set->out.cols;
  const int64_t row_of_a = tensor_index(&set->a, batch, head, row, 0);
  for (int64_t i = 0; i < set->k; i++) {
    if (set->a.offsets[row_of_a + i] < 0) continue;
    const int64_t row_of_b = tensor_index(&set->b, batch, head, i, 0);
    for (int64_t col = 0; col < set->n; col++) {
      if (set->b.offsets[row_of_b + col] < 0) continue;
      const double term = set->a.values[row_of_a + i] * set->b.values[row_of_b + col];
      sums[col] += term;
      magnitudes[col] += fabs(term);
    }
  }
  const int64_t first = tensor_index(&set->out, batch, head, row, 0);
  for (int64_t col = 0; col < set->out.cols; col++)
    if (set->out.offsets[first + col] >= 0)
      check_element(set, first + col, sums[col], magnitudes[col]);
  free(sums);
}

bool run_trial(target *on, trial attempt) {
  attempt.params.size = sizeof attempt.params;
  attempt.params.variant = on->variant;
  bsk_plan *plan = NULL;
  if (!planned(on, bsk_matmul_plan(on->context, &attempt.params, &plan))) return false;
  assert_true(!attempt.has_workspace || bsk_plan_workspace_bytes(plan) > 0);
  if (!attempt.is_rare && sits_out(on)) {
    bsk_plan_destroy(plan);
    return true;
  }

  stage set = set_stage(on->context, &attempt);
  buffer workspace = buffer_new(on->context, bsk_plan_workspace_bytes(plan), 16);
  bsk_matmul_args args = attempt.args;
  args.size = sizeof args;
  args.a = set.a.memory.bytes ? set.a.data : NULL;
  args.b = set.b.memory.bytes ? set.b.data : NULL;
  args.out = set.out.data;
  args.second_output = attempt.params.second_output ? set.second.data : NULL;
  args.saved_input = is_gradient(&attempt.params) ? set.saved.data : NULL;
  args.a_scale = set.a_scale.data;
  args.b_scale = set.b_scale.data;
  args.bias = set.bias.data;
  if (attempt.params.split_k != BSK_SPLIT_K_AUTO || attempt.seed % 2 == 0) {
    args.workspace = workspace.data;
    args.workspace_bytes = workspace.bytes;
  }
  assert_ok(bsk_matmul(plan, &args, NULL));
  assert_ok(bsk_wait(on->context, NULL));

  tensor_download(&set.out);
  tensor_download(&set.second);
  for (int64_t which = 0; which < set.out.batch * set.out.heads; which++)
    for (int64_t row = 0; row < set.out.rows; row++)
      check_row(&set, which / set.out.heads, which % set.out.heads, row);
  if (attempt.inspect) attempt.inspect(&set.out);
  buffer_free(&workspace);
  clear_stage(&set);
  bsk_plan_destroy(plan);
  return true;
}
