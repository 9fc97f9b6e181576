// Inputs on which block-sparse attention is known to go wrong, with results that need no oracle.
#include <float.h>
#include <math.h>
#include <string.h>

#include "job.h"

enum { SIZE = 64 };

// Q and K of zeros, so that a query takes the mean of the values it sees.
static job uniform_job(target *on, bsk_attention_params params) {
  job work = job_new(on, params);
  tensor_fill(&work.q, 0);
  tensor_fill(&work.k, 0);
  tensor_fill(&work.v, 1);
  tensor_fill(&work.d_out, 1);
  return work;
}

static bsk_attention_params pictured(int64_t queries, int64_t keys, int32_t block,
                                     const char *picture) {
  return plain_params(layout_from_picture(bsk_grid(queries, keys, block), picture), 1, SIZE,
                      BSK_BF16);
}

static void expect_rows(const tensor *matrix, int64_t first, int64_t end, double expected,
                        double tolerance) {
  for (int64_t i = first * matrix->cols; i < end * matrix->cols; i++)
    if (!agrees(matrix->values[i], expected, tolerance))
      fail_test("row %ld holds %g, not %g", (long)(i / matrix->cols), matrix->values[i], expected);
}

static void expect_finite_rows(const tensor *matrix, int64_t first, int64_t end) {
  expect_rows(matrix, first, end, 0, 1e6);
}

static void set_rows(tensor *matrix, int64_t first, int64_t end, double value) {
  for (int64_t i = first * matrix->cols; i < end * matrix->cols; i++) matrix->values[i] = value;
  tensor_upload(matrix, 0);
}

static void keys_past_the_end(void **state) {
  for (int32_t block = 64; block <= 128; block *= 2) {
    job work = uniform_job(*state, pictured(block, block + 1, block, "xx"));
    if (job_forward(&work)) {
      expect_rows(&work.out, 0, block, 1, 0);
      expect_rows(&work.lse, 0, block, log(block + 1), 2e-6);
    }
    job_free(&work);
  }
}

static void layout_is_obeyed(void **state) {
  for (int32_t block = 16; block <= 128; block *= 2) {
    job work = uniform_job(*state, pictured(4 * block, 4 * block, block, "x.../x.../x.../x..."));
    for (int64_t i = 0, row = 0; i < work.v.count; row = ++i / SIZE) work.v.values[i] = (double)row;
    tensor_upload(&work.v, 0);
    if (job_forward(&work)) expect_rows(&work.out, 0, 4 * block, (block - 1) / 2.0, 0);
    job_free(&work);
  }
}

static void query_block_without_keys(void **state) {
  rng random = {1};
  for (int32_t block = 16; block <= 256; block *= 2) {
    job work = job_new(*state, pictured(2 * block, 2 * block, block, "x./.."));
    job_fill(&work, &random);
    tensor_fill(&work.v, 1);
    if (job_forward(&work)) {
      expect_rows(&work.out, 0, block, 1, 0);
      expect_rows(&work.out, block, 2 * block, 0, 0);
      expect_rows(&work.lse, block, 2 * block, -INFINITY, 0);
    }
    if (job_backward(&work)) {
      expect_rows(&work.d_q, block, 2 * block, 0, 0);
      expect_rows(&work.d_k, block, 2 * block, 0, 0);
      expect_rows(&work.d_v, block, 2 * block, 0, 0);
    }
    job_free(&work);
  }
}

// Key 5 is masked and has a bias of NaN. Query 9 has a bias of minus infinity throughout.
static void mask_beats_bias_and_dead_rows_are_zero(void **state) {
  rng random = {2};
  bsk_attention_params params = pictured(64, 64, 128, "x");
  params.mask = bsk_sparse(layout_from_picture(bsk_grid(64, 64, 64), "x"), BSK_U8);
  params.bias = bsk_sparse(layout_from_picture(bsk_grid(64, 64, 64), "x"), BSK_F32);
  job work = job_new(*state, params);
  job_fill(&work, &random);
  for (int64_t i = 5; i < work.mask.count; i += 64)
    work.mask.values[i] = 1, work.bias.values[i] = NAN;
  tensor_upload(&work.mask, 0);
  set_rows(&work.bias, 9, 10, -INFINITY);
  job_verify(&work);
  if (work.forward) {
    expect_finite_rows(&work.out, 0, 64);
    expect_rows(&work.out, 9, 10, 0, 0);
  }
  if (work.backward) {
    expect_finite_rows(&work.d_bias, 0, 64);
    expect_rows(&work.d_q, 9, 10, 0, 0);
  }
  job_free(&work);
}

