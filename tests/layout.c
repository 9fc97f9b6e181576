// Building, querying and exporting layouts.
#include <math.h>
#include <stdlib.h>

#include "support/tensor.h"

static void assert_mask(const bsk_layout *layout, const uint8_t *expected, size_t count) {
  uint8_t *mask = zeroed(count, 1);
  assert_ok(bsk_layout_to_mask(layout, mask));
  assert_memory_equal(mask, expected, count);
  free(mask);
}

static void mask_gives_packed_order(void **state) {
  (void)state;
  const uint8_t mask[] = {0, 7, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  bsk_layout *layout;
  assert_ok(bsk_layout_from_mask(bsk_grid_batched(bsk_grid(17, 33, 16), 2, 1), mask, &layout));
  assert_int_equal(bsk_layout_block_rows(layout), 2);
  assert_int_equal(bsk_layout_block_cols(layout), 3);
  assert_int_equal(bsk_layout_blocks(layout), 4);
  assert_true(bsk_layout_density(layout) == 4.0 / 12);
  assert_int_equal(bsk_layout_find(layout, 0, 0, 2), 1);
  assert_int_equal(bsk_layout_find(layout, 1, 1, 2), 3);
  assert_int_equal(bsk_layout_find(layout, 0, 1, 2), -1);
  assert_int_equal(bsk_layout_find(layout, 2, 0, 0), -1);
  assert_int_equal(bsk_layout_find(layout, 0, 0, INT64_C(1) << 32 | 1), -1);
  bsk_layout_destroy(layout);
}

static void every_small_layout_survives_bsr(void **state) {
  (void)state;
  for (int bits = 0; bits < 512; bits++) {
    uint8_t mask[9];
    for (int i = 0; i < 9; i++) mask[i] = bits >> i & 1;
    const bsk_block_grid grid = bsk_grid(48, 40, 16);
    const bsk_type type = bits % 3 ? BSK_I32 : BSK_I64;
    const int32_t base = bits % 5 % 2;
    int64_t *offsets = zeroed(4, 8), *columns = zeroed(9, 8);
    bsk_layout *first, *second;
    assert_ok(bsk_layout_from_mask(grid, mask, &first));
    assert_ok(bsk_layout_to_bsr(first, type, base, offsets, columns));
    assert_ok(bsk_layout_from_bsr(grid,
                                  BSK_BSR(.row_offsets = offsets, .columns = columns,
                                          .blocks = bsk_layout_blocks(first), .index_type = type,
                                          .base = base),
                                  &second));
    assert_mask(second, mask, 9);
    bsk_layout_destroy(first);
    bsk_layout_destroy(second);
    free(offsets);
    free(columns);
  }
}

static void bsr_export_is_literal(void **state) {
  (void)state;
  bsk_layout *layout = layout_from_picture(bsk_grid(48, 48, 16), "x.x/.../.x.");
  int32_t offsets[4], columns[3];
  assert_ok(bsk_layout_to_bsr(layout, BSK_I32, 1, offsets, columns));
  assert_memory_equal(offsets, ((int32_t[]){1, 3, 3, 4}), sizeof offsets);
  assert_memory_equal(columns, ((int32_t[]){1, 3, 2}), sizeof columns);
  assert_refused(bsk_layout_to_bsr(layout, BSK_F32, 0, offsets, columns), BSK_ERROR_INVALID, "f32");
  bsk_layout_destroy(layout);
}

static void bad_bsr_is_refused_with_its_position(void **state) {
  (void)state;
  const struct {
    int32_t offsets[3], columns[3];
    const char *words;
  } cases[] = {
      {{0, 2, 3}, {0, 1, 99}, "columns[2] is 99"},
      {{0, 2, 3}, {0, -1, 1}, "columns[1] is -1"},
      {{0, 2, 3}, {1, 1, 0}, "columns[1] repeats"},
      {{0, 2, 3}, {1, 0, 0}, "columns[1] is 0, after 1"},
      {{0, 4, 3}, {0, 1, 0}, "row_offsets[2] is 3, after 4"},
      {{1, 2, 3}, {0, 1, 0}, "row_offsets[0] is 1"},
      {{0, 2, 9}, {0, 1, 0}, "bsr.blocks is 3"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    bsk_layout *layout = NULL;
    assert_refused(bsk_layout_from_bsr(bsk_grid(32, 32, 16),
                                       BSK_BSR(.row_offsets = cases[i].offsets,
                                               .columns = cases[i].columns, .blocks = 3),
                                       &layout),
                   BSK_ERROR_INVALID, cases[i].words);
    assert_null(layout);
  }
}

static void untyped_i64_arrays_get_a_hint(void **state) {
  (void)state;
  const int64_t offsets[] = {0, 2, 3}, columns[] = {0, 1, 1};
  bsk_layout *layout;
  assert_refused(bsk_layout_from_bsr(
                     bsk_grid(32, 32, 16),
                     BSK_BSR(.row_offsets = offsets, .columns = columns, .blocks = 3), &layout),
                 BSK_ERROR_INVALID, "set index_type to BSK_I64");
  assert_refused(bsk_layout_from_blocks(
                     bsk_grid(48, 48, 16),
                     BSK_COORDINATES(.count = 3, .rows = offsets, .cols = columns), NULL, &layout),
                 BSK_ERROR_INVALID, "set index_type to BSK_I64");
}

static void block_coordinates_give_their_permutation(void **state) {
  (void)state;
  const int64_t patterns[] = {2, 1, 1, 1}, rows[] = {1, 2, 1, 1}, cols[] = {1, 1, 2, 1};
  int64_t positions[4];
  bsk_layout *layout;
  assert_ok(bsk_layout_from_blocks(bsk_grid_batched(bsk_grid(64, 64, 32), 1, 2),
                                   BSK_COORDINATES(.count = 4, .patterns = patterns, .rows = rows,
                                                   .cols = cols, .index_type = BSK_I64, .base = 1),
                                   positions, &layout));
  assert_memory_equal(positions, ((int64_t[]){3, 2, 1, 0}), sizeof positions);
  assert_mask(layout, (uint8_t[]){1, 1, 1, 0, 1, 0, 0, 0}, 8);
  bsk_layout_destroy(layout);
}

static void element_coordinates_give_their_offsets(void **state) {
  (void)state;
  const int32_t rows[] = {16, 1, 16, 0}, cols[] = {2, 19, 2, 16};
  int64_t offsets[4];
  bsk_layout *layout;
  assert_ok(bsk_layout_from_elements(bsk_grid(17, 20, 16),
                                     BSK_COORDINATES(.count = 4, .rows = rows, .cols = cols),
                                     offsets, &layout));
  assert_memory_equal(offsets, ((int64_t[]){258, 19, 258, 0}), sizeof offsets);
  assert_mask(layout, (uint8_t[]){0, 1, 1, 0}, 4);
  bsk_layout_destroy(layout);
}

static void bad_coordinates_are_refused_and_write_nothing(void **state) {
  (void)state;
  const int32_t rows[] = {0, 1, 0}, repeated[] = {1, 1, 1}, outside[] = {0, 17, 0};
  const bsk_block_grid grid = bsk_grid(32, 17, 16);
  int64_t positions[3] = {-5, -5, -5};
  bsk_layout *layout = NULL;
  const bsk_coordinates *list = BSK_COORDINATES(.count = 3, .rows = rows, .cols = repeated);
  assert_refused(bsk_layout_from_blocks(grid, list, positions, &layout), BSK_ERROR_INVALID,
                 "block 2 of the list repeats block 0");
  assert_refused(bsk_layout_from_elements(bsk_grid_batched(grid, 2, 1), list, positions, &layout),
                 BSK_ERROR_INVALID, "patterns is NULL");
  list = BSK_COORDINATES(.count = 3, .rows = rows, .cols = outside);
  assert_refused(bsk_layout_from_elements(grid, list, positions, &layout), BSK_ERROR_INVALID,
                 "cols[1] is 17");
  assert_null(layout);
  assert_memory_equal(positions, ((int64_t[]){-5, -5, -5}), sizeof positions);
}

static void bad_grids_are_refused(void **state) {
  (void)state;
  bsk_layout *layout = NULL;
  const int32_t blocks[] = {0, 1, 12, 48, 512, -16};
  for (size_t i = 0; i < COUNT_OF(blocks); i++)
    assert_refused(bsk_layout_full(bsk_grid(64, 64, blocks[i]), &layout), BSK_ERROR_INVALID,
                   "grid.block");
  assert_refused(bsk_layout_full(bsk_grid(-1, 64, 16), &layout), BSK_ERROR_INVALID, "negative");
  assert_refused(bsk_layout_full(bsk_grid(INT64_MAX, 16, 16), &layout), BSK_ERROR_UNSUPPORTED,
                 "2^31");
  assert_refused(bsk_layout_full(bsk_grid(1 << 24, 1 << 24, 16), &layout), BSK_ERROR_UNSUPPORTED,
                 "1099511627776 blocks");
  assert_refused(bsk_layout_from_mask(bsk_grid(16, 16, 16), NULL, &layout), BSK_ERROR_INVALID,
                 "mask is NULL");
  assert_refused(bsk_layout_random(bsk_grid(16, 16, 16), NAN, 0, &layout), BSK_ERROR_INVALID,
                 "density");
  assert_null(layout);
}

static void empty_extents_are_ordinary(void **state) {
  (void)state;
  const bsk_block_grid grids[] = {bsk_grid(0, 32, 16), bsk_grid(32, 0, 16),
                                  bsk_grid_batched(bsk_grid(32, 32, 16), 0, 1)};
  for (size_t i = 0; i < COUNT_OF(grids); i++) {
    bsk_layout *layout;
    assert_ok(bsk_layout_from_mask(grids[i], NULL, &layout));
    assert_int_equal(bsk_layout_blocks(layout), 0);
    assert_true(bsk_layout_density(layout) == 0);
    bsk_layout_destroy(layout);
  }
}

static void random_rows_are_even_and_seeded(void **state) {
  (void)state;
  enum { ROWS = 400, COLS = 20 };
  static uint8_t masks[3][ROWS * COLS];
  for (int i = 0; i < 3; i++) {
    bsk_layout *layout;
    assert_ok(bsk_layout_random(bsk_grid(ROWS * 16, COLS * 16, 16), 0.26, i / 2, &layout));
    assert_ok(bsk_layout_to_mask(layout, masks[i]));
    bsk_layout_destroy(layout);
  }
  assert_memory_equal(masks[0], masks[1], sizeof masks[0]);
  assert_memory_not_equal(masks[0], masks[2], sizeof masks[0]);

  int per_row[ROWS] = {0}, per_col[COLS] = {0};
  for (int i = 0; i < ROWS * COLS; i++) {
    per_row[i / COLS] += masks[0][i];
    per_col[i % COLS] += masks[0][i];
  }
  for (int row = 0; row < ROWS; row++) assert_int_equal(per_row[row], 5);
  for (int col = 0; col < COLS; col++) assert_in_range(per_col[col], 65, 135);
}

static void block_diagonal_allows_empty_groups(void **state) {
  (void)state;
  const int64_t rows[] = {2, 0, 1}, cols[] = {1, 1, 2}, too_few[] = {1, 0, 1};
  const bsk_block_grid grid = bsk_grid(40, 64, 16);
  bsk_layout *layout;
  assert_refused(bsk_layout_block_diagonal(grid, 3, too_few, cols, &layout), BSK_ERROR_INVALID,
                 "block_rows add up to 2, but the grid has 3");
  assert_ok(bsk_layout_block_diagonal(grid, 3, rows, cols, &layout));
  assert_mask(layout, (uint8_t[]){1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 1}, 12);
  bsk_layout_destroy(layout);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(mask_gives_packed_order),
      cmocka_unit_test(every_small_layout_survives_bsr),
      cmocka_unit_test(bsr_export_is_literal),
      cmocka_unit_test(bad_bsr_is_refused_with_its_position),
      cmocka_unit_test(untyped_i64_arrays_get_a_hint),
      cmocka_unit_test(block_coordinates_give_their_permutation),
      cmocka_unit_test(element_coordinates_give_their_offsets),
      cmocka_unit_test(bad_coordinates_are_refused_and_write_nothing),
      cmocka_unit_test(bad_grids_are_refused),
      cmocka_unit_test(empty_extents_are_ordinary),
      cmocka_unit_test(random_rows_are_even_and_seeded),
      cmocka_unit_test(block_diagonal_allows_empty_groups),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
