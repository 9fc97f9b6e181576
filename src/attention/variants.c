#include "attention/variants.h"

#include "attention/decode.h"
#include "attention/pairs.h"
#include "core/arithmetic.h"
#include "host_device/attention_f32.h"
#include "host_device/bias_gradients.h"
#include "layout/layout.h"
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

static const char *token_refusal(const bsk_attention_problem *problem) {
  if (problem->widest > BSK_MAX_HEAD_SIZE) return "tensor cores take heads of up to 256";
  if (!all_dense_operands(problem, has_aligned_tokens))
    return "tensor cores need each token's elements adjacent, and aligned to 16 bytes";
  return NULL;
}

static const char *tensor_core_refusal(const bsk_attention_problem *problem) {
  return problem->asked.q.type == BSK_F32 ? "it needs f16 or bf16" : token_refusal(problem);
}

static const char *walk_refusal(const bsk_attention_problem *problem) {
  if (problem->asked.k.type == BSK_F8_E4M3) return "it takes no e4m3";
  if (problem->asked.layout->block_height < BSK_STRIP)
    return "it needs blocks of 16 queries or more";
  return tensor_core_refusal(problem);
}

static const char *shared_memory_refusal(const bsk_variant *variant,
                                         const bsk_attention_problem *problem,
                                         const bsk_device_facts *facts) {
  const bsk_kernel *largest =
      bsk_attention_kernel((const bsk_attention_variant_row *)variant, problem,
                           problem->pass == BSK_FORWARD ? BSK_TASK_FORWARD : BSK_TASK_D_KEYS);
  return largest && largest->shared_bytes > facts->shared_bytes
             ? "the device has too little shared memory for heads of this size"
             : NULL;
}

static const char *sm80_refusal(const bsk_variant *variant, const void *asked,
                                const bsk_device_facts *facts) {
  const char *reason = walk_refusal(asked);
  return reason ? reason : shared_memory_refusal(variant, asked, facts);
}

static const char *f32_refusal(const bsk_variant *variant, const void *asked,
                               const bsk_device_facts *facts) {
  const bsk_attention_problem *problem = asked;
  if (problem->asked.k.type != BSK_F32) return "it needs f32";
  if (problem->widest > BSK_F32_HEAD_SIZE) return "it takes heads of up to 128";
  const char *reason = token_refusal(problem);
  return reason ? reason : shared_memory_refusal(variant, problem, facts);
}

static const char *f32_drawback(const bsk_variant *variant, const void *asked,
                                const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_attention_problem *problem = asked;
  const bool has_short_sums = bsk_min(problem->call.q.view.cols, problem->call.v.view.cols) <= 32;
  return has_short_sums && problem->asked.precision != BSK_PRECISION_TF32
             ? "with heads of up to 32 it errs more than f32's own sums"
             : NULL;
}

static int64_t tiles_of(const bsk_attention_call *call, int32_t rows) {
  return bsk_tiles_of_head(call, BSK_BY_QUERIES, rows) * call->heads;
}

static const char *grouping_refusal(const bsk_attention_problem *problem) {
  const bsk_attention_call *call = &problem->call;
  if (call->heads == 0) return "it needs a head";
  if (tiles_of(call, 1) >= BSK_ENDLESS_SHARE)
    return "it takes fewer than 2^30 queries over all heads";
  return tensor_core_refusal(problem);
}

static const char *decode_refusal(const bsk_variant *variant, const void *asked,
                                  const bsk_device_facts *facts) {
  const bsk_attention_problem *problem = asked;
  const bsk_attention_call *call = &problem->call;
  if (problem->pass == BSK_BACKWARD && problem->asked.layout->block_height >= BSK_STRIP)
    return "its backward pass is for blocks of fewer than 16 queries";
  if (problem->pass == BSK_BACKWARD && !bsk_heads_share_patterns(problem))
    return "its backward pass needs one pattern for the heads that share a key head";
  if (problem->asked.k.type == BSK_F8_E4M3 && (call->k.view.cols % 16 || call->v.view.cols % 16))
    return "e4m3 heads must be multiples of 16 for it";
  const char *reason = grouping_refusal(problem);
  return reason ? reason : shared_memory_refusal(variant, problem, facts);
}

