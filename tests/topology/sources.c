// Building topologies from each source, against an oracle that works on a byte for each block.
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "layout/algebra.h"
#include "layout/index.h"
#include "support/tensor.h"
#include "topology/topology.h"

typedef struct job {
  bsk_context *context;
  bsk_block_grid grid;
  bsk_capacity capacity;
  bsk_topology_params params; // but for the layout and the operands
  tensor in, bounds;          // the second is the counts or the offsets, if it has memory
} job;

static int64_t block_rows(const job *it) { return bsk_ceil_div(it->grid.rows, it->grid.block); }
static int64_t block_cols(const job *it) { return bsk_ceil_div(it->grid.cols, it->grid.block); }

static double value_at(const job *it, const tensor *from, int64_t pattern, int64_t row,
                       int64_t col) {
  return from
      ->values[tensor_index(from, pattern / it->grid.heads, pattern % it->grid.heads, row, col)];
}

// Returns the row's bad indices.
static int64_t follow_list(const job *it, int64_t pattern, int64_t row, uint8_t *marks) {
  const bool is_bsr = it->params.source == BSK_FROM_BSR;
  double first = 0, end = (double)it->in.cols;
  const int64_t at = it->bounds.cols > block_rows(it) + 1 ? pattern * block_rows(it) + row : row;
  if (is_bsr) first = value_at(it, &it->bounds, pattern, 0, at);
  if (it->bounds.values) end = value_at(it, &it->bounds, pattern, 0, at + is_bsr);
  int64_t bad = first < 0 || end < first || end > (double)it->in.cols;
  for (int64_t i = 0; i < it->in.cols; i++) {
    if ((double)i < first || (double)i >= end) continue;
    const double col = value_at(it, &it->in, pattern, is_bsr ? 0 : row, i);
    if (col >= 0 && col < (double)block_cols(it))
      marks[(int64_t)col] = 1;
    else
      bad += col != -1;
  }
  return bad;
}

static double score_at(const job *it, int64_t pattern, int64_t block) {
  const int64_t row = block / block_cols(it), col = block % block_cols(it), side = it->grid.block;
  const int64_t shift = it->params.diagonal ? it->grid.cols - it->grid.rows : 0;
  if (it->params.causality && col * side >= bsk_min((row + 1) * side, it->grid.rows) + shift)
    return -INFINITY;
  const double score = value_at(it, &it->in, pattern, row, col);
  return isnan(score) ? -INFINITY : score;
}

// Marks the best of blocks [first, end), one at a time.
static void pick_scores(const job *it, int64_t pattern, int64_t first, int64_t end,
                        uint8_t *marks) {
  double total = 0, taken = 0;
  for (int64_t i = first; i < end; i++) total += exp(score_at(it, pattern, i));
  for (int64_t count = 0; count < it->params.count; count++) {
    int64_t best = -1;
    double top = -INFINITY;
    for (int64_t i = first; i < end; i++)
      if (!marks[i] && score_at(it, pattern, i) > top) top = score_at(it, pattern, best = i);
    if (best < 0) return;
    marks[best] = 1;
    taken += exp(top);
    if (it->params.share > 0 && it->params.share < 1 && taken >= it->params.share * total) return;
  }
}

enum { CHOSEN = 1, ALWAYS = 2 };

// Returns how many chosen blocks did not fit.
static int64_t fit(uint8_t *marks, int64_t count, int64_t room) {
  int64_t dropped = 0;
  if (room == 0) return 0;
  for (int64_t i = 0; i < count; i++) room -= marks[i] == ALWAYS;
  for (int64_t i = 0; i < count; i++)
    if (marks[i] == CHOSEN && room-- <= 0) marks[i] = 0, dropped++;
  return dropped;
}

