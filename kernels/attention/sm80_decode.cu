// The forward pass for few queries in a block row, at the speed of memory. See decode_pipeline.cuh
// for its warps and its ring.
//
// Q stays in registers, but for the columns from 128 on. An e4m3 cache is widened to f16 on its way
// from the ring into registers, and then Q is brought into f16's range by a power of two for each
// row.
#include "attention/decode_pipeline.cuh"
#include "matmul/widen_fp8.cuh"

namespace bsk {
namespace {

// The lower and the upper two of four e4m3 values, as f16.
BSK_DEVICE uint2 widen(uint32_t four) {
#if __CUDA_ARCH__ >= 890
  uint2 pairs;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2;"
      "  cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, high; }"
      : "=r"(pairs.x), "=r"(pairs.y)
      : "r"(four));
  return pairs;
#else
  return {widen_pair(__byte_perm(four, 0, 0x1404), BSK_F8_E4M3),
          widen_pair(__byte_perm(four, 0, 0x3424), BSK_F8_E4M3)};
#endif
}

// Turns a thread's share of a row of Q into f16, and returns the factor that it then lacks.
template <int PATCHES>
BSK_DEVICE float fit_to_f16(uint32_t (&Q)[PATCHES][4], int half, bsk_type type) {
  uint32_t largest = 0; // of both halves; magnitudes are ordered as their bits are
#pragma unroll
  for (int i = 0; i < 2 * PATCHES; i++)
    largest = __vmaxu2(largest, Q[i / 2][i % 2 * 2 + half] & 0x7fff7fff);
  largest = max(largest >> 16, largest & 0xffff);
  largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, 1));
  largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, 2));
  constexpr int BIAS = 127, TOP = 14; // the largest element lands in [2^TOP, 2^(TOP + 1))
  const int exponent =
      bsk_clamp(__float_as_int(unpack_pair(type, largest).x) >> 23, 32, 254) - BIAS;
  const float factor = __int_as_float((BIAS + TOP - exponent) << 23);
#pragma unroll
  for (int i = 0; i < 2 * PATCHES; i++) {
    const float2 pair = unpack_pair(type, Q[i / 2][i % 2 * 2 + half]);
    Q[i / 2][i % 2 * 2 + half] = pack_pair<BSK_F16>(pair.x * factor, pair.y * factor);
  }
  return __int_as_float((BIAS - TOP + exponent) << 23);
}

