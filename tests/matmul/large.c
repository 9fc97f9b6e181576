// Products that pass 32-bit offsets and the limits of a grid. They are too large for the oracle.
#include <stdlib.h>
#include <string.h>

#include "matmul/variant_lists.h"
#include "support/tensor.h"

enum { F16_ONE = 0x3c00, CHUNK = 1 << 20 };

static void fill(bsk_context *context, uint16_t *data, int64_t count, uint16_t bits) {
  repeat_bytes(context, data, count * sizeof bits, &bits, sizeof bits);
}

static uint16_t *filled(bsk_context *context, bsk_operand operand, uint16_t bits) {
  void *data;
  assert_ok(bsk_alloc(context, bsk_operand_bytes(operand), &data));
  fill(context, data, bsk_operand_bytes(operand) / 2, bits);
  return data;
}

static void assert_all(bsk_context *context, const uint16_t *data, int64_t count, float value) {
  uint16_t expected, differences = 0;
  assert_ok(bsk_from_floats(BSK_F16, &value, 1, &expected));
  static uint16_t chunk[CHUNK];
  for (int64_t done = 0; done < count; done += CHUNK) {
    const int64_t size = count - done < CHUNK ? count - done : CHUNK;
    assert_ok(bsk_copy(context, chunk, data + done, 2 * size, NULL));
    for (int64_t i = 0; i < size; i++) differences |= chunk[i] ^ expected;
  }
  assert_int_equal(differences, 0);
}

// Multiplies ones, of which A holds just `ones_in_a` at its end, and expects the block size in the
// last `nonzero_outputs`. Destroys the layout.
static void multiply_ones(target *on, bsk_layout *layout, int64_t batch, int64_t n,
                          int64_t ones_in_a, int64_t nonzero_outputs) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const bsk_matmul_params *params =
      BSK_MATMUL(.a = bsk_batched(bsk_sparse(layout, BSK_F16), batch, 1),
                 .b = bsk_batched(bsk_dense(grid.cols, n, BSK_F16), batch, 1),
                 .out = bsk_batched(bsk_dense(grid.rows, n, BSK_F16), batch, 1),
                 .variant = on->variant);
  bsk_plan *plan = NULL;
  if (planned(on, bsk_matmul_plan(on->context, params, &plan))) {
    uint16_t *a = filled(on->context, params->a, 0), *b = filled(on->context, params->b, F16_ONE);
    uint16_t *out = filled(on->context, params->out, 0xffff);
    fill(on->context, a + bsk_operand_bytes(params->a) / 2 - ones_in_a, ones_in_a, F16_ONE);
    assert_ok(bsk_matmul(plan, BSK_MATMUL_ARGS(.a = a, .b = b, .out = out), NULL));
    const int64_t zeros = batch * grid.rows * n - nonzero_outputs;
    assert_all(on->context, out, zeros, 0);
    assert_all(on->context, out + zeros, nonzero_outputs, (float)grid.block);
    bsk_free(on->context, a);
    bsk_free(on->context, b);
    bsk_free(on->context, out);
  }
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
}

static bsk_layout *long_diagonal(int32_t block) {
  const int64_t blocks = (INT64_C(1) << 31) / (block * block) + 1;
  int64_t *ones = zeroed(blocks, sizeof *ones);
  for (int64_t i = 0; i < blocks; i++) ones[i] = 1;
  bsk_layout *layout;
  assert_ok(bsk_layout_block_diagonal(bsk_grid(blocks * block, blocks * block, block), blocks, ones,
                                      ones, &layout));
  free(ones);
  return layout;
}

static void offsets_past_2_to_the_31(void **state) {
  const target *on = *state;
  // The panel kernels take smaller blocks alone, and one of them stands for their shared code.
  const int32_t block = on->variant && strcmp(on->variant, "sm90-panel64") == 0 ? 64 : 128;
  multiply_ones(*state, long_diagonal(block), 1, 8, block * block, block * 8);
}

// The CPU path would take minutes to write so much.
static void sampled_blocks_past_2_to_the_31(void **state) {
  target *on = *state;
  if (!on_gpu(on)) skip();
  bsk_layout *layout = long_diagonal(128);
  const bsk_operand in = bsk_dense(bsk_layout_grid(layout).rows, 8, BSK_F16),
                    sampled = bsk_sparse(layout, BSK_F16);
  bsk_plan *plan = NULL;
  if (planned(on, bsk_matmul_plan(on->context,
                                  BSK_MATMUL(.a = in, .b = bsk_transposed(in), .out = sampled,
                                             .variant = on->variant),
                                  &plan))) {
    uint16_t *ones = filled(on->context, in, F16_ONE), *out = filled(on->context, sampled, 0xffff);
    const int64_t count = bsk_operand_bytes(sampled) / 2;
    assert_ok(bsk_matmul(plan, BSK_MATMUL_ARGS(.a = ones, .b = ones, .out = out), NULL));
    assert_all(on->context, out, CHUNK, 8);
    assert_all(on->context, out + count - CHUNK, CHUNK, 8);
    bsk_free(on->context, ones);
    bsk_free(on->context, out);
  }
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
}

// With the smallest block that the target takes.
static void batch_past_the_grid_limit(void **state) {
  enum { BATCH = 65536 };
  target *on = *state;
  for (int32_t block = 16, before = on->plans; on->plans == before && block <= 128; block *= 2) {
    bsk_layout *layout;
    assert_ok(bsk_layout_full(bsk_grid(block, block, block), &layout));
    multiply_ones(on, layout, BATCH, 16, BATCH * block * block, BATCH * block * 16);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(offsets_past_2_to_the_31),
      cmocka_unit_test(sampled_blocks_past_2_to_the_31),
      cmocka_unit_test(batch_past_the_grid_limit),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), uncompressed_variant);
}
