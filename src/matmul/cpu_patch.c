#include "matmul/cpu_patch.h"

#include <string.h>

#include "core/element.h"
#include "host_device/bricks.h"

_Static_assert(BSK_PATCH - BSK_FLOAT_RUN == 0, "a line of a patch is converted at once");

float bsk_cut_to_tf32(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits &= 0xffffe000;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Room for a line of any type of input.
typedef union raw_line {
  uint8_t bytes[BSK_PATCH];
  uint16_t halves[BSK_PATCH];
  float floats[BSK_PATCH];
} raw_line;

static void pick(raw_line *to, int place, const uint8_t *from, int64_t index, int size) {
  if (size == 1) to->bytes[place] = from[index];
  if (size == 2) to->halves[place] = ((const uint16_t *)from)[index];
  if (size == 4) to->floats[place] = ((const float *)from)[index];
}

static void convert(bsk_type type, bsk_precision precision, const void *elements,
                    float line[BSK_PATCH]) {
  bsk_load_floats(type, elements, line);
  if (precision == BSK_PRECISION_TF32)
    for (int i = 0; i < BSK_PATCH; i++) line[i] = bsk_cut_to_tf32(line[i]);
}

void bsk_load_line(bsk_type type, bsk_precision precision, const uint8_t *first, int64_t stride,
                   int count, float line[BSK_PATCH]) {
  if (stride == 1 && count == BSK_PATCH) {
    convert(type, precision, first, line);
    return;
  }
  raw_line gathered = {.floats = {0}};
  for (int i = 0; i < count; i++) pick(&gathered, i, first, i * stride, bsk_input_bytes(type));
  convert(type, precision, &gathered, line);
}

// Reads lines along whichever dimension is adjacent in memory. True if that is k.
static bool load_lines(const bsk_patch_source *source, int rows, bsk_patch lines) {
  const bsk_view *view = source->view;
  const bool along_k = view->col_stride == 1;
  const int count = along_k ? rows : source->depth, length = along_k ? source->depth : rows;
  const int64_t pitch =
      (along_k ? view->row_stride : view->col_stride) * bsk_input_bytes(view->type);
  for (int i = 0; i < count; i++)
    bsk_load_line(view->type, source->precision, source->corner + i * pitch,
                  along_k ? 1 : view->row_stride, length, lines[i]);
  if (count < BSK_PATCH) memset(lines + count, 0, (BSK_PATCH - count) * sizeof *lines);
  return along_k;
}

static void take_column(bsk_patch lines, int column, float line[restrict BSK_PATCH]) {
#pragma GCC unroll 16
  for (int i = 0; i < BSK_PATCH; i++) line[i] = lines[i][column];
}

void bsk_load_patch(const bsk_patch_source *source, int rows, bsk_patch values) {
  bsk_patch lines;
  if (load_lines(source, rows, lines))
    for (int k = 0; k < BSK_PATCH; k++) take_column(lines, k, values[k]);
  else
    memcpy(values, lines, sizeof lines);
}

static void load_kept(const bsk_patch_source *source, int y, bsk_row_terms *terms) {
  const bsk_type type = source->view->type;
  raw_line kept = {.floats = {0}};
  int count = 0;
  // A dropped element's place goes to the next one, which spares a branch that cannot be predicted.
  for (int k = 0; k < source->depth; k++) {
    const int at = bsk_locate_kept(type, source->corner, source->row + y, source->k + k);
    pick(&kept, count, source->corner, at < 0 ? 0 : at, bsk_input_bytes(type));
    terms->k[count] = (uint8_t)k;
    count += at >= 0;
  }
  terms->count = count;
  convert(type, source->precision, &kept, terms->values);
}

static void count_every_term(int depth, bsk_row_terms *terms) {
  for (int k = 0; k < BSK_PATCH; k++) terms->k[k] = (uint8_t)k;
  terms->count = depth;
}

void bsk_load_row_terms(const bsk_patch_source *source, bsk_row_terms *terms) {
  const bsk_view *view = source->view;
  if (bsk_view_is_compressed(view)) {
    load_kept(source, 0, terms);
    return;
  }
  bsk_load_line(view->type, source->precision, source->corner, view->col_stride, source->depth,
                terms->values);
  count_every_term(source->depth, terms);
}

void bsk_load_terms(const bsk_patch_source *source, int rows, bsk_row_terms *terms) {
  if (bsk_view_is_compressed(source->view)) {
    for (int y = 0; y < rows; y++) load_kept(source, y, &terms[y]);
    return;
  }
  bsk_patch lines;
  const bool along_k = load_lines(source, rows, lines);
  for (int y = 0; y < rows; y++) {
    if (along_k)
      memcpy(terms[y].values, lines[y], sizeof lines[y]);
    else
      take_column(lines, y, terms[y].values);
    count_every_term(source->depth, &terms[y]);
  }
}

static inline void add_multiple(float factor, const float *line, float sums[restrict BSK_PATCH]) {
#pragma GCC unroll 16 // so that the sums stay in registers
  for (int x = 0; x < BSK_PATCH; x++) sums[x] += factor * line[x];
}

void bsk_multiply_row(const bsk_row_terms *a, bsk_patch b, float sums[restrict BSK_PATCH]) {
  float own[BSK_PATCH] = {0};
  if (a->count == BSK_PATCH) {
#pragma GCC unroll 16
    for (int k = 0; k < BSK_PATCH; k++) add_multiple(a->values[k], b[k], own);
  } else {
    for (int i = 0; i < a->count; i++) add_multiple(a->values[i], b[a->k[i]], own);
  }
  add_multiple(1, own, sums);
}
