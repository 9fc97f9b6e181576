// Failing each allocation in turn, and sharing a plan among threads.
#include <pthread.h>

#include "support/tensor.h"

// The linker sends the library's calls to these. Under ASan a leak then fails the program.
// NOLINTBEGIN(bugprone-reserved-identifier)
void *__real_calloc(size_t count, size_t bytes), *__wrap_calloc(size_t count, size_t bytes);
void *__real_realloc(void *memory, size_t bytes), *__wrap_realloc(void *memory, size_t bytes);

static _Thread_local int allocations_left = -1;
static bool fails_now(void) {
  if (allocations_left < 0) return false;
  return allocations_left-- == 0;
}

void *__wrap_calloc(size_t count, size_t bytes) {
  return fails_now() ? NULL : __real_calloc(count, bytes);
}
void *__wrap_realloc(void *memory, size_t bytes) {
  return fails_now() ? NULL : __real_realloc(memory, bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

typedef struct lender {
  bsk_context *context;
  int lent;
} lender;

static void *lend(void *user, size_t bytes) {
  lender *from = user;
  void *memory = NULL;
  if (!fails_now() && bsk_alloc(from->context, bytes, &memory) == BSK_OK) from->lent++;
  return memory;
}

static void take_back(void *user, void *memory) {
  lender *from = user;
  from->lent--;
  bsk_free(from->context, memory);
}

enum { SIDE = 2048, PLAN_KINDS = 8 };

static bsk_status plan_kind(bsk_context *context, const bsk_layout *layout, int kind,
                            bsk_plan **plan) {
  const bsk_operand sparse = bsk_sparse(layout, BSK_F16), square = bsk_dense(SIDE, SIDE, BSK_F16);
  const bsk_operand tokens = bsk_dense(SIDE, 64, BSK_F16), index = bsk_sparse(layout, BSK_I32);
  const bsk_attention_params *attention =
      BSK_ATTENTION(.layout = layout, .q = tokens, .k = tokens, .v = tokens, .out = tokens);
  switch (kind) {
  case 0:
    return bsk_matmul_plan(
        context, BSK_MATMUL(.a = bsk_transposed(sparse), .b = square, .out = square), plan);
  case 1:
    return bsk_matmul_plan(context, BSK_MATMUL(.a = square, .b = square, .out = sparse), plan);
  case 2:
    return bsk_matmul_plan(context, BSK_MATMUL(.a = sparse, .b = sparse, .out = sparse), plan);
  case 3: return bsk_attention_plan(context, attention, plan);
  case 4: return bsk_attention_backward_plan(context, attention, plan);
  case 5: return bsk_softmax_plan(context, BSK_SOFTMAX(.x = sparse, .y = sparse), plan);
  case 6:
    return bsk_gather_plan(context, BSK_GATHER(.in = sparse, .index = index, .out = sparse), plan);
  default:
    return bsk_scatter_plan(context, BSK_SCATTER(.in = sparse, .index = index, .out = sparse),
                            plan);
  }
}

static bsk_status build_and_plan(bsk_context *context, int kind) {
  bsk_layout *layout = NULL;
  bsk_plan *plan = NULL;
  bsk_status status = bsk_layout_random(bsk_grid(SIDE, SIDE, 64), 0.25, 1, &layout);
  if (status == BSK_OK) status = plan_kind(context, layout, kind, &plan);
  const bool consistent = (status == BSK_OK) == (plan != NULL);
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
  return consistent ? status : BSK_ERROR_INVALID;
}

static void each_allocation_may_fail(void **state) {
  const target *on = *state;
  lender device = {on->context, 0};
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = bsk_context_backend(on->context),
                                           .allocate = lend, .release = take_back, .user = &device),
                               &context));
  for (int kind = 0; kind < PLAN_KINDS; kind++) {
    assert_ok(build_and_plan(context, kind)); // CUDA allocates too, when it first loads a kernel
    for (int failing = 0;; failing++) {
      allocations_left = failing;
      const bsk_status status = build_and_plan(context, kind);
      const bool all_were_granted = allocations_left >= 0;
      allocations_left = -1;
      assert_int_equal(device.lent, 0);
      assert_int_equal(status, all_were_granted ? BSK_OK : BSK_ERROR_OUT_OF_MEMORY);
      if (all_were_granted) break;
    }
  }
  bsk_context_destroy(context);
}

enum { THREADS = 16, SMALL = 128 };

typedef struct worker {
  pthread_t thread;
  bsk_context *context;
  const bsk_plan *plan;
  const tensor *a, *b;
  tensor out;
  buffer workspace;
  float alpha;
  bsk_status status;
} worker;

// Each thread also plans, which shares the context and the layout.
static void *work(void *argument) {
  worker *self = argument;
  bsk_plan *own = NULL;
  self->status = bsk_matmul_plan(
      self->context,
      BSK_MATMUL(.a = self->a->operand, .b = self->b->operand, .out = self->out.operand), &own);
  for (int run = 0; run < 8 && self->status == BSK_OK; run++)
    self->status =
        bsk_matmul(self->plan,
                   BSK_MATMUL_ARGS(.a = self->a->data, .b = self->b->data, .out = self->out.data,
                                   .alpha = &self->alpha, .workspace = self->workspace.data,
                                   .workspace_bytes = self->workspace.bytes),
                   NULL);
  bsk_plan_destroy(own);
  return NULL;
}

static void threads_share_a_context_and_a_plan(void **state) {
  bsk_context *context = ((target *)*state)->context;
  bsk_layout *layout;
  assert_ok(bsk_layout_random(bsk_grid(SMALL, 2 * SMALL, 64), 0.5, 1, &layout));
  tensor a = tensor_new(context, bsk_sparse(layout, BSK_F16));
  tensor b = tensor_new(context, bsk_dense(2 * SMALL, 16, BSK_F16));
  const bsk_operand out = bsk_dense(SMALL, 16, BSK_F32);
  tensor_fill(&a, 1);
  tensor_fill(&b, 1);
  bsk_plan *plan;
  assert_ok(bsk_matmul_plan(
      context,
      BSK_MATMUL(.a = a.operand, .b = b.operand, .out = out, .split_k = BSK_SPLIT_K_ONE_KERNEL),
      &plan));
  worker workers[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (worker){.context = context,
                          .plan = plan,
                          .a = &a,
                          .b = &b,
                          .out = tensor_new(context, out),
                          .workspace = buffer_new(context, bsk_plan_workspace_bytes(plan), 16),
                          .alpha = (float)i};
    assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (worker *each = workers; each < workers + THREADS; each++) {
    assert_int_equal(pthread_join(each->thread, NULL), 0);
    assert_int_equal(each->status, BSK_OK);
    tensor_download(&each->out);
    for (int64_t i = 0; i < each->out.count; i++)
      assert_true(each->out.values[i] == each->alpha * SMALL);
    tensor_free(&each->out);
    buffer_free(&each->workspace);
  }
  tensor_free(&a);
  tensor_free(&b);
  bsk_plan_destroy(plan);
  bsk_layout_destroy(layout);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_allocation_may_fail),
      cmocka_unit_test(threads_share_a_context_and_a_plan),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
