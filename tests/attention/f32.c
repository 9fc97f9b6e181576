// Attention in f32, which tensor cores must not make less accurate unless TF32 is allowed.
#include <math.h>

#include "job.h"

static const char *f32_variant(int index) {
  return index == 0 ? "sm80-f32" : index == 1 ? "generic" : NULL;
}

static bsk_attention_params f32_params(bsk_block_grid grid, int percent, int64_t size) {
  return plain_params(layout_by_chance(grid, &(rng){size}, percent), 1, size, BSK_F32);
}

static void every_head_size(void **state) {
  const bool fast = is_fast(*state);
  for (int64_t size = 8; size <= 128; size += fast ? 8 : 40) {
    const int64_t tokens = fast ? 150 : 70;
    bsk_attention_params params = f32_params(bsk_grid(tokens, tokens, 64), 100, size);
    params.causality = size % 24 != 0;
    if (size % 16) params.v = params.out = bsk_dense(tokens, 136 - size, BSK_F32);
    job work = job_new(*state, params);
    job_fill(&work, &(rng){size});
    // A sum of a few terms errs so little that luck decides which largest error is twice the other.
    (size < 32 || params.v.cols < 32 ? job_verify_bounds : job_verify)(&work);
    job_free(&work);
  }
}

// Tensor cores truncate, which would show in a long sum of one sign.
static void long_sums_do_not_drift(void **state) {
  job work = job_new(*state, f32_params(bsk_grid(40, 4096, 128), 100, 8));
  job_fill(&work, &(rng){1});
  for (int64_t i = 0; i < work.v.count; i++) work.v.values[i] = fabs(work.v.values[i]);
  tensor_upload(&work.v, 0);
  job_forward(&work);
  job_hold_to_unfused(&work, false);
  job_free(&work);
}

static void tf32_keeps_to_its_own_bounds(void **state) {
  for (int32_t block = 16; block <= 128; block *= 8) {
    bsk_attention_params params = f32_params(bsk_grid(140, 150, block), 70, 40);
    params.precision = BSK_PRECISION_TF32;
    params.bias = bsk_dense(140, 150, BSK_F32);
    job work = job_new(*state, params);
    job_fill(&work, &(rng){1});
    job_verify_bounds(&work);
    job_free(&work);
  }
}

// Keys 0 are NaN and feed block row 0 alone; no block row sees the NaN values of keys 2.
static void nan_follows_stored_blocks_only(void **state) {
  enum { SIZE = 16 };
  for (int i = 0; i < 4; i++) {
    const int32_t block = 16 << i;
    bsk_attention_params params = plain_params(
        layout_from_picture(bsk_grid(2 * block, 3 * block, block), "x../.x."), 1, SIZE, BSK_F32);
    params.precision = i % 2 ? BSK_PRECISION_TF32 : BSK_PRECISION_FULL;
    params.bias = bsk_dense(2 * block, 3 * block, BSK_F32);
    job work = job_new(*state, params);
    job_fill(&work, &(rng){1});
    work.k.values[3 * SIZE] = NAN;
    for (int64_t at = 2 * block * SIZE; at < work.v.count; at++) work.v.values[at] = NAN;
    tensor_upload(&work.k, 0), tensor_upload(&work.v, 0);
    assert_true(job_forward(&work) && job_backward(&work));
    const tensor *results[] = {&work.out, &work.d_q, &work.d_k, &work.d_v};
    for (size_t which = 0; which < COUNT_OF(results); which++)
      for (int64_t at = 0; at < results[which]->count; at++)
        assert_int_equal(isnan(results[which]->values[at]) != 0, at < block * SIZE);
    for (int64_t at = 0; at < work.d_bias.count; at++)
      assert_int_equal(isnan(work.d_bias.values[at]) != 0,
                       at / (3 * block) < block && at % (3 * block) < block);
    job_free(&work);
  }
}

// All scores are equal, and their log-sum-exp has lost the logarithm of their number. Every kernel
// must round them alike, or the probabilities overflow.
static void huge_scores_keep_their_gradient(void **state) {
  static const double elements[] = {11.3, 300.7, 30080.9};
  for (size_t i = 0; i < COUNT_OF(elements); i++) {
    bsk_attention_params params = f32_params(bsk_grid(64, 128, 64), 100, 64);
    params.bias = bsk_dense(64, 128, BSK_F32);
    job work = job_new(*state, params);
    tensor_fill(&work.q, elements[i]), tensor_fill(&work.k, 1.7 * elements[i]);
    tensor_fill(&work.v, 1), tensor_fill(&work.d_out, 1), tensor_fill(&work.bias, 0);
    job_add_d_lse(&work, &(rng){1});
    tensor_fill(&work.d_lse, 128);
    assert_true(job_forward(&work) && job_backward(&work));
    for (int64_t at = 0; at < work.d_v.count; at++) {
      assert_true(agrees(work.d_v.values[at], 0.5, 1e-4));
      assert_true(agrees(work.d_bias.values[at], 1, 2e-4));
    }
    job_free(&work);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_head_size),
      cmocka_unit_test(long_sums_do_not_drift),
      cmocka_unit_test(tf32_keeps_to_its_own_bounds),
      cmocka_unit_test(nan_follows_stored_blocks_only),
      cmocka_unit_test(huge_scores_keep_their_gradient),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), f32_variant);
}
