// Building a topology: what the host hands to its kernels and to the CPU path, and how they read a
// source. A run takes these steps, each of which needs all of the one before:
//
//     rank        scores only: finds the cut, the lowest rank that is chosen
//     count       marks each block row's columns as bits, which sorts and merges them, and counts
//     trim        only if a pattern can overflow: shortens its last rows
//     emit        marks the bits again, and writes them out after the blocks of all earlier rows
//     transpose   unless BSK_ROWS_ONLY: lists each column's rows
#pragma once

#include <bsk/topology.h>
#include <math.h>
#include <string.h>

#include "host_device/row_merge.h"
#include "host_device/topology.h"

typedef enum bsk_topology_step {
  BSK_STEP_RANK_ROWS,
  BSK_STEP_RANK_PATTERNS,
  BSK_STEP_COUNT,
  BSK_STEP_TRIM,
  BSK_STEP_EMIT,
  BSK_STEP_TRANSPOSE,
  BSK_TOPOLOGY_STEPS
} bsk_topology_step;

enum {
  BSK_WINDOW = 1024,       // the columns of a row that are marked at once
  BSK_STRIPE = 32,         // the columns that one CTA transposes
  BSK_TOPOLOGY_WARPS = 8,  // of a CTA whose warps each take a row, or to trim it a pattern
  BSK_EMITTING_WARPS = 32, // of a CTA that emits
  BSK_WHOLE_SHARE = 1 << 30
};

typedef struct bsk_topology_call {
  bsk_source source;
  int32_t heads, patterns, block_rows, block_cols; // the last two per pattern
  int32_t row_capacity, pattern_capacity;
  bsk_array in;
  bsk_array bounds; // the counts or the offsets; its data is NULL if there are none
  bool one_run;     // the offsets go through all patterns
  bsk_view always;  // not sparse if there is none

  int32_t count;
  float share;
  int32_t height_shift, width_shift; // of a block
  int64_t last_row, reach;           // in elements: row r sees the columns up to r + reach

  int32_t rows_per_cta; // when emitting
  bsk_topology_arrays out;
  bsk_topology_tally *tally;

  // In the workspace, for each stacked block row.
  uint64_t *cuts; // a pattern's is at its first row
  int32_t *lengths, *bad_indices, *overflow;
} bsk_topology_call;

BSK_INLINE bool bsk_is_listed(bsk_source source) {
  return source == BSK_FROM_COLUMNS || source == BSK_FROM_BSR;
}
BSK_INLINE bool bsk_is_scored(bsk_source source) { return source >= BSK_FROM_TOP_OF_ROW; }

BSK_INLINE int32_t bsk_topology_rows(const bsk_topology_call *call) {
  return call->patterns * call->block_rows;
}

BSK_INLINE int64_t bsk_index_at(const bsk_array *array, int64_t offset) {
  return array->view.type == BSK_I64 ? ((const int64_t *)array->data)[offset]
                                     : ((const int32_t *)array->data)[offset];
}

// The entries of `always` in `rows` block rows, from a stacked one on and within its pattern.
BSK_INLINE bsk_entry_range bsk_always_in(const bsk_topology_call *call, int32_t stacked_row,
                                         int32_t rows) {
  bsk_entry_range entries = {0, 0};
  if (!call->always.is_sparse) return entries;
  const int32_t pattern = stacked_row / call->block_rows;
  const int32_t *start =
      bsk_view_starts(&call->always, pattern / call->heads, pattern % call->heads) +
      stacked_row % call->block_rows;
  entries.first = start[0], entries.end = start[rows];
  return entries;
}

// One block row of a source.
typedef struct bsk_source_row {
  int64_t offset;      // of its row in `in`
  int32_t first, end;  // the elements of that row to read
  int32_t first_index; // of its scores among those that they compete with
  bool clamped;        // its count or offsets were
} bsk_source_row;

BSK_INLINE bsk_source_row bsk_source_row_at(const bsk_topology_call *call, int32_t stacked_row) {
  const bsk_view *in = &call->in.view, *bounds = &call->bounds.view;
  const int32_t pattern = stacked_row / call->block_rows, row = stacked_row % call->block_rows;
  const int32_t batch = pattern / call->heads, head = pattern % call->heads;
  const bool is_bsr = call->source == BSK_FROM_BSR;
  bsk_source_row own = {bsk_view_matrix(in, batch, head) + (is_bsr ? 0 : row * in->row_stride), 0,
                        (int32_t)in->cols, 0, false};
  if (call->bounds.data) {
    const int64_t at = bsk_view_matrix(bounds, batch, head) +
                       (call->one_run ? stacked_row : row) * bounds->col_stride;
    const int64_t first = is_bsr ? bsk_index_at(&call->bounds, at) : 0;
    const int64_t end = bsk_index_at(&call->bounds, is_bsr ? at + bounds->col_stride : at);
    own.first = bsk_up_to(first, own.end);
    own.end = end < own.first ? own.first : bsk_up_to(end, own.end);
    own.clamped = own.first != first || own.end != end;
  } else if (bsk_is_scored(call->source)) {
    const int64_t bottom = (((int64_t)row + 1) << call->height_shift) - 1;
    const int64_t last = (bottom < call->last_row ? bottom : call->last_row) + call->reach;
    own.end = last < 0 ? 0 : bsk_up_to((last >> call->width_shift) + 1, own.end);
    if (call->source == BSK_FROM_TOP_OF_PATTERN) own.first_index = row * call->block_cols;
  }
  return own;
}

