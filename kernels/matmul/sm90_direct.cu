// Hopper's matmul in direct form: for a sparse A with blocks of 128 and 256, and for dense inputs.
//
// A CTA works through a list of 128 x 256 tiles. Each of two consumer warpgroups
// multiplies 64 rows with m64n256 instructions, and a producer warpgroup feeds them by TMA through
// four stages of 128 bytes of k. A sparse output's tile is gathered from the rows and columns that
// its table names, and only its stored blocks are written. A tile of 16-bit inputs is narrow if its
// right half is empty, and then takes m64n128 instructions.
#include "matmul/sm90_epilogue.cuh"
#include "matmul/sm90_mma.cuh"
#include "matmul/sm90_ring.cuh"

namespace bsk {
namespace {

constexpr bsk_matmul_shape SHAPE = bsk_matmul_sm90_direct_shape;
constexpr int ROWS = SHAPE.rows, COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes, SLICES = DEPTH / 32;
constexpr int CONSUMERS = SHAPE.warps_down / 4, STAGES = SHAPE.stages, BUFFERS = SHAPE.out_buffers;
constexpr int ACC_REGS = COLS / 2;
static_assert(STAGES == WARPGROUP / WARP, "each producer warp keeps to one stage");
constexpr int TURN_BARRIERS = 1 + CONSUMERS; // after those of Staging
constexpr int LEAD_BARRIER = TURN_BARRIERS + CONSUMERS;
constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP;
using Stages = Ring<STAGES, (ROWS + COLS) * DEPTH, epilogue_bytes(CONSUMERS, BUFFERS)>;

// A tile's units: those of its rows, and then those of its columns.
struct Units {
  const bsk_sddmm_tile *gathered; // NULL for a dense output
  int side, shift, row, col;

  BSK_DEVICE Units(const bsk_sm90_product &arguments, const TileScheduler &scheduler)
      : gathered(arguments.product.out.is_sparse ? arguments.sddmm_tiles + scheduler.item().gathered
                                                 : nullptr),
        side(bsk_sddmm_unit(&arguments.product.out)), shift(4 + side / 32),
        row(scheduler.item().tile_row * ROWS), col(scheduler.tile_col() * COLS) {}

  // Where the unit that starts at row y or column x of the tile lies in the output; or -1.
  BSK_DEVICE int first_row(int y) const { return gathered ? gathered->rows[y >> shift] : row + y; }
  BSK_DEVICE int first_col(int x) const { return gathered ? gathered->cols[x >> shift] : col + x; }
  BSK_DEVICE int block(int y, int x) const {
    return gathered ? gathered->blocks[y >> shift][x >> shift] : 0;
  }
};

// A step of the epilogue's operand has BUFFERS subtiles for each consumer.
constexpr int OPERAND_STEPS = COLS / SUBTILE / BUFFERS;
BSK_DEVICE void load_operand(const bsk_sm90_product &arguments, const TileScheduler &scheduler,
                             int step, uint32_t stage, Barrier full) {
  const bsk_view &out = arguments.product.out;
  const Units units(arguments, scheduler);
  const int lane = lane_index(), y = lane / BUFFERS % CONSUMERS * SUBTILE,
            x = (step * BUFFERS + lane % BUFFERS) * SUBTILE, block = units.block(y, x);
  const bool loads = lane < CONSUMERS * BUFFERS && block >= 0;
  const uint32_t bytes = __popc(__ballot_sync(ALL_LANES, loads)) * BUFFER_BYTES;
  if (lane == 0) full.arrive_expecting(bytes);
  if (loads)
    tma_load_once(stage + lane * BUFFER_BYTES, arguments.operand,
                  bsk_corner_in(&out, arguments.product.out_is_row_major, scheduler.batch(),
                                scheduler.head(), block, bsk_row_in_block(&out, units.first_row(y)),
                                bsk_col_in_block(&out, units.first_col(x))),
                  full);
  __syncwarp();
}

// Each lane loads one unit of each step. Units beyond the matrices are left out, since TMA fills in
// zeros slowly, and what they leave in the stage reaches no output.
BSK_DEVICE void produce(const bsk_sm90_product &arguments, Stages ring, int warp) {
  const bsk_product &product = arguments.product;
  const int depth = DEPTH / bsk_input_bytes(product.a.type);
  const int block_shift = __ffs(product.a.block_width) - 1;
  uint32_t parity = 1;
  int turn = warp; // the work item's first step that falls to this warp
  for (TileScheduler scheduler(arguments, ring.mailbox(), warp == 0); scheduler.find();
       scheduler.advance()) {
    if (warp == 0)
      scheduler.prefetch_next([&](const bsk_work_node &node) {
        if (product.out.is_sparse)
          prefetch_by_warp(arguments.sddmm_tiles + node.next_gathered, sizeof(bsk_sddmm_tile));
        scheduler.prefetch_entries(node.next_first);
      });
    const Units units(arguments, scheduler);
    const int offset = lane_index() * units.side;
    const bool loads_a = offset < ROWS;
    const bsk_view &input = loads_a ? product.a : product.b;
    const bool k_major = loads_a ? product.a_is_k_major : product.b_is_k_major;
    const int start = loads_a                ? units.first_row(offset)
                      : offset < ROWS + COLS ? units.first_col(offset - ROWS)
                                             : -1;
    const bool loads = start >= 0 && start < input.rows;
    const uint32_t bytes = __popc(__ballot_sync(ALL_LANES, loads)) * units.side * DEPTH;
    const int batch = scheduler.batch(), head = scheduler.head(),
              first_entry = scheduler.item().first;

    const bsk_k_range steps = bsk_steps_of(&product, &scheduler.item(), DEPTH);
#pragma unroll 1
    for (; turn < steps.count; turn += STAGES, parity ^= 1) {
      int k = (steps.first + turn) * depth, block = 0;
      if (product.a.is_sparse) {
        const int entry = first_entry + (k >> block_shift);
        k = bsk_col_in_block(&product.a, k);
        if (loads_a)
          block = bsk_block_of_entry(&product.a, entry);
        else
          k += product.a.columns[entry] << block_shift;
      }
      const Corner at =
          bsk_corner_in(&input, k_major, batch, head, block, bsk_row_in_block(&input, start), k);
      ring.empty(warp).wait(parity);
      if (lane_index() == 0) ring.full(warp).arrive_expecting(bytes);
      if (loads)
        tma_load(ring.stage(warp) + offset * DEPTH, loads_a ? arguments.a : arguments.b, at,
                 ring.full(warp));
      __syncwarp();
    }
    turn -= steps.count;
    if (!arguments.operand_in_ring) continue;
    if (turn < OPERAND_STEPS) {
      ring.empty(warp).wait(parity);
      load_operand(arguments, scheduler, turn, ring.stage(warp), ring.full(warp));
      turn += STAGES, parity ^= 1;
    }
    turn -= OPERAND_STEPS;
  }
}

struct Consumer {
  Stages ring;
  int warpgroup;
  Cursor<STAGES> cursor;

