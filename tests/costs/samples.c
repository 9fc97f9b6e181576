// Prints what fit.py fits the cost model's weights to: `cost_samples SEED COUNT`.
//
// It draws problems, and prints a line for each configuration of each kernel that has a chance: the
// problem, the kernel, the model's estimate and terms, and the measured microseconds. Without a GPU
// it prints an H100's terms and no times, so that changed terms can be fitted to earlier times.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../bench/layers.h"
#include "../../bench/vendor.h"
#include "matmul/csr.h"
#include "matmul/epilogue.h"
#include "matmul/plan.h"
#include "support/devices.h"

enum { OPERAND_BYTES = 1 << 30, TIMINGS = 5 };

static int64_t log_uniform(double least, double most, int64_t multiple) {
  const double drawn = least * pow(most / least, (double)random_below(1 << 20) / 0x1p20);
  return bsk_round_up(lround(drawn), multiple);
}

static bsk_operand draw_weights(bench *on, int64_t rows, int64_t cols, int32_t block,
                                bsk_type type) {
  static const double densities[] = {0.04, 0.1, 0.1, 0.25, 0.25, 0.25, 0.5, 0.5, 0.5};
  bsk_layout *layout;
  if (bsk_layout_random(bsk_grid(rows, cols, block), densities[random_below(COUNT_OF(densities))],
                        1, &layout) != BSK_OK)
    exit(EXIT_FAILURE);
  bench_own_layout(on, layout);
  return bsk_sparse(layout, type);
}

static bsk_matmul_params draw_problem(bench *on, const char **kind) {
  static const char *const kinds[] = {"y",   "y",   "y",   "y",   "y",     "y",     "y",
                                      "dx",  "dx",  "dx",  "dw",  "dw",    "dw",    "dw",
                                      "dsd", "s24", "s24", "f32", "8-bit", "scores"};
  const int64_t rows = log_uniform(700, 19000, 256),
                cols = log_uniform(700, fmin(19000, 8e7 / (double)rows), 256);
  const int32_t block = 16 << random_below(4);
  const int64_t which = random_below(COUNT_OF(kinds)), few = log_uniform(1, 8192, 1),
                many = log_uniform(128, 10000, 8);
  const bsk_type type = which == 17       ? BSK_F32
                        : which != 18     ? BSK_BF16
                        : random_below(2) ? BSK_I8
                                          : BSK_F8_E4M3;
  bsk_operand w = draw_weights(on, rows, cols, block, type);
  *kind = kinds[which];
  if (which < 7) return layer_params(LAYER_Y, w, random_below(3) ? few : many);
  if (which < 14) return layer_params(which < 10 ? LAYER_DX : LAYER_DW, w, many);
  if (which == 14) {
    const int64_t n = bsk_round_up(few, 8);
    return *BSK_MATMUL(.a = w, .b = bsk_dense(cols, n, type), .out = bsk_dense(rows, n, type));
  }
  if (which == 19) {
    const int64_t tokens = log_uniform(512, 4096, 256), batch = log_uniform(2, 32, 1);
    const bsk_operand q = bsk_batched(bsk_dense(tokens, 64 << random_below(2), type), batch, 1);
    return *BSK_MATMUL(.a = q, .b = bsk_transposed(q),
                       .out = bsk_batched(draw_weights(on, tokens, tokens, block, type), batch, 1));
  }
  if (which < 17)
    w = bsk_compressed(which == 15 && block >= 64 ? w : bsk_dense(rows, cols, type),
                       BSK_FORMAT_2_4_V1);
  bsk_matmul_params params = layer_params(LAYER_Y, w, few);
  if (which == 17 && random_below(2)) params.precision = BSK_PRECISION_TF32;
  if (which == 18) params.out.type = BSK_BF16;
  return params;
}

typedef struct sampler {
  bsk_config_sink sink;
  bsk_context *context;
  char problem[128];
  bsk_matmul_work work;
  double least; // of all estimates
  const bsk_matmul_variant_row *row;
  bsk_matmul_args args;
} sampler;

// The second least of a few, since the first run also loads the kernel.
static bool time_config(const sampler *it, const bsk_matmul_ladder *ladder,
                        const bsk_matmul_config *config, double *us) {
  const bsk_matmul_problem *problem = &ladder->problem;
  bsk_product product = ladder->rung_count ? ladder->rungs[0].product : ladder->csr_product;
  product.a_data = problem->swapped ? it->args.b : it->args.a;
  product.b_data = problem->swapped ? it->args.a : it->args.b;
  product.epilogue = bsk_make_epilogue(problem, &it->args);
  double least = *us = INFINITY, ms;
  for (int i = 0; i < (it->least > 200 ? 3 : TIMINGS); i++) {
    if (!gpu_timer_start()) return false;
    BENCH_TRY(it->row->family->reads_csr
                  ? bsk_launch_on_csr(it->row, &it->work, config, it->context->gpu, &product, NULL)
                  : bsk_run_rung(ladder->rungs, product, it->args.workspace, NULL));
    if (!gpu_timer_stop(&ms)) return false;
    *us = fmin(*us, fmax(1e3 * ms, least));
    least = fmin(least, 1e3 * ms);
  }
  return true;
}