BSK_INLINE int64_t bsk_source_offset(const bsk_topology_call *call, const bsk_source_row *row,
                                     int32_t at) {
  return row->offset + at * call->in.view.col_stride;
}

enum { BSK_NO_COLUMN = -1, BSK_BAD_COLUMN = -2 };

BSK_INLINE int32_t bsk_checked_column(const bsk_topology_call *call, int64_t column) {
  return column >= BSK_NO_COLUMN && column < call->block_cols ? (int32_t)column : BSK_BAD_COLUMN;
}

// Ranks order the blocks of a row or a pattern without ties, and 0 is for one that is never chosen.
//
//     | the score's bits, made to rise with it | the complement of the block's index |
//      63                                    32 31                                  0
BSK_INLINE uint64_t bsk_rank(float score, const bsk_source_row *row, int32_t col) {
  if (!(score > -INFINITY)) return 0;
  uint32_t bits = 0; // minus zero ties with zero
  if (score != 0) memcpy(&bits, &score, sizeof bits);
  bits = bits >> 31 ? ~bits : bits | 1u << 31;
  return (uint64_t)bits << 32 | ~(uint32_t)(row->first_index + col);
}

BSK_INLINE uint64_t *bsk_cut_of(const bsk_topology_call *call, int32_t stacked_row) {
  const bool shared = call->source == BSK_FROM_TOP_OF_PATTERN;
  return call->cuts + stacked_row - (shared ? stacked_row % call->block_rows : 0);
}

// A score's term in a softmax whose largest score is `top`, which may be infinite.
BSK_INLINE float bsk_softmax_term(float score, float top) {
  return !(score > -INFINITY) ? 0 : score == top ? 1 : expf(score - top);
}

// Shares are added as integers, so that their order does not matter. None is 0: the whole of a
// softmax takes every block.
BSK_INLINE uint32_t bsk_share_units(float term, float total) {
  return (uint32_t)(term / total * BSK_WHOLE_SHARE) + 1;
}

BSK_INLINE uint32_t bsk_needed_units(const bsk_topology_call *call) {
  return call->share < 1 ? (uint32_t)(call->share * BSK_WHOLE_SHARE) + 1 : UINT32_MAX;
}

// Records a row in which the source names `chosen` blocks besides those of `always`.
BSK_INLINE void bsk_record_row(const bsk_topology_call *call, int32_t stacked_row, int32_t chosen,
                               int32_t bad_indices) {
  const bsk_entry_range always = bsk_always_in(call, stacked_row, 1);
  const int32_t wanted = always.end - always.first + chosen;
  const int32_t length = bsk_up_to(wanted, call->row_capacity);
  call->lengths[stacked_row] = length;
  call->overflow[stacked_row] = wanted - length;
  call->bad_indices[stacked_row] = bad_indices;
}

// How many of a recorded row's blocks are not in `always`.
BSK_INLINE int32_t bsk_chosen_in(const bsk_topology_call *call, int32_t stacked_row) {
  const bsk_entry_range always = bsk_always_in(call, stacked_row, 1);
  return call->lengths[stacked_row] - (always.end - always.first);
}

// How many such blocks a pattern has room for.
BSK_INLINE int32_t bsk_room_in(const bsk_topology_call *call, int32_t pattern) {
  const bsk_entry_range always = bsk_always_in(call, pattern * call->block_rows, call->block_rows);
  return call->pattern_capacity - (always.end - always.first);
}

// `room` is what the pattern's earlier rows leave, and may be negative.
BSK_INLINE void bsk_trim_row(const bsk_topology_call *call, int32_t stacked_row, int32_t chosen,
                             int64_t room) {
  const int32_t excess = chosen - bsk_up_to(room, chosen);
  if (excess == 0) return;
  call->lengths[stacked_row] -= excess;
  call->overflow[stacked_row] += excess;
}

BSK_INLINE void bsk_emit_block(const bsk_topology_call *call, int32_t block, int32_t stacked_row,
                               int32_t col) {
  const bsk_block_place place = {stacked_row, col};
  call->out.by_rows.columns[block] = col;
  call->out.places[block] = place;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_topology_kernels[BSK_TOPOLOGY_STEPS];
BSK_END_DECLS
