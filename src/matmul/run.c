// Running a planned matmul: checking the arguments, and launching.
#include <math.h>

#include "core/arithmetic.h"
#include "core/params.h"
#include "matmul/cpu.h"
#include "matmul/plan.h"

// The caller's operands, at this run's extents.
typedef struct operands {
  bsk_operand a, b, out;
} operands;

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

static bsk_status apply_extents(const bsk_matmul_args *args, operands *run) {
  bsk_operand *a = &run->a, *b = &run->b, *out = &run->out;
  const bool a_fixes = a->format != BSK_FORMAT_DENSE, b_fixes = b->format != BSK_FORMAT_DENSE;
  BSK_TRY(shorten("m", args->m, a_fixes || out->layout, rows_field(a), rows_field(out)));
  BSK_TRY(shorten("n", args->n, b_fixes || out->layout, cols_field(b), cols_field(out)));
  return shorten("k", args->k, a_fixes || b_fixes, cols_field(a), rows_field(b));
}

static bsk_type bias_type(const bsk_matmul_params *asked) {
  return asked->bias_type ? asked->bias_type : BSK_F32;
}

// A scale or a bias. An empty output needs none.
static bsk_operand vector_operand(bsk_spread spread, const bsk_operand *out, bsk_type type) {
  const int64_t lengths[] = {
      [BSK_PER_TENSOR] = 1, [BSK_PER_ROW] = bsk_rows(out), [BSK_PER_COL] = bsk_cols(out)};
  const bool writes = out->batch && out->heads && out->rows && out->cols;
  return bsk_array_operand(spread, writes ? lengths[spread] : 0, type);
}

static bsk_status check_memory(const bsk_matmul_params *asked, const operands *run,
                               const bsk_matmul_args *args, size_t workspace_bytes) {
  const bsk_operand a_scale = vector_operand(asked->a_scale, &run->out, BSK_F32);
  const bsk_operand b_scale = vector_operand(asked->b_scale, &run->out, BSK_F32);
  const bsk_operand bias = vector_operand(asked->bias, &run->out, bias_type(asked));
  const bsk_operand scratch = bsk_array_operand(true, workspace_bytes, BSK_U8), unused = {0};
  const bsk_region regions[] = {
      {"a", &run->a, args->a, BSK_IS_READ},
      {"b", &run->b, args->b, BSK_IS_READ},
      {"a_scale", &a_scale, args->a_scale, BSK_IS_READ},
      {"b_scale", &b_scale, args->b_scale, BSK_IS_READ},
      {"bias", &bias, args->bias, BSK_IS_READ},
      {"out", &run->out, args->out, BSK_IS_WRITTEN},
      {"second_output", asked->second_output ? &run->out : &unused, args->second_output,
       BSK_IS_WRITTEN},
      {"workspace", &scratch, args->workspace, BSK_IS_WRITTEN},
  };
  return bsk_check_regions(regions, BSK_COUNT_OF(regions));
}

static bsk_status check_scalars(const bsk_matmul_params *asked, const bsk_matmul_args *args) {
  if (!(args->relu_limit >= 0) ||
      (args->relu_limit > 0 && asked->activation != BSK_ACTIVATION_RELU))
    return BSK_INVALID("relu_limit is %g; it must be 0, or positive in a plan with ReLU",
                       args->relu_limit);
  const float alpha = args->alpha ? *args->alpha : 1;
  if (asked->out.type == BSK_I32 && (alpha != 1 || (args->beta != 0 && args->beta != 1)))
    return BSK_UNSUPPORTED("alpha is %g and beta is %g; into i32 they must be 1, and 0 or 1", alpha,
                           args->beta);
  return BSK_OK;
}

static bsk_matmul_vector vector(const bsk_matmul_problem *problem, const void *data,
                                bsk_spread spread) {
  const bool per_row = spread == BSK_PER_ROW, per_col = spread == BSK_PER_COL;
  return (bsk_matmul_vector){data, problem->swapped ? per_col : per_row,
                             problem->swapped ? per_row : per_col};
}

