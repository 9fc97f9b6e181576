// Any grid and arrays are refused, or give a layout that holds exactly the listed blocks.
#include <stdbool.h>
#include <string.h>

#include "fuzz.h"

// Larger grids are legal, but their row offsets alone would use up the fuzzer's memory.
enum { MAX_ITEMS = 64, MAX_BLOCK_ROWS = 1 << 12 };

typedef struct input {
  const uint8_t *data;
  size_t size;
} input;

static uint8_t next_byte(input *in) { return in->size ? (in->size--, *in->data++) : 0; }

// Mostly small, and sometimes at the edge of a type.
static int64_t next_number(input *in) {
  static const int64_t edges[] = {
      -1,        INT64_MIN,        INT64_MAX,        INT32_MIN,
      INT32_MAX, INT64_C(1) << 31, INT64_C(1) << 32, (INT64_C(1) << 35) - 32};
  const uint8_t byte = next_byte(in);
  return byte < 248 ? byte : edges[byte - 248];
}

// Allocated to the byte, so that ASan sees any step past it.
static void *next_array(input *in, bsk_type type, int64_t count) {
  const size_t size = type == BSK_I64 ? 8 : 4;
  char *array = malloc(count ? count * size : 1);
  for (int64_t i = 0; i < count; i++) memcpy(array + i * size, &(int64_t){next_number(in)}, size);
  return array;
}

static int64_t item(const void *array, bsk_type type, int64_t i) {
  return type == BSK_I64 ? ((const int64_t *)array)[i] : ((const int32_t *)array)[i];
}

static bool accepted(bsk_status status, const bsk_layout *layout) {
  EXPECT(status == BSK_OK || status == BSK_ERROR_INVALID || status == BSK_ERROR_UNSUPPORTED);
  EXPECT((status == BSK_OK) == (layout != NULL));
  return layout;
}

static bsk_layout *import_mask(input *in, bsk_block_grid grid, double blocks) {
  if (blocks > MAX_BLOCK_ROWS) return NULL;
  const size_t count = (size_t)blocks;
  uint8_t *mask = calloc(count ? count : 1, 1), *exported = calloc(count ? count : 1, 1);
  for (size_t i = 0; i < count; i++) mask[i] = next_byte(in);
  bsk_layout *layout = NULL;
  const bsk_status status = bsk_layout_from_mask(grid, mask, &layout);
  if (accepted(status, layout)) {
    EXPECT(bsk_layout_to_mask(layout, exported) == BSK_OK);
    for (size_t i = 0; i < count; i++) EXPECT(exported[i] == (mask[i] != 0));
  }
  free(mask), free(exported);
  return layout;
}

static bsk_layout *import_bsr(input *in, bsk_block_grid grid, int64_t rows, bsk_type type,
                              int32_t base) {
  const int64_t blocks = next_byte(in) % MAX_ITEMS;
  void *offsets = next_array(in, type, rows + 1), *columns = next_array(in, type, blocks);
  bsk_layout *layout = NULL;
  const bsk_status status =
      bsk_layout_from_bsr(grid,
                          BSK_BSR(.row_offsets = offsets, .columns = columns, .blocks = blocks,
                                  .index_type = type, .base = base),
                          &layout);
  if (accepted(status, layout)) {
    const int64_t per_pattern = bsk_layout_block_rows(layout);
    EXPECT(bsk_layout_blocks(layout) == blocks);
    for (int64_t row = 0; row < rows; row++)
      for (int64_t i = item(offsets, type, row) - base; i < item(offsets, type, row + 1) - base;
           i++)
        EXPECT(bsk_layout_find(layout, row / per_pattern, row % per_pattern,
                               item(columns, type, i) - base) == i);
  }
  free(offsets), free(columns);
  return layout;
}

static bsk_layout *import_list(input *in, bsk_block_grid grid, bool elements, bsk_type type,
                               int32_t base) {
  const int64_t count = next_byte(in) % MAX_ITEMS;
  void *patterns = next_byte(in) % 2 ? next_array(in, type, count) : NULL;
  void *rows = next_array(in, type, count), *cols = next_array(in, type, count);
  int64_t *places = calloc(count ? count : 1, sizeof *places);
  bsk_layout *layout = NULL;
  const bsk_status status = (elements ? bsk_layout_from_elements : bsk_layout_from_blocks)(
      grid,
      BSK_COORDINATES(.count = count, .rows = rows, .cols = cols, .patterns = patterns,
                      .index_type = type, .base = base),
      places, &layout);
  if (accepted(status, layout)) {
    const int64_t side = elements ? grid.block : 1;
    EXPECT(elements ? bsk_layout_blocks(layout) <= count : bsk_layout_blocks(layout) == count);
    for (int64_t i = 0; i < count; i++) {
      const int64_t row = item(rows, type, i) - base, col = item(cols, type, i) - base;
      const int64_t block = bsk_layout_find(layout, patterns ? item(patterns, type, i) - base : 0,
                                            row / side, col / side);
      EXPECT(block >= 0 && places[i] == (block * side + row % side) * side + col % side);
    }
  } else {
    for (int64_t i = 0; i < count; i++) EXPECT(places[i] == 0);
  }
  free(patterns), free(rows), free(cols), free(places);
  return layout;
}

// 0 for a grid that is refused whatever the arrays hold.
static double blocks_along(int64_t extent, int32_t block) {
  const int64_t blocks = extent > 0 && block > 0 ? (extent - 1) / block + 1 : 0;
  return (double)blocks;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  input in = {data, size};
  const int importer = next_byte(&in) % 4;
  bsk_block_grid grid = bsk_grid(0, 0, 8 << next_byte(&in) % 7);
  int64_t *extents[] = {&grid.batch, &grid.heads, &grid.rows, &grid.cols};
  for (int i = 0; i < 4; i++) *extents[i] = next_number(&in);
  const bsk_type type = next_byte(&in) % 13;
  const int32_t base = next_byte(&in) % 3;
  double rows = blocks_along(grid.batch, 1) * blocks_along(grid.heads, 1) *
                blocks_along(grid.rows, grid.block);
  if (rows >= INT32_MAX) rows = 0;
  if (rows > MAX_BLOCK_ROWS) return 0;
  bsk_layout_destroy(importer == 0
                         ? import_mask(&in, grid, rows * blocks_along(grid.cols, grid.block))
                     : importer == 1 ? import_bsr(&in, grid, (int64_t)rows, type, base)
                                     : import_list(&in, grid, importer == 3, type, base));
  return 0;
}
