// Merging two results of attention by their log-sum-exps.
#include <math.h>

#include "job.h"

typedef struct merge_job {
  tensor ins[2], in_lses[2], out, lse;
} merge_job;

static void run_merge(const target *on, merge_job *it) {
  bsk_plan *plan;
  assert_ok(bsk_attention_merge_plan(
      on->context,
      BSK_ATTENTION_MERGE(.a = it->ins[0].operand, .b = it->ins[1].operand, .out = it->out.operand,
                          .a_lse = it->in_lses[0].operand, .b_lse = it->in_lses[1].operand,
                          .lse = it->lse.operand),
      &plan));
  assert_ok(bsk_attention_merge(plan,
                                BSK_ATTENTION_MERGE_ARGS(.a = it->ins[0].data, .b = it->ins[1].data,
                                                         .a_lse = it->in_lses[0].data,
                                                         .b_lse = it->in_lses[1].data,
                                                         .out = it->out.data, .lse = it->lse.data),
                                NULL));
  assert_ok(bsk_wait(on->context, NULL));
  bsk_plan_destroy(plan);
}

static tensor any_rows(const target *on, rng *random, const int64_t shape[3], int64_t cols,
                       bsk_type type) {
  bsk_operand operand = bsk_batched(bsk_dense(shape[2], cols, type), shape[0], shape[1]);
  if (one_in(random, 3)) operand = bsk_interleaved_heads(shape[0], shape[2], shape[1], cols, type);
  if (one_in(random, 8))
    operand = bsk_transposed(bsk_batched(bsk_dense(cols, shape[2], type), shape[0], shape[1]));
  return tensor_new(on->context, operand);
}

// A third of the rows saw nothing, and hold NaN.
static void fill_input(tensor *in, tensor *lse, rng *random) {
  for (int64_t row = 0; row < lse->count; row++) {
    const bool empty = one_in(random, 3);
    lse->values[row] = empty ? -INFINITY : rng_normal(random) * (one_in(random, 8) ? 1e4 : 3);
    for (int64_t i = 0; i < in->cols; i++)
      in->values[row * in->cols + i] = empty ? NAN : rng_normal(random);
  }
  tensor_upload(in, 0);
  tensor_upload(lse, 0);
}

static void check_row(const merge_job *it, int64_t row) {
  const double a = it->in_lses[0].values[row], b = it->in_lses[1].values[row], top = fmax(a, b);
  const double lse = top == -INFINITY ? top : top + log(exp(a - top) + exp(b - top));
  assert_true(agrees(it->lse.values[row], lse, 0x1p-21 * (1 + fabs(lse))));
  for (int64_t at = row * it->out.cols; at < (row + 1) * it->out.cols; at++) {
    const double of_a = a == -INFINITY ? 0 : exp(a - lse) * it->ins[0].values[at];
    const double of_b = b == -INFINITY ? 0 : exp(b - lse) * it->ins[1].values[at];
    const double error = 0x1p-18 * (fabs(of_a) + fabs(of_b));
    assert_true(agrees(it->out.values[at], of_a + of_b,
                       error + rounding_error(it->out.operand.type, fabs(of_a + of_b) + error)));
  }
}

static bool run_seed(target *on, uint64_t seed) {
  rng random = {seed * UINT64_C(0x9e3779b97f4a7c15)};
  const int64_t shape[] = {1 + rng_below(&random, 3), 1 + rng_below(&random, 3),
                           draw_extent(&random, 40)};
  const int64_t cols =
      one_in(&random, 4) ? 1 + rng_below(&random, 40) : 8 + 8 * rng_below(&random, 32);
  const bool in_place = one_in(&random, 2);
  merge_job it;
  for (int i = 0; i < 2; i++) {
    it.ins[i] = any_rows(on, &random, shape, cols, BSK_F16 + rng_below(&random, 3));
    it.in_lses[i] = any_rows(on, &random, shape, 1, BSK_F32);
    fill_input(&it.ins[i], &it.in_lses[i], &random);
  }
  tensor out = in_place ? tensor_new(on->context, it.ins[0].operand)
                        : any_rows(on, &random, shape, cols, BSK_F16 + rng_below(&random, 3));
  tensor lse = tensor_new(on->context, it.in_lses[0].operand);
  it.out = out, it.lse = lse;
  if (in_place) it.out.data = it.ins[0].data, it.lse.data = it.in_lses[0].data;
  run_merge(on, &it);
  tensor_download(&it.out);
  tensor_download(&it.lse);
  for (int64_t row = 0; row < it.lse.count; row++) check_row(&it, row);
  for (int i = 0; i < 2; i++) tensor_free(&it.ins[i]), tensor_free(&it.in_lses[i]);
  tensor_free(&out);
  tensor_free(&lse);
  return true;
}

static void random_merges(void **state) { run_random_cases(*state, 60, run_seed); }

static job job_on(target *on, const char *picture) {
  bsk_layout *layout = layout_from_picture(bsk_grid(100, 200, 64), picture);
  job work = job_new(on, plain_params(layout, 2, 32, BSK_F32));
  job_fill(&work, &(rng){1});
  return work;
}

// Each part's backward pass reads the merged results, and gives its own keys' gradients.
static void two_sets_of_keys_give_the_attention_over_both(void **state) {
  job whole = job_on(*state, "xxxx/xx.x");
  job parts[] = {job_on(*state, "xx../xx.."), job_on(*state, "..xx/...x")};
  for (int i = 0; i < 2; i++) job_forward(&parts[i]);
  run_merge(*state,
            &(merge_job){
                {parts[0].out, parts[1].out}, {parts[0].lse, parts[1].lse}, whole.out, whole.lse});
  tensor_download(&whole.out);
  tensor_download(&whole.lse);
  for (int i = 0; i < 2; i++) {
    job part = parts[i];
    part.out = whole.out, part.lse = whole.lse;
    job_backward(&part);
    for (int64_t at = 0; at < whole.d_q.count; at++) whole.d_q.values[at] += part.d_q.values[at];
    for (int64_t at = 0; at < whole.d_k.count; at++) {
      whole.d_k.values[at] += part.d_k.values[at];
      whole.d_v.values[at] += part.d_v.values[at];
    }
    job_free(&parts[i]);
  }
  job_hold_to_bounds(&whole, true);
  job_free(&whole);
}

static void bad_merges(void **state) {
  bsk_context *context = ((target *)*state)->context;
  const bsk_operand rows = bsk_dense(4, 8, BSK_F16);
  bsk_plan *plan = NULL;
  assert_refused(bsk_attention_merge_plan(
                     context,
                     BSK_ATTENTION_MERGE(.a = rows, .b = bsk_dense(4, 8, BSK_I8), .out = rows),
                     &plan),
                 BSK_ERROR_UNSUPPORTED, "b is i8");
  assert_refused(bsk_attention_merge_plan(
                     context,
                     BSK_ATTENTION_MERGE(.a = bsk_dense(4, 16, BSK_F16), .b = rows, .out = rows),
                     &plan),
                 BSK_ERROR_INVALID, "a is 1 x 1 x 4 x 16");
  assert_refused(bsk_attention_merge_plan(context,
                                          BSK_ATTENTION_MERGE(.a = rows, .b = rows, .out = rows,
                                                              .lse = bsk_dense(4, 1, BSK_F16)),
                                          &plan),
                 BSK_ERROR_UNSUPPORTED, "lse is f16");
  assert_null(plan);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_merges),
      cmocka_unit_test(two_sets_of_keys_give_the_attention_over_both),
      cmocka_unit_test(bad_merges)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
