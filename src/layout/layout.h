// The inside of a layout, and the builder through which every layout is made.
#pragma once

#include <bsk/layout.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "core/arithmetic.h"
#include "core/memory.h"

// Compressed rows. The patterns are stacked: block row r of pattern p is row p * block_rows + r.
struct bsk_layout {
  atomic_long references;
  bsk_block_grid grid;
  int32_t block_height, block_width; // operations that take only square blocks read grid.block
  int32_t patterns, block_rows, block_cols; // the last two per pattern
  int32_t blocks;                           // that packed values have room for
  int32_t *starts;                          // each stacked row's first block, then `blocks`
  int32_t *columns;                         // each block's block column

  // A dynamic layout has these in place of the two arrays, which its topologies hold.
  bool is_dynamic, rows_only;
  int32_t row_capacity, pattern_capacity;
};

static inline bool bsk_is_dynamic(const bsk_layout *layout) { return layout && layout->is_dynamic; }

// Each refuses the other kind of layout, and blames `name`.
bsk_status bsk_require_static(const char *name, const bsk_layout *layout);
bsk_status bsk_require_dynamic(const char *name, const bsk_layout *layout);

// Refuses a dynamic layout whose topologies are not listed by columns.
bsk_status bsk_require_columns(const bsk_layout *layout);

static inline int32_t bsk_stacked_rows(const bsk_layout *layout) {
  return layout->patterns * layout->block_rows;
}

// The share of the grid that is stored, or that a dynamic layout has room for.
static inline double bsk_stored_share(const bsk_layout *layout) {
  return layout->blocks ? layout->blocks / ((double)bsk_stacked_rows(layout) * layout->block_cols)
                        : 0;
}

// The blocks of `patterns` patterns, over which the layout's own repeat evenly.
static inline int64_t bsk_blocks_over(const bsk_layout *layout, int64_t patterns) {
  return layout->blocks ? bsk_saturating_mul(layout->blocks, patterns / layout->patterns) : 0;
}

bsk_status bsk_grid_check(bsk_block_grid grid);

static inline int32_t bsk_block_height(bsk_block_grid grid) {
  return grid.block_height ? grid.block_height : grid.block;
}

// Of a checked grid.
static inline int64_t bsk_grid_block_rows(bsk_block_grid grid) {
  return bsk_ceil_div(grid.rows, bsk_block_height(grid));
}

// Refuses rectangular blocks, and blames `name`.
bsk_status bsk_require_square(const char *name, bsk_block_grid grid);

// Checks how the caller's index arrays are written. BSK_NO_TYPE stands for BSK_I32.
bsk_status bsk_check_indexing(bsk_type index_type, int32_t base);

// Adds a hint to the refusal of arrays whose type was left out. Returns `status`.
bsk_status bsk_suggest_index_type(bsk_status status, bsk_type index_type);

// A layout of a checked grid, without arrays. NULL if memory is short.
bsk_layout *bsk_layout_new(bsk_block_grid grid);

// Adds a reference, which bsk_layout_destroy gives up.
bsk_layout *bsk_layout_retain(const bsk_layout *layout);

// Refuses a number of blocks that no layout can hold. Builders that know theirs ask before they
// start, so that refusal is quick.
bsk_status bsk_check_block_count(int64_t blocks);

typedef struct bsk_layout_builder {
  bsk_layout *layout; // its grid and extents may be read while building
  bsk_list columns;
} bsk_layout_builder;

// Checks the grid. After success, one of _finish and _abandon must follow.
bsk_status bsk_builder_start(bsk_layout_builder *builder, bsk_block_grid grid);

// Blocks must come in packed order. A failure is kept for _finish.
void bsk_builder_add(bsk_layout_builder *builder, int32_t stacked_row, int32_t block_col);

// Whether a stacked row exists, and nothing has failed yet.
static inline bool bsk_builder_needs_row(const bsk_layout_builder *builder, int64_t stacked_row) {
  return stacked_row < bsk_stacked_rows(builder->layout) && builder->columns.status == BSK_OK;
}

bsk_status bsk_builder_finish(bsk_layout_builder *builder, bsk_layout **layout);
void bsk_builder_abandon(bsk_layout_builder *builder);

// The layout of the transpose. Unless `sources` is NULL, it receives for each of the result's
// blocks the number of the block of `layout` that it mirrors. Its blocks may be narrower than a
// caller's grid allows.
bsk_status bsk_layout_mirror(const bsk_layout *layout, int32_t *sources, bsk_layout **mirrored);
