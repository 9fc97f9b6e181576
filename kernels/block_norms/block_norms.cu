// Measures each square of an operand. A warp takes a square, and adds in a fixed order.
#include "host_device/block_norms.h"
#include "pointwise/squares.cuh"
#include "pointwise/vectors.cuh"

namespace bsk {
namespace {

BSK_DEVICE double vector_energy(const bsk_array &in, int64_t at, int count) {
  double energy = 0;
  if (count == BSK_VECTOR && bsk_is_wide_float(in.view.type)) {
    const Vector<float> vector = load_vector<float>(in, at, 1, BSK_VECTOR);
#pragma unroll
    for (const double value : vector.values) energy += value * value;
    return energy;
  }
#pragma unroll 1
  for (int i = 0; i < count; i++) energy += bsk_energy(load_double(in.view.type, in.data, at + i));
  return energy;
}

__global__ void __launch_bounds__(BSK_TILED_THREADS, 4)
    square_norms(const __grid_constant__ bsk_block_norms_call call) {
  const bsk_tiling &tiling = call.tiling;
  const int64_t index = (static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  if (index >= tiling.squares) return;
  const bsk_square square = bsk_square_at(&tiling, index);
  const int64_t corner = bsk_square_offset(&call.in.view, &square);
  double energy = 0;
  for (int i = lane_index() * BSK_VECTOR; i >> tiling.shift < square.lines;
       i += WARP * BSK_VECTOR) {
    const int line = i >> tiling.shift, at = i - (line << tiling.shift);
    energy += vector_energy(call.in, corner + line * tiling.pitch + at,
                            min(square.length - at, BSK_VECTOR));
  }
  for (int bit = 1; bit < WARP; bit *= 2) energy += __shfl_xor_sync(ALL_LANES, energy, bit);
  if (lane_index() == 0) call.measures[index] = bsk_measure_of(&call, square.place, energy);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_block_norms_kernel = BSK_TILED_KERNEL(bsk::square_norms);
