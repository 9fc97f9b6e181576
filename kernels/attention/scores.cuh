// What the tensor-core kernels do to a warp's strip of 16 rows of scores.
//
// mma.sync and wgmma spread sums over a warp alike. Each patch of 16 columns gives a thread eight:
// two neighbours in its upper row, the two below them in its lower row, and the same 8 columns on.
#pragma once

#include <math.h>

#include "attention/kv_iterator.cuh"
#include "common/elements.cuh"

namespace bsk {

BSK_DEVICE constexpr int half_of(int sum) { return sum / 2 % 2; }
BSK_DEVICE int row_of(int sum) { return lane_index() / 4 + 8 * half_of(sum); }
BSK_DEVICE int col_of(int sum) { return sum / 4 * 8 + lane_index() % 4 * 2 + sum % 2; }

// Tiles in shared memory are boxes of 64 elements, each with swizzled rows of 128 bytes.
constexpr int BOX = BSK_ATTENTION_BOX, BOX_ROW_BYTES = 128;

template <int ROWS> BSK_DEVICE uint32_t element_address(uint32_t tile, int row, int col) {
  return tile + col / BOX * ROWS * BOX_ROW_BYTES +
         swizzle(row * BOX_ROW_BYTES + col % BOX * 2, BOX_ROW_BYTES);
}

// This lane's address for loading or storing the 16 x 16 elements at (row, col) as four matrices.
template <int ROWS> BSK_DEVICE uint32_t patch_address(uint32_t tile, int row, int col) {
  const uint32_t first = element_address<ROWS>(0, lane_index() % 16, lane_index() / 16 * 8);
  return tile + (first ^ col % BOX * 2) + (col / BOX * ROWS + row) * BOX_ROW_BYTES;
}

// Rounds sums to the left operand of the next product.
template <bsk_type TYPE, int COUNT>
BSK_DEVICE void pack(uint32_t (&operand)[COUNT / 8][4], const float (&acc)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 2)
    operand[i / 8][i / 2 % 4] = pack_pair<TYPE>(acc[i], acc[i + 1]);
}

template <int COUNT> BSK_DEVICE void scale_rows(float (&acc)[COUNT], float upper, float lower) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) acc[i] *= half_of(i) ? lower : upper;
}

// Where a warp's scores lie: `row` is its first, and `head` is the queries'.
struct Strip {
  int batch, head, row;
};

// Calls visit(sum, element) for each of a thread's scores that a mask or a bias stores.
template <bsk_side SIDE, int COUNT, class Element, class Visit>
BSK_DEVICE void visit_stored(const bsk_attention_tensor &extra, Strip strip, Step step,
                             Visit visit) {
  constexpr bool BY_KEYS = SIDE == BSK_BY_KEYS;
  const bsk_view &view = extra.view;
  const unsigned rows = BY_KEYS ? view.cols : view.rows, cols = BY_KEYS ? view.rows : view.cols;
  const int64_t row_stride = BY_KEYS ? view.col_stride : view.row_stride;
  const int64_t col_stride = BY_KEYS ? view.row_stride : view.col_stride;

  // Lane i searches for patch i.
  const unsigned row = strip.row, col = step.token<2 * COUNT>(lane_index() % (COUNT / 8) * 16);
  int64_t found = -1;
  if (row < rows && col < cols)
    found =
        bsk_view_locate(&view, strip.batch, strip.head, BY_KEYS ? col : row, BY_KEYS ? row : col);

  const Element *first = static_cast<const Element *>(extra.data) +
                         (row + row_of(0)) % BSK_STRIP * row_stride +
                         (row + col_of(0)) % BSK_STRIP * col_stride;
  const int rows_left = rows - row - row_of(0);
#pragma unroll
  for (int patch = 0; patch < COUNT / 8; patch++) {
    const int64_t corner = __shfl_sync(ALL_LANES, found, patch);
    const int cols_left = cols - __shfl_sync(ALL_LANES, col, patch) - col_of(0);
    if (corner < 0) continue;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const int y = 8 * half_of(i), x = i / 4 * 8 + i % 2;
      const bool exists = y < rows_left && x < cols_left;
      visit(8 * patch + i,
            exists ? __ldg(first + corner + y * row_stride + x * col_stride) : Element{});
    }
  }
}

template <bsk_type TYPE, bsk_side SIDE, int COUNT>
BSK_DEVICE void apply_extras(float (&S)[COUNT], const bsk_attention_call &call, Strip strip,
                             Step step) {
  if (call.bias.view.type == BSK_F32)
    visit_stored<SIDE, COUNT, float>(call.bias, strip, step,
                                     [&](int i, float bias) { S[i] += bias; });
  if (call.bias.view.type == TYPE)
    visit_stored<SIDE, COUNT, uint16_t>(
        call.bias, strip, step, [&](int i, uint16_t bias) { S[i] += unpack_pair<TYPE>(bias).x; });
  if (call.mask.data)
    visit_stored<SIDE, COUNT, uint8_t>(call.mask, strip, step, [&](int i, uint8_t hides) {
      if (hides) S[i] = -INFINITY;
    });
}

