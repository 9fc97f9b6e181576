// Faults that block-sparse libraries have shipped, each at many block sizes.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "matmul/trial.h"
#include "matmul/variant_lists.h"

#define FOR_EACH_BLOCK(block, largest) for (int32_t block = 16; (block) <= (largest); (block) *= 2)

// Multiplies a layout by n dense columns, then destroys it.
static void times_dense(target *on, bsk_layout *layout, int64_t n, trial attempt) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  attempt.params.a = bsk_sparse(layout, BSK_F16);
  attempt.params.b = padded_dense(grid.cols, n, BSK_F16, false);
  attempt.params.out = bsk_batched(padded_dense(grid.rows, n, BSK_F16, false), grid.batch, 1);
  run_trial(on, attempt);
  bsk_layout_destroy(layout);
}

static void upper_half_is_the_block(const tensor *out) {
  for (int64_t i = 0; i < out->count; i++)
    assert_true(2 * out->values[i] == (i < out->count / 2 ? out->rows : 0));
}

static void empty_block_row(void **state) {
  FOR_EACH_BLOCK (block, 256)
    times_dense(*state, layout_from_picture(bsk_grid(2 * block, 2 * block, block), "x./.."), 16,
                (trial){.data = ONES, .inspect = upper_half_is_the_block});
}

static void all_are_six(const tensor *out) {
  for (int64_t i = 0; i < out->count; i++) assert_true(out->values[i] == 6);
}

static void nothing_stored(void **state) {
  FOR_EACH_BLOCK (block, 256)
    times_dense(*state, layout_from_picture(bsk_grid(block, block, block), "."), 16,
                (trial){.data = ONES, .args.beta = 2, .inspect = all_are_six});
}

static void all_are_the_row_count(const tensor *out) {
  for (int64_t i = 0; i < out->count; i++) assert_true(out->values[i] == out->rows);
}

static void one_column_and_ragged_edge(void **state) {
  const trial ones = {.data = ONES, .inspect = all_are_the_row_count};
  FOR_EACH_BLOCK (block, 256) {
    times_dense(*state, layout_from_picture(bsk_grid(block, block, block), "x"), 1, ones);
    times_dense(*state, layout_from_picture(bsk_grid(block + 1, block + 1, block), "xx/xx"), 33,
                ones);
  }
}

// Row i holds i blocks, up to more than twice what any pipeline holds.
static void no_block_is_lost_in_the_pipeline(void **state) {
  FOR_EACH_BLOCK (block, 256) {
    const int rows = block == 16 ? 98 : block == 32 ? 42 : block == 64 ? 22 : 1280 / block;
    uint8_t *mask = zeroed(rows * rows, 1);
    for (int row = 0; row < rows; row++) memset(mask + row * rows, 1, row);
    bsk_layout *layout;
    assert_ok(bsk_layout_from_mask(bsk_grid(rows * block, rows * block, block), mask, &layout));
    free(mask);
    times_dense(*state, layout, 8, (trial){.seed = block});
  }
}

static void number_the_columns(tensor *a, tensor *b) {
  (void)a;
  for (int64_t i = 0; i < b->count; i++) b->values[i] = (double)(i % b->cols);
  tensor_upload(b, 0);
}

static void columns_are_numbered(const tensor *out) {
  for (int64_t i = 0; i < out->count; i++)
    assert_true(out->values[i] == out->rows * (i % out->cols));
}

static void transposed_output_with_gaps(void **state) {
  FOR_EACH_BLOCK (block, 256) {
    bsk_layout *layout = layout_from_picture(bsk_grid(block, block, block), "x");
    bsk_operand out = bsk_transposed(bsk_dense(16, block, BSK_F16));
    out.row_stride = block + 8;
    run_trial(*state, (trial){.params = {.a = bsk_sparse(layout, BSK_F16),
                                         .b = bsk_dense(block, 16, BSK_F16),
                                         .out = out},
                              .data = ONES,
                              .adjust = number_the_columns,
                              .inspect = columns_are_numbered});
    bsk_layout_destroy(layout);
  }
}

// The last block row and column are ragged, and the larger blocks take a sample, to stay cheap.
static void every_small_layout(void **state) {
  static uint8_t masks[512 * 9];
  for (int i = 0; i < 512 * 9; i++) masks[i] = i / 9 * 37 >> i % 9 & 1;
  FOR_EACH_BLOCK (block, 128) {
    const bsk_block_grid grid = bsk_grid(2 * block + 8, 2 * block + 8, block);
    bsk_layout *layout;
    assert_ok(bsk_layout_from_mask(bsk_grid_batched(grid, 512 * 256 / (block * block), 1), masks,
                                   &layout));
    times_dense(*state, layout, 8, (trial){.seed = block});
  }
}

static void poison_first_row_of_b(tensor *a, tensor *b) {
  (void)a;
  for (int64_t col = 0; col < b->cols; col++) b->values[col] = col % 2 ? NAN : INFINITY;
  tensor_upload(b, 0);
}

