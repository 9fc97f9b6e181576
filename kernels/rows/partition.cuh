// Reading and writing a thread's share of a row, and combining the shares of its threads.
// host_device/row_share.h has the picture.
#pragma once

#include "host_device/row_share.h"
#include "move/unaligned.cuh"

namespace bsk {

template <bsk_type TYPE> struct BitsOf {
  using Type = uint16_t;
};
template <> struct BitsOf<BSK_F32> {
  using Type = uint32_t;
};

// A piece is COLS adjacent elements of each of ROWS adjacent rows. It is loaded as a Raw, and
// unpacked later, so that many loads are in flight at once.
template <bsk_type TYPE, bsk_row_access ACCESS> struct Pieces {
  using Bits = typename BitsOf<TYPE>::Type;
  using Raw = Chunk;
  using Position = int32_t; // rows are at most BSK_LONGEST_CHUNKED_ROW
  static constexpr int COUNT = Floats<TYPE>::COUNT;
  static constexpr int ROWS = ACCESS >= BSK_READ_ACROSS ? COUNT : 1, COLS = COUNT / ROWS;
  static constexpr bool STAGED = ACCESS == BSK_READ_STAGED,
                        SKEWED = STAGED || ACCESS == BSK_READ_SKEWED;
  static constexpr bool STRADDLES = ACCESS == BSK_READ_STRADDLING;

  static BSK_DEVICE Raw load(const bsk_array &array, int64_t at) {
    return *Floats<TYPE>::at(array.data, at);
  }
  static BSK_DEVICE void unpack(Raw raw, float *values) { Floats<TYPE>::unpack(raw, values); }
  static BSK_DEVICE void store(const bsk_array &array, int64_t at, const float *values) {
    *Floats<TYPE>::at(array.data, at) = Floats<TYPE>::pack(values);
  }
  static BSK_DEVICE Raw pack(const float *values) { return Floats<TYPE>::pack(values); }
};

template <bsk_type TYPE> using Along = Pieces<TYPE, BSK_READ_ALONG>;
template <bsk_type TYPE> using Skewed = Pieces<TYPE, BSK_READ_SKEWED>;
template <bsk_type TYPE> using Staged = Pieces<TYPE, BSK_READ_STAGED>;

struct Singly {
  using Bits = void;
  using Raw = float;
  using Position = int64_t;
  static constexpr int COUNT = 1, COLS = 1, ROWS = 1;
  static constexpr bool STAGED = false, SKEWED = false, STRADDLES = false;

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
template <class Access, int N> struct Share : bsk_row_share {
  using Bits = typename Access::Bits;
  using Position = typename Access::Position;
  using Raws = typename Access::Raw[N];
  using Values = float[N][Access::COUNT];

  // How far ahead of its first piece the row's memory ends, and its visible elements.
  const Position stored_ahead = static_cast<Position>(stored) - start;
  const Position visible_ahead = static_cast<Position>(visible) - start;

  // Skewed pieces are aligned in `lead`.
  BSK_DEVICE Share(const bsk_row_partition &partition, const bsk_view &view, int64_t diagonal,
                   const bsk_view &lead)
      : bsk_row_share(
            settled(bsk_row_share_of(&partition, &view, diagonal, {Access::ROWS, Access::COLS},
                                     {blockIdx.x, blockDim.x, threadIdx.x}),
                    lead)) {}

  // What the whole CTA has in common must go to uniform registers on sm_80, or the kernels spill.
  static BSK_DEVICE bsk_row_share settled(bsk_row_share share, const bsk_view &lead) {
#if __CUDA_ARCH__ < 900
    share.batch = uniform(share.batch);
    share.head = uniform(share.head);
    share.first_entry = uniform(share.first_entry);
    share.stride = uniform(share.stride);
    share.partner_bits = uniform(share.partner_bits);
#endif
    return Access::SKEWED ? bsk_skew_share(share, &lead, {Access::ROWS, Access::COLS}) : share;
  }

  BSK_DEVICE Position round_length() const { return N * stride; }

  // Calls visit(piece, offset) for the pieces of a round that start before `end`.
  template <class Visit>
  BSK_DEVICE void for_each_piece(const bsk_view &view, Position ahead, Position end,
                                 Visit visit) const {
    const Position first = start + ahead;
    const int64_t along = bsk_offset_along(&view, this, static_cast<int32_t>(first));
#pragma unroll
    for (int piece = 0; piece < N; piece++)
      if (piece * stride < end - ahead)
        visit(piece, Access::COLS > 1 ? along + piece * bsk_step_along(&view, this)
                                      : bsk_position_offset(&view, this, first + piece * stride));
  }

  // How many of a piece's elements lie before the row; not positive if none do.
  BSK_DEVICE int early(Position ahead, int piece) const {
    return Access::SKEWED && piece == 0 ? -(start + ahead) : 0;
  }

  // What of a skewed piece lies in the row.
  BSK_DEVICE ChunkPart<Bits> in_row(const bsk_array &array, Position ahead, int piece,
                                    int64_t at) const {
    return {static_cast<Bits *>(array.data) + at, early(ahead, piece),
            static_cast<int>(stored_ahead - ahead - piece * stride)};
  }

  // Indexing would take the pieces out of the registers.
  static BSK_DEVICE void place(Chunk chunk, int piece, Raws &raws) {
#pragma unroll
    for (int i = 0; i < N; i++)
      if (i == piece) raws[i] = chunk;
  }

  // The whole pieces go first, so that they are under way while the others are put together. Those
  // are few, and a rolled loop keeps them from taking registers.
  BSK_DEVICE void load_skewed(const bsk_array &array, Position ahead, Raws &raws) const {
    unsigned partial = 0;
    for_each_piece(array.view, ahead, visible_ahead, [&](int piece, int64_t at) {
      const ChunkPart<Bits> memory = in_row(array, ahead, piece, at);
      if (memory.is_whole()) raws[piece] = memory.load_whole();
      partial |= !memory.is_whole() << piece;
    });
    for (; partial; partial &= partial - 1) {
      const int piece = __ffs(partial) - 1;
      const int64_t at = bsk_offset_along(&array.view, this, start + ahead + piece * stride);
      place(in_row(array, ahead, piece, at).load_singly(), piece, raws);
    }
  }

  // Across the rows of a dense operand. Near its first and last row the aligned chunks would reach
  // outside it.
  BSK_DEVICE void load_straddling(const bsk_array &array, Position ahead, Raws &raws) const {
    const int64_t step = stride * array.view.col_stride, left = array.view.rows - row;
    Bits *first =
        static_cast<Bits *>(array.data) + bsk_position_offset(&array.view, this, start + ahead);
    const auto exists = [&](int piece) { return piece * stride < visible_ahead - ahead; };
    if (row == 0 || left < 2 * Access::ROWS) {
#pragma unroll 1
      for (int piece = 0; piece < N && exists(piece); piece++)
        place(ChunkPart<Bits>{first + piece * step, 0, bsk_up_to(left, Access::ROWS)}.load_singly(),
              piece, raws);
      return;
    }
    Chunk high[N] = {};
    const auto skip = [&](int piece) { return misalignment(first + piece * step); };
#pragma unroll
    for (int piece = 0; piece < N; piece++) {
      const char *bytes = reinterpret_cast<const char *>(first + piece * step);
      const Chunk *low = reinterpret_cast<const Chunk *>(bytes - skip(piece));
      if (exists(piece)) raws[piece] = low[0], high[piece] = low[1];
    }
#pragma unroll
    for (int piece = 0; piece < N; piece++)
      raws[piece] = straddle(raws[piece], high[piece], skip(piece));
  }

  BSK_DEVICE void load(const bsk_array &array, Position ahead, Raws &raws) const {
#pragma unroll
    for (auto &raw : raws) raw = {};
    if constexpr (Access::SKEWED) {
      load_skewed(array, ahead, raws);
    } else if constexpr (Access::STRADDLES) {
      load_straddling(array, ahead, raws);
    } else {
      for_each_piece(array.view, ahead, visible_ahead,
                     [&](int piece, int64_t at) { raws[piece] = Access::load(array, at); });
    }
  }

  BSK_DEVICE bool sees_all(Position ahead) const {
    return early(ahead, 0) <= 0 && (N - 1) * stride + Access::COLS <= visible_ahead - ahead;
  }

  BSK_DEVICE bool sees(Position ahead, int piece, int i) const {
    return i >= early(ahead, piece) && i % Access::COLS < visible_ahead - ahead - piece * stride;
  }

  // Replaces the elements that are not visible.
  BSK_DEVICE void mask(Position ahead, Values &values, float hidden) const {
    if (sees_all(ahead)) return;
#pragma unroll
    for (int i = 0; i < N * Access::COUNT; i++)
      if (!sees(ahead, i / Access::COUNT, i % Access::COUNT))
        values[i / Access::COUNT][i % Access::COUNT] = hidden;
  }

  BSK_DEVICE void store_piece(const bsk_array &array, Position ahead, int piece, int64_t at,
                              const float *values) const {
    if constexpr (Access::SKEWED)
      in_row(array, ahead, piece, at).store(Access::pack(values));
    else
      Access::store(array, at, values);
  }

  // Writes zeros for what is not visible.
  BSK_DEVICE void store(const bsk_array &array, Position ahead, Values &values) const {
    mask(ahead, values, 0);
    for_each_piece(array.view, ahead, stored_ahead, [&](int piece, int64_t at) {
      store_piece(array, ahead, piece, at, values[piece]);
    });
  }

  // Gives every thread of the row the same combination of their values. All threads must call it,
  // with a float of shared memory for each that no other call uses.
  template <class Operation> BSK_DEVICE float combine(float value, float *exchange) const {
#pragma unroll
    for (unsigned bit = 1; bit < WARP; bit *= 2)
      if (partner_bits & bit) value = Operation::of(value, __shfl_xor_sync(ALL_LANES, value, bit));
    for (unsigned bits = partner_bits & ~(WARP - 1); bits;) { // partners in other warps
      exchange[threadIdx.x] = value;
      __syncthreads();
      value = combine_warps<Operation, 3>(exchange, threadIdx.x, bits);
#pragma unroll
      for (int i = 0; i < 3; i++) bits &= bits - 1;
      if (bits) __syncthreads();
    }
    return value;
  }

  // The tree over the lowest LEVELS of `bits` that shuffles would make. So the order of a sum is
  // the same wherever a row's threads lie.
  template <class Operation, int LEVELS>
  static BSK_DEVICE float combine_warps(const float *exchange, unsigned thread, unsigned bits) {
    if constexpr (LEVELS == 0) {
      return exchange[thread];
    } else {
      unsigned higher = bits;
#pragma unroll
      for (int i = 1; i < LEVELS; i++) higher &= higher - 1;
      const unsigned bit = higher & -higher;
      const float own = combine_warps<Operation, LEVELS - 1>(exchange, thread, bits);
      return bit ? Operation::of(own,
                                 combine_warps<Operation, LEVELS - 1>(exchange, thread ^ bit, bits))
                 : own;
    }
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
