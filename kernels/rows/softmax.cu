// Softmax and its gradient, in one read and one write while a row fits in its threads' registers.
//
// A longer row is read in rounds, from its end, so that the first round is the one that stays in
// registers. The others are read again, the most recent first, which mostly finds them in L2.
// Such a CTA has its SM to itself, and memory rests while it computes. So the forward pass stages
// a dense row that fits in shared memory: all its loads are then in flight at once, and two smaller
// CTAs may take turns. Each thread reads back only the pieces that it staged.
//
// Threads meet only to combine a row's maximum and sum. Each writes just what it has read, so the
// output may replace an input.
#include "common/ampere.cuh"
#include "rows/partition.cuh"

namespace bsk {
namespace {

constexpr int HELD = BSK_SOFTMAX_PIECES;

// exp(value - maximum), and 0 in a row of minus infinity. Subtracting first keeps large scores
// exact.
BSK_DEVICE float relative_exp(float value, float own_max) {
  return power_of_two((value - (own_max == Max::IDENTITY ? 0 : own_max)) * LOG2_E);
}

template <class Access, int N> BSK_DEVICE auto last_round(const Share<Access, N> &share) {
  const auto length = share.round_length();
  return share.visible_ahead > length ? (share.visible_ahead - 1) / length * length : 0;
}

template <int COUNT, class Visit>
BSK_DEVICE void for_each(float (&held)[HELD][COUNT], Visit visit) {
#pragma unroll
  for (int i = 0; i < HELD * COUNT; i++) visit(held[i / COUNT][i % COUNT]);
}

// The CTA has one row, so its pieces lie in order.
template <class Access> BSK_DEVICE Chunk &staged_piece(int32_t ahead) {
  extern __shared__ Chunk row[];
  return row[static_cast<uint32_t>(ahead) / Access::COLS + threadIdx.x];
}

template <class Access>
BSK_DEVICE void stage_row(const bsk_array &in, const Share<Access, HELD> &share) {
  const int64_t first = bsk_offset_along(&in.view, &share, share.start);
  const auto part = [&](int32_t ahead) { return share.in_row(in, ahead, 0, first + ahead); };
  bool has_parts = false;
  for (int32_t ahead = 0; ahead < share.visible_ahead; ahead += share.stride) {
    if (part(ahead).is_whole())
      copy_async(shared_address(&staged_piece<Access>(ahead)), part(ahead).first);
    has_parts |= !part(ahead).is_whole();
  }
  copy_commit();
  for (int32_t ahead = 0; has_parts && ahead < share.visible_ahead; ahead += share.stride)
    if (!part(ahead).is_whole()) staged_piece<Access>(ahead) = part(ahead).load_singly();
  copy_wait<0>();
}

template <class Access>
BSK_DEVICE void load_scores(const bsk_softmax_call &call, const Share<Access, HELD> &share,
                            typename Access::Position ahead, float (&scores)[HELD][Access::COUNT]) {
  typename Access::Raw raws[HELD] = {};
  if constexpr (Access::STAGED)
    share.for_each_piece(call.in.view, ahead, share.visible_ahead, [&](int piece, int64_t) {
      raws[piece] = staged_piece<Access>(ahead + piece * share.stride);
    });
  else
    share.load(call.in, ahead, raws);
#pragma unroll
  for (int piece = 0; piece < HELD; piece++) Access::unpack(raws[piece], scores[piece]);
  // Fused with the subtraction that follows, the maximum would no longer cancel itself.
  for_each(scores, [&](float &score) { score = __fmul_rn(score, call.scale); });
  share.mask(ahead, scores, Max::IDENTITY);
}

template <class Access>
__global__ void __launch_bounds__(BSK_SOFTMAX_THREADS)
    forward(const __grid_constant__ bsk_softmax_call call) {
  __shared__ float maxima[BSK_SOFTMAX_THREADS], sums[BSK_SOFTMAX_THREADS];
  const Share<Access, HELD> share(call.partition, call.in.view, call.diagonal, call.out.view);
  if (share.is_spare) return;
  if constexpr (Access::STAGED) stage_row(call.in, share);
  float held[HELD][Access::COUNT], own_max = Max::IDENTITY, sum = 0;
  auto ahead = last_round(share);
  while (true) {
    load_scores(call, share, ahead, held);
    const float earlier_max = own_max;
    for_each(held, [&](float score) { own_max = Max::of(own_max, score); });
    sum *= relative_exp(earlier_max, own_max);
    for_each(held, [&](float &score) { sum += score = relative_exp(score, own_max); });
    if (ahead == 0) break;
    ahead -= share.round_length();
  }

  const float row_max = share.template combine<Max>(own_max, maxima);
  const float to_row = relative_exp(own_max, row_max);
  const float row_sum = share.template combine<Sum>(sum * to_row, sums);
  const float inverse = row_sum == 0 ? 0 : __frcp_rn(row_sum), factor = to_row * inverse;
  for_each(held, [&](float &weight) { weight *= factor; });
  while (true) {
    share.store(call.out, ahead, held);
    ahead += share.round_length();
    if (ahead >= share.stored_ahead) break;
    load_scores(call, share, ahead, held);
    for_each(held, [&](float &score) { score = relative_exp(score, row_max) * inverse; });
  }
}

template <class Access>
__global__ void __launch_bounds__(BSK_SOFTMAX_THREADS)
    backward(const __grid_constant__ bsk_softmax_call call) {
  constexpr int N = Access::SKEWED ? HELD - 1 : HELD; // the edges take a piece's registers
  __shared__ float sums[BSK_SOFTMAX_THREADS];
  const Share<Access, N> share(call.partition, call.in.view, call.diagonal, call.out.view);
  if (share.is_spare) return;
  typename Access::Raw raw_y[N], raw_dy[N];
  float y[Access::COUNT], dy[Access::COUNT], sum = 0;
  auto ahead = last_round(share);
  while (true) {
    share.load(call.in, ahead, raw_y);
    share.load(call.gradient, ahead, raw_dy);
#pragma unroll
    for (int piece = 0; piece < N; piece++) {
      Access::unpack(raw_y[piece], y);
      Access::unpack(raw_dy[piece], dy);
#pragma unroll
      for (int i = 0; i < Access::COUNT; i++)
        if (share.sees(ahead, piece, i)) sum += y[i] * dy[i];
    }
    if (ahead == 0) break;
    ahead -= share.round_length();
  }

  const float row_sum = share.template combine<Sum>(sum, sums);
  while (true) {
    share.for_each_piece(call.out.view, ahead, share.stored_ahead, [&](int piece, int64_t at) {
      Access::unpack(raw_y[piece], y);
      Access::unpack(raw_dy[piece], dy);
#pragma unroll
      for (int i = 0; i < Access::COUNT; i++)
        y[i] = share.sees(ahead, piece, i) ? call.scale * y[i] * (dy[i] - row_sum) : 0;
      share.store_piece(call.out, ahead, piece, at, y);
    });
    ahead += share.round_length();
    if (ahead >= share.stored_ahead) break;
    share.load(call.in, ahead, raw_y);
    share.load(call.gradient, ahead, raw_dy);
  }
}

} // namespace
} // namespace bsk

#define KERNEL(name, ...) BSK_KERNEL(bsk::name<__VA_ARGS__>, BSK_SOFTMAX_THREADS, 0)
#define PER_TYPE(name, Access)                                                                     \
  {KERNEL(name, bsk::Access<BSK_F16>), KERNEL(name, bsk::Access<BSK_BF16>),                        \
   KERNEL(name, bsk::Access<BSK_F32>)}
#define KERNELS(name) KERNEL(name, bsk::Singly), PER_TYPE(name, Along), PER_TYPE(name, Skewed)

const bsk_row_kernels bsk_softmax_kernels = {KERNELS(forward), PER_TYPE(forward, Staged), {}, {}};
const bsk_row_kernels bsk_softmax_backward_kernels = {KERNELS(backward), {}, {}, {}};
