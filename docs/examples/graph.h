// What the examples with a CUDA graph share.
#pragma once

#include <cuda_runtime_api.h>

#include "example.h"

enum { NO_GPU = 77 }; // the exit status of a test that is skipped

static inline void check_cuda(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  exit(EXIT_FAILURE);
}

// Captures what `queue` puts on its stream.
static inline cudaGraphExec_t capture(void (*queue)(const void *closure, bsk_stream stream),
                                      const void *closure) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  check_cuda(cudaStreamCreate(&stream));
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  queue(closure, stream);
  check_cuda(cudaStreamEndCapture(stream, &graph));
  check_cuda(cudaGraphInstantiate(&executable, graph, 0));
  check_cuda(cudaGraphDestroy(graph));
  check_cuda(cudaStreamDestroy(stream));
  return executable;
}
