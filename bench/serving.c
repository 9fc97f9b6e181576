// The cases of attention for serving: paged caches, packed sequences and rectangular blocks. Each
// has `batch` sequences of m queries and k keys, with heads of n elements, and is timed as a graph.
#include <math.h>

#include "attention.h"
#include "topology.h"

// Further bits of a case's mode.
enum {
  E4M3 = 8,
  UNEVEN = 16,     // all sequences but the first have 1/128 of the keys
  HEAD_MAJOR = 32, // within a page
  PACKED = 64,
  GLOBAL = 128 // block row and column 0 are full
};

enum { PAGE_TOKENS = 16, NSA_BLOCKS = 16 };

typedef struct step {
  attention job;
  bench_topology topology; // without a plan if the layout is used as it is
} step;

static bool queue_step(const void *closure, bsk_stream stream) {
  const step *it = closure;
  return (!it->topology.plan || bench_build_topology(&it->topology, stream)) &&
         attention_queue(&it->job, stream);
}

static void use_layout(step *it, bsk_layout *layout) {
  bench_own_layout(it->job.on, layout);
  it->job.params.layout = layout;
}

// Has each step build the layout's topology from lists.
static bool use_lists(step *it, const bench_case *problem) {
  const bsk_traversal traversal = problem->mode & BACKWARD ? BSK_ROWS_AND_COLUMNS : BSK_ROWS_ONLY;
  if (!bench_list_topology(it->job.on, it->job.params.layout, traversal, &it->topology))
    return false;
  it->job.dynamic = it->topology.layout;
  it->job.topology = it->topology.data;
  return bench_build_topology(&it->topology, NULL);
}

// `scores` are those that count, over all heads.
static bool verify_and_time(step *it, const bench_case *problem, double scores,
                            bench_result *result) {
  if (!attention_make_tensors(&it->job) || !attention_verify(&it->job, problem, result))
    return false;
  result->operations = (problem->mode & BACKWARD ? 10 : 4) * scores * (double)problem->n;
  return !result->correct || bench_time_step(it->job.on, queue_step, it, &result->run);
}

// ---- A paged cache ----

// Gives the sequences their lengths, and shuffled pages of one pool. Counts their keys.
static bool make_cache(attention *job, const bench_case *problem, double *keys) {
  const int64_t width = (problem->k + PAGE_TOKENS - 1) / PAGE_TOKENS, heads = job->params.k.heads;
  int32_t *lengths = bench_host_array(job->on, problem->batch, sizeof *lengths);
  int32_t *table = bench_host_array(job->on, problem->batch * width, sizeof *table);
  int64_t *entries = bench_host_array(job->on, problem->batch * width, sizeof *entries), pages = 0;
  for (int64_t batch = 0; batch < problem->batch; batch++) {
    lengths[batch] = batch && problem->mode & UNEVEN ? problem->k / 128 : problem->k;
    *keys += lengths[batch];
    for (int64_t i = 0; i * PAGE_TOKENS < lengths[batch]; i++, pages++) {
      entries[pages] = batch * width + i;
      const int64_t other = entries[random_below(pages + 1)];
      table[entries[pages]] = table[other];
      table[other] = (int32_t)pages;
    }
  }
  const bsk_type type = problem->mode & E4M3 ? BSK_F8_E4M3 : problem->type;
  job->params.k = job->params.v =
      problem->mode & HEAD_MAJOR
          ? bsk_batched(bsk_dense(PAGE_TOKENS, problem->n, type), pages, heads)
          : bsk_interleaved_heads(pages, PAGE_TOKENS, heads, problem->n, type);
  job->params.page_table = bsk_dense(problem->batch, width, BSK_I32);
  job->params.lengths = BSK_LENGTHS_KEYS;
  job->params.diagonal = BSK_DIAGONAL_BOTTOM_RIGHT;
  job->key_lengths_on_host = lengths;
  job->page_table_on_host = table;
  return attention_upload(job->on, lengths, problem->batch, &job->key_lengths) &&
         attention_upload(job->on, table, problem->batch * width, &job->page_table);
}

