// The producer warpgroup of Hopper's grouped kernel, and its way through the steps of each tile.
//
// A lone warp cannot work out a step's boxes as fast as they are multiplied, so the warps take
// turns at that. If there is anything to copy, two of them do that instead, in every step.
#pragma once

#include "grouped/sm90_loaders.cuh"

namespace bsk {

// Of the 32 steps from `first` on, of which `left` exist. The lanes look at a block each, of one
// strip after another.
BSK_DEVICE uint32_t find_steps(const bsk_grouped_product &product, const Strip &own, int first,
                               int left) {
  uint32_t steps = own.walk.k == BSK_NO_K ? 0 : left < WARP ? (1u << left) - 1 : UINT32_MAX;
  if (!product.a.is_sparse) return steps;
  const int shift = block_steps_shift(product);
#pragma unroll
  for (int strip = 0; strip < GroupedRing::STRIPS; strip++) {
    const int entry = __shfl_sync(ALL_LANES, own.walk.entry, strip) + lane_index();
    const int end = __shfl_sync(ALL_LANES, own.walk.end, strip);
    const int step = entry < end ? (product.a.columns[entry] << shift) - first : WARP;
    const uint32_t stored =
        __reduce_or_sync(ALL_LANES, step < WARP ? ((1u << (1 << shift)) - 1) << step : 0);
    if (lane_index() % GroupedRing::STRIPS == strip) steps &= stored;
  }
  return steps;
}

// For step `turn` of the `count` with which a tile ends.
BSK_DEVICE uint32_t closing_flags(int turn, int count) {
  if (turn == count - 1) return GroupedRing::IS_LAST;
  return turn > 0 && turn == count - (GroupedRing::STAGES - 1) ? GroupedRing::YIELDS : 0;
}

// Has a Loader load step `turn`, and from there on one in every `warps`.
template <class Loader> class Turns {
public:
  BSK_DEVICE Turns(const bsk_grouped_sm90_product &arguments, GroupedRing ring, int turn, int warps)
      : arguments(arguments), product(arguments.product), ring(ring), warps(warps), turn(turn),
        place(turn) {}

  BSK_DEVICE void run() {
    bsk_group_cursor at = bsk_first_group(&product, blockIdx.x);
    for (bool exists = true; exists; at.index += gridDim.x) {
      exists = bsk_find_group(&product, GroupedRing::COLS, &at);
      const bsk_grouped_tile tile =
          exists ? bsk_grouped_tile_at(&product, GroupedRing::COLS, &at) : bsk_grouped_tile{-1};
      Loader loader(arguments, ring, tile, at);
      Strip strip = {bsk_needed_strip(&product, &tile, lane_index() % GroupedRing::STRIPS)};
      load_inputs(loader, tile, strip);
      if (exists && arguments.has_operand)
        take_turns(GroupedRing::OPERAND_STEPS,
                   [&](Step step) { loader.load_operand(strip, step); });
    }
  }

private:
  const bsk_grouped_sm90_product &arguments;
  const bsk_grouped_product &product;
  const GroupedRing ring;
  const int warps;
  int turn;       // the steps before the warp's next
  uint32_t place; // of that in the ring, counted through all its rounds

  // Calls load(step) for the warp's own of the next `count`.
  template <class Load> BSK_DEVICE void take_turns(int count, Load load) {
#pragma unroll 1
    for (; turn < count; turn += warps, place += warps)
      load(Step{place % GroupedRing::STAGES, ~place / GroupedRing::STAGES & 1, turn});
    turn -= count;
  }

  BSK_DEVICE void load_inputs(Loader &loader, const bsk_grouped_tile &tile, Strip &strip) {
    const int shift = depth_shift(product);
    strip.walk = bsk_start_strip(&product.a, &tile, strip.row);
    int first = 0, left = static_cast<uint32_t>(tile.k + (1 << shift) - 1) >> shift;
    do {
      strip.steps = find_steps(product, strip, first, left);
      uint32_t steps = __reduce_or_sync(ALL_LANES, strip.steps);
      const bool ends = left <= WARP; // with a step, if only an empty one
      const int count = max(__popc(steps), ends);
      int passed = 0;
      take_turns(count, [&](Step step) {
#pragma unroll 1
        for (; passed < turn; passed++) steps &= steps - 1;
        step.is_empty = !steps;
        step.nth = steps ? __ffs(steps) - 1 : 0;
        step.k = (first + step.nth) << shift;
        step.flags = ends ? closing_flags(turn, count) : 0;
        loader.load(strip, step);
      });
      if (product.a.is_sparse)
        strip.walk.entry += __popc(strip.steps) >> block_steps_shift(product);
      first += WARP, left -= WARP;
    } while (left > 0);
  }
};

BSK_DEVICE void produce(const bsk_grouped_sm90_product &arguments, GroupedRing ring) {
  constexpr int WARPS = WARPGROUP / WARP;
  const int warp = uniform(threadIdx.x / WARP % WARPS);
  const int loading_warps =
      WARPS - (needs_copies(arguments.product) ? GroupedRing::COPYING_WARPS : 0);
  if (warp < loading_warps) return Turns<BoxLoader>(arguments, ring, warp, loading_warps).run();
  arguments.product.ragged_k ? Turns<Copier<true>>(arguments, ring, 0, 1).run()
                             : Turns<Copier<false>>(arguments, ring, 0, 1).run();
  copy_commit();
  copy_wait<0>();
}

} // namespace bsk
