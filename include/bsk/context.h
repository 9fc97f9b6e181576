/* A context is one device: a GPU, or the CPU. Threads may share it. */
#ifndef BSK_CONTEXT_H
#define BSK_CONTEXT_H

#include "base.h"

BSK_BEGIN_DECLS

typedef struct bsk_context bsk_context;

typedef enum bsk_backend {
  BSK_BACKEND_AUTO = 0, /* CUDA if there is a GPU of compute capability 8.0 or later, else CPU */
  BSK_BACKEND_CUDA = 1, /* fails with BSK_ERROR_NO_DEVICE where there is none */
  BSK_BACKEND_CPU = 2   /* plain C on the calling thread; a run has finished when it returns */
} bsk_backend;

typedef enum bsk_log_level {
  /* What the environment variable BSK_LOG_LEVEL names: off, warning, info or debug. Without it,
   * info if there is a callback, and otherwise off. */
  BSK_LOG_DEFAULT = 0,
  BSK_LOG_OFF = 1,
  BSK_LOG_WARNING = 2, /* a fall to a slow kernel, with its reason */
  BSK_LOG_INFO = 3,    /* the kernel that each plan chose */
  BSK_LOG_DEBUG = 4    /* why each other kernel was passed over */
} bsk_log_level;

typedef struct bsk_context_params {
  BSK_SIZE_FIELD(bsk_context_params);
  bsk_backend backend;
  int32_t device; /* the CUDA ordinal */

  /* Receives each log line, on the thread that caused it. The default writes to stderr. */
  void (*log)(void *user, bsk_log_level level, const char *line);
  bsk_log_level log_level;
  int32_t reserved;

  /* Device memory for plans' tables and for bsk_alloc; give both or neither. `allocate` returns
   * memory that is aligned to 16 bytes or more and ready for use on any stream, or NULL. */
  void *(*allocate)(void *user, size_t bytes);
  void (*release)(void *user, void *memory);

  void *user; /* passed to the three callbacks */
} bsk_context_params;

#define BSK_CONTEXT(...) BSK_PARAMS(bsk_context_params, __VA_ARGS__)

/* `params` may be NULL. A CUDA context uses the device's primary context, so memory from
 * cudaMalloc and your own streams work as they are. No call changes your current device.
 * A driver that is too old for this build is an error, not a reason to take the CPU. */
BSK_API bsk_status bsk_context_create(const bsk_context_params *params, bsk_context **context);

/* Gives up your reference; plans keep their own. NULL is ignored. */
BSK_API void bsk_context_destroy(bsk_context *context);

/* BSK_BACKEND_CUDA or BSK_BACKEND_CPU; BSK_BACKEND_AUTO for NULL. */
BSK_API bsk_backend bsk_context_backend(const bsk_context *context);

/* The GPU's name, or "CPU"; "" for NULL. */
BSK_API const char *bsk_context_device_name(const bsk_context *context);

/* 90 for Hopper, 80 for an A100; 0 for the CPU or NULL. */
BSK_API int bsk_context_compute_capability(const bsk_context *context);

/* Memory on the context's device, aligned to 256 bytes or by your allocator. Zero bytes give NULL.
 */
BSK_API bsk_status bsk_alloc(bsk_context *context, size_t bytes, void **memory);

/* Frees what bsk_alloc gave. NULL is ignored. Like cudaFree, it waits for the work on all of the
 * device's streams. To avoid that, give the context an allocator that does not wait, such as
 * cudaMallocAsync or a framework's pool. */
BSK_API void bsk_free(bsk_context *context, void *memory);

/* Copies between host and device memory in any direction, after the work queued on `stream`, and
 * waits for the copy. The two must not overlap. */
BSK_API bsk_status bsk_copy(bsk_context *context, void *to, const void *from, size_t bytes,
                            bsk_stream stream);

/* Waits for the work queued on `stream`, and reports a kernel's failure. */
BSK_API bsk_status bsk_wait(bsk_context *context, bsk_stream stream);

BSK_END_DECLS

#endif
