/* 2:4 structured sparsity: pruning, checking, compressing and decompressing. bsk_matmul multiplies
 * by the result. docs/two_four.md gives the compressed format to the bit.
 *
 * Each row, after transposition, is cut into groups of four elements, of which at most two may be
 * other than zero. For f32 it is one of two. Minus zero is zero. Where elements compete, the larger
 * magnitude wins, NaN is the largest, and a tie goes to the earlier.
 *
 * `in` and `out` have the same extents and the same type: f16, bf16, f32, e4m3, e5m2 or i8. Each
 * may be dense or have blocks of 64 and up. An absent block of `in` is zero, and an absent block of
 * `out` is not written. Every backend gives the same bytes. */
#ifndef BSK_TWO_FOUR_H
#define BSK_TWO_FOUR_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

typedef enum bsk_pruning {
  BSK_PRUNING_STRIP = 0, /* keeps the two largest of each group */
  /* Keeps two in each row and each column of a 4 x 4 tile (f32: one, of 2 x 2), with the largest
   * sum of magnitudes. The result's transpose is 2:4 as well, which a backward pass needs. */
  BSK_PRUNING_TILE = 1
} bsk_pruning;

typedef struct bsk_prune_params {
  BSK_SIZE_FIELD(bsk_prune_params);
  bsk_operand in, out;
  bsk_pruning pruning;
  int32_t reserved;
} bsk_prune_params;

#define BSK_PRUNE(...) BSK_PARAMS(bsk_prune_params, __VA_ARGS__)

/* For compressing and for decompressing. The compressed operand comes from bsk_compressed(), and is
 * not transposed; the other one may be. */
typedef struct bsk_compression_params {
  BSK_SIZE_FIELD(bsk_compression_params);
  bsk_operand in, out;
} bsk_compression_params;

#define BSK_COMPRESSION(...) BSK_PARAMS(bsk_compression_params, __VA_ARGS__)

typedef struct bsk_two_four_args {
  BSK_SIZE_FIELD(bsk_two_four_args);
  const void *in; /* device memory */
  void *out;
} bsk_two_four_args;

#define BSK_TWO_FOUR_ARGS(...) BSK_PARAMS(bsk_two_four_args, __VA_ARGS__)

/* Plans pruning by strips or by tiles. Neither operand is compressed. */
BSK_API bsk_status bsk_prune_plan(bsk_context *context, const bsk_prune_params *params,
                                  bsk_plan **plan);

/* Copies `in` to `out`, with zero for the elements that lose. It works in place if the two operands
 * are the same. */
BSK_API bsk_status bsk_prune(const bsk_plan *plan, const bsk_two_four_args *args,
                             bsk_stream stream);

/* Plans compressing: `out` is the compressed operand. */
BSK_API bsk_status bsk_compress_plan(bsk_context *context, const bsk_compression_params *params,
                                     bsk_plan **plan);

/* Stores the two largest of each group, so an input that is not 2:4 is pruned by strip on the way.
 * Every byte of a compressed matrix is written. */
BSK_API bsk_status bsk_compress(const bsk_plan *plan, const bsk_two_four_args *args,
                                bsk_stream stream);

/* Plans decompressing: `in` is the compressed operand. */
BSK_API bsk_status bsk_decompress_plan(bsk_context *context, const bsk_compression_params *params,
                                       bsk_plan **plan);

/* Writes the kept elements with their bits unchanged, and zero for the others. */
BSK_API bsk_status bsk_decompress(const bsk_plan *plan, const bsk_two_four_args *args,
                                  bsk_stream stream);

typedef struct bsk_prune_check_params {
  BSK_SIZE_FIELD(bsk_prune_check_params);
  bsk_operand in;
} bsk_prune_check_params;

#define BSK_PRUNE_CHECK(...) BSK_PARAMS(bsk_prune_check_params, __VA_ARGS__)

typedef struct bsk_prune_check_args {
  BSK_SIZE_FIELD(bsk_prune_check_args);
  const void *in; /* device memory */
  /* One value in device memory. It receives -1 if `in` is 2:4, or else where the first group with
   * too many elements starts: ((batch * heads + head) * rows + row) * cols + col. */
  int64_t *offender;
} bsk_prune_check_args;

#define BSK_PRUNE_CHECK_ARGS(...) BSK_PARAMS(bsk_prune_check_args, __VA_ARGS__)

/* Plans a check of an operand that is not compressed. */
BSK_API bsk_status bsk_prune_check_plan(bsk_context *context, const bsk_prune_check_params *params,
                                        bsk_plan **plan);

/* Finds out whether compressing `in` would lose anything. */
BSK_API bsk_status bsk_prune_check(const bsk_plan *plan, const bsk_prune_check_args *args,
                                   bsk_stream stream);

BSK_END_DECLS

#endif
