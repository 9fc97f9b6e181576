#include "rows/partition.h"

#include "host_device/row_share.h"
#include "layout/index.h"
#include "plan/dispatch.h"

enum { WARP_SHIFT = 5, USUAL_THREAD_SHIFT = 8 };

// Adjacent bytes that the threads of a strip read together: a cache line, or where more rows would
// crowd each other out of the registers, the least that memory delivers.
enum { LINE_BYTES = 128, BURST_BYTES = 64 };

// What a plan knows of its rows' lengths, in elements.
typedef struct row_lengths {
  int64_t typical, longest;
} row_lengths;

// ---- How to read ----

static bool is_whole_chunks(const bsk_argument *argument) {
  const bsk_operand *operand = &argument->operand;
  return argument->array.aligned &&
         (operand->layout || operand->cols * bsk_type_size(operand->type) % BSK_CHUNK_BYTES == 0);
}

const char *bsk_why_singly(const bsk_argument *argument) {
  const bsk_operand *operand = &argument->operand;
  if (operand->layout && operand->orientation == BSK_TRANSPOSED && !argument->array.aligned)
    return "transposed blocks are not aligned to 16 bytes";
  if (argument->array.view.cols > BSK_LONGEST_CHUNKED_ROW) return "a row is longer than 2^30";
  return NULL;
}

// What an access becomes on rows that are not whole chunks.
static bsk_row_access when_odd(bsk_row_access access) {
  if (access == BSK_READ_ALONG) return BSK_READ_SKEWED;
  return access == BSK_READ_ACROSS ? BSK_READ_STRADDLING : access;
}

bsk_row_access bsk_access_for(const bsk_argument *argument) {
  if (bsk_why_singly(argument)) return BSK_READ_SINGLY;
  const bsk_row_access access =
      argument->operand.orientation == BSK_TRANSPOSED ? BSK_READ_ACROSS : BSK_READ_ALONG;
  return is_whole_chunks(argument) ? access : when_odd(access);
}

static bsk_piece_shape piece_of(const bsk_argument *argument, bsk_row_access access) {
  const int whole =
      access == BSK_READ_SINGLY ? 1 : BSK_CHUNK_BYTES / bsk_type_size(argument->operand.type);
  return access >= BSK_READ_ACROSS ? (bsk_piece_shape){whole, 1} : (bsk_piece_shape){1, whole};
}

// ---- Which threads take which rows ----

// The logarithm of the pieces down a block, or down a dense matrix.
static int most_rows_of(const bsk_view *view, bsk_piece_shape piece) {
  return bsk_shift_for(bsk_ceil_div(view->is_sparse ? view->block_height : view->rows, piece.rows));
}

