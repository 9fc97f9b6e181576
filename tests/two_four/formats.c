// Pruning, checking, compressing and decompressing.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/bricks.h"

static const bsk_type types[] = {BSK_F16, BSK_BF16, BSK_F32, BSK_F8_E4M3, BSK_F8_E5M2, BSK_I8};

static void prune(const tensor *in, tensor *out, bsk_pruning pruning) {
  bsk_plan *plan;
  assert_ok(bsk_prune_plan(in->memory.context,
                           BSK_PRUNE(.in = in->operand, .out = out->operand, .pruning = pruning),
                           &plan));
  assert_ok(bsk_prune(plan, BSK_TWO_FOUR_ARGS(.in = in->data, .out = out->data), NULL));
  tensor_download(out);
  bsk_plan_destroy(plan);
}

// The caller frees the bytes.
static uint8_t *bytes_of(const tensor *matrix) {
  uint8_t *bytes = zeroed(matrix->memory.bytes, 1);
  assert_ok(bsk_copy(matrix->memory.context, bytes, matrix->data, matrix->memory.bytes, NULL));
  return bytes;
}

static uint8_t *compress(const tensor *in, const tensor *out) {
  bsk_plan *plan;
  assert_ok(bsk_compress_plan(in->memory.context,
                              BSK_COMPRESSION(.in = in->operand, .out = out->operand), &plan));
  assert_ok(bsk_compress(plan, BSK_TWO_FOUR_ARGS(.in = in->data, .out = out->data), NULL));
  uint8_t *bytes = bytes_of(out);
  bsk_plan_destroy(plan);
  return bytes;
}

static void decompress(const tensor *in, tensor *out) {
  bsk_plan *plan;
  assert_ok(bsk_decompress_plan(in->memory.context,
                                BSK_COMPRESSION(.in = in->operand, .out = out->operand), &plan));
  assert_ok(bsk_decompress(plan, BSK_TWO_FOUR_ARGS(.in = in->data, .out = out->data), NULL));
  tensor_download(out);
  bsk_plan_destroy(plan);
}

static int64_t first_offender(bsk_context *context, bsk_operand in, const void *data) {
  bsk_plan *plan;
  int64_t offender = 12345;
  buffer result = buffer_new(context, sizeof offender, sizeof offender);
  assert_ok(bsk_copy(context, result.data, &offender, sizeof offender, NULL));
  assert_ok(bsk_prune_check_plan(context, BSK_PRUNE_CHECK(.in = in), &plan));
  assert_ok(bsk_prune_check(plan, BSK_PRUNE_CHECK_ARGS(.in = data, .offender = result.data), NULL));
  assert_ok(bsk_copy(context, &offender, result.data, sizeof offender, NULL));
  buffer_free(&result);
  bsk_plan_destroy(plan);
  return offender;
}

static void set_values(tensor *matrix, const double *values) {
  memcpy(matrix->values, values, matrix->count * sizeof *values);
  tensor_upload(matrix, 0);
}

// These bytes are in users' files. They never change.
static void version_1_is_pinned(void **state) {
  const struct {
    bsk_type type;
    size_t bytes, value_at, code_at;
    uint8_t values[4], code;
  } pins[] = {
      {BSK_F16, 4608, 2708, 4378, {0x00, 0x3c, 0x00, 0xc0}, 0xd4},
      {BSK_I8, 5120, 1682, 2332, {0x01, 0xfe, 0x00, 0x00}, 0xd4},
      {BSK_F32, 4608, 2708, 4378, {0x00, 0x00, 0x00, 0xc0}, 0xe4},
  };
  for (size_t p = 0; p < COUNT_OF(pins); p++) {
    // Row 41 is zero but for its group 9, which is (0, 1, 0, -2), or in f32 (0, -2).
    const int length = group_length(pins[p].type);
    tensor in = tensor_new(((target *)*state)->context, bsk_dense(42, 10 * length, pins[p].type));
    tensor out = tensor_new(in.memory.context, compressed(in.operand));
    in.values[in.count - 1] = -2;
    if (length == 4) in.values[in.count - 3] = 1;
    tensor_upload(&in, 0);

    uint8_t expected[5120] = {0};
    const size_t brick = pins[p].type == BSK_I8 ? 2560 : 4608;
    for (size_t end = brick; end <= pins[p].bytes; end += brick)
      memset(expected + end - 512, 0x44, 512);
    memcpy(expected + pins[p].value_at, pins[p].values, 4);
    expected[pins[p].code_at] = pins[p].code;
    uint8_t *bytes = compress(&in, &out);
    assert_int_equal(out.memory.bytes, pins[p].bytes);
    assert_memory_equal(bytes, expected, pins[p].bytes);
    free(bytes);
    tensor_free(&in);
    tensor_free(&out);
  }
  assert_int_equal(bsk_operand_bytes(compressed(bsk_dense(4096, 1024, BSK_BF16))),
                   4096 * 1024 * 2 / 16 * 9);
}

