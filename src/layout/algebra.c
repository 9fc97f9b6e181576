// Transpose, union, intersection and the structural product.
#include "layout/algebra.h"

#include <bsk/layout_algebra.h>
#include <string.h>

#include "core/arithmetic.h"

static bool same_grid(bsk_block_grid a, bsk_block_grid b) {
  return a.batch == b.batch && a.heads == b.heads && a.rows == b.rows && a.cols == b.cols &&
         a.block == b.block && a.block_height == b.block_height;
}

bool bsk_layouts_equal(const bsk_layout *a, const bsk_layout *b) {
  if (a == b || a->is_dynamic || b->is_dynamic) return a == b;
  return same_grid(a->grid, b->grid) &&
         memcmp(a->starts, b->starts, (bsk_stacked_rows(a) + 1) * sizeof *a->starts) == 0 &&
         (a->blocks == 0 || memcmp(a->columns, b->columns, a->blocks * sizeof *a->columns) == 0);
}

void bsk_note_block(bsk_list *keys, int32_t stacked_row, int32_t block_col) {
  const int64_t key = (int64_t)stacked_row << 32 | block_col;
  bsk_list_append(keys, &key, 1);
}

static int rising(const void *left, const void *right) {
  const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
  return (a > b) - (a < b);
}

void bsk_builder_add_noted(bsk_layout_builder *builder, bsk_list *keys) {
  if (keys->status != BSK_OK) builder->columns.status = keys->status;
  int64_t *key = keys->items;
  if (keys->count > 1) qsort(key, keys->count, sizeof *key, rising);
  for (int64_t i = 0; i < keys->count; i++)
    if (i == 0 || key[i] != key[i - 1]) bsk_builder_add(builder, key[i] >> 32, key[i] & INT32_MAX);
  keys->count = 0;
}

bsk_status bsk_layout_transpose(const bsk_layout *layout, bsk_layout **result) {
  BSK_REQUIRE(layout);
  BSK_REQUIRE(result);
  BSK_TRY(bsk_require_static("layout", layout));
  BSK_TRY(bsk_require_square("layout", layout->grid));
  return bsk_layout_mirror(layout, NULL, result);
}

static bsk_status join_level(const char *level, int64_t a, int64_t b, int64_t *joined) {
  if (a != b && a != 1 && b != 1)
    return BSK_INVALID("a has %s %" PRId64 " and b has %" PRId64 "; they must agree, or one be 1",
                       level, a, b);
  *joined = a == 1 ? b : a;
  return BSK_OK;
}

// The result has a's rows and b's columns.
static bsk_status result_grid(const bsk_layout *a, const bsk_layout *b, bsk_block_grid *grid) {
  BSK_TRY(bsk_require_static("a", a));
  BSK_TRY(bsk_require_static("b", b));
  if (a->grid.block != b->grid.block)
    return BSK_INVALID("a has blocks of %d and b of %d; they must be the same", a->grid.block,
                       b->grid.block);
  if (a->block_height != b->block_height)
    return BSK_INVALID("a has blocks of %d rows and b of %d; they must be the same",
                       a->block_height, b->block_height);
  *grid = bsk_grid_rectangular(a->grid.rows, b->grid.cols, a->block_height, a->block_width);
  BSK_TRY(join_level("batch", a->grid.batch, b->grid.batch, &grid->batch));
  BSK_TRY(join_level("heads", a->grid.heads, b->grid.heads, &grid->heads));
  return bsk_grid_check(*grid);
}

static bsk_status refuse_shapes(const bsk_layout *a, const bsk_layout *b, const char *rule) {
  return BSK_INVALID("a is %" PRId64 " x %" PRId64 " and b is %" PRId64 " x %" PRId64 "; %s",
                     a->grid.rows, a->grid.cols, b->grid.rows, b->grid.cols, rule);
}

// The row of `layout` that goes with a stacked row of `result`.
static bsk_entry_range matching_row(const bsk_layout *layout, const bsk_layout *result,
                                    int32_t stacked_row, int32_t block_row) {
  const int32_t pattern = stacked_row / result->block_rows;
  return bsk_layout_row(layout, pattern / result->grid.heads, pattern % result->grid.heads,
                        block_row);
}

// A union, intersection or product in the making.
typedef struct combination {
  const bsk_layout *a, *b;
  // Counts the blocks of a stacked row of the result, and notes them unless `found` is NULL.
  int32_t (*find_row)(struct combination *of, int32_t row, bsk_list *found);
  int quorum;        // of the two layouts that must store a block; not for a product
  uint32_t *seen_in; // a product's: for each block column, the last visit that reached it
  uint32_t visit;
  bsk_layout_builder builder;
} combination;

