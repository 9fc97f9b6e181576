// The matmul's public calls. A grouped product has kernels of its own; any other may be repacked.
#include "core/params.h"
#include "grouped/plan.h"
#include "matmul/variants.h"
#include "repack/matmul.h"

static bool goes_to_grouped_kernels(const bsk_matmul_params *asked) {
  return bsk_is_grouped(asked) || (bsk_has_variant(&bsk_grouped_variants, asked->variant) &&
                                   !bsk_has_variant(&bsk_matmul_variants, asked->variant));
}

bsk_status bsk_matmul_plan(bsk_context *context, const bsk_matmul_params *params, bsk_plan **plan) {
  BSK_REQUIRE(plan);
  bsk_matmul_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  return goes_to_grouped_kernels(&asked) ? bsk_plan_grouped(context, &asked, plan)
                                         : bsk_plan_with_repacking(context, params, plan);
}

bsk_status bsk_matmul_check(const bsk_context *context, const bsk_matmul_params *params,
                            const char **variant) {
  bsk_matmul_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  return goes_to_grouped_kernels(&asked) ? bsk_check_grouped(context, &asked, variant)
                                         : bsk_check_with_repacking(context, params, variant);
}

bsk_status bsk_matmul(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream) {
  if (!plan || plan->operation != &bsk_grouped_operation)
    return bsk_run_with_repacking(plan, args, stream);
  bsk_matmul_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  return bsk_run_grouped(plan, &given, stream);
}

// The last resorts stay last.
const char *bsk_matmul_variant(int index) {
  const int shared = bsk_grouped_variants.count - BSK_OWN_GROUPED_VARIANTS;
  const int ordinary = bsk_matmul_variants.count - shared;
  return index < ordinary ? bsk_variant_name(&bsk_matmul_variants, index)
                          : bsk_variant_name(&bsk_grouped_variants, index - ordinary);
}
