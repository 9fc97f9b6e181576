// Random operands for the memory-bound operations, and what their tests share.
#pragma once

#include "support/tensor.h"

typedef struct shape {
  int64_t batch, heads, rows, cols;
} shape;

// One seeded case. A plain one has its operands aligned and as stored, which fast kernels need.
typedef struct trial {
  int seed;
  rng random;
  bool plain;
  int32_t block;
  bsk_layout *layouts[8];
  int layout_count;
} trial;

trial trial_new(int seed);
void trial_free(trial *test);

// Hands a layout to the trial.
bsk_layout *keep_layout(trial *test, bsk_layout *layout);

static inline int64_t pick(trial *test, int64_t bound) { return rng_below(&test->random, bound); }
#define PICK(test, array) ((array)[pick(test, COUNT_OF(array))])

bsk_type any_wide_float(trial *test);
bsk_type any_type(trial *test);

// A few blocks each way, ragged or not, and now and then empty.
shape any_shape(trial *test);

// Each has `seen` as its extents after transposition.
bsk_operand any_dense(trial *test, shape seen, bsk_type type);
bsk_operand any_sparse(trial *test, shape seen, int32_t block, bsk_type type);
bsk_operand any_operand(trial *test, shape seen, bsk_type type);

// Of the same layout and orientation, or dense if `model` is.
bsk_operand stored_like(trial *test, bsk_operand model, bsk_type type);

// Random values (small ones, for integers), with padding that every operation must ignore.
tensor random_tensor(bsk_context *context, trial *test, bsk_operand operand);

// The place of values[index].
shape place_in(const tensor *matrix, int64_t index);

static inline int64_t index_of(const tensor *matrix, shape place) {
  return tensor_index(matrix, place.batch, place.heads, place.rows, place.cols);
}

// Every extent of 1 broadcasts.
static inline double broadcast_at(const tensor *matrix, shape place) {
  place.rows %= matrix->rows;
  place.cols %= matrix->cols;
  return matrix->values[index_of(matrix, place)];
}

// Downloads `out`, and compares each stored element with expected[i], allowing its rounding and
// slack[i]. Without `slack` they must be equal.
void expect_values(const trial *test, tensor *out, const double *expected, const double *slack);

// Counts a plan's variant, and fails at the end of a test on a GPU if a named one never ran.
void note_variant(const bsk_plan *plan);
void expect_variants(const target *on, const char *const *names, size_t count);
#define EXPECT_VARIANTS(on, ...)                                                                   \
  expect_variants(on, (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))
