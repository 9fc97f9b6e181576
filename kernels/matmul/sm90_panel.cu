// Hopper's matmul for a sparse A with blocks of 16, 32 and 64, times a dense B.
//
// One block row alone would need more of B than L2 can deliver, so a CTA takes 384 rows by
// 128 columns, and loads each panel of B once for all rows that use it. It multiplies with the
// operands swapped, out^T = B^T A^T, which makes a unit of A the instruction's narrow side. Each of
// three consumer warpgroups holds the sums of 128 rows, and loops over each row's own units.
//
// A stage holds a step's panels and then its units; host_device/matmul_sm90.h describes the steps.
// In a cluster, two CTAs take neighbouring columns, and each loads half of the units for both.
#include "matmul/sm90_store.cuh"

namespace bsk {
namespace {

constexpr int CONSUMERS = BSK_PANEL_CONSUMERS, THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int COLS = BSK_PANEL_COLS, BOXES = COLS / BSK_TMA_BOX, ACC_REGS = 128;

template <int BLOCK> struct Panels {
  static constexpr bsk_panel_shape SHAPE = bsk_panel_shape_for(BLOCK);
  static constexpr int DEPTH = SHAPE.depth_bytes, UNIT_BYTES = SHAPE.unit_bytes;
  static constexpr int PANEL_BYTES = SHAPE.panel_bytes, BOX_BYTES = PANEL_BYTES / BOXES;
  static constexpr int STAGES = BSK_PANEL_STAGES, ROWS = SHAPE.rows, MASK_BITS = SHAPE.mask_bits;
  static constexpr int HEAD_WORDS = SHAPE.head_words, STEPS_AT = SHAPE.steps_at;
  static constexpr int HEADS_AT = SHAPE.heads_at, PANELS_AT = SHAPE.panels_at;
  static constexpr int UNITS_AT = SHAPE.units_at, STEP_WORDS = SHAPE.step_words;
  static constexpr int MAX_PANELS = SHAPE.max_panels, MAX_UNITS = SHAPE.max_units;
  static constexpr int FRONT_BYTES = 4 * bsk_whole_chunks(PANELS_AT); // of a step, with its heads
  static_assert(MAX_PANELS * BOXES <= WARP);

  using Stages =
      Ring<STAGES, BSK_PANEL_STAGE_BYTES, CONSUMERS * SQUARE_BYTES, STAGES * FRONT_BYTES>;

  // The front of each step's record comes with its stage, for the consumers.
  static BSK_DEVICE uint32_t front(Stages ring, int stage) {
    return ring.extra() + stage * FRONT_BYTES;
  }

  static BSK_DEVICE int rank(const bsk_sm90_product &arguments) {
    return blockIdx.x & (arguments.lists.cluster - 1);
  }
  static BSK_DEVICE int first_col(const bsk_sm90_product &arguments,
                                  const TileScheduler &scheduler) {
    return (scheduler.col_tile() * arguments.lists.cluster + rank(arguments)) * COLS;
  }

  static BSK_DEVICE void load_unit(const bsk_sm90_product &arguments, uint32_t target, int unit,
                                   int batch, int head, Barrier full) {
    const bsk_product &product = arguments.product;
    const Corner at = corner_in(product.a, product.a_is_k_major, batch, head, unit >> 2, 0,
                                (unit & 3) * (DEPTH / element_bytes(product.a.type)));
    if (arguments.lists.cluster == 2)
      tma_multicast(target, arguments.a, at, full, 0b11);
    else
      tma_load(target, arguments.a, at, full);
  }

  // Boxes beyond B are left out; what they leave in the stage reaches no output.
  static BSK_DEVICE void produce(const bsk_sm90_product &arguments, Stages ring, int warp) {
    const bsk_product &product = arguments.product;
    const int lane = lane_index(), cluster = arguments.lists.cluster;
    uint32_t parity = 1;
    int turn = warp; // the work item's first step that falls to this warp
    for (TileScheduler scheduler(arguments); scheduler.find(); scheduler.advance()) {
      if (warp == 0) scheduler.prefetch_next();
      const int col = first_col(arguments, scheduler), batch = scheduler.batch(),
                head = scheduler.head();
      const int boxes = (col < product.b.rows) + (col + BSK_TMA_BOX < product.b.rows);
      const Range steps = share_of(product.split, scheduler.item(), scheduler.item().count);
      const int first_word = scheduler.item().row + STEPS_AT + steps.first * STEP_WORDS;
#pragma unroll 1
      for (; turn < steps.count; turn += STAGES, parity ^= 1) {
        const int32_t *step = arguments.lists.words + first_word + turn * STEP_WORDS;
        const int panels = step[0], units = step[1];
        const int k = step[PANELS_AT + min(lane / BOXES, MAX_PANELS - 1)];
        int index = lane * cluster + rank(arguments);
        int unit = step[UNITS_AT + min(index, MAX_UNITS - 1)];

        ring.empty(warp).wait(parity);
        if (lane == 0) {
          ring.full(warp).arrive_expecting(FRONT_BYTES + panels * boxes * BOX_BYTES +
                                           units * UNIT_BYTES);
          bulk_load(front(ring, warp), step, FRONT_BYTES, ring.full(warp));
        }
        const int box = lane % BOXES;
        Corner at =
            corner_in(product.b, product.b_is_k_major, batch, head, 0, col + box * BSK_TMA_BOX, k);
        if (arguments.whole_panels && !product.b_is_k_major)
          at.col = 0, at.head = col / BSK_TMA_BOX;
        if (lane / BOXES < panels && box < boxes && (box == 0 || !arguments.whole_panels))
          tma_load(ring.stage(warp) + lane * BOX_BYTES, arguments.b, at, ring.full(warp));
#pragma unroll 1
        for (; index < units; index += WARP * cluster) {
          const int present = unit;
          if (MAX_UNITS > WARP) unit = step[UNITS_AT + min(index + WARP * cluster, MAX_UNITS - 1)];
          load_unit(arguments, ring.stage(warp) + panels * PANEL_BYTES + index * UNIT_BYTES,
                    present, batch, head, ring.full(warp));
        }
        __syncwarp();
      }
      turn -= steps.count;
    }
  }

  // The sums are [box][row][BLOCK / 2].
  template <class In>
  static BSK_DEVICE void multiply_step(typename In::Acc *acc, uint32_t stage, uint32_t head) {
    const WgmmaInput<In::B_MAJOR> panels(stage, DEPTH, BSK_TMA_BOX);
    WgmmaInput<In::A_MAJOR> unit(stage + load_shared(head), DEPTH, BLOCK);
    uint32_t masks[HEAD_WORDS - 1];
#pragma unroll
    for (int i = 0; i < HEAD_WORDS - 1; i++) masks[i] = load_shared(head + 4 + 4 * i);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      uint32_t mask = masks[row * MASK_BITS / 32] >> row * MASK_BITS % 32 & ((1u << MASK_BITS) - 1);
#pragma unroll 1
      while (mask) {
        uint32_t index;
        asm("bfind.u32 %0, %1;" : "=r"(index) : "r"(mask));
        mask ^= 1u << index;
        const Descriptor panel{panels.first.low + index * (PANEL_BYTES >> 4), panels.first.high};
        wgmma_fence();
#pragma unroll
        for (int slice = 0; slice < DEPTH / 32; slice++)
#pragma unroll
          for (int box = 0; box < BOXES; box++)
            multiply_slice<BLOCK, In, true>(acc + (box * ROWS + row) * BLOCK / 2,
                                            panel + (box * BOX_BYTES + slice * panels.slice_bytes),
                                            unit.first + slice * unit.slice_bytes);
        wgmma_commit();
        unit.first = unit.first + UNIT_BYTES;
      }
    }
    fence_async_proxy(); // TMA will overwrite the head; here the wait hides the fence
    wgmma_wait<0>();
  }

