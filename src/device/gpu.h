// The library's only calls into CUDA. gpu.c has them; no_gpu.c stands in for a build without it.
// Each call works on the given GPU and leaves the thread's current device as it was. None of them
// breaks a graph capture on another stream.
#pragma once

#include "device/context.h"
#include "host_device/kernel.h"

typedef struct bsk_gpu bsk_gpu;

// Fills in the context's gpu, facts and name. BSK_ERROR_NO_DEVICE means that there is no driver, or
// no such GPU that bsk supports.
bsk_status bsk_gpu_open(bsk_context *context, int ordinal);
void bsk_gpu_close(bsk_gpu *gpu);

bsk_status bsk_gpu_alloc(const bsk_gpu *gpu, size_t bytes, void **memory);
void bsk_gpu_free(const bsk_gpu *gpu, void *memory);

// A stream for planning, which never waits for the caller's work.
bsk_stream bsk_gpu_private_stream(const bsk_gpu *gpu);

// These two are queued, not awaited.
bsk_status bsk_gpu_copy(const bsk_gpu *gpu, void *to, const void *from, size_t bytes,
                        bsk_stream stream);
bsk_status bsk_gpu_fill(const bsk_gpu *gpu, void *memory, uint8_t byte, size_t bytes,
                        bsk_stream stream);

bsk_status bsk_gpu_wait(const bsk_gpu *gpu, bsk_stream stream);

// Loads a kernel and grants it its shared memory. Call it while planning.
bsk_status bsk_gpu_prepare(const bsk_gpu *gpu, const bsk_kernel *kernel);

typedef struct bsk_launch {
  const char *name; // of the range that profilers show
  const bsk_kernel *kernel;
  int64_t ctas; // a one-dimensional grid; 0 launches nothing
  int cluster;  // CTAs per cluster; 0 or 1 for no clusters
  const void *arguments;
  bsk_stream stream;
  bool overlaps; // it may start before the last kernel ends: see common/overlap.cuh
} bsk_launch;

// Whether a launch may overlap. The PTX that the driver would compile lacks the wait.
static inline bool bsk_can_overlap(const bsk_device_facts *facts) {
  return facts->compute_capability >= 90 && !facts->compiles_ptx;
}

bsk_status bsk_gpu_launch(const bsk_gpu *gpu, const bsk_launch *launch);

// A tensor and the box that one TMA instruction moves, the contiguous dimension first. Loads beyond
// the extents give zeros, and stores there are dropped.
typedef struct bsk_tensor_shape {
  const void *base; // aligned to 16 bytes
  int64_t origin;   // from `base` to element 0, if no box takes what lies before `base`
  int element_bytes;
  int rank;           // 2 to 5
  int64_t extents[5]; // 1 to 2^32
  int64_t strides[5]; // in elements: positive multiples of 16 bytes, below 2^40, but for [0]
  int32_t box[5];     // at most 256; 0 means 1
  int swizzle_bytes;  // 0, 32, 64 or 128
} bsk_tensor_shape;

bsk_status bsk_gpu_tensor_map(const bsk_gpu *gpu, const bsk_tensor_shape *shape,
                              bsk_tensor_map *map);
