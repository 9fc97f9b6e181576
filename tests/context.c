// Contexts, their memory, and the import of parameter structs.
#include <fnmatch.h>
#include <stdlib.h>

#include "support/harness.h"

static void memory_round_trips(void **state) {
  const target *on = *state;
  const char sent[] = "block-sparse";
  char received[sizeof sent];
  void *first, *second, *nothing = &first;
  assert_ok(bsk_alloc(on->context, sizeof sent, &first));
  assert_ok(bsk_alloc(on->context, sizeof sent, &second));
  assert_ok(bsk_alloc(on->context, 0, &nothing));
  assert_null(nothing);
  assert_int_equal((uintptr_t)first % 256, 0);
  assert_ok(bsk_copy(on->context, first, sent, sizeof sent, NULL));
  assert_ok(bsk_copy(on->context, second, first, sizeof sent, NULL));
  assert_ok(bsk_copy(on->context, received, second, sizeof sent, NULL));
  assert_string_equal(received, sent);
  bsk_free(on->context, first);
  bsk_free(on->context, second);
}

static void too_much_memory_is_refused(void **state) {
  const target *on = *state;
  void *memory = NULL;
  assert_refused(bsk_alloc(on->context, (size_t)1 << 60, &memory), BSK_ERROR_OUT_OF_MEMORY,
                 "1152921504606846976 bytes");
  assert_null(memory);
  assert_ok(bsk_wait(on->context, NULL));
}

static void a_missing_gpu_is_never_a_cpu_run(void **state) {
  (void)state;
  bsk_context *context = NULL;
  assert_int_equal(
      bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CUDA, .device = 9999), &context),
      BSK_ERROR_NO_DEVICE);
  assert_int_equal(bsk_context_create(BSK_CONTEXT(.device = 9999), &context), BSK_ERROR_NO_DEVICE);
  assert_refused(bsk_context_create(BSK_CONTEXT(.backend = (bsk_backend)7), &context),
                 BSK_ERROR_INVALID, "backend is 7");
  assert_null(context);
}

static void older_and_newer_structs_are_read(void **state) {
  const target *on = *state;
  struct {
    bsk_context_params params;
    int64_t future;
  } newer = {{.size = sizeof newer, .backend = bsk_context_backend(on->context)}, 0};
  bsk_context *context;
  assert_ok(bsk_context_create(&newer.params, &context));
  assert_string_equal(bsk_context_device_name(context), bsk_context_device_name(on->context));
  bsk_context_destroy(context);

  newer.future = 1;
  assert_refused(bsk_context_create(&newer.params, &context), BSK_ERROR_UNSUPPORTED, "newer");

  newer.params.log_level = (bsk_log_level)99; // beyond the older struct's end, so never read
  newer.params.size = offsetof(bsk_context_params, log);
  assert_ok(bsk_context_create(&newer.params, &context));
  bsk_context_destroy(context);

  newer.params.size = 0;
  assert_refused(bsk_context_create(&newer.params, &context), BSK_ERROR_INVALID, "size is 0");
}

static void a_misspelt_log_level_is_refused(void **state) {
  (void)state;
  bsk_context *context;
  setenv("BSK_LOG_LEVEL", "loud", 1);
  const bsk_status misspelt = bsk_context_create(NULL, &context);
  setenv("BSK_LOG_LEVEL", "Off", 1);
  assert_refused(misspelt, BSK_ERROR_INVALID, "\"loud\"");
  assert_ok(bsk_context_create(NULL, &context));
  unsetenv("BSK_LOG_LEVEL");
  bsk_context_destroy(context);
}

static void version_has_three_numbers(void **state) {
  (void)state;
  assert_int_equal(fnmatch("[0-9]*.[0-9]*.[0-9]*", bsk_version(), 0), 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(memory_round_trips),
      cmocka_unit_test(too_much_memory_is_refused),
      cmocka_unit_test(a_missing_gpu_is_never_a_cpu_run),
      cmocka_unit_test(older_and_newer_structs_are_read),
      cmocka_unit_test(version_has_three_numbers),
      cmocka_unit_test(a_misspelt_log_level_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
