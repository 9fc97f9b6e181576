#include "attention/bias_gradients.h"

#include "core/arithmetic.h"
#include "plan/operand.h"

enum {
  WAVES = 8,                   // of CTAs, so that the last one, which is not full, matters little
  LEAST_COPY_BYTES = 16 << 20, // that a relative bias's copies may take, however small q is
};

static int64_t owners_of(const bsk_bias_tiling *tiling) {
  return bsk_max((int64_t)tiling->batch * tiling->heads * bsk_bias_row_tiles(tiling), 1);
}

// Cutting the keys costs nothing, so shares make up only what is then missing from one wave.
static void split_bias(bsk_bias_tiling *tiling, int64_t resident) {
  const int64_t key_tiles = bsk_max(bsk_ceil_div(tiling->cols, tiling->side), 1);
  const int64_t each = bsk_ceil_div(key_tiles, bsk_ceil_div(WAVES * resident, owners_of(tiling)));
  tiling->stretch_keys = each * tiling->side;
  tiling->stretches = bsk_ceil_div(key_tiles, each);
  tiling->shares = resident / (owners_of(tiling) * tiling->stretches);
}

// All keys of a query may meet in one entry, so only the sharers can be dealt out.
static void split_relative(bsk_bias_tiling *tiling, int64_t resident, const bsk_operand *q) {
  const int64_t q_bytes = q->batch * q->heads * q->rows * q->cols * bsk_type_size(q->type);
  const int64_t copy_bytes = bsk_max(bsk_bias_elements(tiling), 1) * sizeof(float);
  tiling->stretches = 1;
  tiling->shares = bsk_min(bsk_ceil_div(WAVES * resident, owners_of(tiling)),
                           bsk_max(q_bytes, LEAST_COPY_BYTES) / copy_bytes);
}

bsk_bias_tiling bsk_bias_tiling_of(const bsk_attention_problem *problem, bsk_attention_task task,
                                   int32_t side, const bsk_device_facts *facts) {
  const bsk_attention_call *call = &problem->call;
  const bool is_relative = task == BSK_TASK_D_RELATIVE;
  const bsk_operand *bias = is_relative ? &problem->asked.relative_bias : &problem->asked.bias;
  const bsk_view *view = is_relative ? &call->relative.view : &call->bias.view;
  bsk_bias_tiling tiling = {.is_relative = is_relative,
                            .batch = bias->batch,
                            .heads = bias->heads,
                            .rows = bsk_stored_rows(view, bsk_rows(bias)),
                            .cols = bsk_stored_cols(view, bsk_cols(bias)),
                            .side = side,
                            .sharing_heads = bias->heads == 1 ? call->heads : 1,
                            .sharing_tiles =
                                bsk_rows(bias) == 1 ? bsk_ceil_div(call->queries, side) : 1};
  tiling.sharers =
      (bias->batch == 1 ? call->batch : 1) * tiling.sharing_heads * tiling.sharing_tiles;
  const int64_t resident = (int64_t)facts->sm_count * BSK_BIAS_RESIDENCY;
  if (is_relative)
    split_relative(&tiling, resident, &problem->asked.q);
  else
    split_bias(&tiling, resident);
  tiling.shares = bsk_max(bsk_min(tiling.shares, tiling.sharers), 1);
  return tiling;
}

// Beyond the limit, each takes several turns.
int64_t bsk_ctas_adding_shares(const bsk_bias_tiling *tiling) {
  const int64_t threads = bsk_bias_elements(tiling) * bsk_share_lanes(tiling);
  return bsk_min(bsk_ceil_div(threads, BSK_SHARE_THREADS), 1 << 20);
}
