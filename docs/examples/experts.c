// A training step of a mixture-of-experts layer, as one CUDA graph. Each token takes two of four
// SwiGLU experts, and chooses anew at every step. The layer learns to return its input.
#include <stdbool.h>

#include "graph.h"

enum { TOKENS = 96, HIDDEN = 64, EXPERTS = 4, WIDTH = 64, CHOICES = 2, STEPS = 20 };
enum { ROWS = TOKENS * CHOICES };

enum { ROUTE, UP, DOWN, COMBINE, SUBTRACT, D_GATES, D_ROWS, ADD_ROWS, LEARN_DOWN, LEARN_UP, PLANS };

// The layer's arrays. An expert's weights are [gate, up] x HIDDEN, and HIDDEN x WIDTH.
enum { X, IDS, SHARES, W_UP, W_DOWN, OFFSETS, ROW_OF, SOURCES, GATES, MIDDLE, RESULTS, Y };
enum { D_SHARES = Y + 1, D_PRE, D_X, ARRAYS };

typedef struct layer {
  bsk_operand of[ARRAYS];
  void *at[ARRAYS];
  bsk_plan *plans[PLANS];
} layer;

static void describe(bsk_operand *of) {
  of[X] = of[Y] = of[D_X] = bsk_dense(TOKENS, HIDDEN, BSK_F16);
  of[IDS] = of[ROW_OF] = of[SOURCES] = bsk_dense(TOKENS, CHOICES, BSK_I32);
  of[SHARES] = of[D_SHARES] = bsk_dense(TOKENS, CHOICES, BSK_F32);
  of[W_UP] = bsk_batched(bsk_dense(2 * WIDTH, HIDDEN, BSK_F16), EXPERTS, 1);
  of[W_DOWN] = bsk_batched(bsk_dense(HIDDEN, WIDTH, BSK_F16), EXPERTS, 1);
  of[OFFSETS] = bsk_dense(1, EXPERTS + 1, BSK_I32);
  of[GATES] = of[D_PRE] = bsk_dense(ROWS, 2 * WIDTH, BSK_F16);
  of[MIDDLE] = bsk_dense(ROWS, WIDTH, BSK_F16);
  of[RESULTS] = bsk_dense(ROWS, HIDDEN, BSK_F16);
}

static void plan_forward(bsk_context *context, const bsk_operand *of, bsk_plan **plans) {
  check(bsk_route_plan(context, BSK_ROUTE(.ids = of[IDS], .experts = EXPERTS), &plans[ROUTE]));
  check(bsk_matmul_plan(context,
                        BSK_MATMUL(.a = of[X], .b = bsk_transposed(of[W_UP]), .out = of[MIDDLE],
                                   .ragged = BSK_RAGGED_M, .gathered = BSK_GATHERED_A,
                                   .activation = BSK_ACTIVATION_SWIGLU,
                                   .second_output = BSK_SECOND_OUTPUT_PRE_ACTIVATION),
                        &plans[UP]));
  check(bsk_matmul_plan(context,
                        BSK_MATMUL(.a = of[MIDDLE], .b = bsk_transposed(of[W_DOWN]),
                                   .out = of[RESULTS], .ragged = BSK_RAGGED_M),
                        &plans[DOWN]));
  check(bsk_combine_plan(
      context,
      BSK_COMBINE(.in = of[RESULTS], .rows = of[ROW_OF], .weights = of[SHARES], .out = of[Y]),
      &plans[COMBINE]));
}

static void plan_backward(bsk_context *context, const bsk_operand *of, bsk_plan **plans) {
  check(bsk_elementwise_plan(
      context, BSK_ELEMENTWISE(.a = of[Y], .b = of[X], .out = of[Y], .arithmetic = BSK_SUBTRACT),
      &plans[SUBTRACT]));
  check(bsk_matmul_plan(context,
                        BSK_MATMUL(.a = of[RESULTS], .b = of[W_DOWN], .out = of[D_PRE],
                                   .ragged = BSK_RAGGED_M,
                                   .activation = BSK_ACTIVATION_SWIGLU_GRADIENT),
                        &plans[D_GATES]));
  check(bsk_matmul_plan(
      context,
      BSK_MATMUL(.a = of[D_PRE], .b = of[W_UP], .out = of[RESULTS], .ragged = BSK_RAGGED_M),
      &plans[D_ROWS]));
  check(bsk_combine_plan(context,
                         BSK_COMBINE(.in = of[RESULTS], .rows = of[ROW_OF], .out = of[D_X]),
                         &plans[ADD_ROWS]));
  check(bsk_matmul_plan(context,
                        BSK_MATMUL(.a = bsk_transposed(of[RESULTS]), .b = of[MIDDLE],
                                   .out = of[W_DOWN], .ragged = BSK_RAGGED_K),
                        &plans[LEARN_DOWN]));
  check(bsk_matmul_plan(context,
                        BSK_MATMUL(.a = bsk_transposed(of[D_PRE]), .b = of[X], .out = of[W_UP],
                                   .ragged = BSK_RAGGED_K, .gathered = BSK_GATHERED_B),
                        &plans[LEARN_UP]));
}

