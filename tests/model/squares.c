// The models of the kernels that work in squares or bricks. They apply the CPU path's step for one
// element to whatever the grid covers.
#include "block_norms/cpu.h"
#include "core/arithmetic.h"
#include "host_device/lines.h"
#include "host_device/mirror.h"
#include "model/model.h"
#include "move/cpu.h"
#include "pointwise/cpu.h"
#include "pointwise/tiling.h"
#include "two_four/cpu.h"

typedef struct piece_kernel {
  int pieces, elements; // of a thread, and of a piece
} piece_kernel;

static void visit_covered(const bsk_launch *launch, const piece_kernel *kernel,
                          const bsk_tiling *tiling, bsk_element_visitor *visit) {
  model_require(1 << tiling->shift <= 8 * kernel->elements,
                "a square has more than 8 pieces a line");
  const int64_t covered =
      launch->ctas * bsk_squares_per_cta(tiling, kernel->pieces * kernel->elements);
  for (int64_t i = 0; i < bsk_min(covered, tiling->squares); i++)
    bsk_visit_square(tiling, i, visit, launch->arguments);
}

// These kernels look up a square's first element alone, and find the others by strides.
static void move_by_strides(const void *closure, const bsk_square *element) {
  const bsk_transfer_call *call = closure;
  const int64_t inside = (1 << call->tiling.shift) - 1, y = element->place.row & inside,
                x = element->place.col & inside;
  bsk_place corner = element->place;
  corner.row -= y, corner.col -= x;
  for (int64_t term = 0; element->length && term < call->map.terms; term++) {
    const int64_t first = bsk_transfer_source(call, corner, term);
    model_require(
        bsk_transfer_source(call, element->place, term) ==
            (first < 0 ? -1 : first + y * call->in.view.row_stride + x * call->in.view.col_stride),
        "a square's source is not in one place");
  }
  bsk_transfer_on_cpu(call, element);
}

static void run_move(const bsk_launch *launch, const void *kernel) {
  visit_covered(launch, kernel, &((const bsk_transfer_call *)launch->arguments)->tiling,
                move_by_strides);
}

static void run_aligned_move(const bsk_launch *launch, const void *kernel) {
  const bsk_transfer_call *call = launch->arguments;
  model_require(call->in.aligned && call->out.aligned, "16-byte accesses are misaligned");
  run_move(launch, kernel);
}

static void run_unaligned_move(const bsk_launch *launch, const void *kernel) {
  const bsk_transfer_call *call = launch->arguments;
  if (call->in.data) model_check_memory("the input", call->in.data, call->in_bytes);
  run_move(launch, kernel);
}

static void run_lines(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_line_call *call = launch->arguments;
  model_check_memory("the input", call->in, call->in_bytes);
  for (int64_t thread = 0; thread < launch->ctas * launch->kernel->threads; thread++) {
    const bsk_line_share share = bsk_line_share_of(call, thread);
    for (int i = 0; share.exists && i < BSK_LINE_PIECES * BSK_CHUNK_BYTES; i++) {
      const int at =
          (i / BSK_CHUNK_BYTES * BSK_CHUNK_BYTES << call->lane_shift) + i % BSK_CHUNK_BYTES;
      if (share.at + at >= 0 && share.at + at < call->line_bytes)
        call->out[share.out + at] = call->in[share.in + at];
    }
  }
}

static void run_generic_move(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_transfer_call *call = launch->arguments;
  for (int64_t cta = 0; cta < launch->ctas; cta++)
    bsk_visit_square(&call->tiling, cta, bsk_transfer_on_cpu, call);
}

static void run_padding(const bsk_launch *launch, const void *unused) {
  (void)unused;
  for (int64_t cta = 0; cta < launch->ctas; cta++) bsk_clear_edge_on_cpu(launch->arguments, cta);
}

static void run_elementwise(const bsk_launch *launch, const void *kernel) {
  visit_covered(launch, kernel, &((const bsk_elementwise_call *)launch->arguments)->tiling,
                bsk_elementwise_on_cpu);
}

