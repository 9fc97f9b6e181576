// Measures each square of an operand. A warp takes a square, and adds in a fixed order.
#include "abi/survey.h"
#include "tiles/runs.cuh"
#include "tiles/squares.cuh"

namespace bsk {
namespace {

BSK_DEVICE double run_energy(const bsk_array &in, int64_t at, int count) {
  double energy = 0;
  if (count == BSK_RUN && bsk_is_wide_float(in.view.type)) {
    const Run<float> run = load_run<float>(in, at, 1, BSK_RUN);
#pragma unroll
    for (const double value : run.values) energy += value * value;
    return energy;
  }
#pragma unroll 1
  for (int i = 0; i < count; i++) energy += bsk_energy(load_double(in.view.type, in.data, at + i));
  return energy;
}

__global__ void __launch_bounds__(BSK_TILED_THREADS, 4)
    survey(const __grid_constant__ bsk_survey_job job) {
  const bsk_tiling &tiling = job.tiling;
  const int64_t index = (static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  if (index >= tiling.squares) return;
  const bsk_square square = bsk_square_at(&tiling, index);
  const int64_t corner = bsk_square_offset(&job.in.view, &square);
  double energy = 0;
  for (int i = lane_index() * BSK_RUN; i >> tiling.shift < square.lines; i += WARP * BSK_RUN) {
    const int line = i >> tiling.shift, at = i - (line << tiling.shift);
    energy +=
        run_energy(job.in, corner + line * tiling.pitch + at, min(square.length - at, BSK_RUN));
  }
  for (int bit = 1; bit < WARP; bit *= 2) energy += __shfl_xor_sync(ALL_LANES, energy, bit);
  if (lane_index() == 0) job.measures[index] = bsk_measure_of(&job, square.place, energy);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_survey_kernel = BSK_TILED_KERNEL(bsk::survey);
