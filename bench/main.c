// bsk-bench: checks and times the library's operations. docs/benchmark.md is its manual.
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "options.h"
#include "report.h"
#include "vendor.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

static const bench_family *const families[] = {
    &matmul_family,
    &attention_family,
    &memory_family,
    &two_four_family,
    &epilogues_family,
    &odd_family,
    &dynamic_attention_family,
    &serving_family,
    &dynamic_memory_family,
    &layers_family,
    &experts_family,
    &attention_features_family,
};

static bool matches(const char *pattern, const bench_case *problem) {
  return fnmatch(pattern, problem->name, 0) == 0;
}

static bool names_a_case(const char *pattern) {
  for (size_t f = 0; f < COUNT_OF(families); f++)
    for (size_t i = 0; i < families[f]->count; i++)
      if (matches(pattern, &families[f]->cases[i])) return true;
  return bench_fail("no case matches \"%s\"; --list names them", pattern);
}

// A case whose file has no folder runs only if it was named, and then says what it lacks.
static bool is_wanted(const options *chosen, const bench_case *problem) {
  const bool available = !problem->file || chosen->matrix_dir || chosen->list;
  for (int i = 0; i < chosen->pattern_count; i++)
    if (matches(chosen->patterns[i], problem))
      return available || strncmp(chosen->patterns[i], "file-", 5) == 0;
  return available && chosen->pattern_count == 0;
}

bool measure_case(bench *on, const bench_family *family, const bench_case *overrides,
                  bench_case *problem, bench_result *result) {
  if (!on->on_gpu) {
    family->shrink(problem);
    problem->shrunk = !(overrides->n && (problem->file || (overrides->m && overrides->k)));
  }
  apply_overrides(overrides, problem);
  *result = (bench_result){0};
  bool ran = problem->run(on, problem, result);
  if (ran && result->correct && on->on_gpu) ran = time_copy(on, result->bytes, &result->copy_ms);
  bench_release_all(on);
  return ran;
}

static bool run_case(bench *on, const options *chosen, const bench_family *family,
                     bench_case problem) {
  if (chosen->list) return puts(problem.name) >= 0;
  bench_result result;
  if (!measure_case(on, family, &chosen->overrides, &problem, &result)) return false;
  if (chosen->json)
    print_json(on, &problem, &result);
  else
    print_row(&problem, &result);
  fflush(stdout);
  return result.correct;
}

static bool run_cases(bench *on, const options *chosen) {
  if (chosen->sweep)
    return run_sweep(on, chosen->sweep, chosen->seed, &chosen->overrides, chosen->json);
  if (!chosen->json && !chosen->list) print_heading(on);
  fflush(stdout);
  if (chosen->overrides.file)
    return run_case(on, chosen, &matmul_family, matrix_file_case(chosen->overrides.file));
  bool all_right = true;
  for (size_t f = 0; f < COUNT_OF(families); f++)
    for (size_t i = 0; i < families[f]->count; i++)
      if (is_wanted(chosen, &families[f]->cases[i]))
        all_right &= run_case(on, chosen, families[f], families[f]->cases[i]);
  return all_right;
}

int main(int argc, char **argv) {
  options chosen;
  if (!parse_options(argc, argv, &chosen)) return EXIT_USAGE;
  if (chosen.help) return fputs(usage, stdout) < 0;
  for (int i = 0; i < chosen.pattern_count; i++)
    if (!names_a_case(chosen.patterns[i])) return EXIT_USAGE;

  bench on = {.tune = chosen.tune,
              .variant = chosen.variant,
              .matrix_dir = chosen.matrix_dir,
              .pattern_dir = chosen.pattern_dir};
  if (bsk_context_create(BSK_CONTEXT(.backend = chosen.backend), &on.context) != BSK_OK) {
    bench_fail("%s", bsk_error_message());
    return EXIT_FAILED;
  }
  on.on_gpu = bsk_context_backend(on.context) == BSK_BACKEND_CUDA;
  const bool all_right = run_cases(&on, &chosen);
  bsk_context_destroy(on.context);
  return all_right ? 0 : EXIT_FAILED;
}
