#include "data.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { PERIOD = 262139 };

static uint64_t state = 0x2545f4914f6cdd1d;

// The state must not be 0, and neighbouring seeds should not start alike.
void seed_random(int64_t seed) { state = (2 * (uint64_t)seed + 1) * 0x9e3779b97f4a7c15; }

static uint64_t next_random(void) {
  state ^= state << 13;
  state ^= state >> 7;
  return state ^= state << 17;
}

int64_t random_below(int64_t bound) { return (int64_t)(next_random() % bound); }

double unit_roundoff(bsk_type type) {
  return type == BSK_BF16 ? 0x1p-8 : type == BSK_F16 ? 0x1p-11 : type == BSK_F32 ? 0x1p-24 : 0;
}

// The pool, as rounded to a type.
static const float *pool_of(bsk_type type) {
  static float pools[BSK_I64 + 1][PERIOD];
  static bool filled[BSK_I64 + 1];
  for (int i = 0; !filled[type] && i < PERIOD; i++) {
    const double radius = sqrt(-2 * log(((next_random() >> 11) + 1) * 0x1p-53));
    const double angle = (next_random() >> 11) * 0x1p-52 * acos(-1);
    const float value = (float)(radius * cos(angle) * (type >= BSK_I8 ? 32 : 1));
    union {
      float f32;
      double f64;
    } element;
    bsk_from_floats(type, &value, 1, &element);
    bsk_to_floats(type, &element, 1, &pools[type][i]);
  }
  filled[type] = true;
  return pools[type];
}

// Allocates the matrix and repeats `period` through it, doubling the copies on the device.
static bool tiled_matrix(bench *on, const void *period, size_t period_bytes, bench_matrix *matrix) {
  const size_t bytes = bsk_operand_bytes(matrix->operand);
  if (!bench_alloc(on, bytes, &matrix->data)) return false;
  size_t done = bytes < period_bytes ? bytes : period_bytes;
  BENCH_TRY(bsk_copy(on->context, matrix->data, period, done, NULL));
  for (; done < bytes; done *= 2)
    BENCH_TRY(bsk_copy(on->context, (char *)matrix->data + done, matrix->data,
                       bytes - done < done ? bytes - done : done, NULL));
  return true;
}

static bool clear_padding(bench *on, const bench_matrix *matrix) {
  bsk_plan *plan;
  BENCH_TRY(bsk_clear_padding_plan(on->context, matrix->operand, &plan));
  bench_own_plan(on, plan);
  BENCH_TRY(bsk_clear_padding(plan, matrix->data, NULL));
  return true;
}

static bool random_uncompressed(bench *on, bsk_operand operand, bench_matrix *matrix) {
  *matrix = (bench_matrix){.operand = operand, .phase = random_below(PERIOD), .source = operand};
  const float *pool = pool_of(operand.type);
  const size_t size = bsk_type_size(operand.type), before_wrap = PERIOD - matrix->phase;
  char *period = bench_host_array(on, PERIOD, size);
  BENCH_TRY(bsk_from_floats(operand.type, pool + matrix->phase, before_wrap, period));
  BENCH_TRY(bsk_from_floats(operand.type, pool, matrix->phase, period + before_wrap * size));
  return tiled_matrix(on, period, PERIOD * size, matrix) && clear_padding(on, matrix);
}

bool random_matrix(bench *on, bsk_operand operand, bench_matrix *matrix) {
  if (operand.format != BSK_FORMAT_2_4_V1) return random_uncompressed(on, operand, matrix);
  const bsk_operand source =
      bsk_batched(operand.layout ? bsk_sparse(operand.layout, operand.type)
                                 : bsk_dense(operand.rows, operand.cols, operand.type),
                  operand.batch, operand.heads);
  if (!random_uncompressed(on, source, matrix)) return false;
  const void *values = matrix->data;
  matrix->operand = operand;
  bsk_plan *plan;
  BENCH_TRY(bsk_compress_plan(on->context, BSK_COMPRESSION(.in = source, .out = operand), &plan));
  bench_own_plan(on, plan);
  if (!bench_alloc(on, bsk_operand_bytes(operand), &matrix->data)) return false;
  BENCH_TRY(bsk_compress(plan, BSK_TWO_FOUR_ARGS(.in = values, .out = matrix->data), NULL));
  return true;
}

