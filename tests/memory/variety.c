#include "memory/variety.h"

#include <math.h>
#include <string.h>

trial trial_new(int seed) {
  static const int32_t blocks[] = {16, 16, 16, 16, 32, 32, 32, 64, 64, 128, 256};
  return (trial){seed, {seed}, seed % 3 != 0, blocks[seed % COUNT_OF(blocks)], {0}, 0};
}

void trial_free(trial *test) {
  while (test->layout_count) bsk_layout_destroy(test->layouts[--test->layout_count]);
}

bsk_layout *keep_layout(trial *test, bsk_layout *layout) {
  if (test->layout_count == COUNT_OF(test->layouts)) fail_test("too many layouts");
  return test->layouts[test->layout_count++] = layout;
}

bsk_type any_wide_float(trial *test) { return BSK_F16 + pick(test, 3); }
bsk_type any_type(trial *test) { return BSK_F16 + pick(test, BSK_I64); }

static int64_t any_extent(trial *test, int64_t most_blocks) {
  static const int64_t shortfalls[] = {0, 0, 8, 1, 13};
  if (pick(test, 60) == 0) return 0;
  return (1 + pick(test, most_blocks)) * test->block - PICK(test, shortfalls);
}

shape any_shape(trial *test) {
  const int64_t levels = test->block > 64 ? 1 : 2, blocks = test->block > 32 ? 2 : 4;
  shape seen = {.batch = 1 + pick(test, levels)};
  seen.heads = 1 + pick(test, levels);
  seen.rows = any_extent(test, test->block == 256 ? 1 : blocks);
  seen.cols = any_extent(test, test->block == 16 ? 9 : blocks);
  return seen;
}

static bsk_operand loosen(trial *test, bsk_operand operand) {
  if (!test->plain && pick(test, 2)) operand.alignment = bsk_type_size(operand.type);
  return operand;
}

bsk_operand any_dense(trial *test, shape seen, bsk_type type) {
  const bool transposed = !test->plain && pick(test, 2);
  bsk_operand operand = transposed ? bsk_transposed(bsk_dense(seen.cols, seen.rows, type))
                                   : bsk_dense(seen.rows, seen.cols, type);
  const int64_t multiple = test->plain || pick(test, 2) ? 16 : 1;
  operand.row_stride = (operand.cols + pick(test, 3) + multiple - 1) / multiple * multiple;
  return loosen(test, bsk_batched(operand, seen.batch, seen.heads));
}

bsk_operand any_sparse(trial *test, shape seen, int32_t block, bsk_type type) {
  const bool transposed = !test->plain && pick(test, 2);
  bsk_block_grid grid =
      transposed ? bsk_grid(seen.cols, seen.rows, block) : bsk_grid(seen.rows, seen.cols, block);
  if (pick(test, 2)) grid.batch = seen.batch;
  if (pick(test, 2)) grid.heads = seen.heads;
  const bsk_layout *layout = keep_layout(test, layout_by_chance(grid, &test->random, 65));
  const bsk_operand operand = bsk_batched(bsk_sparse(layout, type), seen.batch, seen.heads);
  return loosen(test, transposed ? bsk_transposed(operand) : operand);
}

bsk_operand any_operand(trial *test, shape seen, bsk_type type) {
  return pick(test, 4) ? any_sparse(test, seen, test->block, type) : any_dense(test, seen, type);
}

bsk_operand stored_like(trial *test, bsk_operand model, bsk_type type) {
  const bool transposed = model.orientation == BSK_TRANSPOSED;
  if (!model.layout)
    return any_dense(test,
                     (shape){model.batch, model.heads, transposed ? model.cols : model.rows,
                             transposed ? model.rows : model.cols},
                     type);
  model.type = type;
  model.alignment = 16;
  return loosen(test, model);
}

tensor random_tensor(bsk_context *context, trial *test, bsk_operand operand) {
  const bool floats = operand.type < BSK_I8;
  tensor matrix = tensor_new(context, operand);
  for (int64_t i = 0; i < matrix.count; i++)
    matrix.values[i] = floats ? (double)(pick(test, 1 << 26) - (1 << 25)) * 0x1p-23
                              : (double)(pick(test, 100) - (operand.type == BSK_U8 ? 0 : 50));
  tensor_upload(&matrix, floats ? NAN : 99);
  return matrix;
}

shape place_in(const tensor *matrix, int64_t index) {
  const int64_t row = index / matrix->cols, which = row / matrix->rows;
  return (shape){which / matrix->heads, which % matrix->heads, row % matrix->rows,
                 index % matrix->cols};
}

void expect_values(const trial *test, tensor *out, const double *expected, const double *slack) {
  const bsk_type type = out->operand.type;
  tensor_download(out);
  for (int64_t i = 0; i < out->count; i++) {
    if (out->offsets[i] < 0) continue;
    const double tolerance =
        slack && type < BSK_I8 ? slack[i] + rounding_error(type, expected[i]) : 0;
    if (agrees(out->values[i], expected[i], tolerance)) continue;
    const shape at = place_in(out, i);
    fail_test("seed %d, %s: element (%ld, %ld, %ld, %ld) is %.9g, not %.9g", test->seed,
              bsk_type_name(type), at.batch, at.heads, at.rows, at.cols, out->values[i],
              expected[i]);
  }
}

static const char *seen_variants[8];

void note_variant(const bsk_plan *plan) {
  size_t i = 0;
  while (seen_variants[i] && strcmp(seen_variants[i], bsk_plan_variant(plan)) != 0) i++;
  seen_variants[i] = bsk_plan_variant(plan);
}

void expect_variants(const target *on, const char *const *names, size_t count) {
  for (size_t i = 0; on_gpu(on) && i < count; i++) {
    const char **seen = seen_variants;
    while (*seen && strcmp(*seen, names[i]) != 0) seen++;
    if (!*seen) fail_test("no case ran on %s", names[i]);
  }
  memset(seen_variants, 0, sizeof seen_variants);
}
