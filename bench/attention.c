// The attention cases on ordinary layouts and their sweep, and what runs every attention case.
#include "attention.h"

#include <math.h>

enum { WINDOW = 1024 };

#define BOTH_PASSES(job)                                                                           \
  .q = (job)->q.data, .k = (job)->k.data, .v = (job)->v.data, .out = (job)->out.data,              \
  .lse = (job)->lse.data, .workspace = (job)->workspace,                                           \
  .workspace_bytes = bsk_plan_workspace_bytes((job)->plan), .topology = (job)->topology,           \
  .key_block_lengths = (job)->key_block_lengths, .key_lengths = (job)->key_lengths,                \
  .query_offsets = (job)->offsets, .key_offsets = (job)->offsets, .mask = (job)->mask,             \
  .bias = (job)->bias.data, .relative_bias = (job)->relative_bias.data

bool attention_queue(const attention *job, bsk_stream stream) {
  if (job->backward)
    BENCH_TRY(bsk_attention_backward(
        job->plan,
        BSK_ATTENTION_BACKWARD_ARGS(BOTH_PASSES(job), .d_out = job->d_out.data,
                                    .d_q = job->d_q.data, .d_k = job->d_k.data,
                                    .d_v = job->d_v.data, .d_bias = job->d_bias.data,
                                    .d_relative_bias = job->d_relative_bias.data),
        stream));
  else
    BENCH_TRY(bsk_attention(
        job->plan, BSK_ATTENTION_ARGS(BOTH_PASSES(job), .page_table = job->page_table), stream));
  return true;
}

static bool run_pass(const void *job) { return attention_queue(job, NULL); }

bool attention_choose_layout(attention *job, const bench_case *problem) {
  const bsk_block_grid grid = bsk_grid(job->queries, job->keys, problem->block);
  bsk_layout *layout;
  if (problem->mode & WINDOWED)
    BENCH_TRY(bsk_layout_window(grid, WINDOW, BSK_CAUSAL, BSK_DIAGONAL_TOP_LEFT, &layout));
  else if (problem->mode & CAUSAL)
    BENCH_TRY(bsk_layout_causal(grid, BSK_DIAGONAL_TOP_LEFT, &layout));
  else if (problem->density == 1)
    BENCH_TRY(bsk_layout_full(grid, &layout));
  else
    BENCH_TRY(bsk_layout_random(bsk_grid_batched(grid, 1, job->params.q.heads), problem->density, 1,
                                &layout));
  bench_own_layout(job->on, layout);
  job->params.layout = layout;
  return bench_save_pattern(job->on, problem->name, layout);
}

// The scores that count: of a causal pattern the visible ones, and otherwise all stored ones.
static double count_scores(const attention *job) {
  if (!job->params.causality)
    return bsk_layout_density(job->params.layout) * (double)(job->heads * job->queries * job->keys);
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
  return true;
}

bool attention_make_tensors(attention *job) {
  const bsk_attention_params *params = &job->params;
  const bsk_operand lse =
      bsk_batched(bsk_dense(job->queries, 1, BSK_F32), params->q.batch, params->q.heads);
  return random_matrix(job->on, params->q, &job->q) && random_matrix(job->on, params->k, &job->k) &&
         random_matrix(job->on, params->v, &job->v) &&
         poisoned_matrix(job->on, params->out, &job->out) &&
         poisoned_matrix(job->on, lse, &job->lse);
}

static bool make_gradients(attention *job) {
  const bsk_attention_params *params = &job->params;
  return random_matrix(job->on, params->out, &job->d_out) &&
         poisoned_matrix(job->on, params->q, &job->d_q) &&
         poisoned_matrix(job->on, params->k, &job->d_k) &&
         poisoned_matrix(job->on, params->v, &job->d_v) &&
         (!job->bias.data || poisoned_matrix(job->on, params->bias, &job->d_bias)) &&
         (!job->relative_bias.data ||
          poisoned_matrix(job->on, params->relative_bias, &job->d_relative_bias));
}

attention attention_job(bench *on, const bench_case *problem, int64_t batch, int64_t heads,
                        int64_t key_heads) {
  const bsk_operand q = bsk_batched(bsk_dense(problem->m, problem->n, problem->type), batch, heads);
  const bsk_operand k =
      bsk_batched(bsk_dense(problem->k, problem->n, problem->type), batch, key_heads);
  return (attention){
      on,
      *BSK_ATTENTION(.q = q, .k = k, .v = k, .out = q, .variant = on->variant,
                     .causality = problem->mode & CAUSAL ? BSK_CAUSAL : BSK_BIDIRECTIONAL,
                     .window = problem->mode & WINDOWED ? WINDOW : 0),
      .heads = batch * heads,
      .queries = problem->m,
      .keys = problem->k,
      .size = problem->n};
}

