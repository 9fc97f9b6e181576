// What attention refuses, while planning and before a run.
#include <math.h>

#include "job.h"

static bsk_layout *full_layout(int64_t queries, int64_t keys) {
  bsk_layout *layout;
  assert_ok(bsk_layout_full(bsk_grid(queries, keys, 64), &layout));
  return layout;
}

// Both passes must refuse `good` after the change.
#define assert_plan_refused(change, status, words)                                                 \
  do {                                                                                             \
    bsk_attention_params bad = good;                                                               \
    bsk_plan *plan = NULL;                                                                         \
    (change);                                                                                      \
    assert_refused(bsk_attention_plan(on->context, &bad, &plan), status, words);                   \
    assert_refused(bsk_attention_backward_plan(on->context, &bad, &plan), status, words);          \
    assert_null(plan);                                                                             \
  } while (0)

static void bad_parameters(void **state) {
  const target *on = *state;
  bsk_layout *layout = full_layout(128, 128), *longer = full_layout(256, 256);
  const bsk_attention_params good = plain_params(layout, 4, 64, BSK_F16);
  const bsk_status invalid = BSK_ERROR_INVALID, unsupported = BSK_ERROR_UNSUPPORTED;
  assert_plan_refused(bad.size = 3, invalid, "params.size");
  assert_plan_refused(bad.layout = NULL, invalid, "layout is NULL");
  assert_plan_refused(bad.layout = longer, invalid,
                      "256 x 256 (batch, heads, rows, cols), but the "
                      "other operands need 1 x 1 x 128 x 128");
  assert_plan_refused(bad.causality = 2, invalid, "causality is 2");
  assert_plan_refused(bad.diagonal = -1, invalid, "diagonal is -1");
  assert_plan_refused(bad.lengths = 4, invalid, "lengths is 4");
  assert_plan_refused(bad.determinism = 2, invalid, "determinism is 2");
  assert_plan_refused(bad.window = -1, invalid, "window is -1");
  assert_plan_refused(bad.variant = "sm70", invalid, "sm70");
  assert_plan_refused(bad.q = (bsk_operand){0}, invalid, "q.format");
  assert_plan_refused(bad.k = bsk_sparse(layout, BSK_F16), unsupported, "k is sparse");
  assert_plan_refused(bad.q.type = BSK_I8, unsupported, "q is i8");
  assert_plan_refused(bad.v.type = BSK_BF16, unsupported, "v is bf16");
  assert_plan_refused(bad.q.cols = 60, unsupported, "multiple of 8");
  assert_plan_refused(bad.v.cols = bad.v.row_stride = 1032, unsupported, "1032 columns");
  assert_plan_refused(bad.k.rows = INT64_C(1) << 29, unsupported, "2^28");
  assert_plan_refused(bad.k.cols = 32, invalid, "k is 1 x 4 x 128 x 32");
  assert_plan_refused(bad.k.heads = 3, invalid, "no multiple");
  assert_plan_refused(bad.k.heads = 0, invalid, "no multiple");
  assert_plan_refused(bad.v.rows = 127, invalid, "v is");
  assert_plan_refused(bad.out.heads = 2, invalid, "out is");
  assert_plan_refused(bad.out.head_stride = 0, invalid, "out overlaps itself");
  assert_plan_refused(bad.q = bad.out = bsk_batched(good.q, INT64_C(1) << 32, 4), unsupported,
                      "2^35");
  assert_plan_refused(bad.q = bsk_interleaved_heads(INT64_MAX, 128, INT64_MAX, 64, BSK_F16),
                      invalid, "2^56");
  assert_plan_refused(bad.mask = bsk_sparse(layout, BSK_F16), unsupported, "mask is f16");
  assert_plan_refused(bad.mask = bsk_sparse(longer, BSK_U8), invalid, "mask is 1 x 1 x 256");
  assert_plan_refused(bad.bias = bsk_sparse(layout, BSK_BF16), unsupported, "bias is bf16");
  assert_plan_refused(bad.bias = bsk_batched(bsk_dense(128, 128, BSK_F32), 1, 2), invalid,
                      "bias is");

  bsk_plan *plan = NULL;
  assert_refused(bsk_attention_plan(NULL, &good, &plan), invalid, "context");
  assert_refused(bsk_attention_plan(on->context, NULL, &plan), invalid, "params");
  assert_refused(bsk_attention_plan(on->context, &good, NULL), invalid, "plan");
  bsk_attention_params bad = good;
  bad.d_k = bsk_dense(128, 64, BSK_F16);
  assert_refused(bsk_attention_backward_plan(on->context, &bad, &plan), invalid, "d_k is");
  bad = good;
  bad.q = bad.out = bsk_batched(good.q, 2, 4);
  assert_refused(bsk_attention_backward_plan(on->context, &bad, &plan), unsupported, "batch of 1");
  bsk_layout_destroy(layout);
  bsk_layout_destroy(longer);
}

