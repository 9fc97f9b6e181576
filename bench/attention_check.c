// Checks samples of attention's results against sums in double precision.
#include <math.h>

#include "attention.h"

enum { SAMPLES = 6, MAX_HEAD_SIZE = 512 };

static int64_t group_of(const attention *job) { return job->params.q.heads / job->params.k.heads; }

static bool sees(const attention *job, int64_t head, int64_t query, int64_t key) {
  const bsk_attention_params *params = &job->params;
  const int64_t batch = head / params->q.heads;
  const int64_t keys = job->key_lengths ? job->key_lengths_on_host[batch] : job->keys;
  const int64_t own = query + (params->diagonal ? keys - job->queries : 0);
  if (key >= keys ||
      (params->causality && (key > own || (params->window && own - key >= params->window))))
    return false;
  if (job->mask && job->mask_on_host[key]) return false;
  if (job->offsets) {
    if (query / job->sequence_tokens != key / job->sequence_tokens) return false;
    query %= job->sequence_tokens, key %= job->sequence_tokens;
  }
  const bsk_block_grid grid = bsk_layout_grid(params->layout);
  if (job->key_block_lengths &&
      key % grid.block >= job->key_block_lengths_on_host[key / grid.block])
    return false;
  const int64_t pattern =
      batch % grid.batch * grid.heads + head % params->q.heads / (params->q.heads / grid.heads);
  const int64_t height = grid.block_height ? grid.block_height : grid.block;
  return bsk_layout_find(params->layout, pattern, query / height, key / grid.block) >= 0;
}

typedef struct token {
  const bench_matrix *matrix;
  int64_t which, row;
} token;

// The token of k or v that a query head reads.
static token key_token(const attention *job, const bench_matrix *matrix, int64_t head,
                       int64_t key) {
  const bsk_operand *pool = &matrix->operand;
  const int64_t which = head / group_of(job);
  if (!job->page_table) return (token){matrix, which, key};
  const int64_t page =
      job->page_table_on_host[which / pool->heads * job->params.page_table.cols + key / pool->rows];
  return (token){matrix, page * pool->heads + which % pool->heads, key % pool->rows};
}

static double dot(token a, token b) {
  float left[MAX_HEAD_SIZE], right[MAX_HEAD_SIZE];
  random_row(a.matrix, a.which, a.row, left);
  random_row(b.matrix, b.which, b.row, right);
  double sum = 0;
  for (int64_t i = 0; i < a.matrix->operand.cols; i++) sum += (double)left[i] * right[i];
  return sum;
}

static double capped_product(const attention *job, int64_t head, int64_t query, int64_t key) {
  const double cap = job->params.soft_cap;
  const double product = dot((token){&job->q, head, query}, key_token(job, &job->k, head, key)) /
                         sqrt((double)job->size);
  return cap ? cap * tanh(product / cap) : product;
}

// Normal inputs give scores small enough to need no maximum.
static double exp_score(const attention *job, int64_t head, int64_t query, int64_t key) {
  double score = capped_product(job, head, query, key);
  if (job->bias.data) score += random_element(&job->bias, head, query, key);
  if (job->relative_bias.data) {
    const int64_t entry = job->params.relative_origin + key - query;
    const int64_t last = job->params.relative_bias.cols - 1;
    score += random_element(&job->relative_bias, head, 0,
                            entry < 0      ? 0
                            : entry > last ? last
                                           : entry);
  }
  return exp(score);
}

// The relative error of one term. TF32 cuts the factors of two products, one after the other.
static double term_error(const attention *job) {
  if (job->params.precision == BSK_PRECISION_TF32) return 0x1p-9;
  return fmax(unit_roundoff(job->params.q.type), 0x1p-19);
}

static bool read_row(const attention *job, const bench_matrix *matrix, int64_t head, int64_t row,
                     float *values) {
  const bsk_type type = matrix->operand.type;
  const size_t size = bsk_type_size(type), count = matrix->operand.cols;
  const char *source = matrix->data;
  float elements[MAX_HEAD_SIZE];
  BENCH_TRY(bsk_copy(job->on->context, elements,
                     source + element_offset(&matrix->operand, head, row, 0) * size, count * size,
                     NULL));
  BENCH_TRY(bsk_to_floats(type, elements, count, values));
  return true;
}

// One row of a result, and the squares of its terms, whose roundings are independent.
typedef struct expected_row {
  double sums[MAX_HEAD_SIZE], squares[MAX_HEAD_SIZE];
} expected_row;

static void add_term(expected_row *row, double weight, token of) {
  float values[MAX_HEAD_SIZE];
  random_row(of.matrix, of.which, of.row, values);
  for (int64_t i = 0; i < of.matrix->operand.cols; i++) {
    const double term = weight * values[i];
    row->sums[i] += term;
    row->squares[i] += term * term;
  }
}