  BSK_DEVICE void release(int stage) const {
    if (lane_index() == 0) ring.empty(stage).arrive();
  }

  // A step's instructions run on while the next step's are issued. There must be a step.
  //
  // Consumer 1 lets consumer 0 take the last steps first, as many as the ring allows. Each then has
  // the tensor cores during a part of the other's epilogue.
  template <class In, int N>
  BSK_DEVICE void multiply(float (&result)[ACC_REGS], int steps, int box) {
    const WgmmaInput<In::A_MAJOR> a(ring.stage(0) + warpgroup * 64 * DEPTH, DEPTH, box);
    const WgmmaInput<In::B_MAJOR> b(ring.stage(0) + ROWS * DEPTH, DEPTH, box);
    typename In::Acc acc[N / 2];
    const auto issue_step = [&](bool accumulate) {
      const uint32_t stage = ring.stage(cursor.stage) - ring.stage(0);
      ring.full(cursor.stage).wait(cursor.parity);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < SLICES; i++)
        multiply_slice<N, In>(acc, a.first + stage + i * a.slice_bytes,
                              b.first + stage + i * b.slice_bytes, accumulate || i > 0);
      wgmma_commit();
    };
    const bool staggers = steps >= STAGES;
    const int yields_at = staggers && warpgroup == 1 ? STAGES - 1 : 0;
    issue_step(false);
    int previous = cursor.stage;
#pragma unroll 1
    for (cursor.advance(); --steps > 0; cursor.advance()) {
      if (steps == yields_at) sync_threads(LEAD_BARRIER, CONSUMERS * WARPGROUP);
      issue_step(true);
      wgmma_wait<1>();
      release(previous);
      previous = cursor.stage;
    }
    if (staggers && warpgroup == 0) arrive_threads(LEAD_BARRIER, CONSUMERS * WARPGROUP);
    wgmma_wait<0>();
    pin(acc);
    release(previous);
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) result[i] = i < N / 2 ? as_bits(acc[i]) : 0;
  }

  // The fp8 instruction keeps fewer bits than f32, so each step's sums are added outside it. There
  // are registers for half of the columns at a time.
  template <class In> BSK_DEVICE void multiply_and_promote(float (&result)[ACC_REGS], int steps) {
    float sums[ACC_REGS] = {};
#pragma unroll 1
    for (; steps > 0; steps--, cursor.advance()) {
      const Descriptor a = describe_tile(ring.stage(cursor.stage) + warpgroup * 64 * DEPTH, DEPTH);
      const Descriptor b = describe_tile(ring.stage(cursor.stage) + ROWS * DEPTH, DEPTH);
      ring.full(cursor.stage).wait(cursor.parity);
#pragma unroll
      for (int half = 0; half < 2; half++) {
        float acc[ACC_REGS / 2];
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < SLICES; i++)
          multiply_slice<COLS / 2, In>(acc, a + 32 * i, b + (half * COLS / 2 * DEPTH + 32 * i),
                                       i > 0);
        wgmma_commit();
        wgmma_wait<0>();
        pin(acc);
        if (half == 1) release(cursor.stage);
#pragma unroll
        for (int i = 0; i < ACC_REGS / 2; i++) sums[half * ACC_REGS / 2 + i] += acc[i];
      }
    }
    // After a plain copy, ptxas would move every other loop's sums to this one's registers.
#pragma unroll
    for (int i = 0; i < ACC_REGS; i++) result[i] = __fadd_rn(sums[i], 0);
  }
};

