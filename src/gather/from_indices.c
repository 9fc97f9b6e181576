// The layout that indices reach. The device sets a bit for each block, and the host reads them.
#include "core/params.h"
#include "gather/cpu.h"
#include "gather/indexing.h"
#include "layout/layout.h"
#include "plan/dispatch.h"
#include "pointwise/tiling.h"

// The plan only holds the tables until the call returns.
static const bsk_operation operation = {"bsk_layout_from_indices", sizeof(bsk_plan)};

static bsk_status reach_on_gpu(const bsk_plan *plan, bsk_reach_call call, size_t bytes,
                               bsk_stream stream) {
  uint32_t *on_host = call.bits;
  void *on_device;
  BSK_TRY(bsk_alloc(plan->context, bytes, &on_device));
  call.bits = on_device;
  bsk_status status = bsk_gpu_fill(plan->context->gpu, on_device, 0, bytes, stream);
  if (status == BSK_OK)
    status = bsk_plan_launch(plan, BSK_PORTABLE_KERNEL(bsk_reach_kernel), call.tiling.squares,
                             &call, stream);
  if (status == BSK_OK) status = bsk_copy(plan->context, on_host, on_device, bytes, stream);
  bsk_free(plan->context, on_device);
  return status;
}

static bsk_status collect(const bsk_plan *plan, const bsk_reach_call *call, int64_t words,
                          bsk_block_grid grid, bsk_stream stream, bsk_layout **layout) {
  if (!plan->context->gpu)
    bsk_visit_elements(&call->tiling, bsk_reach_on_cpu, call);
  else if (words > 0)
    BSK_TRY(reach_on_gpu(plan, *call, words * sizeof *call->bits, stream));
  bsk_layout_builder builder;
  BSK_TRY(bsk_builder_start(&builder, grid));
  for (int64_t i = 0; i < words; i++)
    for (uint32_t word = call->bits[i]; word; word &= word - 1) {
      const int64_t bit = 32 * i + __builtin_ctz(word);
      bsk_builder_add(&builder, bit / call->block_cols, bit % call->block_cols);
    }
  return bsk_builder_finish(&builder, layout);
}

static bsk_status reach(bsk_plan *plan, bsk_block_grid grid, const bsk_indices *indices,
                        bsk_stream stream, bsk_layout **layout) {
  bsk_argument index;
  BSK_TRY(bsk_grid_check(grid));
  BSK_TRY(bsk_require_square("grid", grid));
  BSK_TRY(bsk_check_choice("axis", indices->axis, BSK_AXIS_BATCH));
  BSK_TRY(bsk_check_choice("reserved", indices->reserved, 0));
  BSK_TRY(bsk_plan_input(plan, "index", indices->index, &index));
  BSK_TRY(bsk_check_index_type(&index));
  const bsk_argument target = {
      .name = "the grid",
      .operand = {.batch = grid.batch, .heads = grid.heads, .rows = grid.rows, .cols = grid.cols}};
  if (!bsk_covers_off_axis(bsk_extents(&target), bsk_extents(&index), indices->axis))
    return bsk_refuse_extents(&target, &index, bsk_off_axis_rule);
  index.name = "values";
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&index, indices->values, BSK_IS_READ)));

  bsk_reach_call call = {.index = index.array,
                         .extent = bsk_extent_along(bsk_extents(&target), indices->axis),
                         .batch = grid.batch,
                         .heads = grid.heads,
                         .block_rows = bsk_ceil_div(grid.rows, grid.block),
                         .block_cols = bsk_ceil_div(grid.cols, grid.block),
                         .block = grid.block,
                         .axis = indices->axis};
  BSK_TRY(bsk_plan_tiling(plan, &index, BSK_INDEX_SIDE, &call.tiling));
  const int64_t words =
      bsk_ceil_div(grid.batch * grid.heads * call.block_rows * call.block_cols, 32);
  call.bits = BSK_NEW(uint32_t, words);
  if (!call.bits) return BSK_ERROR_OUT_OF_MEMORY;
  const bsk_status status = collect(plan, &call, words, grid, stream, layout);
  free(call.bits);
  return status;
}

bsk_status bsk_layout_from_indices(bsk_context *context, bsk_block_grid grid,
                                   const bsk_indices *indices, bsk_stream stream,
                                   bsk_layout **layout) {
  bsk_indices asked;
  bsk_plan *plan;
  BSK_REQUIRE(layout);
  BSK_TRY(BSK_IMPORT(indices, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &plan));
  const bsk_status status = reach(plan, grid, &asked, stream, layout);
  bsk_plan_destroy(plan);
  return status;
}