static void expect_pattern(const job *it, int64_t pattern, uint8_t *marks,
                           bsk_topology_tally *tally) {
  const int64_t rows = block_rows(it), cols = block_cols(it);
  const bsk_source source = it->params.source;
  const bsk_block_grid always = bsk_layout_grid(it->params.always);
  const int64_t always_pattern = pattern / it->grid.heads % always.batch * always.heads +
                                 pattern % it->grid.heads % always.heads;
  if (source == BSK_FROM_TOP_OF_PATTERN) pick_scores(it, pattern, 0, rows * cols, marks);
  for (int64_t row = 0; row < rows; row++) {
    uint8_t *own = marks + row * cols;
    if (source == BSK_FROM_COLUMNS || source == BSK_FROM_BSR)
      tally->bad_indices += follow_list(it, pattern, row, own);
    if (source == BSK_FROM_TOP_OF_ROW || source == BSK_FROM_SHARE_OF_ROW)
      pick_scores(it, pattern, row * cols, (row + 1) * cols, marks);
    for (int64_t col = 0; col < cols; col++) {
      if (source == BSK_FROM_MASK) own[col] = value_at(it, &it->in, pattern, row, col) != 0;
      if (bsk_layout_find(it->params.always, always_pattern, row, col) >= 0) own[col] = ALWAYS;
    }
    tally->overflow += fit(own, cols, it->capacity.row_blocks);
  }
  tally->overflow += fit(marks, rows * cols, it->capacity.pattern_blocks);
}

static bsk_layout *expected_layout(const job *it, bsk_topology_tally *tally) {
  const int64_t patterns = it->grid.batch * it->grid.heads, area = block_rows(it) * block_cols(it);
  uint8_t *marks = zeroed(patterns * area, 1);
  *tally = (bsk_topology_tally){0};
  for (int64_t pattern = 0; pattern < patterns; pattern++)
    expect_pattern(it, pattern, marks + pattern * area, tally);
  bsk_layout *layout;
  assert_ok(bsk_layout_from_mask(it->grid, marks, &layout));
  free(marks);
  tally->blocks = bsk_layout_blocks(layout);
  return layout;
}

static void check_csr(bsk_csr csr, const bsk_layout *expected, bsk_orientation orientation) {
  bsk_block_index index;
  assert_ok(bsk_block_index_create(expected, orientation, &index));
  for (int32_t row = 0; row <= bsk_stacked_rows(index.layout); row++)
    assert_int_equal(csr.starts[row], index.layout->starts[row]);
  for (int32_t entry = 0; entry < expected->blocks; entry++) {
    assert_int_equal(csr.columns[entry], index.layout->columns[entry]);
    assert_int_equal(csr.blocks ? csr.blocks[entry] : entry, bsk_packed_block(&index, entry));
  }
  bsk_block_index_destroy(&index);
}

static void check_topology(const bsk_layout *dynamic, buffer topology, const bsk_layout *expected) {
  void *copy = zeroed(topology.bytes, 1);
  assert_ok(bsk_copy(topology.context, copy, topology.data, topology.bytes, NULL));
  const bsk_topology_arrays arrays = bsk_topology_at(dynamic, copy);
  assert_int_equal(*arrays.count, expected->blocks);
  check_csr(arrays.by_rows, expected, BSK_AS_STORED);
  if (!dynamic->rows_only) check_csr(arrays.by_columns, expected, BSK_TRANSPOSED);
  for (int32_t row = 0; row < bsk_stacked_rows(expected); row++)
    for (int32_t block = expected->starts[row]; block < expected->starts[row + 1]; block++) {
      assert_int_equal(arrays.places[block].stacked_row, row);
      assert_int_equal(arrays.places[block].col, expected->columns[block]);
    }
  free(copy);
}

// Builds the job's topology, checks all its arrays, and gives it back as an ordinary layout.
static bsk_layout *build(job *it, const bsk_layout *expected, bsk_topology_tally *tally) {
  const bool is_bsr = it->params.source == BSK_FROM_BSR;
  bsk_layout *dynamic, *built;
  bsk_plan *plan;
  it->capacity.size = sizeof it->capacity;
  assert_ok(bsk_layout_dynamic(it->grid, &it->capacity, &dynamic));
  bsk_topology_params params = it->params;
  params.size = sizeof params, params.layout = dynamic, params.in = it->in.operand;
  *(is_bsr ? &params.offsets : &params.counts) = it->bounds.operand;
  assert_ok(bsk_topology_plan(it->context, &params, &plan));

  buffer topology = buffer_new(it->context, bsk_topology_bytes(dynamic), 16);
  buffer workspace = buffer_new(it->context, bsk_plan_workspace_bytes(plan), 16);
  buffer counters = buffer_new(it->context, sizeof *tally, 8);
  assert_ok(bsk_topology(
      plan,
      BSK_TOPOLOGY_ARGS(.in = it->in.data, .counts = is_bsr ? NULL : it->bounds.data,
                        .offsets = is_bsr ? it->bounds.data : NULL, .out = topology.data,
                        .tally = counters.data, .workspace = workspace.data,
                        .workspace_bytes = workspace.bytes),
      NULL));
  assert_ok(bsk_copy(it->context, tally, counters.data, sizeof *tally, NULL));
  check_topology(dynamic, topology, expected);
  assert_ok(bsk_layout_from_topology(it->context, dynamic, topology.data, NULL, &built));
  buffer_free(&topology);
  buffer_free(&workspace);
  buffer_free(&counters);
  bsk_plan_destroy(plan);
  bsk_layout_destroy(dynamic);
  return built;
}

