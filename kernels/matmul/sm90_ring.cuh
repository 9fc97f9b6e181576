// The ring of stages between a persistent matmul's producer and its consumers.
#pragma once

#include "matmul/tile_scheduler.cuh"

namespace bsk {

// Shared memory: the stages, the epilogue's memory, the barriers, the scheduler's mailbox, and
// EXTRA bytes.
//
//     [stage 0][stage 1]...[buffers][full 0, 1, ...][empty 0, 1, ...][mailbox][extra]
//
// The producer's warps take turns to fill a stage, which hides the latency of reading the tables.
template <int STAGES, int STAGE_BYTES, int EPILOGUE_BYTES, int EXTRA = 0> struct Ring {
  static constexpr int BARRIERS_AT = STAGES * STAGE_BYTES + EPILOGUE_BYTES;
  static constexpr int EXTRA_AT = (BARRIERS_AT + 16 * STAGES + sizeof(Mailbox) + 127) / 128 * 128;
  static constexpr int BYTES = EXTRA_AT + EXTRA;
  static_assert(BYTES <= HOPPER_SHARED_BYTES);

  uint32_t base;
  BSK_DEVICE uint32_t stage(int index) const { return base + index * STAGE_BYTES; }
  BSK_DEVICE uint32_t buffers() const { return stage(STAGES); }
  BSK_DEVICE Barrier full(int index) const { return {base + BARRIERS_AT + 8 * index}; }
  BSK_DEVICE Barrier empty(int index) const { return full(STAGES + index); }
  BSK_DEVICE uint32_t mailbox() const { return full(2 * STAGES).address; }
  BSK_DEVICE uint32_t extra() const { return base + EXTRA_AT; }

  // Follow with a barrier over the worker.
  static BSK_DEVICE Ring create(int freeing_arrivals, int filling_arrivals = 1) {
    extern __shared__ __align__(1024) char shared[];
    // Without `uniform`, ptxas rereads a special register in loops.
    const Ring ring{uniform(shared_address(shared))};
    if (threadIdx.x < STAGES) {
      ring.full(threadIdx.x).init(filling_arrivals);
      ring.empty(threadIdx.x).init(freeing_arrivals);
      publish_barriers();
    }
    return ring;
  }
};

} // namespace bsk
