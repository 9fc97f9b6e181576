#include "experts/job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "matmul/activations.h"
#include "topology/twin.h"

// The oracle sees x and y as tokens by features, and each group's weights as outputs by inputs.
// With a ragged k, y is an input and the weights are the output.
enum { X, WEIGHTS, Y, SECOND, SAVED, X_SCALE, W_SCALE, BIAS, OFFSETS, SOURCES, TENSORS };

typedef struct stage {
  job it;
  rng random;
  bsk_layout *layout;
  twin topology;
  tensor of[TENSORS];
  int64_t tokens, source_rows; // of the run
  int64_t *bounds;             // the offsets as they count
  double *old;                 // the output's values
} stage;

static bool sums_tokens(const job *it) { return it->params.ragged == BSK_RAGGED_K; }
static bool is_gate(const job *it) {
  return it->params.activation == BSK_ACTIVATION_SWIGLU ||
         it->params.activation == BSK_ACTIVATION_GEGLU;
}
static bool is_gate_gradient(const job *it) { return it->params.activation > BSK_ACTIVATION_GEGLU; }
static bool is_gradient(const job *it) {
  return it->params.activation > BSK_ACTIVATION_SILU && !is_gate(it);
}

// ---- Operands ----

static bsk_operand describe_weights(stage *set) {
  const job *it = &set->it;
  const bsk_type type = sums_tokens(it) ? it->types.out : it->types.b;
  bsk_operand weights = padded_dense(it->outputs, it->inputs, type, it->flipped);
  if (it->block) {
    const bsk_block_grid grid = bsk_grid(weights.rows, weights.cols, it->block);
    set->layout = layout_by_chance(bsk_grid_batched(grid, it->one_pattern ? 1 : it->groups, 1),
                                   &set->random, 55);
    weights = bsk_sparse(set->layout, type);
    weights.orientation = it->flipped;
  }
  return bsk_batched(it->compressed ? compressed(weights) : weights, it->groups, 1);
}

static bsk_operand describe_y(const job *it) {
  const int64_t width = is_gate(it) ? it->outputs / 2 : it->outputs << is_gate_gradient(it);
  if (sums_tokens(it)) return padded_dense(it->tokens, width, it->types.b, false);
  return padded_dense(it->tokens, width, it->types.out, it->weights_first && it->seed % 2);
}

static bsk_matmul_params describe_product(const job *it, bsk_operand x, bsk_operand weights,
                                          bsk_operand y) {
  bsk_matmul_params params = it->params;
  params.size = sizeof params, params.precision = it->types.precision;
  if (sums_tokens(it) && it->weights_first) {
    params.a = bsk_transposed(x), params.b = y, params.out = bsk_transposed(weights);
  } else if (sums_tokens(it)) {
    params.a = bsk_transposed(y), params.b = x, params.out = weights;
    if (params.gathered) params.gathered = BSK_GATHERED_B;
  } else if (it->weights_first) {
    params.a = weights, params.b = bsk_transposed(x), params.out = bsk_transposed(y);
    params.a_scale = it->params.b_scale, params.b_scale = it->params.a_scale;
    if (params.bias == BSK_PER_COL) params.bias = BSK_PER_ROW;
  } else {
    params.a = x, params.b = bsk_transposed(weights), params.out = y;
  }
  return params;
}

static tensor *output_of(stage *set) { return &set->of[sums_tokens(&set->it) ? WEIGHTS : Y]; }

// ---- Values ----

static tensor draw_vector(stage *set, bsk_context *context, int64_t count, bsk_type type) {
  tensor vector = tensor_new(context, bsk_dense(1, count, type));
  tensor_fill_normal(&vector, &set->random);
  return vector;
}

static int64_t blocks_of(int64_t extent) { return (extent + 127) / 128; }