  template <class In>
  static BSK_DEVICE void multiply(float (&result)[ACC_REGS], Stages ring, Cursor<STAGES> &cursor,
                                  int warpgroup, int steps, int cluster) {
    typename In::Acc acc[ACC_REGS] = {};
    pin(acc);
#pragma unroll 1
    for (; steps > 0; steps--, cursor.advance()) {
      ring.full(cursor.stage).wait(cursor.parity);
      multiply_step<In>(acc, ring.stage(cursor.stage),
                        front(ring, cursor.stage) + 4 * (HEADS_AT + warpgroup * HEAD_WORDS));
      ring.empty(cursor.stage).arrive(); // by every lane that read the head, as racecheck needs it
      if (lane_index() == 0 && cluster > 1) ring.empty(cursor.stage).arrive_at(~blockIdx.x & 1);
    }
    pin(acc);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) result[i] = as_bits(acc[i]);
  }

  struct Placement {
    static constexpr int box_p = SQUARE, box_q = BLOCK;
    const int32_t *first_rows;
    int col;

    BSK_DEVICE Destination at(int square, int p, int q) const {
      const int y = square % 2 * SQUARE + q, row = first_rows[y / BLOCK];
      return {row + y % BLOCK, col + square / 2 * BSK_TMA_BOX + p, row < 0 ? -1 : 0};
    }
  };

