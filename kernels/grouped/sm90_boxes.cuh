// The usual epilogues of Hopper's grouped kernel, whose 16-bit results leave by TMA.
//
// A consumer's sums are four boxes of 64 x 64: two across each half. They take turns in the two
// places of its buffer. What the epilogue reads follows the tile through the ring, a step for each
// box, in the place of the consumer's strips.
#pragma once

#include "common/ampere.cuh"
#include "grouped/sm90_ring.cuh"

namespace bsk {

class BoxSender {
public:
  static constexpr int BOXES = GroupedRing::OPERAND_STEPS;

  // Lane i has the corner of box i % BOXES. `place` says which of the buffer's is next.
  BSK_DEVICE BoxSender(const bsk_grouped_sm90_product &arguments, uint32_t buffer, int barrier,
                       Corner corner, bool sums_are_transposed, uint32_t &place)
      : arguments(arguments), product(arguments.product), buffer(buffer), barrier(barrier),
        corner(corner), row_major(product.out_is_row_major != sums_are_transposed),
        boxes(__ballot_sync(ALL_LANES, corner.batch >= 0)), place(place) {}

  BSK_DEVICE void send(GroupedSums &acc) const {
    const bsk_epilogue &epilogue = product.epilogue;
    if (epilogue.pre_activation || !epilogue.activation)
      send_sums(epilogue.pre_activation ? arguments.pre_activation : arguments.out, acc);
    if (!epilogue.pre_activation && !epilogue.activation) return;
#pragma unroll 1
    for (int box = 0; box < (product.gate ? BOXES / 2 : BOXES); box++) {
      if (!(boxes >> box & 1)) continue;
      BoxValues values;
      take(acc, box, 0, values);
      activate(epilogue, values);
      if (product.gate && box == 0) multiply(values, acc[1]);
      if (product.gate && box == 1) multiply(values, acc[1] + BOX_REGS);
      Pairs pairs;
      pack<BOX_REGS>(values, pairs);
      put(arguments.out, box, pairs);
    }
  }

  // `steps` is the consumer's place in the ring.
  template <class Steps> BSK_DEVICE void send_with_operand(GroupedSums &acc, Steps &steps) const {
#pragma unroll 1
    for (int box = 0; box < BOXES; box++) {
      Pairs first, second = {};
      steps.await();
      read(steps.strip(0), first);
      if (product.gate) read(steps.strip(1), second);
      steps.pass();
      if (!(boxes >> box & 1)) continue;
#pragma unroll
      for (int i = 0; i < BOX_REGS; i += PATCH_VALUES) {
        PatchValues values;
        take(acc, box, i, values);
        combine(values, first + i / 2, second + i / 2);
      }
      put(arguments.out, box, first);
      if (product.gate) put(arguments.out, box, second, product.rows);
    }
  }

private:
  static constexpr int DEPTH = GroupedRing::DEPTH;
  using BoxValues = float[BOX_REGS];
  using Pairs = uint32_t[BOX_REGS / 2];

  const bsk_grouped_sm90_product &arguments;
  const bsk_grouped_product &product;
  const uint32_t buffer;
  const int barrier;
  const Corner corner;
  const bool row_major; // whether the rows of a box of sums are lines of the output
  const uint32_t boxes; // a bit for each that has a place in the output
  uint32_t &place;

  BSK_DEVICE void send_sums(const bsk_tensor_map &map, const GroupedSums &acc) const {
#pragma unroll
    for (int box = 0; box < BOXES; box++) {
      if (!(boxes >> box & 1)) continue;
      Pairs pairs;
      pack<BOX_REGS>(acc[box / 2] + box % 2 * BOX_REGS, pairs);
      put(map, box, pairs);
    }
  }

  // A box's sums from `first` on. Volatile, or the branches become chains of selects.
  template <int COUNT>
  static BSK_DEVICE void take(const GroupedSums &acc, int box, int first, float (&values)[COUNT]) {
    const auto from = [&](const float *sums) {
#pragma unroll
      for (int i = 0; i < COUNT; i++)
        asm volatile("mov.f32 %0, %1;" : "=f"(values[i]) : "f"(sums[first + i]));
    };
    if (box < 2)
      box == 0 ? from(acc[0]) : from(acc[0] + BOX_REGS);
    else
      box == 2 ? from(acc[1]) : from(acc[1] + BOX_REGS);
  }
  static BSK_DEVICE void multiply(BoxValues &values, const float *up) {
#pragma unroll
    for (int i = 0; i < BOX_REGS; i++)
      asm volatile("mul.f32 %0, %0, %1;" : "+f"(values[i]) : "f"(up[i]));
  }

