// What the kernels for the gradients of the biases share: see host_device/bias_gradients.h.
#pragma once

#include "attention/score_terms.cuh"
#include "host_device/bias_gradients.h"

namespace bsk {

// The sum over a CTA, in thread 0. `scratch` has a float for each warp.
template <int THREADS> BSK_DEVICE float sum_over_cta(float value, float *scratch) {
#pragma unroll 1
  for (int lanes = 1; lanes < WARP; lanes *= 2) value += __shfl_xor_sync(ALL_LANES, value, lanes);
  __syncthreads();
  if (lane_index() == 0) scratch[threadIdx.x / WARP] = value;
  __syncthreads();
#pragma unroll 1
  for (int warp = 1; warp < THREADS / WARP; warp++) value += scratch[warp];
  return value;
}

// Adds tiles of the scores' gradient into a CTA's own copy of the relative bias's, if it has one.
//
// No entry gets two atomic additions between two barriers, so their order is fixed. They are atomic
// only so that nobody waits for the old value.
template <int SIDE, int THREADS> struct RelativeSums {
  static_assert(THREADS >= 2 * SIDE);
  using Tile = float[SIDE][SIDE + 1];

  const bsk_bias_call &own;
  const bsk_bias_work &work;
  const bsk_bias_tiling &tiling = own.tiling;
  float below = 0, above = 0; // what this thread has for the two ends of a table of one row

  BSK_DEVICE RelativeSums(const bsk_bias_call &own, const bsk_bias_work &work)
      : own(own), work(work) {
    if (!tiling.is_relative) return;
    float *sums = copy();
#pragma unroll 1
    for (int64_t i = threadIdx.x; i < int64_t{row_count()} * tiling.cols; i += THREADS) sums[i] = 0;
  }

  BSK_DEVICE float *copy() const { return bsk_bias_sums(&own, work); }
  BSK_DEVICE int row_count() const { return min(tiling.rows - work.tile.row, SIDE); }
  BSK_DEVICE int last() const { return tiling.cols - 1; }

  // Whether all of a tile goes to one end of such a table. `corner` is the entry of its first
  // score, before it is clipped.
  BSK_DEVICE bool is_clipped(int corner) const {
    return tiling.rows == 1 && (corner + SIDE - 1 <= 0 || corner - (SIDE - 1) >= last());
  }

  BSK_DEVICE void add_to_end(int entry, float sum) {
    below += entry <= 0 ? sum : 0;
    above += entry <= 0 ? 0 : sum;
  }

  // A thread for each diagonal.
  BSK_DEVICE void add_diagonals(const Tile &dS, int corner) {
    const int ahead = static_cast<int>(threadIdx.x) - (SIDE - 1), entry = corner + ahead;
    if (ahead >= SIDE) return;
    float sum = 0;
#pragma unroll 8
    for (int y = 0; y < SIDE; y++)
      if (y + ahead >= 0 && y + ahead < SIDE) sum += dS[y][y + ahead];
    if (entry > 0 && entry < last())
      atomicAdd(copy() + entry, sum);
    else
      add_to_end(entry, sum);
  }

  // A thread for each score within the table, and then one for each end of each row.
  BSK_DEVICE void add_rows(const Tile &dS, int corner) const {
    float *sums = copy();
    const int rows = row_count();
#pragma unroll 1
    for (int i = threadIdx.x; i < rows * SIDE; i += THREADS) {
      const int y = i / SIDE, x = i % SIDE, entry = corner + x - y;
      if (entry > 0 && entry < last()) atomicAdd(sums + int64_t{y} * tiling.cols + entry, dS[y][x]);
    }
    const int y = threadIdx.x % SIDE, end = threadIdx.x / SIDE;
    if (y >= rows || end > 1) return;
    const int clipped_below = last() == 0 ? SIDE : bsk_clamp(1 - corner + y, 0, SIDE);
    const int first = end ? bsk_clamp(last() - corner + y, clipped_below, SIDE) : 0;
    const int stop = end ? SIDE : clipped_below;
    float sum = 0;
#pragma unroll 4
    for (int x = first; x < stop; x++) sum += dS[y][x];
    if (first < stop) atomicAdd(sums + int64_t{y} * tiling.cols + end * last(), sum);
  }

  // A barrier must come before it, and another before the tile is overwritten.
  BSK_DEVICE void add(const Tile &dS, int corner) {
    if (tiling.rows == 1)
      add_diagonals(dS, corner);
    else
      add_rows(dS, corner);
  }

  BSK_DEVICE void finish(Tile &scratch) const {
#pragma unroll 1
    for (int end = 0; end < 2 && tiling.is_relative && tiling.rows == 1; end++) {
      const float sum = sum_over_cta<THREADS>(end ? above : below, scratch[0]);
      if (threadIdx.x == 0) copy()[end * last()] += sum;
    }
  }
};

} // namespace bsk
