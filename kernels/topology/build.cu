// The steps that build a topology; host_device/topology_build.h lists them.
//
// They are bound by latency, so each is one launch that needs no cleared memory and no atomics on
// global memory. For that a CTA works out where its results go by itself, from what earlier steps
// wrote.
#include "common/overlap.cuh"
#include "topology/rank.cuh"

namespace bsk {
namespace {

constexpr int ROW_THREADS = BSK_TOPOLOGY_WARPS * WARP, EMITTING_THREADS = BSK_EMITTING_WARPS * WARP;
constexpr int PATTERN_THREADS = 1024, STRIPE_WARPS = 16;
static_assert(BSK_WINDOW == WARP * WARP && BSK_STRIPE == WARP && BSK_EMITTING_WARPS == WARP);

BSK_DEVICE unsigned own_row() { return blockIdx.x * BSK_TOPOLOGY_WARPS + warp_index(); }

__global__ void __launch_bounds__(ROW_THREADS, 4)
    rank_rows(const __grid_constant__ bsk_topology_call call) {
  __shared__ uint32_t bins[BSK_TOPOLOGY_WARPS][BINS];
  join_chain();
  if (own_row() >= bsk_topology_rows(&call)) return;
  const bsk_source_row row = bsk_source_row_at(&call, own_row());
  uint64_t cut = 1;
  if (call.count < row.end)
    cut = find_cut<WARP>(
        call, bins[warp_index()], call.count, [&](auto visit) { visit(row); },
        [](float) { return 1u; });
  if (call.source == BSK_FROM_SHARE_OF_ROW)
    cut = max(cut, find_cut_by_share(call, bins[warp_index()], row));
  if (lane_index() == 0) call.cuts[own_row()] = cut;
}

__global__ void __launch_bounds__(PATTERN_THREADS)
    rank_patterns(const __grid_constant__ bsk_topology_call call) {
  __shared__ uint32_t bins[BINS];
  join_chain();
  const int first = blockIdx.x * call.block_rows;
  const auto for_each_row = [&](auto visit) {
    for (unsigned row = warp_index(); row < call.block_rows; row += PATTERN_THREADS / WARP)
      visit(bsk_source_row_at(&call, first + row));
  };
  const uint64_t cut =
      find_cut<PATTERN_THREADS>(call, bins, call.count, for_each_row, [](float) { return 1u; });
  if (threadIdx.x == 0) call.cuts[first] = cut;
}

// A window of a row as bits. Lane i holds the word of columns 32 i and on.
struct Marks {
  uint32_t chosen, always; // no column is in both
  int bad_indices;         // that this lane met, in the whole row
};

// A warp's reader of one row. It scatters lists through `words`, in shared memory.
struct RowMarker {
  const bsk_topology_call &call;
  uint32_t *words;
  int stacked_row;
  bsk_source_row row = bsk_source_row_at(&call, stacked_row);
  bsk_entry_range always = bsk_always_in(&call, stacked_row, 1);

  // Calls list(set), which is to call set(column) for the row's columns.
  template <class List> BSK_DEVICE uint32_t scatter(unsigned left, List list) const {
    words[lane_index()] = 0;
    __syncwarp();
    list([&](int col) {
      if (col >= 0 && col - left < BSK_WINDOW)
        atomicOr(words + (col - left) / WARP, 1u << col % WARP);
    });
    __syncwarp();
    return words[lane_index()];
  }

  // From a mask or from scores.
  BSK_DEVICE uint32_t vote(unsigned left) const {
    const unsigned end = min(left + BSK_WINDOW, row.end);
    uint32_t own = 0;
    const auto cast = [&](unsigned col, bool chosen) {
      const uint32_t bits = __ballot_sync(ALL_LANES, chosen);
      if (lane_index() == (col - left) / WARP) own = bits;
    };
    if (call.source == BSK_FROM_MASK) {
      for_each_element<uint8_t>(call, row, left, end,
                                [&](unsigned col, uint8_t byte) { cast(col, byte && col < end); });
    } else {
      const uint64_t cut = *bsk_cut_of(&call, stacked_row);
      for_each_score(call, row, left, end, [&](unsigned col, float score) {
        cast(col, bsk_rank(score, &row, col) >= cut);
      });
    }
    return own;
  }