  // A patch's results take the place of its operand's pairs.
  BSK_DEVICE void combine(PatchValues &values, uint32_t *first, uint32_t *second) const {
    const bsk_epilogue &epilogue = product.epilogue;
    PatchValues operand, up;
    unpack(first, operand);
    if (product.gate) {
      unpack(second, up);
      differentiate_gate(epilogue, values, up, operand);
      pack<PATCH_VALUES>(up, second);
    } else if (epilogue.saved_input) {
      apply_gradient(epilogue, values, operand);
    } else {
      for (int i = 0; i < PATCH_VALUES; i++) values[i] = fmaf(epilogue.beta, operand[i], values[i]);
    }
    pack<PATCH_VALUES>(values, first);
  }

  template <int COUNT> BSK_DEVICE void pack(const float *values, uint32_t *pairs) const {
    if (product.out.type == BSK_F16)
      for (int i = 0; i < COUNT; i += 2)
        pairs[i / 2] = pack_pair<BSK_F16>(values[i], values[i + 1]);
    else
      for (int i = 0; i < COUNT; i += 2)
        pairs[i / 2] = pack_pair<BSK_BF16>(values[i], values[i + 1]);
  }
  BSK_DEVICE void unpack(const uint32_t *pairs, PatchValues &values) const {
    const Chunk chunk = {pairs[0], pairs[1], pairs[2], pairs[3]};
    product.out.type == BSK_F16 ? Floats<BSK_F16>::unpack(chunk, values)
                                : Floats<BSK_BF16>::unpack(chunk, values);
  }

  // Where in a box the lane's line of eight lies, for ldmatrix and stmatrix.
  template <bool ROW_MAJOR> static BSK_DEVICE uint32_t line_of(uint32_t thread, int patch) {
    const int lane = thread % WARP, y = thread / WARP * BSK_PATCH;
    return ROW_MAJOR ? swizzle((y + lane % 16) * DEPTH + (lane & 16), DEPTH) ^ 32 * patch
                     : swizzle((lane / 16 * 8 + lane % 8) * DEPTH + 2 * (y + (lane & 8)), DEPTH) +
                           patch * BSK_PATCH * DEPTH;
  }

  BSK_DEVICE void read(uint32_t box, Pairs &pairs) const {
    const uint32_t thread = fresh_thread() & (WARPGROUP - 1);
    auto *patches = reinterpret_cast<uint32_t (*)[4]>(pairs);
    if (row_major)
      for (int i = 0; i < 4; i++) load_matrices<false>(patches[i], box + line_of<true>(thread, i));
    else
      for (int i = 0; i < 4; i++) load_matrices<true>(patches[i], box + line_of<false>(thread, i));
  }

  // Every thread commits a group for each box, if only an empty one, so that each can tell when a
  // place is free. `ahead` moves the box along its lines.
  BSK_DEVICE void put(const bsk_tensor_map &map, int box, const Pairs &pairs, int ahead = 0) const {
    const uint32_t to = buffer + place, thread = fresh_thread() & (WARPGROUP - 1);
    place ^= GroupedRing::BOX_BYTES;
    tma_store_wait_read<1>();
    sync_threads(barrier, WARPGROUP);
    if (row_major)
      for (int i = 0; i < 4; i++)
        store_matrices<false>(to + line_of<true>(thread, i), pairs + 4 * i);
    else
      for (int i = 0; i < 4; i++)
        store_matrices<true>(to + line_of<false>(thread, i), pairs + 4 * i);
    fence_async_proxy();
    sync_threads(barrier, WARPGROUP);
    if (thread == box * (WARP + 1))
      tma_store(map, {corner.col + ahead, corner.row, corner.head, corner.batch}, to);
    tma_store_commit();
    __syncwarp();
  }
};

} // namespace bsk
