// What a case holds until it ends.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

typedef struct owned {
  struct owned *next;
  void *device, *host;
  bsk_layout *layout;
  bsk_plan *plan;
} owned;

bool bench_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("bsk-bench: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  return false;
}

static void *allocate_or_exit(size_t count, size_t item_bytes) {
  void *memory = calloc(count + 1, item_bytes);
  if (memory) return memory;
  bench_fail("no host memory for %zu items of %zu bytes", count, item_bytes);
  exit(EXIT_FAILURE);
}

static owned *own(bench *on) {
  owned *entry = allocate_or_exit(1, sizeof *entry);
  entry->next = on->owned;
  return on->owned = entry;
}

bool bench_alloc(bench *on, size_t bytes, void **memory) {
  BENCH_TRY(bsk_alloc(on->context, bytes, memory));
  own(on)->device = *memory;
  return true;
}

void *bench_host_array(bench *on, size_t count, size_t item_bytes) {
  return own(on)->host = allocate_or_exit(count, item_bytes);
}

void bench_own_layout(bench *on, bsk_layout *layout) { own(on)->layout = layout; }
void bench_own_plan(bench *on, bsk_plan *plan) { own(on)->plan = plan; }

void bench_release_all(bench *on) {
  while (on->owned) {
    owned *entry = on->owned;
    on->owned = entry->next;
    bsk_free(on->context, entry->device);
    free(entry->host);
    bsk_layout_destroy(entry->layout);
    bsk_plan_destroy(entry->plan);
    free(entry);
  }
}
