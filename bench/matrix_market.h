// Reads the pattern of a Matrix Market file.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct matrix_pattern {
  int64_t rows, cols;
  // Every listed entry and its mirror image, counted from 0. Zeros and repeats are kept.
  int64_t count, *entry_rows, *entry_cols;
  char error[256]; // "line N: cause"
} matrix_pattern;

// Memory follows the entries that were read, whatever the header claims. Free the pattern whether
// or not this succeeds.
bool read_matrix_market(FILE *file, matrix_pattern *pattern);
void free_matrix_pattern(matrix_pattern *pattern);
