// A product on topologies gives the bits of a static plan, and leaves the spare room alone.
#include <stdlib.h>

#include "matmul/trial.h"
#include "matmul/variant_lists.h"
#include "topology/twin.h"

enum { A, B, OUT, ROLES };

typedef struct product {
  int seed;
  rng random;
  int64_t m, n, k, batch, heads;
  int32_t block;
  int percent;
  unsigned sparse, dynamic, transposed; // a bit for each role
  bool unaligned;
  bool shares_inputs; // among all heads, and has a capacity that allows for uneven rows
  type_set types;
  float beta;
  int64_t fewer_columns; // than planned, if B and the output are dense
} product;

static bsk_operand draw_operand(product *it, int role, bsk_layout **layout) {
  const int64_t rows[] = {it->m, it->k, it->m}, cols[] = {it->k, it->n, it->n};
  const bsk_type types[] = {it->types.a, it->types.b, it->types.out};
  const int64_t batch = role != OUT && one_in(&it->random, 3) ? 1 : it->batch;
  const int64_t heads = role != OUT && it->shares_inputs ? 1 : it->heads;
  bsk_operand operand =
      padded_dense(rows[role], cols[role], types[role], it->transposed >> role & 1);
  if (it->sparse >> role & 1) {
    const bsk_block_grid grid =
        bsk_grid_batched(bsk_grid(operand.rows, operand.cols, it->block),
                         one_in(&it->random, 2) ? batch : 1, one_in(&it->random, 2) ? heads : 1);
    const bsk_orientation orientation = operand.orientation;
    operand = bsk_sparse(*layout = layout_by_chance(grid, &it->random, it->percent), types[role]);
    operand.orientation = orientation;
  }
  if (it->unaligned) operand.alignment = bsk_type_size(types[role]);
  return bsk_batched(operand, batch, heads);
}

// The two sides add in one order if they have one kernel, whose warps do not share out k.
static bool has_one_order(const target *on) {
  return !on_gpu(on) || (on->variant && !forces(on, "thin"));
}

static pair make_pair(const target *on, product *it, int role, bsk_operand operand,
                      const twin *dynamic) {
  tensor fixed = tensor_new(on->context, operand);
  if (role != OUT && has_one_order(on) && operand.type != BSK_I8)
    tensor_fill_normal(&fixed, &it->random);
  else if (role != OUT || it->beta != 0)
    tensor_fill_integers(&fixed, &it->random, -1, 1);
  return pair_new(fixed, dynamic->layout ? dynamic : NULL);
}

static bsk_status plan(const target *on, const product *it, const bsk_operand *operands,
                       bsk_plan **made) {
  return bsk_matmul_plan(on->context,
                         BSK_MATMUL(.a = operands[A], .b = operands[B], .out = operands[OUT],
                                    .precision = it->types.precision, .variant = on->variant,
                                    .split_k = on->variant ? BSK_SPLIT_K_NONE : BSK_SPLIT_K_AUTO),
                         made);
}

static void run_side(const target *on, const product *it, const bsk_plan *planned_side,
                     const pair *pairs, int side) {
  const int64_t n = it->n - it->fewer_columns;
  buffer workspace = buffer_new(on->context, bsk_plan_workspace_bytes(planned_side), 16);
  assert_ok(
      bsk_matmul(planned_side,
                 BSK_MATMUL_ARGS(.a = data_of(&pairs[A], side), .b = data_of(&pairs[B], side),
                                 .out = data_of(&pairs[OUT], side), .beta = it->beta, .n = &n,
                                 .a_topology = topology_of(&pairs[A], side),
                                 .b_topology = topology_of(&pairs[B], side),
                                 .out_topology = topology_of(&pairs[OUT], side),
                                 .workspace = workspace.data, .workspace_bytes = workspace.bytes),
                 NULL));
  assert_ok(bsk_wait(on->context, NULL));
  buffer_free(&workspace);
}

