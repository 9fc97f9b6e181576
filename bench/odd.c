// The cases of odd types, strides and lengths. The products are those of a layer whose sparse W is
// m x k, with n tokens. No row is padded, for bsk or for cuBLAS.
#include "memory.h"
#include "product.h"
#include "vendor.h"

typedef enum product_mode {
  FORWARD,  // y = x W^T
  INPUTS,   // dx = dy W
  WEIGHTS,  // dW = dy^T x
  COLUMNS,  // y^T = W x^T, with a column for each token in memory
  TF32 = 4, // added to those
} product_mode;

// ---- Products ----

static bsk_matmul_params layer_product(const bench_case *problem, bsk_operand w) {
  const bsk_type type = problem->type, out_type = output_type(type);
  const int64_t m = problem->m, k = problem->k, n = problem->n;
  const bsk_operand x = bsk_dense(n, k, type), dy = bsk_dense(n, m, type);
  switch (problem->mode & ~TF32) {
  case FORWARD:
    return *BSK_MATMUL(.a = x, .b = bsk_transposed(w), .out = bsk_dense(n, m, out_type));
  case INPUTS: return *BSK_MATMUL(.a = dy, .b = w, .out = bsk_dense(n, k, out_type));
  case WEIGHTS: w.type = out_type; return *BSK_MATMUL(.a = bsk_transposed(dy), .b = x, .out = w);
  default: return *BSK_MATMUL(.a = w, .b = bsk_dense(k, n, type), .out = bsk_dense(m, n, out_type));
  }
}

static bool product(bench *on, const bench_case *problem, bench_result *result) {
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_random(bsk_grid(problem->m, problem->k, problem->block), problem->density, 1,
                              &layout));
  bench_own_layout(on, layout);
  result->rows = problem->m;
  result->cols = problem->k;
  result->blocks = bsk_layout_blocks(layout);
  result->operations =
      2.0 * (double)(result->blocks * problem->n) * problem->block * problem->block;
  bsk_matmul_params sparse = layer_product(problem, bsk_sparse(layout, problem->type));
  bsk_matmul_params dense =
      layer_product(problem, bsk_dense(problem->m, problem->k, problem->type));
  if (problem->mode & TF32 && problem->type == BSK_F32)
    sparse.precision = dense.precision = BSK_PRECISION_TF32;
  if (!bench_save_pattern(on, problem->name, layout) || !measure_product(on, sparse, result))
    return false;
  const bool fp8 = problem->type == BSK_F8_E4M3 || problem->type == BSK_F8_E5M2;
  if (!on->on_gpu || !result->correct || fp8) return true;
  if (problem->type == BSK_I8) { // cuBLAS is fast only with k contiguous
    const int64_t depth = seen_cols(&dense.a);
    dense.a = bsk_dense(dense.out.rows, depth, BSK_I8);
    dense.b = bsk_transposed(bsk_dense(dense.out.cols, depth, BSK_I8));
  }
  return time_cublas_as_given(on, &dense, &result->dense_ms);
}

// ---- Compression ----

typedef struct compression {
  bsk_plan *plan;
  bench_matrix in, out;
} compression;

static bool call_compress(const void *closure) {
  const compression *call = closure;
  BENCH_TRY(bsk_compress(call->plan, BSK_TWO_FOUR_ARGS(.in = call->in.data, .out = call->out.data),
                         NULL));
  return true;
}

