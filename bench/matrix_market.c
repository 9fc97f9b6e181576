#include "matrix_market.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// In the order of their words in read_banner.
typedef enum storage { COORDINATE, ARRAY } storage;
typedef enum field { REAL, DOUBLE, INTEGER, COMPLEX, PATTERN } field;
typedef enum symmetry { GENERAL, SYMMETRIC, SKEW_SYMMETRIC, HERMITIAN } symmetry;

typedef struct reader {
  FILE *file;
  matrix_pattern *pattern;
  int64_t capacity;
  char *line, *rest; // `rest` is the part not yet read
  size_t line_bytes;
  int64_t line_number;
  storage storage;
  field field;
  symmetry symmetry;
} reader;

static const char spaces[] = " \t\r\n\f\v";

__attribute__((format(printf, 2, 3))) static void describe_fault(const reader *in,
                                                                 const char *format, ...) {
  char *error = in->pattern->error;
  if (*error) return; // the first cause is the real one
  const int used = sprintf(error, "line %" PRId64 ": ", in->line_number ? in->line_number : 1);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error + used, sizeof in->pattern->error - used, format, arguments);
  va_end(arguments);
}

#define refuse(in, ...) (describe_fault((in), __VA_ARGS__), false)

// Moves to the next line that is not blank. False at the end, and on a fault.
static bool next_line(reader *in) {
  for (ssize_t length; (length = getline(&in->line, &in->line_bytes, in->file)) >= 0;) {
    in->line_number++;
    in->rest = in->line;
    if (strncmp(in->line, "\x1f\x8b", 2) == 0)
      return refuse(in, "the file is compressed with gzip; unpack it first");
    if (strlen(in->line) != (size_t)length)
      return refuse(in, "a zero byte: this is UTF-16 or binary, and must be ASCII or UTF-8 text");
    const char *carriage_return = strchr(in->line, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, spaces)])
      return refuse(in, "lines end in a bare carriage return; they must end in LF or CRLF");
    if (in->line_number == 1 && strncmp(in->line, "\xef\xbb\xbf", 3) == 0) in->rest += 3;
    in->rest += strspn(in->rest, spaces);
    if (*in->rest) return true;
  }
  return ferror(in->file) ? refuse(in, "%s", strerror(errno)) : false;
}

static bool next_data_line(reader *in) {
  while (next_line(in))
    if (*in->rest != '%') return true;
  return false;
}

// "" at the end of the line.
static char *next_word(reader *in) {
  char *word = in->rest + strspn(in->rest, spaces);
  in->rest = word + strcspn(word, spaces);
  if (*in->rest) *in->rest++ = '\0';
  return word;
}

static bool end_of_line(reader *in) {
  const char *word = next_word(in);
  return !*word || *word == '%' || refuse(in, "unexpected \"%.40s\" at the end of the line", word);
}

// The place of the next word in `choices`, a list such as "a, b, c"; or -1.
static int read_choice(reader *in, const char *what, const char *choices) {
  const char *word = next_word(in), *choice = choices;
  for (int place = 0; *choice; place++) {
    const size_t length = strcspn(choice, ",");
    if (strlen(word) == length && strncasecmp(word, choice, length) == 0) return place;
    choice += length + strspn(choice + length, ", ");
  }
  describe_fault(in, "the banner's %s is \"%.40s\"; expected: %s", what, word, choices);
  return -1;
}

static bool read_banner(reader *in) {
  if (!next_line(in)) return refuse(in, "the file is empty");
  const char *banner = next_word(in);
  if (strcasecmp(banner, "%%MatrixMarket") != 0 && strcasecmp(banner, "%MatrixMarket") != 0)
    return refuse(in, "the banner starts with \"%.40s\"; expected: %%%%MatrixMarket", banner);
  read_choice(in, "object", "matrix");
  in->storage = read_choice(in, "format", "coordinate, array");
  in->field = read_choice(in, "field", "real, double, integer, complex, pattern");
  in->symmetry = read_choice(in, "symmetry", "general, symmetric, skew-symmetric, hermitian");
  if (in->storage == ARRAY && in->field == PATTERN)
    return refuse(in, "an array must have values, so its field cannot be pattern");
  return !*in->pattern->error && end_of_line(in);
}

