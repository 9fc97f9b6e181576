// The shared memory of Hopper's grouped kernel.
//
//     [stage 0: strips 0 2 1 3, 2 boxes of B]...[each consumer's buffer][scales][notes][barriers]
//
// Strips 0 and 1 are the tile's first half, and consumer i multiplies strips i and i + 2. The
// producer leaves a note with each stage, so consumers follow neither the offsets nor the layout.
#pragma once

#include "common/hopper.cuh"
#include "grouped/epilogue.cuh"
#include "grouped/scales.cuh"
#include "host_device/grouped_sm90.h"

namespace bsk {

struct GroupedRing {
  static constexpr bsk_grouped_shape SHAPE = bsk_grouped_sm90_shape;
  static constexpr int COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes, CONSUMERS = 2,
                       COPYING_WARPS = 2;
  static constexpr int STRIPS = 2 * CONSUMERS, STAGES = 4, BOX_BYTES = BSK_TMA_BOX * DEPTH;
  static constexpr int STAGE_BYTES = STRIPS * BOX_BYTES + COLS * DEPTH;
  static constexpr int OPERAND_STEPS = 2 * COLS / BSK_TMA_BOX;

  // A tile has at least one step, and only its last says where the results go.
  struct alignas(16) Note {
    uint32_t flags;
    bsk_grouped_tile tile; // after the CTA's last comes one of group -1
    alignas(16) Corner boxes[COLS / BSK_TMA_BOX][STRIPS]; // of the output; batch -1 for none
  };

  // Each writes a box, and arrives for it, or racecheck would not see the order.
  static constexpr int NOTING_LANES = sizeof(Note::boxes) / sizeof(Corner);

  // The flags are a bit for each strip that takes part, and these.
  static constexpr uint32_t IS_LAST = 1 << STRIPS;
  static constexpr uint32_t YIELDS = 2 << STRIPS; // consumer 0 takes the steps from here on first

  using Scales = StepScales<COLS, STRIPS>;
  static constexpr int BUFFERS_AT = STAGES * STAGE_BYTES,
                       SCALES_AT = BUFFERS_AT + CONSUMERS * GroupedEpilogue::BYTES,
                       NOTES_AT = SCALES_AT + STAGES * Scales::BYTES,
                       BARRIERS_AT = NOTES_AT + STAGES * sizeof(Note),
                       BYTES = BARRIERS_AT + 16 * STAGES;
  static_assert(BYTES <= HOPPER_SHARED_BYTES && COLS == GROUPED_COLS && COLS == WARPGROUP);
  static_assert(SHAPE.half_rows == CONSUMERS * GROUPED_ROWS && SHAPE.strip_rows == GROUPED_ROWS);

  uint32_t base;
  BSK_DEVICE uint32_t a(int stage, int consumer, int half) const {
    return base + stage * STAGE_BYTES + (2 * consumer + half) * BOX_BYTES;
  }
  BSK_DEVICE uint32_t b(int stage) const { return a(stage, CONSUMERS, 0); }
  // Strip `nth`, and after the strips B's boxes.
  BSK_DEVICE uint32_t box(int stage, int nth) const {
    return nth < STRIPS ? a(stage, nth % CONSUMERS, nth / CONSUMERS) : a(stage, 0, nth);
  }
  BSK_DEVICE uint32_t buffer(int consumer) const {
    return base + BUFFERS_AT + consumer * GroupedEpilogue::BYTES;
  }
  BSK_DEVICE Scales scales(int stage) const { return {base + SCALES_AT + stage * Scales::BYTES}; }
  BSK_DEVICE Note &note(int stage) const {
    return *static_cast<Note *>(__cvta_shared_to_generic(base + NOTES_AT + stage * sizeof(Note)));
  }
  BSK_DEVICE Barrier full(int stage) const { return {base + BARRIERS_AT + 8 * stage}; }
  BSK_DEVICE Barrier empty(int stage) const { return full(STAGES + stage); }
};

// Whether cp.async adds to each stage, besides TMA.
BSK_DEVICE bool needs_copies(const bsk_grouped_product &product) {
  return product.sources || product.a_block_scales;
}

} // namespace bsk
