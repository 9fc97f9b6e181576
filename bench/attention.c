// The attention cases on ordinary layouts, and the check of every attention case.
#include "attention.h"

#include <math.h>

enum { WINDOW = 1024, SAMPLES = 6, MAX_HEAD_SIZE = 256 };

#define BOTH_PASSES(job)                                                                           \
  .q = (job)->q.data, .k = (job)->k.data, .v = (job)->v.data, .out = (job)->out.data,              \
  .lse = (job)->lse.data, .workspace = (job)->workspace,                                           \
  .workspace_bytes = bsk_plan_workspace_bytes((job)->plan), .topology = (job)->topology,           \
  .key_block_lengths = (job)->key_block_lengths, .key_lengths = (job)->key_lengths,                \
  .query_offsets = (job)->offsets, .key_offsets = (job)->offsets

bool attention_queue(const attention *job, bsk_stream stream) {
  if (job->backward)
    BENCH_TRY(bsk_attention_backward(
        job->plan,
        BSK_ATTENTION_BACKWARD_ARGS(BOTH_PASSES(job), .d_out = job->d_out.data,
                                    .d_q = job->d_q.data, .d_k = job->d_k.data,
                                    .d_v = job->d_v.data),
        stream));
  else
    BENCH_TRY(bsk_attention(
        job->plan, BSK_ATTENTION_ARGS(BOTH_PASSES(job), .page_table = job->page_table), stream));
  return true;
}

static bool run_pass(const void *job) { return attention_queue(job, NULL); }

static int64_t group_of(const attention *job) { return job->params.q.heads / job->params.k.heads; }

static bool sees(const attention *job, int64_t head, int64_t query, int64_t key) {
  const bsk_attention_params *params = &job->params;
  const int64_t batch = head / params->q.heads;
  const int64_t keys = job->key_lengths ? job->key_lengths_on_host[batch] : job->keys;
  const int64_t own = query + (params->diagonal ? keys - job->queries : 0);
  if (key >= keys ||
      (params->causality && (key > own || (params->window && own - key >= params->window))))
    return false;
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
  double sum = 0;
  for (int64_t i = 0; i < a.matrix->operand.cols; i++)
    sum +=
        random_element(a.matrix, a.which, a.row, i) * random_element(b.matrix, b.which, b.row, i);
  return sum;
}

// Normal inputs give scores small enough to need no maximum.
static double exp_score(const attention *job, int64_t head, int64_t query, int64_t key) {
  return exp(dot((token){&job->q, head, query}, key_token(job, &job->k, head, key)) /
             sqrt((double)job->size));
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
  for (int64_t i = 0; i < of.matrix->operand.cols; i++) {
    const double term = weight * random_element(of.matrix, of.which, of.row, i);
    row->sums[i] += term;
    row->squares[i] += term * term;
  }
}

