// Decoding, pages, packed sequences and rectangular blocks on the inputs that most often break
// them.
#include <float.h>
#include <math.h>

#include "served.h"

typedef struct extents {
  int64_t batch, heads, key_heads, queries, keys, size;
} extents;

static const int32_t no_lengths[MAX_BATCH];

static bsk_layout *full_layout(extents of, int32_t block) {
  bsk_layout *layout;
  assert_ok(bsk_layout_full(bsk_grid(of.queries, of.keys, block), &layout));
  return layout;
}

static bsk_attention_params padded_params(const bsk_layout *layout, extents of, bsk_type type,
                                          bsk_lengths lengths) {
  const bsk_operand q = bsk_batched(bsk_dense(of.queries, of.size, type), of.batch, of.heads);
  const bsk_operand k = bsk_batched(bsk_dense(of.keys, of.size, type), of.batch, of.key_heads);
  return *BSK_ATTENTION(.layout = layout, .q = q, .k = k, .v = k, .out = q, .lengths = lengths);
}

// The last queries of each sequence, over its cache.
static bsk_attention_params cached_params(extents of, int32_t block) {
  bsk_attention_params params =
      padded_params(full_layout(of, block), of, BSK_BF16, BSK_LENGTHS_KEYS);
  params.causality = BSK_CAUSAL;
  params.diagonal = BSK_DIAGONAL_BOTTOM_RIGHT;
  return params;
}

static void verify_and_free(served it) {
  served_verify(&it);
  served_free(&it);
}

// ---- Packed sequences ----

static void neighbouring_sequences_keep_their_own_values(void **state) {
  static const int32_t lengths[MAX_BATCH] = {1, 0, 127, 129};
  const extents of = {4, 2, 1, 129, 129, is_fast(*state) ? 128 : 8};
  const bsk_attention_params params =
      padded_params(full_layout(of, 128), of, BSK_F16, BSK_LENGTHS_BOTH);
  served it = served_new(*state, params, (storage){BSK_PACKED_BOTH, .interleaved = true}, lengths,
                         lengths, &(rng){1});
  tensor *v = &it.padded.v;
  for (int64_t i = 0; i < v->count; i++) {
    const int64_t batch = i / v->cols / v->rows;
    v->values[i] = (double)(2 << batch);
  }
  const bool ran = served_verify(&it);
  for (int64_t batch = 0; ran && batch < of.batch; batch++)
    for (int64_t query = 0; query < lengths[batch]; query++)
      assert_true(agrees(it.padded.out.values[tensor_index(&it.padded.out, batch, 1, query, 7)],
                         2 << batch, 0.02));
  served_free(&it);
}

// Sequences may then overlap, so only a constant V has one right result.
static void bad_offsets_are_clamped(void **state) {
  enum { TOKENS = 200, LONGEST = 130 };
  static const struct {
    double offsets[5];
    int64_t written[2]; // the rows before the first, and from the second on
  } cases[] = {{{-7, 40, 20, 100, INT32_MAX}, {TOKENS, TOKENS}},
               {{INT32_MAX, 150, INT32_MIN, 10, 10}, {10, TOKENS}},
               {{0, 1000, 190, 201, 0}, {LONGEST, 190}}};
  bsk_attention_params params = plain_params(
      full_layout((extents){.queries = LONGEST, .keys = LONGEST}, 128), 2, 8, BSK_BF16);
  params.q = params.k = params.v = params.out = bsk_interleaved_heads(1, TOKENS, 2, 8, BSK_BF16);
  params.packing = BSK_PACKED_BOTH;
  params.sequences = 4;
  job work = job_new(*state, params);
  job_fill(&work, &(rng){1});
  tensor_fill(&work.v, 3);
  for (size_t i = 0; work.forward && i < COUNT_OF(cases); i++) {
    for (int side = 0; side < 2; side++) {
      memcpy(work.offsets[side].values, cases[i].offsets, sizeof cases[i].offsets);
      tensor_upload(&work.offsets[side], 0);
    }
    tensor_fill(&work.out, NAN);
    job_forward(&work);
    job_backward(&work);
    // Slots that fall may hide a sequence, so a row of one is right or untouched.
    for (int64_t at = 0; at < work.out.count; at++) {
      const int64_t row = at / 8 % TOKENS;
      const bool in_sequence = row < cases[i].written[0] || row >= cases[i].written[1];
      const double value = work.out.values[at];
      assert_true(isnan(value) || (in_sequence && agrees(value, 3, 0.05)));
    }
  }
  job_free(&work);
}

