// Attention on the topologies that a program meets, against the oracle.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "attention/job.h"
#include "topology/twin.h"

// Takes over `layout`, whose blocks the topology holds.
static void verify_on(target *on, bsk_layout *layout, const twin *pattern, int64_t heads) {
  job work = job_new(on, plain_params(layout, heads, 16, BSK_BF16));
  job_plan_dynamic(&work, pattern->layout, pattern->topology.data);
  job_fill(&work, &(rng){1});
  job_verify_bounds(&work);
  job_free(&work);
}

static void nothing_chosen(void **state) {
  target *on = *state;
  bsk_layout *layout = layout_from_picture(bsk_grid(200, 256, 128), "../..");
  twin pattern = twin_new(on->context, layout, 1);
  verify_on(on, layout, &pattern, 2);
  twin_free(&pattern);
}

static void everyone_picks_one_column(void **state) {
  target *on = *state;
  for (int32_t block = 16; block <= 128; block *= 2) {
    const int64_t rows = is_fast(on) && block <= 64 ? 512 : 40;
    uint8_t *mask = zeroed(rows, 2);
    for (int64_t row = 0; row < rows; row++) mask[2 * row] = 1;
    bsk_layout *layout;
    assert_ok(bsk_layout_from_mask(bsk_grid(rows * block, block + 8, block), mask, &layout));
    twin pattern = twin_new(on->context, layout, 0);
    verify_on(on, layout, &pattern, 1);
    twin_free(&pattern);
    free(mask);
  }
}

static void three_blocks_after_three_hundred(void **state) {
  target *on = *state;
  const bsk_block_grid grid = bsk_grid(15 * 16, 20 * 16, 16);
  bsk_layout *many, *few;
  assert_ok(bsk_layout_full(grid, &many));
  assert_ok(bsk_layout_from_blocks(
      grid,
      BSK_COORDINATES(.count = 3, .rows = (int32_t[]){0, 7, 7}, .cols = (int32_t[]){19, 3, 4}),
      NULL, &few));
  twin pattern = twin_new(on->context, many, 0);
  twin_set(&pattern, few);
  verify_on(on, few, &pattern, 1);
  twin_free(&pattern);
  bsk_layout_destroy(many);
}

// The heads share a key head, so that each of the first columns is long enough to be split.
static job job_with_long_columns(target *on, int32_t block, int64_t heads) {
  bsk_layout *layout = layout_by_chance(
      bsk_grid_batched(bsk_grid(12 * block - 7, 2 * block - 3, block), 1, heads), &(rng){3}, 90);
  bsk_attention_params params = plain_params(layout, heads, 8, BSK_BF16);
  params.k = bsk_dense(2 * block - 3, 8, BSK_BF16);
  params.v = bsk_dense(2 * block - 3, is_fast(on) ? 72 : 16, BSK_BF16);
  params.out = bsk_batched(bsk_dense(12 * block - 7, params.v.cols, BSK_BF16), 1, heads);
  params.lengths = BSK_LENGTHS_QUERIES;
  job work = job_new(on, params);
  work.query_lengths[0] = 11 * block - 20;
  job_fill(&work, &(rng){1});
  return work;
}

static void split_long_columns(target *on, int64_t heads) {
  const int32_t block = forces(on, "sm90-128") ? 128 : 64;
  job fixed = job_with_long_columns(on, block, heads),
      dynamic = job_with_long_columns(on, block, heads);
  twin pattern = twin_new(on->context, fixed.params.layout, 0);
  job_plan_dynamic(&dynamic, pattern.layout, pattern.topology.data);
  job_verify_bounds(&dynamic);
  job_expect_same(&fixed, &dynamic);

  // The workspace that release 0.1.0 asked for, which has no room for parts.
  const size_t per_query = 8 + (block == 64 ? 0 : fixed.v.cols > 64 ? 512 : 256);
  fixed.backward_workspace = 16 + per_query * heads * 12 * block;
  assert_true(fixed.backward_workspace < bsk_plan_workspace_bytes(fixed.backward));
  tensor_fill(&fixed.d_k, NAN);
  job_verify_bounds(&fixed);
  twin_free(&pattern);
  job_free(&fixed);
  job_free(&dynamic);
}

