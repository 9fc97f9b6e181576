// gpu.h in a build without CUDA. Opening fails, so nothing else is ever reached.
#include "core/status.h"
#include "device/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static bsk_status no_cuda(void) {
  return BSK_FAIL(BSK_ERROR_NO_DEVICE, "this build of bsk has no CUDA: nvcc was not used");
}

bsk_status bsk_gpu_open(bsk_context *context, int ordinal) { return no_cuda(); }
void bsk_gpu_close(bsk_gpu *gpu) {}
bsk_status bsk_gpu_alloc(const bsk_gpu *gpu, size_t bytes, void **memory) { return no_cuda(); }
void bsk_gpu_free(const bsk_gpu *gpu, void *memory) {}
bsk_stream bsk_gpu_private_stream(const bsk_gpu *gpu) { return NULL; }
bsk_status bsk_gpu_copy(const bsk_gpu *gpu, void *to, const void *from, size_t bytes,
                        bsk_stream stream) {
  return no_cuda();
}
bsk_status bsk_gpu_fill(const bsk_gpu *gpu, void *memory, uint8_t byte, size_t bytes,
                        bsk_stream stream) {
  return no_cuda();
}
bsk_status bsk_gpu_wait(const bsk_gpu *gpu, bsk_stream stream) { return no_cuda(); }
bsk_status bsk_gpu_prepare(const bsk_gpu *gpu, const bsk_kernel *kernel) { return no_cuda(); }
bsk_status bsk_gpu_launch(const bsk_gpu *gpu, const bsk_launch *launch) { return no_cuda(); }
bsk_status bsk_gpu_tensor_map(const bsk_gpu *gpu, const bsk_tensor_shape *shape,
                              bsk_tensor_map *map) {
  return no_cuda();
}

// NOLINTEND(misc-unused-parameters)
