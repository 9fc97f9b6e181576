// The forward pass on Hopper for queries that each select their own blocks: see
// host_device/select.h. CTAs stay for the whole launch, and take tiles in turn.
//
// A producer warp merges the strips' lists, a lane for each, and streams K and V through a ring.
// K's note says which strips use the step; one without any ends the tile. Each consumer warp keeps
// a strip's Q and sums in registers, multiplies its own steps with mma.sync, and lets the others
// pass.
#include "attention/decode_pipeline.cuh"
#include "attention/sm90_pipeline.cuh"
#include "host_device/select.h"

namespace bsk {
namespace {

constexpr int THREADS = WARPGROUP + BSK_SELECT_STRIPS * WARP;
constexpr int LOADER_REGISTERS = 32, STRIP_REGISTERS = 160;

template <bsk_type TYPE, int SIZE> struct Selector {
  using Tiles = Ring<14, BSK_STEP, SIZE>;
  enum { KEY, USERS }; // the words of K's note

  struct StripState {
    int tile;
    bsk_decode_rows rows;
    bsk_range unmasked;
  };

  struct Shared {
    typename Tiles::Tiles tiles;
    typename Tiles::Controls controls;
    uint64_t landed;
    StripState strips[BSK_SELECT_STRIPS]; // here, as the main loop needs the registers
  };
  static_assert(sizeof(Shared) <= HOPPER_SHARED_BYTES);

  const bsk_select_call &maps;
  Shared &shared;
  const bsk_decode_call &decode = maps.decode;
  const bsk_attention_call &call = decode.call;
  Tiles ring = {shared.tiles, shared.controls};

  BSK_DEVICE Barrier landed() const { return {shared_address(&shared.landed)}; }

  BSK_DEVICE void stream_tile(Loader<SIZE> &loader, bsk_walk_item item) {
    bsk_decode_rows rows = bsk_select_rows(&decode, item, lane_index());
    if (lane_index() >= BSK_SELECT_STRIPS) rows.count = 0;
    bsk_key_cursor own = bsk_first_keys(&decode, rows);
    const int length = bsk_band_of(&call, BSK_BY_QUERIES, item.batch).cols;
    const int first = bsk_sequence_of(&call, BSK_BY_KEYS, item.batch).first;
    const int key_head = item.head / call.group;
    for (;;) {
      const int key = __reduce_min_sync(ALL_LANES, own.key);
      const bool uses = own.key == key && key != BSK_NO_KEY;
      const uint32_t users = __ballot_sync(ALL_LANES, uses);
      if (uses) bsk_next_keys(&call.layouts[BSK_BY_QUERIES], &own);
      Stage stage = ring.acquire();
      if (lane_index() == 0) store_shared(stage.note(KEY), key, users);
      if (!users) return stage.full().arrive();
#pragma unroll 1
      for (int i = 0; i < 2; i++) {
        if (i) stage = ring.acquire();
        const Source source = {maps.cols[i], i ? call.v : call.k, item.batch, key_head, first,
                               length};
        const Step step = Step::adjacent<BSK_STEP>(key);
        // MAYBE_PAGED would serve both, but a fill of their own is 1% faster for unpaged keys.
        call.page_table.pages
            ? loader.template fill<BSK_STEP, Tokens::MAYBE_PAGED>(stage, source, step, BSK_STEP)
            : loader.template fill<BSK_STEP>(stage, source, step, BSK_STEP);
      }
    }
  }

  BSK_DEVICE void produce() {
    Loader<SIZE> loader{call, landed()};
#pragma unroll 1
    for (unsigned tile = blockIdx.x; tile < decode.tiling.count; tile += gridDim.x) {
      const bsk_walk_item item = bsk_select_item(&decode, tile);
      if (item.row != BSK_NO_ROW) stream_tile(loader, item);
    }
  }

  // Registers hold the scores of half a step.
  BSK_DEVICE void attend(float (&acc)[SIZE / 2], Softmax &softmax,
                         const uint32_t (&Q)[SIZE / 16][4], const StripState &strip, uint32_t keys,
                         uint32_t values, int key) const {
    float S[16] = {};
#pragma unroll
    for (int i = 0; i < SIZE / 8; i++)
      add_scores<TYPE>(S + i % 2 * 8, Q[i / 2],
                       patch_address<BSK_STEP>(keys, i % 2 * 16, i / 2 * 16));
    scale_and_cap(S, call);
    if (__builtin_expect(key < strip.unmasked.first || key + 32 > strip.unmasked.end, false))
      mask_keys(S, call, strip.rows, 0, key);
    softmax.absorb(S, S, 1);
    softmax.weigh(S);
    softmax.decay(acc);
    uint32_t P[2][4], b[4];
    pack<TYPE>(P, S);
#pragma unroll
    for (int half = 0; half < 2; half++)
#pragma unroll
      for (int i = 0; i < SIZE / 2; i += 8) {
        load_matrices<true>(b, patch_address<BSK_STEP>(values, 16 * half, 2 * i));
        mma<TYPE>(acc + i, P[half], b[0], b[1]);
        mma<TYPE>(acc + i + 4, P[half], b[2], b[3]);
      }
  }

  BSK_DEVICE void store(const float (&acc)[SIZE / 2], const Softmax &softmax,
                        bsk_decode_rows rows) const {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      Partial row = {{1}, softmax.row_max[half], softmax.total(half)}; // its sum is a factor
      if (row_of(2 * half) >= rows.count) continue;
      const bsk_walk_item query = bsk_decode_row(rows, row_of(2 * half));
      row.add_sink(call, query.head);
      const float inverse = row.row_sum == 0 ? 0 : __fdividef(row.sums.x, row.row_sum);
      auto *pairs = static_cast<uint32_t *>(call.out.data) + lane_index() % 4 +
                    bsk_row_offset(&call, BSK_BY_QUERIES, &call.out.view, query) / 2;
#pragma unroll
      for (int i = 2 * half; i < SIZE / 2; i += 4)
        if (i / 4 * 8 < static_cast<int>(call.out.view.cols))
          pairs[i / 4 * 4] = pack_pair<TYPE>(acc[i] * inverse, acc[i + 1] * inverse);
      if (call.lse && lane_index() % 4 == 0)
        call.lse[bsk_query_index(&call, query.batch, query.head, query.row)] =
            row.row_max + logf(row.row_sum);
    }
  }

