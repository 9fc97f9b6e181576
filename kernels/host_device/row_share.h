// A thread's share of a row.
//
// A CTA takes a strip of adjacent rows. A thread takes pieces of one row, a fixed stride apart.
// Lanes that stand side by side read one segment, which is as wide as a block. With 2 lanes, 2 rows
// and 8 threads, these are the threads that read each piece:
//
//               segment 0   segment 1   segment 2
//     row 0     [ 0 | 1 ]   [ 4 | 5 ]   [ 0 | 1 ] ...
//     row 1     [ 2 | 3 ]   [ 6 | 7 ]   [ 2 | 3 ] ...
//
//     a thread's index, in bits:   | segment | row (row_shift) | lane (lane_shift) |
//
// Positions count along the row's stored elements, absent blocks left out. Columns rise, so what a
// ragged edge or a causal mask leaves visible is always the positions up to some length.
#pragma once

#include "host_device/rows.h"

// The elements that a thread reads at once: 16 bytes along a row or across rows, or one.
typedef struct bsk_piece_shape {
  int32_t rows, cols;
} bsk_piece_shape;

typedef struct bsk_thread_place {
  uint32_t cta, threads, thread;
} bsk_thread_place;

typedef struct bsk_row_share {
  int64_t row;
  uint32_t batch, head, part;
  int32_t first_entry;
  int32_t start, stride;   // the position of its first piece, and the distance to the next
  int64_t stored, visible; // the positions at which the row's memory and its visible elements end
  uint32_t partner_bits;   // of the thread index, in which the other threads of this row differ
  bool is_spare;           // no thread of the CTA has a row
} bsk_row_share;

BSK_INLINE int bsk_top_bit(int32_t positive) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(positive);
#else
  return 31 - __builtin_clz(positive);
#endif
}

// The logarithm of the threads that a row of `length` elements can keep busy.
BSK_INLINE int bsk_threads_for_row(const bsk_row_partition *partition, int64_t length) {
  const int64_t threads = (length - 1) >> partition->rule.elements; // but for one
  const int shift = threads < 1 ? 0 : bsk_top_bit(bsk_up_to(threads, 1 << 20)) + 1;
  return shift > partition->lane_shift ? shift : partition->lane_shift;
}

// Short rows may leave threads without one. Sharing the rows among those as well would make the
// order of a sum depend on the size of the CTA, and so on the other rows.
BSK_INLINE int bsk_row_shift_for(const bsk_row_partition *partition, int64_t length) {
  const int shift = partition->rule.threads - bsk_threads_for_row(partition, length);
  return shift > partition->rule.least_rows ? shift : partition->rule.least_rows;
}

// The strip that a plan would have listed. One that its block row does not need has a `row` of -1.
BSK_INLINE bsk_strip bsk_topology_strip(const bsk_row_partition *partition, const bsk_view *view,
                                        bsk_piece_shape piece, uint32_t number) {
  const bsk_stacking stacking = partition->stacking;
  const uint32_t stacked_row = number >> partition->rule.strips;
  const uint32_t pattern = stacked_row / stacking.block_rows;
  bsk_strip strip;
  strip.batch = (int32_t)(pattern / stacking.heads);
  strip.head = (int32_t)(pattern % stacking.heads);
  strip.first = view->starts[stacked_row];
  strip.end = view->starts[stacked_row + 1];
  strip.row_shift =
      bsk_row_shift_for(partition, (int64_t)(strip.end - strip.first) * view->block_width);
  const int32_t in_block = (int32_t)(number - (stacked_row << partition->rule.strips)) * piece.rows
                           << strip.row_shift;
  strip.row = in_block < view->block_height
                  ? (int64_t)(stacked_row % stacking.block_rows) * view->block_height + in_block
                  : -1;
  return strip;
}

// A CTA's strip, with the batch and head of its slab added.
BSK_INLINE bsk_strip bsk_strip_at(const bsk_row_partition *partition, const bsk_view *view,
                                  bsk_piece_shape piece, uint32_t number) {
  const uint32_t strips = (uint32_t)partition->strips_per_slab,
                 heads = (uint32_t)partition->slab_heads;
  const uint32_t slab = number < strips ? 0 : number / strips, in_slab = number - slab * strips;
  const bsk_strip dense = {
      ((int64_t)in_slab << partition->row_shift) * piece.rows, 0, 0, 0, 0, partition->row_shift};
  bsk_strip strip = partition->strips ? partition->strips[in_slab]
                    : view->is_sparse ? bsk_topology_strip(partition, view, piece, in_slab)
                                      : dense;
  const uint32_t batch = slab < heads ? 0 : slab / heads;
  strip.batch += (int32_t)batch;
  strip.head += (int32_t)(slab - batch * heads);
  return strip;
}

