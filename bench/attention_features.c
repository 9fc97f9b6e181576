// The cases of what models add to plain attention: other heads, biases, masks and a cap.
#include <math.h>
#include <stdlib.h>

#include "attention.h"

// Further bits of a case's mode.
enum {
  NARROW_VALUES = 8, // two thirds of the head size
  ONE_KEY_HEAD = 16,
  WINDOWS = 32, // `batch` counts sequences, each of 4 heads
  BIAS = 64,
  RELATIVE_BIAS = 128,
  SOFT_CAP = 256,
  KEY_MASK = 512,
  TF32 = 1024,
  LOCAL = 2048
};

enum { WINDOW_HEADS = 4, MAX_DISTANCE = 128, HIDDEN_KEYS = 8, GEMMA_CAP = 50, FRAME_SIDE = 8 };

static bool hide_block_ends(attention *job, int32_t block) {
  uint8_t *mask = bench_host_array(job->on, job->keys, 1);
  for (int64_t key = 0; key < job->keys; key++) mask[key] = key % block >= block - HIDDEN_KEYS;
  void *on_device;
  if (!bench_alloc(job->on, job->keys, &on_device)) return false;
  BENCH_TRY(bsk_copy(job->on->context, on_device, mask, job->keys, NULL));
  job->params.mask = bsk_dense(1, job->keys, BSK_U8);
  job->mask = on_device;
  job->mask_on_host = mask;
  return true;
}

static bool add_features(attention *job, const bench_case *problem) {
  bsk_attention_params *params = &job->params;
  const int64_t heads = params->q.heads;
  if (problem->mode & NARROW_VALUES) {
    const int64_t size = (problem->n * 2 / 3 + 7) / 8 * 8;
    params->v = bsk_batched(bsk_dense(job->keys, size, problem->type), 1, heads);
    params->out = bsk_batched(bsk_dense(job->queries, size, problem->type), 1, heads);
  }
  if (problem->mode & SOFT_CAP) params->soft_cap = GEMMA_CAP;
  if (problem->mode & TF32) params->precision = BSK_PRECISION_TF32;
  if (problem->mode & BIAS) {
    params->bias = bsk_batched(bsk_dense(job->queries, job->keys, problem->type), 1, heads);
    if (!random_matrix(job->on, params->bias, &job->bias)) return false;
  }
  if (problem->mode & RELATIVE_BIAS) {
    params->relative_bias = bsk_batched(bsk_dense(1, 2 * MAX_DISTANCE + 1, BSK_F32), 1, heads);
    params->relative_origin = MAX_DISTANCE;
    if (!random_matrix(job->on, params->relative_bias, &job->relative_bias)) return false;
  }
  return !(problem->mode & KEY_MASK) || hide_block_ends(job, problem->block);
}

typedef struct neighbour {
  double distance;
  int64_t block;
} neighbour;

static int nearer(const void *left, const void *right) {
  const neighbour *a = left, *b = right;
  return (a->distance > b->distance) - (a->distance < b->distance);
}

// Blocks lie in frames of 8 x 8, one after another. The noise is up to one step of that grid.
static double noisy_distance(int64_t a, int64_t b) {
  const int64_t side = FRAME_SIDE, x = a % side - b % side, y = a / side % side - b / side % side;
  const int64_t t = a / side / side - b / side / side;
  return sqrt((double)(x * x + y * y + t * t)) + (double)random_below(1 << 20) / 0x1p20;
}

static bool keep_nearest(attention *job, const bench_case *problem) {
  const int64_t rows = (problem->m + problem->block - 1) / problem->block;
  const int64_t cols = (problem->k + problem->block - 1) / problem->block;
  uint8_t *mask = bench_host_array(job->on, job->heads * rows, cols);
  neighbour *neighbours = bench_host_array(job->on, cols, sizeof *neighbours);
  seed_random(1); // so that the pattern does not depend on which cases ran before
  for (int64_t row = 0; row < job->heads * rows; row++) {
    for (int64_t col = 0; col < cols; col++)
      neighbours[col] = (neighbour){noisy_distance(row % rows, col), col};
    qsort(neighbours, cols, sizeof *neighbours, nearer);
    for (int64_t i = 0; i < llround(problem->density * (double)cols); i++)
      mask[row * cols + neighbours[i].block] = 1;
  }
  const bsk_block_grid grid = bsk_grid(problem->m, problem->k, problem->block);
  bsk_layout *layout;
  BENCH_TRY(bsk_layout_from_mask(bsk_grid_batched(grid, 1, job->heads), mask, &layout));
  bench_own_layout(job->on, layout);
  job->params.layout = layout;
  return bench_save_pattern(job->on, problem->name, layout);
}

