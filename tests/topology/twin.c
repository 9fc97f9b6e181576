#include "topology/twin.h"

#include <stdlib.h>
#include <string.h>

static uint8_t *mask_of(const bsk_layout *layout) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  uint8_t *mask = zeroed(grid.batch * grid.heads * bsk_layout_block_rows(layout),
                         bsk_layout_block_cols(layout) + 1);
  assert_ok(bsk_layout_to_mask(layout, mask));
  return mask;
}

// The most blocks in any of `groups` stretches of a mask.
static int64_t fullest(const uint8_t *mask, int64_t groups, int64_t length) {
  int64_t most = 1;
  for (int64_t group = 0; group < groups; group++) {
    int64_t count = 0;
    for (int64_t i = 0; i < length; i++) count += mask[group * length + i];
    most = count > most ? count : most;
  }
  return most;
}

twin twin_new(bsk_context *context, const bsk_layout *layout, int64_t spare) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const int64_t patterns = grid.batch * grid.heads;
  const int64_t rows = bsk_layout_block_rows(layout), cols = bsk_layout_block_cols(layout);
  uint8_t *mask = mask_of(layout);
  twin made;
  assert_ok(bsk_layout_dynamic(
      grid,
      BSK_CAPACITY(.row_blocks = fullest(mask, patterns * rows, cols) + spare,
                   .pattern_blocks = fullest(mask, patterns, rows * cols) + spare),
      &made.layout));
  free(mask);
  made.topology = buffer_new(context, bsk_topology_bytes(made.layout), 16);
  twin_set(&made, layout);
  return made;
}

void twin_set(twin *dynamic, const bsk_layout *layout) {
  bsk_context *context = dynamic->topology.context;
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const bsk_operand in =
      bsk_batched(bsk_dense(bsk_layout_block_rows(layout), bsk_layout_block_cols(layout), BSK_U8),
                  grid.batch, grid.heads);
  bsk_plan *plan;
  assert_ok(bsk_topology_plan(
      context, BSK_TOPOLOGY(.layout = dynamic->layout, .source = BSK_FROM_MASK, .in = in), &plan));
  buffer source = buffer_new(context, bsk_operand_bytes(in), 16);
  buffer workspace = buffer_new(context, bsk_plan_workspace_bytes(plan), 16);
  uint8_t *mask = mask_of(layout);
  assert_ok(bsk_copy(context, source.data, mask, source.bytes, NULL));
  assert_ok(bsk_topology(plan,
                         BSK_TOPOLOGY_ARGS(.in = source.data, .out = dynamic->topology.data,
                                           .workspace = workspace.data,
                                           .workspace_bytes = workspace.bytes),
                         NULL));
  assert_ok(bsk_wait(context, NULL));
  free(mask);
  buffer_free(&source);
  buffer_free(&workspace);
  bsk_plan_destroy(plan);
}

void twin_free(twin *dynamic) {
  buffer_free(&dynamic->topology);
  bsk_layout_destroy(dynamic->layout);
}

bsk_operand twin_operand(const twin *dynamic, bsk_operand operand) {
  operand.layout = dynamic->layout;
  return bsk_batched(operand, operand.batch, operand.heads);
}

twin twin_after_full(bsk_context *context, const bsk_layout *layout) {
  bsk_layout *full;
  assert_ok(bsk_layout_full(bsk_layout_grid(layout), &full));
  twin made = twin_new(context, full, 0);
  twin_set(&made, layout);
  bsk_layout_destroy(full);
  return made;
}

// What the dynamic memory should hold, given the static.
static uint8_t *spread_out(const pair *it) {
  const bsk_operand *fixed = &it->fixed.operand;
  size_t used = it->memory.bytes, room = used;
  if (fixed->layout) {
    used = bsk_operand_bytes(bsk_sparse(fixed->layout, fixed->type));
    room = bsk_operand_bytes(bsk_sparse(it->operand.layout, fixed->type));
  }
  uint8_t *bytes = memset(zeroed(it->memory.bytes, 1), POISON, it->memory.bytes);
  for (size_t slab = 0; used && slab < it->fixed.memory.bytes / used; slab++)
    assert_ok(bsk_copy(it->memory.context, bytes + slab * room,
                       (char *)it->fixed.data + slab * used, used, NULL));
  return bytes;
}

pair pair_new(tensor fixed, const twin *dynamic) {
  bsk_context *context = fixed.memory.context;
  pair it = {.fixed = fixed, .operand = fixed.operand};
  if (dynamic) {
    it.operand = twin_operand(dynamic, fixed.operand);
    it.topology = dynamic->topology.data;
  }
  it.memory = buffer_new(context, bsk_operand_bytes(it.operand), it.operand.alignment);
  uint8_t *bytes = spread_out(&it);
  assert_ok(bsk_copy(context, it.memory.data, bytes, it.memory.bytes, NULL));
  free(bytes);
  return it;
}

void pair_verify_and_free(pair *it, int seed, const bsk_plan *plan) {
  uint8_t *expected = spread_out(it), *actual = zeroed(it->memory.bytes, 1);
  assert_ok(bsk_copy(it->memory.context, actual, it->memory.data, it->memory.bytes, NULL));
  for (size_t i = 0; i < it->memory.bytes; i++)
    if (actual[i] != expected[i])
      fail_test("seed %d, on %s: byte %zu is %#x, not %#x", seed, bsk_plan_variant(plan), i,
                actual[i], expected[i]);
  free(expected);
  free(actual);
  tensor_free(&it->fixed);
  buffer_free(&it->memory);
}
