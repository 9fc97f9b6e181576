// Failing with a message.
#pragma once

#include <bsk/base.h>
#include <inttypes.h>

enum { BSK_MESSAGE_BYTES = 512 };

// Sets this thread's error message.
void bsk_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Each sets the message and gives the status. They are macros so that analysers see the value.
#define BSK_FAIL(status, ...) (bsk_set_error(__VA_ARGS__), (status))
#define BSK_INVALID(...) BSK_FAIL(BSK_ERROR_INVALID, __VA_ARGS__)
#define BSK_UNSUPPORTED(...) BSK_FAIL(BSK_ERROR_UNSUPPORTED, __VA_ARGS__)

// Returns a failed call's status from the enclosing function.
#define BSK_TRY(call)                                                                              \
  do {                                                                                             \
    const bsk_status tried = (call);                                                               \
    if (tried != BSK_OK) return tried;                                                             \
  } while (0)

// Returns BSK_ERROR_INVALID from the enclosing function if an argument is NULL.
#define BSK_REQUIRE(pointer)                                                                       \
  do {                                                                                             \
    if (!(pointer)) return BSK_INVALID("%s is NULL", #pointer);                                    \
  } while (0)