// `diagonal` is the causal mask's, and at least the view's columns without one.
BSK_INLINE bsk_row_share bsk_row_share_of(const bsk_row_partition *partition, const bsk_view *view,
                                          int64_t diagonal, bsk_piece_shape piece,
                                          bsk_thread_place at) {
  const uint32_t parts = partition->parts, number = parts > 1 ? at.cta / parts : at.cta;
  const bsk_strip strip = bsk_strip_at(partition, view, piece, number);
  const uint32_t lane_bits = (1u << partition->lane_shift) - 1;
  const uint32_t row_bits = ((1u << strip.row_shift) - 1) << partition->lane_shift;
  const uint32_t in_row = (at.thread >> strip.row_shift & ~lane_bits) | (at.thread & lane_bits);
  const uint32_t threads_per_row = at.threads >> strip.row_shift;

  const int32_t in_strip = (int32_t)((at.thread & row_bits) >> partition->lane_shift) * piece.rows;
  const bool has_row = !view->is_sparse || (strip.row >= 0 && in_strip < view->block_height);

  bsk_row_share share;
  share.is_spare = strip.row < 0;
  share.row = has_row ? strip.row + in_strip : view->rows;
  share.batch = strip.batch;
  share.head = strip.head;
  share.part = at.cta - number * parts;
  share.first_entry = strip.first;
  share.start = (int32_t)(share.part * threads_per_row + in_row) * piece.cols;
  share.stride = (int32_t)(parts * threads_per_row) * piece.cols;
  share.partner_bits = (at.threads - 1) & ~row_bits;
  share.stored =
      view->is_sparse ? (int64_t)(strip.end - strip.first) * view->block_width : view->cols;
  if (!has_row) share.stored = 0;
  share.visible = share.stored;
  if (!partition->hides) return share;

  const int64_t reach = share.row < view->rows ? share.row + diagonal + 1 : 0;
  const int64_t limit = reach < 0 ? 0 : reach < view->cols ? reach : view->cols;
  share.visible = view->is_sparse ? bsk_stored_before(view, strip.first, strip.end, limit) : limit;
  if (!view->is_sparse && share.row >= view->rows) share.stored = 0;
  return share;
}

// Moves a dense row's pieces back to the boundaries of `view`, so that the first ones may start
// before the row. It goes by offsets and not by addresses: no pointer changes the order of a sum.
BSK_INLINE bsk_row_share bsk_skew_share(bsk_row_share share, const bsk_view *view,
                                        bsk_piece_shape piece) {
  const int64_t row = bsk_view_matrix(view, share.batch, share.head) + share.row * view->row_stride;
  const int32_t line = BSK_SKEW_PIECES * piece.cols;
  if (!view->is_sparse)
    share.start -= (int32_t)row & ((share.stride % line ? piece.cols : line) - 1);
  return share;
}

// The offset of any position of the row.
BSK_INLINE int64_t bsk_position_offset(const bsk_view *view, const bsk_row_share *share,
                                       int64_t position) {
  const int64_t matrix = bsk_view_matrix(view, share->batch, share->head);
  if (!view->is_sparse) return matrix + share->row * view->row_stride + position * view->col_stride;
  const int32_t entry = share->first_entry + (int32_t)(position >> bsk_log2(view->block_width));
  return matrix + bsk_view_offset(view, bsk_block_of_entry(view, entry), (int32_t)share->row,
                                  (int32_t)position);
}

// The same without a lookup, for an operand that is not transposed: its blocks lie in order.
BSK_INLINE int64_t bsk_offset_along(const bsk_view *view, const bsk_row_share *share,
                                    int32_t position) {
  const int32_t in_block = bsk_col_in_block(view, position);
  const int64_t columns = (int64_t)share->first_entry * view->block_width + (position - in_block);
  const int32_t inside = bsk_row_in_block(view, (int32_t)share->row) * view->block_width + in_block;
  return bsk_view_matrix(view, share->batch, share->head) +
         (view->is_sparse ? columns * view->block_height + inside
                          : share->row * view->row_stride + position);
}

// From there to the thread's next piece. The stride is a whole number of blocks.
BSK_INLINE int64_t bsk_step_along(const bsk_view *view, const bsk_row_share *share) {
  return (int64_t)share->stride * (view->is_sparse ? view->block_height : 1);
}
