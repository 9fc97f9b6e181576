// What bsk-bench takes from NVIDIA's libraries: a timer, a copy, and the peers' products. A build
// without CUDA has no_vendor.c, and never calls these.
#pragma once

#include "data.h"

// Starting flushes L2, and that queued work also hides the cost of the launch that follows.
bool gpu_timer_start(void);
bool gpu_timer_stop(double *ms);

// The median time of a CUDA graph of what `queue` puts on the stream that it is given.
bool time_graph(bench *on, bool (*queue)(const void *closure, bsk_stream stream),
                const void *closure, timing *median);

// The time of a device-to-device copy that reads and writes `bytes` in all.
bool time_copy(bench *on, double bytes, double *ms);

// cuBLAS on dense operands of these shapes, types and orientations. 0 if it has no such product.
bool time_cublas(bench *on, bsk_operand a, bsk_operand b, bsk_operand out, double *ms);

// The same on exactly these dense operands, in any type but fp8. `precision` matters to f32.
bool time_cublas_as_given(bench *on, const bsk_matmul_params *params, double *ms);

// cuSPARSE's Blocked-ELL product of a's pattern and n columns, in its faster storage order.
bool time_blocked_ell(bench *on, const bsk_operand *a, int64_t n, double *ms);
