// d_k and d_v on Hopper, and with tiles of 128 keys also d_q. See sm90_pipeline.cuh for teams.
//
// An item is ROWS keys, whose K and V stay in shared memory while Q and d_out stream past, 64
// queries a step, from each head of the group. The scores are computed transposed, so that they
// feed both sums from registers. A long item comes in parts, whose sums go to the workspace.
//
// For d_q, both warpgroups leave the scores' gradient in shared memory. Each then multiplies all of
// it by half of K's columns, and adds the product to d_q_sums, in whatever order tiles come.
#include "attention/sm90_pipeline.cuh"

namespace bsk {
namespace {

BSK_DEVICE void bulk_add(float *target, uint32_t source, uint32_t bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(target),
      "r"(source), "r"(bytes)
      : "memory");
}

template <bsk_type TYPE, int SIZE, int ROWS> struct KeyGradients {
  static constexpr int TEAMS = Role<ROWS>::TEAMS;
  static constexpr bool WITH_D_Q = TEAMS == 1;
  static constexpr int EXCHANGE_BYTES = ROWS * BOX_ROW_BYTES;
  using Resident = Ring<2, ROWS, SIZE>;
  using Stream = Ring<WITH_D_Q ? 6 : 4, BSK_STEP, SIZE, BSK_STEP * sizeof(float)>;
  using Iterator = KvIterator<BSK_BY_KEYS, ROWS, BSK_STEP>;

  struct Shared {
    typename Resident::Tiles resident[TEAMS];
    typename Stream::Tiles stream[TEAMS];
    typename Outbox<SIZE>::Bytes outboxes[CONSUMER_WARPS];
    uint8_t exchange[2][WITH_D_Q ? EXCHANGE_BYTES : 8]; // [key][query], for alternate steps
    typename Resident::Controls resident_controls[TEAMS];
    typename Stream::Controls stream_controls[TEAMS];
    uint64_t landed[TEAMS], exchanged;
  };

  const bsk_attention_sm90_call &maps;
  Shared &shared;
  const bsk_attention_call &call = maps.call;
  Role<ROWS> role = {};
  Resident resident = {shared.resident[role.team()], shared.resident_controls[role.team()]};
  Stream stream = {shared.stream[role.team()], shared.stream_controls[role.team()]};
  uint32_t exchange_parity = 0;

  BSK_DEVICE Barrier landed() const { return {shared_address(&shared.landed[role.team()])}; }
  BSK_DEVICE Barrier exchanged() const { return {shared_address(&shared.exchanged)}; }
  BSK_DEVICE uint32_t exchange() const { return shared_address(shared.exchange[exchange_parity]); }
  BSK_DEVICE Outbox<SIZE> outbox() const {
    return {shared_address(shared.outboxes[role.consumer()])};
  }

  BSK_DEVICE void init() const {
    resident.init(Role<ROWS>::TEAM_WARPS);
    stream.init(Role<ROWS>::TEAM_WARPS);
    landed().init(WARP);
    if (WITH_D_Q) exchanged().init(Role<ROWS>::TEAM_WARPS * WARP);
  }

  // Q comes with the step and lse2. d_out comes with the deltas, and these words in its note.
  enum { D_Q_TILE, HEAD };

  // K comes with the assignment, and V with the number of the part, or -1.
  enum { PART };

  BSK_DEVICE Iterator share_of(int task, bsk_walk_item item, int head) const {
    Iterator iterator(call, item.batch, head, item.row);
    bsk_keep_share(&call, task, head, &iterator);
    return iterator;
  }

  BSK_DEVICE void stream_head(Loader<SIZE> &loader, int task, bsk_walk_item item, int head) {
    const Iterator iterator = share_of(task, item, head);
    const int first = bsk_sequence_of(&call, BSK_BY_QUERIES, item.batch).first;
    const int64_t first_padded = bsk_padded_query(&call, item.batch, head, 0);
    for (int i = 0; i < iterator.steps(); i++) {
      const Step step = iterator.step(i);
      const int64_t query = first_padded + step.token<BSK_STEP>(0);
      const Stage queries = stream.acquire();
      queries.write(step);
      loader.template fill<BSK_STEP>(
          queries, {maps.cols[0], call.q, item.batch, head, first, iterator.band.cols}, step,
          BSK_STEP, call.lse2 + query);
      const Stage d_out = stream.acquire();
      if (lane_index() == 0)
        store_shared(d_out.note(D_Q_TILE), query / BSK_STEP), store_shared(d_out.note(HEAD), head);
      loader.template fill<BSK_STEP>(
          d_out, {maps.cols[1], call.d_out, item.batch, head, first, iterator.band.cols}, step,
          BSK_STEP, call.deltas + query);
    }
  }

  BSK_DEVICE void produce() {
    Loader<SIZE> loader{call, landed()};
    for_each_task<BSK_BY_KEYS, true>(call, role, [&](int task, bsk_walk_item item) {
      const int first_head = item.head * call.group, end_head = first_head + call.group;
      int steps = 0;
#pragma unroll 1
      for (int head = first_head; head < end_head; head++)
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
      for (int head = first_head; head < end_head; head++) stream_head(loader, task, item, head);
    });
    resident.close();
  }

  // Starts scores = (this warpgroup's rows of `own`) * streamed^T.
  BSK_DEVICE void start_transposed(float (&S)[BSK_STEP / 2], Stage own, Stage streamed) const {
    const Descriptor rows =
        describe_tile(own.tile + role.warpgroup() * WARPGROUP_ROWS * BOX_ROW_BYTES, BOX_ROW_BYTES);
    const Descriptor cols = describe_tile(streamed.tile, BOX_ROW_BYTES);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < SIZE / 16; i++)
      Wgmma<BSK_STEP>::multiply<TYPE, Major::K, Major::K>(S, rows + slice_offset<ROWS>(i),
                                                          cols + slice_offset<BSK_STEP>(i), i > 0);
    wgmma_commit();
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

  // A tile of d_q_sums is [consumer warp][four sums of a thread][lane][4].
  BSK_DEVICE void add_d_q(const float (&d_q)[SIZE / 4], int64_t tile) const {
    constexpr int WARP_FLOATS = WARP * SIZE / 4;
    float *target = call.d_q_sums + (tile * CONSUMER_WARPS + role.consumer()) * WARP_FLOATS;
    auto *staged = reinterpret_cast<float4 *>(shared.outboxes[role.consumer()]) + lane_index();
    outbox().wait_until_empty();
#pragma unroll
    for (int i = 0; i < SIZE / 4; i += 4)
      staged[i / 4 * WARP] = {d_q[i], d_q[i + 1], d_q[i + 2], d_q[i + 3]};
    fence_async_proxy();
    __syncwarp();
    if (elected()) bulk_add(target, outbox().address, WARP_FLOATS * sizeof(float));
    __syncwarp();
    tma_store_commit();
  }

  BSK_DEVICE void take_step(float (&d_k)[SIZE / 2], float (&d_v)[SIZE / 2], Strip strip) {
    const Stage keys = resident.at(0), values = resident.at(1);
    float S[BSK_STEP / 2], dS[BSK_STEP / 2];
    const Stage queries = stream.receive();
    start_transposed(S, keys, queries);
    const Step step = queries.step();
    const Stage d_out = stream.receive();
    start_transposed(dS, values, d_out);

    strip.head = d_out.word(HEAD);
    await<1>(S);
    const float factor = mask_scores<TYPE, BSK_BY_KEYS>(S, call, strip, step);
    recompute_P(S, factor, PerColumn{queries.row_values()});
    finish_first(S, d_out);
    await<0>(dS);
    through_softmax(dS, S, PerColumn{d_out.row_values()});
    uint32_t P[BSK_STEP / 16][4], dS_16[BSK_STEP / 16][4];
    pack<TYPE>(P, S);
    pack<TYPE>(dS_16, dS);

    start_weighted_sum<TYPE>(d_v, P, d_out.tile);
    if constexpr (WITH_D_Q) share(dS_16);
    start_weighted_sum<TYPE>(d_k, dS_16, queries.tile);
    float d_q[SIZE / 4];
    const int tile = WITH_D_Q ? d_out.word(D_Q_TILE) : 0;
    if constexpr (WITH_D_Q) start_d_q(d_q, keys);
    await<WITH_D_Q>(d_k);
    pin(d_v);
    queries.release_by_all();
    d_out.release_by_all();
    if constexpr (WITH_D_Q) {
      await<0>(d_q);
      add_d_q(d_q, tile);
    }
  }

  BSK_DEVICE void store_part(const float (&acc)[SIZE / 2], int part, int gradient) const {
    float *sums = bsk_part_sums(&call, part, gradient, role.strip_row() + row_of(0)) + col_of(0);
#pragma unroll
    for (int i = 0; i < SIZE / 2; i += 2)
      *reinterpret_cast<float2 *>(sums + 8 * half_of(i) * SIZE + i / 4 * 8) = {acc[i], acc[i + 1]};
  }

  BSK_DEVICE void consume() {
    for (;;) {
      const Assignment item = resident.receive().assignment();
      if (item.steps < 0) break;
      resident.receive();
      const Strip strip = {item.batch, item.head, item.row + role.strip_row()};
      float d_k[SIZE / 2] = {}, d_v[SIZE / 2] = {};
      for (int i = 0; i < item.steps; i++) take_step(d_k, d_v, strip);
      const int part = resident.at(1).word(PART);
      resident.at(0).release();
      resident.at(1).release();
      if (part >= 0) {
        store_part(d_k, part, 0);
        store_part(d_v, part, 1);
        continue;
      }
      outbox().template send<TYPE, BSK_BY_KEYS>(d_v, call, call.d_v, maps.results[1], strip);
      scale_rows(d_k, call.scale, call.scale);
      outbox().template send<TYPE, BSK_BY_KEYS>(d_k, call, call.d_k, maps.results[0], strip);
    }
    outbox().wait_until_empty();
  }
};

} // namespace
} // namespace bsk

const bsk_attention_kernels bsk_attention_sm90_d_keys =
    BSK_TEAM_KERNELS(KeyGradients, bsk_attention_sm90_64_shape.tile_rows);
const bsk_attention_kernels bsk_attention_sm90_d_all =
    BSK_TEAM_KERNELS(KeyGradients, bsk_attention_sm90_128_shape.tile_rows);
