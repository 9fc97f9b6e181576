// The public calls that transpose a topology.
#include "topology/topology.h"

#include <bsk/move.h>

#include "host_device/mirror.h"
#include "plan/plan.h"

typedef struct mirror_plan {
  bsk_plan base;
  const bsk_layout *in, *out;
} mirror_plan;

static const bsk_operation operation = {"bsk_transpose_topology", sizeof(mirror_plan)};

static bsk_status check_layouts(const bsk_layout *in, const bsk_layout *out) {
  BSK_REQUIRE(in);
  BSK_REQUIRE(out);
  BSK_TRY(bsk_require_dynamic("in", in));
  BSK_TRY(bsk_require_dynamic("out", out));
  BSK_TRY(bsk_require_columns(in));
  const bsk_block_grid from = in->grid, to = out->grid;
  BSK_TRY(bsk_require_square("in", from));
  BSK_TRY(bsk_require_square("out", to));
  if (from.rows != to.cols || from.cols != to.rows || from.block != to.block ||
      from.batch != to.batch || from.heads != to.heads)
    return BSK_INVALID("out must have in's batch, heads and block, and be %" PRId64 " x %" PRId64,
                       from.cols, from.rows);
  const int32_t column = bsk_min(in->block_rows, in->pattern_capacity);
  if (out->row_capacity < column || out->pattern_capacity < in->pattern_capacity)
    return BSK_INVALID("out has room for %d blocks in a row and %d in a pattern, but the transpose "
                       "may have %d and %d",
                       out->row_capacity, out->pattern_capacity, column, in->pattern_capacity);
  return BSK_OK;
}

static bsk_status build(mirror_plan *plan, const bsk_layout *in, const bsk_layout *out) {
  BSK_TRY(check_layouts(in, out));
  plan->in = in;
  plan->out = out;
  BSK_TRY(bsk_plan_keep(&plan->base, in));
  BSK_TRY(bsk_plan_keep(&plan->base, out));
  return bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_mirror_kernel));
}

bsk_status bsk_transpose_topology_plan(bsk_context *context, const bsk_layout *in,
                                       const bsk_layout *out, bsk_plan **plan) {
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((mirror_plan *)built, in, out), built, plan);
}

bsk_status bsk_transpose_topology(const bsk_plan *plan, const void *in, void *out,
                                  bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, &operation));
  const bsk_layout *from = ((const mirror_plan *)plan)->in, *to = ((const mirror_plan *)plan)->out;
  const bsk_operand in_memory = bsk_topology_operand(from), out_memory = bsk_topology_operand(to);
  BSK_TRY(BSK_CHECK_REGIONS({"in", &in_memory, in, BSK_IS_READ},
                            {"out", &out_memory, out, BSK_IS_WRITTEN}));
  const bsk_mirror_call call = {bsk_topology_at(from, in), bsk_topology_at(to, out),
                                from->block_rows, from->block_cols, from->patterns};
  const int64_t threads =
      bsk_max(from->blocks, bsk_max(bsk_stacked_rows(from), bsk_stacked_rows(to)) + 1);
  if (plan->context->gpu)
    return bsk_plan_launch(plan, BSK_PORTABLE_KERNEL(bsk_mirror_kernel),
                           bsk_ceil_div(threads, BSK_TILED_THREADS), &call, stream);
  for (int64_t thread = 0; thread < threads; thread++) bsk_mirror_topology(&call, thread);
  return BSK_OK;
}
