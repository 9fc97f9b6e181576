// Moves, the layouts that they produce, and clearing the padding.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "memory/variety.h"

static shape shape_of(const tensor *matrix) {
  return (shape){matrix->batch, matrix->heads, matrix->rows, matrix->cols};
}

static bool shrinks(bsk_mapping mapping) {
  return mapping == BSK_MAP_SUM_REPEATS || mapping == BSK_MAP_SUM_INTERLEAVED ||
         mapping == BSK_MAP_MERGE;
}

// The place in the operand before a repeat or a split, for a place in the one after it.
static shape origin(bsk_mapping mapping, shape before, shape after, shape at) {
  if (mapping == BSK_MAP_SPLIT || mapping == BSK_MAP_MERGE) {
    const int64_t parts = after.heads / before.heads;
    return (shape){at.batch, at.heads / parts, at.rows, at.heads % parts * after.cols + at.cols};
  }
  if (mapping == BSK_MAP_INTERLEAVE || mapping == BSK_MAP_SUM_INTERLEAVED)
    return (shape){at.batch * before.batch / after.batch, at.heads * before.heads / after.heads,
                   at.rows * before.rows / after.rows, at.cols * before.cols / after.cols};
  return (shape){at.batch % before.batch, at.heads % before.heads, at.rows % before.rows,
                 at.cols % before.cols};
}

typedef struct pairing {
  int64_t in, out;
} pairing;

// The i-th pair of elements that the mapping connects.
static pairing pairing_at(bsk_mapping mapping, const tensor *in, const tensor *out, int64_t i) {
  const tensor *before = shrinks(mapping) ? out : in, *after = shrinks(mapping) ? in : out;
  const int64_t other =
      index_of(before, origin(mapping, shape_of(before), shape_of(after), place_in(after, i)));
  return shrinks(mapping) ? (pairing){i, other} : (pairing){other, i};
}

static void move(const target *on, bsk_mapping mapping, const tensor *in, tensor *out,
                 double fill) {
  bsk_plan *plan;
  assert_ok(bsk_move_plan(
      on->context, BSK_MOVE(.in = in->operand, .out = out->operand, .mapping = mapping), &plan));
  note_variant(plan);
  assert_ok(bsk_move(plan, BSK_MOVE_ARGS(.in = in->data, .out = out->data, .fill = fill), NULL));
  assert_ok(bsk_wait(on->context, NULL));
  bsk_plan_destroy(plan);
}

static void check_move(const target *on, trial *test, const bsk_move_params *params, double fill) {
  const bsk_mapping mapping = params->mapping;
  const bool sums = shrinks(mapping) && mapping != BSK_MAP_MERGE;
  tensor in = random_tensor(on->context, test, params->in),
         out = tensor_new(on->context, params->out);
  double *expected = zeroed(out.count, sizeof(double)), *slack = zeroed(out.count, sizeof(double));
  for (int64_t i = 0; i < (shrinks(mapping) ? in.count : out.count); i++) {
    const pairing pair = pairing_at(mapping, &in, &out, i);
    expected[pair.out] += in.offsets[pair.in] >= 0 ? in.values[pair.in] : sums ? 0 : fill;
    slack[pair.out] += 0x1p-21 * fabs(in.values[pair.in]);
  }
  for (int64_t i = 0; !sums && i < out.count; i++) {
    uint64_t rounded;
    encode_element(out.operand.type, expected[i], &rounded);
    expected[i] = decode_element(out.operand.type, &rounded);
  }
  move(on, mapping, &in, &out, sums ? 0 : fill);
  expect_values(test, &out, expected, sums ? slack : NULL);
  free(expected);
  free(slack);
  tensor_free(&in);
  tensor_free(&out);
}

// Extents for both operands of a mapping.
static void any_shapes(trial *test, bsk_mapping mapping, shape *in, shape *out) {
  shape before = any_shape(test), after = before;
  if (mapping == BSK_MAP_DIRECT) {
    if (pick(test, 4) == 0) before.batch = 1;
  } else if (mapping >= BSK_MAP_SPLIT) {
    const int64_t parts = 2 + pick(test, 2);
    after.heads *= parts;
    after.cols = (after.cols + 1) / 2;
    before.cols = after.cols * parts;
  } else {
    int64_t *extents[] = {&after.batch, &after.heads, &after.rows, &after.cols};
    *PICK(test, extents) *= 2;
    if (test->block < 64) *PICK(test, extents) *= 1 + pick(test, 3);
  }
  *in = shrinks(mapping) ? after : before;
  *out = shrinks(mapping) ? before : after;
}

