// The tensor-core kernels' tables, and the choice among variants. Neither needs a GPU.
#include "attention/variants.h"
#include "attention/walk.h"
#include "job.h"
#include "support/devices.h"

enum { QUERIES = 300, KEYS = 410, HEADS = 2 };

static bool stores(const bsk_layout *layout, int64_t head, int64_t query, int64_t key) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  return bsk_layout_find(layout, head % grid.heads, query / grid.block, key / grid.block) >= 0;
}

static bool in_band(const bsk_attention_params *params, int64_t query, int64_t key) {
  return query < QUERIES && key < KEYS && key <= query && query - key < params->window;
}

typedef uint8_t visit_counts[HEADS][QUERIES][KEYS];

static void visit_span(const bsk_attention_params *params, bsk_walk_shape shape, bsk_walk_item item,
                       int32_t span, int32_t span_cols, visit_counts visits) {
  bool cut = false, masked = false;
  for (int32_t i = 0; i < shape.tile_rows * span_cols; i++) {
    const int32_t row = item.row + i / span_cols, col = bsk_span_col(span) + i % span_cols;
    const int32_t query = shape.side == BSK_BY_KEYS ? col : row, key = row + col - query;
    const bool is_dropped = shape.side == BSK_BY_QUERIES && query >= QUERIES;
    cut |= !is_dropped && !in_band(params, query, key);
    masked |= stores(params->mask.layout, item.head, query, key);
    if (in_band(params, query, key) && !(span >> (row / BSK_STRIP % 4) & 1))
      visits[item.head][query][key]++;
  }
  assert_int_equal(cut, (span & BSK_SPAN_PARTIAL) != 0);
  assert_int_equal(masked, (span & BSK_SPAN_EXTRAS) != 0);
}

static void check_walk(const bsk_attention_params *params, bsk_walk_shape shape) {
  bsk_attention_problem problem;
  bsk_walk_tables tables;
  assert_ok(bsk_attention_problem_init(params, BSK_BACKWARD, &problem));
  assert_ok(bsk_walk_build(&problem, shape, &tables));
  const bsk_walk_item *items = tables.items.items;
  const bsk_range *tiles = tables.tiles.items;
  const bsk_span *spans = tables.spans.items;
  uint8_t (*visits)[QUERIES][KEYS] = zeroed(1, sizeof(visit_counts));
  int32_t longest = INT32_MAX;
  for (const bsk_walk_item *item = items; item < items + tables.walk.item_count; item++) {
    const bsk_range own = tiles[bsk_tile_index(&tables.walk, *item, shape.tile_rows)];
    assert_true(own.end - own.first <= longest);
    longest = own.end - own.first;
    for (int32_t i = own.first; i < own.end; i++) {
      assert_true(i == own.first || spans[i - 1] < spans[i]);
      visit_span(params, shape, *item, spans[i], 1 << tables.walk.span_shift, visits);
    }
  }
  for (int head = 0; head < HEADS; head++)
    for (int query = 0; query < QUERIES; query++)
      for (int key = 0; key < KEYS; key++)
        assert_int_equal(visits[head][query][key],
                         in_band(params, query, key) && stores(params->layout, head, query, key));
  free(visits);
  bsk_walk_destroy(&tables);
}

static void walks_visit_each_score_once_and_longest_first(void **state) {
  (void)state;
  rng random = {1};
  for (int32_t block = 16; block <= 256; block *= 2) {
    const bsk_block_grid grid =
        bsk_grid_batched(bsk_grid(QUERIES, KEYS, block), 1, block == 32 ? 1 : HEADS);
    bsk_layout *layout = layout_by_chance(grid, &random, 70);
    bsk_layout *mask =
        layout_by_chance(bsk_grid_batched(bsk_grid(QUERIES, KEYS, 32), 1, HEADS), &random, 8);
    bsk_attention_params params = plain_params(layout, HEADS, 64, BSK_F16);
    params.mask = bsk_sparse(mask, BSK_U8);
    params.causality = BSK_CAUSAL;
    params.window = 260;
    check_walk(&params, (bsk_walk_shape){BSK_BY_QUERIES, 64, 64, 1 << 25, 132, false, false});
    check_walk(&params, (bsk_walk_shape){BSK_BY_KEYS, 64, 64, 1 << 25, 132, false, false});
    if (block >= 128) {
      check_walk(&params, (bsk_walk_shape){BSK_BY_QUERIES, 128, 128, 1 << 25, 132, false, false});
      check_walk(&params, (bsk_walk_shape){BSK_BY_KEYS, 128, 64, 1 << 25, 132, false, false});
    }
    bsk_layout_destroy(layout);
    bsk_layout_destroy(mask);
  }
}

