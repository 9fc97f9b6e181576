// The matmul cases. The layout is m x k, and n is the dense extent: the columns of a product, or
// the inner size of a sampled one.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "matrix_market.h"
#include "product.h"
#include "vendor.h"

typedef enum pattern { RANDOM, SKEWED, EXPERTS, FROM_FILE } pattern;

static bool read_layout(bench *on, const bench_case *problem, bsk_layout **layout) {
  char joined[4096];
  const char *path = problem->file;
  if (strncmp(problem->name, "file-", 5) == 0) {
    if (!on->matrix_dir)
      return bench_fail("%s needs --matrices DIR, with %s in it", problem->name, path);
    snprintf(joined, sizeof joined, "%s/%s", on->matrix_dir, path);
    path = joined;
  }
  FILE *file = fopen(path, "r");
  if (!file) return bench_fail("%s: %s", path, strerror(errno));
  matrix_pattern entries;
  bool done = read_matrix_market(file, &entries) || bench_fail("%s: %s", path, entries.error);
  fclose(file);
  if (done &&
      bsk_layout_from_elements(bsk_grid(entries.rows, entries.cols, problem->block),
                               BSK_COORDINATES(.count = entries.count, .rows = entries.entry_rows,
                                               .cols = entries.entry_cols, .index_type = BSK_I64),
                               NULL, layout) != BSK_OK)
    done = bench_fail("%s", bsk_error_message());
  free_matrix_pattern(&entries);
  return done;
}

static bool fill_every_32nd_row(bench *on, bsk_layout **layout) {
  const int64_t rows = bsk_layout_block_rows(*layout), cols = bsk_layout_block_cols(*layout);
  const bsk_block_grid grid = bsk_layout_grid(*layout);
  uint8_t *mask = bench_host_array(on, grid.batch * rows * cols, 1);
  bench_own_layout(on, *layout);
  BENCH_TRY(bsk_layout_to_mask(*layout, mask));
  for (int64_t row = 0; row < grid.batch * rows; row += 32) memset(mask + row * cols, 1, cols);
  BENCH_TRY(bsk_layout_from_mask(grid, mask, layout));
  return true;
}

// Eight experts of equal width, which share the tokens unevenly.
static bool make_experts(bsk_block_grid grid, bsk_layout **layout) {
  enum { EXPERT_COUNT = 8, ALL_SHARES = 128 };
  const int64_t shares_before[] = {0, 40, 64, 84, 98, 110, 118, 124, ALL_SHARES};
  const int64_t all_rows = (grid.rows + grid.block - 1) / grid.block;
  const int64_t all_cols = (grid.cols + grid.block - 1) / grid.block;
  int64_t rows[EXPERT_COUNT], cols[EXPERT_COUNT];
  for (int i = 0; i < EXPERT_COUNT; i++) {
    rows[i] =
        all_rows * shares_before[i + 1] / ALL_SHARES - all_rows * shares_before[i] / ALL_SHARES;
    cols[i] = all_cols * (i + 1) / EXPERT_COUNT - all_cols * i / EXPERT_COUNT;
  }
  BENCH_TRY(bsk_layout_block_diagonal(grid, EXPERT_COUNT, rows, cols, layout));
  return true;
}

static bool make_layout(bench *on, const bench_case *problem, bench_result *result,
                        bsk_layout **layout) {
  const bsk_block_grid grid = bsk_grid(problem->m, problem->k, problem->block);
  if (problem->mode == RANDOM || problem->mode == SKEWED)
    BENCH_TRY(
        bsk_layout_random(bsk_grid_batched(grid, problem->batch, 1), problem->density, 1, layout));
  if ((problem->mode == SKEWED && !fill_every_32nd_row(on, layout)) ||
      (problem->mode == EXPERTS && !make_experts(grid, layout)) ||
      (problem->mode == FROM_FILE && !read_layout(on, problem, layout)))
    return false;
  bench_own_layout(on, *layout);
  const bsk_block_grid made = bsk_layout_grid(*layout);
  result->rows = made.rows;
  result->cols = made.cols;
  result->blocks = bsk_layout_blocks(*layout);
  const int64_t uses = problem->batch / made.batch;
  result->operations =
      2.0 * (double)(result->blocks * uses) * made.block * made.block * (double)problem->n;
  return bench_save_pattern(on, problem->name, *layout);
}