static void minus_zero_is_zero(void **state) {
  tensor in = tensor_new(((target *)*state)->context, bsk_dense(2, 8, BSK_F16));
  tensor packed = tensor_new(in.memory.context, compressed(in.operand));
  tensor back = tensor_new(in.memory.context, in.operand);
  set_values(&in, (double[]){-0.0, -0.0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 5, -0.0, NAN, -0.0, 1});
  assert_int_equal(first_offender(in.memory.context, in.operand, in.data), -1);
  free(compress(&in, &packed));
  decompress(&packed, &back);
  for (int i = 0; i < 16; i++) assert_true(agrees(back.values[i], in.values[i], 0));
  set_values(&in, (double[]){-0.0, -0.0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 5, 1, 1, 1, 0});
  assert_int_equal(first_offender(in.memory.context, in.operand, in.data), 12);
  tensor_free(&in);
  tensor_free(&packed);
  tensor_free(&back);
}

// Extents and batch of a random case, and the layouts that its operands have made.
typedef struct drawn {
  bsk_context *context;
  rng random;
  bsk_type type;
  int64_t batch, heads, rows, cols;
  bsk_layout *layouts[3];
  int layout_count;
} drawn;

static bsk_operand draw_operand(drawn *draw, bool transposed) {
  const int64_t rows = transposed ? draw->cols : draw->rows;
  const int64_t cols = transposed ? draw->rows : draw->cols;
  bsk_operand operand = bsk_dense(rows, cols, draw->type);
  operand.row_stride = one_in(&draw->random, 2) ? (cols + 7) / 8 * 8 : cols + 1;
  if (one_in(&draw->random, 2)) {
    bsk_block_grid grid = bsk_grid(rows, cols, 64 << rng_below(&draw->random, 3));
    grid.batch = one_in(&draw->random, 2) ? draw->batch : 1;
    grid.heads = one_in(&draw->random, 2) ? draw->heads : 1;
    bsk_layout *layout = layout_by_chance(grid, &draw->random, 70);
    operand = bsk_sparse(draw->layouts[draw->layout_count++] = layout, draw->type);
  }
  if (one_in(&draw->random, 4)) operand.alignment = bsk_type_size(draw->type);
  operand = bsk_batched(operand, draw->batch, draw->heads);
  return transposed ? bsk_transposed(operand) : operand;
}

static tensor draw_tensor(drawn *draw) {
  return tensor_new(draw->context, draw_operand(draw, one_in(&draw->random, 3)));
}

// Small integers make ties and zeros. The padding must be ignored.
static tensor draw_input(drawn *draw) {
  tensor in = draw_tensor(draw);
  const bool ties = one_in(&draw->random, 2);
  for (int64_t i = 0; i < in.count; i++)
    in.values[i] = ties                   ? (double)rng_below(&draw->random, 7) - 3
                   : draw->type == BSK_I8 ? (double)rng_below(&draw->random, 256) - 128
                                          : rng_normal(&draw->random);
  tensor_upload(&in, 9);
  return in;
}

static void for_random_cases(void **state, void (*body)(drawn *draw)) {
  for (int seed = 0; seed < random_case_count(48); seed++) {
    drawn draw = {.context = ((target *)*state)->context,
                  .random = {(seed + 1) * 0x9e3779b97f4a7c15},
                  .type = types[seed % COUNT_OF(types)]};
    draw.batch = 1 + one_in(&draw.random, 3);
    draw.heads = one_in(&draw.random, 4) ? 3 : 1;
    draw.rows = draw_extent(&draw.random, 200);
    draw.cols = draw_extent(&draw.random, 300);
    body(&draw);
    while (draw.layout_count) bsk_layout_destroy(draw.layouts[--draw.layout_count]);
  }
}

static void assert_stored_values(const tensor *out, const double *expected) {
  for (int64_t i = 0; i < out->count; i++)
    if (out->offsets[i] >= 0 && out->values[i] != expected[i])
      fail_test("%s, %d x %d: element %d is %g, not %g", bsk_type_name(out->operand.type),
                (int)out->rows, (int)out->cols, (int)i, out->values[i], expected[i]);
}

