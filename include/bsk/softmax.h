/* y = softmax(scale * x) along each row, and its gradient.
 *
 * Absent blocks and masked elements count as minus infinity. A row with nothing else in it gives
 * zeros, in the gradient too. Types are f16, bf16 and f32; the arithmetic is in f32. */
#ifndef BSK_SOFTMAX_H
#define BSK_SOFTMAX_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

typedef enum bsk_softmax_mask {
  BSK_SOFTMAX_UNMASKED = 0,
  BSK_SOFTMAX_CAUSAL = 1 /* row i sees the columns up to i + diagonal; the others are never used */
} bsk_softmax_mask;

typedef struct bsk_softmax_params {
  BSK_SIZE_FIELD(bsk_softmax_params);
  /* The same extents, and either both dense or the same layout and orientation. It is fastest when
   * they have one type and are not transposed. */
  bsk_operand x, y;
  bsk_softmax_mask mask;
  int32_t reserved;
  int64_t diagonal; /* cols - rows lets the last row see every column */
} bsk_softmax_params;

#define BSK_SOFTMAX(...) BSK_PARAMS(bsk_softmax_params, __VA_ARGS__)

typedef struct bsk_softmax_args {
  BSK_SIZE_FIELD(bsk_softmax_args);
  const void *x;
  void *y;                    /* may be `x`, if their operands are the same */
  const float *scale;         /* on the host; NULL means 1 */
  const int64_t *rows, *cols; /* on the host: dense extents up to the planned ones (NULL) */
  const void *topology;       /* exactly when the layout is dynamic */
} bsk_softmax_args;

#define BSK_SOFTMAX_ARGS(...) BSK_PARAMS(bsk_softmax_args, __VA_ARGS__)

typedef struct bsk_softmax_backward_args {
  BSK_SIZE_FIELD(bsk_softmax_backward_args);
  const void *y, *dy; /* both as the plan's y */
  void *dx;           /* as the plan's x; may be `y` or `dy`, if the operands are the same */
  const float *scale;
  const int64_t *rows, *cols;
  const void *topology; /* exactly when the layout is dynamic */
} bsk_softmax_backward_args;

#define BSK_SOFTMAX_BACKWARD_ARGS(...) BSK_PARAMS(bsk_softmax_backward_args, __VA_ARGS__)

/* One plan serves both directions. */
BSK_API bsk_status bsk_softmax_plan(bsk_context *context, const bsk_softmax_params *params,
                                    bsk_plan **plan);

/* Writes every element that `y` stores. */
BSK_API bsk_status bsk_softmax(const bsk_plan *plan, const bsk_softmax_args *args,
                               bsk_stream stream);

/* dx = scale * y * (dy - the row's sum of y * dy) */
BSK_API bsk_status bsk_softmax_backward(const bsk_plan *plan, const bsk_softmax_backward_args *args,
                                        bsk_stream stream);

BSK_END_DECLS

#endif