static bool read_integer(reader *in, const char *what, int64_t lowest, int64_t highest,
                         int64_t *value) {
  char *word = next_word(in), *end;
  if (!*word) return refuse(in, "the %s is missing", what);
  errno = 0;
  *value = strtoll(word, &end, 10);
  if (*end) return refuse(in, "the %s is \"%.40s\", which is no whole number", what, word);
  if (errno || *value < lowest || *value > highest)
    return refuse(in, "the %s is %.40s; it must lie between %" PRId64 " and %" PRId64, what, word,
                  lowest, highest);
  return true;
}

static bool skip_values(reader *in) {
  const int count = in->field == PATTERN ? 0 : in->field == COMPLEX ? 2 : 1;
  for (int i = 0; i < count; i++) {
    char *word = next_word(in), *end;
    if (!*word) return refuse(in, "a value is missing");
    (void)strtod(word, &end);
    if (end > word && (*end == 'D' || *end == 'd') && end[1]) // Fortran's exponent
      (void)strtol(end + 1, &end, 10);
    if (*end) return refuse(in, "the value \"%.40s\" is no number", word);
  }
  return true;
}

static bool grow(int64_t **array, int64_t capacity) {
  int64_t *grown = realloc(*array, capacity * sizeof *grown);
  if (grown) *array = grown;
  return grown;
}

static bool add_entry(reader *in, int64_t row, int64_t col) {
  matrix_pattern *pattern = in->pattern;
  if (pattern->count == in->capacity) {
    in->capacity = 2 * in->capacity + 64;
    if (!grow(&pattern->entry_rows, in->capacity) || !grow(&pattern->entry_cols, in->capacity))
      return refuse(in, "out of memory");
  }
  pattern->entry_rows[pattern->count] = row;
  pattern->entry_cols[pattern->count++] = col;
  return true;
}

static bool read_size(reader *in, int64_t *entries) {
  matrix_pattern *pattern = in->pattern;
  if (!next_data_line(in)) return refuse(in, "the file ends before its size line");
  if (!read_integer(in, "number of rows", 0, INT32_MAX, &pattern->rows) ||
      !read_integer(in, "number of columns", 0, INT32_MAX, &pattern->cols))
    return false;
  const int64_t rows = pattern->rows;
  if (in->symmetry != GENERAL && rows != pattern->cols)
    return refuse(in, "the matrix is %" PRId64 " x %" PRId64 ", but its symmetry needs a square",
                  rows, pattern->cols);
  if (in->storage == COORDINATE)
    return read_integer(in, "number of entries", 0, INT64_MAX, entries);
  const int64_t diagonal = in->symmetry == SKEW_SYMMETRIC ? 0 : rows;
  *entries = in->symmetry == GENERAL ? rows * pattern->cols : rows * (rows - 1) / 2 + diagonal;
  return true;
}

// An array lists whole columns; with a symmetry, only their parts on or below the diagonal.
static int64_t first_row(const reader *in, int64_t col) {
  return in->symmetry == GENERAL ? 0 : col + (in->symmetry == SKEW_SYMMETRIC);
}

static bool read_entries(reader *in, int64_t entries) {
  const matrix_pattern *pattern = in->pattern;
  int64_t row = first_row(in, 0) + 1, col = 1;
  for (int64_t i = 0; i < entries; i++) {
    if (!next_data_line(in))
      return refuse(in, "the file ends after %" PRId64 " of its %" PRId64 " entries", i, entries);
    if (in->storage == COORDINATE && !(read_integer(in, "row index", 1, pattern->rows, &row) &&
                                       read_integer(in, "column index", 1, pattern->cols, &col)))
      return false;
    if (!skip_values(in) || !end_of_line(in) || !add_entry(in, row - 1, col - 1)) return false;
    if (in->symmetry != GENERAL && row != col && !add_entry(in, col - 1, row - 1)) return false;
    if (++row > pattern->rows) row = first_row(in, col++) + 1;
  }
  if (next_data_line(in))
    return refuse(in, "more entries than the %" PRId64 " that the size line gives", entries);
  return !*pattern->error;
}

bool read_matrix_market(FILE *file, matrix_pattern *pattern) {
  *pattern = (matrix_pattern){0};
  reader in = {.file = file, .pattern = pattern};
  int64_t entries = 0;
  const bool read = read_banner(&in) && read_size(&in, &entries) && end_of_line(&in) &&
                    read_entries(&in, entries);
  free(in.line);
  return read;
}

void free_matrix_pattern(matrix_pattern *pattern) {
  free(pattern->entry_rows);
  free(pattern->entry_cols);
}
