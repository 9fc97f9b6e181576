// Grouped products against the oracle: at random, and on the inputs that are known to trip them.
#include "experts/job.h"

static const type_set bf16 = {BSK_BF16, BSK_BF16, BSK_BF16, 0};
static const type_set e4m3 = {BSK_F8_E4M3, BSK_F8_E4M3, BSK_BF16, 0};

static type_set draw_types(rng *random) {
  if (one_in(random, 5)) return e4m3;
  for (;;) {
    const type_set types = type_sets[rng_below(random, one_in(random, 4) ? type_set_count : 3)];
    if (types.a != BSK_I8) return types;
  }
}

static void draw_token_epilogue(job *it, rng *random) {
  bsk_matmul_params *params = &it->params;
  if (bsk_type_size(it->types.a) == 1 && !one_in(random, 3)) {
    params->a_scale = BSK_PER_1X128, params->b_scale = BSK_PER_128X128;
  } else if (one_in(random, 4)) {
    params->a_scale = rng_below(random, 3);
    params->b_scale = one_in(random, 2) ? BSK_PER_COL : rng_below(random, 2);
  }
  if (one_in(random, 4)) params->bias = one_in(random, 3) ? BSK_PER_TENSOR : BSK_PER_COL;
  params->bias_type = rng_below(random, 4);
  if (!one_in(random, 4))
    params->activation = one_in(random, 3) ? rng_below(random, 7) : 7 + rng_below(random, 4);
  params->second_output = params->activation <= BSK_ACTIVATION_GEGLU && one_in(random, 3);
  if (params->activation == BSK_ACTIVATION_RELU) it->args.relu_limit = one_in(random, 2);
  if (params->activation > BSK_ACTIVATION_SILU) it->args.beta = 0;
  if (params->activation == BSK_ACTIVATION_SWIGLU || params->activation == BSK_ACTIVATION_GEGLU)
    it->outputs = 2 * (one_in(random, 3) ? it->outputs / 2 : 64 * (1 + it->outputs / 128));
}

static bool run_seed(target *on, uint64_t seed) {
  static const float alphas[] = {1, 1, -2, 0.25f};
  rng random = {seed * 0x9e3779b97f4a7c15 + 1};
  const int64_t most = is_fast(on) ? 330 : 140;
  job it = {.seed = seed,
            .types = draw_types(&random),
            .params.ragged = (seed + 1) % 4 ? 1 + seed % 4 / 2 : 0};
  it.tokens = draw_extent(&random, 2 * most), it.source_rows = draw_extent(&random, most);
  it.inputs = draw_extent(&random, most), it.outputs = draw_extent(&random, most);
  if (one_in(&random, 2)) it.inputs = it.inputs / 8 * 8, it.outputs = it.outputs / 8 * 8;
  it.groups = it.params.ragged ? 1 + rng_below(&random, 4) : 1;
  if (one_in(&random, 4)) it.fewer_tokens = rng_below(&random, it.tokens + 1);
  it.params.gathered = one_in(&random, 2);
  it.block = one_in(&random, 2) ? 16 << rng_below(&random, 5) : 0;
  it.flipped = one_in(&random, 3), it.one_pattern = one_in(&random, 3);
  it.dynamic = it.block && it.groups == 1 && one_in(&random, 2);
  it.unaligned = one_in(&random, 8), it.has_nan = one_in(&random, 3);
  it.args.alpha = &alphas[rng_below(&random, COUNT_OF(alphas))];
  it.args.beta = one_in(&random, 5) ? -1 : 0;
  if (it.params.ragged == BSK_RAGGED_K) {
    it.weights_first = one_in(&random, 2);
    return run_job(on, it);
  }
  it.compressed = (!it.block || it.block >= 64) && !it.flipped && !it.dynamic && one_in(&random, 3);
  draw_token_epilogue(&it, &random);
  if (!it.params.ragged && it.params.activation < BSK_ACTIVATION_SWIGLU) {
    it.weights_first = it.params.a_scale == BSK_PER_1X128 && one_in(&random, 2);
    it.params.gathered = !it.weights_first;
  }
  return run_job(on, it);
}

static void random_products(void **state) { run_random_cases(*state, 90, run_seed); }

// y, dx and both ways to dW, each also gathered, and into floats, which take another store.
static void run_each_kind(target *on, int64_t tokens, int64_t groups, const int32_t *offsets) {
  for (int kind = 0; kind < 8; kind++)
    run_job(on, (job){.seed = kind,
                      .types = kind % 3 == 2 ? type_sets[2] : bf16,
                      .tokens = tokens,
                      .groups = groups,
                      .inputs = 72,
                      .outputs = 40,
                      .source_rows = 50,
                      .offsets = offsets,
                      .flipped = kind % 4 == 1,
                      .weights_first = kind % 4 == 3,
                      .has_nan = true,
                      .params = {.ragged = kind % 4 < 2 ? BSK_RAGGED_M : BSK_RAGGED_K,
                                 .gathered = kind / 4}});
}

