// d_k and d_v on Hopper, and with tiles of 128 keys also d_q. See sm90_key_team.cuh.
//
// Each warpgroup has 64 keys. The scores are computed transposed, so that they feed both sums from
// registers.
//
// For d_q, both warpgroups leave the scores' gradient in shared memory. Each then multiplies all of
// it by half of K's columns, and adds the product to d_q_sums, in whatever order tiles come.
#include "attention/sm90_key_team.cuh"

namespace bsk {
namespace {

BSK_DEVICE void bulk_add(float *target, uint32_t source, uint32_t bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(target),
      "r"(source), "r"(bytes)
      : "memory");
}

// Puts a warp's sums for d_q into shared memory, in the order of d_q_sums.
template <int COUNT> BSK_DEVICE void stage_d_q(void *buffer, const float (&d_q)[COUNT]) {
  auto *staged = static_cast<float4 *>(buffer) + lane_index();
  tma_store_wait_read<0>();
  __syncwarp();
#pragma unroll
  for (int i = 0; i < COUNT; i += 4)
    staged[i / 4 * WARP] = {d_q[i], d_q[i + 1], d_q[i + 2], d_q[i + 3]};
}

template <int SIZE, int ROWS> struct Buffers {
  typename Outbox<SIZE>::Bytes outboxes[CONSUMER_WARPS];
  uint8_t exchange[2][ROWS == 128 ? ROWS * BOX_ROW_BYTES : 8]; // [key][query], for alternate steps
};

template <int SIZE, int ROWS>
using NarrowKeyTeam =
    KeyTeam<SIZE, ROWS, ROWS / WARPGROUP_ROWS, ROWS == 128 ? 6 : 4, Buffers<SIZE, ROWS>>;

template <bsk_type TYPE, int SIZE, int ROWS> struct KeyGradients : NarrowKeyTeam<SIZE, ROWS> {
  using Team = NarrowKeyTeam<SIZE, ROWS>;
  using Team::call, Team::maps, Team::shared, Team::role, Team::resident, Team::stream,
      Team::exchanged, Team::exchange_parity, Team::Team;
  static constexpr bool WITH_D_Q = ROWS == 128;

  BSK_DEVICE uint32_t exchange() const {
    return shared_address(shared.own.exchange[exchange_parity]);
  }
  BSK_DEVICE Outbox<SIZE> outbox() const {
    return {shared_address(shared.own.outboxes[role.consumer()])};
  }

  BSK_DEVICE void share(const uint32_t (&dS_16)[BSK_STEP / 16][4]) const {
#pragma unroll
    for (int i = 0; i < BSK_STEP / 16; i++)
      store_matrices<false>(patch_address<ROWS>(exchange(), role.strip_row(), 16 * i), dS_16[i]);
    fence_async_proxy();
    exchanged().arrive();
  }

  BSK_DEVICE void start_d_q(float (&d_q)[SIZE / 4], Stage keys) {
    const int col = role.warpgroup() * SIZE / 2;
    const Descriptor dS_16 = describe_tile(exchange(), BOX_ROW_BYTES);
    const Descriptor half = describe_tile(element_address<ROWS>(keys.tile, 0, col), BOX_ROW_BYTES);
    exchanged().wait(exchange_parity);
    exchange_parity ^= 1;
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < ROWS; key += 16)
      Wgmma<SIZE / 2>::template multiply<TYPE, Major::MN, Major::MN>(
          d_q, dS_16 + key * BOX_ROW_BYTES, half + key * BOX_ROW_BYTES, key > 0);
    wgmma_commit();
  }

  // Of the sums in the outbox, after a fence.
  BSK_DEVICE void send_d_q(int strip) const {
    float *target = call.d_q_sums + bsk_d_q_offset(SIZE, strip, role.warpgroup() * SIZE / 2);
    __syncwarp();
    if (elected()) bulk_add(target, outbox().address, sizeof shared.own.outboxes[0]);
    __syncwarp();
    tma_store_commit();
  }

  // The compiler would keep all descriptors of a fixed tile, and those overflow the uniform
  // registers. It cannot tell that this adds 0.
  BSK_DEVICE Stage resident_anew(int which) const {
    Stage stage = resident.at(which);
    stage.tile += stream.cursor.parity / 2;
    return stage;
  }

  // The operands of hidden quarters become zeros, even where a NaN has reached them.
  static BSK_DEVICE void drop_quarters(uint32_t (&operand)[4][4], unsigned hidden) {
#pragma unroll
    for (int i = 0; i < 16; i++)
      // As plain C, these would join the steps that hide nothing.
      asm volatile("and.b32 %0, %0, %1;"
                   : "+r"(operand[i / 4][i % 4])
                   : "r"((hidden >> i / 4 & 1) - 1));
  }

