// Each feature, in both passes, against the oracle.
#include <string.h>

#include "job.h"

static const int32_t BLOCKS[] = {16, 32, 64, 128, 256};

static bsk_type alternating_type(size_t turn) { return turn % 2 ? BSK_F16 : BSK_BF16; }

static void verify_and_free(job *work, rng *random) {
  if (work->forward) job_fill(work, random);
  job_verify(work);
  job_free(work);
}

static void verify(target *on, bsk_attention_params params, rng *random) {
  job work = job_new(on, params);
  verify_and_free(&work, random);
}

static bsk_attention_params causal_params(int64_t tokens, int32_t block, int64_t size,
                                          bsk_type type) {
  bsk_layout *layout;
  assert_ok(bsk_layout_causal(bsk_grid(tokens, tokens, block), BSK_DIAGONAL_TOP_LEFT, &layout));
  bsk_attention_params params = plain_params(layout, 1, size, type);
  params.causality = BSK_CAUSAL;
  return params;
}

// Two batch entries of four heads, which share two key heads.
static bsk_attention_params grouped_params(const bsk_layout *layout, int64_t size, bsk_type type) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const bsk_operand q = bsk_interleaved_heads(2, grid.rows, 4, size, type);
  const bsk_operand k = bsk_interleaved_heads(2, grid.cols, 2, size, type);
  return *BSK_ATTENTION(.layout = layout, .q = q, .k = k, .v = k, .out = q);
}

static void every_block_size(void **state) {
  rng random = {1};
  for (size_t i = 0; i < COUNT_OF(BLOCKS); i++) {
    verify(*state, causal_params(129, BLOCKS[i], 64, alternating_type(i)), &random);
    verify(*state, causal_params(129, BLOCKS[i], 128, alternating_type(i)), &random);
    verify(*state, causal_params(300, BLOCKS[i], 16, alternating_type(i + 1)), &random);
    verify(*state, causal_params(129, BLOCKS[i], 32, BSK_F32), &random);
  }
}

// Rows of many steps, the last of which may be short of blocks.
static void every_shape_of_block(void **state) {
  static const int64_t sizes[] = {40, 72, 136, 256};
  const bool fast = is_fast(*state);
  rng random = {22};
  for (int i = 0; i < (fast ? 32 : 4); i++) {
    const int32_t height = BLOCKS[i % 4], width = BLOCKS[(i / 4 + i) % 4];
    const int64_t size = fast ? sizes[i / 16 * 2 + i / 4 % 2] : 8;
    const bsk_block_grid grid = bsk_grid_rectangular(fast ? 260 : 70, 1100, height, width);
    verify(*state,
           plain_params(layout_by_chance(grid, &random, 70), 1, size, alternating_type(i / 3)),
           &random);
  }
}

// Every instance of every kernel, over several steps.
static void every_type_and_tuned_size(void **state) {
  rng random = {16};
  for (int64_t size = 64; size <= 256; size *= 2)
    for (size_t type = 0; type < 2; type++)
      verify(*state, causal_params(size == 256 ? 130 : 270, 128, size, alternating_type(type)),
             &random);
}

static void every_head_size(void **state) {
  rng random = {2};
  for (int64_t size = 8; size <= 256; size += 8)
    verify(*state, causal_params(70, 128, size, alternating_type(size / 8)), &random);
  verify(*state, causal_params(70, 16, 256, BSK_F32), &random);
}

// Each has a bias, since its gradient has a kernel of its own.
static void heads_above_256(void **state) {
  static const int64_t sizes[][2] = {{576, 512}, {264, 8}, {16, 1024}};
  rng random = {18};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    bsk_attention_params params =
        causal_params(40, 16, sizes[i][0], i == 1 ? BSK_F32 : alternating_type(i / 2));
    params.v = params.out = bsk_dense(40, sizes[i][1], params.q.type);
    params.bias = bsk_dense(40, 40, params.q.type);
    verify(*state, params, &random);
  }
}

static void values_of_another_size(void **state) {
  static const int64_t sizes[][2] = {{128, 64}, {40, 120}, {192, 128}, {8, 256}};
  rng random = {3};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    bsk_attention_params params = causal_params(130, 128, sizes[i][0], alternating_type(i));
    params.v = params.out = bsk_dense(130, sizes[i][1], params.q.type);
    verify(*state, params, &random);
  }
}

