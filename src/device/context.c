#include "device/context.h"

#include <stdio.h>
#include <string.h>

#include "core/memory.h"
#include "core/params.h"
#include "device/gpu.h"

enum { ALLOCATION_ALIGNMENT = 256, LEAST_ALIGNMENT = 16 };

static bsk_status check_params(const bsk_context_params *params) {
  BSK_TRY(bsk_check_choice("backend", params->backend, BSK_BACKEND_CPU));
  if (params->device < 0)
    return BSK_INVALID("device is %d; it must not be negative", params->device);
  BSK_TRY(bsk_check_choice("reserved", params->reserved, 0));
  if (!params->allocate != !params->release)
    return BSK_INVALID("one of allocate and release is NULL; give both or neither");
  return BSK_OK;
}

static bsk_status open_device(bsk_context *context) {
  const bsk_context_params *params = &context->params;
  if (params->backend != BSK_BACKEND_CPU) {
    const bsk_status status = bsk_gpu_open(context, params->device);
    // Naming a device other than the first is asking for a GPU.
    const bool may_fall_back = params->backend == BSK_BACKEND_AUTO && params->device == 0;
    if (status != BSK_ERROR_NO_DEVICE || !may_fall_back) return status;
    bsk_log(&context->logger, BSK_LOG_INFO, "using the CPU: %s", bsk_error_message());
  }
  context->facts = (bsk_device_facts){.paths = BSK_PATH_CPU, .sm_count = 1};
  snprintf(context->name, sizeof context->name, "CPU");
  return BSK_OK;
}

bsk_status bsk_context_create(const bsk_context_params *params, bsk_context **context) {
  BSK_REQUIRE(context);
  bsk_context_params chosen = {0};
  if (params) BSK_TRY(BSK_IMPORT(params, &chosen));
  BSK_TRY(check_params(&chosen));

  bsk_context *created = BSK_NEW(bsk_context, 1);
  if (!created) return BSK_ERROR_OUT_OF_MEMORY;
  atomic_init(&created->references, 1);
  created->params = chosen;
  bsk_status status = bsk_logger_init(&created->logger, &chosen);
  if (status == BSK_OK) status = open_device(created);
  if (status == BSK_OK)
    *context = created;
  else
    bsk_context_destroy(created);
  return status;
}

bsk_context *bsk_context_retain(bsk_context *context) {
  atomic_fetch_add(&context->references, 1);
  return context;
}

void bsk_context_destroy(bsk_context *context) {
  if (!context || atomic_fetch_sub(&context->references, 1) > 1) return;
  if (context->gpu) bsk_gpu_close(context->gpu);
  free(context);
}

bsk_backend bsk_context_backend(const bsk_context *context) {
  if (!context) return BSK_BACKEND_AUTO;
  return context->gpu ? BSK_BACKEND_CUDA : BSK_BACKEND_CPU;
}

const char *bsk_context_device_name(const bsk_context *context) {
  return context ? context->name : "";
}

int bsk_context_compute_capability(const bsk_context *context) {
  return context ? context->facts.compute_capability : 0;
}

static bsk_status borrow(const bsk_context_params *params, size_t bytes, void **memory) {
  *memory = params->allocate(params->user, bytes);
  if (!*memory) return BSK_FAIL(BSK_ERROR_OUT_OF_MEMORY, "your allocator refused %zu bytes", bytes);
  if ((uintptr_t)*memory % LEAST_ALIGNMENT == 0) return BSK_OK;
  params->release(params->user, *memory);
  return BSK_INVALID("your allocator gave memory that is not aligned to %d bytes", LEAST_ALIGNMENT);
}

bsk_status bsk_alloc(bsk_context *context, size_t bytes, void **memory) {
  BSK_REQUIRE(context);
  BSK_REQUIRE(memory);
  void *allocated = NULL;
  if (bytes && context->params.allocate) {
    BSK_TRY(borrow(&context->params, bytes, &allocated));
  } else if (bytes && context->gpu) {
    BSK_TRY(bsk_gpu_alloc(context->gpu, bytes, &allocated));
  } else if (bytes && posix_memalign(&allocated, ALLOCATION_ALIGNMENT, bytes) != 0) {
    return BSK_FAIL(BSK_ERROR_OUT_OF_MEMORY, "no host memory for %zu bytes", bytes);
  }
  *memory = allocated;
  return BSK_OK;
}

void bsk_free(bsk_context *context, void *memory) {
  if (!context || !memory) return;
  if (context->params.release)
    context->params.release(context->params.user, memory);
  else if (context->gpu)
    bsk_gpu_free(context->gpu, memory);
  else
    free(memory);
}

bsk_status bsk_copy(bsk_context *context, void *to, const void *from, size_t bytes,
                    bsk_stream stream) {
  BSK_REQUIRE(context);
  if (bytes == 0) return BSK_OK;
  BSK_TRY(bsk_check_array("to", to, bytes, 1));
  BSK_TRY(bsk_check_array("from", from, bytes, 1));
  BSK_TRY(bsk_check_ranges_apart("to", to, bytes, "from", from, bytes));
  if (context->gpu)
    BSK_TRY(bsk_gpu_copy(context->gpu, to, from, bytes, stream));
  else
    memcpy(to, from, bytes);
  return bsk_wait(context, stream);
}

bsk_status bsk_wait(bsk_context *context, bsk_stream stream) {
  BSK_REQUIRE(context);
  return context->gpu ? bsk_gpu_wait(context->gpu, stream) : BSK_OK;
}
