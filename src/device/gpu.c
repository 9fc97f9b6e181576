#include "device/gpu.h"

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

#include "core/arithmetic.h"
#include "core/memory.h"

// Driver functions come through the runtime, so that the library loads where there is no libcuda.
struct bsk_gpu {
  CUdevice device;
  CUcontext primary;
  cudaStream_t stream;
  PFN_cuDevicePrimaryCtxRetain_v7000 retain;
  PFN_cuDevicePrimaryCtxRelease_v11000 release;
  PFN_cuCtxPushCurrent_v4000 push;
  PFN_cuCtxPopCurrent_v4000 pop;
  PFN_cuTensorMapEncodeTiled_v12000 encode_tensor_map;
};

static bsk_status check(const char *what, cudaError_t error) {
  if (error == cudaSuccess) return BSK_OK;
  cudaGetLastError(); // reported here, so the caller's own error checks must not meet it again
  return BSK_FAIL(error == cudaErrorMemoryAllocation ? BSK_ERROR_OUT_OF_MEMORY : BSK_ERROR_CUDA,
                  "%s: %s", what, cudaGetErrorString(error));
}

// The capture mode that this thread had before it entered.
static _Thread_local enum cudaStreamCaptureMode callers_mode;

// Pushing the GPU's context, unlike cudaSetDevice and back, never initialises a device that the
// caller does not use. In any but the relaxed mode, allocating, freeing or waiting would fail
// during a capture, even another thread's, and end it.
static bool enter(const bsk_gpu *gpu) {
  if (gpu->push(gpu->primary) != CUDA_SUCCESS) return false;
  callers_mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&callers_mode);
  return true;
}

static bsk_status leave(const bsk_gpu *gpu, const char *what, cudaError_t error) {
  const bsk_status status = check(what, error);
  cudaThreadExchangeStreamCaptureMode(&callers_mode);
  CUcontext popped;
  gpu->pop(&popped);
  return status;
}

// Makes one call with the GPU current. Driver and runtime share their error numbers.
#define ON_GPU(gpu, what, call)                                                                    \
  (enter(gpu) ? leave((gpu), (what), (cudaError_t)(call))                                          \
              : BSK_FAIL(BSK_ERROR_CUDA, "%s: the device's context is gone", (what)))

static bsk_status find_driver_function(const char *name, void *function) {
  enum cudaDriverEntryPointQueryResult found;
  BSK_TRY(check(
      name, cudaGetDriverEntryPointByVersion(name, function, 12000, cudaEnableDefault, &found)));
  if (found == cudaDriverEntryPointSuccess) return BSK_OK;
  return BSK_FAIL(BSK_ERROR_CUDA, "the CUDA driver lacks %s", name);
}

static bsk_status connect_to_device(bsk_gpu *gpu) {
  BSK_TRY(find_driver_function("cuDevicePrimaryCtxRetain", &gpu->retain));
  BSK_TRY(find_driver_function("cuDevicePrimaryCtxRelease", &gpu->release));
  BSK_TRY(find_driver_function("cuCtxPushCurrent", &gpu->push));
  BSK_TRY(find_driver_function("cuCtxPopCurrent", &gpu->pop));
  BSK_TRY(find_driver_function("cuTensorMapEncodeTiled", &gpu->encode_tensor_map));
  BSK_TRY(check("opening the device", (cudaError_t)gpu->retain(&gpu->primary, gpu->device)));
  return ON_GPU(gpu, "creating a stream",
                cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking));
}

// The runtime calls a missing driver insufficient too, so its version tells the two apart.
static bsk_status count_devices(int *count) {
  const cudaError_t error = cudaGetDeviceCount(count);
  if (error == cudaSuccess) return BSK_OK;
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0 || error == cudaErrorStubLibrary)
    return BSK_FAIL(BSK_ERROR_NO_DEVICE, "there is no CUDA driver");
  if (error == cudaErrorNoDevice) return BSK_FAIL(BSK_ERROR_NO_DEVICE, "there is no GPU");
  return BSK_FAIL(BSK_ERROR_CUDA,
                  "the driver is for CUDA %d.%d, and bsk was built with CUDA %d.%d: %s",
                  driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
                  CUDART_VERSION % 1000 / 10, cudaGetErrorString(error));
}

