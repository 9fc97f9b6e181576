// The matmul kernels for TMA and wgmma: their argument, and each family's shapes and boxes.
#pragma once

#include "host_device/bricks.h"
#include "host_device/panel_steps.h"
#include "host_device/sddmm_tile.h"
#include "host_device/tile_scheduler.h"

// How results reach the output.
typedef enum bsk_store_path {
  BSK_STORE_FROM_REGISTERS,
  BSK_STORE_16_BIT_BOXES, // through shared memory and TMA
  BSK_STORE_32_BIT_BOXES
} bsk_store_path;

typedef struct bsk_sm90_product {
  bsk_tensor_map a, b, out;               // packed blocks count as one tall matrix
  bsk_tensor_map pre_activation, operand; // in the boxes of `out`
  bsk_product product;
  bsk_work_lists lists;
  const bsk_sddmm_tile *sddmm_tiles;
  const bsk_panel_group *panel_groups;
  const bsk_panel_step *panel_steps;
  bsk_store_path store_path; // `out` is valid if that is by boxes
  bool sends_subtiles;       // there is an activation, a second output, or an output of 32 bits
  bool has_vectors;          // the epilogue has a scale or a bias
  bool has_operand;          // `operand` is valid: it is the saved input, or `out` if beta is not 0
  bool operand_in_ring;      // it follows each tile's inputs through the stages
  bool has_inputs;           // `a` and `b` are valid: neither input is empty
  bool whole_panels; // `b` moves a panel at once; if MN-major, its boxes stand in for the heads
} bsk_sm90_product;

// The coordinates of (row, col) in an operand's tensor map, whose broadcast levels have one matrix.
// `block` is the packed block of a sparse operand, and row and col then count within it.
BSK_INLINE bsk_corner bsk_corner_in(const bsk_view *view, bool row_major, int batch, int head,
                                    int block, int row, int col) {
  const bsk_corner corner = {row_major ? col : row,
                             block * view->block_height + (row_major ? row : col),
                             view->head_stride ? head : 0, view->batch_stride ? batch : 0};
  return corner;
}

// What one TMA instruction moves, in a view's rows and columns. Zero if the kernel has no such map.
typedef struct bsk_box {
  int32_t rows, cols;
} bsk_box;

typedef struct bsk_matmul_boxes {
  bsk_box a, b;
  bsk_box out;    // of 16-bit elements
  bsk_box wide_b; // in place of `b`, if it is never clipped and the map has room for it
  bool ring_takes_operand;
} bsk_matmul_boxes;

enum {
  BSK_TMA_BOX = 64, // the usual rows of A or columns of B: 128 bytes of an MN-major input
  BSK_WORD_BOX = 32 // the longest side of a box of 32-bit results
};

// The box of results on a path, given that of 16-bit ones.
BSK_INLINE bsk_box bsk_result_box(bsk_box box, bsk_store_path path) {
  const int32_t most = path == BSK_STORE_32_BIT_BOXES ? BSK_WORD_BOX : BSK_TMA_BOX;
  const bsk_box cut = {box.rows < most ? box.rows : most, box.cols < most ? box.cols : most};
  return cut;
}

BSK_INLINE int32_t bsk_depth_of(const bsk_matmul_shape *shape, const bsk_product *product) {
  return shape->depth_bytes / bsk_input_bytes(product->a.type);
}

BSK_BEGIN_DECLS

// ---- Direct: persistent, for large blocks of A, dense inputs and sparse outputs ----

BSK_MATMUL_KERNEL(bsk_matmul_sm90_direct, .rows = BSK_SDDMM_ROWS, .cols = BSK_SDDMM_COLS,
                  .warps_down = 8, .warps_across = 1, .depth_bytes = 128, .stages = 4,
                  .out_buffers = 2, .residents = 1, .saturating = 1);

BSK_INLINE bsk_matmul_boxes bsk_direct_boxes(const bsk_matmul_shape *shape,
                                             const bsk_product *product) {
  const int32_t unit = bsk_sddmm_unit(&product->out), depth = bsk_depth_of(shape, product);
  const bsk_matmul_boxes boxes = {.a = {unit, depth},
                                  .b = {unit, depth},
                                  .out = {unit, unit},
                                  .ring_takes_operand = unit == BSK_TMA_BOX};
  return boxes;
}

// ---- Panel: persistent, for small blocks of A. Few columns get no cluster. ----

BSK_MATMUL_KERNEL(bsk_matmul_sm90_panel64, .rows = BSK_PANEL_ROWS, .cols = 128, .cluster_cols = 2,
                  .warps_down = BSK_PANEL_CONSUMERS, .warps_across = 4, .depth_bytes = 64,
                  .stages = 4, .out_buffers = 1, .block = 64, .residents = 1, .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_panel32, .rows = BSK_PANEL_ROWS, .cols = 128, .cluster_cols = 2,
                  .warps_down = BSK_PANEL_CONSUMERS, .warps_across = 4, .depth_bytes = 64,
                  .stages = 4, .out_buffers = 1, .block = 32, .residents = 1, .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_panel16, .rows = BSK_PANEL_ROWS, .cols = 128, .cluster_cols = 2,
                  .warps_down = BSK_PANEL_CONSUMERS, .warps_across = 4, .depth_bytes = 32,
                  .stages = 4, .out_buffers = 1, .block = 16, .residents = 1, .saturating = 1);

