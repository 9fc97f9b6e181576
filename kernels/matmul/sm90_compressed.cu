// Hopper's matmul for a compressed A, with or without blocks, on the sparse tensor cores.
//
// A worker goes through a list of tiles. A stage holds 128 bytes of k: boxes of B, and then for
// each 64 rows of A a slot with one brick, or two of an 8-bit type. The producer's four warps take
// the steps in turn, a lane for each slot or box. Each consumer warpgroup multiplies its own rows
// by all columns. The two CTAs of a cluster each load half of the input that they share.
#include "common/sparse_wgmma.cuh"
#include "matmul/sm90_epilogue.cuh"
#include "matmul/sm90_mma.cuh"
#include "matmul/sm90_ring.cuh"

namespace bsk {
namespace {

constexpr int DEPTH = BSK_BRICK_PITCH_BYTES, PRODUCER_WARPS = WARPGROUP / WARP;
constexpr int SLOT_BYTES = 5120; // the most that 64 rows of A take in a stage

enum class Shared { NOTHING, A, B };

template <const bsk_matmul_shape &SHAPE> struct Shape {
  static constexpr int CONSUMERS = SHAPE.warps_down / 4, THREADS = (CONSUMERS + 1) * WARPGROUP;
  static constexpr int ROWS = SHAPE.rows, COLS = SHAPE.cols;
  static constexpr int SLOTS = ROWS / BSK_BRICK_ROWS, OWN_SLOTS = SLOTS / CONSUMERS;
  static constexpr int ACC_REGS = OWN_SLOTS * COLS / 2;
  static constexpr bool CAN_PROMOTE = bsk_can_promote(SHAPE);
  static constexpr int STAGES = SHAPE.stages, BUFFERS = SHAPE.out_buffers;
  static constexpr Shared SHARED = SHAPE.cluster_rows   ? Shared::B
                                   : SHAPE.cluster_cols ? Shared::A
                                                        : Shared::NOTHING;
  static constexpr int CLUSTER = bsk_cluster_rows(SHAPE) * bsk_cluster_cols(SHAPE);
  static_assert(SHAPE.depth_bytes == DEPTH && CLUSTER <= 2);
  static constexpr int REMOTE_ARRIVALS = SHARED == Shared::A ? WARP : CLUSTER - 1; // of a warp
  static constexpr int A_AT = COLS * DEPTH;
  using Stages = Ring<STAGES, A_AT + SLOTS * SLOT_BYTES, epilogue_bytes(CONSUMERS, BUFFERS)>;
  static_assert(STAGES >= PRODUCER_WARPS, "or a warp could wait two phases ahead of a barrier");

  static BSK_DEVICE int rank() { return blockIdx.x % CLUSTER; }
  static BSK_DEVICE int first_row(const TileScheduler &scheduler) {
    return (SHARED == Shared::B ? 2 * scheduler.item().tile_row + rank()
                                : scheduler.item().tile_row) *
           ROWS;
  }
  static BSK_DEVICE int first_col(const TileScheduler &scheduler) {
    return (SHARED == Shared::A ? 2 * scheduler.tile_col() + rank() : scheduler.tile_col()) * COLS;
  }
};

// Boxes beyond B are left out, and bricks beyond A repeat its last row of them, so that all
// metadata is valid. Neither reaches an output.
template <class S>
BSK_DEVICE void produce(const bsk_sm90_product &arguments, typename S::Stages ring, int warp) {
  const bsk_product &product = arguments.product;
  const bsk_view &a = product.a, &b = product.b;
  const bsk_brick brick = bsk_brick_of(a.type);
  const int depth = DEPTH / brick.size, slot_bytes = depth / brick.cols * brick.bytes;
  const int lane = lane_index(), box = lane - S::SLOTS, block_shift = __ffs(a.block_width) - 1;
  const bool loads_a = box < 0, shares = S::SHARED == (loads_a ? Shared::A : Shared::B);
  const uint32_t place = loads_a ? S::A_AT + lane * SLOT_BYTES : box * BSK_TMA_BOX * DEPTH;

  Cursor<S::STAGES> cursor{static_cast<uint32_t>(warp), 1};
  int turn = warp; // the work item's first step that falls to this warp
  for (TileScheduler scheduler(arguments, ring.mailbox(), warp == 0); scheduler.find();
       scheduler.advance()) {
    if (warp == 0)
      scheduler.prefetch_next(
          [&](const bsk_work_node &node) { scheduler.prefetch_entries(node.next_first); });
    const int last_row = (static_cast<int>(a.rows) - 1) & -BSK_BRICK_ROWS;
    const int row = min(S::first_row(scheduler) + lane * BSK_BRICK_ROWS, last_row);
    const int col = S::first_col(scheduler) + box * BSK_TMA_BOX;
    const bool exists = loads_a || (box < S::COLS / BSK_TMA_BOX && col < b.rows);
    const int boxes = __popc(__ballot_sync(ALL_LANES, exists)) - S::SLOTS;
    const uint32_t bytes = S::SLOTS * slot_bytes + boxes * bsk_box_for(b.rows) * DEPTH;
    const bool loads = exists && (!shares || lane % 2 == S::rank());
    const int batch = scheduler.batch(), head = scheduler.head(),
              first_entry = scheduler.item().first;
    const char *row_of_bricks = static_cast<const char *>(product.a_data) +
                                bsk_view_matrix(&a, batch, head) * brick.size +
                                bsk_brick_offset(brick, bsk_row_in_block(&a, row) * a.row_stride);

    const bsk_k_range steps = bsk_steps_of(&product, &scheduler.item(), DEPTH);
#pragma unroll 1
    for (; turn < steps.count; turn += PRODUCER_WARPS) {
      int k = (steps.first + turn) * depth;
      int64_t slot = steps.first + turn;
      if (a.is_sparse) {
        const int entry = first_entry + (k >> block_shift), in_block = bsk_col_in_block(&a, k);
        // The blocks before this one count as so many rows of bricks, each a block long.
        slot =
            (static_cast<int64_t>(entry) << (2 * block_shift - 6) | in_block) >> (__ffs(depth) - 1);
        k = a.columns[entry] << block_shift | in_block;
      }
      const uint32_t target = ring.stage(cursor.stage) + place;
      const Barrier full = ring.full(cursor.stage);
      ring.empty(cursor.stage).wait(cursor.parity);
      if (lane == 0) full.arrive_expecting(bytes);
      if (loads && loads_a) {
        const char *source = row_of_bricks + slot * slot_bytes;
        if constexpr (S::SHARED == Shared::A)
          bulk_multicast(target, source, slot_bytes, full, 0b11);
        else if (product.a_is_read_once)
          bulk_load_once(target, source, slot_bytes, full);
        else
          bulk_load(target, source, slot_bytes, full);
      } else if (loads) {
        const Corner at = bsk_corner_in(&b, product.b_is_k_major, batch, head, 0, col, k);
        if constexpr (S::SHARED == Shared::B)
          tma_multicast(target, arguments.b, at, full, 0b11);
        else
          tma_load(target, arguments.b, at, full);
      }
      __syncwarp();
      for (int i = 0; i < PRODUCER_WARPS; i++) cursor.advance();
    }
    turn -= steps.count;
  }
}

template <class S> struct Consumer {
  typename S::Stages ring;
  int warpgroup;
  Cursor<S::STAGES> cursor;

  struct Metadata {
    uint32_t words[S::OWN_SLOTS][2]; // for each of a stage's two instructions
  };

  BSK_DEVICE uint32_t own_slots() const {
    return ring.stage(cursor.stage) + S::A_AT + warpgroup * S::OWN_SLOTS * SLOT_BYTES;
  }

  // Every lane has read metadata, and racecheck sees that order only if it tells their writer
  // itself.
  BSK_DEVICE void release(int stage) const {
    ring.empty(stage).arrive();
    if (lane_index() < S::REMOTE_ARRIVALS) ring.empty(stage).arrive_at(1 - S::rank());
  }

  template <class In> BSK_DEVICE Metadata await_stage() const {
    const bsk_brick brick = bsk_brick_of(In::A_TYPE);
    const uint32_t own = own_slots() + brick.value_bytes + 4 * (threadIdx.x % WARPGROUP);
    ring.full(cursor.stage).wait(cursor.parity);
    Metadata metadata;
#pragma unroll
    for (int y = 0; y < S::OWN_SLOTS; y++) {
      const uint32_t first = load_shared(own + y * SLOT_BYTES);
      metadata.words[y][0] = first;
      metadata.words[y][1] =
          brick.size == 1 ? load_shared(own + y * SLOT_BYTES + brick.bytes) : first;
    }
    return metadata;
  }

  // One of a stage's two instructions for a slot, over N columns from `col` on.
  template <class In, int N, int HALF>
  BSK_DEVICE void issue(typename In::Acc *acc, const Metadata &metadata, int slot, int col, int box,
                        bool accumulate = true) const {
    constexpr bool TWO_BRICKS = In::IS_FP8 || In::A_TYPE == BSK_I8;
    const bsk_brick brick = bsk_brick_of(In::A_TYPE);
    const int a_at = slot * SLOT_BYTES + HALF * (TWO_BRICKS ? brick.bytes : brick.value_bytes / 2);
    const WgmmaInput<In::B_MAJOR> b(ring.stage(cursor.stage), DEPTH, box);
    SparseWgmma<N>::template multiply<In::A_TYPE, In::B_TYPE, In::B_MAJOR, TWO_BRICKS ? 0 : HALF>(
        acc, describe_chunks(own_slots(), BSK_BRICK_ROWS) + a_at,
        b.first + (col * DEPTH + 2 * HALF * b.slice_bytes), metadata.words[slot][HALF], accumulate);
  }

  // The instructions read their metadata as they run, so a step must end before the next one
  // starts. Nor may the next metadata be fetched meanwhile: ptxas would load them into the
  // same registers.
  template <class In> BSK_DEVICE void multiply(float (&result)[S::ACC_REGS], int steps, int box) {
    typename In::Acc acc[S::ACC_REGS] = {};
    pin(acc);
#pragma unroll 1
    for (; steps > 0; steps--, cursor.advance()) {
      const Metadata metadata = await_stage<In>();
      wgmma_fence();
#pragma unroll
      for (int y = 0; y < S::OWN_SLOTS; y++)
        issue<In, S::COLS, 0>(acc + y * S::COLS / 2, metadata, y, 0, box);
#pragma unroll
      for (int y = 0; y < S::OWN_SLOTS; y++)
        issue<In, S::COLS, 1>(acc + y * S::COLS / 2, metadata, y, 0, box);
      wgmma_commit();
      fence_async_proxy(); // TMA will overwrite the metadata; here the wait hides the fence
      wgmma_wait<0>();
      release(cursor.stage);
    }
    pin(acc);
#pragma unroll
    for (int i = 0; i < S::ACC_REGS; i++) result[i] = as_bits(acc[i]);
  }

  // The fp8 instruction keeps fewer bits than f32, so each step's sums are added outside it, for as
  // many columns at a time as there are registers.
  template <class In>
  BSK_DEVICE void multiply_and_promote(float (&result)[S::ACC_REGS], int steps) {
    constexpr int N = 128;
    for (float &sum : result) sum = 0;
#pragma unroll 1
    for (; steps > 0; steps--, cursor.advance()) {
      const Metadata metadata = await_stage<In>();
#pragma unroll
      for (int first = 0; first < S::ACC_REGS; first += N / 2) {
        const int slot = 2 * first / S::COLS, col = 2 * first % S::COLS;
        float acc[N / 2];
        wgmma_fence();
        issue<In, N, 0>(acc, metadata, slot, col, BSK_TMA_BOX, false);
        issue<In, N, 1>(acc, metadata, slot, col, BSK_TMA_BOX);
        wgmma_commit();
        if (first == 0) fence_async_proxy();
        wgmma_wait<0>();
        pin(acc);
        if (first + N / 2 == S::ACC_REGS) release(cursor.stage);
#pragma unroll
        for (int i = 0; i < N / 2; i++) result[first + i] += acc[i];
      }
    }
  }
};

template <class S> struct Placement {
  static constexpr bool SWAPPED = false, MAY_BE_SPARSE = false;
  static constexpr int CONSUMERS = S::CONSUMERS, BUFFERS = S::BUFFERS,
                       SUBTILES = S::ACC_REGS / SUBTILE_REGS;
  static constexpr int box_y = SUBTILE, box_x = SUBTILE, ACROSS = S::COLS / SUBTILE;
  const bsk_view &out;
  int row, col;

  BSK_DEVICE Destination at(int subtile, int y, int x) const {
    y += row + subtile / ACROSS * SUBTILE, x += col + subtile % ACROSS * SUBTILE;
    return {y, x, y < out.rows && x < out.cols ? 0 : -1};
  }
};

template <class S> BSK_DEVICE int own_row(const TileScheduler &scheduler, int warpgroup) {
  return S::first_row(scheduler) + warpgroup * S::OWN_SLOTS * SUBTILE;
}

template <class S>
BSK_DEVICE Epilogue<Placement<S>> epilogue_of(const bsk_sm90_product &arguments,
                                              const TileScheduler &scheduler, uint32_t memory,
                                              int warpgroup) {
  return {arguments,
          scheduler,
          {arguments.product.out, own_row<S>(scheduler, warpgroup), S::first_col(scheduler)},
          memory};
}

template <class S>
BSK_DEVICE void consume(const bsk_sm90_product &arguments, typename S::Stages ring, int warpgroup) {
  const bsk_product &product = arguments.product;
  Consumer<S> consumer{ring, warpgroup, {}};
  for (TileScheduler scheduler(arguments, ring.mailbox()); scheduler.find(); scheduler.advance()) {
    const int steps = uniform(bsk_steps_of(&product, &scheduler.item(), DEPTH).count);
    float acc[S::ACC_REGS];
    const auto prepared = epilogue_of<S>(arguments, scheduler, ring.buffers(), warpgroup).prepare();
    with_inputs<Types::ALL, true>(product, [&](auto inputs) {
      using In = decltype(inputs);
      if constexpr (In::IS_FP8 && S::CAN_PROMOTE)
        if (product.precision != BSK_PRECISION_FAST_FP8)
          return consumer.template multiply_and_promote<In>(acc, steps);
      consumer.template multiply<In>(acc, steps, bsk_box_for(product.b.rows));
    });
    epilogue_of<S>(arguments, scheduler, ring.buffers(), warpgroup).store(acc, prepared);
  }
  tma_store_wait_read<0>();
}

template <class S> BSK_DEVICE void sync_worker() {
  if constexpr (S::CLUSTER > 1) sync_cluster();
}

template <class S>
__global__ void __launch_bounds__(S::THREADS, 1)
    multiply_compressed(const __grid_constant__ bsk_sm90_product arguments) {
  constexpr bool SHORT_OF_REGISTERS = S::CONSUMERS > 1;
  if (threadIdx.x == 0 && arguments.has_inputs) prefetch_map(arguments.b);
  const auto ring = S::Stages::create(4 * S::CONSUMERS * (WARP + S::REMOTE_ARRIVALS));
  Epilogue<Placement<S>>::create(ring.buffers());
  TileScheduler::create(arguments, ring.mailbox());
  const int warpgroup = uniform(threadIdx.x / WARPGROUP), warp = uniform(threadIdx.x / WARP % 4);
  __syncthreads();
  sync_worker<S>();
  // No CTA may leave while its neighbour can still signal it, hence the last barriers.
  if (warpgroup == S::CONSUMERS) {
    if constexpr (SHORT_OF_REGISTERS) shrink_registers<40>();
    produce<S>(arguments, ring, warp);
    sync_worker<S>();
  } else {
    if constexpr (SHORT_OF_REGISTERS) grow_registers<232>();
    consume<S>(arguments, ring, warpgroup);
    sync_worker<S>();
  }
}

} // namespace
} // namespace bsk

#define DEFINE_KERNEL(name)                                                                        \
  const bsk_kernel name =                                                                          \
      BSK_KERNEL(bsk::multiply_compressed<bsk::Shape<name##_shape>>,                               \
                 bsk::Shape<name##_shape>::THREADS, bsk::Shape<name##_shape>::Stages::BYTES)
DEFINE_KERNEL(bsk_matmul_sm90_s24_512x192);
DEFINE_KERNEL(bsk_matmul_sm90_s24_256x256);
DEFINE_KERNEL(bsk_matmul_sm90_s24_128x256);
DEFINE_KERNEL(bsk_matmul_sm90_s24_64x256);