static bsk_epilogue make_epilogue(const bsk_matmul_problem *problem, const bsk_matmul_args *args) {
  const bsk_matmul_params *asked = &problem->asked;
  const int32_t block = bsk_layout_grid(problem->out.layout).block;
  const bool padded = block && (problem->m % block || problem->n % block);
  return (bsk_epilogue){
      .out = args->out,
      .pre_activation = args->second_output,
      .scales = {vector(problem, args->a_scale, asked->a_scale),
                 vector(problem, args->b_scale, asked->b_scale)},
      .bias = vector(problem, args->bias, asked->bias),
      .bias_type = bias_type(asked),
      .activation = asked->activation,
      .alpha = args->alpha ? *args->alpha : 1,
      .beta = args->beta,
      .relu_limit = args->relu_limit > 0 ? args->relu_limit : INFINITY,
      .plain = asked->a.type != BSK_I8 && args->beta == 0 && !padded && !asked->a_scale &&
               !asked->b_scale && !asked->bias && !asked->activation && !asked->second_output,
      .wide_store = bsk_is_aligned(&problem->out, 8),
  };
}

static bsk_product make_product(const bsk_planned_matmul *plan, const operands *run,
                                const bsk_matmul_args *args) {
  const bsk_matmul_problem *problem = &plan->problem;
  bsk_product product = plan->product;
  product.a.rows = product.out.rows = problem->swapped ? bsk_cols(&run->out) : bsk_rows(&run->out);
  product.b.rows = product.out.cols = problem->swapped ? bsk_rows(&run->out) : bsk_cols(&run->out);
  product.a.cols = product.b.cols = bsk_cols(&run->a);
  product.a_data = problem->swapped ? args->b : args->a;
  product.b_data = problem->swapped ? args->a : args->b;
  product.epilogue = make_epilogue(problem, args);
  product.col_tiles = bsk_col_tiles(problem, plan->tile_cols, product.out.cols);
  product.raster_group = bsk_min(product.raster_group, product.col_tiles);
  product.slabs = product.col_tiles * problem->slab_batch * problem->slab_heads;
  product.split.phase = BSK_SPLIT_OFF;
  return product;
}

static bsk_status launch(const bsk_planned_matmul *plan, const bsk_product *product,
                         bsk_stream stream) {
  switch (plan->row->variant.path) {
  case BSK_PATH_CPU: bsk_matmul_on_cpu(product); return BSK_OK;
  case BSK_PATH_SM90: return bsk_launch_sm90_matmul(plan, product, stream);
  default:
    return bsk_plan_launch(&plan->base, plan->row->kernel,
                           bsk_saturating_mul(product->item_count, product->slabs), product,
                           stream);
  }
}

static bsk_status launch_split(const bsk_planned_matmul *plan, bsk_product *product,
                               void *workspace, bsk_stream stream) {
  product->split.arrivals = workspace;
  product->split.partials = (char *)workspace + plan->arrival_bytes;
  if (plan->problem.asked.split_k == BSK_SPLIT_K_TWO_KERNELS) {
    product->split.phase = BSK_SPLIT_STORE;
    BSK_TRY(launch(plan, product, stream));
    product->split.phase = BSK_SPLIT_ADD;
  } else {
    BSK_TRY(bsk_gpu_fill(plan->base.context->gpu, workspace, 0, plan->arrival_bytes, stream));
    product->split.phase = BSK_SPLIT_LAST_ADDS;
  }
  return launch(plan, product, stream);
}

bsk_status bsk_matmul(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, &bsk_matmul_operation));
  const bsk_planned_matmul *planned = (const bsk_planned_matmul *)plan;
  const bsk_matmul_params *asked = &planned->problem.asked;
  bsk_matmul_args given;
  operands run = {asked->a, asked->b, asked->out};
  BSK_TRY(BSK_IMPORT(args, &given));
  BSK_TRY(apply_extents(&given, &run));
  BSK_TRY(check_scalars(asked, &given));
  const bool splits =
      plan->workspace_bytes && (asked->split_k != BSK_SPLIT_K_AUTO || given.workspace);
  if (splits) BSK_TRY(bsk_check_workspace(plan, given.workspace, given.workspace_bytes));
  BSK_TRY(check_memory(asked, &run, &given, splits ? plan->workspace_bytes : 0));

  bsk_product product = make_product(planned, &run, &given);
  if (product.item_count == 0 || product.slabs == 0 || product.out.rows == 0) return BSK_OK;
  return splits ? launch_split(planned, &product, given.workspace, stream)
                : launch(planned, &product, stream);
}
