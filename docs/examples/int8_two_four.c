// An int8 layer with 2:4 weights, y = x W^T, and a scale for each output.
#include "example.h"

enum { TOKENS = 16, INPUTS = 256, OUTPUTS = 128, WEIGHTS = OUTPUTS * INPUTS };

static void fill_with_integers(float *values, size_t count) {
  fill_randomly(values, count);
  for (size_t i = 0; i < count; i++) values[i] *= 120;
}

int main(void) {
  bsk_context *context;
  check(bsk_context_create(NULL, &context));
  const bsk_operand dense = bsk_dense(OUTPUTS, INPUTS, BSK_I8),
                    w = bsk_compressed(dense, BSK_FORMAT_2_4_V1);
  const bsk_operand x = bsk_dense(TOKENS, INPUTS, BSK_I8), y = bsk_dense(TOKENS, OUTPUTS, BSK_F32);

  static float weights[WEIGHTS], inputs[TOKENS * INPUTS], scales[OUTPUTS],
      outputs[TOKENS * OUTPUTS];
  fill_with_integers(weights, WEIGHTS);
  fill_with_integers(inputs, TOKENS * INPUTS);
  fill_randomly(scales, OUTPUTS);
  void *dense_data = upload(context, dense, weights), *x_data = upload(context, x, inputs);
  void *scale_data = upload(context, bsk_dense(1, OUTPUTS, BSK_F32), scales);
  void *w_data = allocate(context, bsk_operand_bytes(w)),
       *y_data = allocate(context, bsk_operand_bytes(y));

  // Done once; w_data is what you would store.
  bsk_plan *prune, *compress;
  check(bsk_prune_plan(context, BSK_PRUNE(.in = dense, .out = dense), &prune));
  check(bsk_compress_plan(context, BSK_COMPRESSION(.in = dense, .out = w), &compress));
  check(bsk_prune(prune, BSK_TWO_FOUR_ARGS(.in = dense_data, .out = dense_data), NULL));
  check(bsk_compress(compress, BSK_TWO_FOUR_ARGS(.in = dense_data, .out = w_data), NULL));

  multiply_once(context,
                BSK_MATMUL(.a = x, .b = bsk_transposed(w), .out = y, .b_scale = BSK_PER_COL),
                BSK_MATMUL_ARGS(.a = x_data, .b = w_data, .out = y_data, .b_scale = scale_data));

  download(context, dense, dense_data, weights);
  download(context, y, y_data, outputs);
  for (int token = 0; token < TOKENS; token++)
    for (int output = 0; output < OUTPUTS; output++) {
      double sum = 0;
      for (int i = 0; i < INPUTS; i++)
        sum += inputs[token * INPUTS + i] * weights[output * INPUTS + i];
      expect_near("an output", outputs[token * OUTPUTS + output], sum * scales[output], 0);
    }
  printf("the weights take %zu bytes in place of %d\n", bsk_operand_bytes(w), WEIGHTS);

  void *memory[] = {dense_data, x_data, scale_data, w_data, y_data};
  for (int i = 0; i < 5; i++) bsk_free(context, memory[i]);
  bsk_plan_destroy(prune);
  bsk_plan_destroy(compress);
  bsk_context_destroy(context);
}