// In two phases over the heads, and in four.
static void long_columns_are_split_as_in_a_static_plan(void **state) {
  target *on = *state;
  if (!forces(on, "sm90-128") && !forces(on, "sm90-64")) skip();
  split_long_columns(on, 5);
  split_long_columns(on, 9);
}

// More items than workers, and of every length.
static void skewed_patterns_give_the_bits_of_a_static_plan(void **state) {
  target *on = *state;
  if (!is_fast(on)) skip();
  for (int32_t block = 32; block <= 128; block *= 2) {
    job jobs[2];
    const bsk_block_grid grid = bsk_grid_batched(bsk_grid(6000, 6000, block), 1, 6);
    for (int i = 0; i < 2; i++) {
      bsk_layout *sink, *others = layout_by_chance(grid, &(rng){2}, 3), *layout;
      assert_ok(bsk_layout_global(grid, &(int64_t){2000}, 1, &sink));
      assert_ok(bsk_layout_union(sink, others, &layout));
      bsk_attention_params params = plain_params(layout, 6, 8, BSK_F16);
      params.causality = block == 64 ? BSK_CAUSAL : BSK_BIDIRECTIONAL;
      jobs[i] = job_new(on, params);
      job_fill(&jobs[i], &(rng){1});
      bsk_layout_destroy(sink);
      bsk_layout_destroy(others);
    }
    twin pattern = twin_new(on->context, jobs[0].params.layout, 0);
    job_plan_dynamic(&jobs[1], pattern.layout, pattern.topology.data);
    job_forward(&jobs[1]);
    job_backward(&jobs[1]);
    job_expect_same(&jobs[0], &jobs[1]);
    twin_free(&pattern);
    job_free(&jobs[0]);
    job_free(&jobs[1]);
  }
}

// Equal scores leave the choice to causality, which counts in queries and keys.
static void scores_of_rectangular_blocks_compete_if_visible(void **state) {
  const target *on = *state;
  if (on->variant) skip();
  for (int32_t height = 1; height <= 64; height *= 8) {
    const bsk_block_grid grid = bsk_grid_rectangular(70, 100, height, 16);
    bsk_layout *dynamic, *causal, *chosen;
    assert_ok(bsk_layout_dynamic(grid, BSK_CAPACITY(.row_blocks = 0), &dynamic));
    assert_ok(bsk_layout_causal(grid, BSK_DIAGONAL_BOTTOM_RIGHT, &causal));
    tensor scores = tensor_new(on->context, bsk_dense(bsk_layout_block_rows(causal), 7, BSK_F32));
    tensor_fill(&scores, 1);
    bsk_plan *plan;
    assert_ok(bsk_topology_plan(on->context,
                                BSK_TOPOLOGY(.layout = dynamic, .source = BSK_FROM_TOP_OF_ROW,
                                             .in = scores.operand, .causality = BSK_CAUSAL,
                                             .diagonal = BSK_DIAGONAL_BOTTOM_RIGHT),
                                &plan));
    buffer topology = buffer_new(on->context, bsk_topology_bytes(dynamic), 16);
    buffer scratch = buffer_new(on->context, bsk_plan_workspace_bytes(plan), 16);
    assert_ok(
        bsk_topology(plan,
                     BSK_TOPOLOGY_ARGS(.in = scores.data, .out = topology.data,
                                       .workspace = scratch.data, .workspace_bytes = scratch.bytes),
                     NULL));
    assert_ok(bsk_layout_from_topology(on->context, dynamic, topology.data, NULL, &chosen));
    for (int64_t i = 0; i < scores.count; i++)
      assert_int_equal(bsk_layout_find(chosen, 0, i / 7, i % 7),
                       bsk_layout_find(causal, 0, i / 7, i % 7));
    buffer_free(&topology), buffer_free(&scratch), tensor_free(&scores);
    bsk_plan_destroy(plan);
    bsk_layout_destroy(dynamic), bsk_layout_destroy(causal), bsk_layout_destroy(chosen);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nothing_chosen),
      cmocka_unit_test(everyone_picks_one_column),
      cmocka_unit_test(three_blocks_after_three_hundred),
      cmocka_unit_test(scores_of_rectangular_blocks_compete_if_visible),
      cmocka_unit_test(long_columns_are_split_as_in_a_static_plan),
      cmocka_unit_test(skewed_patterns_give_the_bits_of_a_static_plan)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), half_variant);
}