// Both rows store the blocks 1, 3 and 5, but the window hides block 1 from the second.
static void a_pair_lists_its_common_spans_first(void **state) {
  (void)state;
  bsk_layout *layout = layout_from_picture(bsk_grid(128, 448, 64), ".#####./##.#.##");
  bsk_attention_params params = plain_params(layout, 1, 64, BSK_F16);
  params.diagonal = BSK_DIAGONAL_BOTTOM_RIGHT;
  params.window = 250;
  bsk_attention_problem problem;
  bsk_walk_tables tables;
  assert_ok(bsk_attention_problem_init(&params, BSK_FORWARD, &problem));
  assert_ok(bsk_walk_build(
      &problem, (bsk_walk_shape){BSK_BY_QUERIES, 64, 128, 1 << 25, 132, .in_pairs = true},
      &tables));
  const int32_t expected[] = {5, 3, 1, 2, 4, 5, 3, 6};
  const bsk_span *spans = tables.spans.items;
  assert_int_equal(tables.walk.item_count, 1);
  assert_int_equal(tables.spans.count, COUNT_OF(expected));
  for (size_t i = 0; i < COUNT_OF(expected); i++)
    assert_int_equal(bsk_span_col(spans[i]), 64 * expected[i]);
  bsk_walk_destroy(&tables);
  bsk_layout_destroy(layout);
}

// Each head is a round of its own, and in each all queries see the first keys.
static void a_column_that_would_outlast_its_round_goes_first(void **state) {
  (void)state;
  enum { SIDE = 512, MANY_HEADS = 8 };
  bsk_layout *sink, *others, *layout;
  const bsk_block_grid grid = bsk_grid(64 * SIDE, 64 * SIDE, 64);
  assert_ok(bsk_layout_global(grid, &(int64_t){0}, 1, &sink));
  assert_ok(bsk_layout_random(grid, 0.02, 1, &others));
  assert_ok(bsk_layout_union(sink, others, &layout));
  const bsk_attention_params params = plain_params(layout, MANY_HEADS, 128, BSK_F16);
  bsk_attention_problem problem;
  bsk_walk_tables tables;
  assert_ok(bsk_attention_problem_init(&params, BSK_BACKWARD, &problem));
  assert_ok(bsk_walk_build(
      &problem, (bsk_walk_shape){BSK_BY_KEYS, 64, 64, 1 << 25, 264, false, false}, &tables));
  const bsk_walk_item *items = tables.items.items;
  for (int i = 0; i < tables.walk.item_count; i++)
    assert_int_equal(items[i].row == 0, i < MANY_HEADS);
  bsk_walk_destroy(&tables);
  bsk_layout_destroy(sink);
  bsk_layout_destroy(others);
  bsk_layout_destroy(layout);
}

static void a_column_that_holds_all_the_work_is_shared_out(void **state) {
  (void)state;
  bsk_layout *layout;
  assert_ok(bsk_layout_full(bsk_grid(512 * 64, 64, 64), &layout));
  const bsk_attention_params params = plain_params(layout, 16, 128, BSK_F16);
  bsk_attention_problem problem;
  bsk_walk_tables tables;
  assert_ok(bsk_attention_problem_init(&params, BSK_BACKWARD, &problem));
  assert_ok(bsk_walk_build(
      &problem, (bsk_walk_shape){BSK_BY_KEYS, 64, 64, 1 << 25, 264, true, false}, &tables));
  assert_int_equal(tables.splits.items, 16);
  assert_in_range(tables.splits.parts, 264, bsk_parts_per_share(&tables.walk) * 264);
  bsk_walk_destroy(&tables);
  bsk_layout_destroy(layout);
}

static void expect_choice(bsk_attention_params params, unsigned paths, const char *forward,
                          const char *backward) {
  bsk_device_facts facts = h100;
  facts.paths = paths;
  for (bsk_pass pass = BSK_FORWARD; pass <= BSK_BACKWARD; pass++) {
    bsk_attention_problem problem;
    const bsk_variant *chosen;
    assert_ok(bsk_attention_problem_init(&params, pass, &problem));
    assert_ok(bsk_choose_variant(&bsk_attention_variants, &problem, &facts, NULL,
                                 &(bsk_logger){.level = BSK_LOG_OFF}, &chosen));
    assert_string_equal(chosen->name, pass == BSK_FORWARD ? forward : backward);
  }
}