// Sets the lanes, the rule for strips and the threads.
static void shape_ctas(const bsk_argument *argument, bsk_row_needs needs, row_lengths lengths,
                       bsk_row_launch *launch) {
  const bsk_view *view = &argument->array.view;
  const bsk_piece_shape piece = piece_of(argument, launch->access);
  const int size = bsk_type_size(view->type), most_rows = most_rows_of(view, piece);
  bsk_row_partition *partition = &launch->partition;
  int lanes = 0, least_rows = 0;
  if (argument->operand.orientation == BSK_TRANSPOSED) {
    least_rows = bsk_min(bsk_shift_for(LINE_BYTES / (piece.rows * size)), WARP_SHIFT);
  } else if (view->is_sparse) {
    lanes = bsk_shift_for(view->block_width / piece.cols);
    least_rows =
        bsk_shift_for((needs.reduces ? LINE_BYTES : BURST_BYTES) / (view->block_width * size));
    // The kernels that read along a row count on a lane for each piece of a block's row.
    if (launch->access == BSK_READ_SINGLY) lanes = bsk_min(lanes, WARP_SHIFT);
  }
  least_rows = bsk_min(least_rows, most_rows);
  // Reading across, threads must combine several results each, which more pieces make up for.
  const int pieces = needs.pieces * (piece.rows > 1 ? 4 : 1);
  partition->lane_shift = lanes;
  partition->rule =
      (bsk_strip_rule){.elements = bsk_shift_for(pieces * piece.cols), .least_rows = least_rows};

  // A row that fits its CTA is summed in an order of its own. Large CTAs slow the fast kernels down
  // too much to have them for a rare row.
  const int longest = bsk_threads_for_row(partition, lengths.longest);
  const int typical =
      launch->access == BSK_READ_SINGLY ? longest : bsk_threads_for_row(partition, lengths.typical);
  const int busy = bsk_max(typical + most_rows, longest + least_rows);
  const int wanted = bsk_max(bsk_min(USUAL_THREAD_SHIFT, busy), typical + least_rows);
  partition->rule.threads = bsk_max(bsk_min(wanted, bsk_shift_for(needs.most_threads)), WARP_SHIFT);
  // Down sparse columns, which are seldom alike, the same threads for each keep most of them busy.
  if (view->is_sparse && piece.rows > 1)
    partition->rule =
        (bsk_strip_rule){.threads = least_rows + WARP_SHIFT, .least_rows = least_rows};
  launch->threads = 1 << partition->rule.threads;
}

// The typical row is the one that the average stored block lies in.
static row_lengths lengths_of(const bsk_layout *layout) {
  double weighted = 0;
  int64_t longest = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) {
    const int64_t blocks = layout->starts[row + 1] - layout->starts[row];
    weighted += (double)(blocks * blocks);
    longest = bsk_max(longest, blocks);
  }
  const int64_t typical = (int64_t)(weighted / bsk_max(layout->blocks, 1));
  return (row_lengths){typical * layout->grid.block, longest * layout->grid.block};
}

// Returns how many there are. Without `strips` it only counts.
static int64_t list_strips(const bsk_layout *layout, const bsk_row_partition *partition,
                           bsk_piece_shape piece, bsk_row_needs needs, bsk_list *strips) {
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
    strip.row_shift = bsk_row_shift_for(partition, (strip.end - strip.first) * side);
    const int64_t height = piece.rows << strip.row_shift;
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
  shape_ctas(argument, needs, lengths_of(seen.layout), launch);
  const bsk_row_partition *partition = &launch->partition;
  const bsk_piece_shape piece = piece_of(argument, launch->access);
  strips->status =
      bsk_list_reserve(strips, list_strips(seen.layout, partition, piece, needs, NULL));
  if (strips->status == BSK_OK) list_strips(seen.layout, partition, piece, needs, strips);
  bsk_block_index_destroy(&seen);
  count_ctas(argument, strips->count, launch);
  return strips->status;
}

// Each CTA finds its strip on the device, and the grid allows for every row to be the longest.
static void allow_for_capacity(const bsk_argument *argument, bsk_row_needs needs,
                               bsk_row_launch *launch) {
  const bsk_layout *layout = argument->operand.layout;
  const bool by_columns = argument->operand.orientation == BSK_TRANSPOSED;
  const int64_t rows = by_columns ? layout->block_cols : layout->block_rows;
  const int64_t longest =
      by_columns ? bsk_min(layout->block_rows, layout->pattern_capacity) : layout->row_capacity;
  const int64_t typical =
      bsk_min(longest, bsk_ceil_div(layout->pattern_capacity, bsk_max(rows, 1)));
  const row_lengths lengths = {typical * layout->grid.block, longest * layout->grid.block};
  shape_ctas(argument, needs, lengths, launch);
  bsk_row_partition *partition = &launch->partition;
  const int most_rows = most_rows_of(&argument->array.view, piece_of(argument, launch->access));
  partition->rule.strips = bsk_max(most_rows - bsk_row_shift_for(partition, lengths.longest), 0);
  partition->stacking = (bsk_stacking){rows, layout->grid.heads};
  count_ctas(argument, layout->patterns * rows << partition->rule.strips, launch);
}

