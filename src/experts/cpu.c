#include "experts/cpu.h"

#include <float.h>
#include <math.h>

#include "core/element.h"

void bsk_route_on_cpu(const bsk_route_call *call) {
  int32_t next_rows[BSK_MOST_EXPERTS] = {0}, rows = 0, bad_ids = 0;
  for (int32_t choice = 0; choice < call->count; choice++) {
    const int32_t bin = bsk_bin_of(call, choice);
    if (bin == call->experts)
      bad_ids++;
    else if (bin >= 0)
      next_rows[bin]++;
  }
  if (call->bad_ids) *call->bad_ids = bad_ids;
  for (int32_t expert = 0; expert < call->experts; expert++) {
    const int32_t count = next_rows[expert];
    call->offsets[expert] = next_rows[expert] = rows;
    rows += count;
  }
  call->offsets[call->experts] = rows;
  for (int32_t choice = 0; choice < call->count; choice++) {
    const int32_t bin = bsk_bin_of(call, choice);
    bsk_record_route(call, choice, bin >= 0 && bin < call->experts ? next_rows[bin]++ : -1);
  }
  for (; rows < call->count; rows++) bsk_record_route(call, -1, rows);
}

static float load(const bsk_array *array, int64_t row, int64_t col) {
  return (float)bsk_load_element(array->view.type, array->data, row * array->view.row_stride + col);
}

// To an array that is laid out like `like`.
static void store(const bsk_array *like, void *array, int64_t row, int64_t col, float value) {
  bsk_store_element(like->view.type, array, row * like->view.row_stride + col, value);
}

static float weight_of(const bsk_combine_call *call, int64_t token, int32_t choice) {
  return call->weights.data ? load(&call->weights, token, choice) : 1;
}

void bsk_combine_on_cpu(const bsk_combine_call *call) {
  for (int64_t token = 0; token < call->out.view.rows; token++)
    for (int64_t col = 0; col < call->out.view.cols; col++) {
      float sum = 0;
      for (int32_t choice = 0; choice < call->rows.view.cols; choice++) {
        const int32_t row = bsk_row_of_choice(call, token, choice);
        if (row >= 0) sum += weight_of(call, token, choice) * load(&call->in, row, col);
      }
      store(&call->out, call->out.data, token, col, sum);
    }
}

void bsk_combine_backward_on_cpu(const bsk_combine_call *call) {
  for (int64_t token = 0; token < call->out.view.rows; token++)
    for (int32_t choice = 0; choice < call->rows.view.cols; choice++) {
      const int32_t row = bsk_row_of_choice(call, token, choice);
      float d_weight = 0;
      for (int64_t col = 0; row >= 0 && col < call->out.view.cols; col++) {
        const float gradient = load(&call->out, token, col);
        if (call->d_weights) d_weight += gradient * load(&call->in, row, col);
        store(&call->in, call->d_in, row, col, weight_of(call, token, choice) * gradient);
      }
      if (call->d_weights) store(&call->weights, call->d_weights, token, choice, d_weight);
    }
}

// 0 where there is none.
static float element_at(const bsk_array *in, bsk_place at) {
  const int64_t offset =
      at.row < in->view.rows && at.col < in->view.cols ? bsk_stored_offset(&in->view, at) : -1;
  return offset < 0 ? 0 : (float)bsk_load_element(in->view.type, in->data, offset);
}

// The elements that share a scale, from `first` on.
static void quantise_block(const bsk_quantise_call *call, bsk_place first, int rows) {
  float largest = 0;
  for (bsk_place at = first; at.row < first.row + rows; at.row++)
    for (at.col = first.col; at.col < first.col + BSK_SCALE_BLOCK; at.col++)
      largest = fmaxf(largest, fabsf(element_at(&call->in, at)));
  const float scale = fmaxf(largest / call->largest, FLT_MIN);
  for (bsk_place at = first; at.row < first.row + rows; at.row++)
    for (at.col = first.col; at.col < first.col + BSK_SCALE_BLOCK; at.col++) {
      const int64_t offset = bsk_stored_offset(&call->out.view, at);
      if (offset >= 0)
        bsk_store_element(call->out.view.type, call->out.data, offset,
                          element_at(&call->in, at) / scale);
    }
  float *place = bsk_scale_of(call, first);
  if (place) *place = scale;
}

void bsk_quantise_on_cpu(const bsk_quantise_call *call, uint32_t cta) {
  const int rows = call->by_row ? 1 : BSK_SCALE_BLOCK;
  bsk_place first = bsk_quantised_square(call, cta);
  for (int done = 0; done < BSK_SCALE_BLOCK; done += rows, first.row += rows)
    quantise_block(call, first, rows);
}