// Hides the keys past the lengths of their blocks. A strip lies in one block, and so does a
// quarter.
template <bsk_side SIDE, int COUNT>
BSK_DEVICE void hide_invalid_keys(float (&S)[COUNT], const bsk_attention_call &call, Strip strip,
                                  Step step) {
  constexpr int QUARTER = COUNT / 4;
  const int first = SIDE == BSK_BY_KEYS ? strip.row : bsk_span_col(step.quarter);
  const int own_valid = bsk_valid_keys_end(&call, strip.batch, first) - first;
#pragma unroll
  for (int quarter = 0; quarter < 4; quarter++) {
    const int valid = SIDE == BSK_BY_KEYS ? own_valid - row_of(0)
                                          : __shfl_sync(ALL_LANES, own_valid, quarter) - col_of(0);
#pragma unroll
    for (int i = 0; i < QUARTER; i++)
      if ((SIDE == BSK_BY_KEYS ? 8 * half_of(i) : i / 4 * 8 + i % 2) >= valid)
        S[quarter * QUARTER + i] = -INFINITY;
  }
}

// Applies the band, the lengths, the mask and the bias to the products Q K^T. Returns the positive
// factor that they still lack, which for a full step is all there is to do. It leaves out log2(e),
// because the lowest float is a common bias, and that product would overflow.
template <bsk_type TYPE, bsk_side SIDE, int COUNT>
BSK_DEVICE float mask_scores(float (&S)[COUNT], const bsk_attention_call &call, Strip strip,
                             Step step) {
  constexpr int CUT = BSK_SPAN_PARTIAL | BSK_SPAN_EXTRAS;
  if (__builtin_expect(!step.has(CUT | BSK_SPAN_SHORT), true)) return call.scale;
  // The shuffles keep all that follows from being worked out ahead of the main loop, where there
  // are no registers to keep it in. For that, addresses are derived from the strip's row.
  strip = {static_cast<int>(uniform(strip.batch)), static_cast<int>(uniform(strip.head)),
           static_cast<int>(uniform(strip.row))};
  const bool is_cut = step.has(CUT);
  if (is_cut) scale_rows(S, call.scale, call.scale);
  if (step.has(BSK_SPAN_EXTRAS)) apply_extras<TYPE, SIDE>(S, call, strip, step);
  if (step.has(BSK_SPAN_SHORT)) hide_invalid_keys<SIDE>(S, call, strip, step);
  if (!is_cut) return call.scale;

  const bsk_band band = bsk_band_of(&call, SIDE, strip.batch);
  const bsk_range reach[2] = {bsk_band_reach(band, strip.row + row_of(0), 1),
                              bsk_band_reach(band, strip.row + row_of(2), 1)};
#pragma unroll
  for (int patch = 0; patch < COUNT / 8; patch++) {
    const int col = step.token<2 * COUNT>(16 * patch) + col_of(0);
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const bsk_range seen = reach[half_of(i)];
      const int ahead = i / 4 * 8 + i % 2;
      if (ahead < seen.first - col || ahead >= seen.end - col) S[8 * patch + i] = -INFINITY;
    }
  }
  return 1;
}

template <int COUNT> BSK_DEVICE void hide_quarters(float (&S)[COUNT], unsigned hidden) {
  if (!hidden) return;
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    if (hidden >> (i / (COUNT / 4)) & 1) S[i] = -INFINITY;
}

// The online softmax of a thread's two rows.
//
// Weights are relative to a peak that trails the row's maximum: it moves only when a weight would
// pass 2^HEADROOM. Most steps then need no shuffle, and leave the earlier sums as they are.
struct Softmax {
  static constexpr float HEADROOM = 8; // far below f16's limit

  float row_max[2] = {-INFINITY, -INFINITY};
  float offsets[2] = {INFINITY, INFINITY}; // -peak * log2(e); infinity if the peak is large
  float row_sum[2] = {0, 0};               // of this thread's columns alone
  float decays[2] = {1, 1};                // by how much the last move shrank earlier weights
  bool moved = false;                      // in the last step, for any row of the warp

  BSK_DEVICE bool has_room(int half, float top, float factor) const {
    return fmaf(top, factor * LOG2_E, offsets[half]) <= HEADROOM;
  }

