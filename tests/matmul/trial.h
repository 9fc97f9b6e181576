// One matmul, run on a target and compared element by element with a dense product in doubles.
#pragma once

#include "support/tensor.h"

typedef enum trial_data {
  SMALL_INTEGERS, // sums are exact, so with a plain epilogue the result must be too
  NORMAL_VALUES,
  ONES
} trial_data;

typedef struct trial {
  bsk_matmul_params params; // its size and variant are filled in
  bsk_matmul_args args;     // the host values only
  trial_data data;
  uint64_t seed;                        // an odd one withholds a workspace that is optional
  bool has_workspace;                   // the plan must ask for one
  bool is_rare;                         // few variants take it, so none sits it out
  void (*adjust)(tensor *a, tensor *b); // may change and upload the inputs' values
  void (*inspect)(const tensor *out);   // may assert more
} trial;

// False if the target is a variant that does not take the problem.
bool run_trial(target *on, trial attempt);

// A rows x cols operand, stored as its transpose if asked. Rows are padded to 16 elements.
bsk_operand padded_dense(int64_t rows, int64_t cols, bsk_type type, bool transposed);

typedef struct type_set {
  bsk_type a, b, out;
  bsk_precision precision;
} type_set;

// The combinations that the matmul takes, those with 16-bit inputs first.
extern const type_set type_sets[];
extern const size_t type_set_count;

// Each part of the epilogue in each of its forms, with all else left out.
extern const trial lone_epilogues[];
extern const size_t lone_epilogue_count;

// Sets scales, a bias, an activation and so on at random, as far as the output's type allows.
void draw_epilogue(trial *attempt, rng *random);