// A walk multiplies about twice as fast, but loads the keys again for each head, in tiles of 64
// queries, and cannot follow the lengths when it splits.
static const char *decode_drawback(const bsk_variant *variant, const void *asked,
                                   const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_attention_problem *problem = asked;
  const bsk_attention_call *call = &problem->call;
  if (walk_refusal(problem)) return NULL;
  const int64_t queries = call->packed[BSK_BY_QUERIES]
                              ? bsk_min(call->q.view.rows / bsk_max(call->batch, 1), call->queries)
                              : call->queries;
  if (2 * queries > BSK_STEP) return "the queries fill over half of a walk's tile";
  const bool shares_keys = call->group > 1 && bsk_heads_share_patterns(problem);
  return shares_keys || bsk_is_worth_splitting(call->keys) ? NULL
                                                           : "it has nothing to share or to split";
}

static const char *tma_refusal(const bsk_attention_problem *problem) {
  if (!all_dense_operands(problem, fits_tensor_map))
    return "TMA takes no operand that is empty, has 2^40 bytes or has a row stride of 0";
  if (bsk_is_paged(problem) && problem->asked.k.batch > 1 &&
      !(problem->asked.k.batch_stride && problem->asked.v.batch_stride))
    return "TMA takes no pages with a stride of 0";
  return NULL;
}

static const char *select_refusal(const bsk_variant *variant, const void *asked,
                                  const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_attention_problem *problem = asked;
  const bsk_attention_call *call = &problem->call;
  if (problem->pass == BSK_BACKWARD) return "it has no backward pass";
  if (problem->widest > 128) return "it takes heads of up to 128";
  if (problem->asked.k.type == BSK_F8_E4M3) return "it takes no e4m3";
  if (problem->asked.layout->block_width < BSK_STEP) return "it needs blocks of 64 or more keys";
  if (call->group > BSK_STRIP || !bsk_heads_share_patterns(problem))
    return "it needs at most 16 heads for each key head, with one pattern";
  const char *reason = tma_refusal(problem);
  return reason ? reason : grouping_refusal(problem);
}

static const char *select_drawback(const bsk_variant *variant, const void *asked,
                                   const bsk_device_facts *facts) {
  (void)variant;
  const bsk_attention_problem *problem = asked;
  const int32_t height = problem->asked.layout->block_height;
  if (height >= BSK_STRIP || height * problem->call.group > 2 * BSK_STRIP)
    return "a block row has enough queries and heads to share its keys";
  const bsk_decode_tiling tiling = bsk_select_tiling_of(problem);
  if (2 * problem->call.queries < BSK_SELECT_STRIPS * tiling.tokens ||
      tiling.count < facts->sm_count)
    return "it would leave strips or multiprocessors idle";
  return NULL;
}

static bool is_wide_backward(const bsk_attention_problem *problem) {
  return problem->pass == BSK_BACKWARD && problem->widest > 128;
}

static const char *sm90_refusal(const bsk_variant *variant, const void *asked,
                                const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_attention_problem *problem = asked;
  const bsk_layout *layout = problem->asked.layout;
  if (is_wide_backward(problem) && problem->asked.determinism == BSK_DETERMINISTIC)
    return "with heads of more than 128 it sums d_q in an order that varies";
  if (is_wide_backward(problem) && (layout->block_height < 64 || layout->block_width < 64))
    return "with heads of more than 128 its backward pass needs blocks of 64 or more";
  const char *reason = tma_refusal(problem);
  return reason ? reason : walk_refusal(problem);
}

static bool has_room_past_keys(const bsk_attention_problem *problem) {
  return problem->call.keys <= BSK_MAX_TOKENS - 128;
}

static const char *sm90_128_refusal(const bsk_variant *variant, const void *asked,
                                    const bsk_device_facts *facts) {
  const bsk_attention_problem *problem = asked;
  const bsk_layout *layout = problem->asked.layout;
  if (problem->pass == BSK_FORWARD && (layout->block_height < 128 || layout->block_width < 32))
    return "it needs blocks of 128 or more queries, by 32 or more keys";
  if (problem->widest > 128 && layout->block_width < BSK_STEP) // its tiles hide no quarters
    return "with heads of more than 128 it needs blocks of 64 or more keys";
  if (problem->pass == BSK_BACKWARD && (layout->block_height < 64 || layout->block_width < 128))
    return "its backward pass needs blocks of 64 or more queries, by 128 or more keys";
  if (is_wide_backward(problem) && !bsk_fits_192_128(problem))
    return "its backward pass takes keys of up to 192, and values of up to 128";
  if (layout->block_width < 128 && !has_room_past_keys(problem))
    return "with narrow blocks it needs room for a step past the last key";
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
  if (call->queries <= 64) return "half of each tile would be empty";
  return tiles_of(call, 64) <= facts->sm_count ? "smaller tiles keep more of the GPU busy" : NULL;
}

