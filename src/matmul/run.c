// Running a planned matmul: checking the arguments, and launching.
#include "core/params.h"
#include "matmul/epilogue.h"
#include "matmul/plan.h"

static int64_t *rows_field(bsk_operand *operand) {
  return operand->orientation == BSK_TRANSPOSED ? &operand->cols : &operand->rows;
}
static int64_t *cols_field(bsk_operand *operand) {
  return operand->orientation == BSK_TRANSPOSED ? &operand->rows : &operand->cols;
}

// Each of m, n and k is an extent of two operands.
static bsk_status shorten(const char *name, const int64_t *wanted, bool fixed, int64_t *first,
                          int64_t *second) {
  if (!wanted || *wanted == *first) return BSK_OK;
  if (fixed)
    return BSK_INVALID("%s is %" PRId64 ", but compression or a layout fixes it at %" PRId64, name,
                       *wanted, *first);
  BSK_TRY(bsk_shorten_extent(name, wanted, first));
  *second = *first;
  return BSK_OK;
}

bsk_status bsk_apply_extents(const bsk_matmul_args *args, bsk_matmul_params *run) {
  bsk_operand *a = &run->a, *b = &run->b, *out = &run->out;
  const bool a_fixes = a->format != BSK_FORMAT_DENSE, b_fixes = b->format != BSK_FORMAT_DENSE;
  BSK_TRY(shorten("m", args->m, a_fixes || out->layout, rows_field(a), rows_field(out)));
  BSK_TRY(shorten("n", args->n, b_fixes || out->layout, cols_field(b), cols_field(out)));
  return shorten("k", args->k, a_fixes || b_fixes, cols_field(a), rows_field(b));
}

bsk_status bsk_run_product(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, &bsk_matmul_operation));
  const bsk_planned_matmul *planned = (const bsk_planned_matmul *)plan;
  const bsk_matmul_problem *problem = &planned->problem;
  bsk_matmul_params params = problem->asked;
  bsk_matmul_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  BSK_TRY(bsk_apply_extents(&given, &params));
  // An earlier release may have asked for less, so an optional workspace that is short goes unused.
  const bool has_workspace = plan->workspace_bytes &&
                             (bsk_needs_workspace(&params) || bsk_lists_on_device(problem) ||
                              (given.workspace && given.workspace_bytes >= plan->workspace_bytes));
  if (has_workspace) BSK_TRY(bsk_check_workspace(plan, given.workspace, given.workspace_bytes));
  if (!has_workspace) given.workspace = NULL;
  BSK_TRY(bsk_check_matmul_args(&params, &given, has_workspace ? plan->workspace_bytes : 0));

  const bool swapped = problem->swapped;
  bsk_matmul_run run = {.m = swapped ? bsk_cols(&params.out) : bsk_rows(&params.out),
                        .n = swapped ? bsk_rows(&params.out) : bsk_cols(&params.out),
                        .k = bsk_cols(&params.a),
                        .a = swapped ? given.b : given.a,
                        .b = swapped ? given.a : given.b,
                        .a_topology = swapped ? given.b_topology : given.a_topology,
                        .b_topology = swapped ? given.a_topology : given.b_topology,
                        .out_topology = given.out_topology,
                        .epilogue = bsk_make_epilogue(problem, &given),
                        .workspace = given.workspace};
  const bool folds = planned->folded_matrices && run.n == problem->n;
  if (folds) run.n *= planned->folded_matrices;
  return bsk_run_ladder(plan->context, folds ? &planned->folded : &planned->ladder, &run, stream);
}
