// Products that pass 32-bit offsets and the limits of a grid. They are too large for the oracle.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "matmul/variant_lists.h"
#include "support/tensor.h"

enum { CHUNK = 1 << 20 };

static int64_t elements_of(bsk_operand operand) {
  return bsk_operand_bytes(operand) / bsk_type_size(operand.type);
}

// The last `count` elements.
static void fill_end(bsk_context *context, bsk_operand operand, char *data, int64_t count,
                     float value) {
  const size_t size = bsk_type_size(operand.type);
  uint32_t bits;
  assert_ok(bsk_from_floats(operand.type, &value, 1, &bits));
  repeat_bytes(context, data + bsk_operand_bytes(operand) - count * size, count * size, &bits,
               size);
}

static char *filled(bsk_context *context, bsk_operand operand, float value) {
  void *data;
  assert_ok(bsk_alloc(context, bsk_operand_bytes(operand), &data));
  fill_end(context, operand, data, elements_of(operand), value);
  return data;
}

static void assert_all(bsk_context *context, bsk_type type, const char *data, int64_t first,
                       int64_t count, float value) {
  static char chunk[CHUNK * sizeof(float)];
  const size_t size = bsk_type_size(type);
  uint32_t expected;
  assert_ok(bsk_from_floats(type, &value, 1, &expected));
  for (int64_t done = 0; done < count; done += CHUNK) {
    const size_t bytes = size * (count - done < CHUNK ? count - done : CHUNK);
    assert_ok(bsk_copy(context, chunk, data + (first + done) * size, bytes, NULL));
    assert_memory_equal(chunk, &expected, size);
    assert_true(memcmp(chunk, chunk + size, bytes - size) == 0); // each equals the next
  }
}

// In a type and an orientation that the target's variant takes.
static bsk_matmul_params product_for(const target *on, const bsk_layout *layout, int64_t batch,
                                     int64_t n) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const bsk_type out = forces(on, "f32") ? BSK_F32 : BSK_F16,
                 in = forces(on, "narrow") ? BSK_F8_E4M3 : out;
  const bsk_operand b = forces(on, "narrow") || forces(on, "thin")
                            ? bsk_transposed(bsk_dense(n, grid.cols, in))
                            : bsk_dense(grid.cols, n, in);
  return *BSK_MATMUL(.a = bsk_batched(bsk_sparse(layout, in), batch, 1),
                     .b = bsk_batched(b, batch, 1),
                     .out = bsk_batched(bsk_dense(grid.rows, n, out), batch, 1),
                     .variant = on->variant);
}

// Multiplies ones, of which A holds just `ones_in_a` at its end, and expects the block size in the
// last `nonzero_outputs`. Destroys the layout.
static void multiply_ones(target *on, bsk_layout *layout, int64_t batch, int64_t n,
                          int64_t ones_in_a, int64_t nonzero_outputs) {
  const bsk_matmul_params params = product_for(on, layout, batch, n);
  bsk_plan *plan = NULL;
  if (planned(on, bsk_matmul_plan(on->context, &params, &plan))) {
    char *a = filled(on->context, params.a, 0), *b = filled(on->context, params.b, 1);
    char *out = filled(on->context, params.out, NAN);
    fill_end(on->context, params.a, a, ones_in_a, 1);
    assert_ok(bsk_matmul(plan, BSK_MATMUL_ARGS(.a = a, .b = b, .out = out), NULL));
    const int64_t zeros = elements_of(params.out) - nonzero_outputs;
    assert_all(on->context, params.out.type, out, 0, zeros, 0);
    assert_all(on->context, params.out.type, out, zeros, nonzero_outputs,
               (float)bsk_layout_grid(layout).block);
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
    char *ones = filled(on->context, in, 1), *out = filled(on->context, sampled, NAN);
    assert_ok(bsk_matmul(plan, BSK_MATMUL_ARGS(.a = ones, .b = ones, .out = out), NULL));
    assert_all(on->context, BSK_F16, out, 0, CHUNK, 8);
    assert_all(on->context, BSK_F16, out, elements_of(sampled) - CHUNK, CHUNK, 8);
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
