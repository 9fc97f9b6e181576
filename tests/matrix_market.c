// bsk-bench's Matrix Market reader.
#include <string.h>

#include "../bench/matrix_market.h"
#include "support/harness.h"

#define BANNER "%%MatrixMarket matrix "

static bool read_text(const char *text, matrix_pattern *pattern) {
  FILE *file = tmpfile();
  if (!file || fputs(text, file) < 0 || fseek(file, 0, SEEK_SET) != 0)
    fail_test("no temporary file");
  const bool read = read_matrix_market(file, pattern);
  fclose(file);
  return read;
}

static void files_give_their_entries(void **state) {
  (void)state;
  // Entries are written as row and column digits.
  const char *const cases[][2] = {
      {BANNER "coordinate real general\n% note\n2 3 2\n1 3 0.0\n2 1 -1e400\n", "02 10 "},
      {"\xef\xbb\xbf\n%%matrixmarket MATRIX\tCoordinate Double GENERAL \r\n\r\n 2\t3 2\r\n1 3 "
       "1D-3\r\n\r\n2 1 nan",
       "02 10 "},
      {BANNER "coordinate pattern symmetric\n3 3 3\n2 2\n3 1\n3 1\n", "11 20 02 20 02 "},
      {BANNER "coordinate complex hermitian\n2 2 1\n2 1 1 -1\n", "10 01 "},
      {BANNER "coordinate integer general\n0 0 0\n", ""},
      {BANNER "array real general\n2 2\n1\n0\n3\n4\n", "00 10 01 11 "},
      {BANNER "array real symmetric\n2 2\n1\n2\n3\n", "00 10 01 11 "},
      {BANNER "array integer skew-symmetric\n3 3\n1\n2\n3\n", "10 01 20 02 21 12 "},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    matrix_pattern pattern;
    char entries[64] = "";
    if (!read_text(cases[i][0], &pattern)) fail_test("case %zu: %s", i, pattern.error);
    for (int64_t e = 0; e < pattern.count; e++)
      snprintf(entries + 3 * e, 4, "%c%c ", (char)('0' + pattern.entry_rows[e]),
               (char)('0' + pattern.entry_cols[e]));
    assert_string_equal(entries, cases[i][1]);
    free_matrix_pattern(&pattern);
  }
}

static void faults_name_their_line_and_cause(void **state) {
  (void)state;
  const char *const cases[][2] = {
      {"", "line 1: the file is empty"},
      {"2 2 1\n", "line 1: the banner starts with \"2\""},
      {"\x1f\x8b\x08", "line 1: the file is compressed"},
      {BANNER "coordinate real general\r2 2 1\r1 1 1\r",
       "line 1: lines end in a bare carriage return"},
      {BANNER "coordinate quaternion general\n", "line 1: the banner's field is \"quaternion\""},
      {BANNER "coordinate real general\n%\n", "line 2: the file ends before its size line"},
      {BANNER "coordinate real symmetric\n2 3 0\n", "line 2: the matrix is 2 x 3"},
      {BANNER "coordinate real general\n2 2 1\n\n0 1 1\n", "line 4: the row index is 0"},
      {BANNER "coordinate real general\n2 2 1\n1 3 1\n", "line 3: the column index is 3"},
      {BANNER "coordinate real general\n2 2 1\n1 1 1,5\n", "line 3: the value \"1,5\""},
      {BANNER "coordinate real general\n2 2 1\n1 1\n", "line 3: a value is missing"},
      {BANNER "coordinate pattern general\n2 2 1\n1 1\n2 2\n", "line 4: more entries than the 1"},
      {BANNER "coordinate pattern general\n9 9 999999999999999\n1 1\n",
       "line 3: the file ends after 1 of"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    matrix_pattern pattern;
    assert_false(read_text(cases[i][0], &pattern));
    if (!strstr(pattern.error, cases[i][1])) fail_test("case %zu: %s", i, pattern.error);
    free_matrix_pattern(&pattern);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(files_give_their_entries),
      cmocka_unit_test(faults_name_their_line_and_cause),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
