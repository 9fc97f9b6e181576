// Hopper's grouped product, for weights that are dense, 2:4, or in blocks of 64 and up.
//
// A persistent CTA computes tiles of 256 rows of weights by 128 tokens. Each of two consumer
// warpgroups multiplies a strip of 64 rows in both halves, so that a gate and its `up` meet in one
// thread. A producer warpgroup feeds them through the ring of sm90_ring.cuh. 16-bit results leave
// by sm90_boxes.cuh, and what that does not take by epilogue.cuh.
#include "common/overlap.cuh"
#include "common/sparse_wgmma.cuh"
#include "grouped/sm90_boxes.cuh"
#include "grouped/sm90_producer.cuh"
#include "matmul/sm90_mma.cuh"

namespace bsk {
namespace {

using Ring = GroupedRing;
constexpr int COLS = Ring::COLS, DEPTH = Ring::DEPTH, SLICES = DEPTH / 32;
constexpr int CONSUMERS = Ring::CONSUMERS, THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int OWN_BARRIERS = 1, LEAD_BARRIER = OWN_BARRIERS + CONSUMERS;
constexpr uint32_t BOTH_HALVES = 1 | 1 << CONSUMERS; // as flags, from the consumer's first strip

struct Consumer {
  const Ring ring;
  const int consumer;
  const bool gathers;
  Cursor<Ring::STAGES> cursor;

  BSK_DEVICE uint32_t strip(int half) const { return ring.a(cursor.stage, consumer, half); }

  BSK_DEVICE Cursor<Ring::STAGES> next() const {
    Cursor<Ring::STAGES> at = cursor;
    at.advance();
    return at;
  }

  BSK_DEVICE void await() const { ring.full(cursor.stage).wait(cursor.parity); }

  BSK_DEVICE void await_inputs(Cursor<Ring::STAGES> at) const {
    ring.full(at.stage).wait(at.parity);
    if (gathers) fence_async_proxy(); // wgmma reads what cp.async wrote
  }

  BSK_DEVICE uint32_t flags_at(int stage) const {
    return uniform(lane_index() == 0 ? ring.note(stage).flags : 0);
  }

  BSK_DEVICE uint32_t await_flags() const {
    await_inputs(cursor);
    return flags_at(cursor.stage);
  }

  BSK_DEVICE void release(int stage) const {
    if (lane_index() == 0) ring.empty(stage).arrive(WARP);
  }

  // These two move on. Each lane that has read the stage must arrive itself, for racecheck to see
  // the order; and needs a fence first if TMA will overwrite what it read.
  BSK_DEVICE void release_by_lanes() {
    ring.empty(cursor.stage).arrive();
    cursor.advance();
  }
  BSK_DEVICE void pass() {
    fence_async_proxy();
    release_by_lanes();
  }

  // Calls issue(half, slice) for the halves from FIRST to LAST, as one group.
  template <int COUNT, int FIRST, int LAST, class Issue>
  static BSK_DEVICE void issue_group(Issue issue) {
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < COUNT; slice++)
#pragma unroll
      for (int half = FIRST; half <= LAST; half++) issue(half, slice);
    wgmma_commit();
  }

  template <int COUNT, class Issue>
  static BSK_DEVICE void issue_step(uint32_t halves, Issue issue) {
    if (halves == BOTH_HALVES)
      issue_group<COUNT, 0, 1>(issue);
    else if (halves == 1)
      issue_group<COUNT, 0, 0>(issue);
    else if (halves)
      issue_group<COUNT, 1, 1>(issue);
    else
      issue_group<0, 0, 0>(issue);
  }

  // The three loops stop at the tile's last step, and keep its stage.
  //
  // Here a step runs on while the next is issued. Consumer 1 lets consumer 0 take the last ones
  // first, so that each has the tensor cores during a part of the other's epilogue.
  template <class In> BSK_DEVICE void multiply(GroupedSums &acc) {
    uint32_t all_flags = 0;
#pragma unroll 1
    for (int previous = -1;; cursor.advance()) {
      const uint32_t flags = await_flags();
      if (flags & Ring::YIELDS && consumer == 1) sync_threads(LEAD_BARRIER, CONSUMERS * WARPGROUP);
      const WgmmaInput<In::A_MAJOR> a(strip(0), DEPTH, BSK_TMA_BOX);
      const WgmmaInput<In::B_MAJOR> b(ring.b(cursor.stage), DEPTH, BSK_TMA_BOX);
      issue_step<SLICES>(flags >> consumer & BOTH_HALVES, [&](int half, int slice) {
        multiply_slice<COLS, In>(acc[half],
                                 a.first + (half * Ring::BOX_BYTES + slice * a.slice_bytes),
                                 b.first + slice * b.slice_bytes);
      });
      wgmma_wait<1>();
      if (previous >= 0) release(previous);
      previous = cursor.stage, all_flags |= flags;
      if (flags & Ring::IS_LAST) break;
    }
    if (all_flags & Ring::YIELDS && consumer == 0)
      arrive_threads(LEAD_BARRIER, CONSUMERS * WARPGROUP);
    wgmma_wait<0>();
  }

