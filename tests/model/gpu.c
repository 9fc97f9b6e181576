// The model's device: its memory, and the limits on a launch.
#include <stdio.h>
#include <string.h>

#include "core/memory.h"
#include "model/model.h"
#include "support/devices.h"

// To save time the cards share the variants out. Ada has the least shared memory.
const test_device test_devices[] = {{"h100", BSK_BACKEND_CUDA, 0, "sm90"},
                                    {"a100", BSK_BACKEND_CUDA, 1, "generic|sampled"},
                                    {"ada", BSK_BACKEND_CUDA, 2, "sm80"},
                                    {0}};
const bool gpu_is_modelled = true;

static const bsk_device_facts *const cards[] = {&h100, &a100, &rtx4090};

struct bsk_gpu {
  const bsk_device_facts *facts;
};

typedef struct allocation {
  char *start;
  size_t bytes;
  struct allocation *next;
} allocation;

static allocation *allocations;

bsk_status bsk_gpu_open(bsk_context *context, int ordinal) {
  if (ordinal >= (int)COUNT_OF(cards)) return BSK_FAIL(BSK_ERROR_NO_DEVICE, "there is no such GPU");
  context->facts = *cards[ordinal];
  context->gpu = zeroed(1, sizeof *context->gpu);
  context->gpu->facts = cards[ordinal];
  snprintf(context->name, sizeof context->name, "model of %s", test_devices[ordinal].name);
  return BSK_OK;
}

void bsk_gpu_close(bsk_gpu *gpu) { free(gpu); }

bsk_status bsk_gpu_alloc(const bsk_gpu *gpu, size_t bytes, void **memory) {
  (void)gpu;
  if (posix_memalign(memory, 256, bytes) != 0)
    return BSK_FAIL(BSK_ERROR_OUT_OF_MEMORY, "no memory for %zu bytes", bytes);
  allocation *added = malloc(sizeof *added); // calloc is what the hardening tests refuse
  model_require(added, "no memory to record an allocation");
  *added = (allocation){*memory, bytes, allocations};
  allocations = added;
  return BSK_OK;
}

void bsk_gpu_free(const bsk_gpu *gpu, void *memory) {
  (void)gpu;
  allocation **link = &allocations;
  while (*link && (*link)->start != memory) link = &(*link)->next;
  allocation *found = *link;
  model_require(found, "%p was never allocated", memory);
  *link = found->next;
  free(found);
  free(memory);
}

void model_check_memory(const char *name, const void *memory, size_t bytes) {
  for (const allocation *it = allocations; it && bytes; it = it->next) {
    const uintptr_t offset = (uintptr_t)memory - (uintptr_t)it->start;
    if (offset < it->bytes && bytes <= it->bytes - offset) return;
  }
  model_require(bytes == 0, "%zu bytes of %s are not device memory", bytes, name);
}

void model_check_grid(const bsk_launch *launch, int64_t items, int64_t per_cta) {
  model_require(launch->ctas * per_cta >= items && (launch->ctas - 1) * per_cta < items + !items,
                "%" PRId64 " CTAs of %" PRId64 " are not for %" PRId64 " items", launch->ctas,
                per_cta, items);
}

bsk_stream bsk_gpu_private_stream(const bsk_gpu *gpu) {
  (void)gpu;
  return NULL;
}

bsk_status bsk_gpu_copy(const bsk_gpu *gpu, void *to, const void *from, size_t bytes,
                        bsk_stream stream) {
  (void)gpu, (void)stream;
  memcpy(to, from, bytes);
  return BSK_OK;
}

bsk_status bsk_gpu_fill(const bsk_gpu *gpu, void *memory, uint8_t byte, size_t bytes,
                        bsk_stream stream) {
  (void)gpu, (void)stream;
  model_check_memory("a fill", memory, bytes);
  memset(memory, byte, bytes);
  return BSK_OK;
}

bsk_status bsk_gpu_wait(const bsk_gpu *gpu, bsk_stream stream) {
  (void)gpu, (void)stream;
  return BSK_OK;
}

bsk_status bsk_gpu_prepare(const bsk_gpu *gpu, const bsk_kernel *kernel) {
  const model_kernel *model = kernel->entry;
  model_require(model && (model->path & gpu->facts->paths), "the card has no such kernel");
  model_require(kernel->shared_bytes <= gpu->facts->shared_bytes,
                "a kernel wants %d bytes of shared memory", kernel->shared_bytes);
  return BSK_OK;
}

bsk_status bsk_gpu_launch(const bsk_gpu *gpu, const bsk_launch *launch) {
  if (launch->ctas == 0) return BSK_OK;
  const int threads = launch->kernel->threads, cluster = launch->cluster > 1 ? launch->cluster : 1;
  BSK_TRY(bsk_gpu_prepare(gpu, launch->kernel));
  model_require(launch->ctas > 0 && launch->ctas <= INT32_MAX && launch->ctas % cluster == 0,
                "%s has %" PRId64 " CTAs in clusters of %d", launch->name, launch->ctas, cluster);
  model_require(cluster <= (gpu->facts->paths & BSK_PATH_SM90 ? 8 : 1), "%s has clusters of %d",
                launch->name, cluster);
  model_require(threads > 0 && threads <= 1024 && threads % 32 == 0, "%s has %d threads",
                launch->name, threads);
  const model_kernel *model = launch->kernel->entry;
  model->run(launch, model->detail);
  return BSK_OK;
}
