#include "rows/cpu.h"

#include <math.h>

#include "core/arithmetic.h"
#include "core/element.h"

// One row's stored elements, of which the first `visible` count.
typedef struct row {
  bsk_place place;
  int32_t first_entry;
  int64_t stored, visible;
} row;

static row row_at(const bsk_view *view, bsk_place place, int64_t diagonal) {
  const int64_t limit = place.row < view->rows ? bsk_min(view->cols, place.row + diagonal + 1) : 0;
  if (!view->is_sparse) return (row){place, 0, view->cols, bsk_max(limit, 0)};
  const int32_t *start =
      bsk_view_starts(view, place.batch, place.head) + place.row / view->block_height;
  return (row){place, start[0], (int64_t)(start[1] - start[0]) * view->block_width,
               bsk_stored_before(view, start[0], start[1], limit)};
}

static int64_t offset_of(const bsk_view *view, const row *line, int64_t position) {
  const int64_t matrix = bsk_view_matrix(view, line->place.batch, line->place.head);
  if (!view->is_sparse)
    return matrix + line->place.row * view->row_stride + position * view->col_stride;
  return matrix + bsk_view_block(view, line->first_entry + position / view->block_width) +
         line->place.row % view->block_height * view->row_stride +
         position % view->block_width * view->col_stride;
}

static double load(const bsk_array *array, const row *line, int64_t position) {
  return bsk_load_element(array->view.type, array->data, offset_of(&array->view, line, position));
}

static void store(const bsk_array *array, const row *line, int64_t position, double value) {
  bsk_store_element(array->view.type, array->data, offset_of(&array->view, line, position), value);
}

// Unlike fmax, it keeps a NaN.
static double larger(double a, double b) { return isnan(a) || a > b ? a : b; }

static float score(const bsk_softmax_call *call, const row *line, int64_t position) {
  return call->scale * (float)load(&call->in, line, position);
}

static void softmax_row(const bsk_softmax_call *call, const row *line) {
  double peak = -INFINITY, sum = 0;
  for (int64_t i = 0; i < line->visible; i++) peak = larger(peak, score(call, line, i));
  const int64_t alive = peak == -INFINITY ? 0 : line->visible;
  for (int64_t i = 0; i < alive; i++) sum += exp(score(call, line, i) - peak);
  for (int64_t i = 0; i < line->stored; i++)
    store(&call->out, line, i, i < alive ? exp(score(call, line, i) - peak) / sum : 0);
}

static void backward_row(const bsk_softmax_call *call, const row *line) {
  double sum = 0;
  for (int64_t i = 0; i < line->visible; i++)
    sum += load(&call->in, line, i) * load(&call->gradient, line, i);
  for (int64_t i = 0; i < line->visible; i++)
    store(&call->out, line, i,
          call->scale * load(&call->in, line, i) * (load(&call->gradient, line, i) - sum));
  for (int64_t i = line->visible; i < line->stored; i++) store(&call->out, line, i, 0);
}

// The place of row `index`, counted through all matrices.
static bsk_place place_of(bsk_place extents, int64_t index) {
  const int64_t matrix = index / extents.row;
  return (bsk_place){matrix / extents.head, matrix % extents.head, index % extents.row, 0};
}

static void for_each_stored_row(const bsk_softmax_call *call, bsk_place extents,
                                void (*visit)(const bsk_softmax_call *, const row *)) {
  if (!call->out.data || extents.col == 0) return;
  extents.row = bsk_round_up(extents.row, bsk_max(call->in.view.block_height, 1));
  for (int64_t i = 0; i < extents.batch * extents.head * extents.row; i++) {
    const row line = row_at(&call->in.view, place_of(extents, i), call->diagonal);
    visit(call, &line);
  }
}

void bsk_softmax_on_cpu(const bsk_softmax_call *call, bsk_place extents) {
  for_each_stored_row(call, extents, softmax_row);
}

void bsk_softmax_backward_on_cpu(const bsk_softmax_call *call, bsk_place extents) {
  for_each_stored_row(call, extents, backward_row);
}

void bsk_reduce_on_cpu(const bsk_reduce_call *call, bsk_place extents) {
  const bool sums = call->reduction == BSK_REDUCTION_SUM;
  for (int64_t i = 0; i < extents.batch * extents.head * extents.row; i++) {
    const row line = row_at(&call->in.view, place_of(extents, i), extents.col);
    double result = sums ? 0 : -INFINITY;
    for (int64_t position = 0; position < line.visible; position++) {
      const double value = load(&call->in, &line, position);
      result = sums ? result + value : larger(result, value);
    }
    store(&call->out, &line, 0, result);
  }
}
