// The models of the kernels that route, combine and quantise. A grid must cover its work, and the
// workspace lie in device memory. The work itself is the CPU path's.
#include "experts/cpu.h"
#include "model/model.h"

static void count_choices(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_route_call *call = launch->arguments;
  model_check_memory("counts", call->counts, launch->ctas * (call->experts + 1) * sizeof(int32_t));
  call->counts[0] = (int32_t)launch->ctas; // for the second launch to find
}

static void place_choices(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_route_call *call = launch->arguments;
  model_require(call->per_warp % 32 == 0, "a warp has %d choices", call->per_warp);
  model_require(launch->ctas == 1 || call->counts[0] == launch->ctas, "no such grid has counted");
  model_check_grid(launch, call->count, (int64_t)call->per_warp * BSK_ROUTE_WARPS);
  bsk_route_on_cpu(call);
}

static void combine(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_combine_call *call = launch->arguments;
  model_require((int64_t)call->stretches * BSK_COMBINE_STRETCH >= call->out.view.cols,
                "a row has too few stretches");
  model_check_grid(launch, call->out.view.rows * call->stretches, BSK_COMBINE_WARPS);
  bsk_combine_on_cpu(call);
}

static void combine_backward(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_combine_call *call = launch->arguments;
  model_check_grid(launch, call->out.view.rows * call->rows.view.cols, BSK_COMBINE_WARPS);
  bsk_combine_backward_on_cpu(call);
}

static void quantise(const bsk_launch *launch, const void *detail) {
  (void)detail;
  for (int64_t cta = 0; cta < launch->ctas; cta++) bsk_quantise_on_cpu(launch->arguments, cta);
}

#define KERNEL(run) MODEL_KERNEL(BSK_PATH_GENERIC, run, NULL, 256, 0)

const bsk_kernel bsk_route_count_kernel = KERNEL(count_choices);
const bsk_kernel bsk_route_place_kernel = KERNEL(place_choices);
const bsk_kernel bsk_combine_kernel = KERNEL(combine);
const bsk_kernel bsk_combine_backward_kernel = KERNEL(combine_backward);
const bsk_kernel bsk_quantise_kernel = KERNEL(quantise);
