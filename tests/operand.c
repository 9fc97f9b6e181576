// Operands' constructors and checks.
#include "plan/checks.h"
#include "plan/regions.h"
#include "support/tensor.h"

static void constructors_fill_in_strides(void **state) {
  (void)state;
  bsk_operand dense = bsk_dense(3, 5, BSK_F32);
  dense.row_stride = 8;
  dense = bsk_batched(dense, 2, 4);
  assert_int_equal(dense.head_stride, 24);
  assert_int_equal(dense.batch_stride, 96);
  assert_int_equal(bsk_operand_bytes(dense), (96 + 3 * 24 + 2 * 8 + 5) * 4);
  assert_int_equal(bsk_transposed(bsk_transposed(dense)).orientation, BSK_AS_STORED);

  bsk_layout *per_head = layout_from_picture(bsk_grid_batched(bsk_grid(9, 20, 16), 1, 2), "xx/.x");
  const bsk_operand sparse = bsk_batched(bsk_sparse(per_head, BSK_F16), 5, 2);
  assert_int_equal(sparse.head_stride, 0);
  assert_int_equal(sparse.batch_stride, 3 * 256);
  assert_int_equal(bsk_operand_bytes(sparse), 5 * 3 * 256 * 2);
  const bsk_operand wrong = bsk_batched(sparse, 5, 3);
  assert_refused(bsk_check_input("a", &wrong), BSK_ERROR_INVALID, "layout has 2 patterns");
  bsk_layout_destroy(per_head);
}

static void bad_operands_are_refused(void **state) {
  (void)state;
  const bsk_operand unset = {0}, no_layout = bsk_sparse(NULL, BSK_F16);
  const bsk_operand negative = bsk_dense(4, -4, BSK_F16);
  const bsk_operand huge = bsk_dense(INT64_C(1) << 40, INT64_C(1) << 40, BSK_F16);
  bsk_operand misaligned = bsk_dense(4, 4, BSK_F32);
  misaligned.alignment = 2;
  assert_refused(bsk_check_input("b", &unset), BSK_ERROR_INVALID, "b.format is 0");
  assert_refused(bsk_check_input("b", &no_layout), BSK_ERROR_INVALID, "b.layout is NULL");
  assert_refused(bsk_check_input("b", &negative), BSK_ERROR_INVALID, "b.cols is -4");
  assert_refused(bsk_check_input("b", &misaligned), BSK_ERROR_INVALID, "b.alignment is 2");
  assert_refused(bsk_check_input("b", &huge), BSK_ERROR_INVALID, "2^56");
  assert_int_equal(bsk_operand_bytes(huge), 0);
}

static void outputs_may_interleave_but_not_overlap(void **state) {
  (void)state;
  bsk_operand tokens_first = bsk_batched(bsk_dense(10, 8, BSK_F16), 2, 4);
  tokens_first.head_stride = 8;
  tokens_first.row_stride = 32;
  assert_ok(bsk_check_output("out", &tokens_first));
  tokens_first.row_stride = 24;
  assert_ok(bsk_check_input("a", &tokens_first));
  assert_refused(bsk_check_output("out", &tokens_first), BSK_ERROR_INVALID, "overlaps itself");

  static float memory[64];
  const bsk_operand whole = bsk_dense(4, 4, BSK_F32);
  bsk_operand half = whole;
  half.row_stride = 8;
  assert_ok(BSK_CHECK_REGIONS({"a", &half, memory + 4, BSK_IS_READ},
                              {"out", &half, memory, BSK_IS_WRITTEN}));
  assert_ok(BSK_CHECK_REGIONS({"a", &whole, memory + 16, BSK_IS_READ},
                              {"out", &whole, memory, BSK_IS_WRITTEN}));
  assert_refused(BSK_CHECK_REGIONS({"a", &whole, memory + 12, BSK_IS_READ},
                                   {"out", &whole, memory, BSK_IS_WRITTEN}),
                 BSK_ERROR_INVALID, "out overlaps a");
  assert_refused(BSK_CHECK_REGIONS({"a", &whole, memory, BSK_IS_READ},
                                   {"out", &half, memory + 4, BSK_IS_WRITTEN}),
                 BSK_ERROR_INVALID, "out overlaps a");
  assert_refused(BSK_CHECK_REGIONS({"a", &whole, memory + 24, BSK_IS_READ},
                                   {"out", &half, memory, BSK_IS_WRITTEN}),
                 BSK_ERROR_INVALID, "out overlaps a");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(constructors_fill_in_strides),
      cmocka_unit_test(bad_operands_are_refused),
      cmocka_unit_test(outputs_may_interleave_but_not_overlap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
