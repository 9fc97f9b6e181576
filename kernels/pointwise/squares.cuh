// Sharing a tiling's squares among threads: by pieces, or by single elements.
#pragma once

#include "common/chunks.cuh"

#define BSK_TILED_KERNEL(...) BSK_KERNEL((__VA_ARGS__), BSK_TILED_THREADS, 0)

namespace bsk {

// A CTA takes a group of squares. Their pieces are numbered so that eight in turn fill one
// line of as many squares as that takes. A warp thus touches runs of eight pieces both in a dense
// matrix, where the squares lie side by side, and in small blocks, where their lines do.
struct Piece {
  int square, line, at;

  // How many of its elements lie in the first `lines` x `length` of the square.
  template <int ELEMENTS> BSK_DEVICE int inside(int lines, int length) const {
    return line < lines ? max(0, min(length - at, ELEMENTS)) : 0;
  }
};

BSK_DEVICE unsigned piece_number(int turn) { return threadIdx.x + turn * BSK_TILED_THREADS; }

template <int ELEMENTS> BSK_DEVICE Piece piece_at(const bsk_tiling &tiling, int turn) {
  const int line = piece_number(turn) / 8, last = (1 << tiling.shift) - 1;
  const int across = ((line >> tiling.shift) * 8 + threadIdx.x % 8) * ELEMENTS;
  return {across >> tiling.shift, line & last, across & last};
}

// The size of a group of the smallest squares.
template <int THREAD_ELEMENTS>
constexpr int MOST_SQUARES = BSK_TILED_THREADS * THREAD_ELEMENTS / (16 * 16);

// Fills `table` with describe(square) for the CTA's group, and with zeros for squares that do not
// exist. False if none does, as in the room past a topology's count.
template <class Entry, int SQUARES, class Describe>
BSK_DEVICE bool describe_group(const bsk_tiling &tiling, Entry (&table)[SQUARES],
                               Describe describe) {
  const int count = SQUARES * 16 * 16 >> 2 * tiling.shift;
  const int64_t index = static_cast<int64_t>(blockIdx.x) * count + threadIdx.x;
  const bool describes = static_cast<int>(threadIdx.x) < count;
  const bool exists = describes && bsk_square_exists(&tiling, index);
  if (describes) table[threadIdx.x] = exists ? describe(bsk_square_at(&tiling, index)) : Entry{};
  return __syncthreads_or(exists);
}

// Calls visit(element) for each element in memory of the CTA's one square.
template <class Visit> BSK_DEVICE void for_each_element(const bsk_tiling &tiling, Visit visit) {
  if (!bsk_square_exists(&tiling, blockIdx.x)) return;
  const bsk_square square = bsk_square_at(&tiling, blockIdx.x);
  const int side = 1 << tiling.shift;
#pragma unroll 1
  for (int i = threadIdx.x; i < side * side; i += BSK_TILED_THREADS) {
    const bsk_square element =
        bsk_square_element(&tiling, square, i >> tiling.shift, i & (side - 1));
    if (element.length || tiling.blocks) visit(element);
  }
}

} // namespace bsk