static bool run_cache(bench *on, const bench_case *problem, bench_result *result) {
  enum { HEADS = 32, KEY_HEADS = 8 };
  step it = {.job = attention_job(on, problem, problem->batch, HEADS, KEY_HEADS)};
  const bool sparse = problem->density < 1;
  const bsk_block_grid grid = bsk_grid(problem->m, problem->k, problem->block);
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_random(sparse ? bsk_grid_batched(grid, problem->batch, KEY_HEADS) : grid,
                              problem->density, 1, &layout));
  use_layout(&it, layout);
  double keys = 0;
  if (!make_cache(&it.job, problem, &keys) || (sparse && !use_lists(&it, problem))) return false;
  keys *= bsk_layout_density(layout);
  const double queries = (double)problem->m, hidden = (double)problem->batch * (queries - 1) / 2;
  if (!verify_and_time(&it, problem, HEADS * queries * (keys - hidden), result)) return false;
  result->bytes =
      2 * ((double)bsk_operand_bytes(it.job.params.q) +
           keys * KEY_HEADS * (double)(problem->n * bsk_type_size(it.job.params.k.type)));
  return true;
}

// ---- A batch, padded or packed ----

static bool pack(attention *job, const bench_case *problem) {
  bsk_attention_params *params = &job->params;
  int32_t *offsets = bench_host_array(job->on, problem->batch + 1, sizeof *offsets);
  for (int64_t i = 0; i <= problem->batch; i++) offsets[i] = (int32_t)(i * problem->m);
  job->sequence_tokens = problem->m;
  job->queries = job->keys = problem->batch * problem->m;
  job->heads = params->q.heads;
  params->q = params->k = params->v = params->out =
      bsk_batched(bsk_dense(job->queries, problem->n, problem->type), 1, job->heads);
  params->packing = BSK_PACKED_BOTH;
  params->sequences = (int32_t)problem->batch;
  return attention_upload(job->on, offsets, problem->batch + 1, &job->offsets);
}

static bool run_batch(bench *on, const bench_case *problem, bench_result *result) {
  const int64_t heads = problem->shrunk ? 1 : 16;
  step it = {.job = attention_job(on, problem, problem->batch, heads, heads)};
  const double scores = (double)(it.job.heads * problem->m * (problem->m + 1)) / 2;
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_causal(bsk_grid(problem->m, problem->k, problem->block),
                              BSK_DIAGONAL_TOP_LEFT, &layout));
  use_layout(&it, layout);
  if (problem->mode & PACKED && problem->m != problem->k)
    return bench_fail("%s needs as many keys as queries", problem->name);
  return (!(problem->mode & PACKED) || pack(&it.job, problem)) &&
         verify_and_time(&it, problem, scores, result);
}

// ---- Other blocks and patterns ----

static double stored_scores(const attention *job) {
  const bsk_block_grid grid = bsk_layout_grid(job->params.layout);
  return bsk_layout_density(job->params.layout) * (double)(job->heads * grid.rows * grid.cols);
}

// Each query has its own block, and the others at random among those before it.
static bool choose_nsa_blocks(step *it, const bench_case *problem) {
  const int64_t heads = it->job.params.k.heads, rows = problem->batch * heads * problem->m;
  const int64_t last = (problem->k - 1) / problem->block;
  int32_t *starts = bench_host_array(it->job.on, rows + 1, sizeof *starts);
  int32_t *columns = bench_host_array(it->job.on, rows * NSA_BLOCKS, sizeof *columns), count = 0;
  for (int64_t row = 0; row < rows; starts[++row] = count) {
    const int64_t diagonal = row % problem->m / problem->block,
                  own = diagonal < last ? diagonal : last;
    for (int64_t col = 0, left = NSA_BLOCKS - 1; col < own && left; col++)
      if (random_below(own - col) < left) columns[count++] = (int32_t)col, left--;
    columns[count++] = (int32_t)own;
  }
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_from_bsr(
      bsk_grid_batched(bsk_grid_rectangular(problem->m, problem->k, 1, problem->block),
                       problem->batch, heads),
      BSK_BSR(.row_offsets = starts, .columns = columns, .blocks = count), &layout));
  use_layout(it, layout);
  return true;
}

