#include "support/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "support/bricks.h"

enum { GUARD_BYTES = 1024 };

static size_t guard_bytes(void) {
  const char *wanted = getenv("BSK_TEST_GUARDS");
  return wanted && strcmp(wanted, "0") == 0 ? 0 : GUARD_BYTES;
}

buffer buffer_new(bsk_context *context, size_t bytes, size_t alignment) {
  const size_t front = guard_bytes() + alignment, total = front + bytes + guard_bytes();
  void *allocation;
  assert_ok(bsk_alloc(context, total, &allocation));
  void *poison = memset(zeroed(total, 1), POISON, total);
  assert_ok(bsk_copy(context, allocation, poison, total, NULL));
  free(poison);
  return (buffer){context, (uint8_t *)allocation + front, bytes, allocation};
}

void buffer_free(buffer *memory) {
  const size_t bytes = guard_bytes();
  const uint8_t *starts[] = {(uint8_t *)memory->data - bytes,
                             (uint8_t *)memory->data + memory->bytes};
  assert_ok(bsk_wait(memory->context, NULL));
  for (int side = 0; side < 2; side++) {
    uint8_t guard[GUARD_BYTES];
    assert_ok(bsk_copy(memory->context, guard, starts[side], bytes, NULL));
    for (size_t i = 0; i < bytes; i++)
      if (guard[i] != POISON)
        fail_test("byte %zu of the guard %s the buffer changed", i, side ? "after" : "before");
  }
  bsk_free(memory->context, memory->allocation);
}

void repeat_bytes(bsk_context *context, void *memory, size_t bytes, const void *pattern,
                  size_t pattern_bytes) {
  assert_ok(
      bsk_copy(context, memory, pattern, bytes < pattern_bytes ? bytes : pattern_bytes, NULL));
  for (size_t done = pattern_bytes; done < bytes; done *= 2)
    assert_ok(bsk_copy(context, (char *)memory + done, memory,
                       bytes - done < done ? bytes - done : done, NULL));
}

// The offset of a stored matrix's element, or -1. Rows and columns may reach into the padding.
static int64_t locate(const bsk_operand *operand, int64_t batch, int64_t head, int64_t row,
                      int64_t col) {
  const int64_t matrix = batch * operand->batch_stride + head * operand->head_stride;
  if (!operand->layout) return matrix + row * operand->row_stride + col;
  const bsk_block_grid grid = bsk_layout_grid(operand->layout);
  const int64_t pattern = batch % grid.batch * grid.heads + head % grid.heads, side = grid.block;
  const int64_t block = bsk_layout_find(operand->layout, pattern, row / side, col / side);
  return block < 0 ? -1 : matrix + (block * side + row % side) * side + col % side;
}

tensor tensor_new(bsk_context *context, bsk_operand operand) {
  const bool transposed = operand.orientation == BSK_TRANSPOSED;
  tensor matrix = {.operand = operand,
                   .memory = buffer_new(context, bsk_operand_bytes(operand), operand.alignment),
                   .batch = operand.batch,
                   .heads = operand.heads,
                   .rows = transposed ? operand.cols : operand.rows,
                   .cols = transposed ? operand.rows : operand.cols,
                   .count = operand.batch * operand.heads * operand.rows * operand.cols};
  matrix.data = matrix.memory.data;
  matrix.values = zeroed(matrix.count, sizeof(double));
  matrix.offsets = zeroed(matrix.count, sizeof(int64_t));
  // Searching is slow, and 16 elements of a row always lie in one block.
  const int64_t pitch = operand.layout ? bsk_layout_grid(operand.layout).block : operand.row_stride;
  int64_t *offset = matrix.offsets, first = 0;
  for (int64_t which = 0; which < matrix.batch * matrix.heads; which++)
    for (int64_t row = 0; row < matrix.rows; row++)
      for (int64_t col = 0; col < matrix.cols; col++) {
        if (col % 16 == 0)
          first = locate(&operand, which / matrix.heads, which % matrix.heads,
                         transposed ? col : row, transposed ? row : col);
        *offset++ = first < 0 ? -1 : first + col % 16 * (transposed ? pitch : 1);
      }
  return matrix;
}

void tensor_free(tensor *matrix) {
  buffer_free(&matrix->memory);
  free(matrix->values);
  free(matrix->offsets);
}

typedef enum role { GAP, VALUE, PADDING } role;

// What each element of the memory is for.
static uint8_t *map_roles(const tensor *matrix) {
  const bsk_operand *operand = &matrix->operand;
  uint8_t *roles = zeroed(matrix->memory.bytes / bsk_type_size(operand->type), 1);
  for (int64_t i = 0; i < matrix->count; i++)
    if (matrix->offsets[i] >= 0) roles[matrix->offsets[i]] = VALUE;

  const int64_t side = bsk_layout_grid(operand->layout).block;
  const int64_t rows = bsk_layout_block_rows(operand->layout) * side;
  const int64_t cols = bsk_layout_block_cols(operand->layout) * side;
  for (int64_t which = 0; which < matrix->batch * matrix->heads; which++)
    for (int64_t row = 0; row < rows; row++)
      for (int64_t col = row < operand->rows ? operand->cols : 0; col < cols; col++) {
        const int64_t at = locate(operand, which / matrix->heads, which % matrix->heads, row, col);
        if (at >= 0) roles[at] = PADDING;
      }
  return roles;
}

