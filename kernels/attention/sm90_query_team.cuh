// A team that walks by queries. Its queries go on into registers, and a step has as many keys as
// the tile has rows, so a single ring carries everything.
#pragma once

#include "attention/sm90_pipeline.cuh"

namespace bsk {

template <int SIZE, int ROWS> struct QueryTeam {
  using Tiles = Ring<6, ROWS, SIZE>;
  static constexpr int TEAMS = Role<ROWS>::TEAMS, KEYS = 0, VALUES = 1;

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

  // For each item, sends its Q, and its d_out if there are two tiles of rows. Then it calls
  // follow(iterator, send), which is to call send(KEYS or VALUES, step) in the order of their use.
  template <class Follow> BSK_DEVICE void produce_items(int row_tiles, Follow follow) {
    Loader<SIZE> loader{call, landed()};
    for_each_task<BSK_BY_QUERIES>(call, role, [&](unsigned task) {
      const bsk_walk_item item = call.walks[BSK_BY_QUERIES].items[task];
      const KvIterator<BSK_BY_QUERIES, ROWS, ROWS> iterator(call, item.batch, item.head, item.row);
      for (int i = 0; i < row_tiles; i++) {
        const Stage stage = ring.acquire();
        stage.write(Assignment{item.batch, item.head, item.row, iterator.steps()});
        loader.template fill<ROWS>(
            stage,
            {maps.rows[i], i ? call.d_out : call.q, item.batch, item.head, iterator.band.rows},
            Step::adjacent<ROWS>(item.row), ROWS);
      }
      const int key_head = item.head / call.group;
      follow(iterator, [&](int which, Step step) {
        const Stage stage = ring.acquire();
        stage.write(step);
        loader.template fill<ROWS>(stage,
                                   {maps.cols[which], which == KEYS ? call.k : call.v, item.batch,
                                    key_head, iterator.band.cols},
                                   step, iterator.span_cols());
      });
    });
    ring.close();
  }
};

} // namespace bsk
