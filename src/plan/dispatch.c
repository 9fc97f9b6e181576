#include "plan/dispatch.h"

const bsk_variant bsk_plain_gpu = {.name = "generic", .path = BSK_PATH_GENERIC};
const bsk_variant bsk_plain_cpu = {.name = "cpu", .path = BSK_PATH_CPU};

bsk_status bsk_plan_choose(bsk_plan *plan, const bsk_variant *const *variants, int count,
                           const void *problem, const bsk_variant **chosen) {
  const bsk_variant_table table = {
      .operation = plan->operation->name, .variants = variants, .count = count};
  const bsk_context *context = plan->context;
  BSK_TRY(bsk_choose_variant(&table, problem, &context->facts, NULL, &context->logger, chosen));
  plan->variant = (*chosen)->name;
  return BSK_OK;
}
