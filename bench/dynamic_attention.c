// The cases of attention on patterns that are built on the device, in the timed region.
#include <math.h>

#include "attention.h"
#include "topology.h"

// Further bits of a case's mode.
enum {
  SHORT_BLOCKS = 8, // every fourth key block is half valid
  ONE_COLUMN = 16   // each block row has column 0 alone
};

typedef struct step {
  attention job;
  bench_topology topology;

  // For a video model, which chooses its blocks by the products of their means.
  bench_matrix means[2], scores;
  bsk_plan *pool, *score;
} step;

static bool choose_blocks(const step *it, bsk_stream stream) {
  const bench_matrix *tokens[] = {&it->job.q, &it->job.k};
  for (int i = 0; it->pool && i < 2; i++)
    BENCH_TRY(bsk_block_means(
        it->pool, BSK_SUMMARY_ARGS(.in = tokens[i]->data, .out = it->means[i].data), stream));
  if (it->score)
    BENCH_TRY(bsk_matmul(
        it->score,
        BSK_MATMUL_ARGS(.a = it->means[0].data, .b = it->means[1].data, .out = it->scores.data),
        stream));
  return bench_build_topology(&it->topology, stream);
}

static bool queue_step(const void *closure, bsk_stream stream) {
  const step *it = closure;
  return choose_blocks(it, stream) && attention_queue(&it->job, stream);
}

static bool verify_and_time(step *it, const bench_case *problem, bench_result *result) {
  it->job.dynamic = it->topology.layout;
  it->job.topology = it->topology.data;
  if (!attention_verify(&it->job, problem, result)) return false;
  return !result->correct || bench_time_step(it->job.on, queue_step, it, &result->run);
}

static bool shorten_blocks(attention *job, int32_t block) {
  const int64_t count = bsk_layout_block_cols(job->params.layout);
  int32_t *lengths = bench_host_array(job->on, count, sizeof *lengths);
  for (int64_t i = 0; i < count; i++) lengths[i] = i % 4 ? block : block / 2;
  job->params.key_block_lengths = bsk_dense(1, count, BSK_I32);
  job->key_block_lengths_on_host = lengths;
  return attention_upload(job->on, lengths, count, &job->key_block_lengths);
}

static bool choose_layout(attention *job, const bench_case *problem) {
  if (!(problem->mode & ONE_COLUMN)) return attention_choose_layout(job, problem);
  const int64_t side = problem->m / problem->block;
  uint8_t *mask = bench_host_array(job->on, job->heads * side, side);
  for (int64_t row = 0; row < job->heads * side; row++) mask[row * side] = 1;
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_from_mask(
      bsk_grid_batched(bsk_grid(problem->m, problem->m, problem->block), 1, job->heads), mask,
      &layout));
  bench_own_layout(job->on, layout);
  job->params.layout = layout;
  return true;
}

static bool run_lists(bench *on, const bench_case *problem, bench_result *result) {
  step it = {0};
  const bsk_traversal traversal = problem->mode & BACKWARD ? BSK_ROWS_AND_COLUMNS : BSK_ROWS_ONLY;
  return attention_start(on, problem, &it.job) && choose_layout(&it.job, problem) &&
         (!(problem->mode & SHORT_BLOCKS) || shorten_blocks(&it.job, problem->block)) &&
         bench_list_topology(on, it.job.params.layout, traversal, &it.topology) &&
         choose_blocks(&it, NULL) && verify_and_time(&it, problem, result);
}

// ---- Video ----

static bool plan_choice(step *it, const bench_case *problem) {
  bench *on = it->job.on;
  const int64_t heads = it->job.heads, blocks = (problem->m + problem->block - 1) / problem->block;
  const bsk_operand means = bsk_batched(bsk_dense(blocks, problem->n, problem->type), 1, heads);
  bsk_operand scores = bsk_dense(blocks, blocks, BSK_F32);
  scores.row_stride = (blocks + 3) / 4 * 4;
  scores = bsk_batched(scores, 1, heads);
  BENCH_TRY(bsk_block_means_plan(
      on->context, BSK_SUMMARY(.in = it->job.params.q, .out = means, .block = problem->block),
      &it->pool));
  bench_own_plan(on, it->pool);
  BENCH_TRY(bsk_matmul_plan(
      on->context, BSK_MATMUL(.a = means, .b = bsk_transposed(means), .out = scores), &it->score));
  bench_own_plan(on, it->score);
  if (!poisoned_matrix(on, means, &it->means[0]) || !poisoned_matrix(on, means, &it->means[1]) ||
      !poisoned_matrix(on, scores, &it->scores) ||
      !bench_plan_topology(
          on, bsk_grid_batched(bsk_grid(problem->m, problem->k, problem->block), 1, heads),
          BSK_CAPACITY(.row_blocks = llround(problem->density * (double)blocks),
                       .traversal = BSK_ROWS_ONLY),
          *BSK_TOPOLOGY(.source = BSK_FROM_TOP_OF_ROW, .in = scores), &it->topology))
    return false;
  it->topology.args.in = it->scores.data;
  return true;
}

