// Timing a problem's variants and split-K modes.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "core/arithmetic.h"
#include "core/params.h"
#include "grouped/problem.h"
#include "matmul/plan.h"
#include "matmul/tuning.h"

enum { A, B, OUT, SECOND_OUTPUT, SAVED_INPUT, VECTOR, SCRATCH_COUNT };

static const double SAMPLE_SECONDS = 2e-3;
static const double MARGIN = 0.98; // a candidate must beat an earlier one by more than noise

static const struct {
  bsk_split_k mode;
  int factor;
} splits[] = {{BSK_SPLIT_K_AUTO, 0}, // first, so that it wins ties: it alone copes with a busy GPU
              {BSK_SPLIT_K_NONE, 0},       {BSK_SPLIT_K_STREAM, 1},
              {BSK_SPLIT_K_STREAM, 2},     {BSK_SPLIT_K_ONE_KERNEL, 2},
              {BSK_SPLIT_K_ONE_KERNEL, 4}, {BSK_SPLIT_K_TWO_KERNELS, 2},
              {BSK_SPLIT_K_TWO_KERNELS, 4}};

typedef struct tuner {
  bsk_context *context;
  bsk_stream stream;
  void *scratch[SCRATCH_COUNT];
  bsk_matmul_args args;
  bsk_tuning best;
  double best_seconds;
} tuner;

// PTX leaves a 2:4 code of 0 undefined. 0x4 is valid in every type.
static uint8_t filling_of(const bsk_operand *input) { return bsk_is_compressed(input) ? 0x44 : 0; }

