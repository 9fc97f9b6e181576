// Attention over a window plus global tokens: fused, and again from its three steps.
#include "example.h"

enum { HEADS = 2, TOKENS = 512, SIZE = 64, BLOCK = 64, COUNT = HEADS * TOKENS * SIZE };

static bsk_layout *window_plus_global(void) {
  const bsk_block_grid grid = bsk_grid(TOKENS, TOKENS, BLOCK);
  const int64_t global_tokens[] = {0};
  bsk_layout *window, *global, *both;
  check(bsk_layout_window(grid, BLOCK, BSK_BIDIRECTIONAL, BSK_DIAGONAL_TOP_LEFT, &window));
  check(bsk_layout_global(grid, global_tokens, 1, &global));
  check(bsk_layout_union(window, global, &both));
  bsk_layout_destroy(window);
  bsk_layout_destroy(global);
  return both;
}

int main(void) {
  bsk_context *context;
  check(bsk_context_create(NULL, &context));
  bsk_layout *layout = window_plus_global();
  const bsk_operand tokens = bsk_batched(bsk_dense(TOKENS, SIZE, BSK_F16), 1, HEADS);
  const bsk_operand scores = bsk_batched(bsk_sparse(layout, BSK_F16), 1, HEADS);

  static float values[3][COUNT], fused[COUNT], stepwise[COUNT];
  for (int i = 0; i < 3; i++) fill_randomly(values[i], COUNT);
  void *q = upload(context, tokens, values[0]), *k = upload(context, tokens, values[1]);
  void *v = upload(context, tokens, values[2]), *out = allocate(context, bsk_operand_bytes(tokens));
  const float scale = 1 / sqrtf(SIZE);

  bsk_plan *attention, *softmax;
  check(bsk_attention_plan(
      context,
      BSK_ATTENTION(.layout = layout, .q = tokens, .k = tokens, .v = tokens, .out = tokens),
      &attention));
  const size_t workspace_bytes = bsk_plan_workspace_bytes(attention);
  void *workspace = allocate(context, workspace_bytes);
  check(bsk_attention(attention,
                      BSK_ATTENTION_ARGS(.q = q, .k = k, .v = v, .out = out, .workspace = workspace,
                                         .workspace_bytes = workspace_bytes),
                      NULL));
  download(context, tokens, out, fused);

  void *p = allocate(context, bsk_operand_bytes(scores));
  multiply_once(context, BSK_MATMUL(.a = tokens, .b = bsk_transposed(tokens), .out = scores),
                BSK_MATMUL_ARGS(.a = q, .b = k, .out = p, .alpha = &scale));
  check(bsk_softmax_plan(context, BSK_SOFTMAX(.x = scores, .y = scores), &softmax));
  check(bsk_softmax(softmax, BSK_SOFTMAX_ARGS(.x = p, .y = p), NULL));
  multiply_once(context, BSK_MATMUL(.a = scores, .b = tokens, .out = tokens),
                BSK_MATMUL_ARGS(.a = p, .b = v, .out = out));
  download(context, tokens, out, stepwise);

  for (int i = 0; i < COUNT; i++) expect_near("a fused output", fused[i], stepwise[i], 1e-3);
  printf("both ways agree, with %.0f%% of the blocks\n", 100 * bsk_layout_density(layout));

  void *memory[] = {q, k, v, out, workspace, p};
  for (int i = 0; i < 6; i++) bsk_free(context, memory[i]);
  bsk_plan_destroy(attention);
  bsk_plan_destroy(softmax);
  bsk_layout_destroy(layout);
  bsk_context_destroy(context);
}
