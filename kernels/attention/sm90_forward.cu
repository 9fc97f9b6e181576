// The forward pass on Hopper, for heads of up to SIZE elements. See sm90_pipeline.cuh for teams.
//
// An item is ROWS queries. They and their weights stay in registers, but for the second half of
// heads of 256, which waits in the outboxes. The tensor cores add one step's values right after the
// next one's scores, so the ring carries Q K0 K1 V0 K2 V1. A long item comes in parts, whose rows
// go to the workspace.
#include "attention/partial_rows.cuh"
#include "attention/sm90_pair_team.cuh"

namespace bsk {
namespace {

template <bsk_type TYPE, int SIZE, int ROWS, class Team = QueryTeam<SIZE, ROWS>>
struct Forward : Team {
  using Team::call, Team::maps, Team::ring, Team::role, Team::Team, Team::TEAMS, Team::COLS;
  static constexpr int SUMS = value_size(SIZE) / 2;
  static constexpr int KEPT_PATCHES = SIZE == 256 ? 8 : 0, PATCHES = SIZE / 16 - KEPT_PATCHES;
  using Queries = uint32_t[PATCHES][4];

  // Heads of 64 are bound by the exponentials, and have the registers to leave them until the next
  // scores are under way. With larger ones, two warpgroups that share a tile take turns at the
  // tensor cores instead, so that one's softmax meets the other's products.
  static constexpr bool WEIGHS_LATE = SIZE == 64, TAKES_TURNS = TEAMS == 1 && SIZE > 64;

  // Late weights are added up only once the tensor cores have them. That keeps them in registers,
  // which do not suffice beside the branches for hidden quarters.
  static constexpr bool ADDS_LATE = WEIGHS_LATE && !Team::HIDES_QUARTERS;

  // A step's sums take about as long as finding the next one's maxima. Once they have freed P, its
  // rounding hides among the exponentials. Heads of 256 have no registers to overlap even that.
  static constexpr bool OVERLAPS = SIZE < 256;

  BSK_DEVICE void produce() { Team::produce_forward(); }

  BSK_DEVICE void await_turn() const {
    if (TAKES_TURNS) sync_threads(1 + role.warpgroup(), 2 * WARPGROUP);
  }
  BSK_DEVICE void pass_turn() const {
    if (TAKES_TURNS) arrive_threads(2 - role.warpgroup(), 2 * WARPGROUP);
  }

  BSK_DEVICE bool hides_quarters() const {
    return Team::HIDES_QUARTERS && call.walks[BSK_BY_QUERIES].hides_quarters;
  }
  static BSK_DEVICE unsigned hidden_in(Step step) {
    return Team::HIDES_QUARTERS ? step.hidden_quarters() : 0;
  }

  // Of a run without a relative bias.
  BSK_DEVICE bool only_caps() const {
    return call.soft_cap != 0 && !call.bias.data && !call.mask.data;
  }

  BSK_DEVICE FarBiases &far_biases() const { return Team::shared.far_biases[role.consumer()]; }
  BSK_DEVICE void remember_far_biases() const {
    const FarBiases far = FarBiases::of<COLS>(call, Team::strip());
    if (fresh_lane() == 0) far_biases() = far;
    __syncwarp();
  }

  BSK_DEVICE void sync_warpgroup() const { sync_threads(3 + role.consumer() / 4, WARPGROUP); }

  BSK_DEVICE void take_queries(Queries &queries, Stage stage) {
    if constexpr (COLS < ROWS) {
      const Stage second = ring.receive();
      if (role.warpgroup() == 0)
        second.release();
      else
        stage.release(), stage = second;
    }
    const int row = role.strip_row() % COLS;
    if constexpr (KEPT_PATCHES > 0) Team::outbox().template keep<COLS>(stage, row, 16 * PATCHES);
    take_strip<COLS>(queries, stage, row);
    if (KEPT_PATCHES > 0) sync_warpgroup();
  }

