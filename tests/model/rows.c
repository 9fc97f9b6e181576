// The models of softmax, its gradient and the reductions: each row is what its threads' shares
// cover.
#include <math.h>

#include "core/arithmetic.h"
#include "core/element.h"
#include "host_device/row_share.h"
#include "model/model.h"

typedef enum row_task { SOFTMAX, SOFTMAX_BACKWARD, REDUCE } row_task;

typedef struct row_kernel {
  row_task task;
  bsk_row_access access;
} row_kernel;

// The threads of one CTA that share a row, and what they have found so far.
typedef struct row {
  const bsk_launch *launch;
  const row_kernel *kernel;
  const bsk_row_partition *partition;
  const bsk_array *in, *lead; // skewed pieces are aligned in the second
  int64_t diagonal;
  bsk_piece_shape piece;
  bsk_thread_place first_thread;
  int in_piece; // which of a piece's rows
  double max, sum;
} row;

typedef struct element {
  const bsk_row_share *share;
  int64_t position; // of its piece
  int along;        // within the piece
  bool visible;
} element;

static bool is_skewed(const row_kernel *kernel) {
  return kernel->access == BSK_READ_SKEWED || kernel->access == BSK_READ_STAGED;
}

static int64_t offset_in(const row *it, const bsk_array *array, element at) {
  const bsk_row_share *share = at.share;
  if (it->piece.cols == 1)
    return bsk_position_offset(&array->view, share, at.position) + it->in_piece;
  return bsk_offset_along(&array->view, share, share->start) +
         (at.position - share->start) / share->stride * bsk_step_along(&array->view, share) +
         at.along;
}

static double load(const row *it, const bsk_array *array, element at) {
  return bsk_load_element(array->view.type, array->data, offset_in(it, array, at));
}

static bsk_row_share share_of(const row *it, uint32_t partner) {
  bsk_thread_place place = it->first_thread;
  place.thread |= partner;
  const bsk_row_share share =
      bsk_row_share_of(it->partition, &it->in->view, it->diagonal, it->piece, place);
  return is_skewed(it->kernel) ? bsk_skew_share(share, &it->lead->view, it->piece) : share;
}

static void for_each_element(row *it, void (*visit)(row *, element)) {
  const uint32_t bits = share_of(it, 0).partner_bits;
  uint32_t partner = 0;
  do {
    const bsk_row_share share = share_of(it, partner);
    for (int64_t position = share.start; position < share.stored; position += share.stride)
      for (int i = 0; i < it->piece.cols; i++)
        if (!is_skewed(it->kernel) || (position + i >= 0 && position + i < share.stored))
          visit(it, (element){&share, position, i, position + i < share.visible});
    partner = (partner - bits) & bits;
  } while (partner);
}

static double score_of(const row *it, element at) {
  const bsk_softmax_call *call = it->launch->arguments;
  return at.visible ? (float)(load(it, &call->in, at) * call->scale) : -INFINITY;
}

static double larger(double a, double b) { return isnan(a) || a > b ? a : b; }
static double weight_of(const row *it, element at) {
  return exp(score_of(it, at) - (it->max == -INFINITY ? 0 : it->max));
}

static void raise_max(row *it, element at) { it->max = larger(it->max, score_of(it, at)); }
static void add_weight(row *it, element at) { it->sum += weight_of(it, at); }

static void add_product(row *it, element at) {
  const bsk_softmax_call *call = it->launch->arguments;
  if (at.visible) it->sum += load(it, &call->in, at) * load(it, &call->gradient, at);
}

static void store_result(row *it, element at) {
  const bsk_softmax_call *call = it->launch->arguments;
  double value = 0;
  if (at.visible && it->kernel->task == SOFTMAX_BACKWARD)
    value = call->scale * load(it, &call->in, at) * (load(it, &call->gradient, at) - it->sum);
  else if (at.visible && it->sum != 0)
    value = weight_of(it, at) / it->sum;
  bsk_store_element(call->out.view.type, call->out.data, offset_in(it, &call->out, at), value);
}

static void fold(row *it, element at) {
  if (!at.visible) return;
  it->sum += load(it, it->in, at);
  it->max = larger(it->max, load(it, it->in, at));
}