static void encode_values(tensor *matrix, double padding, uint8_t *image) {
  const bsk_type type = matrix->operand.type;
  const size_t size = bsk_type_size(type), bytes = matrix->memory.bytes;
  uint8_t *roles = map_roles(matrix);
  for (size_t i = 0; i < bytes / size; i++)
    if (roles[i] == PADDING) encode_element(type, padding, image + i * size);
  for (int64_t i = 0; i < matrix->count; i++) {
    const int64_t at = matrix->offsets[i];
    if (at >= 0) encode_element(type, matrix->values[i], image + at * size);
    matrix->values[i] = at >= 0 ? decode_element(type, image + at * size) : 0;
  }
  free(roles);
}

void tensor_upload(tensor *matrix, double padding) {
  const size_t bytes = matrix->memory.bytes;
  uint8_t *image = memset(zeroed(bytes, 1), POISON, bytes);
  if (matrix->operand.format == BSK_FORMAT_2_4_V1)
    encode_bricks(matrix, image);
  else
    encode_values(matrix, padding, image);
  assert_ok(bsk_copy(matrix->memory.context, matrix->data, image, bytes, NULL));
  free(image);
}

void tensor_download(tensor *matrix) {
  const bsk_type type = matrix->operand.type;
  const size_t size = bsk_type_size(type), bytes = matrix->memory.bytes;
  uint8_t *image = zeroed(bytes, 1), *roles = map_roles(matrix);
  assert_ok(bsk_copy(matrix->memory.context, image, matrix->data, bytes, NULL));
  for (size_t i = 0; i < bytes / size; i++) {
    if (roles[i] == PADDING && decode_element(type, image + i * size) != 0)
      fail_test("the padding at offset %zu is not zero", i);
    for (size_t byte = 0; roles[i] == GAP && byte < size; byte++)
      if (image[i * size + byte] != POISON) fail_test("the gap at offset %zu changed", i);
  }
  for (int64_t i = 0; i < matrix->count; i++) {
    const int64_t at = matrix->offsets[i];
    matrix->values[i] = at >= 0 ? decode_element(type, image + at * size) : 0;
  }
  free(image);
  free(roles);
}

void tensor_fill(tensor *matrix, double value) {
  for (int64_t i = 0; i < matrix->count; i++) matrix->values[i] = value;
  tensor_upload(matrix, 0);
}

void tensor_fill_integers(tensor *matrix, rng *random, int lowest, int highest) {
  for (int64_t i = 0; i < matrix->count; i++)
    matrix->values[i] = (double)(lowest + rng_below(random, highest - lowest + 1));
  tensor_upload(matrix, 0);
}

void tensor_fill_normal(tensor *matrix, rng *random) {
  for (int64_t i = 0; i < matrix->count; i++)
    if (matrix->offsets[i] >= 0) matrix->values[i] = rng_normal(random);
  tensor_upload(matrix, 0);
}

int64_t draw_extent(rng *random, int64_t largest) {
  if (one_in(random, 40)) return 0;
  if (one_in(random, 2)) return 1 + rng_below(random, largest);
  const int64_t tile = 16 << rng_below(random, 5);
  return tile + rng_below(random, 3) - 1;
}

static int64_t blocks_in(bsk_block_grid grid) {
  const int64_t height = grid.block_height ? grid.block_height : grid.block;
  return grid.batch * grid.heads * ((grid.rows + height - 1) / height) *
         ((grid.cols + grid.block - 1) / grid.block);
}

static bsk_layout *consume_mask(bsk_block_grid grid, uint8_t *mask) {
  bsk_layout *layout;
  assert_ok(bsk_layout_from_mask(grid, mask, &layout));
  free(mask);
  return layout;
}

bsk_layout *layout_from_picture(bsk_block_grid grid, const char *picture) {
  uint8_t *mask = zeroed(strlen(picture), 1);
  int64_t count = 0;
  for (; *picture; picture++)
    if (*picture != '/') mask[count++] = *picture != '.';
  assert_int_equal(count, blocks_in(grid));
  return consume_mask(grid, mask);
}

bsk_layout *layout_by_chance(bsk_block_grid grid, rng *random, int percent) {
  const int64_t count = blocks_in(grid);
  uint8_t *mask = zeroed(count, 1);
  for (int64_t i = 0; i < count; i++) mask[i] = rng_below(random, 100) < percent;
  return consume_mask(grid, mask);
}
