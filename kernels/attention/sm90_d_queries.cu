// d_q on Hopper, summed in a fixed order. See sm90_pipeline.cuh for teams.
//
// An item is 64 queries, which stay in registers with their d_out. Each step's product for d_q is
// queued together with the next step's scores. With small blocks each warp makes that product by
// itself, so that no key reaches a query whose block row lacks it.
#include "attention/sm90_query_team.cuh"
#include "attention/warp_sums.cuh"

namespace bsk {
namespace {

template <bsk_type TYPE, int SIZE, int ROWS> struct QueryGradient : QueryTeam<SIZE, ROWS> {
  static_assert(ROWS == BSK_STEP);
  using Team = QueryTeam<SIZE, ROWS>;
  using Team::call, Team::maps, Team::ring, Team::role, Team::Team;
  using Rows = uint32_t[SIZE / 16][4];

  BSK_DEVICE void produce() { Team::template produce_items<false>(); }

  template <bool SMALL_BLOCKS>
  BSK_DEVICE void sum_steps(float (&d_q)[SIZE / 2], const Rows &queries, const Rows &d_out,
                            Strip strip, int steps) {
    const RowTerms terms(call, strip);
    float S[BSK_STEP / 2], dS[BSK_STEP / 2];
    uint32_t dS_16[BSK_STEP / 16][4];
    Stage keys = ring.receive(), earlier_keys = keys;
    pin(d_q);
    start_scores<TYPE>(S, queries, keys.tile);
    for (int i = 1;; i++) {
      const Step step = keys.step();
      const Stage values = ring.receive();
      start_scores<TYPE>(dS, d_out, values.tile);
      const bool is_masked = step.has(Step::MASKING);
      await<1>(S);
      if (!SMALL_BLOCKS && i > 1) earlier_keys.release();
      const float factor = mask_scores<TYPE, BSK_BY_QUERIES>(
          S, call, [&] { return Team::strip(); }, step, is_masked ? step.flags() : 0,
          [&](float lacking) {
            await<0>(dS);
            through_cap(dS, S, lacking, call.soft_cap, terms.deltas());
          });
      recompute_P(S, factor, terms.lse2());
      finish_first(S, values);
      await<0>(dS);
      values.release();
      through_softmax(dS, S, terms.deltas());
      if constexpr (SMALL_BLOCKS) {
        add_weighted<TYPE, Weights::SPLIT>(d_q, dS, keys.tile, step.hidden_quarters());
        fence_async_proxy();
        keys.release_by_all();
      } else {
        pack<TYPE>(dS_16, dS);
        start_weighted_sum<TYPE>(d_q, dS_16, keys.tile);
      }
      if (i == steps) break;

      earlier_keys = keys;
      keys = ring.receive();
      start_scores<TYPE>(S, queries, keys.tile);
      // Heads of 128 need the registers of dS_16 back. Those of 64 must not give them back here:
      // with three products of one shape, ptxas 13.0 then lets dS_16 overwrite d_out.
      if (!SMALL_BLOCKS && SIZE > 64) await<1>(d_q);
    }
    if (SMALL_BLOCKS) return;
    await<0>(d_q);
    keys.release();
  }

  BSK_DEVICE void consume() {
    const Outbox<SIZE> outbox = Team::outbox();
    for (;;) {
      ring.make_uniform();
      const Stage first = ring.receive();
      const Assignment item = first.assignment();
      if (item.steps < 0) break;
      const Strip strip = {item.batch, item.head, item.row + role.strip_row()};
      Team::remember(item, -1);
      Rows queries, d_out;
      take_strip<ROWS>(queries, first, role.strip_row());
      take_strip<ROWS>(d_out, ring.receive(), role.strip_row());

      float d_q[SIZE / 2] = {};
      if (item.steps > 0 && call.walks[BSK_BY_QUERIES].hides_quarters)
        sum_steps<true>(d_q, queries, d_out, strip, item.steps);
      else if (item.steps > 0)
        sum_steps<false>(d_q, queries, d_out, strip, item.steps);
      scale_rows(d_q, call.scale, call.scale);
      outbox.template send<TYPE, BSK_BY_QUERIES>(d_q, call, call.d_q, maps.results[0],
                                                 uniform_place(Team::strip()));
    }
    outbox.wait_until_empty();
  }
};

} // namespace
} // namespace bsk

const bsk_attention_kernels bsk_attention_sm90_d_queries =
    BSK_TEAM_KERNELS(BSK_NARROW_KERNELS, QueryGradient, bsk_attention_sm90_64_shape.tile_rows);
