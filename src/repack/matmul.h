// The public calls for a matmul that is not grouped.
#pragma once

#include <bsk/matmul.h>

bsk_status bsk_plan_with_repacking(bsk_context *context, const bsk_matmul_params *params,
                                   bsk_plan **plan);
bsk_status bsk_check_with_repacking(const bsk_context *context, const bsk_matmul_params *params,
                                    const char **variant);
bsk_status bsk_run_with_repacking(const bsk_plan *plan, const bsk_matmul_args *args,
                                  bsk_stream stream);
