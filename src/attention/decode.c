#include "attention/decode.h"

#include "attention/variants.h"
#include "layout/layout.h"

enum {
  RESERVED_SHARED_BYTES = 1024, // that the driver adds to each CTA
  // Past this many tiles for each worker, adding up their costs takes longer than an uneven end.
  MOST_TILES_PER_WORKER = 64
};

bool bsk_heads_share_patterns(const bsk_attention_problem *problem) {
  return problem->asked.layout->grid.heads == 1 ||
         problem->call.pattern_group == problem->call.group;
}

static bsk_decode_tiling tiles_of_queries(const bsk_attention_problem *problem, int32_t rows) {
  const bsk_attention_call *call = &problem->call;
  const int32_t group = call->group, height = problem->asked.layout->block_height;
  const int32_t head_tiles = bsk_heads_share_patterns(problem) ? bsk_ceil_div(group, rows) : group;
  const int32_t heads = bsk_ceil_div(group, head_tiles), room = rows / heads;
  int32_t tokens = height; // with several block rows, a tile must divide their height
  while (tokens > 1 && tokens > room) tokens /= 2;
  if (call->queries <= height) tokens = bsk_max(bsk_min(call->queries, room), 1);
  const bool own_keys = bsk_is_paged(problem) || call->packed[BSK_BY_KEYS] ||
                        call->k.view.batch_stride || call->batch == 1;
  return (bsk_decode_tiling){.side = BSK_BY_QUERIES,
                             .tokens = tokens,
                             .heads = heads,
                             .head_tiles = head_tiles,
                             .reads_once = own_keys && head_tiles == 1 && tokens >= call->queries};
}

static bsk_decode_tiling tiles_of_keys(const bsk_attention_problem *problem) {
  return (bsk_decode_tiling){.side = BSK_BY_KEYS,
                             .tokens = bsk_min(problem->asked.layout->block_width, BSK_DECODE_ROWS),
                             .heads = 1,
                             .head_tiles = 1};
}

static int64_t resident_ctas(const bsk_attention_problem *problem, bsk_attention_task task,
                             const bsk_device_facts *facts) {
  const int32_t size = bsk_padded_size(problem), bytes = bsk_input_bytes(problem->asked.k.type);
  const int32_t shared_bytes = task == BSK_TASK_FORWARD ? BSK_DECODE_FORWARD_BYTES(size, bytes)
                                                        : BSK_DECODE_BACKWARD_BYTES(size);
  const int64_t fitting =
      (facts->shared_bytes + RESERVED_SHARED_BYTES) / (shared_bytes + RESERVED_SHARED_BYTES);
  return facts->sm_count * bsk_min(fitting, bsk_decode_residency(task, size));
}

// Of keys and values, if each tile has one block row.
static double most_bytes(const bsk_attention_problem *problem, const bsk_decode_tiling *tiling) {
  const bsk_layout *layout = problem->asked.layout;
  const bsk_operand *k = &problem->asked.k, *v = &problem->asked.v;
  const double rows =
      (double)bsk_max(layout->grid.batch * layout->grid.heads * layout->block_rows, 1);
  return layout->blocks / rows * tiling->count * layout->block_width *
         (double)((k->cols + v->cols) * bsk_type_size(k->type));
}

bsk_decode_tiling bsk_decode_tiling_of(const bsk_attention_problem *problem,
                                       bsk_attention_task task, const bsk_device_facts *facts) {
  const bsk_attention_call *call = &problem->call;
  const bsk_layout *layout = problem->asked.layout;
  const bool by_keys = task == BSK_TASK_D_KEYS;
  bsk_decode_tiling tiling =
      by_keys ? tiles_of_keys(problem) : tiles_of_queries(problem, BSK_DECODE_ROWS);
  tiling.count =
      call->key_heads * tiling.head_tiles * bsk_tiles_of_head(call, tiling.side, tiling.tokens);

  tiling.reads_once = tiling.reads_once && bsk_spares_l2(facts, most_bytes(problem, &tiling));

  const int64_t columns = by_keys ? (int64_t)layout->block_rows * layout->block_height * call->group
                                  : (int64_t)layout->block_cols * layout->block_width;
  const int64_t most_cost = tiling.count * (BSK_TILE_OVERHEAD + bsk_ceil_div(columns, BSK_STEP));
  const int64_t resident = resident_ctas(problem, task, facts);
  if (bsk_is_worth_splitting(columns) && most_cost < BSK_ENDLESS_SHARE &&
      tiling.count <= MOST_TILES_PER_WORKER * resident)
    tiling.workers = bsk_min(resident, bsk_ceil_div(most_cost, BSK_LEAST_SHARE));
  return tiling;
}

bsk_decode_tiling bsk_select_tiling_of(const bsk_attention_problem *problem) {
  const bsk_attention_call *call = &problem->call;
  bsk_decode_tiling tiling = tiles_of_queries(problem, BSK_STRIP);
  tiling.count =
      call->key_heads * bsk_tiles_of_head(call, BSK_BY_QUERIES, BSK_SELECT_STRIPS * tiling.tokens);
  return tiling;
}
