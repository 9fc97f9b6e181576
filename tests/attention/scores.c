// What joins the scores: the soft cap, sinks, the relative bias and a mask of keys.
#include <math.h>
#include <stdlib.h>

#include "job.h"

enum { CAP = 1, SINKS = 2, PER_HEAD = 4, PER_QUERY = 8, KEY_MASK = 16, BIAS = 32 };

static bsk_layout *full_layout(bsk_block_grid grid) {
  bsk_layout *layout;
  assert_ok(bsk_layout_full(grid, &layout));
  return layout;
}

static bsk_attention_params batched_params(const bsk_layout *layout, int64_t batch, int64_t heads,
                                           int64_t size, bsk_type type) {
  bsk_attention_params params = plain_params(layout, heads, size, type);
  params.q = params.out = bsk_batched(params.q, batch, heads);
  params.k = params.v = bsk_batched(params.k, batch, heads);
  return params;
}

static void expect_all(const tensor *matrix, int64_t first, int64_t end, double expected,
                       double tolerance) {
  for (int64_t i = first; i < end; i++)
    if (!agrees(matrix->values[i], expected, tolerance))
      fail_test("element %ld is %.9g, not %.9g", (long)i, matrix->values[i], expected);
}

// Two heads on one key head, with whole steps and cut ones.
static void verify_terms(target *on, int terms, bsk_block_grid grid, int64_t size, bsk_type type) {
  rng random = {terms + size};
  bsk_attention_params params = plain_params(full_layout(grid), 2, size, type);
  params.k.heads = params.v.heads = 1;
  params.diagonal = BSK_DIAGONAL_BOTTOM_RIGHT;
  params.causality = size == 64;
  if (terms & CAP) params.soft_cap = 1.5f;
  if (terms & PER_HEAD) params.relative_bias = bsk_batched(bsk_dense(1, 41, BSK_F32), 1, 2);
  if (terms & PER_QUERY) params.relative_bias = bsk_dense(grid.rows, 72, type);
  if (params.relative_bias.format) params.relative_origin = 30;
  if (terms & KEY_MASK) params.mask = bsk_dense(1, grid.cols, BSK_U8);
  if (terms & BIAS) params.bias = bsk_dense(grid.rows, grid.cols, type);
  job work = job_new(on, params);
  if (terms & SINKS) job_add_sinks(&work, &random);
  if (work.forward && !sits_out(on)) {
    job_fill(&work, &random);
    job_verify_bounds(&work);
  }
  job_free(&work);
}

static void each_term_alone(void **state) {
  static const bsk_type types[] = {BSK_F16, BSK_F32, BSK_BF16};
  for (int terms = CAP; terms <= KEY_MASK; terms *= 2)
    for (int i = 0; i < 3; i++)
      verify_terms(*state, terms, bsk_grid(130, 150, i == 2 ? 32 : 128), 8, types[i]);
}

static void all_terms_in_every_instance(void **state) {
  const bool fast = is_fast(*state);
  const int64_t keys = fast ? 200 : 70;
  for (int64_t size = 64; size <= 256; size *= 2)
    for (int i = 0; i < 2; i++) {
      const int terms = CAP | SINKS | KEY_MASK | (i ? PER_HEAD | BIAS : PER_QUERY);
      const bsk_type type = i ? BSK_F16 : BSK_BF16;
      verify_terms(*state, terms, bsk_grid(fast ? 130 : 20, keys, 128), size, type);
      verify_terms(*state, terms, bsk_grid_rectangular(6, keys, 2, 64), size, type);
    }
}

// Whole steps have the table's first entry, or its last.
static void relative_bias_far_from_the_diagonal(void **state) {
  if (!is_fast(*state)) skip();
  for (int i = 0; i < 6; i++)
    verify_terms(*state, i % 2 ? PER_QUERY : PER_HEAD, bsk_grid(300, 700, i % 3 ? 128 : 64),
                 (int64_t[]){56, 128, 256}[i / 2], i % 2 ? BSK_F16 : BSK_BF16);
}

