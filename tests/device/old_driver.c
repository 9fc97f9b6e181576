// A driver that is older than the toolkit. The build puts stand_in_driver.c in its place.
#include <cuda_runtime_api.h>
#include <stdio.h>

#include "support/harness.h"

static void old_driver_is_an_error(void **state) {
  (void)state;
  char words[96];
  snprintf(words, sizeof words, "driver is for CUDA %d.4, and bsk was built with CUDA %d.%d",
           CUDART_VERSION / 1000 - 1, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  bsk_context *context = NULL;
  assert_refused(bsk_context_create(NULL, &context), BSK_ERROR_CUDA, words);
  assert_null(context);
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU), &context));
  bsk_context_destroy(context);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(old_driver_is_an_error)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
