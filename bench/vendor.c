#include "vendor.h"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>
#include <math.h>

// Success is 0 in all three libraries.
#define VENDOR_TRY(call)                                                                           \
  do {                                                                                             \
    const int code = (int)(call);                                                                  \
    if (code) return bench_fail("%s failed with %d", #call, code);                                 \
  } while (0)

enum { FLUSH_BYTES = 256 << 20 };

// Made on first use, and kept until the program ends.
static struct {
  void *flush;
  cudaEvent_t start, stop;
  cublasHandle_t cublas;
  cusparseHandle_t cusparse;
} handles;

bool gpu_timer_start(void) {
  if (!handles.flush) {
    VENDOR_TRY(cudaMalloc(&handles.flush, FLUSH_BYTES));
    VENDOR_TRY(cudaEventCreate(&handles.start));
    VENDOR_TRY(cudaEventCreate(&handles.stop));
  }
  VENDOR_TRY(cudaMemsetAsync(handles.flush, 0, FLUSH_BYTES, NULL));
  VENDOR_TRY(cudaEventRecord(handles.start, NULL));
  return true;
}

bool gpu_timer_stop(double *ms) {
  float elapsed;
  VENDOR_TRY(cudaEventRecord(handles.stop, NULL));
  VENDOR_TRY(cudaEventSynchronize(handles.stop));
  VENDOR_TRY(cudaEventElapsedTime(&elapsed, handles.start, handles.stop));
  *ms = elapsed;
  return true;
}

static bool time_ms(bench *on, bool (*call)(const void *), const void *closure, double *ms) {
  timing median;
  if (!bench_time(on, call, closure, &median)) return false;
  *ms = median.ms;
  return true;
}

static bool launch_graph(const void *graph) {
  VENDOR_TRY(cudaGraphLaunch(*(const cudaGraphExec_t *)graph, NULL));
  return true;
}

bool time_graph(bench *on, bool (*queue)(const void *closure, bsk_stream stream),
                const void *closure, timing *median) {
  cudaStream_t stream;
  cudaGraph_t captured;
  cudaGraphExec_t graph;
  VENDOR_TRY(cudaStreamCreate(&stream));
  VENDOR_TRY(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  const bool queued = queue(closure, stream);
  VENDOR_TRY(cudaStreamEndCapture(stream, &captured));
  VENDOR_TRY(cudaGraphInstantiate(&graph, captured, 0));
  const bool timed = queued && bench_time(on, launch_graph, &graph, median);
  VENDOR_TRY(cudaGraphExecDestroy(graph));
  VENDOR_TRY(cudaGraphDestroy(captured));
  VENDOR_TRY(cudaStreamDestroy(stream));
  return timed;
}

typedef struct copy_call {
  void *to, *from;
  size_t bytes;
} copy_call;

static bool call_copy(const void *closure) {
  const copy_call *copy = closure;
  VENDOR_TRY(cudaMemcpyAsync(copy->to, copy->from, copy->bytes, cudaMemcpyDeviceToDevice, NULL));
  return true;
}

bool time_copy(bench *on, double bytes, double *ms) {
  copy_call copy = {.bytes = (size_t)(bytes / 2)};
  return bench_alloc(on, copy.bytes, &copy.to) && bench_alloc(on, copy.bytes, &copy.from) &&
         time_ms(on, call_copy, &copy, ms);
}

static cudaDataType vendor_type(bsk_type type) {
  if (type == BSK_I8 || type == BSK_I32) return type == BSK_I8 ? CUDA_R_8I : CUDA_R_32I;
  return type == BSK_F16 ? CUDA_R_16F : type == BSK_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

static const float one = 1, zero = 0;

typedef struct dense_call {
  bench_matrix a, b, out;
  cublasComputeType_t sums;
} dense_call;

static cublasOperation_t vendor_orientation(const bsk_operand *operand) {
  return operand->orientation == BSK_TRANSPOSED ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// cuBLAS is column-major, so it computes out^T = B^T A^T.
static bool call_cublas(const void *closure) {
  const dense_call *call = closure;
  const bsk_operand *a = &call->a.operand, *b = &call->b.operand, *out = &call->out.operand;
  static const int32_t whole_one = 1;
  const void *alpha = call->sums == CUBLAS_COMPUTE_32I ? (const void *)&whole_one : &one;
  VENDOR_TRY(cublasGemmStridedBatchedEx(
      handles.cublas, vendor_orientation(b), vendor_orientation(a), out->cols, out->rows,
      seen_cols(a), alpha, call->b.data, vendor_type(b->type), b->row_stride, b->batch_stride,
      call->a.data, vendor_type(a->type), a->row_stride, a->batch_stride, &zero, call->out.data,
      vendor_type(out->type), out->row_stride, out->batch_stride, out->batch, call->sums,
      CUBLAS_GEMM_DEFAULT));
  return true;
}

bool time_cublas_as_given(bench *on, const bsk_matmul_params *params, double *ms) {
  if (!handles.cublas) VENDOR_TRY(cublasCreate(&handles.cublas));
  dense_call call = {.sums = CUBLAS_COMPUTE_32F};
  if (params->a.type == BSK_I8) call.sums = CUBLAS_COMPUTE_32I;
  if (params->precision == BSK_PRECISION_TF32) call.sums = CUBLAS_COMPUTE_32F_FAST_TF32;
  return random_matrix(on, params->a, &call.a) && random_matrix(on, params->b, &call.b) &&
         poisoned_matrix(on, params->out, &call.out) && time_ms(on, call_cublas, &call, ms);
}

// Padded to whole tiles of 16 bytes, without which cuBLAS is several times slower.
static bsk_operand dense_twin(bsk_operand operand) {
  bsk_operand twin =
      bsk_dense((operand.rows + 7) / 8 * 8, (operand.cols + 7) / 8 * 8, operand.type);
  twin.orientation = operand.orientation;
  twin = bsk_batched(twin, operand.batch, 1);
  if (twin.batch == 1) twin.batch_stride = 0; // it serves the whole batch
  return twin;
}

bool time_cublas(bench *on, bsk_operand a, bsk_operand b, bsk_operand out, double *ms) {
  a = dense_twin(a), b = dense_twin(b), out = dense_twin(out);
  size_t free_bytes, total_bytes;
  VENDOR_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
  const size_t bytes = bsk_operand_bytes(a) + bsk_operand_bytes(b) + bsk_operand_bytes(out);
  *ms = 0;
  if (bsk_type_size(a.type) == 1 || !a.rows || !a.cols || bytes > free_bytes / 2) return true;
  const bsk_precision precision = a.type == BSK_F32 ? BSK_PRECISION_TF32 : BSK_PRECISION_FULL;
  return time_cublas_as_given(on, BSK_MATMUL(.a = a, .b = b, .out = out, .precision = precision),
                              ms);
}

typedef struct ell_call {
  cusparseSpMatDescr_t a;
  cusparseDnMatDescr_t b, out;
  void *workspace;
} ell_call;

static bool call_blocked_ell(const void *closure) {
  const ell_call *call = closure;
  VENDOR_TRY(cusparseSpMM(handles.cusparse, CUSPARSE_OPERATION_NON_TRANSPOSE,
                          CUSPARSE_OPERATION_NON_TRANSPOSE, &one, call->a, call->b, &zero,
                          call->out, CUDA_R_32F, CUSPARSE_SPMM_BLOCKED_ELL_ALG1, call->workspace));
  return true;
}

// Every row is as long as the longest, and shorter ones end in column -1.
static bool make_blocked_ell(bench *on, const bsk_operand *a, cusparseSpMatDescr_t *matrix) {
  const int64_t rows = bsk_layout_block_rows(a->layout), block = bsk_layout_grid(a->layout).block;
  int32_t *starts = bench_host_array(on, rows + 1, sizeof *starts), width = 1;
  int32_t *columns = bench_host_array(on, bsk_layout_blocks(a->layout), sizeof *columns);
  BENCH_TRY(bsk_layout_to_bsr(a->layout, BSK_I32, 0, starts, columns));
  for (int64_t row = 0; row < rows; row++)
    if (starts[row + 1] - starts[row] > width) width = starts[row + 1] - starts[row];

  int32_t *padded = bench_host_array(on, rows * width, sizeof *padded);
  for (int64_t row = 0; row < rows; row++)
    for (int32_t i = 0; i < width; i++)
      padded[row * width + i] = starts[row] + i < starts[row + 1] ? columns[starts[row] + i] : -1;
  void *indices;
  bench_matrix values;
  if (!bench_alloc(on, rows * width * sizeof *padded, &indices) ||
      !random_matrix(on, bsk_dense(rows * block, width * block, a->type), &values))
    return false;
  BENCH_TRY(bsk_copy(on->context, indices, padded, rows * width * sizeof *padded, NULL));
  VENDOR_TRY(cusparseCreateBlockedEll(
      matrix, rows * block, bsk_layout_block_cols(a->layout) * block, block, width * block, indices,
      values.data, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, vendor_type(a->type)));
  return true;
}

static bool describe_dense(const bench_matrix *matrix, cusparseOrder_t order,
                           cusparseDnMatDescr_t *description) {
  const bsk_operand *shape = &matrix->operand;
  VENDOR_TRY(cusparseCreateDnMat(description, shape->rows, shape->cols,
                                 order == CUSPARSE_ORDER_ROW ? shape->cols : shape->rows,
                                 matrix->data, vendor_type(shape->type), order));
  return true;
}

// Lowers `best_ms` if cuSPARSE takes the product in this order.
static bool try_order(bench *on, ell_call call, const bench_matrix *b, const bench_matrix *out,
                      cusparseOrder_t order, double *best_ms) {
  if (!describe_dense(b, order, &call.b) || !describe_dense(out, order, &call.out)) return false;
  size_t bytes;
  double ms = INFINITY;
  const bool refused = cusparseSpMM_bufferSize(
      handles.cusparse, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE, &one,
      call.a, call.b, &zero, call.out, CUDA_R_32F, CUSPARSE_SPMM_BLOCKED_ELL_ALG1, &bytes);
  const bool done = refused || (bench_alloc(on, bytes, &call.workspace) &&
                                time_ms(on, call_blocked_ell, &call, &ms));
  *best_ms = fmin(*best_ms, ms);
  cusparseDestroyDnMat(call.b);
  cusparseDestroyDnMat(call.out);
  return done;
}

bool time_blocked_ell(bench *on, const bsk_operand *a, int64_t n, double *ms) {
  if (!handles.cusparse) VENDOR_TRY(cusparseCreate(&handles.cusparse));
  const int64_t block = bsk_layout_grid(a->layout).block;
  bench_matrix b, out;
  ell_call call = {0};
  if (!random_matrix(on, bsk_dense(bsk_layout_block_cols(a->layout) * block, n, a->type), &b) ||
      !poisoned_matrix(on, bsk_dense(bsk_layout_block_rows(a->layout) * block, n, a->type), &out) ||
      !make_blocked_ell(on, a, &call.a))
    return false;
  double best = INFINITY;
  const bool done = try_order(on, call, &b, &out, CUSPARSE_ORDER_ROW, &best) &&
                    try_order(on, call, &b, &out, CUSPARSE_ORDER_COL, &best);
  cusparseDestroySpMat(call.a);
  *ms = isfinite(best) ? best : 0;
  return done;
}
