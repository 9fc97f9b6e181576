// The matmul's public calls.
#include "matmul/plan.h"

bsk_status bsk_matmul_check(const bsk_context *context, const bsk_matmul_params *params,
                            const char **variant) {
  return bsk_check_product(context, params, variant);
}

bsk_status bsk_matmul_plan(bsk_context *context, const bsk_matmul_params *params, bsk_plan **plan) {
  return bsk_plan_product(context, params, plan);
}

bsk_status bsk_matmul(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream) {
  return bsk_run_product(plan, args, stream);
}
