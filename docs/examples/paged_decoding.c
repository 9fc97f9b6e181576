// Decoding a batch of uneven sequences over a paged cache, in one CUDA graph. At each step every
// key head attends to the pages whose mean key is closest to its queries. Without a GPU the same
// calls run on the CPU.
#include <stdbool.h>

#include "graph.h"

enum { BATCH = 3, KEY_HEADS = 2, GROUP = 4, HEADS = KEY_HEADS * GROUP, SIZE = 64 };
enum { PAGE = 16, MOST_PAGES = 64, POOL_PAGES = 100, TOP = 4, STEPS = 3 };

typedef uint16_t token[SIZE]; // bf16

typedef struct layer {
  bsk_context *context;
  bsk_plan *pool, *score, *choose, *attend;
  void *q, *out, *q_means, *scores, *topology, *workspace;
  size_t workspace_bytes;

  // The cache, and the host's account of it.
  token *k, *v, *k_means;
  int32_t *page_table, *lengths;
  int32_t host_table[BATCH][MOST_PAGES], host_lengths[BATCH], pages_used;
} layer;

// Plans know only how long a sequence may get.
static void plan_layer(layer *it) {
  const bsk_operand q = bsk_interleaved_heads(BATCH, 1, HEADS, SIZE, BSK_BF16);
  const bsk_operand pool = bsk_interleaved_heads(POOL_PAGES, PAGE, KEY_HEADS, SIZE, BSK_BF16);
  const bsk_operand groups = bsk_batched(bsk_dense(GROUP, SIZE, BSK_BF16), BATCH, KEY_HEADS);
  const bsk_operand q_means = bsk_batched(bsk_dense(1, SIZE, BSK_BF16), BATCH, KEY_HEADS);
  const bsk_operand k_means = bsk_batched(bsk_dense(MOST_PAGES, SIZE, BSK_BF16), BATCH, KEY_HEADS);
  const bsk_operand scores = bsk_batched(bsk_dense(1, MOST_PAGES, BSK_F32), BATCH, KEY_HEADS);
  bsk_layout *dynamic;
  check(bsk_layout_dynamic(bsk_grid_batched(bsk_grid(1, MOST_PAGES * PAGE, PAGE), BATCH, KEY_HEADS),
                           BSK_CAPACITY(.row_blocks = TOP, .traversal = BSK_ROWS_ONLY), &dynamic));

  bsk_context *context = it->context;
  check(bsk_block_means_plan(context, BSK_SUMMARY(.in = groups, .out = q_means, .block = 16),
                             &it->pool));
  check(bsk_matmul_plan(
      context, BSK_MATMUL(.a = q_means, .b = bsk_transposed(k_means), .out = scores), &it->score));
  check(bsk_topology_plan(
      context, BSK_TOPOLOGY(.layout = dynamic, .source = BSK_FROM_TOP_OF_ROW, .in = scores),
      &it->choose));
  check(bsk_attention_plan(context,
                           BSK_ATTENTION(.layout = dynamic, .q = q, .k = pool, .v = pool, .out = q,
                                         .page_table = bsk_dense(BATCH, MOST_PAGES, BSK_I32),
                                         .lengths = BSK_LENGTHS_KEYS),
                           &it->attend));

  it->q = allocate(context, bsk_operand_bytes(q));
  it->out = allocate(context, bsk_operand_bytes(q));
  it->k = allocate(context, bsk_operand_bytes(pool));
  it->v = allocate(context, bsk_operand_bytes(pool));
  it->q_means = allocate(context, bsk_operand_bytes(q_means));
  it->scores = allocate(context, bsk_operand_bytes(scores));
  it->page_table = allocate(context, sizeof it->host_table);
  it->lengths = allocate(context, sizeof it->host_lengths);
  it->topology = allocate(context, bsk_topology_bytes(dynamic));
  it->workspace_bytes = bsk_plan_workspace_bytes(it->score) + bsk_plan_workspace_bytes(it->choose) +
                        bsk_plan_workspace_bytes(it->attend);
  it->workspace = allocate(context, it->workspace_bytes);
  bsk_layout_destroy(dynamic);

  // A page that does not exist yet scores NaN, and so is never chosen.
  static float unused[BATCH * KEY_HEADS * MOST_PAGES * SIZE];
  for (size_t i = 0; i < sizeof unused / sizeof *unused; i++) unused[i] = NAN;
  it->k_means = upload(context, k_means, unused);
}

