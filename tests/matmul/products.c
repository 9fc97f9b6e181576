// Every product, type, transposition, epilogue and split-K mode against the oracle.

#include "matmul/trial.h"
#include "matmul/variant_lists.h"

enum { A = 1, B = 2, OUT = 4, EVERY_MIX = 8 };

static const int32_t block_sizes[] = {16, 32, 64, 128, 256};

typedef struct shape {
  int64_t m, n, k;
  int32_t block;
  int sparse, transposed; // sets of operands
  type_set types;
  int percent;          // of the blocks are stored
  int64_t batch, heads; // with a batch, the operands also vary at random
} shape;

static shape plain(int64_t m, int64_t n, int64_t k, int32_t block, int sparse, int transposed,
                   size_t types) {
  return (shape){m, n, k, block, sparse, transposed, type_sets[types], 75, 0, 0};
}

typedef struct drawn {
  trial attempt;
  bsk_layout *layouts[3];
  rng random;
} drawn;

static bsk_operand draw_operand(drawn *draw, const shape *size, int which, int64_t rows,
                                int64_t cols, bsk_type type) {
  const bool transposed = size->transposed & which, varied = size->batch > 0;
  const int64_t batch = !varied || (which != OUT && one_in(&draw->random, 3)) ? 1 : size->batch;
  const int64_t heads = !varied || (which != OUT && one_in(&draw->random, 3)) ? 1 : size->heads;
  bsk_operand operand = padded_dense(rows, cols, type, transposed);
  if (size->sparse & which) {
    bsk_block_grid grid = bsk_grid(operand.rows, operand.cols, size->block);
    if (varied && one_in(&draw->random, 12)) grid.block = block_sizes[rng_below(&draw->random, 5)];
    grid.batch = one_in(&draw->random, 2) ? batch : 1;
    grid.heads = one_in(&draw->random, 2) ? heads : 1;
    draw->layouts[which / 2] = layout_by_chance(grid, &draw->random, size->percent);
    operand = bsk_sparse(draw->layouts[which / 2], type);
    operand.orientation = transposed ? BSK_TRANSPOSED : BSK_AS_STORED;
  } else if (varied && one_in(&draw->random, 5)) {
    operand.row_stride = operand.cols + rng_below(&draw->random, 3);
  }
  if (varied && one_in(&draw->random, 8)) operand.alignment = bsk_type_size(type);
  return bsk_batched(operand, batch, heads);
}

static void draw_operands(drawn *draw, shape size) {
  bsk_matmul_params *params = &draw->attempt.params;
  params->a = draw_operand(draw, &size, A, size.m, size.k, size.types.a);
  params->b = draw_operand(draw, &size, B, size.k, size.n, size.types.b);
  params->out = draw_operand(draw, &size, OUT, size.m, size.n, size.types.out);
  params->precision = size.types.precision;
}

static bool run_drawn(target *on, drawn *draw) {
  const bool ran = run_trial(on, draw->attempt);
  for (int i = 0; i < 3; i++) bsk_layout_destroy(draw->layouts[i]);
  return ran;
}

static void run_shape(target *on, shape size, trial attempt) {
  drawn draw = {.attempt = attempt, .random = {attempt.seed}};
  draw_operands(&draw, size);
  run_drawn(on, &draw);
}

static void every_product_in_every_transposition(void **state) {
  for (int b = 0; b < 5; b++)
    for (int sparse = b ? 1 : 0; sparse < EVERY_MIX; sparse++)
      for (int transposed = 0; transposed < EVERY_MIX; transposed++) {
        // The mixes with several sparse operands, and the largest block, take turns.
        const bool several = sparse & (sparse - 1);
        if ((several || block_sizes[b] == 256) && (transposed + sparse + b) % 4) continue;
        const int64_t side = block_sizes[b] < 64 ? 64 : block_sizes[b];
        run_shape(*state,
                  plain(side + 24, side + 72, side + 40, block_sizes[b], sparse, transposed,
                        (transposed + b) % 2),
                  (trial){.seed = 64 * b + 8 * sparse + transposed});
      }
}

static void every_type(void **state) {
  const int products[] = {A, OUT, B, A | B | OUT};
  for (size_t t = 0; t < type_set_count; t++)
    for (int b = 0; b < 4; b++)
      for (int i = 0; i < 2; i++)
        run_shape(*state, plain(137, 136, 300, block_sizes[b], products[(t + b) % 2 * 2 + i], B, t),
                  (trial){.data = NORMAL_VALUES, .seed = 8 * t + b});
}

