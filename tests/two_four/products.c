// Products with a compressed 2:4 input, against the oracle.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "matmul/trial.h"
#include "matmul/variant_lists.h"

static const int32_t block_sizes[] = {0, 64, 128, 256}; // 0 is plain 2:4

// Which operands are transposed. With WEIGHTS_LAST the product is x W^T.
enum { DENSE_INPUT = 1, OUT = 2, WEIGHTS_LAST = 4, EVERY_FORM = 8 };

typedef struct shape {
  int64_t m, n, k; // the compressed input is m x k
  int32_t block;
  int form;
  size_t types;
} shape;

static bsk_operand weights(const bsk_layout *layout, int64_t m, int64_t k, bsk_type type) {
  return bsk_compressed(layout ? bsk_sparse(layout, type) : bsk_dense(m, k, type),
                        BSK_FORMAT_2_4_V1);
}

static void set_operands(bsk_matmul_params *params, shape size, const bsk_layout *layout) {
  const type_set *types = &type_sets[size.types];
  const bsk_operand w = weights(layout, size.m, size.k, types->a);
  const bsk_operand x = padded_dense(size.k, size.n, types->b, size.form & DENSE_INPUT);
  const bsk_operand y = padded_dense(size.m, size.n, types->out, size.form & OUT);
  const bool last = size.form & WEIGHTS_LAST;
  params->a = last ? bsk_transposed(x) : w;
  params->b = last ? bsk_transposed(w) : x;
  params->out = last ? bsk_transposed(y) : y;
  params->precision = types->precision;
}

static void run_shape(target *on, shape size, trial attempt) {
  rng random = {attempt.seed + 1};
  bsk_layout *layout =
      size.block ? layout_by_chance(bsk_grid(size.m, size.k, size.block), &random, 75) : NULL;
  set_operands(&attempt.params, size, layout);
  run_trial(on, attempt);
  bsk_layout_destroy(layout);
}

static void every_form(void **state) {
  for (int b = 0; b < 4; b++)
    for (int form = 0; form < EVERY_FORM; form++)
      run_shape(*state,
                (shape){form % 3 ? 136 : 328, b % 2 ? 264 : 72, 296, block_sizes[b], form,
                        (form / 2 + b) % 2},
                (trial){.seed = 8 * b + form});
}

static void every_type(void **state) {
  for (size_t t = 0; t < type_set_count; t++)
    for (int b = 0; b < 4; b++)
      run_shape(*state,
                (shape){b ? 70 : 137, b ? 40 : 136, 420, block_sizes[b],
                        DENSE_INPUT | (t + b) % 4 * 2, t},
                (trial){.data = b % 2 ? SMALL_INTEGERS : NORMAL_VALUES, .seed = 4 * t + b});
}

// More than the largest tile each way, in each manner of storing.
static void tiles_are_filled_to_their_edges(void **state) {
  const size_t types[] = {0, 2, 6, 9};
  for (int i = 0; i < 8; i++)
    run_shape(*state, (shape){520, 264, 24, 0, DENSE_INPUT | i % 2 * OUT, types[i / 2]},
              (trial){.seed = i});
  run_shape(*state, (shape){520, 264, 136, 0, 0, 0},
            (trial){.params.split_k = BSK_SPLIT_K_ONE_KERNEL});
}

static void each_epilogue_alone(void **state) {
  for (size_t e = 0; e < lone_epilogue_count; e++) {
    run_shape(*state, (shape){72, 136, 64, 0, 0, 0}, lone_epilogues[e]);
    run_shape(*state, (shape){72, 40, 64, 0, DENSE_INPUT | OUT | WEIGHTS_LAST, 2},
              lone_epilogues[e]);
  }
}

static void every_split_mode(void **state) {
  for (int mode = BSK_SPLIT_K_AUTO; mode <= BSK_SPLIT_K_STREAM; mode++)
    for (int b = 0; b < 4; b++)
      run_shape(*state,
                (shape){b ? 40 : 140, 24, 1400, block_sizes[b], DENSE_INPUT, (mode + b) % 2 * 6},
                (trial){.params = {.split_k = mode, .split_factor = 3}, .seed = 2 * (mode + b)});
}