static bool check_sum(const attention *job, const char *name, int64_t head, int64_t row,
                      int64_t col, double actual, double sum, double squares) {
  return fabs(actual - sum) <= term_error(job) * (fabs(sum) + 4 * sqrt(squares)) + 1e-6 ||
         bench_fail("%s[%ld][%ld][%ld] is %g, not %g", name, (long)head, (long)row, (long)col,
                    actual, sum);
}

static bool check_row(const attention *job, const char *name, const bench_matrix *matrix,
                      int64_t head, int64_t own_row, const expected_row *row, double factor) {
  float actual[MAX_HEAD_SIZE] = {0};
  if (!read_row(job, matrix, head, own_row, actual)) return false;
  for (int64_t i = 0; i < matrix->operand.cols; i++)
    if (!check_sum(job, name, head, own_row, i, actual[i], factor * row->sums[i],
                   factor * factor * row->squares[i]))
      return false;
  return true;
}

static bool check_forward(const attention *job, int64_t head, int64_t query) {
  expected_row out = {0};
  double total = 0;
  for (int64_t key = 0; key < job->keys; key++) {
    if (!sees(job, head, query, key)) continue;
    const double weight = exp_score(job, head, query, key);
    add_term(&out, weight, key_token(job, &job->v, head, key));
    total += weight;
  }
  float lse = NAN;
  if (!read_row(job, &job->lse, head, query, &lse)) return false;
  const double tolerance = job->params.precision == BSK_PRECISION_TF32 ? 4 * term_error(job) : 1e-4;
  if (total ? !(fabs(lse - log(total)) < tolerance) : lse != -INFINITY)
    return bench_fail("lse[%ld][%ld] is %g, not %g", (long)head, (long)query, lse, log(total));
  return check_row(job, "out", &job->out, head, query, &out, total ? 1 / total : 0);
}

// What the backward pass takes from the forward one, for every query of a head.
typedef struct history {
  float *lse;
  double *deltas;
} history;

static bool read_history(const attention *job, int64_t head, history *past) {
  const bsk_type type = job->out.operand.type;
  const int64_t size = job->out.operand.cols;
  const size_t count = job->queries * size, bytes = count * bsk_type_size(type);
  void *elements = bench_host_array(job->on, bytes, 1);
  float *out = bench_host_array(job->on, count, sizeof *out);
  past->lse = bench_host_array(job->on, job->queries, sizeof *past->lse);
  past->deltas = bench_host_array(job->on, job->queries, sizeof *past->deltas);
  BENCH_TRY(bsk_copy(job->on->context, past->lse, (float *)job->lse.data + head * job->queries,
                     job->queries * sizeof(float), NULL));
  BENCH_TRY(
      bsk_copy(job->on->context, elements, (char *)job->out.data + head * bytes, bytes, NULL));
  BENCH_TRY(bsk_to_floats(type, elements, count, out));
  for (int64_t query = 0; query < job->queries; query++) {
    float d_out[MAX_HEAD_SIZE];
    random_row(&job->d_out, head, query, d_out);
    for (int64_t i = 0; i < size; i++)
      past->deltas[query] += (double)out[query * size + i] * d_out[i];
  }
  return true;
}

static double probability(const attention *job, const history *past, int64_t head, int64_t query,
                          int64_t key) {
  return exp_score(job, head, query, key) / exp((double)past->lse[query]);
}

// The gradient of a score, and so of its biases.
static double d_score(const attention *job, const history *past, int64_t head, int64_t query,
                      int64_t key) {
  if (!sees(job, head, query, key)) return 0;
  const double d_p = dot((token){&job->d_out, head, query}, key_token(job, &job->v, head, key));
  return probability(job, past, head, query, key) * (d_p - past->deltas[query]);
}

typedef struct expected_gradients {
  expected_row d_q, d_k, d_v;
} expected_gradients;

// Adds one head's terms along a query's row, and down a key's column.
static void add_gradients(const attention *job, const history *past, int64_t head,
                          int64_t own_query, int64_t own_key, expected_gradients *sums) {
  for (int64_t i = 0; i < job->keys + job->queries; i++) {
    const bool along_row = i < job->keys;
    const int64_t query = along_row ? own_query : i - job->keys, key = along_row ? i : own_key;
    if (!sees(job, head, query, key)) continue;
    const double cap = job->params.soft_cap;
    const double saturation = cap ? capped_product(job, head, query, key) / cap : 0;
    const double d_product = d_score(job, past, head, query, key) * (1 - saturation * saturation);
    if (along_row) {
      add_term(&sums->d_q, d_product, key_token(job, &job->k, head, key));
    } else {
      add_term(&sums->d_k, d_product, (token){&job->q, head, query});
      add_term(&sums->d_v, probability(job, past, head, query, key),
               (token){&job->d_out, head, query});
    }
  }
}

