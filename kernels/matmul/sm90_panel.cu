// Hopper's matmul for a sparse A with blocks of 16, 32 and 64, times a dense B.
//
// One block row alone would need more of B than L2 can deliver, so a CTA takes 384 rows by
// 128 columns, and loads each panel of B once for all rows that use it. It multiplies with the
// operands swapped, out^T = B^T A^T, which makes a unit of A the instruction's narrow side. Each of
// three consumer warpgroups holds the sums of 128 rows, and loops over each row's own units.
// The narrow kernels, for 8-bit types, take 64 columns.
//
// A stage holds a step's panels and then its units; host_device/panel_steps.h describes the steps.
// In a cluster, two CTAs take neighbouring columns, and each loads half of the units for both.
#include "matmul/sm90_epilogue.cuh"
#include "matmul/sm90_mma.cuh"
#include "matmul/sm90_ring.cuh"

namespace bsk {
namespace {

// A consumer has few registers beside its accumulators. Its branches must be provably uniform
// across the warp, or ptxas leaves the uniform registers unused, and spills.
constexpr int CONSUMERS = BSK_PANEL_CONSUMERS, THREADS = (CONSUMERS + 1) * WARPGROUP;

// The front of each step's record, which the consumers read, comes with its stage. Lanes of the
// producer copy it: TMA would need a proxy fence after the consumers' reads, in every step. A
// consumer's words lie together, since each load waits long behind those of the wgmmas.
//
//     [units_at, masks...][units_at, masks...][units_at, masks...]
constexpr int FRONT_PITCH = 8, FRONT_BYTES = 4 * FRONT_PITCH * CONSUMERS;

// Loads at least COUNT words.
template <int COUNT> BSK_DEVICE void load_words(uint32_t (&to)[FRONT_PITCH], uint32_t address) {
  static_assert(COUNT <= 5);
  if constexpr (COUNT == 2)
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];"
                 : "=r"(to[0]), "=r"(to[1])
                 : "r"(address)
                 : "memory");
  else
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  if constexpr (COUNT == 5) to[4] = load_shared(address + 16);
}

