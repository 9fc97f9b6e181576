// The grouped product on mma.sync, for Ampere, Ada and Blackwell, and on Hopper for small blocks.
//
// Four warps compute a tile, each a strip of 16 rows in both halves. All of them fill a ring of
// stages by cp.async, and meet at one barrier in each step. A warp skips the steps in which its
// strip has no block. fp8 is widened to f16, and scaled after each 32 of k.
//
//     stage   [A: 128 rows][B: 128 columns][scales]      the epilogue reuses the ring
#include "common/ampere.cuh"
#include "common/overlap.cuh"
#include "grouped/epilogue.cuh"
#include "grouped/scales.cuh"
#include "matmul/widen_fp8.cuh"

namespace bsk {
namespace {

constexpr bsk_grouped_shape SHAPE = bsk_grouped_sm80_shape;
constexpr int COLS = SHAPE.cols, DEPTH = SHAPE.depth_bytes, WARPS = 4, STRIPS = 2 * WARPS;
constexpr int THREADS = WARPS * WARP, STAGES = 3, INPUT_BYTES = COLS * DEPTH;
using Scales = StepScales<COLS, STRIPS>;
constexpr int SCALES_AT = STAGES * 2 * INPUT_BYTES,
              SHARED_BYTES = SCALES_AT + STAGES * Scales::BYTES;
static_assert(SHAPE.half_rows == GROUPED_ROWS && COLS == GROUPED_COLS && COLS == THREADS);
static_assert(GroupedEpilogue::BYTES <= SCALES_AT);

// Where an input's row `y` has its byte `k` in a stage. If k is not contiguous, a line holds one k
// of 64 rows of 16-bit elements.
BSK_DEVICE uint32_t place_of(bool k_major, int y, int k) {
  return k_major ? swizzle(y * DEPTH + k, DEPTH)
                 : swizzle(y / 64 * (INPUT_BYTES / 2) + k * 64 + y % 64 * 2, 128);
}

// A tile's steps along k: those of any of its strips, in order. Every warp follows them by itself.
// Lane i walks strip i % STRIPS.
class Steps {
public:
  const int row;       // the lane's in A, or -1
  bsk_strip_walk walk; // the lane's
  int k;               // of the present step; BSK_NO_K past the last

  BSK_DEVICE Steps(const bsk_view &a, const bsk_grouped_tile &tile, int row)
      : row(row), walk(bsk_start_strip(&a, &tile, row)), k(__reduce_min_sync(ALL_LANES, walk.k)) {}

  // A bit for each strip that takes part in the step.
  BSK_DEVICE uint32_t strips() const {
    return __ballot_sync(ALL_LANES, walk.k == k && k != BSK_NO_K) & ((1u << STRIPS) - 1);
  }

  BSK_DEVICE void advance(const bsk_view &a, const bsk_grouped_tile &tile, int depth) {
    if (walk.k == k && k != BSK_NO_K) bsk_advance_strip(&a, &tile, depth, &walk);
    k = __reduce_min_sync(ALL_LANES, walk.k);
  }
};

// A lane's two chunks of a strip's part of a step. Lines lie along the contiguous dimension: they
// are the strip's 16 rows if that is k, and else the step's 32 k.
class StripCopier {
public:
  BSK_DEVICE StripCopier(const bsk_view &input, bool k_major)
      : k_major(k_major), shift(bsk_input_bytes(input.type) / 2),
        pitch((k_major ? input.row_stride : input.col_stride) << shift) {}

  BSK_DEVICE int line(int chunk) const { return first_line + chunk * (k_major ? 8 : 16); }

  // A chunk comes from line source_of(chunk) of those at `start`, or is zeros if that is negative.
  template <class SourceOf>
  BSK_DEVICE void copy(uint32_t input, int half, const char *start, int rows, int depth,
                       SourceOf source_of) const {
    const int bytes = max(min((min(k_major ? depth : rows, DEPTH) << shift) - along, 16), 0);
#pragma unroll
    for (int chunk = 0; chunk < 2; chunk++) {
      const int source = source_of(chunk);
      copy_async(input + place + half * INPUT_BYTES / 2 + chunk * (k_major ? 8 * DEPTH : 16 * 128),
                 start + along + source * pitch,
                 line(chunk) < (k_major ? rows : depth) && source >= 0 ? bytes : 0);
    }
  }

private:
  const bool k_major;
  const int shift;
  const int64_t pitch;
  const int first_line = lane_index() >> (k_major ? 2 : 1);
  const int along = (lane_index() & (k_major ? 3 : 1)) * 16;
  const uint32_t place =
      place_of(k_major, threadIdx.x / WARP * BSK_PATCH + (k_major ? first_line : along / 2),
               k_major ? along : 2 * first_line);
};

class Tile {
public:
  BSK_DEVICE Tile(const bsk_grouped_product &product, const bsk_grouped_tile &tile, uint32_t ring)
      : product(product), tile(tile), ring(ring),
        steps(product.a, tile,
              bsk_row_of_half(&product, &tile, lane_index() / WARPS % 2,
                              lane_index() % WARPS * BSK_PATCH)) {
    find_sources();
  }

