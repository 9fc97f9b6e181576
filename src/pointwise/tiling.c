#include "pointwise/tiling.h"

#include "plan/dispatch.h"
#include "topology/topology.h"

static bsk_status upload_places(bsk_plan *plan, const bsk_layout *layout, bsk_tiling *tiling) {
  bsk_block_place *places = BSK_NEW(bsk_block_place, layout->blocks);
  if (!places) return BSK_ERROR_OUT_OF_MEMORY;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++)
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++)
      places[i] = (bsk_block_place){row, layout->columns[i]};
  const bsk_status status =
      bsk_plan_upload(plan, places, layout->blocks * sizeof *places, &tiling->blocks);
  free(places);
  return status;
}

bsk_status bsk_plan_tiling(bsk_plan *plan, const bsk_argument *argument, int side,
                           bsk_tiling *tiling) {
  const bsk_operand *operand = &argument->operand;
  const bsk_layout *layout = operand->layout;
  *tiling = (bsk_tiling){.pitch = operand->row_stride,
                         .shift = bsk_shift_for(side),
                         .transposed = operand->orientation == BSK_TRANSPOSED};
  if (layout) {
    tiling->pitch = layout->grid.block;
    tiling->block_rows = layout->block_rows;
    tiling->pattern_heads = layout->grid.heads;
    tiling->block_shift = bsk_shift_for(layout->grid.block);
    tiling->shift = bsk_min(tiling->shift, tiling->block_shift);
    if (!layout->is_dynamic) BSK_TRY(upload_places(plan, layout, tiling));
  }
  *tiling = bsk_tiling_for(*tiling, argument);
  return BSK_OK;
}

bsk_tiling bsk_tiling_for(bsk_tiling planned, const bsk_argument *argument) {
  const bsk_operand *operand = &argument->operand;
  const bsk_slabs slabs = bsk_slabs_of(operand);
  const int64_t side = 1 << planned.shift, split = planned.pitch / side;
  planned.rows = operand->rows;
  planned.cols = operand->cols;
  planned.squares_per_slab = operand->layout
                                 ? operand->layout->blocks * split * split
                                 : bsk_saturating_mul(bsk_ceil_div(operand->rows, side),
                                                      bsk_ceil_div(operand->cols, side));
  planned.squares = slabs.count * planned.squares_per_slab;
  planned.slab_heads = slabs.heads;
  if (argument->topology) {
    const bsk_topology_arrays arrays = bsk_topology_at(operand->layout, argument->topology);
    planned.blocks = arrays.places;
    planned.count = arrays.count;
  }
  return planned;
}

int64_t bsk_tiling_groups(const bsk_tiling *tiling, int thread_elements) {
  return bsk_ceil_div(tiling->squares, bsk_squares_per_cta(tiling, thread_elements));
}

void bsk_visit_square(const bsk_tiling *tiling, int64_t index, bsk_element_visitor *visit,
                      const void *call) {
  if (!bsk_square_exists(tiling, index)) return;
  const int side = 1 << tiling->shift;
  const bsk_square square = bsk_square_at(tiling, index);
  for (int line = 0; line < (tiling->blocks ? side : square.lines); line++)
    for (int at = 0; at < (tiling->blocks ? side : square.length); at++) {
      const bsk_square element = bsk_square_element(tiling, square, line, at);
      visit(call, &element);
    }
}

void bsk_visit_elements(const bsk_tiling *tiling, bsk_element_visitor *visit, const void *call) {
  for (int64_t i = 0; i < tiling->squares; i++) bsk_visit_square(tiling, i, visit, call);
}
