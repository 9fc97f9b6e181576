// The models of the kernels that build topologies, and that summarise blocks for them. A grid must
// cover its work, and arrays lie in device memory. The work itself is the CPU path's, which reads
// its input through the kernels' own functions.
#include "block_norms/cpu.h"
#include "core/status.h"
#include "model/model.h"
#include "topology/cpu.h"

static void check_words(const char *name, const void *array, int64_t words) {
  model_check_memory(name, array, words * sizeof(int32_t));
}

static void run_step(const bsk_launch *launch, const void *detail) {
  const bsk_topology_call *call = launch->arguments;
  const bsk_topology_step step = *(const bsk_topology_step *)detail;
  const int64_t rows = bsk_topology_rows(call);
  const int64_t capacity = (int64_t)call->patterns * call->pattern_capacity;
  check_words("cuts", call->cuts, 2 * rows);
  check_words("overflow", call->overflow, rows);
  if (step == BSK_STEP_RANK_ROWS || step == BSK_STEP_COUNT)
    model_check_grid(launch, rows, BSK_TOPOLOGY_WARPS);
  if (step == BSK_STEP_RANK_PATTERNS) model_check_grid(launch, call->patterns, 1);
  if (step == BSK_STEP_TRIM) model_check_grid(launch, call->patterns, BSK_TOPOLOGY_WARPS);
  if (step == BSK_STEP_EMIT) {
    model_check_grid(launch, rows, call->rows_per_cta);
    check_words("starts", call->out.by_rows.starts, rows + 1);
    check_words("places", call->out.places, 2 * capacity);
  }
  if (step == BSK_STEP_TRANSPOSE) {
    model_check_grid(
        launch, (int64_t)call->patterns * ((call->block_cols + BSK_STRIPE - 1) / BSK_STRIPE), 1);
    check_words("blocks", call->out.by_columns.blocks, capacity);
  }
  bsk_topology_on_cpu(call, step);
}

#define STEP(step)                                                                                 \
  [step] = MODEL_KERNEL(BSK_PATH_GENERIC, run_step, &(const bsk_topology_step){step}, 256, 0)

const bsk_kernel bsk_topology_kernels[BSK_TOPOLOGY_STEPS] = {
    STEP(BSK_STEP_RANK_ROWS), STEP(BSK_STEP_RANK_PATTERNS), STEP(BSK_STEP_COUNT),
    STEP(BSK_STEP_TRIM),      STEP(BSK_STEP_EMIT),          STEP(BSK_STEP_TRANSPOSE)};

static void run_summary(const bsk_launch *launch, const void *detail) {
  const bsk_summary_call *call = launch->arguments;
  model_check_grid(launch, call->parts, BSK_SUMMARY_WARPS / call->part_warps);
  for (int64_t part = 0; part < call->parts; part++)
    bsk_summarise_on_cpu(call, *(const bsk_summary *)detail, part);
}

#define SUMMARY(kind)                                                                              \
  [kind] = MODEL_KERNEL(BSK_PATH_GENERIC, run_summary, &(const bsk_summary){kind}, 256, 0)

const bsk_kernel bsk_summary_kernels[2] = {SUMMARY(BSK_MEANS), SUMMARY(BSK_NORMS)};
