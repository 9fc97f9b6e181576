// One plan run at many sizes: at each point where it changes its kernel, and with a folded batch.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "matmul/plan.h"
#include "matmul/trial.h"

// The tokens repeat, so that the oracle's work does not grow with their number.
enum { PERIOD = 13 };

typedef enum product { Y, DX, DW } product;

typedef struct layer {
  bsk_context *context;
  product which;
  int64_t most_tokens;
  tensor w, x, dy;      // the latter two with one period of tokens
  buffer all_x, all_dy; // with all of them
  bsk_plan *plan;
  buffer workspace;
} layer;

static buffer repeated(const layer *it, const tensor *period) {
  const buffer all = buffer_new(it->context, 2 * it->most_tokens * period->cols, 16);
  void *bytes = zeroed(period->memory.bytes, 1);
  assert_ok(bsk_copy(it->context, bytes, period->data, period->memory.bytes, NULL));
  repeat_bytes(it->context, all.data, all.bytes, bytes, period->memory.bytes);
  free(bytes);
  return all;
}

static layer layer_new(const target *on, product which, bsk_operand w, int64_t most_tokens) {
  rng random = {w.rows + which};
  layer it = {on->context,
              which,
              most_tokens,
              .w = tensor_new(on->context, w),
              .x = tensor_new(on->context, bsk_dense(PERIOD, w.cols, w.type)),
              .dy = tensor_new(on->context, bsk_dense(PERIOD, w.rows, w.type))};
  tensor_fill_integers(&it.w, &random, -2, 2);
  tensor_fill_integers(&it.x, &random, -2, 2);
  tensor_fill_integers(&it.dy, &random, -2, 2);
  it.all_x = repeated(&it, &it.x);
  it.all_dy = repeated(&it, &it.dy);
  const bsk_operand x = bsk_dense(most_tokens, w.cols, w.type),
                    y = bsk_dense(most_tokens, w.rows, w.type);
  const bsk_matmul_params *products[] = {BSK_MATMUL(.a = x, .b = bsk_transposed(w), .out = y),
                                         BSK_MATMUL(.a = y, .b = w, .out = x),
                                         BSK_MATMUL(.a = bsk_transposed(y), .b = x, .out = w)};
  assert_ok(bsk_plan_product(on->context, products[which], &it.plan));
  it.workspace = buffer_new(on->context, bsk_plan_workspace_bytes(it.plan), 16);
  return it;
}

static void layer_free(layer *it) {
  bsk_plan_destroy(it->plan);
  tensor_free(&it->w), tensor_free(&it->x), tensor_free(&it->dy);
  buffer_free(&it->all_x), buffer_free(&it->all_dy), buffer_free(&it->workspace);
}

static const bsk_variant *variant_at(const layer *it, int64_t tokens) {
  const bsk_matmul_ladder *ladder = &((const bsk_planned_matmul *)it->plan)->ladder;
  bsk_matmul_run run = {.m = ladder->problem.m,
                        .n = ladder->problem.n,
                        .k = ladder->problem.k,
                        .workspace = it->workspace.data};
  *(it->which == DW ? &run.k : ladder->problem.swapped ? &run.n : &run.m) = tokens;
  double microseconds;
  return bsk_variant_for(it->context, ladder, &run, &microseconds);
}

static void run(const layer *it, int64_t tokens, void *out) {
  const bool dw = it->which == DW;
  assert_ok(bsk_run_product(it->plan,
                            BSK_MATMUL_ARGS(.a = (it->which == Y ? it->all_x : it->all_dy).data,
                                            .b = dw ? it->all_x.data : it->w.data, .out = out,
                                            .m = dw ? NULL : &tokens, .k = dw ? &tokens : NULL,
                                            .workspace = it->workspace.data,
                                            .workspace_bytes = it->workspace.bytes),
                            NULL));
}

static _Noreturn void fail_in_row(const layer *it, int64_t tokens, int64_t row) {
  fail_test("product %d of %" PRId64 " tokens on %s is wrong in row %" PRId64, it->which, tokens,
            variant_at(it, tokens)->name, row);
}

// A period of y or dx, and then a row of poison.
static uint16_t *expected_rows(const layer *it) {
  const tensor *w = &it->w, *in = it->which == Y ? &it->x : &it->dy;
  const int64_t cols = w->rows + w->cols - in->cols;
  float *sums = zeroed(PERIOD * cols, sizeof *sums);
  for (int64_t token = 0; token < PERIOD; token++)
    for (int64_t i = 0; i < w->count; i++) {
      const int64_t from = it->which == Y ? i % w->cols : i / w->cols;
      const int64_t to = it->which == Y ? i / w->cols : i % w->cols;
      sums[token * cols + to] += (float)(in->values[token * in->cols + from] * w->values[i]);
    }
  uint16_t *rows = zeroed((PERIOD + 1) * cols, sizeof *rows);
  assert_ok(bsk_from_floats(w->operand.type, sums, PERIOD * cols, rows));
  memset(rows + PERIOD * cols, POISON, cols * sizeof *rows);
  free(sums);
  return rows;
}

