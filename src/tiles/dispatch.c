#include "tiles/dispatch.h"

const bsk_variant bsk_plain_gpu = {.name = "generic", .path = BSK_PATH_GENERIC};
const bsk_variant bsk_plain_cpu = {.name = "cpu", .path = BSK_PATH_CPU};

bsk_status bsk_plan_choose(bsk_plan *plan, const bsk_variant *const *variants, int count,
                           const void *problem, const bsk_variant **chosen) {
  const bsk_variant_table table = {plan->operation->name, variants, count};
  const bsk_context *context = plan->context;
  BSK_TRY(bsk_choose_variant(&table, problem, &context->facts, NULL, &context->logger, chosen));
  plan->variant = (*chosen)->name;
  return BSK_OK;
}

bsk_status bsk_plan_prepare(const bsk_plan *plan, const bsk_kernel *kernel) {
  return plan->context->gpu ? bsk_gpu_prepare(plan->context->gpu, kernel) : BSK_OK;
}

bsk_status bsk_plan_launch(const bsk_plan *plan, const bsk_kernel *kernel, int64_t blocks,
                           const void *job, bsk_stream stream) {
  return bsk_gpu_launch(plan->context->gpu, &(bsk_launch){.name = plan->operation->name,
                                                          .kernel = kernel,
                                                          .blocks = blocks,
                                                          .arguments = job,
                                                          .stream = stream});
}

bsk_status bsk_check_choice(const char *name, int value, int last) {
  if (value >= 0 && value <= last) return BSK_OK;
  return last == 0 ? BSK_INVALID("%s is %d; it must be 0", name, value)
                   : BSK_INVALID("%s is %d; it must lie between 0 and %d", name, value, last);
}
