#include "sweep.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "attention.h"
#include "layers.h"
#include "report.h"

const bench_sweep *find_sweep(const char *name) {
  static const bench_sweep *const sweeps[] = {&layers_sweep, &attention_sweep, &tokens_sweep};
  for (size_t i = 0; i < COUNT_OF(sweeps); i++)
    if (strcasecmp(name, sweeps[i]->name) == 0) return sweeps[i];
  bench_fail("--sweep is \"%s\"; it must be layers, attention or tokens", name);
  return NULL;
}

typedef struct outcome {
  bench_case problem;
  double efficiency; // 0 without a yardstick
  bool has_dense, loses_to_dense;
} outcome;

static void print_problem(const bench_case *problem, const bench_result *result) {
  printf("%-14s %6" PRId64 " %6" PRId64 " %6" PRId64 " %5" PRId64 " %5d %7.2f %7s %9.4f",
         problem->name, problem->m, problem->k, problem->n, problem->batch, problem->block,
         problem->density, result->correct ? "correct" : "WRONG", result->run.ms);
  print_gain(10, yardstick_ms(result), result->run.ms);
  print_gain(9, result->dense_ms, result->run.ms);
  putchar('\n');
}

static bool run_problem(bench *on, const bench_sweep *sweep, const bench_case *overrides, bool json,
                        outcome *it) {
  bench_result result;
  const bool ran = measure_case(on, sweep->family, overrides, &it->problem, &result);
  if (ran && json)
    print_json(on, &it->problem, &result);
  else if (ran)
    print_problem(&it->problem, &result);
  fflush(stdout);
  if (!ran || !result.correct) return false;
  it->efficiency = yardstick_ms(&result) / result.run.ms;
  it->has_dense = result.dense_ms > 0;
  it->loses_to_dense = it->has_dense && result.dense_ms < result.run.ms;
  return true;
}

// Over the problems with that block, and that name unless it is NULL.
static void print_mean(const bench_sweep *sweep, const outcome *outcomes, const char *name,
                       int32_t block, bool json) {
  double logs = 0;
  int count = 0, losses = 0;
  bool has_dense = false;
  for (const outcome *it = outcomes; it < outcomes + sweep->count; it++) {
    if (it->problem.block != block || it->efficiency == 0) continue;
    if (name && strcmp(it->problem.name, name) != 0) continue;
    logs += log(it->efficiency), count++, losses += it->loses_to_dense;
    has_dense |= it->has_dense;
  }
  if (count == 0) return;
  printf(json ? "{\"mean\": \"%s-b%d\", \"efficiency\": %.4f, " : "%s-b%d: efficiency %.3f",
         name ? name : sweep->name, block, exp(logs / count));
  if (has_dense)
    printf(json ? "\"slower_than_dense\": %d, \"problems\": %d}\n"
                : "; slower than dense in %d of %d\n",
           losses, count);
  else
    printf(json ? "\"slower_than_dense\": null, \"problems\": %d}\n" : " over %d\n", count);
}

static void print_means(const bench_sweep *sweep, const outcome *outcomes, bool json) {
  for (int i = 0; i <= sweep->count; i++) {
    const char *name = i < sweep->count ? outcomes[i].problem.name : NULL;
    int first = 0;
    while (name && strcmp(outcomes[first].problem.name, name) != 0) first++;
    for (int32_t block = 256; block >= 16 && (!name || first == i); block /= 2)
      print_mean(sweep, outcomes, name, block, json);
  }
}

bool run_sweep(bench *on, const bench_sweep *sweep, int64_t seed, const bench_case *overrides,
               bool json) {
  outcome *outcomes = calloc(sweep->count, sizeof *outcomes);
  if (!outcomes) return bench_fail("no host memory for the sweep");
  seed_random(seed);
  for (int i = 0; i < sweep->count; i++) outcomes[i].problem = sweep->draw(i);
  if (!json) {
    print_device(on);
    printf("%-14s %6s %6s %6s %5s %5s %7s %7s %9s %10s %9s\n", "problem", "m", "k", "n", "batch",
           "block", "density", "check", "ms", "efficiency", "vs dense");
  }
  bool all_right = true;
  on->brief = true;
  for (int i = 0; i < sweep->count; i++)
    all_right &= run_problem(on, sweep, overrides, json, &outcomes[i]);
  print_means(sweep, outcomes, json);
  free(outcomes);
  return all_right;
}
