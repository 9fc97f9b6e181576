// The pieces of a product on the CPU: inputs as patches of floats, and their multiplication.
//
// Loops have a fixed length and no branches, so that the compiler vectorises them at -O2.
#pragma once

#include "host_device/matmul.h"

typedef float bsk_patch[BSK_PATCH][BSK_PATCH];

// Where an input's elements lie, and how they are read.
typedef struct bsk_patch_source {
  const bsk_view *view;
  const uint8_t *corner; // what bsk_locate_corner gives for (row, k)
  int64_t row, k;
  int depth; // the elements from k on that count, up to a patch
  bsk_precision precision;
} bsk_patch_source;

// What one row of A has within a patch: `count` values, and the k of each.
typedef struct bsk_row_terms {
  float values[BSK_PATCH];
  uint8_t k[BSK_PATCH];
  int count;
} bsk_row_terms;

// Drops the bits that the tensor cores ignore.
float bsk_cut_to_tf32(float value);

// `count` elements that lie `stride` apart, and then zeros.
void bsk_load_line(bsk_type type, bsk_precision precision, const uint8_t *first, int64_t stride,
                   int count, float line[BSK_PATCH]);

// From the first `rows` rows of a source that is not compressed, as [k][row], with zeros elsewhere.
void bsk_load_patch(const bsk_patch_source *source, int rows, bsk_patch values);

// From the first row of A, and from the first `rows`. What compression dropped is no term.
void bsk_load_row_terms(const bsk_patch_source *source, bsk_row_terms *terms);
void bsk_load_terms(const bsk_patch_source *source, int rows, bsk_row_terms *terms);

// Adds a row's products to its sums. Their own sum is exact for i8, as it stays below 2^24.
void bsk_multiply_row(const bsk_row_terms *a, bsk_patch b, float sums[restrict BSK_PATCH]);
