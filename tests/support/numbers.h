// Random numbers, element codes and the comparator. None of it shares code with the library.
#pragma once

#include <bsk/types.h>
#include <stdbool.h>

typedef struct rng {
  uint64_t state;
} rng;

// 0 to bound - 1.
int64_t rng_below(rng *random, int64_t bound);
double rng_normal(rng *random);

double decode_element(bsk_type type, const void *element);

// Writes the nearest value that the type has.
void encode_element(bsk_type type, double value, void *element);

double rounded(bsk_type type, double value);

// The largest relative error of rounding to a type; 0 for integers.
double unit_roundoff(bsk_type type);

// The largest absolute error of rounding `value` to a type, subnormals included; 0.5 for integers.
double rounding_error(bsk_type type, double value);

// NaN agrees with NaN alone, and an infinity with itself alone.
bool agrees(double actual, double expected, double tolerance);
