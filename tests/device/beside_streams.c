// Planning and destroying while the caller's other streams capture a graph, or are busy.
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "support/harness.h"

#define assert_cuda(call) assert_int_equal((call), cudaSuccess)

// Its tables take several megabytes.
static bsk_status plan_product(bsk_context *context, bsk_plan **plan) {
  bsk_layout *layout;
  bsk_status status = bsk_layout_random(bsk_grid(16384, 16384, 16), 0.25, 1, &layout);
  if (status != BSK_OK) return status;
  const bsk_operand dense = bsk_dense(16384, 1024, BSK_BF16);
  status = bsk_matmul_plan(
      context, BSK_MATMUL(.a = bsk_sparse(layout, BSK_BF16), .b = dense, .out = dense), plan);
  bsk_layout_destroy(layout);
  return status;
}

// Everything that allocates or frees. It may run on another thread, so it asserts nothing.
typedef struct chores {
  bsk_status status;
  void *freed;
} chores;

static void *do_chores(void *state) {
  chores *done = state;
  bsk_context *context = NULL;
  bsk_plan *plan = NULL;
  done->status = bsk_context_create(NULL, &context);
  if (done->status == BSK_OK) done->status = plan_product(context, &plan);
  if (done->status == BSK_OK) done->status = bsk_alloc(context, 1 << 20, &done->freed);
  bsk_free(context, done->freed);
  bsk_plan_destroy(plan);
  bsk_context_destroy(context);
  return NULL;
}

static void capture_and_memory_survive(void **state) {
  const target *on = *state;
  if (!on_gpu(on)) skip();
  void *memory;
  cudaStream_t stream;
  assert_ok(bsk_alloc(on->context, 16, &memory));
  assert_cuda(cudaStreamCreate(&stream));
  for (int elsewhere = 0; elsewhere < 2; elsewhere++) {
    chores done = {0};
    pthread_t thread;
    cudaGraph_t graph;
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    assert_cuda(cudaMemsetAsync(memory, 0, 16, stream));
    if (elsewhere)
      assert_false(pthread_create(&thread, NULL, do_chores, &done) || pthread_join(thread, NULL));
    else
      do_chores(&done);
    assert_cuda(cudaStreamEndCapture(stream, &graph));
    assert_cuda(cudaGraphDestroy(graph));
    assert_ok(done.status);

    struct cudaPointerAttributes freed;
    assert_cuda(cudaPointerGetAttributes(&freed, done.freed));
    assert_int_equal(freed.type, cudaMemoryTypeUnregistered);
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    assert_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(mode, cudaStreamCaptureModeGlobal);
  }
  assert_cuda(cudaStreamDestroy(stream));
  bsk_free(on->context, memory);
}

// The allocator that plan.h suggests.
static void *allocate_in_order(void *stream, size_t bytes) {
  void *memory = NULL;
  if (cudaMallocAsync(&memory, bytes, stream) || cudaStreamSynchronize(stream)) return NULL;
  return memory;
}
static void release_in_order(void *stream, void *memory) { cudaFreeAsync(memory, stream); }

static void hold_stream(void *released) {
  const time_t start = time(NULL);
  while (!atomic_load((atomic_bool *)released) && time(NULL) < start + 10) continue;
}

static void with_an_allocator_destroying_does_not_wait(void **state) {
  if (!on_gpu(*state)) skip();
  cudaStream_t busy, own;
  assert_cuda(cudaStreamCreate(&busy));
  assert_cuda(cudaStreamCreate(&own));
  bsk_context *context;
  bsk_plan *plan = NULL;
  assert_ok(bsk_context_create(
      BSK_CONTEXT(.allocate = allocate_in_order, .release = release_in_order, .user = own),
      &context));
  assert_ok(plan_product(context, &plan));

  static atomic_bool released;
  assert_cuda(cudaLaunchHostFunc(busy, hold_stream, &released));
  bsk_plan_destroy(plan);
  const cudaError_t meanwhile = cudaStreamQuery(busy);
  atomic_store(&released, true);
  assert_int_equal(meanwhile, cudaErrorNotReady);
  assert_cuda(cudaDeviceSynchronize());
  bsk_context_destroy(context);
  assert_cuda(cudaStreamDestroy(busy));
  assert_cuda(cudaStreamDestroy(own));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(capture_and_memory_survive),
                                     cmocka_unit_test(with_an_allocator_destroying_does_not_wait)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