// Checks one row of d_k and d_v, and one of d_q in each head of their group.
static bool check_backward(const attention *job, const history *pasts, int64_t key_head,
                           int64_t query, int64_t key) {
  const double scale = 1 / sqrt((double)job->size);
  expected_gradients sums = {0};
  for (int64_t i = 0; i < group_of(job); i++) {
    const int64_t head = key_head * group_of(job) + i;
    sums.d_q = (expected_row){0};
    add_gradients(job, &pasts[i], head, query, key, &sums);
    if (!check_row(job, "d_q", &job->d_q, head, query, &sums.d_q, scale)) return false;
  }
  return check_row(job, "d_k", &job->d_k, key_head, key, &sums.d_k, scale) &&
         check_row(job, "d_v", &job->d_v, key_head, key, &sums.d_v, 1);
}

// Elements of one head's d_bias, which the whole batch shares.
static bool check_d_bias(const attention *job) {
  const int64_t batch = job->params.q.batch, heads = job->params.q.heads,
                head = random_below(heads);
  history *pasts = bench_host_array(job->on, batch, sizeof *pasts);
  for (int64_t i = 0; i < batch; i++)
    if (!read_history(job, i * heads + head, &pasts[i])) return false;
  for (int sample = 0; sample < SAMPLES; sample++) {
    const int64_t query = random_below(job->queries), key = random_below(job->keys);
    double sum = 0, squares = 0, actual = NAN;
    for (int64_t i = 0; i < batch; i++) {
      const double term = d_score(job, &pasts[i], i * heads + head, query, key);
      sum += term, squares += term * term;
    }
    const int64_t offset = element_offset(&job->d_bias.operand, head, query, key);
    if (!read_element(job->on, &job->d_bias, offset, &actual) ||
        !check_sum(job, "d_bias", head, query, key, actual, sum, squares))
      return false;
  }
  return true;
}

// An inner entry sums one diagonal of the scores. The two ends sum too many to repeat here, but all
// entries together are 0, as each query's are, but for the rounding of out in its delta.
static bool check_d_relative_bias(const attention *job, const history *past, int64_t head) {
  const int64_t entries = job->params.relative_bias.cols;
  float actual[MAX_HEAD_SIZE] = {0};
  if (!read_row(job, &job->d_relative_bias, head, 0, actual)) return false;
  for (int sample = 0; sample < SAMPLES; sample++) {
    const int64_t entry = 1 + random_below(entries - 2);
    double sum = 0, squares = 0;
    for (int64_t query = 0; query < job->queries; query++) {
      const int64_t key = query + entry - job->params.relative_origin;
      const double term = key < 0 ? 0 : d_score(job, past, head, query, key);
      sum += term, squares += term * term;
    }
    if (!check_sum(job, "d_relative_bias", head, 0, entry, actual[entry], sum, squares))
      return false;
  }
  double total = 0, squares = 0;
  for (int64_t entry = 0; entry < entries; entry++) total += actual[entry];
  for (int64_t query = 0; query < job->queries; query++) squares += pow(past->deltas[query], 2);
  return fabs(total) <= 8 * term_error(job) * sqrt(squares) ||
         bench_fail("d_relative_bias[%ld] sums to %g, not 0", (long)head, total);
}

static bool check_gradients(const attention *job, int samples) {
  const int64_t group = group_of(job), key_head = random_below(job->heads / group);
  history *pasts = bench_host_array(job->on, group, sizeof *pasts);
  for (int64_t i = 0; i < group; i++)
    if (!read_history(job, key_head * group + i, &pasts[i])) return false;
  for (int i = 0; i < (group > 1 ? 1 : samples); i++) {
    const int64_t query = random_below(job->queries);
    if (!check_backward(job, pasts, key_head, query, random_below(job->keys))) return false;
  }
  return (!job->d_bias.data || check_d_bias(job)) &&
         (!job->d_relative_bias.data || check_d_relative_bias(job, pasts, key_head * group));
}

bool attention_check(const attention *job) {
  if (job->size > MAX_HEAD_SIZE)
    return bench_fail("heads of more than %d elements cannot be checked", MAX_HEAD_SIZE);
  const int samples = job->on->brief ? 2 : SAMPLES;
  if (job->backward) return check_gradients(job, samples);
  // The first head is always among them, as its sequence may be the one long one.
  for (int i = 0; i < samples; i++) {
    const int64_t query = random_below(job->queries);
    if (!check_forward(job, i ? random_below(job->heads) : 0, query)) return false;
  }
  return true;
}
