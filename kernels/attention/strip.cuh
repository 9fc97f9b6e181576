// A warp's strip of 16 rows: where its sums lie in registers, and its tokens in shared memory.
//
// mma.sync and wgmma spread sums over a warp alike. Each patch of 16 columns gives a thread eight:
// two neighbours in its upper row, the two below them in its lower row, and the same 8 columns on.
#pragma once

#include "attention/kv_iterator.cuh"
#include "common/elements.cuh"

namespace bsk {

BSK_DEVICE constexpr int half_of(int sum) { return sum / 2 % 2; }
BSK_DEVICE constexpr int cols_ahead(int sum) { return sum / 4 * 8 + sum % 2; } // of sum 0
BSK_DEVICE int row_of(int sum) { return lane_index() / 4 + 8 * half_of(sum); }
BSK_DEVICE int col_of(int sum) { return lane_index() % 4 * 2 + cols_ahead(sum); }

// Tiles in shared memory are boxes of 64 elements, each with swizzled rows of 128 bytes.
constexpr int BOX = BSK_ATTENTION_BOX, BOX_ROW_BYTES = 128;

template <int ROWS> BSK_DEVICE uint32_t element_address(uint32_t tile, int row, int col) {
  return tile + col / BOX * ROWS * BOX_ROW_BYTES +
         swizzle(row * BOX_ROW_BYTES + col % BOX * 2, BOX_ROW_BYTES);
}

// This lane's address for loading or storing the 16 x 16 elements at (row, col) as four matrices.
template <int ROWS>
BSK_DEVICE uint32_t patch_address(uint32_t tile, int row, int col, unsigned lane = lane_index()) {
  const uint32_t first = element_address<ROWS>(0, lane % 16, lane / 16 * 8);
  return tile + (first ^ col % BOX * 2) + (col / BOX * ROWS + row) * BOX_ROW_BYTES;
}

// Rounds sums to the left operand of the next product.
template <bsk_type TYPE, int COUNT>
BSK_DEVICE void pack(uint32_t (&operand)[COUNT / 8][4], const float (&acc)[COUNT], int first = 0,
                     int end = COUNT) {
#pragma unroll
  for (int i = first; i < end; i += 2)
    operand[i / 8][i / 2 % 4] = pack_pair<TYPE>(acc[i], acc[i + 1]);
}

template <int COUNT> BSK_DEVICE void scale_rows(float (&acc)[COUNT], float upper, float lower) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) acc[i] *= half_of(i) ? lower : upper;
}

// Where a warp's scores lie: `row` is its first, and `head` is the queries'.
struct Strip {
  int batch, head, row;
};

// Rounds sums into a result, from its column `first_col` on.
template <bsk_type TYPE, bsk_side SIDE, int COUNT>
BSK_DEVICE void store_strip(const float *acc, const bsk_attention_call &call,
                            const bsk_attention_tensor &tensor, Strip strip, int first_col = 0) {
  const bsk_view &view = tensor.view;
  const int rows_left = bsk_sequence_of(&call, SIDE, strip.batch).tokens - strip.row;
  uint16_t *first = static_cast<uint16_t *>(tensor.data) +
                    bsk_row_offset(&call, SIDE, &view, {strip.batch, strip.head, strip.row});
#pragma unroll
  for (int i = 0; i < COUNT; i += 2) {
    const int col = first_col + col_of(i);
    if (row_of(i) < rows_left && col < static_cast<int>(view.cols))
      *reinterpret_cast<uint32_t *>(first + row_of(i) * view.row_stride + col) =
          pack_pair<TYPE>(acc[i], acc[i + 1]);
  }
}

} // namespace bsk
