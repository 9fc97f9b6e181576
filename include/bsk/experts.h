/* What a mixture-of-experts layer needs around its grouped products (matmul.h).
 *
 * Each token makes the same number of *choices* among the experts. Routing gives every choice a
 * *row*, so that an expert's rows are adjacent. Combining adds a token's rows up again. Neither
 * uses atomics on floats: the same inputs give the same bits. */
#ifndef BSK_EXPERTS_H
#define BSK_EXPERTS_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

#define BSK_MOST_EXPERTS 1024

typedef struct bsk_route_params {
  BSK_SIZE_FIELD(bsk_route_params);
  bsk_operand ids; /* one dense matrix of i32 or i64: tokens x choices, fewer than 2^31 in all */
  int32_t experts; /* 1 to BSK_MOST_EXPERTS */
  int32_t reserved;
} bsk_route_params;

#define BSK_ROUTE(...) BSK_PARAMS(bsk_route_params, __VA_ARGS__)

typedef struct bsk_route_args {
  BSK_SIZE_FIELD(bsk_route_args);
  const void *ids;
  int32_t *offsets; /* experts + 1: each expert's first row, and then the number of rows */

  /* Each has tokens * choices entries, and -1 for a dropped choice or an unused row. */
  int32_t *rows;    /* of each choice, token by token */
  int32_t *sources; /* each row's token, for a product that gathers */
  int32_t *order;   /* optional: each row's choice, which is the inverse of `rows` */

  int32_t *bad_ids; /* optional: receives the number of ids that are neither an expert nor -1 */
  const int64_t *tokens; /* a host value: up to the planned number, which NULL means */
  void *workspace;
  size_t workspace_bytes;
} bsk_route_args;

#define BSK_ROUTE_ARGS(...) BSK_PARAMS(bsk_route_args, __VA_ARGS__)

/* Sorts the choices by expert, and keeps their order within each. An id of -1 is dropped, and so is
 * a bad one. A token that chooses an expert twice gets two rows. */
BSK_API bsk_status bsk_route_plan(bsk_context *context, const bsk_route_params *params,
                                  bsk_plan **plan);
BSK_API bsk_status bsk_route(const bsk_plan *plan, const bsk_route_args *args, bsk_stream stream);

/* Each is one dense matrix as stored. The floats are f16, bf16 or f32, in any mixture. */
typedef struct bsk_combine_params {
  BSK_SIZE_FIELD(bsk_combine_params);
  bsk_operand in;      /* rows x width */
  bsk_operand rows;    /* i32, tokens x choices; a row that `in` lacks, such as -1, adds nothing */
  bsk_operand weights; /* optional, tokens x choices; without them each is 1 */
  bsk_operand out;     /* tokens x width */
} bsk_combine_params;

#define BSK_COMBINE(...) BSK_PARAMS(bsk_combine_params, __VA_ARGS__)

typedef struct bsk_combine_args {
  BSK_SIZE_FIELD(bsk_combine_args);
  const void *in;
  const int32_t *rows;
  const void *weights; /* exactly when the plan has them */
  void *out;
  const int64_t *tokens, *in_rows; /* host values: up to the planned ones, which NULL means */
} bsk_combine_args;

#define BSK_COMBINE_ARGS(...) BSK_PARAMS(bsk_combine_args, __VA_ARGS__)

/* A gradient is laid out and typed like its operand. */
typedef struct bsk_combine_backward_args {
  BSK_SIZE_FIELD(bsk_combine_backward_args);
  const void *in; /* exactly when d_weights is given */
  const int32_t *rows;
  const void *weights, *d_out;
  void *d_in;      /* may be `in`. Only the rows that a choice names are written. */
  void *d_weights; /* optional; 0 for a choice without a row */
  const int64_t *tokens, *in_rows;
} bsk_combine_backward_args;

#define BSK_COMBINE_BACKWARD_ARGS(...) BSK_PARAMS(bsk_combine_backward_args, __VA_ARGS__)

/* out[t] is the sum of weights[t][j] * in[rows[t][j]], in f32 and in the order of j. One plan
 * serves both directions. In the backward pass no two choices may have the same row. */
BSK_API bsk_status bsk_combine_plan(bsk_context *context, const bsk_combine_params *params,
                                    bsk_plan **plan);
BSK_API bsk_status bsk_combine(const bsk_plan *plan, const bsk_combine_args *args,
                               bsk_stream stream);
BSK_API bsk_status bsk_combine_backward(const bsk_plan *plan, const bsk_combine_backward_args *args,
                                        bsk_stream stream);

BSK_END_DECLS

#endif
