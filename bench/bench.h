// What bsk-bench's families of cases share. Functions that return bool have printed the cause when
// they return false.
#pragma once

#include <bsk/bsk.h>
#include <stdbool.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct bench bench;
typedef struct bench_case bench_case;

typedef struct peer_time {
  const char *name;
  double ms;
} peer_time;

typedef struct timing {
  double ms;      // on the device
  double call_us; // on the host, until the call returns
} timing;

typedef struct bench_result {
  const char *variant;
  int64_t rows, cols, blocks; // of the sparse operand
  double operations;          // on stored blocks only
  double bytes;               // the fewest that the operation must move
  double plan_ms;
  timing run;
  bool correct;         // a wrong result is not timed
  double dense_ms;      // the same product with every block stored, or 0
  double copy_ms;       // of `bytes`, or 0
  double equal_work_ms; // in a sweep: dense work as large as what is stored, or 0
  peer_time peer;       // a vendor's sparse library, if one applies
} bench_result;

// Each family says what m, n and k mean to it; the sparse operand is usually m x k.
struct bench_case {
  const char *name;
  bool (*run)(bench *on, const bench_case *problem, bench_result *result);
  int mode; // the family's own
  int64_t m, n, k, batch;
  int32_t block;
  double density;
  bsk_type type;
  const char *file;
  bool shrunk;
};

#define BENCH_CASE(name_, run_, mode_, m_, k_, n_, batch_, block_, density_, type_)                \
  {.name = (name_),                                                                                \
   .run = (run_),                                                                                  \
   .mode = (mode_),                                                                                \
   .m = (m_),                                                                                      \
   .k = (k_),                                                                                      \
   .n = (n_),                                                                                      \
   .batch = (batch_),                                                                              \
   .block = (block_),                                                                              \
   .density = (density_),                                                                          \
   .type = (type_)}

typedef struct bench_family {
  const bench_case *cases;
  size_t count;
  void (*shrink)(bench_case *problem); // to about a second on the CPU path
} bench_family;

extern const bench_family matmul_family;
extern const bench_family attention_family;
extern const bench_family attention_features_family;
extern const bench_family memory_family;
extern const bench_family two_four_family;
extern const bench_family epilogues_family;
extern const bench_family odd_family;
extern const bench_family dynamic_attention_family;
extern const bench_family serving_family;
extern const bench_family dynamic_memory_family;
extern const bench_family layers_family;
extern const bench_family experts_family;

// The case that --matrix runs.
bench_case matrix_file_case(const char *path);

struct bench {
  bsk_context *context;
  bool on_gpu;
  bool tune;               // before planning a matmul
  bool brief;              // check fewer elements and rest less, as there are many problems
  const char *variant;     // to force, or NULL
  const char *matrix_dir;  // or NULL
  const char *pattern_dir; // or NULL
  struct owned *owned;
};

// Runs a case with the values that `overrides` replaces, shrunk if there is no GPU, and releases
// what it used.
bool measure_case(bench *on, const bench_family *family, const bench_case *overrides,
                  bench_case *problem, bench_result *result);

bool bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define BENCH_TRY(call)                                                                            \
  do {                                                                                             \
    if ((call) != BSK_OK) return bench_fail("%s", bsk_error_message());                            \
  } while (0)

// Each of these is released when the case ends.
bool bench_alloc(bench *on, size_t bytes, void **memory);
void *bench_host_array(bench *on, size_t count, size_t item_bytes);
void bench_own_layout(bench *on, bsk_layout *layout);
void bench_own_plan(bench *on, bsk_plan *plan);
void bench_release_all(bench *on);

// With --save-patterns, writes the layout's mask to NAME.mask there, for the Python peers.
bool bench_save_pattern(bench *on, const char *name, const bsk_layout *layout);

double now_ms(void);

// The median time of `call` on the default stream, by the method in docs/performance.md.
bool bench_time(bench *on, bool (*call)(const void *closure), const void *closure, timing *median);
