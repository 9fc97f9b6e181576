// Any text is refused as invalid, or plans. One that is understood survives being written again.
#include "matmul/tuning.h"

#include <string.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static bsk_context *context;
  if (!context)
    EXPECT(bsk_context_create(BSK_CONTEXT(.backend = BSK_BACKEND_CPU), &context) == BSK_OK);
  char *text = strndup((const char *)data, size);
  EXPECT(text);
  const bsk_operand square = bsk_dense(16, 16, BSK_F16);
  bsk_plan *plan = NULL;
  const bsk_status status = bsk_matmul_plan(
      context, BSK_MATMUL(.a = square, .b = square, .out = square, .tuning = text), &plan);
  EXPECT(status == (plan ? BSK_OK : BSK_ERROR_INVALID));
  bsk_plan_destroy(plan);

  bsk_tuning first, second;
  if (bsk_parse_tuning(text, &first) == BSK_OK && first.version == BSK_TUNING_VERSION) {
    char again[BSK_TUNING_BYTES];
    bsk_format_tuning(&first, again);
    EXPECT(status == BSK_OK && bsk_parse_tuning(again, &second) == BSK_OK);
    EXPECT(first.arch == second.arch && strcmp(first.variant, second.variant) == 0);
    EXPECT(first.split_k == second.split_k && first.split_factor == second.split_factor);
  }
  free(text);
  return 0;
}
