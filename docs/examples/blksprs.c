// blksprs's attention with a relative embedding, on packed Q, K and V: once from the tokens'
// positions, and once from coordinates of any kind.
#include <stdbool.h>

#include "example.h"

enum { TOKENS = 96, SIZE = 32, BLOCK = 16, RELATION_MIN = -3, RELATION_MAX = 12 };
enum { ENTRIES = RELATION_MAX - RELATION_MIN + 1, COUNT = TOKENS * SIZE };
enum { Q, K, V, D_OUT, OUT, D_Q, D_K, D_V, TENSORS };

static bsk_context *context;
static void *owned[32];
static int owned_count;

static void *own(void *memory) { return owned[owned_count++] = memory; }
static void *room_for(bsk_operand operand) {
  return own(allocate(context, bsk_operand_bytes(operand)));
}

static void *moved(bsk_operand from, const void *values, bsk_operand to) {
  void *result = room_for(to);
  bsk_plan *plan;
  check(bsk_move_plan(context, BSK_MOVE(.in = from, .out = to), &plan));
  check(bsk_move(plan, BSK_MOVE_ARGS(.in = values, .out = result), NULL));
  check(bsk_wait(context, NULL));
  bsk_plan_destroy(plan);
  return result;
}

// Runs both passes with the one bias that the parameters have, and gives that bias's gradient.
static void *attend(const bsk_attention_params *params, void *const *at, const void *bias) {
  const bool is_table = params->relative_bias.format != BSK_NO_FORMAT;
  void *d_bias = room_for(is_table ? params->relative_bias : params->bias);
  float *lse = room_for(bsk_dense(TOKENS, 1, BSK_F32));
  bsk_plan *forward, *backward;
  check(bsk_attention_plan(context, params, &forward));
  check(bsk_attention_backward_plan(context, params, &backward));
  const size_t bytes = bsk_plan_workspace_bytes(forward) + bsk_plan_workspace_bytes(backward);
  void *workspace = own(allocate(context, bytes));
#define BOTH_PASSES                                                                                \
  .q = at[Q], .k = at[K], .v = at[V], .out = at[OUT], .lse = lse, .bias = is_table ? NULL : bias,  \
  .relative_bias = is_table ? bias : NULL, .workspace = workspace, .workspace_bytes = bytes
  check(bsk_attention(forward, BSK_ATTENTION_ARGS(BOTH_PASSES), NULL));
  check(bsk_attention_backward(
      backward,
      BSK_ATTENTION_BACKWARD_ARGS(BOTH_PASSES, .d_out = at[D_OUT], .d_q = at[D_Q], .d_k = at[D_K],
                                  .d_v = at[D_V], .d_bias = is_table ? NULL : d_bias,
                                  .d_relative_bias = is_table ? d_bias : NULL),
      NULL));
  check(bsk_wait(context, NULL));
  bsk_plan_destroy(forward);
  bsk_plan_destroy(backward);
  return d_bias;
}

static int clipped(int relation) {
  return relation < RELATION_MIN ? RELATION_MIN : relation > RELATION_MAX ? RELATION_MAX : relation;
}

// Holds the output to blksprs's formula: scale * q . k + q . R[clip(query - key) - min].
static void check_output(void *const *at, const float *embeddings) {
  static float x[TENSORS][TOKENS][SIZE];
  for (int i = Q; i <= OUT; i++)
    download(context, bsk_dense(TOKENS, SIZE, BSK_F32), at[i], &x[i][0][0]);
  for (int query = 0; query < TOKENS; query++) {
    double sums[SIZE] = {0}, total = 0;
    for (int key = 0; key <= query; key++) {
      const float *embedding = embeddings + (clipped(query - key) - RELATION_MIN) * SIZE;
      double score = 0;
      for (int i = 0; i < SIZE; i++)
        score += x[Q][query][i] * (x[K][key][i] / sqrt(SIZE) + embedding[i]);
      for (int i = 0; i < SIZE; i++) sums[i] += exp(score) * x[V][key][i];
      total += exp(score);
    }
    for (int i = 0; i < SIZE; i++)
      expect_near("an output", x[OUT][query][i], sums[i] / total, 1e-4);
  }
}