// Counting first takes no memory for the result, so one that is too large is refused cheaply.
static bsk_status build_combination(combination *of, int64_t least_blocks, bsk_layout **result) {
  bsk_layout_builder *builder = &of->builder;
  int64_t blocks = least_blocks < INT32_MAX ? 0 : least_blocks;
  for (int32_t row = 0; bsk_builder_needs_row(builder, row) && blocks < INT32_MAX; row++)
    blocks += of->find_row(of, row, NULL);
  if (blocks >= INT32_MAX) builder->columns.status = bsk_check_block_count(blocks);

  bsk_list found = BSK_LIST(int64_t);
  for (int32_t row = 0; bsk_builder_needs_row(builder, row); row++) {
    of->find_row(of, row, &found);
    bsk_builder_add_noted(builder, &found);
  }
  free(found.items);
  return bsk_builder_finish(builder, result);
}

static int32_t find_merged_row(combination *of, int32_t row, bsk_list *found) {
  const bsk_layout *a = of->a, *b = of->b, *result = of->builder.layout;
  bsk_row_merge merge = {0};
  bsk_merge_add(&merge, a->columns, matching_row(a, result, row, row % a->block_rows));
  bsk_merge_add(&merge, b->columns, matching_row(b, result, row, row % a->block_rows));
  int32_t count = 0;
  while (bsk_merge_next(&merge)) {
    if (__builtin_popcount(merge.present) < of->quorum) continue;
    if (found) bsk_note_block(found, row, merge.column);
    count++;
  }
  return count;
}

// Keeps the blocks that at least `quorum` of the two layouts store.
static bsk_status combine(const bsk_layout *a, const bsk_layout *b, int quorum,
                          bsk_layout **result) {
  BSK_REQUIRE(a);
  BSK_REQUIRE(b);
  BSK_REQUIRE(result);
  if (a->grid.rows != b->grid.rows || a->grid.cols != b->grid.cols)
    return refuse_shapes(a, b, "they must be the same");
  bsk_block_grid grid;
  BSK_TRY(result_grid(a, b, &grid));
  const int64_t patterns = grid.batch * grid.heads;
  const int64_t larger = bsk_max(bsk_blocks_over(a, patterns), bsk_blocks_over(b, patterns));
  combination merge = {.a = a, .b = b, .find_row = find_merged_row, .quorum = quorum};
  BSK_TRY(bsk_builder_start(&merge.builder, grid));
  return build_combination(&merge, quorum == 1 ? larger : 0, result);
}

bsk_status bsk_layout_union(const bsk_layout *a, const bsk_layout *b, bsk_layout **result) {
  return combine(a, b, 1, result);
}

bsk_status bsk_layout_intersection(const bsk_layout *a, const bsk_layout *b, bsk_layout **result) {
  return combine(a, b, 2, result);
}

// A row of the product is at least as long as each row of b that it adds up.
static int64_t least_product_blocks(const bsk_layout *a, const bsk_layout *b,
                                    const bsk_layout *product) {
  int64_t blocks = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(product) && blocks < INT32_MAX; row++) {
    const bsk_entry_range left = matching_row(a, product, row, row % a->block_rows);
    int32_t longest = 0;
    for (int32_t i = left.first; i < left.end; i++) {
      const bsk_entry_range right = matching_row(b, product, row, a->columns[i]);
      longest = bsk_max(longest, right.end - right.first);
    }
    blocks += longest;
  }
  return blocks;
}

static int32_t find_product_row(combination *of, int32_t row, bsk_list *found) {
  const bsk_layout *a = of->a, *b = of->b;
  const bsk_entry_range left = matching_row(a, of->builder.layout, row, row % a->block_rows);
  const uint32_t visit = ++of->visit;
  int32_t count = 0;
  for (int32_t i = left.first; i < left.end && count < b->block_cols; i++) {
    const bsk_entry_range right = matching_row(b, of->builder.layout, row, a->columns[i]);
    for (int32_t j = right.first; j < right.end; j++) {
      if (of->seen_in[b->columns[j]] == visit) continue;
      of->seen_in[b->columns[j]] = visit;
      if (found) bsk_note_block(found, row, b->columns[j]);
      count++;
    }
  }
  return count;
}

bsk_status bsk_layout_product(const bsk_layout *a, const bsk_layout *b, bsk_layout **result) {
  BSK_REQUIRE(a);
  BSK_REQUIRE(b);
  BSK_REQUIRE(result);
  if (a->grid.cols != b->grid.rows) return refuse_shapes(a, b, "they must be m x k and k x n");
  bsk_block_grid grid;
  BSK_TRY(result_grid(a, b, &grid));
  BSK_TRY(bsk_require_square("a", grid));
  combination product = {.a = a, .b = b, .find_row = find_product_row};
  BSK_TRY(bsk_builder_start(&product.builder, grid));
  product.seen_in = BSK_NEW(uint32_t, b->block_cols);
  if (!product.seen_in) product.builder.columns.status = BSK_ERROR_OUT_OF_MEMORY;
  const bsk_status status =
      build_combination(&product, least_product_blocks(a, b, product.builder.layout), result);
  free(product.seen_in);
  return status;
}
