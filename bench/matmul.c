#include "bench.h"
const bench_family matmul_family = {0};
bench_case matrix_file_case(const char *path) { return (bench_case){.file = path}; }
