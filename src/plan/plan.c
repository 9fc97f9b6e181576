#include "plan/plan.h"

#include <string.h>

#include "layout/index.h"

bsk_status bsk_plan_new(bsk_context *context, const bsk_operation *operation, bsk_plan **plan) {
  BSK_REQUIRE(context);
  if (context->facts.compiles_ptx)
    bsk_log(&context->logger, BSK_LOG_WARNING,
            "%s may wait while the driver compiles PTX: build bsk with -Darchitectures=%d",
            operation->name, context->facts.compute_capability);
  *plan = bsk_host_array(1, operation->plan_bytes);
  if (!*plan) return BSK_ERROR_OUT_OF_MEMORY;
  **plan = (bsk_plan){.operation = operation,
                      .context = bsk_context_retain(context),
                      .variant = context->gpu ? "generic" : "cpu",
                      .layouts = BSK_LIST(bsk_layout *),
                      .tables = BSK_LIST(void *),
                      .inner_plans = BSK_LIST(bsk_plan *)};
  return BSK_OK;
}

bsk_status bsk_plan_publish(bsk_status status, bsk_plan *built, bsk_plan **plan) {
  if (status == BSK_OK)
    *plan = built;
  else
    bsk_plan_destroy(built);
  return status;
}

// NOLINTNEXTLINE(misc-no-recursion): inner plans have none of their own
void bsk_plan_destroy(bsk_plan *plan) {
  if (!plan) return;
  void **tables = plan->tables.items;
  bsk_layout **layouts = plan->layouts.items;
  for (int64_t i = 0; i < plan->tables.count; i++) bsk_free(plan->context, tables[i]);
  for (int64_t i = 0; i < plan->layouts.count; i++) bsk_layout_destroy(layouts[i]);
  bsk_plan **inner_plans = plan->inner_plans.items;
  for (int64_t i = 0; i < plan->inner_plans.count; i++) bsk_plan_destroy(inner_plans[i]);
  free(inner_plans);
  free(tables);
  free(layouts);
  bsk_context_destroy(plan->context);
  free(plan);
}

size_t bsk_plan_workspace_bytes(const bsk_plan *plan) { return plan ? plan->workspace_bytes : 0; }
const char *bsk_plan_variant(const bsk_plan *plan) { return plan ? plan->variant : ""; }

bsk_status bsk_plan_keep(bsk_plan *plan, const bsk_layout *layout) {
  if (!layout) return BSK_OK;
  bsk_list_append(&plan->layouts, &layout, 1);
  if (plan->layouts.status == BSK_OK) bsk_layout_retain(layout);
  return plan->layouts.status;
}

bsk_status bsk_plan_adopt(bsk_plan *plan, bsk_plan *inner) {
  bsk_list_append(&plan->inner_plans, &inner, 1);
  if (plan->inner_plans.status != BSK_OK) bsk_plan_destroy(inner);
  return plan->inner_plans.status;
}

bsk_status bsk_plan_upload(bsk_plan *plan, const void *host, size_t bytes, void *table) {
  bsk_context *context = plan->context;
  void *memory;
  BSK_TRY(bsk_alloc(context, bytes, &memory));
  bsk_list_append(&plan->tables, &memory, 1);
  if (plan->tables.status != BSK_OK) {
    bsk_free(context, memory);
    return plan->tables.status;
  }
  memcpy(table, &memory, sizeof memory);
  return bsk_copy(context, memory, host, bytes,
                  context->gpu ? bsk_gpu_private_stream(context->gpu) : NULL);
}

bsk_status bsk_plan_upload_list(bsk_plan *plan, const bsk_list *list, void *table) {
  BSK_TRY(list->status);
  return bsk_plan_upload(plan, list->items, list->count * list->item_bytes, table);
}

static bsk_status upload_index(bsk_plan *plan, const bsk_block_index *index, bsk_view *view) {
  const bsk_layout *layout = index->layout;
  const size_t entry_bytes = layout->blocks * sizeof(int32_t);
  BSK_TRY(bsk_plan_upload(plan, layout->starts, (bsk_stacked_rows(layout) + 1) * sizeof(int32_t),
                          &view->starts));
  BSK_TRY(bsk_plan_upload(plan, layout->columns, entry_bytes, &view->columns));
  return bsk_plan_upload(plan, index->blocks, index->blocks ? entry_bytes : 0, &view->blocks);
}

bsk_status bsk_plan_view(bsk_plan *plan, const bsk_operand *operand, bsk_view *view) {
  *view = bsk_operand_view(operand);
  if (!operand->layout) return BSK_OK;
  BSK_TRY(bsk_plan_keep(plan, operand->layout));
  if (operand->layout->is_dynamic)
    return operand->orientation == BSK_TRANSPOSED ? bsk_require_columns(operand->layout) : BSK_OK;
  bsk_block_index index;
  BSK_TRY(bsk_block_index_create(operand->layout, operand->orientation, &index));
  const bsk_status status = upload_index(plan, &index, view);
  bsk_block_index_destroy(&index);
  return status;
}

bsk_status bsk_check_plan(const bsk_plan *plan, const bsk_operation *operation) {
  BSK_REQUIRE(plan);
  if (plan->operation == operation) return BSK_OK;
  return BSK_INVALID("the plan is for %s, not for %s", plan->operation->name, operation->name);
}

bsk_status bsk_check_workspace(const bsk_plan *plan, const void *workspace, size_t bytes) {
  return bsk_check_workspace_of(plan->workspace_bytes, workspace, bytes);
}

bsk_status bsk_check_workspace_of(size_t needed, const void *workspace, size_t bytes) {
  if (needed == 0) return BSK_OK;
  if (bytes < needed)
    return BSK_INVALID("workspace_bytes is %zu, but the plan needs %zu", bytes, needed);
  BSK_REQUIRE(workspace);
  if ((uintptr_t)workspace % 16)
    return BSK_INVALID("workspace is %p; it must be aligned to 16 bytes", workspace);
  return BSK_OK;
}

bsk_status bsk_plan_prepare(const bsk_plan *plan, const bsk_kernel *kernel) {
  return plan->context->gpu ? bsk_gpu_prepare(plan->context->gpu, kernel) : BSK_OK;
}

bsk_status bsk_plan_launch(const bsk_plan *plan, const bsk_kernel *kernel, int64_t ctas,
                           const void *call, bsk_stream stream) {
  return bsk_gpu_launch(plan->context->gpu, &(bsk_launch){.name = plan->operation->name,
                                                          .kernel = kernel,
                                                          .ctas = ctas,
                                                          .arguments = call,
                                                          .stream = stream});
}

bsk_status bsk_plan_launch_early(const bsk_plan *plan, const bsk_kernel *kernel, int64_t ctas,
                                 const void *call, bsk_stream stream) {
  return bsk_gpu_launch(plan->context->gpu,
                        &(bsk_launch){.name = plan->operation->name,
                                      .kernel = kernel,
                                      .ctas = ctas,
                                      .arguments = call,
                                      .stream = stream,
                                      .overlaps = bsk_can_overlap(&plan->context->facts)});
}
