// The gradients of the bias and of the relative bias with mma.sync, for every type and head size.
// host_device/bias_gradients.h says how their work is split.
//
// A CTA recomputes 64 x 64 scores at a time, a strip to a warp. Shared memory holds one tile each
// of Q, K, d_out and V; Q and d_out stay while their queries do. There is no second stage: the
// biases are read while the copies fly, and the other CTAs on the SM fill the rest of the wait.
//
// The keys are dealt to the tensor cores so that a thread gets four runs of eight adjacent scores,
// which it can load and store as vectors:
//
//     keys        0 .. 7   8 .. 15  16 .. 23  24 .. 31  32 .. 39  ...
//     upper row   lane 0   lane 1   lane 2    lane 3    lane 0         runs 0 and 2
//     lower row   the same, eight rows down                            runs 1 and 3
#include "attention/bias_sums.cuh"
#include "attention/bias_visits.cuh"
#include "attention/padded_tiles.cuh"
#include "common/overlap.cuh"

namespace bsk {
namespace {

constexpr int THREADS = 4 * WARP, SIDE = BSK_STEP, RUN = 8, RUNS = 4, SCORES = RUN * RUNS;
constexpr int ROW_BYTES = 256; // longer tokens take several rounds

// Only Hopper's shared memory holds that many CTAs, so elsewhere they may have more registers.
#if __CUDA_ARCH__ == 900
constexpr int RESIDENCY = BSK_BIAS_RESIDENCY;
#else
constexpr int RESIDENCY = 2;
#endif

// ldmatrix reads pairs of keys that are eight apart, which the skew puts into different banks.
using Tokens = PaddedTile<SIDE, ROW_BYTES, 2 * BSK_CHUNK_BYTES>;
using Sums = RelativeSums<SIDE, THREADS>;

struct Shared {
  Tokens rows[2]; // Q and d_out
  union {
    Tokens cols[2]; // K and V
    Sums::Tile dS;
  };
  Visits visits;
  bsk_bias_work work; // here, as the main loop needs the registers
};

static_assert(BSK_BIAS_RESIDENCY * (sizeof(Shared) + 1024) <= 228 << 10);

BSK_DEVICE Shared &shared() {
  extern __shared__ __align__(16) uint8_t shared_memory[];
  return *reinterpret_cast<Shared *>(shared_memory);
}

// Arrays of scores are in the order of the runs, and products in that of the tensor cores.
BSK_DEVICE constexpr int sum_of(int score) {
  return score / (2 * RUN) * 16 + score % RUN / 2 * 4 + score / RUN % 2 * 2 + score % 2;
}
BSK_DEVICE int run_row(int run) { return threadIdx.x / WARP * BSK_STRIP + row_of(2 * (run % 2)); }
BSK_DEVICE int run_col(int run) { return run / 2 * 32 + lane_index() % 4 * RUN; }

// Calls visit(run, its scores). The code is long, so the runs rotate past one copy of it.
template <class Visit> BSK_DEVICE void for_each_run(float (&scores)[SCORES], Visit visit) {
#pragma unroll 1
  for (int run = 0; run < RUNS; run++) {
    float own[RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++) own[i] = scores[i];
    visit(run, own);
#pragma unroll
    for (int i = 0; i < SCORES; i++) scores[i] = i + RUN < SCORES ? scores[i + RUN] : own[i % RUN];
  }
}

// Adds the elements from `first` on of the row at `offset`, each clipped to 0 .. last.
BSK_DEVICE void add_run(float (&terms)[RUN], const bsk_attention_tensor &tensor, int64_t offset,
                        int first, int last) {
  const auto at = [&](int i) {
    return offset + bsk_clamp(first + i, 0, last) * tensor.view.col_stride;
  };
  if (tensor.view.type == BSK_F32) {
#pragma unroll
    for (int i = 0; i < RUN; i++)
      terms[i] += __ldg(static_cast<const float *>(tensor.data) + at(i));
  } else {
#pragma unroll
    for (int i = 0; i < RUN; i++)
      terms[i] +=
          unpack_pair(tensor.view.type, __ldg(static_cast<const uint16_t *>(tensor.data) + at(i)))
              .x;
  }
}

// A thread's share of one visit. Bit i of `seen` is set if nothing hides score i.
struct Tile {
  const bsk_attention_call &call;
  const Visit &visit;
  bsk_band band = visit.band;