// A table of zeros, but for the given ends and the entries next to them.
static void verify_table_ends(target *on, int block, int64_t origin, double ends, double next) {
  const int64_t last = 2 * origin;
  bsk_attention_params params = plain_params(full_layout(bsk_grid(300, 384, block)), 1, 8, BSK_F16);
  params.relative_bias = bsk_dense(1, last + 1, BSK_F32);
  params.relative_origin = origin;
  job work = job_new(on, params);
  if (work.forward && !sits_out(on)) {
    job_fill(&work, &(rng){origin});
    tensor_fill(&work.relative, 0);
    double *table = work.relative.values;
    table[0] = ends, table[last] = ends - 1;
    table[1] = table[last - 1] = next;
    tensor_upload(&work.relative, 0);
    job_verify_bounds(&work);
  }
  job_free(&work);
}

// With an origin of 2, a step that is next to a strip has one score whose entry is not an end. That
// score outweighs all that the step has.
static void relative_bias_at_the_edge_of_a_far_step(void **state) {
  if (!is_fast(*state)) skip();
  for (int block = 64; block <= 128; block *= 2)
    for (int64_t origin = 1; origin <= 3; origin++) verify_table_ends(*state, block, origin, 2, 12);
}

// The far keys take all of the weight, or none of it.
static void relative_bias_with_large_ends(void **state) {
  static const double ends[] = {40, 1000, -1000, -1e9, -INFINITY};
  if (!is_fast(*state)) skip();
  for (size_t i = 0; i < COUNT_OF(ends); i++) verify_table_ends(*state, 128, 20, ends[i], 0);
}

// Gemma's cap, with scores within the reach of each series, and far beyond the cap.
static void capped_scores_err_little_more_than_unfused(void **state) {
  static const float scales[] = {0.25f, 0.7f, 1.2f, 20};
  for (size_t i = 0; i < COUNT_OF(scales); i++) {
    bsk_attention_params params =
        plain_params(full_layout(bsk_grid(140, 260, 128)), 1, 16, BSK_F16);
    params.soft_cap = 50;
    job work = job_new(*state, params);
    work.scale = &scales[i];
    job_fill(&work, &(rng){1});
    job_verify(&work);
    job_free(&work);
  }
}

// Scores of zero, and values and gradients of one.
static job uniform_job(target *on, bsk_attention_params params, double sink) {
  job work = job_new(on, params);
  job_add_sinks(&work, &(rng){1});
  tensor_fill(&work.sinks, sink);
  tensor_fill(&work.q, 0), tensor_fill(&work.k, 0);
  tensor_fill(&work.v, 1), tensor_fill(&work.d_out, 1);
  return work;
}

// Only the first 100 queries are valid, and they see no key.
static void query_that_sees_only_its_sink(void **state) {
  static const double sinks[] = {-2.5, 3000, -INFINITY};
  for (size_t i = 0; i < COUNT_OF(sinks); i++) {
    bsk_attention_params params =
        plain_params(layout_from_picture(bsk_grid(200, 128, 128), "./x"), 1, 16, BSK_BF16);
    params.lengths = BSK_LENGTHS_QUERIES;
    job work = uniform_job(*state, params, sinks[i]);
    work.query_lengths[0] = 100;
    job_add_d_lse(&work, &(rng){1});
    tensor_fill(&work.d_lse, 0.5);
    if (job_forward(&work)) {
      expect_all(&work.out, 0, work.out.count, 0, 0);
      expect_all(&work.lse, 0, 200, sinks[i], 0);
    }
    if (job_backward(&work)) {
      expect_all(&work.d_q, 0, work.d_q.count, 0, 0);
      expect_all(&work.d_sinks, 0, work.d_sinks.count, isfinite(sinks[i]) ? 50 : 0, 0);
    }
    job_free(&work);
  }
}

