#include "matmul/problem.h"

#include "core/arithmetic.h"
#include "core/params.h"
#include "layout/layout.h"
#include "matmul/epilogue.h"
#include "plan/checks.h"

static bsk_status check_choices(const bsk_matmul_params *params) {
  BSK_TRY(bsk_check_choice("precision", params->precision, BSK_PRECISION_FAST_FP8));
  BSK_TRY(bsk_check_choice("split_k", params->split_k, BSK_SPLIT_K_STREAM));
  BSK_TRY(bsk_check_choice("split_factor", params->split_factor, BSK_MAX_PARTS));
  return bsk_check_choice("reserved", params->reserved, 0);
}

static bsk_status check_compression(const bsk_operand *a, const bsk_operand *b) {
  if (bsk_is_compressed(a) && bsk_is_compressed(b))
    return BSK_UNSUPPORTED("a and b are both compressed; only one input may be");
  if (bsk_is_compressed(a) && a->orientation != BSK_AS_STORED)
    return BSK_UNSUPPORTED("a is compressed and transposed; its groups must lie along k, so "
                           "compress the transpose instead");
  if (bsk_is_compressed(b) && b->orientation != BSK_TRANSPOSED)
    return BSK_UNSUPPORTED(
        "b is compressed but not transposed; its groups must lie along k, so store it as n x k");
  return BSK_OK;
}

static bsk_status check_input(const char *name, const bsk_operand *input) {
  return bsk_check_operand(name, input,
                           bsk_is_compressed(input) ? BSK_TAKES_COMPRESSED : BSK_TAKES_DYNAMIC);
}

static bsk_status check_operands(const bsk_operand *a, const bsk_operand *b,
                                 const bsk_operand *out) {
  BSK_TRY(check_input("a", a));
  BSK_TRY(check_input("b", b));
  BSK_TRY(check_compression(a, b));
  BSK_TRY(bsk_check_operand("out", out, BSK_TAKES_DYNAMIC));
  return bsk_check_no_overlap("out", out);
}

static bsk_status check_shapes(const bsk_operand *a, const bsk_operand *b, const bsk_operand *out) {
  if (bsk_cols(a) != bsk_rows(b) || bsk_rows(a) != bsk_rows(out) || bsk_cols(b) != bsk_cols(out))
    return BSK_INVALID(
        "after transposition a is %" PRId64 " x %" PRId64 ", b is %" PRId64 " x %" PRId64
        " and out is %" PRId64 " x %" PRId64 "; they must be m x k, k x n and m x n",
        bsk_rows(a), bsk_cols(a), bsk_rows(b), bsk_cols(b), bsk_rows(out), bsk_cols(out));
  BSK_TRY(bsk_check_broadcast("a", a, out->batch, out->heads));
  return bsk_check_broadcast("b", b, out->batch, out->heads);
}

static const char *type_refusal(bsk_type a, bsk_type b, bsk_type out) {
  if (bsk_is_fp8(a) && bsk_is_fp8(b))
    return bsk_is_wide_float(out) ? NULL : "fp8 gives f16, bf16 or f32";
  if (a != b) return "the inputs must have the same type, or both be fp8";
  if (a == BSK_I8)
    return bsk_is_wide_float(out) || out == BSK_I8 || out == BSK_I32
               ? NULL
               : "i8 gives i8, i32, f16, bf16 or f32";
  if (!bsk_is_wide_float(a)) return "the inputs must be f16, bf16, f32, fp8 or i8";
  return out == a || out == BSK_F32 ? NULL : "the output must have the inputs' type, or f32";
}

static bsk_status check_types(const bsk_matmul_params *params) {
  const bsk_type a = params->a.type, b = params->b.type, out = params->out.type;
  const char *refusal = type_refusal(a, b, out);
  if (refusal)
    return BSK_UNSUPPORTED("a is %s, b is %s and out is %s: %s", bsk_type_name(a), bsk_type_name(b),
                           bsk_type_name(out), refusal);
  if (params->precision == BSK_PRECISION_TF32 && a != BSK_F32)
    return BSK_INVALID("precision is TF32, which needs f32 inputs, but a is %s", bsk_type_name(a));
  if (params->precision == BSK_PRECISION_FAST_FP8 && !bsk_is_fp8(a))
    return BSK_INVALID("precision is fast fp8, but a is %s", bsk_type_name(a));
  return BSK_OK;
}

static void note_layout(bsk_matmul_problem *problem, const bsk_layout *layout) {
  if (!layout) return;
  const bsk_block_grid *grid = &layout->grid;
  problem->block = !problem->block || problem->block == grid->block ? grid->block : -1;
  if (grid->batch != 1) problem->pattern_batch = grid->batch, problem->slab_batch = 1;
  if (grid->heads != 1) problem->pattern_heads = grid->heads, problem->slab_heads = 1;
}

bsk_status bsk_check_traversal(const bsk_operand *operand) {
  return operand->layout && operand->orientation == BSK_TRANSPOSED
             ? bsk_require_columns(operand->layout)
             : BSK_OK;
}

bsk_status bsk_check_matmul_fields(const bsk_matmul_params *asked) {
  BSK_TRY(check_choices(asked));
  BSK_TRY(check_operands(&asked->a, &asked->b, &asked->out));
  BSK_TRY(check_types(asked));
  return bsk_check_epilogue(asked);
}

bsk_status bsk_matmul_problem_init(const bsk_matmul_params *params, bsk_matmul_problem *problem) {
  bsk_matmul_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_check_matmul_fields(&asked));
  BSK_TRY(check_shapes(&asked.a, &asked.b, &asked.out));

  const bool swapped =
      bsk_is_compressed(&asked.b) || (asked.b.layout && asked.a.format == BSK_FORMAT_DENSE);
  *problem = (bsk_matmul_problem){.asked = asked,
                                  .swapped = swapped,
                                  .a = swapped ? bsk_transposed(asked.b) : asked.a,
                                  .b = swapped ? asked.a : bsk_transposed(asked.b),
                                  .out = swapped ? bsk_transposed(asked.out) : asked.out,
                                  .k = bsk_cols(&asked.a),
                                  .pattern_batch = 1,
                                  .pattern_heads = 1,
                                  .slab_batch = asked.out.batch,
                                  .slab_heads = asked.out.heads};
  problem->m = bsk_rows(&problem->out);
  problem->n = bsk_cols(&problem->out);
  note_layout(problem, asked.a.layout);
  note_layout(problem, asked.b.layout);
  note_layout(problem, asked.out.layout);
  BSK_TRY(bsk_check_traversal(&problem->a));
  BSK_TRY(bsk_check_traversal(&problem->b));
  return bsk_check_traversal(&problem->out);
}

double bsk_tile_count(const bsk_matmul_problem *problem, int32_t rows, int32_t cols) {
  const double stored = problem->out.layout ? bsk_stored_share(problem->out.layout) : 1;
  return stored * (double)(problem->out.batch * problem->out.heads) *
         (double)bsk_ceil_div(problem->m, rows) * (double)bsk_ceil_div(problem->n, cols);
}