// Decompresses the result, and compares samples with what pruning the input must keep.
static bool check_compression(bench *on, const compression *call, bool *correct) {
  const bsk_operand out = call->out.operand;
  bench_matrix restored, pruned = call->in;
  pruned.operand = out;
  bsk_plan *plan;
  if (!poisoned_matrix(on, bsk_dense(out.rows, out.cols, out.type), &restored)) return false;
  BENCH_TRY(
      bsk_decompress_plan(on->context, BSK_COMPRESSION(.in = out, .out = restored.operand), &plan));
  bench_own_plan(on, plan);
  BENCH_TRY(
      bsk_decompress(plan, BSK_TWO_FOUR_ARGS(.in = call->out.data, .out = restored.data), NULL));
  *correct = true;
  for (int i = 0; i < 512 && *correct; i++) {
    const int64_t row = i ? random_below(out.rows) : out.rows - 1, col = random_below(out.cols);
    double actual;
    if (!read_element(on, &restored, row * out.cols + col, &actual)) return false;
    *correct = actual == random_element(&pruned, 0, row, col);
  }
  return true;
}

// The mode is the input's orientation.
static bool compress(bench *on, const bench_case *problem, bench_result *result) {
  if (on->variant) return bench_fail("%s has one kernel; none can be forced", problem->name);
  const bsk_operand plain = bsk_dense(problem->m, problem->k, problem->type);
  const bsk_operand in =
      problem->mode ? bsk_transposed(bsk_dense(problem->k, problem->m, problem->type)) : plain;
  const bsk_operand out = bsk_compressed(plain, BSK_FORMAT_2_4_V1);
  compression call;
  const double start = now_ms();
  BENCH_TRY(bsk_compress_plan(on->context, BSK_COMPRESSION(.in = in, .out = out), &call.plan));
  result->plan_ms = now_ms() - start;
  bench_own_plan(on, call.plan);
  result->variant = bsk_plan_variant(call.plan);
  result->rows = problem->m;
  result->cols = problem->k;
  result->bytes = (double)(bsk_operand_bytes(in) + bsk_operand_bytes(out));
  return random_matrix(on, in, &call.in) && poisoned_matrix(on, out, &call.out) &&
         call_compress(&call) && check_compression(on, &call, &result->correct) &&
         (!result->correct || bench_time(on, call_compress, &call, &result->run));
}

#define CASE(name, run, mode, m, k, n, block, type)                                                \
  BENCH_CASE(name, run, mode, m, k, n, 1, block, 0.25, type)
#define ODD(name, mode, n, type) CASE("odd-" name, product, mode, 4096, 4096, n, 64, type)
#define VOCAB_LAYER(name, mode) CASE("vocab-" name, product, mode, 50257, 768, 4096, 64, BSK_BF16)
#define LOGITS(name, mode) CASE("vocab-" name, run_memory_case, mode, 4096, 50257, 0, 0, BSK_BF16)

static const bench_case cases[] = {
    ODD("f32", FORWARD, 4096, BSK_F32),
    ODD("tf32-dx", INPUTS | TF32, 4096, BSK_F32),
    ODD("tf32-dw", WEIGHTS | TF32, 4096, BSK_F32),
    ODD("i8-rows", COLUMNS, 4096, BSK_I8),
    ODD("n4097", COLUMNS, 4097, BSK_BF16),
    VOCAB_LAYER("y", FORWARD),
    VOCAB_LAYER("dx", INPUTS),
    VOCAB_LAYER("dw", WEIGHTS),
    LOGITS("softmax", SOFTMAX),
    LOGITS("softmax-bwd", SOFTMAX_BACKWARD),
    LOGITS("row-sum", ROW_SUM),
    LOGITS("col-sum", COL_SUM),
    LOGITS("unpad", UNPAD),
    LOGITS("transpose", TRANSPOSE),
    CASE("s24-compress", compress, BSK_AS_STORED, 14336, 4096, 0, 0, BSK_BF16),
    CASE("s24-compress-t", compress, BSK_TRANSPOSED, 14336, 4096, 0, 0, BSK_BF16),
};

// An odd extent stays odd.
static void shrink(bench_case *problem) {
  problem->m = 512 + problem->m % 2;
  problem->k = 512 + problem->k % 2;
  if (problem->n) problem->n = 256 + problem->n % 2;
}

const bench_family odd_family = {cases, COUNT_OF(cases), shrink};