struct OperandInRing {
  Consumer &consumer;
  bool exists;

  BSK_DEVICE uint32_t await(int portion) const {
    const auto [stage, parity] = consumer.cursor;
    consumer.ring.full(stage).wait(parity);
    return consumer.ring.stage(stage) +
           (consumer.warpgroup * BUFFERS + portion % BUFFERS) * BUFFER_BYTES;
  }
  BSK_DEVICE void release() const {
    consumer.release(consumer.cursor.stage);
    consumer.cursor.advance();
  }
};

struct Placement {
  static constexpr bool SWAPPED = false, MAY_BE_SPARSE = true;
  static constexpr int CONSUMERS = bsk::CONSUMERS, BUFFERS = bsk::BUFFERS,
                       SUBTILES = COLS / SUBTILE, ACROSS = SUBTILES;
  Units units;
  int first_y, box_y, box_x;

  BSK_DEVICE Destination at(int subtile, int y, int x) const {
    const int down = first_y + y, across = subtile * SUBTILE + x, inside = units.side - 1;
    return {units.first_row(down & ~inside) + (down & inside),
            units.first_col(across & ~inside) + (across & inside), units.block(down, across)};
  }
};

BSK_DEVICE void consume(const bsk_sm90_product &arguments, Stages ring, int warpgroup) {
  const bsk_product &product = arguments.product;
  Consumer consumer{ring, warpgroup, {}};
  // With a short k, storing takes longer than multiplying. The consumers then take turns at the
  // tensor cores, so that one stores while the other multiplies. All of a tile's steps must fit the
  // ring for that, and a sparse A has those of whole blocks.
  const bool take_turns =
      !product.a.is_sparse && product.a.cols * bsk_input_bytes(product.a.type) <= 2 * DEPTH;
  if (take_turns && warpgroup == 1) arrive_threads(TURN_BARRIERS, CONSUMERS * WARPGROUP);
  for (TileScheduler scheduler(arguments, ring.mailbox()); scheduler.find(); scheduler.advance()) {
    const Units units(arguments, scheduler);
    const int steps = bsk_steps_of(&product, &scheduler.item(), DEPTH).count;
    const bool narrow = // -1 counts as beyond B too
        uniform(units.first_col(COLS / 2)) >= static_cast<uint32_t>(product.b.rows);
    const auto epilogue = [&] {
      return Epilogue<Placement>(
          arguments, scheduler,
          {Units(arguments, scheduler), 64 * warpgroup, units.side, units.side}, ring.buffers());
    };
    const auto prepared = epilogue().prepare();
    float acc[ACC_REGS];
    __syncwarp(); // with these two lines ptxas keeps the descriptors in uniform registers
    consumer.cursor = {uniform(consumer.cursor.stage), uniform(consumer.cursor.parity)};
    if (take_turns) sync_threads(TURN_BARRIERS + warpgroup, CONSUMERS * WARPGROUP);
    if (steps == 0) // volatile, or every tile would pay for the zeros
      for (float &sum : acc) asm volatile("mov.f32 %0, 0f00000000;" : "=f"(sum));
    else
      with_inputs<Types::ALL>(product, [&](auto inputs) {
        using In = decltype(inputs);
        if constexpr (In::IS_FP8)
          if (product.precision != BSK_PRECISION_FAST_FP8)
            return consumer.multiply_and_promote<In>(acc, steps);
        if constexpr (In::IS_16_BIT)
          if (narrow) return consumer.multiply<In, COLS / 2>(acc, steps, units.side);
        consumer.multiply<In, COLS>(acc, steps, units.side);
      });
    if (take_turns) arrive_threads(TURN_BARRIERS + 1 - warpgroup, CONSUMERS * WARPGROUP);
    epilogue().store(acc, prepared, OperandInRing{consumer, arguments.operand_in_ring});
  }
  tma_store_wait_read<0>();
}

__global__ void __launch_bounds__(THREADS, 1)
    multiply_direct(const __grid_constant__ bsk_sm90_product arguments) {
  prefetch_input_maps(arguments);
  const Stages ring = Stages::create(4 * CONSUMERS);
  Epilogue<Placement>::create(ring.buffers());
  TileScheduler::create(arguments, ring.mailbox());
  const int warpgroup = uniform(threadIdx.x / WARPGROUP), warp = uniform(threadIdx.x / WARP % 4);
  __syncthreads();
  if (warpgroup == CONSUMERS) {
    shrink_registers<40>();
    produce(arguments, ring, warp);
  } else {
    grow_registers<232>();
    consume(arguments, ring, warpgroup);
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_matmul_sm90_direct =
    BSK_KERNEL(bsk::multiply_direct, bsk::THREADS, bsk::Stages::BYTES);