static void run_block_norms(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_block_norms_call *call = launch->arguments;
  model_require(launch->ctas * launch->kernel->threads / 32 >= call->tiling.squares,
                "a square has no warp");
  model_check_memory("the measures", call->measures, call->tiling.squares * sizeof *call->measures);
  bsk_measure_on_cpu(call);
}

// Unlike the CPU path's, a check on the GPU only lowers the offender.
static void run_two_four(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_two_four_work *work = launch->arguments;
  uint64_t *offender = work->out_data;
  if (work->task == BSK_TASK_RESET_OFFENDER) {
    *offender = BSK_NO_OFFENDER;
    return;
  }
  model_require(work->task != BSK_TASK_CHECK || *offender == BSK_NO_OFFENDER,
                "the offender is stale");
  bsk_two_four_on_cpu(work, launch->ctas);
}

static void run_compression(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_two_four_work *work = launch->arguments;
  bsk_two_four_on_cpu(work, bsk_min(launch->ctas * BSK_BRICKS_PER_CTA, work->bricks));
}

static void run_mirror(const bsk_launch *launch, const void *unused) {
  (void)unused;
  for (int64_t thread = 0; thread < launch->ctas * launch->kernel->threads; thread++)
    bsk_mirror_topology(launch->arguments, thread);
}

#define PLAIN(run) MODEL_KERNEL(BSK_PATH_GENERIC, run, NULL, BSK_TILED_THREADS, 0)
#define PIECES(run, pieces, elements)                                                              \
  MODEL_KERNEL(BSK_PATH_SM80, run, (&(const piece_kernel){pieces, elements}), BSK_TILED_THREADS, 0)
#define COPY(run, bytes) PIECES(run, BSK_TILED_PIECES, BSK_CHUNK_BYTES / (bytes))
#define COPIES(run) {COPY(run, 1), COPY(run, 2), COPY(run, 4), COPY(run, 8)}
#define VECTORS(run) PIECES(run, BSK_TILED_PIECES, BSK_VECTOR)

const bsk_kernel bsk_copy_kernels[] = COPIES(run_aligned_move);
const bsk_kernel bsk_transpose_kernels[] = COPIES(run_aligned_move);
const bsk_kernel bsk_unaligned_copy_kernels[] = COPIES(run_unaligned_move);
const bsk_kernel bsk_convert_kernel = VECTORS(run_move);
const bsk_kernel bsk_sum_terms_kernel = PIECES(run_move, BSK_SUMMED_PIECES, BSK_VECTOR);
const bsk_kernel bsk_transfer_generic_kernel = PLAIN(run_generic_move);
const bsk_kernel bsk_line_kernel =
    MODEL_KERNEL(BSK_PATH_SM80, run_lines, NULL, BSK_LINE_THREADS, 0);
const bsk_kernel bsk_mirror_kernel = PLAIN(run_mirror);
const bsk_kernel bsk_padding_kernel = PLAIN(run_padding);
const bsk_kernel bsk_elementwise_float_kernel = VECTORS(run_elementwise);
const bsk_kernel bsk_elementwise_f64_kernel = VECTORS(run_elementwise);
const bsk_kernel bsk_elementwise_i8_kernel = VECTORS(run_elementwise);
const bsk_kernel bsk_elementwise_i16_kernel = VECTORS(run_elementwise);
const bsk_kernel bsk_elementwise_i32_kernel = VECTORS(run_elementwise);
const bsk_kernel bsk_elementwise_i64_kernel = VECTORS(run_elementwise);
const bsk_kernel bsk_block_norms_kernel = PLAIN(run_block_norms);
const bsk_kernel bsk_two_four_kernel = PLAIN(run_two_four);
const bsk_compress_kernels bsk_compress_kernel = {PLAIN(run_compression), PLAIN(run_compression),
                                                  PLAIN(run_compression), PLAIN(run_compression)};
