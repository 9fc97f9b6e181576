/* What every call shares: the status, the error message and the form of parameter structs. */
#ifndef BSK_BASE_H
#define BSK_BASE_H

#include <stddef.h>
#include <stdint.h>

#define BSK_API __attribute__((visibility("default")))

/* A parameter struct starts with its own size, so that later releases can append fields. Zero in
 * any other field means its default. Each struct has a macro that builds one in place:
 *
 *     bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU), &context);
 *
 * The macros work in C99 and in C++20. In any C++, braces fill in the size:
 *
 *     bsk_context_params params{};
 *     params.backend = BSK_BACKEND_CPU;
 */
#ifdef __cplusplus
#define BSK_BEGIN_DECLS extern "C" {
#define BSK_END_DECLS }
#define BSK_SIZE_FIELD(type) size_t size = sizeof(type)
#define BSK_PARAMS(type, ...) (&static_cast<const type &>(type{__VA_ARGS__}))
#else
#define BSK_BEGIN_DECLS
#define BSK_END_DECLS
#define BSK_SIZE_FIELD(type) size_t size
#define BSK_PARAMS(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})
#endif

BSK_BEGIN_DECLS

/* The result of every call that can fail. A call that is refused writes nothing. */
typedef enum bsk_status {
  BSK_OK = 0,
  BSK_ERROR_INVALID = 1,       /* the input breaks a rule */
  BSK_ERROR_UNSUPPORTED = 2,   /* the input makes sense, but nothing here can run it */
  BSK_ERROR_OUT_OF_MEMORY = 3, /* on the host or on the device */
  BSK_ERROR_NO_DEVICE = 4,     /* CUDA was asked for, and there is no such GPU */
  BSK_ERROR_CUDA = 5           /* a CUDA call failed */
} bsk_status;

/* A cudaStream_t. NULL is the legacy default stream, however your own code was compiled; pass
 * cudaStreamPerThread for the other. The CPU backend ignores it. */
typedef struct CUstream_st *bsk_stream;

/* A few words for a status, such as "invalid input". */
BSK_API const char *bsk_status_name(bsk_status status);

/* Why this thread's last failed call failed: the field, its value and the rule. The text stays
 * until the thread's next failure. */
BSK_API const char *bsk_error_message(void);

/* The library's version, as "major.minor.patch". */
BSK_API const char *bsk_version(void);

BSK_END_DECLS

#endif
