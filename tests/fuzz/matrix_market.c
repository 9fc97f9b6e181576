// Any bytes are refused with a line number, or give entries that lie inside the matrix.
#include "../../bench/matrix_market.h"

#include <string.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  FILE *file = fmemopen((void *)data, size, "r");
  if (!file) return 0;
  matrix_pattern pattern;
  const bool read = read_matrix_market(file, &pattern);
  EXPECT(read ? !*pattern.error : strncmp(pattern.error, "line ", 5) == 0);
  EXPECT(pattern.count <= (int64_t)size);
  for (int64_t i = 0; read && i < pattern.count; i++) {
    EXPECT(pattern.entry_rows[i] >= 0 && pattern.entry_rows[i] < pattern.rows);
    EXPECT(pattern.entry_cols[i] >= 0 && pattern.entry_cols[i] < pattern.cols);
  }
  free_matrix_pattern(&pattern);
  fclose(file);
  return 0;
}