static void random_problems(void **state) {
  static const bsk_type floats[] = {BSK_F16, BSK_BF16,    BSK_F32,    BSK_F32,
                                    BSK_F64, BSK_F8_E4M3, BSK_F8_E5M2};
  for (int seed = 0; seed < random_case_count(220); seed++) {
    trial test = trial_new(seed);
    bsk_move_params params =
        *BSK_MOVE(.mapping = pick(&test, 2) ? BSK_MAP_DIRECT : 1 + pick(&test, 6));
    const bool sums = shrinks(params.mapping) && params.mapping != BSK_MAP_MERGE;
    const bool converts = sums || pick(&test, 3) == 0;
    const bsk_type type = converts ? PICK(&test, floats) : any_type(&test);
    shape in, out;
    any_shapes(&test, params.mapping, &in, &out);
    params.in = any_operand(&test, in, type);
    if (pick(&test, 2)) test.block = 16 << pick(&test, 4);
    params.out = any_operand(&test, out, converts ? PICK(&test, floats) : type);
    check_move(*state, &test, &params, seed % 2 * 3);
    trial_free(&test);
  }
  EXPECT_VARIANTS(*state, "sm80-copy", "sm80-convert", "generic");
}

// With an odd stride, the rows start at every place in their 16 bytes.
static void odd_strides(void **state) {
  static const bsk_type types[] = {BSK_U8, BSK_BF16, BSK_F32, BSK_F64};
  for (int seed = 0; seed < 32; seed++) {
    trial test = trial_new(seed);
    const bsk_type type = types[seed % 4];
    const int64_t rows = 33 + 2 * pick(&test, 60), cols = 129 + 2 * pick(&test, 70);
    bsk_operand in = bsk_dense(rows, cols, type);
    bsk_operand out = seed & 4 ? bsk_transposed(bsk_dense(cols, rows, type)) : in;
    if (seed & 8) out.row_stride += 6;
    if (seed & 16) (seed & 8 ? &in : &out)->row_stride = 512;
    check_move(*state, &test, BSK_MOVE(.in = in, .out = out), 0);
  }
  for (int64_t cols = 1; cols < 5000; cols = 4 * cols + 1) {
    trial test = trial_new((int)cols);
    const bsk_operand lines = bsk_dense(5, cols, BSK_BF16);
    check_move(*state, &test,
               BSK_MOVE(.in = bsk_batched(lines, 1, 3), .out = bsk_batched(lines, 2, 3)), 0);
  }
  EXPECT_VARIANTS(*state, "sm80-copy");
}

static void moved_layouts_are_the_smallest_that_lose_nothing(void **state) {
  const target *on = *state;
  for (int seed = 0; seed < 70; seed++) {
    trial test = trial_new(seed);
    test.block = 16 << seed % 2;
    const bsk_mapping mapping = seed % 7;
    shape from, to;
    any_shapes(&test, mapping, &from, &to);
    const bsk_block_grid grid =
        bsk_grid_batched(bsk_grid(from.rows, from.cols, test.block), from.batch, from.heads);
    const bsk_layout *layout = keep_layout(&test, layout_by_chance(grid, &test.random, 15));
    const int32_t block = 16 << pick(&test, 3);
    bsk_layout *moved;
    assert_ok(bsk_layout_moved(
        layout, mapping, bsk_grid_batched(bsk_grid(to.rows, to.cols, block), to.batch, to.heads),
        &moved));
    tensor in = tensor_new(on->context, bsk_sparse(layout, BSK_U8));
    tensor out = tensor_new(on->context, bsk_sparse(keep_layout(&test, moved), BSK_U8));
    bool *needed = zeroed(bsk_layout_blocks(moved), sizeof *needed);
    for (int64_t i = 0; i < (shrinks(mapping) ? in.count : out.count); i++) {
      const pairing pair = pairing_at(mapping, &in, &out, i);
      if (in.offsets[pair.in] < 0) continue;
      if (out.offsets[pair.out] < 0) fail_test("seed %d loses an element", seed);
      needed[out.offsets[pair.out] / (block * block)] = true;
    }
    if (memchr(needed, false, bsk_layout_blocks(moved)))
      fail_test("seed %d has a spare block", seed);
    free(needed);
    tensor_free(&in);
    tensor_free(&out);
    trial_free(&test);
  }
}

// Every bit pattern, NaNs among them, with zero padding.
static uint8_t *fill_with_bits(const target *on, trial *test, tensor *matrix) {
  const size_t size = bsk_type_size(matrix->operand.type);
  uint8_t *image = zeroed(matrix->memory.bytes, 1);
  for (int64_t i = 0; i < matrix->count; i++)
    for (size_t byte = 0; matrix->offsets[i] >= 0 && byte < size; byte++)
      image[matrix->offsets[i] * size + byte] = pick(test, 256);
  assert_ok(bsk_copy(on->context, matrix->data, image, matrix->memory.bytes, NULL));
  return image;
}