// The trials encode the weights without a word of the columns, and a run may use fewer than
// planned.
static void any_number_of_columns(void **state) {
  const int64_t counts[] = {1, 7, 16, 17, 32, 33, 64, 65, 257, 4096};
  for (size_t i = 0; i < COUNT_OF(counts); i++)
    for (int form = 0; form <= DENSE_INPUT; form++) {
      run_shape(*state, (shape){24, counts[i], 136, 0, form, 0}, (trial){0});
      if (counts[i] < 300)
        run_shape(*state, (shape){24, 300, 136, 0, form, 0}, (trial){.args.n = &counts[i]});
    }
}

// Row i holds i blocks, up to more than twice what any pipeline holds.
static void no_block_is_lost_in_the_pipeline(void **state) {
  for (int32_t block = 64; block <= 256; block *= 2) {
    const int rows = block == 64 ? 34 : block == 128 ? 13 : 5;
    uint8_t *mask = zeroed(rows * rows, 1);
    for (int row = 0; row < rows; row++) memset(mask + row * rows, 1, row);
    bsk_layout *layout;
    assert_ok(bsk_layout_from_mask(bsk_grid(rows * block, rows * block, block), mask, &layout));
    free(mask);
    trial attempt = {.seed = block};
    set_operands(&attempt.params, (shape){rows * block, 2, rows * block, block, 0, 0}, layout);
    run_trial(*state, attempt);
    bsk_layout_destroy(layout);
  }
}

static void workers_take_many_tiles(void **state) {
  for (int steps = 1; steps <= (is_fast(*state) ? 3 : 1); steps++) {
    trial attempt = {.seed = steps};
    set_operands(&attempt.params, (shape){5, 8, 64 * steps, 0, 0, 0}, NULL);
    attempt.params.a = bsk_batched(attempt.params.a, 3, 1);
    attempt.params.b = bsk_batched(attempt.params.b, 1, 400);
    attempt.params.out = bsk_batched(attempt.params.out, 3, 400);
    run_trial(*state, attempt);
  }
}

static void fill_with_127(tensor *a, tensor *b) {
  tensor_fill(a, 127);
  tensor_fill(b, 127);
}

static void all_are_1032256(const tensor *out) {
  for (int64_t i = 0; i < out->count; i++) assert_true(out->values[i] == 1032256);
}

static void int8_sums_are_exact(void **state) {
  run_shape(*state, (shape){64, 16, 128, 0, DENSE_INPUT, 6},
            (trial){.adjust = fill_with_127, .inspect = all_are_1032256});
}

// Ones keep the first half of each group, so no row of A connects to the last row of B.
static void poison_the_last_row(tensor *a, tensor *b) {
  (void)a;
  for (int64_t i = b->count - b->cols; i < b->count; i++) b->values[i] = NAN;
  tensor_upload(b, 0);
}

static void all_are_64(const tensor *out) {
  for (int64_t i = 0; i < out->count; i++) assert_true(out->values[i] == 64);
}

static void dropped_elements_are_never_multiplied(void **state) {
  const size_t types[] = {0, 5, 11};
  for (size_t t = 0; t < COUNT_OF(types); t++)
    run_shape(*state, (shape){64, 16, 128, 0, DENSE_INPUT, types[t]},
              (trial){.data = ONES, .adjust = poison_the_last_row, .inspect = all_are_64});
}

static void other_operands_may_have_blocks(void **state) {
  rng random = {1};
  bsk_layout *x = layout_by_chance(bsk_grid(200, 90, 32), &random, 50);
  bsk_layout *y = layout_by_chance(bsk_grid(130, 90, 16), &random, 50);
  for (int b = 0; b < 2; b++)
    for (int last = 0; last < 2; last++) {
      bsk_layout *layout = b ? layout_from_picture(bsk_grid(130, 200, 128), "x./xx") : NULL;
      const bsk_operand w = weights(layout, 130, 200, BSK_F16);
      const bsk_operand in = bsk_sparse(x, BSK_F16), out = bsk_sparse(y, BSK_F32);
      run_trial(*state, (trial){.params = {.a = last ? bsk_transposed(in) : w,
                                           .b = last ? bsk_transposed(w) : in,
                                           .out = last ? bsk_transposed(out) : out}});
      bsk_layout_destroy(layout);
    }
  bsk_layout_destroy(x);
  bsk_layout_destroy(y);
}

