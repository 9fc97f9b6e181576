// Storing from the registers, for the kernels in which a CTA has one tile.
#pragma once

#include "matmul/split_k.cuh"

namespace bsk {

// A warp's sums are rows of ACROSS patches, from (row, col) on. `warps` share the tile.
// Registers to spare buy the shorter epilogue.
template <int ACROSS, bool HAS_SPARE_REGISTERS = false, int ACC_REGS>
BSK_DEVICE void store_tile(const bsk_product &product, const bsk_tile &tile, int row, int col,
                           int warps, const float (&acc)[ACC_REGS]) {
  const Parts<ACC_REGS> parts(product, *tile.item, tile.slab, threadIdx.x / WARP, warps);
  if (!parts.contribute(acc)) return;
  const bsk_view &out = product.out;
  const int64_t corner = bsk_view_matrix(&out, tile.batch, tile.head) +
                         bsk_view_offset(&out, tile.item->block, row, col);
  const auto patch_at = [&](int i) {
    const int y = i / ACROSS * BSK_PATCH, x = i % ACROSS * BSK_PATCH;
    return Patch<false>(product, row + y, col + x,
                        corner + y * out.row_stride + x * out.col_stride);
  };

  constexpr int PATCHES = ACC_REGS / PATCH_VALUES;
  if (product.epilogue.plain && !parts.exist() && out.type != BSK_F32 &&
      patch_at(PATCHES - 1).stores_wide()) {
#pragma unroll
    for (int i = 0; i < PATCHES; i++)
      patch_at(i).store_16_bit(product.epilogue.out, acc + i * PATCH_VALUES,
                               product.epilogue.alpha);
    return;
  }
  for_each_patch(acc, [&](int i, PatchValues &values) {
    const Patch<false> patch = patch_at(i);
    parts.total(i, values);
    if (HAS_SPARE_REGISTERS) return patch.finish_and_store(values);
    patch.finish(values);
    patch.store(product.epilogue.out, values);
  });
}

} // namespace bsk
