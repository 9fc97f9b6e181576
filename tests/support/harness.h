// Runs one list of cmocka tests on the CPU path and on every GPU variant.
//
// Without a GPU its cases are skipped, or fail if BSK_REQUIRE_GPU=1. A program's one argument is a
// pattern for the tests to run, such as '*ragged*' or '*/sm90*'.
#pragma once

#include <bsk/bsk.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct test_device {
  const char *name;
  bsk_backend backend;
  int ordinal;
  const char *variants; // a regular expression for those to force on it; or NULL
} test_device;

// They end with a NULL name. real_devices.c has them, or else the model of the GPU.
extern const test_device test_devices[];
extern const bool gpu_is_modelled;

// What a test finds in *state.
typedef struct target {
  bsk_context *context;
  const char *device;
  const char *variant; // to force; NULL lets the library choose
  int number;
  int plans, refusals;  // as counted by planned()
  bool lacks_resources; // a refusal blamed the device's shared memory
} target;

typedef const char *variant_lister(int index);

// The targets are each device with the library's own choice, and with each of its variants that
// `variants` lists (it may be NULL). A variant that the device supports must get a plan from some
// test, and a test whose every case it refuses is skipped.
int run_on_targets(int argc, char **argv, const struct CMUnitTest *tests, size_t count,
                   variant_lister *variants);

// Whether planning succeeded. Only a forced variant may refuse, and only as unsupported.
bool planned(target *on, bsk_status status);

// The model is slow, and its variants share most of the host's code. So there a forced variant
// runs every third of the cases that it has planned, and its neighbours the others.
bool sits_out(const target *on);

static inline bool on_gpu(const target *on) {
  return bsk_context_backend(on->context) == BSK_BACKEND_CUDA;
}

// Whether the target forces a variant with this word in its name.
static inline bool forces(const target *on, const char *word) {
  return on->variant && strstr(on->variant, word);
}

// Whether the target has the speed for large cases.
static inline bool is_fast(const target *on) { return on_gpu(on) && !gpu_is_modelled; }

// Fails the running test. Unlike cmocka's own, analysers know that it does not return.
_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define fail_test(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

#define assert_ok(call)                                                                            \
  do {                                                                                             \
    if ((call) != BSK_OK) fail_test("%s: %s", #call, bsk_error_message());                         \
  } while (0)

// The call must return `status`, with a message that holds `words`.
#define assert_refused(call, status, words) check_refused((call), status, words, __FILE__, __LINE__)
void check_refused(bsk_status actual, bsk_status expected, const char *words, const char *file,
                   int line);

// Zeroed host memory for free(); fails the test if there is none.
void *zeroed(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

// How many random cases a property test runs on each target: BSK_TEST_CASES, or else `usual`, of
// which the model runs a third.
int random_case_count(int usual);

// Tries seeds until that many cases have run. `run_seed` returns false if its case was refused.
void run_random_cases(target *on, int usual, bool (*run_seed)(target *on, uint64_t seed));

// A log callback that keeps the last line in `user`, an array of LOG_LINE_BYTES.
enum { LOG_LINE_BYTES = 512 };
void keep_log_line(void *user, bsk_log_level level, const char *line);