// More tiles than workers, most of them past their sequence; and a column long enough to be split.
static void one_long_packed_sequence_among_short_ones(void **state) {
  const bool fast = is_fast(*state);
  const extents of = {4, fast ? 12 : 6, fast ? 2 : 1, fast ? 900 : 450, fast ? 900 : 450, 8};
  const int32_t lengths[MAX_BATCH] = {3, (int32_t)of.queries, 65, 20};
  for (int32_t block = fast ? 128 : 64; block >= 64; block /= 2) {
    bsk_layout *layout;
    assert_ok(
        bsk_layout_causal(bsk_grid(of.queries, of.keys, block), BSK_DIAGONAL_TOP_LEFT, &layout));
    bsk_attention_params params = padded_params(layout, of, BSK_BF16, BSK_LENGTHS_BOTH);
    params.causality = BSK_CAUSAL;
    verify_and_free(served_new(*state, params, (storage){.packing = BSK_PACKED_BOTH}, lengths,
                               lengths, &(rng){1}));
  }
}

// ---- Pages ----

// Unused slots and unlisted pages hold NaN in every served job.
static void pages_may_be_shared_or_missing(void **state) {
  static const int32_t lengths[MAX_BATCH] = {300, 131, 17, 0};
  const extents of = {4, 4, 2, 3, 300, is_fast(*state) ? 128 : 16};
  for (int i = 0; i < 8; i++) {
    const storage how = {.page_tokens = i & 1 ? 64 : 16, .interleaved = i & 2, .e4m3 = i & 4};
    served it = served_new(*state, cached_params(of, 128), how, no_lengths, lengths, &(rng){i + 1});
    if (it.stored.forward) {
      *served_page(&it, 1, 0) = *served_page(&it, 0, 0);
      *served_page(&it, 0, 64) = -1;
      *served_page(&it, 0, 128) = (double)it.stored.k.batch;
      *served_page(&it, 0, 299) = INT32_MAX;
      *served_page(&it, 1, 64) = INT32_MIN;
    }
    verify_and_free(it);
  }
}

static void a_chunk_of_prefill_runs_beside_decoding(void **state) {
  static const int32_t queries[MAX_BATCH] = {1, 150, 0, 2}, keys[MAX_BATCH] = {333, 400, 7, 2};
  const extents of = {4, 4, 2, 150, 400, is_fast(*state) ? 128 : 16};
  for (int i = 0; i < 3; i++) {
    const storage how = {BSK_PACKED_QUERIES, i == 1 ? 256 : 16, i == 2, .interleaved = true};
    bsk_attention_params params = cached_params(of, 128);
    params.lengths = BSK_LENGTHS_BOTH;
    verify_and_free(served_new(*state, params, how, queries, keys, &(rng){1}));
  }
}

// f16 holds neither of these, and the kernel multiplies e4m3 in it.
static void queries_of_any_size_meet_an_e4m3_cache(void **state) {
  const extents of = {1, 2, 1, 1, 100, 32};
  served it = served_new(*state, cached_params(of, 64), (storage){.e4m3 = true}, no_lengths,
                         (int32_t[MAX_BATCH]){100}, &(rng){1});
  for (int64_t i = 0; i < it.padded.q.count; i++) it.padded.q.values[i] *= i < 32 ? 0x1p40 : 0x1p39;
  it.padded.scale = &(const float){0x1p-42f};
  verify_and_free(it);
}

// ---- Split keys ----

static void a_part_may_have_no_keys(void **state) {
  static const int32_t lengths[MAX_BATCH] = {1, 4097, 0, 700};
  for (int64_t queries = 1; queries <= (is_fast(*state) ? 16 : 1); queries *= 4) {
    const extents of = {4, 4, 1, queries, 4097, is_fast(*state) ? 72 : 8};
    job work = job_new(*state, cached_params(of, 64));
    memcpy(work.key_lengths, lengths, sizeof lengths);
    job_fill(&work, &(rng){1});
    if (job_forward(&work)) {
      job_hold_to_bounds(&work, false);
      tensor_fill(&work.out, NAN);
      work.forward_workspace = 16; // what release 0.1.0 asked for, with which nothing is split
      job_forward(&work);
      job_hold_to_bounds(&work, false);
    }
    job_free(&work);
  }
}

// Several tiles for each thread that adds up their costs, and more than 32 steps in a share.
static void many_tiles_and_long_shares(void **state) {
  if (!is_fast(*state)) skip();
  static const int32_t lengths[MAX_BATCH] = {9000, 70, 8000, 1};
  const extents of = {4, 100, 1, 1, 9000, 8};
  bsk_layout *layout = layout_by_chance(
      bsk_grid_batched(bsk_grid(1, of.keys, 32), of.batch, of.heads), &(rng){1}, 80);
  verify_and_free(served_new(*state, padded_params(layout, of, BSK_F16, BSK_LENGTHS_KEYS),
                             (storage){.page_tokens = 32, .on_topology = true}, no_lengths, lengths,
                             &(rng){1}));
}

// A float has no room for the logarithm of a part's count of keys beside such a bias.
static void parts_under_the_lowest_bias_weigh_by_their_keys(void **state) {
  const extents of = {1, 1, 1, 1, 5000, 8};
  bsk_attention_params params = padded_params(full_layout(of, 64), of, BSK_F16, BSK_LENGTHS_NONE);
  params.bias = bsk_dense(1, of.keys, BSK_F32);
  job work = job_new(*state, params);
  tensor_fill(&work.q, 0), tensor_fill(&work.k, 0), tensor_fill(&work.bias, -FLT_MAX);
  for (int64_t i = 0; i < work.v.count; i++) work.v.values[i] = i < 50 * 8 ? 100 : 0;
  tensor_upload(&work.v, 0);
  if (job_forward(&work)) assert_true(agrees(work.out.values[0], 1, 0.002));
  job_free(&work);
}

