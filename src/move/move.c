// The public calls of a move.
#include "core/params.h"
#include "move/mapping.h"
#include "move/transfer.h"
#include "plan/dispatch.h"

typedef struct move_plan {
  bsk_plan base;
  bsk_argument in, out;
  bsk_transfer transfer;
} move_plan;

static const bsk_operation operation = {"bsk_move", sizeof(move_plan)};

static bool sums(bsk_mapping mapping) {
  return mapping == BSK_MAP_SUM_REPEATS || mapping == BSK_MAP_SUM_INTERLEAVED;
}

static bsk_status check_types(const bsk_move_params *params) {
  const bsk_type in = params->in.type, out = params->out.type;
  if ((in < BSK_I8 && out < BSK_I8) || (in == out && !sums(params->mapping))) return BSK_OK;
  return BSK_UNSUPPORTED("in is %s and out is %s; only floats are converted or summed",
                         bsk_type_name(in), bsk_type_name(out));
}

static bsk_status build(move_plan *plan, const bsk_move_params *params) {
  bsk_place_map map;
  BSK_TRY(bsk_check_choice("reserved", params->reserved, 0));
  BSK_TRY(bsk_plan_dynamic_input(&plan->base, "in", params->in, &plan->in));
  BSK_TRY(bsk_plan_dynamic_output(&plan->base, "out", params->out, &plan->out));
  BSK_TRY(
      bsk_relate_extents(params->mapping, bsk_extents(&plan->in), bsk_extents(&plan->out), &map));
  BSK_TRY(check_types(params));
  BSK_TRY(bsk_plan_lookup(&plan->base, &plan->in));
  return bsk_plan_transfer(&plan->base, &plan->in, &plan->out, map, &plan->transfer);
}

bsk_status bsk_move_plan(bsk_context *context, const bsk_move_params *params, bsk_plan **plan) {
  bsk_move_params asked;
  bsk_plan *built;
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((move_plan *)built, &asked), built, plan);
}

bsk_status bsk_move(const bsk_plan *plan, const bsk_move_args *args, bsk_stream stream) {
  bsk_move_args run;
  BSK_TRY(bsk_check_plan(plan, &operation));
  BSK_TRY(BSK_IMPORT(args, &run));
  const move_plan *planned = (const move_plan *)plan;
  const bsk_place_map *map = &planned->transfer.map;
  if (sums(map->mapping) && run.fill != 0)
    return BSK_INVALID("fill is %g; in a sum it must be 0", run.fill);
  if ((run.rows && map->factors.row != 1) || (run.cols && map->factors.col != 1))
    return BSK_INVALID("the run gives rows or cols that the mapping changes; they must be NULL");

  bsk_argument in = planned->in, out = planned->out;
  BSK_TRY(bsk_shorten(&in, run.rows, run.cols));
  BSK_TRY(bsk_shorten(&out, run.rows, run.cols));
  BSK_TRY(BSK_CHECK_REGIONS(bsk_bind(&in, run.in, BSK_IS_READ),
                            bsk_bind(&out, run.out, BSK_IS_WRITTEN),
                            bsk_bind_topology(&in, "in_topology", run.in_topology),
                            bsk_bind_topology(&out, "out_topology", run.out_topology)));
  return bsk_run_transfer(plan, &planned->transfer, &in, &out, run.fill, stream);
}
