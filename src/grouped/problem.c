#include "grouped/problem.h"

#include "core/params.h"
#include "matmul/problem.h"
#include "plan/checks.h"

// The kernels count rows, columns and tiles in 32 bits.
enum { MAX_EXTENT = INT32_MAX - 1024 };

bool bsk_is_grouped(const bsk_matmul_params *asked) {
  return asked->ragged || asked->gathered || asked->activation > BSK_ACTIVATION_SILU_GRADIENT ||
         bsk_has_block_scales(asked);
}

static bsk_status check_choices(const bsk_matmul_params *asked) {
  BSK_TRY(bsk_check_choice("ragged", asked->ragged, BSK_RAGGED_K));
  BSK_TRY(bsk_check_choice("gathered", asked->gathered, BSK_GATHERED_B));
  if (asked->tuning) return BSK_UNSUPPORTED("tuning is given, but a grouped product takes none");
  if (asked->a.type == BSK_I8) return BSK_UNSUPPORTED("a is i8, which a grouped product cannot be");
  if (asked->gathered == BSK_GATHERED_B && asked->ragged != BSK_RAGGED_K)
    return BSK_UNSUPPORTED("b is gathered, which needs a ragged k");
  return BSK_OK;
}

static bsk_gate gate_of(bsk_activation activation) {
  return activation >= BSK_ACTIVATION_SWIGLU_GRADIENT ? BSK_GATE_GRADIENT
         : activation >= BSK_ACTIVATION_SWIGLU        ? BSK_GATE_FORWARD
                                                      : BSK_NO_GATE;
}

// With a ragged k both inputs hold tokens, and the kernels gather B.
static bool has_tokens_in_a(const bsk_matmul_params *asked) {
  if (asked->ragged == BSK_RAGGED_K) return asked->gathered == BSK_GATHERED_A;
  if (asked->ragged || asked->gathered || gate_of(asked->activation)) return true;
  return bsk_has_block_scales(asked) ? asked->a_scale != BSK_PER_128X128
                                     : asked->a.format == BSK_FORMAT_DENSE;
}

static bsk_status require_orientation(const char *name, const bsk_operand *operand,
                                      bsk_orientation wanted, const char *because) {
  if (operand->orientation == wanted) return BSK_OK;
  return BSK_UNSUPPORTED("%s must be %s, so that %s", name,
                         wanted == BSK_TRANSPOSED ? "transposed" : "as stored", because);
}

static bsk_status check_orientations(const bsk_grouped_problem *problem) {
  const bsk_matmul_params *asked = &problem->asked;
  static const char tokens[] = "its rows in memory are tokens";
  if (bsk_has_ragged_k(problem)) {
    BSK_TRY(require_orientation("a", &asked->a, BSK_TRANSPOSED, tokens));
    return require_orientation("b", &asked->b, BSK_AS_STORED, tokens);
  }
  if (asked->ragged || asked->gathered)
    BSK_TRY(require_orientation("a", &asked->a, BSK_AS_STORED, tokens));
  if (asked->ragged || problem->gate)
    BSK_TRY(require_orientation("out", &asked->out, BSK_AS_STORED, tokens));
  if (!bsk_has_block_scales(asked)) return BSK_OK;
  return require_orientation(problem->swapped ? "a" : "b", bsk_tokens_of(problem),
                             problem->swapped ? BSK_AS_STORED : BSK_TRANSPOSED,
                             "its scales of 1 x 128 lie along k");
}

