// All three gradients on Hopper, for heads of more than 128 elements. See sm90_key_team.cuh.
//
// One warpgroup has no room for the sums of 64 keys, so both share a tile. In each step, each takes
// half of the queries as far as P and the scores' gradient, and leaves those in shared memory. Then
// each multiplies all of them by half of the columns, for d_k, d_v and d_q. The last is added to
// d_q_sums, in whatever order tiles come.
#include <type_traits>

#include "attention/sm90_key_team.cuh"

namespace bsk {
namespace {

// Each is [key][query]. Steps alternate between two of these.
struct Exchange {
  uint8_t P[BSK_STEP * BOX_ROW_BYTES], dS[BSK_STEP * BOX_ROW_BYTES];
};

// A warpgroup's sums for half of WIDTH columns. A wgmma cannot pass from the middle of one box into
// the next, so of three boxes each has one, and then half of the middle one.
template <int WIDTH> struct HalfSums {
  static constexpr int MAIN = WIDTH == 192 ? 64 : WIDTH / 2, REST = WIDTH / 2 - MAIN;
  float acc[WIDTH / 4];

  static BSK_DEVICE int main_col(int half) { return half * (WIDTH - MAIN); }
  static BSK_DEVICE int rest_col(int half) { return MAIN + half * REST; }

  // Starts sums (+)= a * tile, over 64 tokens.
  template <bsk_type TYPE, Major A>
  BSK_DEVICE void start(uint32_t a, uint32_t tile, int half, bool accumulate) {
    const auto describe = [&](int col) {
      return describe_tile(element_address<BSK_STEP>(tile, 0, col), BOX_ROW_BYTES,
                           BSK_STEP * BOX_ROW_BYTES);
    };
    const Descriptor left = describe_tile(a, BOX_ROW_BYTES);
    const Descriptor main = describe(main_col(half)), rest = describe(rest_col(half));
#pragma unroll
    for (int token = 0; token < BSK_STEP; token += 16) {
      const Descriptor slice = left + token * (A == Major::K ? 2 : BOX_ROW_BYTES);
      const bool adds = accumulate || token > 0;
      Wgmma<MAIN>::template multiply<TYPE, A, Major::MN>(acc, slice, main + token * BOX_ROW_BYTES,
                                                         adds);
      if constexpr (REST > 0)
        Wgmma<REST>::template multiply<TYPE, A, Major::MN>(acc + MAIN / 2, slice,
                                                           rest + token * BOX_ROW_BYTES, adds);
    }
  }

  // Calls visit(sums, their number as a type, first column) for each run of adjacent columns.
  template <class Visit> BSK_DEVICE void for_each_run(int half, Visit visit) const {
    visit(acc, std::integral_constant<int, MAIN / 2>{}, main_col(half));
    if constexpr (REST > 0)
      visit(acc + MAIN / 2, std::integral_constant<int, REST / 2>{}, rest_col(half));
  }
};

BSK_DEVICE void add_four(float *target, const float *sums) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target), "f"(sums[0]),
               "f"(sums[1]), "f"(sums[2]), "f"(sums[3])
               : "memory");
}

// Sums that leave from registers hold their warp up until L2 has taken most of them. Only keys of
// 192 leave room to send them from shared memory.
template <int SIZE> struct Buffers {
  static constexpr bool STAGES_D_Q = SIZE == 192;
  Exchange exchanges[2];
  float d_q[CONSUMER_WARPS][STAGES_D_Q ? BSK_STRIP * SIZE / 2 : 4];
};

template <int SIZE, int ROWS> using WideKeyTeam = KeyTeam<SIZE, ROWS, 2, 4, Buffers<SIZE>>;

