/* Patterns that change on the device at every step.
 *
 * A dynamic layout has a grid and a capacity, but no blocks. Plans are made from it once. Its
 * blocks are a topology: a buffer of yours that bsk_topology fills, and that the plans' runs are
 * given. Neither waits for the host, so one CUDA graph can choose a pattern and run on it.
 *
 * Packed values lie in the usual order, without gaps between rows or patterns, and have room for
 * the capacity. The room past the last block is neither read nor written. */
#ifndef BSK_TOPOLOGY_H
#define BSK_TOPOLOGY_H

#include "context.h"
#include "operand.h"
#include "patterns.h"
#include "plan.h"

BSK_BEGIN_DECLS

/* ---- Dynamic layouts ---- */

typedef enum bsk_traversal {
  BSK_ROWS_AND_COLUMNS = 0,
  /* Smaller, and quicker to build. Plans that follow the pattern's columns refuse it, such as
   * attention's backward pass or a product with the transpose. */
  BSK_ROWS_ONLY = 1
} bsk_traversal;

/* The most blocks that a topology may hold. A limit of 0 is no limit but the grid's. */
typedef struct bsk_capacity {
  BSK_SIZE_FIELD(bsk_capacity);
  int64_t row_blocks;     /* in each block row */
  int64_t pattern_blocks; /* in each pattern */
  bsk_traversal traversal;
  int32_t reserved;
} bsk_capacity;

#define BSK_CAPACITY(...) BSK_PARAMS(bsk_capacity, __VA_ARGS__)

/* Calls that read a layout's blocks on the host refuse the result. Of the queries,
 * bsk_layout_blocks, bsk_layout_density and bsk_layout_find give -1. */
BSK_API bsk_status bsk_layout_dynamic(bsk_block_grid grid, const bsk_capacity *capacity,
                                      bsk_layout **layout);

/* The blocks that packed values have room for, over all patterns. That of an ordinary layout is
 * its number of blocks. */
BSK_API int64_t bsk_layout_capacity(const bsk_layout *layout);

/* What to allocate for one topology, aligned to 16 bytes; 0 unless the layout is dynamic. The bytes
 * are for this layout and this release alone. A run must be given only what bsk_topology wrote, or
 * a copy of it. */
BSK_API size_t bsk_topology_bytes(const bsk_layout *layout);

/* ---- Building a topology ---- */

/* What `in` holds. It is dense, with any strides, and its batch and heads are each 1 or the grid's.
 * Indices are i32 or i64, in any order, and may repeat. -1 stands for none. */
typedef enum bsk_source {
  BSK_NO_SOURCE = 0, /* so that a forgotten field is refused */

  /* Block columns, in a row of any length for each block row. `counts` is optional, 1 x block rows,
   * and says how many of each row to read. */
  BSK_FROM_COLUMNS = 1,
  /* A u8 or i8 for each block. Nonzero means stored. */
  BSK_FROM_MASK = 2,
  /* One row of block columns. `offsets` is 1 x (block rows + 1), as PyTorch keeps a batch; or a
   * single row through all patterns, as in bsk_bsr. */
  BSK_FROM_BSR = 3,

  /* An f16, bf16 or f32 score for each block. NaN and minus infinity are never chosen, and of equal
   * scores the earlier block wins. */
  BSK_FROM_TOP_OF_ROW = 4,     /* the `count` largest of each block row */
  BSK_FROM_TOP_OF_PATTERN = 5, /* the `count` largest of each pattern */
  /* The fewest largest of each block row that reach `share` of its softmax, but at most `count`. */
  BSK_FROM_SHARE_OF_ROW = 6
} bsk_source;

/* An index outside the grid is left out. A count or an offset outside its array is clamped.
 *
 * Past the capacity, a block row keeps its lowest columns, and then a pattern its first blocks in
 * packed order. The blocks of `always` are placed before any other. */
typedef struct bsk_topology_params {
  BSK_SIZE_FIELD(bsk_topology_params);
  const bsk_layout *layout; /* dynamic */
  bsk_source source;
  int32_t reserved;
  bsk_operand in, counts, offsets;

  /* Optional: an ordinary layout whose blocks are added to the source's. It has the same rows,
   * columns and block, and fits the capacity. Its batch and heads are each 1 or the grid's. */
  const bsk_layout *always;

  /* For scores. */
  int64_t count;           /* 0 for as many as are sure to fit beside `always` */
  double share;            /* above 0, and at most 1 */
  bsk_causality causality; /* blocks that it hides entirely do not compete */
  bsk_diagonal diagonal;
} bsk_topology_params;

#define BSK_TOPOLOGY(...) BSK_PARAMS(bsk_topology_params, __VA_ARGS__)

typedef struct bsk_topology_tally {
  int64_t blocks;      /* that the topology holds */
  int64_t bad_indices; /* left out; and each row whose count or offsets were clamped */
  int64_t overflow;    /* blocks left out for want of capacity */
} bsk_topology_tally;

typedef struct bsk_topology_args {
  BSK_SIZE_FIELD(bsk_topology_args);

  /* Device memory. `counts` and `offsets` are given exactly when the plan has them. */
  const void *in, *counts, *offsets;
  void *out;                 /* bsk_topology_bytes */
  bsk_topology_tally *tally; /* overwritten; may be NULL */

  void *workspace;
  size_t workspace_bytes;
} bsk_topology_args;

#define BSK_TOPOLOGY_ARGS(...) BSK_PARAMS(bsk_topology_args, __VA_ARGS__)

BSK_API bsk_status bsk_topology_plan(bsk_context *context, const bsk_topology_params *params,
                                     bsk_plan **plan);

/* Writes a topology. The same source always gives the same one. */
BSK_API bsk_status bsk_topology(const bsk_plan *plan, const bsk_topology_args *args,
                                bsk_stream stream);

/* An ordinary layout with a topology's blocks, so that the same packed values serve both. The call
 * runs after the work queued on `stream`, and waits. */
BSK_API bsk_status bsk_layout_from_topology(bsk_context *context, const bsk_layout *dynamic,
                                            const void *topology, bsk_stream stream,
                                            bsk_layout **layout);

BSK_END_DECLS

#endif