// Keys 0 are NaN and feed block row 0 alone; no block row sees the NaN values of keys 2.
static void nan_follows_stored_blocks_only(void **state) {
  rng random = {3};
  for (int32_t block = 16; block <= 128; block *= 2) {
    job work = job_new(*state, pictured(2 * block, 3 * block, block, "x../.x."));
    job_fill(&work, &random);
    set_rows(&work.k, 3, 4, NAN);
    set_rows(&work.v, 2 * block, 3 * block, NAN);
    if (job_forward(&work)) {
      expect_rows(&work.out, 0, block, NAN, 0);
      expect_rows(&work.lse, 0, block, NAN, 0);
      expect_finite_rows(&work.out, block, 2 * block);
    }
    if (job_backward(&work)) {
      expect_finite_rows(&work.d_q, block, 2 * block);
      expect_finite_rows(&work.d_k, block, 3 * block);
      expect_finite_rows(&work.d_v, block, 3 * block);
    }
    job_free(&work);
  }
}

// numerics.md has the limit of the tensor cores' backward pass.
static bool resums_large_rows(const job *work) {
  return strncmp(bsk_plan_variant(work->backward), "sm", 2) != 0;
}

// All scores are equal, so each query takes the mean. They range from ordinary to near overflow.
static void huge_scores(void **state) {
  const double elements[] = {11, 12, 300, 30080, 133120, 0x1p60};
  for (size_t i = 0; i < 2 * COUNT_OF(elements); i++) {
    const double element = elements[i / 2];
    job work = uniform_job(*state, pictured(128, 256, 128, "xx"));
    tensor_fill(&work.q, element);
    tensor_fill(&work.k, i % 2 ? -element : element);
    tensor_fill(&work.v, element);
    if (job_forward(&work)) expect_rows(&work.out, 0, 128, element, 0);
    if (job_backward(&work)) {
      // The CPU path's residual, a float, resolves the sum up to scores of about 2^40.
      const bool exact = element < 1000 || (resums_large_rows(&work) && element < 1e6);
      if (exact)
        expect_rows(&work.d_v, 0, 256, 0.5,
                    element > 100 && !resums_large_rows(&work) ? 0.05 : 0x1p-8);
      expect_finite_rows(&work.d_v, 0, 256);
    }
    job_free(&work);
  }
}

// Keys 0 to 127 have a value of 1, and the others of 3.
static job job_with_bias(target *on, bsk_type type, double bias) {
  bsk_attention_params params = pictured(256, 256, 128, "xx/xx");
  params.bias = bsk_dense(256, 256, type);
  job work = uniform_job(on, params);
  set_rows(&work.v, 128, 256, 3);
  tensor_fill(&work.bias, bias);
  return work;
}

static void rows_hidden_by_a_large_bias(void **state) {
  const struct {
    bsk_type type;
    double bias;
  } cases[] = {{BSK_F32, -FLT_MAX}, {BSK_BF16, -0x1.fep127}, {BSK_F32, -1e9}, {BSK_F32, FLT_MAX}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    job work = job_with_bias(*state, cases[i].type, cases[i].bias);
    if (job_forward(&work)) {
      expect_rows(&work.out, 0, 256, 2, 0);
      expect_rows(&work.lse, 0, 256, cases[i].bias, fabs(cases[i].bias) * 0x1p-23);
    }
    if (job_backward(&work)) expect_rows(&work.d_v, 0, 256, resums_large_rows(&work), 0);
    job_free(&work);
  }
}

static void lowest_bias_yields_to_any_other(void **state) {
  for (int hidden = 0; hidden < 2; hidden++) {
    job work = job_with_bias(*state, BSK_F32, 0);
    for (int64_t i = 0; i < work.bias.count; i++)
      if (i / 128 % 2 == hidden) work.bias.values[i] = -FLT_MAX;
    tensor_upload(&work.bias, 0);
    if (job_forward(&work)) expect_rows(&work.out, 0, 256, hidden ? 1 : 3, 0);
    if (job_backward(&work)) {
      expect_rows(&work.d_v, 0, 128, hidden ? 2 : 0, 0);
      expect_rows(&work.d_v, 128, 256, hidden ? 0 : 2, 0);
    }
    job_free(&work);
  }
}

// As when the keys are spread over several calls: each then gets its share of the weight.
static void merged_lse_stands(void **state) {
  job work = job_with_bias(*state, BSK_F32, 2000);
  if (job_forward(&work)) tensor_fill(&work.lse, 2000 + log(1024));
  if (job_backward(&work)) expect_rows(&work.d_v, 0, 256, 0.25, 0);
  job_free(&work);
}

