/* A layout says which blocks of a matrix exist. It lives on the host and never changes, so threads,
 * contexts and plans may share it. Every pointer in this header is to host memory.
 *
 * The values live apart, packed as [stored block][block][block]: row-major inside a block, and
 * blocks in order of pattern, block row and block column. Edge blocks are stored whole. */
#ifndef BSK_LAYOUT_H
#define BSK_LAYOUT_H

#include "types.h"

BSK_BEGIN_DECLS

typedef struct bsk_layout bsk_layout;

/* The shape of a layout. It holds batch * heads patterns, numbered with the head running fastest.
 * A level of 1 serves any number of matrices. Start from bsk_grid().
 *
 * Block rows over all patterns, block columns over all patterns, and stored blocks must each stay
 * below 2^31 - 1. */
typedef struct bsk_block_grid {
  int64_t batch, heads;
  int64_t rows, cols; /* in elements; they need not be multiples of the block */
  int32_t block;      /* 16, 32, 64, 128 or 256 */
  __extension__ union {
    /* 0 for square blocks. Attention alone also takes blocks of this many queries, a power of two
     * from 1 to 256, by `block` keys. */
    int32_t block_height;
    int32_t reserved[7];
  };
} bsk_block_grid;

/* A grid of one pattern. */
BSK_API bsk_block_grid bsk_grid(int64_t rows, int64_t cols, int32_t block);

/* The same with rectangular blocks, for attention. */
BSK_API bsk_block_grid bsk_grid_rectangular(int64_t rows, int64_t cols, int32_t block_height,
                                            int32_t block_width);

/* The same grid with batch * heads patterns. */
BSK_API bsk_block_grid bsk_grid_batched(bsk_block_grid grid, int64_t batch, int64_t heads);

/* ---- Building ---- */

/* From one byte per block, [pattern][block row][block column]. Nonzero means stored. */
BSK_API bsk_status bsk_layout_from_mask(bsk_block_grid grid, const uint8_t *mask,
                                        bsk_layout **layout);

/* Block compressed sparse rows, as PyTorch, SciPy and cuSPARSE keep them. */
typedef struct bsk_bsr {
  BSK_SIZE_FIELD(bsk_bsr);
  const void *row_offsets; /* one per block row of every pattern in turn, and one for the end */
  const void *columns;     /* block columns, rising within each row */
  int64_t blocks;          /* the length of `columns` */
  bsk_type index_type;     /* BSK_I32 (the default) or BSK_I64 */
  int32_t base;            /* 0, or 1 as in Fortran */
} bsk_bsr;

#define BSK_BSR(...) BSK_PARAMS(bsk_bsr, __VA_ARGS__)

/* Your values then serve without a copy. Unsorted columns are refused, because sorting them would
 * part them from their values: use bsk_layout_from_blocks for those. */
BSK_API bsk_status bsk_layout_from_bsr(bsk_block_grid grid, const bsk_bsr *bsr,
                                       bsk_layout **layout);

/* A list of places, in any order. */
typedef struct bsk_coordinates {
  BSK_SIZE_FIELD(bsk_coordinates);
  int64_t count;
  const void *rows, *cols;
  const void *patterns; /* may be NULL if the grid has one pattern */
  bsk_type index_type;  /* BSK_I32 (the default) or BSK_I64 */
  int32_t base;         /* 0, or 1 as in Fortran */
} bsk_coordinates;

#define BSK_COORDINATES(...) BSK_PARAMS(bsk_coordinates, __VA_ARGS__)

/* From block coordinates, none repeated. Unless `positions` is NULL, positions[i] becomes the
 * number of your i-th block among the packed blocks. */
BSK_API bsk_status bsk_layout_from_blocks(bsk_block_grid grid, const bsk_coordinates *blocks,
                                          int64_t *positions, bsk_layout **layout);

/* Stores every block that holds one of the elements, which may repeat. Unless `offsets` is NULL,
 * offsets[i] becomes the index of your i-th element in the packed values. */
BSK_API bsk_status bsk_layout_from_elements(bsk_block_grid grid, const bsk_coordinates *elements,
                                            int64_t *offsets, bsk_layout **layout);

/* Stores every block. */
BSK_API bsk_status bsk_layout_full(bsk_block_grid grid, bsk_layout **layout);

/* Stores round(density * block columns) blocks of each block row, at random columns. A seed gives
 * the same layout on every machine and in every release. */
BSK_API bsk_status bsk_layout_random(bsk_block_grid grid, double density, uint64_t seed,
                                     bsk_layout **layout);

/* One pattern of `groups` full rectangles, corner to corner, as the experts of a mixture need.
 * Group i has block_rows[i] x block_cols[i] blocks, and either may be 0. Together they fill the
 * grid's block rows and block columns. */
BSK_API bsk_status bsk_layout_block_diagonal(bsk_block_grid grid, int64_t groups,
                                             const int64_t *block_rows, const int64_t *block_cols,
                                             bsk_layout **layout);

/* Gives up your reference; plans keep their own. NULL is ignored. */
BSK_API void bsk_layout_destroy(bsk_layout *layout);

/* ---- Queries. A NULL layout reads as an empty one. ---- */

/* The grid that it was built on. */
BSK_API bsk_block_grid bsk_layout_grid(const bsk_layout *layout);

/* Block rows of one pattern. */
BSK_API int64_t bsk_layout_block_rows(const bsk_layout *layout);

/* Block columns of one pattern. */
BSK_API int64_t bsk_layout_block_cols(const bsk_layout *layout);

/* Stored blocks, over all patterns. */
BSK_API int64_t bsk_layout_blocks(const bsk_layout *layout);

/* Stored blocks as a fraction of all blocks. */
BSK_API double bsk_layout_density(const bsk_layout *layout);

/* A block's number among the packed blocks; -1 if it is absent or outside the grid. */
BSK_API int64_t bsk_layout_find(const bsk_layout *layout, int64_t pattern, int64_t block_row,
                                int64_t block_col);

/* ---- Export ---- */

/* Writes 1 or 0 for each block, in the order that bsk_layout_from_mask reads. */
BSK_API bsk_status bsk_layout_to_mask(const bsk_layout *layout, uint8_t *mask);

/* Writes the two arrays of a bsk_bsr, as BSK_I32 or BSK_I64, counting from `base`. */
BSK_API bsk_status bsk_layout_to_bsr(const bsk_layout *layout, bsk_type index_type, int32_t base,
                                     void *row_offsets, void *columns);

BSK_END_DECLS

#endif
