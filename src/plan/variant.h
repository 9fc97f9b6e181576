// Choosing among an operation's kernel variants. It needs no device, only its facts.
#pragma once

#include "device/context.h"

// An operation's variant starts with this. Its name starts with its path's: cpu, generic, sm80 or
// sm90. `problem` is the operation's own description of what was asked.
typedef struct bsk_variant {
  const char *name;
  bsk_path path;
  // Why it cannot run the problem, or NULL if it can. Without this function it runs everything.
  const char *(*refusal)(const void *problem, const bsk_device_facts *facts);
  // Why a later variant is faster for a problem that it can run, or NULL. Optional.
  const char *(*drawback)(const void *problem, const bsk_device_facts *facts);
} bsk_variant;

// In order of preference.
typedef struct bsk_variant_table {
  const char *operation;
  const bsk_variant *const *variants;
  int count;
} bsk_variant_table;

// NULL past the end.
const char *bsk_variant_name(const bsk_variant_table *table, int index);

// The variant named `forced`, or if that is NULL the first without a refusal or a drawback.
bsk_status bsk_choose_variant(const bsk_variant_table *table, const void *problem,
                              const bsk_device_facts *facts, const char *forced,
                              const bsk_logger *logger, const bsk_variant **chosen);
