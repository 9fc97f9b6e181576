// Clearing the padding of edge blocks.
#include <string.h>

#include "host_device/move.h"
#include "layout/layout.h"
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

static void clear_on_cpu(const bsk_padding_call *call, int64_t index) {
  const bsk_edge_block edge = call->edges[index % call->edge_count];
  const int side = call->values.view.block, line_bytes = side * call->element_bytes;
  char *line = bsk_edge_start(call, index);
  for (int row = 0; row < side; row++, line += line_bytes) {
    const int kept = row < edge.rows ? edge.cols * call->element_bytes : 0;
    memset(line + kept, 0, line_bytes - kept);
  }
}

bsk_status bsk_clear_padding(const bsk_plan *plan, void *values, bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, &operation));
  const padding_plan *planned = (const padding_plan *)plan;
  bsk_argument bound = planned->values;
  BSK_TRY(bsk_bind(&bound, values));
  const bsk_slabs slabs = bsk_slabs_of(&bound.operand);
  const bsk_padding_call call = {bound.array, planned->edges, planned->edge_count, slabs.heads,
                                 bsk_type_size(bound.operand.type)};
  const int64_t ctas = slabs.count * call.edge_count;
  if (plan->context->gpu)
    return bsk_plan_launch(plan, BSK_PORTABLE_KERNEL(bsk_padding_kernel), ctas, &call, stream);
  for (int64_t i = 0; i < ctas; i++) clear_on_cpu(&call, i);
  return BSK_OK;
}
