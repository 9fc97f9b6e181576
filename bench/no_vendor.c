#include "vendor.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static bool no_cuda(void) {
  return bench_fail("timing on a GPU needs a build with CUDA, cuBLAS and cuSPARSE");
}

bool gpu_timer_start(void) { return no_cuda(); }
bool gpu_timer_stop(double *ms) { return no_cuda(); }
bool time_graph(bench *on, bool (*queue)(const void *, bsk_stream), const void *closure,
                timing *median) {
  return no_cuda();
}
bool time_copy(bench *on, double bytes, double *ms) { return no_cuda(); }
bool time_cublas(bench *on, bsk_operand a, bsk_operand b, bsk_operand out, double *ms) {
  return no_cuda();
}
bool time_cublas_as_given(bench *on, const bsk_matmul_params *params, double *ms) {
  return no_cuda();
}
bool time_blocked_ell(bench *on, const bsk_operand *a, int64_t n, double *ms) { return no_cuda(); }

// NOLINTEND(misc-unused-parameters)
