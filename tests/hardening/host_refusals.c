// Bad input to the functions that have no plan, and problems past the limits.
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "hardening/builders.h"
#include "support/devices.h"

#define INVALID(call, words) assert_refused(call, BSK_ERROR_INVALID, words)

static void builders_refuse_bad_grids(void **state) {
  sources from = sources_new(((target *)*state)->context);
  const bsk_block_grid good = bsk_grid(32, 32, 16);
  bsk_block_grid dirty = good;
  dirty.reserved[6] = 1;
  bsk_layout *layout = NULL;
  for (int which = 0; which < BUILDERS; which++)
    INVALID(build_layout(which, &from, good, NULL), "is NULL");
  for (int which = 0; which < GRID_BUILDERS; which++) {
    INVALID(build_layout(which, &from, bsk_grid(32, 32, 0), &layout), "grid.block is 0");
    INVALID(build_layout(which, &from, bsk_grid(-32, 32, 16), &layout), "negative");
    INVALID(build_layout(which, &from, dirty, &layout), "grid.reserved");
    assert_refused(build_layout(which, &from, bsk_grid(INT64_MAX, INT64_MAX, 16), &layout),
                   BSK_ERROR_UNSUPPORTED, "2^31");
    assert_refused(
        build_layout(which, &from, bsk_grid_batched(good, INT64_MAX, INT64_MAX), &layout),
        BSK_ERROR_UNSUPPORTED, "2^31");
  }
  assert_null(layout);
  sources_free(&from);
}

static void builders_refuse_bad_sources(void **state) {
  bsk_context *context = ((target *)*state)->context;
  sources from = sources_new(context);
  const bsk_block_grid grid = bsk_grid(32, 32, 16);
  static const int64_t ones[] = {1, 1, 1};
  const void *odd = (const char *)ones + 2;
  const bsk_operand operand = from.values.operand;
  const char *values = from.values.data;
  bsk_layout *made = NULL;
  INVALID(bsk_layout_from_mask(grid, NULL, &made), "mask is NULL");
  INVALID(bsk_layout_from_bsr(grid, NULL, &made), "bsr is NULL");
  INVALID(bsk_layout_from_bsr(grid, BSK_BSR(.columns = ones), &made), "row_offsets is NULL");
  INVALID(bsk_layout_from_bsr(grid, BSK_BSR(.row_offsets = odd), &made), "aligned to 4");
  INVALID(bsk_layout_from_bsr(grid, BSK_BSR(.row_offsets = ones, .blocks = 1), &made),
          "columns is NULL");
  INVALID(bsk_layout_from_bsr(grid, BSK_BSR(.row_offsets = ones, .blocks = -1), &made),
          "blocks is -1");
  INVALID(bsk_layout_from_bsr(grid, BSK_BSR(.index_type = BSK_F32), &made), "index_type");
  INVALID(bsk_layout_from_blocks(grid, NULL, NULL, &made), "coordinates is NULL");
  INVALID(bsk_layout_from_blocks(grid, BSK_COORDINATES(.count = 1, .rows = ones), NULL, &made),
          "cols is NULL");
  INVALID(bsk_layout_from_elements(grid, BSK_COORDINATES(.count = 1, .rows = odd), NULL, &made),
          "aligned to 4");
  INVALID(bsk_layout_from_elements(grid, BSK_COORDINATES(.count = INT64_MAX, .rows = ones), NULL,
                                   &made),
          "2^56");
  INVALID(bsk_layout_from_elements(grid, BSK_COORDINATES(.base = 2), NULL, &made), "base is 2");
  INVALID(bsk_layout_random(grid, 2, 0, &made), "density is 2");
  INVALID(bsk_layout_block_diagonal(grid, 2, ones, NULL, &made), "block_cols is NULL");
  INVALID(bsk_layout_block_diagonal(grid, INT64_MAX, ones, ones, &made), "2^56");
  INVALID(bsk_layout_causal(grid, 2, &made), "diagonal is 2");
  INVALID(bsk_layout_window(grid, 1, 2, 0, &made), "causality is 2");
  INVALID(bsk_layout_global(grid, NULL, 1, &made), "tokens is NULL");
  INVALID(bsk_layout_documents(grid, NULL, 1, &made), "lengths is NULL");
  INVALID(bsk_layout_strided(grid, 0, &made), "stride_blocks is 0");
  INVALID(bsk_layout_moved(NULL, 0, grid, &made), "layout is NULL");
  INVALID(bsk_layout_moved(from.layout, -1, grid, &made), "mapping is -1");
  INVALID(bsk_layout_transpose(NULL, &made), "layout is NULL");
  INVALID(bsk_layout_union(NULL, from.layout, &made), "a is NULL");
  INVALID(bsk_layout_intersection(from.layout, NULL, &made), "b is NULL");
  INVALID(bsk_layout_product(NULL, from.layout, &made), "a is NULL");
  INVALID(bsk_layout_product(from.layout, NULL, &made), "b is NULL");

#define SURVEY(context, ...)                                                                       \
  bsk_layout_from_values(context, BSK_SURVEY(.operand = operand, .block = 16, __VA_ARGS__), NULL,  \
                         &made)
#define REACH(context, ...)                                                                        \
  bsk_layout_from_indices(context, grid, BSK_INDICES(.index = operand, __VA_ARGS__), NULL, &made)
  INVALID(bsk_layout_from_values(context, NULL, NULL, &made), "survey is NULL");
  INVALID(SURVEY(NULL, .values = values), "context is NULL");
  INVALID(SURVEY(context, .values = NULL), "values is NULL");
  INVALID(SURVEY(context, .values = values + 4), "alignment");
  INVALID(SURVEY(context, .values = values, .selection = 3), "selection is 3");
  INVALID(bsk_layout_from_indices(context, grid, NULL, NULL, &made), "indices is NULL");
  INVALID(REACH(NULL, .values = values), "context is NULL");
  INVALID(REACH(context, .values = NULL), "values is NULL");
  INVALID(REACH(context, .values = values + 4), "alignment");
  INVALID(REACH(context, .values = values, .axis = 4), "axis is 4");
  assert_null(made);
  sources_free(&from);
}