  BSK_DEVICE void follow_tile(int number) {
    const StripState &strip = shared.strips[number];
    uint32_t Q[SIZE / 16][4] = {};
    if (strip.rows.count > 0) load_queries<false>(Q, call, strip.rows, 0);
    float acc[SIZE / 2] = {};
    Softmax softmax;
    for (;;) {
      const Stage keys = ring.receive();
      const int users = keys.word(USERS);
      if (!users) {
        keys.release();
        break;
      }
      const Stage values = ring.receive();
      if (users >> number & 1) {
#pragma unroll 1
        for (int row = 0; row < BSK_STEP; row += 32)
          attend(acc, softmax, Q, strip, keys.tile + row * BOX_ROW_BYTES,
                 values.tile + row * BOX_ROW_BYTES, keys.word(KEY) + row);
        fence_async_proxy();
      }
      keys.release_by_all();
      values.release_by_all();
    }
    store(acc, softmax, strip.rows);
  }

  BSK_DEVICE void consume(int number) {
    StripState &strip = shared.strips[number];
#pragma unroll 1
    for (int tile = blockIdx.x; tile < decode.tiling.count; tile += gridDim.x) {
      const bsk_walk_item item = bsk_select_item(&decode, tile);
      if (item.row == BSK_NO_ROW) continue;
      const bsk_decode_rows rows = bsk_select_rows(&decode, item, number);
      __syncwarp();
      if (lane_index() == 0) strip = {tile, rows, bsk_unmasked_keys(&call, rows)};
      __syncwarp();
      follow_tile(number);
      tile = strip.tile;
    }
  }
};

template <bsk_type TYPE, int SIZE>
__global__ void __launch_bounds__(THREADS, 1) select(const __grid_constant__ bsk_select_call maps) {
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  using Team = Selector<TYPE, SIZE>;
  Team team{maps, *reinterpret_cast<typename Team::Shared *>(shared_memory)};
  const int warp = uniform(warp_index());
  if (threadIdx.x == 0) {
    team.ring.init(BSK_SELECT_STRIPS);
    team.landed().init(WARP);
    publish_barriers();
  }
  __syncthreads();
  await_earlier_kernels();
  if (warp < 4) {
    shrink_registers<LOADER_REGISTERS>();
    if (warp == 0) team.produce();
  } else {
    grow_registers<STRIP_REGISTERS>();
    team.consume(warp - 4);
  }
}

} // namespace
} // namespace bsk

#define BSK_SIZED(type, size)                                                                      \
  BSK_KERNEL((bsk::select<type, size>), bsk::THREADS, sizeof(bsk::Selector<type, size>::Shared))

const bsk_attention_kernels bsk_attention_sm90_select = {
    {{BSK_SIZED(BSK_F16, 64), BSK_SIZED(BSK_F16, 128)},
     {BSK_SIZED(BSK_BF16, 64), BSK_SIZED(BSK_BF16, 128)}}};
