#include "support/harness.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// One test on one target.
typedef struct test_case {
  CMUnitTestFunction function;
  target *on;
  char name[128];
} test_case;

void fail_at(const char *file, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vprint_error(format, arguments);
  va_end(arguments);
  print_error("\n");
  _fail(file, line);
  abort();
}

void check_refused(bsk_status actual, bsk_status expected, const char *words, const char *file,
                   int line) {
  if (actual != expected || !strstr(bsk_error_message(), words))
    fail_at(file, line, "expected %s with \"%s\", got %s with \"%s\"", bsk_status_name(expected),
            words, bsk_status_name(actual), bsk_error_message());
}

void *zeroed(size_t count, size_t item_bytes) {
  void *memory = calloc(count + 1, item_bytes);
  if (!memory) fail_test("no memory for %zu items", count);
  return memory;
}

bool planned(target *on, bsk_status status) {
  if (status == BSK_ERROR_UNSUPPORTED && on->variant) {
    on->refusals++;
    on->lacks_resources |= strstr(bsk_error_message(), "shared memory") != NULL;
    return false;
  }
  assert_ok(status);
  on->plans++;
  return true;
}

bool sits_out(const target *on) {
  return gpu_is_modelled && on->variant && (on->plans + on->number) % 3;
}

static void skip_for_want_of_a_gpu(void) {
  const char *required = getenv("BSK_REQUIRE_GPU");
  if (required && strcmp(required, "1") == 0) fail_test("BSK_REQUIRE_GPU=1, but there is no GPU");
  skip();
}

static void variant_has_run(void **state) {
  const target *on = *state;
  if (!on->plans && on->lacks_resources) skip();
  assert_true(on->plans > 0);
}

static void run_case(void **state) {
  const test_case *it = *state;
  if (!it->on->context) skip_for_want_of_a_gpu();
  const target before = *it->on;
  it->function(&(void *){it->on});
  if (it->on->plans == before.plans && it->on->refusals > before.refusals) skip();
}

static bool is_forced_on(const test_device *device, const bsk_context *context,
                         const char *variant) {
  if (!device->variants) return false;
  if (context && strncmp(variant, "sm90", 4) == 0 && bsk_context_compute_capability(context) != 90)
    return false;
  regex_t wanted;
  if (regcomp(&wanted, device->variants, REG_EXTENDED | REG_NOSUB) != 0) abort();
  const bool matches = regexec(&wanted, variant, 0, NULL, 0) == 0;
  regfree(&wanted);
  return matches;
}

// A device that is absent gets targets without a context. Returns their number, or 0 on an error.
static size_t list_targets(variant_lister *variants, int variant_count, int devices,
                           target *targets) {
  size_t count = 0;
  for (const test_device *device = test_devices; device < test_devices + devices; device++) {
    bsk_context *context = NULL;
    const bsk_status status = bsk_context_create(
        BSK_CONTEXT(.backend = device->backend, .device = device->ordinal), &context);
    if (status != BSK_OK && status != BSK_ERROR_NO_DEVICE) return 0;
    targets[count++] = (target){.context = context, .device = device->name};
    for (int i = 0; i < variant_count; i++)
      if (is_forced_on(device, context, variants(i)))
        targets[count++] =
            (target){.context = context, .device = device->name, .variant = variants(i)};
  }
  return count;
}

int run_on_targets(int argc, char **argv, const struct CMUnitTest *tests, size_t count,
                   variant_lister *variants) {
  int devices = 0, variant_count = 0;
  while (test_devices[devices].name) devices++;
  while (variants && variants(variant_count)) variant_count++;
  target *targets = zeroed(devices * (1 + variant_count), sizeof *targets);
  const size_t target_count = list_targets(variants, variant_count, devices, targets);
  if (target_count == 0) fail_test("%s", bsk_error_message());

  const size_t most = target_count * (count + 1);
  struct CMUnitTest *all = zeroed(most, sizeof *all);
  test_case *cases = zeroed(most, sizeof *cases);
  size_t total = 0;
  for (size_t pair = 0; pair < most; pair++) {
    const size_t number = pair / (count + 1), i = pair % (count + 1);
    target *on = &targets[number];
    on->number = (int)number;
    if (i == count && !on->variant) continue;
    const struct CMUnitTest test =
        i < count ? tests[i] : (struct CMUnitTest)cmocka_unit_test(variant_has_run);
    test_case *it = &cases[pair];
    *it = (test_case){.function = test.test_func, .on = on};
    snprintf(it->name, sizeof it->name, "%s/%s", test.name, on->variant ? on->variant : on->device);
    all[total++] =
        (struct CMUnitTest){.name = it->name, .test_func = run_case, .initial_state = it};
  }

  setvbuf(stdout, NULL, _IOLBF, 0);
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  const int failures = _cmocka_run_group_tests(argv[0], all, total, NULL, NULL);
  free(all);
  free(cases);
  for (size_t i = 0; i < target_count; i++)
    if (!targets[i].variant) bsk_context_destroy(targets[i].context);
  free(targets);
  return failures != 0;
}

int random_case_count(int usual) {
  const char *count = getenv("BSK_TEST_CASES");
  return count ? (int)strtol(count, NULL, 10) : gpu_is_modelled ? (usual + 2) / 3 : usual;
}

void run_random_cases(target *on, int usual, bool (*run_seed)(target *on, uint64_t seed)) {
  enum { PATIENCE = 20000 }; // refusals in a row, after which the variant is taken to refuse all
  uint64_t last_run = 0;
  for (uint64_t seed = 1, left = random_case_count(usual); left && seed < last_run + PATIENCE;
       seed++)
    if (run_seed(on, seed)) left--, last_run = seed;
}

void keep_log_line(void *user, bsk_log_level level, const char *line) {
  (void)level;
  snprintf(user, LOG_LINE_BYTES, "%s", line);
}
