// A thread's share of a row, and combining the shares. host_device/rows.h says how threads are
// arranged.
//
// Positions count along the row's stored elements, absent blocks left out. Columns rise, so what a
// ragged edge or a causal mask leaves visible is always the positions up to some length.
#pragma once

#include "common/chunks.cuh"
#include "host_device/rows.h"

namespace bsk {

// A piece is COLS adjacent elements of each of ROWS adjacent rows. It is loaded as a Raw, and
// unpacked later, so that many loads are in flight at once.
template <bsk_type TYPE, bsk_row_access ACCESS> struct Pieces {
  using Raw = Chunk;
  using Position = int32_t; // rows are at most BSK_LONGEST_CHUNKED_ROW
  static constexpr int COUNT = Floats<TYPE>::COUNT;
  static constexpr int COLS = ACCESS == BSK_READ_ALONG ? COUNT : 1, ROWS = COUNT / COLS;

  static BSK_DEVICE Raw load(const bsk_array &array, int64_t at) {
    return *Floats<TYPE>::at(array.data, at);
  }
  static BSK_DEVICE void unpack(Raw raw, float *values) { Floats<TYPE>::unpack(raw, values); }
  static BSK_DEVICE void store(const bsk_array &array, int64_t at, const float *values) {
    *Floats<TYPE>::at(array.data, at) = Floats<TYPE>::pack(values);
  }
};

template <bsk_type TYPE> using Along = Pieces<TYPE, BSK_READ_ALONG>;

struct Singly {
  using Raw = float;
  using Position = int64_t;
  static constexpr int COUNT = 1, COLS = 1, ROWS = 1;

