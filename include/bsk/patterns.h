/* Layouts that attention often uses. Rows are queries and columns are keys.
 *
 * Each builder stores the blocks that hold at least one element of its pattern, and gives every
 * pattern of the grid the same blocks. bsk_layout_union combines them. A layout is exact only to
 * the block: the fields of bsk_attention_params make attention exact to the element. */
#ifndef BSK_PATTERNS_H
#define BSK_PATTERNS_H

#include "layout.h"

BSK_BEGIN_DECLS

/* Which key is a query's own, when the numbers of queries and keys differ. */
typedef enum bsk_diagonal {
  BSK_DIAGONAL_TOP_LEFT = 0,    /* query i has key i */
  BSK_DIAGONAL_BOTTOM_RIGHT = 1 /* the last query has the last key, as with a cache of keys */
} bsk_diagonal;

typedef enum bsk_causality {
  BSK_BIDIRECTIONAL = 0,
  BSK_CAUSAL = 1 /* a query sees no key after its own */
} bsk_causality;

/* A query sees its own key and all before it. */
BSK_API bsk_status bsk_layout_causal(bsk_block_grid grid, bsk_diagonal diagonal,
                                     bsk_layout **layout);

/* A query sees the keys less than `window` from its own: that many if causal, and otherwise
 * 2 * window - 1. The window is at least 1. */
BSK_API bsk_status bsk_layout_window(bsk_block_grid grid, int64_t window, bsk_causality causality,
                                     bsk_diagonal diagonal, bsk_layout **layout);

/* The listed tokens see every key, and every query sees them. They may come in any order. */
BSK_API bsk_status bsk_layout_global(bsk_block_grid grid, const int64_t *tokens, int64_t count,
                                     bsk_layout **layout);

/* Block row r sees the block columns that lie a multiple of `stride_blocks` from r. */
BSK_API bsk_status bsk_layout_strided(bsk_block_grid grid, int64_t stride_blocks,
                                      bsk_layout **layout);

/* Documents follow one another from token 0, and a token sees its own document. Tokens after the
 * last one see nothing. Where a document ends inside a block, attention needs a mask there. */
BSK_API bsk_status bsk_layout_documents(bsk_block_grid grid, const int64_t *lengths, int64_t count,
                                        bsk_layout **layout);

BSK_END_DECLS

#endif
