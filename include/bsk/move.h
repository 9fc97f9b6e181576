/* A move fills every element that `out` stores from its place in `in`. What it is called depends on
 * how the two operands differ, and any of these combine in one pass:
 *
 *     in                    out
 *     dense                 sparse                    pack
 *     sparse                dense                     unpack
 *     bsk_transposed(x)     bsk_layout_transpose's    transpose
 *     one layout            another                   change of layout, or of block size
 *     one float type        another                   conversion, rounding to nearest even
 *
 * Elements of one type, which may be any, are copied bit for bit. Conversion to fp8 saturates. */
#ifndef BSK_MOVE_H
#define BSK_MOVE_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

/* Which element of `in` goes where. The operands' extents give the number of repeats or parts, and
 * each of batch, heads, rows and cols may repeat. */
typedef enum bsk_mapping {
  BSK_MAP_DIRECT = 0,          /* to the same place */
  BSK_MAP_REPEAT = 1,          /* a b becomes a b a b */
  BSK_MAP_INTERLEAVE = 2,      /* a b becomes a a b b */
  BSK_MAP_SUM_REPEATS = 3,     /* a b c d becomes a+c b+d, for floats: repeat's gradient */
  BSK_MAP_SUM_INTERLEAVED = 4, /* a b c d becomes a+b c+d, for floats: interleave's gradient */
  BSK_MAP_SPLIT = 5,           /* part p of head h's columns becomes head h * parts + p */
  BSK_MAP_MERGE = 6            /* the reverse of split; each is the other's gradient */
} bsk_mapping;

typedef struct bsk_move_params {
  BSK_SIZE_FIELD(bsk_move_params);
  bsk_operand in, out;
  bsk_mapping mapping;
  int32_t reserved;
} bsk_move_params;

#define BSK_MOVE(...) BSK_PARAMS(bsk_move_params, __VA_ARGS__)

typedef struct bsk_move_args {
  BSK_SIZE_FIELD(bsk_move_args);
  const void *in;
  void *out;
  double fill; /* what in's absent blocks read as, rounded to out's type; 0 in sums */
  /* On the host: extents up to the planned ones (NULL), where both operands are dense and the
   * mapping leaves that extent alone. */
  const int64_t *rows, *cols;
  const void *in_topology, *out_topology; /* each exactly when that layout is dynamic */
} bsk_move_args;

#define BSK_MOVE_ARGS(...) BSK_PARAMS(bsk_move_args, __VA_ARGS__)

/* Plans the move that the two operands and the mapping describe. */
BSK_API bsk_status bsk_move_plan(bsk_context *context, const bsk_move_params *params,
                                 bsk_plan **plan);

/* Writes every element that `out` stores. It cannot work in place. */
BSK_API bsk_status bsk_move(const bsk_plan *plan, const bsk_move_args *args, bsk_stream stream);

/* The smallest layout on `grid` that loses nothing in a move from `layout`. The grid's block size
 * may differ. Any other layout may serve as a move's target too, and drops what it lacks. */
BSK_API bsk_status bsk_layout_moved(const bsk_layout *layout, bsk_mapping mapping,
                                    bsk_block_grid grid, bsk_layout **result);

/* Plans the transposition of topologies, for a move into a dynamic layout's transpose. `out` is
 * dynamic too, on the transposed grid, and has room for whatever `in` may hold. */
BSK_API bsk_status bsk_transpose_topology_plan(bsk_context *context, const bsk_layout *in,
                                               const bsk_layout *out, bsk_plan **plan);

/* Writes the topology that bsk_topology would build from each pattern's transpose. */
BSK_API bsk_status bsk_transpose_topology(const bsk_plan *plan, const void *in, void *out,
                                          bsk_stream stream);

/* Lists the edge blocks, so the layout cannot be dynamic. An operand without any gives a plan that
 * does nothing. */
BSK_API bsk_status bsk_clear_padding_plan(bsk_context *context, bsk_operand operand,
                                          bsk_plan **plan);

/* Writes zero to the padding of an operand's edge blocks, as matmul needs it, and touches nothing
 * else. Values that bsk wrote have zero padding already. */
BSK_API bsk_status bsk_clear_padding(const bsk_plan *plan, void *values, bsk_stream stream);

BSK_END_DECLS

#endif