static bool check_row(const attention *job, const char *name, const bench_matrix *matrix,
                      int64_t head, int64_t own_row, const expected_row *row, double factor) {
  float actual[MAX_HEAD_SIZE] = {0};
  if (!read_row(job, matrix, head, own_row, actual)) return false;
  const double roundoff = fmax(unit_roundoff(matrix->operand.type), 0x1p-19);
  for (int64_t i = 0; i < job->size; i++) {
    const double expected = factor * row->sums[i];
    const double tolerance =
        roundoff * (fabs(expected) + 4 * factor * sqrt(row->squares[i])) + 1e-6;
    if (!(fabs(actual[i] - expected) <= tolerance))
      return bench_fail("%s[%ld][%ld][%ld] is %g, not %g", name, (long)head, (long)own_row, (long)i,
                        actual[i], expected);
  }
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
  if (total ? !(fabs(lse - log(total)) < 1e-4) : lse != -INFINITY)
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
  const size_t count = job->queries * job->size, bytes = count * bsk_type_size(type);
  void *elements = bench_host_array(job->on, bytes, 1);
  float *out = bench_host_array(job->on, count, sizeof *out);
  past->lse = bench_host_array(job->on, job->queries, sizeof *past->lse);
  past->deltas = bench_host_array(job->on, job->queries, sizeof *past->deltas);
  BENCH_TRY(bsk_copy(job->on->context, past->lse, (float *)job->lse.data + head * job->queries,
                     job->queries * sizeof(float), NULL));
  BENCH_TRY(
      bsk_copy(job->on->context, elements, (char *)job->out.data + head * bytes, bytes, NULL));
  BENCH_TRY(bsk_to_floats(type, elements, count, out));
  for (int64_t query = 0; query < job->queries; query++)
    for (int64_t i = 0; i < job->size; i++)
      past->deltas[query] +=
          out[query * job->size + i] * random_element(&job->d_out, head, query, i);
  return true;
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
    const token d_out = {&job->d_out, head, query};
    const double weight = exp_score(job, head, query, key) / exp((double)past->lse[query]);
    const double slope =
        weight * (dot(d_out, key_token(job, &job->v, head, key)) - past->deltas[query]);
    if (along_row) {
      add_term(&sums->d_q, slope, key_token(job, &job->k, head, key));
    } else {
      add_term(&sums->d_k, slope, (token){&job->q, head, query});
      add_term(&sums->d_v, weight, d_out);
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

// The first head is always among them, as its sequence may be the one long one.
static bool check_samples(const attention *job, bool backward) {
  const int64_t group = group_of(job), key_head = random_below(job->heads / group);
  history *pasts = bench_host_array(job->on, group, sizeof *pasts);
  for (int64_t i = 0; backward && i < group; i++)
    if (!read_history(job, key_head * group + i, &pasts[i])) return false;
  for (int i = 0; i < (backward && group > 1 ? 1 : SAMPLES); i++) {
    const int64_t query = random_below(job->queries);
    if (!(backward ? check_backward(job, pasts, key_head, query, random_below(job->keys))
                   : check_forward(job, i ? random_below(job->heads) : 0, query)))
      return false;
  }
  return true;
}

bool attention_choose_layout(attention *job, const bench_case *problem) {
  const bsk_block_grid grid = bsk_grid(job->queries, job->keys, problem->block);
  bsk_layout *layout;
  if (problem->mode & WINDOWED)
    BENCH_TRY(bsk_layout_window(grid, WINDOW, BSK_CAUSAL, BSK_DIAGONAL_TOP_LEFT, &layout));
  else if (problem->mode & CAUSAL)
    BENCH_TRY(bsk_layout_causal(grid, BSK_DIAGONAL_TOP_LEFT, &layout));
  else
    BENCH_TRY(
        bsk_layout_random(bsk_grid_batched(grid, 1, job->heads), problem->density, 1, &layout));
  bench_own_layout(job->on, layout);
  job->params.layout = layout;
  return bench_save_pattern(job->on, problem->name, layout);
}

// The scores that count: of a causal pattern the visible ones, and otherwise all stored ones.
static double count_scores(const attention *job, int32_t block) {
  if (!job->params.causality) return (double)bsk_layout_blocks(job->params.layout) * block * block;
  double scores = 0;
  for (int64_t query = 0; query < job->queries; query++) {
    const double first = job->params.window ? fmax((double)(query + 1 - WINDOW), 0) : 0;
    scores += fmax(fmin((double)query + 1, (double)job->keys) - first, 0);
  }
  return scores * (double)job->heads;
}

static bool plan_and_run(attention *job, bool backward, bench_result *result) {
  bench *on = job->on;
  bsk_attention_params params = job->params;
  if (job->dynamic) params.layout = job->dynamic;
  job->backward = backward;
  const double start = now_ms();
  BENCH_TRY((backward ? bsk_attention_backward_plan : bsk_attention_plan)(on->context, &params,
                                                                          &job->plan));
  result->plan_ms = now_ms() - start;
  bench_own_plan(on, job->plan);
  result->variant = bsk_plan_variant(job->plan);
  if (!bench_alloc(on, bsk_plan_workspace_bytes(job->plan), &job->workspace) || !run_pass(job))
    return false;
  BENCH_TRY(bsk_wait(on->context, NULL));
  result->correct = check_samples(job, backward);
  return true;
}

bool attention_make_tensors(attention *job) {
  const bsk_operand q = job->params.q, k = job->params.k;
  const bsk_operand lse = bsk_batched(bsk_dense(job->queries, 1, BSK_F32), q.batch, q.heads);
  return random_matrix(job->on, q, &job->q) && random_matrix(job->on, k, &job->k) &&
         random_matrix(job->on, k, &job->v) && poisoned_matrix(job->on, q, &job->out) &&
         poisoned_matrix(job->on, lse, &job->lse);
}

bool attention_start(bench *on, const bench_case *problem, attention *job) {
  *job = (attention){on, .heads = problem->batch, .queries = problem->m, .keys = problem->k,
                     .size = problem->n};
  const bsk_operand q =
      bsk_batched(bsk_dense(job->queries, job->size, problem->type), 1, job->heads);
  const bsk_operand k = bsk_batched(bsk_dense(job->keys, job->size, problem->type), 1, job->heads);
  job->params = *BSK_ATTENTION(.q = q, .k = k, .v = k, .out = q, .variant = on->variant,
                               .causality = problem->mode & CAUSAL ? BSK_CAUSAL : BSK_BIDIRECTIONAL,
                               .window = problem->mode & WINDOWED ? WINDOW : 0);
  return attention_make_tensors(job);
}

bool attention_upload(bench *on, const int32_t *values, int64_t count, const int32_t **on_device) {
  void *memory;
  if (!bench_alloc(on, count * sizeof *values, &memory)) return false;
  BENCH_TRY(bsk_copy(on->context, memory, values, count * sizeof *values, NULL));
  *on_device = memory;
  return true;
}

bool attention_verify(attention *job, const bench_case *problem, bench_result *result) {
  bench *on = job->on;
  const bool backward = problem->mode & BACKWARD;
  const bsk_operand q = job->params.q, k = job->params.k;
  if (!plan_and_run(job, false, result)) return false;
  if (backward && result->correct &&
      (!random_matrix(on, q, &job->d_out) || !poisoned_matrix(on, q, &job->d_q) ||
       !poisoned_matrix(on, k, &job->d_k) || !poisoned_matrix(on, k, &job->d_v) ||
       !plan_and_run(job, true, result)))
    return false;

  result->rows = job->queries;
  result->cols = job->keys;
  result->blocks = bsk_layout_blocks(job->params.layout);
  result->operations = (backward ? 10 : 4) * count_scores(job, problem->block) * (double)job->size;
  result->bytes = (backward ? 4.0 : 2.0) * (double)(bsk_operand_bytes(q) + bsk_operand_bytes(k));
  return true;
}

static bool run_case(bench *on, const bench_case *problem, bench_result *result) {
  attention job;
  return attention_start(on, problem, &job) && attention_choose_layout(&job, problem) &&
         attention_verify(&job, problem, result) &&
         (!result->correct || bench_time(on, run_pass, &job, &result->run));
}

#define CASE(case_name, case_mode, case_block, case_density)                                       \
  {.name = "attn-" case_name,                                                                      \
   .run = run_case,                                                                                \
   .mode = (case_mode),                                                                            \
   .m = 16384,                                                                                     \
   .n = 128,                                                                                       \
   .k = 16384,                                                                                     \
   .batch = 16,                                                                                    \
   .block = (case_block),                                                                          \
   .density = (case_density),                                                                      \
   .type = BSK_BF16}

static const bench_case cases[] = {
    CASE("b128-d25-fwd", 0, 128, 0.25),
    CASE("b128-d10-fwd", 0, 128, 0.1),
    CASE("b128-d25-bwd", BACKWARD, 128, 0.25),
    CASE("b128-d10-bwd", BACKWARD, 128, 0.1),
    CASE("b64-d25-fwd", 0, 64, 0.25),
    CASE("b64-d10-fwd", 0, 64, 0.1),
    CASE("b64-d25-bwd", BACKWARD, 64, 0.25),
    CASE("b64-d10-bwd", BACKWARD, 64, 0.1),
    CASE("b32-d25-fwd", 0, 32, 0.25),
    CASE("b32-d10-fwd", 0, 32, 0.1),
    CASE("window1024-fwd", CAUSAL | WINDOWED, 128, 0),
    CASE("window1024-bwd", CAUSAL | WINDOWED | BACKWARD, 128, 0),
    CASE("causal-fwd", CAUSAL, 128, 0),
    CASE("causal-bwd", CAUSAL | BACKWARD, 128, 0),
};

void attention_shrink(bench_case *problem) {
  problem->m = problem->k = problem->mode & CAUSAL ? 512 : 1024;
  problem->batch = 1;
  if (problem->mode & BACKWARD) problem->n = 32;
}

const bench_family attention_family = {cases, COUNT_OF(cases), attention_shrink};