  static BSK_DEVICE Raw load(const bsk_array &array, int64_t at) {
    const bsk_type type = array.view.type;
    if (type == BSK_F32) return static_cast<const float *>(array.data)[at];
    const uint16_t bits = static_cast<const uint16_t *>(array.data)[at];
    return type == BSK_F16 ? unpack_pair<BSK_F16>(bits).x : unpack_pair<BSK_BF16>(bits).x;
  }
  static BSK_DEVICE void unpack(Raw raw, float *values) { values[0] = raw; }
  static BSK_DEVICE void store(const bsk_array &array, int64_t at, const float *values) {
    store_float(array.view.type, array.data, at, values[0]);
  }
};

// The N pieces that a thread has in hand make a round. `ahead` is the distance of a round's first
// piece from the thread's very first.
template <class Access, int N> struct Share {
  using Position = typename Access::Position;
  using Raws = typename Access::Raw[N];
  using Values = float[N][Access::COUNT];

  int64_t row;
  uint32_t batch, head, part;
  int first_entry;
  int start, stride;        // the position of its first piece, and the distance to the next
  Position stored, visible; // how far ahead the row's memory ends, and its visible elements
  unsigned partner_bits;    // of the thread index, in which the other threads of this row differ

  // `diagonal` is the causal mask's, and at least view.cols without one.
  BSK_DEVICE Share(const bsk_row_partition &partition, const bsk_view &view, int64_t diagonal) {
    const uint32_t parts = partition.parts, strips = partition.strips_per_slab,
                   heads = partition.slab_heads;
    const uint32_t number = parts > 1 ? blockIdx.x / parts : blockIdx.x;
    const uint32_t slab = number < strips ? 0 : number / strips, in_slab = number - slab * strips;
    const int64_t dense_row = (static_cast<int64_t>(in_slab) << partition.row_shift) * Access::ROWS;
    const bsk_strip strip = partition.strips
                                ? partition.strips[in_slab]
                                : bsk_strip{dense_row, 0, 0, 0, 0, partition.row_shift};
    const uint32_t slab_batch = slab < heads ? 0 : slab / heads;
    batch = strip.batch + slab_batch;
    head = strip.head + (slab - slab_batch * heads);
    part = blockIdx.x - number * parts;
    first_entry = strip.first;

    const unsigned lane_bits = (1 << partition.lane_shift) - 1;
    const unsigned row_bits = ((1 << strip.row_shift) - 1) << partition.lane_shift;
    const int in_row = (threadIdx.x >> strip.row_shift & ~lane_bits) | (threadIdx.x & lane_bits);
    const int threads_per_row = blockDim.x >> strip.row_shift;
    partner_bits = (blockDim.x - 1) & ~row_bits;
    row = strip.row + ((threadIdx.x & row_bits) >> partition.lane_shift) * Access::ROWS;
    start = (part * threads_per_row + in_row) * Access::COLS;
    stride = partition.parts * threads_per_row * Access::COLS;

    visible = stored =
        view.block ? static_cast<Position>(strip.end - strip.first) * view.block : view.cols;
    if (partition.hides) {
      const int64_t limit = row < view.rows ? min(view.cols, row + diagonal + 1) : 0;
      visible = view.block ? bsk_stored_before(&view, strip.first, strip.end, limit)
                           : max(limit, int64_t{0});
      if (!view.block && row >= view.rows) stored = 0;
    }
    stored -= start;
    visible -= start;
  }

  BSK_DEVICE Position round_length() const { return N * stride; }

  // Calls visit(piece, offset) for the pieces of a round that start before `end`.
  template <class Visit>
  BSK_DEVICE void for_each_piece(const bsk_view &view, Position ahead, Position end,
                                 Visit visit) const {
    const int last = view.block - 1, row_in_block = static_cast<int>(row) & last;
    const int64_t matrix = bsk_view_matrix(&view, batch, head);
    const Position first = start + ahead;
    if constexpr (Access::COLS > 1) {
      // Blocks lie in order, and the stride is a whole number of them.
      const int64_t lines =
          static_cast<int64_t>(first_entry) * view.block + ((first & ~last) + row_in_block);
      const int64_t offset = matrix + (view.block ? lines * view.block + (first & last)
                                                  : row * view.row_stride + first);
      const int64_t step = static_cast<int64_t>(stride) * max(view.block, 1);
#pragma unroll
      for (int piece = 0; piece < N; piece++)
        if (piece * stride < end - ahead) visit(piece, offset + piece * step);
    } else {
      const int64_t line = matrix + (view.block ? row_in_block : row) * view.row_stride;
#pragma unroll
      for (int piece = 0; piece < N; piece++) {
        if (piece * stride >= end - ahead) continue;
        const Position position = first + piece * stride;
        const int entry = first_entry + static_cast<int>(position >> (31 - __clz(view.block | 1)));
        visit(piece, line + (view.block ? bsk_view_block(&view, entry) +
                                              (position & last) * view.col_stride
                                        : position * view.col_stride));
      }
    }
  }

  BSK_DEVICE void load(const bsk_array &array, Position ahead, Raws &raws) const {
#pragma unroll
    for (auto &raw : raws) raw = {};
    for_each_piece(array.view, ahead, visible,
                   [&](int piece, int64_t at) { raws[piece] = Access::load(array, at); });
  }

  BSK_DEVICE bool sees_all(Position ahead) const {
    return (N - 1) * stride + Access::COLS <= visible - ahead;
  }

  BSK_DEVICE bool sees(Position ahead, int piece, int i) const {
    return i % Access::COLS < visible - ahead - piece * stride;
  }

  // Replaces the elements that are not visible.
  BSK_DEVICE void mask(Position ahead, Values &values, float hidden) const {
    if (sees_all(ahead)) return;
#pragma unroll
    for (int i = 0; i < N * Access::COUNT; i++)
      if (!sees(ahead, i / Access::COUNT, i % Access::COUNT))
        values[i / Access::COUNT][i % Access::COUNT] = hidden;
  }

  // Writes zeros for what is not visible.
  BSK_DEVICE void store(const bsk_array &array, Position ahead, Values &values) const {
    mask(ahead, values, 0);
    for_each_piece(array.view, ahead, stored,
                   [&](int piece, int64_t at) { Access::store(array, at, values[piece]); });
  }

  // Gives every thread of the row the same combination of their values. All threads must call it,
  // with a float of shared memory for each that no other call uses.
  template <class Operation> BSK_DEVICE float combine(float value, float *exchange) const {
#pragma unroll
    for (unsigned bit = 1; bit < WARP; bit *= 2)
      if (partner_bits & bit) value = Operation::of(value, __shfl_xor_sync(ALL_LANES, value, bit));
    const unsigned warp_bits = partner_bits & ~(WARP - 1);
    if (!warp_bits) return value;
    exchange[threadIdx.x] = value;
    __syncthreads();
    const float *first = exchange + (threadIdx.x & ~warp_bits);
    value = *first;
#pragma unroll 1
    for (unsigned other = -warp_bits & warp_bits; other; other = (other - warp_bits) & warp_bits)
      value = Operation::of(value, first[other]);
    return value;
  }
};

struct Sum {
  static constexpr float IDENTITY = 0;
  static BSK_DEVICE float of(float a, float b) { return a + b; }
};

struct Max {
  static constexpr float IDENTITY = -__builtin_huge_valf();
  static BSK_DEVICE float of(float a, float b) {
    float larger;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
    return larger;
  }
};

} // namespace bsk
