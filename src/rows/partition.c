#include "rows/partition.h"

#include "layout/index.h"
#include "plan/dispatch.h"

enum { WARP_SHIFT = 5, USUAL_THREAD_SHIFT = 8 };

// Adjacent bytes that the threads of a strip read together: a cache line, or where more rows would
// crowd each other out of the registers, the least that memory delivers.
enum { LINE_BYTES = 128, BURST_BYTES = 64 };

// Bounds on a strip, as logarithms. Its rows count pieces.
typedef struct limits {
  int piece_rows, piece_cols;
  int lane_shift, least_rows, most_rows;
} limits;

static bool is_whole_chunks(const bsk_argument *argument) {
  const bsk_operand *operand = &argument->operand;
  return argument->array.aligned &&
         (operand->layout || operand->cols * bsk_type_size(operand->type) % BSK_CHUNK_BYTES == 0);
}

const char *bsk_why_singly(const bsk_argument *argument) {
  if (argument->operand.orientation == BSK_TRANSPOSED && !is_whole_chunks(argument))
    return "a transposed operand's rows do not start and end at multiples of 16 bytes";
  if (argument->array.view.cols > BSK_LONGEST_CHUNKED_ROW) return "a row is longer than 2^30";
  return NULL;
}

bsk_row_access bsk_access_for(const bsk_argument *argument) {
  if (bsk_why_singly(argument)) return BSK_READ_SINGLY;
  if (argument->operand.orientation == BSK_TRANSPOSED) return BSK_READ_ACROSS;
  return is_whole_chunks(argument) ? BSK_READ_ALONG : BSK_READ_SKEWED;
}

static limits limits_of(const bsk_argument *argument, bsk_row_needs needs, bsk_row_access access) {
  const bsk_view *view = &argument->array.view;
  const int size = bsk_type_size(view->type), whole = BSK_CHUNK_BYTES / size;
  limits strip = {.piece_rows = access == BSK_READ_ACROSS ? whole : 1,
                  .piece_cols = access == BSK_READ_ALONG || access == BSK_READ_SKEWED ? whole : 1};
  strip.most_rows = bsk_shift_for(
      bsk_ceil_div(view->is_sparse ? view->block_height : view->rows, strip.piece_rows));
  if (argument->operand.orientation == BSK_TRANSPOSED) {
    strip.least_rows = bsk_min(bsk_shift_for(LINE_BYTES / (strip.piece_rows * size)), WARP_SHIFT);
  } else if (view->is_sparse) {
    strip.lane_shift = bsk_shift_for(view->block_width / strip.piece_cols);
    strip.least_rows =
        bsk_shift_for((needs.reduces ? LINE_BYTES : BURST_BYTES) / (view->block_width * size));
    // The kernels that read along a row count on a lane for each piece of a block's row.
    if (access == BSK_READ_SINGLY) strip.lane_shift = bsk_min(strip.lane_shift, WARP_SHIFT);
  }
  strip.least_rows = bsk_min(strip.least_rows, strip.most_rows);
  return strip;
}

// The logarithm of the threads that a row of `length` elements can keep busy.
static int threads_for_row(limits strip, bsk_row_needs needs, int64_t length) {
  // Reading across, threads must combine several results each, which more pieces make up for.
  const int pieces = needs.pieces * (strip.piece_rows > 1 ? 4 : 1);
  return bsk_max(bsk_shift_for(bsk_ceil_div(length, strip.piece_cols * pieces)), strip.lane_shift);
}

static int thread_shift_for(limits strip, bsk_row_needs needs, int64_t length) {
  const int per_row = threads_for_row(strip, needs, length);
  const int wanted =
      bsk_max(bsk_min(USUAL_THREAD_SHIFT, per_row + strip.most_rows), per_row + strip.least_rows);
  return bsk_max(bsk_min(wanted, bsk_shift_for(needs.most_threads)), WARP_SHIFT);
}

static int row_shift_for(limits strip, bsk_row_needs needs, int thread_shift, int64_t length) {
  const int wanted = thread_shift - threads_for_row(strip, needs, length);
  return bsk_min(bsk_max(wanted, strip.least_rows), strip.most_rows);
}

// The length of the row that the average stored block lies in.
static int64_t typical_length(const bsk_layout *layout) {
  double weighted = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) {
    const double blocks = layout->starts[row + 1] - layout->starts[row];
    weighted += blocks * blocks;
  }
  return (int64_t)(weighted / bsk_max(layout->blocks, 1)) * layout->grid.block;
}

// Returns how many there are. Without `strips` it only counts.
static int64_t list_strips(const bsk_layout *layout, limits bounds, bsk_row_needs needs,
                           int thread_shift, bsk_list *strips) {
  const int64_t side = layout->grid.block;
  int64_t count = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) {
    const int32_t pattern = row / layout->block_rows;
    bsk_strip strip = {.row = row % layout->block_rows * side,
                       .batch = pattern / layout->grid.heads,
                       .head = pattern % layout->grid.heads,
                       .first = layout->starts[row],
                       .end = layout->starts[row + 1]};
    if (strip.first == strip.end && !needs.reduces) continue;
    strip.row_shift = row_shift_for(bounds, needs, thread_shift, (strip.end - strip.first) * side);
    const int64_t height = bounds.piece_rows << strip.row_shift;
    const int64_t end =
        needs.reduces ? bsk_min(strip.row + side, layout->grid.rows) : strip.row + side;
    count += bsk_ceil_div(end - strip.row, height);
    for (; strips && strip.row < end; strip.row += height) bsk_list_append(strips, &strip, 1);
  }
  return count;
}

