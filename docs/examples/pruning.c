// A training step that prunes, in one CUDA graph. It fits the layer y = x W^T to a target by
// gradient descent, keeps W's strongest blocks, and moves its weights to that pattern. Without a
// GPU the same calls run on the CPU. A longer training would swap the old and new buffers after
// each step; here each starts afresh, so that its outcome is known.
#include <stdbool.h>

#include "graph.h"

enum { BLOCKS = 4, BLOCK = 32, SIDE = BLOCKS * BLOCK, KEPT = 4, STEPS = 3 };

// The tokens are the rows of an identity matrix, so a rate of 1 reaches the target in one step.
static const float MINUS_RATE = -1;

typedef struct layer {
  bsk_plan *forward, *update, *measure, *choose, *move;
  void *x, *error, *norms;
  void *weights, *topology;         // before the step
  void *new_weights, *new_topology; // after it
  void *workspace;                  // the runs follow one another, so they can share it
  size_t workspace_bytes;
} layer;

#define WORKSPACE .workspace = it->workspace, .workspace_bytes = it->workspace_bytes

static layer plan_layer(bsk_context *context, const bsk_layout *dynamic) {
  const bsk_operand w = bsk_sparse(dynamic, BSK_F32), square = bsk_dense(SIDE, SIDE, BSK_F32);
  const bsk_operand norms = bsk_dense(BLOCKS, BLOCKS, BSK_F32);
  layer it = {0};
  check(bsk_matmul_plan(context, BSK_MATMUL(.a = square, .b = bsk_transposed(w), .out = square),
                        &it.forward));
  check(bsk_matmul_plan(context, BSK_MATMUL(.a = bsk_transposed(square), .b = square, .out = w),
                        &it.update));
  check(bsk_block_norms_plan(context, BSK_SUMMARY(.in = w, .out = norms, .block = BLOCK),
                             &it.measure));
  check(bsk_topology_plan(context,
                          BSK_TOPOLOGY(.layout = dynamic, .source = BSK_FROM_TOP_OF_PATTERN,
                                       .in = norms, .count = KEPT),
                          &it.choose));
  check(bsk_move_plan(context, BSK_MOVE(.in = w, .out = w), &it.move));

  it.x = allocate(context, bsk_operand_bytes(square));
  it.error = allocate(context, bsk_operand_bytes(square));
  it.norms = allocate(context, bsk_operand_bytes(norms));
  it.weights = allocate(context, bsk_operand_bytes(w));
  it.new_weights = allocate(context, bsk_operand_bytes(w));
  it.topology = allocate(context, bsk_topology_bytes(dynamic));
  it.new_topology = allocate(context, bsk_topology_bytes(dynamic));
  it.workspace_bytes = bsk_plan_workspace_bytes(it.forward) + bsk_plan_workspace_bytes(it.update) +
                       bsk_plan_workspace_bytes(it.choose);
  it.workspace = allocate(context, it.workspace_bytes);
  return it;
}

// `error` holds the target at first.
static void train(const void *closure, bsk_stream stream) {
  const layer *it = closure;
  check(bsk_matmul(it->forward,
                   BSK_MATMUL_ARGS(.a = it->x, .b = it->weights, .b_topology = it->topology,
                                   .out = it->error, .beta = -1, WORKSPACE),
                   stream));
  check(bsk_matmul(it->update,
                   BSK_MATMUL_ARGS(.a = it->error, .b = it->x, .out = it->weights,
                                   .out_topology = it->topology, .alpha = &MINUS_RATE, .beta = 1,
                                   WORKSPACE),
                   stream));
  check(bsk_block_norms(
      it->measure, BSK_SUMMARY_ARGS(.in = it->weights, .topology = it->topology, .out = it->norms),
      stream));
  check(bsk_topology(
      it->choose, BSK_TOPOLOGY_ARGS(.in = it->norms, .out = it->new_topology, WORKSPACE), stream));
  check(bsk_move(it->move,
                 BSK_MOVE_ARGS(.in = it->weights, .in_topology = it->topology,
                               .out = it->new_weights, .out_topology = it->new_topology),
                 stream));
}

