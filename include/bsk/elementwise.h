/* out = a + b, a - b, a * b or a / b, at each element that `out` stores.
 *
 * An input has out's layout and orientation, or is dense. A dense input's extent of 1 broadcasts:
 *
 *     a               b               gives
 *     out's layout    rows x 1        each row combined with its own value
 *     out's layout    1 x cols        each column combined with its own value
 *     rows x 1        1 x cols        two vectors combined into out's blocks
 *
 * f16, bf16 and f32 may be mixed, and are computed in f32. With f64 or an integer type, all three
 * have that type. Integers wrap around, and cannot be divided. */
#ifndef BSK_ELEMENTWISE_H
#define BSK_ELEMENTWISE_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

typedef enum bsk_arithmetic {
  BSK_ADD = 0,
  BSK_SUBTRACT = 1,
  BSK_MULTIPLY = 2,
  BSK_DIVIDE = 3
} bsk_arithmetic;

typedef struct bsk_elementwise_params {
  BSK_SIZE_FIELD(bsk_elementwise_params);
  bsk_operand a, b, out;
  bsk_arithmetic arithmetic;
  int32_t reserved;
} bsk_elementwise_params;

#define BSK_ELEMENTWISE(...) BSK_PARAMS(bsk_elementwise_params, __VA_ARGS__)

typedef struct bsk_elementwise_args {
  BSK_SIZE_FIELD(bsk_elementwise_args);
  const void *a, *b;
  void *out;                  /* may be `a` or `b`, if their operands are the same */
  const int64_t *rows, *cols; /* on the host: a dense out's extents, up to the planned (NULL) */
  const void *topology;       /* exactly when the layout is dynamic */
} bsk_elementwise_args;

#define BSK_ELEMENTWISE_ARGS(...) BSK_PARAMS(bsk_elementwise_args, __VA_ARGS__)

/* Plans one kind of arithmetic on these three operands. */
BSK_API bsk_status bsk_elementwise_plan(bsk_context *context, const bsk_elementwise_params *params,
                                        bsk_plan **plan);

/* Writes every element that `out` stores. */
BSK_API bsk_status bsk_elementwise(const bsk_plan *plan, const bsk_elementwise_args *args,
                                   bsk_stream stream);

BSK_END_DECLS

#endif