  BSK_DEVICE int query_of(int run) const { return visit.queries.row + run_row(run); }
  BSK_DEVICE int key_of(int run) const { return visit.key + run_col(run); }

  BSK_DEVICE int64_t locate(const bsk_view &view, int run) const {
    return bsk_view_locate(&view, visit.queries.batch, visit.queries.head, query_of(run),
                           key_of(run));
  }

  static BSK_DEVICE unsigned first_of_run(int count) {
    return (1u << bsk_clamp(count, 0, RUN)) - 1;
  }

  BSK_DEVICE bool has_small_blocks() const {
    const bsk_view &layout = call.layouts[BSK_BY_QUERIES];
    return min(layout.block_height, layout.block_width) < SIDE;
  }

  // What the layout, the blocks' lengths and the mask leave of a run's `seen` keys.
  BSK_DEVICE unsigned seen_in_run(int run, unsigned seen) const {
    const bsk_walk_item query = {visit.queries.batch, visit.queries.head / call.pattern_group,
                                 query_of(run)};
    const int key = key_of(run);
    if (has_small_blocks() &&
        next_stored<false>(call.layouts[BSK_BY_QUERIES], query, 1, key) != key)
      return 0;
    seen &= first_of_run(bsk_valid_keys_end(&call, query.batch, key) - key);
    const int64_t in_mask = call.mask.data ? locate(call.mask.view, run) : -1;
    if (in_mask < 0) return seen;
    const uint8_t *hides = static_cast<const uint8_t *>(call.mask.data) + in_mask;
    unsigned hidden = 0;
#pragma unroll
    for (int i = 0; i < RUN; i++, hides += call.mask.view.col_stride)
      hidden |= ((seen >> i & 1 ? __ldg(hides) : 0) != 0) << i;
    return seen & ~hidden;
  }

  BSK_DEVICE unsigned find_seen() const {
    unsigned seen = ~0u;
    if (!bsk_band_covers(band, 0, SIDE, 0, SIDE)) {
      seen = 0;
#pragma unroll
      for (int run = 0; run < RUNS; run++) {
        const int row = run_row(run), col = run_col(run);
        const int end = row < band.rows ? min(row + band.highest + 1, band.cols) : 0;
        seen |= (first_of_run(end - col) & ~first_of_run(row + band.lowest - col)) << RUN * run;
      }
    }
    if (!has_small_blocks() && !call.key_block_lengths && !call.mask.data) return seen;
#pragma unroll 1
    for (int run = 0; run < RUNS; run++) // each run's bits leave below, and come back above
      seen = seen >> RUN | (seen % 256 ? seen_in_run(run, seen % 256) : 0) << (SCORES - RUN);
    return seen;
  }