int main(void) {
  check(bsk_context_create(NULL, &context));
  bsk_layout *packing, *causal;
  check(bsk_layout_random(bsk_grid(TOKENS, SIZE, BLOCK), 0.5, 1, &packing));
  check(bsk_layout_causal(bsk_grid(TOKENS, TOKENS, BLOCK), BSK_DIAGONAL_TOP_LEFT, &causal));
  const bsk_operand packed = bsk_sparse(packing, BSK_F32),
                    tokens = bsk_dense(TOKENS, SIZE, BSK_F32);

  // Attention reads dense tokens, so packed ones are unpacked first.
  static float values[COUNT], embeddings[ENTRIES * SIZE], reversed[ENTRIES * SIZE];
  void *at[TENSORS];
  for (int i = 0; i < TENSORS; i++) {
    fill_randomly(values, COUNT);
    at[i] =
        i < OUT ? moved(packed, own(upload(context, packed, values)), tokens) : room_for(tokens);
  }

  // Each query's table is Q R^T. bsk counts key - query, so R's rows are reversed.
  fill_randomly(embeddings, ENTRIES * SIZE);
  for (int i = 0; i < ENTRIES * SIZE; i++)
    reversed[i] = embeddings[(ENTRIES - 1 - i / SIZE) * SIZE + i % SIZE];
  const bsk_operand r = bsk_dense(ENTRIES, SIZE, BSK_F32),
                    table = bsk_dense(TOKENS, ENTRIES, BSK_F32);
  void *table_data = room_for(table);
  multiply_once(
      context, BSK_MATMUL(.a = tokens, .b = bsk_transposed(r), .out = table),
      BSK_MATMUL_ARGS(.a = at[Q], .b = own(upload(context, r, reversed)), .out = table_data));
  const bsk_attention_params plain =
      *BSK_ATTENTION(.layout = causal, .q = tokens, .k = tokens, .v = tokens, .out = tokens,
                     .causality = BSK_CAUSAL);
  bsk_attention_params params = plain;
  params.relative_bias = table;
  params.relative_origin = RELATION_MAX;
  const void *d_table = attend(&params, at, table_data);
  check_output(at, embeddings);

  // With any coordinates, each score's entry is gathered from the table into a sparse bias.
  static float entries[TOKENS * TOKENS];
  for (int i = 0; i < TOKENS * TOKENS; i++)
    entries[i] = (float)(RELATION_MAX - clipped(i / TOKENS - i % TOKENS));
  const bsk_operand every_index = bsk_dense(TOKENS, TOKENS, BSK_I32);
  const bsk_operand index = bsk_sparse(causal, BSK_I32), bias = bsk_sparse(causal, BSK_F32);
  const void *index_data = moved(every_index, own(upload(context, every_index, entries)), index);
  void *bias_data = room_for(bias), *scattered = room_for(table);
  bsk_plan *gather, *scatter;
  check(bsk_gather_plan(context, BSK_GATHER(.in = table, .index = index, .out = bias), &gather));
  check(bsk_scatter_plan(
      context,
      BSK_SCATTER(.in = bias, .index = index, .out = table, .reduction = BSK_REDUCTION_SUM),
      &scatter));
  check(bsk_gather(gather, BSK_GATHER_ARGS(.in = table_data, .index = index_data, .out = bias_data),
                   NULL));
  params = plain;
  params.bias = bias;
  const void *d_bias = attend(&params, at, bias_data);
  check_output(at, embeddings);
  check(bsk_scatter(scatter, BSK_SCATTER_ARGS(.in = d_bias, .index = index_data, .out = scattered),
                    NULL));

  static float gradients[2][TOKENS * ENTRIES];
  download(context, table, d_table, gradients[0]);
  download(context, table, scattered, gradients[1]);
  for (int i = 0; i < TOKENS * ENTRIES; i++)
    expect_near("the table's gradient", gradients[0][i], gradients[1][i], 1e-4);
  puts("both ways give blksprs's output, and the same gradient");

  while (owned_count) bsk_free(context, owned[--owned_count]);
  bsk_plan_destroy(gather);
  bsk_plan_destroy(scatter);
  bsk_layout_destroy(packing);
  bsk_layout_destroy(causal);
  bsk_context_destroy(context);
}
