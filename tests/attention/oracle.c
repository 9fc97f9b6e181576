// Dense attention, unfused: in doubles, or as separate operations in the job's own type would be,
// each summing in f32 and rounding its result.
#include <math.h>
#include <stdlib.h>

#include "job.h"

enum { OUT, LSE, D_Q, D_K, D_V, D_BIAS, D_RELATIVE, D_SINKS, RESULTS };

// The relative error of the kernels' tanh.
static const double CAP_ERROR = 5e-6;

typedef struct computation {
  const job *work;
  bsk_type type; // BSK_F64 for the exact one
  double scale;
  double *results[RESULTS];
  double *bounds[RESULTS];  // on the errors that rounding can cause, apart from the last one
  double *weights, *slopes; // of one query
  double *cap_slopes;       // the soft cap's derivative at each of its scores
} computation;

static double plus(const computation *as, double sum, double term) {
  return as->type == BSK_F64 ? sum + term : (float)(sum + term);
}

// One row serves every query.
static const double *row_of(const tensor *matrix, int64_t batch, int64_t head, int64_t row) {
  return matrix->values + tensor_index(matrix, batch, head, matrix->rows == 1 ? 0 : row, 0);
}

static double dot(const computation *as, const double *a, const double *b, int64_t size) {
  double sum = 0;
  for (int64_t i = 0; i < size; i++) sum = plus(as, sum, a[i] * b[i]);
  return rounded(as->type, sum);
}

static void add_row(const computation *as, int result, int64_t first, double weight,
                    const double *row, int64_t size) {
  double *sums = as->results[result] + first;
  for (int64_t i = 0; i < size; i++) sums[i] = plus(as, sums[i], weight * row[i]);
}

static int64_t own_key(const job *work, int64_t batch, int64_t query) {
  if (work->params.diagonal != BSK_DIAGONAL_BOTTOM_RIGHT) return query;
  return query + valid_keys(work, batch) - valid_queries(work, batch);
}

// An index into the relative bias.
static int64_t entry_of(const job *work, int64_t batch, int64_t head, int64_t query, int64_t key) {
  const tensor *table = &work->relative;
  const int64_t entry = work->params.relative_origin + key - own_key(work, batch, query);
  return row_of(table, batch, head, query) - table->values +
         (entry < 0             ? 0
          : entry < table->cols ? entry
                                : table->cols - 1);
}

static double relative_of(const job *work, int64_t batch, int64_t head, int64_t query,
                          int64_t key) {
  return work->relative.values ? work->relative.values[entry_of(work, batch, head, query, key)] : 0;
}

static double sink_of(const job *work, int64_t head) {
  return work->sinks.values ? work->sinks.values[head] : -INFINITY;
}

// A query past its length has no gradient, so its sink counts only in lse.
static double sink_weight(const computation *as, int64_t batch, int64_t head, int64_t query) {
  const double sink = sink_of(as->work, head);
  if (sink == -INFINITY || query >= valid_queries(as->work, batch)) return 0;
  return exp(sink - as->results[LSE][tensor_index(&as->work->lse, batch, head, query, 0)]);
}

// Also notes the derivative.
static double capped(const computation *as, int64_t key, double score) {
  const double cap = as->work->params.soft_cap;
  as->cap_slopes[key] = 1;
  if (cap == 0) return score;
  const double share = rounded(as->type, tanh(rounded(as->type, score / cap)));
  as->cap_slopes[key] = 1 - share * share;
  return rounded(as->type, cap * share);
}

static bool sees(const job *work, int64_t batch, int64_t head, int64_t query, int64_t key) {
  const bsk_attention_params *params = &work->params;
  const int64_t queries = valid_queries(work, batch), keys = valid_keys(work, batch);
  const int64_t own = own_key(work, batch, query);
  const bsk_block_grid grid = bsk_layout_grid(params->layout);
  const int64_t height = grid.block_height ? grid.block_height : grid.block;
  const int64_t pattern = batch % grid.batch * grid.heads + head / (work->q.heads / grid.heads);
  if (work->key_block_lengths.values &&
      (double)(key % grid.block) >= row_of(&work->key_block_lengths, batch, 0, 0)[key / grid.block])
    return false;
  return query < queries && key < keys && !(params->causality == BSK_CAUSAL && key > own) &&
         !(params->window && llabs(key - own) >= params->window) &&
         bsk_layout_find(params->layout, pattern, query / height, key / grid.block) >= 0 &&
         !(work->mask.values && row_of(&work->mask, batch, head, query)[key] != 0);
}