// Between them these products reach every variant. Whole blocks keep a sparse output free of the
// padding that would take it off the plain store by itself.
static void each_epilogue_alone(void **state) {
  const shape shapes[] = {plain(64, 136, 64, 16, A, 0, 0), plain(136, 64, 64, 32, B, B, 1),
                          plain(128, 72, 128, 64, A, 0, 0), plain(72, 128, 128, 128, B, B, 2),
                          plain(128, 128, 64, 64, OUT, B, 0)};
  for (size_t e = 0; e < lone_epilogue_count; e++)
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
      shape full = shapes[i];
      full.percent = 100;
      run_shape(*state, full, lone_epilogues[e]);
    }
}

// Several subtiles each way, ragged edges, both orientations, and outputs of 16 and 32 bits.
static void each_operand_of_the_epilogue_in_each_box(void **state) {
  const trial epilogues[] = {
      {.params = {.a_scale = BSK_PER_ROW, .b_scale = BSK_PER_COL, .bias = BSK_PER_ROW},
       .args.beta = -1},
      {.params.activation = BSK_ACTIVATION_GELU_GRADIENT},
      {.params = {.bias = BSK_PER_COL,
                  .activation = BSK_ACTIVATION_SILU,
                  .second_output = BSK_SECOND_OUTPUT_PRE_ACTIVATION}}};
  for (int b = 0; b < 4; b++)
    for (int form = 0; form < 8; form++)
      for (size_t e = 0; e < COUNT_OF(epilogues); e++) {
        if (!is_fast(*state) && (b + form + e) % 6) continue;
        const int sparse = form & 1 ? OUT : A, transposed = form & 2 ? OUT : 0;
        trial attempt = epilogues[e];
        attempt.seed = 8 * b + form;
        run_shape(*state, plain(200, 280, 40, block_sizes[b], sparse, transposed, form / 4 * 2),
                  attempt);
      }
}

static void every_split_mode(void **state) {
  const int products[] = {A, OUT, A | B};
  for (int mode = BSK_SPLIT_K_NONE; mode <= BSK_SPLIT_K_STREAM; mode++)
    for (int b = 0; b < 4; b++)
      for (int i = 0; i < 3; i++)
        run_shape(*state,
                  plain(40, 136, 900, block_sizes[b], products[i], B, b == 2 || i == 1 ? 6 : 0),
                  (trial){.params = {.split_k = mode, .split_factor = 3}, .seed = mode + b});
}

// Several pieces each way, whole blocks and ragged ones, and every k that ends a chunk or a slice.
static void sampled_with_a_short_k(void **state) {
  static const int64_t depths[] = {128, 64, 72, 5, 99};
  for (int b = 0; b < 5; b++)
    for (int ragged = 0; ragged < 2; ragged++) {
      shape size = plain(512 - 9 * ragged, 1024 - 30 * ragged, depths[(b + ragged) % 5],
                         block_sizes[b], OUT, B, b % 2);
      size.percent = 30;
      run_shape(*state, size, (trial){.args.alpha = &(float){0.25f}, .seed = b});
    }
}

static void automatic_split_needs_no_workspace(void **state) {
  for (int b = 0; b < 4; b++)
    for (uint64_t seed = 0; seed < 2; seed++)
      run_shape(*state, plain(16, 8, 8000, block_sizes[b], A, 0, 2), (trial){.seed = seed});
}

// More slabs than one period of the work lists, and then more tiles than a GPU has workers.
static void workers_take_many_tiles(void **state) {
  for (int b = 0; b < (is_fast(*state) ? 4 : 1); b++) {
    const int32_t block = block_sizes[b];
    drawn draw = {.attempt.seed = b};
    draw_operands(&draw, plain(2, 8, 3 * block, block, A, 0, 0));
    bsk_matmul_params *params = &draw.attempt.params;
    params->b = bsk_batched(params->b, 3, 1);
    params->out = bsk_batched(bsk_dense(2, 8, BSK_BF16), 3, 3000);
    run_drawn(*state, &draw);
  }
  for (int b = 0; b < 4 && is_fast(*state); b++) {
    shape many = plain(400, 264, 2 * block_sizes[b] + 8, block_sizes[b], A, 0, 0);
    many.percent = 30;
    drawn draw = {.attempt.seed = b, .random = {b}};
    draw_operands(&draw, many);
    draw.attempt.params.out = bsk_batched(draw.attempt.params.out, 18, 1);
    run_drawn(*state, &draw);
  }
}

// A run long enough for its workers to claim tiles. Beta shows a tile that is computed twice.
static void late_workers_lose_no_tile(void **state) {
  const target *on = *state;
  if (!forces(on, "direct") && !forces(on, "panel")) skip();
  for (int b = 0; b < 4; b++) {
    drawn draw = {.attempt = {.args.beta = 1, .has_workspace = true, .is_rare = true}};
    shape tiny = plain(2, 8, 8, block_sizes[b], A, 0, 0);
    tiny.percent = 100;
    draw_operands(&draw, tiny);
    draw.attempt.params.out = bsk_batched(bsk_dense(2, 8, BSK_BF16), 5, b == 3 ? 2600 : 11000);
    run_drawn(*state, &draw);
  }
}

