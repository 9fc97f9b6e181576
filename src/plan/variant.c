#include "plan/variant.h"

#include <string.h>

#include "core/status.h"

const char *bsk_variant_name(const bsk_variant_table *table, int index) {
  return index >= 0 && index < table->count ? table->variants[index]->name : NULL;
}

static const char *refusal(const bsk_variant *variant, const void *problem,
                           const bsk_device_facts *facts) {
  if (!(variant->path & facts->paths)) return "it is not for this device";
  return variant->refusal ? variant->refusal(variant, problem, facts) : NULL;
}

static bsk_status find_forced(const bsk_variant_table *table, const void *problem,
                              const bsk_device_facts *facts, const char *name,
                              const bsk_variant **chosen) {
  for (int i = 0; i < table->count; i++) {
    if (strcmp(table->variants[i]->name, name) != 0) continue;
    const char *reason = refusal(table->variants[i], problem, facts);
    if (reason) return BSK_UNSUPPORTED("%s cannot run this %s: %s", name, table->operation, reason);
    *chosen = table->variants[i];
    return BSK_OK;
  }
  return BSK_INVALID("variant is \"%s\", but %s has none of that name", name, table->operation);
}

static bsk_status find_fastest(const bsk_variant_table *table, const void *problem,
                               const bsk_device_facts *facts, const bsk_logger *logger,
                               const bsk_variant **chosen) {
  const char *last_reason = "none is for this device";
  for (int i = 0; i < table->count; i++) {
    const bsk_variant *variant = table->variants[i];
    if (!(variant->path & facts->paths)) continue;
    const char *reason = refusal(variant, problem, facts);
    if (!reason && variant->drawback) reason = variant->drawback(variant, problem, facts);
    if (reason) {
      bsk_log(logger, BSK_LOG_DEBUG, "%s passes over %s: %s", table->operation, variant->name,
              reason);
      last_reason = reason;
      continue;
    }
    if (variant->path == BSK_PATH_GENERIC && i > 0)
      bsk_log(logger, BSK_LOG_WARNING, "%s falls to the slow generic kernel: %s", table->operation,
              last_reason);
    *chosen = variant;
    return BSK_OK;
  }
  return BSK_UNSUPPORTED("no variant can run this %s: %s", table->operation, last_reason);
}

static bool is_retired(const bsk_variant_table *table, const char *name) {
  for (int i = 0; i < table->retired_count; i++)
    if (strcmp(table->retired[i], name) == 0) return true;
  return false;
}

static bool misses_hopper_kernels(const bsk_variant_table *table, const bsk_device_facts *facts) {
  unsigned paths = 0;
  for (int i = 0; i < table->count; i++) paths |= table->variants[i]->path;
  return facts->compute_capability == 90 && (paths & ~facts->paths & BSK_PATH_SM90);
}

bsk_status bsk_choose_variant(const bsk_variant_table *table, const void *problem,
                              const bsk_device_facts *facts, const char *forced,
                              const bsk_logger *logger, const bsk_variant **chosen) {
  if (forced && is_retired(table, forced)) {
    bsk_log(logger, BSK_LOG_WARNING, "%s no longer has the variant %s, and chooses for itself",
            table->operation, forced);
    forced = NULL;
  }
  if (!forced && misses_hopper_kernels(table, facts))
    bsk_log(logger, BSK_LOG_WARNING,
            "%s gets no Hopper kernel on this Hopper card: build bsk with -Darchitectures=90",
            table->operation);
  BSK_TRY(forced ? find_forced(table, problem, facts, forced, chosen)
                 : find_fastest(table, problem, facts, logger, chosen));
  bsk_log(logger, BSK_LOG_INFO, "%s runs on %s, %s", table->operation, (*chosen)->name,
          forced ? "as asked" : "the first that suits its shape and types");
  return BSK_OK;
}