static const char *pairs_refusal(const bsk_variant *variant, const void *asked,
                                 const bsk_device_facts *facts) {
  const bsk_attention_problem *problem = asked;
  if (problem->asked.layout->block_width < 32) return "it needs blocks of 32 or more keys";
  if (problem->widest > 128) return "it takes heads of up to 128";
  if (problem->asked.lengths || problem->asked.packing || bsk_is_paged(problem))
    return "it takes no lengths, packed sequences or pages";
  if (!has_room_past_keys(problem)) return "it needs room for a step past the last key";
  return sm90_refusal(variant, problem, facts);
}

static const char *pairs_drawback(const bsk_variant *variant, const void *asked,
                                  const bsk_device_facts *facts) {
  const bsk_attention_problem *problem = asked;
  if (problem->pass == BSK_BACKWARD) return "its backward pass is that of sm90-64";
  if (problem->asked.bias.format || (problem->asked.mask.format && !problem->call.masks_keys))
    return "it does not fetch a bias or a mask ahead";
  const bsk_attention_call *call = &problem->call;
  if (tiles_of(call, 128) > facts->sm_count && tiles_of(call, 64) <= 2 * facts->sm_count)
    return "its odd tiles would make a second wave";
  const char *reason = sm90_128_drawback(variant, problem, facts);
  if (reason || bsk_pairs_pay(problem->asked.layout)) return reason;
  return "neighbouring rows are too short or uneven for the keys that they share";
}

static const bsk_attention_variant_row sm90_select = {
    .base = {"sm90-select", BSK_PATH_SM90, select_refusal, select_drawback},
    .method = BSK_METHOD_SELECT,
    .tasks = {[BSK_TASK_FORWARD] = BSK_SM90_KERNEL(bsk_attention_sm90_select)}};

static const bsk_attention_variant_row decode = {
    .base = {"sm80-decode", BSK_PATH_SM80, decode_refusal, decode_drawback},
    .method = BSK_METHOD_DECODE,
    .tasks = {[BSK_TASK_FORWARD] = BSK_PORTABLE_KERNEL(bsk_attention_decode_forward),
              [BSK_TASK_D_QUERIES] = BSK_PORTABLE_KERNEL(bsk_attention_decode_d_queries),
              [BSK_TASK_D_KEYS] = BSK_PORTABLE_KERNEL(bsk_attention_decode_d_keys)}};

static const bsk_attention_variant_row sm90_128 = {
    .base = {"sm90-128", BSK_PATH_SM90, sm90_128_refusal, sm90_128_drawback},
    .method = BSK_METHOD_WALK,
    .shape = &bsk_attention_sm90_128_shape,
    .tasks = {[BSK_TASK_FORWARD] = BSK_SM90_KERNEL(bsk_attention_sm90_forward_128),
              [BSK_TASK_D_KEYS] = BSK_SM90_KERNEL(bsk_attention_sm90_d_all)}};

static const bsk_attention_variant_row sm90_pairs = {
    .base = {"sm90-pairs", BSK_PATH_SM90, pairs_refusal, pairs_drawback},
    .method = BSK_METHOD_WALK,
    .shape = &bsk_attention_sm90_pairs_shape,
    .tasks = {[BSK_TASK_FORWARD] = BSK_SM90_KERNEL(bsk_attention_sm90_forward_pairs)}};

static const bsk_attention_variant_row sm90_64 = {
    .base = {"sm90-64", BSK_PATH_SM90, sm90_refusal, NULL},
    .method = BSK_METHOD_WALK,
    .shape = &bsk_attention_sm90_64_shape,
    .tasks = {[BSK_TASK_FORWARD] = BSK_SM90_KERNEL(bsk_attention_sm90_forward_64),
              [BSK_TASK_D_QUERIES] = BSK_SM90_KERNEL(bsk_attention_sm90_d_queries),
              [BSK_TASK_D_KEYS] = BSK_SM90_KERNEL(bsk_attention_sm90_d_keys)}};