// All blocks, and all of them zero.
static void start_dense(bsk_context *context, const bsk_layout *dynamic, const layer *it) {
  static const float zeros[SIDE * SIDE];
  bsk_plan *all;
  check(bsk_copy(context, it->weights, zeros, sizeof zeros, NULL));
  check(bsk_copy(context, it->norms, zeros, sizeof(float[BLOCKS][BLOCKS]), NULL));
  check(bsk_topology_plan(context,
                          BSK_TOPOLOGY(.layout = dynamic, .source = BSK_FROM_TOP_OF_PATTERN,
                                       .in = bsk_dense(BLOCKS, BLOCKS, BSK_F32)),
                          &all));
  check(
      bsk_topology(all, BSK_TOPOLOGY_ARGS(.in = it->norms, .out = it->topology, WORKSPACE), NULL));
  check(bsk_wait(context, NULL));
  bsk_plan_destroy(all);
}

// `strong` in the squares of `side` that lie `shift` right of the diagonal, and `weak` elsewhere.
static void set_square(bsk_context *context, void *memory, int side, int shift, float strong,
                       float weak) {
  static float values[SIDE][SIDE];
  for (int row = 0; row < SIDE; row++)
    for (int col = 0; col < SIDE; col++)
      values[row][col] = col / side == (row / side + shift) % (SIDE / side) ? strong : weak;
  check(bsk_copy(context, memory, values, sizeof values, NULL));
}

int main(void) {
  bsk_context *context;
  bsk_layout *dynamic;
  check(bsk_context_create(NULL, &context));
  check(bsk_layout_dynamic(bsk_grid(SIDE, SIDE, BLOCK), BSK_CAPACITY(.traversal = BSK_ROWS_ONLY),
                           &dynamic));
  const layer it = plan_layer(context, dynamic);
  const bool on_gpu = bsk_context_backend(context) == BSK_BACKEND_CUDA;
  cudaGraphExec_t graph = on_gpu ? capture(train, &it) : NULL;

  set_square(context, it.x, 1, 0, 1, 0);
  for (int step = 1; step <= STEPS; step++) {
    start_dense(context, dynamic, &it);
    set_square(context, it.error, BLOCK, step, 2, 0.25f); // each target favours other blocks
    if (on_gpu)
      check_cuda(cudaGraphLaunch(graph, NULL));
    else
      train(&it, NULL);

    bsk_layout *pruned;
    static float weights[KEPT * BLOCK * BLOCK];
    check(bsk_layout_from_topology(context, dynamic, it.new_topology, NULL, &pruned));
    expect_near("the number of blocks", (double)bsk_layout_blocks(pruned), KEPT, 0);
    for (int col = 0; col < BLOCKS; col++) // W is the target's transpose
      expect_near("a kept block", bsk_layout_find(pruned, 0, (col + step) % BLOCKS, col) >= 0, 1,
                  0);
    download(context, bsk_sparse(pruned, BSK_F32), it.new_weights, weights);
    for (int i = 0; i < KEPT * BLOCK * BLOCK; i++) expect_near("a kept weight", weights[i], 2, 0);
    bsk_layout_destroy(pruned);
  }
  printf("%d steps each kept their strongest blocks, on %s\n", STEPS,
         bsk_context_device_name(context));

  if (on_gpu) check_cuda(cudaGraphExecDestroy(graph));
  void *memory[] = {it.x,        it.error,       it.norms,        it.weights,
                    it.topology, it.new_weights, it.new_topology, it.workspace};
  for (size_t i = 0; i < sizeof memory / sizeof *memory; i++) bsk_free(context, memory[i]);
  bsk_plan *plans[] = {it.forward, it.update, it.measure, it.choose, it.move};
  for (int i = 0; i < 5; i++) bsk_plan_destroy(plans[i]);
  bsk_layout_destroy(dynamic);
  bsk_context_destroy(context);
}
