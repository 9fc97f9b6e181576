// Attention with mma.sync and cp.async, for heads of up to SIZE elements.
//
// A CTA takes one item of a walk: 64 rows, a strip to a warp. The rows stay in shared
// memory, and each step brings 64 columns beside them, a step ahead where there is room. A warp
// leaves out of its sums the quarters that its block row lacks. Every sum has a fixed order.
#include "attention/scores.cuh"
#include "attention/warp_sums.cuh"

namespace bsk {
namespace {

constexpr int ROWS = bsk_attention_sm80_shape.tile_rows, THREADS = 4 * WARP, SCORES = BSK_STEP / 2;

// Shared memory holds ROW_TILES tiles of rows, then the stages. A stage is two tiles of columns,
// with lse2 and the deltas if those are queries.
template <int SIZE, int ROW_TILES> struct Tiles {
  static constexpr int STAGES = BSK_ATTENTION_SM80_STAGES(SIZE), TILE_BYTES = ROWS * SIZE * 2;
  static constexpr int VALUE_BYTES = BSK_STEP * sizeof(float);
  static constexpr int STAGE_BYTES = 2 * (TILE_BYTES + VALUE_BYTES);
  static constexpr int BYTES = BSK_ATTENTION_SM80_BYTES(SIZE, ROW_TILES);
  static_assert(BYTES == ROW_TILES * TILE_BYTES + STAGES * STAGE_BYTES);

  static BSK_DEVICE uint32_t rows(int which) {
    extern __shared__ __align__(128) uint8_t shared_memory[];
    return shared_address(shared_memory) + which * TILE_BYTES;
  }
  static BSK_DEVICE uint32_t cols(int step, int which) {
    return rows(ROW_TILES + which) + step % STAGES * STAGE_BYTES;
  }
  static BSK_DEVICE uint32_t values(int step, int which) {
    return cols(step, 2) + which * VALUE_BYTES;
  }
};

BSK_DEVICE int strip_row() { return threadIdx.x / WARP * BSK_STRIP; }

BSK_DEVICE auto finder(Strip strip) {
  return [=] { return uniform_place(strip); };
}

// Where a warp's quarter of a step lies, and how many of its tokens exist.
struct Quarter {
  bsk_token_place first;
  int tokens;
};

// A sequence that is not paged. Its tokens from `length` on do not exist.
struct Tokens {
  int batch, first, length;

  BSK_DEVICE Tokens(const bsk_attention_call &call, bsk_side side, int batch, int length)
      : batch(batch), first(bsk_sequence_of(&call, side, batch).first), length(length) {}

