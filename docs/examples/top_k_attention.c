// Top-k sparse attention in one CUDA graph. Each block of queries attends to itself, and to the key
// blocks whose means are closest to its own. Without a GPU the same calls run on the CPU.
#include <stdbool.h>

#include "graph.h"

enum { BLOCKS = 8, BLOCK = 64, TOKENS = BLOCKS * BLOCK, SIZE = 64, TOP = 1, STEPS = 3 };

typedef struct layer {
  bsk_plan *pool, *score, *choose, *attend;
  void *q, *k, *v, *out, *q_means, *k_means, *scores, *topology;
  void *workspace; // the runs follow one another, so they can share it
  size_t workspace_bytes;
} layer;

static layer plan_layer(bsk_context *context, bsk_operand tokens) {
  const bsk_block_grid grid = bsk_grid(TOKENS, TOKENS, BLOCK);
  const bsk_operand means = bsk_dense(BLOCKS, SIZE, BSK_BF16);
  const bsk_operand scores = bsk_dense(BLOCKS, BLOCKS, BSK_F32);
  bsk_layout *dynamic, *diagonal;
  check(bsk_layout_dynamic(grid, BSK_CAPACITY(.row_blocks = TOP + 1), &dynamic));
  check(bsk_layout_window(grid, 1, BSK_BIDIRECTIONAL, BSK_DIAGONAL_TOP_LEFT, &diagonal));

  layer it;
  check(bsk_block_means_plan(context, BSK_SUMMARY(.in = tokens, .out = means, .block = BLOCK),
                             &it.pool));
  check(bsk_matmul_plan(context, BSK_MATMUL(.a = means, .b = bsk_transposed(means), .out = scores),
                        &it.score));
  check(bsk_topology_plan(context,
                          BSK_TOPOLOGY(.layout = dynamic, .source = BSK_FROM_TOP_OF_ROW,
                                       .in = scores, .count = TOP, .always = diagonal),
                          &it.choose));
  check(bsk_attention_plan(
      context,
      BSK_ATTENTION(.layout = dynamic, .q = tokens, .k = tokens, .v = tokens, .out = tokens),
      &it.attend));

  void **per_token[] = {&it.q, &it.k, &it.v, &it.out};
  for (int i = 0; i < 4; i++) *per_token[i] = allocate(context, bsk_operand_bytes(tokens));
  it.q_means = allocate(context, bsk_operand_bytes(means));
  it.k_means = allocate(context, bsk_operand_bytes(means));
  it.scores = allocate(context, bsk_operand_bytes(scores));
  it.topology = allocate(context, bsk_topology_bytes(dynamic));
  it.workspace_bytes = bsk_plan_workspace_bytes(it.choose) + bsk_plan_workspace_bytes(it.attend);
  it.workspace = allocate(context, it.workspace_bytes);
  bsk_layout_destroy(dynamic);
  bsk_layout_destroy(diagonal);
  return it;
}

static void forward(const void *closure, bsk_stream stream) {
  const layer *it = closure;
  check(bsk_block_means(it->pool, BSK_SUMMARY_ARGS(.in = it->q, .out = it->q_means), stream));
  check(bsk_block_means(it->pool, BSK_SUMMARY_ARGS(.in = it->k, .out = it->k_means), stream));
  check(bsk_matmul(it->score,
                   BSK_MATMUL_ARGS(.a = it->q_means, .b = it->k_means, .out = it->scores), stream));
  check(bsk_topology(it->choose,
                     BSK_TOPOLOGY_ARGS(.in = it->scores, .out = it->topology,
                                       .workspace = it->workspace,
                                       .workspace_bytes = it->workspace_bytes),
                     stream));
  check(bsk_attention(it->attend,
                      BSK_ATTENTION_ARGS(.q = it->q, .k = it->k, .v = it->v, .out = it->out,
                                         .topology = it->topology, .workspace = it->workspace,
                                         .workspace_bytes = it->workspace_bytes),
                      stream));
}

// Every token of block b is 16 in element (b + shift) % BLOCKS, and 0 elsewhere.
static void set_tokens(bsk_context *context, void *memory, int shift) {
  static uint16_t tokens[TOKENS][SIZE];
  for (int token = 0; token < TOKENS; token++)
    for (int i = 0; i < SIZE; i++) {
      const float value = i == (token / BLOCK + shift) % BLOCKS ? 16 : 0;
      check(bsk_from_floats(BSK_BF16, &value, 1, &tokens[token][i]));
    }
  check(bsk_copy(context, memory, tokens, sizeof tokens, NULL));
}

int main(void) {
  bsk_context *context;
  check(bsk_context_create(NULL, &context));
  const bsk_operand tokens = bsk_dense(TOKENS, SIZE, BSK_BF16);
  const layer it = plan_layer(context, tokens);
  const bool on_gpu = bsk_context_backend(context) == BSK_BACKEND_CUDA;
  cudaGraphExec_t graph = on_gpu ? capture(forward, &it) : NULL;

  set_tokens(context, it.k, 0);
  set_tokens(context, it.v, 0);
  for (int step = 1; step <= STEPS; step++) {
    set_tokens(context, it.q, step); // each block of queries now seeks the keys `step` blocks on
    if (on_gpu)
      check_cuda(cudaGraphLaunch(graph, NULL));
    else
      forward(&it, NULL);
    static float out[TOKENS][SIZE];
    download(context, tokens, it.out, out[0]);
    for (int token = 0; token < TOKENS; token++)
      expect_near("the value sought", out[token][(token / BLOCK + step) % BLOCKS], 16, 0.1);
  }
  printf("%d steps each found their blocks, on %s\n", STEPS, bsk_context_device_name(context));

  if (on_gpu) check_cuda(cudaGraphExecDestroy(graph));
  void *memory[] = {it.q,       it.k,      it.v,        it.out,      it.q_means,
                    it.k_means, it.scores, it.topology, it.workspace};
  for (size_t i = 0; i < sizeof memory / sizeof *memory; i++) bsk_free(context, memory[i]);
  bsk_plan *plans[] = {it.pool, it.score, it.choose, it.attend};
  for (int i = 0; i < 4; i++) bsk_plan_destroy(plans[i]);
  bsk_context_destroy(context);
}
