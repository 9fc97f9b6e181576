// The argument of Hopper's grouped kernel, and where its boxes lie.
#pragma once

#include "host_device/grouped.h"
#include "host_device/matmul_sm90.h"

// Every box has BSK_TMA_BOX lines of 128 bytes.
typedef struct bsk_grouped_sm90_product {
  bsk_tensor_map a, b, out, pre_activation, operand;
  bsk_grouped_product product;
  bool spares_l2;    // weights that one tile alone reads are to give way there
  bool stores_boxes; // `out` is valid, and `pre_activation` if there is one
  bool has_operand;  // `operand` is valid too: it is the saved input, or `out` if beta is not 0
} bsk_grouped_sm90_product;

// TMA clips a box only at the end of a dimension. So a *ragged* map has one of BSK_TMA_BOX lines,
// which starts that many before the matrix, and a further one with the same stride. A box takes the
// last `lines` of the first, and the second puts them in their place:
//
//     (BOX - lines + i) + (first + lines) - BOX = first + i,   clipped from i = lines on
BSK_INLINE bsk_corner bsk_ragged_corner(int32_t along, int32_t first, int32_t lines) {
  if (lines > BSK_TMA_BOX) lines = BSK_TMA_BOX;
  const bsk_corner corner = {along, BSK_TMA_BOX - lines, first + lines, 0};
  return corner;
}

BSK_INLINE bool bsk_has_ragged_out(const bsk_grouped_product *product) {
  return !product->ragged_k && !product->out_is_row_major;
}

// The inputs of a ragged k have ragged maps, since the next group's tokens must add nothing.
BSK_INLINE bsk_corner bsk_grouped_a_corner(const bsk_grouped_product *product,
                                           const bsk_grouped_tile *tile, int32_t row,
                                           const bsk_strip_walk *walk) {
  const bsk_view *a = &product->a;
  if (product->ragged_k) return bsk_ragged_corner(row, tile->first_k + walk->k, tile->k - walk->k);
  return bsk_corner_in(a, product->a_is_k_major, tile->group, 0,
                       a->is_sparse ? bsk_block_of_entry(a, walk->entry) : 0,
                       bsk_row_in_block(a, row), bsk_col_in_block(a, walk->k));
}

BSK_INLINE bsk_corner bsk_grouped_b_corner(const bsk_grouped_product *product,
                                           const bsk_grouped_tile *tile, int32_t x, int32_t k) {
  const bsk_corner corner = {k, tile->col + x, 0, 0};
  return product->ragged_k ? bsk_ragged_corner(tile->col + x, tile->first_k + k, tile->k - k)
                           : corner;
}

// The packed block of the output at column `x` of a tile: 0 if it is dense, -1 if there is none.
BSK_INLINE int32_t bsk_grouped_out_block(const bsk_grouped_product *product,
                                         const bsk_grouped_tile *tile, int32_t row, int32_t x) {
  const bsk_view *out = &product->out;
  if (row < 0 || x >= tile->cols) return -1;
  if (!out->is_sparse) return 0;
  const int32_t *start =
      bsk_view_starts(out, tile->group, 0) + (row >> bsk_log2(out->block_height));
  const int32_t entry = bsk_find_column(out->columns, start[0], start[1],
                                        (tile->col + x) >> bsk_log2(out->block_width));
  return entry < 0 ? -1 : bsk_block_of_entry(out, entry);
}

BSK_INLINE bsk_corner bsk_grouped_out_corner(const bsk_grouped_product *product,
                                             const bsk_grouped_tile *tile, int32_t block,
                                             int32_t row, int32_t x) {
  const bsk_view *out = &product->out;
  if (bsk_has_ragged_out(product)) return bsk_ragged_corner(row, tile->col + x, tile->cols - x);
  return bsk_corner_in(out, product->out_is_row_major, tile->group, 0, block,
                       bsk_row_in_block(out, row), bsk_col_in_block(out, tile->col + x));
}

// A's row for strip `strip` of a tile, or -1 if its sums reach no output. Smaller blocks of a
// sparse output are not searched.
BSK_INLINE int32_t bsk_needed_strip(const bsk_grouped_product *product,
                                    const bsk_grouped_tile *tile, int32_t strip) {
  const int32_t row = bsk_row_of_half(product, tile, strip / 2, strip % 2 * BSK_TMA_BOX);
  return product->out.block_height >= BSK_TMA_BOX &&
                 bsk_grouped_out_block(product, tile, row, 0) < 0 &&
                 bsk_grouped_out_block(product, tile, row, BSK_TMA_BOX) < 0
             ? -1
             : row;
}

BSK_BEGIN_DECLS
BSK_GROUPED_KERNEL(bsk_grouped_sm90, .half_rows = 128, .cols = 128, .strip_rows = BSK_TMA_BOX,
                   .depth_bytes = 128, .residents = 1);
BSK_END_DECLS