static void exports_and_conversions_write_nothing(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout = layout_from_picture(bsk_grid(32, 32, 16), "x./xx");
  static const float untouched[64], ones[] = {1, 1};
  float out[64] = {0};
  char *text = (char *)out;
  INVALID(bsk_layout_to_mask(NULL, (uint8_t *)out), "layout is NULL");
  INVALID(bsk_layout_to_mask(layout, NULL), "mask is NULL");
  INVALID(bsk_layout_to_bsr(NULL, BSK_I32, 0, out, out + 8), "layout is NULL");
  INVALID(bsk_layout_to_bsr(layout, BSK_I32, 0, NULL, out), "row_offsets is NULL");
  INVALID(bsk_layout_to_bsr(layout, BSK_I32, 0, out, NULL), "columns is NULL");
  INVALID(bsk_layout_to_bsr(layout, BSK_I32, 0, out, text + 33), "aligned to 4");
  INVALID(bsk_layout_to_bsr(layout, BSK_I32, 0, out, out + 2), "overlaps");
  INVALID(bsk_layout_to_bsr(layout, 99, 0, out, out + 8), "index_type");
  INVALID(bsk_layout_draw(NULL, 0, 4, text, sizeof out), "layout is NULL");
  INVALID(bsk_layout_draw(layout, 0, 4, NULL, sizeof out), "text is NULL");
  INVALID(bsk_layout_draw(layout, 0, 4, text, 6), "needs 7");
  INVALID(bsk_from_floats(BSK_F16, NULL, 2, out), "floats is NULL");
  INVALID(bsk_from_floats(BSK_F16, ones, 2, text + 1), "aligned to 2");
  INVALID(bsk_from_floats(BSK_F16, ones, SIZE_MAX, out), "2^56");
  INVALID(bsk_to_floats(BSK_F16, NULL, 2, out), "elements is NULL");
  INVALID(bsk_to_floats(BSK_F16, out, 2, out), "overlaps");
  INVALID(bsk_copy(NULL, out, ones, 4, NULL), "context is NULL");
  INVALID(bsk_copy(context, NULL, ones, 4, NULL), "to is NULL");
  INVALID(bsk_copy(context, out, NULL, 4, NULL), "from is NULL");
  INVALID(bsk_copy(context, out, ones, SIZE_MAX, NULL), "2^56");
  INVALID(bsk_copy(context, out + 1, out, 8, NULL), "overlaps");

  const bsk_operand square = bsk_dense(16, 16, BSK_F16);
  const bsk_matmul_params *product = BSK_MATMUL(.a = square, .b = square, .out = square);
  INVALID(bsk_matmul_tune(NULL, product, text), "context is NULL");
  INVALID(bsk_matmul_tune(context, NULL, text), "params is NULL");
  INVALID(bsk_matmul_tune(context, product, NULL), "text is NULL");
  INVALID(bsk_matmul_check(NULL, product, (const char **)out), "context is NULL");
  INVALID(bsk_matmul_check(context, BSK_MATMUL(.a = square), (const char **)out), "b.format");
  assert_memory_equal(out, untouched, sizeof out);
  bsk_layout_destroy(layout);
}

