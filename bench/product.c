#include "product.h"

#include <inttypes.h>
#include <math.h>

#include "occupant.h"
#include "topology.h"
#include "vendor.h"

enum { SAMPLES = 512, PLAN_SAMPLES = 3 };

typedef struct product {
  bsk_plan *plan;
  bsk_matmul_args args;
  bench_matrix a, b, out;
  bench_matrix a_scale, b_scale, bias, saved_input, second_output; // without data if unused
  int64_t m, n, k;
  const bench_topology *topology; // to build first; or NULL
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

static bool queue(const void *closure, bsk_stream stream) {
  const product *call = closure;
  if (call->topology && !bench_build_topology(call->topology, stream)) return false;
  BENCH_TRY(bsk_matmul(call->plan, &call->args, stream));
  return true;
}

static bool call_matmul(const void *closure) { return queue(closure, NULL); }

// A vector is a column or a row of the output's shape, or one element.
static bool random_vector(bench *on, const product *call, bsk_spread spread, bsk_type type,
                          bench_matrix *vector) {
  const bsk_operand shape =
      bsk_dense(spread == BSK_PER_ROW ? call->m : 1, spread == BSK_PER_COL ? call->n : 1, type);
  return !spread || random_matrix(on, shape, vector);
}

static bool prepare_epilogue(bench *on, const bsk_matmul_params *params, product *call) {
  const bool gradient = params->activation >= BSK_ACTIVATION_RELU_GRADIENT;
  if (!random_vector(on, call, params->a_scale, BSK_F32, &call->a_scale) ||
      !random_vector(on, call, params->b_scale, BSK_F32, &call->b_scale) ||
      !random_vector(on, call, params->bias, params->bias_type ? params->bias_type : BSK_F32,
                     &call->bias) ||
      (gradient && !random_matrix(on, params->out, &call->saved_input)) ||
      (params->second_output && !poisoned_matrix(on, params->out, &call->second_output)))
    return false;
  call->args.a_scale = call->a_scale.data;
  call->args.b_scale = call->b_scale.data;
  call->args.bias = call->bias.data;
  call->args.saved_input = call->saved_input.data;
  call->args.second_output = call->second_output.data;
  return true;
}

static bool fresh_output(bench *on, const bsk_matmul_params *params, product *call) {
  if (!(call->args.beta != 0 ? random_matrix : poisoned_matrix)(on, params->out, &call->out))
    return false;
  call->args.out = call->out.data;
  return true;
}

// The first plan of a kernel also loads it, so the time is the least of a few.
static bool prepare(bench *on, const bsk_matmul_params *planned, const bsk_matmul_params *params,
                    float beta, product *call, double *plan_ms) {
  *call = (product){0};
  *plan_ms = INFINITY;
  for (int i = 0; i < PLAN_SAMPLES; i++) {
    const double start = now_ms();
    BENCH_TRY(bsk_matmul_plan(on->context, planned, &call->plan));
    *plan_ms = fmin(*plan_ms, now_ms() - start);
    bench_own_plan(on, call->plan);
  }
  if (!random_matrix(on, params->a, &call->a) || !random_matrix(on, params->b, &call->b))
    return false;
  call->m = seen_rows(&params->out), call->n = seen_cols(&params->out),
  call->k = seen_cols(&params->a);
  call->args = *BSK_MATMUL_ARGS(.m = &call->m, .n = &call->n, .k = &call->k, .a = call->a.data,
                                .b = call->b.data, .beta = beta,
                                .workspace_bytes = bsk_plan_workspace_bytes(call->plan));
  return fresh_output(on, params, call) && prepare_epilogue(on, params, call) &&
         bench_alloc(on, call->args.workspace_bytes, &call->args.workspace);
}

// The error that a sum may have, relative to the root of the sum of its terms' squares.
static double sum_tolerance(const bsk_matmul_params *params) {
  if (params->a.type == BSK_I8) return 0;
  if (params->precision == BSK_PRECISION_FAST_FP8) return 0x1p-4;
  return params->precision == BSK_PRECISION_TF32 || bsk_type_size(params->a.type) == 1 ? 0x1p-7
                                                                                       : 0x1p-12;
}

static double vector_element(const bench_matrix *vector, int64_t row, int64_t col, double absent) {
  if (!vector->data) return absent;
  return random_element(vector, 0, row % vector->operand.rows, col % vector->operand.cols);
}

// No slope here is steeper than 1.13.
static double activate(bsk_activation activation, double x, double saved) {
  switch (activation) {
  case BSK_ACTIVATION_RELU: return fmax(x, 0);
  case BSK_ACTIVATION_GELU: return x * erfc(-x / sqrt(2)) / 2;
  case BSK_ACTIVATION_SILU: return x / (1 + exp(-x));
  case BSK_ACTIVATION_RELU_GRADIENT: return saved > 0 ? x : 0;
  case BSK_ACTIVATION_GELU_GRADIENT:
    return x * (erfc(-saved / sqrt(2)) / 2 + saved * exp(-saved * saved / 2) / sqrt(2 * acos(-1)));
  case BSK_ACTIVATION_SILU_GRADIENT: return x * (1 + saved / (1 + exp(saved))) / (1 + exp(-saved));
  default: return x;
  }
}

typedef struct expectation {
  int64_t which, row, col;
  double value, error; // before the output's rounding
} expectation;

static bool compare(bench *on, const bench_matrix *out, expectation it, bool *correct) {
  double actual;
  if (!read_element(on, out, element_offset(&out->operand, it.which, it.row, it.col), &actual))
    return false;
  const double rounding = fabs(it.value) * fmax(unit_roundoff(out->operand.type), 0x1p-24);
  if (fabs(actual - it.value) <= it.error + rounding) return true;
  *correct = false;
  bench_fail("matrix %" PRId64 " has %g at (%" PRId64 ", %" PRId64 "); expected %g", it.which,
             actual, it.row, it.col, it.value);
  return true;
}

static bool check_element(bench *on, const bsk_matmul_params *params, const product *call,
                          int64_t which, int64_t row, int64_t col, bool *correct) {
  double sum = 0, squares = 0;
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
  const double factor =
      vector_element(&call->a_scale, row, col, 1) * vector_element(&call->b_scale, row, col, 1);
  expectation it = {which, row, col, factor * sum + vector_element(&call->bias, row, col, 0),
                    fabs(factor) * sqrt(squares) * sum_tolerance(params)};
  if (call->args.beta != 0)
    it.value += call->args.beta * random_element(&call->out, which, row, col);
  if (params->a_scale || params->b_scale || params->bias || params->activation)
    it.error += 0x1p-20 * (fabs(factor * sum) + fabs(it.value));
  if (params->second_output && !compare(on, &call->second_output, it, correct)) return false;
  const double saved =
      call->saved_input.data ? random_element(&call->saved_input, which, row, col) : 0;
  it.value = activate(params->activation, it.value, saved);
  if (params->activation) it.error *= 1.13;
  return compare(on, &call->out, it, correct);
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
  if (!prepare(on, &params, &params, 0, &call, &plan_ms) ||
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
  return measure_under(on, planned, params, (run_conditions){0}, result);
}

typedef struct measurement {
  bench *on;
  const bsk_matmul_params *params;
  const product *call;
  bench_result *result;
} measurement;

static bool check_and_time(void *closure) {
  const measurement *it = closure;
  if (!call_matmul(it->call) || !check_samples(it->on, it->params, it->call, &it->result->correct))
    return false;
  if (!it->result->correct) return true;
  return it->call->topology ? bench_time_step(it->on, queue, it->call, &it->result->run)
                            : bench_time(it->on, call_matmul, it->call, &it->result->run);
}

// The capacity is the layout's blocks, so the same values serve.
static bool make_dynamic(bench *on, bsk_matmul_params *planned, bench_topology *topology) {
  bsk_operand *sparse = planned->a.layout   ? &planned->a
                        : planned->b.layout ? &planned->b
                                            : &planned->out;
  const bool by_columns = (sparse->orientation == BSK_TRANSPOSED) != (sparse == &planned->b);
  if (!bench_list_topology(on, sparse->layout, by_columns ? BSK_ROWS_AND_COLUMNS : BSK_ROWS_ONLY,
                           topology))
    return false;
  sparse->layout = topology->layout;
  return true;
}

static size_t bytes_of(const bench_matrix *matrix) {
  return matrix->data ? bsk_operand_bytes(matrix->operand) : 0;
}

bool measure_under(bench *on, bsk_matmul_params planned, bsk_matmul_params params,
                   run_conditions conditions, bench_result *result) {
  char tuning[BSK_TUNING_BYTES];
  planned.variant = params.variant = on->variant;
  if (on->tune) {
    BENCH_TRY(bsk_matmul_tune(on->context, &planned, tuning));
    planned.tuning = tuning;
  }
  product call;
  bench_topology topology = {0};
  if ((conditions.dynamic && !make_dynamic(on, &planned, &topology)) ||
      !prepare(on, &planned, &params, conditions.beta, &call, &result->plan_ms))
    return false;
  if (conditions.dynamic) {
    call.topology = &topology;
    call.args.a_topology = params.a.layout ? topology.data : NULL;
    call.args.b_topology = params.b.layout ? topology.data : NULL;
    call.args.out_topology = params.out.layout ? topology.data : NULL;
  }
  measurement measuring = {on, &params, &call, result};
  if (!check_and_time(&measuring)) return false;
  result->variant = bsk_plan_variant(call.plan);
  result->bytes = (double)(bytes_of(&call.a) + bytes_of(&call.b) +
                           bytes_of(&call.out) * (conditions.beta != 0 ? 2 : 1) +
                           bytes_of(&call.saved_input) + bytes_of(&call.second_output));
  // The first measurement has loaded and allocated all that this one needs.
  if (conditions.busy && on->on_gpu && result->correct &&
      !(fresh_output(on, &params, &call) && with_occupant(check_and_time, &measuring)))
    return false;
  return !result->correct || time_dense(on, params, &result->dense_ms);
}
