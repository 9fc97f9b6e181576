// A team that walks by keys. An item is ROWS keys, whose K and V stay in shared memory while Q and
// d_out stream past, 64 queries a step, from each head of the group. A long item comes in parts,
// whose sums go to the workspace.
#pragma once

#include "attention/sm90_pipeline.cuh"

namespace bsk {

// `Own` is the kernel's further shared memory, in tiles.
template <int SIZE, int ROWS, int WARPGROUPS, int STAGES, class Own> struct KeyTeam {
  using Who = Role<WARPGROUPS * WARPGROUP_ROWS>;
  using Resident = Ring<2, ROWS, SIZE>;
  using Stream = Ring<STAGES, BSK_STEP, SIZE, BSK_STEP * sizeof(float)>;
  using Iterator = KvIterator<BSK_BY_KEYS, ROWS, BSK_STEP>;
  static constexpr int PRODUCER_WARPS = Who::TEAMS;

  struct Shared {
    typename Resident::Tiles resident[Who::TEAMS];
    typename Stream::Tiles stream[Who::TEAMS];
    Own own;
    typename Resident::Controls resident_controls[Who::TEAMS];
    typename Stream::Controls stream_controls[Who::TEAMS];
    uint64_t landed[Who::TEAMS], exchanged;
  };

  const bsk_attention_sm90_call &maps;
  Shared &shared;
  const bsk_attention_call &call = maps.call;
  Who role;
  Resident resident = {shared.resident[role.team()], shared.resident_controls[role.team()]};
  Stream stream = {shared.stream[role.team()], shared.stream_controls[role.team()]};
  uint32_t exchange_parity = 0;

  BSK_DEVICE KeyTeam(const bsk_attention_sm90_call &maps, Shared &shared)
      : maps(maps), shared(shared) {}

  BSK_DEVICE Barrier landed() const { return {shared_address(&shared.landed[role.team()])}; }
  // For two warpgroups that hand each other tiles.
  BSK_DEVICE Barrier exchanged() const { return {shared_address(&shared.exchanged)}; }

  BSK_DEVICE void init() const {
    resident.init(Who::TEAM_WARPS);
    stream.init(Who::TEAM_WARPS);
    landed().init(WARP);
    if (WARPGROUPS == 2) exchanged().init(Who::TEAM_WARPS * WARP);
  }

  // Q comes with lse2 and the step, whose further words are these. d_out comes with the deltas.
  enum { FIRST_STRIP = 4, HEAD }; // the first is that of the head in d_q_sums

  // K comes with the assignment, and V with the number of the part, or -1.
  enum { PART };

  BSK_DEVICE Iterator share_of(int task, bsk_walk_item item, int head) const {
    Iterator iterator(call, item.batch, head, item.row);
    bsk_keep_share(&call, BSK_BY_KEYS, task, head, &iterator);
    return iterator;
  }

  BSK_DEVICE void stream_head(Loader<SIZE> &loader, int task, bsk_walk_item item, int head) {
    Iterator iterator = share_of(task, item, head);
    const int first = bsk_sequence_of(&call, BSK_BY_QUERIES, item.batch).first;
    const int64_t first_padded = bsk_padded_query(&call, item.batch, head, 0);
    // Two warpgroups take no blocks of fewer queries than a step.
    const int span_cols = WARPGROUPS == 2 ? BSK_STEP : iterator.span_cols();
    for (int i = 0; i < iterator.steps(); i++) {
      const Step step = {iterator.next_quarter(i)};
      if (step.has(BSK_SPAN_EXTRAS))
        prefetch_extras<BSK_STEP, ROWS>(call, {item.batch, head, step.token<BSK_STEP>(0)},
                                        item.row);
      const Stage queries = stream.acquire();
      const int lane = lane_index();
      queries.write(Step{lane == FIRST_STRIP ? static_cast<int>(first_padded / BSK_STRIP)
                         : lane == HEAD      ? head
                                             : step.quarter});
      loader.template fill<BSK_STEP>(
          queries, {maps.cols[0], call.q, item.batch, head, first, iterator.band.cols}, step,
          span_cols, call.lse2 + first_padded);
      const Stage d_out = stream.acquire();
      loader.template fill<BSK_STEP, Tokens::MAYBE_RAGGED, value_size(SIZE)>(
          d_out, {maps.cols[1], call.d_out, item.batch, head, first, iterator.band.cols}, step,
          span_cols, call.deltas + first_padded);
    }
  }

  BSK_DEVICE void produce() {
    Loader<SIZE> loader{call, landed()};
    for_each_task<BSK_BY_KEYS, true>(call, role, [&](int task, bsk_walk_item item) {
      const bsk_range heads = bsk_heads_of_task(&call, task, item);
      int steps = 0;
#pragma unroll 1
      for (int head = heads.first; head < heads.end; head++)
        steps += share_of(task, item, head).steps();
      const int keys = bsk_band_of(&call, BSK_BY_KEYS, item.batch).rows;
      const int first = bsk_sequence_of(&call, BSK_BY_KEYS, item.batch).first;
      for (int i = 0; i < 2; i++) {
        const Stage stage = resident.acquire();
        if (i == 0) stage.write(Assignment{item.batch, item.head, item.row, steps});
        if (i == 1 && lane_index() == 0)
          store_shared(stage.note(PART), bsk_is_part(&call, task) ? task : -1);
        loader.template fill<ROWS>(
            stage, {maps.rows[i], i ? call.v : call.k, item.batch, item.head, first, keys},
            Step::adjacent<ROWS>(item.row), ROWS);
      }
#pragma unroll 1
      for (int head = heads.first; head < heads.end; head++) stream_head(loader, task, item, head);
    });
    resident.close();
  }

  // For each item, a warp with the keys from `row` on calls sum(d_k, d_v, steps), and then
  // store(d_k, d_v, part, strip). The counts are those of a thread's sums.
  template <int D_K, int D_V, class Sum, class Store>
  BSK_DEVICE void consume_items(int row, Sum sum, Store store) {
    for (;;) {
      stream.make_uniform();
      exchange_parity = uniform(exchange_parity);
      const Assignment item = resident.receive().assignment();
      if (item.steps < 0) break;
      resident.receive();
      float d_k[D_K] = {}, d_v[D_V] = {};
      sum(d_k, d_v, item.steps);
      const Strip strip = strip_at(row);
      const int part = resident.at(1).word(PART);
      resident.at(0).release();
      resident.at(1).release();
      store(d_k, d_v, part, strip);
    }
  }

  // A warp's keys, from `row` of the tile on, are read anew from the notes wherever they are
  // needed.
  BSK_DEVICE Strip strip_at(int row) const {
    const Assignment item = resident.at(0).assignment();
    return {item.batch, item.head, item.row + row};
  }
  BSK_DEVICE Strip strip_in_step(int row, Step step) const {
    const Strip strip = strip_at(row);
    return {strip.batch, step.word(HEAD), strip.row};
  }

  // Strip `which` of a step, in d_q_sums.
  BSK_DEVICE int d_q_strip(Step step, int which) const {
    return step.word(FIRST_STRIP) + step.token<BSK_STEP>(which * BSK_STRIP) / BSK_STRIP;
  }

  // Leaves a warp's sums for the columns from `col` on in a part, whose rows have WIDTH.
  template <int WIDTH, int COUNT>
  BSK_DEVICE void store_part(const float *acc, int part, int gradient, int row, int col) const {
    float *sums = bsk_part_sums(&call, part, gradient, row + row_of(0)) + col + col_of(0);
#pragma unroll
    for (int i = 0; i < COUNT; i += 2)
      *reinterpret_cast<float2 *>(sums + 8 * half_of(i) * WIDTH + i / 4 * 8) = {acc[i], acc[i + 1]};
  }
};

// Starts scores = rows * cols^T, as one group. They lie in tiles of ROWS and BSK_STEP tokens.
template <bsk_type TYPE, int SIZE, int ROWS, int COUNT>
BSK_DEVICE void start_transposed(float (&S)[COUNT], uint32_t rows, uint32_t cols) {
  const Descriptor a = describe_tile(rows, BOX_ROW_BYTES), b = describe_tile(cols, BOX_ROW_BYTES);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < SIZE / 16; i++)
    Wgmma<2 * COUNT>::template multiply<TYPE, Major::K, Major::K>(
        S, a + slice_offset<ROWS>(i), b + slice_offset<BSK_STEP>(i), i > 0);
  wgmma_commit();
}

} // namespace bsk