static void variants_follow_the_shape(void **state) {
  (void)state;
  const unsigned ampere = BSK_PATH_GENERIC | BSK_PATH_SM80, hopper = ampere | BSK_PATH_SM90;
  bsk_layout *small, *large;
  assert_ok(bsk_layout_full(bsk_grid(2048, 2048, 32), &small));
  assert_ok(bsk_layout_full(bsk_grid(2048, 2048, 128), &large));
  bsk_attention_params params = plain_params(large, 16, 128, BSK_BF16);
  expect_choice(params, hopper, "sm90-128", "sm90-128");
  expect_choice(params, ampere, "sm80", "sm80");
  params.determinism = BSK_DETERMINISTIC;
  expect_choice(params, hopper, "sm90-128", "sm90-64");
  params.k.alignment = 8;
  expect_choice(params, hopper, "generic", "generic");
  expect_choice(plain_params(large, 1, 64, BSK_F16), hopper, "sm90-64", "sm90-128");
  expect_choice(plain_params(small, 16, 64, BSK_F16), hopper, "sm90-pairs", "sm90-64");
  expect_choice(plain_params(small, 4, 64, BSK_F16), hopper, "sm90-64", "sm90-64");
  expect_choice(plain_params(large, 16, 192, BSK_F16), hopper, "sm90-128", "sm90-64");
  expect_choice(plain_params(large, 16, 64, BSK_F32), hopper, "sm80-f32", "sm80-f32");
  bsk_layout_destroy(small);
  bsk_layout_destroy(large);
}

// Takes over the layout.
static void expect_forward_by(bsk_layout *layout, const char *forward) {
  expect_choice(plain_params(layout, 128, 128, BSK_BF16), h100.paths, forward, "sm90-64");
  bsk_layout_destroy(layout);
}

static void rows_are_paired_if_they_share_enough(void **state) {
  (void)state;
  const bsk_block_grid grid = bsk_grid(128, 512, 64);
  expect_forward_by(layout_from_picture(grid, "####..../.####..."), "sm90-pairs");
  expect_forward_by(layout_from_picture(grid, "####..../....####"), "sm90-64");
  expect_forward_by(layout_from_picture(grid, "########/####...."), "sm90-64");
  bsk_layout *odd;
  assert_ok(bsk_layout_full(bsk_grid(11 * 64, 512, 64), &odd));
  expect_choice(plain_params(odd, 24, 128, BSK_BF16), h100.paths, "sm90-64", "sm90-64");
  expect_forward_by(odd, "sm90-pairs");
  for (int32_t blocks = 13; blocks <= 26; blocks += 13) { // an odd row wastes half a step
    bsk_layout *dynamic;
    assert_ok(bsk_layout_dynamic(bsk_grid(128, 640 * blocks, 64),
                                 BSK_CAPACITY(.row_blocks = blocks), &dynamic));
    expect_forward_by(dynamic, blocks % 2 ? "sm90-64" : "sm90-pairs");
  }
}

// 32 heads on 2, over 8192 keys.
static void expect_served_by(int64_t queries, int32_t height, int32_t width, const char *forward,
                             const char *backward) {
  bsk_layout *layout;
  assert_ok(bsk_layout_random(bsk_grid_rectangular(queries, 8192, height, width), 0.1, 1, &layout));
  bsk_attention_params params = plain_params(layout, 32, 128, BSK_BF16);
  params.k.heads = params.v.heads = 2;
  expect_choice(params, h100.paths, forward, backward);
  bsk_layout_destroy(layout);
}

static void variants_follow_the_queries_of_a_block_row(void **state) {
  (void)state;
  expect_served_by(1, 128, 128, "sm80-decode", "sm90-128");
  expect_served_by(16, 64, 64, "sm80-decode", "sm90-64");
  expect_served_by(4, 1, 64, "sm80-decode", "sm80-decode");
  expect_served_by(2048, 1, 64, "sm90-select", "sm80-decode");
  expect_served_by(2048, 1, 16, "sm80-decode", "sm80-decode");
  expect_served_by(2048, 8, 64, "sm80-decode", "sm80-decode");
  expect_served_by(2048, 128, 64, "sm90-128", "sm90-64");
  expect_served_by(2048, 64, 128, "sm90-64", "sm90-128");
  expect_served_by(2048, 128, 16, "sm90-64", "sm90-64");
}

// Their steps of 64 keys are filled up with hidden quarters.
static void wide_heads_on_narrow_blocks_take_small_tiles(void **state) {
  (void)state;
  bsk_layout *layout;
  assert_ok(bsk_layout_random(bsk_grid_rectangular(2048, 2048, 128, 32), 0.1, 1, &layout));
  expect_choice(plain_params(layout, 32, 128, BSK_BF16), h100.paths, "sm90-128", "sm90-64");
  expect_choice(plain_params(layout, 32, 256, BSK_BF16), h100.paths, "sm90-64", "sm80");
  bsk_layout_destroy(layout);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(walks_visit_each_score_once_and_longest_first),
      cmocka_unit_test(a_pair_lists_its_common_spans_first),
      cmocka_unit_test(a_column_that_would_outlast_its_round_goes_first),
      cmocka_unit_test(a_column_that_holds_all_the_work_is_shared_out),
      cmocka_unit_test(variants_follow_the_shape),
      cmocka_unit_test(rows_are_paired_if_they_share_enough),
      cmocka_unit_test(variants_follow_the_queries_of_a_block_row),
      cmocka_unit_test(wide_heads_on_narrow_blocks_take_small_tiles),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
