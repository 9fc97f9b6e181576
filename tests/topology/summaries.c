// The means and the norms of blocks, against sums in doubles.
#include <math.h>
#include <stdlib.h>

#include "topology/twin.h"

static bsk_type any_type(rng *random) { return (bsk_type)(BSK_F16 + rng_below(random, 3)); }

static bsk_operand any_dense(rng *random, bsk_block_grid shape, bsk_type type) {
  bsk_operand operand = one_in(random, 4) ? bsk_transposed(bsk_dense(shape.cols, shape.rows, type))
                                          : bsk_dense(shape.rows, shape.cols, type);
  if (one_in(random, 2)) operand.row_stride = (operand.row_stride + 7) / 8 * 8;
  if (one_in(random, 6)) operand.alignment = (int32_t)bsk_type_size(type);
  return bsk_batched(operand, shape.batch, shape.heads);
}

static bsk_block_grid any_grid(rng *random) {
  return bsk_grid_batched(
      bsk_grid(draw_extent(random, 400), draw_extent(random, 300), 16 << rng_below(random, 5)),
      1 + rng_below(random, 2), 1 + rng_below(random, 2));
}

static int64_t blocks_in(int64_t extent, int64_t block) { return (extent + block - 1) / block; }

// The place of element `i` of a tensor's values.
typedef struct place {
  int64_t batch, head, row, col;
} place;

static place place_of(const tensor *matrix, int64_t i) {
  const int64_t which = i / matrix->cols / matrix->rows;
  return (place){which / matrix->heads, which % matrix->heads, i / matrix->cols % matrix->rows,
                 i % matrix->cols};
}

static void expect_near(uint64_t seed, const tensor *out, int64_t i, double exact, double error) {
  if (!agrees(out->values[i], exact,
              error + rounding_error(out->operand.type, fabs(exact) + error)))
    fail_test("seed %d: result %ld is %g, not %g", (int)seed, (long)i, out->values[i], exact);
}

static bool is_counted(const tensor *lengths, int32_t block, place at) {
  return !lengths->values ||
         (double)(at.row % block) <
             lengths->values[tensor_index(lengths, at.batch, at.head, 0, at.row / block)];
}

// Rows past a length hold NaN.
static bool run_means(target *on, uint64_t seed) {
  rng random = {seed};
  const bsk_block_grid grid = any_grid(&random);
  bsk_block_grid result = grid;
  result.rows = blocks_in(grid.rows, grid.block);
  tensor in = tensor_new(on->context, any_dense(&random, grid, any_type(&random)));
  tensor out = tensor_new(on->context, any_dense(&random, result, any_type(&random)));
  tensor lengths = {0};
  if (one_in(&random, 2)) {
    lengths = tensor_new(on->context, bsk_batched(bsk_dense(1, result.rows, BSK_I32),
                                                  one_in(&random, 2) ? grid.batch : 1, 1));
    tensor_fill_integers(&lengths, &random, -8, grid.block + 8);
  }
  for (int64_t i = 0; i < in.count; i++)
    in.values[i] = is_counted(&lengths, grid.block, place_of(&in, i)) ? rng_normal(&random) : NAN;
  tensor_upload(&in, 0);

  bsk_plan *plan;
  assert_ok(bsk_block_means_plan(on->context,
                                 BSK_SUMMARY(.in = in.operand, .out = out.operand,
                                             .lengths = lengths.operand, .block = grid.block),
                                 &plan));
  assert_ok(bsk_block_means(
      plan, BSK_SUMMARY_ARGS(.in = in.data, .out = out.data, .lengths = lengths.data), NULL));
  tensor_download(&out);
  for (int64_t i = 0; i < out.count; i++) {
    const place at = place_of(&out, i);
    double sum = 0, magnitudes = 0, count = 0;
    for (int64_t row = at.row * grid.block; row < (at.row + 1) * grid.block && row < in.rows;
         row++) {
      const double value = in.values[tensor_index(&in, at.batch, at.head, row, at.col)];
      if (!isnan(value)) sum += value, magnitudes += fabs(value), count++;
    }
    expect_near(seed, &out, i, sum / fmax(count, 1), magnitudes * 0x1p-23);
  }
  bsk_plan_destroy(plan);
  tensor_free(&in);
  tensor_free(&out);
  if (lengths.values) tensor_free(&lengths);
  return true;
}

static void check_norms(uint64_t seed, const tensor *in, tensor *out, int32_t block) {
  double *squares = zeroed(out->count, sizeof *squares);
  tensor_download(out);
  for (int64_t i = 0; i < in->count; i++) {
    const place at = place_of(in, i);
    squares[tensor_index(out, at.batch, at.head, at.row / block, at.col / block)] +=
        in->values[i] * in->values[i];
  }
  // No sum of a thread, or over the threads, has more than 2^6 terms.
  for (int64_t i = 0; i < out->count; i++)
    expect_near(seed, out, i, sqrt(squares[i]), sqrt(squares[i]) * 0x1p-18);
  free(squares);
}

// The input is dense, sparse or on a topology in turn. Its padding holds NaN.
static bool run_norms(target *on, uint64_t seed) {
  rng random = {seed};
  const bsk_block_grid grid = any_grid(&random);
  bsk_layout *layout = layout_by_chance(grid, &random, 60);
  bsk_operand operand = seed % 3 ? bsk_sparse(layout, any_type(&random))
                                 : any_dense(&random, grid, any_type(&random));
  if (one_in(&random, 3)) operand = bsk_transposed(operand);
  tensor in = tensor_new(on->context, operand);
  for (int64_t i = 0; i < in.count; i++) in.values[i] = rng_normal(&random);
  tensor_upload(&in, NAN);
  bsk_block_grid result = grid;
  result.rows = blocks_in(in.rows, grid.block), result.cols = blocks_in(in.cols, grid.block);
  tensor out = tensor_new(on->context, any_dense(&random, result, any_type(&random)));

  const bool is_dynamic = seed % 3 == 2;
  twin pattern = twin_new(on->context, layout, 2);
  if (is_dynamic) operand = twin_operand(&pattern, operand);
  buffer values = buffer_new(on->context, bsk_operand_bytes(operand), operand.alignment);
  assert_ok(bsk_copy(on->context, values.data, in.data, in.memory.bytes, NULL));
  bsk_plan *plan;
  assert_ok(bsk_block_norms_plan(
      on->context, BSK_SUMMARY(.in = operand, .out = out.operand, .block = grid.block), &plan));
  assert_ok(bsk_block_norms(plan,
                            BSK_SUMMARY_ARGS(.in = values.data, .out = out.data,
                                             .topology = is_dynamic ? pattern.topology.data : NULL),
                            NULL));
  check_norms(seed, &in, &out, grid.block);
  bsk_plan_destroy(plan);
  buffer_free(&values);
  twin_free(&pattern);
  tensor_free(&in);
  tensor_free(&out);
  bsk_layout_destroy(layout);
  return true;
}

static void random_means(void **state) { run_random_cases(*state, 45, run_means); }
static void random_norms(void **state) { run_random_cases(*state, 45, run_norms); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_means),
                                     cmocka_unit_test(random_norms)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