static void decode(const void *closure, bsk_stream stream) {
  const layer *it = closure;
  check(bsk_block_means(it->pool, BSK_SUMMARY_ARGS(.in = it->q, .out = it->q_means), stream));
  check(bsk_matmul(it->score,
                   BSK_MATMUL_ARGS(.a = it->q_means, .b = it->k_means, .out = it->scores,
                                   .workspace = it->workspace,
                                   .workspace_bytes = it->workspace_bytes),
                   stream));
  check(bsk_topology(it->choose,
                     BSK_TOPOLOGY_ARGS(.in = it->scores, .out = it->topology,
                                       .workspace = it->workspace,
                                       .workspace_bytes = it->workspace_bytes),
                     stream));
  check(bsk_attention(it->attend,
                      BSK_ATTENTION_ARGS(.q = it->q, .k = it->k, .v = it->v, .out = it->out,
                                         .key_lengths = it->lengths, .page_table = it->page_table,
                                         .topology = it->topology, .workspace = it->workspace,
                                         .workspace_bytes = it->workspace_bytes),
                      stream));
}

// Writes `count` tokens that are 16 in one element, and 0 elsewhere.
static void write_tokens(const layer *it, token *to, int count, int element) {
  token tokens[HEADS] = {{0}};
  for (int i = 0; i < count; i++)
    check(bsk_from_floats(BSK_BF16, &(float){16}, 1, &tokens[i][element]));
  check(bsk_copy(it->context, to, tokens, count * sizeof(token), NULL));
}

// Stands in for a model. Every key and value of a sequence's page p points along element p.
static void append_token(layer *it, int sequence) {
  const int position = it->host_lengths[sequence]++, page = position / PAGE;
  if (position % PAGE == 0) {
    it->host_table[sequence][page] = it->pages_used++;
    for (int head = 0; head < KEY_HEADS; head++)
      write_tokens(it, it->k_means + (sequence * KEY_HEADS + head) * MOST_PAGES + page, 1, page);
  }
  const int slot = it->host_table[sequence][page] * PAGE + position % PAGE;
  write_tokens(it, it->k + slot * KEY_HEADS, KEY_HEADS, page);
  write_tokens(it, it->v + slot * KEY_HEADS, KEY_HEADS, page);
}

static int last_page(const layer *it, int sequence) {
  return (it->host_lengths[sequence] - 1) / PAGE;
}

int main(void) {
  static layer it;
  check(bsk_context_create(NULL, &it.context));
  plan_layer(&it);
  const bool on_gpu = bsk_context_backend(it.context) == BSK_BACKEND_CUDA;
  cudaGraphExec_t graph = on_gpu ? capture(decode, &it) : NULL;

  static const int prompts[BATCH] = {15, 302, 1007};
  for (int sequence = 0; sequence < BATCH; sequence++)
    for (int i = 0; i < prompts[sequence]; i++) append_token(&it, sequence);

  for (int step = 0; step < STEPS; step++) {
    for (int sequence = 0; sequence < BATCH; sequence++) { // each seeks its newest page
      append_token(&it, sequence);
      write_tokens(&it, (token *)it.q + sequence * HEADS, HEADS, last_page(&it, sequence));
    }
    check(bsk_copy(it.context, it.page_table, it.host_table, sizeof it.host_table, NULL));
    check(bsk_copy(it.context, it.lengths, it.host_lengths, sizeof it.host_lengths, NULL));
    if (on_gpu)
      check_cuda(cudaGraphLaunch(graph, NULL));
    else
      decode(&it, NULL);
    float out[BATCH * HEADS][SIZE];
    download(it.context, bsk_dense(BATCH * HEADS, SIZE, BSK_BF16), it.out, out[0]);
    for (int head = 0; head < BATCH * HEADS; head++)
      expect_near("the value sought", out[head][last_page(&it, head / HEADS)], 16, 0.1);
  }
  printf("%d steps of %d sequences each found their pages, on %s\n", STEPS, BATCH,
         bsk_context_device_name(it.context));

  if (on_gpu) check_cuda(cudaGraphExecDestroy(graph));
  void *memory[] = {it.q,      it.out,      it.k,         it.v,          it.q_means, it.k_means,
                    it.scores, it.topology, it.workspace, it.page_table, it.lengths};
  for (size_t i = 0; i < sizeof memory / sizeof *memory; i++) bsk_free(it.context, memory[i]);
  bsk_plan *plans[] = {it.pool, it.score, it.choose, it.attend};
  for (int i = 0; i < 4; i++) bsk_plan_destroy(plans[i]);
  bsk_context_destroy(it.context);
}
