// The pattern builders, against their definitions element by element.
#include <stdlib.h>

#include "support/tensor.h"

typedef struct definition {
  bool (*holds)(const struct definition *pattern, int64_t row, int64_t col);
  int64_t shift, window;
  bool causal;
  const int64_t *list;
  int64_t count;
} definition;

static void check_and_destroy(bsk_layout *layout, definition pattern) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const int64_t rows = bsk_layout_block_rows(layout), cols = bsk_layout_block_cols(layout);
  const int64_t height = grid.block_height ? grid.block_height : grid.block;
  bool *wanted = zeroed(rows * cols, sizeof *wanted);
  for (int64_t row = 0; row < grid.rows; row++)
    for (int64_t col = 0; col < grid.cols; col++)
      wanted[row / height * cols + col / grid.block] |= pattern.holds(&pattern, row, col);
  for (int64_t which = 0; which < grid.batch * grid.heads; which++)
    for (int64_t i = 0; i < rows * cols; i++)
      assert_int_equal(bsk_layout_find(layout, which, i / cols, i % cols) >= 0, wanted[i]);
  free(wanted);
  bsk_layout_destroy(layout);
}

static bool in_band(const definition *pattern, int64_t row, int64_t col) {
  const int64_t ahead = col - row - pattern->shift;
  return llabs(ahead) < pattern->window && !(pattern->causal && ahead > 0);
}

static void causal_and_window(void **state) {
  (void)state;
  static const int64_t shapes[][2] = {{96, 96}, {50, 131}, {131, 50}, {1, 65}, {0, 20}, {20, 0}};
  static const int64_t windows[] = {1, 2, 16, 17, 18, 40, INT64_MAX};
  for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
    const int64_t rows = shapes[i / 2][0], cols = shapes[i / 2][1];
    const bsk_block_grid grid = bsk_grid_batched(bsk_grid(rows, cols, 16), 1, 2);
    const bsk_diagonal diagonal = i % 2;
    definition band = {in_band, diagonal ? cols - rows : 0, INT64_MAX, .causal = true};
    bsk_layout *layout;
    assert_ok(bsk_layout_causal(grid, diagonal, &layout));
    check_and_destroy(layout, band);
    for (size_t j = 0; j < 2 * COUNT_OF(windows); j++) {
      band.window = windows[j / 2];
      band.causal = j % 2;
      assert_ok(bsk_layout_window(grid, band.window, band.causal, diagonal, &layout));
      check_and_destroy(layout, band);
    }
  }
}

static bool is_global(const definition *pattern, int64_t row, int64_t col) {
  for (int64_t i = 0; i < pattern->count; i++)
    if (pattern->list[i] == row || pattern->list[i] == col) return true;
  return false;
}

static int64_t document_of(const definition *pattern, int64_t token) {
  for (int64_t i = 0; i < pattern->count; token -= pattern->list[i++])
    if (token < pattern->list[i]) return i;
  return -1;
}

static bool in_one_document(const definition *pattern, int64_t row, int64_t col) {
  return document_of(pattern, row) >= 0 && document_of(pattern, row) == document_of(pattern, col);
}

static bool on_stride(const definition *pattern, int64_t row, int64_t col) {
  return (row / 16 - col / 16) % pattern->count == 0;
}

static void global_documents_and_strided(void **state) {
  (void)state;
  static const int64_t list[] = {20, 0, 3, 9, 64, 20};
  const bsk_block_grid grid = bsk_grid_batched(bsk_grid(140, 170, 16), 2, 1);
  bsk_layout *layout;
  for (int64_t count = 0; count <= (int64_t)COUNT_OF(list); count++) {
    assert_ok(bsk_layout_global(grid, list, count, &layout));
    check_and_destroy(layout, (definition){is_global, .list = list, .count = count});
    assert_ok(bsk_layout_documents(grid, list, count, &layout));
    check_and_destroy(layout, (definition){in_one_document, .list = list, .count = count});
    const int64_t stride = count ? count : INT64_MAX;
    assert_ok(bsk_layout_strided(grid, stride, &layout));
    check_and_destroy(layout, (definition){on_stride, .count = stride});
  }
}

