// Split-K. Each warp of a part stores its sums in the workspace as they lie in its registers, and
// the same warp of one part adds them all, in the order of the parts. Nobody waits for anybody.
#pragma once

#include "host_device/tile_scheduler.h"
#include "matmul/epilogue.cuh"

namespace bsk {

// One warp's sums of every part of a tile, in the workspace. It is warp `warp` of `warps`.
template <int ACC_REGS> class Parts {
public:
  BSK_DEVICE Parts(const bsk_product &product, const bsk_work_item &item, uint32_t slab, int warp,
                   int warps)
      : product(product), item(item), slot(slab * product.split.slots + item.slot), warp(warp),
        warps(warps) {}

  BSK_DEVICE bool exist() const { return bsk_is_split(&product.split, &item); }

  // Adds this part to the workspace. Returns whether this warp is the one to write the output.
  BSK_DEVICE bool contribute(const float (&acc)[ACC_REGS]) const {
    const bsk_split &split = product.split;
    if (split.phase == BSK_SPLIT_ADD) return exist();
    if (!exist()) return true;
    float4 *own = partials_of(item.part);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i += 4)
      own[i / 4 * WARP] = {acc[i], acc[i + 1], acc[i + 2], acc[i + 3]};
    if (split.phase == BSK_SPLIT_STORE) return false;

    __threadfence();
    __syncwarp();
    int earlier = 0;
    if (fresh_lane() == 0) earlier = atomicAdd(split.arrivals + slot * BSK_SPLIT_WARPS + warp, 1);
    if (static_cast<int>(uniform(earlier)) != item.parts - 1) return false;
    __threadfence();
    return true;
  }

  // Replaces one part's sums of a patch with the whole sums.
  BSK_DEVICE void total(int patch, PatchValues &values) const {
    if (!exist()) return;
    const float4 *part = partials_of(0) + patch * 2 * WARP;
    for (float &value : values) value = 0;
#pragma unroll 1
    for (int left = item.parts; left > 0; left--, part += warps * (WARP * ACC_REGS / 4)) {
      const float4 low = __ldcg(part), high = __ldcg(part + WARP);
      const PatchValues terms = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int i = 0; i < PATCH_VALUES; i++)
        values[i] = product.a.type == BSK_I8
                        ? __uint_as_float(__float_as_uint(values[i]) + __float_as_uint(terms[i]))
                        : values[i] + terms[i];
    }
  }

private:
  const bsk_product &product;
  const bsk_work_item &item;
  const uint32_t slot;
  const int warp, warps;

  BSK_DEVICE float4 *partials_of(int part) const {
    return static_cast<float4 *>(product.split.partials) +
           static_cast<int64_t>((slot + part) * warps + warp) * (WARP * ACC_REGS / 4) +
           fresh_lane();
  }
};

} // namespace bsk
