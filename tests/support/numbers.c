#include "support/numbers.h"

#include <math.h>
#include <string.h>

static uint32_t next_word(rng *random) {
  random->state = random->state * 6364136223846793005u + 1442695040888963407u;
  const uint32_t word = (random->state >> 18 ^ random->state) >> 27, turn = random->state >> 59;
  return word >> turn | word << (-turn & 31);
}

int64_t rng_below(rng *random, int64_t bound) {
  const uint64_t high = next_word(random);
  return (high << 32 | next_word(random)) % bound;
}

double rng_normal(rng *random) {
  const double radius = sqrt(-2 * log((next_word(random) + 1.0) * 0x1p-32));
  return radius * cos(next_word(random) * 0x1p-31 * 3.14159265358979323846);
}

typedef struct float_format {
  int exponent_bits, fraction_bits;
} float_format;

static float_format format_of(bsk_type type) {
  switch (type) {
  case BSK_F8_E4M3: return (float_format){4, 3};
  case BSK_F8_E5M2: return (float_format){5, 2};
  case BSK_F16: return (float_format){5, 10};
  case BSK_BF16: return (float_format){8, 7};
  case BSK_F32: return (float_format){8, 23};
  case BSK_F64: return (float_format){11, 52};
  default: return (float_format){0, 0};
  }
}

static int lowest_exponent(float_format format) { return 2 - (1 << (format.exponent_bits - 1)); }

static double decode_narrow(bsk_type type, unsigned bits) {
  const float_format format = format_of(type);
  const unsigned one = 1u << format.fraction_bits, top = (1u << format.exponent_bits) - 1;
  const unsigned fraction = bits % one, exponent = bits / one & top;
  const double sign = bits / one > top ? -1 : 1;
  if (exponent == top && type != BSK_F8_E4M3) return fraction ? NAN : sign * INFINITY;
  if (exponent == top && fraction == one - 1) return NAN;
  const int scale = lowest_exponent(format) - format.fraction_bits;
  return sign * (exponent ? ldexp(one + fraction, scale + exponent - 1) : ldexp(fraction, scale));
}

// Tests decode billions of elements, so the 8- and 16-bit codes are looked up.
static float decoded[BSK_F8_E5M2 + 1][1 << 16];

__attribute__((constructor)) static void decode_every_code(void) {
  static const bsk_type types[] = {BSK_F16, BSK_BF16, BSK_F8_E4M3, BSK_F8_E5M2};
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    for (unsigned bits = 0; bits >> 8 * bsk_type_size(types[i]) == 0; bits++)
      decoded[types[i]][bits] = (float)decode_narrow(types[i], bits);
}

static unsigned encode_narrow(bsk_type type, double value) {
  const float_format format = format_of(type);
  const unsigned one = 1u << format.fraction_bits, sign = one << format.exponent_bits;
  const unsigned limit = type == BSK_F8_E4M3 ? sign - 2 : sign - one;
  if (isnan(value)) return sign - 1;
  int exponent;
  frexp(value, &exponent);
  const int lowest = lowest_exponent(format);
  const int binades = value == 0 || exponent <= lowest ? 0 : exponent - 1 - lowest;
  const double steps = ldexp(fabs(value), format.fraction_bits - lowest - binades);
  const double code = binades * one + rint(steps);
  return (signbit(value) ? sign : 0) | (code < limit ? (unsigned)code : limit);
}

typedef union element_bits {
  float f32;
  double f64;
  int8_t i8;
  uint8_t u8;
  int16_t i16;
  uint16_t u16;
  int32_t i32;
  int64_t i64;
} element_bits;

// A copy of a constant size needs no call.
static void copy_element(bsk_type type, void *to, const void *from) {
  switch (bsk_type_size(type)) {
  case 1: memcpy(to, from, 1); break;
  case 2: memcpy(to, from, 2); break;
  case 4: memcpy(to, from, 4); break;
  default: memcpy(to, from, 8);
  }
}

double decode_element(bsk_type type, const void *element) {
  element_bits bits = {.i64 = 0};
  copy_element(type, &bits, element);
  switch (type) {
  case BSK_F32: return bits.f32;
  case BSK_F64: return bits.f64;
  case BSK_I8: return bits.i8;
  case BSK_U8: return bits.u8;
  case BSK_I16: return bits.i16;
  case BSK_I32: return bits.i32;
  case BSK_I64: return (double)bits.i64;
  case BSK_F16:
  case BSK_BF16: return decoded[type][bits.u16];
  default: return decoded[type][bits.u8];
  }
}

void encode_element(bsk_type type, double value, void *element) {
  element_bits bits = {.i64 = 0};
  if (type == BSK_F32)
    bits.f32 = (float)value;
  else if (type == BSK_F64)
    bits.f64 = value;
  else if (format_of(type).exponent_bits)
    bits.u16 = encode_narrow(type, value);
  else
    bits.i64 = llrint(value);
  copy_element(type, element, &bits);
}

double unit_roundoff(bsk_type type) {
  return format_of(type).exponent_bits ? ldexp(1, -1 - format_of(type).fraction_bits) : 0;
}

double rounding_error(bsk_type type, double value) {
  const float_format format = format_of(type);
  if (!format.exponent_bits) return 0.5;
  return unit_roundoff(type) * fmax(fabs(value), ldexp(1, lowest_exponent(format)));
}

bool agrees(double actual, double expected, double tolerance) {
  if (isnan(expected)) return isnan(actual);
  return actual == expected || (isfinite(expected) && fabs(actual - expected) <= tolerance);
}

double rounded(bsk_type type, double value) {
  double element;
  encode_element(type, value, &element);
  return decode_element(type, &element);
}
