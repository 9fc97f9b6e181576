// Printing results, as a table or as JSON.
#pragma once

#include "bench.h"

void print_device(const bench *on);
void print_heading(const bench *on);
void print_row(const bench_case *problem, const bench_result *result);
void print_json(const bench *on, const bench_case *problem, const bench_result *result);

// A column with one time over another, or a dash if either is missing.
void print_gain(int width, double other_ms, double ms);

// As sweep.h defines it; 0 outside a sweep.
double yardstick_ms(const bench_result *result);
