// Printing results, as a table or as JSON.
#pragma once

#include "bench.h"

void print_heading(const bench *on);

// `copy_ms` is the time of copying the result's bytes, or 0.
void print_row(const bench_case *problem, const bench_result *result, double copy_ms);
void print_json(const bench *on, const bench_case *problem, const bench_result *result,
                double copy_ms);