// Machine code also runs on the later minor versions of its architecture.
static bool has_machine_code(int capability) {
  static const int built[] = {BSK_ARCHITECTURES};
  for (size_t i = 0; i < BSK_COUNT_OF(built); i++)
    if (built[i] / 10 == capability / 10 && built[i] <= capability) return true;
  return false;
}

static bsk_status describe_device(bsk_context *context, int ordinal) {
  int count = 0;
  BSK_TRY(count_devices(&count));
  if (ordinal >= count)
    return BSK_FAIL(BSK_ERROR_NO_DEVICE, "device is %d, but there are %d GPUs", ordinal, count);

  struct cudaDeviceProp device;
  BSK_TRY(check("reading the device's properties", cudaGetDeviceProperties(&device, ordinal)));
  const int capability = 10 * device.major + device.minor;
  if (capability < 80)
    return BSK_FAIL(BSK_ERROR_NO_DEVICE, "%s has compute capability %d.%d; bsk needs 8.0 or later",
                    device.name, device.major, device.minor);
  int khz = 0, memory_khz = 0;
  BSK_TRY(check("reading the clock", cudaDeviceGetAttribute(&khz, cudaDevAttrClockRate, ordinal)));
  BSK_TRY(check("reading the memory's clock",
                cudaDeviceGetAttribute(&memory_khz, cudaDevAttrMemoryClockRate, ordinal)));
  snprintf(context->name, sizeof context->name, "%s", device.name);
  context->facts = (bsk_device_facts){
      .paths = BSK_PATH_GENERIC | BSK_PATH_SM80 |
               (BSK_WITH_SM90 && capability == 90 ? BSK_PATH_SM90 : 0),
      .compute_capability = capability,
      .sm_count = device.multiProcessorCount,
      .shared_bytes = (int)device.sharedMemPerBlockOptin,
      .l2_bytes = device.l2CacheSize,
      .dram_bytes_per_us = 2e-3 * memory_khz * device.memoryBusWidth / 8,
      .clocks_per_us = 1e-3 * khz,
      .macs_per_clock = capability == 90                         ? 2048
                        : capability == 80 || device.major == 10 ? 1024
                                                                 : 512,
      .compiles_ptx = !has_machine_code(capability),
  };
  return BSK_OK;
}

bsk_status bsk_gpu_open(bsk_context *context, int ordinal) {
  BSK_TRY(describe_device(context, ordinal));
  context->gpu = BSK_NEW(bsk_gpu, 1);
  if (!context->gpu) return BSK_ERROR_OUT_OF_MEMORY;
  context->gpu->device = ordinal;
  return connect_to_device(context->gpu);
}

void bsk_gpu_close(bsk_gpu *gpu) {
  if (gpu->stream) (void)ON_GPU(gpu, "destroying a stream", cudaStreamDestroy(gpu->stream));
  if (gpu->primary) gpu->release(gpu->device);
  free(gpu);
}

bsk_status bsk_gpu_alloc(const bsk_gpu *gpu, size_t bytes, void **memory) {
  char what[64];
  snprintf(what, sizeof what, "allocating %zu bytes on the GPU", bytes);
  // memcheck counts a cp.async of a matrix's last few bytes as a whole chunk.
  const size_t padding = bytes > PTRDIFF_MAX ? 0 : -bytes % BSK_CHUNK_BYTES;
  return ON_GPU(gpu, what, cudaMalloc(memory, bytes + padding));
}

void bsk_gpu_free(const bsk_gpu *gpu, void *memory) {
  (void)ON_GPU(gpu, "freeing device memory", cudaFree(memory));
}

