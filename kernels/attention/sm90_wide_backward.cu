// All three gradients on Hopper, for heads of more than 128 elements. See sm90_key_team.cuh.
//
// For d_q, both warpgroups leave the scores' gradient in shared memory. Each then multiplies all of
// it by half of K's columns, and adds the product to d_q_sums, in whatever order tiles come. The
// speed at which L2 adds sets the pace, so a tile has as many keys as there are registers for.
#include "attention/sm90_key_team.cuh"

namespace bsk {
namespace {

constexpr int PADDED_SIZE = 256;      // of the rows in the workspace
constexpr int QUERIES = BSK_STEP / 2; // whose scores a warpgroup has at once

// Starts acc (+)= a * (N columns of a tile, from `col` on), over the tile's TOKENS. `a` has rows of
// 64 elements.
template <bsk_type TYPE, Major A, int TOKENS, int N>
BSK_DEVICE void start_columns(float *acc, uint32_t a, uint32_t tile, int col, bool accumulate) {
  const Descriptor left = describe_tile(a, BOX_ROW_BYTES);
  const Descriptor right =
      describe_tile(element_address<TOKENS>(tile, 0, col), BOX_ROW_BYTES, TOKENS * BOX_ROW_BYTES);
#pragma unroll
  for (int token = 0; token < TOKENS; token += 16)
    Wgmma<N>::template multiply<TYPE, A, Major::MN>(
        acc, left + token * (A == Major::K ? 2 : BOX_ROW_BYTES), right + token * BOX_ROW_BYTES,
        accumulate || token > 0);
}

// Adds a warp's sums for the columns from `col` on.
template <int COUNT>
BSK_DEVICE void add_d_q(const bsk_attention_call &call, const float *sums, int strip, int col) {
  float *target = call.d_q_sums + bsk_d_q_offset(PADDED_SIZE, strip, col) + 4 * lane_index();
#pragma unroll
  for (int i = 0; i < COUNT; i += 4)
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target + i * WARP),
                 "f"(sums[i]), "f"(sums[i + 1]), "f"(sums[i + 2]), "f"(sums[i + 3])
                 : "memory");
}

// Steps alternate between two. Each is [key][query]: the scores' gradient, and with 64 keys then P.
using Exchanges = uint8_t[2][2 * WARPGROUP_ROWS * BOX_ROW_BYTES];

// What both kernels share.
template <bsk_type TYPE, int SIZE, int ROWS>
struct WideTeam : KeyTeam<SIZE, ROWS, 2, 4, Exchanges> {
  using Team = KeyTeam<SIZE, ROWS, 2, 4, Exchanges>;
  using Team::call, Team::role, Team::resident, Team::stream, Team::exchange_parity, Team::Team;
  using Operand = uint32_t[QUERIES / 16][4];

  BSK_DEVICE int strip_row() const { return role.strip_row() % ROWS; }
  BSK_DEVICE uint32_t exchange() const { return shared_address(Team::shared.own[exchange_parity]); }

  // Gives P and the scores' gradient for this warpgroup's keys, and half of the step's queries.
  BSK_DEVICE void differentiate(Operand &P, Operand &dS_16, Stage queries, Stage d_out, Step step,
                                int half) const {
    const uint32_t rows = role.warpgroup() * WARPGROUP_ROWS % ROWS * BOX_ROW_BYTES;
    const uint32_t cols = half * QUERIES * BOX_ROW_BYTES, values = half * QUERIES * sizeof(float);
    float S[QUERIES / 2], dS[QUERIES / 2];
    start_transposed<TYPE, SIZE, ROWS>(S, resident.at(0).tile + rows, queries.tile + cols);
    start_transposed<TYPE, value_size(SIZE), ROWS>(dS, resident.at(1).tile + rows,
                                                   d_out.tile + cols);
    const PerColumn deltas(d_out.row_values() + values);
    const Step own = step.half(half);
    const bool is_masked = own.has(Step::MASKING);
    await<1>(S);
    const float factor = mask_scores<TYPE, BSK_BY_KEYS>(
        S, call, [&] { return Team::strip_in_step(strip_row(), step); }, own,
        is_masked ? own.flags() : 0,
        [&](float lacking) {
          await<0>(dS);
          through_cap(dS, S, lacking, call.soft_cap, deltas);
        });
    recompute_P(S, factor, PerColumn{queries.row_values() + values});
    finish_first(S, d_out);
    await<0>(dS);
    through_softmax(dS, S, deltas);
    pack<TYPE>(P, S);
    pack<TYPE>(dS_16, dS);
  }