template <bsk_type CACHE, int SIZE> struct Decoder {
  static constexpr bool IS_FP8 = CACHE == BSK_F8_E4M3;
  static constexpr bsk_type TYPE = IS_FP8 ? BSK_F16 : CACHE;
  static constexpr int ELEMENT_BYTES = IS_FP8 ? 1 : 2, PITCH = SIZE + BSK_ROW_STATE;
  static constexpr int ROW_BYTES = BSK_DECODE_ROW_BYTES(SIZE, ELEMENT_BYTES);
  static constexpr int BYTES = BSK_DECODE_FORWARD_BYTES(SIZE, ELEMENT_BYTES);
  static constexpr int PATCHES = SIZE / 16, KEPT = PATCHES < 8 ? PATCHES : 8; // of Q
  using Ring = DecodeRing<ROW_BYTES, bsk_span>;
  using Tokens = typename Ring::Tokens;

  struct Shared {
    union {
      Ring ring;
      float scratch[BSK_DECODE_ROWS * PITCH];
    };
    uint4 parked[PATCHES > KEPT ? (PATCHES - KEPT) * DECODE_THREADS : 1];
    bsk_span notes[Ring::STAGES][BSK_DECODE_WARPS];
    KeyLoader loader;
    Schedule work;
  };
  static_assert(sizeof(Shared) <= BYTES);

  const bsk_decode_call &decode;
  Shared &shared;
  const bsk_decode_tile &tile = shared.work.tile;
  const bsk_attention_call &call = decode.call;
  Warp warp{tile.rows.count};
  uint32_t Q[PATCHES][4] = {};
  float factors[2] = {call.scale, call.scale}, acc[SIZE / 2] = {};
  Softmax softmax = {};

  BSK_DEVICE void prepare_queries() {
    load_queries<IS_FP8>(Q, call, tile.rows, warp.strip_row());
    if constexpr (IS_FP8) {
      const float scale = call.scale * bsk_head_scale(call.key_scales, tile.key_head);
      factors[0] = scale * fit_to_f16(Q, 0, call.q.view.type);
      factors[1] = scale * fit_to_f16(Q, 1, call.q.view.type);
    }
#pragma unroll
    for (int i = KEPT; i < PATCHES; i++) parked(i) = {Q[i][0], Q[i][1], Q[i][2], Q[i][3]};
  }

  BSK_DEVICE uint4 &parked(int patch) const {
    return shared.parked[(patch - KEPT) * DECODE_THREADS + threadIdx.x];
  }

  BSK_DEVICE uint4 queries(int patch) const {
    return patch < KEPT ? uint4{Q[patch][0], Q[patch][1], Q[patch][2], Q[patch][3]} : parked(patch);
  }

  BSK_DEVICE void score(float (&S)[8], const Tokens &keys) const {
#pragma unroll
    for (int i = 0; i < SIZE * ELEMENT_BYTES / 32; i++)
      if constexpr (IS_FP8) {
        uint32_t b[4];
        load_matrices<false>(b, keys.patch(i));
#pragma unroll
        for (int j = 0; j < 4; j++) {
          const uint2 wide = widen(b[j]);
          const uint4 a = queries(2 * i + j / 2);
          mma<TYPE>(S + j % 2 * 4, {a.x, a.y, a.z, a.w}, wide.x, wide.y);
        }
      } else {
        const uint4 a = queries(i);
        add_scores<TYPE>(S, {a.x, a.y, a.z, a.w}, keys.patch(i));
      }
  }

  // From e4m3, ldmatrix gives a thread two columns of two keys. So of each 16 columns, the first
  // four sums are even ones and the others odd ones.
  BSK_DEVICE void add_values(const float (&P)[8], const Tokens &values) {
    if constexpr (IS_FP8) {
      uint32_t a[1][4], b[4];
      pack<TYPE>(a, P);
#pragma unroll
      for (int i = 0; i < SIZE / 16; i++) {
        if (i % 2 == 0) load_matrices<true>(b, values.patch(i / 2));
        const uint2 upper = widen(__byte_perm(b[i % 2 * 2], 0, 0x3120));
        const uint2 lower = widen(__byte_perm(b[i % 2 * 2 + 1], 0, 0x3120));
        mma<TYPE>(acc + 8 * i, a[0], upper.x, lower.x);
        mma<TYPE>(acc + 8 * i + 4, a[0], upper.y, lower.y);
      }
    } else {
      add_weighted<TYPE>(acc, P, values);
    }
  }

  BSK_DEVICE void attend(const Tokens (&pair)[2], bsk_span keys) {
    if (keys & BSK_SPAN_HIDDEN) return;
    float S[8] = {};
    score(S, pair[0]);
    scale_rows(S, factors[0], factors[1]);
    cap_each(S, call);
    if (__builtin_expect(keys & BSK_SPAN_PARTIAL, false))
      mask_keys(S, call, tile.rows, warp.strip_row(), bsk_span_col(keys));
    softmax.absorb(S, S, 1);
    softmax.weigh(S);
    softmax.decay(acc);
    add_values(S, pair[1]);
  }

  BSK_DEVICE void store(float *rows) const {
    store_row_states<SIZE>(rows, softmax);
    if constexpr (IS_FP8) {
      const float scale = bsk_head_scale(call.value_scales, tile.key_head);
#pragma unroll
      for (int i = 0; i < SIZE / 2; i += 2)
        if (i % 8 < 4)
          *reinterpret_cast<float4 *>(rows + row_of(i) * PITCH + i / 8 * 16 + 2 * col_of(0)) = {
              scale * acc[i], scale * acc[i + 4], scale * acc[i + 1], scale * acc[i + 5]};
    } else {
      store_row_sums(rows, acc);
    }
  }

  BSK_DEVICE void run() {
    shared.ring.follow(
        shared.notes, warp, shared.work.steps,
        [&](int step, auto &pair, bsk_span &note) {
          shared.loader.template load<ELEMENT_BYTES>(decode, shared.work, step, pair, note);
        },
        [&] { prepare_queries(); }, [&](const auto &pair, bsk_span keys) { attend(pair, keys); });
    join_warps<Partial, SIZE>(
        shared.scratch, warp, tile.rows.count, [&](float *rows) { store(rows); },
        [&](int row, int col, Partial sums) {
          const int part = shared.work.part;
          if (part >= 0)
            sums.store(bsk_partial_row(&call, part, row), SIZE, col);
          else
            sums.finish(call, bsk_decode_row(tile.rows, row), col);
        });
  }
};

template <bsk_type CACHE, int SIZE>
__global__ void __launch_bounds__(DECODE_THREADS, bsk_decode_residency(BSK_TASK_FORWARD, SIZE))
    decode_forward(const __grid_constant__ bsk_decode_call decode) {
  extern __shared__ __align__(128) uint8_t shared_memory[];
  auto &shared = *reinterpret_cast<typename Decoder<CACHE, SIZE>::Shared *>(shared_memory);
  shared.work.for_each_tile(decode, [&] { Decoder<CACHE, SIZE>{decode, shared}.run(); });
}

} // namespace
} // namespace bsk

#define BSK_SIZED(cache, size)                                                                     \
  BSK_KERNEL((bsk::decode_forward<cache, size>), bsk::DECODE_THREADS,                              \
             (bsk::Decoder<cache, size>::BYTES))
#define BSK_SIZES(cache) {BSK_SIZED(cache, 64), BSK_SIZED(cache, 128), BSK_SIZED(cache, 256)}

const bsk_attention_kernels bsk_attention_decode_forward = {
    {BSK_SIZES(BSK_F16), BSK_SIZES(BSK_BF16)}};
const bsk_kernel bsk_attention_decode_e4m3[3] = BSK_SIZES(BSK_F8_E4M3);
