// Fills an operand from another: pack, unpack, transpose, convert, repeat, sum, split and merge.
//
// A CTA takes a group of the output's squares. One thread for each looks up its source,
// and leaves that in shared memory; after a barrier all threads move pieces.
// Unaligned operands move in aligned chunks too, which are shifted in registers.
// The generic kernel, for mappings that tear squares apart, looks up every element instead.
#include "host_device/lines.h"
#include "host_device/move.h"
#include "move/unaligned.cuh"
#include "pointwise/squares.cuh"
#include "pointwise/vectors.cuh"

namespace bsk {
namespace {

struct SquareCopy {
  int64_t from, to; // `from` is -1 if the source is absent
  int16_t lines, length;
  bool exists;
};

template <int SQUARES>
BSK_DEVICE bool find_sources(const bsk_transfer_call &call, int64_t term,
                             SquareCopy (&squares)[SQUARES]) {
  return describe_group(call.tiling, squares, [&](const bsk_square &square) {
    const bool inside = square.lines && square.length;
    return SquareCopy{inside ? bsk_transfer_source(&call, square.place, term) : -1,
                      bsk_square_offset(&call.out.view, &square),
                      static_cast<int16_t>(square.lines), static_cast<int16_t>(square.length),
                      true};
  });
}

// The two slow paths are calls, which keeps the fast ones short. Without `from` it reads the fill.
template <class Bits>
__device__ __noinline__ Chunk read_singly(const Bits *from, int count, Bits fill) {
  Chunk chunk = {};
#pragma unroll
  for (int i = 0; i < PER_CHUNK<Bits>; i++)
    if (i < count) insert(chunk, i, from ? from[i] : fill);
  return chunk;
}

template <class Bits> __device__ __noinline__ void write_singly(Bits *to, int count, Chunk chunk) {
#pragma unroll
  for (int i = 0; i < PER_CHUNK<Bits>; i++)
    if (i < count) to[i] = extract<Bits>(chunk, i);
}

// A piece of the source as that is stored.
template <class Bits> struct Source {
  const Bits *from;
  int count; // of its elements inside the matrix
  bool present;
};

template <class Bits>
BSK_DEVICE Source<Bits> source_of(const bsk_transfer_call &call, const SquareCopy &square,
                                  Piece piece, bool transposes) {
  constexpr int WHOLE = PER_CHUNK<Bits>;
  const int64_t pitch = transposes ? bsk_step_stride(&call.tiling, &call.in.view)
                                   : bsk_line_stride(&call.tiling, &call.in.view);
  return {static_cast<const Bits *>(call.in.data) + square.from + piece.line * pitch + piece.at,
          transposes ? piece.inside<WHOLE>(square.length, square.lines)
                     : piece.inside<WHOLE>(square.lines, square.length),
          square.from >= 0};
}

BSK_DEVICE Chunk fill_of(const bsk_transfer_call &call) {
  const uint32_t low = call.fill_bits, high = call.fill_bits >> 32;
  return {{low, high, low, high}};
}

// With zeros outside the matrix.
template <class Bits>
BSK_DEVICE Chunk read_piece(const bsk_transfer_call &call, Source<Bits> source) {
  Chunk chunk = fill_of(call);
  if (source.count < PER_CHUNK<Bits>)
    chunk = read_singly<Bits>(source.present ? source.from : nullptr, source.count, call.fill_bits);
  else if (source.present)
    chunk = *reinterpret_cast<const Chunk *>(source.from);
  return chunk;
}

template <class Bits>
BSK_DEVICE void write_piece(const bsk_transfer_call &call, const SquareCopy &square, Piece piece,
                            Chunk chunk) {
  constexpr int WHOLE = PER_CHUNK<Bits>;
  if (!square.exists) return;
  const int count = call.tiling.blocks ? WHOLE : piece.inside<WHOLE>(square.lines, square.length);
  Bits *to =
      static_cast<Bits *>(call.out.data) + square.to + piece.line * call.tiling.pitch + piece.at;
  if (count == WHOLE)
    *reinterpret_cast<Chunk *>(to) = chunk;
  else
    write_singly(to, count, chunk);
}

template <class Bits>
BSK_DEVICE void write_pieces(const bsk_transfer_call &call, const SquareCopy *squares,
                             const Chunk *held) {
#pragma unroll
  for (int turn = 0; turn < BSK_TILED_PIECES; turn++) {
    const Piece piece = piece_at<PER_CHUNK<Bits>>(call.tiling, turn);
    write_piece<Bits>(call, squares[piece.square], piece, held[turn]);
  }
}

// Transposes every square of the group through shared memory. A line's chunks are permuted by the
// line's number, so that the eight chunks that a warp reads from fall into different banks.
template <class Bits>
BSK_DEVICE void transpose_squares(const bsk_tiling &tiling, Chunk (&held)[BSK_TILED_PIECES]) {
  constexpr int WHOLE = PER_CHUNK<Bits>;
  __shared__ Chunk stage[BSK_TILED_THREADS * BSK_TILED_PIECES];
#pragma unroll
  for (int turn = 0; turn < BSK_TILED_PIECES; turn++)
    stage[piece_number(turn) ^ piece_at<WHOLE>(tiling, turn).line / WHOLE] = held[turn];
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < BSK_TILED_PIECES; turn++) {
    const Piece piece = piece_at<WHOLE>(tiling, turn);
    const int corner = piece_number(turn) - 8 * piece.line - piece.at / WHOLE;
    const int mirrored = corner + 8 * piece.at + (piece.line / WHOLE ^ piece.at / WHOLE);
    const Bits *column = reinterpret_cast<const Bits *>(stage + mirrored) + piece.line % WHOLE;
    held[turn] = {};
#pragma unroll
    for (int i = 0; i < WHOLE; i++) insert(held[turn], i, column[i * 8 * WHOLE]);
  }
}

template <class Bits, bool TRANSPOSE>
__global__ void __launch_bounds__(BSK_TILED_THREADS)
    copy(const __grid_constant__ bsk_transfer_call call) {
  constexpr int WHOLE = PER_CHUNK<Bits>;
  __shared__ SquareCopy squares[MOST_SQUARES<BSK_TILED_PIECES * WHOLE>];
  if (!find_sources(call, 0, squares)) return;
  Chunk held[BSK_TILED_PIECES];
#pragma unroll
  for (int turn = 0; turn < BSK_TILED_PIECES; turn++) {
    const Piece piece = piece_at<WHOLE>(call.tiling, turn);
    held[turn] = read_piece(call, source_of<Bits>(call, squares[piece.square], piece, TRANSPOSE));
  }
  if constexpr (TRANSPOSE) transpose_squares<Bits>(call.tiling, held);
  write_pieces<Bits>(call, squares, held);
}

// Reads N pieces from the two aligned chunks that each straddles. Only at the very ends of the
// operand would those reach outside it.
template <class Bits, int N>
BSK_DEVICE void read_straddling(const bsk_transfer_call &call, const SquareCopy *squares,
                                bool transposes, int first_turn, Chunk *held) {
  const char *start = static_cast<const char *>(call.in.data);
  Chunk high[N];
  int skips[N], counts[N];
  unsigned at_ends = 0;
  const auto source_at = [&](int i) {
    const Piece piece = piece_at<PER_CHUNK<Bits>>(call.tiling, first_turn + i);
    return source_of<Bits>(call, squares[piece.square], piece, transposes);
  };
#pragma unroll
  for (int i = 0; i < N; i++) {
    const Source<Bits> source = source_at(i);
    skips[i] = source.present ? misalignment(source.from) : 0;
    counts[i] = source.count;
    const char *low = reinterpret_cast<const char *>(source.from) - skips[i];
    const bool reads = source.present && source.count;
    const bool inside = low >= start && low + 2 * sizeof(Chunk) <= start + call.in_bytes;
    held[i] = high[i] = fill_of(call);
    if (reads && inside) held[i] = reinterpret_cast<const Chunk *>(low)[0];
    if (reads && inside && skips[i]) high[i] = reinterpret_cast<const Chunk *>(low)[1];
    at_ends |= (reads && !inside) << i;
  }
#pragma unroll
  for (int i = 0; i < N; i++) {
    held[i] = straddle(held[i], high[i], skips[i]);
    if (counts[i] < PER_CHUNK<Bits>) held[i] = truncated(held[i], counts[i] * sizeof(Bits));
  }
#pragma unroll
  for (int i = 0; i < N; i++)
    if (at_ends >> i & 1) held[i] = read_singly<Bits>(source_at(i).from, counts[i], 0);
}

// Whether the lines of a dense square, as wide as eight lanes, go on in the group's next.
template <class Bits> BSK_DEVICE bool runs_on(const bsk_tiling &tiling, const SquareCopy *square) {
  constexpr int LINE = 8 * PER_CHUNK<Bits>;
  return !tiling.blocks && square[0].length == LINE && square[1].exists &&
         square[0].to + LINE == square[1].to && square[0].lines == square[1].lines;
}

// Each lane writes the aligned chunk in which its piece starts, with the end of the piece before.
// The last lane of a line also writes what is left. All lanes must call it.
//
//     pieces        |  0  |  1  | ... |  7  |
//     chunks     |  0  |  1  | ... |  7  |  7  |
//
// L2 is slow to take part of a sector. So a line runs on through the squares that lie side by side,
// and a chunk 7 that starts a sector waits in `shifted` for the next square's chunk 0.
template <class Bits>
BSK_DEVICE void write_straddling(const bsk_transfer_call &call, const SquareCopy *squares, int turn,
                                 const Chunk *held, Chunk *shifted) {
  constexpr int WHOLE = PER_CHUNK<Bits>;
  constexpr int APART = 8 * 8 * WHOLE / BSK_TILED_THREADS; // turns, between the widest squares
  const Piece piece = piece_at<WHOLE>(call.tiling, turn);
  const SquareCopy *square = squares + piece.square;
  const int lane = threadIdx.x % 8, side = 1 << call.tiling.shift;
  const int earlier = turn >= APART ? turn - APART : turn;
  const bool follows = earlier < turn && runs_on<Bits>(call.tiling, square - 1);
  const bool leads = APART && turn + APART < BSK_TILED_PIECES && runs_on<Bits>(call.tiling, square);
  Bits *to =
      static_cast<Bits *>(call.out.data) + square->to + piece.line * call.tiling.pitch + piece.at;
  const int late = misalignment(to) / sizeof(Bits), skip = (WHOLE - late) * sizeof(Bits);
  Chunk before;
#pragma unroll
  for (int i = 0; i < 4; i++)
    before.words[i] = __shfl_sync(
        ALL_LANES, lane == 7 ? held[earlier].words[i] : held[turn].words[i], lane + 7, 8);
  shifted[turn] = late ? straddle(before, held[turn], skip) : held[turn];
  if (!square->exists || (!call.tiling.blocks && piece.line >= square->lines)) return;

  const int end = (call.tiling.blocks ? side : square->length) - piece.at + late;
  const ChunkPart<Bits> own = {to - late, piece.at == 0 && !follows ? late : 0, end};
  const bool lags = lane == 7 && reinterpret_cast<uintptr_t>(own.first) % BSK_SECTOR_BYTES == 0;
  const bool catches_up = lags && follows, waits = lags && leads;
  if (catches_up || (own.is_whole() && !waits))
    *reinterpret_cast<Chunk *>(own.first - (catches_up ? 8 * WHOLE : 0)) =
        catches_up ? shifted[earlier] : shifted[turn];
  if (!waits && (catches_up || !own.is_whole())) own.store(shifted[turn]);
  if (piece.at + WHOLE == side && !leads && end > WHOLE)
    ChunkPart<Bits>{own.first + WHOLE, 0, end - WHOLE}.store(
        straddle(held[turn], held[turn], skip));
}

template <class Bits>
__global__ void __launch_bounds__(BSK_TILED_THREADS, 3)
    copy_unaligned(const __grid_constant__ bsk_transfer_call call) {
  constexpr int WHOLE = PER_CHUNK<Bits>, AT_ONCE = BSK_TILED_PIECES / 2;
  __shared__ SquareCopy squares[MOST_SQUARES<BSK_TILED_PIECES * WHOLE>];
  if (!find_sources(call, 0, squares)) return;
  Chunk held[BSK_TILED_PIECES];
#pragma unroll
  for (int turn = 0; turn < BSK_TILED_PIECES; turn += AT_ONCE)
    read_straddling<Bits, AT_ONCE>(call, squares, call.transposes, turn, held + turn);
  if (call.transposes) transpose_squares<Bits>(call.tiling, held);
  if (call.out.aligned) return write_pieces<Bits>(call, squares, held);
  Chunk shifted[BSK_TILED_PIECES];
#pragma unroll
  for (int turn = 0; turn < BSK_TILED_PIECES; turn++)
    write_straddling<Bits>(call, squares, turn, held, shifted);
}

BSK_DEVICE Vector<float> read_term(const bsk_transfer_call &call, const SquareCopy &square,
                                   Piece piece) {
  const int count = piece.inside<BSK_VECTOR>(square.lines, square.length);
  if (count == 0 || square.from < 0) return repeated(static_cast<float>(call.fill));
  const int64_t step = bsk_step_stride(&call.tiling, &call.in.view);
  const int64_t line = square.from + piece.line * bsk_line_stride(&call.tiling, &call.in.view);
  return load_vector<float>(call.in, line + piece.at * step, step, count);
}

BSK_DEVICE void write_vector(const bsk_transfer_call &call, const SquareCopy &square, Piece piece,
                             Vector<float> vector) {
  if (square.exists)
    store_vector(call.out, square.to + piece.line * call.tiling.pitch + piece.at,
                 piece.inside<BSK_VECTOR>(square.lines, square.length), vector);
}

__global__ void __launch_bounds__(BSK_TILED_THREADS, 5)
    convert(const __grid_constant__ bsk_transfer_call call) {
  __shared__ SquareCopy squares[MOST_SQUARES<BSK_TILED_PIECES * BSK_VECTOR>];
  if (!find_sources(call, 0, squares)) return;
#pragma unroll 1
  for (int turn = 0; turn < BSK_TILED_PIECES; turn++) {
    const Piece piece = piece_at<BSK_VECTOR>(call.tiling, turn);
    write_vector(call, squares[piece.square], piece, read_term(call, squares[piece.square], piece));
  }
}

// Takes at least one term.
__global__ void __launch_bounds__(BSK_TILED_THREADS, 2)
    sum_terms(const __grid_constant__ bsk_transfer_call call) {
  __shared__ SquareCopy squares[MOST_SQUARES<BSK_SUMMED_PIECES * BSK_VECTOR>];
  Vector<float> sums[BSK_SUMMED_PIECES] = {};
  for (int64_t term = 0; term < call.map.terms; term++) {
    if (term > 0) __syncthreads();
    if (!find_sources(call, term, squares)) return;
#pragma unroll
    for (int turn = 0; turn < BSK_SUMMED_PIECES; turn++) {
      const Piece piece = piece_at<BSK_VECTOR>(call.tiling, turn);
      const Vector<float> vector = read_term(call, squares[piece.square], piece);
#pragma unroll
      for (int i = 0; i < BSK_VECTOR; i++) sums[turn].values[i] += vector.values[i];
    }
  }
#pragma unroll
  for (int turn = 0; turn < BSK_SUMMED_PIECES; turn++) {
    const Piece piece = piece_at<BSK_VECTOR>(call.tiling, turn);
    write_vector(call, squares[piece.square], piece, sums[turn]);
  }
}

// Rounds once, which going through a float would not.
BSK_DEVICE uint64_t encode(bsk_type type, double value) {
  switch (type) {
  case BSK_F16: return __half_as_ushort(__double2half(value));
  case BSK_BF16: return __bfloat16_as_ushort(__double2bfloat16(value));
  case BSK_F32: return __float_as_uint(static_cast<float>(value));
  case BSK_F64: return __double_as_longlong(value);
  default: return __nv_cvt_double_to_fp8(value, __NV_SATFINITE, fp8_format(type));
  }
}

BSK_DEVICE uint64_t element_bits(const bsk_transfer_call &call, bsk_place place) {
  double sum = -0.0;
  for (int64_t term = 0; term < call.map.terms; term++) {
    const int64_t from = bsk_transfer_source(&call, place, term);
    if (bsk_copies_bits(&call))
      return from < 0 ? call.fill_bits : load_bits(call.element_bytes, call.in.data, from);
    sum += from < 0 ? call.fill : load_double(call.in.view.type, call.in.data, from);
  }
  return encode(call.out.view.type, sum);
}

__global__ void __launch_bounds__(BSK_TILED_THREADS, 3)
    transfer_elements(const __grid_constant__ bsk_transfer_call call) {
  for_each_element(call.tiling, [&](const bsk_square &element) {
    store_bits(call.element_bytes, call.out.data, bsk_square_offset(&call.out.view, &element),
               element.length ? element_bits(call, element.place) : 0);
  });
}

// A CTA takes one edge block.
__global__ void __launch_bounds__(BSK_TILED_THREADS)
    clear_padding(const __grid_constant__ bsk_padding_call call) {
  const bsk_edge_block edge = call.edges[blockIdx.x % call.edge_count];
  const int side = call.values.view.block_width;
  char *block = bsk_edge_start(&call, blockIdx.x);
  for (int i = threadIdx.x; i < side * side; i += BSK_TILED_THREADS)
    if (i / side >= edge.rows || i % side >= edge.cols) store_bits(call.element_bytes, block, i, 0);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_copy_kernels[] = {
    BSK_TILED_KERNEL(bsk::copy<uint8_t, false>), BSK_TILED_KERNEL(bsk::copy<uint16_t, false>),
    BSK_TILED_KERNEL(bsk::copy<uint32_t, false>), BSK_TILED_KERNEL(bsk::copy<uint64_t, false>)};
const bsk_kernel bsk_transpose_kernels[] = {
    BSK_TILED_KERNEL(bsk::copy<uint8_t, true>), BSK_TILED_KERNEL(bsk::copy<uint16_t, true>),
    BSK_TILED_KERNEL(bsk::copy<uint32_t, true>), BSK_TILED_KERNEL(bsk::copy<uint64_t, true>)};
const bsk_kernel bsk_unaligned_copy_kernels[] = {BSK_TILED_KERNEL(bsk::copy_unaligned<uint8_t>),
                                                 BSK_TILED_KERNEL(bsk::copy_unaligned<uint16_t>),
                                                 BSK_TILED_KERNEL(bsk::copy_unaligned<uint32_t>),
                                                 BSK_TILED_KERNEL(bsk::copy_unaligned<uint64_t>)};
const bsk_kernel bsk_convert_kernel = BSK_TILED_KERNEL(bsk::convert);
const bsk_kernel bsk_sum_terms_kernel = BSK_TILED_KERNEL(bsk::sum_terms);
const bsk_kernel bsk_transfer_generic_kernel = BSK_TILED_KERNEL(bsk::transfer_elements);
const bsk_kernel bsk_padding_kernel = BSK_TILED_KERNEL(bsk::clear_padding);
