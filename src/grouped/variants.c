#include "grouped/variants.h"

#include "host_device/grouped_sm90.h"
#include "layout/layout.h"
#include "matmul/problem.h"

static const char *tensor_core_refusal(const bsk_variant *variant,
                                       const bsk_grouped_problem *problem) {
  const bsk_grouped_shape *shape = ((const bsk_grouped_variant *)variant)->shape;
  const bsk_operand *a = &problem->a, *b = &problem->b;
  if (a->type == BSK_F32) return "it takes no f32";
  if (!bsk_is_aligned(a, 16) || !bsk_is_aligned(bsk_tokens_of(problem), 16))
    return "the inputs' alignments and strides must be multiples of 16 bytes";
  if (bsk_is_fp8(a->type) && !(bsk_is_k_major(a) && bsk_is_k_major(b)))
    return "fp8 needs k contiguous in both inputs: A as stored and B transposed";
  if (a->layout && a->layout->grid.block < shape->strip_rows) return "the blocks are too small";
  const bool in_parts =
      a->format != BSK_FORMAT_DENSE || bsk_has_block_scales(&problem->asked) || !bsk_is_k_major(a);
  if (problem->gate == BSK_GATE_FORWARD && in_parts && bsk_rows(&problem->out) % shape->strip_rows)
    return "the gate's width cuts through its strips of the weights";
  return NULL;
}

static bool suits_tma(const bsk_operand *operand) {
  if (operand->batch_stride >= INT64_C(1) << 38) return false;
  if (bsk_is_compressed(operand)) return true;
  if (operand->layout)
    return (int64_t)operand->layout->blocks * operand->layout->grid.block < INT32_MAX;
  return operand->row_stride >= operand->cols && operand->row_stride < 1 << 30;
}

static const char *sm90_refusal(const bsk_variant *variant, const void *described,
                                const bsk_device_facts *facts) {
  (void)facts;
  const bsk_grouped_problem *problem = described;
  const bsk_operand *a = &problem->a, *b = &problem->b;
  if (!bsk_has_ragged_k(problem) && !bsk_is_k_major(b)) return "the tokens' k is not contiguous";
  if (bsk_is_fp8(a->type) && (a->type != BSK_F8_E4M3 || b->type != BSK_F8_E4M3 ||
                              bsk_is_compressed(a) || (a->layout && a->layout->grid.block < 128)))
    return "its only fp8 is e4m3, dense or in blocks of 128 and up";
  if (problem->asked.gathered && b->cols * bsk_type_size(b->type) % BSK_CHUNK_BYTES)
    return "it gathers only rows that are multiples of 16 bytes";
  if (problem->asked.gathered && bsk_operand_bytes(*bsk_tokens_of(problem)) > INT64_C(1) << 36)
    return "it gathers from at most 64 GiB";
  if (!suits_tma(a) || !suits_tma(b) || !suits_tma(&problem->out))
    return "an operand's rows overlap, or it is too large for TMA's coordinates";
  return tensor_core_refusal(variant, problem);
}

static const char *sm80_refusal(const bsk_variant *variant, const void *described,
                                const bsk_device_facts *facts) {
  (void)facts;
  const bsk_grouped_problem *problem = described;
  const bsk_operand *a = &problem->a;
  if (bsk_is_compressed(a)) return "it takes no 2:4 weights";
  if (bsk_is_fp8(a->type) && a->layout && a->layout->grid.block < 32)
    return "it takes fp8 only in blocks of 32 and up";
  return tensor_core_refusal(variant, problem);
}

#define ROW(...) (&(const bsk_grouped_variant){__VA_ARGS__}.variant)

static const bsk_variant *const variants[] = {
    ROW({.name = "sm90-grouped", .path = BSK_PATH_SM90, .refusal = sm90_refusal},
        &bsk_grouped_sm90_shape, BSK_SM90_KERNEL(bsk_grouped_sm90)),
    ROW({.name = "sm80-grouped", .path = BSK_PATH_SM80, .refusal = sm80_refusal},
        &bsk_grouped_sm80_shape, BSK_PORTABLE_KERNEL(bsk_grouped_sm80)),
    ROW({.name = "generic", .path = BSK_PATH_GENERIC}, &bsk_grouped_generic_shape,
        BSK_PORTABLE_KERNEL(bsk_grouped_generic)),
    ROW({.name = "cpu", .path = BSK_PATH_CPU}, &bsk_grouped_generic_shape, NULL),
};

const bsk_variant_table bsk_grouped_variants = {
    .operation = "grouped matmul", .variants = variants, .count = BSK_COUNT_OF(variants)};
