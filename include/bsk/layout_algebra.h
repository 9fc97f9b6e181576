/* Layouts from other layouts. Each call makes a new layout, for bsk_layout_destroy.
 *
 * Two operands must have the same block size. A level of 1 in one serves every pattern of the
 * other. */
#ifndef BSK_LAYOUT_ALGEBRA_H
#define BSK_LAYOUT_ALGEBRA_H

#include "layout.h"

BSK_BEGIN_DECLS

/* The layout of each pattern's transpose. */
BSK_API bsk_status bsk_layout_transpose(const bsk_layout *layout, bsk_layout **result);

/* The blocks that either stores. Both have the same rows and columns. */
BSK_API bsk_status bsk_layout_union(const bsk_layout *a, const bsk_layout *b, bsk_layout **result);

/* The blocks that both store. Both have the same rows and columns. */
BSK_API bsk_status bsk_layout_intersection(const bsk_layout *a, const bsk_layout *b,
                                           bsk_layout **result);

/* The blocks of the matrix product A B that a pair of stored blocks contributes to. */
BSK_API bsk_status bsk_layout_product(const bsk_layout *a, const bsk_layout *b,
                                      bsk_layout **result);

/* Draws one pattern as at most `side` lines of `side` characters, for which side * (side + 1) + 1
 * bytes are enough. A character stands for a block, or in a larger layout for a square of them:
 * '#' if all are stored, '+' if some are, and '.' if none is. `side` lies between 1 and 1024. */
BSK_API bsk_status bsk_layout_draw(const bsk_layout *layout, int64_t pattern, int32_t side,
                                   char *text, size_t text_bytes);

BSK_END_DECLS

#endif
