// Products whose operands the fast kernels cannot take as they lie.
#include <string.h>

#include "matmul/trial.h"

typedef struct drawing {
  rng random;
  int32_t block;
  int64_t batch, heads;
  bsk_layout *layouts[3];
} drawing;

// In any orientation, with any stride and alignment. An input may broadcast, in either way.
static bsk_operand draw_operand(drawing *from, int which, int64_t rows, int64_t cols,
                                bsk_type type) {
  rng *random = &from->random;
  const bool transposed = one_in(random, 2), is_input = which < 2;
  const int64_t lines = transposed ? cols : rows, length = transposed ? rows : cols;
  const int64_t batch = is_input && one_in(random, 3) ? 1 : from->batch;
  bsk_operand operand = bsk_dense(lines, length, type);
  operand.row_stride += rng_below(random, 2);
  if (one_in(random, 3)) {
    const bsk_block_grid grid =
        bsk_grid_batched(bsk_grid(lines, length, from->block), one_in(random, 2) ? batch : 1, 1);
    operand = bsk_sparse(from->layouts[which] = layout_by_chance(grid, random, 60), type);
  }
  operand = bsk_batched(operand, batch, from->heads);
  if (one_in(random, 4)) operand.alignment = bsk_type_size(type);
  return transposed ? bsk_transposed(operand) : operand;
}

static bool run_random_product(target *on, uint64_t seed) {
  drawing from = {.random = {seed}, .block = 16 << seed / 2 % 3};
  rng *random = &from.random;
  from.batch = 1 + one_in(random, 3);
  from.heads = 1 + one_in(random, 4);
  const type_set types = type_sets[rng_below(random, type_set_count)];
  const int64_t m = draw_extent(random, 140), n = draw_extent(random, 140);
  const int64_t k = draw_extent(random, 140);
  // Three in four pass the workspace.
  trial attempt = {.seed = seed % 4 == 1 ? seed + 1001 : seed, .data = seed % 3 == 0};
  bsk_matmul_params *params = &attempt.params;
  params->precision = types.precision;
  params->a = draw_operand(&from, 0, m, k, types.a);
  params->b = draw_operand(&from, 1, k, n, types.b);
  params->out = draw_operand(&from, 2, m, n, types.out);
  draw_epilogue(&attempt, random);
  const int64_t fewer[] = {rng_below(random, m + 1), rng_below(random, n + 1),
                           rng_below(random, k + 1)};
  if (!params->a.layout && !params->out.layout && one_in(random, 3)) attempt.args.m = &fewer[0];
  if (!params->b.layout && !params->out.layout && one_in(random, 3)) attempt.args.n = &fewer[1];
  if (!params->a.layout && !params->b.layout && one_in(random, 3)) attempt.args.k = &fewer[2];
  const bool ran = run_trial(on, attempt);
  for (size_t i = 0; i < COUNT_OF(from.layouts); i++) bsk_layout_destroy(from.layouts[i]);
  return ran;
}

static void random_products(void **state) { run_random_cases(*state, 150, run_random_product); }

// The workspace of a plan that does not split k. On a GPU it must be on tensor cores.
static size_t workspace_for(const target *on, bsk_matmul_params params) {
  params.split_k = BSK_SPLIT_K_NONE;
  bsk_plan *plan;
  const char *variant;
  assert_ok(bsk_matmul_check(on->context, &params, &variant));
  assert_ok(bsk_matmul_plan(on->context, &params, &plan));
  assert_string_equal(bsk_plan_variant(plan), variant);
  if (on_gpu(on)) assert_memory_equal(variant, "sm", 2);
  params.variant = variant; // what a plan names, a program may force
  assert_ok(bsk_matmul_check(on->context, &params, NULL));
  const size_t bytes = bsk_plan_workspace_bytes(plan);
  bsk_plan_destroy(plan);
  return bytes;
}

// It must reach tensor cores with copies of so many bytes, and be right with and without them.
static void check_repacked(target *on, const bsk_matmul_params *params, size_t bytes) {
  assert_int_equal(workspace_for(on, *params), on_gpu(on) ? bytes : 0);
  for (uint64_t seed = 0; seed < 2; seed++)
    assert_true(run_trial(on, (trial){.params = *params, .seed = seed}));
}

static void only_what_needs_it_is_copied(void **state) {
  bsk_layout *layout = layout_from_picture(bsk_grid(128, 192, 64), "x.x/.xx");
  const bsk_operand w = bsk_sparse(layout, BSK_BF16), floats = bsk_sparse(layout, BSK_F32);
  check_repacked(
      *state,
      BSK_MATMUL(.a = w, .b = bsk_dense(192, 33, BSK_BF16), .out = bsk_dense(128, 33, BSK_BF16)),
      192 * 40 * 2 - 7 * 2);
  check_repacked(*state,
                 BSK_MATMUL(.a = bsk_dense(24, 128, BSK_F32), .b = floats,
                            .out = bsk_dense(24, 192, BSK_F32), .precision = BSK_PRECISION_TF32),
                 bsk_operand_bytes(floats));
  check_repacked(*state,
                 BSK_MATMUL(.a = bsk_transposed(bsk_dense(48, 128, BSK_F8_E4M3)),
                            .b = bsk_dense(48, 192, BSK_F8_E5M2), .out = floats),
                 48 * (128 + 192));
  check_repacked(*state,
                 BSK_MATMUL(.a = compressed(bsk_dense(64, 128, BSK_I8)),
                            .b = bsk_dense(128, 32, BSK_I8), .out = bsk_dense(64, 32, BSK_I32)),
                 128 * 32);
  bsk_layout_destroy(layout);
}