bool poisoned_matrix(bench *on, bsk_operand operand, bench_matrix *matrix) {
  *matrix = (bench_matrix){.operand = operand};
  return tiled_matrix(on, memset(bench_host_array(on, PERIOD, 16), 0xff, PERIOD * 16), PERIOD * 16,
                      matrix);
}

int64_t element_offset(const bsk_operand *operand, int64_t which, int64_t row, int64_t col) {
  const bool transposed = operand->orientation == BSK_TRANSPOSED;
  const int64_t y = transposed ? col : row, x = transposed ? row : col;
  const int64_t batch = which / operand->heads % operand->batch, head = which % operand->heads;
  const int64_t matrix = batch * operand->batch_stride + head * operand->head_stride;
  if (!operand->layout) return matrix + y * operand->row_stride + x;

  const bsk_block_grid grid = bsk_layout_grid(operand->layout);
  const int64_t side = grid.block, pattern = batch % grid.batch * grid.heads + head % grid.heads;
  const int64_t block = bsk_layout_find(operand->layout, pattern, y / side, x / side);
  return block < 0 ? -1 : matrix + (block * side + y % side) * side + x % side;
}

static double source_element(const bench_matrix *matrix, int64_t which, int64_t row, int64_t col) {
  const int64_t offset = element_offset(&matrix->source, which, row, col);
  return offset < 0 ? 0 : pool_of(matrix->operand.type)[(matrix->phase + offset) % PERIOD];
}

double random_element(const bench_matrix *matrix, int64_t which, int64_t row, int64_t col) {
  const double value = source_element(matrix, which, row, col);
  if (matrix->operand.format != BSK_FORMAT_2_4_V1) return value;
  const int64_t length = matrix->operand.type == BSK_F32 ? 2 : 4, first = col / length * length;
  int winners = 0;
  for (int64_t other = first; other < first + length && other < matrix->operand.cols; other++) {
    const double margin = fabs(source_element(matrix, which, row, other)) - fabs(value);
    winners += margin > 0 || (margin == 0 && other < col);
  }
  return winners < length / 2 ? value : 0;
}

void random_row(const bench_matrix *matrix, int64_t which, int64_t row, float *values) {
  const float *pool = pool_of(matrix->operand.type);
  const int64_t first = matrix->phase + element_offset(&matrix->operand, which, row, 0);
  for (int64_t col = 0; col < matrix->operand.cols; col++)
    values[col] = pool[(first + col) % PERIOD];
}

bool read_element(bench *on, const bench_matrix *matrix, int64_t offset, double *value) {
  const bsk_type type = matrix->operand.type;
  const size_t size = bsk_type_size(type);
  double element;
  float converted;
  BENCH_TRY(bsk_copy(on->context, &element, (char *)matrix->data + offset * size, size, NULL));
  BENCH_TRY(bsk_to_floats(type, &element, 1, &converted));
  *value = converted;
  return true;
}

bool bench_save_pattern(bench *on, const char *name, const bsk_layout *layout) {
  if (!on->pattern_dir) return true;
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const size_t count =
      grid.batch * grid.heads * bsk_layout_block_rows(layout) * bsk_layout_block_cols(layout);
  uint8_t *mask = bench_host_array(on, count, 1);
  BENCH_TRY(bsk_layout_to_mask(layout, mask));
  char path[4096];
  snprintf(path, sizeof path, "%s/%s.mask", on->pattern_dir, name);
  FILE *file = fopen(path, "wb");
  const bool written = file && fwrite(mask, 1, count, file) == count;
  return (file && fclose(file) == 0 && written) || bench_fail("cannot write %s", path);
}
