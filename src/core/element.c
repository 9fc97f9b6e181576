#include "core/element.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "core/arithmetic.h"
#include "core/params.h"

// A float of 8 or 16 bits. Codes are without the sign bit, and rise with the value.
typedef struct small_float {
  int fraction_bits, bias;
  uint32_t sign, largest, nan;
  bool has_infinity, saturates;
} small_float;

static const struct {
  const char *name;
  size_t size;
  small_float encoding;
} types[] = {
    [BSK_NO_TYPE] = {"unknown", 0, {0}},
    [BSK_F16] = {"f16", 2, {10, 15, 0x8000, 0x7bff, 0x7fff, true, false}},
    [BSK_BF16] = {"bf16", 2, {7, 127, 0x8000, 0x7f7f, 0x7fff, true, false}},
    [BSK_F32] = {"f32", 4, {0}},
    [BSK_F64] = {"f64", 8, {0}},
    [BSK_F8_E4M3] = {"e4m3", 1, {3, 7, 0x80, 0x7e, 0x7f, false, true}},
    [BSK_F8_E5M2] = {"e5m2", 1, {2, 15, 0x80, 0x7b, 0x7f, true, true}},
    [BSK_I8] = {"i8", 1, {0}},
    [BSK_U8] = {"u8", 1, {0}},
    [BSK_I16] = {"i16", 2, {0}},
    [BSK_I32] = {"i32", 4, {0}},
    [BSK_I64] = {"i64", 8, {0}},
};

static bsk_type known(bsk_type type) {
  return (unsigned)type < BSK_COUNT_OF(types) ? type : BSK_NO_TYPE;
}

size_t bsk_type_size(bsk_type type) { return types[known(type)].size; }
const char *bsk_type_name(bsk_type type) { return types[known(type)].name; }

static uint64_t bits_of_double(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static double power_of_two(int exponent) {
  const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

static float float_of_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// It has no branch, so that a loop of it is vectorised. bf16 is the top of a float.
static inline float decode(bsk_type type, uint32_t bits) {
  if (type == BSK_BF16) return float_of_bits(bits << 16);
  const small_float format = types[type].encoding;
  const int32_t code = (int32_t)(bits & (format.sign - 1)), largest = (int32_t)format.largest;
  const int32_t exponent = (code >> format.fraction_bits) + (code < 1 << format.fraction_bits);
  const int32_t significand = code - ((exponent - 1) << format.fraction_bits);
  const uint32_t infinity = 0x7f800000, quiet = 0x00400000;
  const uint32_t unit = (uint32_t)(exponent - format.bias - format.fraction_bits + 127) << 23 |
                        (-(uint32_t)(code > largest) & infinity) |
                        (-(uint32_t)(code > largest + format.has_infinity) & quiet);
  return (float)significand *
         float_of_bits(unit | (bits & format.sign) * (0x80000000 / format.sign));
}

static inline uint32_t encode(bsk_type type, double value) {
  const small_float format = types[type].encoding;
  if (isnan(value)) return format.nan;
  const uint32_t sign = signbit(value) ? format.sign : 0;
  const double magnitude = fabs(value) < 0x1p200 ? fabs(value) : 0x1p200;
  const int exponent = (int)bsk_max((int)(bits_of_double(magnitude) >> 52) - 1023, 1 - format.bias);
  // Adding 2^52 rounds to an integer, and leaves it in the low bits.
  const double significand = magnitude * power_of_two(format.fraction_bits - exponent) + 0x1p52;
  // The leading one of the significand carries into the exponent field.
  const uint32_t code = ((uint32_t)(exponent + format.bias - 1) << format.fraction_bits) +
                        (uint32_t)bits_of_double(significand);
  return sign | (code > format.largest ? format.largest + !format.saturates : code);
}

static int64_t saturate(double value, int64_t lowest, int64_t highest) {
  if (isnan(value)) return 0;
  if (value <= (double)lowest) return lowest;
  return value >= (double)highest ? highest : (int64_t)rint(value);
}

double bsk_load_element(bsk_type type, const void *array, int64_t index) {
  switch (type) {
  case BSK_F16: return decode(BSK_F16, ((const uint16_t *)array)[index]);
  case BSK_BF16: return decode(BSK_BF16, ((const uint16_t *)array)[index]);
  case BSK_F8_E4M3: return decode(BSK_F8_E4M3, ((const uint8_t *)array)[index]);
  case BSK_F8_E5M2: return decode(BSK_F8_E5M2, ((const uint8_t *)array)[index]);
  case BSK_F32: return ((const float *)array)[index];
  case BSK_F64: return ((const double *)array)[index];
  case BSK_I8: return ((const int8_t *)array)[index];
  case BSK_U8: return ((const uint8_t *)array)[index];
  case BSK_I16: return ((const int16_t *)array)[index];
  case BSK_I32:
  case BSK_I64: return (double)bsk_load_index(type, array, index);
  case BSK_NO_TYPE: break;
  }
  return NAN;
}

void bsk_load_floats(bsk_type type, const void *restrict array,
                     float floats[restrict BSK_FLOAT_RUN]) {
  const uint16_t *halves = array;
  const uint8_t *bytes = array;
  if (type == BSK_F32)
    memcpy(floats, array, BSK_FLOAT_RUN * sizeof *floats);
  else if (type == BSK_BF16)
    for (int i = 0; i < BSK_FLOAT_RUN; i++) floats[i] = decode(BSK_BF16, halves[i]);
  else if (type == BSK_F16)
    for (int i = 0; i < BSK_FLOAT_RUN; i++) floats[i] = decode(BSK_F16, halves[i]);
  else if (type == BSK_F8_E4M3)
    for (int i = 0; i < BSK_FLOAT_RUN; i++) floats[i] = decode(BSK_F8_E4M3, bytes[i]);
  else if (type == BSK_F8_E5M2)
    for (int i = 0; i < BSK_FLOAT_RUN; i++) floats[i] = decode(BSK_F8_E5M2, bytes[i]);
  else
    for (int i = 0; i < BSK_FLOAT_RUN; i++) floats[i] = ((const int8_t *)array)[i];
}

void bsk_store_element(bsk_type type, void *array, int64_t index, double value) {
  switch (type) {
  case BSK_F16: ((uint16_t *)array)[index] = encode(BSK_F16, value); break;
  case BSK_BF16: ((uint16_t *)array)[index] = encode(BSK_BF16, value); break;
  case BSK_F8_E4M3:
  case BSK_F8_E5M2: ((uint8_t *)array)[index] = encode(type, value); break;
  case BSK_F32: ((float *)array)[index] = (float)value; break;
  case BSK_F64: ((double *)array)[index] = value; break;
  case BSK_I8: ((int8_t *)array)[index] = saturate(value, INT8_MIN, INT8_MAX); break;
  case BSK_U8: ((uint8_t *)array)[index] = saturate(value, 0, UINT8_MAX); break;
  case BSK_I16: ((int16_t *)array)[index] = saturate(value, INT16_MIN, INT16_MAX); break;
  case BSK_I32: ((int32_t *)array)[index] = saturate(value, INT32_MIN, INT32_MAX); break;
  case BSK_I64: ((int64_t *)array)[index] = saturate(value, INT64_MIN, INT64_MAX); break;
  case BSK_NO_TYPE: break;
  }
}

static uint16_t round_to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? types[BSK_BF16].encoding.nan : rounded);
}

