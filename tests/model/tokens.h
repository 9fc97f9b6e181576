// What the models of the attention kernels share: tokens in doubles, and partial rows.
#pragma once

#include <math.h>

#include "core/arithmetic.h"
#include "core/element.h"
#include "host_device/item_parts.h"
#include "model/model.h"

#define LOG2_E 1.44269504088896341

typedef double token[BSK_MAX_HEAD_SIZE];

// A NULL address gives zeros.
static inline void load_token(token into, const bsk_attention_tensor *tensor, const void *address,
                              int size) {
  for (int i = 0; i < size; i++)
    into[i] =
        address && i < tensor->view.cols ? bsk_load_element(tensor->view.type, address, i) : 0;
}

// It must lie in the tensor.
static inline void *token_address(const bsk_attention_tensor *tensor, bsk_token_place place,
                                  int head) {
  model_require(place.matrix >= 0 && place.row >= 0 && place.row < tensor->view.rows,
                "there is no row %d of matrix %d", place.row, place.matrix);
  return (char *)tensor->data +
         bsk_type_size(tensor->view.type) * bsk_token_offset(&tensor->view, place, head);
}

// The address of a token's first element, checked against the map if there is one; or NULL beyond
// its sequence, or without a page.
static inline void *locate_token(const bsk_attention_call *call, bsk_side side,
                                 const bsk_attention_tensor *tensor, const bsk_tensor_map *map,
                                 int box_rows, bsk_walk_item at) {
  if (at.row >= bsk_sequence_of(call, side, at.batch).tokens) return NULL;
  const bsk_view *view = &tensor->view;
  const bool paged = side == BSK_BY_KEYS && call->page_table.pages;
  const bsk_token_place place = bsk_place_token(call, side, at.batch, at.row);
  char *address = place.matrix == BSK_NO_PAGE ? NULL : token_address(tensor, place, at.head);
  if (!map) return address;
  const bsk_corner corner = {0, place.row, view->head_stride ? at.head : 0,
                             view->batch_stride || paged ? place.matrix : 0};
  model_check_box(map, 2, paged ? bsk_min(box_rows, view->rows) : box_rows, BSK_ATTENTION_BOX);
  model_require(model_box_element(map, corner, 0, 0) == address &&
                    !model_box_element(map, corner, 0, view->cols) &&
                    (!address || model_box_element(map, corner, 0, view->cols - 1)),
                "a map misplaces token %d", at.row);
  return address;
}

static inline void store_token(const bsk_attention_tensor *tensor, void *address, const token from,
                               double factor) {
  for (int i = 0; address && i < tensor->view.cols; i++)
    bsk_store_element(tensor->view.type, address, i, factor * from[i]);
}

static inline double dot(const token a, const token b, int size) {
  double sum = 0;
  for (int i = 0; i < size; i++) sum += a[i] * b[i];
  return sum;
}

static inline void add_scaled(double *sums, double decay, double factor, const double *term,
                              int size) {
  for (int i = 0; i < size; i++) sums[i] = decay * sums[i] + factor * term[i];
}

static inline double extra_at(const bsk_attention_tensor *extra, int batch, int head, int query,
                              int key) {
  const bsk_view *view = &extra->view;
  if (!extra->data || query >= view->rows || key >= view->cols) return 0;
  const int64_t at = bsk_view_locate(view, batch, head, query, key);
  return at < 0 ? 0 : bsk_load_element(view->type, extra->data, at);
}

// The bias and the relative bias.
static inline double biases_at(const bsk_attention_call *call, bsk_walk_item query, int key) {
  const int entry = bsk_first_relative_entry(call, query.batch) + key - query.row;
  const int last = bsk_max(call->relative.view.cols - 1, 0);
  return extra_at(&call->bias, query.batch, query.head, query.row, key) +
         extra_at(&call->relative, query.batch, query.head, query.row, bsk_clamp(entry, 0, last));
}

// Applies the soft cap, and returns its derivative.
static inline double cap_score(const bsk_attention_call *call, double *score) {
  if (call->soft_cap == 0) return 1;
  const double share = tanh(*score / call->soft_cap);
  *score = call->soft_cap * share;
  return 1 - share * share;
}

// The online softmax of a row.
typedef struct softmax {
  double row_max, row_sum;
} softmax;

static const softmax empty_softmax = {-INFINITY, 0};

// Adds sums that are relative to `more`.
static inline void absorb(softmax *row, double *acc, softmax more, const double *sums, int size) {
  if (more.row_max == -INFINITY) return;
  const double top = fmax(row->row_max, more.row_max), decay = exp(row->row_max - top),
               weight = exp(more.row_max - top);
  add_scaled(acc, decay, weight, sums, size);
  *row = (softmax){top, decay * row->row_sum + weight * more.row_sum};
}

static inline float *checked_partial_row(const bsk_attention_call *call, int part, int y) {
  model_require(y < call->part_rows, "a part has no row %d", y);
  float *row = bsk_partial_row(call, part, y);
  model_check_memory("a partial row", row, (call->part_width + BSK_ROW_STATE) * sizeof *row);
  return row;
}

static inline void store_partial_row(const bsk_attention_call *call, int part, int y, softmax state,
                                     const token acc) {
  float *row = checked_partial_row(call, part, y);
  for (int i = 0; i < call->out.view.cols; i++) row[i] = (float)acc[i];
  row[call->part_width + BSK_ROW_MAX] = (float)state.row_max;
  row[call->part_width + BSK_ROW_SUM] = (float)state.row_sum;
}

static inline void absorb_partial_row(const bsk_attention_call *call, int part, int y,
                                      softmax *state, token acc) {
  const float *row = checked_partial_row(call, part, y), *more = row + call->part_width;
  token sums;
  for (int i = 0; i < call->out.view.cols; i++) sums[i] = row[i];
  absorb(state, acc, (softmax){more[BSK_ROW_MAX], more[BSK_ROW_SUM]}, sums, call->out.view.cols);
}

// Adds the sink, and writes out, at `address`, and lse.
static inline void finish_query(const bsk_attention_call *call, bsk_walk_item query, void *address,
                                softmax state, const token acc) {
  double share = 1; // of the weights so far
  absorb(&state, &share, (softmax){bsk_sink_of(call, query.head), 1}, &(const double){0}, 1);
  store_token(&call->out, address, acc, state.row_sum == 0 ? 0 : share / state.row_sum);
  if (call->lse && address)
    call->lse[bsk_query_index(call, query.batch, query.head, query.row)] =
        (float)(state.row_max + log(state.row_sum));
}
