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

// Packed and paged tensors leave the longest sequence to the layout.
static shape shape_of_scores(const bsk_attention_params *params) {
  const bsk_block_grid grid = params->layout->grid;
  const bool own_keys = !(params->packing & BSK_PACKED_KEYS) && !params->page_table.format;
  return (shape){params->packing ? params->sequences : params->q.batch, params->q.heads,
                 params->packing & BSK_PACKED_QUERIES ? grid.rows : bsk_rows(&params->q),
                 own_keys ? bsk_rows(&params->k) : grid.cols};
}

// The layout, the mask and the bias have the shape of the scores, or 1 at either level.
static bsk_status check_like_scores(const char *name, shape actual, bool has_one_row,
                                    const bsk_attention_params *params) {
  shape expected = shape_of_scores(params);
  if (has_one_row) expected.rows = 1;
  if (actual.batch == 1) expected.batch = 1;
  if (actual.heads == 1) expected.heads = 1;
  return check_shape(name, actual, expected);
}

static bsk_status check_dense(const char *name, const bsk_operand *operand, bsk_type type) {
  BSK_TRY(bsk_check_input(name, operand));
  if (operand->format != BSK_FORMAT_DENSE)
    return BSK_UNSUPPORTED("%s is sparse; it must be dense", name);
  if (operand->type != type)
    return BSK_UNSUPPORTED("%s is %s, but q is %s; they must have one type", name,
                           bsk_type_name(operand->type), bsk_type_name(type));
  const int64_t size = bsk_cols(operand);
  if (size < 8 || size > BSK_MAX_WIDE_HEAD_SIZE || size % 8)
    return BSK_UNSUPPORTED("%s has %" PRId64 " columns; a head's size must be a multiple of 8, "
                           "from 8 to 1024",
                           name, size);
  if (bsk_rows(operand) > BSK_MAX_TOKENS)
    return BSK_UNSUPPORTED("%s has %" PRId64 " tokens; the limit is 2^28", name, bsk_rows(operand));
  return BSK_OK;
}

static bsk_status check_types(const bsk_attention_params *params) {
  const bsk_type type = params->q.type;
  BSK_TRY(check_dense("q", &params->q, type));
  if (!bsk_is_wide_float(type))
    return BSK_UNSUPPORTED("q is %s; it must be f16, bf16 or f32", bsk_type_name(type));
  const bool is_e4m3 = params->k.type == BSK_F8_E4M3;
  if (is_e4m3 != (params->v.type == BSK_F8_E4M3))
    return BSK_UNSUPPORTED("k is %s and v is %s; they must have one type",
                           bsk_type_name(params->k.type), bsk_type_name(params->v.type));
  BSK_TRY(check_dense("k", &params->k, is_e4m3 ? BSK_F8_E4M3 : type));
  BSK_TRY(check_dense("v", &params->v, params->k.type));
  BSK_TRY(check_dense("out", &params->out, type));
  return bsk_check_output("out", &params->out);
}

static bsk_status check_packing(const bsk_attention_params *params) {
  BSK_TRY(bsk_check_choice("packing", params->packing, BSK_PACKED_BOTH));
  if (params->sequences < 0 || (params->sequences && !params->packing))
    return BSK_INVALID("sequences is %d; it must not be negative, and must be 0 without packing",
                       params->sequences);
  if (params->packing & BSK_PACKED_KEYS && params->page_table.format)
    return BSK_INVALID("packing has the keys, but so has page_table; they are packed or paged");
  return BSK_OK;
}

static bsk_status check_tensors(const bsk_attention_params *params) {
  const shape q = shape_of(&params->q), k = shape_of(&params->k), v = shape_of(&params->v);
  const int64_t batch = shape_of_scores(params).batch;
  if (k.heads ? q.heads % k.heads : q.heads)
    return BSK_INVALID("q has %" PRId64 " heads, which is no multiple of k's %" PRId64, q.heads,
                       k.heads);
  const bool paged = params->page_table.format;
  const int64_t of_queries = params->packing & BSK_PACKED_QUERIES ? 1 : batch;
  const int64_t of_keys = paged ? k.batch : params->packing & BSK_PACKED_KEYS ? 1 : batch;
  BSK_TRY(check_shape("q", q, (shape){of_queries, q.heads, q.rows, q.cols}));
  BSK_TRY(check_shape("k", k, (shape){k.batch == 1 ? 1 : of_keys, k.heads, k.rows, q.cols}));
  BSK_TRY(
      check_shape("v", v, (shape){v.batch == 1 && !paged ? 1 : of_keys, k.heads, k.rows, v.cols}));
  return check_shape("out", shape_of(&params->out), (shape){q.batch, q.heads, q.rows, v.cols});
}

