// The epilogue of the persistent kernels: from a consumer warpgroup's accumulators to the output.
//
// Before the main loop a tile asks for what its epilogue will read. Afterwards each stage that the
// run has passes over all accumulators, and the staging sends them. An activation is applied on the
// way, a subtile at a time, so that one warpgroup computes while another stores. What TMA cannot
// store, and split tiles, go from the registers a patch at a time.
//
//     shared memory:  [each consumer's buffers][a barrier for each, at which an operand lands]
#pragma once

#include "common/wgmma.cuh"
#include "matmul/sm90_vectors.cuh"
#include "matmul/split_k.cuh"

namespace bsk {

constexpr int epilogue_bytes(int consumers, int buffers) {
  return (consumers * buffers * (BUFFER_BYTES + 8) + 15) / 16 * 16;
}

// Calls use(share) with the `index`-th COUNT accumulators, which it finds by halves.
template <int COUNT, int FIRST, int END, class Use>
BSK_DEVICE void with_share(float *acc, int index, Use use) {
  if constexpr (FIRST + 1 == END)
    use(acc + FIRST * COUNT);
  else if (index < (FIRST + END) / 2)
    with_share<COUNT, FIRST, (FIRST + END) / 2>(acc, index, use);
  else
    with_share<COUNT, (FIRST + END) / 2, END>(acc, index, use);
}

// From the bits of an integer to a float.
BSK_DEVICE void convert_in_place(float &sum) {
  asm volatile("{ .reg .s32 bits; mov.b32 bits, %0; cvt.rn.f32.s32 %0, bits; }" : "+f"(sum));
}

// An operand comes through the buffers, where its later portions have to wait for the first to be
// read. A kernel that can bring it through its ring instead has a type like this one.
struct NoOperandInRing {
  static constexpr bool exists = false;
  BSK_DEVICE uint32_t await(int) const { return 0; } // gives a portion's address
  BSK_DEVICE void release() const {}                 // after each BUFFERS portions
};

// Serves one tile. Make one for `prepare` and another for `store`: there are no registers to keep
// it in across the main loop.
template <class Placement> class Epilogue {
public:
  static constexpr int SUBTILES = Placement::SUBTILES, ACC_REGS = SUBTILES * SUBTILE_REGS;

  struct Prepared {
    Vectors<Placement> vectors;
    bool padded; // the tile reaches into a sparse output's padding
  };

  BSK_DEVICE Epilogue(const bsk_sm90_product &arguments, const TileScheduler &scheduler,
                      Placement placement, uint32_t memory)
      : arguments(arguments), product(arguments.product),
        staging{arguments, scheduler, placement, memory} {}

  // For all threads at the kernel's start. Follow with a barrier.
  static BSK_DEVICE void create(uint32_t memory) {
    if (threadIdx.x >= ALL_BUFFERS) return;
    barrier_of(memory, threadIdx.x).init(1);
    publish_barriers();
  }

  BSK_DEVICE Prepared prepare() const {
    Prepared prepared{};
    if (product.epilogue.plain || !is_staged()) return prepared;
    if (arguments.has_vectors) prepared.vectors.load(product, staging.placement);
    if constexpr (Placement::MAY_BE_SPARSE)
      prepared.padded = product.out.is_sparse && reaches_padding();
    if (arguments.has_operand && !arguments.operand_in_ring) {
      const Box box = staging.own_box();
      if (!arguments.has_vectors) fetch_first_portions(box); // else they need the buffer first
      if (box.portion >= 0) tma_prefetch(arguments.operand, box.corner);
      __syncwarp();
    }
    return prepared;
  }

  // Every stage can be skipped, which makes ptxas keep each sum in one register; else it spills.
  template <class InRing = NoOperandInRing>
  BSK_DEVICE void store(float (&acc)[ACC_REGS], const Prepared &prepared,
                        InRing in_ring = {}) const {
    const bsk_epilogue &epilogue = product.epilogue;
    if (!parts().contribute(acc)) return;
    if (!is_staged()) return store_patches(acc);
    if (product.a.type == BSK_I8 && product.out.type != BSK_I32)
      for (float &value : acc) convert_in_place(value);
    if (arguments.has_vectors) apply_vectors(acc, prepared.vectors);
    if (epilogue.alpha != 1 && !arguments.has_vectors)
      for (float &value : acc) value *= epilogue.alpha;
    if (arguments.has_operand) apply_operand(acc, in_ring);
    if constexpr (Placement::MAY_BE_SPARSE)
      if (prepared.padded) clear_padding(acc); // every activation keeps a zero
    if (!arguments.sends_subtiles) return staging.put_all(acc);
    send_subtiles(acc);
  }

private:
  using Box = typename Staging<Placement>::Box;
  using Places = typename Staging<Placement>::Places;
  static constexpr int BUFFERS = Placement::BUFFERS, ALL_BUFFERS = Placement::CONSUMERS * BUFFERS;

  const bsk_sm90_product &arguments;
  const bsk_product &product;
  const Staging<Placement> staging;

  static BSK_DEVICE Barrier barrier_of(uint32_t memory, int buffer) {
    return {memory + ALL_BUFFERS * BUFFER_BYTES + 8 * buffer};
  }
  BSK_DEVICE Barrier landed(int portion) const {
    return barrier_of(staging.all_buffers,
                      staging.warpgroup() * BUFFERS + (portion & (BUFFERS - 1)));
  }

  // The warps of a split tile finish in different CTAs, and a launch that adds parts has no others.
  BSK_DEVICE bool is_staged() const {
    return arguments.store_path != BSK_STORE_FROM_REGISTERS &&
           product.split.phase != BSK_SPLIT_ADD &&
           !bsk_is_split(&product.split, &staging.scheduler.item());
  }

  BSK_DEVICE Parts<ACC_REGS> parts() const {
    constexpr int WARPS = 4 * Placement::CONSUMERS;
    const int cluster = arguments.lists.cluster, rank = blockIdx.x & (cluster - 1);
    return {product, staging.scheduler.item(), staging.scheduler.slab(),
            rank * WARPS + staging.consumer_warp, cluster * WARPS};
  }

  // Between them, the lanes look at every row and every column of patches.
  BSK_DEVICE bool reaches_padding() const {
    const int lane = fresh_lane(), corner = lane % SUBTILE_PATCHES * BSK_PATCH;
    const Destination to = staging.placement.at(lane / SUBTILE_PATCHES % SUBTILES, corner, corner);
    return __any_sync(ALL_LANES, to.row + BSK_PATCH > static_cast<int>(product.out.rows) ||
                                     to.col + BSK_PATCH > static_cast<int>(product.out.cols));
  }

  BSK_DEVICE void clear_padding(float (&acc)[ACC_REGS]) const {
    static_assert(!Placement::SWAPPED, "y counts rows");
    const int lane = fresh_lane(), y = 16 * staging.warp() + lane / 4;
#pragma unroll
    for (int patch = 0; patch < ACC_REGS / PATCH_VALUES; patch++) {
      const Destination to = staging.placement.at(
          patch / SUBTILE_PATCHES, y, patch % SUBTILE_PATCHES * BSK_PATCH + lane % 4 * 2);
      const int rows = static_cast<int>(product.out.rows) - to.row;
      const int cols = static_cast<int>(product.out.cols) - to.col;
#pragma unroll
      for (int i = 0; i < PATCH_VALUES; i++)
        if (i / 2 % 2 * 8 >= rows || i / 4 * 8 + i % 2 >= cols) acc[patch * PATCH_VALUES + i] = 0;
    }
  }

  BSK_DEVICE void apply_vectors(float (&acc)[ACC_REGS], const Vectors<Placement> &vectors) const {
    staging.await_buffers();
    vectors.share(product.epilogue, staging.buffer(0));
    staging.sync_warpgroup();
    vectors.apply(product.epilogue, staging.buffer(0), acc);
  }

  BSK_DEVICE void fetch_first_portions(Box box) const {
    tma_store_wait_read<0>();
    staging.hand_over();
    for (int portion = 0; portion < BUFFERS; portion++)
      staging.fetch(box, portion, landed(portion));
  }

  // Adds beta times the old output, or multiplies by the slopes at the saved input. The loop is not
  // unrolled, because the slopes take many instructions.
  template <class InRing>
  BSK_DEVICE void apply_operand(float (&acc)[ACC_REGS], InRing in_ring) const {
    constexpr int PATCHES = Staging<Placement>::SHORT_OF_REGISTERS ? 1 : 2; // at a time
    constexpr int COUNT = PATCHES * PATCH_VALUES;
    const bsk_epilogue &epilogue = product.epilogue;
    const Box box = staging.own_box();
    const Places places = staging.own_places();
    const int read_at_once =
        in_ring.exists ? BUFFERS * SUBTILE_PATCHES : SUBTILE_PATCHES >> staging.has_words();
    if (arguments.has_vectors && !in_ring.exists) fetch_first_portions(box);
#pragma unroll 1
    for (int patch = 0; patch < ACC_REGS / PATCH_VALUES; patch += PATCHES) {
      const int portion = patch << staging.has_words() >> 2;
      if (!in_ring.exists) landed(portion).wait(portion / BUFFERS & 1);
      const uint32_t from = in_ring.exists ? in_ring.await(portion) : staging.buffer(portion);
      float operand[COUNT];
#pragma unroll
      for (int i = 0; i < PATCHES; i++)
        staging.get(from, places, patch + i, operand + i * PATCH_VALUES);
      if (((patch + PATCHES) & (read_at_once - 1)) == 0) {
        staging.hand_over();
        if (in_ring.exists)
          in_ring.release();
        else if (portion + BUFFERS < staging.portions())
          staging.fetch(box, portion + BUFFERS, landed(portion));
      }
      const auto combine = [&](auto each) {
        with_share<COUNT, 0, ACC_REGS / COUNT>(acc, patch / PATCHES, [&](float *share) {
#pragma unroll
          for (int i = 0; i < COUNT; i++) each(share[i], operand[i]);
        });
      };
      if (epilogue.saved_input) {
        to_slopes(operand);
        combine([](float &sum, float slope) {
          asm volatile("mul.f32 %0, %0, %1;" : "+f"(sum) : "f"(slope));
        });
      } else {
        combine([&](float &sum, float old) {
          asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "f"(old), "f"(epilogue.beta));
        });
      }
    }
    // Every tile finds the barriers in a phase of the same parity.
    if (!in_ring.exists && staging.portions() / BUFFERS % 2 && fresh_thread() % WARPGROUP < BUFFERS)
      landed(fresh_lane()).arrive();
  }

