// Quantising against its definition, to the bit.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/tensor.h"

static int64_t scale_index(const tensor *in, int64_t rows, int64_t height, int64_t at) {
  const int64_t matrix = at / (in->rows * in->cols), row = at / in->cols % in->rows;
  return (matrix * ((rows + height - 1) / height) + row / height) * ((in->cols + 127) / 128) +
         at % in->cols / 128;
}

static void check_quantised(const tensor *in, int64_t rows, int64_t height, const tensor *out,
                            const tensor *scales) {
  const float most = out->operand.type == BSK_F8_E4M3 ? 448 : 57344;
  double *largest = zeroed(scales->count, sizeof *largest);
  for (int64_t at = 0; at < in->count; at++)
    if (at / in->cols % in->rows < rows) {
      double *own = &largest[scale_index(in, rows, height, at)];
      *own = fmax(*own, fabs(in->values[at]));
    }
  for (int64_t i = 0; i < scales->count; i++)
    assert_true(scales->values[i] == fmaxf((float)largest[i] / most, FLT_MIN));
  for (int64_t at = 0; at < in->count; at++) {
    if (in->offsets[at] < 0) continue;
    const float quotient =
        at / in->cols % in->rows < rows
            ? (float)in->values[at] / (float)scales->values[scale_index(in, rows, height, at)]
            : NAN;
    const double expected =
        isnan(quotient) ? NAN
                        : rounded(out->operand.type, fmin(fmax((double)quotient, -most), most));
    if (!agrees(out->values[at], expected, 0))
      fail_test("element %ld is %g, not %g", (long)at, out->values[at], expected);
  }
  free(largest);
}

// Rows differ widely in size, and some are zero.
static void draw_values(tensor *in, rng *random) {
  for (int64_t at = 0; at < in->count; at++)
    in->values[at] =
        at / in->cols % 7 == 3 ? 0 : ldexp(rng_normal(random), (int)(at / in->cols % 19) - 9);
  if (in->count) in->values[rng_below(random, in->count)] = NAN;
  tensor_upload(in, 1000);
}

static bool run_seed(target *on, uint64_t seed) {
  rng random = {seed + 1};
  const int64_t batch = 1 + one_in(&random, 3), heads = 1 + one_in(&random, 4);
  const bsk_spread spread = seed % 2 ? BSK_PER_1X128 : BSK_PER_128X128;
  bsk_operand operand =
      bsk_dense(draw_extent(&random, 300), draw_extent(&random, 300), BSK_F16 + seed % 3);
  if (!one_in(&random, 4)) operand.row_stride = (operand.cols + 15) / 16 * 16;
  bsk_layout *layout = NULL;
  if (one_in(&random, 3)) {
    const bsk_block_grid grid = bsk_grid(operand.rows, operand.cols, 16 << rng_below(&random, 5));
    layout = layout_by_chance(bsk_grid_batched(grid, batch, 1), &random, 60);
    operand = bsk_sparse(layout, operand.type);
  }
  tensor in = tensor_new(on->context, operand = bsk_batched(operand, batch, heads));
  operand.type = one_in(&random, 4) ? BSK_F8_E5M2 : BSK_F8_E4M3;
  tensor out = tensor_new(on->context, operand);
  if (!layout && batch * heads == 1 && one_in(&random, 2))
    operand.rows = rng_below(&random, in.rows + 1);
  tensor scales = tensor_new(on->context, bsk_dense(1, bsk_scale_count(operand, spread), BSK_F32));
  draw_values(&in, &random);

  bsk_plan *plan;
  assert_ok(bsk_quantise_plan(
      on->context, BSK_QUANTISE(.in = in.operand, .out = out.operand, .spread = spread), &plan));
  assert_ok(bsk_quantise(plan,
                         BSK_QUANTISE_ARGS(.in = in.data, .out = out.data, .scales = scales.data,
                                           .rows = &operand.rows),
                         NULL));
  tensor_download(&out), tensor_download(&scales);
  check_quantised(&in, operand.rows, spread == BSK_PER_1X128 ? 1 : 128, &out, &scales);
  bsk_plan_destroy(plan);
  tensor_free(&in), tensor_free(&out), tensor_free(&scales);
  bsk_layout_destroy(layout);
  return true;
}

static void random_matrices(void **state) { run_random_cases(*state, 48, run_seed); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_matrices)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
