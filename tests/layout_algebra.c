// Layouts from other layouts, against their masks.
#include "support/tensor.h"

static bool stores(const bsk_layout *layout, int64_t batch, int64_t head, int64_t row,
                   int64_t col) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  return bsk_layout_find(layout, batch % grid.batch * grid.heads + head % grid.heads, row, col) >=
         0;
}

static void algebra_agrees_with_the_masks(void **state) {
  (void)state;
  enum { BATCH = 2, HEADS = 3, ROWS = 5, INNER = 7, COLS = 4 };
  for (int percent = 0; percent <= 100; percent += 20) {
    rng random = {percent};
    const bsk_block_grid left = bsk_grid(ROWS * 16 - 3, INNER * 16 - 9, 16);
    const bsk_block_grid right = bsk_grid(left.cols, COLS * 16, 16);
    bsk_layout *a = layout_by_chance(bsk_grid_batched(left, BATCH, 1), &random, percent);
    bsk_layout *b = layout_by_chance(bsk_grid_batched(left, 1, HEADS), &random, 50);
    bsk_layout *c = layout_by_chance(bsk_grid_batched(right, BATCH, HEADS), &random, 30);
    bsk_layout *either, *both, *product, *mirrored;
    assert_ok(bsk_layout_union(a, b, &either));
    assert_ok(bsk_layout_intersection(a, b, &both));
    assert_ok(bsk_layout_product(a, c, &product));
    assert_ok(bsk_layout_transpose(a, &mirrored));
    assert_int_equal(bsk_layout_grid(product).rows, left.rows);
    assert_int_equal(bsk_layout_grid(product).cols, right.cols);
    assert_int_equal(bsk_layout_grid(mirrored).rows, left.cols);

    for (int i = 0; i < BATCH * HEADS * ROWS * COLS; i++) {
      const int n = i / (HEADS * ROWS * COLS), h = i / (ROWS * COLS) % HEADS;
      const int row = i / COLS % ROWS, col = i % COLS;
      bool reached = false;
      for (int k = 0; k < INNER; k++) {
        const bool in_a = stores(a, n, h, row, k), in_b = stores(b, n, h, row, k);
        assert_int_equal(stores(either, n, h, row, k), in_a || in_b);
        assert_int_equal(stores(both, n, h, row, k), in_a && in_b);
        assert_int_equal(stores(mirrored, n, h, k, row), in_a);
        reached |= in_a && stores(c, n, h, k, col);
      }
      assert_int_equal(stores(product, n, h, row, col), reached);
    }
    bsk_layout *all[] = {a, b, c, either, both, product, mirrored};
    for (size_t i = 0; i < COUNT_OF(all); i++) bsk_layout_destroy(all[i]);
  }
}

static void mismatched_layouts_are_refused(void **state) {
  (void)state;
  const bsk_block_grid grid = bsk_grid(32, 16, 16);
  bsk_layout *two = layout_from_picture(bsk_grid_batched(grid, 2, 1), "x/./x/x");
  bsk_layout *three = layout_from_picture(bsk_grid_batched(grid, 3, 1), "x/./x/x/./.");
  bsk_layout *coarse = layout_from_picture(bsk_grid(32, 16, 32), "x");
  bsk_layout *wide = layout_from_picture(bsk_grid(32, 17, 16), "x./.x"), *result = NULL;
  assert_refused(bsk_layout_union(two, three, &result), BSK_ERROR_INVALID, "batch 2 and b has 3");
  assert_refused(bsk_layout_union(two, coarse, &result), BSK_ERROR_INVALID, "blocks of 16");
  assert_refused(bsk_layout_intersection(two, wide, &result), BSK_ERROR_INVALID, "b is 32 x 17");
  assert_refused(bsk_layout_product(two, two, &result), BSK_ERROR_INVALID, "m x k and k x n");
  assert_refused(bsk_layout_product(two, NULL, &result), BSK_ERROR_INVALID, "b is NULL");
  assert_refused(bsk_layout_transpose(two, NULL), BSK_ERROR_INVALID, "result is NULL");
  assert_null(result);
  bsk_layout *all[] = {two, three, coarse, wide};
  for (size_t i = 0; i < COUNT_OF(all); i++) bsk_layout_destroy(all[i]);
}

static void pictures_shrink_to_fit(void **state) {
  (void)state;
  bsk_layout *layout = layout_from_picture(bsk_grid(48, 80, 16), "xx..x/xx.../..x.x");
  char text[32];
  assert_ok(bsk_layout_draw(layout, 0, 5, text, sizeof text));
  assert_string_equal(text, "##..#\n##...\n..#.#\n");
  assert_ok(bsk_layout_draw(layout, 0, 3, text, sizeof text));
  assert_string_equal(text, "#.+\n.+#\n");
  assert_refused(bsk_layout_draw(layout, 0, 5, text, 18), BSK_ERROR_INVALID, "needs 19");
  assert_refused(bsk_layout_draw(layout, 1, 5, text, 32), BSK_ERROR_INVALID, "pattern is 1");
  assert_refused(bsk_layout_draw(layout, 0, 0, text, 32), BSK_ERROR_INVALID, "side is 0");
  bsk_layout_destroy(layout);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(algebra_agrees_with_the_masks),
      cmocka_unit_test(mismatched_layouts_are_refused),
      cmocka_unit_test(pictures_shrink_to_fit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