// Frees the job's tensors and `expected`.
static void check_job(job *it, bsk_layout *expected, bsk_topology_tally wanted) {
  bsk_topology_tally tally;
  bsk_layout *built = build(it, expected, &tally);
  assert_true(bsk_layouts_equal(built, expected));
  assert_int_equal(tally.blocks, bsk_layout_blocks(expected));
  assert_int_equal(tally.bad_indices, wanted.bad_indices);
  assert_int_equal(tally.overflow, wanted.overflow);
  bsk_layout_destroy(built);
  bsk_layout_destroy(expected);
  tensor_free(&it->in);
  if (it->bounds.values) tensor_free(&it->bounds);
}

static job small_job(void **state, int64_t rows, int64_t cols, bsk_source source) {
  return (job){.context = ((target *)*state)->context,
               .grid = bsk_grid(16 * rows, 16 * cols, 16),
               .params.source = source};
}

static tensor matrix_of(const job *it, int64_t rows, int64_t cols, bsk_type type,
                        const double *values) {
  tensor made = tensor_new(it->context, bsk_dense(rows, cols, type));
  memcpy(made.values, values, made.count * sizeof *values);
  tensor_upload(&made, 0);
  return made;
}

static void check_picture(job *it, const char *picture, int64_t bad_indices, int64_t overflow) {
  check_job(it, layout_from_picture(it->grid, picture),
            (bsk_topology_tally){.bad_indices = bad_indices, .overflow = overflow});
}

static void lists_as_top_k_leaves_them(void **state) {
  job it = small_job(state, 3, 8, BSK_FROM_COLUMNS);
  const double lists[] = {5, 2, -1, 2, 99, 5, 2, 1e12, -7, 3, -1, -1, -1, -1, -1};
  it.in = matrix_of(&it, 3, 5, BSK_I64, lists);
  it.bounds = matrix_of(&it, 1, 3, BSK_I32, (double[]){5, 2, 5});
  check_picture(&it, "..x..x../..x..x../........", 1, 0);
}