static void compare_sides(const target *on, product *it, const bsk_operand *fixed,
                          const twin *twins, const bsk_plan *static_plan) {
  pair pairs[ROLES];
  bsk_operand operands[ROLES];
  for (int role = 0; role < ROLES; role++) {
    pairs[role] = make_pair(on, it, role, fixed[role], &twins[role]);
    operands[role] = pairs[role].operand;
  }
  bsk_plan *dynamic_plan;
  assert_ok(plan(on, it, operands, &dynamic_plan));
  // Tensor cores take a topology wherever they take a layout.
  assert_memory_equal(bsk_plan_variant(dynamic_plan), bsk_plan_variant(static_plan), 2);
  run_side(on, it, static_plan, pairs, 0);
  run_side(on, it, dynamic_plan, pairs, 1);
  for (int role = 0; role < ROLES; role++)
    pair_verify_and_free(&pairs[role], it->seed, dynamic_plan);
  bsk_plan_destroy(dynamic_plan);
}

static twin draw_twin(const target *on, product *it, const bsk_layout *layout) {
  if (it->shares_inputs) return twin_new(on->context, layout, 1);
  return one_in(&it->random, 2) ? twin_after_full(on->context, layout)
                                : twin_new(on->context, layout, rng_below(&it->random, 2));
}

static bool run_product(target *on, product it) {
  bsk_layout *layouts[ROLES] = {0};
  bsk_operand fixed[ROLES];
  twin twins[ROLES] = {0};
  bsk_plan *static_plan = NULL;
  for (int role = 0; role < ROLES; role++) fixed[role] = draw_operand(&it, role, &layouts[role]);
  const bool accepted = planned(on, plan(on, &it, fixed, &static_plan));
  const bool stores =
      bsk_operand_bytes(fixed[A]) && bsk_operand_bytes(fixed[B]) && bsk_operand_bytes(fixed[OUT]);
  // An empty static operand is never repacked, so its twin may get another kernel.
  const bool comparable = stores || (!it.unaligned && bsk_type_size(it.types.a) == 2);
  if (accepted && comparable && (it.shares_inputs || !sits_out(on))) {
    for (int role = 0; role < ROLES; role++)
      if (it.dynamic >> role & 1) twins[role] = draw_twin(on, &it, layouts[role]);
    compare_sides(on, &it, fixed, twins, static_plan);
  }
  for (int role = 0; role < ROLES; role++) {
    if (twins[role].layout) twin_free(&twins[role]);
    bsk_layout_destroy(layouts[role]);
  }
  bsk_plan_destroy(static_plan);
  return accepted;
}

static product plain(int seed, int64_t m, int64_t n, int64_t k, int32_t block, int role) {
  return (product){seed, {seed + 1}, m,  n,         k,         1,
                   1,    block,      40, 1 << role, 1 << role, .types = type_sets[0]};
}

static bool run_seed(target *on, uint64_t seed) {
  rng random = {seed * 0x9e3779b97f4a7c15 + 1};
  const int32_t block = 16 << rng_below(&random, 5), most = block < 64 ? 140 : 300;
  product it = plain((int)seed, 0, 0, 0, block, (int)rng_below(&random, ROLES));
  it.m = draw_extent(&random, most), it.n = draw_extent(&random, most);
  it.k = draw_extent(&random, most);
  it.batch = 1 + one_in(&random, 3), it.heads = 1 + one_in(&random, 4);
  it.percent = (int)rng_below(&random, 110);
  if (one_in(&random, 3)) it.sparse |= rng_below(&random, 8);
  it.dynamic |= it.sparse & rng_below(&random, 8);
  it.transposed = rng_below(&random, 8);
  it.unaligned = one_in(&random, 10);
  it.types = type_sets[rng_below(&random, one_in(&random, 2) ? 4 : type_set_count)];
  it.beta = one_in(&random, 3);
  if (it.sparse == 1 << A && one_in(&random, 3)) it.fewer_columns = rng_below(&random, it.n + 1);
  return run_product(on, it);
}

