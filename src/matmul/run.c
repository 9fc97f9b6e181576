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
  if (*wanted < 0 || *wanted > *first)
    return BSK_INVALID("%s is %" PRId64 "; it must lie between 0 and the planned %" PRId64, name,
                       *wanted, *first);
  *first = *second = *wanted;
  return BSK_OK;
}

bsk_status bsk_apply_extents(const bsk_matmul_args *args, bsk_matmul_params *run) {
  bsk_operand *a = &run->a, *b = &run->b, *out = &run->out;
  const bool a_fixes = a->format != BSK_FORMAT_DENSE, b_fixes = b->format != BSK_FORMAT_DENSE;
  BSK_TRY(shorten("m", args->m, a_fixes || out->layout, rows_field(a), rows_field(out)));
  BSK_TRY(shorten("n", args->n, b_fixes || out->layout, cols_field(b), cols_field(out)));
  return shorten("k", args->k, a_fixes || b_fixes, cols_field(a), rows_field(b));
}

static bsk_product make_product(const bsk_matmul_rung *rung, const bsk_matmul_params *run,
                                const bsk_matmul_args *args) {
  const bool swapped = rung->problem.swapped;
  bsk_product product = rung->product;
  product.a.rows = product.out.rows = swapped ? bsk_cols(&run->out) : bsk_rows(&run->out);
  product.b.rows = product.out.cols = swapped ? bsk_rows(&run->out) : bsk_cols(&run->out);
  product.a.cols = product.b.cols = bsk_cols(&run->a);
  product.a_data = swapped ? args->b : args->a;
  product.b_data = swapped ? args->a : args->b;
  product.epilogue = bsk_make_epilogue(&rung->problem, args);
  return product;
}

bsk_status bsk_run_product(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, &bsk_matmul_operation));
  const bsk_planned_matmul *planned = (const bsk_planned_matmul *)plan;
  bsk_matmul_params run = planned->problem.asked;
  bsk_matmul_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  BSK_TRY(bsk_apply_extents(&given, &run));
  const bool splits = plan->workspace_bytes && (run.split_k != BSK_SPLIT_K_AUTO || given.workspace);
  if (splits) BSK_TRY(bsk_check_workspace(plan, given.workspace, given.workspace_bytes));
  BSK_TRY(bsk_check_matmul_args(&run, &given, splits ? plan->workspace_bytes : 0));
  return bsk_run_rung(&planned->rung, make_product(&planned->rung, &run, &given),
                      splits ? given.workspace : NULL, stream);
}
