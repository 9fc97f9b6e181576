// What planning costs at ten times the blocks, in ten times the rows or in fuller ones.
#include <math.h>
#include <time.h>

#include "hardening/catalogue.h"
#include "hardening/ledger.h"
#include "support/devices.h"

typedef struct cost {
  double seconds, host_bytes, table_bytes;
  const char *variant;
} cost;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static cost planning_cost(bsk_context *context, int index, scale size, const char *variant) {
  call it = call_new(index, size);
  if (it.variant) FIELD(const char *, &it, it.variant) = variant;
  cost least = {.seconds = INFINITY};
  for (int round = 0; round < 5; round++) {
    bsk_plan *plan = NULL;
    ledger_open(NONE_FAILS);
    const double start = now();
    const bsk_status status = it.plan(context, &it.params, &plan);
    const double seconds = now() - start;
    const ledger counted = ledger_close();
    assert_ok(status);
    least = (cost){fmin(least.seconds, seconds), (double)counted.peak_host_bytes,
                   (double)counted.device_bytes, bsk_plan_variant(plan)};
    bsk_plan_destroy(plan);
  }
  call_free(&it);
  return least;
}

// A list that grows by doubling may hold twice what it needs. Sorting and caches cost more for
// each block as well, but work that grew with the square would take 100 times as long.
//
// Sizes may get kernels with and without tables, so growth is that of the larger one's kernel. A
// plan that chooses for itself may hold four rungs, which share A's CSR.
static void compare(bsk_context *context, int index, const char *how, scale from, scale to) {
  const cost whole = planning_cost(context, index, to, NULL);
  const cost small = planning_cost(context, index, from, whole.variant);
  const cost large = planning_cost(context, index, to, whole.variant);
  const double tables = (large.table_bytes + 1) / (small.table_bytes + 1);
  print_message("%-24s %-6s %8.3f ms x%-5.1f host %9.0f bytes x%-5.1f tables %9.0f bytes x%.1f\n",
                call_name(index), how, 1e3 * whole.seconds, large.seconds / small.seconds,
                whole.host_bytes, large.host_bytes / small.host_bytes, whole.table_bytes, tables);
  assert_true(tables <= 11);
  assert_true(large.host_bytes <= 20 * small.host_bytes);
  assert_true(large.seconds <= 40 * small.seconds + 5e-3);
  assert_true(whole.table_bytes <= 4 * large.table_bytes);
}

static void planning_grows_with_the_blocks(void **state) {
  const target *on = *state;
  bsk_context *context = counted_context(on->context);
  if (!on_gpu(on)) pretend_to_be_hopper(context);
  const scale sizes[] = {
      {1, 16384, 25600, 256, 0.025}, {1, 163840, 25600, 256, 0.025}, {1, 16384, 25600, 256, 0.25}};
  for (int index = 0; index < call_count(); index++) {
    compare(context, index, "taller", sizes[0], sizes[1]);
    compare(context, index, "fuller", sizes[0], sizes[2]);
  }
  bsk_context_destroy(context);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(planning_grows_with_the_blocks)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