  BSK_DEVICE void share(uint32_t tile, const Operand &operand, int half) const {
#pragma unroll
    for (int i = 0; i < QUERIES / 16; i++)
      store_matrices<false>(patch_address<ROWS>(tile, strip_row(), half * QUERIES + 16 * i),
                            operand[i]);
  }

  // Returns the exchange, once both warpgroups have filled it.
  BSK_DEVICE uint32_t swap_exchange() {
    const uint32_t filled = exchange();
    fence_async_proxy();
    Team::exchanged().arrive();
    Team::exchanged().wait(exchange_parity);
    exchange_parity ^= 1;
    return filled;
  }

  template <int COUNT>
  BSK_DEVICE void store(const float (&acc)[COUNT], int gradient, int part, Strip strip) const {
    const int col = ROWS == WARPGROUP_ROWS ? role.warpgroup() * 2 * COUNT : 0;
    if (part >= 0)
      Team::template store_part<PADDED_SIZE, COUNT>(acc, part, gradient, strip_row(), col);
    else
      store_strip<TYPE, BSK_BY_KEYS, COUNT>(acc, call, gradient ? call.d_v : call.d_k, strip, col);
    __syncwarp(); // or the compiler doubts that the warp is together, and uses no uniform registers
  }

  // Calls take_step(d_k, d_v, queries, d_out) for each step.
  template <class TakeStep> BSK_DEVICE void consume_steps(TakeStep take_step) {
    Team::template consume_items<SIZE * ROWS / 256, value_size(SIZE) * ROWS / 256>(
        strip_row(),
        [&](auto &d_k, auto &d_v, int steps) {
          for (int i = 0; i < steps; i++) {
            const Stage queries = stream.receive(), d_out = stream.receive();
            take_step(d_k, d_v, queries, d_out);
          }
        },
        [&](auto &d_k, auto &d_v, int part, Strip strip) {
          if (part < 0) scale_rows(d_k, call.scale, call.scale);
          store(d_k, 0, part, strip);
          store(d_v, 1, part, strip);
        });
  }
};

// Heads of 256. One warpgroup has no room for the sums of 64 keys, so both share them: each takes
// half of the queries as far as P and the scores' gradient, and then half of the columns.
template <bsk_type TYPE> struct Gradients256 : WideTeam<TYPE, 256, 64> {
  static_assert(bsk_attention_sm90_wide_shape.tile_rows == 64);
  using Team = WideTeam<TYPE, 256, 64>;
  using Team::Team;

  BSK_DEVICE void consume() {
    Team::consume_steps([&](auto &...arguments) { take_step(arguments...); });
  }

  BSK_DEVICE void take_step(float (&d_k)[64], float (&d_v)[64], Stage queries, Stage d_out) {
    constexpr int P_OFFSET = 64 * BOX_ROW_BYTES;
    const int half = Team::role.warpgroup(), col = 128 * half;
    const Step step = queries.step();
    typename Team::Operand P, dS_16;
    Team::differentiate(P, dS_16, queries, d_out, step, half);
    Team::share(Team::exchange(), dS_16, half);
    Team::share(Team::exchange() + P_OFFSET, P, half);
    const uint32_t dS = Team::swap_exchange();

    float d_q[64];
    pin(d_k), pin(d_v);
    wgmma_fence();
    start_columns<TYPE, Major::MN, 64, 128>(d_q, dS, Team::resident.at(0).tile, col, false);
    wgmma_commit();
    start_columns<TYPE, Major::K, BSK_STEP, 128>(d_k, dS, queries.tile, col, true);
    start_columns<TYPE, Major::K, BSK_STEP, 128>(d_v, dS + P_OFFSET, d_out.tile, col, true);
    wgmma_commit();
    const int strip = Team::d_q_strip(step, Team::role.consumer() % 4);
    await<1>(d_q);
    add_d_q<64>(Team::call, d_q, strip, col);
    finish_first(d_q, d_out);
    await<0>(d_k);
    pin(d_v);
    queries.release_by_all(), d_out.release_by_all();
  }
};