static void check_round_trip(const target *on, const tensor *start, const uint8_t *image,
                             bsk_mapping there, bsk_operand middle, bsk_mapping back) {
  tensor half_way = tensor_new(on->context, middle), end = tensor_new(on->context, start->operand);
  move(on, there, start, &half_way, 1);
  move(on, back, &half_way, &end, 1);
  uint8_t *result = zeroed(end.memory.bytes, 1);
  assert_ok(bsk_copy(on->context, result, end.data, end.memory.bytes, NULL));
  assert_memory_equal(result, image, end.memory.bytes);
  free(result);
  tensor_free(&half_way);
  tensor_free(&end);
}

static void round_trips_keep_every_bit(void **state) {
  static const bsk_type types[] = {BSK_F8_E5M2, BSK_F16, BSK_F32, BSK_F64};
  const target *on = *state;
  for (int seed = 0; seed < 20; seed++) {
    trial test = trial_new(seed);
    const int32_t block = 16 << seed % 5;
    const bsk_type type = types[seed % 4];
    const int64_t rows = 2 * block - seed % 3, width = seed % 2 ? block : block / 2 + 3;
    const bsk_layout *layout =
        keep_layout(&test, layout_by_chance(bsk_grid(rows, 2 * width, block), &test.random, 70));
    bsk_layout *mirrored, *split;
    assert_ok(bsk_layout_transpose(layout, &mirrored));
    assert_ok(bsk_layout_moved(layout, BSK_MAP_SPLIT,
                               bsk_grid_batched(bsk_grid(rows, width, 32), 1, 2), &split));
    tensor start = tensor_new(on->context, bsk_sparse(layout, type));
    uint8_t *image = fill_with_bits(on, &test, &start);
    check_round_trip(on, &start, image, BSK_MAP_DIRECT,
                     bsk_transposed(bsk_sparse(keep_layout(&test, mirrored), type)),
                     BSK_MAP_DIRECT);
    check_round_trip(on, &start, image, BSK_MAP_DIRECT, bsk_dense(rows, 2 * width, type),
                     BSK_MAP_DIRECT);
    check_round_trip(on, &start, image, BSK_MAP_SPLIT, bsk_sparse(keep_layout(&test, split), type),
                     BSK_MAP_MERGE);
    free(image);
    tensor_free(&start);
    trial_free(&test);
  }
}

static double dot(const tensor *a, const tensor *b) {
  double sum = 0;
  for (int64_t i = 0; i < a->count; i++) sum += a->values[i] * b->values[i];
  return sum;
}

// A move is linear, so its finite difference along any x is its value there.
static void sums_are_the_gradients_of_repeats(void **state) {
  const target *on = *state;
  for (int seed = 0; seed < 8; seed++) {
    trial test = trial_new(seed);
    const bsk_mapping forward = seed % 2 ? BSK_MAP_REPEAT : BSK_MAP_INTERLEAVE;
    shape small, large;
    any_shapes(&test, forward, &small, &large);
    tensor x = tensor_new(on->context, any_operand(&test, small, BSK_F32)),
           dx = tensor_new(on->context, x.operand);
    tensor y = tensor_new(on->context, any_operand(&test, large, BSK_F32)),
           dy = tensor_new(on->context, y.operand);
    tensor_fill_integers(&x, &test.random, -9, 9);
    tensor_fill_integers(&dy, &test.random, -9, 9);
    move(on, forward, &x, &y, 0);
    move(on, seed % 2 ? BSK_MAP_SUM_REPEATS : BSK_MAP_SUM_INTERLEAVED, &dy, &dx, 0);
    tensor_download(&y);
    tensor_download(&dx);
    assert_true(dot(&y, &dy) == dot(&x, &dx));
    tensor *all[] = {&x, &dx, &y, &dy};
    for (size_t i = 0; i < COUNT_OF(all); i++) tensor_free(all[i]);
    trial_free(&test);
  }
}

static void padding_is_cleared(void **state) {
  const target *on = *state;
  for (int seed = 0; seed < 33; seed++) {
    trial test = trial_new(seed);
    const shape seen = any_shape(&test);
    tensor values = random_tensor(on->context, &test, any_operand(&test, seen, any_type(&test)));
    double *before =
        memcpy(zeroed(values.count, sizeof(double)), values.values, values.count * sizeof(double));
    bsk_plan *plan;
    assert_ok(bsk_clear_padding_plan(on->context, values.operand, &plan));
    assert_ok(bsk_clear_padding(plan, values.data, NULL));
    expect_values(&test, &values, before, NULL);
    bsk_plan_destroy(plan);
    free(before);
    tensor_free(&values);
    trial_free(&test);
  }
}

