// What all plans share. An operation's plan is a struct that starts with a bsk_plan.
#pragma once

#include <bsk/plan.h>

#include "core/memory.h"
#include "device/gpu.h"
#include "plan/checks.h"
#include "plan/regions.h"

// Each operation has one of these, and a plan is recognised by its address.
typedef struct bsk_operation {
  const char *name; // of the public call that runs it; messages and profilers show it
  size_t plan_bytes;
} bsk_operation;

struct bsk_plan {
  const bsk_operation *operation;
  bsk_context *context;
  const char *variant;
  size_t workspace_bytes;
  bsk_list layouts, tables, inner_plans; // released with the plan
};

// A zeroed plan. Build it up, then pass the outcome to bsk_plan_publish.
bsk_status bsk_plan_new(bsk_context *context, const bsk_operation *operation, bsk_plan **plan);

// Hands a finished plan to the caller, or destroys one that failed. Returns `status`.
bsk_status bsk_plan_publish(bsk_status status, bsk_plan *built, bsk_plan **plan);

// Keeps a layout alive as long as the plan. NULL is ignored.
bsk_status bsk_plan_keep(bsk_plan *plan, const bsk_layout *layout);

// Has the plan destroy another, which its runs call. On failure that is destroyed at once.
bsk_status bsk_plan_adopt(bsk_plan *plan, bsk_plan *inner);

// Copies a table to the device. `table` is the address of a pointer of any type.
bsk_status bsk_plan_upload(bsk_plan *plan, const void *host, size_t bytes, void *table);

// The same for a list, whose own failure it reports.
bsk_status bsk_plan_upload_list(bsk_plan *plan, const bsk_list *list, void *table);

// A checked operand's whole view. Uploads its layout, by columns if it is transposed. The arrays
// of a dynamic layout are left for each run to add: see topology/topology.h.
bsk_status bsk_plan_view(bsk_plan *plan, const bsk_operand *operand, bsk_view *view);

// Loads a kernel that runs will launch. It does nothing on the CPU.
bsk_status bsk_plan_prepare(const bsk_plan *plan, const bsk_kernel *kernel);

bsk_status bsk_plan_launch(const bsk_plan *plan, const bsk_kernel *kernel, int64_t ctas,
                           const void *call, bsk_stream stream);

// The same for a kernel that awaits the earlier ones itself, as in common/overlap.cuh.
bsk_status bsk_plan_launch_early(const bsk_plan *plan, const bsk_kernel *kernel, int64_t ctas,
                                 const void *call, bsk_stream stream);

// Before a run: refuses NULL, and a plan of another operation.
bsk_status bsk_check_plan(const bsk_plan *plan, const bsk_operation *operation);

bsk_status bsk_check_workspace(const bsk_plan *plan, const void *workspace, size_t bytes);

// The same for a run that makes do with `needed` bytes.
bsk_status bsk_check_workspace_of(size_t needed, const void *workspace, size_t bytes);