static void rectangular_blocks(void **state) {
  (void)state;
  static const int64_t list[] = {20, 0, 3, 9, 64, 20};
  bsk_layout *layout, *window, *global;
  for (int32_t height = 1; height <= 256; height *= 4) {
    const bsk_block_grid grid = bsk_grid_rectangular(140, 170, height, 32);
    assert_ok(bsk_layout_window(grid, 18, BSK_CAUSAL, BSK_DIAGONAL_BOTTOM_RIGHT, &window));
    assert_ok(bsk_layout_global(grid, list, COUNT_OF(list), &global));
    assert_ok(bsk_layout_intersection(window, window, &layout));
    check_and_destroy(layout, (definition){in_band, 30, 18, .causal = true});
    assert_ok(bsk_layout_union(global, global, &layout));
    check_and_destroy(layout, (definition){is_global, .list = list, .count = COUNT_OF(list)});
    assert_ok(bsk_layout_documents(grid, list, COUNT_OF(list), &layout));
    check_and_destroy(layout, (definition){in_one_document, .list = list, .count = COUNT_OF(list)});
    bsk_layout_destroy(window);
    bsk_layout_destroy(global);
  }

  int64_t offset;
  assert_ok(bsk_layout_from_elements(
      bsk_grid_rectangular(140, 170, 4, 32),
      BSK_COORDINATES(.count = 1, .rows = &(int32_t){23}, .cols = &(int32_t){70}), &offset,
      &layout));
  assert_int_equal(bsk_layout_find(layout, 0, 5, 2), 0);
  assert_int_equal(offset, 3 * 32 + 6);
  bsk_layout_destroy(layout);
}

static void only_attention_takes_rectangular_blocks(void **state) {
  (void)state;
  const bsk_status unsupported = BSK_ERROR_UNSUPPORTED;
  const bsk_block_grid grid = bsk_grid_rectangular(64, 64, 32, 16);
  bsk_context *context;
  bsk_layout *tall, *square, *result = NULL;
  bsk_plan *plan = NULL;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU), &context));
  assert_ok(bsk_layout_full(grid, &tall));
  assert_ok(bsk_layout_full(bsk_grid_rectangular(64, 64, 16, 16), &square));
  assert_int_equal(bsk_layout_grid(square).block_height, 0);
  const bsk_operand dense = bsk_dense(64, 64, BSK_F16);
  assert_refused(
      bsk_matmul_plan(context, BSK_MATMUL(.a = bsk_sparse(tall, BSK_F16), .b = dense, .out = dense),
                      &plan),
      unsupported, "a has blocks of 32 x 16");
  assert_refused(bsk_layout_transpose(tall, &result), unsupported, "square");
  assert_refused(bsk_layout_product(tall, tall, &result), unsupported, "square");
  assert_refused(bsk_layout_moved(square, (bsk_mapping){0}, grid, &result), unsupported, "square");
  assert_refused(bsk_layout_union(tall, square, &result), BSK_ERROR_INVALID, "32 rows");
  assert_refused(bsk_layout_full(bsk_grid_rectangular(64, 64, 3, 16), &result), BSK_ERROR_INVALID,
                 "block_height is 3");
  assert_refused(bsk_layout_full(bsk_grid_rectangular(64, 64, 16, 8), &result), BSK_ERROR_INVALID,
                 "grid.block is 8");
  assert_true(!plan && !result);
  bsk_layout_destroy(tall);
  bsk_layout_destroy(square);
  bsk_context_destroy(context);
}

static void bad_patterns(void **state) {
  (void)state;
  const bsk_block_grid grid = bsk_grid(64, 48, 16), vast = bsk_grid(1 << 22, 1 << 22, 16);
  const bsk_status invalid = BSK_ERROR_INVALID;
  bsk_layout *layout = NULL;
  assert_refused(bsk_layout_causal(bsk_grid(64, 64, 12), 0, &layout), invalid, "grid.block");
  assert_refused(bsk_layout_causal(grid, 2, &layout), invalid, "diagonal is 2");
  assert_refused(bsk_layout_causal(grid, 0, NULL), invalid, "layout is NULL");
  assert_refused(bsk_layout_causal(vast, 0, &layout), BSK_ERROR_UNSUPPORTED, "2^31");
  assert_refused(bsk_layout_window(grid, 0, 0, 0, &layout), invalid, "window is 0");
  assert_refused(bsk_layout_window(grid, 4, 7, 0, &layout), invalid, "causality is 7");
  assert_refused(bsk_layout_strided(grid, 0, &layout), invalid, "stride_blocks is 0");
  assert_refused(bsk_layout_global(grid, NULL, 1, &layout), invalid, "tokens is NULL");
  assert_refused(bsk_layout_global(grid, NULL, -1, &layout), invalid, "count is -1");
  assert_refused(bsk_layout_global(grid, (int64_t[]){0, 48}, 2, &layout), invalid,
                 "tokens[1] is 48");
  assert_refused(bsk_layout_documents(grid, (int64_t[]){-1}, 1, &layout), invalid, "lengths[0]");
  assert_refused(bsk_layout_documents(grid, (int64_t[]){40, INT64_MAX}, 2, &layout), invalid,
                 "8 tokens that are left");
  assert_null(layout);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(causal_and_window),
      cmocka_unit_test(global_documents_and_strided),
      cmocka_unit_test(rectangular_blocks),
      cmocka_unit_test(only_attention_takes_rectangular_blocks),
      cmocka_unit_test(bad_patterns),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
