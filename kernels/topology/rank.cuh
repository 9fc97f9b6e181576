// Finding the cut among scores: a radix select over their ranks, a byte at a time.
//
// A warp takes a row, or a CTA a pattern. The group adds weights into 256 bins in shared memory,
// finds the bin in which the needed weight is reached, and goes on inside that bin. It stops when a
// whole bin is needed, so only ties ever reach the bytes of the index.
#pragma once

#include "common/elements.cuh"
#include "host_device/topology_build.h"
#include "topology/warp.cuh"

namespace bsk {

constexpr int BINS = 256, LANE_BINS = BINS / WARP;

// A warp goes through the columns of a row from `left` to `end`, and each lane calls
// visit(col, element) for every 32nd. Lanes beyond the end get its last element. Rows are short and
// many, so their time is that of the loads that follow each other.
template <class T, int IN_FLIGHT = 8, class Visit>
BSK_DEVICE void for_each_element(const bsk_topology_call &call, const bsk_source_row &row,
                                 unsigned left, unsigned end, Visit visit) {
  const T *first = static_cast<const T *>(call.in.data) + row.offset;
#pragma unroll 1
  for (; left < end; left += IN_FLIGHT * WARP) {
    T elements[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
      elements[i] = first[min(left + i * WARP + lane_index(), end - 1) * call.in.view.col_stride];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
      if (left + i * WARP < end) visit(left + i * WARP + lane_index(), elements[i]);
  }
}

// The same for scores, which are -infinity beyond the end.
template <class Visit>
BSK_DEVICE void for_each_score(const bsk_topology_call &call, const bsk_source_row &row,
                               unsigned left, unsigned end, Visit visit) {
  const auto clipped = [&](unsigned col, float score) {
    visit(col, col < end ? score : -INFINITY);
  };
  if (call.in.view.type == BSK_F32) return for_each_element<float>(call, row, left, end, clipped);
  for_each_element<uint16_t>(call, row, left, end, [&](unsigned col, uint16_t bits) {
    clipped(col, call.in.view.type == BSK_F16 ? unpack_pair<BSK_F16>(bits).x
                                              : unpack_pair<BSK_BF16>(bits).x);
  });
}

template <int THREADS> BSK_DEVICE void sync_group() {
  if (THREADS == WARP)
    __syncwarp();
  else
    __syncthreads();
}

struct Bin {
  int byte; // -1 if all bins together fall short
  uint32_t weight, weight_above;
};

// The highest bin that, with those above it, holds `needed`. Lane 0 has the highest bins.
BSK_DEVICE Bin find_bin(const uint32_t *bins, uint32_t needed) {
  const int top = BINS - 1 - LANE_BINS * lane_index();
  uint32_t weights[LANE_BINS], total = 0;
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) total += weights[i] = bins[top - i];
  uint32_t above = running_total(total) - total;
  Bin own = {-1, 0, 0};
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) {
    if (above < needed && above + weights[i] >= needed) own = {top - i, weights[i], above};
    above += weights[i];
  }
  const int finder = max(__ffs(__ballot_sync(ALL_LANES, own.byte >= 0)) - 1, 0);
  return {__shfl_sync(ALL_LANES, own.byte, finder), __shfl_sync(ALL_LANES, own.weight, finder),
          __shfl_sync(ALL_LANES, own.weight_above, finder)};
}

// The highest cut that leaves a weight of `needed`, or all there is. `for_each_row` gives each warp
// its rows, and `weigh` gives a score's weight.
template <int THREADS, class ForEachRow, class Weigh>
BSK_DEVICE uint64_t find_cut(const bsk_topology_call &call, uint32_t *bins, uint32_t needed,
                             ForEachRow for_each_row, Weigh weigh) {
  if (needed == 0) return UINT64_MAX;
  uint64_t cut = 0;
  for (int shift = 56; shift >= 0; shift -= 8) {
    sync_group<THREADS>();
    for (int i = threadIdx.x % THREADS; i < BINS; i += THREADS) bins[i] = 0;
    sync_group<THREADS>();
    for_each_row([&](const bsk_source_row &row) {
      for_each_score(call, row, 0, row.end, [&](unsigned col, float score) {
        const uint64_t rank = bsk_rank(score, &row, col);
        if (rank && (rank ^ cut) >> shift < BINS)
          atomicAdd(bins + (rank >> shift) % BINS, weigh(score));
      });
    });
    sync_group<THREADS>();
    const Bin bin = find_bin(bins, needed);
    if (bin.byte < 0) return 1;
    cut |= static_cast<uint64_t>(bin.byte) << shift;
    needed -= bin.weight_above;
    if (bin.weight == needed) break;
  }
  return max(cut, uint64_t{1}); // the lowest scores share their first byte with -infinity
}

BSK_DEVICE uint64_t find_cut_by_share(const bsk_topology_call &call, uint32_t *bins,
                                      const bsk_source_row &row) {
  float top = -INFINITY, total = 0;
  for_each_score(call, row, 0, row.end, [&](unsigned, float score) { top = fmaxf(top, score); });
  for (int bit = 1; bit < WARP; bit *= 2) top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, bit));
  for_each_score(call, row, 0, row.end,
                 [&](unsigned, float score) { total += bsk_softmax_term(score, top); });
  total = warp_total(total);
  return find_cut<WARP>(
      call, bins, bsk_needed_units(&call), [&](auto visit) { visit(row); },
      [&](float score) { return bsk_share_units(bsk_softmax_term(score, top), total); });
}

} // namespace bsk
