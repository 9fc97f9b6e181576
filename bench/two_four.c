// The 2:4 cases: a compressed m x k matrix, with blocks or without, times n dense columns.
// Operations count the elements that were dropped as well.
#include "product.h"

static bool compressed_times_dense(bench *on, const bench_case *problem, bench_result *result) {
  const bsk_type type = problem->type;
  bsk_operand a = bsk_dense(problem->m, problem->k, type);
  double elements = (double)problem->m * (double)problem->k;
  if (problem->block) {
    bsk_layout *layout;
    BENCH_TRY(bsk_layout_random(bsk_grid(problem->m, problem->k, problem->block), problem->density,
                                1, &layout));
    bench_own_layout(on, layout);
    a = bsk_sparse(layout, type);
    result->blocks = bsk_layout_blocks(layout);
    elements = (double)result->blocks * problem->block * problem->block;
  }
  result->rows = problem->m;
  result->cols = problem->k;
  result->operations = 2 * elements * (double)(problem->n * problem->batch);

  // The cases with blocks have the same B as their uncompressed namesakes.
  const bool k_major = !problem->block || bsk_type_size(type) != 2;
  const bool fp8 = type == BSK_F8_E4M3 || type == BSK_F8_E5M2;
  return measure_product(
      on,
      *BSK_MATMUL(.a = bsk_batched(bsk_compressed(a, BSK_FORMAT_2_4_V1), problem->batch, 1),
                  .b = k_major
                           ? bsk_transposed(dense_operand(problem, problem->n, problem->k, type))
                           : dense_operand(problem, problem->k, problem->n, type),
                  .out = dense_operand(problem, problem->m, problem->n, output_type(type)),
                  .precision = fp8               ? BSK_PRECISION_FAST_FP8
                               : type == BSK_F32 ? BSK_PRECISION_TF32
                                                 : BSK_PRECISION_FULL),
      result);
}

#define CASE(name, m, k, n, block, type)                                                           \
  BENCH_CASE(name, compressed_times_dense, 0, m, k, n, 1, block, 0.25, type)

static const bench_case cases[] = {
    CASE("s24-bf16", 8192, 8192, 8192, 0, BSK_BF16),
    CASE("s24-i8-i32", 8192, 8192, 8192, 0, BSK_I8),
    CASE("s24-fp8", 8192, 8192, 8192, 0, BSK_F8_E4M3),
    CASE("s24-16384x16384-n16", 16384, 16384, 16, 0, BSK_BF16),
    CASE("s24-14336x4096-n64", 14336, 4096, 64, 0, BSK_BF16),
    CASE("s24-dsd-b128-d25", 8192, 8192, 8192, 128, BSK_BF16),
    CASE("s24-decode-b128-d25", 16384, 16384, 16, 128, BSK_BF16),
};

static void shrink(bench_case *problem) {
  problem->m = problem->k = problem->n < 512 ? 1024 : 512;
  if (problem->n > 256) problem->n = 256;
}

const bench_family two_four_family = {cases, COUNT_OF(cases), shrink};
