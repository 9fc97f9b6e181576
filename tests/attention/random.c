// Seeded problems that mix every feature, in both passes, against the oracle; and on a topology,
// against an ordinary layout. Those for serving are also packed or paged, with few queries or in
// rectangular blocks.
#include "served.h"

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

// Dense, in either order, for each batch entry and head or shared by them.
static bsk_operand any_table(draw *from, int64_t rows, int64_t cols, bsk_type type) {
  rng *random = &from->random;
  const bool transposed = one_in(random, 4);
  bsk_operand table = bsk_dense(transposed ? cols : rows, transposed ? rows : cols, type);
  table.row_stride += rng_below(random, 2);
  table.alignment = bsk_type_size(type);
  table = bsk_batched(table, one_in(random, 3) ? from->batch : 1, 1);
  table = bsk_batched(table, table.batch, one_in(random, 3) ? 1 : from->heads);
  return transposed ? bsk_transposed(table) : table;
}

static void add_any_score_terms(draw *from, bsk_attention_params *params, int64_t queries,
                                int64_t keys) {
  static const float caps[] = {0.5f, 2, 50};
  rng *random = &from->random;
  if (one_in(random, 4)) params->soft_cap = caps[rng_below(random, COUNT_OF(caps))];
  if (from->type == BSK_F32 && one_in(random, 3)) params->precision = BSK_PRECISION_TF32;
  if (!params->mask.format && one_in(random, 6)) params->mask = any_table(from, 1, keys, BSK_U8);
  if (!one_in(random, 4)) return;
  const int64_t entries = 1 + rng_below(random, one_in(random, 3) ? 300 : 40);
  const int64_t rows = one_in(random, 3) ? queries : 1;
  params->relative_bias = any_table(from, rows, entries, one_in(random, 2) ? BSK_F32 : from->type);
  params->relative_origin = rng_below(random, entries);
}

static void add_any_rules(draw *from, bsk_attention_params *params, int64_t queries, int64_t keys) {
  rng *random = &from->random;
  if (one_in(random, 4)) params->mask = any_extra(from, queries, keys, BSK_U8);
  if (one_in(random, 4))
    params->bias = any_extra(from, queries, keys, one_in(random, 2) ? BSK_F32 : from->type);
  if (one_in(random, 4)) params->window = 1 + rng_below(random, 150);
  if (one_in(random, 3)) params->lengths = rng_below(random, 4);
  params->causality = one_in(random, 3);
  params->diagonal = one_in(random, 2);
  params->determinism = one_in(random, 4);
  if (one_in(random, 4))
    params->key_block_lengths =
        bsk_batched(bsk_dense(1, bsk_layout_block_cols(params->layout), BSK_I32),
                    one_in(random, 2) ? from->batch : 1, 1);
  add_any_score_terms(from, params, queries, keys);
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
  add_any_rules(from, &params, queries, keys);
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
  if (one_in(&from.random, 4)) job_add_sinks(&work, &from.random);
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

static storage any_storage(rng *random) {
  storage how = {.packing = rng_below(random, 4),
                 .interleaved = one_in(random, 2),
                 .keeps_lengths = one_in(random, 4),
                 .on_topology = one_in(random, 3)};
  if (one_in(random, 2)) {
    how.packing &= BSK_PACKED_QUERIES;
    how.page_tokens = 16 << rng_below(random, 5);
  }
  how.e4m3 = one_in(random, how.page_tokens ? 3 : 12);
  return how;
}

// Wide tiles of heads go with few queries, and long rows with few of both, to spare the oracle.
static bsk_attention_params any_served_params(draw *from, storage how) {
  static const int64_t groups[] = {1, 2, 3, 4, 7, 8, 16, 33, 71};
  rng *random = &from->random;
  const bool decodes = one_in(random, 2);
  const int64_t key_heads = 1 + one_in(random, 3);
  const int64_t group = groups[rng_below(random, decodes ? COUNT_OF(groups) : 3)];
  const int64_t queries =
      decodes ? 1 + rng_below(random, 1 + 80 / group) : draw_extent(random, 200);
  const int64_t keys = draw_extent(random, decodes ? 600 : 300);
  const int64_t size = how.e4m3 ? (any_size(from) + 8) / 16 * 16 : any_size(from);
  const int64_t value_size = one_in(random, 4) ? 16 + 16 * rng_below(random, 5) : size;
  from->batch = 1 + rng_below(random, size > 64 ? 2 : MAX_BATCH);
  from->heads = key_heads * group;
  from->type = one_in(random, 12) ? BSK_F32 : BSK_F16 + rng_below(random, 2);
  from->plain = !one_in(random, 12);
  const int32_t height = one_in(random, 2) ? 0 : 1 << rng_below(random, 9);
  const int64_t patterns[] = {1, key_heads, key_heads, from->heads};
  const bsk_block_grid grid =
      bsk_grid_batched(bsk_grid_rectangular(queries, keys, height, any_block(from)),
                       one_in(random, 2) ? from->batch : 1, patterns[rng_below(random, 4)]);
  bsk_attention_params params =
      *BSK_ATTENTION(.layout = layout_by_chance(grid, random, 30 + (int)rng_below(random, 100)));
  params.q = any_tokens(from, from->heads, queries, size);
  params.k = any_tokens(from, key_heads, keys, size);
  params.v = any_tokens(from, key_heads, keys, value_size);
  params.out = any_tokens(from, from->heads, queries, value_size);
  add_any_rules(from, &params, queries, keys);
  params.lengths |= how.packing | (one_in(random, 2) ? BSK_LENGTHS_KEYS : 0);
  return params;
}

static bool run_served_seed(target *on, uint64_t seed) {
  draw from = {.random = {seed * UINT64_C(0xd1342543de82ef95)}};
  const storage how = any_storage(&from.random);
  const bsk_attention_params params = any_served_params(&from, how);
  const bsk_block_grid grid = bsk_layout_grid(params.layout);
  int32_t lengths[2][MAX_BATCH];
  for (int i = 0; i < MAX_BATCH; i++) {
    lengths[0][i] = (int32_t)rng_below(&from.random, grid.rows + grid.rows / 4 + 2);
    lengths[1][i] = (int32_t)rng_below(&from.random, grid.cols + grid.cols / 4 + 2);
  }
  served it = served_new(on, params, how, lengths[0], lengths[1], &from.random);
  it.padded.seed = seed;
  static const float negative = -0.3f;
  if (one_in(&from.random, 5)) it.padded.scale = &negative;
  if (one_in(&from.random, 3)) job_add_d_lse(&it.padded, &from.random);
  if (one_in(&from.random, 3)) job_add_sinks(&it.padded, &from.random);
  const bool ran = served_verify(&it);
  served_free(&it);
  return ran;
}

static void random_serving(void **state) { run_random_cases(*state, 90, run_served_seed); }

static void random_problems(void **state) { run_random_cases(*state, 100, run_seed); }

static void random_topologies(void **state) { run_random_cases(*state, 40, run_seed_on_topology); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_problems),
                                     cmocka_unit_test(random_topologies),
                                     cmocka_unit_test(random_serving)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), bsk_attention_variant);
}