static void a_lone_column_needs_no_copy(void **state) {
  bsk_layout *layout = layout_from_picture(bsk_grid(128, 187, 64), "x.x/.xx");
  const bsk_operand out = bsk_dense(128, 1, BSK_F32);
  for (int i = 0; i < 2; i++) {
    const bsk_type type = i ? BSK_I8 : BSK_F16;
    check_repacked(
        *state, BSK_MATMUL(.a = bsk_sparse(layout, type), .b = bsk_dense(187, 1, type), .out = out),
        0);
  }
  bsk_layout_destroy(layout);
}

static void copy_the_first_matrix(tensor *a, tensor *b) {
  (void)a;
  const int64_t each = b->rows * b->cols;
  for (int64_t i = each; i < b->count; i++) b->values[i] = b->values[i - each];
  tensor_upload(b, 0);
}

static void a_repeated_matrix_is_copied_once(void **state) {
  bsk_matmul_params params = *BSK_MATMUL(.a = bsk_batched(bsk_dense(16, 32, BSK_I8), 3, 1),
                                         .b = bsk_batched(bsk_dense(32, 16, BSK_I8), 3, 1),
                                         .out = bsk_batched(bsk_dense(16, 16, BSK_I32), 3, 1));
  params.b.batch_stride = 0;
  assert_int_equal(workspace_for(*state, params), on_gpu(*state) ? 32 * 16 : 0);
  assert_true(run_trial(*state, (trial){.params = params, .adjust = copy_the_first_matrix}));
}

static void a_large_odd_output_is_copied(void **state) {
  const target *on = *state;
  const bsk_operand out = bsk_dense(1024, 1025, BSK_F32);
  const int64_t m = is_fast(on) ? 1024 : 40, n = 1021;
  trial attempt = {.params = *BSK_MATMUL(.a = bsk_dense(1024, 16, BSK_F16),
                                         .b = bsk_transposed(bsk_dense(1025, 16, BSK_F16)),
                                         .out = out, .bias = BSK_PER_COL),
                   .args = {.m = &m, .n = &n, .beta = -1}};
  assert_true(workspace_for(on, attempt.params) >= (on_gpu(on) ? bsk_operand_bytes(out) : 0));
  assert_true(run_trial(*state, attempt));
}

static void only_a_slow_run_warns_and_a_bad_one_writes_nothing(void **state) {
  const target *on = *state;
  if (!on_gpu(on)) skip();
  char line[LOG_LINE_BYTES] = "";
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CUDA, .log = keep_log_line,
                                           .log_level = BSK_LOG_WARNING, .user = line),
                               &context));
  const bsk_operand odd = bsk_dense(33, 33, BSK_F16);
  bsk_plan *plan;
  assert_ok(bsk_matmul_plan(context, BSK_MATMUL(.a = odd, .b = odd, .out = odd), &plan));
  tensor in = tensor_new(context, odd), out = tensor_new(context, odd);
  tensor scratch = tensor_new(context, bsk_dense(1, bsk_plan_workspace_bytes(plan), BSK_U8));
  tensor_fill(&in, 1);
  tensor_fill(&scratch, 5);
  const bsk_matmul_args good =
      *BSK_MATMUL_ARGS(.a = in.data, .b = in.data, .out = out.data, .workspace = scratch.data,
                       .workspace_bytes = scratch.count);
#define ASSERT_RUN_REFUSED(field, value, words)                                                    \
  args = good, args.field = (value);                                                               \
  assert_refused(bsk_matmul(plan, &args, NULL), BSK_ERROR_INVALID, words)
  bsk_matmul_args args;
  ASSERT_RUN_REFUSED(b, NULL, "b is NULL");
  ASSERT_RUN_REFUSED(b, out.data, "out overlaps b");
  ASSERT_RUN_REFUSED(b, scratch.data, "workspace overlaps b");
  ASSERT_RUN_REFUSED(n, &(int64_t){34}, "planned 33");
  ASSERT_RUN_REFUSED(bias, in.data, "the plan has none");
  ASSERT_RUN_REFUSED(workspace, (char *)scratch.data + 8, "aligned to 16");
  assert_null(strstr(line, "slow"));

  args = good, args.workspace_bytes--;
  assert_ok(bsk_matmul(plan, &args, NULL));
  assert_non_null(strstr(line, "falls to the slow generic kernel"));
  tensor_download(&scratch);
  tensor_download(&out);
  for (int64_t i = 0; i < scratch.count; i++) assert_true(scratch.values[i] == 5);
  for (int64_t i = 0; i < out.count; i++) assert_true(out.values[i] == 33);
  line[0] = 0;
  assert_ok(bsk_matmul(plan, &good, NULL));
  assert_ok(bsk_wait(context, NULL));
  assert_string_equal(line, "");
  tensor *all[] = {&in, &out, &scratch};
  for (size_t i = 0; i < COUNT_OF(all); i++) tensor_free(all[i]);
  bsk_plan_destroy(plan);
  bsk_context_destroy(context);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_products),
      cmocka_unit_test(only_what_needs_it_is_copied),
      cmocka_unit_test(a_lone_column_needs_no_copy),
      cmocka_unit_test(a_repeated_matrix_is_copied_once),
      cmocka_unit_test(a_large_odd_output_is_copied),
      cmocka_unit_test(only_a_slow_run_warns_and_a_bad_one_writes_nothing),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
