#include "attention/problem.h"

#include "core/arithmetic.h"
#include "core/params.h"
#include "layout/layout.h"
#include "layout/patterns.h"
#include "plan/checks.h"

bsk_operand bsk_interleaved_heads(int64_t batch, int64_t tokens, int64_t heads, int64_t size,
                                  bsk_type type) {
  bsk_operand operand = bsk_batched(bsk_dense(tokens, size, type), batch, heads);
  operand.head_stride = size;
  operand.row_stride = bsk_saturating_mul(heads, size);
  operand.batch_stride = bsk_saturating_mul(tokens, operand.row_stride);
  return operand;
}

typedef struct shape {
  int64_t batch, heads, rows, cols;
} shape;

#define SHAPE_FORMAT "%" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64
#define SHAPE_FIELDS(of) (of).batch, (of).heads, (of).rows, (of).cols

static shape shape_of(const bsk_operand *operand) {
  return (shape){operand->batch, operand->heads, bsk_rows(operand), bsk_cols(operand)};
}

static bsk_status check_shape(const char *name, shape actual, shape expected) {
  if (actual.batch == expected.batch && actual.heads == expected.heads &&
      actual.rows == expected.rows && actual.cols == expected.cols)
    return BSK_OK;
  return BSK_INVALID("%s is " SHAPE_FORMAT " (batch, heads, rows, cols), but the other operands "
                     "need " SHAPE_FORMAT,
                     name, SHAPE_FIELDS(actual), SHAPE_FIELDS(expected));
}

// The layout, the mask and the bias have the shape of the scores, or 1 at either level.
static bsk_status check_like_scores(const char *name, shape actual,
                                    const bsk_attention_params *params) {
  const bsk_operand *q = &params->q;
  return check_shape(name, actual,
                     (shape){actual.batch == 1 ? 1 : q->batch, actual.heads == 1 ? 1 : q->heads,
                             bsk_rows(q), bsk_rows(&params->k)});
}

static bsk_status check_dense(const char *name, const bsk_operand *operand, bsk_type type) {
  BSK_TRY(bsk_check_input(name, operand));
  if (operand->format != BSK_FORMAT_DENSE)
    return BSK_UNSUPPORTED("%s is sparse; it must be dense", name);
  if (operand->type != type)
    return BSK_UNSUPPORTED("%s is %s, but q is %s; they must have one type", name,
                           bsk_type_name(operand->type), bsk_type_name(type));
  const int64_t size = bsk_cols(operand);
  if (size < 8 || size > BSK_MAX_HEAD_SIZE || size % 8)
    return BSK_UNSUPPORTED("%s has %" PRId64 " columns; a head's size must be a multiple of 8, "
                           "from 8 to 256",
                           name, size);
  if (bsk_rows(operand) > BSK_MAX_TOKENS)
    return BSK_UNSUPPORTED("%s has %" PRId64 " tokens; the limit is 2^28", name, bsk_rows(operand));
  return BSK_OK;
}

static bsk_status check_tensors(const bsk_attention_params *params) {
  const bsk_type type = params->q.type;
  BSK_TRY(check_dense("q", &params->q, type));
  if (!bsk_is_wide_float(type))
    return BSK_UNSUPPORTED("q is %s; it must be f16, bf16 or f32", bsk_type_name(type));
  BSK_TRY(check_dense("k", &params->k, type));
  BSK_TRY(check_dense("v", &params->v, type));
  BSK_TRY(check_dense("out", &params->out, type));
  BSK_TRY(bsk_check_output("out", &params->out));

  const shape q = shape_of(&params->q), k = shape_of(&params->k), v = shape_of(&params->v);
  if (k.heads ? q.heads % k.heads : q.heads)
    return BSK_INVALID("q has %" PRId64 " heads, which is no multiple of k's %" PRId64, q.heads,
                       k.heads);
  BSK_TRY(check_shape("k", k, (shape){k.batch == 1 ? 1 : q.batch, k.heads, k.rows, q.cols}));
  BSK_TRY(check_shape("v", v, (shape){v.batch == 1 ? 1 : q.batch, k.heads, k.rows, v.cols}));
  BSK_TRY(check_shape("out", shape_of(&params->out), (shape){q.batch, q.heads, q.rows, v.cols}));

  const int64_t matrices =
      bsk_saturating_mul(bsk_max(q.batch, 1), bsk_max(bsk_max(q.heads, k.heads), 1));
  const int64_t strips = bsk_max(bsk_ceil_div(bsk_max(q.rows, k.rows), BSK_STRIP), 1);
  if (bsk_saturating_mul(matrices, strips) >= INT32_MAX)
    return BSK_UNSUPPORTED("batch x heads x tokens must stay below 2^35, but q is " SHAPE_FORMAT
                           " and k is " SHAPE_FORMAT,
                           SHAPE_FIELDS(q), SHAPE_FIELDS(k));
  return BSK_OK;
}

static bsk_status check_extra(const char *name, const bsk_operand *extra, bsk_type type,
                              bsk_type other_type, const bsk_attention_params *params) {
  if (extra->format == BSK_NO_FORMAT) return BSK_OK;
  BSK_TRY(bsk_check_input(name, extra));
  if (extra->type != type && extra->type != other_type)
    return BSK_UNSUPPORTED("%s is %s; a mask must be u8, and a bias f32 or of q's type", name,
                           bsk_type_name(extra->type));
  return check_like_scores(name, shape_of(extra), params);
}

