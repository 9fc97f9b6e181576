// Choosing which elements of a 2:4 group stay. The CPU path and the kernel share this code, and it
// is exact or adds in a fixed order, so that both give the same bytes.
//
// A group is held in one word, its first element lowest. Masks and codes count its four quarters,
// so an f32 element is two of them.
#pragma once

#include <string.h>

#include "host_device/bricks.h"

typedef uint64_t bsk_group;

BSK_INLINE int bsk_quarter_bits(bsk_type type) { return bsk_brick_of(type).size == 1 ? 8 : 16; }

BSK_INLINE uint32_t bsk_quarter(bsk_type type, bsk_group group, int quarter) {
  const int bits = bsk_quarter_bits(type);
  return (uint32_t)(group >> quarter * bits) & ((1u << bits) - 1);
}

// A number that rises with element i's magnitude, and is 0 for both zeros.
BSK_INLINE uint32_t bsk_rank(bsk_type type, bsk_group group, int i) {
  if (type == BSK_F32) return i < 2 ? (uint32_t)(group >> 32 * i) & 0x7fffffff : 0;
  const uint32_t bits = bsk_quarter(type, group, i), sign = 1u << (bsk_quarter_bits(type) - 1);
  return type == BSK_I8 && bits >= sign ? 2 * sign - bits : bits & (sign - 1);
}

BSK_INLINE bool bsk_has_too_many(bsk_type type, bsk_group group) {
  int count = 0;
  for (int i = 0; i < 4; i++) count += bsk_rank(type, group, i) != 0;
  return 2 * count > bsk_brick_of(type).group;
}

BSK_INLINE uint32_t bsk_larger(uint32_t a, uint32_t b) { return a > b ? a : b; }
BSK_INLINE uint32_t bsk_smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }

// The code of the quarters that hold the largest elements. Of equal ones the earlier wins.
BSK_INLINE unsigned bsk_strip_code(bsk_type type, bsk_group group) {
  if (type == BSK_F32) return bsk_rank(type, group, 1) > bsk_rank(type, group, 0) ? 0xe : 0x4;
  uint32_t keys[4]; // the rank, over the inverted place
  BSK_UNROLL for (int i = 0; i < 4; i++) { keys[i] = 4 * bsk_rank(type, group, i) + 3 - i; }
  const uint32_t left = bsk_larger(keys[0], keys[1]), right = bsk_larger(keys[2], keys[3]);
  const uint32_t loser = bsk_larger(bsk_smaller(keys[0], keys[1]), bsk_smaller(keys[2], keys[3]));
  const unsigned best = ~bsk_larger(left, right) & 3;
  const unsigned next = ~bsk_larger(bsk_smaller(left, right), loser) & 3;
  return bsk_smaller(best, next) + 4 * bsk_larger(best, next);
}

// Element i's magnitude, times a power of two that depends on the type alone. Its bits are moved
// into a double's as they are, so infinity and NaN become finite and can be compared.
BSK_INLINE double bsk_weight(bsk_type type, bsk_group group, int i) {
  const int fraction_bits = type == BSK_F32       ? 23
                            : type == BSK_F16     ? 10
                            : type == BSK_F8_E4M3 ? 3
                            : type == BSK_F8_E5M2 ? 2
                                                  : 7;
  const uint64_t bits = (uint64_t)bsk_rank(type, group, i) << (52 - fraction_bits);
  double weight;
  memcpy(&weight, &bits, sizeof weight);
  return weight * 0x1p512; // exact, and it spares a CPU the slow sums of subnormals
}

// The masks for a tile's rows, four bits each. Three rows' choices settle the fourth's.
BSK_INLINE unsigned bsk_tile_masks(bsk_type type, const bsk_group rows[4]) {
  double weights[16];
  BSK_UNROLL for (int i = 0; i < 16; i++) { weights[i] = bsk_weight(type, rows[i / 4], i % 4); }
  if (type == BSK_F32) return weights[1] + weights[4] > weights[0] + weights[5] ? 0x3c : 0xc3;

  const unsigned pairs = 0xca6953; // the six ways to keep two of four
  unsigned best = 0;
  double best_sum = -1;
  BSK_UNROLL for (int choice = 0; choice < 6 * 6 * 6; choice++) {
    const unsigned a = pairs >> choice / 36 * 4 & 15, b = pairs >> choice / 6 % 6 * 4 & 15;
    const unsigned c = pairs >> choice % 6 * 4 & 15;
    if ((a & b & c) || (a | b | c) != 15) continue;
    const unsigned masks = a | b << 4 | c << 8 | (a ^ b ^ c) << 12;
    double sum = 0;
    BSK_UNROLL for (int i = 0; i < 16; i++) {
      if (masks >> i & 1) sum += weights[i];
    }
    if (sum > best_sum) best = masks, best_sum = sum;
  }
  return best;
}

// The two quarters of a mask, as the tensor cores name them.
BSK_INLINE unsigned bsk_code_of(unsigned mask) {
  return (mask & 1 ? 0 : mask & 2 ? 1 : 2) | (mask & 8 ? 3 : mask & 4 ? 2 : 1) << 2;
}

// The quarters that a code names, side by side.
BSK_INLINE uint32_t bsk_squeeze(bsk_type type, bsk_group group, unsigned code) {
  return bsk_quarter(type, group, code & 3) | bsk_quarter(type, group, code >> 2 & 3)
                                                  << bsk_quarter_bits(type);
}

// The reverse, with zero in the other quarters.
BSK_INLINE bsk_group bsk_spread_out(bsk_type type, uint32_t kept, unsigned code) {
  const int bits = bsk_quarter_bits(type);
  return (bsk_group)bsk_quarter(type, kept, 0) << (code & 3) * bits |
         (bsk_group)bsk_quarter(type, kept, 1) << (code >> 2 & 3) * bits;
}

BSK_INLINE bsk_group bsk_keep(bsk_type type, bsk_group group, unsigned code) {
  return bsk_spread_out(type, bsk_squeeze(type, group, code), code);
}