bsk_stream bsk_gpu_private_stream(const bsk_gpu *gpu) { return gpu->stream; }

bsk_status bsk_gpu_copy(const bsk_gpu *gpu, void *to, const void *from, size_t bytes,
                        bsk_stream stream) {
  return ON_GPU(gpu, "copying", cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

bsk_status bsk_gpu_fill(const bsk_gpu *gpu, void *memory, uint8_t byte, size_t bytes,
                        bsk_stream stream) {
  return ON_GPU(gpu, "filling device memory", cudaMemsetAsync(memory, byte, bytes, stream));
}

bsk_status bsk_gpu_wait(const bsk_gpu *gpu, bsk_stream stream) {
  return ON_GPU(gpu, "waiting for the stream", cudaStreamSynchronize(stream));
}

bsk_status bsk_gpu_prepare(const bsk_gpu *gpu, const bsk_kernel *kernel) {
  return ON_GPU(gpu, "loading a kernel",
                cudaFuncSetAttribute(kernel->entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     kernel->shared_bytes));
}

bsk_status bsk_gpu_launch(const bsk_gpu *gpu, const bsk_launch *launch) {
  if (launch->ctas == 0) return BSK_OK;
  if (launch->ctas > INT32_MAX)
    return BSK_UNSUPPORTED("%s needs %" PRId64 " thread blocks; a grid holds below 2^31",
                           launch->name, launch->ctas);
  cudaLaunchAttribute attributes[2];
  unsigned count = 0;
  if (launch->cluster > 1)
    attributes[count++] = (cudaLaunchAttribute){.id = cudaLaunchAttributeClusterDimension,
                                                .val.clusterDim = {launch->cluster, 1, 1}};
  if (launch->overlaps)
    attributes[count++] =
        (cudaLaunchAttribute){.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                              .val.programmaticStreamSerializationAllowed = 1};
  const cudaLaunchConfig_t config = {.gridDim = {launch->ctas, 1, 1},
                                     .blockDim = {launch->kernel->threads, 1, 1},
                                     .dynamicSmemBytes = launch->kernel->shared_bytes,
                                     .stream = launch->stream,
                                     .attrs = attributes,
                                     .numAttrs = count};
  void *arguments[] = {(void *)launch->arguments};
  nvtxRangePushA(launch->name);
  const bsk_status status =
      ON_GPU(gpu, launch->name, cudaLaunchKernelExC(&config, launch->kernel->entry, arguments));
  nvtxRangePop();
  return status;
}

bsk_status bsk_gpu_tensor_map(const bsk_gpu *gpu, const bsk_tensor_shape *shape,
                              bsk_tensor_map *map) {
  static const CUtensorMapDataType types[] = {[1] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                              [2] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                              [4] = CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                                              [8] = CU_TENSOR_MAP_DATA_TYPE_UINT64};
  static const CUtensorMapSwizzle swizzles[] = {[0] = CU_TENSOR_MAP_SWIZZLE_NONE,
                                                [32] = CU_TENSOR_MAP_SWIZZLE_32B,
                                                [64] = CU_TENSOR_MAP_SWIZZLE_64B,
                                                [128] = CU_TENSOR_MAP_SWIZZLE_128B};
  cuuint64_t extents[5], strides[5];
  cuuint32_t box[5], every_element[5] = {1, 1, 1, 1, 1};
  for (int i = 0; i < shape->rank; i++) {
    extents[i] = shape->extents[i];
    // The stride of a single row or matrix is never used, but the driver checks it.
    strides[i] = extents[i] > 1 ? shape->strides[i] * shape->element_bytes : 16;
    box[i] = bsk_max(shape->box[i], 1);
  }
  return ON_GPU(
      gpu, "describing a tensor to TMA",
      gpu->encode_tensor_map((CUtensorMap *)map, types[shape->element_bytes], shape->rank,
                             (char *)shape->base + shape->origin * shape->element_bytes, extents,
                             strides + 1, box, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
                             swizzles[shape->swizzle_bytes], CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}
