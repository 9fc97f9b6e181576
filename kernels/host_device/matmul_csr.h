// The matmul kernels that read plain CSR: one launch, a CTA for each tile, and no workspace.
//
// A run chooses the width of the tiles, the warps and the stages to suit its extents. All of these
// kernels leave their sums in shared memory as one tile, and finish them from there.
#pragma once

#include "host_device/matmul_sm90.h"

// A CTA's number has these digits, from the fastest: its part of k, its column of tiles within a
// raster group, its row of tiles, its raster group, and its matrix. For a sparse output the rows
// are work items, and there is one column.
typedef struct bsk_csr_grid {
  int32_t tile_rows, tile_cols; // the columns are a multiple of 8
  bsk_divisor parts, group_cols, row_tiles, groups, heads;
} bsk_csr_grid;

// Memory that the first wave of CTAs sends to L2, a share each, whoever will use it. DRAM then
// works while each CTA follows its row's start to its columns, and those to B.
typedef struct bsk_l2_prefetch {
  const void *start;
  uint32_t bytes, share; // multiples of 16
} bsk_l2_prefetch;

// How sums pass through shared memory, from the fastest way to the most general.
typedef enum bsk_staging {
  BSK_STAGE_ROUNDED, // as the 16-bit results, since the epilogue is a factor and a bias for each
                     // row
  BSK_STAGE_SIMPLE, // as floats, of which four make 8 bytes of the output, and nothing else is read
  BSK_STAGE_GENERAL // as floats
} bsk_staging;

// The tile in shared memory. Its lines run as the output's do, and a thread moves the same 16 bytes
// of every few lines.
//
//     0                                     notes_at
//     | a copy for each part of k in the CTA | factors | biases | blocks |
//
// There is a factor and a bias for each row and then each column, and a sparse output's packed
// block for each patch, in rows of BSK_NOTED_PATCHES.
typedef struct bsk_shared_tile {
  bsk_staging staging;
  int32_t lines, pitch; // the latter in bytes
  bsk_divisor chunks;   // of a line
  int32_t lines_at_once;
  int32_t notes_at;
  bool out_is_aligned; // to 16 bytes
} bsk_shared_tile;

typedef struct bsk_csr_product {
  bsk_csr_grid grid;
  bsk_shared_tile sums;
  bsk_product product;
} bsk_csr_product;

typedef struct bsk_mapped_csr_product {
  bsk_tensor_map a, b;
  bsk_csr_product csr;
  bsk_l2_prefetch prefetches[4];
  int32_t stages, barriers_at; // the latter in shared memory
  int32_t b_box;               // columns of B in a box
} bsk_mapped_csr_product;

typedef struct bsk_csr_tile {
  int32_t batch, head;
  int32_t row, col; // in elements; a dense output's may lie beyond it
  int32_t part;     // -1 for an idle work item
  int32_t block;    // of a sparse output, if one holds the whole tile; else -1
} bsk_csr_tile;

// Takes the lowest digit off `number`.
BSK_INLINE int32_t bsk_take_digit(uint32_t *number, const bsk_divisor *base) {
  const uint32_t rest = bsk_divide(*number, base), digit = *number - rest * base->value;
  *number = rest;
  return (int32_t)digit;
}

BSK_INLINE bsk_csr_tile bsk_csr_tile_at(const bsk_csr_product *csr, uint32_t cta) {
  const bsk_csr_grid *grid = &csr->grid;
  bsk_csr_tile tile;
  tile.part = bsk_take_digit(&cta, &grid->parts);
  tile.col = bsk_take_digit(&cta, &grid->group_cols);
  tile.row = bsk_take_digit(&cta, &grid->row_tiles);
  tile.col += bsk_take_digit(&cta, &grid->groups) * (int32_t)grid->group_cols.value;
  tile.head = bsk_take_digit(&cta, &grid->heads);
  tile.batch = (int32_t)cta;
  tile.block = 0;
  if (csr->product.out.is_sparse) {
    const bsk_work_item *item = csr->product.items + tile.row;
    tile.batch += item->batch, tile.head += item->head;
    tile.row = item->tile_row, tile.col = item->tile_col, tile.block = item->block;
    if (bsk_is_idle(item)) tile.part = -1;
  }
  tile.row *= grid->tile_rows;
  tile.col *= grid->tile_cols;
  return tile;
}

// The same for all CTAs of a cluster.
BSK_INLINE bool bsk_csr_has_work(const bsk_csr_product *csr, const bsk_csr_tile *tile) {
  return csr->product.out.is_sparse ? tile->part >= 0 : tile->col < csr->product.out.cols;
}

// A part's share of `total` things.
BSK_INLINE bsk_k_range bsk_part_of(const bsk_csr_grid *grid, int32_t part, int32_t total) {
  const int32_t each = (int32_t)bsk_divide(total, &grid->parts);
  const int32_t longer = total - each * (int32_t)grid->parts.value;
  const bsk_k_range share = {part * each + (part < longer ? part : longer), each + (part < longer)};
  return share;
}

// The entries of the block row that holds `row`; none beyond the matrix.
BSK_INLINE bsk_k_range bsk_entries_at(const bsk_view *view, const bsk_csr_tile *tile, int32_t row) {
  bsk_k_range entries = {0, 0};
  if (row >= view->rows) return entries;
  const int32_t *start =
      bsk_view_starts(view, tile->batch, tile->head) + (row >> bsk_log2(view->block_height));
  entries.first = start[0];
  entries.count = start[1] - start[0];
  return entries;
}

