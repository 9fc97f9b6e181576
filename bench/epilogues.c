// The cases of layers with an epilogue, and a GPU that is busy. W, or a sparse output, is m x k,
// and n counts the tokens, or the inner size of a sampled product.
#include "product.h"

// A case's mode is a set of these.
enum {
  PLAIN = 0,
  BIAS = 1 << 0,
  SCALES = 1 << 1,
  GELU = 1 << 2,
  SILU = 1 << 3,
  SILU_GRADIENT = 1 << 4,
  SECOND_OUTPUT = 1 << 5,
  BETA = 1 << 6,
  F32_OUT = 1 << 7,
  BUSY = 1 << 8
};

// The operand, with or without blocks. It also fills in what the result says of it.
static bool make_sparse(bench *on, const bench_case *problem, bench_result *result,
                        bsk_operand *operand) {
  double elements = (double)problem->m * (double)problem->k * (double)problem->batch;
  *operand = bsk_dense(problem->m, problem->k, problem->type);
  if (problem->block) {
    const bsk_block_grid grid = bsk_grid(problem->m, problem->k, problem->block);
    bsk_layout *layout;
    BENCH_TRY(
        bsk_layout_random(bsk_grid_batched(grid, problem->batch, 1), problem->density, 1, &layout));
    bench_own_layout(on, layout);
    *operand = bsk_sparse(layout, problem->type);
    result->blocks = bsk_layout_blocks(layout);
    elements = (double)result->blocks * problem->block * problem->block;
  }
  *operand = bsk_batched(*operand, problem->batch, 1);
  result->rows = problem->m;
  result->cols = problem->k;
  result->operations = 2 * elements * (double)problem->n;
  return true;
}

static bsk_operand dense_output(const bench_case *problem, int64_t rows, int64_t cols) {
  return dense_operand(problem, rows, cols, problem->mode & F32_OUT ? BSK_F32 : BSK_BF16);
}

// `features` is the side of the output along which W's rows lie.
static bool measure(bench *on, const bench_case *problem, bsk_matmul_params params,
                    bsk_spread features, bench_result *result) {
  const int mode = problem->mode;
  params.bias = mode & BIAS ? features : BSK_ABSENT;
  params.bias_type = BSK_BF16;
  params.a_scale = mode & SCALES ? BSK_PER_ROW : BSK_ABSENT;
  params.b_scale = mode & SCALES && features == BSK_PER_COL ? BSK_PER_COL : BSK_ABSENT;
  if (mode & GELU) params.activation = BSK_ACTIVATION_GELU;
  if (mode & SILU) params.activation = BSK_ACTIVATION_SILU;
  if (mode & SILU_GRADIENT) params.activation = BSK_ACTIVATION_SILU_GRADIENT;
  if (mode & SECOND_OUTPUT) params.second_output = BSK_SECOND_OUTPUT_PRE_ACTIVATION;
  const run_conditions conditions = {.beta = mode & BETA ? 1 : 0, .busy = mode & BUSY};
  return measure_under(on, params, params, conditions, result);
}

// y = x W^T
static bool linear(bench *on, const bench_case *problem, bench_result *result) {
  bsk_operand w;
  return make_sparse(on, problem, result, &w) &&
         measure(on, problem,
                 *BSK_MATMUL(.a = dense_operand(problem, problem->n, problem->k, problem->type),
                             .b = bsk_transposed(w),
                             .out = dense_output(problem, problem->n, problem->m)),
                 BSK_PER_COL, result);
}

// W B, where B has k contiguous unless the case is a twin of one in matmul.c. A W without blocks
// is compressed 2:4.
static bool weights_first(bench *on, const bench_case *problem, bench_result *result) {
  bsk_operand w;
  if (!make_sparse(on, problem, result, &w)) return false;
  const bsk_operand b =
      problem->mode & BUSY
          ? dense_operand(problem, problem->k, problem->n, problem->type)
          : bsk_transposed(dense_operand(problem, problem->n, problem->k, problem->type));
  return measure(on, problem,
                 *BSK_MATMUL(.a = problem->block ? w : bsk_compressed(w, BSK_FORMAT_2_4_V1), .b = b,
                             .out = dense_output(problem, problem->m, problem->n)),
                 BSK_PER_ROW, result);
}