// So few choices need no workspace.
static void forward(const layer *it, bsk_stream stream) {
  void *const *at = it->at;
  check(bsk_route(it->plans[ROUTE],
                  BSK_ROUTE_ARGS(.ids = at[IDS], .offsets = at[OFFSETS], .rows = at[ROW_OF],
                                 .sources = at[SOURCES]),
                  stream));
  check(bsk_matmul(it->plans[UP],
                   BSK_MATMUL_ARGS(.a = at[X], .b = at[W_UP], .out = at[MIDDLE],
                                   .second_output = at[GATES], .offsets = at[OFFSETS],
                                   .sources = at[SOURCES]),
                   stream));
  check(bsk_matmul(
      it->plans[DOWN],
      BSK_MATMUL_ARGS(.a = at[MIDDLE], .b = at[W_DOWN], .out = at[RESULTS], .offsets = at[OFFSETS]),
      stream));
  check(bsk_combine(
      it->plans[COMBINE],
      BSK_COMBINE_ARGS(.in = at[RESULTS], .rows = at[ROW_OF], .weights = at[SHARES], .out = at[Y]),
      stream));
}

// Y and RESULTS give way to their gradients. A router would learn from D_SHARES, and earlier layers
// from D_X. The weights' gradients go straight into the weights, each after its last use.
static void train(const void *closure, bsk_stream stream) {
  const layer *it = closure;
  void *const *at = it->at;
  const float descent = -0.01f;
  forward(it, stream);
  check(bsk_elementwise(it->plans[SUBTRACT],
                        BSK_ELEMENTWISE_ARGS(.a = at[Y], .b = at[X], .out = at[Y]), stream));
  check(bsk_combine_backward(
      it->plans[COMBINE],
      BSK_COMBINE_BACKWARD_ARGS(.in = at[RESULTS], .rows = at[ROW_OF], .weights = at[SHARES],
                                .d_out = at[Y], .d_in = at[RESULTS], .d_weights = at[D_SHARES]),
      stream));
  check(bsk_matmul(it->plans[D_GATES],
                   BSK_MATMUL_ARGS(.a = at[RESULTS], .b = at[W_DOWN], .out = at[D_PRE],
                                   .saved_input = at[GATES], .offsets = at[OFFSETS]),
                   stream));
  check(bsk_matmul(it->plans[LEARN_DOWN],
                   BSK_MATMUL_ARGS(.a = at[RESULTS], .b = at[MIDDLE], .out = at[W_DOWN],
                                   .alpha = &descent, .beta = 1, .offsets = at[OFFSETS]),
                   stream));
  check(bsk_matmul(
      it->plans[D_ROWS],
      BSK_MATMUL_ARGS(.a = at[D_PRE], .b = at[W_UP], .out = at[RESULTS], .offsets = at[OFFSETS]),
      stream));
  check(bsk_combine(it->plans[ADD_ROWS],
                    BSK_COMBINE_ARGS(.in = at[RESULTS], .rows = at[ROW_OF], .out = at[D_X]),
                    stream));
  check(bsk_matmul(it->plans[LEARN_UP],
                   BSK_MATMUL_ARGS(.a = at[D_PRE], .b = at[X], .out = at[W_UP], .alpha = &descent,
                                   .beta = 1, .offsets = at[OFFSETS], .sources = at[SOURCES]),
                   stream));
}

// Each array starts at random, from -0.25 to 0.25; but X is four times that, and the shares even.
static layer make_layer(bsk_context *context) {
  static float values[EXPERTS * 2 * WIDTH * HIDDEN];
  layer it;
  describe(it.of);
  plan_forward(context, it.of, it.plans);
  plan_backward(context, it.of, it.plans);
  for (int array = 0; array < ARRAYS; array++) {
    fill_randomly(values, sizeof values / sizeof *values);
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
      values[i] = array == SHARES ? 1.0f / CHOICES : array == X ? values[i] : values[i] / 4;
    it.at[array] = upload(context, it.of[array], values);
  }
  return it;
}

// A stand-in for a router.
static void choose_experts(bsk_context *context, const layer *it, int step) {
  int32_t ids[TOKENS][CHOICES];
  for (int token = 0; token < TOKENS; token++)
    ids[token][0] = token % 2, ids[token][1] = 2 + (token / 3 + step) % 2;
  check(bsk_copy(context, it->at[IDS], ids, sizeof ids, NULL));
}

static double mean_square(bsk_context *context, const layer *it, int array) {
  static float values[TOKENS * HIDDEN];
  double sum = 0;
  download(context, it->of[array], it->at[array], values);
  for (int i = 0; i < TOKENS * HIDDEN; i++) sum += values[i] * values[i];
  return sum / (TOKENS * HIDDEN);
}

int main(void) {
  bsk_context *context;
  check(bsk_context_create(NULL, &context));
  const layer it = make_layer(context);
  const bool on_gpu = bsk_context_backend(context) == BSK_BACKEND_CUDA;
  cudaGraphExec_t graph = on_gpu ? capture(train, &it) : NULL;

  double losses[STEPS];
  for (int step = 0; step < STEPS; step++) {
    choose_experts(context, &it, step);
    if (on_gpu)
      check_cuda(cudaGraphLaunch(graph, NULL));
    else
      train(&it, NULL);
    losses[step] = mean_square(context, &it, Y);
  }
  printf("The loss fell from %.3f to %.3f, on %s\n", losses[0], losses[STEPS - 1],
         bsk_context_device_name(context));
  expect_near("the last loss", losses[STEPS - 1], 0, losses[0] / 4);

  if (on_gpu) check_cuda(cudaGraphExecDestroy(graph));
  for (int i = 0; i < ARRAYS; i++) bsk_free(context, it.at[i]);
  for (int i = 0; i < PLANS; i++) bsk_plan_destroy(it.plans[i]);
  bsk_context_destroy(context);
}
