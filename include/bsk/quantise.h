/* From f16, bf16 or f32 to fp8 with block scales, as a matmul takes them. */
#ifndef BSK_QUANTISE_H
#define BSK_QUANTISE_H

#include "matmul.h"

BSK_BEGIN_DECLS

typedef struct bsk_quantise_params {
  BSK_SIZE_FIELD(bsk_quantise_params);
  bsk_operand in;    /* as stored: dense, or sparse over an ordinary layout */
  bsk_operand out;   /* e4m3 or e5m2, with the same extents and layout */
  bsk_spread spread; /* BSK_PER_1X128 or BSK_PER_128X128 */
  int32_t reserved;
} bsk_quantise_params;

#define BSK_QUANTISE(...) BSK_PARAMS(bsk_quantise_params, __VA_ARGS__)

typedef struct bsk_quantise_args {
  BSK_SIZE_FIELD(bsk_quantise_args);
  const void *in;
  void *out;
  float *scales;       /* bsk_scale_count of them: row by row, and matrix after matrix */
  const int64_t *rows; /* a host value: fewer than planned, if `in` is one dense matrix */
} bsk_quantise_args;

#define BSK_QUANTISE_ARGS(...) BSK_PARAMS(bsk_quantise_args, __VA_ARGS__)

/* The block scales of an operand, whether its blocks are stored or not. 0 for another spread. */
BSK_API int64_t bsk_scale_count(bsk_operand operand, bsk_spread spread);

/* A scale is its elements' largest magnitude over the type's, and at least FLT_MIN. Each element is
 * divided by it. A NaN stays one, and has no part in the scale. */
BSK_API bsk_status bsk_quantise_plan(bsk_context *context, const bsk_quantise_params *params,
                                     bsk_plan **plan);
BSK_API bsk_status bsk_quantise(const bsk_plan *plan, const bsk_quantise_args *args,
                                bsk_stream stream);

BSK_END_DECLS

#endif
