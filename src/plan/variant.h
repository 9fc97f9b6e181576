// Choosing among an operation's kernel variants. It needs no device, only its facts.
#pragma once

#include "device/context.h"

typedef struct bsk_variant bsk_variant;

// A reason against a variant, or NULL. `problem` is the operation's own description of what was
// asked.
typedef const char *bsk_objection(const bsk_variant *variant, const void *problem,
                                  const bsk_device_facts *facts);

// An operation's variant starts with this.
struct bsk_variant {
  const char *name; // starts with its path's: cpu, generic, sm80 or sm90
  bsk_path path;
  bsk_objection *refusal;  // why it cannot run the problem; NULL if it runs everything
  bsk_objection *drawback; // why a later variant is faster; optional
};

// In order of preference, unless it has `estimate`.
typedef struct bsk_variant_table {
  const char *operation;
  const bsk_variant *const *variants;
  int count;
  const char *const *retired; // names of earlier releases, which programs may still force
  int retired_count;
  // The microseconds that a variant would take on a problem that it does not refuse.
  double (*estimate)(const bsk_variant *variant, const void *problem,
                     const bsk_device_facts *facts);
} bsk_variant_table;

// Why a variant cannot run a problem on a device, or NULL.
const char *bsk_variant_refusal(const bsk_variant *variant, const void *problem,
                                const bsk_device_facts *facts);

// NULL past the end.
const char *bsk_variant_name(const bsk_variant_table *table, int index);

// False for NULL.
bool bsk_has_variant(const bsk_variant_table *table, const char *name);

// The variant named `forced`, or if that is NULL or retired the one with the least
// estimate, or else the first without a refusal or a drawback.
bsk_status bsk_choose_variant(const bsk_variant_table *table, const void *problem,
                              const bsk_device_facts *facts, const char *forced,
                              const bsk_logger *logger, const bsk_variant **chosen);