static void bad_score_terms(void **state) {
  const target *on = *state;
  const bsk_status invalid = BSK_ERROR_INVALID, unsupported = BSK_ERROR_UNSUPPORTED;
  bsk_layout *layout = full_layout(128, 128), *one_row = full_layout(1, 128);
  bsk_attention_params good = plain_params(layout, 4, 64, BSK_F16);
  assert_plan_refused(bad.soft_cap = -1, invalid, "soft_cap is -1");
  assert_plan_refused(bad.soft_cap = NAN, invalid, "soft_cap is nan");
  assert_plan_refused(bad.soft_cap = INFINITY, invalid, "soft_cap is inf");
  assert_plan_refused(bad.soft_cap = 1e-30f, invalid, "soft_cap is 1e-30");
  assert_plan_refused(bad.precision = BSK_PRECISION_TF32, invalid, "q is f16");
  assert_plan_refused(bad.precision = BSK_PRECISION_FAST_FP8, invalid, "precision is 2");
  assert_plan_refused(bad.mask = bsk_dense(1, 127, BSK_U8), invalid, "mask is 1 x 1 x 1 x 127");
  assert_plan_refused(bad.mask = bsk_sparse(one_row, BSK_U8), invalid, "mask is 1 x 1 x 1 x 128");
  assert_plan_refused(bad.bias = bsk_dense(1, 128, BSK_F32), invalid, "bias is 1 x 1 x 1 x 128");
  assert_plan_refused(bad.relative_origin = 3, invalid, "there is no relative_bias");

  good.relative_bias = bsk_dense(1, 9, BSK_F32);
  assert_plan_refused(bad.relative_origin = 9, invalid, "relative_origin is 9");
  assert_plan_refused(bad.relative_origin = -1, invalid, "relative_origin is -1");
  assert_plan_refused(bad.relative_bias.cols = 0, invalid, "0 entries");
  assert_plan_refused(bad.relative_bias = bsk_dense(1, 1 << 30, BSK_F32), unsupported, "2^29");
  assert_plan_refused(bad.relative_bias = bsk_dense(2, 9, BSK_F32), invalid,
                      "relative_bias is 1 x 1 x 2 x 9");
  assert_plan_refused(bad.relative_bias.heads = 2, invalid, "relative_bias is 1 x 2 x 1 x 9");
  assert_plan_refused(bad.relative_bias.type = BSK_BF16, unsupported, "relative_bias is bf16");
  assert_plan_refused(bad.relative_bias = bsk_sparse(layout, BSK_F32), unsupported,
                      "relative_bias is sparse");
  bsk_layout_destroy(layout);
  bsk_layout_destroy(one_row);
}

static void bad_packing_and_pages(void **state) {
  const target *on = *state;
  const bsk_status invalid = BSK_ERROR_INVALID, unsupported = BSK_ERROR_UNSUPPORTED;
  bsk_layout *layout = full_layout(128, 128);
  bsk_attention_params good = plain_params(layout, 4, 64, BSK_F16);
  assert_plan_refused(bad.sequences = 2, invalid, "sequences is 2");
  assert_plan_refused(bad.k.type = BSK_F8_E4M3, unsupported, "k is e4m3 and v is f16");
  assert_plan_refused(bad.k.type = bad.v.type = BSK_F8_E5M2, unsupported, "k is e5m2");

  good.packing = BSK_PACKED_QUERIES;
  good.sequences = 2;
  good.k = good.v = bsk_interleaved_heads(9, 16, 4, 64, BSK_F16);
  good.page_table = bsk_dense(2, 8, BSK_I32);
  assert_plan_refused(bad.sequences = -1, invalid, "sequences is -1");
  assert_plan_refused(bad.sequences = 1 << 23, unsupported, "2^22");
  assert_plan_refused(bad.packing = BSK_PACKED_BOTH, invalid, "packed or paged");
  assert_plan_refused(bad.q = bad.out = bsk_batched(good.q, 2, 4), invalid, "q is 2 x 4");
  assert_plan_refused(bad.k.rows = bad.v.rows = 8, unsupported, "pages of 8 tokens");
  assert_plan_refused(bad.k.rows = bad.v.rows = 48, unsupported, "pages of 48 tokens");
  assert_plan_refused(bad.v.batch = 1, invalid, "v is 1 x 4");
  assert_plan_refused(bad.page_table.cols = 7, invalid, "need 1 x 1 x 2 x 8");
  assert_plan_refused(bad.page_table.type = BSK_I64, unsupported, "page_table must be i32");
  bsk_plan *plan = NULL;
  assert_refused(bsk_attention_backward_plan(on->context, &good, &plan), unsupported, "k is paged");
  good = plain_params(layout, 4, 64, BSK_F16);
  good.k.type = good.v.type = BSK_F8_E4M3;
  assert_refused(bsk_attention_backward_plan(on->context, &good, &plan), unsupported, "k is e4m3");
  bsk_layout_destroy(layout);
}