// Keys of 192 with values of 128. Each warpgroup has 64 keys, and takes the queries half at a time.
template <bsk_type TYPE> struct Gradients192 : WideTeam<TYPE, 192, 128> {
  static_assert(bsk_attention_sm90_128_shape.tile_rows == 128);
  using Team = WideTeam<TYPE, 192, 128>;
  using Team::Team;

  BSK_DEVICE void consume() {
    Team::consume_steps([&](auto &...arguments) { take_step(arguments...); });
  }

  BSK_DEVICE void take_step(float (&d_k)[96], float (&d_v)[64], Stage queries, Stage d_out) {
    constexpr int BOX_BYTES = BSK_STEP * BOX_ROW_BYTES;
    const Step step = queries.step();
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
      typename Team::Operand P, dS_16;
      Team::differentiate(P, dS_16, queries, d_out, step, half);
      const uint32_t first = half * QUERIES * BOX_ROW_BYTES;
      const Descriptor Q = describe_tile(queries.tile + first, BOX_ROW_BYTES, BOX_BYTES);
      const Descriptor dO = describe_tile(d_out.tile + first, BOX_ROW_BYTES, BOX_BYTES);
      pin(d_k), pin(d_v);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < QUERIES / 16; i++) {
        const uint32_t slice = 16 * i * BOX_ROW_BYTES;
        Wgmma<128>::multiply<TYPE, Major::MN>(d_v, P[i], dO + slice);
        Wgmma<128>::multiply<TYPE, Major::MN>(d_k, dS_16[i], Q + slice);
        Wgmma<64>::multiply<TYPE, Major::MN>(d_k + 64, dS_16[i], Q + slice + 2 * BOX_BYTES);
      }
      wgmma_commit();
      Team::share(Team::exchange(), dS_16, half);
      await<0>(d_k);
      pin(d_v);
    }
    const int strip = Team::d_q_strip(step, Team::role.consumer() % 4);
    queries.release_by_all(), d_out.release_by_all();
    const uint32_t dS = Team::swap_exchange(), keys = Team::resident.at(0).tile;

    // A wgmma cannot pass from the middle of one box into the next, so each warpgroup has an outer
    // box and half of the middle one.
    const int outer = 128 * Team::role.warpgroup(), middle = 64 + 32 * Team::role.warpgroup();
    float d_q[32], rest[16];
    wgmma_fence();
    start_columns<TYPE, Major::MN, 128, 64>(d_q, dS, keys, outer, false);
    wgmma_commit();
    start_columns<TYPE, Major::MN, 128, 32>(rest, dS, keys, middle, false);
    wgmma_commit();
    await<1>(d_q);
    add_d_q<32>(Team::call, d_q, strip, outer);
    await<0>(rest);
    add_d_q<16>(Team::call, rest, strip, middle);
  }
};

} // namespace
} // namespace bsk

#define BSK_AT_256(type) {{}, {}, BSK_TEAM_KERNEL(Gradients256<type>)}
#define BSK_AT_192(type) {{}, {}, {}, BSK_TEAM_KERNEL(Gradients192<type>)}

const bsk_attention_kernels bsk_attention_sm90_d_all_256 = {
    {BSK_AT_256(BSK_F16), BSK_AT_256(BSK_BF16)}};
const bsk_attention_kernels bsk_attention_sm90_d_all_192 = {
    {BSK_AT_192(BSK_F16), BSK_AT_192(BSK_BF16)}};
