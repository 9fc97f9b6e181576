// A forward team whose two warpgroups each have a tile of 64 queries, with spans of its own.
//
// L2 bounds tiles that small. So the walk lists the spans that both tiles have first, and for those
// steps one stage serves both warpgroups. Later steps have a stage for each:
//
//     ring   Q  K0  K1  V0  K2a K2b  V1  K3a K3b  V2a V2b  V3a V3b       with two common steps
//
// Both take as many steps as the longer needs. One warp cannot load that much, so each tile has a
// loader, and a third warp schedules the items. Loaders and consumers arrive at every stage, since
// one that they skipped could leave them a phase ahead of its barrier.
#pragma once

#include "attention/sm90_query_team.cuh"

namespace bsk {

// A stage's note has a step for each warpgroup.
template <int SIZE> struct PairTeam : QueryTeam<SIZE, 2 * WARPGROUP_ROWS, 4 * Step::WORDS> {
  using Team = QueryTeam<SIZE, 2 * WARPGROUP_ROWS, 4 * Step::WORDS>;
  using Team::call, Team::maps, Team::ring, Team::role, Team::Team, Team::COLS;
  using Iterator = KvIterator<BSK_BY_QUERIES, WARPGROUP_ROWS, COLS>;
  static constexpr bool HIDES_QUARTERS = true;
  static constexpr int LOADERS = 2, PRODUCER_WARPS = LOADERS + 1;

  struct Shared : Team::Shared {
    alignas(8) uint8_t mailbox[Stage::CONTROL_BYTES];
  };

  // A stage without a tile. Its note is the next item's, with the task in place of the part.
  Stage mailbox = {0, shared_address(static_cast<Shared &>(Team::shared).mailbox), 0};

  BSK_DEVICE void init() const {
    ring.init(CONSUMER_WARPS, LOADERS);
    mailbox.full().init(WARP), mailbox.empty().init(LOADERS * WARP);
  }

  BSK_DEVICE void produce_forward() { role.warp < LOADERS ? load_items() : schedule_items(); }

  // ---- The scheduler ----

  BSK_DEVICE Iterator spans_of(int tile, int task, bsk_walk_item item) const {
    Iterator spans(call, item.batch, item.head,
                   tile ? bsk_second_of_pair(&call, item.row) : item.row);
    bsk_keep_share(&call, BSK_BY_QUERIES, task, 0, &spans);
    return spans;
  }

  BSK_DEVICE int count_common_steps(const Iterator &first, const Iterator &second) const {
    for (int span = 0;; span += WARP) {
      const unsigned differing = __ballot_sync(
          ALL_LANES, !bsk_is_common_span(&call, &first, &second, span + lane_index()));
      if (differing) return bsk_common_steps(&call, &first, &second, span + __ffs(differing) - 1);
    }
  }

  BSK_DEVICE void schedule_items() {
    for_each_task<BSK_BY_QUERIES, true>(call, role, [&](int task, bsk_walk_item item) {
      const Iterator first = spans_of(0, task, item), second = spans_of(1, task, item);
      const int common_steps = count_common_steps(first, second);
      mailbox.write(
          Assignment{item.batch, item.head, item.row, max(first.steps(), second.steps())});
      if (lane_index() == 0) store_shared(mailbox.note(Team::PART), task, common_steps);
      mailbox.full().arrive();
      mailbox.empty().wait(mailbox.parity);
      mailbox.parity ^= 1;
    });
    mailbox.close();
  }

  // ---- The loaders ----

  // Over a stage that is the other loader's.
  BSK_DEVICE void skip() { ring.acquire().full().arrive(); }

  // Each writes its own tile's note. They share the common stages out, K to one and V to the other.
  template <bool IS_VALUES>
  BSK_DEVICE void send(Loader<SIZE> &loader, bsk_walk_item keys, Step step, bool is_common) {
    const Source source = {
        maps.cols[IS_VALUES], IS_VALUES ? call.v : call.k, keys.batch, keys.head, 0, call.keys};
    if (!is_common && role.warp == 1) skip();
    const Stage stage = ring.acquire();
    if (!IS_VALUES) note_of(role.warp, stage).write(step);
    if (is_common && role.warp != IS_VALUES)
      stage.full().arrive();
    else
      loader.template fill<COLS, Tokens::WHOLE>(stage, source, step,
                                                1 << call.walks[BSK_BY_QUERIES].span_shift);
    if (!is_common && role.warp == 0) skip();
  }

  // The scheduler claims the next item only when the mailbox is released, a few steps before the
  // end.
  BSK_DEVICE void load_items() {
    constexpr int NOTICE = 3;
    Loader<SIZE> loader{call, Team::landed()};
    for (;; mailbox.parity ^= 1) {
      mailbox.full().wait(mailbox.parity);
      const Step note = mailbox.step();
      const auto [batch, head, row, steps] = Assignment::in(note);
      const bsk_walk_item item = {batch, head, row};
      const int task = note.word(Team::PART), common = note.word(Team::COMMON_STEPS);
      if (steps < 0) break;
      if (role.warp == 0)
        Team::template send_rows<true, Tokens::WHOLE>(loader, task, item, call.queries, steps,
                                                      common);
      else
        skip();
      const Iterator spans = spans_of(role.warp, task, item);
      const bsk_walk_item keys = {item.batch, item.head / call.group};
      Step previous = {};
      for (int i = 0; i <= steps; i++) {
        if (i == max(steps - NOTICE, 0)) mailbox.release();
        const Step step = spans.step(i);
        if (i < steps) send<false>(loader, keys, step, i < common);
        if (i > 0) send<true>(loader, keys, previous, i <= common);
        previous = step;
      }
    }
    role.warp == 0 ? ring.close() : skip();
  }

  // ---- The consumers ----

  int common_steps = 0;
  bool precedes_other = false; // the next stage is the other warpgroup's

  static BSK_DEVICE Stage note_of(int warpgroup, Stage stage) {
    stage.control += warpgroup * 4 * Step::WORDS;
    return stage;
  }
  BSK_DEVICE Step step_of(Stage keys) const { return note_of(role.warpgroup(), keys).step(); }

  BSK_DEVICE Stage receive_own(bool is_common) {
    const bool is_second = role.warpgroup() == 1;
    if (is_second ? !is_common : precedes_other) ring.receive().release();
    precedes_other = !is_common;
    return ring.receive();
  }
  BSK_DEVICE Stage receive(int step) { return receive_own(step < common_steps); }
  BSK_DEVICE Stage receive_item() {
    const Stage stage = receive_own(true);
    common_steps = stage.word(Team::COMMON_STEPS);
    return stage;
  }
};

} // namespace bsk