  template <int COUNT> BSK_DEVICE void to_slopes(float (&saved)[COUNT]) const {
    float slopes[COUNT];
    for (float &slope : slopes) slope = 1;
    apply_gradient(product.epilogue, slopes, saved);
    for (int i = 0; i < COUNT; i++) saved[i] = slopes[i];
  }

  BSK_DEVICE void send_subtiles(float (&acc)[ACC_REGS]) const {
    const Box box = staging.own_box();
    const Places places = staging.own_places();
    SubtileValues values; // takes over the first subtile's registers
    for (int i = 0; i < SUBTILE_REGS; i++) values[i] = acc[i];
#pragma unroll 1
    for (int subtile = 0, sent = 0;;) {
      if (product.epilogue.pre_activation)
        staging.put(arguments.pre_activation, box, places, subtile, values, sent);
      pin(values); // or ptxas keeps them twice across the activations
      activate(product.epilogue, values);
      pin(values);
      staging.put(arguments.out, box, places, subtile, values, sent);
      if (++subtile == SUBTILES) return;
      with_share<SUBTILE_REGS, 1, SUBTILES>(acc, subtile, [&](const float *share) {
#pragma unroll
        for (int i = 0; i < SUBTILE_REGS; i++) // volatile, or the branches become chains of selects
          asm volatile("mov.f32 %0, %1;" : "=f"(values[i]) : "f"(share[i]));
      });
    }
  }

  BSK_DEVICE void store_patches(const float (&acc)[ACC_REGS]) const {
    const TileScheduler &scheduler = staging.scheduler;
    for_each_patch(acc, [&](int i, PatchValues &values) {
      parts().total(i, values);
      const Destination to = staging.placement.at(i / SUBTILE_PATCHES, 16 * staging.warp(),
                                                  i % SUBTILE_PATCHES * BSK_PATCH);
      if (to.block >= 0) {
        const int64_t offset = bsk_view_matrix(&product.out, scheduler.batch(), scheduler.head()) +
                               bsk_view_offset(&product.out, to.block, to.row, to.col);
        const Patch<Placement::SWAPPED> patch(product, to.row, to.col, offset);
        patch.finish(values);
        patch.store(product.epilogue.out, values);
      }
      __syncwarp();
    });
  }
};

} // namespace bsk