static void past_the_capacity(void **state) {
  const double full[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  job it = small_job(state, 3, 4, BSK_FROM_MASK);
  it.capacity.row_blocks = 2;
  it.in = matrix_of(&it, 3, 4, BSK_U8, full);
  check_picture(&it, "xx../xx../xx..", 0, 6);

  it.capacity = (bsk_capacity){.pattern_blocks = 6};
  it.in = matrix_of(&it, 3, 4, BSK_U8, full);
  check_picture(&it, "xxxx/xx../....", 0, 6);

  bsk_layout *always = layout_from_picture(it.grid, "...x/..../...x");
  it.params.always = always;
  it.capacity.row_blocks = 3;
  it.in = matrix_of(&it, 3, 4, BSK_U8, full);
  check_picture(&it, "xx.x/xx../...x", 0, 6);
  bsk_layout_destroy(always);
}

static void scores_that_are_not_numbers_or_tie(void **state) {
  const double low = -INFINITY, high = INFINITY;
  const double scores[] = {low, low, low, low, NAN, 1, NAN, low, -0., 0, 0, 0, 3, high, 3, high};
  job it = small_job(state, 4, 4, BSK_FROM_TOP_OF_ROW);
  it.capacity.row_blocks = 3;
  it.in = matrix_of(&it, 4, 4, BSK_BF16, scores);
  check_picture(&it, "..../.x../xxx./xx.x", 0, 0);

  it.params = (bsk_topology_params){.source = BSK_FROM_SHARE_OF_ROW, .share = 0.4};
  it.in = matrix_of(&it, 4, 4, BSK_F32, scores);
  check_picture(&it, "..../.x../xx../.x..", 0, 0);

  it.params = (bsk_topology_params){.source = BSK_FROM_TOP_OF_PATTERN};
  it.capacity = (bsk_capacity){.pattern_blocks = 3};
  it.in = matrix_of(&it, 4, 4, BSK_F16, scores);
  check_picture(&it, "..../..../..../xx.x", 0, 0);
}

// Masks often hold the least finite number.
static void the_lowest_scores_rank_above_minus_infinity(void **state) {
  const double scores[] = {-FLT_MAX, -INFINITY, 1, NAN, -INFINITY, -FLT_MAX, -INFINITY, -FLT_MAX};
  job it = small_job(state, 2, 4, BSK_FROM_TOP_OF_ROW);
  it.capacity.row_blocks = 2;
  it.in = matrix_of(&it, 2, 4, BSK_F32, scores);
  check_picture(&it, "x.x./.x.x", 0, 0);

  it.params = (bsk_topology_params){.source = BSK_FROM_TOP_OF_PATTERN};
  it.capacity = (bsk_capacity){.pattern_blocks = 4};
  it.in = matrix_of(&it, 2, 4, BSK_F32, scores);
  check_picture(&it, "x.x./.x.x", 0, 0);
}

static tensor draw_tensor(const job *it, rng *random, int64_t rows, int64_t cols, bsk_type type,
                          bool batched) {
  const bool transposed = one_in(random, 4);
  bsk_operand operand =
      transposed ? bsk_transposed(bsk_dense(cols, rows, type)) : bsk_dense(rows, cols, type);
  operand.row_stride += rng_below(random, 3);
  operand.alignment = (int32_t)bsk_type_size(type);
  return tensor_new(it->context,
                    bsk_batched(operand, batched && !one_in(random, 4) ? it->grid.batch : 1,
                                batched && !one_in(random, 4) ? it->grid.heads : 1));
}

static bsk_type draw_index_type(rng *random) { return one_in(random, 2) ? BSK_I32 : BSK_I64; }

// An i64 that is garbage may look sound in its lower half.
static void spoil_and_upload(tensor *indices, rng *random) {
  const double garbage[] = {-1, -2, INT32_MIN, INT32_MAX, 0x1p32, -0x1p32, 0x1p62};
  for (int64_t i = 0; i < indices->count; i++)
    if (one_in(random, 12))
      indices->values[i] = garbage[rng_below(random, indices->operand.type == BSK_I64 ? 7 : 4)];
  tensor_upload(indices, 0);
}

static void draw_lists(job *it, rng *random) {
  const bool is_bsr = it->params.source == BSK_FROM_BSR, one_run = is_bsr && one_in(random, 2);
  const int64_t rows = block_rows(it) * (one_run ? it->grid.batch * it->grid.heads : 1);
  const int64_t length = rng_below(random, is_bsr ? 600 : 80);
  it->in = draw_tensor(it, random, is_bsr ? 1 : rows, length, draw_index_type(random), !one_run);
  for (int64_t i = 0; i < it->in.count; i++)
    it->in.values[i] = (double)rng_below(random, block_cols(it) + 1);
  spoil_and_upload(&it->in, random);
  if (!is_bsr && one_in(random, 2)) return;
  it->bounds = draw_tensor(it, random, 1, rows + is_bsr, draw_index_type(random), !one_run);
  for (int64_t i = 0; i < it->bounds.count; i++) {
    const int64_t even = i % (rows + 1) * length / bsk_max(rows, 1);
    it->bounds.values[i] = (double)(is_bsr ? even + rng_below(random, 3) : rng_below(random, 82));
  }
  spoil_and_upload(&it->bounds, random);
}

static void draw_scores(job *it, rng *random) {
  const bsk_source source = it->params.source;
  const bool with_ties = one_in(random, 2);
  it->in = draw_tensor(it, random, block_rows(it), block_cols(it),
                       (bsk_type)(BSK_F16 + rng_below(random, 3)), true);
  for (int64_t i = 0; i < it->in.count; i++) {
    const double score = with_ties ? round(rng_normal(random)) : 3 * rng_normal(random);
    it->in.values[i] = one_in(random, 30) ? NAN : one_in(random, 30) ? -INFINITY : score;
  }
  tensor_upload(&it->in, 0);
  it->params.count = 1 + rng_below(random, source == BSK_FROM_TOP_OF_PATTERN ? 200 : 12);
  // No ratio of small whole numbers, which equal scores would reach exactly.
  if (source == BSK_FROM_SHARE_OF_ROW) it->params.share = one_in(random, 4) ? 1 : 0.7183;
  it->params.causality = (bsk_causality)rng_below(random, 2);
  it->params.diagonal = (bsk_diagonal)rng_below(random, 2);
}

// Now and then a side is longer than what the kernels take at once.
static bsk_block_grid draw_grid(rng *random) {
  const int32_t block = 16 << rng_below(random, 3);
  const int64_t shape = rng_below(random, 6);
  const int64_t rows = shape == 0 ? 1200 : shape == 1 ? 5 : 70;
  const int64_t cols = shape == 0 ? 40 : shape == 1 ? 2500 : 70;
  return bsk_grid_batched(
      bsk_grid(draw_extent(random, rows * block), draw_extent(random, cols * block), block),
      one_in(random, 40) ? 0 : 1 + rng_below(random, 3), 1 + rng_below(random, 3));
}

static bool run_seed(target *on, uint64_t seed) {
  rng random = {seed};
  job it = {.context = on->context,
            .grid = draw_grid(&random),
            .params.source = (bsk_source)(BSK_FROM_COLUMNS + seed % 6)};
  bsk_layout *always = NULL;
  int64_t always_in_row = 0;
  if (one_in(&random, 2) && block_cols(&it) > 0) {
    always_in_row = 1 + rng_below(&random, bsk_min(block_cols(&it), 3));
    assert_ok(
        bsk_layout_random(bsk_grid_batched(it.grid, 1, one_in(&random, 2) ? it.grid.heads : 1),
                          (double)always_in_row / (double)block_cols(&it), seed, &always));
  }
  it.params.always = always;
  if (one_in(&random, 2)) it.capacity.row_blocks = always_in_row + rng_below(&random, 20);
  if (one_in(&random, 2))
    it.capacity.pattern_blocks =
        always_in_row * block_rows(&it) + rng_below(&random, 8 * block_rows(&it) + 1);
  if (block_rows(&it) == 0) it.capacity.pattern_blocks = 0;
  it.capacity.traversal = one_in(&random, 6) ? BSK_ROWS_ONLY : BSK_ROWS_AND_COLUMNS;

  if (it.params.source == BSK_FROM_MASK) {
    it.in = draw_tensor(&it, &random, block_rows(&it), block_cols(&it), BSK_U8, true);
    const int64_t rarity = 1 + rng_below(&random, 8);
    for (int64_t i = 0; i < it.in.count; i++)
      it.in.values[i] = one_in(&random, rarity) ? (double)rng_below(&random, 256) : 0;
    tensor_upload(&it.in, 0);
  } else {
    (it.params.source >= BSK_FROM_TOP_OF_ROW ? draw_scores : draw_lists)(&it, &random);
  }
  bsk_topology_tally tally;
  bsk_layout *expected = expected_layout(&it, &tally);
  check_job(&it, expected, tally);
  bsk_layout_destroy(always);
  return true;
}

static void random_sources_with_garbage(void **state) { run_random_cases(*state, 120, run_seed); }

// More rows than the CTAs that emit take at once.
static void many_rows(void **state) {
  rng random = {1};
  job it = small_job(state, 1100, 50, BSK_FROM_COLUMNS);
  it.grid = bsk_grid_batched(it.grid, 3, 3);
  it.in = tensor_new(it.context, bsk_batched(bsk_dense(1100, 4, BSK_I32), 3, 3));
  tensor_fill_integers(&it.in, &random, -2, 50);
  bsk_topology_tally tally;
  bsk_layout *expected = expected_layout(&it, &tally);
  check_job(&it, expected, tally);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(lists_as_top_k_leaves_them),
                                     cmocka_unit_test(past_the_capacity),
                                     cmocka_unit_test(scores_that_are_not_numbers_or_tie),
                                     cmocka_unit_test(the_lowest_scores_rank_above_minus_infinity),
                                     cmocka_unit_test(random_sources_with_garbage),
                                     cmocka_unit_test(many_rows)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