static void draw_vectors(stage *set, bsk_context *context) {
  const job *it = &set->it;
  const int64_t rows = set->of[X].rows, groups = it->groups;
  const int64_t of_x[] = {0, 1, rows, 0, rows * blocks_of(it->inputs)};
  const int64_t of_weights[] = {0, groups,
                                0, groups * it->outputs,
                                0, groups * blocks_of(it->outputs) * blocks_of(it->inputs)};
  set->of[X_SCALE] = draw_vector(set, context, of_x[it->params.a_scale], BSK_F32);
  set->of[W_SCALE] = draw_vector(set, context, of_weights[it->params.b_scale], BSK_F32);
  set->of[BIAS] = draw_vector(set, context, of_weights[it->params.bias],
                              it->params.bias_type ? it->params.bias_type : BSK_F32);
}

static void draw_groups(stage *set, bsk_context *context) {
  const job *it = &set->it;
  tensor *offsets = &set->of[OFFSETS], *sources = &set->of[SOURCES];
  *offsets = tensor_new(context, bsk_dense(1, it->params.ragged ? it->groups + 1 : 0, BSK_I32));
  set->bounds = zeroed(it->groups + 1, sizeof *set->bounds);
  set->bounds[it->groups] = set->tokens;
  for (int64_t i = 0, least = 0; i < offsets->count; i++) {
    const int64_t step = one_in(&set->random, i ? 4 : 2)
                             ? 0
                             : rng_below(&set->random, i ? 3 * set->tokens / it->groups + 2 : 9);
    const int64_t offset = it->offsets ? it->offsets[i] : least + step;
    offsets->values[i] = (double)offset;
    set->bounds[i] = least = offset < least ? least : offset > set->tokens ? set->tokens : offset;
  }
  tensor_upload(offsets, 0);

  static const double strays[] = {-1, INT32_MIN, INT32_MAX};
  *sources = tensor_new(context, bsk_dense(1, it->params.gathered ? set->tokens : 0, BSK_I32));
  for (int64_t i = 0; i < sources->count; i++)
    sources->values[i] = one_in(&set->random, 30)
                             ? strays[i % 3]
                             : (double)rng_below(&set->random, set->source_rows + 1);
  tensor_upload(sources, 0);
}

// Rows outside [first, end) are NaN.
static void draw_tokens(stage *set, tensor *tokens, int64_t first, int64_t end) {
  for (int64_t i = 0; i < tokens->count; i++)
    tokens->values[i] =
        i / tokens->cols < first || i / tokens->cols >= end ? NAN : rng_normal(&set->random);
  if (set->it.has_nan && tokens->count)
    tokens->values[rng_below(&set->random, tokens->count)] = NAN;
  tensor_upload(tokens, 0);
}

static void draw_values(stage *set, bsk_context *context) {
  const job *it = &set->it;
  const int64_t first = set->bounds[0], end = set->bounds[it->groups];
  if (it->params.gathered)
    draw_tokens(set, &set->of[X], 0, set->source_rows);
  else
    draw_tokens(set, &set->of[X], first, end);
  if (sums_tokens(it))
    draw_tokens(set, &set->of[Y], first, end);
  else
    tensor_fill_normal(&set->of[WEIGHTS], &set->random);

  tensor *out = output_of(set);
  bsk_operand second = out->operand;
  if (is_gate(it)) second.cols *= 2, second.row_stride *= 2;
  set->of[SECOND] =
      tensor_new(context, it->params.second_output ? second : bsk_dense(0, 0, BSK_F32));
  set->of[SAVED] = tensor_new(context, is_gradient(it) ? out->operand : bsk_dense(0, 0, BSK_F32));
  tensor_fill_normal(&set->of[SAVED], &set->random);
  if (it->args.beta != 0) tensor_fill_normal(out, &set->random), tensor_upload(out, 7);
  set->old = zeroed(out->count, sizeof *set->old);
  for (int64_t i = 0; i < out->count; i++) set->old[i] = it->args.beta != 0 ? out->values[i] : NAN;
}

// ---- The oracle ----