// What those two stand for in the backward pass of wide heads.
static const bsk_attention_variant_row sm90_128_wide = {
    .base = {"sm90-128", BSK_PATH_SM90, NULL, NULL},
    .method = BSK_METHOD_WALK,
    .shape = &bsk_attention_sm90_128_shape,
    .tasks = {[BSK_TASK_D_KEYS] = BSK_SM90_KERNEL(bsk_attention_sm90_d_all_192)}};

static const bsk_attention_variant_row sm90_64_wide = {
    .base = {"sm90-64", BSK_PATH_SM90, NULL, NULL},
    .method = BSK_METHOD_WALK,
    .shape = &bsk_attention_sm90_wide_shape,
    .tasks = {[BSK_TASK_D_KEYS] = BSK_SM90_KERNEL(bsk_attention_sm90_d_all_256)}};

static const bsk_attention_variant_row sm80 = {
    .base = {"sm80", BSK_PATH_SM80, sm80_refusal, NULL},
    .method = BSK_METHOD_WALK,
    .shape = &bsk_attention_sm80_shape,
    .tasks = {[BSK_TASK_FORWARD] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_forward),
              [BSK_TASK_D_QUERIES] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_d_queries),
              [BSK_TASK_D_KEYS] = BSK_PORTABLE_KERNEL(bsk_attention_sm80_d_keys)}};

static const bsk_attention_variant_row sm80_f32 = {
    .base = {"sm80-f32", BSK_PATH_SM80, f32_refusal, f32_drawback}};

static const bsk_attention_variant_row generic = {
    .base = {"generic", BSK_PATH_GENERIC, NULL, NULL}};
static const bsk_attention_variant_row cpu = {.base = {"cpu", BSK_PATH_CPU, NULL, NULL}};

static const bsk_variant *const rows[] = {&sm90_select.base, &decode.base,  &sm90_128.base,
                                          &sm90_pairs.base,  &sm90_64.base, &sm80.base,
                                          &sm80_f32.base,    &generic.base, &cpu.base};

const bsk_variant_table bsk_attention_variants = {
    .operation = "attention", .variants = rows, .count = BSK_COUNT_OF(rows)};

const char *bsk_attention_variant(int index) {
  return bsk_variant_name(&bsk_attention_variants, index);
}

const bsk_attention_variant_row *bsk_attention_row(const bsk_variant *chosen,
                                                   const bsk_attention_problem *problem) {
  if (chosen == &sm90_128.base && is_wide_backward(problem)) return &sm90_128_wide;
  if (chosen == &sm90_64.base && is_wide_backward(problem)) return &sm90_64_wide;
  if (chosen == &sm90_pairs.base && problem->pass == BSK_BACKWARD) return &sm90_64;
  return (const bsk_attention_variant_row *)chosen;
}

const bsk_kernel *bsk_attention_kernel(const bsk_attention_variant_row *variant,
                                       const bsk_attention_problem *problem,
                                       bsk_attention_task task) {
  if (task == BSK_TASK_D_BIAS || task == BSK_TASK_D_RELATIVE)
    return variant == &generic ? BSK_PORTABLE_KERNEL(bsk_attention_generic_bias_kernel)
                               : BSK_PORTABLE_KERNEL(bsk_attention_sm80_bias_kernel);
  if (variant == &generic) return BSK_PORTABLE_KERNEL(bsk_attention_generic_kernels[task]);
  if (variant == &sm80_f32) return BSK_PORTABLE_KERNEL(bsk_attention_f32_kernels[task]);
  if (variant == &decode && problem->asked.k.type == BSK_F8_E4M3)
    return BSK_PORTABLE_KERNEL(bsk_attention_decode_e4m3[bsk_padded_size(problem) / 128]);
  const bsk_attention_kernels *kernels = variant->tasks[task];
  if (!kernels) return NULL;
  const bsk_kernel *sizes = kernels->of[problem->asked.q.type == BSK_BF16];
  return bsk_fits_192_128(problem) && sizes[BSK_SIZES_192_128].entry
             ? &sizes[BSK_SIZES_192_128]
             : &sizes[bsk_padded_size(problem) / 128];
}
