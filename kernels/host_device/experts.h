// What the host hands to the kernels that route tokens, combine their rows, and quantise.
#pragma once

#include <bsk/experts.h>

#include "host_device/grouped.h"

// ---- Routing: a stable counting sort of the choices by expert ----
//
// Each warp takes a stretch of adjacent choices. A first launch counts each CTA's, and a second
// places them. One CTA needs no first launch.

enum { BSK_ROUTE_WARPS = 8, BSK_NO_BIN = -1 };

typedef struct bsk_route_call {
  bsk_array ids;
  int32_t experts, choices;
  int32_t count, per_warp; // of all choices, and a multiple of 32
  int32_t *counts;         // [CTA][bin], in the workspace
  int32_t *offsets, *rows, *sources, *order, *bad_ids;
} bsk_route_call;

// A choice's expert; one more than the last for a bad id; or BSK_NO_BIN.
BSK_INLINE int32_t bsk_bin_of(const bsk_route_call *call, uint32_t choice) {
  const bsk_view *ids = &call->ids.view;
  const uint32_t token = choice / call->choices;
  const int64_t at = token * ids->row_stride + (choice - token * call->choices) * ids->col_stride;
  const int64_t id = ids->type == BSK_I64 ? ((const int64_t *)call->ids.data)[at]
                                          : ((const int32_t *)call->ids.data)[at];
  return id >= BSK_NO_BIN && id < call->experts ? (int32_t)id : call->experts;
}

// Either may be -1, which leaves the other without a partner.
BSK_INLINE void bsk_record_route(const bsk_route_call *call, int32_t choice, int32_t row) {
  if (choice >= 0) call->rows[choice] = row;
  if (row < 0) return;
  call->sources[row] = choice < 0 ? -1 : choice / call->choices;
  if (call->order) call->order[row] = choice;
}

// ---- Combining ----
//
// Forward, a warp has a stretch of one token's columns. Backward, it has a choice.

enum { BSK_COMBINE_WARPS = 8, BSK_COMBINE_STRETCH = 32 * BSK_VECTOR };

typedef struct bsk_combine_call {
  bsk_array in, rows, weights, out; // backward, the last is its gradient
  void *d_in, *d_weights;
  int32_t stretches; // in a row
} bsk_combine_call;

// -1 for a choice without a row.
BSK_INLINE int32_t bsk_row_of_choice(const bsk_combine_call *call, int64_t token, int32_t choice) {
  const int32_t row =
      ((const int32_t *)call->rows.data)[token * call->rows.view.row_stride + choice];
  return row >= 0 && row < call->in.view.rows ? row : -1;
}

// ---- Quantising: a CTA takes 128 x 128 elements ----

enum { BSK_QUANTISE_THREADS = 256 };

typedef struct bsk_quantise_call {
  bsk_array in, out;
  float *scales;
  float largest; // of the output's type
  bool by_row;   // a scale serves one row, not 128
  int32_t heads;
  int32_t down, across; // CTAs in a matrix, with its padding
} bsk_quantise_call;

// The first element of a CTA's square.
BSK_INLINE bsk_place bsk_quantised_square(const bsk_quantise_call *call, uint32_t cta) {
  const uint32_t line = cta / call->across, matrix = line / call->down;
  const bsk_place corner = {matrix / call->heads, matrix % call->heads,
                            (int64_t)(line % call->down) * BSK_SCALE_BLOCK,
                            (int64_t)(cta % call->across) * BSK_SCALE_BLOCK};
  return corner;
}

// Where the scale of an element goes, or NULL if that is padding.
BSK_INLINE float *bsk_scale_of(const bsk_quantise_call *call, bsk_place at) {
  const bsk_view *in = &call->in.view;
  if (at.row >= in->rows || at.col >= in->cols) return NULL;
  const int shift = call->by_row ? 0 : BSK_SCALE_SHIFT;
  const int64_t rows = ((in->rows - 1) >> shift) + 1,
                cols = ((in->cols - 1) >> BSK_SCALE_SHIFT) + 1;
  return call->scales + ((at.batch * call->heads + at.head) * rows + (at.row >> shift)) * cols +
         (at.col >> BSK_SCALE_SHIFT);
}

// The offset of an element in either operand, padding included; or -1.
BSK_INLINE int64_t bsk_stored_offset(const bsk_view *view, bsk_place at) {
  const bool may_exist = view->is_sparse ? (at.row & -view->block_height) < view->rows
                                         : at.row < view->rows && at.col < view->cols;
  return may_exist ? bsk_view_locate(view, at.batch, at.head, at.row, at.col) : -1;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_route_count_kernel, bsk_route_place_kernel;
extern const bsk_kernel bsk_combine_kernel, bsk_combine_backward_kernel, bsk_quantise_kernel;
BSK_END_DECLS
