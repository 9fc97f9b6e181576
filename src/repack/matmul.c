// A product whose operands would keep it from the fast kernels runs on
// copies of them in the workspace:
//
//     | the product's own workspace | A | B | out |
//
// The transposed copy of a dynamic operand has its own topology behind it.
// Its plan also holds one for the operands as they lie, for runs that lack that much.
#include "repack/matmul.h"

#include <bsk/move.h>
#include <bsk/topology.h>

#include "core/params.h"
#include "matmul/epilogue.h"
#include "matmul/plan.h"
#include "repack/choice.h"

enum { COPY_ALIGNMENT = 256 };

typedef struct copy {
  bsk_plan *load, *store; // to the workspace and back; NULL where there is no need
  bsk_plan *turn;         // transposes its topology; or NULL
  size_t offset, topology_offset;
} copy;

typedef struct repacking_plan {
  bsk_plan base;
  bsk_matmul_params params;
  bsk_plan *direct, *repacked;
  copy copies[BSK_ROLES];
} repacking_plan;

static const bsk_operation operation = {"bsk_matmul", sizeof(repacking_plan)};

// ---- Planning ----

static bsk_status plan_move(bsk_plan *plan, bsk_operand in, bsk_operand out, bsk_plan **move) {
  BSK_TRY(bsk_move_plan(plan->context, BSK_MOVE(.in = in, .out = out), move));
  return bsk_plan_adopt(plan, *move);
}

static bsk_status plan_product(bsk_plan *plan, const bsk_matmul_params *params,
                               bsk_plan **product) {
  BSK_TRY(bsk_plan_product(plan->context, params, product));
  return bsk_plan_adopt(plan, *product);
}

static bsk_status plan_copy(repacking_plan *plan, bsk_repacking *repacking, bsk_role role) {
  static const char *const names[] = {"a", "b", "out"};
  bsk_plan *base = &plan->base;
  copy *it = &plan->copies[role];
  const bsk_operand theirs = bsk_without_repeats(*bsk_operand_in(&repacking->direct, role));
  const bsk_operand ours = *bsk_operand_in(&repacking->repacked, role);
  bsk_log(&base->context->logger, BSK_LOG_INFO, "matmul repacks %s in the workspace: %s",
          names[role], repacking->reasons[role]);
  it->offset = bsk_round_up(base->workspace_bytes, COPY_ALIGNMENT);
  base->workspace_bytes = it->offset + bsk_operand_bytes(ours);
  if (bsk_is_dynamic(repacking->mirrors[role])) {
    it->topology_offset = bsk_round_up(base->workspace_bytes, COPY_ALIGNMENT);
    base->workspace_bytes = it->topology_offset + bsk_topology_bytes(ours.layout);
    BSK_TRY(bsk_transpose_topology_plan(base->context, theirs.layout, ours.layout, &it->turn));
    BSK_TRY(bsk_plan_adopt(base, it->turn));
  }
  BSK_TRY(plan_move(base, theirs, ours, &it->load));
  return role == BSK_ROLE_OUT ? plan_move(base, ours, theirs, &it->store) : BSK_OK;
}

static bsk_status build(repacking_plan *plan, bsk_repacking *repacking) {
  bsk_plan *base = &plan->base;
  plan->params = repacking->direct;
  BSK_TRY(plan_product(base, &repacking->repacked, &plan->repacked));
  base->variant = plan->repacked->variant;
  base->workspace_bytes = plan->repacked->workspace_bytes;
  for (bsk_role role = 0; role < BSK_ROLES; role++)
    if (repacking->reasons[role]) BSK_TRY(plan_copy(plan, repacking, role));
  bsk_log(&base->context->logger, BSK_LOG_INFO,
          "matmul also plans for runs with less than %zu bytes of workspace",
          base->workspace_bytes);
  return plan_product(base, &repacking->direct, &plan->direct);
}

static bsk_status make_plan(bsk_context *context, bsk_repacking *repacking, bsk_plan **plan) {
  if (!bsk_repacks(repacking)) return bsk_plan_product(context, &repacking->direct, plan);
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &operation, &built));
  return bsk_plan_publish(build((repacking_plan *)built, repacking), built, plan);
}