static void check_rows(const layer *it, int64_t tokens, const uint16_t *expected) {
  const int64_t cols = it->which == Y ? it->w.rows : it->w.cols;
  buffer out = buffer_new(it->context, 2 * it->most_tokens * cols, 16);
  run(it, tokens, out.data);
  const int64_t rows = bsk_min(tokens + 512, it->most_tokens); // as far as a tile could reach
  uint16_t *actual = zeroed(rows * cols, sizeof *actual);
  assert_ok(bsk_copy(it->context, actual, out.data, 2 * rows * cols, NULL));
  for (int64_t row = 0; row < rows; row++)
    if (memcmp(actual + row * cols, expected + (row < tokens ? row % PERIOD : PERIOD) * cols,
               2 * cols) != 0)
      fail_in_row(it, tokens, row);
  free(actual);
  buffer_free(&out);
}

static void check_gradient(const layer *it, int64_t tokens) {
  tensor dw = tensor_new(it->context, it->w.operand);
  run(it, tokens, dw.data);
  tensor_download(&dw);
  for (int64_t i = 0; i < dw.count; i++) {
    if (dw.offsets[i] < 0) continue;
    double sum = 0;
    for (int64_t token = 0; token < PERIOD; token++)
      sum += (double)bsk_ceil_div(bsk_max(tokens - token, 0), PERIOD) *
             it->dy.values[token * dw.rows + i / dw.cols] *
             it->x.values[token * dw.cols + i % dw.cols];
    if (dw.values[i] != rounded(dw.operand.type, sum)) fail_in_row(it, tokens, i / dw.cols);
  }
  tensor_free(&dw);
}

// Neighbouring kernels may take turns many times. Each is checked where it first starts, and on
// either side. Returns how many there were.
static int check_switch_points(const target *on, product which, bsk_operand w,
                               int64_t most_tokens) {
  layer it = layer_new(on, which, w, most_tokens);
  uint16_t *expected = which == DW ? NULL : expected_rows(&it);
  const bsk_variant *seen[BSK_MOST_RUNGS + BSK_MOST_CSR_KERNELS];
  int count = 0;
  for (int64_t first = 1; first <= most_tokens; first++) {
    const bsk_variant *variant = variant_at(&it, first);
    int known = 0;
    while (known < count && seen[known] != variant) known++;
    if (known < count) continue;
    seen[count++] = variant;
    for (int64_t tokens = first - 1; tokens <= bsk_min(first + 1, most_tokens); tokens++)
      which == DW ? check_gradient(&it, tokens) : check_rows(&it, tokens, expected);
  }
  assert_string_equal(variant_at(&it, most_tokens)->name, bsk_plan_variant(it.plan));
  which == DW ? check_gradient(&it, most_tokens) : check_rows(&it, most_tokens, expected);
  free(expected);
  layer_free(&it);
  return count;
}

static void every_rung_at_its_switch_points(void **state) {
  const target *on = *state;
  const int64_t side = is_fast(on) ? 2048 : 256, most_tokens = is_fast(on)  ? 8192
                                                               : on_gpu(on) ? 700
                                                                            : 30;
  for (int32_t block = 16; block <= 128; block *= 2) {
    bsk_layout *layout = layout_by_chance(bsk_grid(side + 128, side, block), &(rng){block}, 30);
    const bsk_operand w = bsk_sparse(layout, BSK_BF16);
    assert_true(check_switch_points(on, Y, w, most_tokens) > on_gpu(on));
    check_switch_points(on, DX, w, most_tokens);
    check_switch_points(on, DW, w, most_tokens);
    if (block == 128) check_switch_points(on, Y, compressed(w), most_tokens);
    bsk_layout_destroy(layout);
  }
  check_switch_points(on, Y, compressed(bsk_dense(side, side, BSK_F16)), most_tokens);
  check_switch_points(on, Y, bsk_dense(side, side, BSK_F16), most_tokens);
}

static bool folds(const target *on, const bsk_matmul_params *params) {
  bsk_plan *plan;
  assert_ok(bsk_plan_product(on->context, params, &plan));
  const bool folded = ((const bsk_planned_matmul *)plan)->folded_matrices > 0;
  bsk_plan_destroy(plan);
  return folded;
}

static void a_batch_that_shares_weights_folds_into_the_tokens(void **state) {
  target *on = *state;
  bsk_layout *layout = layout_by_chance(bsk_grid(96, 128, 32), &(rng){1}, 60);
  for (int64_t tokens = 1; tokens <= 5; tokens += 4) {
    const bsk_matmul_params params =
        *BSK_MATMUL(.a = bsk_batched(bsk_dense(tokens, 128, BSK_F16), 3, 7),
                    .b = bsk_transposed(bsk_sparse(layout, BSK_F16)),
                    .out = bsk_batched(bsk_dense(tokens, 96, BSK_F16), 3, 7), .bias = BSK_PER_COL);
    assert_int_equal(folds(on, &params), on_gpu(on));
    assert_true(run_trial(on, (trial){.params = params}));
    assert_true(run_trial(on, (trial){.params = params, .args.m = &(int64_t){tokens - 1}}));

    bsk_matmul_params others[] = {params, params, params};
    others[0].a_scale = BSK_PER_ROW;
    others[1].out.batch_stride += 8;
    others[2].a = bsk_batched(others[2].a, 3, 1);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
      assert_false(folds(on, &others[i]));
      assert_true(run_trial(on, (trial){.params = others[i]}));
    }
  }
  bsk_layout_destroy(layout);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_rung_at_its_switch_points),
      cmocka_unit_test(a_batch_that_shares_weights_folds_into_the_tokens),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
