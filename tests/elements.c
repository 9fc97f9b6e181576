// The library's conversions against the tests' own, and the tests' comparator.
#include <math.h>
#include <string.h>

#include "support/harness.h"
#include "support/numbers.h"

static const bsk_type narrow_floats[] = {BSK_F16, BSK_BF16, BSK_F8_E4M3, BSK_F8_E5M2};

static float round_trip(bsk_type type, float value) {
  void *element = test_malloc(8);
  assert_ok(bsk_from_floats(type, &value, 1, element));
  assert_ok(bsk_to_floats(type, element, 1, &value));
  test_free(element);
  return value;
}

static void every_code_decodes_alike(void **state) {
  (void)state;
  for (size_t t = 0; t < COUNT_OF(narrow_floats); t++)
    for (uint32_t code = 0; code >> 8 * bsk_type_size(narrow_floats[t]) == 0; code++) {
      const uint16_t element = code;
      float value;
      assert_ok(bsk_to_floats(narrow_floats[t], &element, 1, &value));
      assert_true(agrees(value, decode_element(narrow_floats[t], &element), 0));
      if (isfinite(value)) assert_true(round_trip(narrow_floats[t], value) == value);
    }
}

static void midpoints_round_to_even(void **state) {
  (void)state;
  for (size_t t = 0; t < COUNT_OF(narrow_floats); t++)
    for (uint16_t low = 0, high = 1; isfinite(decode_element(narrow_floats[t], &high));
         low++, high++) {
      const bsk_type type = narrow_floats[t];
      const float middle = (decode_element(type, &low) + decode_element(type, &high)) / 2;
      const float values[] = {nextafterf(middle, 0), middle, nextafterf(middle, INFINITY)};
      const uint16_t expected[] = {low, low % 2 ? high : low, high};
      for (int i = 0; i < 3; i++) {
        uint16_t library = 0, oracle = 0;
        assert_ok(bsk_from_floats(type, &values[i], 1, &library));
        encode_element(type, values[i], &oracle);
        assert_int_equal(library, expected[i]);
        assert_int_equal(oracle, expected[i]);
      }
    }
}

// Runs of elements take another path than single ones.
static void runs_round_like_single_values(void **state) {
  (void)state;
  static const uint32_t low_halves[] = {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff};
  enum { COUNT = 1 << 16 };
  static float values[COUNT];
  static uint16_t together[COUNT];
  for (size_t i = 0; i < COUNT_OF(low_halves); i++) {
    for (uint32_t high = 0; high < COUNT; high++)
      memcpy(&values[high], &(uint32_t){high << 16 | low_halves[i]}, sizeof(float));
    assert_ok(bsk_from_floats(BSK_BF16, values, COUNT, together));
    for (uint32_t high = 0; high < COUNT; high++) {
      uint16_t alone;
      assert_ok(bsk_from_floats(BSK_BF16, &values[high], 1, &alone));
      assert_int_equal(together[high], alone);
    }
  }
}

static void large_values_overflow_or_saturate(void **state) {
  (void)state;
  assert_true(round_trip(BSK_F16, 65519) == 65504);
  assert_true(round_trip(BSK_F16, -65520) == -INFINITY);
  assert_true(round_trip(BSK_BF16, INFINITY) == INFINITY);
  assert_true(round_trip(BSK_F8_E4M3, 1e9f) == 448);
  assert_true(round_trip(BSK_F8_E5M2, -1e9f) == -57344);
  assert_true(round_trip(BSK_I8, 300) == 127);
  assert_true(round_trip(BSK_I8, -2.5f) == -2);
  assert_true(round_trip(BSK_U8, -1) == 0);
  assert_true(round_trip(BSK_I64, 1e30f) == 0x1p63f);
  assert_true(round_trip(BSK_I32, NAN) == 0);
  assert_true(isnan(round_trip(BSK_F8_E4M3, NAN)));
}

static void unknown_types_are_refused(void **state) {
  (void)state;
  float value = 0;
  assert_int_equal(bsk_type_size((bsk_type)99), 0);
  assert_string_equal(bsk_type_name((bsk_type)-1), "unknown");
  assert_refused(bsk_to_floats(BSK_NO_TYPE, &value, 1, &value), BSK_ERROR_INVALID, "type is 0");
  assert_refused(bsk_to_floats(BSK_F16, NULL, 1, &value), BSK_ERROR_INVALID, "elements is NULL");
}

static void comparator_lets_no_nan_pass(void **state) {
  (void)state;
  assert_true(agrees(1.25, 1, 0.25));
  assert_false(agrees(1.26, 1, 0.25));
  assert_false(agrees(NAN, 1, INFINITY));
  assert_false(agrees(2, 1, NAN));
  assert_false(agrees(1, NAN, INFINITY));
  assert_false(agrees(1, INFINITY, INFINITY));
  assert_true(agrees(-INFINITY, -INFINITY, 0));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_code_decodes_alike),
      cmocka_unit_test(midpoints_round_to_even),
      cmocka_unit_test(runs_round_like_single_values),
      cmocka_unit_test(large_values_overflow_or_saturate),
      cmocka_unit_test(unknown_types_are_refused),
      cmocka_unit_test(comparator_lets_no_nan_pass),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
