// The models of the kernels that give the gradients of the biases and of the sinks. They split the
// work as those do, and take each score's gradient from the CPU path.
#include <stdlib.h>

#include "attention/cpu.h"
#include "host_device/bias_gradients.h"
#include "model/tokens.h"

// Beside tensor-core kernels, lse2 lies where the CPU path looks for residuals. Returns what to
// free.
static float *clear_residuals(bsk_attention_call *call) {
  if (!call->vectorised) return NULL;
  return call->lse_residuals = zeroed(bsk_padded_query_count(call), sizeof(float));
}

static double shared_dS(const bsk_bias_call *own, bsk_bias_work work, int y, int key) {
  double sum = 0;
  for (int32_t i = work.share; i < own->tiling.sharers; i += own->tiling.shares) {
    bsk_walk_item query = bsk_sharer_of(&own->tiling, work.tile, i);
    query.row += y;
    sum += bsk_attention_dS_on_cpu(&own->call, query, key);
  }
  return sum;
}

static void sum_bias_row(const bsk_bias_call *own, bsk_bias_work work, int y) {
  const bsk_view *view = &own->call.bias.view;
  const int end = bsk_min(work.first_key + own->tiling.stretch_keys, own->tiling.cols);
  for (int key = work.first_key; key < end; key++) {
    const int64_t offset =
        bsk_view_locate(view, work.tile.batch, work.tile.head, work.tile.row + y, key);
    if (offset < 0) continue;
    const double sum = shared_dS(own, work, y, key);
    if (own->sums)
      bsk_bias_sums(own, work)[(int64_t)y * own->tiling.cols + key] = (float)sum;
    else
      bsk_store_element(view->type, own->call.d_bias, offset, sum);
  }
}

// A table of one row gets all of each sharer's queries.
static void sum_relative_row(const bsk_bias_call *own, bsk_bias_work work, int y) {
  const bsk_bias_tiling *tiling = &own->tiling;
  double *sums = zeroed(tiling->cols, sizeof *sums);
  for (int32_t i = work.share; i < tiling->sharers; i += tiling->shares) {
    bsk_walk_item query = bsk_sharer_of(tiling, work.tile, i);
    const int first_entry = bsk_first_relative_entry(&own->call, query.batch);
    const int end = query.row + (tiling->rows == 1 ? tiling->side : y + 1);
    for (query.row += y; query.row < end; query.row++)
      for (int key = 0; key < own->call.keys; key++)
        sums[bsk_clamp(first_entry + key - query.row, 0, tiling->cols - 1)] +=
            bsk_attention_dS_on_cpu(&own->call, query, key);
  }
  for (int i = 0; i < tiling->cols; i++)
    bsk_bias_sums(own, work)[(int64_t)y * tiling->cols + i] = (float)sums[i];
  free(sums);
}

static void check_sums(const bsk_bias_call *own) {
  model_check_memory("the shares' sums", own->sums,
                     own->tiling.shares * bsk_bias_elements(&own->tiling) * sizeof *own->sums);
}

static void run_shares(const bsk_launch *launch, const void *detail) {
  bsk_bias_call own = *(const bsk_bias_call *)launch->arguments;
  const bsk_bias_tiling *tiling = &own.tiling;
  model_require(tiling->side == *(const int32_t *)detail, "the tiling is another kernel's");
  model_require(launch->ctas == bsk_bias_ctas(tiling), "the grid is not the tiling's");
  model_require(own.sums || (tiling->shares == 1 && !tiling->is_relative), "there are no sums");
  if (own.sums) check_sums(&own);
  float *zeros = clear_residuals(&own.call);
  for (int32_t cta = 0; cta < launch->ctas; cta++) {
    const bsk_bias_work work = bsk_bias_work_of(tiling, cta);
    for (int y = 0; y < tiling->side && work.tile.row + y < tiling->rows; y++)
      (tiling->is_relative ? sum_relative_row : sum_bias_row)(&own, work, y);
  }
  free(zeros);
}

static void run_add_shares(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_bias_call *own = launch->arguments;
  const int64_t elements = bsk_bias_elements(&own->tiling);
  check_sums(own);
  for (int64_t i = 0; i < elements; i++) {
    const int64_t offset = bsk_bias_locate(own, i);
    if (offset < 0) continue;
    double sum = 0;
    for (int32_t share = 0; share < own->tiling.shares; share++)
      sum += own->sums[share * elements + i];
    if (own->tiling.is_relative)
      bsk_store_element(own->call.relative.view.type, own->call.d_relative, offset, sum);
    else
      bsk_store_element(own->call.bias.view.type, own->call.d_bias, offset, sum);
  }
}

static void run_sinks(const bsk_launch *launch, const void *detail) {
  (void)detail;
  bsk_attention_call call = *(const bsk_attention_call *)launch->arguments;
  model_require(launch->ctas == call.heads, "the grid is not the heads");
  float *zeros = clear_residuals(&call);
  bsk_attention_on_cpu(&call, BSK_TASK_D_SINKS);
  free(zeros);
}

const bsk_kernel bsk_attention_generic_bias_kernel =
    MODEL_KERNEL(BSK_PATH_GENERIC, run_shares, &(const int32_t){BSK_STRIP}, 256, 0);
const bsk_kernel bsk_attention_sm80_bias_kernel =
    MODEL_KERNEL(BSK_PATH_SM80, run_shares, &(const int32_t){BSK_STEP}, 128, 0);
const bsk_kernel bsk_attention_add_shares_kernel =
    MODEL_KERNEL(BSK_PATH_GENERIC, run_add_shares, NULL, BSK_SHARE_THREADS, 0);
const bsk_kernel bsk_attention_d_sinks_kernel =
    MODEL_KERNEL(BSK_PATH_GENERIC, run_sinks, NULL, 1024, 0);