  BSK_DEVICE void attend(float (&acc)[SUMS], Softmax &softmax, const Queries &queries, int steps) {
    float S[COLS / 2], late_powers[COLS / 2];
    auto &powers = WEIGHS_LATE ? late_powers : S;
    uint32_t P[COLS / 16][4];
    const typename Team::Results kept = {
        shared_address(Team::shared.outboxes[role.consumer() & 4])};
    const auto start_S = [&](Stage keys) {
      start_scores<TYPE, KEPT_PATCHES>(S, queries, keys.tile, kept.describe_kept());
    };
    const auto round_P = [&](bool may_hide, unsigned hidden) {
      if (may_hide) {
        softmax.weigh_visible<TYPE>(P, powers, hidden);
      } else {
        ADDS_LATE ? softmax.raise(powers) : softmax.weigh(powers);
        pack<TYPE>(P, powers);
      }
      pin(P);
    };
    const auto start_sums = [&](Stage values) {
      softmax.decay(acc);
      start_weighted_sum<TYPE>(acc, P, values.tile);
      if (ADDS_LATE) softmax.add_up(powers);
    };
    const auto absorb = [&](Step step, unsigned flags, unsigned hidden) {
      float bias = 0;
      if (__builtin_expect(flags == BSK_SPAN_EXTRAS, false)) {
        if (call.relative.data) {
          if (far_biases().find(step, bias)) flags = 0;
        } else if (!hidden && only_caps() &&
                   softmax.absorb_capped(powers, S, call.scale, call.soft_cap)) {
          return;
        }
      }
      const float factor = mask_scores<TYPE, BSK_BY_QUERIES>(
          S, call, [&] { return Team::strip(); }, step, flags, [](float) {});
      softmax.absorb(powers, S, factor, hidden, bias);
    };

    // Each round starts with two groups under way: its scores, and the last step's sums or none.
    Stage keys = Team::receive(0), values = keys;
    pin(acc);
    start_S(keys);
    wgmma_commit();
    Step step = Team::step_of(keys);
    unsigned flags = step.flags(), hidden = hidden_in(step);
    for (int i = 1;; i++) {
      const auto await_values = [&] {
        await<0>(acc);
        if (i > 1) values.release();
      };
      await<1>(S);
      keys.release();
      if (!OVERLAPS) await_values();
      absorb(step, flags, hidden);
      if (OVERLAPS) await_values();
      if (!WEIGHS_LATE) round_P(hides_quarters(), hidden);
      if (i == steps) break;

      keys = Team::receive(i);
      await_turn();
      // Late exponentials lie among the scores' wgmmas, so no branch may come between them.
      const auto start_step = [&](bool may_hide) {
        const unsigned hidden_before = hidden;
        start_S(keys);
        step = Team::step_of(keys);
        flags = step.flags(), hidden = hidden_in(step);
        values = Team::receive(i - 1);
        if (WEIGHS_LATE) pin(powers), round_P(may_hide, hidden_before);
      };
      if (WEIGHS_LATE && hides_quarters())
        start_step(true);
      else
        start_step(false);
      start_sums(values);
      pass_turn();
    }

    if (WEIGHS_LATE) round_P(Team::HIDES_QUARTERS, hidden);
    values = Team::receive(steps - 1);
    start_sums(values);
    await<0>(acc);
    values.release();
  }

  BSK_DEVICE void consume() {
    const typename Team::Results outbox = Team::outbox();
    if (role.warpgroup() == 1) pass_turn();
    for (;;) {
      ring.make_uniform();
      const Stage first = Team::receive_item();
      const Assignment item = first.assignment();
      if (item.steps < 0) break;
      Team::remember(item, first.word(Team::PART));
      Queries queries;
      take_queries(queries, first);
      if (call.relative.data) remember_far_biases();

      float acc[SUMS] = {};
      Softmax softmax;
      if (item.steps > 0) attend(acc, softmax, queries, item.steps);
      if (KEPT_PATCHES > 0) sync_warpgroup();
      const int part = Team::part();
      const Strip strip = uniform_place(Team::strip());
      if (part >= 0) {
        store_partial_rows(bsk_partial_row(&call, part, role.strip_row()), acc, softmax);
        __syncwarp();
        continue;
      }
      softmax.finish(acc, call, strip);
      outbox.template send<TYPE, BSK_BY_QUERIES>(acc, call, call.out, maps.results[0], strip);
    }
    outbox.wait_until_empty();
  }
};

template <bsk_type TYPE, int SIZE, int ROWS>
using PairForward = Forward<TYPE, SIZE, 2 * ROWS, PairTeam<SIZE>>;

} // namespace
} // namespace bsk

const bsk_attention_kernels bsk_attention_sm90_forward_64 =
    BSK_TEAM_KERNELS(BSK_ALL_KERNELS, Forward, bsk_attention_sm90_64_shape.tile_rows);
const bsk_attention_kernels bsk_attention_sm90_forward_128 =
    BSK_TEAM_KERNELS(BSK_ALL_KERNELS, Forward, bsk_attention_sm90_128_shape.tile_rows);
const bsk_attention_kernels bsk_attention_sm90_forward_pairs =
    BSK_TEAM_KERNELS(BSK_NARROW_KERNELS, PairForward, bsk_attention_sm90_pairs_shape.tile_rows);
