// The tables of the Hopper matmul kernels.
#pragma once

#include "host_device/matmul.h"

#ifdef __cplusplus
#define BSK_CONSTANT_FUNCTION BSK_INLINE constexpr
#else
#define BSK_CONSTANT_FUNCTION BSK_INLINE
#endif

// The direct and the panel kernel are persistent. A worker (a CTA, or a cluster) starts at
// the work item with its own number and follows `next`. The lists cover `period` slabs, and repeat
// for the rest.
typedef struct bsk_work_node {
  bsk_work_item item;
  int32_t slab;
  int32_t
      least_slab; // of this work item and the worker's later ones, so that a short run stops early
  int32_t next;   // -1 at the end
  int32_t next_table; // where the next work item starts in `words`, or else in A's entries
  int32_t unused[3];  // so that a work item lies in one cache line
} bsk_work_node;

typedef struct bsk_work_lists {
  const bsk_work_node *nodes;
  const int32_t *words; // gathers or steps, as below
  int32_t period;
  int32_t cluster; // CTAs in a worker, side by side along n
} bsk_work_lists;

// For dividends below 2^31, the quotient is dividend * multiplier >> (31 + shift).
typedef struct bsk_divisor {
  uint32_t value, multiplier, shift;
} bsk_divisor;

typedef struct bsk_sm90_product {
  bsk_tensor_map a, b, out;
  bsk_product product;
  bsk_work_lists lists;
  bsk_divisor col_tiles, heads; // as in `product`
  int32_t row_tiles;            // work items from this row on lie beyond the run's m
  bool whole_panels; // `b` moves a panel at once; if MN-major, its boxes stand in for the heads
  bool has_inputs;   // `a` and `b` are valid: neither input is empty
  bool staged;       // `out` is valid: results leave through shared memory and TMA
  bool staged_words; // the same for 32-bit results, in boxes of 16 rows by BSK_WORD_BOX_COLS
} bsk_sm90_product;

enum { BSK_WORD_BOX_COLS = 32 };

// TMA moves dense operands in boxes of this many rows of A or columns of B.
enum { BSK_TMA_BOX = 64 };

// ---- The direct kernel ----

enum { BSK_DIRECT_ROWS = 128, BSK_DIRECT_COLS = 256, BSK_DIRECT_DEPTH_BYTES = 128 };

// For a sparse output a tile is gathered from squares of `unit` elements a side, and work item.row
// is the offset of a record in `words`: the first row of each row of units, the first column of
// each column of units, then each unit's packed block, row by row. -1 means none.
BSK_INLINE int bsk_sddmm_unit(int32_t block) {
  return block && block < BSK_TMA_BOX ? block : BSK_TMA_BOX;
}

// ---- The panel kernel ----

enum {
  BSK_PANEL_CONSUMERS = 3,
  BSK_PANEL_ROWS = 128 * BSK_PANEL_CONSUMERS,
  BSK_PANEL_COLS = 128,
  BSK_PANEL_STAGES = 4,
  BSK_PANEL_STAGE_BYTES = 50 * 1024
};

// A block is cut along k into units, and a panel is the part of B that one column of units
// multiplies. A work item is a group of block rows; its row i belongs to consumer i % 3.
//
// At words[work item.row] lie the first rows of its block rows (-1 for none), consumer by consumer,
// and then its work item.count steps. A step fills one pipeline stage, and its record holds:
//   the number of panels, and the number of units;
//   per consumer, the offset of its first unit in the stage, then for each of its rows a mask of
//   the panels at which that row has a unit;
//   each panel's first k;
//   each unit, as packed block * 4 + its place along k, by consumer, row and falling panel.
typedef struct bsk_panel_shape {
  int depth_bytes, unit_bytes, panel_bytes;
  int rows; // block rows per consumer
  int max_panels, max_units;
  int mask_bits, head_words;                     // per row, and per consumer
  int steps_at;                                  // in a work item
  int heads_at, panels_at, units_at, step_words; // in a step
} bsk_panel_shape;

// Steps start at multiples of 16 bytes, so that TMA can copy their heads.
BSK_CONSTANT_FUNCTION int bsk_whole_chunks(int words) { return (words + 3) / 4 * 4; }

BSK_CONSTANT_FUNCTION bsk_panel_shape bsk_panel_shape_for(int block) {
  const int depth_bytes = block == 16 ? 32 : 64;
  const int unit_bytes = block * depth_bytes, panel_bytes = BSK_PANEL_COLS * depth_bytes;
  const int rows = 128 / block;
  const int max_panels = block == 16 ? 12 : 5, mask_bits = block == 16 ? 16 : 8;
  const int max_units = (BSK_PANEL_STAGE_BYTES - panel_bytes) / unit_bytes;
  const int head_words = 1 + (rows * mask_bits + 31) / 32;
  const int panels_at = 2 + BSK_PANEL_CONSUMERS * head_words, units_at = panels_at + max_panels;
  const int steps_at = bsk_whole_chunks(BSK_PANEL_CONSUMERS * rows),
            step_words = bsk_whole_chunks(units_at + max_units);
  const bsk_panel_shape shape = {depth_bytes, unit_bytes, panel_bytes, rows,     max_panels,
                                 max_units,   mask_bits,  head_words,  steps_at, 2,
                                 panels_at,   units_at,   step_words};
  return shape;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_matmul_sm90_direct;
extern const bsk_kernel bsk_matmul_sm90_128x128, bsk_matmul_sm90_64x64, bsk_matmul_sm90_64x16;
extern const bsk_kernel bsk_matmul_sm90_panel64, bsk_matmul_sm90_panel32, bsk_matmul_sm90_panel16;
BSK_END_DECLS
