// Log lines, sent to a context's callback or to stderr.
#pragma once

#include <bsk/context.h>

typedef struct bsk_logger {
  bsk_log_level level;
  void (*write)(void *user, bsk_log_level level, const char *line);
  void *user;
} bsk_logger;

// Resolves the defaults in `params`, reading BSK_LOG_LEVEL.
bsk_status bsk_logger_init(bsk_logger *logger, const bsk_context_params *params);

void bsk_log(const bsk_logger *logger, bsk_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
