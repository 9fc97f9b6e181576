// A mixture-of-experts layer. Tokens are gathered expert by expert, and a block-diagonal layout
// then makes each of the two products serve all experts at once.
#include "example.h"

enum { TOKENS = 100, HIDDEN = 64, EXPERTS = 4, WIDTH = 64, BLOCK = 32 };
enum { MAX_ROWS = TOKENS + EXPERTS * BLOCK };

static float x[TOKENS][HIDDEN], up[EXPERTS * WIDTH][HIDDEN], down[EXPERTS * WIDTH][HIDDEN];

// A stand-in for a router. The last expert gets no token.
static int expert_of(int token) { return token % 7 % 3; }

static double expected_output(int token, int feature) {
  double sum = 0;
  for (int unit = expert_of(token) * WIDTH; unit < (expert_of(token) + 1) * WIDTH; unit++) {
    double hidden = 0;
    for (int i = 0; i < HIDDEN; i++) hidden += x[token][i] * up[unit][i];
    sum += fmax(hidden, 0) * down[unit][feature];
  }
  return sum;
}

int main(void) {
  // Each expert's tokens fill whole blocks; index -1 gathers zeros and scatters nowhere.
  float token_of_row[MAX_ROWS];
  int64_t rows = 0, block_rows[EXPERTS], block_cols[EXPERTS];
  for (int expert = 0; expert < EXPERTS; expert++) {
    const int64_t first = rows;
    for (int token = 0; token < TOKENS; token++)
      if (expert_of(token) == expert) token_of_row[rows++] = (float)token;
    while (rows % BLOCK) token_of_row[rows++] = -1;
    block_rows[expert] = (rows - first) / BLOCK;
    block_cols[expert] = WIDTH / BLOCK;
  }
  bsk_context *context;
  bsk_layout *layout;
  check(bsk_context_create(NULL, &context));
  check(bsk_layout_block_diagonal(bsk_grid(rows, EXPERTS * WIDTH, BLOCK), EXPERTS, block_rows,
                                  block_cols, &layout));
  const bsk_operand tokens = bsk_dense(TOKENS, HIDDEN, BSK_F16),
                    routed = bsk_dense(rows, HIDDEN, BSK_F16);
  const bsk_operand weights = bsk_dense(EXPERTS * WIDTH, HIDDEN, BSK_F16);
  const bsk_operand index = bsk_dense(rows, 1, BSK_I32), hidden = bsk_sparse(layout, BSK_F16);

  for (int token = 0; token < TOKENS; token++) fill_randomly(x[token], HIDDEN);
  for (int unit = 0; unit < EXPERTS * WIDTH; unit++)
    fill_randomly(up[unit], HIDDEN), fill_randomly(down[unit], HIDDEN);
  void *x_data = upload(context, tokens, (float *)x),
       *index_data = upload(context, index, token_of_row);
  void *up_data = upload(context, weights, (float *)up),
       *down_data = upload(context, weights, (float *)down);
  void *routed_data = allocate(context, bsk_operand_bytes(routed));
  void *hidden_data = allocate(context, bsk_operand_bytes(hidden));

  bsk_plan *gather, *scatter;
  check(bsk_gather_plan(
      context, BSK_GATHER(.in = tokens, .index = index, .out = routed, .axis = BSK_AXIS_ROW),
      &gather));
  check(bsk_scatter_plan(
      context, BSK_SCATTER(.in = routed, .index = index, .out = tokens, .axis = BSK_AXIS_ROW),
      &scatter));
  const size_t workspace_bytes = bsk_plan_workspace_bytes(scatter);
  void *workspace = allocate(context, workspace_bytes);

  check(bsk_gather(gather, BSK_GATHER_ARGS(.in = x_data, .index = index_data, .out = routed_data),
                   NULL));
  multiply_once(context,
                BSK_MATMUL(.a = routed, .b = bsk_transposed(weights), .out = hidden,
                           .activation = BSK_ACTIVATION_RELU),
                BSK_MATMUL_ARGS(.a = routed_data, .b = up_data, .out = hidden_data));
  multiply_once(context, BSK_MATMUL(.a = hidden, .b = weights, .out = routed),
                BSK_MATMUL_ARGS(.a = hidden_data, .b = down_data, .out = routed_data));
  check(bsk_scatter(scatter,
                    BSK_SCATTER_ARGS(.in = routed_data, .index = index_data, .out = x_data,
                                     .workspace = workspace, .workspace_bytes = workspace_bytes),
                    NULL));

  static float y[TOKENS * HIDDEN];
  download(context, tokens, x_data, y);
  for (int i = 0; i < TOKENS * HIDDEN; i++)
    expect_near("an output", y[i], expected_output(i / HIDDEN, i % HIDDEN), 0.02);
  printf("%d tokens went through their experts\n", TOKENS);

  void *memory[] = {x_data, index_data, up_data, down_data, routed_data, hidden_data, workspace};
  for (int i = 0; i < 7; i++) bsk_free(context, memory[i]);
  bsk_plan_destroy(gather);
  bsk_plan_destroy(scatter);
  bsk_layout_destroy(layout);
  bsk_context_destroy(context);
}