static void *allocate_oddly(void *user, size_t bytes) {
  (void)bytes;
  return (char *)user + 4;
}

static void count_release(void *user, void *memory) {
  (void)memory;
  ++*(int *)user;
}

static void contexts_refuse_bad_parameters(void **state) {
  bsk_context *made = NULL;
  void *memory = NULL;
  INVALID(bsk_context_create(NULL, NULL), "context is NULL");
  INVALID(bsk_context_create(BSK_CONTEXT(.backend = 3), &made), "backend is 3");
  INVALID(bsk_context_create(BSK_CONTEXT(.device = -1), &made), "device is -1");
  INVALID(bsk_context_create(BSK_CONTEXT(.log_level = 5), &made), "log_level is 5");
  INVALID(bsk_context_create(BSK_CONTEXT(.allocate = allocate_oddly), &made), "both or neither");
  INVALID(bsk_alloc(NULL, 1, &memory), "context is NULL");
  INVALID(bsk_alloc(((target *)*state)->context, 1, NULL), "memory is NULL");
  INVALID(bsk_wait(NULL, NULL), "context is NULL");
  assert_null(made);

  _Alignas(16) int releases[4] = {0};
  assert_ok(bsk_context_create(
      BSK_CONTEXT(.allocate = allocate_oddly, .release = count_release, .user = releases), &made));
  INVALID(bsk_alloc(made, 1, &memory), "not aligned");
  assert_true(releases[0] == 1 && !memory);
  bsk_context_destroy(made);
}

static void queries_and_constructors_take_anything(void **state) {
  bsk_context_destroy(NULL), bsk_layout_destroy(NULL), bsk_plan_destroy(NULL);
  bsk_free(NULL, NULL), bsk_free(((target *)*state)->context, NULL);
  assert_true(!bsk_context_backend(NULL) && !bsk_context_compute_capability(NULL));
  assert_true(!*bsk_context_device_name(NULL) && !*bsk_plan_variant(NULL));
  assert_true(!bsk_plan_workspace_bytes(NULL) && !bsk_layout_grid(NULL).rows);
  assert_true(!bsk_layout_block_rows(NULL) && !bsk_layout_block_cols(NULL));
  assert_true(!bsk_layout_blocks(NULL) && bsk_layout_density(NULL) == 0);
  assert_int_equal(bsk_layout_find(NULL, 0, 0, 0), -1);
  assert_true(!bsk_matmul_variant(-1) && !bsk_attention_variant(1000) && !bsk_type_size(-1));
  assert_string_equal(bsk_status_name(99), "unknown status");
  assert_string_equal(bsk_type_name(99), "unknown");
  const bsk_operand bad[] = {
      bsk_sparse(NULL, BSK_F16),
      bsk_transposed(bsk_dense(INT64_MIN, INT64_MAX, 99)),
      bsk_batched(bsk_dense(INT64_MAX, INT64_MAX, BSK_F16), INT64_MAX, INT64_MIN),
      bsk_compressed(bsk_dense(INT64_MAX, INT64_MIN, BSK_F32), BSK_FORMAT_2_4_V1),
      bsk_compressed(bsk_dense(64, 64, BSK_F16), 99),
      bsk_interleaved_heads(INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX, BSK_F16)};
  for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(bsk_operand_bytes(bad[i]), 0);
}

static bsk_layout *full(int64_t heads, int64_t block_rows, int64_t block_cols, int32_t block) {
  bsk_layout *layout;
  assert_ok(bsk_layout_full(
      bsk_grid_batched(bsk_grid(block_rows * block, block_cols * block, block), 1, heads),
      &layout));
  return layout;
}

// Each of these would fill gigabytes if it began to build.
#define TOO_LARGE(call) assert_refused(call, BSK_ERROR_UNSUPPORTED, "2^31")