static void absent_blocks_are_never_multiplied(void **state) {
  const trial poisoned = {.data = ONES, .adjust = poison_first_row_of_b};
  FOR_EACH_BLOCK (block, 128) {
    bsk_layout *layout = layout_from_picture(bsk_grid(4 * block, 2 * block, block), "x./.x/xx/..");
    trial fp8 = poisoned;
    fp8.params = (bsk_matmul_params){.a = bsk_sparse(layout, BSK_F8_E5M2),
                                     .b = padded_dense(2 * block, 16, BSK_F8_E4M3, true),
                                     .out = bsk_dense(4 * block, 16, BSK_F32)};
    run_trial(*state, fp8);
    trial f32 = fp8;
    f32.params.a = bsk_sparse(layout, BSK_F32);
    f32.params.b = bsk_dense(2 * block, 16, BSK_F32);
    run_trial(*state, f32);
    times_dense(*state, layout, 16, poisoned);
  }
}

static void sampled_with_a_short_inner_dimension(void **state) {
  FOR_EACH_BLOCK (block, 256)
    for (int64_t k = 16; k <= 48; k += 32) {
      bsk_layout *layout = layout_from_picture(bsk_grid(2 * block, 2 * block, block), "x./xx");
      run_trial(*state, (trial){.params = {.a = bsk_dense(2 * block, k, BSK_BF16),
                                           .b = bsk_transposed(bsk_dense(2 * block, k, BSK_BF16)),
                                           .out = bsk_sparse(layout, BSK_BF16)},
                                .data = ONES});
      bsk_layout_destroy(layout);
    }
}

// A block may hold more steps than the pipeline has stages, however short k is.
static void short_k_in_a_deep_block(void **state) {
  FOR_EACH_BLOCK (block, 256) {
    bsk_layout *layout = layout_from_picture(bsk_grid(block, 8, block), "x");
    run_trial(*state, (trial){.params = {.a = bsk_sparse(layout, BSK_F32),
                                         .b = bsk_transposed(bsk_dense(72, 8, BSK_F32)),
                                         .out = bsk_dense(block, 72, BSK_F32),
                                         .precision = BSK_PRECISION_TF32}});
    bsk_layout_destroy(layout);
  }
}

static void middle_expert_has_no_gradient(const tensor *out) {
  const int64_t block = out->rows / 3;
  for (int64_t i = 0; i < out->count; i++)
    assert_true(out->values[i] == (i / out->cols / block == 1 ? 0 : block));
}

static void expert_without_tokens(void **state) {
  FOR_EACH_BLOCK (block, 256) {
    bsk_layout *layout;
    assert_ok(bsk_layout_block_diagonal(bsk_grid(2 * block, 3 * block, block), 3,
                                        (int64_t[]){1, 0, 1}, (int64_t[]){1, 1, 1}, &layout));
    run_trial(*state, (trial){.params = {.a = bsk_transposed(bsk_sparse(layout, BSK_BF16)),
                                         .b = bsk_dense(2 * block, 16, BSK_BF16),
                                         .out = bsk_dense(3 * block, 16, BSK_BF16)},
                              .data = ONES,
                              .inspect = middle_expert_has_no_gradient});
    bsk_layout_destroy(layout);
  }
}

static void fill_with_127(tensor *a, tensor *b) {
  tensor_fill(a, 127);
  tensor_fill(b, 127);
}

// The sum is odd and above 2^24, so f32 cannot hold it.
static void int8_sums_are_exact(void **state) {
  FOR_EACH_BLOCK (block, 256) {
    bsk_layout *layout;
    assert_ok(bsk_layout_full(bsk_grid(16, 1301, block), &layout));
    run_trial(*state, (trial){.params = {.a = bsk_sparse(layout, BSK_I8),
                                         .b = padded_dense(1301, 8, BSK_I8, true),
                                         .out = bsk_dense(16, 8, BSK_I32)},
                              .adjust = fill_with_127});
    bsk_layout_destroy(layout);
  }
}

static void one_plan_serves_fewer_columns(void **state) {
  const int64_t counts[] = {0, 1, 7, 264, 520};
  FOR_EACH_BLOCK (block, 128)
    for (size_t i = 0; i < COUNT_OF(counts); i++)
      times_dense(*state, layout_from_picture(bsk_grid(block + 8, 2 * block, block), "x./xx"), 520,
                  (trial){.args.n = &counts[i]});
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(empty_block_row),
      cmocka_unit_test(nothing_stored),
      cmocka_unit_test(one_column_and_ragged_edge),
      cmocka_unit_test(no_block_is_lost_in_the_pipeline),
      cmocka_unit_test(transposed_output_with_gaps),
      cmocka_unit_test(every_small_layout),
      cmocka_unit_test(absent_blocks_are_never_multiplied),
      cmocka_unit_test(sampled_with_a_short_inner_dimension),
      cmocka_unit_test(short_k_in_a_deep_block),
      cmocka_unit_test(expert_without_tokens),
      cmocka_unit_test(int8_sums_are_exact),
      cmocka_unit_test(one_plan_serves_fewer_columns),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), uncompressed_variant);
}