#define assert_run_refused(call, plan, change, words)                                              \
  do {                                                                                             \
    bad = good;                                                                                    \
    (change);                                                                                      \
    assert_refused(call((plan), &bad, NULL), BSK_ERROR_INVALID, words);                            \
  } while (0)

static void assert_untouched(tensor *result) {
  tensor_download(result);
  for (int64_t i = 0; i < result->count; i++) assert_true(isnan(result->values[i]));
}

static job job_with_lengths(target *on) {
  bsk_attention_params params = plain_params(full_layout(64, 64), 2, 64, BSK_BF16);
  params.lengths = BSK_LENGTHS_KEYS;
  return job_new(on, params);
}

static void bad_forward_arguments(void **state) {
  job work = job_with_lengths(*state);
  buffer scratch = buffer_new(work.on->context, 64, 16);
  const bsk_attention_args good =
      *BSK_ATTENTION_ARGS(.q = work.q.data, .k = work.k.data, .v = work.v.data,
                          .key_lengths = work.lengths.data, .out = work.out.data,
                          .lse = work.lse.data, .workspace = scratch.data, .workspace_bytes = 64);
  bsk_attention_args bad;
  const bsk_plan *plan = work.forward;
  assert_refused(bsk_attention(NULL, &good, NULL), BSK_ERROR_INVALID, "plan is NULL");
  assert_refused(bsk_attention(plan, NULL, NULL), BSK_ERROR_INVALID, "args is NULL");
  assert_refused(bsk_attention(work.backward, &good, NULL), BSK_ERROR_INVALID,
                 "for bsk_attention_backward");
  assert_run_refused(bsk_attention, plan, bad.v = NULL, "v is NULL");
  assert_run_refused(bsk_attention, plan, bad.k = (char *)work.k.data + 2, "alignment");
  assert_run_refused(bsk_attention, plan, bad.key_lengths = NULL, "key_lengths is NULL");
  assert_run_refused(bsk_attention, plan, bad.query_lengths = good.key_lengths,
                     "the plan has none");
  assert_run_refused(bsk_attention, plan, bad.bias = work.d_q.data, "bias is given");
  assert_run_refused(bsk_attention, plan, bad.relative_bias = work.d_q.data,
                     "relative_bias is given");
  assert_run_refused(bsk_attention, plan, bad.sinks = work.lse.data, "lse overlaps sinks");
  assert_run_refused(bsk_attention, plan, bad.page_table = good.key_lengths, "page_table is given");
  assert_run_refused(bsk_attention, plan, bad.key_offsets = good.key_lengths,
                     "key_offsets is given");
  assert_run_refused(bsk_attention, plan, bad.key_scales = work.d_q.data, "key_scales is given");
  assert_run_refused(bsk_attention, plan, bad.q = work.out.data, "out overlaps q");
  assert_run_refused(bsk_attention, plan, bad.lse = (float *)work.out.data + 8, "lse overlaps out");
  assert_run_refused(bsk_attention, plan, bad.scale = &(float){NAN}, "scale");
  assert_untouched(&work.out);
  assert_untouched(&work.lse);
  buffer_free(&scratch);
  job_free(&work);
}

