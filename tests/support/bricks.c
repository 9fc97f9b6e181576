#include "support/bricks.h"

#include <math.h>
#include <string.h>

static bool is_larger(double a, double b) { return isnan(a) ? !isnan(b) : fabs(a) > fabs(b); }

bool is_kept(const double *group, int length, int i) {
  int winners = 0;
  for (int j = 0; j < length; j++)
    winners += j < i ? !is_larger(group[i], group[j]) : is_larger(group[j], group[i]);
  return winners < length / 2;
}

// A brick, and where it lies in the matrix as that is stored.
typedef struct brick {
  tensor *matrix;
  int64_t batch, head, row, col;
  uint8_t *bytes; // NULL in an absent block
} brick;

// An index into the tensor's values, or -1 in the padding.
static int64_t index_of(const brick *at, int r, int c) {
  const bsk_operand *operand = &at->matrix->operand;
  const int64_t row = at->row + r, col = at->col + c;
  if (row >= operand->rows || col >= operand->cols) return -1;
  const bool transposed = operand->orientation == BSK_TRANSPOSED;
  return tensor_index(at->matrix, at->batch, at->head, transposed ? col : row,
                      transposed ? row : col);
}

static void put_code(uint8_t *words, size_t size, int r, int g, unsigned code) {
  const int base = 32 * (r / 16) + 4 * (r % 8), lower = r / 8 % 2;
  const int word = size == 1 ? base + 2 * (g / 8) + lower : base + g / 4;
  const int nibble = size == 1 ? g % 8 : 4 * lower + g % 4;
  words[4 * word + nibble / 2] |= code << 4 * (nibble % 2);
}

static void encode_group(const brick *at, int r, int g, size_t value_bytes) {
  tensor *matrix = at->matrix;
  const bsk_type type = matrix->operand.type;
  const size_t size = bsk_type_size(type);
  const int length = group_length(type);
  uint32_t elements[4] = {0};
  double group[4] = {0};
  for (int i = 0; i < length && at->bytes; i++) {
    const int64_t index = index_of(at, r, g * length + i);
    if (index >= 0) encode_element(type, matrix->values[index], &elements[i]);
    group[i] = decode_element(type, &elements[i]);
  }
  unsigned code = 0;
  for (int i = 0, count = 0; i < length; i++) {
    const int64_t index = index_of(at, r, g * length + i);
    const bool kept = at->bytes && is_kept(group, length, i);
    if (index >= 0) matrix->values[index] = kept ? group[i] : 0, matrix->offsets[index] = kept - 1;
    if (!kept) continue;
    const size_t j = (g * length / 2 + count) * size;
    memcpy(at->bytes + 1024 * (j / 16) + 16 * r + j % 16, &elements[i], size);
    code |= type == BSK_F32 ? (i ? 0xe : 0x4) : i << 2 * count;
    count++;
  }
  if (at->bytes) put_code(at->bytes + value_bytes, size, r, g, code);
}

// A brick's number among those of its matrix or layout, or -1.
static int64_t number_of(const brick *at, int64_t width, int64_t pitch) {
  const bsk_layout *layout = at->matrix->operand.layout;
  if (!layout) return at->row / 64 * (pitch / width) + at->col / width;
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const int64_t pattern = at->batch % grid.batch * grid.heads + at->head % grid.heads;
  const int64_t side = grid.block;
  const int64_t block = bsk_layout_find(layout, pattern, at->row / side, at->col / side);
  if (block < 0) return -1;
  return (block * side + at->row % side) / 64 * (side / width) + at->col % side / width;
}

void encode_bricks(tensor *matrix, uint8_t *image) {
  const bsk_operand *operand = &matrix->operand;
  const int64_t size = bsk_type_size(operand->type), width = 16 * group_length(operand->type);
  const int64_t value_bytes = 32 * width * size, brick_bytes = value_bytes + 512;
  const int64_t side = bsk_layout_grid(operand->layout).block;
  const int64_t row_unit = side ? side : 64, col_unit = side ? side : 128 / size;
  const int64_t rows = (operand->rows + row_unit - 1) / row_unit * row_unit;
  const int64_t pitch = (operand->cols + col_unit - 1) / col_unit * col_unit;
  for (int64_t which = 0; which < operand->batch * operand->heads; which++)
    for (int64_t row = 0; row < rows; row += 64)
      for (int64_t col = 0; col < pitch; col += width) {
        brick at = {matrix, which / operand->heads, which % operand->heads, row, col, NULL};
        const int64_t number = number_of(&at, width, pitch);
        const int64_t start = at.batch * operand->batch_stride + at.head * operand->head_stride;
        if (number >= 0)
          at.bytes = memset(image + start * size + number * brick_bytes, 0, brick_bytes);
        for (int i = 0; i < 64 * 16; i++) encode_group(&at, i / 16, i % 16, value_bytes);
      }
}
