// Compresses a 2:4 matrix, as stored or transposed, in one pass at the speed of memory.
//
// A CTA takes BSK_BRICKS_PER_CTA bricks, and one thread for each finds its site. All threads stage
// the input in shared memory as it is stored, with zeros outside the matrix. Each then takes four
// groups of one row, a warp's rows being adjacent, which is the order of the kept values. The codes
// are scattered, so they are collected in shared memory first.
#include "host_device/two_four.h"
#include "move/unaligned.cuh"

namespace bsk {
namespace {

constexpr int BRICKS = BSK_BRICKS_PER_CTA;

// One brick's input. A row's chunks are permuted, so that adjacent rows fall into different banks.
template <class Bits> struct Staged {
  static constexpr int GROUP = sizeof(Bits) == 4 ? 2 : 4, COLS = BSK_BRICK_GROUPS * GROUP;
  static constexpr int TURNS = 4 * GROUP / PER_CHUNK<Bits>; // a thread's chunks

  Chunk chunks[TURNS * BSK_BRICK_THREADS];

  static BSK_DEVICE int place(int chunk, bool transposed) {
    return transposed ? chunk : chunk ^ (chunk >> 3 & 7);
  }

  // Groups 4 * four to 4 * four + 3 of a row.
  BSK_DEVICE void read(int row, int four, bool transposed, bsk_group (&groups)[4]) const {
    const Bits *column = reinterpret_cast<const Bits *>(chunks) + row;
    Chunk held[TURNS] = {};
    if (transposed) {
#pragma unroll
      for (int i = 0; i < 4 * GROUP; i++)
        insert(held[i / PER_CHUNK<Bits>], i % PER_CHUNK<Bits>,
               column[(4 * GROUP * four + i) * BSK_BRICK_ROWS]);
    } else {
#pragma unroll
      for (int i = 0; i < TURNS; i++) held[i] = chunks[place((4 * row + four) * TURNS + i, false)];
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
      groups[i] = TURNS == 1 ? held[0].words[i] : extract<uint64_t>(held[i / 2 % TURNS], i % 2);
  }
};

// What of a brick's input lies in memory, in lines as they are stored.
struct Source {
  int64_t in, out; // offsets in bytes
  int lines, length;
};

template <class Bits> BSK_DEVICE Source source_of(const bsk_two_four_work &work, uint32_t brick) {
  const bsk_site site = bsk_site_at(&work, brick);
  const int rows = site.in < 0 ? 0 : bsk_up_to(work.in.rows - site.row, BSK_BRICK_ROWS);
  const int cols = site.in < 0 ? 0 : bsk_up_to(work.in.cols - site.col, Staged<Bits>::COLS);
  return {site.in, site.out, work.in_transposed ? cols : rows, work.in_transposed ? rows : cols};
}

template <class Bits>
BSK_DEVICE void stage(const bsk_two_four_work &work, const Source *sources, Staged<Bits> *staged) {
  constexpr int TURNS = Staged<Bits>::TURNS;
  const bool transposed = work.in_transposed;
  const int64_t pitch = transposed ? work.in.col_stride : work.in.row_stride;
  const int line_shift = bsk_log2(transposed ? BSK_BRICK_ROWS : Staged<Bits>::COLS);
  const auto chunk_at = [](int i) { return threadIdx.x + i % TURNS * BSK_BRICK_THREADS; };
  const auto part_at = [&](int i) {
    const Source &source = sources[i / TURNS];
    const int element = chunk_at(i) * PER_CHUNK<Bits>;
    const int line = element >> line_shift, at = element - (line << line_shift);
    const Bits *corner =
        reinterpret_cast<const Bits *>(static_cast<const char *>(work.in_data) + source.in);
    return ChunkPart<const Bits>{corner + line * pitch + at, 0,
                                 line < source.lines ? source.length - at : 0};
  };
  const auto slot = [&](int i) -> Chunk & {
    return staged[i / TURNS].chunks[Staged<Bits>::place(chunk_at(i), transposed)];
  };
  Chunk held[BRICKS * TURNS] = {};
  unsigned partial = 0;
#pragma unroll
  for (int i = 0; i < BRICKS * TURNS; i++) {
    const auto part = part_at(i);
    if (part.is_whole()) held[i] = part.load_whole();
    partial |= (!part.is_whole() && part.end > 0) << i;
  }
#pragma unroll
  for (int i = 0; i < BRICKS * TURNS; i++) slot(i) = held[i];
  for (; partial; partial &= partial - 1)
    slot(__ffs(partial) - 1) = part_at(__ffs(partial) - 1).load_singly();
}

// Writes the kept values of four groups, and returns their codes.
template <bsk_type TYPE> BSK_DEVICE uint16_t squeeze(const bsk_group (&groups)[4], char *to) {
  Chunk kept;
  unsigned codes = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const unsigned code = bsk_strip_code(TYPE, groups[i]);
    kept.words[i] = bsk_squeeze(TYPE, groups[i], code);
    codes |= code << 4 * i;
  }
  if (bsk_quarter_bits(TYPE) == 16)
    *reinterpret_cast<Chunk *>(to) = kept;
  else
    *reinterpret_cast<uint2 *>(to) = {kept.words[0] | kept.words[1] << 16,
                                      kept.words[2] | kept.words[3] << 16};
  return codes;
}

template <bsk_type TYPE, class Bits>
__global__ void __launch_bounds__(BSK_BRICK_THREADS, 4)
    compress(const __grid_constant__ bsk_two_four_work work) {
  constexpr int METADATA_CHUNKS = BSK_BRICK_METADATA_BYTES / sizeof(Chunk);
  __shared__ Source sources[BRICKS];
  __shared__ Staged<Bits> staged[BRICKS];
  __shared__ Chunk metadata[BRICKS][METADATA_CHUNKS];
  const unsigned first = blockIdx.x * BRICKS, count = min(work.bricks - first, BRICKS);
  if (threadIdx.x < BRICKS)
    sources[threadIdx.x] =
        threadIdx.x < count ? source_of<Bits>(work, first + threadIdx.x) : Source{};
  __syncthreads();
  stage(work, sources, staged);
  __syncthreads();

  const bsk_brick brick = bsk_brick_of(TYPE);
  const int row = threadIdx.x % BSK_BRICK_ROWS, four = threadIdx.x / BSK_BRICK_ROWS;
  const int code_place = (bsk_metadata_offset(brick, row, 4 * four) - brick.value_bytes) / 2;
  char *out = static_cast<char *>(work.out_data);
#pragma unroll 1
  for (unsigned i = 0; i < count; i++) {
    bsk_group groups[4];
    staged[i].read(row, four, work.in_transposed, groups);
    reinterpret_cast<uint16_t *>(metadata[i])[code_place] =
        squeeze<TYPE>(groups, out + sources[i].out + bsk_kept_offset(brick, row, 4 * four));
  }
  __syncthreads();
  const unsigned i = threadIdx.x / METADATA_CHUNKS, chunk = threadIdx.x % METADATA_CHUNKS;
  if (i < count)
    reinterpret_cast<Chunk *>(out + sources[i].out + brick.value_bytes)[chunk] = metadata[i][chunk];
}

} // namespace
} // namespace bsk

#define KERNEL(...) BSK_KERNEL((bsk::compress<__VA_ARGS__>), BSK_BRICK_THREADS, 0)

const bsk_compress_kernels bsk_compress_kernel = {
    KERNEL(BSK_F16, uint16_t), KERNEL(BSK_F32, uint32_t), KERNEL(BSK_F8_E4M3, uint8_t),
    KERNEL(BSK_I8, uint8_t)};
