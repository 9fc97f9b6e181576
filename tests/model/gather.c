// The models of gather and scatter.
#include <stdlib.h>

#include "core/element.h"
#include "gather/cpu.h"
#include "model/model.h"
#include "pointwise/tiling.h"

static void run_generic(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_index_call *call = launch->arguments;
  for (int64_t cta = 0; cta < launch->ctas; cta++)
    bsk_visit_square(&call->tiling, cta, bsk_index_on_cpu, call);
}

static void run_reach(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_reach_call *call = launch->arguments;
  for (int64_t cta = 0; cta < launch->ctas; cta++)
    bsk_visit_square(&call->tiling, cta, bsk_reach_on_cpu, call);
}

static void run_whole_rows(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_index_call *call = launch->arguments;
  const bsk_view *listed = &call->listed.view;
  const int64_t rows = call->tiling.squares / call->tiling.squares_per_slab * listed->rows;
  const int64_t warps = rows * bsk_ceil_div(listed->cols * call->element_bytes, BSK_WARP_ROW_BYTES);
  model_require(launch->ctas * launch->kernel->threads / 32 >= warps, "a row has too few warps");
  model_require(call->listed.aligned && call->addressed.aligned, "16-byte loads are misaligned");
  bsk_visit_elements(&call->tiling, bsk_index_on_cpu, call);
}

// Visits the strip of one operand that starts at `place`, with its padding.
static void visit_strip(const bsk_index_call *call, const bsk_view *view, bsk_place place,
                        bsk_element_visitor *visit, const void *closure) {
  const int side = view->block_width;
  const int32_t *start = bsk_view_starts(view, place.batch, place.head) + place.row / side;
  model_check_memory("a layout", start, 2 * sizeof *start);
  for (int32_t entry = start[0]; entry < start[1]; entry++)
    for (int i = 0; i < side << call->row_shift; i++) {
      const int32_t row = place.row + i / side, col = view->columns[entry] * side + i % side;
      const bool inside = row < view->rows && col < view->cols;
      visit(closure, &(bsk_square){{place.batch, place.head, row, col},
                                   bsk_view_offset(view, entry, row, col),
                                   inside,
                                   inside});
    }
}

static void start_cell(const void *closure, const bsk_square *element) {
  const bsk_index_call *call = closure;
  if (!call->keep || !element->length)
    bsk_store_element(call->addressed.view.type, call->addressed.data,
                      bsk_square_offset(&call->addressed.view, element), 0);
}

// Sums pass through f32 cells, which here lie like the output.
typedef struct cells {
  const bsk_array *from, *to;
} cells;

static void convert_cell(const void *closure, const bsk_square *element) {
  const cells *move = closure;
  const int64_t at = bsk_square_offset(&move->from->view, element);
  bsk_store_element(move->to->view.type, move->to->data, at,
                    bsk_load_element(move->from->view.type, move->from->data, at));
}

static void add_strip(bsk_index_call call, bsk_place place, const bsk_array *sums) {
  const bsk_array out = call.addressed;
  call.addressed = *sums;
  visit_strip(&call, &out.view, place, convert_cell, &(cells){&out, sums});
  visit_strip(&call, &call.listed.view, place, bsk_index_on_cpu, &call);
  visit_strip(&call, &out.view, place, convert_cell, &(cells){sums, &out});
}

static bsk_place place_of_strip(const bsk_index_call *call, int64_t cta) {
  const int64_t strips = (int64_t)call->tiling.block_rows
                         << (call->tiling.block_shift - call->row_shift);
  return (bsk_place){cta / strips / call->heads, cta / strips % call->heads,
                     cta % strips << call->row_shift, 0};
}

// Checks that each strip fits shared memory, and returns the elements that all of them span.
static int64_t measure_strips(const bsk_launch *launch) {
  const bsk_index_call *call = launch->arguments;
  const bsk_view *view = &call->addressed.view;
  const int cell_bytes = bsk_max(call->element_bytes, call->op == BSK_INDEX_READ ? 1 : 4);
  int64_t span = 0;
  for (int64_t cta = 0; cta < launch->ctas; cta++) {
    const bsk_place place = place_of_strip(call, cta);
    const int32_t *start =
        bsk_view_starts(view, place.batch, place.head) + place.row / view->block_height;
    const int64_t count = (int64_t)(start[1] - start[0]) * view->block_width << call->row_shift;
    model_require((int64_t)call->slots * view->block_width >= view->cols &&
                      2 * call->slots + count * cell_bytes <= launch->kernel->shared_bytes,
                  "a strip does not fit its shared memory");
    span = bsk_max(span, bsk_view_matrix(view, place.batch, place.head) +
                             (int64_t)start[1] * bsk_block_area(view));
  }
  return span;
}

static void run_staged(const bsk_launch *launch, const void *unused) {
  (void)unused;
  const bsk_index_call *call = launch->arguments;
  bsk_array sums = call->addressed;
  sums.view.type = BSK_F32;
  sums.data = zeroed(measure_strips(launch), sizeof(float));
  bsk_index_call any_element = *call; // the zeros must not take part in a maximum
  any_element.op = BSK_INDEX_WRITE;
  any_element.bad_indices = NULL;
  for (int64_t cta = 0; cta < launch->ctas; cta++) {
    const bsk_place place = place_of_strip(call, cta);
    if (call->op != BSK_INDEX_READ)
      visit_strip(call, &call->addressed.view, place, start_cell, call);
    if (call->op == BSK_INDEX_MAX && !call->keep)
      visit_strip(call, &call->listed.view, place, bsk_index_on_cpu, &any_element);
    if (call->op == BSK_INDEX_ADD)
      add_strip(*call, place, &sums);
    else
      visit_strip(call, &call->listed.view, place, bsk_index_on_cpu, call);
  }
  free(sums.data);
}

#define PLAIN(run) MODEL_KERNEL(BSK_PATH_GENERIC, run, NULL, BSK_TILED_THREADS, 0)
#define STAGED                                                                                     \
  MODEL_KERNEL(BSK_PATH_SM80, run_staged, NULL, BSK_TILED_THREADS, BSK_STAGED_SHARED_BYTES)

const bsk_kernel bsk_index_generic_kernel = PLAIN(run_generic), bsk_reach_kernel = PLAIN(run_reach);
const bsk_kernel bsk_index_rows_kernels[] = {PLAIN(run_whole_rows), PLAIN(run_whole_rows),
                                             PLAIN(run_whole_rows)};
const bsk_kernel bsk_staged_read_kernels[] = {STAGED, STAGED, STAGED, STAGED};
const bsk_kernel bsk_staged_write_kernels[] = {STAGED, STAGED, STAGED, STAGED};
const bsk_kernel bsk_staged_add_kernels[] = {STAGED, STAGED, STAGED};
const bsk_kernel bsk_staged_max_kernels[] = {STAGED, STAGED, STAGED};