typedef struct estimate {
  double value, error;
} estimate;

static double input_at(const stage *set, const tensor *from, int64_t at) {
  int exponent;
  const double fraction = frexp(from->values[at], &exponent);
  return set->it.types.precision == BSK_PRECISION_TF32
             ? ldexp(trunc(fraction * 2048), exponent - 11)
             : from->values[at];
}

// -1 if it has none.
static int64_t source_of(const stage *set, int64_t token) {
  const double source = set->it.params.gathered ? set->of[SOURCES].values[token] : (double)token;
  return source >= 0 && source < (double)set->source_rows ? (int64_t)source : -1;
}

static double x_at(const stage *set, int64_t source, int64_t input) {
  return source < 0 ? 0 : input_at(set, &set->of[X], source * set->it.inputs + input);
}

// The block scales of one term, or 1.
static double block_scales(const stage *set, int64_t group, int64_t source, int64_t output,
                           int64_t input) {
  const job *it = &set->it;
  if (it->params.a_scale != BSK_PER_1X128 || source < 0) return 1;
  const int64_t down = blocks_of(it->outputs), across = blocks_of(it->inputs);
  const int64_t place =
      it->flipped ? input / 128 * down + output / 128 : output / 128 * across + input / 128;
  return set->of[X_SCALE].values[source * across + input / 128] *
         set->of[W_SCALE].values[group * down * across + place];
}

static double row_value(const stage *set, int which, bsk_spread spread, int64_t group,
                        int64_t output, double absent) {
  if (spread == BSK_PER_TENSOR) return set->of[which].values[group];
  return spread == BSK_PER_COL ? set->of[which].values[group * set->it.outputs + output] : absent;
}

// Tensor cores truncate, and Hopper's keep 13 bits of fp8 sums over 128 terms.
static estimate finish_sum(const stage *set, double sum, double magnitude, int64_t terms,
                           double factor, double rest) {
  const double relative = bsk_type_size(set->it.types.a) == 1 ? 0x1p-10 : (double)terms * 0x1p-23;
  factor *= set->it.args.alpha ? *set->it.args.alpha : 1;
  return (estimate){factor * sum + rest, fabs(factor) * magnitude * relative +
                                             0x1p-21 * (fabs(factor * sum) + fabs(rest))};
}

static double beta_times_old(const stage *set, int64_t at) {
  return set->it.args.beta != 0 ? set->it.args.beta * set->old[at] : 0;
}

static estimate pre_activation(const stage *set, int64_t group, int64_t token, int64_t output) {
  const job *it = &set->it;
  const tensor *weights = &set->of[WEIGHTS];
  const int64_t source = source_of(set, token), first = tensor_index(weights, group, 0, output, 0);
  double sum = 0, magnitude = 0;
  for (int64_t i = 0; i < it->inputs; i++) {
    if (weights->offsets[first + i] < 0) continue;
    const double term = x_at(set, source, i) * input_at(set, weights, first + i) *
                        block_scales(set, group, source, output, i);
    sum += term, magnitude += fabs(term);
  }
  double factor = row_value(set, W_SCALE, it->params.b_scale, group, output, 1);
  if (it->params.a_scale == BSK_PER_TENSOR) factor *= set->of[X_SCALE].values[0];
  if (it->params.a_scale == BSK_PER_ROW && source >= 0) factor *= set->of[X_SCALE].values[source];
  const double old = beta_times_old(set, token * it->outputs + output);
  const double bias = row_value(set, BIAS, it->params.bias, group, output, 0);
  estimate value = finish_sum(set, sum, magnitude, it->inputs, factor, old + bias);
  value.error += 0x1p-21 * fabs(old);
  return value;
}

