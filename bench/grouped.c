#include "grouped.h"

#include <math.h>

enum { ROW_SAMPLES = 24, SUM_SAMPLES = 2 }; // the latter read a column, an element at a time

static bool has_gradient(const grouped_product *product) {
  return product->params.activation == BSK_ACTIVATION_SWIGLU_GRADIENT;
}

bool plan_grouped(bench *on, grouped_product *product, bench_result *result) {
  bsk_matmul_params *params = &product->params;
  params->size = sizeof *params, params->variant = on->variant;
  params->a = product->a.operand, params->b = product->b.operand,
  params->out = product->out.operand;
  const double start = now_ms();
  BENCH_TRY(bsk_matmul_plan(on->context, params, &product->plan));
  result->plan_ms += now_ms() - start;
  result->variant = bsk_plan_variant(product->plan);
  bench_own_plan(on, product->plan);
  return true;
}

bool queue_grouped(const grouped_product *product, bsk_stream stream) {
  const bsk_matmul_params *params = &product->params;
  BENCH_TRY(bsk_matmul(
      product->plan,
      BSK_MATMUL_ARGS(.a = product->a.data, .b = product->b.data, .out = product->out.data,
                      .a_scale = product->scales[0].data, .b_scale = product->scales[1].data,
                      .second_output = params->second_output ? product->gates.data : NULL,
                      .saved_input = has_gradient(product) ? product->gates.data : NULL,
                      .alpha = &product->alpha, .offsets = product->groups->offsets,
                      .sources = params->gathered ? product->groups->sources : NULL),
      stream));
  return true;
}

bool read_row(bench *on, const bench_matrix *matrix, int64_t row, float **values) {
  const bsk_operand *operand = &matrix->operand;
  const size_t size = bsk_type_size(operand->type);
  void *raw = bench_host_array(on, operand->cols, size);
  *values = bench_host_array(on, operand->cols, sizeof **values);
  BENCH_TRY(bsk_copy(on->context, raw, (char *)matrix->data + row * operand->row_stride * size,
                     operand->cols * size, NULL));
  BENCH_TRY(bsk_to_floats(operand->type, raw, operand->cols, *values));
  return true;
}

bool expect_element(bench *on, const bench_matrix *matrix, int64_t which, int64_t row, int64_t col,
                    double expected, double error) {
  const int64_t offset = element_offset(&matrix->operand, which, row, col);
  double actual = expected;
  if (offset >= 0 && !read_element(on, matrix, offset, &actual)) return false;
  return fabs(actual - expected) <=
             error + unit_roundoff(matrix->operand.type) * (fabs(expected) + error) ||
         bench_fail("element (%ld, %ld) of matrix %ld is %g, not %g", (long)row, (long)col,
                    (long)which, actual, expected);
}

typedef struct sum {
  double value, error;
} sum;

static int64_t source_of(const grouped_product *product, int64_t row) {
  return product->params.gathered ? product->groups->sources_on_host[row] : row;
}

static double block_scales(const grouped_product *product, int64_t group, int64_t source, int64_t k,
                           int64_t col) {
  if (!product->params.a_scale) return 1;
  const bsk_operand *weights = &product->b.operand;
  const int64_t down = (weights->rows + 127) / 128, across = (weights->cols + 127) / 128;
  return random_element(&product->scales[0], 0, 0, source * across + k / 128) *
         random_element(&product->scales[1], 0, 0, (group * down + col / 128) * across + k / 128);
}

// Hopper keeps 13 bits of fp8 sums.
static sum multiply(const grouped_product *product, const float *tokens, int64_t group, int64_t row,
                    int64_t col) {
  const bsk_operand *a = &product->a.operand;
  const bench_matrix weights = transposed(product->b); // 2:4 groups lie along its rows
  double value = 0, magnitude = 0;
  for (int64_t k = 0; k < a->cols; k++) {
    const double term = product->alpha * tokens[k] * random_element(&weights, group, col, k) *
                        block_scales(product, group, source_of(product, row), k, col);
    value += term, magnitude += fabs(term);
  }
  return (sum){value,
               magnitude * (bsk_type_size(a->type) == 1 ? 0x1p-10 : (double)a->cols * 0x1p-23)};
}

static bool check_in_row(bench *on, const grouped_product *product, int64_t group, int64_t row) {
  const bench_matrix *out = &product->out;
  const int64_t width = out->operand.cols >> has_gradient(product), col = random_below(width);
  float *tokens, *gates;
  if (!read_row(on, &product->a, source_of(product, row), &tokens)) return false;
  const sum first = multiply(product, tokens, group, row, col);
  if (!product->params.activation)
    return expect_element(on, out, 0, row, col, first.value, first.error);
  if (!has_gradient(product)) {
    const sum up = multiply(product, tokens, group, row, width + col);
    const double gate = first.value / (1 + exp(-first.value));
    return expect_element(on, out, 0, row, col, gate * up.value,
                          1.2 * first.error * fabs(up.value) + fabs(gate) * up.error) &&
           (!product->params.second_output ||
            expect_element(on, &product->gates, 0, row, width + col, up.value, up.error));
  }
  if (!read_row(on, &product->gates, row, &gates)) return false;
  const double gate = gates[col], up = gates[width + col], sigmoid = 1 / (1 + exp(-gate));
  return expect_element(on, out, 0, row, col,
                        first.value * up * sigmoid * (1 + gate * (1 - sigmoid)),
                        1.2 * first.error * fabs(up)) &&
         expect_element(on, out, 0, row, width + col, first.value * gate * sigmoid,
                        first.error * fabs(gate));
}

// Of a ragged k, in which B is what may be gathered.
static bool check_sum(bench *on, const grouped_product *product, int64_t group) {
  const int32_t *offsets = product->groups->offsets_on_host + group;
  const int64_t row = random_below(product->out.operand.rows),
                col = random_below(product->out.operand.cols);
  double value = 0, magnitude = 0, a, b;
  for (int64_t k = offsets[0]; k < offsets[1]; k++) {
    if (!read_element(on, &product->a, element_offset(&product->a.operand, 0, row, k), &a) ||
        !read_element(on, &product->b,
                      element_offset(&product->b.operand, 0, source_of(product, k), col), &b))
      return false;
    value += product->alpha * a * b, magnitude += fabs(product->alpha * a * b);
  }
  return expect_element(on, &product->out, group, row, col, value,
                        magnitude * (offsets[1] - offsets[0]) * 0x1p-23);
}

bool check_grouped(bench *on, const grouped_product *product) {
  const bench_groups *groups = product->groups;
  const bool sums_tokens = product->params.ragged == BSK_RAGGED_K;
  for (int i = 0; i < (sums_tokens ? SUM_SAMPLES : ROW_SAMPLES); i++) {
    const int64_t group = random_below(groups->count), first = groups->offsets_on_host[group];
    const int64_t rows = groups->offsets_on_host[group + 1] - first;
    if (sums_tokens ? !check_sum(on, product, group)
                    : rows && !check_in_row(on, product, group,
                                            first + (i % 2 ? rows - 1 : random_below(rows))))
      return false;
  }
  return true;
}
