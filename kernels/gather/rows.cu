// Gathers, overwrites or adds whole rows of dense matrices, with one index and weight for each.
//
// A warp takes BSK_WARP_ROW_BYTES of one listed row. Without weights and sums only bits move, and
// the kernel of any type serves every type.
#include "gather/bad_indices.cuh"
#include "pointwise/squares.cuh"

namespace bsk {
namespace {

constexpr int PIECES = BSK_WARP_ROW_BYTES / (WARP * sizeof(Chunk));

BSK_DEVICE void add_four(float *sums, const float *values) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(reinterpret_cast<float4 *>(sums), {values[0], values[1], values[2], values[3]});
#else
  for (int i = 0; i < 4; i++) atomicAdd(sums + i, values[i]);
#endif
}

BSK_DEVICE Chunk *chunks_at(const bsk_index_call &call, const bsk_array &array, int64_t at) {
  return reinterpret_cast<Chunk *>(static_cast<char *>(array.data) + at * call.element_bytes);
}

template <bsk_type TYPE>
__global__ void __launch_bounds__(BSK_TILED_THREADS)
    whole_rows(const __grid_constant__ bsk_index_call call) {
  const bsk_view &view = call.listed.view;
  const int64_t chunks = view.cols * call.element_bytes / sizeof(Chunk);
  const int64_t warps_per_row = (chunks + WARP * PIECES - 1) / (WARP * PIECES);
  const int64_t warp = (static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  const int64_t row = warp / warps_per_row, matrix = row / view.rows;
  if (matrix >= call.tiling.squares / call.tiling.squares_per_slab) return;
  const int64_t first = warp % warps_per_row * WARP * PIECES + lane_index();

  const bsk_square start = {
      {matrix / call.heads, matrix % call.heads, row % view.rows, 0}, 0, 1, 1};
  bsk_place place;
  const bool in_range = bsk_follow_index(&call.index, &start, BSK_AXIS_ROW, call.extent, &place);
  const bool reads = call.op == BSK_INDEX_READ, weighs = in_range && call.weights.data;
  if (!in_range && first == 0) report_bad_indices(call, view.cols);
  if (!in_range && !reads) return;
  const int64_t addressed = in_range ? bsk_locate(&call.addressed.view, place) : 0;
  Chunk *listed_row = chunks_at(call, call.listed, bsk_square_offset(&view, &start));
  Chunk *addressed_row = chunks_at(call, call.addressed, addressed);

  Chunk held[PIECES] = {};
#pragma unroll
  for (int piece = 0; piece < PIECES; piece++)
    if (in_range && first + piece * WARP < chunks)
      held[piece] = (reads ? addressed_row : listed_row)[first + piece * WARP];
  const bsk_view &weights = call.weights.view;
  const float weight =
      weighs ? load_float(weights.type, call.weights.data, bsk_square_offset(&weights, &start)) : 1;

#pragma unroll
  for (int piece = 0; piece < PIECES; piece++) {
    const int64_t chunk = first + piece * WARP;
    if (chunk >= chunks) break;
    float values[Floats<TYPE>::COUNT];
    Floats<TYPE>::unpack(held[piece], values);
#pragma unroll
    for (float &value : values) value *= weight;
    if (call.op == BSK_INDEX_ADD) {
      float *sums =
          static_cast<float *>(call.addressed.data) + addressed + chunk * Floats<TYPE>::COUNT;
#pragma unroll
      for (int i = 0; i < Floats<TYPE>::COUNT; i += 4) add_four(sums + i, values + i);
    } else {
      (reads ? listed_row : addressed_row)[chunk] =
          weighs ? Floats<TYPE>::pack(values) : held[piece];
    }
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_index_rows_kernels[] = {BSK_TILED_KERNEL(bsk::whole_rows<BSK_F16>),
                                             BSK_TILED_KERNEL(bsk::whole_rows<BSK_BF16>),
                                             BSK_TILED_KERNEL(bsk::whole_rows<BSK_F32>)};
