// Layouts from values. The device measures squares; the host adds them up by block, and chooses.
#include "host_device/block_norms.h"

#include <bsk/survey.h>
#include <math.h>

#include "block_norms/cpu.h"
#include "core/params.h"
#include "layout/algebra.h"
#include "plan/dispatch.h"
#include "pointwise/tiling.h"

// The plan only holds the tables until the call returns.
static const bsk_operation operation = {"bsk_layout_from_values", sizeof(bsk_plan)};

enum { SQUARES_PER_CTA = BSK_TILED_THREADS / 32 };

static bsk_status measure_on_gpu(const bsk_plan *plan, bsk_block_norms_call call,
                                 bsk_stream stream) {
  bsk_measure *on_host = call.measures;
  const size_t bytes = call.tiling.squares * sizeof *on_host;
  void *on_device;
  BSK_TRY(bsk_alloc(plan->context, bytes, &on_device));
  call.measures = on_device;
  bsk_status status =
      bsk_plan_launch(plan, BSK_PORTABLE_KERNEL(bsk_block_norms_kernel),
                      bsk_ceil_div(call.tiling.squares, SQUARES_PER_CTA), &call, stream);
  if (status == BSK_OK) status = bsk_copy(plan->context, on_host, on_device, bytes, stream);
  bsk_free(plan->context, on_device);
  return status;
}

static int by_place(const void *left, const void *right) {
  const bsk_block_place a = ((const bsk_measure *)left)->block,
                        b = ((const bsk_measure *)right)->block;
  return a.stacked_row != b.stacked_row ? a.stacked_row - b.stacked_row : a.col - b.col;
}

static int by_rank(const void *left, const void *right) {
  const double a = ((const bsk_measure *)left)->energy, b = ((const bsk_measure *)right)->energy;
  if (isnan(a) != isnan(b)) return isnan(a) ? -1 : 1;
  return a > b ? -1 : a < b ? 1 : by_place(left, right);
}

// Leaves one measure for each block that is not empty, in packed order. Returns how many.
static int64_t add_up_blocks(bsk_measure *measures, int64_t squares) {
  int64_t nonzero = 0, blocks = 0;
  for (int64_t i = 0; i < squares; i++)
    if (measures[i].energy != 0) measures[nonzero++] = measures[i];
  qsort(measures, nonzero, sizeof *measures, by_place);
  for (int64_t i = 0; i < nonzero; i++) {
    if (blocks > 0 && by_place(&measures[blocks - 1], &measures[i]) == 0)
      measures[blocks - 1].energy += measures[i].energy;
    else
      measures[blocks++] = measures[i];
  }
  return blocks;
}

static void select_blocks(const bsk_survey *survey, bsk_measure *blocks, int64_t count,
                          bsk_layout_builder *builder) {
  const int32_t rows_per_contest =
      survey->selection == BSK_KEEP_LARGEST ? builder->layout->block_rows : 1;
  bsk_list kept = BSK_LIST(int64_t);
  for (int64_t first = 0, end = 0; first < count; first = end) {
    const int32_t contest = blocks[first].block.stacked_row / rows_per_contest;
    while (end < count && blocks[end].block.stacked_row / rows_per_contest == contest) end++;
    int64_t winners = end - first;
    if (survey->selection != BSK_KEEP_NONZERO && survey->count < winners) {
      qsort(blocks + first, winners, sizeof *blocks, by_rank);
      winners = survey->count;
    }
    for (int64_t i = first; i < first + winners; i++)
      bsk_note_block(&kept, blocks[i].block.stacked_row, blocks[i].block.col);
    bsk_builder_add_noted(builder, &kept);
  }
  free(kept.items);
}

static bsk_status choose_layout(const bsk_plan *plan, const bsk_survey *survey, bsk_block_grid grid,
                                const bsk_block_norms_call *call, bsk_stream stream,
                                bsk_layout **layout) {
  if (plan->context->gpu)
    BSK_TRY(measure_on_gpu(plan, *call, stream));
  else
    bsk_measure_on_cpu(call);
  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  select_blocks(survey, call->measures, add_up_blocks(call->measures, call->tiling.squares),
                &builder);
  return bsk_builder_finish(&builder, layout);
}

static bsk_status run_survey(bsk_plan *plan, const bsk_survey *survey, bsk_stream stream,
                             bsk_layout **layout) {
  BSK_TRY(bsk_check_choice("selection", survey->selection, BSK_KEEP_LARGEST_PER_ROW));
  if (survey->count < 0 || (survey->count && survey->selection == BSK_KEEP_NONZERO))
    return BSK_INVALID("count is %" PRId64
                       "; it must not be negative, and needs a selection by norm",
                       survey->count);
  bsk_argument in;
  BSK_TRY(bsk_plan_input(plan, "operand", survey->operand, &in));
  in.name = "values";
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&in, survey->values, BSK_IS_READ)));
  const bsk_place extents = bsk_extents(&in);
  const bsk_block_grid grid = bsk_grid_batched(bsk_grid(extents.row, extents.col, survey->block),
                                               extents.batch, extents.head);
  BSK_TRY(bsk_grid_check(grid));

  bsk_block_norms_call call = {.in = in.array,
                               .heads = grid.heads,
                               .block = grid.block,
                               .block_rows = bsk_ceil_div(grid.rows, grid.block)};
  BSK_TRY(bsk_plan_tiling(plan, &in, bsk_min(grid.block, BSK_VECTOR_SIDE), &call.tiling));
  call.measures = BSK_NEW(bsk_measure, call.tiling.squares);
  if (!call.measures) return BSK_ERROR_OUT_OF_MEMORY;
  const bsk_status status = choose_layout(plan, survey, grid, &call, stream, layout);
  free(call.measures);
  return status;
}

bsk_status bsk_layout_from_values(bsk_context *context, const bsk_survey *survey, bsk_stream stream,
                                  bsk_layout **layout) {
  bsk_survey asked;
  bsk_plan *plan;
  BSK_REQUIRE(layout);
  BSK_TRY(BSK_IMPORT(survey, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &plan));
  const bsk_status status = run_survey(plan, &asked, stream, layout);
  bsk_plan_destroy(plan);
  return status;
}