static bsk_operand sparse(const bench_case *problem, const bsk_layout *layout, bsk_type type) {
  return bsk_batched(bsk_sparse(layout, type), problem->batch, 1);
}

static bool is_dynamic(const bench_case *problem) { return strncmp(problem->name, "dyn-", 4) == 0; }

static bool measure(bench *on, const bench_case *problem, bsk_operand a, bsk_operand b,
                    bsk_operand out, bench_result *result) {
  const bsk_precision precision = a.type == BSK_F32 ? BSK_PRECISION_TF32 : BSK_PRECISION_FULL;
  const bsk_matmul_params params = *BSK_MATMUL(.a = a, .b = b, .out = out, .precision = precision);
  return measure_under(on, params, params, (run_conditions){.dynamic = is_dynamic(problem)},
                       result);
}

static bool sparse_times_dense(bench *on, const bench_case *problem, bench_result *result) {
  bsk_layout *layout = NULL;
  if (!make_layout(on, problem, result, &layout)) return false;
  const bsk_type type = problem->type;
  const bool is_16_bit = bsk_type_size(type) == 2; // the others need k contiguous
  const bsk_operand a = sparse(problem, layout, type);
  const bsk_operand b = is_16_bit
                            ? dense_operand(problem, a.cols, problem->n, type)
                            : bsk_transposed(dense_operand(problem, problem->n, a.cols, type));
  if (!measure(on, problem, a, b, dense_operand(problem, a.rows, problem->n, output_type(type)),
               result))
    return false;
  if (!on->on_gpu || !is_16_bit || problem->batch > 1 || !result->blocks || is_dynamic(problem))
    return true;
  result->peer.name = "cusparse-bell";
  return time_blocked_ell(on, &a, problem->n, &result->peer.ms);
}

static bool dense_times_sparse(bench *on, const bench_case *problem, bench_result *result) {
  bsk_layout *layout = NULL;
  return make_layout(on, problem, result, &layout) &&
         measure(on, problem, dense_operand(problem, problem->n, problem->k, problem->type),
                 bsk_transposed(sparse(problem, layout, problem->type)),
                 dense_operand(problem, problem->n, problem->m, output_type(problem->type)),
                 result);
}

static bool sampled(bench *on, const bench_case *problem, bench_result *result) {
  bsk_layout *layout = NULL;
  return make_layout(on, problem, result, &layout) &&
         measure(on, problem, dense_operand(problem, problem->m, problem->n, problem->type),
                 bsk_transposed(dense_operand(problem, problem->k, problem->n, problem->type)),
                 sparse(problem, layout, output_type(problem->type)), result);
}

static double count_pairs(const bsk_layout *a, const bsk_layout *b) {
  const double per_row_of_b = bsk_layout_density(b) * (double)bsk_layout_block_cols(b);
  return (double)bsk_layout_blocks(a) * per_row_of_b; // a random layout's rows are equally long
}

static bool sparse_times_sparse(bench *on, const bench_case *problem, bench_result *result) {
  bsk_layout *a = NULL, *b, *out;
  if (!make_layout(on, problem, result, &a)) return false;
  const bsk_block_grid grid = bsk_grid(problem->k, problem->n, problem->block);
  BENCH_TRY(bsk_layout_random(bsk_grid_batched(grid, problem->batch, 1), problem->density, 2, &b));
  bench_own_layout(on, b);
  BENCH_TRY(bsk_layout_product(a, b, &out));
  bench_own_layout(on, out);
  result->operations = 2 * count_pairs(a, b) * grid.block * grid.block * grid.block;
  char name[128];
  snprintf(name, sizeof name, "%s-b", problem->name);
  return bench_save_pattern(on, name, b) &&
         measure(on, problem, sparse(problem, a, problem->type), sparse(problem, b, problem->type),
                 sparse(problem, out, output_type(problem->type)), result);
}