  // Returns the peak, or 0 while the row has seen nothing.
  BSK_DEVICE float move_max(int half, float top, float factor) {
    top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 1));
    top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 2));
    const float peak =
        has_room(half, top, factor) ? row_max[half] : fmaxf(row_max[half], factor * top);
    const float base = peak == -INFINITY ? 0 : peak;
    decays[half] = power_of_two((row_max[half] - base) * LOG2_E);
    row_sum[half] *= decays[half];
    row_max[half] = peak;
    offsets[half] = fabsf(peak) < BSK_LARGE_SCORE ? -peak * LOG2_E : INFINITY;
    return base;
  }

  // Gives each score's exponent of 2 relative to its peak. The arrays may be one.
  template <int COUNT>
  BSK_DEVICE void absorb(float (&exponents)[COUNT], float (&S)[COUNT], float factor) {
    float tops[2] = {S[0], S[2]}, shifts[2] = {offsets[0], offsets[1]};
#pragma unroll
    for (int i = 0; i < COUNT; i++) tops[half_of(i)] = fmaxf(tops[half_of(i)], S[i]);
    moved = !__all_sync(ALL_LANES, has_room(0, tops[0], factor) && has_room(1, tops[1], factor));
    if (moved) {
      const float bases[2] = {move_max(0, tops[0], factor), move_max(1, tops[1], factor)};
      shifts[0] = -bases[0] * LOG2_E, shifts[1] = -bases[1] * LOG2_E;
      // The fused form below subtracts a rounded peak from an exact product. Around 2^31 that
      // rounding alone would overflow the power, so large scores are rounded like their peak first.
      const bool large = fmaxf(fabsf(bases[0]), fabsf(bases[1])) >= BSK_LARGE_SCORE;
      if (__builtin_expect(__any_sync(ALL_LANES, large), false)) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) S[i] = __fmul_rn(S[i], factor) - bases[half_of(i)];
        factor = 1, shifts[0] = shifts[1] = 0;
      }
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) exponents[i] = fmaf(S[i], factor * LOG2_E, shifts[half_of(i)]);
  }

  // Turns those exponents into weights.
  template <int COUNT> BSK_DEVICE void weigh(float (&exponents)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      exponents[i] = power_of_two(exponents[i]);
      row_sum[half_of(i)] += exponents[i];
    }
  }

  template <int COUNT> BSK_DEVICE void decay(float (&acc)[COUNT]) const {
    if (moved) scale_rows(acc, decays[0], decays[1]);
  }

  // Over all of the row's columns.
  BSK_DEVICE float total(int half) const {
    const float pair = row_sum[half] + __shfl_xor_sync(ALL_LANES, row_sum[half], 1);
    return pair + __shfl_xor_sync(ALL_LANES, pair, 2);
  }

  // Normalises the weighted sums, and stores the log-sum-exp.
  template <int COUNT>
  BSK_DEVICE void finish(float (&acc)[COUNT], const bsk_attention_call &call, Strip strip) const {
    const int rows_left = bsk_sequence_of(&call, BSK_BY_QUERIES, strip.batch).tokens - strip.row;
    const int64_t first = bsk_query_index(&call, strip.batch, strip.head, strip.row);
    float inverses[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float sum = total(half);
      inverses[half] = sum == 0 ? 0 : __fdividef(1, sum);
      if (call.lse && row_of(2 * half) < rows_left && lane_index() % 4 == 0)
        call.lse[first + row_of(2 * half)] = row_max[half] + logf(sum);
    }
    scale_rows(acc, inverses[0], inverses[1]);
  }
};

// The backward pass needs two numbers of each query. These two give the one for a thread's sum.
struct PerRow {
  float values[2];
  BSK_DEVICE PerRow(float upper, float lower) : values{upper, lower} {}
  BSK_DEVICE PerRow(const float *array, const bsk_attention_call &call, Strip strip) {
    array += bsk_padded_query(&call, strip.batch, strip.head, strip.row);
    values[0] = array[row_of(0)], values[1] = array[row_of(2)];
  }
  BSK_DEVICE float2 pair(int sum) const { return {values[half_of(sum)], values[half_of(sum)]}; }
};

struct PerColumn {
  const float2 *first;
  BSK_DEVICE explicit PerColumn(uint32_t array) // in shared memory
      : first(static_cast<const float2 *>(__cvta_shared_to_generic(array + 4 * col_of(0)))) {}
  BSK_DEVICE float2 pair(int sum) const { return first[sum / 4 * 4]; }
};

// Turns scores into the probabilities of the forward pass.
template <int COUNT, class PerQuery>
BSK_DEVICE void recompute_P(float (&S)[COUNT], float factor, PerQuery lse2) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 2) {
    const float2 base = lse2.pair(i);
    S[i] = power_of_two(fmaf(S[i], factor * LOG2_E, -base.x));
    S[i + 1] = power_of_two(fmaf(S[i + 1], factor * LOG2_E, -base.y));
  }
}

// Turns the gradient of the probabilities into that of the scores.
template <int COUNT, class PerQuery>
BSK_DEVICE void through_softmax(float (&dS)[COUNT], const float (&P)[COUNT], PerQuery deltas) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 2) {
    const float2 delta = deltas.pair(i);
    dS[i] = P[i] * (dS[i] - delta.x);
    dS[i + 1] = P[i + 1] * (dS[i + 1] - delta.y);
  }
}

} // namespace bsk
