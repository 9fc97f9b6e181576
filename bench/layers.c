// Linear layers as people run them: a sweep over shapes and tokens, and a few fixed cases.
#include "layers.h"

#include <math.h>

#include "product.h"
#include "vendor.h"

enum { MOST_TOKENS = 8192, FEWEST_TRAINING_TOKENS = 256 };

bsk_matmul_params layer_params(layer_product product, bsk_operand weights, int64_t tokens) {
  const bsk_operand x = bsk_dense(tokens, weights.cols, weights.type);
  const bsk_operand y = bsk_dense(tokens, weights.rows, weights.type);
  switch (product) {
  case LAYER_Y: return *BSK_MATMUL(.a = x, .b = bsk_transposed(weights), .out = y);
  case LAYER_DX: return *BSK_MATMUL(.a = y, .b = weights, .out = x);
  default: return *BSK_MATMUL(.a = bsk_transposed(y), .b = x, .out = weights);
  }
}

static bool make_weights(bench *on, const bench_case *problem, uint64_t seed, bench_result *result,
                         bsk_operand *weights) {
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_random(bsk_grid(problem->m, problem->k, problem->block), problem->density,
                              seed, &layout));
  bench_own_layout(on, layout);
  *weights = bsk_sparse(layout, problem->type);
  result->rows = problem->m;
  result->cols = problem->k;
  result->blocks = bsk_layout_blocks(layout);
  result->operations = 2.0 * (double)(result->blocks * problem->batch) * problem->block *
                       problem->block * (double)problem->n;
  return bench_save_pattern(on, problem->name, layout);
}

// Each matrix of the batch has its own tokens, and all share W.
static bool run_layer(bench *on, const bench_case *problem, bench_result *result) {
  bsk_operand weights = {0};
  if (!make_weights(on, problem, 1, result, &weights)) return false;
  bsk_matmul_params params = layer_params(problem->mode, weights, problem->n);
  params.a = bsk_batched(params.a, problem->batch, 1);
  params.out = bsk_batched(params.out, problem->batch, 1);
  return measure_product(on, params, result);
}

static void shrink(bench_case *problem) {
  problem->m = problem->m / 4096 * 128 + 384;
  problem->k = problem->k / 4096 * 128 + 384;
  if (problem->n > 64) problem->n = 64 + problem->n / 512;
}

static const bench_case cases[] = {
    {"dw-long", run_layer, LAYER_DW, 768, 65536, 768, 1, 128, 0.25, BSK_BF16, NULL, false},
    {"tokens-batched", run_layer, LAYER_Y, 4096, 1, 4096, 64, 64, 0.25, BSK_BF16, NULL, false},
    {"tokens-folded", run_layer, LAYER_Y, 4096, 64, 4096, 1, 64, 0.25, BSK_BF16, NULL, false},
};

const bench_family layers_family = {cases, COUNT_OF(cases), shrink};

// ---- The sweeps ----

// Equal work is the dense layer whose rows are as long as what W's rows store.
static bool run_drawn_layer(bench *on, const bench_case *problem, bench_result *result) {
  bsk_operand weights = {0};
  if (!make_weights(on, problem, random_below(INT32_MAX), result, &weights)) return false;
  const int64_t planned_tokens = problem->n > MOST_TOKENS ? problem->n : MOST_TOKENS;
  if (!measure_shortened(on, layer_params(problem->mode, weights, planned_tokens),
                         layer_params(problem->mode, weights, problem->n), result))
    return false;
  if (!on->on_gpu) return true;
  const int64_t stored = result->blocks * problem->block * problem->block / problem->m;
  const bsk_matmul_params equal =
      layer_params(problem->mode, bsk_dense(problem->m, stored, problem->type), problem->n);
  return time_cublas(on, equal.a, equal.b, equal.out, &result->equal_work_ms);
}

// Of each twenty problems twelve are forward products, and each block size gets as many of each.
static bench_case draw_layer(int number) {
  static const int64_t shapes[][2] = {{768, 3072},   {1024, 4096}, {2048, 2048},  {2048, 8192},
                                      {3584, 18944}, {4096, 4096}, {4096, 14336}, {5120, 13824}};
  static const double densities[] = {0.1, 0.25, 0.5};
  static const layer_product products[] = {LAYER_Y, LAYER_Y, LAYER_Y, LAYER_DX, LAYER_DW};
  static const char *const names[] = {"layers-y", "layers-dx", "layers-dw"};
  const layer_product product = products[number / 4 % COUNT_OF(products)];
  const int64_t *shape = shapes[random_below(COUNT_OF(shapes))], turned = random_below(2);
  const double fewest = product == LAYER_Y ? 1 : FEWEST_TRAINING_TOKENS;
  const double tokens = fewest * pow(MOST_TOKENS / fewest, (double)random_below(1 << 20) / 0x1p20);
  return (bench_case){.name = names[product],
                      .run = run_drawn_layer,
                      .mode = product,
                      .m = shape[turned],
                      .n = lround(tokens),
                      .k = shape[!turned],
                      .batch = 1,
                      .block = 128 >> number % 4,
                      .density = densities[random_below(COUNT_OF(densities))],
                      .type = BSK_BF16};
}

const bench_sweep layers_sweep = {"layers", 200, draw_layer, &layers_family};

// One layer's forward product, for every block size, density and number of tokens of a grid.
static bench_case draw_on_grid(int number) {
  static const int64_t tokens[] = {1, 16, 64, 256, 1024, MOST_TOKENS};
  static const double densities[] = {0.1, 0.25, 0.5, 0.75};
  const int row = number / (int)COUNT_OF(tokens);
  return (bench_case){.name = "tokens-y",
                      .run = run_drawn_layer,
                      .mode = LAYER_Y,
                      .m = 14336,
                      .n = tokens[number % COUNT_OF(tokens)],
                      .k = 4096,
                      .batch = 1,
                      .block = 128 >> row / COUNT_OF(densities),
                      .density = densities[row % COUNT_OF(densities)],
                      .type = BSK_BF16};
}

const bench_sweep tokens_sweep = {"tokens", 4 * 4 * 6, draw_on_grid, &layers_family};