template <const bsk_matmul_shape &SHAPE> struct Panels {
  static constexpr bsk_panel_sizes SIZES = bsk_panel_sizes_of(SHAPE);
  static constexpr int BLOCK = SHAPE.block, COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes;
  static constexpr int STAGES = SHAPE.stages, ROWS = SIZES.consumer_rows;
  static constexpr int UNIT_BYTES = SIZES.unit_bytes, PANEL_BYTES = SIZES.panel_bytes;
  static constexpr int BOXES = COLS / BSK_TMA_BOX, BOX_BYTES = PANEL_BYTES / BOXES;
  static constexpr int MOST_PANELS = SIZES.most_panels, MOST_UNITS = SIZES.most_units;
  static constexpr int STEP_BYTES = SIZES.step_bytes,
                       ACC_REGS = BOXES * BSK_PANEL_CONSUMER_ROWS / 2;
  static constexpr int MASK_BITS = ROWS == 4 && MOST_PANELS <= 8 ? 8 : 16; // in the front
  static constexpr int FRONT_WORDS = 1 + ROWS * MASK_BITS / 32;            // of a consumer
  static_assert(MOST_PANELS <= BSK_MOST_PANELS && MOST_UNITS <= BSK_MOST_UNITS);
  static_assert(MOST_PANELS * BOXES <= WARP, "a lane loads each box");
  static_assert(STAGES == WARPGROUP / WARP, "each producer warp keeps to one stage");
  static constexpr Types TYPES = BOXES == 1    ? Types::ALL
                                 : BLOCK == 64 ? Types::NO_FP8
                                               : Types::NO_8_BIT;

  using Stages = Ring<STAGES, BSK_PANEL_STAGE_BYTES, epilogue_bytes(CONSUMERS, SHAPE.out_buffers),
                      STAGES * FRONT_BYTES>;

  static BSK_DEVICE uint32_t front(Stages ring, int stage) {
    return ring.extra() + stage * FRONT_BYTES;
  }

  static BSK_DEVICE int rank(const bsk_sm90_product &arguments) {
    return blockIdx.x & (arguments.lists.cluster - 1);
  }
  static BSK_DEVICE int first_col(const bsk_sm90_product &arguments,
                                  const TileScheduler &scheduler) {
    return (scheduler.tile_col() * arguments.lists.cluster + rank(arguments)) * COLS;
  }

  // The compiler copies a struct of bit fields byte by byte, which would wait for the load.
  static BSK_DEVICE uint32_t unit_word(const bsk_panel_step *step, int index) {
    return __ldg(reinterpret_cast<const uint32_t *>(step->units) + min(index, MOST_UNITS - 1));
  }

  // Lanes beyond the words in use repeat the last.
  static BSK_DEVICE uint32_t front_word(const bsk_panel_step *step, int lane) {
    const int consumer = min(lane / FRONT_PITCH, CONSUMERS - 1);
    const int word = min(lane % FRONT_PITCH, FRONT_WORDS - 1);
    const auto *masks = reinterpret_cast<const uint32_t *>(step->masks[consumer]);
    const uint32_t first = __ldg(word ? masks + word - 1 : step->units_at + consumer);
    if constexpr (MASK_BITS == 16) return first;
    return __byte_perm(first, __ldg(masks + 1), word ? 0x6420 : 0x3210);
  }

  static BSK_DEVICE void load_unit(const bsk_sm90_product &arguments, uint32_t target,
                                   bsk_panel_unit unit, int batch, int head, Barrier full) {
    const bsk_product &product = arguments.product;
    const Corner at = bsk_corner_in(&product.a, product.a_is_k_major, batch, head, unit.block, 0,
                                    unit.slice * (DEPTH / bsk_input_bytes(product.a.type)));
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
    for (TileScheduler scheduler(arguments, ring.mailbox(), warp == 0); scheduler.find();
         scheduler.advance()) {
      if (warp == 0)
        scheduler.prefetch_next([&](const bsk_work_node &node) {
          prefetch_by_warp(bsk_panel_step_at(arguments.panel_steps, STEP_BYTES, node.next_first),
                           1024);
          prefetch_by_warp(arguments.panel_groups + node.next_gathered, sizeof(bsk_panel_group));
        });
      const int col = first_col(arguments, scheduler), batch = scheduler.batch(),
                head = scheduler.head();
      const int boxes = (col < product.b.rows) + (BOXES > 1 && col + BSK_TMA_BOX < product.b.rows);
      const bsk_k_range steps =
          bsk_share_of(&product.split, &scheduler.item(), scheduler.item().count);
      const int first_step = scheduler.item().first + steps.first;
#pragma unroll 1
      for (; turn < steps.count; turn += STAGES, parity ^= 1) {
        const bsk_panel_step *step =
            bsk_panel_step_at(arguments.panel_steps, STEP_BYTES, first_step + turn);
        const int panels = step->panel_count, units = step->unit_count;
        const int k = step->panel_k[min(lane / BOXES, MOST_PANELS - 1)];
        int index = lane * cluster + rank(arguments);
        uint32_t unit = unit_word(step, index);
        const uint32_t word = front_word(step, lane);

        ring.empty(warp).wait(parity);
        if (4 * lane < FRONT_BYTES) store_shared(front(ring, warp) + 4 * lane, word);
        ring.full(warp).arrive_expecting((panels * boxes * BOX_BYTES + units * UNIT_BYTES) / WARP);
        const int box = lane % BOXES;
        const Corner at = bsk_panel_corner(&arguments, batch, head, col + box * BSK_TMA_BOX, k);
        if (lane / BOXES < panels && box < boxes && (box == 0 || !arguments.whole_panels))
          tma_load(ring.stage(warp) + lane * BOX_BYTES, arguments.b, at, ring.full(warp));
#pragma unroll 1
        for (; index < units; index += WARP * cluster) {
          bsk_panel_unit present;
          memcpy(&present, &unit, sizeof present);
          if (MOST_UNITS > WARP) unit = unit_word(step, index + WARP * cluster);
          load_unit(arguments, ring.stage(warp) + panels * PANEL_BYTES + index * UNIT_BYTES,
                    present, batch, head, ring.full(warp));
        }
        __syncwarp();
      }
      turn -= steps.count;
    }
  }

  // Calls multiply(row, panel, unit) for each of the consumer's units in a stage.
  template <class In, class Multiply>
  static BSK_DEVICE void for_each_unit(uint32_t stage, uint32_t front, int consumer,
                                       Multiply multiply) {
    const WgmmaInput<In::B_MAJOR> panels(stage, DEPTH, BSK_TMA_BOX);
    uint32_t words[FRONT_PITCH];
    load_words<FRONT_WORDS>(words, front + 4 * FRONT_PITCH * consumer);
    WgmmaInput<In::A_MAJOR> unit(stage + words[0], DEPTH, BLOCK);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      uint32_t mask =
          words[1 + row * MASK_BITS / 32] >> row * MASK_BITS % 32 & ((1u << MASK_BITS) - 1);
#pragma unroll 1
      while (mask) {
        uint32_t index;
        asm("bfind.u32 %0, %1;" : "=r"(index) : "r"(mask));
        mask ^= 1u << index;
        WgmmaInput<In::B_MAJOR> panel = panels;
        panel.first.low += index * (PANEL_BYTES >> 4);
        multiply(row, panel, unit);
        unit.first = unit.first + UNIT_BYTES;
      }
    }
  }

  // The sums are [box][row][BLOCK / 2].
  template <class In>
  static BSK_DEVICE void multiply_unit(typename In::Acc *acc, int row,
                                       WgmmaInput<In::B_MAJOR> panel,
                                       WgmmaInput<In::A_MAJOR> unit) {
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < DEPTH / 32; slice++)
#pragma unroll
      for (int box = 0; box < BOXES; box++)
        multiply_slice<BLOCK, In, true>(acc + (box * ROWS + row) * BLOCK / 2,
                                        panel.first + (box * BOX_BYTES + slice * panel.slice_bytes),
                                        unit.first + slice * unit.slice_bytes);
    wgmma_commit();
  }

  // The fp8 instruction keeps fewer bits than f32, so each unit's sums are added outside it.
  template <class In>
  static BSK_DEVICE void multiply_and_promote(float *acc, int row, Descriptor panel,
                                              Descriptor unit) {
    static_assert(BOXES == 1, "or there are no registers for a unit's sums");
    float sums[BLOCK / 2];
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < DEPTH / 32; slice++)
      multiply_slice<BLOCK, In, true>(sums, panel + 32 * slice, unit + 32 * slice, slice > 0);
    wgmma_commit();
    wgmma_wait<0>();
    pin(sums);
