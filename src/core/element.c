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

static double power_of_two(int exponent) {
  const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

static double decode(const small_float *format, uint32_t bits) {
  const uint32_t code = bits & (format->sign - 1), one = 1u << format->fraction_bits;
  const int exponent = code < one ? 1 : (int)(code / one);
  const uint32_t significand = code < one ? code : one + code % one;
  double value = significand * power_of_two(exponent - format->bias - format->fraction_bits);
  if (code > format->largest)
    value = format->has_infinity && code == format->largest + 1 ? INFINITY : NAN;
  return bits & format->sign ? -value : value;
}

static uint32_t encode(const small_float *format, double value) {
  if (isnan(value)) return format->nan;
  const uint32_t sign = signbit(value) ? format->sign : 0;
  const double magnitude = fmin(fabs(value), 0x1p200);
  const int exponent = (int)bsk_max(ilogb(magnitude), 1 - format->bias);
  // The leading one of the significand carries into the exponent field.
  const uint32_t code = ((uint32_t)(exponent + format->bias - 1) << format->fraction_bits) +
                        (uint32_t)rint(magnitude * power_of_two(format->fraction_bits - exponent));
  return sign | (code > format->largest ? format->largest + !format->saturates : code);
}

static int64_t saturate(double value, int64_t lowest, int64_t highest) {
  if (isnan(value)) return 0;
  if (value <= (double)lowest) return lowest;
  return value >= (double)highest ? highest : (int64_t)rint(value);
}

double bsk_load_element(bsk_type type, const void *array, int64_t index) {
  switch (type) {
  case BSK_F16:
  case BSK_BF16: return decode(&types[type].encoding, ((const uint16_t *)array)[index]);
  case BSK_F8_E4M3:
  case BSK_F8_E5M2: return decode(&types[type].encoding, ((const uint8_t *)array)[index]);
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

void bsk_store_element(bsk_type type, void *array, int64_t index, double value) {
  switch (type) {
  case BSK_F16:
  case BSK_BF16: ((uint16_t *)array)[index] = encode(&types[type].encoding, value); break;
  case BSK_F8_E4M3:
  case BSK_F8_E5M2: ((uint8_t *)array)[index] = encode(&types[type].encoding, value); break;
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
  for (size_t i = 0; i < count; i++) bsk_store_element(type, elements, i, floats[i]);
  return BSK_OK;
}

bsk_status bsk_to_floats(bsk_type type, const void *elements, size_t count, float *floats) {
  BSK_TRY(check_conversion(type, elements, floats, count));
  for (size_t i = 0; i < count; i++) floats[i] = (float)bsk_load_element(type, elements, i);
  return BSK_OK;
}