// Tensors of two heads and two batch entries, of which the inputs' memory holds one.
static void strides_of_zero(void **state) {
  rng random = {6};
  job one = job_new(*state, pictured(128, 128, 128, "x"));
  bsk_attention_params params = pictured(128, 128, 128, "x");
  params.out = params.d_q = params.d_k = params.d_v = bsk_batched(params.q, 2, 2);
  params.q.batch = params.q.heads = 2;
  params.q.batch_stride = params.q.head_stride = 0;
  params.k = params.v = params.d_out = params.q;
  job many = job_new(*state, params);
  job_fill(&one, &random);
  const tensor *from[] = {&one.q, &one.k, &one.v, &one.d_out};
  const tensor *to[] = {&many.q, &many.k, &many.v, &many.d_out};
  for (int i = 0; i < 4; i++)
    assert_ok(bsk_copy(one.on->context, to[i]->data, from[i]->data, from[i]->memory.bytes, NULL));
  assert_true(job_forward(&one) && job_forward(&many));
  const bool has_gradients = job_backward(&one); // the variants for few queries give none here
  assert_int_equal(job_backward(&many), has_gradients);
  for (int64_t i = 0; i < many.out.count; i++) {
    assert_true(many.out.values[i] == one.out.values[i % one.out.count]);
    if (!has_gradients) continue;
    assert_true(many.d_q.values[i] == one.d_q.values[i % one.out.count]);
    assert_true(many.d_k.values[i] == one.d_k.values[i % one.out.count]);
  }
  job_free(&one);
  job_free(&many);
}

static void batch_past_the_grid_limit(void **state) {
  bsk_attention_params params =
      plain_params(layout_from_picture(bsk_grid(1, 1, 128), "x"), 1, 8, BSK_F16);
  params.q = params.k = params.v = params.out = bsk_batched(params.q, 65536, 1);
  job work = uniform_job(*state, params);
  if (job_forward(&work)) expect_rows(&work.out, 0, 65536, 1, 0);
  job_free(&work);
}

// One allocation whose two ends hold the two batch entries of every operand.
typedef struct far_apart {
  bsk_context *context;
  char *memory;
} far_apart;

enum { ENTRY_BYTES = 64 * SIZE * 2, FAR_OPERANDS = 8 };
static const int64_t FAR_STRIDE = (INT64_C(1) << 31) + 8;

static char *far_entry(far_apart at, int operand, int batch) {
  return at.memory + operand * ENTRY_BYTES + batch * FAR_STRIDE * 2;
}

static void expect_far_copy(far_apart at, int operand, const tensor *near) {
  for (int batch = 0; batch < 2; batch++) {
    char expected[ENTRY_BYTES], actual[ENTRY_BYTES];
    assert_ok(bsk_copy(at.context, expected, (char *)near->data + batch * ENTRY_BYTES, ENTRY_BYTES,
                       NULL));
    assert_ok(bsk_copy(at.context, actual, far_entry(at, operand, batch), ENTRY_BYTES, NULL));
    assert_memory_equal(actual, expected, ENTRY_BYTES);
  }
}

static void offsets_past_2_to_the_31(void **state) {
  rng random = {5};
  bsk_attention_params params = pictured(64, 64, 128, "x");
  params.q = params.k = params.v = params.out = bsk_batched(params.q, 2, 1);
  job near = job_new(*state, params);
  job_fill(&near, &random);
  assert_true(job_forward(&near));
  const bool has_gradients = job_backward(&near);

  far_apart at = {near.on->context, NULL};
  assert_ok(
      bsk_alloc(at.context, FAR_STRIDE * 2 + FAR_OPERANDS * ENTRY_BYTES, (void **)&at.memory));
  const tensor *tensors[FAR_OPERANDS] = {&near.q,   &near.k,   &near.v,   &near.d_out,
                                         &near.out, &near.d_q, &near.d_k, &near.d_v};
  job far = near;
  tensor *moved[FAR_OPERANDS] = {&far.q,   &far.k,   &far.v,   &far.d_out,
                                 &far.out, &far.d_q, &far.d_k, &far.d_v};
  for (int i = 0; i < FAR_OPERANDS; i++) {
    moved[i]->data = far_entry(at, i, 0);
    for (int batch = 0; batch < 2; batch++) // the results start as copies of the inputs
      assert_ok(bsk_copy(at.context, far_entry(at, i, batch),
                         (char *)tensors[i % 4]->data + batch * ENTRY_BYTES, ENTRY_BYTES, NULL));
  }
  params = near.params;
  params.q.batch_stride = FAR_STRIDE;
  params.k = params.v = params.out = params.q;
  assert_ok(bsk_attention_plan(at.context, &params, &far.forward));
  if (has_gradients) assert_ok(bsk_attention_backward_plan(at.context, &params, &far.backward));
  buffer scratch = job_workspace(&far);
  job_launch_forward(&far, &scratch, NULL);
  if (has_gradients) job_launch_backward(&far, &scratch, NULL);
  for (int i = 4; i < (has_gradients ? FAR_OPERANDS : 5); i++) expect_far_copy(at, i, tensors[i]);

  buffer_free(&scratch);
  bsk_plan_destroy(far.forward);
  bsk_plan_destroy(far.backward);
  bsk_free(at.context, at.memory);
  job_free(&near);
}