static bool run_nsa(bench *on, const bench_case *problem, bench_result *result) {
  const int64_t key_heads = problem->shrunk ? 1 : 4;
  step it = {.job = attention_job(on, problem, problem->batch, 16 * key_heads, key_heads)};
  return choose_nsa_blocks(&it, problem) && use_lists(&it, problem) &&
         verify_and_time(&it, problem, stored_scores(&it.job), result);
}

static bool run_tall_blocks(bench *on, const bench_case *problem, bench_result *result) {
  const int64_t heads = problem->shrunk ? 1 : 16;
  step it = {.job = attention_job(on, problem, problem->batch, heads, heads)};
  const bsk_block_grid grid = bsk_grid_rectangular(problem->m, problem->k, 128, problem->block);
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_random(bsk_grid_batched(grid, 1, heads), problem->density, 1, &layout));
  use_layout(&it, layout);
  return verify_and_time(&it, problem, stored_scores(&it.job), result);
}

static bool run_band(bench *on, const bench_case *problem, bench_result *result) {
  step it = {.job = attention_job(on, problem, problem->batch, 4, 4)};
  const bsk_block_grid grid = bsk_grid(problem->m, problem->k, problem->block);
  bsk_layout *band, *global, *layout;
  BENCH_TRY(bsk_layout_window(grid, 2 * problem->block + 1, BSK_BIDIRECTIONAL,
                              BSK_DIAGONAL_TOP_LEFT, &band));
  bench_own_layout(on, band);
  BENCH_TRY(bsk_layout_global(grid, &(int64_t){0}, problem->mode & GLOBAL ? 1 : 0, &global));
  bench_own_layout(on, global);
  BENCH_TRY(bsk_layout_union(band, global, &layout));
  use_layout(&it, layout);
  return verify_and_time(&it, problem, stored_scores(&it.job), result);
}

// ---- Merging ----

typedef struct merging {
  bsk_plan *plan;
  bench_matrix ins[2], lses[2], out, lse;
} merging;

static bool call_merge(const void *closure) {
  const merging *it = closure;
  BENCH_TRY(bsk_attention_merge(it->plan,
                                BSK_ATTENTION_MERGE_ARGS(.a = it->ins[0].data, .b = it->ins[1].data,
                                                         .a_lse = it->lses[0].data,
                                                         .b_lse = it->lses[1].data,
                                                         .out = it->out.data, .lse = it->lse.data),
                                NULL));
  return true;
}

static bool check_merge(bench *on, const merging *it) {
  const bsk_operand *out = &it->out.operand;
  const int64_t which = random_below(out->batch * out->heads), row = random_below(out->rows);
  const int64_t col = random_below(out->cols);
  double sum = 0, total = 0, actual = NAN;
  for (int i = 0; i < 2; i++) {
    const double weight = exp(random_element(&it->lses[i], which, row, 0));
    sum += weight * random_element(&it->ins[i], which, row, col);
    total += weight;
  }
  if (!read_element(on, &it->out, element_offset(out, which, row, col), &actual)) return false;
  return fabs(actual - sum / total) <= unit_roundoff(out->type) * fabs(sum / total) + 1e-5 ||
         bench_fail("a merged element is %g, not %g", actual, sum / total);
}