static bool plan_and_time(const sampler *it, const bsk_matmul_config *config, double *us) {
  bsk_matmul_problem problem = *it->work.problem;
  bsk_matmul_ladder ladder;
  bsk_plan *plan;
  problem.group_rows = config->tile_rows;
  BENCH_TRY(bsk_plan_new(it->context, &bsk_matmul_operation, &plan));
  const bool timed =
      bsk_build_ladder(plan, &problem, it->row, BSK_CHOSEN_BY_CALLER, &ladder) == BSK_OK
          ? time_config(it, &ladder, config, us)
          : bench_fail("%s", bsk_error_message());
  bsk_plan_destroy(plan);
  return timed;
}

static bool has_a_chance(const sampler *it, double estimate) {
  return !it->context->gpu || estimate < 2.2 * it->least + 10;
}

static void sample(bsk_config_sink *sink, const bsk_matmul_config *config) {
  const sampler *it = (const sampler *)sink;
  double terms[BSK_COST_TERMS];
  bsk_cost_terms(&it->work, config, terms);
  const double estimate = bsk_weigh_terms(it->row->family->costs, terms);
  if (!has_a_chance(it, estimate)) return;
  double us = 0;
  if (it->context->gpu && !plan_and_time(it, config, &us)) exit(EXIT_FAILURE);
  printf("%s\t%s %dx%d", it->problem, it->row->variant.name, config->tile_rows, config->tile_cols);
  if (it->row->family->reads_csr)
    printf(" parts %d warps %d stages %d", config->parts, config->warps, config->stages);
  printf("\t%s\t%.2f\t", it->row->family->costs->name, estimate);
  for (int i = 0; i < BSK_COST_TERMS; i++) printf("%.4g ", terms[i]);
  printf("\t%.2f\n", us);
}

static void sample_variants(sampler *it) {
  const bsk_variant_table *table = &bsk_matmul_variants;
  const bsk_matmul_problem *problem = it->work.problem;
  it->least = INFINITY;
  for (int pass = 0; pass < 2; pass++)
    for (int i = 0; i < table->count; i++) {
      it->row = bsk_matmul_row(table->variants[i]);
      if (!bsk_is_candidate(it->row, problem, it->work.facts)) continue;
      const double estimate = table->estimate(&it->row->variant, problem, it->work.facts);
      it->least = fmin(it->least, estimate);
      if (pass > 0 && isfinite(estimate))
        it->row->family->costs->offer(it->row->shape, &it->work, &it->sink);
    }
}

static bool sample_problem(bench *on, int64_t number, bsk_matmul_args args) {
  seed_random(number);
  const char *kind;
  const bsk_matmul_params params = draw_problem(on, &kind);
  bsk_matmul_problem problem;
  BENCH_TRY(bsk_matmul_problem_init(&params, &problem));
  BENCH_TRY(bsk_profile_problem(&problem));
  if (on->on_gpu && bsk_is_compressed(&params.b)) { // its metadata must be valid
    bench_matrix weights;
    if (!random_matrix(on, problem.a, &weights)) return false;
    args.b = weights.data;
  }
  sampler it = {.sink = {sample}, .context = on->context, .args = args};
  it.work = bsk_matmul_work_at(&problem, on->on_gpu ? &on->context->facts : &h100, problem.m,
                               problem.n, problem.k);
  const bsk_layout *layout = problem.a.layout ? problem.a.layout : problem.out.layout;
  snprintf(it.problem, sizeof it.problem, "%" PRId64 " %s %s %.0f x %.0f x %.0f x %.0f b%d d%.2f",
           number, kind, bsk_type_name(problem.a.type), it.work.matrices, it.work.m, it.work.n,
           it.work.k, problem.block, layout ? bsk_layout_density(layout) : 1);
  sample_variants(&it);
  return true;
}

static bool sample_problems(bench *on, int64_t seed, int64_t count) {
  bench_matrix a = {0}, b = {0}, out = {0}, workspace = {0};
  bench kept = *on;
  const bsk_operand room = bsk_dense(OPERAND_BYTES / 2048, 1024, BSK_BF16);
  bool done =
      !on->on_gpu || (random_matrix(&kept, room, &a) && random_matrix(&kept, room, &b) &&
                      random_matrix(&kept, room, &out) && random_matrix(&kept, room, &workspace));
  for (int64_t i = 0, ready = done; ready && i < count; i++) {
    done &= sample_problem(on, seed * 10000 + i,
                           *BSK_MATMUL_ARGS(.a = a.data, .b = b.data, .out = out.data,
                                            .workspace = workspace.data,
                                            .workspace_bytes = OPERAND_BYTES));
    fflush(stdout);
    bench_release_all(on);
  }
  bench_release_all(&kept);
  return done;
}

int main(int argc, char **argv) {
  bench on = {0};
  if (argc != 3) return !bench_fail("usage: cost_samples SEED COUNT");
  if (bsk_context_create(NULL, &on.context) != BSK_OK)
    return !bench_fail("%s", bsk_error_message());
  on.on_gpu = bsk_context_backend(on.context) == BSK_BACKEND_CUDA;
  const bool done = sample_problems(&on, strtoll(argv[1], NULL, 10), strtoll(argv[2], NULL, 10));
  bsk_context_destroy(on.context);
  return !done;
}
