// A persistent worker's way through its list. The producer and each consumer walk it on their own.
#pragma once

#include "common/hopper.cuh"
#include "host_device/matmul_sm90.h"

namespace bsk {

class TileScheduler {
public:
  BSK_DEVICE explicit TileScheduler(const bsk_sm90_product &arguments)
      : product(arguments.product), lists(arguments.lists), at{worker(), 0} {}

  // Stops at the next tile to compute, or returns false.
  BSK_DEVICE bool find() { return bsk_cursor_find(&product, &lists, worker(), &at); }
  BSK_DEVICE void advance() { bsk_cursor_advance(&lists, &at); }

  BSK_DEVICE const bsk_work_item &item() const { return node().item; }
  BSK_DEVICE uint32_t slab() const { return bsk_cursor_slab(&lists, at); }
  BSK_DEVICE int batch() const { return static_cast<int>(bsk_cursor_tile(&lists, at).batch); }
  BSK_DEVICE int head() const { return static_cast<int>(bsk_cursor_tile(&lists, at).head); }
  BSK_DEVICE int tile_col() const { return static_cast<int>(bsk_cursor_tile(&lists, at).col); }

  // A node is read once, so it comes from DRAM, and then its tables do. Together that takes longer
  // than the pipeline lasts. So one producer warp calls this for each tile, and `tables` gets the
  // present node, to prefetch from next_gathered or next_first.
  template <class Tables> BSK_DEVICE void prefetch_next(Tables tables) const {
    if (node().next < 0) return;
    prefetch_by_warp(lists.nodes + node().next, sizeof(bsk_work_node));
    tables(node());
  }

  // For the kernels that follow A's CSR.
  BSK_DEVICE void prefetch_entries(int first) const {
    if (product.a.columns) prefetch_by_warp(product.a.columns + first, 640);
    if (product.a.blocks) prefetch_by_warp(product.a.blocks + first, 256);
  }

private:
  const bsk_product &product;
  const bsk_work_lists &lists;
  bsk_work_cursor at;

  BSK_DEVICE int worker() const { return blockIdx.x >> (lists.cluster - 1); }
  BSK_DEVICE const bsk_work_node &node() const { return lists.nodes[at.node]; }
};

} // namespace bsk