static bsk_status check_storage(const bsk_grouped_problem *problem) {
  const bsk_matmul_params *asked = &problem->asked;
  const bsk_operand *operands[] = {&asked->a, &asked->b, &asked->out};
  const bsk_operand *of_groups = bsk_has_ragged_k(problem) ? &asked->out : bsk_weights_of(problem);
  static const char *const names[] = {"a", "b", "out"};
  for (int i = 0; i < 3; i++) {
    const bsk_operand *one = operands[i];
    if (one != of_groups && one->format != BSK_FORMAT_DENSE)
      return BSK_UNSUPPORTED("%s holds the tokens of a grouped product, so it must be dense",
                             names[i]);
    if (one->heads != 1 || (one->batch != 1 && !(one == of_groups && asked->ragged)))
      return BSK_UNSUPPORTED("%s has batch %" PRId64 " and heads %" PRId64 "; a grouped product's "
                             "only batch is that of its groups' weights",
                             names[i], one->batch, one->heads);
    if (bsk_max(bsk_max(one->rows, one->cols), one->batch) > MAX_EXTENT)
      return BSK_UNSUPPORTED("%s has an extent of 2^31 or so, too much for a grouped product",
                             names[i]);
  }
  return BSK_OK;
}

static bsk_status check_scales(const bsk_grouped_problem *problem) {
  const bsk_matmul_params *asked = &problem->asked;
  if (!bsk_has_block_scales(asked)) return BSK_OK;
  if (!bsk_is_fp8(asked->a.type))
    return BSK_UNSUPPORTED("a is %s, but block scales are for fp8", bsk_type_name(asked->a.type));
  const bsk_spread of_tokens = problem->swapped ? asked->a_scale : asked->b_scale;
  const bsk_spread of_weights = problem->swapped ? asked->b_scale : asked->a_scale;
  if (of_tokens == BSK_PER_1X128 && of_weights == BSK_PER_128X128) return BSK_OK;
  return BSK_UNSUPPORTED("a_scale and b_scale must be per 1 x 128 for the tokens, and per 128 x "
                         "128 for the weights");
}

static bsk_status check_epilogue(const bsk_grouped_problem *problem) {
  const bsk_matmul_params *asked = &problem->asked;
  if (bsk_has_ragged_k(problem) && (asked->a_scale || asked->b_scale || asked->bias ||
                                    asked->activation || asked->second_output))
    return BSK_UNSUPPORTED("k is ragged, which takes no scale, bias, activation or second output");
  if (asked->bias == (problem->swapped ? BSK_PER_ROW : BSK_PER_COL))
    return BSK_UNSUPPORTED("bias has a value for each token, which a grouped product lacks");
  if (problem->gate == BSK_GATE_GRADIENT && asked->second_output)
    return BSK_UNSUPPORTED("second_output is asked for, but a gate's gradient has none");
  return check_scales(problem);
}

// The tokens of a gathered input are counted by the other operand that has them.
static void normalise(bsk_grouped_problem *problem) {
  const bsk_matmul_params *asked = &problem->asked;
  problem->a = problem->swapped ? bsk_transposed(asked->b) : asked->a;
  problem->b = problem->swapped ? asked->a : bsk_transposed(asked->b);
  problem->out = problem->swapped ? bsk_transposed(asked->out) : asked->out;
  if (asked->gathered)
    problem->b.rows = bsk_has_ragged_k(problem) ? problem->a.rows : asked->out.rows;
  problem->groups = bsk_has_ragged_k(problem) ? asked->out.batch : problem->a.batch;
}

static bsk_status check_shapes(const bsk_grouped_problem *problem) {
  static const char *const rules[] = {[BSK_NO_GATE] = "k x n and m x n",
                                      [BSK_GATE_FORWARD] = "k x 2 n and m x n, for the gate",
                                      [BSK_GATE_GRADIENT] = "k x n and m x 2 n, for the gate"};
  const bsk_operand *a = &problem->asked.a, *b = &problem->asked.b, *out = &problem->asked.out;
  const int64_t sums = bsk_rows(&problem->a), results = bsk_rows(&problem->out);
  if (bsk_cols(&problem->a) == bsk_cols(&problem->b) &&
      bsk_rows(&problem->b) == bsk_cols(&problem->out) &&
      sums << (problem->gate == BSK_GATE_GRADIENT) == results
                                                          << (problem->gate == BSK_GATE_FORWARD))
    return BSK_OK;
  return BSK_INVALID("after transposition a is %" PRId64 " x %" PRId64 ", b is %" PRId64
                     " x %" PRId64 " and out is %" PRId64 " x %" PRId64 "; they must be m x k, %s",
                     bsk_rows(a), bsk_cols(a), bsk_rows(b), bsk_cols(b), bsk_rows(out),
                     bsk_cols(out), rules[problem->gate]);
}