static bsk_status check_limits(const bsk_attention_params *params) {
  const shape scores = shape_of_scores(params);
  const int64_t tokens = bsk_max(scores.rows, scores.cols);
  if (tokens > BSK_MAX_TOKENS)
    return BSK_UNSUPPORTED("layout has %" PRId64 " tokens; the limit is 2^28", tokens);
  const int64_t matrices = bsk_saturating_mul(bsk_max(scores.batch, 1),
                                              bsk_max(bsk_max(scores.heads, params->k.heads), 1));
  if (bsk_saturating_mul(matrices, bsk_max(bsk_ceil_div(tokens, BSK_STRIP), 1)) >= INT32_MAX)
    return BSK_UNSUPPORTED(
        "batch x heads x tokens must stay below 2^35, but the scores are " SHAPE_FORMAT,
        SHAPE_FIELDS(scores));
  if (params->sequences > BSK_MAX_TOKENS / BSK_STEP)
    return BSK_UNSUPPORTED("sequences is %d; the limit is 2^22", params->sequences);
  return BSK_OK;
}

static bsk_status check_indices(const char *name, const bsk_operand *indices) {
  BSK_TRY(bsk_check_input(name, indices));
  if (indices->layout || indices->type != BSK_I32 || indices->orientation != BSK_AS_STORED)
    return BSK_UNSUPPORTED("%s must be i32, dense and not transposed", name);
  return BSK_OK;
}

static bsk_status check_pages(const bsk_attention_params *params) {
  const bsk_operand *table = &params->page_table;
  if (table->format == BSK_NO_FORMAT) return BSK_OK;
  BSK_TRY(check_indices("page_table", table));
  const shape scores = shape_of_scores(params);
  const int64_t tokens = bsk_rows(&params->k);
  if (tokens < BSK_STRIP || (tokens & (tokens - 1)))
    return BSK_UNSUPPORTED("k has pages of %" PRId64 " tokens; they must have 16, or a larger "
                           "power of two",
                           tokens);
  if (params->k.batch >= INT32_MAX)
    return BSK_UNSUPPORTED("k has %" PRId64 " pages; it must stay below 2^31 - 1", params->k.batch);
  const int64_t pages = bsk_max(table->cols, bsk_ceil_div(scores.cols, tokens));
  return check_shape("page_table", shape_of(table), (shape){1, 1, scores.batch, pages});
}

static bsk_status check_extra(const char *name, const bsk_operand *extra, bsk_type type,
                              bsk_type other_type, const bsk_attention_params *params) {
  if (extra->format == BSK_NO_FORMAT) return BSK_OK;
  BSK_TRY(bsk_check_input(name, extra));
  if (extra->type != type && extra->type != other_type)
    return BSK_UNSUPPORTED("%s is %s; a mask must be u8, and a bias f32 or of q's type", name,
                           bsk_type_name(extra->type));
  const bool of_keys = extra == &params->mask && !extra->layout && bsk_rows(extra) == 1;
  return check_like_scores(name, shape_of(extra), of_keys, params);
}

static bsk_status check_relative_bias(const bsk_attention_params *params) {
  const bsk_operand *table = &params->relative_bias;
  const int64_t origin = params->relative_origin;
  if (table->format == BSK_NO_FORMAT)
    return origin ? BSK_INVALID("relative_origin is %" PRId64 ", but there is no relative_bias",
                                origin)
                  : BSK_OK;
  BSK_TRY(bsk_check_input("relative_bias", table));
  if (table->layout) return BSK_UNSUPPORTED("relative_bias is sparse; it must be dense");
  if (table->type != BSK_F32 && table->type != params->q.type)
    return BSK_UNSUPPORTED("relative_bias is %s; it must be f32 or of q's type",
                           bsk_type_name(table->type));
  const shape actual = shape_of(table), scores = shape_of_scores(params);
  BSK_TRY(check_shape("relative_bias", actual,
                      (shape){actual.batch == 1 ? 1 : scores.batch,
                              actual.heads == 1 ? 1 : scores.heads,
                              actual.rows == 1 ? 1 : scores.rows, actual.cols}));
  if (actual.cols > BSK_ENDLESS_REACH)
    return BSK_UNSUPPORTED("relative_bias has %" PRId64 " entries; the limit is 2^29", actual.cols);
  if (bsk_saturating_mul(actual.batch * actual.heads * actual.rows, actual.cols) > BSK_MAX_ELEMENTS)
    return BSK_UNSUPPORTED("relative_bias is " SHAPE_FORMAT "; the limit is 2^56 elements",
                           SHAPE_FIELDS(actual));
  if (origin < 0 || origin >= actual.cols)
    return BSK_INVALID("relative_origin is %" PRId64 "; it must be one of relative_bias's %" PRId64
                       " entries",
                       origin, actual.cols);
  return BSK_OK;
}

static bsk_status check_arithmetic(const bsk_attention_params *params) {
  BSK_TRY(bsk_check_choice("precision", params->precision, BSK_PRECISION_TF32));
  if (params->precision == BSK_PRECISION_TF32 && params->q.type != BSK_F32)
    return BSK_INVALID("precision is TF32, which needs f32 inputs, but q is %s",
                       bsk_type_name(params->q.type));
  // Kernels multiply by its inverse, and by that times the scale.
  const float cap = params->soft_cap;
  if (cap != 0 && !(cap >= 0x1p-32f && cap <= 0x1p32f))
    return BSK_INVALID("soft_cap is %g; it must be 0, or from 2^-32 to 2^32", cap);
  return BSK_OK;
}