// Keys of 192 with values of 128, or both of 256, with one key head.
static bsk_attention_params wide_params(bsk_block_grid grid, int64_t heads, int64_t size,
                                        bsk_type type) {
  bsk_layout *layout;
  assert_ok(bsk_layout_full(grid, &layout));
  bsk_attention_params params = plain_params(layout, heads, size, type);
  params.k.heads = params.v.heads = 1;
  if (size == 192) {
    params.v = bsk_dense(grid.cols, 128, type);
    params.out = bsk_batched(bsk_dense(grid.rows, 128, type), 1, heads);
  }
  return params;
}

// A row and a column that are split, and then more tiles than there are teams.
static void wide_heads_in_parts_and_in_turn(void **state) {
  if (!forces(*state, "sm90-128") && !forces(*state, "sm90-64")) skip();
  rng random = {19};
  for (int64_t size = 192; size <= 256; size += 64) {
    verify(*state, wide_params(bsk_grid(3, 9000, 128), 1, size, BSK_F16), &random);
    verify(*state, wide_params(bsk_grid(5, 70, 128), 40, size, BSK_BF16), &random);
    if (is_fast(*state))
      verify(*state, wide_params(bsk_grid(3, 70, 128), 600, size, BSK_F16), &random);
  }
}

// It had no counter for the forward pass, and 8 bytes a query for the backward one.
static void wide_heads_in_the_workspace_of_release_0_1(void **state) {
  const target *on = *state;
  if (!on_gpu(on) || on->variant) skip();
  job work = job_new(*state, wide_params(bsk_grid(33, 16, 128), 300, 192, BSK_BF16));
  work.forward_workspace = 1;
  work.backward_workspace = 16 + 300 * 64 * 8;
  job_fill(&work, &(rng){20});
  job_verify(&work);
  job_free(&work);
}

// Long rows that have few of their blocks in common with their neighbours, or most of them.
static void neighbouring_rows_overlap(void **state) {
  if (!forces(*state, "sm90-pairs")) skip();
  const bool fast = is_fast(*state);
  rng random = {21};
  for (int i = 0; i < 4; i++) {
    const bsk_block_grid grid = bsk_grid(fast ? 300 : 130, 1500, i % 2 ? 32 : 64);
    bsk_layout *layout = layout_by_chance(grid, &random, i < 2 ? 30 : 85);
    verify(*state, plain_params(layout, 1, fast && i % 3 ? 72 : 8, alternating_type(i)), &random);
  }
}

static void patterns_per_head_and_batch_entry(void **state) {
  rng random = {4};
  for (size_t i = 0; i < COUNT_OF(BLOCKS); i++) {
    const bsk_block_grid grid =
        bsk_grid_batched(bsk_grid(150, 270, BLOCKS[i]), i == 1 ? 1 : 2, i == 2 ? 1 : 4);
    verify(*state, grouped_params(layout_by_chance(grid, &random, 45), 16, alternating_type(i)),
           &random);
  }
}

static void causal_and_windowed_from_either_corner(void **state) {
  static const int64_t windows[] = {0, 2, 64, 129};
  rng random = {5};
  for (size_t i = 0; i < 16; i++) {
    const bool tall = i / 8;
    const bsk_block_grid grid = bsk_grid(tall ? 290 : 140, tall ? 140 : 290, i % 5 ? 128 : 32);
    bsk_attention_params params =
        plain_params(layout_by_chance(grid, &random, 100), 1, 16, alternating_type(i / 3));
    params.window = windows[i % 4];
    params.diagonal = i / 4 % 2;
    params.causality = i % 4 == 0 || i % 3;
    verify(*state, params, &random);
  }
}

