// Your own cudaMalloc memory and stream, with a product captured in a CUDA graph.
#include "graph.h"

enum { SIDE = 256, BLOCK = 64, REPLAYS = 3 };

static void *device_ones(bsk_operand operand) {
  static uint16_t ones[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) check(bsk_from_floats(BSK_BF16, &(float){1}, 1, &ones[i]));
  void *memory;
  check_cuda(cudaMalloc(&memory, bsk_operand_bytes(operand)));
  check_cuda(cudaMemcpy(memory, ones, bsk_operand_bytes(operand), cudaMemcpyHostToDevice));
  return memory;
}

int main(void) {
  bsk_context *context;
  const bsk_status status = bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CUDA), &context);
  if (status == BSK_ERROR_NO_DEVICE) return NO_GPU;
  check(status);
  bsk_layout *layout;
  bsk_plan *plan;
  check(bsk_layout_random(bsk_grid(SIDE, SIDE, BLOCK), 0.25, 1, &layout));
  const bsk_operand sparse = bsk_sparse(layout, BSK_BF16), dense = bsk_dense(SIDE, SIDE, BSK_BF16);
  check(bsk_matmul_plan(context, BSK_MATMUL(.a = sparse, .b = dense, .out = dense), &plan));
  void *a = device_ones(sparse), *b = device_ones(dense), *out = device_ones(dense);

  // Plan before capturing: only runs can be captured.
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  check_cuda(cudaStreamCreate(&stream));
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(bsk_matmul(plan, BSK_MATMUL_ARGS(.a = a, .b = b, .out = out, .beta = 1), stream));
  check_cuda(cudaStreamEndCapture(stream, &graph));
  check_cuda(cudaGraphInstantiate(&executable, graph, 0));
  for (int i = 0; i < REPLAYS; i++) check_cuda(cudaGraphLaunch(executable, stream));
  check_cuda(cudaStreamSynchronize(stream));

  static float result[SIDE * SIDE];
  download(context, dense, out, result);
  for (int i = 0; i < SIDE * SIDE; i++) expect_near("an output", result[i], 1 + REPLAYS * BLOCK, 0);
  printf("%d replays added up\n", REPLAYS);

  check_cuda(cudaGraphExecDestroy(executable));
  check_cuda(cudaGraphDestroy(graph));
  check_cuda(cudaStreamDestroy(stream));
  void *memory[] = {a, b, out};
  for (int i = 0; i < 3; i++) check_cuda(cudaFree(memory[i]));
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
  bsk_context_destroy(context);
}