bsk_status bsk_plan_with_repacking(bsk_context *context, const bsk_matmul_params *params,
                                   bsk_plan **plan) {
  bsk_repacking repacking;
  BSK_TRY(bsk_choose_repacking(context, params, &repacking));
  const bsk_status status = make_plan(context, &repacking, plan);
  bsk_repacking_destroy(&repacking);
  return status;
}

bsk_status bsk_check_with_repacking(const bsk_context *context, const bsk_matmul_params *params,
                                    const char **variant) {
  bsk_repacking repacking;
  BSK_TRY(bsk_choose_repacking(context, params, &repacking));
  const bsk_status status = bsk_check_product(context, &repacking.repacked, variant);
  bsk_repacking_destroy(&repacking);
  return status;
}

// ---- Running ----

static bsk_status move(const bsk_plan *plan, const bsk_operand *extents, bsk_move_args args,
                       bsk_stream stream) {
  const int64_t rows = bsk_rows(extents), cols = bsk_cols(extents);
  args.rows = &rows, args.cols = &cols;
  return bsk_move(plan, &args, stream);
}

// Points `input` and `topology` at the copy, if there is one.
static bsk_status load(const copy *it, const bsk_operand *extents, char *workspace,
                       const void **input, const void **topology, bsk_stream stream) {
  if (!it->load) return BSK_OK;
  bsk_move_args args =
      *BSK_MOVE_ARGS(.in = *input, .out = workspace + it->offset, .in_topology = *topology);
  if (it->turn) {
    BSK_TRY(bsk_transpose_topology(it->turn, *topology, workspace + it->topology_offset, stream));
    *topology = workspace + it->topology_offset;
  }
  *input = args.out;
  args.out_topology = *topology;
  return move(it->load, extents, args, stream);
}

static bsk_status run_repacked(const repacking_plan *plan, const bsk_matmul_args *given,
                               bsk_stream stream) {
  bsk_matmul_params run = plan->params;
  BSK_TRY(bsk_apply_extents(given, &run));
  BSK_TRY(bsk_check_matmul_args(&run, given, plan->base.workspace_bytes));

  char *workspace = given->workspace;
  bsk_matmul_args args = *given;
  args.size = sizeof args;
  BSK_TRY(load(&plan->copies[BSK_ROLE_A], &run.a, workspace, &args.a, &args.a_topology, stream));
  BSK_TRY(load(&plan->copies[BSK_ROLE_B], &run.b, workspace, &args.b, &args.b_topology, stream));
  const copy *out = &plan->copies[BSK_ROLE_OUT];
  if (!out->store) return bsk_run_product(plan->repacked, &args, stream);

  args.out = workspace + out->offset;
  bsk_move_args moved =
      *BSK_MOVE_ARGS(.in = given->out, .out = args.out, .in_topology = args.out_topology,
                     .out_topology = args.out_topology);
  if (args.beta != 0) BSK_TRY(move(out->load, &run.out, moved, stream));
  BSK_TRY(bsk_run_product(plan->repacked, &args, stream));
  moved.in = args.out, moved.out = given->out;
  return move(out->store, &run.out, moved, stream);
}

bsk_status bsk_run_with_repacking(const bsk_plan *plan, const bsk_matmul_args *args,
                                  bsk_stream stream) {
  if (!plan || plan->operation != &operation) return bsk_run_product(plan, args, stream);
  const repacking_plan *planned = (const repacking_plan *)plan;
  bsk_matmul_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  if (given.workspace && given.workspace_bytes >= plan->workspace_bytes) {
    BSK_TRY(bsk_check_workspace(plan, given.workspace, given.workspace_bytes));
    return run_repacked(planned, &given, stream);
  }
  if (planned->copies[BSK_ROLE_A].load || planned->copies[BSK_ROLE_B].load)
    bsk_log(
        &plan->context->logger, BSK_LOG_WARNING,
        "matmul falls to the slow %s kernel: repacking its inputs takes a workspace of %zu bytes",
        planned->direct->variant, plan->workspace_bytes);
  return bsk_run_product(planned->direct, args, stream);
}
