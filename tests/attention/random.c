// Seeded problems that mix every feature, in both passes, against the oracle; and on a topology,
// against an ordinary layout.
#include "job.h"
#include "topology/twin.h"

typedef struct draw {
  rng random;
  int64_t batch, heads;
  bsk_type type;
  bool plain; // aligned and as stored, which tensor cores need
} draw;

static int32_t any_block(draw *from) { return 16 << rng_below(&from->random, 5); }

static bsk_operand any_tokens(draw *from, int64_t heads, int64_t tokens, int64_t size) {
  if (one_in(&from->random, 3))
    return bsk_interleaved_heads(from->batch, tokens, heads, size, from->type);
  bsk_operand operand = bsk_dense(tokens, size, from->type);
  if (!from->plain && one_in(&from->random, 3))
    operand = bsk_transposed(bsk_dense(size, tokens, from->type));
  operand.row_stride += rng_below(&from->random, 2) * (from->plain ? 8 : 3);
  if (!from->plain) operand.alignment = bsk_type_size(from->type);
  return bsk_batched(operand, from->batch, heads);
}

static bsk_layout *any_layout(draw *from, int64_t heads, int64_t rows, int64_t cols) {
  bsk_block_grid grid = bsk_grid(rows, cols, any_block(from));
  if (one_in(&from->random, 2)) grid.batch = from->batch;
  if (one_in(&from->random, 2)) grid.heads = heads;
  return layout_by_chance(grid, &from->random, 20 + (int)rng_below(&from->random, 100));
}

static bsk_operand any_extra(draw *from, int64_t queries, int64_t keys, bsk_type type) {
  const bool transposed = one_in(&from->random, 3);
  const int64_t rows = transposed ? keys : queries, cols = transposed ? queries : keys;
  bsk_operand operand = one_in(&from->random, 3)
                            ? bsk_dense(rows, cols, type)
                            : bsk_sparse(any_layout(from, from->heads, rows, cols), type);
  if (one_in(&from->random, 2)) operand = bsk_batched(operand, from->batch, from->heads);
  return transposed ? bsk_transposed(operand) : operand;
}

static int64_t any_size(draw *from) {
  return 8 + 8 * rng_below(&from->random, one_in(&from->random, 5) ? 32 : 4);
}

static bsk_attention_params any_params(draw *from) {
  rng *random = &from->random;
  const int64_t key_heads = 1 + one_in(random, 3), queries = draw_extent(random, 200),
                keys = draw_extent(random, 200);
  const int64_t size = any_size(from), value_size = one_in(random, 4) ? any_size(from) : size;
  from->batch = 1 + one_in(random, 3);
  from->heads = key_heads * (1 + one_in(random, 2));
  from->type = one_in(random, 8) ? BSK_F32 : BSK_F16 + rng_below(random, 2);
  from->plain = !one_in(random, 5);
  bsk_attention_params params =
      *BSK_ATTENTION(.layout = any_layout(from, one_in(random, 2) ? key_heads : from->heads,
                                          queries, keys));
  params.q = any_tokens(from, from->heads, queries, size);
  params.k = any_tokens(from, key_heads, keys, size);
  params.v = any_tokens(from, key_heads, keys, value_size);
  params.out = any_tokens(from, from->heads, queries, value_size);
  if (one_in(random, 3)) params.d_q = any_tokens(from, from->heads, queries, size);
  if (one_in(random, 3)) params.d_v = any_tokens(from, key_heads, keys, value_size);
  if (one_in(random, 4)) params.mask = any_extra(from, queries, keys, BSK_U8);
  if (one_in(random, 4))
    params.bias = any_extra(from, queries, keys, one_in(random, 2) ? BSK_F32 : from->type);
  if (one_in(random, 4)) params.window = 1 + rng_below(random, 150);
  if (one_in(random, 3)) params.lengths = rng_below(random, 4);
  params.causality = one_in(random, 3);
  params.diagonal = one_in(random, 2);
  params.determinism = one_in(random, 4);
  if (one_in(random, 4))
    params.key_block_lengths =
        bsk_batched(bsk_dense(1, bsk_layout_block_cols(params.layout), BSK_I32),
                    one_in(random, 2) ? from->batch : 1, 1);
  return params;
}

static job draw_job(target *on, uint64_t seed) {
  static const float scales[] = {-0.3f, 0.05f, 1};
  draw from = {.random = {seed * UINT64_C(0x9e3779b97f4a7c15)}};
  job work = job_new(on, any_params(&from));
  work.seed = seed;
  if (one_in(&from.random, 4)) work.scale = &scales[rng_below(&from.random, COUNT_OF(scales))];
  for (int i = 0; i < MAX_BATCH; i++) {
    work.query_lengths[i] = (int32_t)rng_below(&from.random, work.q.rows + 20);
    work.key_lengths[i] = (int32_t)rng_below(&from.random, work.k.rows + 20);
  }
  if (work.forward) job_fill(&work, &from.random);
  return work;
}

static bool run_seed(target *on, uint64_t seed) {
  job work = draw_job(on, seed);
  const bool ran = work.forward;
  job_verify_bounds(&work);
  job_free(&work);
  return ran;
}

static bool run_seed_on_topology(target *on, uint64_t seed) {
  job fixed = draw_job(on, ~seed), dynamic = draw_job(on, ~seed);
  const bool ran = fixed.forward;
  if (ran) {
    twin pattern = twin_new(on->context, fixed.params.layout, (int64_t)(seed % 3));
    job_plan_dynamic(&dynamic, pattern.layout, pattern.topology.data);
    job_forward(&dynamic);
    job_backward(&dynamic);
    job_expect_same(&fixed, &dynamic);
    twin_free(&pattern);
  }
  job_free(&fixed);
  job_free(&dynamic);
  return ran;
}

static void random_problems(void **state) { run_random_cases(*state, 100, run_seed); }

static void random_topologies(void **state) { run_random_cases(*state, 40, run_seed_on_topology); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_problems),
                                     cmocka_unit_test(random_topologies)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), bsk_attention_variant);
}