template <bsk_type TYPE, int SIZE, int ROWS> struct WideGradients : WideKeyTeam<SIZE, ROWS> {
  static_assert(ROWS == WARPGROUP_ROWS);
  using Team = WideKeyTeam<SIZE, ROWS>;
  using Team::call, Team::shared, Team::role, Team::resident, Team::stream, Team::exchanged,
      Team::Team;
  static constexpr int VALUE_SIZE = value_size(SIZE), QUERIES = BSK_STEP / 2;
  static constexpr int PADDED_SIZE = 256; // of the rows in the workspace

  uint32_t exchange_parity = 0;

  BSK_DEVICE int half() const { return role.warpgroup(); }
  BSK_DEVICE int strip_row() const { return role.strip_row() % ROWS; }

  BSK_DEVICE void share(uint32_t tile, const float (&sums)[QUERIES / 2]) const {
    uint32_t rounded[QUERIES / 16][4];
    pack<TYPE>(rounded, sums);
#pragma unroll
    for (int i = 0; i < QUERIES / 16; i++)
      store_matrices<false>(patch_address<ROWS>(tile, strip_row(), half() * QUERIES + 16 * i),
                            rounded[i]);
  }

  BSK_DEVICE void add_d_q(const HalfSums<SIZE> &d_q, int strip) const {
    constexpr bool STAGES = Buffers<SIZE>::STAGES_D_Q;
    float *staged = shared.own.d_q[role.consumer()];
    if constexpr (STAGES) {
      stage_d_q(staged, d_q.acc);
      fence_async_proxy();
      __syncwarp();
    }
    d_q.for_each_run(half(), [&](const float *sums, auto count, int col) {
      float *target = call.d_q_sums + bsk_d_q_offset(PADDED_SIZE, strip, col);
      if constexpr (STAGES) {
        const uint32_t source = shared_address(staged + (sums - d_q.acc) * WARP);
        if (elected()) bulk_add(target, source, count.value * WARP * sizeof(float));
      } else {
#pragma unroll
        for (int i = 0; i < count.value; i += 4)
          add_four(target + i * WARP + 4 * lane_index(), sums + i);
      }
    });
    __syncwarp();
    if (STAGES) tma_store_commit();
  }

  BSK_DEVICE void take_step(HalfSums<SIZE> &d_k, HalfSums<VALUE_SIZE> &d_v) {
    const Stage keys = resident.at(0), values = resident.at(1);
    const uint32_t own_queries = half() * QUERIES * BOX_ROW_BYTES;
    const uint32_t own_values = half() * QUERIES * sizeof(float);
    float S[QUERIES / 2], dS[QUERIES / 2];
    const Stage queries = stream.receive();
    start_transposed<TYPE, SIZE, ROWS>(S, keys.tile, queries.tile + own_queries);
    const Step step = queries.step(), own = step.half(half());
    const Stage d_out = stream.receive();
    start_transposed<TYPE, VALUE_SIZE, ROWS>(dS, values.tile, d_out.tile + own_queries);

    const auto find_strip = [&] { return Team::strip_in_step(strip_row(), d_out); };
    const int d_q_strip = Team::d_q_strip(d_out, step, strip_row() / BSK_STRIP);
    const PerColumn deltas(d_out.row_values() + own_values);
    const uint32_t P_tile = shared_address(shared.own.exchanges[exchange_parity].P);
    const uint32_t dS_tile = shared_address(shared.own.exchanges[exchange_parity].dS);
    await<1>(S);
    const float factor =
        mask_scores<TYPE, BSK_BY_KEYS>(S, call, find_strip, own, [&](float lacking) {
          await<0>(dS);
          through_cap(dS, S, lacking, call.soft_cap, deltas);
        });
    recompute_P(S, factor, PerColumn{queries.row_values() + own_values});
    share(P_tile, S);
    finish_first(S, d_out);
    await<0>(dS);
    through_softmax(dS, S, deltas);
    share(dS_tile, dS);
    fence_async_proxy();
    exchanged().arrive();
    exchanged().wait(exchange_parity);
    exchange_parity ^= 1;

    HalfSums<SIZE> d_q;
    pin(d_k.acc), pin(d_v.acc);
    wgmma_fence();
    d_q.template start<TYPE, Major::MN>(dS_tile, keys.tile, half(), false);
    wgmma_commit();
    d_k.template start<TYPE, Major::K>(dS_tile, queries.tile, half(), true);
    d_v.template start<TYPE, Major::K>(P_tile, d_out.tile, half(), true);
    wgmma_commit();
    await<1>(d_q.acc);
    add_d_q(d_q, d_q_strip);
    finish_first(d_q.acc, d_out);
    await<0>(d_k.acc);
    pin(d_v.acc);
    queries.release_by_all();
    d_out.release_by_all();
  }

  template <int WIDTH>
  BSK_DEVICE void store(const HalfSums<WIDTH> &sums, int gradient, int part, Strip strip) const {
    sums.for_each_run(half(), [&](const float *acc, auto count, int col) {
      constexpr int COUNT = decltype(count)::value;
      if (part >= 0)
        Team::template store_part<PADDED_SIZE, COUNT>(acc, part, gradient, strip_row(), col);
      else
        store_strip<TYPE, BSK_BY_KEYS, COUNT>(acc, call, gradient ? call.d_v : call.d_k, strip,
                                              col);
    });
  }

  BSK_DEVICE void consume() {
    for (;;) {
      stream.make_uniform();
      exchange_parity = uniform(exchange_parity);
      const Assignment item = resident.receive().assignment();
      if (item.steps < 0) break;
      resident.receive();
      HalfSums<SIZE> d_k = {};
      HalfSums<VALUE_SIZE> d_v = {};
      for (int i = 0; i < item.steps; i++) take_step(d_k, d_v);
      const Strip strip = Team::strip_at(strip_row());
      const int part = resident.at(1).word(Team::PART);
      resident.at(0).release();
      resident.at(1).release();
      if (part < 0) scale_rows(d_k.acc, call.scale, call.scale);
      store(d_k, 0, part, strip);
      store(d_v, 1, part, strip);
    }
    tma_store_wait_read<0>();
  }
};

} // namespace
} // namespace bsk

const bsk_attention_kernels bsk_attention_sm90_wide_backward =
    BSK_TEAM_KERNELS(BSK_ONLY_WIDE_KERNELS, WideGradients, bsk_attention_sm90_wide_shape.tile_rows);