static bsk_status settle_gradient(const char *name, bsk_operand *gradient, const bsk_operand *of) {
  if (gradient->format == BSK_NO_FORMAT) *gradient = *of;
  BSK_TRY(check_dense(name, gradient, of->type));
  return check_shape(name, shape_of(gradient), shape_of(of));
}

static bsk_status settle_gradients(bsk_attention_params *params) {
  const int64_t batch = params->packing & BSK_PACKED_KEYS ? 1 : shape_of_scores(params).batch;
  if (params->page_table.format || params->k.type == BSK_F8_E4M3)
    return BSK_UNSUPPORTED("k is %s; only the forward pass takes that",
                           params->page_table.format ? "paged" : "e4m3");
  if (params->k.batch != batch || params->v.batch != batch)
    return BSK_UNSUPPORTED("k or v has a batch of 1; the backward pass needs q's, %" PRId64, batch);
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
  BSK_TRY(check_indices("key_block_lengths", lengths));
  const int64_t batch = lengths->batch == 1 ? 1 : shape_of_scores(params).batch;
  return check_shape("key_block_lengths", shape_of(lengths),
                     (shape){batch, 1, 1, params->layout->block_cols});
}

static bsk_status check_params(const bsk_attention_params *params) {
  BSK_TRY(bsk_check_choice("lengths", params->lengths, BSK_LENGTHS_BOTH));
  BSK_TRY(bsk_check_choice("determinism", params->determinism, BSK_DETERMINISTIC));
  BSK_TRY(check_packing(params));
  BSK_TRY(check_types(params));
  if (!params->layout) return BSK_INVALID("layout is NULL");
  BSK_TRY(check_tensors(params));
  BSK_TRY(check_limits(params));
  BSK_TRY(check_pages(params));
  shape grid = {SHAPE_FIELDS(params->layout->grid)};
  if (serves_groups(params)) grid.heads = params->q.heads;
  BSK_TRY(check_like_scores("layout", grid, false, params));
  BSK_TRY(check_key_block_lengths(params));
  BSK_TRY(check_arithmetic(params));
  BSK_TRY(check_relative_bias(params));
  BSK_TRY(check_extra("mask", &params->mask, BSK_U8, BSK_U8, params));
  return check_extra("bias", &params->bias, params->q.type, BSK_F32, params);
}

// A dense operand's one row serves every query.
static bsk_view view_for_queries(const bsk_operand *operand, int64_t queries) {
  bsk_view view = bsk_operand_view(operand);
  if (operand->format == BSK_FORMAT_DENSE && view.rows == 1) {
    view.rows = queries;
    view.row_stride = 0;
  }
  return view;
}

static bsk_attention_call describe(const bsk_attention_params *params, bsk_reach reach) {
  const int32_t group = params->q.heads / bsk_max(params->k.heads, 1);
  const shape scores = shape_of_scores(params);
  bsk_attention_call call = {
      .batch = scores.batch,
      .heads = params->q.heads,
      .key_heads = params->k.heads,
      .group = group,
      .pattern_group = serves_groups(params) ? group : 1,
      .queries = scores.rows,
      .keys = scores.cols,
      .packed = {params->packing & BSK_PACKED_QUERIES, params->packing & BSK_PACKED_KEYS},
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
      .mask.view = view_for_queries(&params->mask, scores.rows),
      .relative.view = view_for_queries(&params->relative_bias, scores.rows),
      .relative_origin = params->relative_origin,
      .relative_batch = params->relative_bias.batch,
      .relative_heads = params->relative_bias.heads,
      .relative_rows = bsk_rows(&params->relative_bias),
      .soft_cap = params->soft_cap,
      .allows_tf32 = params->precision == BSK_PRECISION_TF32,
  };
  call.masks_keys = params->mask.format == BSK_FORMAT_DENSE && call.mask.view.row_stride == 0;
  call.padded_queries = call.packed[BSK_BY_QUERIES]
                            ? bsk_slot_count(&call, BSK_BY_QUERIES, BSK_STEP) * BSK_STEP
                            : bsk_round_up(call.queries, BSK_STEP);
  if (params->page_table.format)
    call.page_table = (bsk_page_table){.batch_stride = params->page_table.row_stride,
                                       .shift = bsk_log2(bsk_rows(&params->k)),
                                       .count = params->k.batch};
  return call;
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
  if (asked.page_table.format == BSK_NO_FORMAT) asked.page_table = none;
  if (asked.relative_bias.format == BSK_NO_FORMAT) asked.relative_bias = none;
  if (pass == BSK_BACKWARD)
    BSK_TRY(settle_gradients(&asked));
  else
    asked.d_out = asked.d_q = asked.d_k = asked.d_v = none;

  *problem = (bsk_attention_problem){.asked = asked,
                                     .pass = pass,
                                     .widest = bsk_max(bsk_cols(&asked.q), bsk_cols(&asked.v)),
                                     .call = describe(&asked, reach)};
  return BSK_OK;
}
