// The epilogue of four warps that hold 64 rows of each half of a grouped tile, by 128 columns.
//
// The sums pass through shared memory as floats, 32 columns at a time. A thread then finishes eight
// that are adjacent in the output, so one short loop serves every epilogue, type and transposition.
//
//     buffer   [half 0: lines as the output has them][half 1]
#pragma once

#include "common/chunks.cuh"
#include "grouped/finish.cuh"
#include "matmul/epilogue.cuh"

namespace bsk {

constexpr int GROUPED_ROWS = 64, GROUPED_COLS = 128, HALF_REGS = GROUPED_COLS / 2;
constexpr int BOX_REGS = GROUPED_ROWS / 2; // of a square of a half
using GroupedSums = float[2][HALF_REGS];   // each half's, as mma.sync and wgmma leave them

class GroupedEpilogue {
public:
  static constexpr int THREADS = 4 * WARP, ROUND_COLS = 32, VECTOR = 8;
  static constexpr int HALF_FLOATS = GROUPED_ROWS * ROUND_COLS, BYTES = 2 * HALF_FLOATS * 4;

  // The warps have the tile's rows from `first_y` on, and a barrier of their own.
  BSK_DEVICE GroupedEpilogue(const bsk_grouped_product &product, const bsk_grouped_tile &tile,
                             int first_y, void *buffer, int barrier)
      : product(product), out(product.out), tile(tile), first_y(first_y), barrier(barrier),
        buffer(static_cast<float *>(buffer)) {}

  // Each of the four in its place. The buffer must be free once the four warps have met.
  BSK_DEVICE void transpose_boxes(GroupedSums &acc) const {
    const auto at = [&](int y, int x) { return buffer + y * GROUPED_ROWS + (x ^ (y & 6) << 2); };
#pragma unroll
    for (int box = 0; box < 4; box++) {
      float *sums = acc[box / 2] + box % 2 * BOX_REGS;
      sync_threads(barrier, THREADS);
#pragma unroll
      for (int i = 0; i < BOX_REGS; i++) *at(own_x(i / 4) + i % 2, own_y(i / 2 % 2)) = sums[i];
      sync_threads(barrier, THREADS);
#pragma unroll
      for (int i = 0; i < BOX_REGS; i += 2) {
        const float2 pair = *reinterpret_cast<float2 *>(at(own_y(i / 2 % 2), own_x(i / 4)));
        sums[i] = pair.x, sums[i + 1] = pair.y;
      }
    }
  }

  // Alpha, the scales and the bias.
  BSK_DEVICE void scale(GroupedSums &acc) const {
    if (product.epilogue.plain) {
      if (product.epilogue.alpha != 1)
#pragma unroll
        for (int i = 0; i < 2 * HALF_REGS; i++)
          acc[i / HALF_REGS][i % HALF_REGS] *= product.epilogue.alpha;
      return;
    }
    if (product.epilogue.scales[1].data) {
#pragma unroll
      for (int i = 0; i < HALF_REGS / 2; i++) {
        const float factor =
            bsk_col_scale(&product, tile.col + min(own_x(i / 2) + i % 2, tile.cols - 1));
        for (auto &half : acc)
          half[i / 2 * 4 + i % 2] *= factor, half[i / 2 * 4 + i % 2 + 2] *= factor;
      }
    }
    RowTerms terms[2][2];
#pragma unroll
    for (int i = 0; i < 4; i++)
      terms[i / 2][i % 2] = row_terms(
          product, tile.group, bsk_row_of_half(&product, &tile, i / 2, first_y + own_y(i % 2)));
#pragma unroll
    for (int half = 0; half < 2; half++)
#pragma unroll
      for (int i = 0; i < HALF_REGS; i++) {
        const RowTerms own = terms[half][i / 2 % 2];
        acc[half][i] = fmaf(acc[half][i], own.factor, own.bias);
      }
  }

  // All else. The buffer must be free once the four warps have met.
  BSK_DEVICE void store(const GroupedSums &acc) const {
    const int turns = product.gate == BSK_GATE_FORWARD ? 2 : 4; // of a round
    const int rounds = out.is_sparse ? GROUPED_COLS / ROUND_COLS
                                     : (min(tile.cols, GROUPED_COLS) - 1) / ROUND_COLS + 1;
    Piece next = piece_at(0, 0);
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
      sync_threads(barrier, THREADS);
      put_round(acc, round);
      sync_threads(barrier, THREADS);
#pragma unroll 1
      for (int turn = 0; turn < turns; turn++) {
        const Piece piece = next; // its operand has had a turn to arrive
        next = turn + 1 < turns ? piece_at(round, turn + 1) : piece_at(round + 1, 0);
        if (piece.offset >= 0)
          finish_whole(piece, place_of(round, turn));
        else if (piece.offset == Piece::PARTIAL)
          finish_singly(place_of(round, turn));
      }
    }
  }

private:
  const bsk_grouped_product &product;
  const bsk_view &out;
  const bsk_grouped_tile tile;
  const int first_y, barrier;
  float *const buffer;
  const int thread = fresh_thread() % THREADS;

  BSK_DEVICE bool row_major() const { return product.out_is_row_major; }
  BSK_DEVICE int own_y(int lower) const {
    return thread / WARP * 16 + thread % WARP / 4 + 8 * lower;
  }
  BSK_DEVICE int own_x(int eighth) const { return 8 * eighth + thread % 4 * 2; }