static double mean_of(const bench_matrix *tokens, int64_t head, int64_t first, int32_t block,
                      int64_t element) {
  double sum = 0, count = 0;
  for (int64_t token = first; token < first + block && token < tokens->operand.rows; token++)
    sum += random_element(tokens, head, token, element), count++;
  return sum / count;
}

// The means are rounded to the tokens' type, and their errors are independent.
static bool check_score(const step *it, int32_t block, int64_t head, int64_t row, int64_t col,
                        double score) {
  double sum = 0, squares = 0;
  for (int64_t i = 0; i < it->job.size; i++) {
    const double term = mean_of(&it->job.q, head, row * block, block, i) *
                        mean_of(&it->job.k, head, col * block, block, i);
    sum += term;
    squares += term * term;
  }
  return fabs(score - sum) <= 8 * unit_roundoff(it->job.q.operand.type) * sqrt(squares) ||
         bench_fail("the score of block (%ld, %ld) is %g, not %g", (long)row, (long)col, score,
                    sum);
}

// One block row must hold its largest scores, and every row be full.
static bool check_choice(const step *it, const bsk_layout *chosen, int32_t block) {
  const int64_t blocks = bsk_layout_block_cols(chosen);
  const int64_t head = random_below(it->job.heads), row = random_below(blocks);
  double least_kept = INFINITY, most_left = -INFINITY, score = NAN;
  for (int64_t col = 0; col < blocks; col++) {
    if (!read_element(it->job.on, &it->scores, element_offset(&it->scores.operand, head, row, col),
                      &score))
      return false;
    if (bsk_layout_find(chosen, head, row, col) >= 0)
      least_kept = fmin(least_kept, score);
    else
      most_left = fmax(most_left, score);
  }
  if (least_kept < most_left ||
      bsk_layout_blocks(chosen) != bsk_layout_capacity(it->topology.layout))
    return bench_fail("the topology does not hold the top of block row %ld", (long)row);
  return check_score(it, block, head, row, blocks - 1, score);
}

static bool run_video(bench *on, const bench_case *problem, bench_result *result) {
  step it = {0};
  bsk_layout *chosen;
  if (!attention_start(on, problem, &it.job) || !plan_choice(&it, problem) ||
      !choose_blocks(&it, NULL))
    return false;
  BENCH_TRY(
      bsk_layout_from_topology(on->context, it.topology.layout, it.topology.data, NULL, &chosen));
  bench_own_layout(on, chosen);
  it.job.params.layout = chosen;
  return check_choice(&it, chosen, problem->block) && verify_and_time(&it, problem, result);
}

#define CASE(name, run, mode, tokens, heads, block)                                                \
  BENCH_CASE(name, run, mode, tokens, tokens, 128, heads, block, 0.1, BSK_BF16)
#define LISTS(name, mode, block) CASE("dyn-attn-" name, run_lists, mode, 16384, 16, block)
#define VIDEO(name, tokens) CASE("video-" name, run_video, 0, tokens, 24, 64)

static const bench_case cases[] = {
    LISTS("b128-d10-fwd", 0, 128),
    LISTS("b128-d10-bwd", BACKWARD, 128),
    LISTS("b64-d10-fwd", 0, 64),
    LISTS("b64-d10-bwd", BACKWARD, 64),
    LISTS("b32-d10-fwd", 0, 32),
    LISTS("b64-d10-short-fwd", SHORT_BLOCKS, 64),
    LISTS("b64-column-bwd", ONE_COLUMN | BACKWARD, 64),
    VIDEO("8k", 8192),
    VIDEO("32k", 32768),
    VIDEO("75k", 75600),
};

const bench_family dynamic_attention_family = {cases, COUNT_OF(cases), attention_shrink};
