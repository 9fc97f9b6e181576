// Routing; host_device/experts.h has the plan. A choice's row is the sum of what comes before it:
// all rows of lower experts, and its own expert's in earlier CTAs, earlier warps and lower lanes.
#include "common/overlap.cuh"
#include "host_device/experts.h"
#include "topology/warp.cuh"

namespace bsk {
namespace {

constexpr int WARPS = BSK_ROUTE_WARPS, THREADS = WARPS * WARP, BINS = BSK_MOST_EXPERTS + 1;
constexpr int IN_FLIGHT = 4;

// Calls visit(choice, bin, peers) for 32 of the warp's choices at a time. `peers` are the lanes
// with that bin. Past the end a lane's choice is -1.
template <class Visit> BSK_DEVICE void for_each_choice(const bsk_route_call &call, Visit visit) {
  const int64_t start = int64_t{blockIdx.x * WARPS + warp_index()} * call.per_warp;
  const uint32_t end = min(start + call.per_warp, int64_t{call.count});
  for (int64_t first = start; first < end; first += IN_FLIGHT * WARP) {
    int choices[IN_FLIGHT], bins[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
      const uint32_t choice = first + i * WARP + lane_index();
      choices[i] = choice < end ? static_cast<int>(choice) : -1;
      bins[i] = choice < end ? bsk_bin_of(&call, choice) : BSK_NO_BIN;
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
      visit(choices[i], bins[i], __match_any_sync(ALL_LANES, bins[i]));
      __syncwarp();
    }
  }
}

// Follow with a barrier.
BSK_DEVICE void count_by_warp(const bsk_route_call &call, int (&counts)[WARPS][BINS]) {
  int *own = counts[warp_index()];
  for (int bin = lane_index(); bin <= call.experts; bin += WARP) own[bin] = 0;
  __syncwarp();
  for_each_choice(call, [&](int, int bin, uint32_t peers) {
    if (bin != BSK_NO_BIN && bits_before_lane(peers) == 0) own[bin] += __popc(peers);
  });
}

BSK_DEVICE int count_of_cta(const int (&counts)[WARPS][BINS], int bin) {
  int count = 0;
  for (const auto &of_warp : counts) count += of_warp[bin];
  return count;
}

__global__ void __launch_bounds__(THREADS)
    count_choices(const __grid_constant__ bsk_route_call call) {
  __shared__ int counts[WARPS][BINS];
  join_chain();
  count_by_warp(call, counts);
  __syncthreads();
  for (int bin = threadIdx.x; bin <= call.experts; bin += THREADS)
    call.counts[blockIdx.x * (call.experts + 1) + bin] = count_of_cta(counts, bin);
}

// Adds up what the first launch counted: in all CTAs, and in those before this one.
BSK_DEVICE void add_other_ctas(const bsk_route_call &call, int *totals, int *earlier) {
  for (int bin = lane_index(); bin <= call.experts; bin += WARP) {
    int total = 0, before = 0;
#pragma unroll 16
    for (unsigned cta = warp_index(); cta < gridDim.x; cta += WARPS) {
      const int count = call.counts[cta * (call.experts + 1) + bin];
      total += count, before += cta < blockIdx.x ? count : 0;
    }
    atomicAdd(totals + bin, total), atomicAdd(earlier + bin, before);
  }
}

// For one warp: turns each bin's count into its first row.
BSK_DEVICE void scan(const bsk_route_call &call, int *totals) {
  for (int first = 0, rows = 0; first <= call.experts; first += WARP) {
    const int bin = first + lane_index(), count = bin < call.experts ? totals[bin] : 0;
    if (bin == call.experts && blockIdx.x == 0 && call.bad_ids) *call.bad_ids = totals[bin];
    const int start = rows + running_total(count) - count;
    if (bin <= call.experts) totals[bin] = start;
    if (bin <= call.experts && blockIdx.x == 0) call.offsets[bin] = start;
    rows += warp_total(count);
  }
}

__global__ void __launch_bounds__(THREADS)
    place_choices(const __grid_constant__ bsk_route_call call) {
  __shared__ int counts[WARPS][BINS], starts[BINS], earlier[BINS];
  join_chain();
  count_by_warp(call, counts);
  __syncthreads();
  for (int bin = threadIdx.x; bin <= call.experts; bin += THREADS)
    starts[bin] = gridDim.x == 1 ? count_of_cta(counts, bin) : 0, earlier[bin] = 0;
  __syncthreads();
  if (gridDim.x > 1) add_other_ctas(call, starts, earlier);
  __syncthreads();
  if (warp_index() == 0) scan(call, starts);
  __syncthreads();
  for (int bin = threadIdx.x; bin < call.experts; bin += THREADS)
    for (int warp = 0, row = starts[bin] + earlier[bin]; warp < WARPS; warp++) {
      const int count = counts[warp][bin];
      counts[warp][bin] = row, row += count;
    }
  __syncthreads();

  int *next_rows = counts[warp_index()];
  for_each_choice(call, [&](int choice, int bin, uint32_t peers) {
    const bool has_row = bin != BSK_NO_BIN && bin < call.experts;
    const int first_row = has_row ? next_rows[bin] : 0;
    bsk_record_route(&call, choice, has_row ? first_row + bits_before_lane(peers) : -1);
    if (choice >= starts[call.experts]) bsk_record_route(&call, -1, choice); // a row left over
    __syncwarp();
    if (has_row && bits_before_lane(peers) == 0) next_rows[bin] = first_row + __popc(peers);
  });
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_route_count_kernel = BSK_KERNEL(bsk::count_choices, bsk::THREADS, 0);
const bsk_kernel bsk_route_place_kernel = BSK_KERNEL(bsk::place_choices, bsk::THREADS, 0);