  // A strip is a brick. Its metadata stay in registers until the step has ended.
  template <bsk_type TYPE> BSK_DEVICE void multiply_compressed(GroupedSums &acc) {
    const bsk_brick brick = bsk_brick_of(TYPE);
#pragma unroll 1
    for (;; release_by_lanes()) {
      const uint32_t flags = await_flags();
      const uint32_t own = brick.value_bytes + 4 * (threadIdx.x % WARPGROUP);
      const uint32_t metadata[] = {load_shared(strip(0) + own), load_shared(strip(1) + own)};
      const Descriptor b = describe_tile(ring.b(cursor.stage), DEPTH);
      issue_step<1>(flags >> consumer & BOTH_HALVES, [&](int half, int) {
        const Descriptor a = describe_chunks(strip(half), BSK_BRICK_ROWS);
        SparseWgmma<COLS>::multiply<TYPE, TYPE, Major::K, 0>(acc[half], a, b, metadata[half], true);
        SparseWgmma<COLS>::multiply<TYPE, TYPE, Major::K, 1>(acc[half], a + brick.value_bytes / 2,
                                                             b + DEPTH / 2, metadata[half], true);
      });
      fence_async_proxy(); // TMA will overwrite the metadata
      wgmma_wait<0>();
      if (flags & Ring::IS_LAST) return;
    }
  }

  // The tokens are wgmma's rows here, so a thread needs two of their scales and not 32. That leaves
  // each box of sums transposed. While wgmma runs, this fetches the next step's flags, and returns
  // them.
  template <int FIRST, int LAST>
  BSK_DEVICE uint32_t add_scaled_step(GroupedSums &acc, bool is_last) const {
    constexpr int HALVES = LAST - FIRST + 1;
    const Descriptor a = describe_tile(strip(FIRST), DEPTH);
    const Descriptor b = describe_tile(ring.b(cursor.stage), DEPTH);
    const Ring::Scales scales = ring.scales(cursor.stage);
    const int x = threadIdx.x % WARPGROUP / WARP * BSK_PATCH + lane_index() / 4;
    uint32_t flags = 0;
#pragma unroll
    for (int across = 0; across < 2; across++) {
      float sums[HALVES * BOX_REGS], factors[HALVES][2];
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < SLICES; i++)
        multiply_slice<HALVES * GROUPED_ROWS, Inputs<BSK_F8_E4M3>>(
            sums, b + (across * Ring::BOX_BYTES + 32 * i), a + 32 * i, i > 0);
      wgmma_commit();
#pragma unroll
      for (int i = 0; i < 2 * HALVES; i++)
        factors[i / 2][i % 2] = scales.of_strip(consumer + (FIRST + i / 2) * CONSUMERS) *
                                scales.of_column(x, across * BSK_TMA_BOX + i % 2 * 8);
      if (!is_last && across == 0) await_inputs(next());
      if (!is_last && across == 1) flags = flags_at(next().stage);
      wgmma_wait<0>();
      pin(sums);
#pragma unroll
      for (int i = 0; i < HALVES * BOX_REGS; i++) {
        float &sum = acc[FIRST + i / BOX_REGS][across * BOX_REGS + i % BOX_REGS];
        sum = fmaf(sums[i], factors[i / BOX_REGS][i / 2 % 2], sum);
      }
    }
    return flags;
  }

  BSK_DEVICE uint32_t skip_step(bool is_last) const {
    if (is_last) return 0;
    await_inputs(next());
    return flags_at(next().stage);
  }

  // A step is a block of scales. Adding its sums outside the instruction also keeps all their bits.
  BSK_DEVICE void multiply_scaled(GroupedSums &acc) {
    const uint32_t both = BOTH_HALVES << consumer;
#pragma unroll 1
    for (uint32_t flags = await_flags();; release_by_lanes()) {
#pragma unroll 1
      for (; (flags & (both | Ring::IS_LAST)) == both; release_by_lanes()) // few branches
        flags = add_scaled_step<0, 1>(acc, false);
      const uint32_t halves = flags >> consumer & BOTH_HALVES;
      const bool is_last = flags & Ring::IS_LAST;
      flags = halves == BOTH_HALVES ? add_scaled_step<0, 1>(acc, is_last)
              : halves == 1         ? add_scaled_step<0, 0>(acc, is_last)
              : halves              ? add_scaled_step<1, 1>(acc, is_last)
                                    : skip_step(is_last);
      if (is_last) return;
    }
  }