static void bad_backward_arguments(void **state) {
  job work = job_with_lengths(*state);
  const bsk_plan *plan = work.backward;
  buffer scratch = buffer_new(work.on->context, bsk_plan_workspace_bytes(plan), 16);
  const bsk_attention_backward_args good =
      *BSK_ATTENTION_BACKWARD_ARGS(.q = work.q.data, .k = work.k.data, .v = work.v.data,
                                   .key_lengths = work.lengths.data, .out = work.out.data,
                                   .lse = work.lse.data, .d_out = work.d_out.data,
                                   .d_q = work.d_q.data, .d_k = work.d_k.data, .d_v = work.d_v.data,
                                   .workspace = scratch.data, .workspace_bytes = scratch.bytes);
  bsk_attention_backward_args bad;
  assert_refused(bsk_attention_backward(work.forward, &good, NULL), BSK_ERROR_INVALID, "not for");
  assert_run_refused(bsk_attention_backward, plan, bad.lse = NULL, "lse is NULL");
  assert_run_refused(bsk_attention_backward, plan, bad.d_v = NULL, "d_v is NULL");
  assert_run_refused(bsk_attention_backward, plan, bad.d_v = work.d_k.data, "d_v overlaps d_k");
  assert_run_refused(bsk_attention_backward, plan, bad.d_q = work.d_out.data, "d_q overlaps d_out");
  assert_run_refused(bsk_attention_backward, plan, bad.d_bias = work.lse.data, "d_bias is given");
  assert_run_refused(bsk_attention_backward, plan, bad.d_relative_bias = work.lse.data,
                     "d_relative_bias is given");
  assert_run_refused(bsk_attention_backward, plan, bad.d_sinks = work.lse.data, "sinks is NULL");
  assert_run_refused(bsk_attention_backward, plan, bad.workspace_bytes--, "workspace_bytes");
  assert_run_refused(bsk_attention_backward, plan, bad.workspace = NULL, "workspace is NULL");
  assert_run_refused(bsk_attention_backward, plan, bad.workspace = work.q.data,
                     "workspace overlaps q");
  assert_untouched(&work.d_q);
  assert_untouched(&work.d_k);
  assert_untouched(&work.d_v);
  buffer_free(&scratch);
  job_free(&work);
}

// It may be read, but its gradient would have two values for one element.
static void table_that_overlaps_itself(void **state) {
  bsk_attention_params params = plain_params(full_layout(64, 64), 2, 64, BSK_BF16);
  params.relative_bias = bsk_batched(bsk_dense(1, 9, BSK_F32), 1, 2);
  params.relative_bias.head_stride = 0;
  job work = job_new(*state, params);
  buffer scratch = job_workspace(&work);
  job_launch_forward(&work, &scratch, NULL);
  assert_refused(
      bsk_attention_backward(
          work.backward,
          BSK_ATTENTION_BACKWARD_ARGS(.q = work.q.data, .k = work.k.data, .v = work.v.data,
                                      .out = work.out.data, .lse = work.lse.data,
                                      .d_out = work.d_out.data, .d_q = work.d_q.data,
                                      .d_k = work.d_k.data, .d_v = work.d_v.data,
                                      .relative_bias = work.relative.data,
                                      .d_relative_bias = work.d_relative.data,
                                      .workspace = scratch.data, .workspace_bytes = scratch.bytes),
          NULL),
      BSK_ERROR_INVALID, "d_relative_bias overlaps itself");
  assert_untouched(&work.d_q);
  buffer_free(&scratch);
  job_free(&work);
}

static size_t backward_workspace(const target *on, int64_t tokens, int64_t heads) {
  bsk_layout *layout = full_layout(tokens, tokens);
  const bsk_attention_params params = plain_params(layout, heads, 128, BSK_BF16);
  bsk_plan *plan;
  assert_ok(bsk_attention_backward_plan(on->context, &params, &plan));
  const size_t bytes = bsk_plan_workspace_bytes(plan);
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
  return bytes;
}

// So many heads leave no column with more than a worker's share.
static void workspace_grows_with_tokens_alone(void **state) {
  const size_t small = backward_workspace(*state, 1024, 16);
  assert_in_range(backward_workspace(*state, 4096, 16), small, 4 * small);
}

// So few are split on Hopper.
static void parts_of_columns_add_at_most_50_mib(void **state) {
  const size_t unsplit = backward_workspace(*state, 1024, 2);
  for (int times = 2; times <= 16; times *= 2)
    assert_in_range(backward_workspace(*state, 1024 * times, 2), unsplit,
                    times * unsplit + (50 << 20));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bad_parameters),
      cmocka_unit_test(bad_score_terms),
      cmocka_unit_test(bad_packing_and_pages),
      cmocka_unit_test(bad_forward_arguments),
      cmocka_unit_test(bad_backward_arguments),
      cmocka_unit_test(table_that_overlaps_itself),
      cmocka_unit_test(workspace_grows_with_tokens_alone),
      cmocka_unit_test(parts_of_columns_add_at_most_50_mib),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
