// A pruned linear layer, y = x W^T, and one step of gradient descent on the loss |y|^2 / 2.
#include "example.h"

enum { TOKENS = 64, INPUTS = 256, OUTPUTS = 128, BLOCK = 32, WEIGHTS = INPUTS * OUTPUTS / 4 };

static double dot(const float *a, const float *b, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += (double)a[i] * b[i];
  return sum;
}

int main(void) {
  bsk_context *context;
  bsk_layout *pruned;
  check(bsk_context_create(NULL, &context));
  check(bsk_layout_random(bsk_grid(OUTPUTS, INPUTS, BLOCK), 0.25, 1, &pruned));
  const bsk_operand w = bsk_sparse(pruned, BSK_F16), x = bsk_dense(TOKENS, INPUTS, BSK_F16);
  const bsk_operand y = bsk_dense(TOKENS, OUTPUTS, BSK_F16);

  static float weights[WEIGHTS], inputs[TOKENS * INPUTS], outputs[TOKENS * OUTPUTS];
  static float input_gradient[TOKENS * INPUTS];
  fill_randomly(weights, WEIGHTS);
  fill_randomly(inputs, TOKENS * INPUTS);
  void *w_data = upload(context, w, weights), *x_data = upload(context, x, inputs);
  void *y_data = allocate(context, bsk_operand_bytes(y));
  void *dx_data = allocate(context, bsk_operand_bytes(x));

  const bsk_matmul_params *forward = BSK_MATMUL(.a = x, .b = bsk_transposed(w), .out = y);
  const bsk_matmul_args *forward_args = BSK_MATMUL_ARGS(.a = x_data, .b = w_data, .out = y_data);
  multiply_once(context, forward, forward_args);
  download(context, y, y_data, outputs);
  const double loss = dot(outputs, outputs, TOKENS * OUTPUTS) / 2;

  // With this loss dy is y. Then dx = dy W, and x . dx is twice the loss.
  multiply_once(context, BSK_MATMUL(.a = y, .b = w, .out = x),
                BSK_MATMUL_ARGS(.a = y_data, .b = w_data, .out = dx_data));
  download(context, x, dx_data, input_gradient);
  expect_near("x . dx", dot(inputs, input_gradient, TOKENS * INPUTS), 2 * loss, 1e-3 * loss);

  // W -= rate * dy^T x, on the stored blocks only.
  const float minus_rate = -0.01f;
  multiply_once(
      context, BSK_MATMUL(.a = bsk_transposed(y), .b = x, .out = w),
      BSK_MATMUL_ARGS(.a = y_data, .b = x_data, .out = w_data, .alpha = &minus_rate, .beta = 1));
  multiply_once(context, forward, forward_args);
  download(context, y, y_data, outputs);
  const double new_loss = dot(outputs, outputs, TOKENS * OUTPUTS) / 2;
  printf("loss %.0f, and after one step %.0f\n", loss, new_loss);

  void *memory[] = {w_data, x_data, y_data, dx_data};
  for (int i = 0; i < 4; i++) bsk_free(context, memory[i]);
  bsk_layout_destroy(pruned);
  bsk_context_destroy(context);
  return new_loss < loss / 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
