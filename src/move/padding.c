// Clearing the padding of edge blocks.
#include "host_device/move.h"
#include "layout/layout.h"
#include "move/cpu.h"
#include "plan/argument.h"

typedef struct padding_plan {
  bsk_plan base;
  bsk_argument values;
  const bsk_edge_block *edges;
  int64_t edge_count;
} padding_plan;

static const bsk_operation operation = {"bsk_clear_padding", sizeof(padding_plan)};

static void list_edges(const bsk_layout *layout, bsk_list *edges) {
  const int64_t side = layout->grid.block;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++)
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++) {
      const bsk_edge_block edge = {
          i, bsk_min(layout->grid.rows - row % layout->block_rows * side, side),
          bsk_min(layout->grid.cols - layout->columns[i] * side, side)};
      if (edge.rows < side || edge.cols < side) bsk_list_append(edges, &edge, 1);
    }
}

static bsk_status build(padding_plan *plan, bsk_operand operand) {
  BSK_TRY(bsk_plan_output(&plan->base, "values", operand, &plan->values));
  BSK_TRY(bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_padding_kernel)));
  bsk_list edges = BSK_LIST(bsk_edge_block);
  if (operand.layout) list_edges(operand.layout, &edges);
  plan->edge_count = edges.count;
  const bsk_status status = bsk_plan_upload_list(&plan->base, &edges, &plan->edges);
  free(edges.items);
  return status;
}

bsk_status bsk_clear_padding_plan(bsk_context *context, bsk_operand operand, bsk_plan **plan) {
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((padding_plan *)built, operand), built, plan);
}

bsk_status bsk_clear_padding(const bsk_plan *plan, void *values, bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, &operation));
  const padding_plan *planned = (const padding_plan *)plan;
  bsk_argument bound = planned->values;
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&bound, values, BSK_IS_WRITTEN)));
  const bsk_slabs slabs = bsk_slabs_of(&bound.operand);
  const bsk_padding_call call = {bound.array, planned->edges, planned->edge_count, slabs.heads,
                                 bsk_type_size(bound.operand.type)};
  const int64_t ctas = slabs.count * call.edge_count;
  if (plan->context->gpu)
    return bsk_plan_launch(plan, BSK_PORTABLE_KERNEL(bsk_padding_kernel), ctas, &call, stream);
  for (int64_t i = 0; i < ctas; i++) bsk_clear_edge_on_cpu(&call, i);
  return BSK_OK;
}
