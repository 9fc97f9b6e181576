#include "hardening/experts.h"

#include "hardening/describe.h"

ADAPT(route, bsk_route_plan)
ADAPT(combine, bsk_combine_plan)
ADAPT(combine_backward, bsk_combine_plan)
ADAPT(quantise, bsk_quantise_plan)

// The tokens are one matrix, in the memory of a batch with a matrix for each group.
#define TOKENS(op, name, batch_of, traits)                                                         \
  (PARAMETER(op, name, stacked(batch_of), 0), POINTER(op, name, batch_of, traits))

static bsk_operand stacked(bsk_operand operand) {
  const bsk_operand one = bsk_dense(operand.batch * operand.rows, operand.cols, operand.type);
  return operand.orientation == BSK_TRANSPOSED ? bsk_transposed(one) : one;
}

// They are so narrow that the scale's density would leave a block row nothing.
static bsk_operand weights(call *it, int32_t block, bsk_type type) {
  if (!block) return deep(it, type);
  assert_ok(
      bsk_layout_random(bsk_grid(it->size.cols, it->size.width, block), 0.5, 0, &it->layouts[0]));
  return bsk_batched(bsk_sparse(it->layouts[0], type), it->size.batch, 1);
}

static void start_grouped(call *it, bsk_ragged ragged, bsk_gathered gathered) {
  start_matmul(it);
  CHOICE(matmul, ragged, ragged), CHOICE(matmul, gathered, gathered);
  POINTER(matmul, offsets, bsk_dense(1, it->size.batch + 1, BSK_I32), READ | SEQUENCES);
  if (gathered) POINTER(matmul, sources, column(it, BSK_I32), READ);
  EXTENT(matmul, source_rows);
}

void gated_groups(call *it, int32_t block) {
  start_grouped(it, BSK_RAGGED_M, BSK_GATHERED_A);
  TOKENS(matmul, a, tall(it, BSK_BF16), READ);
  OPERAND(matmul, b, bsk_transposed(weights(it, block, BSK_BF16)), READ | ANY_SHAPE);
  TOKENS(matmul, out, dense(it, it->size.rows, it->size.cols / 2, BSK_BF16), WRITTEN);
  CHOICE(matmul, activation, BSK_ACTIVATION_SWIGLU);
  CHOICE(matmul, second_output, BSK_SECOND_OUTPUT_PRE_ACTIVATION);
  POINTER(matmul, second_output, whole(it, BSK_BF16), WRITTEN);
}

void gradient_of_gates(call *it, int32_t block) {
  const bsk_operand gates = dense(it, it->size.rows, 2 * it->size.width, BSK_F16);
  start_grouped(it, BSK_RAGGED_M, BSK_GATHERED_NONE);
  TOKENS(matmul, a, whole(it, BSK_F16), READ);
  OPERAND(matmul, b, weights(it, block, BSK_F16), READ | ANY_SHAPE);
  TOKENS(matmul, out, gates, WRITTEN);
  CHOICE(matmul, activation, BSK_ACTIVATION_GEGLU_GRADIENT),
      POINTER(matmul, saved_input, gates, READ);
}

void sums_of_groups(call *it, int32_t block) {
  start_grouped(it, BSK_RAGGED_K, BSK_GATHERED_B);
  TOKENS(matmul, a, bsk_transposed(whole(it, BSK_F16)), READ);
  TOKENS(matmul, b, tall(it, BSK_F16), READ);
  OPERAND(matmul, out, weights(it, block, BSK_F32), WRITTEN | ANY_SHAPE);
}

void scaled_groups(call *it, int32_t block) {
  const int64_t across = (it->size.width + 127) / 128;
  start_grouped(it, BSK_RAGGED_M, BSK_GATHERED_NONE);
  TOKENS(matmul, a, tall(it, BSK_F8_E4M3), READ);
  OPERAND(matmul, b, bsk_transposed(weights(it, block, BSK_F8_E4M3)), READ | ANY_SHAPE);
  TOKENS(matmul, out, whole(it, BSK_BF16), WRITTEN);
  CHOICE(matmul, a_scale, BSK_PER_1X128), CHOICE(matmul, b_scale, BSK_PER_128X128);
  POINTER(matmul, a_scale, dense(it, it->size.rows, across, BSK_F32), READ);
  POINTER(matmul, b_scale, dense(it, it->size.cols / 128, across, BSK_F32), READ);
}

// Some of the ids that a stage draws are too large.
void route(call *it, int32_t choices) {
  const bsk_operand ids = dense(it, it->size.rows, choices, BSK_I32);
  START(route), WORKSPACE(route), EXTENT(route, tokens), CHOICE(route, reserved, 0);
  it->params.route.experts = 200;
  PARAMETER(route, ids, stacked(ids), ANY_SHAPE), POINTER(route, ids, ids, READ);
  POINTER(route, offsets, bsk_dense(1, 201, BSK_I32), WRITTEN | TOTAL);
  POINTER(route, rows, ids, WRITTEN | TOTAL), POINTER(route, sources, ids, WRITTEN | TOTAL);
  POINTER(route, order, ids, WRITTEN | TOTAL | OPTIONAL);
  POINTER(route, bad_ids, bsk_dense(1, 1, BSK_I32), WRITTEN | TOTAL | OPTIONAL);
}

#define COMBINING(op, choices)                                                                     \
  START(op), EXTENT(op, tokens), EXTENT(op, in_rows);                                              \
  PARAMETER(op, in, stacked(tall(it, BSK_BF16)), 0);                                               \
  PARAMETER(op, out, stacked(tall(it, BSK_F16)), 0);                                               \
  PARAMETER(op, rows, stacked(dense(it, it->size.rows, choices, BSK_I32)), 0);                     \
  TOKENS(op, weights, dense(it, it->size.rows, choices, BSK_F32), READ)

void combine(call *it, int32_t choices) {
  COMBINING(combine, choices);
  POINTER(combine, in, tall(it, BSK_BF16), READ), POINTER(combine, out, tall(it, BSK_F16), WRITTEN);
  POINTER(combine, rows, dense(it, it->size.rows, choices, BSK_I32), READ);
}

// Each token has a row of its own, so that all of d_in is written.
void combine_backward(call *it, int32_t block) {
  (void)block;
  COMBINING(combine_backward, 1);
  POINTER(combine_backward, in, tall(it, BSK_BF16), READ | IN_PLACE);
  POINTER(combine_backward, rows, column(it, BSK_I32), READ | COUNTS_UP);
  POINTER(combine_backward, d_out, tall(it, BSK_F16), READ);
  POINTER(combine_backward, d_in, tall(it, BSK_BF16), WRITTEN);
  POINTER(combine_backward, d_weights, column(it, BSK_F32), WRITTEN);
}

void quantise(call *it, int32_t height) {
  START(quantise), EXTENT(quantise, rows), CHOICE(quantise, reserved, 0);
  CHOICE(quantise, spread, height == 1 ? BSK_PER_1X128 : BSK_PER_128X128);
  OPERAND(quantise, in, whole(it, BSK_BF16), READ);
  OPERAND(quantise, out, whole(it, BSK_F8_E4M3), WRITTEN);
  POINTER(quantise, scales, dense(it, it->size.rows / height, it->size.cols / 128, BSK_F32),
          WRITTEN);
}
