// The stretches of k that a tile multiplies, found from the layouts themselves.
#pragma once

#include "common/basics.cuh"
#include "host_device/tile_scheduler.h"

namespace bsk {

// A segment is a stretch of k that is adjacent in both inputs: a stored block, or all of a dense k.
// Each warp looks up 32 of A's entries at a time, a lane each, and keeps those that B has too.
class KIterator {
public:
  int64_t a_at, b_at; // offsets of the tile's first row and column, at the present k
  int k = 0, a_block = 0, b_block = 0; // the same as coordinates; a dense input's block is 0
  int length = 0;                      // of what is left of the present segment

  // `depth` is the k of one step, which is the unit in which a dense k is split.
  BSK_DEVICE KIterator(const bsk_product &product, const bsk_tile &tile, int row, int col,
                       int depth)
      : a(product.a), b(product.b), a_start(corner(a, tile, row)), b_start(corner(b, tile, col)) {
    const bsk_work_item &item = *tile.item;
    const int all_k = static_cast<int>(a.cols);
    const bsk_k_range share =
        bsk_share_of(&product.split, &item, a.is_sparse ? item.count : (all_k + depth - 1) / depth);
    if (!a.is_sparse) {
      a_at = a_start, b_at = b_start;
      advance(share.first * depth);
      length = min(share.count * depth, all_k - k);
      return;
    }
    next_entry = item.first + share.first;
    end_entry = next_entry + share.count;
    if (b.is_sparse) {
      const int32_t *start = bsk_view_starts(&b, tile.batch, tile.head) + col / b.block_height;
      next_b_entry = start[0], end_b_entry = start[1];
    }
  }

  // Moves to the next segment if the present one is used up. False at the end.
  BSK_DEVICE bool any_left() {
    if (length > 0) return true;
    while (!pending) {
      if (next_entry >= end_entry) return false;
      look_ahead();
    }
    const int lane = __ffs(pending) - 1, area = bsk_block_area(&a);
    pending &= pending - 1;
    k = __shfl_sync(ALL_LANES, own_column, lane) * a.block_width;
    a_block = __shfl_sync(ALL_LANES, own_a_block, lane);
    b_block = __shfl_sync(ALL_LANES, own_b_block, lane);
    a_at = a_start + static_cast<int64_t>(a_block) * area;
    b_at = b_start + (b.is_sparse ? static_cast<int64_t>(b_block) * area : k * b.col_stride);
    length = min(a.block_width, static_cast<int>(a.cols) - k);
    return true;
  }

  BSK_DEVICE void advance(int depth) {
    a_at += depth * a.col_stride;
    b_at += depth * b.col_stride;
    k += depth;
    length -= depth;
  }

private:
  const bsk_view &a, &b;
  const int64_t a_start, b_start;
  int next_entry = 0, end_entry = 0, next_b_entry = 0, end_b_entry = 0;
  uint32_t pending = 0; // the lanes whose entry is still to come
  int own_column = 0, own_a_block = 0, own_b_block = 0;

  static BSK_DEVICE int64_t corner(const bsk_view &input, const bsk_tile &tile, int row) {
    return bsk_view_matrix(&input, tile.batch, tile.head) +
           bsk_row_in_block(&input, row) * input.row_stride;
  }

  // The lane whose `column` equals this lane's own, or -1. The columns rise from lane to lane.
  BSK_DEVICE int matching_lane(int column) const {
    int lane = 0;
#pragma unroll
    for (int step = WARP / 2; step > 0; step /= 2)
      if (__shfl_sync(ALL_LANES, column, lane + step - 1) < own_column) lane += step;
    return __shfl_sync(ALL_LANES, column, lane) == own_column ? lane : -1;
  }

  // Takes up to 32 entries of each input, and drops those that can have no later match.
  BSK_DEVICE void look_ahead() {
    const int entry = next_entry + lane_index(), b_entry = next_b_entry + lane_index();
    bool found = entry < end_entry;
    own_column = found ? a.columns[entry] : INT32_MAX;
    own_a_block = found && a.blocks ? a.blocks[entry] : entry;
    int used = WARP;
    if (b.is_sparse) {
      const int b_column = b_entry < end_b_entry ? b.columns[b_entry] : INT32_MAX;
      const int b_block = b_entry < end_b_entry && b.blocks ? b.blocks[b_entry] : b_entry;
      const int match = matching_lane(b_column);
      found = found && match >= 0;
      own_b_block = __shfl_sync(ALL_LANES, b_block, match);
      const int last = __shfl_sync(ALL_LANES, min(own_column, b_column), WARP - 1);
      used = __popc(__ballot_sync(ALL_LANES, own_column <= last));
      next_b_entry += __popc(__ballot_sync(ALL_LANES, b_column <= last));
    }
    pending = __ballot_sync(ALL_LANES, found);
    next_entry += used;
  }
};

} // namespace bsk
