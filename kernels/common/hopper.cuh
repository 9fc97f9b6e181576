// PTX of sm_90a, other than wgmma: barriers, clusters, TMA and the sharing of registers.
#pragma once

#include "common/basics.cuh"

namespace bsk {

constexpr int WARPGROUP = 128;
constexpr int HOPPER_SHARED_BYTES = 227 * 1024;

// An mbarrier. A phase ends when its arrivals, and the bytes that they announced, have all come.
struct Barrier {
  uint32_t address;

  // Follow with publish_barriers() and a barrier over all who will use it.
  BSK_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  BSK_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  BSK_DEVICE void arrive(int times) const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(times)
                 : "memory");
  }
  // Arrives at the same barrier of another CTA in the cluster.
  BSK_DEVICE void arrive_at(uint32_t rank) const {
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address),
                 "r"(rank)
                 : "memory");
  }
  BSK_DEVICE void arrive_expecting(uint32_t bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  // Waits for the end of the phase with this parity. A fresh barrier lets parity 1 pass.
  BSK_DEVICE void wait(uint32_t parity) const {
    asm volatile("{ .reg .pred done; again:"
                 "  mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "  @!done bra.uni again; }" ::"r"(address),
                 "r"(parity)
                 : "memory");
  }
};

BSK_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// A place in a ring of pipeline stages.
template <int STAGES> struct Cursor {
  uint32_t stage = 0, parity = 0;
  BSK_DEVICE void advance() {
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
};

BSK_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Orders plain accesses to shared memory before those of TMA and wgmma: writes that they will read,
// and reads of what they will overwrite. It may stand on either side of the barrier between them.
BSK_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A producer warpgroup gives up registers so that the consumers can take them.
template <int REGISTERS> BSK_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}
template <int REGISTERS> BSK_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

using Corner = bsk_corner;

// Saves a kernel's first load the wait for its map.
BSK_DEVICE void prefetch_map(const bsk_tensor_map &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// CTAs 2i and 2i + 1 share their reads from L2 when they ask for the same data at once, without a
// cluster. There is no L2 hint on purpose: even evict_normal stops them from sharing
// their reads, which halves the bandwidth from L2.
BSK_DEVICE void tma_load(uint32_t target, const bsk_tensor_map &map, Corner at, Barrier full) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(target),
               "l"(&map), "r"(at.col), "r"(at.row), "r"(at.head), "r"(at.batch), "r"(full.address)
               : "memory");
}

// For data that is read once: it gives way to itself in L2, and pushes nothing else out.
BSK_DEVICE void tma_load_once(uint32_t target, const bsk_tensor_map &map, Corner at, Barrier full) {
  asm volatile("{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
               "  cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], policy; }" ::"r"(target),
               "l"(&map), "r"(at.col), "r"(at.row), "r"(at.head), "r"(at.batch), "r"(full.address)
               : "memory");
}

// The box lands, and signals, at the same addresses in each CTA of the mask `ranks`.
BSK_DEVICE void tma_multicast(uint32_t target, const bsk_tensor_map &map, Corner at, Barrier full,
                              uint16_t ranks) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(target),
               "l"(&map), "r"(at.col), "r"(at.row), "r"(at.head), "r"(at.batch), "r"(full.address),
               "h"(ranks)
               : "memory");
}

// Copies adjacent bytes. Both addresses and the size are multiples of 16.
BSK_DEVICE void bulk_load(uint32_t target, const void *source, uint32_t bytes, Barrier full) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];" ::"r"(target),
               "l"(source), "r"(bytes), "r"(full.address)
               : "memory");
}

// For bytes that are read once, which should not push others out of L2.
BSK_DEVICE void bulk_load_once(uint32_t target, const void *source, uint32_t bytes, Barrier full) {
  asm volatile("{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
               "  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               "  [%0], [%1], %2, [%3], policy; }" ::"r"(target),
               "l"(source), "r"(bytes), "r"(full.address)
               : "memory");
}

BSK_DEVICE void bulk_multicast(uint32_t target, const void *source, uint32_t bytes, Barrier full,
                               uint16_t ranks) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1], %2, [%3], %4;" ::"r"(target),
               "l"(source), "r"(bytes), "r"(full.address), "h"(ranks)
               : "memory");
}

BSK_DEVICE void tma_store(const bsk_tensor_map &map, Corner at, uint32_t source) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
               " [%0, {%1, %2, %3, %4}], [%5];" ::"l"(&map),
               "r"(at.col), "r"(at.row), "r"(at.head), "r"(at.batch), "r"(source)
               : "memory");
}

BSK_DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but the last PENDING of this thread's commits have read their shared memory.
template <int PENDING> BSK_DEVICE void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// The reverse of load_matrices in ampere.cuh.
template <bool TRANSPOSE> BSK_DEVICE void store_matrices(uint32_t address, const uint32_t *from) {
  if constexpr (TRANSPOSE)
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
        "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
        : "memory");
  else
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
                 "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                 : "memory");
}

} // namespace bsk
