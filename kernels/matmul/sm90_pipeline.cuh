// What the Hopper matmul kernels share: the walk along a work list, and the ring of stages.
#pragma once

#include "common/hopper.cuh"
#include "common/wgmma.cuh"
#include "host_device/matmul_sm90.h"
#include "matmul/inputs.cuh"
#include "matmul/split_k.cuh"

namespace bsk {

// A worker's work items, without those that this run leaves out. Producer and consumers each walk
// them.
class TileScheduler {
public:
  BSK_DEVICE explicit TileScheduler(const bsk_sm90_product &arguments)
      : arguments(arguments), index(worker()) {}

  // Stops at the next work item to do, or returns false.
  BSK_DEVICE bool find() {
    const auto slabs = static_cast<uint32_t>(arguments.product.slabs);
    for (;; advance()) {
      if (index < 0 || base + node().least_slab >= slabs) {
        base += arguments.lists.period;
        index = worker();
        if (base + node().least_slab >= slabs) return false;
      }
      if (slab() < slabs && item().row < arguments.row_tiles &&
          has_work(arguments.product.split, item()))
        return true;
    }
  }
  BSK_DEVICE void advance() { index = node().next; }

  // A work item is read once, so it comes from DRAM, and then its table does. Together that takes
  // longer than the pipeline lasts. One producer warp calls this for each work item.
  BSK_DEVICE void prefetch_next() const {
    if (node().next < 0) return;
    const bsk_view &a = arguments.product.a;
    const int32_t *table = arguments.lists.words ? arguments.lists.words : a.columns;
    const int sector = lane_index() * 8;
    if (sector < 16)
      prefetch(reinterpret_cast<const int32_t *>(arguments.lists.nodes + node().next) + sector);
    if (table && sector < 160) prefetch(table + node().next_table + sector);
    if (a.blocks && sector < 64) prefetch(a.blocks + node().next_table + sector);
  }

  BSK_DEVICE const bsk_work_item &item() const { return node().item; }
  BSK_DEVICE uint32_t slab() const { return base + node().slab; }
  BSK_DEVICE int col_tile() const { return slab() - matrix() * arguments.col_tiles.value; }
  BSK_DEVICE int batch() const { return item().batch + divide(matrix(), arguments.heads); }
  BSK_DEVICE int head() const {
    return item().head + matrix() - divide(matrix(), arguments.heads) * arguments.heads.value;
  }

private:
  const bsk_sm90_product &arguments;
  int index;
  uint32_t base = 0; // the first slab of this round through the list

  BSK_DEVICE int worker() const { return blockIdx.x >> (arguments.lists.cluster - 1); }
  BSK_DEVICE const bsk_work_node &node() const { return arguments.lists.nodes[index]; }
  BSK_DEVICE uint32_t matrix() const { return divide(slab(), arguments.col_tiles); }
  static BSK_DEVICE uint32_t divide(uint32_t dividend, const bsk_divisor &by) {
    return __umulhi(2 * dividend, by.multiplier) >> by.shift;
  }
};

BSK_DEVICE void prefetch_input_maps(const bsk_sm90_product &arguments) {
  if (threadIdx.x != 0 || !arguments.has_inputs) return;
  prefetch_map(arguments.a);
  prefetch_map(arguments.b);
}

// A work item's steps of 128 bytes, counted through its blocks or through a dense k.
BSK_DEVICE Range steps_of(const bsk_product &product, const bsk_work_item &item) {
  constexpr int DEPTH = BSK_DIRECT_DEPTH_BYTES;
  const uint32_t size = element_bytes(product.a.type);
  if (!product.a.block)
    return share_of(
        product.split, item,
        static_cast<int>(static_cast<uint64_t>(product.a.cols * size + DEPTH - 1) / DEPTH));
  const Range entries = share_of(product.split, item, item.count);
  const int per_block = static_cast<int>(product.a.block * size / DEPTH);
  return {entries.first * per_block, entries.count * per_block};
}

// The coordinates of (row, k) in an operand's tensor map, whose broadcast levels have one matrix.
// `block` is the packed block of a sparse operand, and row and k then count within it.
BSK_DEVICE Corner corner_in(const bsk_view &view, bool k_major, int batch, int head, int block,
                            int row, int k) {
  return {k_major ? k : row, block * view.block + (k_major ? row : k), view.head_stride ? head : 0,
          view.batch_stride ? batch : 0};
}

// Shared memory: the stages, the consumers' buffers for results, the barriers, and EXTRA bytes.
//
// The producer's warps take turns to fill a stage, which hides the latency of reading the tables.
template <int STAGES, int STAGE_BYTES, int BUFFER_BYTES, int EXTRA = 0> struct Ring {
  static constexpr int BARRIERS_AT = STAGES * STAGE_BYTES + BUFFER_BYTES;
  static constexpr int BYTES = BARRIERS_AT + 16 * STAGES + EXTRA;
  static_assert(BYTES <= HOPPER_SHARED_BYTES);

  uint32_t base;
  BSK_DEVICE uint32_t stage(int index) const { return base + index * STAGE_BYTES; }
  BSK_DEVICE uint32_t buffers() const { return stage(STAGES); }
  BSK_DEVICE Barrier full(int index) const { return {base + BARRIERS_AT + 8 * index}; }
  BSK_DEVICE Barrier empty(int index) const { return full(STAGES + index); }
  BSK_DEVICE uint32_t extra() const { return full(2 * STAGES).address; }

  // Follow with a barrier over the worker.
  static BSK_DEVICE Ring create(int freeing_arrivals) {
    extern __shared__ __align__(1024) char shared[];
    // Without `uniform`, ptxas rereads a special register in loops.
    const Ring ring{uniform(shared_address(shared))};
    if (threadIdx.x < STAGES) {
      ring.full(threadIdx.x).init(1);
      ring.empty(threadIdx.x).init(freeing_arrivals);
      publish_barriers();
    }
    return ring;
  }
};

// An input's tile as wgmma reads it. K-major lines hold `depth_bytes` of k. MN-major lines hold
// `box` rows, and the boxes follow each other.
template <Major MAJOR> struct WgmmaInput {
  Descriptor first;
  uint32_t slice_bytes; // from one instruction's k to the next's

  BSK_DEVICE WgmmaInput(uint32_t address, int depth_bytes, int box)
      : first(MAJOR == Major::K ? describe_tile(address, depth_bytes)
                                : describe_tile(address, 2 * box, box * depth_bytes)),
        slice_bytes(MAJOR == Major::K ? 32 : 32 * box) {}
};

// One instruction. `left` has 64 rows or columns, and is A unless the operands are SWAPPED.
template <int N, class In, bool SWAPPED = false>
BSK_DEVICE void multiply_slice(typename In::Acc *acc, Descriptor left, Descriptor right,
                               bool accumulate = true) {
  constexpr Major LEFT = SWAPPED ? In::B_MAJOR : In::A_MAJOR,
                  RIGHT = SWAPPED ? In::A_MAJOR : In::B_MAJOR;
  constexpr bsk_type LEFT_TYPE = SWAPPED ? In::B_TYPE : In::A_TYPE,
                     RIGHT_TYPE = SWAPPED ? In::A_TYPE : In::B_TYPE;
  if constexpr (In::IS_16_BIT)
    Wgmma<N>::template multiply<LEFT_TYPE, LEFT, RIGHT>(acc, left, right, accumulate);
  else
    Wgmma<N>::template multiply_k_major<LEFT_TYPE, RIGHT_TYPE>(acc, left, right, accumulate);
}

} // namespace bsk