static bsk_status make_scratch(tuner *with, const bsk_matmul_problem *problem) {
  const bsk_matmul_params *asked = &problem->asked;
  const size_t out_bytes = bsk_operand_bytes(asked->out);
  const size_t bytes[] = {bsk_operand_bytes(asked->a),
                          bsk_operand_bytes(asked->b),
                          out_bytes,
                          asked->second_output ? out_bytes : 0,
                          bsk_is_gradient(asked->activation) ? out_bytes : 0,
                          bsk_max(problem->m, problem->n) * sizeof(float)};
  const uint8_t fills[SCRATCH_COUNT] = {filling_of(&asked->a), filling_of(&asked->b)};
  for (int i = 0; i < SCRATCH_COUNT; i++) {
    BSK_TRY(bsk_alloc(with->context, bytes[i], &with->scratch[i]));
    if (bytes[i])
      BSK_TRY(bsk_gpu_fill(with->context->gpu, with->scratch[i], fills[i], bytes[i], with->stream));
  }
  void *const *scratch = with->scratch;
  with->args =
      *BSK_MATMUL_ARGS(.a = scratch[A], .b = scratch[B], .out = scratch[OUT],
                       .second_output = scratch[SECOND_OUTPUT], .saved_input = scratch[SAVED_INPUT],
                       .a_scale = asked->a_scale ? scratch[VECTOR] : NULL,
                       .b_scale = asked->b_scale ? scratch[VECTOR] : NULL,
                       .bias = asked->bias ? scratch[VECTOR] : NULL);
  return bsk_wait(with->context, with->stream);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Runs back to back, so the cost of launching counts only where it is the limit.
static bsk_status time_runs(const tuner *with, const bsk_plan *plan, int runs, double *seconds) {
  const double start = now();
  for (int i = 0; i < runs; i++) BSK_TRY(bsk_matmul(plan, &with->args, with->stream));
  BSK_TRY(bsk_wait(with->context, with->stream));
  *seconds = (now() - start) / runs;
  return BSK_OK;
}

static bsk_status time_plan(tuner *with, const bsk_plan *plan, double *seconds) {
  with->args.workspace_bytes = plan->workspace_bytes;
  BSK_TRY(bsk_alloc(with->context, plan->workspace_bytes, &with->args.workspace));
  bsk_status status = time_runs(with, plan, 1, seconds);
  for (int round = 0; round < 3 && status == BSK_OK; round++) {
    if (round > 0 && *seconds > 1.5 * with->best_seconds) break;
    double sample = INFINITY;
    status = time_runs(with, plan, (int)fmin(SAMPLE_SECONDS / *seconds + 1, 200), &sample);
    *seconds = fmin(*seconds, sample);
  }
  bsk_free(with->context, with->args.workspace);
  return status;
}

static bsk_status try_candidate(tuner *with, const bsk_matmul_params *params, bool is_first) {
  bsk_plan *plan;
  double seconds = INFINITY;
  bsk_status status = bsk_matmul_plan(with->context, params, &plan);
  if (status == BSK_OK) {
    // A mode that ends up splitting nothing is BSK_SPLIT_K_NONE over again.
    if (is_first || plan->workspace_bytes || params->split_k == BSK_SPLIT_K_NONE)
      status = time_plan(with, plan, &seconds);
    bsk_plan_destroy(plan);
  }
  if (status == BSK_OK && seconds < MARGIN * with->best_seconds) {
    with->best_seconds = seconds;
    snprintf(with->best.variant, sizeof with->best.variant, "%s", params->variant);
    with->best.split_k = params->split_k;
    with->best.split_factor = params->split_factor;
  }
  const bool too_large = status == BSK_ERROR_OUT_OF_MEMORY || status == BSK_ERROR_UNSUPPORTED;
  return too_large && !is_first ? BSK_OK : status;
}

static bsk_status try_variant(tuner *with, bsk_matmul_params params, const char *variant) {
  params.variant = variant;
  if (bsk_matmul_check(with->context, &params, NULL) != BSK_OK) return BSK_OK;
  if (params.split_k != BSK_SPLIT_K_AUTO) return try_candidate(with, &params, true);
  for (size_t i = 0; i < BSK_COUNT_OF(splits); i++) {
    params.split_k = splits[i].mode;
    params.split_factor = splits[i].factor;
    BSK_TRY(try_candidate(with, &params, i == 0));
  }
  return BSK_OK;
}

static bsk_status try_all(tuner *with, const bsk_matmul_problem *problem) {
  with->stream = bsk_gpu_private_stream(with->context->gpu);
  BSK_TRY(make_scratch(with, problem));
  for (int i = 0; i < bsk_matmul_variants.count; i++) {
    const bsk_variant *variant = bsk_matmul_variants.variants[i];
    const char *forced = problem->asked.variant;
    if (forced ? strcmp(forced, variant->name) == 0 : variant->path != BSK_PATH_GENERIC)
      BSK_TRY(try_variant(with, problem->asked, variant->name));
  }
  return BSK_OK;
}

bsk_status bsk_matmul_tune(bsk_context *context, const bsk_matmul_params *params,
                           char text[BSK_TUNING_BYTES]) {
  BSK_REQUIRE(text);
  bsk_matmul_problem problem;
  const char *untuned;
  BSK_TRY(BSK_IMPORT(params, &problem.asked));
  if (bsk_is_grouped(&problem.asked))
    return BSK_UNSUPPORTED("this matmul is grouped, and so has no choices to time");
  BSK_TRY(bsk_matmul_problem_init(params, &problem));
  BSK_TRY(bsk_require_static("a", problem.asked.a.layout));
  BSK_TRY(bsk_require_static("b", problem.asked.b.layout));
  BSK_TRY(bsk_require_static("out", problem.asked.out.layout));
  problem.asked.size = sizeof problem.asked;
  problem.asked.tuning = NULL;
  BSK_TRY(bsk_matmul_check(context, &problem.asked, &untuned));
  if (problem.asked.variant && strcmp(problem.asked.variant, untuned) != 0)
    problem.asked.variant = NULL; // it is retired

  // The untuned choice stands where there is nothing to time: on the CPU, and on the generic
  // kernel.
  tuner with = {.context = context,
                .best = {BSK_TUNING_VERSION, context->facts.compute_capability, "",
                         problem.asked.split_k, problem.asked.split_factor},
                .best_seconds = INFINITY};
  snprintf(with.best.variant, sizeof with.best.variant, "%s", untuned);
  const bsk_status status = context->gpu ? try_all(&with, &problem) : BSK_OK;
  for (int i = 0; i < SCRATCH_COUNT; i++) bsk_free(context, with.scratch[i]);
  if (status == BSK_OK) bsk_format_tuning(&with.best, text);
  return status;
}