static bool run_merge(bench *on, const bench_case *problem, bench_result *result) {
  const bsk_operand rows = attention_job(on, problem, problem->batch, 32, 32).params.q;
  const bsk_operand lse = bsk_batched(bsk_dense(rows.rows, 1, BSK_F32), rows.batch, rows.heads);
  merging it;
  for (int i = 0; i < 2; i++)
    if (!random_matrix(on, rows, &it.ins[i]) || !random_matrix(on, lse, &it.lses[i])) return false;
  const double start = now_ms();
  BENCH_TRY(bsk_attention_merge_plan(
      on->context, BSK_ATTENTION_MERGE(.a = rows, .b = rows, .out = rows), &it.plan));
  bench_own_plan(on, it.plan);
  *result =
      (bench_result){bsk_plan_variant(it.plan),
                     rows.rows,
                     rows.cols,
                     .bytes = 3.0 * (double)(bsk_operand_bytes(rows) + bsk_operand_bytes(lse)),
                     .plan_ms = now_ms() - start,
                     .correct = true};
  if (!poisoned_matrix(on, rows, &it.out) || !poisoned_matrix(on, lse, &it.lse) || !call_merge(&it))
    return false;
  for (int i = 0; result->correct && i < 64; i++) result->correct = check_merge(on, &it);
  return !result->correct || bench_time(on, call_merge, &it, &result->run);
}

#define CASE(name, run, mode, sequences, queries, keys, block, density)                            \
  BENCH_CASE(name, run, mode, queries, keys, 128, sequences, block, density, BSK_BF16)
#define CACHE(name, mode, sequences, queries, keys, density)                                       \
  CASE("kv-" name, run_cache, CAUSAL | (mode), sequences, queries, keys, (density) < 1 ? 64 : 128, \
       density)
#define SQUARE(name, run, mode, sequences, tokens, block, density)                                 \
  CASE(name, run, mode, sequences, tokens, tokens, block, density)

static const bench_case cases[] = {
    CACHE("b1-32k", 0, 1, 1, 32768, 1),
    CACHE("b8-32k", 0, 8, 1, 32768, 1),
    CACHE("b8-32k-fp8", E4M3, 8, 1, 32768, 1),
    CACHE("b8-32k-hnd", HEAD_MAJOR, 8, 1, 32768, 1),
    CACHE("b8-32k-q16", 0, 8, 16, 32768, 1),
    CACHE("b256-1k", 0, 256, 1, 1024, 1),
    CACHE("b1-128k-d12", 0, 1, 1, 131072, 0.125),
    CACHE("b32-32k-d12", 0, 32, 1, 32768, 0.125),
    CACHE("uneven", UNEVEN, 32, 1, 131072, 1),
    CACHE("prefill", 0, 1, 2048, 16384, 1),
    CACHE("prefill-fp8", E4M3, 1, 2048, 16384, 1),
    SQUARE("attn-batch-fwd", run_batch, CAUSAL, 16, 2048, 128, 0),
    SQUARE("attn-batch-bwd", run_batch, CAUSAL | BACKWARD, 16, 2048, 128, 0),
    SQUARE("attn-packed-fwd", run_batch, CAUSAL | PACKED, 16, 2041, 128, 0),
    SQUARE("attn-packed-bwd", run_batch, CAUSAL | PACKED | BACKWARD, 16, 2041, 128, 0),
    SQUARE("attn-b128x64-d25-fwd", run_tall_blocks, 0, 1, 16384, 64, 0.25),
    SQUARE("attn-b128x64-d25-bwd", run_tall_blocks, BACKWARD, 1, 16384, 64, 0.25),
    SQUARE("attn-band-fwd", run_band, 0, 1, 65536, 128, 0),
    SQUARE("attn-global-fwd", run_band, GLOBAL, 1, 65536, 128, 0),
    SQUARE("nsa-32k-fwd", run_nsa, CAUSAL, 1, 32768, 64, 0),
    SQUARE("nsa-8k-bwd", run_nsa, CAUSAL | BACKWARD, 1, 8192, 64, 0),
    SQUARE("merge-8k", run_merge, 0, 1, 8192, 0, 0),
};

static void shrink(bench_case *problem) {
  const bool is_cache = problem->run == run_cache;
  problem->k = is_cache ? 1024 : 256;
  problem->m = !is_cache ? problem->k : problem->m > 4 ? 4 : problem->m;
  problem->n = 32;
  if (problem->batch > 2) problem->batch = 2;
}

const bench_family serving_family = {cases, COUNT_OF(cases), shrink};