#define NAME(family, block, percent) family "-b" #block "-d" #percent
#define CUBE(family, run, block, percent)                                                          \
  BENCH_CASE(NAME(family, block, percent), run, RANDOM, 8192, 8192, 8192, 1, block,                \
             (percent) / 100.0, BSK_BF16)
#define DSD(block)                                                                                 \
  CUBE("dsd", sparse_times_dense, block, 50), CUBE("dsd", sparse_times_dense, block, 25),          \
      CUBE("dsd", sparse_times_dense, block, 10)
#define SCORES(block)                                                                              \
  BENCH_CASE(NAME("scores", block, 25), sampled, RANDOM, 4096, 4096, 128, 32, block, 0.25, BSK_BF16)
#define DECODE(block)                                                                              \
  BENCH_CASE(NAME("decode", block, 25), sparse_times_dense, RANDOM, 16384, 16384, 16, 1, block,    \
             0.25, BSK_BF16)
#define MATRIX(name_, path, block_)                                                                \
  {.name = (name_),                                                                                \
   .run = sparse_times_dense,                                                                      \
   .mode = FROM_FILE,                                                                              \
   .n = 4096,                                                                                      \
   .batch = 1,                                                                                     \
   .block = (block_),                                                                              \
   .type = BSK_BF16,                                                                               \
   .file = (path)}

static const bench_case cases[] = {
    DSD(128),
    DSD(64),
    DSD(32),
    DSD(16),
    MATRIX("file-bcsstk16-b16", "bcsstk16.mtx", 16),
    MATRIX("file-bcsstk18-b32", "bcsstk18.mtx", 32),
    CUBE("dds", dense_times_sparse, 128, 25),
    CUBE("dds", dense_times_sparse, 64, 25),
    CUBE("dds", dense_times_sparse, 32, 25),
    CUBE("sdd", sampled, 128, 25),
    CUBE("sdd", sampled, 64, 25),
    CUBE("sdd", sampled, 32, 25),
    CUBE("sdd", sampled, 16, 25),
    SCORES(64),
    SCORES(32),
    CUBE("sss", sparse_times_sparse, 128, 25),
    CUBE("sss", sparse_times_sparse, 64, 25),
    CUBE("sss", sparse_times_sparse, 32, 25),
    CUBE("sss", sparse_times_sparse, 16, 25),
    DECODE(128),
    DECODE(64),
    DECODE(32),
    BENCH_CASE("moe-up", sampled, EXPERTS, 16384, 32768, 2048, 1, 128, 0, BSK_BF16),
    BENCH_CASE("moe-down", sparse_times_dense, EXPERTS, 16384, 32768, 2048, 1, 128, 0, BSK_BF16),
    BENCH_CASE("tf32-b64-d25", sparse_times_dense, RANDOM, 8192, 8192, 8192, 1, 64, 0.25, BSK_F32),
    BENCH_CASE("skewed-b64", sparse_times_dense, SKEWED, 8192, 8192, 8192, 1, 64, 9 / 128.0,
               BSK_BF16),
    CUBE("dyn-dsd", sparse_times_dense, 128, 25),
    CUBE("dyn-dsd", sparse_times_dense, 64, 25),
    CUBE("dyn-dsd", sparse_times_dense, 32, 25),
    CUBE("dyn-dsd", sparse_times_dense, 16, 25),
    CUBE("dyn-sdd", sampled, 128, 25),
    CUBE("dyn-sdd", sampled, 64, 25),
    BENCH_CASE("dyn-skewed-b64", sparse_times_dense, SKEWED, 8192, 8192, 8192, 1, 64, 9 / 128.0,
               BSK_BF16),
};

bench_case matrix_file_case(const char *path) { return (bench_case)MATRIX("matrix", path, 32); }

static void shrink(bench_case *problem) {
  if (problem->m) problem->m = problem->k = problem->n < 512 ? 2048 : 1024;
  if (problem->n > 512) problem->n = problem->file ? 32 : 512;
  problem->batch = 1;
}

const bench_family matmul_family = {cases, COUNT_OF(cases), shrink};
