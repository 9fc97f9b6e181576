// Writes the tables of a walk that only a run can know; host_device/walk_build.h says how.
//
// CTA 0 sorts the items by counting in shared memory. Those of one bin land in any order, on which
// no result depends. Meanwhile each warp of the other CTAs writes the spans of one tile.
#include "common/overlap.cuh"
#include "host_device/walk_build.h"
#include "topology/warp.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_WALK_WARPS * WARP, THREAD_BINS = BSK_ORDER_BINS / THREADS;

// Turns the counts of all bins into their first places.
BSK_DEVICE void scan_bins(int *bins) {
  __shared__ int warp_counts[BSK_WALK_WARPS];
  int *own = bins + threadIdx.x * THREAD_BINS, count = 0;
  for (int i = 0; i < THREAD_BINS; i++) count += own[i];
  int end = running_total(count);
  if (lane_index() == WARP - 1) warp_counts[warp_index()] = end;
  __syncthreads();
  end += warp_total(lane_index() < warp_index() ? warp_counts[lane_index()] : 0);
  for (int i = THREAD_BINS - 1; i >= 0; i--) own[i] = end -= own[i];
}

// Parts land in any order too, but those of one item are always added in theirs.
BSK_DEVICE void split_items(const bsk_walk_call &build, bsk_cost_summary all) {
  __shared__ bsk_split_counts counts;
  if (threadIdx.x == 0) counts = {};
  __syncthreads();
  const bsk_walk &walk = build.call.walks[build.recipe.side];
  const int items = all.most > all.share ? walk.item_count : 0;
  for (unsigned i = threadIdx.x; i < items; i += THREADS) {
    const int count = bsk_parts_of(&walk, build.costs[i], all.share);
    if (bsk_precedes_parts(&walk, build.costs[i], all)) atomicAdd(&counts.ahead, 1);
    if (count == 1) continue;
    const bsk_walk_item item = bsk_item_at(&build.call, &build.recipe, i);
    auto *parts = const_cast<bsk_item_part *>(build.call.parts) + atomicAdd(&counts.parts, count);
    for (int which = 0; which < count; which++) parts[which] = bsk_part_of(item, which, count);
    atomicAdd(&counts.items, 1);
  }
  __syncthreads();
  if (threadIdx.x == 0) *const_cast<bsk_split_counts *>(build.call.splits) = counts;
}

// An item's bin takes the place of its cost.
BSK_DEVICE void sort_items(const bsk_walk_call &build, bsk_cost_summary all) {
  __shared__ int bins[BSK_ORDER_BINS];
  const bsk_walk &walk = build.call.walks[build.recipe.side];
  for (int i = threadIdx.x; i < BSK_ORDER_BINS; i += THREADS) bins[i] = 0;
  __syncthreads();
  for (unsigned i = threadIdx.x; i < walk.item_count; i += THREADS)
    atomicAdd(bins + (build.costs[i] = bsk_order_bin(&build, i, all)), 1);
  __syncthreads();
  scan_bins(bins);
  __syncthreads();
  auto *items = const_cast<bsk_walk_item *>(walk.items);
  for (unsigned i = threadIdx.x; i < walk.item_count; i += THREADS)
    items[atomicAdd(bins + build.costs[i], 1)] = bsk_item_at(&build.call, &build.recipe, i);
}

BSK_DEVICE void order_items(const bsk_walk_call &build) {
  __shared__ int warp_maxima[BSK_WALK_WARPS];
  __shared__ int64_t partials[BSK_WALK_WARPS];
  const bsk_walk &walk = build.call.walks[build.recipe.side];
  if (threadIdx.x == 0) build.call.claimed[build.recipe.side] = 0;
  for (unsigned i = threadIdx.x; i < walk.item_count; i += THREADS) {
    if (bsk_item_like(&build.call, &build.recipe, i) != i) continue;
    const bsk_walk_item item = bsk_item_at(&build.call, &build.recipe, i);
    const_cast<bsk_walk_item *>(walk.items)[i] = item; // in case they need no sorting
    build.costs[i] = bsk_item_cost(&build.call, &build.recipe, item);
  }
  __syncthreads();
  int most = 0;
  int64_t total = 0;
  for (unsigned i = threadIdx.x; i < walk.item_count; i += THREADS) {
    const int like = bsk_item_like(&build.call, &build.recipe, i), cost = build.costs[like];
    if (like != i) build.costs[i] = cost;
    most = max(most, cost);
    total += max(cost, 0);
  }
  most = __reduce_max_sync(ALL_LANES, most);
  if (lane_index() == 0) warp_maxima[warp_index()] = most;
  total = cta_total(total, partials);
  most = __reduce_max_sync(ALL_LANES, warp_maxima[lane_index()]);

  // As after a top-k.
  const bool all_alike =
      total == int64_t{most} * walk.item_count && !build.call.packed[build.recipe.side];
  if (all_alike && !build.recipe.may_split) return;
  const bsk_cost_summary all = bsk_summarise_costs(&build, most, total);
  if (build.recipe.may_split) split_items(build, all);
  if (!all_alike) sort_items(build, all);
}

BSK_DEVICE void write_tile(const bsk_walk_call &build, int index) {
  const bsk_walk_recipe &recipe = build.recipe;
  const bsk_view &layout = build.call.layouts[recipe.side];
  const bsk_walk &walk = build.call.walks[recipe.side];
  const bsk_walk_item tile = bsk_table_tile(&build.call, &recipe, index);
  const int32_t *starts = bsk_pattern_starts(&build.call, recipe.side, tile);
  const bsk_range slots = bsk_tile_slots(&build, index, tile);
  auto *spans = const_cast<bsk_span *>(walk.spans);
  for (int which = 0; which < bsk_block_rows_in(&layout, recipe.tile_rows); which++) {
    const bsk_entry_range row = bsk_tile_entries(&layout, starts, tile.row, which);
    for (unsigned entry = row.first + lane_index(); entry < row.end; entry += WARP)
      bsk_place_entry(&build, tile, which, entry, spans + slots.first);
  }
  __syncwarp();

  bsk_range kept = {slots.first, slots.first};
  for (unsigned first = slots.first; first < slots.end; first += WARP) {
    const unsigned slot = first + lane_index();
    const bsk_span span = slot < slots.end ? spans[slot] : BSK_NO_SPAN;
    const bool is_common = span != BSK_NO_SPAN && bsk_pair_shares(&build.call, &recipe, tile, span);
    const uint32_t common = __ballot_sync(ALL_LANES, is_common);
    const uint32_t own = __ballot_sync(ALL_LANES, span != BSK_NO_SPAN) & ~common;
    const int place =
        is_common ? kept.first - 1 - bits_before_lane(common) : kept.end + bits_before_lane(own);
    if (span != BSK_NO_SPAN && place != slot) spans[place] = span;
    kept.first -= __popc(common), kept.end += __popc(own);
  }
  if (lane_index() == 0) const_cast<bsk_range *>(walk.tiles)[index] = kept;
}

__global__ void __launch_bounds__(THREADS) build_walk(const __grid_constant__ bsk_walk_call build) {
  await_earlier_kernels();
  admit_next_kernel(); // only now, so that one which needs no walk need not wait at all
  if (blockIdx.x == 0) return order_items(build);
  const unsigned index = (blockIdx.x - 1) * BSK_WALK_WARPS + warp_index();
  if (index < bsk_table_tiles(&build.recipe)) write_tile(build, index);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_attention_walk_kernel = BSK_KERNEL(bsk::build_walk, bsk::THREADS, 0);
