// A persistent worker's way through its tiles. Each warp walks the worker's own list by itself.
// Tiles of other lists (host_device/work_claims.h) are claimed by the worker's first producer warp,
// its leader, which posts them to all warps.
#pragma once

#include "common/hopper.cuh"
#include "host_device/matmul_sm90.h"
#include "host_device/work_claims.h"

namespace bsk {

// In each CTA's shared memory. Only the leader's CTA uses `emptied` and the last two.
struct alignas(16) Mailbox {
  uint64_t filled, emptied; // barriers
  bsk_work_cursor message;  // a claimed tile, or one of the nodes below
  bsk_claim latest;
  uint32_t started; // the clock at the kernel's start

  static constexpr int32_t FINISHED = -1, OWN_LIST = -2;
};

class TileScheduler {
public:
  // For all threads at the kernel's start. Follow with a barrier over the worker.
  static BSK_DEVICE void create(const bsk_sm90_product &arguments, uint32_t mailbox) {
    if (threadIdx.x != 0 || !arguments.product.claims) return;
    Barrier{field(mailbox, offsetof(Mailbox, filled))}.init(1);
    Barrier{field(mailbox, offsetof(Mailbox, emptied))}.init(blockDim.x / WARP *
                                                             arguments.lists.cluster);
    publish_barriers();
  }

  // `first_producer` says whether this is the CTA's first producer warp.
  BSK_DEVICE TileScheduler(const bsk_sm90_product &arguments, uint32_t mailbox,
                           bool first_producer = false)
      : product(arguments.product), lists(arguments.lists), mailbox(mailbox),
        leads(first_producer && !(blockIdx.x & (lists.cluster - 1))), at{worker(), 0} {
    if (!product.claims) return;
    if (leads) post({close_own_list() ? Mailbox::OWN_LIST : Mailbox::FINISHED, 0});
    if (receive().node == Mailbox::FINISHED) state &= ~ON_OWN_LIST;
  }

  // Stops at the next tile to compute, or returns false. All lanes must call it.
  BSK_DEVICE bool find() {
    if (leads && product.claims && worker() == 0) open_late_lists();
    if (state & ON_OWN_LIST && bsk_cursor_find(&product, &lists, worker(), &at)) return true;
    if (!product.claims) return false;
    state &= ~ON_OWN_LIST;
    if (leads) post(claim());
    at = receive();
    return at.node != Mailbox::FINISHED;
  }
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
  static constexpr uint32_t PARITY = 1, ON_OWN_LIST = 2;
  static constexpr uint32_t GRACE_CLOCKS =
      20000; // far longer than an idle GPU takes to start a grid

  const bsk_product &product;
  const bsk_work_lists &lists;
  const uint32_t mailbox;
  const bool leads;
  bsk_work_cursor at;
  uint32_t state = ON_OWN_LIST; // with the parity of the next message

  BSK_DEVICE int worker() const { return blockIdx.x >> (lists.cluster - 1); }
  BSK_DEVICE int workers() const { return gridDim.x >> (lists.cluster - 1); }
  BSK_DEVICE const bsk_work_node &node() const { return lists.nodes[at.node]; }

  static BSK_DEVICE uint32_t field(uint32_t mailbox, size_t offset) { return mailbox + offset; }
  BSK_DEVICE Barrier filled() const { return {field(mailbox, offsetof(Mailbox, filled))}; }
  BSK_DEVICE Barrier emptied() const { return {field(mailbox, offsetof(Mailbox, emptied))}; }
  BSK_DEVICE Mailbox &contents() const {
    return *static_cast<Mailbox *>(__cvta_shared_to_generic(mailbox));
  }

  // ---- The leader's part. Lane 0 acts, and tells the others. ----

  BSK_DEVICE bool close_own_list() const {
    int counter = 0;
    if (lane_index() == 0) {
      prefetch(&node());
      contents().latest.list = -1;
      contents().started = clock();
      counter = atomicCAS(product.claims + worker(), 0, BSK_LIST_CLOSED);
    }
    __syncwarp();
    return uniform(counter) == 0;
  }

  BSK_DEVICE void open_late_lists() const {
    if (uniform(static_cast<uint32_t>(clock()) - contents().started) < GRACE_CLOCKS) return;
#pragma unroll 1
    for (int list = lane_index(); list < workers(); list += WARP)
      atomicOr(product.claims + list, BSK_LIST_OPEN);
    __syncwarp();
  }

  // Of the lists that are not closed, the one whose number differs least from the worker's in its
  // bits, which spreads the workers over them. -1 if there is none.
  BSK_DEVICE int choose_list() const {
    uint32_t least = UINT32_MAX;
#pragma unroll 1
    for (int list = lane_index(); list < workers(); list += WARP)
      if (static_cast<volatile int32_t *>(product.claims)[list] < BSK_LIST_CLOSED)
        least = min(least, static_cast<uint32_t>(list ^ worker()));
    least = __reduce_min_sync(ALL_LANES, least);
    return least == UINT32_MAX ? -1 : static_cast<int>(least) ^ worker();
  }

  // Only lane 0's result counts.
  BSK_DEVICE bsk_work_cursor claim() const {
    for (int list; (list = choose_list()) >= 0;) {
      bsk_claim drawn;
      bool valid = false;
      if (lane_index() == 0) {
        drawn = contents().latest;
        valid = bsk_redeem(&product, &lists, list, atomicAdd(product.claims + list, BSK_TICKET),
                           &drawn);
        if (valid)
          contents().latest = drawn;
        else
          atomicOr(product.claims + list, BSK_LIST_CLOSED);
      }
      if (uniform(valid)) return drawn.at;
    }
    return {Mailbox::FINISHED, 0};
  }

  BSK_DEVICE void post(bsk_work_cursor message) const {
    const uint32_t address = field(mailbox, offsetof(Mailbox, message));
    emptied().wait(~state & PARITY);
    if (lane_index() == 0) {
      store_shared(address, message.node, message.first_slab);
      filled().arrive();
      if (lists.cluster > 1)
        asm volatile(
            "{ .reg .b32 to, barrier;"
            "  mapa.shared::cluster.u32 to, %0, 1; mapa.shared::cluster.u32 barrier, %1, 1;"
            "  st.shared::cluster.v2.u32 [to], {%2, %3};"
            "  mbarrier.arrive.release.cluster.shared::cluster.b64 _, [barrier]; }" ::"r"(address),
            "r"(filled().address), "r"(message.node), "r"(message.first_slab)
            : "memory");
    }
    __syncwarp();
  }

  // ---- Every warp's part ----

  BSK_DEVICE bsk_work_cursor receive() {
    const uint32_t address = field(mailbox, offsetof(Mailbox, message));
    uint32_t node = 0, first_slab = 0;
    asm volatile("{ .reg .pred done; again:"
                 "  mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1;"
                 "  @!done bra.uni again; }" ::"r"(filled().address),
                 "r"(state & PARITY)
                 : "memory");
    state ^= PARITY;
    if (lane_index() == 0) node = load_shared(address), first_slab = load_shared(address + 4);
    const bsk_work_cursor message{static_cast<int32_t>(uniform(node)), uniform(first_slab)};
    if (lane_index() == 0) lists.cluster > 1 ? emptied().arrive_at(0) : emptied().arrive();
    __syncwarp();
    return message;
  }
};

} // namespace bsk
