// What Hopper's kernels on plain CSR share: a ring whose length a run chooses, reading a row's
// entries ahead, and adding the parts of k within a cluster.
#pragma once

#include "common/hopper.cuh"
#include "matmul/shared_tile.cuh"

namespace bsk {

BSK_DEVICE char *dynamic_shared() {
  extern __shared__ __align__(1024) char shared[];
  return shared;
}

// One warp's place in the ring.
class CsrRing {
public:
  uint32_t stage = 0;

  // A kernel starts with this, and has a barrier before it uses the ring. Warp 0 sets up the
  // ring's barriers, and warp 1 starts the prefetches.
  static BSK_DEVICE void prepare(const bsk_mapped_csr_product &arguments, int producers,
                                 int consumers) {
    const int thread = threadIdx.x;
    if (thread < 2 * BSK_MOST_CSR_STAGES) {
      if (thread < 2) prefetch_map(thread ? arguments.b : arguments.a);
      Barrier{shared_address(dynamic_shared()) + arguments.barriers_at + 8 * thread}.init(
          thread < BSK_MOST_CSR_STAGES ? producers : consumers);
      publish_barriers();
    } else if (thread == WARP) {
#pragma unroll
      for (const bsk_l2_prefetch &range : arguments.prefetches) send_to_l2(range);
    }
  }

  BSK_DEVICE explicit CsrRing(const bsk_mapped_csr_product &arguments)
      : barriers(shared_address(dynamic_shared()) + arguments.barriers_at),
        stages(arguments.stages) {}

  BSK_DEVICE Barrier full() const { return {barriers + 8 * stage}; }
  BSK_DEVICE Barrier empty() const { return {barriers + 8 * (BSK_MOST_CSR_STAGES + stage)}; }
  BSK_DEVICE void await_full() const { full().wait(parity); }
  BSK_DEVICE void await_empty() const { empty().wait(parity ^ 1); }
  BSK_DEVICE void advance() {
    if (++stage == stages) stage = 0, parity ^= 1;
  }

private:
  const uint32_t barriers, stages;
  uint32_t parity = 0;

  static BSK_DEVICE void send_to_l2(const bsk_l2_prefetch &range) {
    const uint64_t first = static_cast<uint64_t>(blockIdx.x) * range.share;
    if (first < range.bytes)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                       static_cast<const char *>(range.start) + first),
                   "r"(min(range.share, range.bytes - static_cast<uint32_t>(first))));
  }
};

// A warp reads array[i >> shift] for each i of a range in turn, up to 64 ahead.
class ReadAhead {
public:
  static constexpr int PAST_THE_END = 1 << 30;

  BSK_DEVICE ReadAhead(const int32_t *array, bsk_k_range range, int shift = 0)
      : array(array), end(array ? range.first + range.count : 0), shift(shift),
        present(fetch(range.first & -WARP)), next(fetch((range.first & -WARP) + WARP)) {}

  BSK_DEVICE int at(int i) {
    const int value = __shfl_sync(ALL_LANES, present, i);
    if ((i + 1) % WARP == 0) present = next, next = fetch(i + 1 + WARP);
    return value;
  }

private:
  const int32_t *const array;
  const int end, shift;
  int present, next;

  BSK_DEVICE int fetch(int i) const {
    return i + lane_index() < end ? __ldg(array + ((i + lane_index()) >> shift)) : PAST_THE_END;
  }
};

// A warp's 16 rows from `y` on, for a rounded tile.
template <int COLS, bsk_type TYPE, bool ROW_MAJOR>
BSK_DEVICE void put_rounded(const bsk_csr_product &csr, const SharedTile &sums, const float *acc,
                            int y) {
  const int lane = lane_index(), pitch = csr.sums.pitch;
  const float2 terms[] = {sums.row_terms(y + lane / 4), sums.row_terms(y + lane / 4 + 8)};
  const uint32_t own = shared_address(dynamic_shared()) +
                       (ROW_MAJOR ? (y + lane % 16) * pitch + (lane & 16)
                                  : (lane / 16 * 8 + lane % 8) * pitch + 2 * (y + (lane & 8)));
#pragma unroll
  for (int x = 0; x < COLS && x < csr.grid.tile_cols; x += 16) {
    uint32_t pairs[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const auto [factor, bias] = terms[i % 2];
      pairs[i] = pack_pair<TYPE>(fmaf(acc[x / 2 + 2 * i], factor, bias),
                                 fmaf(acc[x / 2 + 2 * i + 1], factor, bias));
    }
    store_matrices<!ROW_MAJOR>(own + x * (ROW_MAJOR ? 2 : pitch), pairs);
  }
}

// A warp's accumulators for TALL patches of rows from `y` on.
template <int TALL, int ACC_REGS>
BSK_DEVICE void put_sums(const bsk_csr_product &csr, const SharedTile &sums,
                         const float (&acc)[TALL][ACC_REGS], int y) {
  constexpr int COLS = 2 * ACC_REGS;
  const bool row_major = csr.product.out_is_row_major;
#pragma unroll
  for (int i = 0; i < TALL; i++, y += BSK_PATCH) {
    if (!sums.is_rounded())
      sums.put<COLS>(acc[i], y);
    else if (csr.product.out.type == BSK_BF16)
      row_major ? put_rounded<COLS, BSK_BF16, true>(csr, sums, acc[i], y)
                : put_rounded<COLS, BSK_BF16, false>(csr, sums, acc[i], y);
    else
      row_major ? put_rounded<COLS, BSK_F16, true>(csr, sums, acc[i], y)
                : put_rounded<COLS, BSK_F16, false>(csr, sums, acc[i], y);
  }
}

// The end of a kernel, for all its threads, once the warps have put their sums.
BSK_DEVICE void store_sums(const bsk_csr_product &csr, const SharedTile &sums,
                           SharedTile::Share own) {
  const int parts = csr.grid.parts.value;
  if (parts == 1) {
    __syncthreads();
    if (sums.is_rounded()) return sums.store_rounded(own);
  } else {
    sync_cluster();
  }
  sums.store(own, [&](Quad &values, const float *address) {
    if (parts == 1) return load_quad(values, address);
    Quad terms[BSK_MOST_CSR_PARTS]; // all loads go out before the first is awaited
#pragma unroll
    for (int part = 0; part < BSK_MOST_CSR_PARTS; part++)
      if (part < parts)
        load_quad(terms[part],
                  static_cast<const float *>(__cluster_map_shared_rank(address, part)));
    for (int i = 0; i < 4; i++) values[i] = terms[0][i];
#pragma unroll
    for (int part = 1; part < BSK_MOST_CSR_PARTS; part++)
      if (part < parts) sums.add(values, terms[part]);
  });
  if (parts > 1) sync_cluster(); // the others may still be reading this CTA's sums
}

} // namespace bsk
