// Moving elements 16 bytes at a time, and singly where that is not possible.
#pragma once

#include "common/elements.cuh"
#include "host_device/squares.h"

namespace bsk {

struct alignas(16) Chunk {
  uint32_t words[4];
};

template <class Bits> constexpr int PER_CHUNK = sizeof(Chunk) / sizeof(Bits);

// `i` must be known at compile time, or the chunk leaves the registers. Its place must hold zero.
template <class Bits> BSK_DEVICE void insert(Chunk &chunk, int i, Bits bits) {
  if constexpr (sizeof(Bits) == 8) {
    chunk.words[2 * i] = static_cast<uint32_t>(bits);
    chunk.words[2 * i + 1] = bits >> 32;
  } else {
    chunk.words[i * sizeof(Bits) / 4] |= static_cast<uint32_t>(bits) << i * sizeof(Bits) % 4 * 8;
  }
}

template <class Bits> BSK_DEVICE Bits extract(const Chunk &chunk, int i) {
  if constexpr (sizeof(Bits) == 8)
    return static_cast<Bits>(chunk.words[2 * i + 1]) << 32 | chunk.words[2 * i];
  else
    return static_cast<Bits>(chunk.words[i * sizeof(Bits) / 4] >> i * sizeof(Bits) % 4 * 8);
}

// A chunk of f16, bf16 or f32 as floats.
template <bsk_type TYPE> struct Floats {
  static constexpr int COUNT = TYPE == BSK_F32 ? 4 : 8;

  static BSK_DEVICE const Chunk *at(const void *array, int64_t index) {
    return reinterpret_cast<const Chunk *>(static_cast<const char *>(array) + index * (16 / COUNT));
  }
  static BSK_DEVICE Chunk *at(void *array, int64_t index) {
    return reinterpret_cast<Chunk *>(static_cast<char *>(array) + index * (16 / COUNT));
  }

  static BSK_DEVICE void unpack(Chunk chunk, float *values) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if constexpr (TYPE == BSK_F32) {
        values[i] = __uint_as_float(chunk.words[i]);
      } else {
        const float2 pair = unpack_pair<TYPE>(chunk.words[i]);
        values[2 * i] = pair.x;
        values[2 * i + 1] = pair.y;
      }
    }
  }

  static BSK_DEVICE Chunk pack(const float *values) {
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if constexpr (TYPE == BSK_F32)
        chunk.words[i] = __float_as_uint(values[i]);
      else
        chunk.words[i] = pack_pair<TYPE>(values[2 * i], values[2 * i + 1]);
    }
    return chunk;
  }
};

// One element of 1, 2, 4 or 8 bytes.
BSK_DEVICE uint64_t load_bits(int bytes, const void *array, int64_t index) {
  switch (bytes) {
  case 1: return static_cast<const uint8_t *>(array)[index];
  case 2: return static_cast<const uint16_t *>(array)[index];
  case 4: return static_cast<const uint32_t *>(array)[index];
  default: return static_cast<const uint64_t *>(array)[index];
  }
}

BSK_DEVICE void store_bits(int bytes, void *array, int64_t index, uint64_t bits) {
  switch (bytes) {
  case 1: static_cast<uint8_t *>(array)[index] = bits; break;
  case 2: static_cast<uint16_t *>(array)[index] = bits; break;
  case 4: static_cast<uint32_t *>(array)[index] = bits; break;
  default: static_cast<uint64_t *>(array)[index] = bits;
  }
}

// For every type.
BSK_DEVICE double load_double(bsk_type type, const void *array, int64_t index) {
  switch (type) {
  case BSK_F64: return static_cast<const double *>(array)[index];
  case BSK_U8: return static_cast<const uint8_t *>(array)[index];
  case BSK_I16: return static_cast<const int16_t *>(array)[index];
  case BSK_I32: return static_cast<const int32_t *>(array)[index];
  case BSK_I64: return static_cast<double>(static_cast<const int64_t *>(array)[index]);
  default: return load_float(type, array, index);
  }
}

BSK_DEVICE __nv_fp8_interpretation_t fp8_format(bsk_type type) {
  return type == BSK_F8_E4M3 ? __NV_E4M3 : __NV_E5M2;
}

} // namespace bsk