// The rows are long enough to be split, and the sink weighs as much as all of their keys.
static void split_rows_count_the_sink_once(void **state) {
  enum { KEYS = 16384 };
  for (int64_t queries = 1; queries <= 66; queries += 65) {
    job work = uniform_job(
        *state, plain_params(full_layout(bsk_grid(queries, KEYS, 128)), 1, 8, BSK_F16), log(KEYS));
    if (job_forward(&work)) {
      expect_all(&work.out, 0, work.out.count, 0.5, 0);
      expect_all(&work.lse, 0, queries, log(2 * KEYS), 4e-6);
    }
    job_free(&work);
  }
}

// As a float, the log-sum-exp has lost the logarithm of 64. See numerics.md for the tensor cores.
static void sink_among_large_scores(void **state) {
  const double large = 0x1p30;
  bsk_attention_params params = plain_params(full_layout(bsk_grid(20, 63, 64)), 1, 8, BSK_F32);
  params.relative_bias = bsk_dense(1, 1, BSK_F32);
  job work = uniform_job(*state, params, large);
  tensor_fill(&work.relative, large);
  if (job_forward(&work)) expect_all(&work.out, 0, work.out.count, 63.0 / 64, 1e-6);
  if (job_backward(&work)) {
    expect_all(&work.d_v, 0, work.d_v.count, 20.0 / 64, 1e-6);
    expect_all(&work.d_sinks, 0, work.d_sinks.count, -20 * 8 * 63.0 / 64 / 64, 1e-5);
  }
  job_free(&work);
}

// Only the key 3 after a query's own has any weight, and each value is its key's number.
static void relative_bias_follows_the_diagonal(void **state) {
  static const int32_t query_lengths[] = {70, 50}, key_lengths[] = {200, 131};
  for (bsk_diagonal diagonal = 0; diagonal < 2; diagonal++) {
    bsk_attention_params params =
        batched_params(full_layout(bsk_grid(70, 200, 128)), 2, 1, 8, BSK_F16);
    params.relative_bias = bsk_dense(1, 9, BSK_F16);
    params.relative_origin = 2;
    params.diagonal = diagonal;
    params.lengths = BSK_LENGTHS_BOTH;
    job work = uniform_job(*state, params, -INFINITY);
    memcpy(work.query_lengths, query_lengths, sizeof query_lengths);
    memcpy(work.key_lengths, key_lengths, sizeof key_lengths);
    for (int64_t i = 0; i < 9; i++) work.relative.values[i] = i == 5 ? 0 : -INFINITY;
    for (int64_t i = 0; i < work.v.count; i++) work.v.values[i] = (double)(i / 8 % 200);
    tensor_upload(&work.relative, 0), tensor_upload(&work.v, 0);
    const bool ran = job_forward(&work);
    for (int64_t row = 0; ran && row < 140; row++) {
      const int64_t queries = query_lengths[row / 70], keys = key_lengths[row / 70];
      const int64_t key = row % 70 + 3 + (diagonal ? keys - queries : 0);
      expect_all(&work.out, 8 * row, 8 * row + 8, row % 70 < queries && key < keys ? key : 0, 0);
    }
    job_free(&work);
  }
}

// ---- The gradients of the biases ----

static void expect_repeated_bits(job *work, tensor *gradient) {
  const size_t bytes = gradient->count * sizeof(double);
  double *first = memcpy(zeroed(bytes, 1), gradient->values, bytes);
  for (int run = 0; run < 3 && is_fast(work->on) && job_backward(work); run++)
    assert_memory_equal(gradient->values, first, bytes);
  free(first);
}

