// Layouts from values.
#include <math.h>
#include <stdlib.h>

#include "memory/variety.h"

static bsk_layout *survey(const target *on, const tensor *values, int32_t block,
                          bsk_selection selection, int64_t count) {
  bsk_layout *layout;
  assert_ok(
      bsk_layout_from_values(on->context,
                             BSK_SURVEY(.operand = values->operand, .values = values->data,
                                        .block = block, .selection = selection, .count = count),
                             NULL, &layout));
  return layout;
}

static void check_selection(const trial *test, const tensor *values, const bsk_layout *layout,
                            bsk_selection selection, int64_t count) {
  const int64_t block = bsk_layout_grid(layout).block;
  const int64_t rows = bsk_layout_block_rows(layout), cols = bsk_layout_block_cols(layout);
  const int64_t blocks = values->batch * values->heads * rows * cols;
  double *energy = zeroed(blocks, sizeof *energy);
  for (int64_t i = 0; i < values->count; i++) {
    const shape at = place_in(values, i);
    energy[((at.batch * values->heads + at.heads) * rows + at.rows / block) * cols +
           at.cols / block] += pow(values->values[i], 2);
  }
  const int64_t rivals = selection == BSK_KEEP_LARGEST ? rows * cols : cols;
  for (int64_t i = 0; i < blocks; i++) {
    int64_t ahead = 0;
    for (int64_t j = i / rivals * rivals; j < (i / rivals + 1) * rivals; j++)
      ahead += energy[j] > energy[i] || (energy[j] == energy[i] && j < i);
    const bool wanted = energy[i] > 0 && (selection == BSK_KEEP_NONZERO || ahead < count);
    if (wanted != (bsk_layout_find(layout, i / (rows * cols), i / cols % rows, i % cols) >= 0))
      fail_test("seed %d: block %ld should be %s", test->seed, i, wanted ? "stored" : "absent");
  }
  free(energy);
}

static void random_problems(void **state) {
  const target *on = *state;
  for (int seed = 0; seed < random_case_count(88); seed++) {
    trial test = trial_new(seed);
    const shape seen = any_shape(&test);
    tensor values = tensor_new(on->context, any_operand(&test, seen, any_type(&test)));
    const int32_t block = 16 << pick(&test, 5);
    for (int64_t i = 0; i < values.count; i++)
      values.values[i] = pick(&test, block * block / 2) ? -0.0 : (double)pick(&test, 8);
    tensor_upload(&values, 9);
    const bsk_selection selection = pick(&test, 3);
    const int64_t count = selection ? pick(&test, 4) : 0;
    check_selection(&test, &values,
                    keep_layout(&test, survey(on, &values, block, selection, count)), selection,
                    count);
    tensor_free(&values);
    trial_free(&test);
  }
}

static void nan_and_tiny_values_are_not_empty(void **state) {
  const target *on = *state;
  for (bsk_type type = BSK_F32; type <= BSK_F64; type++) {
    tensor values = tensor_new(on->context, bsk_dense(16, 64, type));
    values.values[3] = 5;
    values.values[20] = type == BSK_F64 ? 1e-300 : 1e-44;
    values.values[5 * 64 + 50] = NAN;
    tensor_upload(&values, 0);
    char text[8];
    for (int count = 0; count < 2; count++) {
      bsk_layout *layout =
          survey(on, &values, 16, count ? BSK_KEEP_LARGEST : BSK_KEEP_NONZERO, count);
      assert_ok(bsk_layout_draw(layout, 0, 4, text, sizeof text));
      assert_string_equal(text, count ? "...#\n" : "##.#\n");
      bsk_layout_destroy(layout);
    }
    tensor_free(&values);
  }
}

static void bad_input_is_refused(void **state) {
  bsk_context *context = ((target *)*state)->context;
  const bsk_operand empty = bsk_dense(0, 8, BSK_F32);
  bsk_layout *layout = NULL;
#define REFUSED(words, ...)                                                                        \
  assert_refused(bsk_layout_from_values(context, BSK_SURVEY(__VA_ARGS__), NULL, &layout),          \
                 BSK_ERROR_INVALID, words)
  REFUSED("operand.format is 0", .block = 16);
  REFUSED("values is NULL", .operand = bsk_dense(8, 8, BSK_F32), .block = 16);
  REFUSED("block is 0", .operand = empty);
  REFUSED("selection is 3", .operand = empty, .block = 16, .selection = 3);
  REFUSED("count is 2", .operand = empty, .block = 16, .count = 2);
  assert_null(layout);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_problems),
      cmocka_unit_test(nan_and_tiny_values_are_not_empty),
      cmocka_unit_test(bad_input_is_refused),
  };
  return run_on_targets(argc, argv, tests, COUNT_OF(tests), NULL);
}
