/* What blocks are chosen by: the means of blocks of tokens, and the norms of a matrix's blocks.
 * Both are ordinary runs, so a graph can go on to build a topology from them.
 *
 * `in` and `out` are f16, bf16 or f32, with the same batch and heads, and `out` is dense. Sums are
 * taken in f32, in a fixed order. */
#ifndef BSK_SUMMARY_H
#define BSK_SUMMARY_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

typedef struct bsk_summary_params {
  BSK_SIZE_FIELD(bsk_summary_params);
  bsk_operand in, out;
  /* Optional, for means: how many rows at the start of each block count, as attention's
   * key_block_lengths. It is i32 and dense, 1 x blocks, and its batch and heads are each 1 or in's.
   */
  bsk_operand lengths;
  int32_t block; /* 16, 32, 64, 128 or 256; that of its layout if `in` is sparse */
  int32_t reserved;
} bsk_summary_params;

#define BSK_SUMMARY(...) BSK_PARAMS(bsk_summary_params, __VA_ARGS__)

typedef struct bsk_summary_args {
  BSK_SIZE_FIELD(bsk_summary_args);
  const void *in;
  void *out;
  const int32_t *lengths; /* exactly when the plan has them */
  const void *topology;   /* exactly when in's layout is dynamic */
} bsk_summary_args;

#define BSK_SUMMARY_ARGS(...) BSK_PARAMS(bsk_summary_args, __VA_ARGS__)

/* `in` is dense, and `out` has a row for each `block` of its rows: their mean. The last block may
 * be short. A block without rows gives zeros. */
BSK_API bsk_status bsk_block_means_plan(bsk_context *context, const bsk_summary_params *params,
                                        bsk_plan **plan);
BSK_API bsk_status bsk_block_means(const bsk_plan *plan, const bsk_summary_args *args,
                                   bsk_stream stream);

/* `in` is dense or sparse, and `out` has an element for each of its blocks: the Frobenius norm, or
 * 0 if the block is absent. The padding of edge blocks is not read. */
BSK_API bsk_status bsk_block_norms_plan(bsk_context *context, const bsk_summary_params *params,
                                        bsk_plan **plan);
BSK_API bsk_status bsk_block_norms(const bsk_plan *plan, const bsk_summary_args *args,
                                   bsk_stream stream);

BSK_END_DECLS

#endif