// A tile's steps of 1 << `depth_shift` elements. Those of a sparse A count through all its blocks.
BSK_INLINE bsk_k_range bsk_csr_steps(const bsk_csr_product *csr, const bsk_csr_tile *tile,
                                     int depth_shift) {
  const bsk_view *a = &csr->product.a;
  bsk_k_range all = {0, (int32_t)((a->cols + (1 << depth_shift) - 1) >> depth_shift)};
  if (a->is_sparse) {
    all = bsk_entries_at(a, tile, tile->row);
    all.first <<= bsk_log2(a->block_width) - depth_shift;
    all.count <<= bsk_log2(a->block_width) - depth_shift;
  }
  bsk_k_range own = bsk_part_of(&csr->grid, tile->part, all.count);
  own.first += all.first;
  return own;
}

enum { BSK_NOTED_PATCHES = 16 };

BSK_INLINE int32_t bsk_notes_bytes(int32_t tile_rows, int32_t tile_cols) {
  return 8 * (tile_rows + tile_cols) + 4 * 8 * BSK_NOTED_PATCHES;
}

enum {
  BSK_CSR_SHARED_BYTES = 227 * 1024, // the most that a launch on Hopper asks for
  BSK_MOST_CSR_STAGES = 15,
  BSK_CSR_BARRIER_BYTES = 256,
  BSK_MOST_CSR_PARTS = 8, // they are the CTAs of a cluster
  BSK_THIN_SHARED_BYTES = 96 * 1024,
  BSK_BRICK_STAGE_BYTES = 5120, // the most that 64 rows of a compressed A take in a step
  BSK_STREAM_BOX = 32           // columns of an MN-major B
};

BSK_BEGIN_DECLS

// ---- Thin: few columns. A launch has up to `warps_across` warps, which share out k. ----

BSK_MATMUL_KERNEL(bsk_matmul_sm80_thin16x8, .rows = 16, .cols = 8, .warps_down = 1,
                  .warps_across = 16, .depth_bytes = 64, .stages = 2, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_thin16x16, .rows = 16, .cols = 16, .warps_down = 1,
                  .warps_across = 16, .depth_bytes = 64, .stages = 2, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_thin16x32, .rows = 16, .cols = 32, .warps_down = 1,
                  .warps_across = 16, .depth_bytes = 64, .stages = 1, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_thin32x32, .rows = 32, .cols = 32, .warps_down = 1,
                  .warps_across = 16, .depth_bytes = 64, .stages = 1, .residents = 1);

// Widening needs registers.
BSK_CONSTANT_FUNCTION bool bsk_thin_takes_fp8(bsk_matmul_shape shape) { return shape.rows == 16; }

// ---- Wide: TMA and wgmma, for blocks from 64 on, dense inputs and sparse outputs ----

BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide64x32, .rows = 64, .cols = 32, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide64x64, .rows = 64, .cols = 64, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide64x128, .rows = 64, .cols = 128, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide64x256, .rows = 64, .cols = 256, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide128x64, .rows = 128, .cols = 64, .warps_down = 8,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide128x128, .rows = 128, .cols = 128, .warps_down = 8,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide128x192, .rows = 128, .cols = 192, .warps_down = 8,
                  .warps_across = 1, .depth_bytes = 128, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_wide128x256, .rows = 128, .cols = 256, .warps_down = 8,
                  .warps_across = 1, .depth_bytes = 128, .residents = 1);

// For a compressed A.
BSK_MATMUL_KERNEL(bsk_matmul_sm90_s24_wide64x32, .rows = 64, .cols = 32, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_s24_wide64x128, .rows = 64, .cols = 128, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .residents = 2);

// Whether it has the registers to move fp8 sums to f32.
BSK_CONSTANT_FUNCTION bool bsk_wide_can_promote(bsk_matmul_shape shape) {
  return shape.rows * shape.cols * shape.residents <= 128 * 192;
}

// B's part of a stage comes first.
BSK_CONSTANT_FUNCTION int32_t bsk_wide_stage_bytes(bsk_matmul_shape shape, bool compressed) {
  return shape.cols * shape.depth_bytes +
         (compressed ? (int32_t)BSK_BRICK_STAGE_BYTES : shape.rows * shape.depth_bytes);
}

// ---- Stream: blocks of 16 and 32 ----
//
// A launch has up to `warps_down` warps, each with a block row and a ring of `stages` blocks. A
// stage of B has `depth_bytes` of k.

BSK_MATMUL_KERNEL(bsk_matmul_sm90_stream16x64, .rows = 16, .cols = 64, .warps_down = 19,
                  .warps_across = 1, .depth_bytes = 256, .stages = 8, .block = 16, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_stream16x96, .rows = 16, .cols = 96, .warps_down = 19,
                  .warps_across = 1, .depth_bytes = 256, .stages = 8, .block = 16, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_stream16x128, .rows = 16, .cols = 128, .warps_down = 19,
                  .warps_across = 1, .depth_bytes = 256, .stages = 8, .block = 16, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_stream32x32, .rows = 32, .cols = 32, .warps_down = 19,
                  .warps_across = 1, .depth_bytes = 256, .stages = 4, .block = 32, .residents = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_stream32x64, .rows = 32, .cols = 64, .warps_down = 15,
                  .warps_across = 1, .depth_bytes = 256, .stages = 4, .block = 32, .residents = 1);

BSK_END_DECLS

BSK_CONSTANT_FUNCTION int32_t bsk_stream_ring_bytes(bsk_matmul_shape shape) {
  return shape.stages * shape.block * shape.block * 2;
}