// Fills in the weights, and returns the log-sum-exp.
static double softmax(const computation *as, int64_t batch, int64_t head, int64_t query) {
  const job *work = as->work;
  const int64_t key_head = head / (work->q.heads / work->k.heads), keys = work->k.rows;
  const double sink = sink_of(work, head);
  double *weights = as->weights, peak = sink;
  for (int64_t key = 0; key < keys; key++) {
    weights[key] = -INFINITY;
    if (!sees(work, batch, head, query, key)) continue;
    const double product = dot(as, row_of(&work->q, batch, head, query),
                               row_of(&work->k, batch, key_head, key), work->q.cols);
    const double bias = work->bias.values ? row_of(&work->bias, batch, head, query)[key] : 0;
    const double score = capped(as, key, rounded(as->type, as->scale * product));
    weights[key] = rounded(as->type, rounded(as->type, score + bias) +
                                         relative_of(work, batch, head, query, key));
    peak = fmax(peak, weights[key]);
  }
  double total = sink == -INFINITY ? 0 : exp(sink - peak);
  for (int64_t key = 0; key < keys; key++) {
    weights[key] = weights[key] == -INFINITY ? 0 : exp(weights[key] - peak);
    total = plus(as, total, weights[key]);
  }
  for (int64_t key = 0; key < keys; key++)
    if (weights[key] != 0) weights[key] = rounded(as->type, weights[key] / total);
  return peak + log(total);
}

static double d_lse_of(const job *work, int64_t batch, int64_t head, int64_t query) {
  return work->d_lse.values ? *row_of(&work->d_lse, batch, head, query) : 0;
}

static void compute_query(const computation *as, int64_t batch, int64_t head, int64_t query) {
  const job *work = as->work;
  const tensor *q = &work->q, *k = &work->k, *v = &work->v;
  const int64_t key_head = head / (q->heads / k->heads);
  const double *d_out = row_of(&work->d_out, batch, head, query);
  as->results[LSE][tensor_index(&work->lse, batch, head, query, 0)] =
      softmax(as, batch, head, query);

  double delta = -d_lse_of(work, batch, head, query);
  for (int64_t key = 0; key < k->rows; key++) {
    const double weight = as->weights[key], *value = row_of(v, batch, key_head, key);
    if (weight == 0) continue;
    add_row(as, OUT, tensor_index(&work->out, batch, head, query, 0), weight, value, v->cols);
    add_row(as, D_V, tensor_index(v, batch, key_head, key, 0), weight, d_out, v->cols);
    as->slopes[key] = dot(as, d_out, value, v->cols);
    delta = plus(as, delta, weight * as->slopes[key]);
  }
  for (int64_t key = 0; key < k->rows; key++) {
    if (as->weights[key] == 0) continue;
    const double slope = rounded(as->type, as->weights[key] * (as->slopes[key] - delta));
    const double scaled =
        rounded(as->type, as->scale * rounded(as->type, slope * as->cap_slopes[key]));
    add_row(as, D_Q, tensor_index(q, batch, head, query, 0), scaled,
            row_of(k, batch, key_head, key), q->cols);
    add_row(as, D_K, tensor_index(k, batch, key_head, key, 0), scaled,
            row_of(q, batch, head, query), q->cols);
    const int64_t in_bias =
        work->bias.values ? tensor_index(&work->bias, batch, head, query, key) : -1;
    if (in_bias >= 0 && work->bias.offsets[in_bias] >= 0)
      add_row(as, D_BIAS, in_bias, slope, &(double){1}, 1);
    if (work->d_relative.values)
      add_row(as, D_RELATIVE, entry_of(work, batch, head, query, key), slope, &(double){1}, 1);
  }
  if (work->d_sinks.values && sink_weight(as, batch, head, query) != 0)
    add_row(as, D_SINKS, head, -sink_weight(as, batch, head, query), &delta, 1);
}

static double dot_of_magnitudes(const double *a, const double *b, int64_t size) {
  double sum = 0;
  for (int64_t i = 0; i < size; i++) sum += fabs(a[i] * b[i]);
  return sum;
}

static void add_magnitudes(double *sums, double weight, const double *row, int64_t size) {
  for (int64_t i = 0; i < size; i++) sums[i] += weight * fabs(row[i]);
}

// A sum in f32 of so many terms errs by this share of their magnitudes. Tensor cores truncate.
static double sum_error(int64_t terms) { return (double)(terms + 8) * 0x1p-23; }

// What TF32 adds to the relative error of a product: each factor is rounded to 11 bits.
static double product_error(const job *work) {
  return work->params.precision == BSK_PRECISION_TF32 ? 0x1p-10 + 0x1p-22 : 0;
}

