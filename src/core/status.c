#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[BSK_MESSAGE_BYTES];

void bsk_set_error(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
}

const char *bsk_error_message(void) { return message; }

const char *bsk_status_name(bsk_status status) {
  switch (status) {
  case BSK_OK: return "ok";
  case BSK_ERROR_INVALID: return "invalid input";
  case BSK_ERROR_UNSUPPORTED: return "unsupported";
  case BSK_ERROR_OUT_OF_MEMORY: return "out of memory";
  case BSK_ERROR_NO_DEVICE: return "no device";
  case BSK_ERROR_CUDA: return "CUDA failure";
  }
  return "unknown status";
}

const char *bsk_version(void) { return BSK_VERSION; }