void bsk_store_floats(bsk_type type, const float floats[restrict BSK_FLOAT_RUN],
                      void *restrict array) {
  uint16_t *halves = array;
  if (type == BSK_F32)
    memcpy(array, floats, BSK_FLOAT_RUN * sizeof *floats);
  else if (type == BSK_BF16)
    for (int i = 0; i < BSK_FLOAT_RUN; i++) halves[i] = round_to_bf16(floats[i]);
  else
    for (int i = 0; i < BSK_FLOAT_RUN; i++) bsk_store_element(type, array, i, floats[i]);
}

static bsk_status check_conversion(bsk_type type, const void *elements, const float *floats,
                                   size_t count) {
  if (!known(type)) return BSK_INVALID("type is %d, which is no bsk_type", type);
  BSK_TRY(bsk_check_array("elements", elements, count, types[type].size));
  BSK_TRY(bsk_check_array("floats", floats, count, sizeof *floats));
  return bsk_check_ranges_apart("elements", elements, count * types[type].size, "floats", floats,
                                count * sizeof *floats);
}

bsk_status bsk_from_floats(bsk_type type, const float *floats, size_t count, void *elements) {
  BSK_TRY(check_conversion(type, elements, floats, count));
  size_t i = 0;
  for (; i + BSK_FLOAT_RUN <= count; i += BSK_FLOAT_RUN)
    bsk_store_floats(type, floats + i, (char *)elements + i * types[type].size);
  for (; i < count; i++) bsk_store_element(type, elements, i, floats[i]);
  return BSK_OK;
}

bsk_status bsk_to_floats(bsk_type type, const void *elements, size_t count, float *floats) {
  BSK_TRY(check_conversion(type, elements, floats, count));
  for (size_t i = 0; i < count; i++) floats[i] = (float)bsk_load_element(type, elements, i);
  return BSK_OK;
}