#pragma unroll
    for (int i = 0; i < BLOCK / 2; i++) acc[row * BLOCK / 2 + i] += sums[i];
  }

  template <class In>
  static BSK_DEVICE void multiply(float (&result)[ACC_REGS], Stages ring, Cursor<STAGES> &cursor,
                                  int warpgroup, int steps, int cluster) {
    typename In::Acc acc[ACC_REGS] = {};
    pin(acc);
#pragma unroll 1
    for (; steps > 0; steps--, cursor.advance()) {
      ring.full(cursor.stage).wait(cursor.parity);
      for_each_unit<In>(ring.stage(cursor.stage), front(ring, cursor.stage), warpgroup,
                        [&](int row, auto panel, auto unit) {
                          if constexpr (In::IS_FP8)
                            multiply_and_promote<In>(acc, row, panel.first, unit.first);
                          else
                            multiply_unit<In>(acc, row, panel, unit);
                        });
      wgmma_wait<0>();
      ring.empty(cursor.stage).arrive(); // by every lane that read the front, as racecheck needs it
      if (lane_index() == 0 && cluster > 1) ring.empty(cursor.stage).arrive_at(~blockIdx.x & 1);
    }
    pin(acc);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) result[i] = as_bits(acc[i]);
  }

  struct Placement {
    static constexpr bool SWAPPED = true, MAY_BE_SPARSE = false;
    static constexpr int CONSUMERS = bsk::CONSUMERS, BUFFERS = SHAPE.out_buffers,
                         SUBTILES = ACC_REGS / SUBTILE_REGS, ACROSS = 2;
    static constexpr int box_y = SUBTILE, box_x = BLOCK;
    const int32_t *first_rows;
    int col;

    BSK_DEVICE Destination at(int subtile, int y, int x) const {
      const uint32_t down = (subtile & 1) * SUBTILE + x;
      const int row = first_rows[down / BLOCK];
      return {row + (x & (BLOCK - 1)), col + (subtile >> 1) * BSK_TMA_BOX + y, row < 0 ? -1 : 0};
    }
  };

  static BSK_DEVICE const int32_t *first_rows(const bsk_sm90_product &arguments,
                                              const TileScheduler &scheduler, int warpgroup) {
    return arguments.panel_groups[scheduler.item().gathered].first_rows + warpgroup * ROWS;
  }

  static BSK_DEVICE void consume(const bsk_sm90_product &arguments, Stages ring, int warpgroup) {
    const bsk_product &product = arguments.product;
    const int cluster = arguments.lists.cluster;
    Cursor<STAGES> cursor;
    for (TileScheduler scheduler(arguments, ring.mailbox()); scheduler.find();
         scheduler.advance()) {
      const int steps =
          bsk_share_of(&product.split, &scheduler.item(), scheduler.item().count).count;
      prefetch(first_rows(arguments, scheduler, warpgroup)); // for the store
      const auto epilogue = [&] {
        return Epilogue<Placement>(
            arguments, scheduler,
            {first_rows(arguments, scheduler, warpgroup), first_col(arguments, scheduler)},
            ring.buffers());
      };
      const auto prepared = epilogue().prepare();
      float acc[ACC_REGS];
      with_inputs<TYPES>(product, [&](auto inputs) {
        using In = decltype(inputs);
        if constexpr (bsk_panels_take(SHAPE, In::A_TYPE))
          multiply<In>(acc, ring, cursor, warpgroup, steps, cluster);
      });
      epilogue().store(acc, prepared);
    }
    tma_store_wait_read<0>();
  }
};

template <class P>
__global__ void __launch_bounds__(THREADS, 1)
    multiply_panels(const __grid_constant__ bsk_sm90_product arguments) {
  prefetch_input_maps(arguments);
  const auto ring = P::Stages::create(4 * CONSUMERS * (WARP + arguments.lists.cluster - 1), WARP);
  Epilogue<typename P::Placement>::create(ring.buffers());
  TileScheduler::create(arguments, ring.mailbox());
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

#define DEFINE_KERNEL(name)                                                                        \
  const bsk_kernel name = BSK_KERNEL(bsk::multiply_panels<bsk::Panels<name##_shape>>,              \
                                     bsk::THREADS, bsk::Panels<name##_shape>::Stages::BYTES)
DEFINE_KERNEL(bsk_matmul_sm90_panel64);
DEFINE_KERNEL(bsk_matmul_sm90_panel32);
DEFINE_KERNEL(bsk_matmul_sm90_panel16);
DEFINE_KERNEL(bsk_matmul_sm90_panel64_narrow);
DEFINE_KERNEL(bsk_matmul_sm90_panel32_narrow);
