// What a producer warp of Hopper's grouped kernel does for one tile: it loads boxes by TMA, or it
// copies what is too small for that by cp.async, namely gathered tokens and block scales.
#pragma once

#include "common/ampere.cuh"
#include "grouped/sm90_ring.cuh"

namespace bsk {

// Lane i follows strip i % STRIPS, through 32 steps at a time.
struct Strip {
  int row;
  bsk_strip_walk walk;
  uint32_t steps; // a bit for each of those in which it takes part
};

struct Step {
  uint32_t stage, parity;
  int nth, k; // the former among the 32, or among the operand's steps
  uint32_t flags;
  bool is_empty;
};

BSK_DEVICE int size_shift(const bsk_grouped_product &product) {
  return bsk_input_bytes(product.a.type) / 2;
}
BSK_DEVICE int depth_shift(const bsk_grouped_product &product) {
  return bsk_log2(GroupedRing::DEPTH) - size_shift(product);
}
BSK_DEVICE int block_steps_shift(const bsk_grouped_product &product) {
  return bsk_log2(product.a.block_width) - depth_shift(product);
}

// A lane loads each box. Those of B beyond the group are left out; what they leave in the stage
// reaches no output.
struct BoxLoader {
  const bsk_grouped_sm90_product &arguments;
  const GroupedRing ring;
  const bsk_grouped_tile &tile;
  const bool a_is_read_once;

  BSK_DEVICE BoxLoader(const bsk_grouped_sm90_product &arguments, GroupedRing ring,
                       const bsk_grouped_tile &tile, const bsk_group_cursor &group)
      : arguments(arguments), ring(ring), tile(tile),
        a_is_read_once(arguments.spares_l2 && group.end - group.start <= GroupedRing::COLS) {}

  BSK_DEVICE void load(const Strip &strip, Step step) const {
    const bsk_grouped_product &product = arguments.product;
    const bsk_view &a = product.a;
    const bsk_brick brick = bsk_brick_of(BSK_F16);
    const int lane = lane_index(), x = (lane - GroupedRing::STRIPS) * BSK_TMA_BOX;
    const bool loads_a = x < 0 && strip.steps >> step.nth & 1;
    const bool loads_b =
        !step.is_empty && x >= 0 && x < min(tile.cols, GroupedRing::COLS) && !product.sources;
    const bool loads_brick = loads_a && bsk_view_is_compressed(&a);
    const uint32_t strips = __ballot_sync(ALL_LANES, loads_a);
    const uint32_t bytes =
        __reduce_add_sync(ALL_LANES, loads_brick          ? brick.bytes
                                     : loads_a || loads_b ? GroupedRing::BOX_BYTES
                                                          : 0);
    bsk_strip_walk own = {step.k, strip.walk.entry};
    if (a.is_sparse)
      own.entry += __popc(strip.steps & ((1u << step.nth) - 1)) >> block_steps_shift(product);
    const Corner at = loads_a ? bsk_grouped_a_corner(&product, &tile, strip.row, &own)
                              : bsk_grouped_b_corner(&product, &tile, x, step.k);
    Corner box;
    if (step.flags & GroupedRing::IS_LAST)
      box = output_box(strip.row, lane / GroupedRing::STRIPS % 2);

    const Barrier full = ring.full(step.stage);
    const uint32_t target = ring.box(step.stage, lane);
    ring.empty(step.stage).wait(step.parity);
    GroupedRing::Note &note = ring.note(step.stage);
    if (step.flags & GroupedRing::IS_LAST) {
      if (lane == 0) note.tile = tile;
      if (lane < GroupedRing::NOTING_LANES)
        note.boxes[lane / GroupedRing::STRIPS][lane % GroupedRing::STRIPS] = box;
    }
    if (lane == 0) note.flags = strips | step.flags;
    announce(full, bytes);
    if (loads_brick) {
      const char *source =
          static_cast<const char *>(product.a_data) + 2 * bsk_view_matrix(&a, tile.group, 0) +
          bsk_brick_offset(brick, bsk_view_offset(&a, own.entry, strip.row, step.k));
      a_is_read_once ? bulk_load_once(target, source, brick.bytes, full)
                     : bulk_load(target, source, brick.bytes, full);
    } else if (loads_a && a_is_read_once) {
      tma_load_once(target, arguments.a, at, full);
    } else if (loads_a || loads_b) {
      tma_load(target, loads_a ? arguments.a : arguments.b, at, full);
    }
    __syncwarp();
  }

  // For each consumer, the operand of its box `step.nth`, and after those their `up`.
  BSK_DEVICE void load_operand(const Strip &strip, Step step) const {
    constexpr int CONSUMERS = GroupedRing::CONSUMERS;
    const bsk_grouped_product &product = arguments.product;
    const int lane = lane_index();
    Corner at =
        output_box(__shfl_sync(ALL_LANES, strip.row, step.nth / 2 * CONSUMERS + lane % CONSUMERS),
                   step.nth % 2);
    if (lane >= CONSUMERS) at.col += product.rows;
    const bool loads = at.batch >= 0 && lane < (product.gate ? 2 : 1) * CONSUMERS;
    const uint32_t bytes = __popc(__ballot_sync(ALL_LANES, loads)) * GroupedRing::BOX_BYTES;
    ring.empty(step.stage).wait(step.parity);
    announce(ring.full(step.stage), bytes);
    if (loads)
      tma_load_once(ring.box(step.stage, lane), arguments.operand, at, ring.full(step.stage));
    __syncwarp();
  }

private:
  static BSK_DEVICE void announce(Barrier full, uint32_t bytes) {
    if (lane_index() == 0)
      full.arrive_expecting(bytes);
    else if (lane_index() < GroupedRing::NOTING_LANES)
      full.arrive();
  }

