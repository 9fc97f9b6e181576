// d_q on Hopper, summed in a fixed order. See sm90_pipeline.cuh for teams.
//
// An item is 64 queries, which stay in registers with their d_out. Each step's product for d_q is
// queued together with the next step's scores.
#include "attention/sm90_query_team.cuh"

namespace bsk {
namespace {

template <bsk_type TYPE, int SIZE, int ROWS> struct QueryGradient : QueryTeam<SIZE, ROWS> {
  static_assert(ROWS == BSK_STEP);
  using Team = QueryTeam<SIZE, ROWS>;
  using Team::call, Team::maps, Team::ring, Team::role, Team::Team;
  using Rows = uint32_t[SIZE / 16][4];

  BSK_DEVICE void produce() {
    Team::produce_items(2, [](const auto &route, auto send) {
      for (int i = 0; i < route.steps(); i++) {
        const Step step = route.step(i);
        send(Team::KEYS, step);
        send(Team::VALUES, step);
      }
    });
  }

  BSK_DEVICE void sum_steps(float (&d_q)[SIZE / 2], const Rows &queries, const Rows &d_out,
                            Strip strip, int steps) {
    const PerRow lse2(call.lse2, call, strip), deltas(call.deltas, call, strip);
    float scores[BSK_STEP / 2], slopes[BSK_STEP / 2];
    uint32_t d_scores[BSK_STEP / 16][4];
    // Called with the scores under way, and calls `then` once all earlier products have finished.
    const auto differentiate = [&](Slot keys, auto then) {
      const Step step = keys.step();
      const Slot values = ring.receive();
      start_scores<TYPE>(slopes, d_out, values.tile);
      await<1>(scores);
      then();
      const float factor = mask_scores<TYPE, BSK_BY_QUERIES>(scores, call, strip, step);
      recall_weights(scores, factor, lse2);
      finish_first(scores, values);
      await<0>(slopes);
      values.release();
      through_softmax(slopes, scores, deltas);
      pack<TYPE>(d_scores, slopes);
    };

    Slot keys = ring.receive();
    start_scores<TYPE>(scores, queries, keys.tile);
    differentiate(keys, [] {});
    for (int i = 1; i < steps; i++) {
      const Slot earlier_keys = keys;
      start_weighted_sum<TYPE>(d_q, d_scores, earlier_keys.tile);
      keys = ring.receive();
      start_scores<TYPE>(scores, queries, keys.tile);
      // Wide heads need the registers of d_scores back. Narrow ones must not give them back here:
      // with three products of one shape, ptxas 13.0 then lets d_scores overwrite d_out.
      if (SIZE > 64) await<1>(d_q);
      differentiate(keys, [&] { earlier_keys.release(); });
    }
    start_weighted_sum<TYPE>(d_q, d_scores, keys.tile);
    await<0>(d_q);
    keys.release();
  }

  BSK_DEVICE void consume() {
    const Outbox<SIZE> outbox = Team::outbox();
    for (;;) {
      const Slot first = ring.receive();
      const Assignment item = first.assignment();
      if (item.steps < 0) break;
      const Strip strip = {item.batch, item.head, item.row + role.strip_row()};
      Rows queries, d_out;
      take_strip<ROWS>(queries, first, role.strip_row());
      take_strip<ROWS>(d_out, ring.receive(), role.strip_row());

      float d_q[SIZE / 2] = {};
      if (item.steps > 0) sum_steps(d_q, queries, d_out, strip, item.steps);
      scale_rows(d_q, call.scale, call.scale);
      outbox.template send<TYPE>(d_q, maps.results[0], strip);
    }
    outbox.wait_until_empty();
  }
};

} // namespace
} // namespace bsk

const bsk_attention_kernels bsk_attention_sm90_d_queries = BSK_TEAM_KERNELS(QueryGradient, 64);