  BSK_DEVICE Quarter quarter(Step step) const {
    const int token = step.token<ROWS>(strip_row());
    return {{batch, first + token}, length - token};
  }
};

BSK_DEVICE Quarter in_pages(const bsk_attention_call &call, Quarter keys) {
  const bsk_token_place place =
      bsk_place_token(&call, BSK_BY_KEYS, keys.first.matrix, keys.first.row);
  return {place, place.matrix == BSK_NO_PAGE ? 0 : keys.tokens};
}

// Each warp copies one quarter. Missing tokens, and elements past the head, become zeros.
template <int SIZE>
BSK_DEVICE void copy_tile(uint32_t tile, const bsk_attention_tensor &tensor, int head,
                          Quarter from) {
  const auto *data = static_cast<const uint16_t *>(tensor.data);
  const uint16_t *first = data + bsk_token_offset(&tensor.view, from.first, head);
  const int lane = SIZE > 128 ? fresh_lane() : lane_index();
#pragma unroll 1
  for (int row = lane / 8; row < BSK_STRIP; row += 4) {
    const uint16_t *token = first + row * tensor.view.row_stride;
#pragma unroll
    for (int box = 0; box < SIZE; box += BOX) {
      const int col = box + lane % 8 * 8;
      const bool exists = row < from.tokens && col < tensor.view.cols;
      copy_async(element_address<ROWS>(tile, strip_row() + row, col), exists ? token + col : data,
                 exists ? 16 : 0);
    }
  }
}

// Calls load(number, step), and use(number, step) once those copies and all before have landed.
template <int STAGES, class Iterator, class Load, class Use>
BSK_DEVICE void follow(const Iterator &iterator, Load load, Use use) {
  const int steps = iterator.steps();
#pragma unroll 1
  for (int i = 1 - STAGES; i < steps; i++) {
    if (i + STAGES - 1 < steps) load(i + STAGES - 1, iterator.step(i + STAGES - 1));
    copy_commit();
    if (i < 0) continue;
    const Step step = iterator.step(i);
    copy_wait<STAGES - 1>();
    __syncthreads();
    use(i, step);
    __syncthreads();
  }
}

// scores += (this warp's strip of `rows`) * cols^T
template <bsk_type TYPE, int SIZE, int COUNT>
BSK_DEVICE void add_scores(float (&S)[COUNT], uint32_t rows, uint32_t cols) {
#pragma unroll 1
  for (int box = 0; box < SIZE / BOX; box++) {
    const uint32_t offset = box * ROWS * BOX_ROW_BYTES;
#pragma unroll
    for (int k = 0; k < BOX; k += 16) {
      uint32_t a[4], b[4];
      load_matrices<false>(a, patch_address<ROWS>(rows + offset, strip_row(), k));
#pragma unroll
      for (int quarter = 0; quarter < COUNT / 8; quarter++) {
        load_matrices<false>(b, patch_address<ROWS>(cols + offset, 16 * quarter, k));
        mma<TYPE>(S + 8 * quarter, a, b[0], b[2]);
        mma<TYPE>(S + 8 * quarter + 4, a, b[1], b[3]);
      }
    }
  }
}

// Loads the tiles of rows, and K and V for each step, for a walk by queries.
template <int SIZE, int ROW_TILES, class Use>
BSK_DEVICE void follow_keys(const bsk_attention_call &call, bsk_walk_item item, Use use) {
  using Memory = Tiles<SIZE, ROW_TILES>;
  const KvIterator<BSK_BY_QUERIES, ROWS, BSK_STEP> iterator(call, item.batch, item.head, item.row);
  if (iterator.count == 0) return;
  const Quarter queries = Tokens(call, BSK_BY_QUERIES, item.batch, iterator.band.rows)
                              .quarter(Step::adjacent<ROWS>(item.row));
  for (int i = 0; i < ROW_TILES; i++)
    copy_tile<SIZE>(Memory::rows(i), i ? call.d_out : call.q, item.head, queries);
  const int key_head = item.head / call.group;
  const Tokens all_keys(call, BSK_BY_KEYS, item.batch, iterator.band.cols);
  const auto load = [&](int number, Step step) {
    Quarter keys = all_keys.quarter(step);
    if (ROW_TILES == 1 && call.page_table.pages) keys = in_pages(call, keys); // only forward
    copy_tile<SIZE>(Memory::cols(number, 0), call.k, key_head, keys);
    copy_tile<SIZE>(Memory::cols(number, 1), call.v, key_head, keys);
  };
  follow<Memory::STAGES>(iterator, load, use);
}

template <bsk_type TYPE, int SIZE>
__global__ void __launch_bounds__(THREADS, 1)
    forward(const __grid_constant__ bsk_attention_call call) {
  using Memory = Tiles<SIZE, 1>;
  const bsk_walk_item item = call.walks[BSK_BY_QUERIES].items[blockIdx.x];
  if (item.row == BSK_NO_ROW) return;
  const Strip strip = {item.batch, item.head, item.row + strip_row()};
  float acc[SIZE / 2] = {};
  Softmax softmax;
  follow_keys<SIZE, 1>(call, item, [&](int number, Step step) {
    const unsigned hidden = step.hidden_quarters();
    if (hidden == BSK_SPAN_HIDDEN) return;
    float S[SCORES] = {};
    add_scores<TYPE, SIZE>(S, Memory::rows(0), Memory::cols(number, 0));
    const float factor =
        mask_scores<TYPE, BSK_BY_QUERIES>(S, call, finder(strip), step, step.flags(), [](float) {});
    hide_quarters(S, hidden);
    softmax.absorb(S, S, factor);
    softmax.weigh(S);
    softmax.decay(acc);
    add_weighted<TYPE>(acc, S, Memory::cols(number, 1), hidden);
  });
  softmax.finish(acc, call, strip);
  store_strip<TYPE, BSK_BY_QUERIES, SIZE / 2>(acc, call, call.out, strip);
}

template <bsk_type TYPE, int SIZE>
__global__ void __launch_bounds__(THREADS, 1)
    query_gradient(const __grid_constant__ bsk_attention_call call) {
  using Memory = Tiles<SIZE, 2>;
  const bsk_walk_item item = uniform_place(call.walks[BSK_BY_QUERIES].items[blockIdx.x]);
  if (item.row == BSK_NO_ROW) return;
  const Strip strip = {item.batch, item.head, item.row + strip_row()};
  const RowTerms terms(call, strip);
  float d_q[SIZE / 2] = {};
  follow_keys<SIZE, 2>(call, item, [&](int number, Step step) {
    constexpr int PARTS = SIZE > 128 ? 2 : 1; // for want of registers
    const unsigned hidden = step.hidden_quarters();
    if (hidden == BSK_SPAN_HIDDEN) return;
#pragma unroll 1
    for (int part = 0; part < PARTS; part++) {
      const uint32_t offset = part * BSK_STEP / PARTS * BOX_ROW_BYTES;
      const uint32_t keys = Memory::cols(number, 0) + offset;
      float S[SCORES / PARTS] = {}, dS[SCORES / PARTS] = {};
      add_scores<TYPE, SIZE>(S, Memory::rows(0), keys);
      add_scores<TYPE, SIZE>(dS, Memory::rows(1), Memory::cols(number, 1) + offset);
      const Step own = PARTS == 1 ? step : step.half(part);
      const float factor = mask_scores<TYPE, BSK_BY_QUERIES>(
          S, call, finder(strip), own, own.flags(),
          [&](float lacking) { through_cap(dS, S, lacking, call.soft_cap, terms.deltas()); });
      recompute_P(S, factor, terms.lse2());
      through_softmax(dS, S, terms.deltas());
      add_weighted<TYPE, Weights::SPLIT>(d_q, dS, keys, hidden >> 2 * part);
    }
  });
  scale_rows(d_q, call.scale, call.scale);
  store_strip<TYPE, BSK_BY_QUERIES, SIZE / 2>(d_q, call, call.d_q, strip);
}

// Registers hold 128 columns of both gradients, so wider heads take two rounds.
template <bsk_type TYPE, int SIZE>
__global__ void __launch_bounds__(THREADS, 1)
    key_gradients(const __grid_constant__ bsk_attention_call call) {
  using Memory = Tiles<SIZE, 2>;
  constexpr int WIDTH = SIZE < 128 ? SIZE : 128;
  const bsk_walk_item item = uniform_place(call.walks[BSK_BY_KEYS].items[blockIdx.x]);
  if (item.row == BSK_NO_ROW) return;
  const Quarter keys =
      Tokens(call, BSK_BY_KEYS, item.batch, bsk_band_of(&call, BSK_BY_KEYS, item.batch).rows)
          .quarter(Step::adjacent<ROWS>(item.row));
  for (int i = 0; i < 2; i++)
    copy_tile<SIZE>(Memory::rows(i), i ? call.v : call.k, item.head, keys);

#pragma unroll 1
  for (int col = 0; col < SIZE; col += WIDTH) {
    const uint32_t boxes = col / BOX * ROWS * BOX_ROW_BYTES;
    float d_k[WIDTH / 2] = {}, d_v[WIDTH / 2] = {};
#pragma unroll 1
    for (int head = item.head * call.group; head < (item.head + 1) * call.group; head++) {
      const KvIterator<BSK_BY_KEYS, ROWS, BSK_STEP> iterator(call, item.batch, head, item.row);
      const Tokens all_queries(call, BSK_BY_QUERIES, item.batch, iterator.band.cols);
      const auto load = [&](int number, Step step) {
        const Quarter queries = all_queries.quarter(step);
        for (int i = 0; i < 2; i++)
          copy_tile<SIZE>(Memory::cols(number, i), i ? call.d_out : call.q, head, queries);
        const int which = lane_index() / 16, offset = lane_index() % 16 * 4;
        const int64_t query = bsk_padded_query(&call, item.batch, head, step.token<ROWS>(offset));
        if (threadIdx.x < WARP)
          copy_async(Memory::values(number, which) + offset * sizeof(float),
                     (which ? call.deltas : call.lse2) + query);
      };
      follow<Memory::STAGES>(iterator, load, [&](int number, Step step) {
        const unsigned hidden = step.hidden_quarters();
        if (hidden == BSK_SPAN_HIDDEN) return;
        const Strip strip = {item.batch, head, item.row + strip_row()};
        float S[SCORES] = {}, dS[SCORES] = {};
        add_scores<TYPE, SIZE>(S, Memory::rows(0), Memory::cols(number, 0));
        recompute_P(S,
                    mask_scores<TYPE, BSK_BY_KEYS>(S, call, finder(strip), step, step.flags(),
                                                   [](float) {}),
                    PerColumn{Memory::values(number, 0)});
        add_weighted<TYPE>(d_v, S, Memory::cols(number, 1) + boxes, hidden);
        add_scores<TYPE, SIZE>(dS, Memory::rows(1), Memory::cols(number, 1));
        through_softmax(dS, S, PerColumn{Memory::values(number, 1)});
        if (call.soft_cap != 0) { // there were no registers to keep the products in
          float products[SCORES] = {};
          add_scores<TYPE, SIZE>(products, Memory::rows(0), Memory::cols(number, 0));
          multiply_by_slopes(dS, products, call.scale, call.soft_cap);
        }
        add_weighted<TYPE>(d_k, dS, Memory::cols(number, 0) + boxes, hidden);
      });
    }
    const Strip strip = {item.batch, item.head, item.row + strip_row()};
    scale_rows(d_k, call.scale, call.scale);
    store_strip<TYPE, BSK_BY_KEYS, WIDTH / 2>(d_k, call, call.d_k, strip, col);
    store_strip<TYPE, BSK_BY_KEYS, WIDTH / 2>(d_v, call, call.d_v, strip, col);
  }
  copy_commit(); // without any step, K and V are still on their way
  copy_wait<0>();
}

} // namespace
} // namespace bsk

#define BSK_SIZED(kernel, type, size, row_tiles)                                                   \
  BSK_KERNEL((bsk::kernel<type, size>), bsk::THREADS, (bsk::Tiles<size, row_tiles>::BYTES))
#define BSK_TYPED(kernel, type, row_tiles)                                                         \
  {BSK_SIZED(kernel, type, 64, row_tiles), BSK_SIZED(kernel, type, 128, row_tiles),                \
   BSK_SIZED(kernel, type, 256, row_tiles)}
#define BSK_INSTANCES(kernel, row_tiles)                                                           \
  {                                                                                                \
    {                                                                                              \
      BSK_TYPED(kernel, BSK_F16, row_tiles), BSK_TYPED(kernel, BSK_BF16, row_tiles)                \
    }                                                                                              \
  }

const bsk_attention_kernels bsk_attention_sm80_forward = BSK_INSTANCES(forward, 1);
const bsk_attention_kernels bsk_attention_sm80_d_queries = BSK_INSTANCES(query_gradient, 2);
const bsk_attention_kernels bsk_attention_sm80_d_keys = BSK_INSTANCES(key_gradients, 2);
