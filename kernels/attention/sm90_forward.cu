// The forward pass on Hopper, for heads of up to SIZE elements. See sm90_pipeline.cuh for teams.
//
// An item is ROWS queries. They and their weights stay in registers. While the tensor cores add one
// step's values, the warpgroup takes the softmax of the next, so the ring carries Q K0 K1 V0 K2 V1.
// A long item comes in parts, whose rows go to the workspace.
#include "attention/partial_rows.cuh"
#include "attention/sm90_query_team.cuh"

namespace bsk {
namespace {

template <bsk_type TYPE, int SIZE, int ROWS> struct Forward : QueryTeam<SIZE, ROWS> {
  using Team = QueryTeam<SIZE, ROWS>;
  using Team::call, Team::maps, Team::ring, Team::role, Team::Team, Team::TEAMS;

  // Narrow heads are bound by the exponentials, and have the registers to leave them until the next
  // scores are under way. With wide ones, two warpgroups that share a tile take turns at the tensor
  // cores instead, so that one's softmax meets the other's products.
  static constexpr bool WEIGHS_LATE = TEAMS == 1 && SIZE == 64,
                        TAKES_TURNS = TEAMS == 1 && SIZE > 64;

  BSK_DEVICE void produce() {
    Team::template produce_items<true>([](const auto &iterator, auto send) {
      Step previous = {};
      for (int i = 0; i < iterator.steps(); i++) {
        const Step step = iterator.step(i);
        send(Team::KEYS, step);
        if (i > 0) send(Team::VALUES, previous);
        previous = step;
      }
      if (iterator.count > 0) send(Team::VALUES, previous);
    });
  }

  BSK_DEVICE void await_turn() const {
    if (TAKES_TURNS) sync_threads(1 + role.warpgroup(), 2 * WARPGROUP);
  }
  BSK_DEVICE void pass_turn() const {
    if (TAKES_TURNS) arrive_threads(2 - role.warpgroup(), 2 * WARPGROUP);
  }

  // Only tiles of 64 rows ever span several block rows.
  static BSK_DEVICE unsigned hidden_in(Step step) {
    return ROWS == 64 ? step.hidden_quarters() : 0;
  }

  BSK_DEVICE void attend(float (&acc)[SIZE / 2], Softmax &softmax,
                         const uint32_t (&queries)[SIZE / 16][4], Strip strip, int steps) {
    float S[ROWS / 2], powers[ROWS / 2];
    uint32_t P[ROWS / 16][4];
    const auto absorb = [&](Stage keys, Step step, unsigned hidden) {
      keys.release();
      const float factor = mask_scores<TYPE, BSK_BY_QUERIES>(S, call, strip, step);
      hide_quarters(S, hidden);
      softmax.absorb(powers, S, factor);
      if (!WEIGHS_LATE) softmax.weigh(powers);
    };
    const auto round_P = [&] {
      if (WEIGHS_LATE) softmax.weigh(powers);
      pack<TYPE>(P, powers);
    };

    Stage keys = ring.receive();
    start_scores<TYPE>(S, queries, keys.tile);
    Step step = keys.step();
    await<0>(S);
    absorb(keys, step, hidden_in(step));
    if (!WEIGHS_LATE) round_P();

    for (int i = 1; i < steps; i++) {
      keys = ring.receive();
      await_turn();
      start_scores<TYPE>(S, queries, keys.tile);
      step = keys.step();
      const unsigned hidden = hidden_in(step);
      const Stage values = ring.receive();
      if (WEIGHS_LATE) pin(powers), round_P();
      softmax.decay(acc);
      start_weighted_sum<TYPE>(acc, P, values.tile);
      pass_turn();
      await<1>(S);
      absorb(keys, step, hidden);
      finish_first(powers, values);
      await<0>(acc);
      values.release();
      if (!WEIGHS_LATE) round_P();
    }

    if (WEIGHS_LATE) round_P();
    softmax.decay(acc);
    const Stage values = ring.receive();
    start_weighted_sum<TYPE>(acc, P, values.tile);
    await<0>(acc);
    values.release();
  }

  BSK_DEVICE void consume() {
    const Outbox<SIZE> outbox = Team::outbox();
    if (role.warpgroup() == 1) pass_turn();
    for (;;) {
      __syncwarp(); // with these two lines the compiler keeps the stages in uniform registers
      ring.cursor = {uniform(ring.cursor.stage), uniform(ring.cursor.parity)};
      const Stage first = ring.receive();
      const Assignment item = first.assignment();
      if (item.steps < 0) break;
      const Strip strip = {item.batch, item.head, item.row + role.strip_row()};
      const int part = first.word(Team::PART);
      uint32_t queries[SIZE / 16][4];
      take_strip<ROWS>(queries, first, role.strip_row());

      float acc[SIZE / 2] = {};
      Softmax softmax;
      if (item.steps > 0) attend(acc, softmax, queries, strip, item.steps);
      if (part >= 0) {
        store_partial_rows(bsk_partial_row(&call, part, role.strip_row()), acc, softmax);
        continue;
      }
      softmax.finish(acc, call, strip);
      outbox.template send<TYPE, BSK_BY_QUERIES>(acc, call, call.out, maps.results[0], strip);
    }
    outbox.wait_until_empty();
  }
};

} // namespace
} // namespace bsk

const bsk_attention_kernels bsk_attention_sm90_forward_64 =
    BSK_TEAM_KERNELS(Forward, bsk_attention_sm90_64_shape.tile_rows);
const bsk_attention_kernels bsk_attention_sm90_forward_128 =
    BSK_TEAM_KERNELS(Forward, bsk_attention_sm90_128_shape.tile_rows);
