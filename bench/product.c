#include "product.h"

#include <inttypes.h>
#include <math.h>

#include "vendor.h"

enum { SAMPLES = 512, PLAN_SAMPLES = 3 };

typedef struct product {
  bsk_plan *plan;
  bsk_matmul_args args;
  bench_matrix a, b, out;
  int64_t m, n, k;
} product;

bsk_type output_type(bsk_type input) {
  return input == BSK_I8 ? BSK_I32 : bsk_type_size(input) == 1 ? BSK_BF16 : input;
}

bsk_operand dense_operand(const bench_case *problem, int64_t rows, int64_t cols, bsk_type type) {
  bsk_operand operand = bsk_dense(rows, cols, type);
  const int64_t per_chunk = 16 / bsk_type_size(type);
  operand.row_stride = (cols + per_chunk - 1) / per_chunk * per_chunk;
  return bsk_batched(operand, problem->batch, 1);
}

static bool call_matmul(const void *closure) {
  const product *call = closure;
  BENCH_TRY(bsk_matmul(call->plan, &call->args, NULL));
  return true;
}

// The first plan of a kernel also loads it, so the time is the least of a few.
static bool prepare(bench *on, const bsk_matmul_params *planned, const bsk_matmul_params *params,
                    product *call, double *plan_ms) {
  *plan_ms = INFINITY;
  for (int i = 0; i < PLAN_SAMPLES; i++) {
    const double start = now_ms();
    BENCH_TRY(bsk_matmul_plan(on->context, planned, &call->plan));
    *plan_ms = fmin(*plan_ms, now_ms() - start);
    bench_own_plan(on, call->plan);
  }
  if (!random_matrix(on, params->a, &call->a) || !random_matrix(on, params->b, &call->b) ||
      !poisoned_matrix(on, params->out, &call->out))
    return false;
  call->m = seen_rows(&params->out), call->n = seen_cols(&params->out),
  call->k = seen_cols(&params->a);
  call->args = *BSK_MATMUL_ARGS(.m = &call->m, .n = &call->n, .k = &call->k, .a = call->a.data,
                                .b = call->b.data, .out = call->out.data,
                                .workspace_bytes = bsk_plan_workspace_bytes(call->plan));
  return bench_alloc(on, call->args.workspace_bytes, &call->args.workspace);
}

// The error that a sum may have, relative to the root of the sum of its terms' squares.
static double sum_tolerance(const bsk_matmul_params *params) {
  if (params->a.type == BSK_I8) return 0;
  if (params->precision == BSK_PRECISION_FAST_FP8) return 0x1p-4;
  return params->precision == BSK_PRECISION_TF32 || bsk_type_size(params->a.type) == 1 ? 0x1p-7
                                                                                       : 0x1p-12;
}

static bool check_element(bench *on, const bsk_matmul_params *params, const product *call,
                          int64_t which, int64_t row, int64_t col, bool *correct) {
  double sum = 0, squares = 0, actual;
  const int64_t k = seen_cols(&params->a);
  for (int64_t first = 0; first < k; first += 16) {
    if (element_offset(&params->a, which, row, first) < 0 ||
        element_offset(&params->b, which, first, col) < 0)
      continue;
    for (int64_t i = first; i < first + 16 && i < k; i++) {
      const double term =
          random_element(&call->a, which, row, i) * random_element(&call->b, which, i, col);
      sum += term;
      squares += term * term;
    }
  }
  if (!read_element(on, &call->out, element_offset(&params->out, which, row, col), &actual))
    return false;
  const double tolerance = sqrt(squares) * sum_tolerance(params) +
                           fabs(sum) * fmax(unit_roundoff(params->out.type), 0x1p-24);
  *correct = fabs(actual - sum) <= tolerance;
  if (!*correct)
    bench_fail("matrix %" PRId64 " has %g at (%" PRId64 ", %" PRId64 "); expected %g", which,
               actual, row, col, sum);
  return true;
}

static bool check_samples(bench *on, const bsk_matmul_params *params, const product *call,
                          bool *correct) {
  const bsk_operand *out = &params->out;
  *correct = true;
  if (bsk_operand_bytes(*out) == 0) return true;
  for (int checked = 0; *correct && checked < (on->brief ? SAMPLES / 16 : SAMPLES);) {
    const int64_t which = random_below(out->batch), row = random_below(seen_rows(out));
    const int64_t col = random_below(seen_cols(out));
    if (element_offset(out, which, row, col) < 0) continue;
    if (!check_element(on, params, call, which, row, col, correct)) return false;
    checked++;
  }
  return true;
}

static bsk_operand as_dense(bsk_operand operand) {
  bsk_operand dense =
      bsk_batched(bsk_dense(operand.rows, operand.cols, operand.type), operand.batch, 1);
  dense.orientation = operand.orientation;
  return dense;
}

// The CPU's dense time follows the rows, so a few of them stand for all.
static bool time_dense(bench *on, bsk_matmul_params params, double *ms) {
  if (on->on_gpu) return time_cublas(on, params.a, params.b, params.out, ms);
  const int64_t all_rows = seen_rows(&params.out), rows = all_rows < 128 ? all_rows : 128;
  if (rows == 0) return true;
  params.a = as_dense(params.a), params.b = as_dense(params.b), params.out = as_dense(params.out);
  *(params.a.orientation == BSK_TRANSPOSED ? &params.a.cols : &params.a.rows) = rows;
  params.out.rows = rows;
  product call;
  timing median;
  double plan_ms;
  if (!prepare(on, &params, &params, &call, &plan_ms) ||
      !bench_time(on, call_matmul, &call, &median))
    return false;
  *ms = median.ms * (double)all_rows / (double)rows;
  return true;
}

bool measure_product(bench *on, bsk_matmul_params params, bench_result *result) {
  return measure_shortened(on, params, params, result);
}

bool measure_shortened(bench *on, bsk_matmul_params planned, bsk_matmul_params params,
                       bench_result *result) {
  char tuning[BSK_TUNING_BYTES];
  planned.variant = params.variant = on->variant;
  if (on->tune) {
    BENCH_TRY(bsk_matmul_tune(on->context, &planned, tuning));
    planned.tuning = tuning;
  }
  product call;
  if (!prepare(on, &planned, &params, &call, &result->plan_ms) || !call_matmul(&call) ||
      !check_samples(on, &params, &call, &result->correct))
    return false;
  result->variant = bsk_plan_variant(call.plan);
  result->bytes = (double)(bsk_operand_bytes(params.a) + bsk_operand_bytes(params.b) +
                           bsk_operand_bytes(params.out));
  return !result->correct || (bench_time(on, call_matmul, &call, &result->run) &&
                              time_dense(on, params, &result->dense_ms));
}