  BSK_DEVICE Corner output_box(int row, int across) const {
    const int x = across * BSK_TMA_BOX,
              block = bsk_grouped_out_block(&arguments.product, &tile, row, x);
    return block < 0 ? Corner{0, 0, 0, -1}
                     : bsk_grouped_out_corner(&arguments.product, &tile, block, row, x);
  }
};

// Eight threads copy a line of 128 bytes to where TMA would have put it. A line is a token of the
// tile; or with a RAGGED_K one of the step, in each of the two boxes.
template <bool RAGGED_K> class Copier {
public:
  BSK_DEVICE Copier(const bsk_grouped_sm90_product &arguments, GroupedRing ring,
                    const bsk_grouped_tile &tile, const bsk_group_cursor &)
      : product(arguments.product), ring(ring), tile(tile) {
    if (product.sources) find_sources(0);
#pragma unroll
    for (int i = 0, x = thread; i < SCALES; i++, x += THREADS)
      scale_sources[i] = !RAGGED_K && product.a_block_scales && x < tile.cols
                             ? bsk_source_of(&product, tile.col + x)
                             : -1;
  }

  BSK_DEVICE void load(const Strip &strip, Step step) {
    ring.empty(step.stage).wait(step.parity);
    if (!step.is_empty && product.sources) gather(step);
    if (!RAGGED_K && !step.is_empty && product.a_block_scales) {
#pragma unroll
      for (int i = 0; i < SCALES; i++)
        ring.scales(step.stage)
            .copy(product, tile.group, thread + i * THREADS, scale_sources[i], strip.row, step.k);
    }
    asm volatile(
        "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(ring.full(step.stage).address)
        : "memory");
    if (RAGGED_K) find_sources(step.k + BSK_TMA_BOX);
  }

  BSK_DEVICE void load_operand(const Strip &, Step step) const {
    ring.empty(step.stage).wait(step.parity);
    ring.full(step.stage).arrive();
  }

private:
  static constexpr int THREADS = GroupedRing::COPYING_WARPS * WARP, LINES_AT_ONCE = THREADS / 8;
  static constexpr int COPIES = GroupedRing::COLS / LINES_AT_ONCE,
                       SCALES = GroupedRing::COLS / THREADS;
  static constexpr int LINES = RAGGED_K ? COPIES / 2 : COPIES;

  const bsk_grouped_product &product;
  const GroupedRing ring;
  const bsk_grouped_tile &tile;
  const int thread = threadIdx.x % THREADS;
  uint32_t sources[LINES]; // as they are given, so nothing waits for them
  int scale_sources[SCALES];

  BSK_DEVICE void find_sources(int k) {
    const int32_t *own = product.sources + (RAGGED_K ? tile.first_k + k : tile.col) + thread / 8;
    const int left = (RAGGED_K ? tile.k - k : tile.cols) - thread / 8;
#pragma unroll
    for (int i = 0; i < LINES; i++)
      sources[i] = i * LINES_AT_ONCE < left ? own[i * LINES_AT_ONCE] : -1;
  }

  // It counts in chunks, since a 64-bit multiplication waits some 45 cycles beside wgmma.
  BSK_DEVICE void gather(Step step) const {
    const int shift = bsk_log2(BSK_CHUNK_BYTES) - size_shift(product), own = thread % 8;
    const int left = (RAGGED_K ? tile.cols : tile.k - step.k) - (own << shift);
    const uint32_t pitch = (RAGGED_K ? product.b.col_stride : product.b.row_stride) >> shift;
    const uint32_t first = ((RAGGED_K ? tile.col : step.k) >> shift) + own;
    const uint32_t target =
        ring.b(step.stage) + swizzle(thread * BSK_CHUNK_BYTES, GroupedRing::DEPTH);
#pragma unroll
    for (int i = 0; i < LINES; i++) {
      const char *line = chunk_at(product.b_data, first + sources[i] * pitch);
#pragma unroll
      for (int box = 0; box < COPIES / LINES; box++)
        copy_or_clear(target + (box * BSK_TMA_BOX + i * LINES_AT_ONCE) * GroupedRing::DEPTH,
                      line + box * GroupedRing::DEPTH,
                      sources[i] >= product.source_rows || box * BSK_TMA_BOX >= left);
    }
  }

  // Written out, or the compiler makes such a multiplication of it.
  static BSK_DEVICE const char *chunk_at(const void *data, uint32_t chunk) {
    asm("{ .reg .b32 low, high; mov.b64 {low, high}, %0;"
        "  add.cc.u32 low, low, %1; addc.u32 high, high, %2; mov.b64 %0, {low, high}; }"
        : "+l"(data)
        : "r"(chunk << 4), "r"(__funnelshift_r(chunk, 0, 28)));
    return static_cast<const char *>(data);
  }

  // Unlike a count of bytes, the flag takes no arithmetic on the address.
  static BSK_DEVICE void copy_or_clear(uint32_t target, const void *source, bool clear) {
    asm volatile("{ .reg .pred clear; setp.ne.b32 clear, %2, 0;"
                 "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, clear; }" ::"r"(target),
                 "l"(source), "r"(static_cast<int>(clear))
                 : "memory");
  }
};

} // namespace bsk