static job job_with_a_global_row(target *on) {
  enum { BLOCK = 128, COLUMNS = 41 };
  const bsk_block_grid grid = bsk_grid(BLOCK + 2, COLUMNS * BLOCK - 5, BLOCK);
  uint8_t mask[2][COLUMNS] = {{0, 1}};
  memset(mask[1], 1, sizeof mask[1]);
  bsk_layout *layout;
  assert_ok(bsk_layout_from_mask(grid, mask[0], &layout));
  job work = job_new(on, plain_params(layout, 1, is_fast(on) ? 72 : 8, BSK_BF16));
  job_fill(&work, &(rng){1});
  return work;
}

static void a_global_row_is_split_as_in_a_static_plan(void **state) {
  target *on = *state;
  if (!forces(on, "sm90-128") && !forces(on, "sm90-pairs") && !forces(on, "sm90-64")) skip();
  job fixed = job_with_a_global_row(on), dynamic = job_with_a_global_row(on);
  twin pattern = twin_new(on->context, fixed.params.layout, 0);
  job_plan_dynamic(&dynamic, pattern.layout, pattern.topology.data);
  job_verify_bounds(&dynamic);
  job_expect_same(&fixed, &dynamic);

  assert_true(bsk_plan_workspace_bytes(fixed.forward) > 16);
  fixed.forward_workspace = 16;
  tensor_fill(&fixed.out, NAN);
  job_forward(&fixed);
  job_hold_to_bounds(&fixed, false);
  twin_free(&pattern);
  job_free(&fixed);
  job_free(&dynamic);
}

// ---- Rectangular blocks ----

// Every query also picks the first block, whose column is then split.
static void each_query_picks_its_own_blocks(void **state) {
  const bool fast = is_fast(*state);
  static const struct {
    int32_t height, width, group, size;
  } cases[] = {{1, 64, 8, 128}, {1, 16, 16, 64}, {4, 32, 5, 192}, {8, 128, 8, 24}};
  for (size_t i = 0; i < (fast ? COUNT_OF(cases) : 2); i++) {
    const extents of = {
        1, cases[i].group, 1, fast ? 300 : 100, fast ? 300 : 100, fast ? cases[i].size : 8};
    const bsk_block_grid grid =
        bsk_grid_rectangular(of.queries, of.keys, cases[i].height, cases[i].width);
    bsk_layout *first, *others = layout_by_chance(grid, &(rng){i + 1}, 25), *layout;
    assert_ok(bsk_layout_global(grid, &(int64_t){0}, 1, &first));
    assert_ok(bsk_layout_union(first, others, &layout));
    bsk_attention_params params = padded_params(layout, of, BSK_BF16, BSK_LENGTHS_NONE);
    params.causality = BSK_CAUSAL;
    job work = job_new(*state, params);
    job_fill(&work, &(rng){1});
    job_verify_bounds(&work);
    job_free(&work);
    bsk_layout_destroy(first);
    bsk_layout_destroy(others);
  }
}

// Several tiles for each CTA, whose lists go round the ring many times.
static void many_queries_share_the_blocks_that_they_pick(void **state) {
  if (!is_fast(*state)) skip();
  static const int32_t lengths[MAX_BATCH] = {1000, 77};
  const extents of = {2, 4, 4, 1000, 1000, 8};
  const bsk_block_grid grid = bsk_grid_rectangular(of.queries, of.keys, 1, 64);
  bsk_layout *layout = layout_by_chance(bsk_grid_batched(grid, 1, of.key_heads), &(rng){1}, 15);
  const storage how = {BSK_PACKED_QUERIES, .page_tokens = 32};
  verify_and_free(served_new(*state, padded_params(layout, of, BSK_F16, BSK_LENGTHS_BOTH), how,
                             lengths, lengths, &(rng){1}));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(neighbouring_sequences_keep_their_own_values),
      cmocka_unit_test(bad_offsets_are_clamped),
      cmocka_unit_test(one_long_packed_sequence_among_short_ones),
      cmocka_unit_test(pages_may_be_shared_or_missing),
      cmocka_unit_test(a_chunk_of_prefill_runs_beside_decoding),
      cmocka_unit_test(queries_of_any_size_meet_an_e4m3_cache),
      cmocka_unit_test(a_part_may_have_no_keys),
      cmocka_unit_test(many_tiles_and_long_shares),
      cmocka_unit_test(parts_under_the_lowest_bias_weigh_by_their_keys),
      cmocka_unit_test(a_global_row_is_split_as_in_a_static_plan),
      cmocka_unit_test(each_query_picks_its_own_blocks),
      cmocka_unit_test(many_queries_share_the_blocks_that_they_pick),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), half_variant);
}