// The error of a query's scores and of their log-sum-exp, which is the weights' relative one. The
// soft cap passes on no more error than it gets.
static double score_error(const computation *as, int64_t batch, int64_t head, int64_t query) {
  const job *work = as->work;
  const int64_t key_head = head / (work->q.heads / work->k.heads);
  double largest = sink_weight(as, batch, head, query) ? fabs(work->sinks.values[head]) : 0;
  double largest_product = 0;
  for (int64_t key = 0; key < work->k.rows; key++) {
    if (as->weights[key] == 0) continue;
    const double bias = work->bias.values ? row_of(&work->bias, batch, head, query)[key] : 0;
    const double product =
        fabs(as->scale) * dot_of_magnitudes(row_of(&work->q, batch, head, query),
                                            row_of(&work->k, batch, key_head, key), work->q.cols);
    largest_product = fmax(largest_product, product);
    largest =
        fmax(largest, fabs(bias) + fabs(relative_of(work, batch, head, query, key)) + product);
  }
  return 2 * (largest * sum_error(work->q.cols) + largest_product * product_error(work) +
              fmin(largest_product, work->params.soft_cap) * CAP_ERROR) +
         sum_error(work->k.rows);
}

// The error of the soft cap's derivative, 1 - tanh^2.
static double cap_slope_error(const job *work, double in_scores) {
  const double cap = work->params.soft_cap;
  return cap == 0 ? 0 : 2 * CAP_ERROR + sum_error(0) + in_scores / cap;
}

// Fused attention rounds the weights, the output and the slopes to the job's type. This follows
// each of those errors into the results, after compute_query.
static void bound_query(const computation *as, int64_t batch, int64_t head, int64_t query) {
  const job *work = as->work;
  const tensor *q = &work->q, *k = &work->k, *v = &work->v;
  const int64_t key_head = head / (q->heads / k->heads),
                in_out = tensor_index(&work->out, batch, head, query, 0);
  const double *d_out = row_of(&work->d_out, batch, head, query), *out = as->results[OUT] + in_out;
  const double in_scores = score_error(as, batch, head, query),
               tiny = rounding_error(q->operand.type, 0);
  const double relative = unit_roundoff(q->operand.type) + product_error(work) + in_scores +
                          sum_error(q->rows * q->heads);
  const double in_shared_sums = sum_error(k->rows + q->batch * q->heads * q->rows);
  as->bounds[LSE][tensor_index(&work->lse, batch, head, query, 0)] = in_scores;

  double delta = -d_lse_of(work, batch, head, query);
  for (int64_t key = 0; key < k->rows; key++) {
    if (as->weights[key] == 0) continue;
    const double error = relative * as->weights[key] + tiny;
    add_magnitudes(as->bounds[OUT] + in_out, error, row_of(v, batch, key_head, key), v->cols);
    add_magnitudes(as->bounds[D_V] + tensor_index(v, batch, key_head, key, 0), error, d_out,
                   v->cols);
    delta += as->weights[key] * as->slopes[key];
  }
  const double in_delta = sum_error(v->cols) * fabs(d_lse_of(work, batch, head, query)) +
                          dot_of_magnitudes(d_out, as->bounds[OUT] + in_out, v->cols) +
                          (relative + sum_error(v->cols)) * dot_of_magnitudes(d_out, out, v->cols);
  for (int64_t key = 0; key < k->rows; key++) {
    if (as->weights[key] == 0) continue;
    const double in_product = (sum_error(v->cols) + product_error(work)) *
                              dot_of_magnitudes(d_out, row_of(v, batch, key_head, key), v->cols);
    const double error =
        as->weights[key] * (relative * fabs(as->slopes[key] - delta) + in_product + in_delta) +
        tiny;
    const double slope = as->weights[key] * fabs(as->slopes[key] - delta);
    const double uncapped = error + (slope + error) * cap_slope_error(work, in_scores);
    add_magnitudes(as->bounds[D_Q] + tensor_index(q, batch, head, query, 0),
                   fabs(as->scale) * uncapped, row_of(k, batch, key_head, key), q->cols);
    add_magnitudes(as->bounds[D_K] + tensor_index(k, batch, key_head, key, 0),
                   fabs(as->scale) * uncapped, row_of(q, batch, head, query), q->cols);
    if (work->bias.values)
      as->bounds[D_BIAS][tensor_index(&work->bias, batch, head, query, key)] += error;
    if (work->d_relative.values)
      as->bounds[D_RELATIVE][entry_of(work, batch, head, query, key)] +=
          error + slope * in_shared_sums;
  }
  if (work->d_sinks.values && sink_weight(as, batch, head, query) != 0)
    as->bounds[D_SINKS][head] += sink_weight(as, batch, head, query) *
                                 ((in_scores + in_shared_sums) * fabs(delta) + in_delta);
}