static bool scores(bench *on, const bench_case *problem, bench_result *result) {
  bsk_operand out;
  return make_sparse(on, problem, result, &out) &&
         measure_product(
             on,
             *BSK_MATMUL(.a = dense_operand(problem, problem->m, problem->n, problem->type),
                         .b = bsk_transposed(
                             dense_operand(problem, problem->k, problem->n, problem->type)),
                         .out = out),
             result);
}

#define LINEAR(name, mode, type)                                                                   \
  BENCH_CASE("linear-" name, linear, mode, 14336, 4096, 4096, 1, 128, 0.5, type)
#define LINEAR_B32(name, mode)                                                                     \
  BENCH_CASE("linear-b32-" name, linear, mode, 14336, 4096, 4096, 1, 32, 0.25, BSK_BF16)
#define MLP(name, mode)                                                                            \
  BENCH_CASE("mlp-" name, linear, mode, 3072, 768, 16384, 1, 128, 1 / 3.0, BSK_BF16)
#define CUBE(name, mode, side, block, type)                                                        \
  BENCH_CASE(name, weights_first, mode, side, side, side, 1, block, 0.25, type)
#define SCORES(name, tokens, block)                                                                \
  BENCH_CASE(name, scores, PLAIN, tokens, tokens, 128, 32, block, 0.25, BSK_BF16)

static const bench_case cases[] = {
    LINEAR("plain", PLAIN, BSK_BF16),
    LINEAR("bias", BIAS, BSK_BF16),
    LINEAR("bias-silu", BIAS | SILU, BSK_BF16),
    LINEAR("silu-second", SILU | SECOND_OUTPUT, BSK_BF16),
    LINEAR("beta1", BETA, BSK_BF16),
    LINEAR("f32-out", F32_OUT, BSK_BF16),
    LINEAR("dsilu", SILU_GRADIENT, BSK_BF16),
    LINEAR("fp8", PLAIN, BSK_F8_E4M3),
    LINEAR("fp8-scaled", SCALES, BSK_F8_E4M3),
    LINEAR_B32("plain", PLAIN),
    LINEAR_B32("bias-silu", BIAS | SILU),
    MLP("plain", PLAIN),
    MLP("bias-gelu", BIAS | GELU),
    CUBE("s24-bf16-bias", BIAS, 8192, 0, BSK_BF16),
    CUBE("s24-i8-scaled", SCALES, 8192, 0, BSK_I8),
    SCORES("scores-b128", 4096, 128),
    SCORES("scores-b128-ragged", 4090, 128),
    SCORES("scores-b64-ragged", 4090, 64),
    CUBE("odd-bf16", PLAIN, 4096, 64, BSK_BF16),
    CUBE("odd-fp8", PLAIN, 4096, 64, BSK_F8_E4M3),
    CUBE("odd-i8", PLAIN, 4096, 64, BSK_I8),
    CUBE("odd-b32-bf16", PLAIN, 4096, 32, BSK_BF16),
    CUBE("odd-b32-fp8", PLAIN, 4096, 32, BSK_F8_E4M3),
    CUBE("odd-b32-i8", PLAIN, 4096, 32, BSK_I8),
    CUBE("dsd-b128-d25-busy", BUSY, 8192, 128, BSK_BF16),
    CUBE("dsd-b64-d25-busy", BUSY, 8192, 64, BSK_BF16),
};

// A ragged case stays ragged.
static void shrink(bench_case *problem) {
  problem->m = problem->k = problem->m % 16 ? 506 : 512;
  if (problem->n > 256) problem->n = 256;
  problem->batch = 1;
}

const bench_family epilogues_family = {cases, COUNT_OF(cases), shrink};
