// The bias's gradient with mma.sync.
//
// A CTA takes a strip of one of the bias's matrices, and its warps take turns at the
// stored patches of 16 x 16. A warp recomputes the patch for each head that shares it, straight
// from global memory, and sums in a fixed order.
#include "attention/scores.cuh"
#include "common/ampere.cuh"

namespace bsk {
namespace {

constexpr int WARPS = 4;

// 16 tokens. Those past the edge repeat the last one, and their products are never used.
struct Tokens {
  const uint4 *halves[2];
  int chunks;

  BSK_DEVICE Tokens(const bsk_attention_tensor &tensor, bsk_token_place first, int head)
      : chunks(tensor.view.cols / 8) {
    const bsk_view &view = tensor.view;
    for (int half = 0; half < 2; half++) {
      const int row = min(first.row + row_of(2 * half), static_cast<int>(view.rows) - 1);
      halves[half] = static_cast<const uint4 *>(tensor.data) +
                     bsk_token_offset(&view, {first.matrix, row}, head) / 8;
    }
  }

  BSK_DEVICE uint4 load(int half, int chunk) const {
    return chunk < chunks ? halves[half][chunk] : uint4{};
  }
};

// acc += rows * cols^T. Both take their elements in the same order, so any order will do.
template <bsk_type TYPE> BSK_DEVICE void add_products(float (&acc)[8], Tokens rows, Tokens cols) {
  for (int first = 0; first < rows.chunks; first += 4) {
    const int chunk = first + lane_index() % 4;
    const uint4 upper = rows.load(0, chunk), lower = rows.load(1, chunk);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const uint4 b = cols.load(half, chunk);
      mma<TYPE>(acc + 4 * half, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
      mma<TYPE>(acc + 4 * half, {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
    }
  }
}

// Bit i of `stored` says that the layout has the block of row i.
template <bsk_type TYPE>
BSK_DEVICE void add_patch(float (&acc)[8], const float (&bias)[8], const bsk_attention_call &call,
                          Strip strip, int key, unsigned stored) {
  const auto [batch, head, query] = strip;
  const bsk_band band = bsk_band_of(&call, BSK_BY_QUERIES, batch);
  if (query >= band.rows || key >= band.cols) return;
  const bsk_token_place queries = bsk_place_token(&call, BSK_BY_QUERIES, batch, query);
  const bsk_token_place keys = bsk_place_token(&call, BSK_BY_KEYS, batch, key);
  float S[8] = {}, dS[8] = {};
  add_products<TYPE>(S, {call.q, queries, head}, {call.k, keys, head / call.group});
  add_products<TYPE>(dS, {call.d_out, queries, head}, {call.v, keys, head / call.group});
#pragma unroll
  for (int i = 0; i < 8; i++) S[i] = fmaf(S[i], call.scale, bias[i]);
  recompute_P(S, 1, PerRow(call.lse2, call, strip));
  through_softmax(dS, S, PerRow(call.deltas, call, strip));

  const bsk_view &mask = call.mask.view;
  const int64_t corner = call.mask.data ? bsk_view_locate(&mask, batch, head, query, key) : -1;
  const int valid_end = bsk_valid_keys_end(&call, batch, key);
#pragma unroll
  for (int i = 0; i < 8; i++) {
    const int64_t in_mask = corner + row_of(i) * mask.row_stride + col_of(i) * mask.col_stride;
    if (stored >> row_of(i) & 1 &&
        bsk_band_covers(band, query + row_of(i), 1, key + col_of(i), 1) &&
        key + col_of(i) < valid_end &&
        !(corner >= 0 && static_cast<const uint8_t *>(call.mask.data)[in_mask]))
      acc[i] += dS[i];
  }
}

template <bsk_type TYPE>
__global__ void __launch_bounds__(WARPS *WARP, 1)
    bias_gradient(const __grid_constant__ bsk_attention_call call) {
  const bsk_view &view = call.bias.view;
  const int rows = bsk_stored_rows(&view, call.queries), cols = bsk_stored_cols(&view, call.keys);
  const bsk_walk_item own = bsk_bias_strip_of_cta(&call, blockIdx.x);
  const bsk_type type = view.type == BSK_F32 ? BSK_F32 : TYPE;
  unsigned turn = 0;
  for (int key = 0; (key = bsk_next_column(&view, own.batch, own.head, own.row, key)) < cols;
       key += BSK_STRIP) {
    if (turn++ % WARPS != threadIdx.x / WARP) continue;
    const int64_t corner = bsk_view_locate(&view, own.batch, own.head, own.row, key);
    const auto exists = [&](int i) { return own.row + row_of(i) < rows && key + col_of(i) < cols; };
    const auto offset = [&](int i) {
      return corner + row_of(i) * view.row_stride + col_of(i) * view.col_stride;
    };
    float bias[8], acc[8] = {};
#pragma unroll
    for (int i = 0; i < 8; i++)
      bias[i] = exists(i) ? load_float(type, call.bias.data, offset(i)) : 0;
    for (int batch = own.batch; batch < call.batch; batch += call.bias_batch)
      for (int head = own.head; head < call.heads; head += call.bias_heads) {
        const unsigned stored = __ballot_sync(
            ALL_LANES, bsk_attends(&call, batch, head, own.row + lane_index() % BSK_STRIP, key));
        if (stored) add_patch<TYPE>(acc, bias, call, {batch, head, own.row}, key, stored);
      }
#pragma unroll
    for (int i = 0; i < 8; i++)
      if (exists(i)) store_float(type, call.d_bias, offset(i), acc[i]);
  }
}

} // namespace
} // namespace bsk

#define BSK_ANY_SIZE(type) BSK_KERNEL(bsk::bias_gradient<type>, bsk::WARPS *bsk::WARP, 0)

const bsk_attention_kernels bsk_attention_sm80_d_bias = {
    {{BSK_ANY_SIZE(BSK_F16), BSK_ANY_SIZE(BSK_F16), BSK_ANY_SIZE(BSK_F16)},
     {BSK_ANY_SIZE(BSK_BF16), BSK_ANY_SIZE(BSK_BF16), BSK_ANY_SIZE(BSK_BF16)}}};
