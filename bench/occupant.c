#include "occupant.h"

#include <cuda_runtime_api.h>

#define CUDA_TRY(call)                                                                             \
  do {                                                                                             \
    const cudaError_t code = (call);                                                               \
    if (code) return bench_fail("%s failed with %d", #call, code);                                 \
  } while (0)

// The first keeps a CTA that wants all shared memory off its multiprocessor.
enum { SHARED_BYTES = 48 << 10, PATIENCE_MS = 5000 };

// In host memory that the device sees.
typedef struct signals {
  volatile uint32_t running, stop;
} signals;

// Sets `running`, sleeps until `stop` is set or for some 20 s, and clears it.
static const char source[] = ".version 7.0\n"
                             ".target sm_80\n"
                             ".address_size 64\n"
                             ".visible .entry occupy(.param .u64 signals) {\n"
                             "  .reg .u64 at; .reg .u32 stop, naps; .reg .pred stay;\n"
                             "  ld.param.u64 at, [signals];\n"
                             "  st.volatile.u32 [at], 1;\n"
                             "  mov.u32 naps, 0;\n"
                             "nap:\n"
                             "  nanosleep.u32 100000;\n"
                             "  add.u32 naps, naps, 1;\n"
                             "  ld.volatile.u32 stop, [at + 4];\n"
                             "  setp.eq.u32 stay, stop, 0;\n"
                             "  setp.lt.and.u32 stay, naps, 200000, stay;\n"
                             "  @stay bra nap;\n"
                             "  st.volatile.u32 [at], 0;\n"
                             "}\n";

static bool work_beside(const signals *shared, bool (*work)(void *closure), void *closure) {
  const double start = now_ms();
  while (!shared->running)
    if (now_ms() - start > PATIENCE_MS) return bench_fail("the occupant did not start");
  return work(closure) && (shared->running || bench_fail("the occupant left before the end"));
}

bool with_occupant(bool (*work)(void *closure), void *closure) {
  cudaLibrary_t library;
  cudaKernel_t kernel;
  cudaStream_t stream;
  signals *shared;
  CUDA_TRY(cudaLibraryLoadData(&library, source, NULL, NULL, 0, NULL, NULL, 0));
  CUDA_TRY(cudaLibraryGetKernel(&kernel, library, "occupy"));
  CUDA_TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CUDA_TRY(cudaHostAlloc((void **)&shared, sizeof *shared, cudaHostAllocMapped));
  shared->running = shared->stop = 0;
  const dim3 one = {1, 1, 1};
  CUDA_TRY(cudaLaunchKernel(kernel, one, one, (void *[]){(void *)&shared}, SHARED_BYTES, stream));
  const bool done = work_beside(shared, work, closure);
  shared->stop = 1;
  CUDA_TRY(cudaStreamSynchronize(stream));
  CUDA_TRY(cudaFreeHost(shared));
  CUDA_TRY(cudaStreamDestroy(stream));
  CUDA_TRY(cudaLibraryUnload(library));
  return done;
}