  static BSK_DEVICE void consume(const bsk_sm90_product &arguments, Stages ring, int warpgroup) {
    const bsk_product &product = arguments.product;
    const int cluster = arguments.lists.cluster;
    Cursor<STAGES> cursor;
    for (TileScheduler scheduler(arguments); scheduler.find(); scheduler.advance()) {
      const int steps = share_of(product.split, scheduler.item(), scheduler.item().count).count;
      prefetch(arguments.lists.words + scheduler.item().row + warpgroup * ROWS); // for the store
      float acc[ACC_REGS];
      with_inputs<BLOCK == 64 ? Types::NO_FP8 : Types::NO_8_BIT>(product, [&](auto inputs) {
        multiply<decltype(inputs)>(acc, ring, cursor, warpgroup, steps, cluster);
      });
      const Placement placement{arguments.lists.words + scheduler.item().row + warpgroup * ROWS,
                                first_col(arguments, scheduler)};
      Results<true, CONSUMERS, 1, Placement>(arguments, scheduler, placement, ring.buffers())
          .store(acc);
    }
    tma_store_wait_read<0>();
  }
};

template <int BLOCK>
__global__ void __launch_bounds__(THREADS, 1)
    multiply_panels(const __grid_constant__ bsk_sm90_product arguments) {
  using P = Panels<BLOCK>;
  prefetch_input_maps(arguments);
  const auto ring = P::Stages::create(4 * CONSUMERS * (WARP + arguments.lists.cluster - 1));
  const int warpgroup = uniform(threadIdx.x / WARPGROUP), warp = uniform(threadIdx.x / WARP % 4);
  sync_cluster();
  // No CTA may leave while its neighbour can still signal it, hence the last barriers.
  if (warpgroup == CONSUMERS) {
    shrink_registers<32>();
    P::produce(arguments, ring, warp);
    if (arguments.lists.cluster > 1) sync_cluster();
  } else {
    grow_registers<160>();
    P::consume(arguments, ring, warpgroup);
    if (arguments.lists.cluster > 1) sync_cluster();
  }
}

} // namespace
} // namespace bsk

#define PANEL_KERNEL(block)                                                                        \
  BSK_KERNEL(bsk::multiply_panels<block>, bsk::THREADS, bsk::Panels<block>::Stages::BYTES)
const bsk_kernel bsk_matmul_sm90_panel64 = PANEL_KERNEL(64);
const bsk_kernel bsk_matmul_sm90_panel32 = PANEL_KERNEL(32);
const bsk_kernel bsk_matmul_sm90_panel16 = PANEL_KERNEL(16);
