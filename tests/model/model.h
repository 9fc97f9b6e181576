// A model of the GPU: device/gpu.h on the CPU.
//
// It learns what to do only from what a kernel gets: the grid, the argument, the tables and the
// tensor maps. It finds its work with the kernels' own schedulers, from kernels/host_device, and
// adds plain loads, arithmetic and stores. So it tests the host, and never a kernel's own code.
#pragma once

#include "device/gpu.h"
#include "support/harness.h"

// What a bsk_kernel's entry points to here.
typedef struct model_kernel {
  void (*run)(const bsk_launch *launch, const void *detail);
  const void *detail;
  bsk_path path;
} model_kernel;

#define MODEL_KERNEL(path, run, detail, threads, shared_bytes)                                     \
  {&(const model_kernel){(run), (detail), (path)}, (threads), (shared_bytes)}

// Fails the running test if a launch breaks a rule.
#define model_require(holds, ...)                                                                  \
  do {                                                                                             \
    if (!(holds)) fail_test("the model of the GPU: " __VA_ARGS__);                                 \
  } while (0)

// The bytes must lie in one allocation. Tests put guards inside it, which catch the near misses.
void model_check_memory(const char *name, const void *memory, size_t bytes);

// A grid must have the CTAs that so many items need, and no more.
void model_check_grid(const bsk_launch *launch, int64_t items, int64_t per_cta);

// The address of an element of the box at `corner`, or NULL if TMA clips it. `line` counts through
// all dimensions of the box but the contiguous one.
void *model_box_element(const bsk_tensor_map *map, bsk_corner corner, int line, int along);

// A box must fill the shared memory that the kernel has for it, under the swizzle that it assumes.
void model_check_box(const bsk_tensor_map *map, int element_bytes, int lines, int length);
