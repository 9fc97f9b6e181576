#include "plan/variant.h"

#include <string.h>

#include "core/status.h"

const char *bsk_variant_name(const bsk_variant_table *table, int index) {
  return index >= 0 && index < table->count ? table->variants[index]->name : NULL;
}

bool bsk_has_variant(const bsk_variant_table *table, const char *name) {
  for (int i = 0; name && i < table->count; i++)
    if (strcmp(table->variants[i]->name, name) == 0) return true;
  return false;
}

const char *bsk_variant_refusal(const bsk_variant *variant, const void *problem,
                                const bsk_device_facts *facts) {
  if (!(variant->path & facts->paths)) return "it is not for this device";
  return variant->refusal ? variant->refusal(variant, problem, facts) : NULL;
}

static bsk_status find_forced(const bsk_variant_table *table, const void *problem,
                              const bsk_device_facts *facts, const char *name,
                              const bsk_variant **chosen) {
  for (int i = 0; i < table->count; i++) {
    if (strcmp(table->variants[i]->name, name) != 0) continue;
    const char *reason = bsk_variant_refusal(table->variants[i], problem, facts);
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
  const bsk_variant *best = NULL;
  double least = 0;
  for (int i = 0; i < table->count && (table->estimate || !best); i++) {
    const bsk_variant *variant = table->variants[i];
    if (!(variant->path & facts->paths)) continue;
    const char *reason = bsk_variant_refusal(variant, problem, facts);
    if (!reason && variant->drawback) reason = variant->drawback(variant, problem, facts);
    if (reason) {
      bsk_log(logger, BSK_LOG_DEBUG, "%s passes over %s: %s", table->operation, variant->name,
              reason);
      last_reason = reason;
      continue;
    }
    const double time = table->estimate ? table->estimate(variant, problem, facts) : 0;
    if (table->estimate)
      bsk_log(logger, BSK_LOG_DEBUG, "%s on %s would take %.1f us", table->operation, variant->name,
              time);
    if (!best || time < least) best = variant, least = time;
  }
  if (!best)
    return BSK_UNSUPPORTED("no variant can run this %s: %s", table->operation, last_reason);
  if (best->path == BSK_PATH_GENERIC && best != table->variants[0])
    bsk_log(logger, BSK_LOG_WARNING, "%s falls to the slow generic kernel: %s", table->operation,
            last_reason);
  *chosen = best;
  return BSK_OK;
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
          forced            ? "as asked"
          : table->estimate ? "which should be the fastest"
                            : "the first that suits its shape and types");
  return BSK_OK;
}