static void experts_without_tokens(void **state) {
  run_each_kind(*state, 200, 4, (int32_t[]){0, 1, 1, 130, 130});
  run_each_kind(*state, 200, 4, (int32_t[]){0, 0, 0, 0, 0});
  run_each_kind(*state, 0, 2, (int32_t[]){0, 0, 0});
  run_each_kind(*state, 20, 0, (int32_t[]){0});
}

// There is then no scale to read either.
static void nothing_to_gather_from(void **state) {
  run_job(
      *state,
      (job){.types = bf16,
            .tokens = 20,
            .groups = 1,
            .inputs = 72,
            .outputs = 40,
            .params = {.gathered = BSK_GATHERED_A, .a_scale = BSK_PER_ROW, .bias = BSK_PER_COL}});
}

static void one_expert_takes_all(void **state) {
  run_each_kind(*state, 300, 5, (int32_t[]){0, 0, 0, 0, 300, 300});
}

static void bad_offsets_are_clamped(void **state) {
  run_each_kind(*state, 150, 4, (int32_t[]){-7, 90, 30, 151, 120});
  run_each_kind(*state, 150, 3, (int32_t[]){40, INT32_MIN, INT32_MAX, 0});
}

// More tiles than CTAs, and in one group more columns of them than go through the rows together.
static void many_groups_and_tiles(void **state) {
  if (!on_gpu(*state)) skip();
  for (int kind = 0; kind < 4; kind++)
    run_job(*state, (job){.seed = kind,
                          .types = bf16,
                          .tokens = 2400,
                          .groups = kind % 2 ? 1 : 290,
                          .inputs = 8,
                          .outputs = kind % 2 ? 264 : 8,
                          .source_rows = 99,
                          .offsets = kind % 2 ? (int32_t[]){3, 2399} : NULL,
                          .params = {.ragged = 1 + kind / 2, .gathered = kind % 2}});
}

// Their k goes round a pipeline several times, and one CTA meets several tiles.
static void long_rows_of_every_format(void **state) {
  if (!is_fast(*state)) skip();
  for (int kind = 0; kind < 12; kind++) {
    const bool scaled = kind % 6 >= 4, sums_tokens = kind % 6 == 3;
    job it = {
        .seed = kind,
        .types = scaled ? e4m3 : bf16,
        .tokens = sums_tokens ? 1500 : 160,
        .groups = sums_tokens ? 2 : 3,
        .inputs = sums_tokens ? 256 : 1152,
        .outputs = 256,
        .source_rows = 70,
        .block = kind >= 6 ? 128 : 0,
        .flipped = kind % 6 == 1,
        .compressed = kind % 6 == 2,
        .params = {.ragged = sums_tokens ? BSK_RAGGED_K : BSK_RAGGED_M, .gathered = kind % 6 != 5}};
    if (scaled) it.params.a_scale = BSK_PER_1X128, it.params.b_scale = BSK_PER_128X128;
    if (!sums_tokens)
      it.params.activation = it.flipped ? BSK_ACTIVATION_SWIGLU_GRADIENT : BSK_ACTIVATION_SWIGLU;
    it.params.second_output = kind % 6 == 0;
    run_job(*state, it);
  }
}

// The layers of a model without experts.
static void plain_layers_take_gates_and_block_scales(void **state) {
  for (int kind = 0; kind < 8; kind++) {
    job it = {.seed = kind,
              .types = kind < 4 ? bf16 : e4m3,
              .tokens = 72,
              .groups = 1,
              .inputs = 272,
              .outputs = 256,
              .block = kind % 2 ? 128 : kind % 4 * 16};
    if (kind < 4)
      it.params.activation = BSK_ACTIVATION_SWIGLU + kind;
    else
      it.params.a_scale = BSK_PER_1X128, it.params.b_scale = BSK_PER_128X128;
    it.weights_first = kind >= 6;
    run_job(*state, it);
  }
}

static const char *grouped_variant(int index) {
  static const char *const names[] = {"sm90-grouped", "sm80-grouped", "generic", NULL};
  return names[index];
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_products),
                                     cmocka_unit_test(experts_without_tokens),
                                     cmocka_unit_test(nothing_to_gather_from),
                                     cmocka_unit_test(one_expert_takes_all),
                                     cmocka_unit_test(bad_offsets_are_clamped),
                                     cmocka_unit_test(many_groups_and_tiles),
                                     cmocka_unit_test(long_rows_of_every_format),
                                     cmocka_unit_test(plain_layers_take_gates_and_block_scales)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), grouped_variant);
}