  BSK_DEVICE Marks mark(unsigned left) const {
    Marks marks = {};
    if (bsk_is_listed(call.source)) {
      marks.chosen = scatter(left, [&](auto set) {
        const auto visit = [&](unsigned at, int64_t index) {
          const int col = at < row.end ? bsk_checked_column(&call, index) : BSK_NO_COLUMN;
          marks.bad_indices += col == BSK_BAD_COLUMN;
          set(col);
        };
        call.in.view.type == BSK_I64
            ? for_each_element<int64_t, 4>(call, row, row.first, row.end, visit)
            : for_each_element<int32_t, 4>(call, row, row.first, row.end, visit);
      });
    } else {
      marks.chosen = vote(left);
    }
    if (always.first < always.end)
      marks.always = scatter(left, [&](auto set) {
#pragma unroll 1
        for (unsigned entry = always.first + lane_index(); entry < always.end; entry += WARP)
          set(call.always.columns[entry]);
      });
    marks.chosen &= ~marks.always;
    return marks;
  }
};

__global__ void __launch_bounds__(ROW_THREADS, 6)
    count_rows(const __grid_constant__ bsk_topology_call call) {
  __shared__ uint32_t words[BSK_TOPOLOGY_WARPS][WARP];
  join_chain();
  if (own_row() >= bsk_topology_rows(&call)) return;
  const RowMarker marker{call, words[warp_index()], static_cast<int>(own_row())};
  int chosen = 0, bad_indices = 0;
  for (unsigned left = 0; left == 0 || left < call.block_cols; left += BSK_WINDOW) {
    const Marks marks = marker.mark(left);
    chosen += __popc(marks.chosen);
    bad_indices = marks.bad_indices;
  }
  chosen = warp_total(chosen);
  bad_indices = warp_total(bad_indices) + marker.row.clamped;
  if (lane_index() == 0) bsk_record_row(&call, own_row(), chosen, bad_indices);
}

// A warp takes a pattern.
__global__ void __launch_bounds__(ROW_THREADS)
    trim_patterns(const __grid_constant__ bsk_topology_call call) {
  join_chain();
  const unsigned pattern = own_row();
  if (pattern >= call.patterns) return;
  int64_t room = bsk_room_in(&call, pattern);
  for (unsigned top = 0; top < call.block_rows; top += WARP) {
    const bool exists = top + lane_index() < call.block_rows;
    const int row = pattern * call.block_rows + top + lane_index();
    const int chosen = exists ? bsk_chosen_in(&call, row) : 0;
    const int64_t taken = running_total<int64_t>(chosen);
    if (exists) bsk_trim_row(&call, row, chosen, room - (taken - chosen));
    room -= __shfl_sync(ALL_LANES, taken, WARP - 1);
  }
}

// Each lane writes the blocks of its own word.
BSK_DEVICE void emit_row(const RowMarker &marker, int block, int length) {
  int room = length - (marker.always.end - marker.always.first);
  for (unsigned left = 0; left < marker.call.block_cols; left += BSK_WINDOW) {
    Marks marks = marker.mark(left);
    const int chosen = warp_total(__popc(marks.chosen));
    if (chosen > room)
      for (int excess = running_total(__popc(marks.chosen)) - room; excess > 0 && marks.chosen;
           excess--)
        marks.chosen ^= 1u << 31 >> __clz(marks.chosen);
    room -= chosen;

    uint32_t stored = marks.chosen | marks.always;
    const int count = __popc(stored), first_col = left + lane_index() * WARP;
    for (int own = block + running_total(count) - count; stored; stored &= stored - 1)
      bsk_emit_block(&marker.call, own++, marker.stacked_row, first_col + __ffs(stored) - 1);
    block += warp_total(count);
  }
}

template <class T> BSK_DEVICE T sum_rows(const int32_t *values, unsigned rows) {
  __shared__ T partials[BSK_EMITTING_WARPS];
  T sum = 0;
#pragma unroll 4
  for (unsigned row = threadIdx.x; row < rows; row += EMITTING_THREADS) sum += values[row];
  return cta_total(sum, partials);
}

// A CTA takes adjacent rows, one for each warp at a time.
__global__ void __launch_bounds__(EMITTING_THREADS, 1)
    emit_rows(const __grid_constant__ bsk_topology_call call) {
  __shared__ uint32_t words[BSK_EMITTING_WARPS][WARP];
  join_chain();
  const unsigned rows = bsk_topology_rows(&call), first = blockIdx.x * call.rows_per_cta;
  const unsigned end = min(first + call.rows_per_cta, rows);
  int blocks = sum_rows<int>(call.lengths, first);
  for (unsigned top = first; top < end; top += BSK_EMITTING_WARPS) {
    const int lengths = top + lane_index() < end ? call.lengths[top + lane_index()] : 0;
    const int row = top + warp_index();
    const int start = blocks + warp_total(lane_index() < warp_index() ? lengths : 0);
    blocks += warp_total(lengths);
    if (row >= end) continue;
    if (lane_index() == 0) call.out.by_rows.starts[row] = start;
    emit_row({call, words[warp_index()], row}, start,
             __shfl_sync(ALL_LANES, lengths, warp_index()));
  }

  if (blockIdx.x + 1 < gridDim.x) return;
  if (threadIdx.x == 0) call.out.by_rows.starts[rows] = blocks;
  if (!call.tally) return;
  const bsk_topology_tally tally = {blocks, sum_rows<int64_t>(call.bad_indices, rows),
                                    sum_rows<int64_t>(call.overflow, rows)};
  if (threadIdx.x == 0) *call.tally = tally;
}

// What one row stores in a stripe of columns.
struct Crossing {
  uint32_t bits;
  int block, blocks_to_left; // its first in the stripe, and how many of the row's come before that
};

BSK_DEVICE Crossing cross(const bsk_topology_call &call, int pattern, unsigned row, int left) {
  if (row >= call.block_rows) return {};
  const int32_t *start = call.out.by_rows.starts + pattern * call.block_rows + row;
  const int32_t *columns = call.out.by_rows.columns;
  const int first = start[0], end = start[1], block = bsk_lower_bound(columns, first, end, left);
  Crossing crossing = {0, block, block - first};
  for (int i = block; i < end && columns[i] - left < BSK_STRIPE; i++)
    crossing.bits |= 1u << (columns[i] - left);
  return crossing;
}

// Exchanges lanes and bits: bit j of lane i becomes bit i of lane j.
BSK_DEVICE uint32_t transpose_bits(uint32_t bits) {
  uint32_t low = 0xffff; // the bits whose number has `half` clear
#pragma unroll
  for (int half = WARP / 2; half; half /= 2, low ^= low << half) {
    const uint32_t other = __shfl_xor_sync(ALL_LANES, bits, half);
    bits = lane_index() & half ? (bits & ~low) | (other & ~low) >> half
                               : (bits & low) | (other & low) << half;
  }
  return bits;
}

// A CTA takes a stripe of one pattern, and each warp adjacent rows of it. The stripe's entries
// start after all blocks to its left, which its own searches count. Lane i keeps the place of
// column i.
__global__ void __launch_bounds__(STRIPE_WARPS *WARP)
    transpose_stripes(const __grid_constant__ bsk_topology_call call) {
  __shared__ int counts[STRIPE_WARPS][BSK_STRIPE], partials[STRIPE_WARPS];
  join_chain();
  const bsk_csr &to = call.out.by_columns;
  if (blockIdx.x + 1 == gridDim.x && threadIdx.x == 0)
    to.starts[call.patterns * call.block_cols] = *call.out.count;
  if (call.patterns == 0 || call.block_cols == 0) return;
  const int stripes = (call.block_cols - 1) / BSK_STRIPE + 1;
  const int pattern = blockIdx.x / stripes, left = blockIdx.x % stripes * BSK_STRIPE;
  const unsigned turns = call.block_rows / (STRIPE_WARPS * WARP) + 1;
  const unsigned first_row = warp_index() * turns * WARP + lane_index();
  int place = call.out.by_rows.starts[pattern * call.block_rows];

  const Crossing first = cross(call, pattern, first_row, left);
  const auto crossing_at = [&](unsigned turn) {
    return turn ? cross(call, pattern, first_row + turn * WARP, left) : first;
  };
  int count = 0, blocks_to_left = 0;
  for (unsigned turn = 0; turn < turns; turn++) {
    const Crossing crossing = crossing_at(turn);
    count += __popc(transpose_bits(crossing.bits));
    blocks_to_left += crossing.blocks_to_left;
  }
  counts[warp_index()][lane_index()] = count;
  place += cta_total(blocks_to_left, partials);

  int length = 0, above = 0;
#pragma unroll
  for (int warp = 0; warp < STRIPE_WARPS; warp++) {
    if (warp == warp_index()) above = length;
    length += counts[warp][lane_index()];
  }
  place += running_total(length) - length + above;
  if (warp_index() == 0 && lane_index() < call.block_cols - left)
    to.starts[pattern * call.block_cols + left + lane_index()] = place;

  for (unsigned turn = 0; turn < turns; turn++) {
    Crossing crossing = crossing_at(turn);
    const uint32_t rows = transpose_bits(crossing.bits);
    for (; __any_sync(ALL_LANES, crossing.bits); crossing.bits &= crossing.bits - 1) {
      const int col = max(__ffs(crossing.bits) - 1, 0);
      const int entry =
          __shfl_sync(ALL_LANES, place, col) + bits_before_lane(__shfl_sync(ALL_LANES, rows, col));
      if (!crossing.bits) continue;
      to.columns[entry] = first_row + turn * WARP;
      to.blocks[entry] = crossing.block++;
    }
    place += __popc(rows);
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_topology_kernels[BSK_TOPOLOGY_STEPS] = {
    BSK_KERNEL(bsk::rank_rows, bsk::ROW_THREADS, 0),
    BSK_KERNEL(bsk::rank_patterns, bsk::PATTERN_THREADS, 0),
    BSK_KERNEL(bsk::count_rows, bsk::ROW_THREADS, 0),
    BSK_KERNEL(bsk::trim_patterns, bsk::ROW_THREADS, 0),
    BSK_KERNEL(bsk::emit_rows, bsk::EMITTING_THREADS, 0),
    BSK_KERNEL(bsk::transpose_stripes, bsk::STRIPE_WARPS *bsk::WARP, 0)};