  // `first` is this thread's first element, and `pitch` leads from one row to the next.
  template <bsk_type TYPE>
  static BSK_DEVICE void load_vectors(float (&terms)[SCORES], const uint16_t *first,
                                      int64_t pitch) {
#pragma unroll
    for (int run = 0; run < RUNS; run++) {
      const uint4 vector =
          __ldg(reinterpret_cast<const uint4 *>(first + run % 2 * 8 * pitch + run / 2 * 32));
      const uint32_t pairs[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
      for (int i = 0; i < RUN; i += 2) {
        const float2 pair = unpack_pair<TYPE>(pairs[i / 2]);
        terms[RUN * run + i] = pair.x, terms[RUN * run + i + 1] = pair.y;
      }
    }
  }

  template <class Element, class Widen>
  static BSK_DEVICE void add_rows(float (&terms)[SCORES], const Element *first, int64_t pitch,
                                  unsigned seen, Widen widen) {
    const Element *const rows[2] = {first, first + 8 * pitch};
    Element elements[SCORES];
#pragma unroll
    for (int i = 0; i < SCORES; i++)
      elements[i] = seen >> i & 1 ? __ldg(rows[i / RUN % 2] + i / (2 * RUN) * 32 + i % RUN) : 0;
#pragma unroll
    for (int i = 0; i < SCORES; i++) terms[i] += widen(elements[i]);
  }

  // Of a bias that lies as vectors. The next tile's is on its way when it is needed.
  BSK_DEVICE void load_bias(float (&terms)[SCORES]) const {
    const bsk_view &view = call.bias.view;
    const uint16_t *first = static_cast<const uint16_t *>(call.bias.data) + visit.corners[0] +
                            run_row(0) * view.row_stride + run_col(0);
    prefetch_to_l2(first + SIDE + lane_index() % 2 * 8 * view.row_stride);
    if (view.type == BSK_F16)
      load_vectors<BSK_F16>(terms, first, view.row_stride);
    else
      load_vectors<BSK_BF16>(terms, first, view.row_stride);
  }

  // Either bias, however else it lies.
  BSK_DEVICE void add_bias(float (&terms)[SCORES], bool is_relative, Cover cover,
                           unsigned seen) const {
    const bsk_attention_tensor &tensor = is_relative ? call.relative : call.bias;
    const bsk_view &view = tensor.view;
    const int64_t pitch = view.row_stride - (is_relative && cover == Cover::ROWS);
    const int64_t row = visit.corners[is_relative] + run_row(0) * pitch;
    if (cover == Cover::ROWS && view.type == BSK_F32) {
      add_rows(terms, static_cast<const float *>(tensor.data) + row + run_col(0), pitch, seen,
               [](float element) { return element; });
    } else if (cover == Cover::ROWS) {
      add_rows(terms, static_cast<const uint16_t *>(tensor.data) + row + run_col(0), pitch, seen,
               [&](uint16_t element) { return unpack_pair(view.type, element).x; });
    } else if (cover == Cover::CONSTANT) {
      const auto of_half = [&](int half) {
        return run_row(half) < band.rows ? load_wide(tensor, row + half * 8 * pitch) : 0;
      };
      const float ends[2] = {of_half(0), of_half(1)};
#pragma unroll
      for (int i = 0; i < SCORES; i++) terms[i] += ends[i / RUN % 2];
    } else {
      for_each_run(terms, [&](int run, float (&own)[RUN]) {
        if ((seen >> RUN * run) % 256 == 0) return;
        const bsk_walk_item query = {visit.queries.batch, visit.queries.head, query_of(run)};
        const int64_t offset = is_relative ? bsk_relative_row(&call, query) : locate(view, run);
        if (offset >= 0)
          add_run(own, tensor, offset, is_relative ? visit.entry + run_col(run) - run_row(run) : 0,
                  static_cast<int>(view.cols) - 1 - (is_relative ? 0 : key_of(run)));
      });
    }
  }

  BSK_DEVICE int token_bytes(int which) const {
    return static_cast<int>((which ? call.v : call.k).view.cols) * wide_bytes(call.q.view);
  }

  // Q and K, or d_out and V, from their byte `byte` on.
  BSK_DEVICE void copy(int which, int byte, bool with_rows) const {
    const char *const tokens[2] = {visit.tokens[BSK_BY_QUERIES][which],
                                   visit.tokens[BSK_BY_KEYS][which]};
    const int bytes = token_bytes(which) - byte, shift = bytes <= 64 ? 2 : bytes <= 128 ? 3 : 4;
    const auto copy_side = [&](Tokens &tile, bsk_side side, const bsk_view &view, int count) {
      const int64_t pitch = view.row_stride * wide_bytes(call.q.view);
      tile.copy(tokens[side] + Tokens::first_of_warp() * pitch + byte, pitch,
                count - Tokens::first_of_warp(), bytes, shift);
    };
    if (with_rows)
      copy_side(shared().rows[which], BSK_BY_QUERIES, (which ? call.d_out : call.q).view,
                band.rows);
    copy_side(shared().cols[which], BSK_BY_KEYS, (which ? call.v : call.k).view, band.cols);
    copy_commit();
  }

  BSK_DEVICE void add_round(float (&acc)[SCORES], int which, int bytes) const {
    const int column = lane_index() % 8;
    const uint32_t strip = shared().rows[which].strip();
    const uint32_t own =
        shared().cols[which].address(column / 2 * RUN + lane_index() / 16 * 2 + column % 2) +
        lane_index() / 8 % 2 * BSK_CHUNK_BYTES;
    const auto columns = [&](int i) { return own + Tokens::offset(i / 2 * 32 + i % 2 * 4); };
    if (call.q.view.type == BSK_BF16)
      add_dots<Product::BF16>(acc, strip, columns, bytes);
    else if (call.q.view.type == BSK_F16)
      add_dots<Product::F16>(acc, strip, columns, bytes);
    else if (call.allows_tf32)
      add_dots<Product::TF32>(acc, strip, columns, bytes);
    else
      add_dots<Product::F32>(acc, strip, columns, bytes);
  }

  // The first round of both products is on its way already.
  BSK_DEVICE void multiply(float (&acc)[SCORES], int which) const {
#pragma unroll
    for (int i = 0; i < SCORES; i++) acc[i] = 0;
#pragma unroll 1
    for (int byte = 0; byte < token_bytes(which); byte += ROW_BYTES) {
      if (byte) {
        __syncthreads();
        copy(which, byte, true);
      }
      if (byte || !which) {
        copy_wait<0>();
        __syncthreads();
      }
      add_round(acc, which, min(token_bytes(which) - byte, ROW_BYTES));
    }
  }

  // The probability of `score` is 2^((score - lse) log2(e) - rest).
  struct Row {
    float lse, rest, delta;
  };

  BSK_DEVICE Row row(int half) const {
    const int64_t padded = visit.padded + run_row(half);
    if (call.vectorised) return {0, call.lse2[padded], call.deltas[padded]};
    if (run_row(half) >= band.rows) return {};
    const float lse = call.lse[visit.in_lse + run_row(half)];
    return {lse == -INFINITY ? 0 : lse, call.lse_residuals[padded] * LOG2_E, call.deltas[padded]};
  }

  // Adds the gradient of the scores. `has_rows` says that the last call had the same queries.
  BSK_DEVICE void add_dS(float (&dS)[SCORES], bool has_rows) const {
    const Row rows[2] = {row(0), row(1)};
    const Cover covers[2] = {visit.covers[0], visit.covers[1]};
    __syncthreads();
#pragma unroll
    for (int which = 0; which < 2; which++)
      copy(which, 0, !has_rows || token_bytes(which) > ROW_BYTES);
    const unsigned seen = find_seen();
    float P[SCORES] = {}, products[SCORES];
    if (covers[0] == Cover::VECTORS) load_bias(P);
    const bool is_bias_done = covers[0] == Cover::VECTORS || covers[0] == Cover::NOTHING;
#pragma unroll 1
    for (int which = is_bias_done; which < (covers[1] == Cover::NOTHING ? 1 : 2); which++)
      add_bias(P, which, which ? covers[1] : covers[0], seen);

    multiply(products, 0);
    scale_and_cap(products, call);
#pragma unroll
    for (int i = 0; i < SCORES; i++) {
      const Row own = rows[i / RUN % 2];
      const float exponent = __fadd_rn(products[sum_of(i)], P[i]) - own.lse;
      P[i] = power_of_two(fmaf(exponent, LOG2_E, -own.rest));
    }
    multiply(products, 1);
#pragma unroll
    for (int i = 0; i < SCORES; i++) // what is hidden may be NaN
      if (seen >> i & 1) dS[i] = fmaf(P[i], products[sum_of(i)] - rows[i / RUN % 2].delta, dS[i]);
  }
};

template <bsk_type TYPE>
BSK_DEVICE void store_vectors(const float (&dS)[SCORES], uint16_t *first, int64_t pitch) {
#pragma unroll
  for (int run = 0; run < RUNS; run++) {
    const auto pair = [&](int i) {
      return pack_pair<TYPE>(dS[RUN * run + i], dS[RUN * run + i + 1]);
    };
    *reinterpret_cast<uint4 *>(first + run % 2 * 8 * pitch + run / 2 * 32) = {pair(0), pair(2),
                                                                              pair(4), pair(6)};
  }
}

// Stores `count` values, or the whole run if that is more.
BSK_DEVICE void store_run(const float (&values)[RUN], bsk_type type, void *array, int64_t offset,
                          int64_t stride, int count) {
  auto *vectors = reinterpret_cast<float4 *>(static_cast<float *>(array) + offset);
  if (type == BSK_F32 && stride == 1 && count >= RUN && is_aligned(vectors)) {
    vectors[0] = {values[0], values[1], values[2], values[3]};
    vectors[1] = {values[4], values[5], values[6], values[7]};
    return;
  }
#pragma unroll
  for (int i = 0; i < RUN; i++, offset += stride)
    if (i < count) store_wide(type, array, offset, values[i]);
}

BSK_DEVICE void store_tile(float (&dS)[SCORES], const bsk_bias_call &own, bsk_bias_work work,
                           const Visit &visit) {
  const bsk_view &view = own.call.bias.view;
  if (visit.covers[0] == Cover::VECTORS && !own.sums) {
    uint16_t *first = static_cast<uint16_t *>(own.call.d_bias) + visit.corners[0] +
                      run_row(0) * view.row_stride + run_col(0);
    if (is_aligned(first))
      return view.type == BSK_F16 ? store_vectors<BSK_F16>(dS, first, view.row_stride)
                                  : store_vectors<BSK_BF16>(dS, first, view.row_stride);
  }
  for_each_run(dS, [&](int run, float (&values)[RUN]) {
    const int query = work.tile.row + run_row(run), key = visit.key + run_col(run);
    if (query >= own.tiling.rows || key >= own.tiling.cols) return;
    const int64_t offset =
        own.sums ? int64_t{run_row(run)} * own.tiling.cols + key
                 : bsk_view_locate(&view, work.tile.batch, work.tile.head, query, key);
    if (offset >= 0)
      store_run(values, own.sums ? BSK_F32 : view.type,
                own.sums ? bsk_bias_sums(&own, work) : own.call.d_bias, offset,
                own.sums ? 1 : view.col_stride, own.tiling.cols - key);
  });
}

BSK_DEVICE void add_to_sums(Sums &sums, const float (&dS)[SCORES], int corner) {
  if (sums.is_clipped(corner)) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < SCORES; i++) sum += dS[i];
    return sums.add_to_end(corner, sum);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < SCORES; i++)
    shared().dS[run_row(i / RUN)][run_col(i / RUN) + i % RUN] = dS[i];
  __syncthreads();
  sums.add(shared().dS, corner);
}

__global__ void __launch_bounds__(THREADS, RESIDENCY)
    bias_gradient(const __grid_constant__ bsk_bias_call own) {
  const bsk_bias_work &work = shared().work;
  Visits &visits = shared().visits;
  if (threadIdx.x == 0) shared().work = bsk_bias_work_of(&own.tiling, blockIdx.x), visits.next = {};
  __syncthreads();
  await_earlier_kernels();
  Sums sums(own, work);
  int in_memory = -1; // the sharer whose rows are
  float dS[SCORES] = {};
#pragma unroll 1
  for (bool is_over = false; !is_over;) {
    if (threadIdx.x < WARP) visits.find_more(own, work);
    __syncthreads();
#pragma unroll 1
    for (unsigned left = visits.wanted; left; left &= left - 1) {
      const Visit &visit = visits.visits[__ffs(left) - 1];
      if (visit.has_scores) {
        Tile{own.call, visit}.add_dS(dS, in_memory == visit.sharer);
        in_memory = visit.sharer;
      }
      if (own.tiling.is_relative)
        add_to_sums(sums, dS, visit.entry);
      else if (visit.stores_tile)
        store_tile(dS, own, work, visit);
      else
        continue;
#pragma unroll
      for (float &sum : dS) sum = 0;
    }
    is_over = visits.is_over;
    __syncthreads();
  }
  sums.finish(shared().dS);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_attention_sm80_bias_kernel =
    BSK_KERNEL(bsk::bias_gradient, bsk::THREADS, sizeof(bsk::Shared));
