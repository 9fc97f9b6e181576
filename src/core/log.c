#include "core/log.h"
#include "core/params.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char *const level_names[] = {[BSK_LOG_OFF] = "off",
                                          [BSK_LOG_WARNING] = "warning",
                                          [BSK_LOG_INFO] = "info",
                                          [BSK_LOG_DEBUG] = "debug"};

static void write_to_stderr(void *user, bsk_log_level level, const char *line) {
  (void)user;
  fprintf(stderr, "bsk %s: %s\n", level_names[level], line);
}

static bsk_status level_from_name(const char *name, bsk_log_level *level) {
  for (*level = BSK_LOG_OFF; *level <= BSK_LOG_DEBUG; ++*level)
    if (strcasecmp(name, level_names[*level]) == 0) return BSK_OK;
  return BSK_INVALID("BSK_LOG_LEVEL is \"%s\"; it must be off, warning, info or debug", name);
}

bsk_status bsk_logger_init(bsk_logger *logger, const bsk_context_params *params) {
  BSK_TRY(bsk_check_choice("log_level", params->log_level, BSK_LOG_DEBUG));
  *logger =
      (bsk_logger){params->log_level, params->log ? params->log : write_to_stderr, params->user};
  if (logger->level != BSK_LOG_DEFAULT) return BSK_OK;

  const char *name = getenv("BSK_LOG_LEVEL");
  if (name && *name) return level_from_name(name, &logger->level);
  logger->level = params->log ? BSK_LOG_INFO : BSK_LOG_OFF;
  return BSK_OK;
}

void bsk_log(const bsk_logger *logger, bsk_log_level level, const char *format, ...) {
  if (level > logger->level) return;
  char line[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  logger->write(logger->user, level, line);
}
