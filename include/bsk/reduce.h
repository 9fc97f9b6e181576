/* The sum or the maximum of each row's stored elements. For columns, pass bsk_transposed(in).
 *
 * An empty row's sum is 0 and its maximum minus infinity. NaN propagates through both. Types are
 * f16, bf16 and f32; sums are taken in f32, and give the same bits on every run. */
#ifndef BSK_REDUCE_H
#define BSK_REDUCE_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

typedef enum bsk_reduction {
  BSK_REDUCTION_NONE = 0, /* for scatter alone, where it overwrites */
  BSK_REDUCTION_SUM = 1,
  BSK_REDUCTION_MAX = 2
} bsk_reduction;

typedef struct bsk_reduce_params {
  BSK_SIZE_FIELD(bsk_reduce_params);
  bsk_operand in;  /* dense or sparse */
  bsk_operand out; /* dense, with in's batch, heads and rows, and one column */
  bsk_reduction reduction;
  int32_t reserved;
} bsk_reduce_params;

#define BSK_REDUCE(...) BSK_PARAMS(bsk_reduce_params, __VA_ARGS__)

typedef struct bsk_reduce_args {
  BSK_SIZE_FIELD(bsk_reduce_args);
  const void *in;
  void *out;
  const int64_t *rows, *cols; /* on the host: a dense in's extents, up to the planned ones (NULL) */
  void *workspace;            /* needed when a few long rows must fill a GPU */
  size_t workspace_bytes;
  const void *topology; /* exactly when the layout is dynamic */
} bsk_reduce_args;

#define BSK_REDUCE_ARGS(...) BSK_PARAMS(bsk_reduce_args, __VA_ARGS__)

/* Plans a sum or a maximum. Ask the plan whether it needs a workspace. Rows that are not aligned to
 * 16 bytes can do without it, more slowly and in another order. */
BSK_API bsk_status bsk_reduce_plan(bsk_context *context, const bsk_reduce_params *params,
                                   bsk_plan **plan);

/* Writes one value for each row. */
BSK_API bsk_status bsk_reduce(const bsk_plan *plan, const bsk_reduce_args *args, bsk_stream stream);

BSK_END_DECLS

#endif