// A window and two global tokens over 131,072 tokens. The values repeat, but not with the blocks.
enum { LONG_TOKENS = 131072, LONG_PERIOD = 1009, LONG_SIZE = 8 };

static buffer periodic_tokens(bsk_context *context, const tensor *period) {
  const size_t bytes = (size_t)LONG_TOKENS * LONG_SIZE * 2, step = period->memory.bytes;
  buffer tokens = buffer_new(context, bytes, 16);
  repeat_bytes(context, tokens.data, bytes, period->data, step);
  return tokens;
}

static void check_long_row(const bsk_layout *layout, const tensor *period, const buffer *out,
                           int64_t query) {
  const double *own = period->values + query % LONG_PERIOD * LONG_SIZE;
  const int32_t block = bsk_layout_grid(layout).block;
  double sums[LONG_SIZE] = {0}, magnitudes[LONG_SIZE] = {0}, total = 0;
  for (int64_t key = 0; key <= query; key++) {
    if (bsk_layout_find(layout, 0, query / block, key / block) < 0) continue;
    const double *other = period->values + key % LONG_PERIOD * LONG_SIZE;
    double score = 0;
    for (int i = 0; i < LONG_SIZE; i++) score += own[i] * other[i];
    const double weight = exp(score / sqrt(LONG_SIZE));
    total += weight;
    for (int i = 0; i < LONG_SIZE; i++)
      sums[i] += weight * other[i], magnitudes[i] += weight * fabs(other[i]);
  }
  uint16_t row[LONG_SIZE];
  assert_ok(bsk_copy(out->context, row, (char *)out->data + query * sizeof row, sizeof row, NULL));
  for (int i = 0; i < LONG_SIZE; i++)
    if (!agrees(decode_element(BSK_F16, &row[i]), sums[i] / total,
                2 * unit_roundoff(BSK_F16) * magnitudes[i] / total))
      fail_test("element %d of row %ld is wrong", i, (long)query);
}

static void long_sequence(void **state) {
  target *on = *state;
  if (gpu_is_modelled) skip();
  const bsk_block_grid grid = bsk_grid(LONG_TOKENS, LONG_TOKENS, on_gpu(on) ? 128 : 16);
  bsk_layout *window, *global, *layout;
  assert_ok(bsk_layout_window(grid, grid.block, BSK_CAUSAL, BSK_DIAGONAL_TOP_LEFT, &window));
  assert_ok(bsk_layout_global(grid, (int64_t[]){0, LONG_TOKENS - 1}, 2, &global));
  assert_ok(bsk_layout_union(window, global, &layout));
  bsk_attention_params params = plain_params(layout, 1, LONG_SIZE, BSK_F16);
  params.causality = BSK_CAUSAL;
  params.variant = on->variant;
  bsk_plan *plan;
  assert_true(planned(on, bsk_attention_plan(on->context, &params, &plan)));

  rng random = {4};
  tensor period = tensor_new(on->context, bsk_dense(LONG_PERIOD, LONG_SIZE, BSK_F16));
  tensor_fill_normal(&period, &random);
  buffer tokens = periodic_tokens(on->context, &period),
         out = buffer_new(on->context, tokens.bytes, 16);
  buffer scratch = buffer_new(on->context, bsk_plan_workspace_bytes(plan), 16);
  assert_ok(bsk_attention(plan,
                          BSK_ATTENTION_ARGS(.q = tokens.data, .k = tokens.data, .v = tokens.data,
                                             .out = out.data, .workspace = scratch.data,
                                             .workspace_bytes = scratch.bytes),
                          NULL));
  for (int64_t query = LONG_TOKENS - 1; query >= 0; query -= 4099)
    check_long_row(layout, &period, &out, query);

  buffer_free(&scratch);
  buffer_free(&out);
  buffer_free(&tokens);
  tensor_free(&period);
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
  bsk_layout_destroy(global);
  bsk_layout_destroy(window);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(keys_past_the_end),
      cmocka_unit_test(layout_is_obeyed),
      cmocka_unit_test(query_block_without_keys),
      cmocka_unit_test(mask_beats_bias_and_dead_rows_are_zero),
      cmocka_unit_test(nan_follows_stored_blocks_only),
      cmocka_unit_test(huge_scores),
      cmocka_unit_test(rows_hidden_by_a_large_bias),
      cmocka_unit_test(lowest_bias_yields_to_any_other),
      cmocka_unit_test(merged_lse_stands),
      cmocka_unit_test(strides_of_zero),
      cmocka_unit_test(batch_past_the_grid_limit),
      cmocka_unit_test(offsets_past_2_to_the_31),
      cmocka_unit_test(long_sequence),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), half_variant);
}