static void one_plan_serves_changing_lengths(void **state) {
  static const int32_t lengths[][4] = {{200, 77, 131, 260}, {0, 999, 128, 17}, {64, 130, -5, 65}};
  rng random = {6};
  for (size_t i = 0; i < 6; i++) {
    const bsk_block_grid grid = bsk_grid(200, 260, i < 2 ? BLOCKS[i] : i == 2 ? 64 : 128);
    bsk_attention_params params =
        plain_params(layout_by_chance(grid, &random, 85), 1, i == 4 ? 72 : 16, alternating_type(i));
    params.q = params.out = bsk_batched(params.q, 2, 1);
    params.k = params.v = bsk_batched(params.k, 2, 1);
    params.lengths = i == 1 ? BSK_LENGTHS_KEYS : i == 5 ? BSK_LENGTHS_QUERIES : BSK_LENGTHS_BOTH;
    params.causality = i % 3 != 1;
    params.diagonal = i % 2 == 0;
    params.window = i == 2 ? 70 : 0;
    job work = job_new(*state, params);
    for (size_t run = 0; work.forward && run < COUNT_OF(lengths); run++) {
      memcpy(work.query_lengths, lengths[run], 2 * sizeof(int32_t));
      memcpy(work.key_lengths, lengths[run] + 2, 2 * sizeof(int32_t));
      job_fill(&work, &random);
      job_verify(&work);
    }
    job_free(&work);
  }
}

static bsk_operand sparse_extra(bsk_block_grid grid, int32_t block, int64_t batch, int64_t heads,
                                bsk_type type, rng *random) {
  grid.block = block;
  return bsk_sparse(layout_by_chance(bsk_grid_batched(grid, batch, heads), random, 50), type);
}

static void sparse_mask_and_bias(void **state) {
  rng random = {7};
  for (size_t i = 0; i < COUNT_OF(BLOCKS); i++) {
    const bsk_block_grid grid = bsk_grid(100, 140, BLOCKS[i]);
    const bsk_type type = i == 1 ? BSK_F32 : alternating_type(i);
    bsk_attention_params params = grouped_params(layout_by_chance(grid, &random, 80), 24, type);
    params.mask = sparse_extra(grid, BLOCKS[i % 3], i % 2 ? 2 : 1, 1, BSK_U8, &random);
    params.bias =
        sparse_extra(grid, BLOCKS[(i + 1) % 4], 1, i % 2 ? 1 : 4, i == 2 ? BSK_F32 : type, &random);
    if (i == 1) params.bias = bsk_batched(params.bias, 2, 4);
    params.causality = i == 3;
    params.lengths = i % 4 == 0 ? BSK_LENGTHS_BOTH : BSK_LENGTHS_NONE;
    job work = job_new(*state, params);
    work.query_lengths[0] = work.key_lengths[1] = 90;
    work.query_lengths[1] = work.key_lengths[0] = 37;
    verify_and_free(&work, &random);
  }
}

static void dense_and_transposed_mask_and_bias(void **state) {
  rng random = {8};
  const bsk_block_grid grid = bsk_grid(75, 131, 128), turned = bsk_grid(131, 75, 64);
  for (int i = 0; i < 3; i++) {
    bsk_attention_params params =
        plain_params(layout_by_chance(grid, &random, 90), 2, i == 2 ? 136 : 128, BSK_BF16);
    params.mask = i ? bsk_dense(75, 131, BSK_U8)
                    : bsk_transposed(sparse_extra(turned, 32, 1, 2, BSK_U8, &random));
    params.bias = i ? bsk_transposed(sparse_extra(turned, 16, 1, 1, BSK_BF16, &random))
                    : bsk_dense(75, 131, BSK_BF16);
    verify(*state, params, &random);
  }
}

static bsk_operand with_gaps(bsk_operand operand, int64_t gap) {
  operand.row_stride += gap;
  operand.alignment = gap % 8 ? 2 : 16;
  return bsk_batched(operand, operand.batch, operand.heads);
}

static void strides_and_orders(void **state) {
  rng random = {9};
  for (int64_t gap = 3; gap <= 8; gap += 5) {
    bsk_attention_params params =
        grouped_params(layout_by_chance(bsk_grid(70, 150, 128), &random, 100), 24, BSK_F16);
    params.k = with_gaps(params.k, gap);
    params.out = with_gaps(params.out, 2 * gap);
    params.d_out = params.q;
    params.d_q = with_gaps(params.q, gap);
    params.d_k = params.v;
    params.d_v = with_gaps(params.v, gap);
    if (gap == 3) params.v = bsk_transposed(bsk_batched(bsk_dense(24, 150, BSK_F16), 2, 2));
    verify(*state, params, &random);
  }
}