static void random_products(void **state) { run_random_cases(*state, 36, run_seed); }

// Several groups of rows with several records each, in either orientation.
static void tables_of_many_records(void **state) {
  for (int i = 0; i < 8; i++) {
    const int32_t block = 16 << i % 4;
    product input = plain(i, 800, 24, 700, block, A), output = plain(i, 300, 1100, 40, block, OUT);
    input.transposed = i / 4 << A | 1 << B;
    output.transposed = i / 4 << OUT | 1 << B;
    run_product(*state, input);
    run_product(*state, output);
  }
}

static void skip_unless_persistent(const target *on) {
  if (!forces(on, "direct") && !forces(on, "panel")) skip();
}

// More tiles than workers, and more groups than go through the columns together. Beta shows a tile
// that is computed twice.
static void workers_share_out_many_tiles(void **state) {
  skip_unless_persistent(*state);
  for (int i = 0; i < 8; i++) {
    const int32_t block = 16 << i % 4;
    product it =
        i < 4 ? plain(i, block + 8, 8, 2 * block, block, A) : plain(i, 2100, 300, 8, block, OUT);
    it.beta = 1;
    it.batch = i < 4 ? 150 : 4;
    run_product(*state, it);
  }
}

// Only long runs claim tiles.
static void workers_claim_the_tiles_of_uneven_rows(void **state) {
  skip_unless_persistent(*state);
  for (int32_t block = 16; block <= 128; block *= 2) {
    product it = plain(block, block + 1, 1, 4 * block, block, A);
    it.beta = 1, it.transposed = 1 << OUT;
    it.heads = block == 16 ? 16000 : block == 128 ? 5000 : 12000;
    it.shares_inputs = true;
    run_product(*state, it);
  }
}

// Only long runs choose the rows of a sparse output's tiles.
static void tiles_take_rows_that_lie_apart(void **state) {
  if (!forces(*state, "direct") || !is_fast(*state)) skip();
  for (int32_t block = 32; block <= 64; block *= 2) {
    product it = plain(block, 1100, 4200, 4096, block, OUT);
    it.beta = 1, it.transposed = (block == 32) << OUT;
    it.percent = 30, it.heads = 10;
    it.shares_inputs = true;
    run_product(*state, it);
  }
}

// Marks for its whole grid would take gigabytes.
static void the_workspace_follows_the_capacity(void **state) {
  const target *on = *state;
  if (on->variant) skip();
  bsk_layout *layout;
  bsk_plan *made;
  enum { SIDE = 1 << 22 };
  assert_ok(bsk_layout_dynamic(bsk_grid(SIDE, SIDE, 32), BSK_CAPACITY(.row_blocks = 2), &layout));
  const bsk_operand w = bsk_sparse(layout, BSK_F16), x = bsk_dense(SIDE, 128, BSK_F16);
  const bsk_matmul_params *products[] = {BSK_MATMUL(.a = w, .b = x, .out = x),
                                         BSK_MATMUL(.a = x, .b = bsk_transposed(x), .out = w)};
  for (size_t i = 0; i < COUNT_OF(products); i++) {
    assert_ok(bsk_matmul_plan(on->context, products[i], &made));
    assert_true(bsk_plan_workspace_bytes(made) <= 200 * (size_t)bsk_layout_capacity(layout));
    bsk_plan_destroy(made);
  }
  bsk_layout_destroy(layout);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_products),
                                     cmocka_unit_test(tables_of_many_records),
                                     cmocka_unit_test(workers_share_out_many_tiles),
                                     cmocka_unit_test(workers_claim_the_tiles_of_uneven_rows),
                                     cmocka_unit_test(tiles_take_rows_that_lie_apart),
                                     cmocka_unit_test(the_workspace_follows_the_capacity)};
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), uncompressed_variant);
}