static void count_ctas(const bsk_argument *argument, int64_t strips, bsk_row_launch *launch) {
  const bsk_view *view = &argument->array.view;
  const bsk_slabs slabs = bsk_slabs_of(&argument->operand);
  launch->partition.strips_per_slab = strips;
  launch->partition.slab_heads = slabs.heads;
  launch->partition.hides = !view->is_sparse || bsk_has_padding(view);
  launch->ctas = bsk_saturating_mul(slabs.count, strips);
}

bsk_status bsk_cut_strips(const bsk_argument *argument, bsk_row_needs needs, bsk_row_launch *launch,
                          bsk_list *strips) {
  bsk_block_index seen;
  BSK_TRY(bsk_block_index_create(argument->operand.layout, argument->operand.orientation, &seen));
  const limits bounds = limits_of(argument, needs, launch->access);
  const int thread_shift = thread_shift_for(bounds, needs, typical_length(seen.layout));
  strips->status =
      bsk_list_reserve(strips, list_strips(seen.layout, bounds, needs, thread_shift, NULL));
  if (strips->status == BSK_OK) list_strips(seen.layout, bounds, needs, thread_shift, strips);
  bsk_block_index_destroy(&seen);
  launch->threads = 1 << thread_shift;
  launch->partition.lane_shift = bounds.lane_shift;
  count_ctas(argument, strips->count, launch);
  return strips->status;
}

bsk_status bsk_plan_partition(bsk_plan *plan, const bsk_argument *argument, bsk_row_needs needs,
                              bsk_row_launch *launch) {
  launch->partition.parts = 1;
  if (!argument->operand.layout) {
    *launch = bsk_launch_for(*launch, argument, needs);
    return BSK_OK;
  }
  bsk_list strips = BSK_LIST(bsk_strip);
  bsk_status status = bsk_cut_strips(argument, needs, launch, &strips);
  if (status == BSK_OK) status = bsk_plan_upload_list(plan, &strips, &launch->partition.strips);
  free(strips.items);
  return status;
}

// What an access becomes when a run cuts the rows short of a whole chunk.
static bsk_row_access when_cut(bsk_row_access access) {
  if (access == BSK_READ_ALONG) return BSK_READ_SKEWED;
  return access == BSK_READ_ACROSS ? BSK_READ_SINGLY : access;
}

bsk_row_launch bsk_launch_for(bsk_row_launch planned, const bsk_argument *argument,
                              bsk_row_needs needs) {
  if (argument->operand.layout) return planned;
  if (!is_whole_chunks(argument)) planned.access = when_cut(planned.access);
  const bsk_view *view = &argument->array.view;
  const limits bounds = limits_of(argument, needs, planned.access);
  const int64_t length =
      view->cols + (planned.access == BSK_READ_SKEWED ? bounds.piece_cols - 1 : 0);
  const int thread_shift = thread_shift_for(bounds, needs, length);
  const int row_shift = row_shift_for(bounds, needs, thread_shift, length);
  planned.threads = 1 << thread_shift;
  planned.partition.row_shift = row_shift;
  planned.partition.lane_shift =
      argument->operand.orientation == BSK_TRANSPOSED ? 0 : thread_shift - row_shift;
  count_ctas(argument, bsk_ceil_div(view->rows, bounds.piece_rows << row_shift), &planned);
  return planned;
}

static const bsk_kernel *kernel_for(const bsk_row_kernels *kernels, bsk_row_access access,
                                    bsk_type type) {
  if (access == BSK_READ_SINGLY) return &kernels->singly;
  if (access == BSK_READ_SKEWED) return &kernels->skewed[bsk_float_index(type)];
  return &(access == BSK_READ_ALONG ? kernels->along : kernels->across)[bsk_float_index(type)];
}

bsk_status bsk_prepare_rows(const bsk_plan *plan, const bsk_row_kernels *kernels,
                            bsk_row_access access, bsk_type type) {
  if (!kernels) return BSK_OK; // a build without CUDA
  BSK_TRY(bsk_plan_prepare(plan, &kernels->singly));
  BSK_TRY(bsk_plan_prepare(plan, kernel_for(kernels, when_cut(access), type)));
  return bsk_plan_prepare(plan, kernel_for(kernels, access, type));
}

bsk_status bsk_launch_rows(const bsk_plan *plan, const bsk_row_kernels *kernels,
                           const bsk_row_launch *launch, bsk_type type, const void *call,
                           bsk_stream stream) {
  bsk_kernel kernel = *kernel_for(kernels, launch->access, type);
  kernel.threads = launch->threads;
  return bsk_plan_launch(plan, &kernel, bsk_saturating_mul(launch->ctas, launch->partition.parts),
                         call, stream);
}
