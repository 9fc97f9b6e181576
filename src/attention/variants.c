#include "attention/variants.h"

#include "core/arithmetic.h"
#include "plan/operand.h"

static bool all_dense_operands(const bsk_attention_problem *problem,
                               bool (*holds)(const bsk_operand *)) {
  const bsk_attention_params *asked = &problem->asked;
  const bsk_operand *operands[] = {&asked->q,     &asked->k,   &asked->v,   &asked->out,
                                   &asked->d_out, &asked->d_q, &asked->d_k, &asked->d_v};
  for (size_t i = 0; i < BSK_COUNT_OF(operands); i++)
    if (operands[i]->format != BSK_NO_FORMAT && !holds(operands[i])) return false;
  return true;
}

static bool has_aligned_tokens(const bsk_operand *operand) {
  return operand->orientation == BSK_AS_STORED && bsk_is_aligned(operand, 16);
}

static bool fits_tensor_map(const bsk_operand *operand) {
  const size_t bytes = bsk_operand_bytes(*operand);
  return bytes > 0 && bytes < UINT64_C(1) << 40 && (operand->row_stride || operand->rows == 1);
}

static const char *tensor_core_refusal(const bsk_attention_problem *problem) {
  if (problem->asked.q.type == BSK_F32) return "tensor cores need f16 or bf16";
  if (!all_dense_operands(problem, has_aligned_tokens))
    return "tensor cores need each token's elements adjacent, and aligned to 16 bytes";
  return NULL;
}

static const char *sm80_refusal(const bsk_variant *variant, const void *asked,
                                const bsk_device_facts *facts) {
  const bsk_attention_problem *problem = asked;
  const bsk_kernel *largest =
      bsk_attention_kernel((const bsk_attention_variant_row *)variant, problem,
                           problem->pass == BSK_FORWARD ? BSK_TASK_FORWARD : BSK_TASK_D_KEYS);
  if (largest && largest->shared_bytes > facts->shared_bytes)
    return "the device has too little shared memory for heads of this size";
  return tensor_core_refusal(problem);
}

static const char *sm90_refusal(const bsk_variant *variant, const void *asked,
                                const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_attention_problem *problem = asked;
  if (problem->widest > 128) return "it takes heads of up to 128";
  if (!all_dense_operands(problem, fits_tensor_map))
    return "TMA takes no operand that is empty, has 2^40 bytes or has a row stride of 0";
  if (problem->pass == BSK_BACKWARD && problem->block < 64)
    return "its backward pass needs blocks of 64 or more";
  return tensor_core_refusal(problem);
}

static const char *sm90_128_refusal(const bsk_variant *variant, const void *asked,
                                    const bsk_device_facts *facts) {
  const bsk_attention_problem *problem = asked;
  if (problem->block < 128) return "it needs blocks of 128 or more";
  if (problem->pass == BSK_BACKWARD && problem->asked.determinism == BSK_DETERMINISTIC)
    return "it sums d_q in an order that varies";
  return sm90_refusal(variant, problem, facts);
}

static const char *sm90_128_drawback(const bsk_variant *variant, const void *asked,
                                     const bsk_device_facts *facts) {
  (void)variant;
  const bsk_attention_problem *problem = asked;
  const bsk_attention_call *call = &problem->call;
  if (problem->pass == BSK_BACKWARD) return NULL;
  const int64_t small_tiles = bsk_ceil_div(call->queries, 64) * call->batch * call->heads;
  if (call->queries <= 64) return "half of each tile would be empty";
  return small_tiles <= facts->sm_count ? "smaller tiles keep more of the GPU busy" : NULL;
}

static const bsk_attention_variant_row sm90_128 = {
    .base = {"sm90-128", BSK_PATH_SM90, sm90_128_refusal, sm90_128_drawback},
    .shape = &bsk_attention_sm90_128_shape,
    .tasks = {[BSK_TASK_FORWARD] = BSK_SM90_KERNEL(bsk_attention_sm90_forward_128),
              [BSK_TASK_D_KEYS] = BSK_SM90_KERNEL(bsk_attention_sm90_d_all),
              [BSK_TASK_D_BIAS] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_d_bias)}};

static const bsk_attention_variant_row sm90_64 = {
    .base = {"sm90-64", BSK_PATH_SM90, sm90_refusal, NULL},
    .shape = &bsk_attention_sm90_64_shape,
    .tasks = {[BSK_TASK_FORWARD] = BSK_SM90_KERNEL(bsk_attention_sm90_forward_64),
              [BSK_TASK_D_QUERIES] = BSK_SM90_KERNEL(bsk_attention_sm90_d_queries),
              [BSK_TASK_D_KEYS] = BSK_SM90_KERNEL(bsk_attention_sm90_d_keys),
              [BSK_TASK_D_BIAS] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_d_bias)}};

static const bsk_attention_variant_row sm80 = {
    .base = {"sm80", BSK_PATH_SM80, sm80_refusal, NULL},
    .shape = &bsk_attention_sm80_shape,
    .tasks = {[BSK_TASK_FORWARD] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_forward),
              [BSK_TASK_D_QUERIES] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_d_queries),
              [BSK_TASK_D_KEYS] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_d_keys),
              [BSK_TASK_D_BIAS] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_d_bias)}};

static const bsk_attention_variant_row generic = {
    .base = {"generic", BSK_PATH_GENERIC, NULL, NULL}};
static const bsk_attention_variant_row cpu = {.base = {"cpu", BSK_PATH_CPU, NULL, NULL}};

static const bsk_variant *const rows[] = {&sm90_128.base, &sm90_64.base, &sm80.base, &generic.base,
                                          &cpu.base};

const bsk_variant_table bsk_attention_variants = {
    .operation = "attention", .variants = rows, .count = BSK_COUNT_OF(rows)};

const char *bsk_attention_variant(int index) {
  return bsk_variant_name(&bsk_attention_variants, index);
}

const bsk_kernel *bsk_attention_kernel(const bsk_attention_variant_row *variant,
                                       const bsk_attention_problem *problem,
                                       bsk_attention_task task) {
  if (variant == &generic) return BSK_PORTABLE_KERNEL(bsk_attention_generic_kernels[task]);
  const bsk_attention_kernels *kernels = variant->tasks[task];
  return kernels ? &kernels->of[problem->asked.q.type == BSK_BF16][bsk_padded_size(problem) / 128]
                 : NULL;
}