static void reduce_row(row *it) {
  const bsk_reduce_call *call = it->launch->arguments;
  const bsk_array *out = &call->out;
  const bsk_row_share share = share_of(it, 0);
  if (share.row + it->in_piece >= out->view.rows) return;
  for_each_element(it, fold);
  bsk_store_element(
      out->view.type, out->data,
      bsk_view_locate(&out->view, share.batch, share.head, share.row + it->in_piece, share.part),
      call->reduction == BSK_REDUCTION_SUM ? it->sum : it->max);
}

// The first thread's first piece starts the shared memory.
static void check_staging(const row *it) {
  const bsk_row_share share = share_of(it, 0);
  model_require(share.partner_bits == it->first_thread.threads - 1, "staged rows share a CTA");
  model_require(bsk_ceil_div(share.stored - share.start, it->piece.cols) * BSK_CHUNK_BYTES <=
                    it->launch->kernel->shared_bytes,
                "a row does not fit its shared memory");
}

static void run_row(row it) {
  if (it.kernel->access == BSK_READ_STAGED) check_staging(&it);
  if (it.kernel->task == REDUCE) {
    reduce_row(&it);
    return;
  }
  if (it.kernel->task == SOFTMAX) for_each_element(&it, raise_max);
  for_each_element(&it, it.kernel->task == SOFTMAX ? add_weight : add_product);
  for_each_element(&it, store_result);
}

static void run_rows(const bsk_launch *launch, const void *detail) {
  const row_kernel *kernel = detail;
  const bsk_softmax_call *softmax = launch->arguments;
  const bsk_reduce_call *reduce = launch->arguments;
  const uint32_t threads = launch->kernel->threads;
  row it = {.launch = launch, .kernel = kernel, .max = -INFINITY};
  if (kernel->task == REDUCE)
    it.partition = &reduce->partition, it.in = &reduce->in, it.diagonal = reduce->in.view.cols;
  else
    it.partition = &softmax->partition, it.in = &softmax->in, it.diagonal = softmax->diagonal;
  it.lead = kernel->task == REDUCE ? it.in : &softmax->out;
  const bool skewed = is_skewed(kernel);
  const int whole = BSK_CHUNK_BYTES / bsk_type_size(it.in->view.type);
  it.piece = (bsk_piece_shape){kernel->access >= BSK_READ_ACROSS ? whole : 1,
                               kernel->access == BSK_READ_ALONG || skewed ? whole : 1};
  model_require(threads <= (kernel->task == REDUCE ? BSK_REDUCE_THREADS : BSK_SOFTMAX_THREADS),
                "a CTA has %u threads", threads);
  model_require(kernel->access == BSK_READ_SINGLY || skewed ||
                    kernel->access == BSK_READ_STRADDLING || (it.in->aligned && it.lead->aligned),
                "16-byte loads are misaligned");
  model_require(kernel->access != BSK_READ_STRADDLING || !it.in->view.is_sparse,
                "blocks are read by straddling");
  if (it.partition->strips)
    model_check_memory("the strips", it.partition->strips,
                       it.partition->strips_per_slab * sizeof(bsk_strip));

  for (uint32_t cta = 0; cta < launch->ctas; cta++) {
    it.first_thread = (bsk_thread_place){cta, threads, 0};
    const uint32_t partner_bits = share_of(&it, 0).partner_bits;
    for (; it.first_thread.thread < threads; it.first_thread.thread++)
      for (it.in_piece = 0; !(it.first_thread.thread & partner_bits) && it.in_piece < it.piece.rows;
           it.in_piece++)
        run_row(it);
  }
}

#define KERNEL(task, access)                                                                       \
  MODEL_KERNEL(BSK_PATH_GENERIC, run_rows, (&(const row_kernel){task, access}), 0, 0)
#define PER_TYPE(task, access) {KERNEL(task, access), KERNEL(task, access), KERNEL(task, access)}
#define KERNELS(name, task)                                                                        \
  const bsk_row_kernels name = {                                                                   \
      KERNEL(task, BSK_READ_SINGLY),   PER_TYPE(task, BSK_READ_ALONG),                             \
      PER_TYPE(task, BSK_READ_SKEWED), PER_TYPE(task, BSK_READ_STAGED),                            \
      PER_TYPE(task, BSK_READ_ACROSS), PER_TYPE(task, BSK_READ_STRADDLING)}

KERNELS(bsk_softmax_kernels, SOFTMAX);
KERNELS(bsk_softmax_backward_kernels, SOFTMAX_BACKWARD);
KERNELS(bsk_reduce_kernels, REDUCE);