// Half as wide, which leaves registers to move fp8 sums to f32.
BSK_MATMUL_KERNEL(bsk_matmul_sm90_panel64_narrow, .rows = BSK_PANEL_ROWS, .cols = 64,
                  .cluster_cols = 2, .warps_down = BSK_PANEL_CONSUMERS, .warps_across = 4,
                  .depth_bytes = 64, .stages = 4, .out_buffers = 1, .block = 64, .residents = 1,
                  .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_panel32_narrow, .rows = BSK_PANEL_ROWS, .cols = 64,
                  .cluster_cols = 2, .warps_down = BSK_PANEL_CONSUMERS, .warps_across = 4,
                  .depth_bytes = 32, .stages = 4, .out_buffers = 1, .block = 32, .residents = 1,
                  .saturating = 1);

// Whether a panel kernel multiplies inputs of a type.
BSK_CONSTANT_FUNCTION bool bsk_panels_take(bsk_matmul_shape shape, bsk_type type) {
  const bool narrow = shape.cols == BSK_TMA_BOX;
  if (type == BSK_I8) return shape.block == (narrow ? 32 : 64);
  return narrow == (type == BSK_F8_E4M3 || type == BSK_F8_E5M2);
}

// With small blocks the producer barely keeps up, so one instruction a panel is worth having.
BSK_INLINE bsk_matmul_boxes bsk_panel_boxes(const bsk_matmul_shape *shape,
                                            const bsk_product *product) {
  const int32_t depth = bsk_depth_of(shape, product);
  const bsk_matmul_boxes boxes = {.a = {shape->block, depth},
                                  .b = {BSK_TMA_BOX, depth},
                                  .out = {shape->block, BSK_TMA_BOX},
                                  .wide_b = {shape->cols, depth}};
  return boxes;
}

// Where in `b` the box of a panel at (col, k) starts.
BSK_INLINE bsk_corner bsk_panel_corner(const bsk_sm90_product *arguments, int batch, int head,
                                       int col, int k) {
  const bsk_product *product = &arguments->product;
  bsk_corner corner = bsk_corner_in(&product->b, product->b_is_k_major, batch, head, 0, col, k);
  if (arguments->whole_panels && !product->b_is_k_major)
    corner.col = 0, corner.head = col / BSK_TMA_BOX;
  return corner;
}

// ---- Tile: a CTA for each tile, which lies within one block of each sparse operand ----

BSK_MATMUL_KERNEL(bsk_matmul_sm90_128x128, .rows = 128, .cols = 128, .warps_down = 8,
                  .warps_across = 1, .depth_bytes = 128, .stages = 3, .residents = 2,
                  .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_64x64, .rows = 64, .cols = 64, .warps_down = 4, .warps_across = 1,
                  .depth_bytes = 128, .stages = 3, .residents = 4, .saturating = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_64x16, .rows = 64, .cols = 16, .warps_down = 4, .warps_across = 1,
                  .depth_bytes = 128, .stages = 7, .residents = 3, .saturating = 2);

BSK_CONSTANT_FUNCTION int32_t bsk_tile_b_box(bsk_matmul_shape shape) {
  return shape.cols < BSK_TMA_BOX ? shape.cols : BSK_TMA_BOX;
}

BSK_INLINE bsk_matmul_boxes bsk_tile_boxes(const bsk_matmul_shape *shape,
                                           const bsk_product *product) {
  const int32_t depth = bsk_depth_of(shape, product);
  const bsk_matmul_boxes boxes = {.a = {BSK_TMA_BOX, depth}, .b = {bsk_tile_b_box(*shape), depth}};
  return boxes;
}

// ---- Compressed: persistent, for a 2:4 A, whose bricks are copied without a map ----

BSK_MATMUL_KERNEL(bsk_matmul_sm90_s24_512x192, .rows = 256, .cols = 192, .cluster_rows = 2,
                  .warps_down = 8, .warps_across = 1, .depth_bytes = 128, .stages = 4,
                  .out_buffers = 2, .residents = 1, .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_s24_256x256, .rows = 256, .cols = 128, .cluster_cols = 2,
                  .warps_down = 8, .warps_across = 1, .depth_bytes = 128, .stages = 5,
                  .out_buffers = 2, .residents = 1, .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_s24_128x256, .rows = 128, .cols = 256, .warps_down = 8,
                  .warps_across = 1, .depth_bytes = 128, .stages = 4, .out_buffers = 2,
                  .residents = 1, .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm90_s24_64x256, .rows = 64, .cols = 256, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .stages = 5, .out_buffers = 2,
                  .residents = 1, .saturating = 1);

// Whether a thread has registers for a second set of accumulators, which exact fp8 sums need.
BSK_CONSTANT_FUNCTION bool bsk_can_promote(bsk_matmul_shape shape) {
  return shape.rows * shape.cols <= 128 * 32 * shape.warps_down;
}

// A narrow B gets a narrow box, because TMA fills in zeros slowly.
BSK_INLINE int bsk_box_for(int64_t n) { return n <= 16 ? 16 : n <= 32 ? 32 : BSK_TMA_BOX; }

BSK_INLINE bsk_matmul_boxes bsk_compressed_boxes(const bsk_matmul_shape *shape,
                                                 const bsk_product *product) {
  const bsk_matmul_boxes boxes = {.b = {bsk_box_for(product->b.rows), bsk_depth_of(shape, product)},
                                  .out = {BSK_TMA_BOX, BSK_TMA_BOX}};
  return boxes;
}

BSK_END_DECLS
