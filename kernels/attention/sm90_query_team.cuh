// A team that walks by queries. Its queries go on into registers, so a single ring carries
// everything: a tile's queries take one stage, or with wide heads one for each warpgroup.
#pragma once

#include "attention/far_biases.cuh"
#include "attention/sm90_pipeline.cuh"

namespace bsk {

template <int SIZE, int ROWS, int MORE_NOTE_BYTES = 0> struct QueryTeam {
  static constexpr int TEAMS = Role<ROWS>::TEAMS, COLS = bsk_forward_cols(ROWS, SIZE);
  static constexpr int STAGES = SIZE <= 128 ? 6 : 192 * 1024 / (TEAMS * COLS * SIZE * 2);
  using Tiles = Ring<STAGES, COLS, SIZE, MORE_NOTE_BYTES>;
  using Results = Outbox<value_size(SIZE)>;
  using Iterator = KvIterator<BSK_BY_QUERIES, ROWS, COLS>;
  static constexpr int PRODUCER_WARPS = TEAMS;
  static constexpr bool HIDES_QUARTERS = ROWS == 64; // only such tiles span several block rows

  // A forward step whose products take about as long as sending it.
  static constexpr bool HAS_SHORT_STEPS = COLS * SIZE < 128 * 128;

  // The words after an assignment. A whole item's part is -1, and only pairs have common steps.
  enum { PART = 4, COMMON_STEPS };

  struct Shared {
    typename Tiles::Tiles tiles[TEAMS];
    typename Results::Bytes outboxes[CONSUMER_WARPS];
    typename Tiles::Controls controls[TEAMS];
    int4 items[CONSUMER_WARPS];
    uint64_t landed[TEAMS];
    FarBiases far_biases[CONSUMER_WARPS];
  };

  const bsk_attention_sm90_call &maps;
  Shared &shared;
  const bsk_attention_call &call = maps.call;
  Role<ROWS> role;
  Tiles ring = {shared.tiles[role.team()], shared.controls[role.team()]};

  BSK_DEVICE QueryTeam(const bsk_attention_sm90_call &maps, Shared &shared)
      : maps(maps), shared(shared) {}

  BSK_DEVICE Barrier landed() const { return {shared_address(&shared.landed[role.team()])}; }
  BSK_DEVICE Results outbox() const { return {shared_address(shared.outboxes[role.consumer()])}; }

  // A consumer warp keeps its strip, and the number of its part, here instead of in registers.
  BSK_DEVICE uint32_t own_item() const { return shared_address(&shared.items[role.consumer()]); }
  BSK_DEVICE void remember(Assignment item, int part) const {
    __syncwarp();
    if (lane_index() == 0) {
      store_shared(own_item(), item.batch, item.head);
      store_shared(own_item() + 8, item.row + role.strip_row(), part);
    }
    __syncwarp();
  }
  BSK_DEVICE Strip strip() const {
    const auto word = [&](int i) { return static_cast<int>(load_shared(own_item() + 4 * i)); };
    return {word(0), word(1), word(2)};
  }
  BSK_DEVICE int part() const { return first_lanes_word(own_item() + 12); }

  BSK_DEVICE void init() const {
    ring.init(Role<ROWS>::TEAM_WARPS);
    landed().init(WARP);
  }

  BSK_DEVICE Stage receive_item() { return ring.receive(); }
  BSK_DEVICE Stage receive(int) { return ring.receive(); }
  BSK_DEVICE Step step_of(Stage keys) const { return keys.step(); }

  // Sends an item's Q, and in the backward pass its d_out.
  template <bool FORWARD, Tokens TOKENS = Tokens::MAYBE_RAGGED>
  BSK_DEVICE void send_rows(Loader<SIZE> &loader, int task, bsk_walk_item item, int queries,
                            int steps, int common_steps = 0) {
    const int first_query = bsk_sequence_of(&call, BSK_BY_QUERIES, item.batch).first;
    for (int i = 0; i < (FORWARD ? ROWS / COLS : 2); i++) {
      const bool is_d_out = !FORWARD && i == 1;
      const Stage stage = ring.acquire();
      stage.write(Assignment{item.batch, item.head, item.row, steps});
      if (FORWARD && lane_index() == 0)
        store_shared(stage.note(PART), bsk_is_part(&call, task) ? task : -1, common_steps);
      loader.template fill<COLS, TOKENS>(stage,
                                         {maps.rows[is_d_out], is_d_out ? call.d_out : call.q,
                                          item.batch, item.head, first_query, queries},
                                         Step::adjacent<COLS>(item.row + (FORWARD ? i * COLS : 0)),
                                         COLS);
    }
  }

  // Such a run has no tokens to trim, no keys to hide and no extras to fetch.
  BSK_DEVICE bool is_plain() const {
    return !call.is_ragged && !call.key_block_lengths && !call.mask.data && !call.bias.data;
  }

  // Forward, a step's values follow the next one's keys.
  template <bool FORWARD, bool IS_PLAIN>
  BSK_DEVICE void send_steps(Loader<SIZE> &loader, Iterator &iterator, bsk_walk_item item) {
    constexpr Tokens TOKENS = IS_PLAIN  ? Tokens::WHOLE
                              : FORWARD ? Tokens::MAYBE_PAGED
                                        : Tokens::MAYBE_RAGGED;
    const int first = IS_PLAIN ? 0 : bsk_sequence_of(&call, BSK_BY_KEYS, item.batch).first;
    const int key_head = item.head / call.group, steps = iterator.steps();
    const auto source = [&](int i) {
      return Source{maps.cols[i], i ? call.v : call.k, item.batch, key_head,
                    first,        iterator.band.cols};
    };
    Step step = {};
    for (int i = 0; i < steps + FORWARD; i++) {
      const Step previous = step;
      if (i < steps) {
        const bsk_span quarter = iterator.next_quarter(i);
        step = IS_PLAIN ? Step{quarter} : iterator.with_hidden_keys(quarter);
        if (!IS_PLAIN && step.has(BSK_SPAN_EXTRAS))
          prefetch_extras<ROWS, COLS>(call, item, step.token<COLS>(0));
        const Stage keys = ring.acquire();
        keys.write(step);
        loader.template fill<COLS, TOKENS>(keys, source(0), step, iterator.span_cols());
      }
      if (!FORWARD || i > 0)
        loader.template fill<COLS, TOKENS, value_size(SIZE)>(
            ring.acquire(), source(1), FORWARD ? previous : step, iterator.span_cols());
    }
  }

  template <bool FORWARD> BSK_DEVICE void produce_items() {
    Loader<SIZE> loader{call, landed()};
    for_each_task<BSK_BY_QUERIES, FORWARD>(call, role, [&](int task, bsk_walk_item item) {
      Iterator iterator(call, item.batch, item.head, item.row);
      if (FORWARD) bsk_keep_share(&call, BSK_BY_QUERIES, task, 0, &iterator);
      send_rows<FORWARD>(loader, task, item, iterator.band.rows, iterator.steps());
      if (FORWARD && HAS_SHORT_STEPS && is_plain())
        send_steps<FORWARD, true>(loader, iterator, item);
      else
        send_steps<FORWARD, false>(loader, iterator, item);
    });
    ring.close();
  }

  BSK_DEVICE void produce_forward() { produce_items<true>(); }
};

} // namespace bsk