static bool run_case(bench *on, const bench_case *problem, bench_result *result) {
  const int64_t batch = problem->mode & WINDOWS ? problem->batch : 1;
  const int64_t heads = problem->mode & WINDOWS ? WINDOW_HEADS : problem->batch;
  attention job =
      attention_job(on, problem, batch, heads, problem->mode & ONE_KEY_HEAD ? 1 : heads);
  return add_features(&job, problem) && attention_make_tensors(&job) &&
         (problem->mode & LOCAL ? keep_nearest : attention_choose_layout)(&job, problem) &&
         attention_measure(&job, problem, result);
}

#define CASE(name, mode, tokens, heads, size, block, density, type)                                \
  BENCH_CASE("attn-" name, run_case, mode, tokens, tokens, size, heads, block, density, type)
#define CAUSAL_CASE(name, mode, tokens, heads, size, type)                                         \
  CASE(name, CAUSAL | (mode), tokens, heads, size, 128, 0, type)
#define QUARTER(name, mode) CASE(name, mode, 16384, 16, 128, 128, 0.25, BSK_BF16)

static const bench_case cases[] = {
    CAUSAL_CASE("h192v128-fwd", NARROW_VALUES, 8192, 16, 192, BSK_BF16),
    CAUSAL_CASE("h192v128-bwd", NARROW_VALUES | BACKWARD, 8192, 16, 192, BSK_BF16),
    CAUSAL_CASE("h256-fwd", 0, 8192, 16, 256, BSK_BF16),
    CAUSAL_CASE("h256-bwd", BACKWARD, 8192, 16, 256, BSK_BF16),
    CAUSAL_CASE("mha-bwd", BACKWARD, 4096, 32, 128, BSK_BF16),
    CAUSAL_CASE("mqa-bwd", ONE_KEY_HEAD | BACKWARD, 4096, 32, 128, BSK_BF16),
    CAUSAL_CASE("f32-fwd", 0, 4096, 16, 128, BSK_F32),
    CAUSAL_CASE("f32-bwd", BACKWARD, 4096, 16, 128, BSK_F32),
    CAUSAL_CASE("tf32-fwd", TF32, 4096, 16, 128, BSK_F32),
    CASE("bias-fwd", BIAS, 4096, 16, 128, 128, 1, BSK_BF16),
    CASE("bias-bwd", BIAS | BACKWARD, 4096, 16, 128, 128, 1, BSK_BF16),
    CASE("swin-bwd", WINDOWS | BACKWARD, 49, 2048, 32, 64, 1, BSK_BF16),
    CASE("swin-bias-bwd", WINDOWS | BIAS | BACKWARD, 49, 2048, 32, 64, 1, BSK_BF16),
    CASE("local-fwd", LOCAL, 16384, 16, 128, 64, 0.1, BSK_BF16),
    QUARTER("key-mask-fwd", KEY_MASK),
    QUARTER("softcap-fwd", SOFT_CAP),
    QUARTER("softcap-bwd", SOFT_CAP | BACKWARD),
    QUARTER("relative-fwd", RELATIVE_BIAS),
    QUARTER("relative-bwd", RELATIVE_BIAS | BACKWARD),
};

static void shrink(bench_case *problem) {
  if (!(problem->mode & WINDOWS))
    problem->m = problem->k = problem->mode & (CAUSAL | BIAS) ? 256 : 512;
  problem->batch = 2;
}

const bench_family attention_features_family = {cases, COUNT_OF(cases), shrink};