bool attention_start(bench *on, const bench_case *problem, attention *job) {
  *job = attention_job(on, problem, 1, problem->batch, problem->batch);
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
  const bsk_attention_params *params = &job->params;
  const bool backward = problem->mode & BACKWARD;
  if (!plan_and_run(job, false, result)) return false;
  result->correct = attention_check(job);
  if (backward && result->correct) {
    if (!make_gradients(job) || !plan_and_run(job, true, result)) return false;
    result->correct = attention_check(job);
  }

  result->rows = job->queries;
  result->cols = job->keys;
  result->blocks = bsk_layout_blocks(params->layout);
  const int64_t depth = backward ? 3 * job->size + 2 * params->v.cols : job->size + params->v.cols;
  result->operations = 2 * count_scores(job) * (double)depth;
  const bsk_operand moved[] = {params->q, params->k, params->v, params->out, params->bias};
  result->bytes = 0;
  for (size_t i = 0; i < COUNT_OF(moved); i++)
    result->bytes += (backward ? 2 : 1) * (double)bsk_operand_bytes(moved[i]);
  return true;
}

bool attention_measure(attention *job, const bench_case *problem, bench_result *result) {
  return attention_verify(job, problem, result) &&
         (!result->correct || bench_time(job->on, run_pass, job, &result->run));
}

static bool run_case(bench *on, const bench_case *problem, bench_result *result) {
  attention job;
  return attention_start(on, problem, &job) && attention_choose_layout(&job, problem) &&
         attention_measure(&job, problem, result);
}

#define CASE(name, mode, block, density)                                                           \
  BENCH_CASE("attn-" name, run_case, mode, 16384, 16384, 128, 16, block, density, BSK_BF16)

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

// ---- The sweep ----

// Equal work is dense attention on squares as wide as the keys that a query sees. As many as fit
// lie in the job's own tensors, and their time is scaled to all of its queries.
static bool time_equal_work(attention job, double *ms) {
  const int64_t queries = job.heads * job.queries;
  const int64_t width = llround(bsk_layout_density(job.params.layout) * (double)job.keys);
  if (width == 0 || job.keys != job.queries) return true;
  const int64_t squares = queries / width;
  const bsk_operand tokens = bsk_batched(bsk_dense(width, job.size, job.params.q.type), 1, squares);
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_full(bsk_grid(width, width, 128), &layout));
  bench_own_layout(job.on, layout);
  job.params =
      *BSK_ATTENTION(.layout = layout, .q = tokens, .k = tokens, .v = tokens, .out = tokens);
  const bool backward = job.backward;
  bench_result dense;
  if (!plan_and_run(&job, false, &dense) || (backward && !plan_and_run(&job, true, &dense)) ||
      !bench_time(job.on, run_pass, &job, &dense.run))
    return false;
  *ms = dense.run.ms * (double)queries / (double)(squares * width);
  return true;
}

static bool run_drawn(bench *on, const bench_case *problem, bench_result *result) {
  attention job;
  if (!attention_start(on, problem, &job)) return false;
  const bsk_block_grid grid = bsk_grid(problem->m, problem->k, problem->block);
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_random(bsk_grid_batched(grid, 1, job.heads), problem->density,
                              random_below(INT32_MAX), &layout));
  bench_own_layout(on, layout);
  job.params.layout = layout;
  return attention_measure(&job, problem, result) &&
         (!result->correct || !on->on_gpu || time_equal_work(job, &result->equal_work_ms));
}

// Each problem comes twice in a row, once for each pass. Each block size gets each density as
// often.
static bench_case draw(int number) {
  static const double densities[] = {0.1, 0.25, 0.5};
  static bench_case problem;
  if (number % 2) {
    problem.name = "attention-bwd", problem.mode = BACKWARD;
    return problem;
  }
  problem = (bench_case){.name = "attention-fwd",
                         .run = run_drawn,
                         .block = 128 >> number / 2 % 4,
                         .density = densities[number / 8 % COUNT_OF(densities)],
                         .type = BSK_BF16};
  problem.m = problem.k = 128 * lround(8 * pow(16, (double)random_below(1 << 20) / 0x1p20));
  problem.n = 64 << random_below(2);
  problem.batch = 8 + 4 * random_below(7);
  return problem;
}

const bench_sweep attention_sweep = {"attention", 2 * 48, draw, &attention_family};
