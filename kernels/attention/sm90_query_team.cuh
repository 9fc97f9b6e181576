// A team that walks by queries. Its queries go on into registers, and a step has as many keys as
// the tile has rows, so a single ring carries everything.
#pragma once

#include <type_traits>

#include "attention/sm90_pipeline.cuh"

namespace bsk {

template <int SIZE, int ROWS> struct QueryTeam {
  using Tiles = Ring<6, ROWS, SIZE, BSK_CHUNK_BYTES>;
  static constexpr int TEAMS = Role<ROWS>::TEAMS, KEYS = 0, VALUES = 1;
  static constexpr int PART = 4; // the word after an assignment: the number of the part, or -1

  struct Shared {
    typename Tiles::Tiles tiles[TEAMS];
    typename Outbox<SIZE>::Bytes outboxes[CONSUMER_WARPS];
    typename Tiles::Controls controls[TEAMS];
    uint64_t landed[TEAMS];
  };

  const bsk_attention_sm90_call &maps;
  Shared &shared;
  const bsk_attention_call &call = maps.call;
  Role<ROWS> role;
  Tiles ring = {shared.tiles[role.team()], shared.controls[role.team()]};

  BSK_DEVICE QueryTeam(const bsk_attention_sm90_call &maps, Shared &shared)
      : maps(maps), shared(shared) {}

  BSK_DEVICE Barrier landed() const { return {shared_address(&shared.landed[role.team()])}; }
  BSK_DEVICE Outbox<SIZE> outbox() const {
    return {shared_address(shared.outboxes[role.consumer()])};
  }

  BSK_DEVICE void init() const {
    ring.init(Role<ROWS>::TEAM_WARPS);
    landed().init(WARP);
  }

  // For each item, sends its Q, and in the backward pass its d_out. Then it calls
  // follow(iterator, send), which is to call send(KEYS or VALUES, step) in the order of their use.
  template <bool FORWARD, class Follow> BSK_DEVICE void produce_items(Follow follow) {
    Loader<SIZE> loader{call, landed()};
    for_each_task<BSK_BY_QUERIES, FORWARD>(call, role, [&](int task, bsk_walk_item item) {
      KvIterator<BSK_BY_QUERIES, ROWS, ROWS> iterator(call, item.batch, item.head, item.row);
      if (FORWARD) bsk_keep_share(&call, task, 0, &iterator);
      const int first_query = bsk_sequence_of(&call, BSK_BY_QUERIES, item.batch).first;
      const int first_key = bsk_sequence_of(&call, BSK_BY_KEYS, item.batch).first;
      for (int i = 0; i < (FORWARD ? 1 : 2); i++) {
        const Stage stage = ring.acquire();
        stage.write(Assignment{item.batch, item.head, item.row, iterator.steps()});
        if (FORWARD && lane_index() == 0)
          store_shared(stage.note(PART), bsk_is_part(&call, task) ? task : -1);
        loader.template fill<ROWS>(stage,
                                   {maps.rows[i], i ? call.d_out : call.q, item.batch, item.head,
                                    first_query, iterator.band.rows},
                                   Step::adjacent<ROWS>(item.row), ROWS);
      }
      const int key_head = item.head / call.group;
      const auto send_from = [&](auto paged) { // a lone warp has no time for a branch in each step
        follow(iterator, [&](int which, Step step) {
          const Stage stage = ring.acquire();
          stage.write(step);
          const Source source = {maps.cols[which], which == KEYS ? call.k : call.v,
                                 item.batch,       key_head,
                                 first_key,        iterator.band.cols};
          loader.template fill<ROWS, decltype(paged)::value>(stage, source, step,
                                                             iterator.span_cols());
        });
      };
      FORWARD &&call.page_table.pages ? send_from(std::true_type{}) : send_from(std::false_type{});
    });
    ring.close();
  }
};

} // namespace bsk