static void a_shorter_conversion_saturates_fp8(void **state) {
  const target *on = *state;
  const double values[] = {1e9, -500, NAN, -0.0, 17, 19}, expected[] = {448, -448, NAN, 0, 16, 20};
  tensor in = tensor_new(on->context, bsk_dense(2, 3, BSK_F32));
  tensor out = tensor_new(on->context, bsk_dense(2, 3, BSK_F8_E4M3));
  memcpy(in.values, values, sizeof values);
  tensor_upload(&in, 0);
  bsk_plan *plan;
  assert_ok(bsk_move_plan(
      on->context,
      BSK_MOVE(.in = bsk_dense(999, 3, BSK_F32), .out = bsk_dense(999, 3, BSK_F8_E4M3)), &plan));
  assert_ok(bsk_move(plan, BSK_MOVE_ARGS(.in = in.data, .out = out.data, .rows = &in.rows), NULL));
  expect_values(&(trial){0}, &out, expected, NULL);
  assert_true(signbit(out.values[3]));
  bsk_plan_destroy(plan);
  tensor_free(&in);
  tensor_free(&out);
}

static void bad_input_is_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = layout_from_picture(bsk_grid(256, 256, 128), "x./xx"), *moved = NULL;
  const bsk_operand sparse = bsk_sparse(layout, BSK_F32), half = bsk_dense(256, 128, BSK_F32);
  bsk_plan *plan = NULL;
#define REFUSED(status, words, ...)                                                                \
  assert_refused(bsk_move_plan(context, BSK_MOVE(__VA_ARGS__), &plan), status, words)
  REFUSED(BSK_ERROR_INVALID, "cols: in has 128 and out has 256", .in = half, .out = sparse);
  REFUSED(BSK_ERROR_INVALID, "a multiple of the first", .in = sparse, .out = half,
          .mapping = BSK_MAP_REPEAT);
  REFUSED(BSK_ERROR_INVALID, "number of parts", .in = sparse, .out = bsk_batched(half, 1, 3),
          .mapping = BSK_MAP_SPLIT);
  REFUSED(BSK_ERROR_INVALID, "mapping is 7", .in = half, .out = half, .mapping = 7);
  REFUSED(BSK_ERROR_UNSUPPORTED, "only floats", .in = sparse, .out = bsk_sparse(layout, BSK_I32));
  REFUSED(BSK_ERROR_INVALID, "2^56", .in = half, .out = bsk_batched(half, INT64_C(1) << 50, 1));
  assert_refused(bsk_layout_moved(layout, BSK_MAP_DIRECT, bsk_grid(256, 128, 16), &moved),
                 BSK_ERROR_INVALID, "cols: in has 256");
  assert_refused(bsk_layout_moved(layout, BSK_MAP_DIRECT, bsk_grid(256, 256, 12), &moved),
                 BSK_ERROR_INVALID, "block is 12");
  assert_refused(bsk_clear_padding_plan(context, sparse, NULL), BSK_ERROR_INVALID, "plan is NULL");
  assert_true(!plan && !moved);

  assert_ok(bsk_move_plan(
      context, BSK_MOVE(.in = sparse, .out = half, .mapping = BSK_MAP_SUM_REPEATS), &plan));
  buffer memory = buffer_new(context, bsk_operand_bytes(sparse), 16);
#define RUN_REFUSED(words, ...)                                                                    \
  assert_refused(bsk_move(plan, BSK_MOVE_ARGS(__VA_ARGS__), NULL), BSK_ERROR_INVALID, words)
  RUN_REFUSED("fill is 1", .fill = 1);
  RUN_REFUSED("the mapping changes", .cols = &half.cols);
  RUN_REFUSED("out is NULL", .in = memory.data);
  RUN_REFUSED("out overlaps in", .in = memory.data, .out = memory.data);
  assert_refused(bsk_clear_padding(plan, memory.data, NULL), BSK_ERROR_INVALID, "for bsk_move");
  buffer_free(&memory);
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_problems),
      cmocka_unit_test(odd_strides),
      cmocka_unit_test(moved_layouts_are_the_smallest_that_lose_nothing),
      cmocka_unit_test(round_trips_keep_every_bit),
      cmocka_unit_test(sums_are_the_gradients_of_repeats),
      cmocka_unit_test(padding_is_cleared),
      cmocka_unit_test(a_shorter_conversion_saturates_fp8),
      cmocka_unit_test(bad_input_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