// Only the two matrices are touched, not the gap between them.
static void offsets_past_2_to_the_31(void **state) {
  target *on = *state;
  bsk_operand w = bsk_batched(weights(NULL, 64, 128, BSK_F16), 2, 1);
  w.batch_stride = (INT64_C(1) << 31) + 8;
  tensor ones = tensor_new(on->context, bsk_dense(64, 128, BSK_F16));
  tensor out = tensor_new(on->context, bsk_batched(bsk_dense(64, 64, BSK_F16), 2, 1));
  tensor_fill(&ones, 1);
  void *packed;
  bsk_plan *compression, *product;
  assert_ok(bsk_alloc(on->context, bsk_operand_bytes(w), &packed));
  assert_ok(
      bsk_compress_plan(on->context, BSK_COMPRESSION(.in = ones.operand, .out = w), &compression));
  assert_ok(bsk_matmul_plan(on->context,
                            BSK_MATMUL(.a = w, .b = bsk_transposed(ones.operand),
                                       .out = out.operand, .variant = on->variant),
                            &product));
  assert_ok(bsk_compress(compression, BSK_TWO_FOUR_ARGS(.in = ones.data, .out = packed), NULL));
  assert_ok(
      bsk_matmul(product, BSK_MATMUL_ARGS(.a = packed, .b = ones.data, .out = out.data), NULL));
  tensor_download(&out);
  all_are_64(&out);
  bsk_plan_destroy(compression);
  bsk_plan_destroy(product);
  bsk_free(on->context, packed);
  tensor_free(&ones);
  tensor_free(&out);
}

static bool run_seed(target *on, uint64_t seed) {
  rng draws = {seed * 0x9e3779b97f4a7c15}, *random = &draws;
  shape size = {.block = one_in(random, 3) ? 0 : block_sizes[rng_below(random, 4)]};
  size.m = draw_extent(random, 300);
  size.n = draw_extent(random, one_in(random, 2) ? 300 : 40);
  size.k = draw_extent(random, 400);
  size.types = rng_below(random, one_in(random, 2) ? 4 : type_set_count);
  size.form = rng_below(random, EVERY_FORM) | (size.types >= 4 && !one_in(random, 4));

  const int64_t batch = 1 + one_in(random, 3), heads = one_in(random, 4) ? 3 : 1;
  const int64_t own_batch = one_in(random, 3) ? 1 : batch,
                own_heads = one_in(random, 3) ? 1 : heads;
  bsk_block_grid grid = bsk_grid(size.m, size.k, size.block);
  grid.batch = one_in(random, 2) ? own_batch : 1;
  grid.heads = one_in(random, 2) ? own_heads : 1;
  bsk_layout *layout =
      size.block ? layout_by_chance(grid, random, 20 + rng_below(random, 90)) : NULL;

  trial attempt = {.seed = seed, .data = rng_below(random, 2)};
  bsk_matmul_params *params = &attempt.params;
  set_operands(params, size, layout);
  bsk_operand *w = size.form & WEIGHTS_LAST ? &params->b : &params->a;
  bsk_operand *x = size.form & WEIGHTS_LAST ? &params->a : &params->b;
  *w = bsk_batched(*w, own_batch, own_heads);
  if (w->batch_stride && one_in(random, 2)) w->batch_stride += 16;
  *x = bsk_batched(*x, one_in(random, 3) ? 1 : batch, heads);
  params->out = bsk_batched(params->out, batch, heads);
  draw_epilogue(&attempt, random);
  params->split_k = one_in(random, 2) ? 0 : rng_below(random, 5);
  params->split_factor = rng_below(random, 5);
  const int64_t n = rng_below(random, size.n + 1);
  if (one_in(random, 3)) *(size.form & WEIGHTS_LAST ? &attempt.args.m : &attempt.args.n) = &n;
  const bool ran = run_trial(on, attempt);
  bsk_layout_destroy(layout);
  return ran;
}

static void random_problems(void **state) { run_random_cases(*state, 80, run_seed); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_form),
      cmocka_unit_test(every_type),
      cmocka_unit_test(each_epilogue_alone),
      cmocka_unit_test(every_split_mode),
      cmocka_unit_test(any_number_of_columns),
      cmocka_unit_test(no_block_is_lost_in_the_pipeline),
      cmocka_unit_test(workers_take_many_tiles),
      cmocka_unit_test(int8_sums_are_exact),
      cmocka_unit_test(dropped_elements_are_never_multiplied),
      cmocka_unit_test(other_operands_may_have_blocks),
      cmocka_unit_test(offsets_past_2_to_the_31),
      cmocka_unit_test(tiles_are_filled_to_their_edges),
      cmocka_unit_test(random_problems),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), compressed_variant);
}