// With the smallest tiles, and a last one in each group that is nearly empty.
static bsk_status check_size(const bsk_grouped_problem *problem) {
  const int64_t row_tiles = bsk_rows(&problem->a) / (2 * BSK_PATCH) + 8;
  const int64_t col_tiles = bsk_rows(&problem->b) / BSK_PATCH + 16;
  const int64_t scales = bsk_ceil_div(problem->a.rows, BSK_SCALE_BLOCK) *
                         bsk_ceil_div(problem->a.cols, BSK_SCALE_BLOCK);
  return bsk_max(row_tiles * col_tiles, scales) > MAX_EXTENT
             ? BSK_UNSUPPORTED("a and b make 2^31 tiles or more, too many for a grouped product")
             : BSK_OK;
}

bsk_status bsk_grouped_problem_init(const bsk_matmul_params *asked, bsk_grouped_problem *problem) {
  BSK_TRY(bsk_check_matmul_fields(asked));
  BSK_TRY(check_choices(asked));
  *problem = (bsk_grouped_problem){
      .asked = *asked, .swapped = has_tokens_in_a(asked), .gate = gate_of(asked->activation)};
  BSK_TRY(check_storage(problem));
  BSK_TRY(check_orientations(problem));
  BSK_TRY(check_epilogue(problem));
  normalise(problem);
  BSK_TRY(check_shapes(problem));
  BSK_TRY(check_size(problem));
  BSK_TRY(bsk_check_traversal(&problem->a));
  return bsk_check_traversal(&problem->out);
}

static int64_t *tokens_in(bsk_operand *operand, bool as_rows) {
  return (operand->orientation == BSK_AS_STORED) == as_rows ? &operand->rows : &operand->cols;
}

bsk_status bsk_shorten_grouped(const bsk_matmul_args *args, bsk_grouped_problem *problem) {
  bsk_matmul_params *asked = &problem->asked;
  const bool swapped = problem->swapped, ragged_k = bsk_has_ragged_k(problem);
  static const char *const names[] = {"m", "n", "k"};
  const int64_t *const wanted[] = {args->m, args->n, args->k};
  int64_t extents[] = {bsk_rows(&asked->out), bsk_cols(&asked->out), bsk_cols(&problem->a)};
  const int of_tokens = ragged_k ? 2 : !swapped;
  for (int i = 0; i < 3; i++)
    if (i != of_tokens && wanted[i] && *wanted[i] != extents[i])
      return BSK_INVALID("%s is %" PRId64 ", but a grouped product fixes it at %" PRId64, names[i],
                         *wanted[i], extents[i]);
  BSK_TRY(bsk_shorten_extent(names[of_tokens], wanted[of_tokens], &extents[of_tokens]));

  bsk_operand *tokens = swapped ? &asked->a : &asked->b, *other = swapped ? &asked->b : &asked->a;
  if (asked->gathered)
    BSK_TRY(bsk_shorten_extent("source_rows", args->source_rows, &tokens->rows));
  else if (args->source_rows)
    return BSK_INVALID("source_rows is given, but the plan gathers nothing");
  else
    *(ragged_k ? &tokens->rows : tokens_in(tokens, swapped)) = extents[of_tokens];
  *(ragged_k ? &other->rows : tokens_in(&asked->out, swapped)) = extents[of_tokens];
  normalise(problem);
  return BSK_OK;
}

bsk_operand bsk_second_output_of(const bsk_grouped_problem *problem) {
  if (!problem->asked.second_output) return (bsk_operand){0};
  bsk_operand second = problem->asked.out;
  if (problem->gate) second.cols *= 2, second.row_stride *= 2;
  return second;
}