static void round_trip(drawn *draw) {
  tensor in = draw_input(draw), back = draw_tensor(draw);
  tensor packed = tensor_new(draw->context, compressed(draw_operand(draw, false)));
  tensor oracle = tensor_new(draw->context, packed.operand);
  set_values(&oracle, in.values);
  uint8_t *bytes = compress(&in, &packed), *expected = bytes_of(&oracle);
  assert_memory_equal(bytes, expected, packed.memory.bytes);
  decompress(&packed, &back);
  assert_stored_values(&back, oracle.values);
  free(bytes);
  free(expected);
  tensor *all[] = {&in, &back, &packed, &oracle};
  for (size_t i = 0; i < COUNT_OF(all); i++) tensor_free(all[i]);
}

static void compression_matches_the_documentation(void **state) {
  for_random_cases(state, round_trip);
}

// The first group with too many elements, found the plain way.
static int64_t expected_offender(const tensor *in) {
  const int length = group_length(in->operand.type);
  for (int64_t row = 0; row < in->count; row += in->cols)
    for (int64_t col = 0; col < in->cols; col += length) {
      int count = 0;
      for (int i = 0; i < length && col + i < in->cols; i++)
        count += in->values[row + col + i] != 0;
      if (2 * count > length) return row + col;
    }
  return -1;
}

static void prune_strips_and_check(drawn *draw) {
  tensor in = draw_input(draw), out = draw_tensor(draw);
  tensor oracle =
      tensor_new(draw->context, bsk_batched(compressed(bsk_dense(in.rows, in.cols, draw->type)),
                                            in.batch, in.heads));
  set_values(&oracle, in.values);
  assert_int_equal(first_offender(draw->context, in.operand, in.data), expected_offender(&in));
  prune(&in, &out, BSK_PRUNING_STRIP);
  assert_stored_values(&out, oracle.values);
  prune(&in, &in, BSK_PRUNING_STRIP);
  assert_stored_values(&in, oracle.values);
  assert_int_equal(first_offender(draw->context, in.operand, in.data), -1);

  for (int i = 0; i < 6 && in.count; i++) in.values[rng_below(&draw->random, in.count)] = 1;
  tensor_upload(&in, 9);
  assert_int_equal(first_offender(draw->context, in.operand, in.data), expected_offender(&in));
  tensor_free(&in);
  tensor_free(&out);
  tensor_free(&oracle);
}

static void strips_keep_the_largest(void **state) {
  for_random_cases(state, prune_strips_and_check);
}

// The largest sum over the rows from `row` on, given how many each column has lent so far.
static double best_sum(double tile[4][4], int side, int row, const int *used) {
  if (row == side) return 0;
  double best = -INFINITY;
  for (int mask = 0; mask < 1 << side; mask++) {
    int next[4] = {0};
    double sum = 0;
    bool fits = __builtin_popcount(mask) == side / 2;
    for (int x = 0; x < side; x++) {
      next[x] = used[x] + (mask >> x & 1);
      sum += mask >> x & 1 ? tile[row][x] : 0;
      fits &= next[x] <= side / 2;
    }
    if (fits) best = fmax(best, sum + best_sum(tile, side, row + 1, next));
  }
  return best;
}

static void check_tile(const tensor *pruned, const double *before, int64_t corner) {
  const int side = group_length(pruned->operand.type);
  double tile[4][4] = {{0}}, sum = 0;
  for (int y = 0; y < side && corner / pruned->cols % pruned->rows + y < pruned->rows; y++)
    for (int x = 0; x < side && corner % pruned->cols + x < pruned->cols; x++) {
      const int64_t at = corner + y * pruned->cols + x;
      assert_true(pruned->values[at] == 0 || pruned->values[at] == before[at]);
      tile[y][x] = fabs(before[at]);
      sum += fabs(pruned->values[at]);
    }
  assert_true(agrees(sum, best_sum(tile, side, 0, (int[4]){0}), 1e-12));
}

static void prune_tiles(drawn *draw) {
  tensor in = draw_input(draw);
  const int side = group_length(draw->type);
  double *before = memcpy(zeroed(in.count, sizeof *before), in.values, in.count * sizeof *before);
  prune(&in, &in, BSK_PRUNING_TILE);
  for (int64_t i = 0; i < in.count; i++)
    if (i / in.cols % in.rows % side == 0 && i % in.cols % side == 0) check_tile(&in, before, i);
  assert_int_equal(expected_offender(&in), -1);
  assert_int_equal(first_offender(draw->context, bsk_transposed(in.operand), in.data), -1);
  free(before);
  tensor_free(&in);
}

static void tiles_keep_the_largest_sum_both_ways(void **state) {
  for_random_cases(state, prune_tiles);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(version_1_is_pinned),
      cmocka_unit_test(minus_zero_is_zero),
      cmocka_unit_test(compression_matches_the_documentation),
      cmocka_unit_test(strips_keep_the_largest),
      cmocka_unit_test(tiles_keep_the_largest_sum_both_ways),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