  // TYPE is f16 for fp8.
  template <bsk_type TYPE, bool WIDENS> BSK_DEVICE void multiply(GroupedSums &acc) {
    uint32_t present = load_step(0), next = load_step(1);
#pragma unroll 1
    for (int stage = 0; present; stage = (stage + 1) % STAGES) {
      copy_wait<STAGES - 2>();
      __syncthreads();
      const uint32_t own = present >> warp;
      present = next, next = load_step((stage + 2) % STAGES);
      WIDENS || product.b_is_k_major ? multiply_step<TYPE, WIDENS, true>(acc, stage, own)
                                     : multiply_step<TYPE, false, false>(acc, stage, own);
    }
    copy_wait<0>();
  }

private:
  const bsk_grouped_product &product;
  const bsk_grouped_tile &tile;
  const uint32_t ring;
  Steps steps;
  const int warp = uniform(threadIdx.x / WARP);
  const StripCopier a_copier{product.a, product.a_is_k_major};
  const StripCopier b_copier{product.b, product.b_is_k_major};
  int sources[2][2]; // the lines in memory of the lane's chunks of B, in each half

  BSK_DEVICE int size() const { return bsk_input_bytes(product.a.type); }
  BSK_DEVICE int depth_bytes() const {
    return product.a.is_sparse ? min(DEPTH, product.a.block_width * size()) : DEPTH;
  }
  BSK_DEVICE uint32_t a_of(int stage) const { return ring + stage * 2 * INPUT_BYTES; }
  BSK_DEVICE uint32_t b_of(int stage) const { return a_of(stage) + INPUT_BYTES; }
  BSK_DEVICE Scales scales_of(int stage) const {
    return {ring + SCALES_AT + stage * Scales::BYTES};
  }

  // The first of the warp's columns in a half of B.
  BSK_DEVICE int own_x(int half) const { return half * GROUPED_ROWS + warp * BSK_PATCH; }

  BSK_DEVICE void find_sources() {
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const bool k_major = product.b_is_k_major;
      const int first = k_major ? own_x(i / 2) : steps.k, line = b_copier.line(i % 2);
      sources[i / 2][i % 2] =
          line < (k_major ? tile.cols : tile.k) - first
              ? bsk_source_of(&product, (k_major ? tile.col : tile.first_k) + first + line)
              : -1;
    }
  }

  BSK_DEVICE void load_inputs(int stage, uint32_t strips) const {
    const bsk_view &a = product.a;
    const int k = tile.first_k + steps.k,
              depth = min(depth_bytes() >> size() / 2, tile.k - steps.k);
    const int block =
        a.is_sparse && steps.walk.k == steps.k ? bsk_block_of_entry(&a, steps.walk.entry) : 0;
    const int64_t offset =
        bsk_view_matrix(&a, tile.group, 0) + bsk_view_offset(&a, block, steps.row, k);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int strip = half * WARPS + warp;
      if (strips >> strip & 1)
        a_copier.copy(a_of(stage), half,
                      static_cast<const char *>(product.a_data) +
                          size() * __shfl_sync(ALL_LANES, offset, strip),
                      static_cast<int>(a.rows) - __shfl_sync(ALL_LANES, steps.row, strip), depth,
                      [&](int chunk) { return a_copier.line(chunk); });
      const int64_t along = product.b_is_k_major ? k : tile.col + own_x(half);
      b_copier.copy(b_of(stage), half, static_cast<const char *>(product.b_data) + size() * along,
                    max(tile.cols - own_x(half), 0), depth,
                    [&](int chunk) { return sources[half][chunk]; });
    }
  }

  // Returns the strips that take part; none past the last step.
  BSK_DEVICE uint32_t load_step(int stage) {
    const uint32_t strips = steps.strips();
    if (strips) load_inputs(stage, strips);
    const int thread = threadIdx.x;
    if (strips && product.a_block_scales)
      scales_of(stage).copy(product, tile.group, thread,
                            thread < tile.cols ? bsk_source_of(&product, tile.col + thread) : -1,
                            steps.row, steps.k);
    copy_commit();
    steps.advance(product.a, tile, depth_bytes() >> size() / 2);
    if (!product.b_is_k_major) find_sources();
    return strips;
  }

