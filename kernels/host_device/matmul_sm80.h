// The matmul kernels for mma.sync and cp.async. Each takes a bsk_product.
#pragma once

#include "host_device/bricks.h"
#include "host_device/matmul.h"

enum {
  BSK_LARGEST_BRICK_BYTES = 4096 + BSK_BRICK_METADATA_BYTES,
  BSK_SAMPLED_COLS = 512,
  BSK_SAMPLED_DEPTH_BYTES = 256,
  BSK_SAMPLED_SHARED_BYTES = BSK_SAMPLED_COLS * BSK_SAMPLED_DEPTH_BYTES
};

// A's part of a stage. B's follows it.
BSK_CONSTANT_FUNCTION int32_t bsk_sm80_a_bytes(bsk_matmul_shape shape, bool compressed) {
  return compressed ? shape.rows / BSK_BRICK_ROWS * BSK_LARGEST_BRICK_BYTES
                    : shape.rows * shape.depth_bytes;
}

BSK_CONSTANT_FUNCTION int32_t bsk_sm80_shared_bytes(bsk_matmul_shape shape, bool compressed) {
  return shape.stages * (bsk_sm80_a_bytes(shape, compressed) + shape.cols * shape.depth_bytes);
}

BSK_BEGIN_DECLS

BSK_MATMUL_KERNEL(bsk_matmul_sm80_128x128, .rows = 128, .cols = 128, .warps_down = 2,
                  .warps_across = 2, .depth_bytes = 128, .stages = 3, .residents = 2,
                  .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_64x256, .rows = 64, .cols = 256, .warps_down = 1,
                  .warps_across = 4, .depth_bytes = 64, .stages = 4, .residents = 2,
                  .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_64x64, .rows = 64, .cols = 64, .warps_down = 2, .warps_across = 2,
                  .depth_bytes = 128, .stages = 3, .residents = 4, .saturating = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_32x128, .rows = 32, .cols = 128, .warps_down = 1,
                  .warps_across = 4, .depth_bytes = 64, .stages = 4, .residents = 4,
                  .saturating = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_32x32, .rows = 32, .cols = 32, .warps_down = 2, .warps_across = 1,
                  .depth_bytes = 64, .stages = 8, .residents = 7, .saturating = 4);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_32x16, .rows = 32, .cols = 16, .warps_down = 2, .warps_across = 1,
                  .depth_bytes = 64, .stages = 8, .residents = 8, .saturating = 4);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_32x16_deep, .rows = 32, .cols = 16, .warps_down = 2,
                  .warps_across = 1, .depth_bytes = 256, .stages = 4, .residents = 4,
                  .saturating = 4);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_16x128, .rows = 16, .cols = 128, .warps_down = 1,
                  .warps_across = 2, .depth_bytes = 32, .stages = 6, .residents = 8,
                  .saturating = 4);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_16x16, .rows = 16, .cols = 16, .warps_down = 1, .warps_across = 1,
                  .depth_bytes = 32, .stages = 8, .residents = 20, .saturating = 8);

// For a compressed A.
BSK_MATMUL_KERNEL(bsk_matmul_sm80_s24_128x128, .rows = 128, .cols = 128, .warps_down = 2,
                  .warps_across = 4, .depth_bytes = 128, .stages = 3, .residents = 1,
                  .saturating = 1);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_s24_64x128, .rows = 64, .cols = 128, .warps_down = 1,
                  .warps_across = 4, .depth_bytes = 128, .stages = 3, .residents = 3,
                  .saturating = 2);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_s24_64x32, .rows = 64, .cols = 32, .warps_down = 4,
                  .warps_across = 1, .depth_bytes = 128, .stages = 5, .residents = 4,
                  .saturating = 3);

// For exact f32, without tensor cores.
BSK_MATMUL_KERNEL(bsk_matmul_sm80_f32_64x64, .rows = 64, .cols = 64, .warps_down = 1,
                  .warps_across = 2, .depth_bytes = 64, .stages = 3, .residents = 4,
                  .saturating = 4);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_f32_32x32, .rows = 32, .cols = 32, .warps_down = 1,
                  .warps_across = 1, .depth_bytes = 64, .stages = 3, .residents = 12,
                  .saturating = 8);
BSK_MATMUL_KERNEL(bsk_matmul_sm80_f32_16x16, .rows = 16, .cols = 16, .warps_down = 1,
                  .warps_across = 1, .depth_bytes = 64, .stages = 4, .residents = 20,
                  .saturating = 12);

// Its one stage holds all of k for B alone. A plan may make its tiles shorter.
BSK_MATMUL_KERNEL(bsk_matmul_sm80_sampled, .rows = 4096, .cols = BSK_SAMPLED_COLS, .warps_down = 12,
                  .warps_across = 1, .depth_bytes = BSK_SAMPLED_DEPTH_BYTES, .stages = 1,
                  .residents = 1);

BSK_END_DECLS

// The height of the sampled kernel's tile that starts at `row`, with the output's padding.
BSK_INLINE int32_t bsk_sampled_rows(const bsk_product *product, int32_t row) {
  const int32_t height = product->out.block_height;
  const int32_t left = (((int32_t)product->out.rows + height - 1) & -height) - row;
  return left < product->tile_rows ? left : product->tile_rows;
}
