// What a plan says when the build does not suit the card.
#include <string.h>

#include "support/devices.h"
#include "support/harness.h"

static const char *warning_for(bsk_device_facts facts) {
  static char line[LOG_LINE_BYTES];
  line[0] = '\0';
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU, .log = keep_log_line,
                                           .log_level = BSK_LOG_WARNING, .user = line),
                               &context));
  context->facts = facts;
  const bsk_operand square = bsk_dense(256, 256, BSK_BF16);
  bsk_plan *plan;
  assert_ok(bsk_matmul_plan(context, BSK_MATMUL(.a = square, .b = square, .out = square), &plan));
  bsk_plan_destroy(plan);
  bsk_context_destroy(context);
  return line;
}

static void suitable_builds_are_silent(void **state) {
  (void)state;
  assert_string_equal(warning_for(h100), "");
  assert_string_equal(warning_for(a100), "");
}

static void hopper_without_its_kernels(void **state) {
  (void)state;
  bsk_device_facts facts = h100;
  facts.paths &= ~BSK_PATH_SM90;
  assert_non_null(strstr(warning_for(facts), "no Hopper kernel"));
}

static void card_without_machine_code(void **state) {
  (void)state;
  bsk_device_facts facts = rtx4090;
  facts.compute_capability = 120;
  facts.compiles_ptx = true;
  assert_non_null(strstr(warning_for(facts), "PTX: build bsk with -Darchitectures=120"));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(suitable_builds_are_silent),
                                     cmocka_unit_test(hopper_without_its_kernels),
                                     cmocka_unit_test(card_without_machine_code)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