static bsk_status settle_gradient(const char *name, bsk_operand *gradient, const bsk_operand *of) {
  if (gradient->format == BSK_NO_FORMAT) *gradient = *of;
  BSK_TRY(check_dense(name, gradient, of->type));
  return check_shape(name, shape_of(gradient), shape_of(of));
}

static bsk_status settle_gradients(bsk_attention_params *params) {
  if (params->k.batch != params->q.batch || params->v.batch != params->q.batch)
    return BSK_UNSUPPORTED("k or v has a batch of 1; the backward pass needs q's, %" PRId64,
                           params->q.batch);
  BSK_TRY(settle_gradient("d_out", &params->d_out, &params->out));
  BSK_TRY(settle_gradient("d_q", &params->d_q, &params->q));
  BSK_TRY(settle_gradient("d_k", &params->d_k, &params->k));
  BSK_TRY(settle_gradient("d_v", &params->d_v, &params->v));
  BSK_TRY(bsk_check_output("d_q", &params->d_q));
  BSK_TRY(bsk_check_output("d_k", &params->d_k));
  return bsk_check_output("d_v", &params->d_v);
}

static bool serves_groups(const bsk_attention_params *params) {
  return params->q.heads > 0 && params->layout->grid.heads == params->k.heads;
}

static bsk_status check_key_block_lengths(const bsk_attention_params *params) {
  const bsk_operand *lengths = &params->key_block_lengths;
  if (lengths->format == BSK_NO_FORMAT) return BSK_OK;
  BSK_TRY(bsk_check_input("key_block_lengths", lengths));
  if (lengths->layout || lengths->type != BSK_I32 || lengths->orientation != BSK_AS_STORED)
    return BSK_UNSUPPORTED("key_block_lengths must be i32, dense and not transposed");
  return check_shape(
      "key_block_lengths", shape_of(lengths),
      (shape){lengths->batch == 1 ? 1 : params->q.batch, 1, 1, params->layout->block_cols});
}

static bsk_status check_params(const bsk_attention_params *params) {
  BSK_TRY(bsk_check_choice("lengths", params->lengths, BSK_LENGTHS_BOTH));
  BSK_TRY(bsk_check_choice("determinism", params->determinism, BSK_DETERMINISTIC));
  BSK_TRY(check_tensors(params));
  if (!params->layout) return BSK_INVALID("layout is NULL");
  shape grid = {SHAPE_FIELDS(params->layout->grid)};
  if (serves_groups(params)) grid.heads = params->q.heads;
  BSK_TRY(check_like_scores("layout", grid, params));
  BSK_TRY(check_key_block_lengths(params));
  BSK_TRY(check_extra("mask", &params->mask, BSK_U8, BSK_U8, params));
  return check_extra("bias", &params->bias, params->q.type, BSK_F32, params);
}

static bsk_attention_call describe(const bsk_attention_params *params, bsk_reach reach) {
  const int32_t group = params->q.heads / bsk_max(params->k.heads, 1);
  return (bsk_attention_call){
      .batch = params->q.batch,
      .heads = params->q.heads,
      .key_heads = params->k.heads,
      .group = group,
      .pattern_group = serves_groups(params) ? group : 1,
      .queries = bsk_rows(&params->q),
      .keys = bsk_rows(&params->k),
      .padded_queries = bsk_round_up(bsk_rows(&params->q), BSK_STEP),
      .reach_back = reach.back,
      .reach_ahead = reach.ahead,
      .bottom_right = params->diagonal == BSK_DIAGONAL_BOTTOM_RIGHT,
      .key_block_shift = bsk_log2(params->layout->block_width),
      .key_blocks = params->layout->block_cols,
      .key_blocks_batch_stride = bsk_operand_view(&params->key_block_lengths).batch_stride,
      .q.view = bsk_operand_view(&params->q),
      .k.view = bsk_operand_view(&params->k),
      .v.view = bsk_operand_view(&params->v),
      .out.view = bsk_operand_view(&params->out),
      .d_out.view = bsk_operand_view(&params->d_out),
      .d_q.view = bsk_operand_view(&params->d_q),
      .d_k.view = bsk_operand_view(&params->d_k),
      .d_v.view = bsk_operand_view(&params->d_v),
      .bias_batch = params->bias.batch,
      .bias_heads = params->bias.heads,
  };
}

bsk_operand bsk_scores_from(const bsk_attention_problem *problem, bsk_side side) {
  const bsk_operand scores = bsk_sparse(problem->asked.layout, problem->asked.q.type);
  return side == BSK_BY_KEYS ? bsk_transposed(scores) : scores;
}

bsk_status bsk_attention_problem_init(const bsk_attention_params *params, bsk_pass pass,
                                      bsk_attention_problem *problem) {
  bsk_attention_params asked;
  bsk_reach reach;
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_reach_of(asked.window, asked.causality, asked.diagonal, BSK_ENDLESS_REACH, &reach));
  BSK_TRY(check_params(&asked));
  const bsk_operand none = {0};
  if (asked.mask.format == BSK_NO_FORMAT) asked.mask = none;
  if (asked.bias.format == BSK_NO_FORMAT) asked.bias = none;
  if (asked.key_block_lengths.format == BSK_NO_FORMAT) asked.key_block_lengths = none;
  if (pass == BSK_BACKWARD)
    BSK_TRY(settle_gradients(&asked));
  else
    asked.d_out = asked.d_q = asked.d_k = asked.d_v = none;

  *problem = (bsk_attention_problem){.asked = asked,
                                     .pass = pass,
                                     .block = asked.layout->grid.block,
                                     .widest = bsk_max(bsk_cols(&asked.q), bsk_cols(&asked.v)),
                                     .call = describe(&asked, reach)};
  return BSK_OK;
}
