// Chunks that straddle a 16-byte boundary, or of which only a part may be touched.
#pragma once

#include "common/chunks.cuh"

namespace bsk {

// In bytes, past a 16-byte boundary.
BSK_DEVICE int misalignment(const void *address) {
  return reinterpret_cast<uintptr_t>(address) % sizeof(Chunk);
}

// The 16 bytes that start `skip` bytes, below 16, into `low` and go on in `high`.
BSK_DEVICE Chunk straddle(Chunk low, Chunk high, int skip) {
  uint32_t words[8];
#pragma unroll
  for (int i = 0; i < 8; i++) words[i] = i < 4 ? low.words[i % 4] : high.words[i % 4];
#pragma unroll
  for (int i = 0; i < 6; i++) words[i] = skip & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; i++) words[i] = skip & 4 ? words[i + 1] : words[i];
  Chunk chunk;
#pragma unroll
  for (int i = 0; i < 4; i++) chunk.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skip);
  return chunk;
}

// The first `bytes` of a chunk, and zeros.
BSK_DEVICE Chunk truncated(Chunk chunk, int bytes) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    chunk.words[i] &= __funnelshift_lc(~0u, 0, max(8 * bytes - 32 * i, 0));
  return chunk;
}

// Elements [begin, end) of a chunk's worth of memory. The range may reach past either end.
template <class Bits> struct ChunkPart {
  Bits *first; // of the chunk, not of the range
  int begin, end;

  BSK_DEVICE bool holds(int i) const { return begin <= i && i < end; }

  // Whether one instruction can move it.
  BSK_DEVICE bool is_whole() const {
    return begin <= 0 && end >= PER_CHUNK<Bits> && !misalignment(first);
  }

  BSK_DEVICE Chunk load_whole() const { return *reinterpret_cast<const Chunk *>(first); }

  // With zeros outside the range.
  BSK_DEVICE Chunk load_singly() const {
    Chunk chunk = {};
#pragma unroll
    for (int i = 0; i < PER_CHUNK<Bits>; i++) insert<Bits>(chunk, i, holds(i) ? first[i] : 0);
    return chunk;
  }

  // L2 pays for each store, however small, so a part goes in words where it can.
  BSK_DEVICE void store(Chunk chunk) const {
    if (is_whole()) {
      *reinterpret_cast<Chunk *>(first) = chunk;
      return;
    }
    constexpr int PER_WORD = sizeof(Bits) < 4 ? 4 / sizeof(Bits) : 1;
#pragma unroll
    for (int word = 0; word < PER_CHUNK<Bits>; word += PER_WORD) {
      const bool at_once =
          PER_WORD > 1 && holds(word) && holds(word + PER_WORD - 1) && misalignment(first) % 4 == 0;
      if (at_once) *reinterpret_cast<uint32_t *>(first + word) = chunk.words[word / PER_WORD];
#pragma unroll
      for (int i = word; i < word + PER_WORD; i++)
        if (!at_once && holds(i)) first[i] = extract<Bits>(chunk, i);
    }
  }
};

} // namespace bsk