  // With d_q, a step starts the next one's scores before it waits for its own last product. Its d_q
  // leaves with the next one's fence, since each fence holds a warp up.
  BSK_DEVICE void sum_steps(float (&d_k)[SIZE / 2], float (&d_v)[SIZE / 2], int steps) {
    const uint32_t own_rows = role.warpgroup() * WARPGROUP_ROWS * BOX_ROW_BYTES;
    float S[BSK_STEP / 2];
    int d_q_strip = -1; // of the sums that wait in the outbox
    Stage queries = stream.receive();
    Step step = queries.step();
    pin(d_k), pin(d_v);
    start_transposed<TYPE, SIZE, ROWS>(S, resident.at(0).tile + own_rows, queries.tile);
    for (;; steps--) {
      const Stage keys = resident_anew(0), values = resident_anew(1);
      float dS[BSK_STEP / 2], d_q[SIZE / 4];
      const Stage d_out = stream.receive();
      start_transposed<TYPE, SIZE, ROWS>(dS, values.tile + own_rows, d_out.tile);
      const bool is_masked = step.has(Step::MASKING);
      await<1>(S);
      const float factor = mask_scores<TYPE, BSK_BY_KEYS>(
          S, call, [&] { return Team::strip_in_step(role.strip_row(), step); }, step,
          is_masked ? step.flags() : 0,
          [&](float lacking) {
            await<0>(dS);
            through_cap(dS, S, lacking, call.soft_cap, PerColumn{d_out.row_values()});
          });
      recompute_P(S, factor, PerColumn{queries.row_values()});
      const Fetched<BSK_STEP / 2> deltas(PerColumn{d_out.row_values()});
      const unsigned hidden = WITH_D_Q ? 0 : step.hidden_quarters();
      finish_first(S, d_out);
      await<0>(dS);
      through_softmax(dS, S, deltas);
      uint32_t P[BSK_STEP / 16][4], dS_16[BSK_STEP / 16][4];
      pack<TYPE>(P, S);
      pack<TYPE>(dS_16, dS);
      if (__builtin_expect(hidden, 0)) drop_quarters(P, hidden), drop_quarters(dS_16, hidden);

      start_weighted_sum<TYPE>(d_v, P, d_out.tile);
      if constexpr (WITH_D_Q) share(dS_16);
      start_weighted_sum<TYPE>(d_k, dS_16, queries.tile);
      if constexpr (WITH_D_Q) {
        if (d_q_strip >= 0) send_d_q(d_q_strip);
        d_q_strip = Team::d_q_strip(step, role.consumer() % 4);
      }
      if (!WITH_D_Q || steps == 1) {
        if constexpr (WITH_D_Q) start_d_q(d_q, keys);
        await<0>(d_k);
        pin(d_v);
        queries.release_by_all(), d_out.release_by_all();
      }
      if (steps == 1) {
        if constexpr (WITH_D_Q) {
          pin(d_q);
          stage_d_q(shared.own.outboxes[role.consumer()], d_q);
          fence_async_proxy();
          send_d_q(d_q_strip);
        }
        return;
      }

      const Stage earlier_queries = queries;
      queries = stream.receive();
      step = queries.step(); // here, it does not queue behind the stores of d_q
      if constexpr (WITH_D_Q) {
        start_d_q(d_q, keys);
        await<1>(d_k);
        pin(d_v);
        earlier_queries.release_by_all(), d_out.release_by_all();
      }
      start_transposed<TYPE, SIZE, ROWS>(S, keys.tile + own_rows, queries.tile);
      if constexpr (WITH_D_Q) {
        await<1>(d_q);
        stage_d_q(shared.own.outboxes[role.consumer()], d_q);
      }
    }
  }

  BSK_DEVICE void store(float (&d_k)[SIZE / 2], float (&d_v)[SIZE / 2], int part,
                        Strip strip) const {
    if (part >= 0) {
      Team::template store_part<SIZE, SIZE / 2>(d_k, part, 0, role.strip_row(), 0);
      Team::template store_part<SIZE, SIZE / 2>(d_v, part, 1, role.strip_row(), 0);
      return;
    }
    outbox().template send<TYPE, BSK_BY_KEYS>(d_v, call, call.d_v, maps.results[1], strip);
    scale_rows(d_k, call.scale, call.scale);
    outbox().template send<TYPE, BSK_BY_KEYS>(d_k, call, call.d_k, maps.results[0], strip);
  }

  BSK_DEVICE void consume() {
    Team::template consume_items<SIZE / 2, SIZE / 2>(
        role.strip_row(),
        [&](auto &d_k, auto &d_v, int steps) {
          if (steps > 0) sum_steps(d_k, d_v, steps);
        },
        [&](auto &...arguments) { store(arguments...); });
    outbox().wait_until_empty();
  }
};

} // namespace
} // namespace bsk

const bsk_attention_kernels bsk_attention_sm90_d_keys =
    BSK_TEAM_KERNELS(BSK_NARROW_KERNELS, KeyGradients, bsk_attention_sm90_64_shape.tile_rows);
const bsk_attention_kernels bsk_attention_sm90_d_all =
    BSK_TEAM_KERNELS(BSK_NARROW_KERNELS, KeyGradients, bsk_attention_sm90_128_shape.tile_rows);
