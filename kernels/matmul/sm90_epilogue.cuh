// The epilogue of the persistent kernels: from a consumer warpgroup's accumulators to the output.
#pragma once

#include "matmul/sm90_staging.cuh"
#include "matmul/split_k.cuh"

namespace bsk {

template <class Placement, int ACC_REGS>
BSK_DEVICE void store_results(const bsk_sm90_product &arguments, const TileScheduler &scheduler,
                              Placement placement, uint32_t buffers, float (&acc)[ACC_REGS]) {
  constexpr int WARPS = 4 * Placement::CONSUMERS;
  const bsk_product &product = arguments.product;
  const Staging<Placement, ACC_REGS / SUBTILE_REGS> staging{arguments, scheduler, placement,
                                                            buffers};
  // These two are worked out where they are used, for want of registers to keep them in.
  const auto parts = [&] {
    const int cluster = arguments.lists.cluster, rank = blockIdx.x & (cluster - 1);
    return Parts<ACC_REGS>(product, scheduler.item(), scheduler.slab(),
                           rank * WARPS + staging.consumer_warp, cluster * WARPS);
  };
  const auto staged = [&] { // the warps of a split tile finish in different CTAs
    return arguments.store_path == BSK_STORE_16_BIT_BOXES &&
           !bsk_is_split(&product.split, &scheduler.item());
  };

  if (!parts().contribute(acc)) return;
  if (staged() && product.epilogue.plain) {
    if (product.epilogue.alpha != 1)
      for (float &value : acc) value *= product.epilogue.alpha;
    return staging.put_all(acc);
  }
  for_each_patch(acc, [&](int i, PatchValues &values) {
    const int subtile = i / SUBTILE_PATCHES, x = i % SUBTILE_PATCHES * BSK_PATCH;
    if (!staged()) parts().total(i, values);
    const Destination to = placement.at(subtile, 16 * staging.warp(), x);
    if (to.block >= 0) {
      const int64_t offset = bsk_view_matrix(&product.out, scheduler.batch(), scheduler.head()) +
                             bsk_view_offset(&product.out, to.block, to.row, to.col);
      const Patch<Placement::SWAPPED> patch(product, to.row, to.col, offset);
      patch.finish(values);
      if (!staged()) patch.store(product.epilogue.out, values);
    }
    __syncwarp();
    if (staged()) staging.put_patch(subtile, x, values);
  });
}

} // namespace bsk