// The element must be what some value within the error rounds to.
static void compare(const stage *set, const tensor *out, int64_t at, estimate expected) {
  const bsk_type type = out->operand.type;
  const double actual = out->values[at];
  if (agrees(actual, rounded(type, expected.value), 0) ||
      (actual >= rounded(type, expected.value - expected.error) &&
       actual <= rounded(type, expected.value + expected.error)))
    return;
  fail_test("seed %" PRIu64 ": matrix %" PRId64 " has %g at (%" PRId64 ", %" PRId64
            "); expected %g within %g",
            set->it.seed, at / (out->rows * out->cols), actual, at / out->cols % out->rows,
            at % out->cols, expected.value, expected.error);
}

static estimate times(estimate a, estimate b) {
  return (estimate){a.value * b.value, fabs(a.value) * b.error +
                                           (fabs(b.value) + b.error) * a.error +
                                           0x1p-22 * fabs(a.value * b.value)};
}

// 1.13 is GELU's steepest slope.
static estimate activated(const job *it, estimate x) {
  return (estimate){activation_at(it->params.activation, it->args.relu_limit, x.value),
                    1.13 * x.error + 0x1p-21 * fabs(x.value)};
}

static void check_result(const stage *set, int64_t group, int64_t token, int64_t output) {
  const job *it = &set->it;
  const tensor *y = &set->of[Y], *second = &set->of[SECOND];
  const int64_t at = token * y->cols + output;
  const estimate value = pre_activation(set, group, token, output);
  if (it->params.second_output) compare(set, second, token * second->cols + output, value);
  if (is_gate(it)) {
    const estimate up = pre_activation(set, group, token, y->cols + output);
    if (it->params.second_output) compare(set, second, token * second->cols + y->cols + output, up);
    compare(set, y, at, times(activated(it, value), up));
  } else if (is_gradient(it)) {
    const double *saved = set->of[SAVED].values + at;
    estimate slope = {slope_at(it->params.activation, it->args.relu_limit, *saved),
                      0x1p-21 * (1 + fabs(*saved))};
    if (is_gate_gradient(it)) {
      compare(set, y, at + it->outputs, times(value, activated(it, (estimate){*saved, 0})));
      slope = times(slope, (estimate){saved[it->outputs], 0});
    }
    compare(set, y, at, times(value, slope));
  } else {
    compare(set, y, at, activated(it, value));
  }
}

static void check_tokens(const stage *set) {
  const tensor *y = &set->of[Y], *second = &set->of[SECOND];
  const int64_t results = is_gate(&set->it) ? y->cols : set->it.outputs;
  for (int64_t group = 0; group < set->it.groups; group++)
    for (int64_t token = set->bounds[group]; token < set->bounds[group + 1]; token++)
      for (int64_t output = 0; output < results; output++) check_result(set, group, token, output);
  for (int64_t token = 0; token < y->rows; token++) {
    if (token >= set->bounds[0] && token < set->bounds[set->it.groups]) continue;
    for (int64_t at = token * y->cols; at < (token + 1) * y->cols; at++)
      compare(set, y, at, (estimate){set->old[at], 0});
    for (int64_t at = token * second->cols; at < (token + 1) * second->cols; at++)
      compare(set, second, at, (estimate){NAN, 0});
  }
}

static void check_weights(const stage *set) {
  const job *it = &set->it;
  const tensor *out = &set->of[WEIGHTS];
  for (int64_t at = 0; at < out->count; at++) {
    if (out->offsets[at] < 0) continue;
    const int64_t *bounds = set->bounds + at / (it->outputs * it->inputs);
    double sum = 0, magnitude = 0;
    for (int64_t token = bounds[0]; token < bounds[1]; token++) {
      const double term =
          input_at(set, &set->of[Y], token * it->outputs + at / it->inputs % it->outputs) *
          x_at(set, source_of(set, token), at % it->inputs);
      sum += term, magnitude += fabs(term);
    }
    compare(set, out, at,
            finish_sum(set, sum, magnitude, bounds[1] - bounds[0], 1, beta_times_old(set, at)));
  }
}

// ---- Running ----

static void *data_if(bool given, const tensor *array) { return given ? array->data : NULL; }