  // Where a sum lies in its half of the buffer. The swizzles keep both the warps' writes and their
  // reads off each other's banks.
  template <bool ROW_MAJOR> static BSK_DEVICE int index_of(int y, int x) {
    x &= ROUND_COLS - 1;
    return ROW_MAJOR ? y * ROUND_COLS + (x ^ (y & 3) << 3 ^ (y & 1) << 2)
                     : x * GROUPED_ROWS + (y ^ (x & 6) << 2 ^ (y & 32) >> 3);
  }
  BSK_DEVICE int index_of(int y, int x) const {
    return row_major() ? index_of<true>(y, x) : index_of<false>(y, x);
  }

  BSK_DEVICE void put_round(const GroupedSums &acc, int round) const {
    constexpr int PATCHES = ROUND_COLS / BSK_PATCH;
#pragma unroll
    for (int i = 0; i < 2 * PATCHES; i++) {
      PatchValues sums;
      take_patch<0, GROUPED_COLS / BSK_PATCH>(acc[i / PATCHES], round * PATCHES + i % PATCHES,
                                              sums);
      put_patch(buffer + i / PATCHES * HALF_FLOATS, i % PATCHES, sums);
    }
  }

  BSK_DEVICE void put_patch(float *half, int patch, const PatchValues &sums) const {
#pragma unroll
    for (int i = 0; i < PATCH_VALUES; i += 2) {
      const int y = own_y(i / 2 % 2), x = own_x(2 * patch + i / 4);
      if (row_major())
        *reinterpret_cast<float2 *>(half + index_of<true>(y, x)) = {sums[i], sums[i + 1]};
      else
        half[index_of<false>(y, x)] = sums[i], half[index_of<false>(y, x + 1)] = sums[i + 1];
    }
  }

  // Of the first of a thread's eight results in a turn.
  struct Place {
    int half, y, x;
  };
  BSK_DEVICE Place place_of(int round, int turn) const {
    const int nth = thread + turn % 2 * THREADS;
    return {turn / 2, row_major() ? nth / 4 : nth % 8 * VECTOR,
            round * ROUND_COLS + (row_major() ? nth % 4 * VECTOR : nth / 8)};
  }
  BSK_DEVICE int row_of(Place at) const {
    return tile.row + first_y + at.half * product.second_half + at.y;
  }

  struct Piece {
    static constexpr int64_t ABSENT = -1, PARTIAL = -2;
    int64_t offset;   // in the output
    Chunk operand[2]; // 32 bytes of floats, or of a 16-bit gate and its `up`
  };

  BSK_DEVICE Piece piece_at(int round, int turn) const {
    const Place at = place_of(round, turn);
    const int row = row_of(at), size = bsk_input_bytes(out.type);
    Piece piece = {Piece::ABSENT};
    if (at.x >= GROUPED_COLS || (!out.is_sparse && at.x >= tile.cols)) return piece;
    piece.offset = Piece::PARTIAL;
    if (!product.out_is_aligned || row + (row_major() ? 1 : VECTOR) > product.rows ||
        at.x + (row_major() ? VECTOR : 1) > tile.cols ||
        (size == 4 && product.gate == BSK_GATE_GRADIENT))
      return piece;
    piece.offset = bsk_view_locate(&out, tile.group, 0, row, tile.col + at.x);
    const char *operand = static_cast<const char *>(bsk_operand_of(&product.epilogue));
    if (!operand || piece.offset < 0) return piece;
    operand += size * piece.offset;
    piece.operand[0] = *reinterpret_cast<const Chunk *>(operand);
    if (size == 4 || product.gate)
      piece.operand[1] = *reinterpret_cast<const Chunk *>(
          operand + (size == 4 ? sizeof(Chunk) : 2 * product.rows));
    return piece;
  }

  BSK_DEVICE void get(int half, Place at, float (&values)[VECTOR]) const {
    const int first = half * HALF_FLOATS + index_of(at.y, at.x);
#pragma unroll
    for (int i = 0; i < VECTOR; i += 4)
      Floats<BSK_F32>::unpack(*reinterpret_cast<const Chunk *>(buffer + (first ^ i)), values + i);
  }

  BSK_DEVICE void finish_whole(const Piece &piece, Place at) const {
    float values[VECTOR], up[VECTOR], operand[VECTOR];
    get(at.half, at, values);
    const auto unpack = [&](auto floats) {
      floats.unpack(piece.operand[0], operand);
      floats.unpack(piece.operand[1], floats.COUNT == VECTOR ? up : operand + floats.COUNT);
    };
    out.type == BSK_F32   ? unpack(Floats<BSK_F32>{})
    : out.type == BSK_F16 ? unpack(Floats<BSK_F16>{})
                          : unpack(Floats<BSK_BF16>{});
    if (product.gate == BSK_GATE_FORWARD) get(1, at, up);
    finish(product, piece.offset, tile.col + at.x, values, up, operand,
           [&](void *array, int64_t offset, const float *results) {
             const auto write = [&](auto floats) {
#pragma unroll
               for (int i = 0; i < VECTOR; i += floats.COUNT)
                 *floats.at(array, offset + i) = floats.pack(results + i);
             };
             out.type == BSK_F32   ? write(Floats<BSK_F32>{})
             : out.type == BSK_F16 ? write(Floats<BSK_F16>{})
                                   : write(Floats<BSK_BF16>{});
           });
  }

  BSK_DEVICE void finish_singly(Place at) const {
#pragma unroll 1
    for (int i = 0; i < VECTOR; i++, row_major() ? at.x++ : at.y++) {
      const float *sums = buffer + index_of(at.y, at.x);
      finish_element(product, tile, row_of(at), at.x, sums[at.half * HALF_FLOATS],
                     sums[HALF_FLOATS]);
    }
  }
};

} // namespace bsk