  // 16 rows by 32 bytes of k, as mma.sync takes its A. Matrices 0 and 2 are the first 8 rows.
  static BSK_DEVICE void load_fragment(uint32_t (&to)[4], uint32_t input, bool k_major, int y,
                                       int k) {
    const int lane = lane_index();
    if (k_major)
      load_matrices<false>(to, input + place_of(true, y + lane % 16, k + (lane & 16)));
    else
      load_matrices<true>(to,
                          input + place_of(false, y + (lane & 8), k + (lane & 16) + lane % 8 * 2));
  }

  // The even or the odd bytes. Both inputs' k is permuted alike.
  static BSK_DEVICE void widen(uint32_t (&to)[4], const uint32_t (&from)[4], int odd,
                               bsk_type type) {
#pragma unroll
    for (int i = 0; i < 4; i++)
      to[i] = widen_pair((odd ? from[i] : from[i] << 8) & 0xff00ff00, type);
  }

  // The first loop spares the usual step a branch for each pair of instructions.
  template <bsk_type TYPE, bool WIDENS, bool B_IS_K_MAJOR>
  BSK_DEVICE void multiply_step(GroupedSums &acc, int stage, uint32_t own) const {
    constexpr uint32_t BOTH_HALVES = 1 | 1 << WARPS;
    if (!WIDENS && (own & BOTH_HALVES) == BOTH_HALVES && depth_bytes() == DEPTH) {
#pragma unroll
      for (int k = 0; k < DEPTH; k += 32)
        multiply_slice<TYPE, WIDENS, B_IS_K_MAJOR>(acc, stage, k, BOTH_HALVES);
    } else if (own & BOTH_HALVES) {
#pragma unroll 1
      for (int k = 0; k < depth_bytes(); k += 32)
        multiply_slice<TYPE, WIDENS, B_IS_K_MAJOR>(acc, stage, k, own);
    }
  }

  template <bsk_type TYPE, bool WIDENS, bool B_IS_K_MAJOR>
  BSK_DEVICE void multiply_slice(GroupedSums &acc, int stage, int k, uint32_t own) const {
    uint32_t a[2][4], wide_a[2][2][4];
    float strip_scales[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      load_fragment(a[half], a_of(stage), WIDENS || product.a_is_k_major,
                    half * GROUPED_ROWS + warp * BSK_PATCH, k);
      if constexpr (WIDENS) {
        for (int odd = 0; odd < 2; odd++) widen(wide_a[half][odd], a[half], odd, product.a.type);
        strip_scales[half] = scales_of(stage).of_strip(half * WARPS + warp);
      }
    }
#pragma unroll
    for (int x = 0; x < COLS; x += 16) {
      uint32_t b[4], wide_b[2][4];
      load_fragment(b, b_of(stage), B_IS_K_MAJOR, x, k);
      if constexpr (WIDENS)
        for (int odd = 0; odd < 2; odd++) widen(wide_b[odd], b, odd, product.b.type);
#pragma unroll
      for (int half = 0; half < 2; half++) {
        if (!(own >> half * WARPS & 1)) continue;
        if constexpr (WIDENS) {
          PatchValues sums = {};
          for (int i = 0; i < 4; i++)
            mma<TYPE>(sums + i % 2 * 4, wide_a[half][i / 2], wide_b[i / 2][i % 2],
                      wide_b[i / 2][i % 2 + 2]);
          add_scaled(acc[half] + x / 2, sums,
                     scales_of(stage).of_patch(x / BSK_PATCH, strip_scales[half]));
        } else {
          for (int i = 0; i < 2; i++) mma<TYPE>(acc[half] + x / 2 + 4 * i, a[half], b[i], b[i + 2]);
        }
      }
    }
  }
};

__global__ void __launch_bounds__(THREADS, SHAPE.residents)
    multiply_groups(const __grid_constant__ bsk_grouped_product product) {
  extern __shared__ __align__(128) char shared[];
  const uint32_t ring = shared_address(shared);
  for (int stage = 0; !product.a_block_scales && stage < STAGES; stage++)
    Scales{ring + SCALES_AT + stage * Scales::BYTES}.fill_with_ones(threadIdx.x);
  join_chain();
  for (bsk_group_cursor at = bsk_first_group(&product, blockIdx.x);
       bsk_find_group(&product, COLS, &at); at.index += gridDim.x) {
    const bsk_grouped_tile place = bsk_grouped_tile_at(&product, COLS, &at);
    Tile tile(product, place, ring);
    GroupedSums acc = {};
    if (product.a.type == BSK_BF16)
      tile.multiply<BSK_BF16, false>(acc);
    else if (product.a.type == BSK_F16)
      tile.multiply<BSK_F16, false>(acc);
    else
      tile.multiply<BSK_F16, true>(acc);
    const GroupedEpilogue epilogue(product, place, 0, shared, 0);
    epilogue.scale(acc);
    epilogue.store(acc);
    __syncthreads();
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_grouped_sm80 =
    BSK_KERNEL(bsk::multiply_groups, bsk::THREADS, bsk::SHARED_BYTES);