static computation compute(const job *work, bsk_type type, const tensor *const *shapes) {
  computation as = {.work = work,
                    .type = type,
                    .scale = work->scale ? *work->scale : 1 / sqrt((double)work->q.cols),
                    .weights = zeroed(work->k.rows, sizeof(double)),
                    .slopes = zeroed(work->k.rows, sizeof(double)),
                    .cap_slopes = zeroed(work->k.rows, sizeof(double))};
  for (int i = 0; i < RESULTS; i++) {
    as.results[i] = zeroed(shapes[i]->count, sizeof(double));
    as.bounds[i] = zeroed(shapes[i]->count, sizeof(double));
  }
  for (int64_t batch = 0; batch < work->q.batch; batch++)
    for (int64_t head = 0; head < work->q.heads; head++)
      for (int64_t query = 0; query < work->q.rows; query++) {
        compute_query(&as, batch, head, query);
        if (type == BSK_F64) bound_query(&as, batch, head, query);
      }
  return as;
}

static void discard(const computation *as) {
  for (int i = 0; i < RESULTS; i++) free(as->results[i]), free(as->bounds[i]);
  free(as->weights);
  free(as->slopes);
  free(as->cap_slopes);
}

static void expect_near(const job *work, const char *name, const tensor *actual, int64_t i,
                        double exact, double tolerance) {
  if (agrees(actual->values[i], exact, tolerance)) return;
  fail_test("seed %d: %s of matrix %ld at (%ld, %ld) is %.9g, not %.9g within %g", work->seed, name,
            (long)(i / actual->cols / actual->rows), (long)(i / actual->cols % actual->rows),
            (long)(i % actual->cols), actual->values[i], exact, tolerance);
}

static void hold_to_bounds(const job *work, const char *name, const tensor *actual,
                           const double *exact, const double *bounds) {
  for (int64_t i = 0; i < actual->count; i++)
    expect_near(work, name, actual, i, exact[i],
                bounds[i] + rounding_error(actual->operand.type, fabs(exact[i]) + bounds[i]));
}

// Holds both the largest error and the root mean square to twice the unfused one.
static void hold_to_unfused(const job *work, const char *name, const tensor *actual,
                            const double *exact, const double *unfused) {
  const bsk_type type = actual->operand.type;
  double largest = 0, unfused_squares = 0, squares = 0;
  for (int64_t i = 0; i < actual->count; i++) {
    if (!isfinite(exact[i])) continue;
    const double error = fabs(rounded(type, unfused[i]) - exact[i]);
    largest = fmax(largest, error);
    unfused_squares += error * error;
    squares += pow(actual->values[i] - exact[i], 2);
  }
  for (int64_t i = 0; i < actual->count; i++)
    expect_near(work, name, actual, i, exact[i], 2 * largest);
  if (squares > 4 * unfused_squares)
    fail_test("%s errs %g times as much as unfused", name, sqrt(squares / unfused_squares));
}

static void compare(const job *work, bool with_gradients, bool against_unfused) {
  const int checked = with_gradients ? RESULTS : D_Q;
  static const char *const names[RESULTS] = {
      "out", "lse", "d_q", "d_k", "d_v", "d_bias", "d_relative_bias", "d_sinks"};
  const tensor *actual[RESULTS] = {&work->out, &work->lse,    &work->d_q,        &work->d_k,
                                   &work->d_v, &work->d_bias, &work->d_relative, &work->d_sinks};
  const computation exact = compute(work, BSK_F64, actual);
  for (int i = 0; i < checked; i++)
    hold_to_bounds(work, names[i], actual[i], exact.results[i], exact.bounds[i]);
  if (against_unfused) {
    const computation unfused = compute(work, work->params.q.type, actual);
    for (int i = 0; i < checked && i < D_SINKS; i++) // the sinks are too few
      hold_to_unfused(work, names[i], actual[i], exact.results[i], unfused.results[i]);
    discard(&unfused);
  }
  discard(&exact);
}

void job_hold_to_bounds(const job *work, bool with_gradients) {
  compare(work, with_gradients, false);
}

void job_hold_to_unfused(const job *work, bool with_gradients) {
  compare(work, with_gradients, true);
}

void job_verify(job *work) {
  if (job_forward(work)) compare(work, job_backward(work), true);
}

void job_verify_bounds(job *work) {
  if (job_forward(work)) compare(work, job_backward(work), false);
}