static void keys_shared_by_the_batch(void **state) {
  rng random = {10};
  bsk_attention_params params =
      grouped_params(layout_by_chance(bsk_grid(70, 150, 128), &random, 100), 16, BSK_BF16);
  params.k.batch = params.v.batch = 1;
  verify(*state, params, &random);
}

static void any_finite_scale(void **state) {
  static const float scales[] = {-0.4f, 0, 3};
  rng random = {11};
  for (size_t i = 0; i < COUNT_OF(scales); i++) {
    job work = job_new(*state, causal_params(260, 128, 16, BSK_BF16));
    work.scale = &scales[i];
    verify_and_free(&work, &random);
  }
}

// Block row r has r blocks, so every ring of stages is left at every place.
static void rows_of_every_length(void **state) {
  rng random = {12};
  for (int32_t block = 64; block <= 128; block *= 2) {
    bsk_layout *layout =
        layout_from_picture(bsk_grid(8 * block, 7 * block, block),
                            "......./x....../xx...../xxx..../xxxx.../xxxxx../xxxxxx./xxxxxxx");
    verify(*state, plain_params(layout, 1, 8, BSK_F16), &random);
  }
}

static void more_tiles_than_multiprocessors(void **state) {
  const target *on = *state;
  rng random = {13};
  const int64_t heads = is_fast(on) ? 700 : 20;
  bsk_layout *layout =
      layout_by_chance(bsk_grid_batched(bsk_grid(9, 20, 128), 1, heads), &random, 80);
  verify(*state, plain_params(layout, heads, 8, BSK_BF16), &random);
}

static void empty_extents(void **state) {
  static const int64_t extents[][3] = {{0, 40, 2}, {40, 0, 2}, {40, 40, 0}};
  rng random = {14};
  for (size_t i = 0; i < COUNT_OF(extents); i++) {
    bsk_layout *layout =
        layout_by_chance(bsk_grid(extents[i][0], extents[i][1], 128), &random, 100);
    verify(*state, plain_params(layout, extents[i][2], 16, BSK_BF16), &random);
  }
}

static void deterministic_mode_repeats_its_bits(void **state) {
  rng random = {15};
  bsk_attention_params params = causal_params(is_fast(*state) ? 700 : 200, 128, 16, BSK_F16);
  params.determinism = BSK_DETERMINISTIC;
  job work = job_new(*state, params);
  job_fill(&work, &random);
  job_verify(&work);
  static double first[3][700 * 16];
  const tensor *gradients[] = {&work.d_q, &work.d_k, &work.d_v};
  for (int run = 0; run < 4 && job_backward(&work); run++)
    for (int i = 0; i < 3; i++) {
      const size_t bytes = gradients[i]->count * sizeof(double);
      if (run == 0) memcpy(first[i], gradients[i]->values, bytes);
      assert_memory_equal(first[i], gradients[i]->values, bytes);
    }
  job_free(&work);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_block_size),
      cmocka_unit_test(every_shape_of_block),
      cmocka_unit_test(every_type_and_tuned_size),
      cmocka_unit_test(every_head_size),
      cmocka_unit_test(heads_above_256),
      cmocka_unit_test(values_of_another_size),
      cmocka_unit_test(wide_heads_in_parts_and_in_turn),
      cmocka_unit_test(wide_heads_in_the_workspace_of_release_0_1),
      cmocka_unit_test(neighbouring_rows_overlap),
      cmocka_unit_test(patterns_per_head_and_batch_entry),
      cmocka_unit_test(causal_and_windowed_from_either_corner),
      cmocka_unit_test(one_plan_serves_changing_lengths),
      cmocka_unit_test(sparse_mask_and_bias),
      cmocka_unit_test(dense_and_transposed_mask_and_bias),
      cmocka_unit_test(strides_and_orders),
      cmocka_unit_test(keys_shared_by_the_batch),
      cmocka_unit_test(any_finite_scale),
      cmocka_unit_test(rows_of_every_length),
      cmocka_unit_test(more_tiles_than_multiprocessors),
      cmocka_unit_test(empty_extents),
      cmocka_unit_test(deterministic_mode_repeats_its_bits),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), bsk_attention_variant);
}