bsk_status bsk_plan_partition(bsk_plan *plan, const bsk_argument *argument, bsk_row_needs needs,
                              bsk_row_launch *launch) {
  launch->partition.parts = 1;
  if (!argument->operand.layout) {
    *launch = bsk_launch_for(*launch, argument, needs);
    return BSK_OK;
  }
  if (argument->operand.layout->is_dynamic) {
    allow_for_capacity(argument, needs, launch);
    return BSK_OK;
  }
  bsk_list strips = BSK_LIST(bsk_strip);
  bsk_status status = bsk_cut_strips(argument, needs, launch, &strips);
  if (status == BSK_OK) status = bsk_plan_upload_list(plan, &strips, &launch->partition.strips);
  free(strips.items);
  return status;
}

// The most by which skewing lengthens a dense row.
static int64_t skew_of(int64_t length, bsk_piece_shape piece, bsk_row_needs needs) {
  const bool by_lines = 2 * (length + piece.cols) > BSK_SKEW_PIECES * needs.pieces * piece.cols;
  return (by_lines ? BSK_SKEW_PIECES : 1) * piece.cols - 1;
}

bsk_row_launch bsk_launch_for(bsk_row_launch planned, const bsk_argument *argument,
                              bsk_row_needs needs) {
  if (argument->operand.layout) return planned;
  if (!is_whole_chunks(argument)) planned.access = when_odd(planned.access);
  const bsk_view *view = &argument->array.view;
  const bsk_piece_shape piece = piece_of(argument, planned.access);
  const int64_t length =
      view->cols + (planned.access == BSK_READ_SKEWED ? skew_of(view->cols, piece, needs) : 0);
  shape_ctas(argument, needs, (row_lengths){length, length}, &planned);
  bsk_row_partition *partition = &planned.partition;
  partition->row_shift = bsk_min(bsk_row_shift_for(partition, length), most_rows_of(view, piece));
  if (argument->operand.orientation == BSK_AS_STORED)
    partition->lane_shift = partition->rule.threads - partition->row_shift;
  count_ctas(argument, bsk_ceil_div(view->rows, piece.rows << partition->row_shift), &planned);
  return planned;
}

// ---- Launching ----

static const bsk_kernel *kernel_for(const bsk_row_kernels *kernels, bsk_row_access access,
                                    bsk_type type) {
  switch (access) {
  case BSK_READ_ALONG: return &kernels->along[bsk_float_index(type)];
  case BSK_READ_SKEWED: return &kernels->skewed[bsk_float_index(type)];
  case BSK_READ_STAGED: return &kernels->staged[bsk_float_index(type)];
  case BSK_READ_ACROSS: return &kernels->across[bsk_float_index(type)];
  case BSK_READ_STRADDLING: return &kernels->straddling[bsk_float_index(type)];
  default: return &kernels->singly;
  }
}

bsk_status bsk_prepare_rows(const bsk_plan *plan, const bsk_row_kernels *kernels,
                            bsk_row_access access, bsk_type type) {
  if (!kernels) return BSK_OK; // a build without CUDA
  BSK_TRY(bsk_plan_prepare(plan, &kernels->singly));
  BSK_TRY(bsk_plan_prepare(plan, kernel_for(kernels, when_odd(access), type)));
  return bsk_plan_prepare(plan, kernel_for(kernels, access, type));
}

bsk_status bsk_launch_rows(const bsk_plan *plan, const bsk_row_kernels *kernels,
                           const bsk_row_launch *launch, bsk_type type, const void *call,
                           bsk_stream stream) {
  bsk_kernel kernel = *kernel_for(kernels, launch->access, type);
  kernel.threads = launch->threads;
  kernel.shared_bytes = launch->shared_bytes;
  return bsk_plan_launch(plan, &kernel, bsk_saturating_mul(launch->ctas, launch->partition.parts),
                         call, stream);
}