static void run_fewer_columns(target *on, int patterns, int64_t planned, int64_t n) {
  if (!forces(on, "direct") && !forces(on, "panel")) skip();
  for (int b = 0; b < 4; b++) {
    drawn draw = {.attempt = {.args.n = &n, .is_rare = true}};
    assert_ok(bsk_layout_full(bsk_grid_batched(bsk_grid(2, 8, block_sizes[b]), patterns, 1),
                              draw.layouts));
    bsk_matmul_params *params = &draw.attempt.params;
    params->a = bsk_sparse(draw.layouts[0], BSK_BF16);
    params->b = bsk_dense(8, planned, BSK_BF16);
    params->out = bsk_batched(bsk_dense(2, planned, BSK_BF16), patterns, 1);
    run_drawn(on, &draw);
  }
}

// A worker's list goes on to the next pattern's first columns after this one's last.
static void a_short_run_finds_its_tiles_in_long_lists(void **state) {
  run_fewer_columns(*state, 2, 200 * 256, 100 * 256);
}

// The usual lists would give some workers several of these tiles, and most none.
static void a_short_run_has_lists_of_its_own(void **state) {
  run_fewer_columns(*state, 12, 22 * 256, 3 * 256 - 8);
}

// B is larger than its share of L2, and the narrow tiles make raster groups of unequal width.
static void the_last_raster_group_may_be_narrower(void **state) {
  const target *on = *state;
  if (!forces(on, "wide64x32") && !forces(on, "thin16x32") && !forces(on, "stream32x32")) skip();
  for (int b = 1; b < 3; b++) {
    shape long_k = plain(32, 160, 48000, block_sizes[b], A, B, 0);
    long_k.percent = 1;
    run_shape(*state, long_k, (trial){.seed = b, .is_rare = true});
  }
}

static bool run_seed(target *on, uint64_t seed) {
  drawn draw = {.attempt.seed = seed, .random = {seed * 0x9e3779b97f4a7c15}};
  rng *random = &draw.random;
  shape size = {.block = block_sizes[rng_below(random, 5)]};
  size.m = draw_extent(random, size.block < 64 ? 140 : 300);
  size.n = draw_extent(random, size.block < 64 ? 140 : 300);
  size.k = draw_extent(random, size.block < 64 ? 140 : 300);
  size.sparse = one_in(random, 2) ? 1 << rng_below(random, 3) : rng_below(random, EVERY_MIX);
  size.types = type_sets[rng_below(random, one_in(random, 2) ? 4 : type_set_count)];
  size.transposed = rng_below(random, EVERY_MIX);
  if (bsk_type_size(size.types.a) != 2 && !one_in(random, 4))
    size.transposed = (size.transposed & OUT) | B;
  size.batch = 1 + one_in(random, 3);
  size.heads = one_in(random, 4) ? 3 : 1;
  size.percent = 10 + rng_below(random, 100);
  draw_operands(&draw, size);
  draw_epilogue(&draw.attempt, random);
  draw.attempt.data = rng_below(random, 2);
  draw.attempt.params.split_k = one_in(random, 2) ? 0 : rng_below(random, 5);
  draw.attempt.params.split_factor = rng_below(random, 5);

  const int64_t m = rng_below(random, size.m + 1), n = rng_below(random, size.n + 1);
  const int64_t k = rng_below(random, size.k + 1);
  if (!(size.sparse & (A | OUT)) && one_in(random, 3)) draw.attempt.args.m = &m;
  if (!(size.sparse & (B | OUT)) && one_in(random, 3)) draw.attempt.args.n = &n;
  if (!(size.sparse & (A | B)) && one_in(random, 3)) draw.attempt.args.k = &k;
  return run_drawn(on, &draw);
}

static void random_problems(void **state) { run_random_cases(*state, 100, run_seed); }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_product_in_every_transposition),
      cmocka_unit_test(every_type),
      cmocka_unit_test(each_epilogue_alone),
      cmocka_unit_test(each_operand_of_the_epilogue_in_each_box),
      cmocka_unit_test(every_split_mode),
      cmocka_unit_test(sampled_with_a_short_k),
      cmocka_unit_test(automatic_split_needs_no_workspace),
      cmocka_unit_test(workers_take_many_tiles),
      cmocka_unit_test(late_workers_lose_no_tile),
      cmocka_unit_test(a_short_run_finds_its_tiles_in_long_lists),
      cmocka_unit_test(a_short_run_has_lists_of_its_own),
      cmocka_unit_test(the_last_raster_group_may_be_narrower),
      cmocka_unit_test(random_problems),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), uncompressed_variant);
}