  template <bsk_type TYPE>
  BSK_DEVICE void multiply_16_bit(const bsk_grouped_product &product, GroupedSums &acc) {
    if (product.ragged_k) return multiply<Inputs<TYPE, TYPE, Major::MN, Major::MN>>(acc);
    if (!product.a_is_k_major) return multiply<Inputs<TYPE, TYPE, Major::MN, Major::K>>(acc);
    bsk_view_is_compressed(&product.a) ? multiply_compressed<TYPE>(acc)
                                       : multiply<Inputs<TYPE>>(acc);
  }
};

BSK_DEVICE void consume(const bsk_grouped_sm90_product &arguments, Ring ring, int index) {
  const bsk_grouped_product &product = arguments.product;
  Consumer consumer{ring, index, product.sources != nullptr, {}};
  for (uint32_t place_in_buffer = 0;;) {
    GroupedSums acc = {};
    pin(acc[0]), pin(acc[1]); // or ptxas sinks the zeros into the loop, and serialises the wgmmas
    __syncwarp();             // with these two lines it keeps the descriptors in uniform registers
    consumer.cursor = {uniform(consumer.cursor.stage), uniform(consumer.cursor.parity)};
    if (product.a.type == BSK_BF16)
      consumer.multiply_16_bit<BSK_BF16>(product, acc);
    else if (product.a.type == BSK_F16)
      consumer.multiply_16_bit<BSK_F16>(product, acc);
    else
      consumer.multiply_scaled(acc);
    pin(acc[0]), pin(acc[1]);

    const Ring::Note &note = ring.note(consumer.cursor.stage);
    const bsk_grouped_tile tile = note.tile;
    const Corner corner = note.boxes[fresh_lane() % 2][index + fresh_lane() / 2 % 2 * CONSUMERS];
    consumer.release_by_lanes();
    if (uniform(tile.group < 0)) break;
    const GroupedEpilogue epilogue(product, tile, index * GROUPED_ROWS,
                                   __cvta_shared_to_generic(ring.buffer(index)),
                                   OWN_BARRIERS + index);
    bool transposed = product.a.type == BSK_F8_E4M3;
    if (transposed && !(arguments.stores_boxes && product.epilogue.plain)) {
      tma_store_wait_read<0>();
      epilogue.transpose_boxes(acc);
      transposed = false;
    }
    const BoxSender sender(arguments, ring.buffer(index), OWN_BARRIERS + index, corner, transposed,
                           place_in_buffer);
    epilogue.scale(acc);
    if (!arguments.stores_boxes)
      epilogue.store(acc);
    else if (arguments.has_operand)
      sender.send_with_operand(acc, consumer);
    else
      sender.send(acc);
  }
  tma_store_wait_read<0>();
}

__global__ void __launch_bounds__(THREADS, 1)
    multiply_groups_on_hopper(const __grid_constant__ bsk_grouped_sm90_product arguments) {
  extern __shared__ __align__(1024) char shared[];
  const bsk_grouped_product &product = arguments.product;
  const Ring ring{uniform(shared_address(shared))};
  const int warpgroup = uniform(threadIdx.x / WARPGROUP);
  if (threadIdx.x < Ring::STAGES) {
    ring.full(threadIdx.x)
        .init(Ring::NOTING_LANES + (needs_copies(product) ? Ring::COPYING_WARPS * WARP : 0));
    ring.empty(threadIdx.x).init(CONSUMERS * WARPGROUP);
    publish_barriers();
  }
  if (threadIdx.x == WARP && !bsk_view_is_compressed(&product.a)) prefetch_map(arguments.a);
  if (threadIdx.x == WARP && !product.sources) prefetch_map(arguments.b);
  if (threadIdx.x == WARP && arguments.stores_boxes) prefetch_map(arguments.out);
  for (int stage = warpgroup; !product.a_block_scales && stage < Ring::STAGES;
       stage += CONSUMERS + 1)
    ring.scales(stage).fill_with_ones(threadIdx.x % WARPGROUP);
  __syncthreads();
  join_chain();
  // A CTA reads the offsets one after another, and should miss only once.
  if (product.offsets && 8 * threadIdx.x <= product.groups)
    prefetch(product.offsets + 8 * threadIdx.x);
  if (warpgroup == CONSUMERS) {
    shrink_registers<56>();
    produce(arguments, ring);
  } else {
    grow_registers<224>();
    consume(arguments, ring, warpgroup);
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_grouped_sm90 =
    BSK_KERNEL(bsk::multiply_groups_on_hopper, bsk::THREADS, bsk::Ring::BYTES);