static bsk_matmul_args arguments(const stage *set, void *weights) {
  const job *it = &set->it;
  const tensor *of = set->of;
  const void *topology = set->topology.topology.data;
  const float *x_scale = data_if(it->params.a_scale, &of[X_SCALE]);
  const float *w_scale = data_if(it->params.b_scale, &of[W_SCALE]);
  bsk_matmul_args args = it->args;
  args.size = sizeof args;
  if (sums_tokens(it)) {
    args.a = of[it->weights_first ? X : Y].data, args.b = of[it->weights_first ? Y : X].data;
    args.out = weights, args.out_topology = topology, args.k = &set->tokens;
  } else if (it->weights_first) {
    args.a = weights, args.a_topology = topology, args.a_scale = w_scale, args.out = of[Y].data;
    args.b = of[X].data, args.b_scale = x_scale, args.n = &set->tokens;
  } else {
    args.a = of[X].data, args.a_scale = x_scale, args.m = &set->tokens, args.out = of[Y].data;
    args.b = weights, args.b_topology = topology, args.b_scale = w_scale;
  }
  args.bias = data_if(it->params.bias, &of[BIAS]);
  args.second_output = data_if(it->params.second_output, &of[SECOND]);
  args.saved_input = data_if(is_gradient(it), &of[SAVED]);
  args.offsets = data_if(it->params.ragged, &of[OFFSETS]);
  args.sources = data_if(it->params.gathered, &of[SOURCES]);
  args.source_rows = it->params.gathered ? &set->source_rows : NULL;
  return args;
}

static void run_and_check(stage *set, bsk_context *context, const bsk_plan *plan) {
  const job *it = &set->it;
  set->tokens = it->tokens - it->fewer_tokens;
  set->source_rows = set->of[X].rows > it->fewer_tokens ? set->of[X].rows - it->fewer_tokens : 0;
  draw_vectors(set, context);
  draw_groups(set, context);
  draw_values(set, context);
  const bsk_matmul_args args = arguments(set, set->of[WEIGHTS].data);
  assert_ok(bsk_matmul(plan, &args, NULL));
  assert_ok(bsk_wait(context, NULL));
  tensor_download(output_of(set));
  tensor_download(&set->of[SECOND]);
  sums_tokens(it) ? check_weights(set) : check_tokens(set);
  for (int i = 0; i < TENSORS; i++) tensor_free(&set->of[i]);
  free(set->bounds);
  free(set->old);
}

bool run_job(target *on, job it) {
  stage set = {.it = it, .random = {2 * it.seed + 1}};
  bsk_operand operands[] = {[X] = padded_dense(it.params.gathered ? it.source_rows : it.tokens,
                                               it.inputs, it.types.a, false),
                            [WEIGHTS] = describe_weights(&set),
                            [Y] = describe_y(&it)};
  bsk_operand *out = &operands[sums_tokens(&it) ? WEIGHTS : Y];
  if (it.unaligned) out->alignment = bsk_type_size(out->type);
  bsk_operand weights = operands[WEIGHTS];
  it.dynamic &= bsk_layout_blocks(set.layout) > 0;
  if (it.dynamic) { // with one pattern and one matrix, its values lie as the layout's do
    set.topology = twin_new(on->context, set.layout, 0);
    weights = twin_operand(&set.topology, weights);
  }
  bsk_matmul_params params = describe_product(&it, operands[X], weights, operands[Y]);
  params.variant = on->variant;
  bsk_plan *plan = NULL;
  const bool accepted = planned(on, bsk_matmul_plan(on->context, &params, &plan));
  if (accepted && !sits_out(on)) {
    for (int i = X; i <= Y; i++) set.of[i] = tensor_new(on->context, operands[i]);
    run_and_check(&set, on->context, plan);
  }
  bsk_plan_destroy(plan);
  if (it.dynamic) twin_free(&set.topology);
  bsk_layout_destroy(set.layout);
  return accepted;
}
