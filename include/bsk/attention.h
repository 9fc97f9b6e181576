/* out = softmax(scale * Q K^T + bias) V over the blocks of a layout. The scores are never stored.
 *
 *     q      batch x heads x queries x head size
 *     k      batch x key heads x keys x head size
 *     v      batch x key heads x keys x value size
 *     out    batch x heads x queries x value size
 *
 * All four are dense and of one type: f16, bf16 or f32. Both sizes are multiples of 8 up to 1024,
 * and there are at most 2^28 queries and keys. Head h reads key head h / (heads / key heads). In
 * the forward pass, k and v may have a batch of 1, may both be e4m3, and may be pools of pages.
 *
 * A query sees a key if the layout stores their block, both lie within their valid lengths, and
 * neither causality, the window, the mask nor the length of the key's block hides it. A hidden
 * score is minus infinity, whatever the bias holds. A query that sees nothing gets an output of 0,
 * a log-sum-exp of minus infinity and no gradient.
 *
 * Tokens past a valid length may hold anything. Other tokens of a stored block must be finite in v,
 * and for the backward pass in q, k and d_out too, even where they are hidden. */
#ifndef BSK_ATTENTION_H
#define BSK_ATTENTION_H

#include "context.h"
#include "operand.h"
#include "patterns.h"
#include "plan.h"

BSK_BEGIN_DECLS

/* Which valid lengths each run passes. */
typedef enum bsk_lengths {
  BSK_LENGTHS_NONE = 0,
  BSK_LENGTHS_KEYS = 1,
  BSK_LENGTHS_QUERIES = 2,
  BSK_LENGTHS_BOTH = 3
} bsk_lengths;

/* Whose sequences lie one after another, without padding. Keys include their values. */
typedef enum bsk_packing {
  BSK_PACKED_NONE = 0,
  BSK_PACKED_KEYS = 1,
  BSK_PACKED_QUERIES = 2,
  BSK_PACKED_BOTH = 3
} bsk_packing;

/* Every result but d_q has the same bits on every run in either mode, given the workspace that the
 * plan asks for. */
typedef enum bsk_determinism {
  BSK_ANY_ORDER = 0,    /* d_q may be summed in an order that varies, which is faster */
  BSK_DETERMINISTIC = 1 /* d_q has the same bits on every run too */
} bsk_determinism;

/* One set of parameters serves both passes. */
typedef struct bsk_attention_params {
  BSK_SIZE_FIELD(bsk_attention_params);
  /* Queries x keys, ordinary or dynamic, in square or rectangular blocks. Its batch is 1 or q's.
   * Its heads are 1, q's or k's: a pattern then serves the heads that share a key head. */
  const bsk_layout *layout;
  bsk_operand q, k, v, out;

  /* Optional, queries x keys, dense or with ordinary layouts of their own. An absent block reads as
   * zeros and costs nothing. Their batch and heads are each 1 or q's. A dense mask may also be
   * 1 x keys, for all queries. */
  bsk_operand mask; /* u8; nonzero hides */
  bsk_operand bias; /* q's type, or f32 */

  int64_t window; /* a query sees only keys less than this far from its own; 0 for no limit */
  bsk_causality causality;
  bsk_diagonal diagonal; /* bottom right follows the valid lengths, where there are any */
  bsk_lengths lengths;

  /* For the backward pass. A gradient that is left out lies in memory as its operand does. */
  bsk_determinism determinism;
  bsk_operand d_out, d_q, d_k, d_v;

  const char *variant; /* a name from bsk_attention_variant; NULL lets the plan choose */

  /* Optional: how many keys at the start of each of the layout's block columns are valid, clamped
   * to 0 .. the block. The others are hidden. It is i32, dense and not transposed, 1 x block
   * columns, with one head and a batch of 1 or q's. */
  bsk_operand key_block_lengths;

  /* Packed tensors have a batch of 1, and each run's offsets say where their sequences start. For
   * everything else the batch is `sequences`, and tokens count from their sequence's start. The
   * layout's extent is the longest that a sequence may be. */
  bsk_packing packing;
  int32_t sequences; /* 0 unless something is packed */

  /* Optional, for the forward pass: the page that holds each stretch of a sequence's keys. It is
   * one i32 matrix, dense and not transposed, with a row for each batch entry that is long enough
   * for the layout's keys. k and v are then pages x key heads x tokens of a page x size, and a page
   * has 16 tokens or a larger power of two. A page number outside them reads as zeros. */
  bsk_operand page_table;

  /* Optional: a bias that depends only on how far a key lies after the query's own. It is a dense
   * table of f32 or q's type, 1 or queries x entries, whose batch and heads are each 1 or q's. The
   * entry for a distance is `relative_origin` + distance, clipped to the table; the origin must be
   * one of its entries. */
  bsk_operand relative_bias;
  int64_t relative_origin;

  /* Replaces x = scale * q . k by soft_cap * tanh(x / soft_cap), before any bias. It is from
   * 2^-32 to 2^32, or 0 for no cap. */
  float soft_cap;
  bsk_precision precision; /* full; or for f32 also TF32, which lets a kernel round its factors */
} bsk_attention_params;

#define BSK_ATTENTION(...) BSK_PARAMS(bsk_attention_params, __VA_ARGS__)

/* A dense operand in [batch][token][head][element] order. For [batch][head][token][element], use
 * bsk_batched(bsk_dense(tokens, size, type), batch, heads). */
BSK_API bsk_operand bsk_interleaved_heads(int64_t batch, int64_t tokens, int64_t heads,
                                          int64_t size, bsk_type type);