// As in Swin. The workspace of release 0.1.0 has no room for the shares.
static void large_batch_shares_a_bias(void **state) {
  const int64_t batch = is_fast(*state) ? 150 : 20;
  for (int i = 0; i < 2; i++) {
    const bsk_block_grid grid = bsk_grid(49, 49, 128);
    bsk_attention_params params =
        batched_params(full_layout(grid), batch, 2, 8, i ? BSK_F32 : BSK_F16);
    params.bias = i ? bsk_sparse(layout_from_picture(bsk_grid(49, 49, 32), "x./xx"), BSK_F32)
                    : bsk_batched(bsk_dense(49, 49, BSK_F16), 1, 2);
    job work = job_new(*state, params);
    if (work.backward) {
      job_fill(&work, &(rng){1});
      job_verify(&work);
      expect_repeated_bits(&work, &work.d_bias);
      const bool sums_d_q = strcmp(bsk_plan_variant(work.backward), "sm90-128") == 0;
      work.backward_workspace = 16 + batch * 2 * 64 * (8 + (sums_d_q ? 256 : 0));
      assert_int_equal(work.backward_workspace < bsk_plan_workspace_bytes(work.backward),
                       on_gpu(work.on));
      tensor_fill(&work.d_bias, NAN);
      job_verify(&work);
    }
    job_free(&work);
  }
}

// So many tiles of the bias that a CTA has several, and keeps its queries between them.
static void large_bias_for_each_head(void **state) {
  const target *on = *state;
  if (!is_fast(on) || (on->variant && !forces(on, "generic"))) skip();
  const bsk_block_grid grid = bsk_grid(9, 600, 64);
  bsk_attention_params params =
      plain_params(layout_by_chance(grid, &(rng){1}, 70), 360, 8, BSK_BF16);
  params.bias = bsk_batched(bsk_dense(9, 600, BSK_BF16), 1, 360);
  job work = job_new(*state, params);
  job_fill(&work, &(rng){1});
  job_verify_bounds(&work);
  job_free(&work);
}

// Short tables clip whole tiles at both ends, and the long ones clip nothing.
static void relative_gradient_repeats_its_bits(void **state) {
  static const int64_t tables[][2] = {{1, 33}, {1, 600}, {200, 33}, {200, 600}};
  for (size_t i = 0; i < COUNT_OF(tables); i++) {
    const bsk_layout *layout = layout_by_chance(bsk_grid(200, 300, 64), &(rng){i + 1}, 80);
    bsk_attention_params params = batched_params(layout, 2, 1, 8, i % 3 ? BSK_F16 : BSK_F32);
    params.relative_bias = bsk_dense(tables[i][0], tables[i][1], BSK_F32);
    params.relative_origin = tables[i][1] / 2;
    job work = job_new(*state, params);
    if (work.backward && !sits_out(work.on)) {
      job_fill(&work, &(rng){1});
      job_verify_bounds(&work);
      expect_repeated_bits(&work, &work.d_relative);
    }
    job_free(&work);
  }
}

// So many sharers that each CTA has several.
static void large_batch_shares_a_relative_bias(void **state) {
  const int64_t batch = is_fast(*state) ? 2000 : 30;
  for (int64_t rows = 1; rows <= 5; rows += 4) {
    bsk_attention_params params =
        batched_params(full_layout(bsk_grid(5, 7, 128)), batch, 2, 8, BSK_F16);
    params.relative_bias = bsk_dense(rows, 6, BSK_F32);
    params.relative_origin = 2;
    job work = job_new(*state, params);
    job_add_sinks(&work, &(rng){1});
    job_fill(&work, &(rng){1});
    job_verify_bounds(&work);
    job_free(&work);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_term_alone),
      cmocka_unit_test(all_terms_in_every_instance),
      cmocka_unit_test(capped_scores_err_little_more_than_unfused),
      cmocka_unit_test(query_that_sees_only_its_sink),
      cmocka_unit_test(split_rows_count_the_sink_once),
      cmocka_unit_test(sink_among_large_scores),
      cmocka_unit_test(relative_bias_far_from_the_diagonal),
      cmocka_unit_test(relative_bias_at_the_edge_of_a_far_step),
      cmocka_unit_test(relative_bias_with_large_ends),
      cmocka_unit_test(relative_bias_follows_the_diagonal),
      cmocka_unit_test(large_batch_shares_a_bias),
      cmocka_unit_test(large_bias_for_each_head),
      cmocka_unit_test(relative_gradient_repeats_its_bits),
      cmocka_unit_test(large_batch_shares_a_relative_bias),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), bsk_attention_variant);
}