static void layouts_past_the_limits_are_refused_at_once(void **state) {
  (void)state;
  const bsk_block_grid huge = bsk_grid(1 << 21, 1 << 21, 16);
  bsk_layout *column = full(1, 1 << 16, 1, 16), *row = full(1, 1, 1 << 16, 16),
             *one = full(1, 1, 1, 16);
  bsk_layout *square = full(1, 1 << 8, 1 << 8, 16), *many, *made = NULL;
  assert_ok(
      bsk_layout_random(bsk_grid_batched(bsk_grid(1 << 12, 1 << 12, 16), 1 << 15, 1), 0, 0, &many));
  const clock_t start = clock();
  TOO_LARGE(bsk_layout_full(huge, &made));
  TOO_LARGE(bsk_layout_causal(huge, BSK_DIAGONAL_TOP_LEFT, &made));
  TOO_LARGE(bsk_layout_strided(huge, 2, &made));
  TOO_LARGE(bsk_layout_documents(huge, &huge.rows, 1, &made));
  TOO_LARGE(bsk_layout_block_diagonal(huge, 1, (int64_t[]){1 << 17}, (int64_t[]){1 << 17}, &made));
  TOO_LARGE(bsk_layout_product(column, row, &made));
  TOO_LARGE(bsk_layout_union(many, square, &made));
  TOO_LARGE(bsk_layout_moved(one, BSK_MAP_REPEAT, huge, &made));
  assert_true(clock() - start < CLOCKS_PER_SEC);
  assert_null(made);
  bsk_layout *all[] = {column, row, one, square, many};
  for (size_t i = 0; i < COUNT_OF(all); i++) bsk_layout_destroy(all[i]);
}

// Each row of the product adds up four short rows, so that no bound shows its size.
static void product_past_the_limit_is_counted(void **state) {
  if (on_gpu(*state)) skip();
  const int64_t quarter = 1 << 13, ones[] = {1, 1, 1, 1},
                widths[] = {quarter, quarter, quarter, quarter};
  bsk_layout *tall = full(1, 1 << 17, 4, 16), *wide, *made = NULL;
  assert_ok(bsk_layout_block_diagonal(bsk_grid(64, 64 * quarter, 16), 4, ones, widths, &wide));
  struct rusage before, after;
  getrusage(RUSAGE_SELF, &before);
  assert_refused(bsk_layout_product(tall, wide, &made), BSK_ERROR_UNSUPPORTED,
                 "2147483648 blocks or more");
  getrusage(RUSAGE_SELF, &after);
  assert_true(after.ru_maxrss - before.ru_maxrss < 64 << 10); // in KiB
  bsk_layout_destroy(tall);
  bsk_layout_destroy(wide);
}

static void tables_past_the_limits_are_refused_at_once(void **state) {
  (void)state;
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU), &context));
  pretend_to_be_hopper(context);
  const int64_t side = 1 << 16, heads = 1 << 11;
  bsk_layout *square = full(1, 256, 256, 256), *per_head;
  assert_ok(
      bsk_layout_random(bsk_grid_batched(bsk_grid(side, side, 256), 1, heads), 0, 0, &per_head));
  const bsk_operand tokens = bsk_batched(bsk_dense(side, 64, BSK_F16), 1, heads);
  const bsk_operand stored = bsk_batched(bsk_sparse(square, BSK_F32), 1, heads);
  const bsk_operand tall = bsk_dense(INT64_C(1) << 36, 16, BSK_F32);
  bsk_plan *plan = NULL;
  const clock_t start = clock();
  TOO_LARGE(bsk_matmul_plan(
      context, BSK_MATMUL(.a = tall, .b = bsk_dense(16, 16, BSK_F32), .out = tall), &plan));
  TOO_LARGE(bsk_matmul_plan(
      context, BSK_MATMUL(.a = bsk_sparse(per_head, BSK_F32), .b = stored, .out = stored), &plan));
  TOO_LARGE(bsk_attention_backward_plan(
      context,
      BSK_ATTENTION(.layout = square, .q = tokens, .k = tokens, .v = tokens, .out = tokens,
                    .mask = bsk_sparse(per_head, BSK_U8), .variant = "sm80"),
      &plan));
  assert_true(clock() - start < CLOCKS_PER_SEC);
  assert_null(plan);
  bsk_layout_destroy(square);
  bsk_layout_destroy(per_head);
  bsk_context_destroy(context);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(builders_refuse_bad_grids),
      cmocka_unit_test(builders_refuse_bad_sources),
      cmocka_unit_test(exports_and_conversions_write_nothing),
      cmocka_unit_test(contexts_refuse_bad_parameters),
      cmocka_unit_test(queries_and_constructors_take_anything),
      cmocka_unit_test(layouts_past_the_limits_are_refused_at_once),
      cmocka_unit_test(product_past_the_limit_is_counted),
      cmocka_unit_test(tables_past_the_limits_are_refused_at_once),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