/* The names of all variants, from index 0 until NULL. Later releases may add and drop variants. */
BSK_API const char *bsk_attention_variant(int index);

/* ---- Forward ---- */

typedef struct bsk_attention_args {
  BSK_SIZE_FIELD(bsk_attention_args);

  /* Device memory. The mask, the bias and the lengths are given exactly when the plan has them. */
  const void *q, *k, *v, *mask, *bias;
  const int32_t *query_lengths, *key_lengths; /* one per batch entry; clamped to 0 .. the extent */
  void *out;
  float *lse; /* each query's natural log-sum-exp, by q's batch, heads and rows; may be NULL */

  const float *scale; /* a finite host value; NULL means 1 / sqrt(head size) */

  void *workspace;
  size_t workspace_bytes;

  /* Device memory, given exactly when the layout is dynamic, and when the plan has such lengths. */
  const void *topology;
  const int32_t *key_block_lengths;

  /* Device memory, given exactly when the plan has them. There are `sequences` + 1 offsets, and any
   * that fall or pass their tensor are clamped. Tokens outside every sequence, or past the layout's
   * extent in theirs, may hold anything and are not written. */
  const int32_t *query_offsets, *key_offsets;
  const int32_t *page_table;

  /* Device memory, only for e4m3: a finite factor for each key head. NULL means 1. */
  const float *key_scales, *value_scales;

  const void *relative_bias; /* device memory, given exactly when the plan has it */

  /* Device memory, or NULL: for each head, the score of one more key that every query sees and
   * whose value is 0. It is finite or minus infinity, and counts in lse. */
  const float *sinks;
} bsk_attention_args;

#define BSK_ATTENTION_ARGS(...) BSK_PARAMS(bsk_attention_args, __VA_ARGS__)

/* Plans the forward pass, and ignores the fields that are for the backward one. */
BSK_API bsk_status bsk_attention_plan(bsk_context *context, const bsk_attention_params *params,
                                      bsk_plan **plan);

/* Writes `out`, and `lse` if it is given. */
BSK_API bsk_status bsk_attention(const bsk_plan *plan, const bsk_attention_args *args,
                                 bsk_stream stream);

/* ---- Backward ---- */

typedef struct bsk_attention_backward_args {
  BSK_SIZE_FIELD(bsk_attention_backward_args);

  /* What the forward pass read and wrote. */
  const void *q, *k, *v, *mask, *bias;
  const int32_t *query_lengths, *key_lengths;
  const void *out;
  const float *lse;
  const float *scale;

  /* Gradients are overwritten, not added to. */
  const void *d_out;
  void *d_q, *d_k, *d_v;
  void *d_bias; /* laid out like the bias, and summed where that broadcasts; may be NULL */

  void *workspace;
  size_t workspace_bytes;

  /* As in the forward pass. */
  const void *topology;
  const int32_t *key_block_lengths;
  const int32_t *query_offsets, *key_offsets;

  const float *d_lse; /* the gradient of lse, and laid out like it; NULL means 0 */

  /* As in the forward pass, and their gradients, which are laid out like them and may be NULL. */
  const void *relative_bias;
  const float *sinks;
  void *d_relative_bias;
  float *d_sinks;
} bsk_attention_backward_args;

#define BSK_ATTENTION_BACKWARD_ARGS(...) BSK_PARAMS(bsk_attention_backward_args, __VA_ARGS__)

/* Plans the backward pass. It always needs a workspace. */
BSK_API bsk_status bsk_attention_backward_plan(bsk_context *context,
                                               const bsk_attention_params *params, bsk_plan **plan);

/* Writes d_q, d_k and d_v, and those of the other gradients that are given. */
BSK_API bsk_status bsk_attention_backward(const bsk_plan *plan,
                                          const bsk_attention_backward_args *args,
                                          bsk_stream stream);

/* ---- Merging ---- */

/* Joins the attention of the same queries over two sets of keys into that over both.
 *
 * a, b and out are dense, batch x heads x queries x size, and each f16, bf16 or f32. Their
 * log-sum-exps are f32, batch x heads x queries x 1; one that is left out lies without gaps, as
 * bsk_attention writes it. A row whose log-sum-exp is minus infinity may hold anything. */
typedef struct bsk_attention_merge_params {
  BSK_SIZE_FIELD(bsk_attention_merge_params);
  bsk_operand a, b, out;
  bsk_operand a_lse, b_lse, lse;
} bsk_attention_merge_params;

#define BSK_ATTENTION_MERGE(...) BSK_PARAMS(bsk_attention_merge_params, __VA_ARGS__)

/* Device memory. A result may be the very elements of an input, to add one part after another. */
typedef struct bsk_attention_merge_args {
  BSK_SIZE_FIELD(bsk_attention_merge_args);
  const void *a, *b;
  const float *a_lse, *b_lse;
  void *out;
  float *lse; /* may be NULL */
} bsk_attention_merge_args;

#define BSK_ATTENTION_MERGE_ARGS(...) BSK_PARAMS(bsk_attention_merge_args, __VA_ARGS__)

BSK_API bsk_status bsk_attention_merge_plan(bsk_context *context,
                                            const bsk_attention_merge_params *params,
                                            bsk_plan **plan);

/* Writes `out`, and `lse` if it is given. It needs no workspace. */
BSK_API bsk_status bsk_attention_merge(const bsk_plan *plan, const bsk_attention_merge_args *args,
                                       bsk_stream stream);

BSK_END_DECLS

#endif
