// The models of the decoding kernels, of the launch that joins their parts, and of the kernel that
// shares keys among strips.
#include <stdlib.h>

#include "core/arithmetic.h"
#include "host_device/select.h"
#include "model/tokens.h"

// One segment of a tile. Its two tensors of rows are q and d_out, or k and v.
typedef struct worker {
  const bsk_decode_call *decode;
  const bsk_attention_call *call;
  bsk_attention_task task;
  int size; // the widest head
  bsk_decode_tile tile;
  token rows[2][BSK_DECODE_ROWS], cols[2], acc[2][BSK_DECODE_ROWS];
  softmax states[BSK_DECODE_ROWS];
} worker;

// Zeros unless the token `exists`.
static void load_pair(const worker *it, bsk_side side, bsk_token_place place, int head, bool exists,
                      token first, token second) {
  const bsk_attention_call *call = it->call;
  const bsk_attention_tensor *tensors[2][2] = {{&call->q, &call->d_out}, {&call->k, &call->v}};
  for (int i = 0; i < 2; i++) {
    const bsk_attention_tensor *tensor = tensors[side][i];
    double *into = i ? second : first;
    load_token(into, tensor, exists && tensor->data ? token_address(tensor, place, head) : NULL,
               it->size);
    if (side == BSK_BY_KEYS)
      add_scaled(into, 0, bsk_head_scale(i ? call->value_scales : call->key_scales, head), into,
                 it->size);
  }
}

static bool is_hidden(const bsk_attention_call *call, bsk_walk_item query, int key) {
  return !bsk_band_covers(bsk_band_of(call, BSK_BY_QUERIES, query.batch), query.row, 1, key, 1) ||
         !bsk_is_valid_key(call, query.batch, key) ||
         extra_at(&call->mask, query.batch, query.head, query.row, key) != 0;
}

// Row y and the column in hand. Only those that are marked as partial get any masking.
static void visit(worker *it, int y, bsk_walk_item query, int key, bool is_partial) {
  const bsk_attention_call *call = it->call;
  if (is_partial && is_hidden(call, query, key)) return;
  double score = call->scale * dot(it->rows[0][y], it->cols[0], it->size);
  const double slope = cap_score(call, &score);
  if (is_partial) score += biases_at(call, query, key);
  if (it->task == BSK_TASK_FORWARD) {
    absorb(&it->states[y], it->acc[0][y], (softmax){score, 1}, it->cols[1], it->size);
    return;
  }
  const int64_t padded = bsk_padded_query(call, query.batch, query.head, query.row);
  const double P = exp2(score * LOG2_E - call->lse2[padded]);
  const double dS = slope * P * (dot(it->rows[1][y], it->cols[1], it->size) - call->deltas[padded]);
  add_scaled(it->acc[0][y], 1, dS, it->cols[0], it->size);
  if (it->task == BSK_TASK_D_KEYS) add_scaled(it->acc[1][y], 1, P, it->cols[1], it->size);
}

static void visit_key(worker *it, int column) {
  const bsk_key_quarter quarter = bsk_key_quarter_at(it->call, &it->tile, column / BSK_STRIP);
  const int x = column % BSK_STRIP;
  if (quarter.span & BSK_SPAN_HIDDEN) return;
  load_pair(it, BSK_BY_KEYS, (bsk_token_place){quarter.first.matrix, quarter.first.row + x},
            it->tile.key_head, x < quarter.tokens, it->cols[0], it->cols[1]);
  for (int y = 0; y < it->tile.rows.count; y++)
    visit(it, y, bsk_decode_row(it->tile.rows, y), bsk_span_col(quarter.span) + x,
          quarter.span & BSK_SPAN_PARTIAL);
}

static void visit_query(worker *it, int column) {
  const bsk_walk_item query = bsk_query_column_at(it->call, &it->tile, column);
  if (query.row == BSK_NO_ROW) return;
  load_pair(it, BSK_BY_QUERIES, bsk_place_token(it->call, BSK_BY_QUERIES, query.batch, query.row),
            query.head, true, it->cols[0], it->cols[1]);
  const bool is_partial = bsk_is_partial_column(it->call, it->tile.rows, query);
  for (int y = 0; y < it->tile.rows.count; y++)
    visit(it, y, query, it->tile.rows.first.row + y, is_partial);
}

// Only a row by keys has a second result.
static void finish_row(const bsk_decode_call *decode, bsk_walk_item at, softmax state,
                       const token first, const token second) {
  const bsk_attention_call *call = &decode->call;
  const bsk_token_place place = bsk_place_token(call, decode->tiling.side, at.batch, at.row);
  if (decode->tiling.side == BSK_BY_KEYS) {
    store_token(&call->d_k, token_address(&call->d_k, place, at.head), first, call->scale);
    store_token(&call->d_v, token_address(&call->d_v, place, at.head), second, 1);
  } else if (call->d_q.data) {
    store_token(&call->d_q, token_address(&call->d_q, place, at.head), first, call->scale);
  } else {
    finish_query(call, at, token_address(&call->out, place, at.head), state, first);
  }
}

static int results_of(const bsk_decode_call *decode) {
  return decode->tiling.side == BSK_BY_KEYS ? 2 : 1;
}

static void store_part(const worker *it, int part, int y) {
  const int width = it->call->part_width / results_of(it->decode);
  model_require(width >= it->size, "a part's rows are too narrow");
  if (it->task == BSK_TASK_FORWARD) {
    store_partial_row(it->call, part, y, it->states[y], it->acc[0][y]);
    return;
  }
  float *row = checked_partial_row(it->call, part, y);
  for (int i = 0; i < it->call->part_width; i++)
    row[i] = i % width < it->size ? (float)it->acc[i / width][y][i % width] : 0;
}

static void start_rows(worker *it) {
  const bsk_side side = it->decode->tiling.side;
  const bsk_decode_rows rows = it->tile.rows;
  const int length = bsk_band_of(it->call, side, rows.first.batch).rows;
  model_require(rows.count > 0 && rows.count <= BSK_DECODE_ROWS, "a tile has %d rows", rows.count);
  for (int y = 0; y < rows.count; y++) {
    const bsk_walk_item at = bsk_decode_row(rows, y);
    load_pair(it, side, bsk_place_token(it->call, side, at.batch, at.row), at.head, at.row < length,
              it->rows[0][y], it->rows[1][y]);
    load_pair(it, BSK_BY_QUERIES, (bsk_token_place){0}, 0, false, it->acc[0][y], it->acc[1][y]);
    it->states[y] = empty_softmax;
  }
}

static void run_segment(worker *it, bsk_range steps, int part) {
  const bsk_side side = it->decode->tiling.side;
  const bsk_decode_rows rows = it->tile.rows;
  start_rows(it);
  for (int column = steps.first * BSK_STEP; column < steps.end * BSK_STEP; column++)
    (side == BSK_BY_KEYS ? visit_query : visit_key)(it, column);
  for (int y = 0; y < rows.count; y++)
    if (part >= 0)
      store_part(it, part, y);
    else
      finish_row(it->decode, bsk_decode_row(rows, y), it->states[y], it->acc[0][y], it->acc[1][y]);
}

// Gives each of a tile's workers its segment. Returns the tile's cost.
static int32_t share_out(worker *it, int32_t share, int32_t start) {
  const int32_t cost = BSK_TILE_OVERHEAD + it->tile.steps;
  for (int32_t number = start / share; number * share < start + cost; number++) {
    const bsk_segment own = bsk_segment_of(number, share, start, it->tile.steps);
    const int32_t part = own.parts > 1 ? bsk_part_of_worker(number, own.which) : -1;
    model_require(number < bsk_max(it->decode->tiling.workers, 1), "there is no worker %d", number);
    if (part >= 0) {
      bsk_item_part *record = (bsk_item_part *)it->call->parts + part;
      model_require(record->count == 0, "part %d is taken", part);
      *record = bsk_part_of(it->tile.rows.first, own.which, own.parts);
    }
    run_segment(it, own.steps, part);
  }
  return cost;
}

static worker *new_worker(const bsk_decode_call *decode, bsk_attention_task task) {
  worker *it = zeroed(1, sizeof *it);
  it->decode = decode;
  it->call = &decode->call;
  it->task = task;
  it->size = bsk_max(it->call->q.view.cols, it->call->v.view.cols);
  return it;
}

static void run_tiles(const bsk_launch *launch, const void *detail) {
  const bsk_decode_call *decode = launch->arguments;
  const bsk_decode_tiling *tiling = &decode->tiling;
  worker *it = new_worker(decode, *(const bsk_attention_task *)detail);
  model_require(launch->ctas == (tiling->workers ? tiling->workers : tiling->count),
                "the grid is neither the workers nor the tiles");
  int32_t total = 0;
  if (tiling->workers) {
    const size_t bytes = 2 * tiling->workers * sizeof(bsk_item_part);
    model_check_memory("the parts", it->call->parts, bytes);
    memset((void *)it->call->parts, 0, bytes);
    for (int32_t i = 0; i < tiling->count; i++) total += bsk_decode_cost(decode, i);
  }
  for (int32_t i = 0, start = 0; i < tiling->count; i++) {
    const bsk_walk_item item = bsk_decode_item(decode, i);
    if (item.row == BSK_NO_ROW) continue;
    it->tile = bsk_decode_tile_of(decode, item);
    if (tiling->workers)
      start += share_out(it, bsk_decode_share(total, tiling->workers), start);
    else
      share_out(it, BSK_ENDLESS_SHARE, 0);
  }
  free(it);
}

static void join_row(const bsk_decode_call *decode, int32_t first_part, int y) {
  const bsk_attention_call *call = &decode->call;
  const bsk_item_part first = call->parts[first_part];
  const int width = call->part_width / results_of(decode);
  softmax state = empty_softmax;
  token acc[2] = {{0}};
  for (int32_t which = 0; which < first.count; which++) {
    const int32_t part = bsk_part_of_worker(first_part / 2 + which, which);
    model_require(call->parts[part].which == which, "part %d is another tile's", part);
    if (!call->d_q.data) absorb_partial_row(call, part, y, &state, acc[0]);
    for (int i = 0; call->d_q.data && i < call->part_width; i++)
      acc[i / width][i % width] += bsk_partial_row(call, part, y)[i];
  }
  finish_row(decode, bsk_decode_row(bsk_decode_rows_of(decode, first.item), y), state, acc[0],
             acc[1]);
}

static void run_join(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_decode_call *decode = launch->arguments;
  model_require(launch->ctas == 2 * decode->tiling.workers, "the grid is not the parts");
  for (int32_t part = 0; part < launch->ctas; part++) {
    const bsk_item_part own = decode->call.parts[part];
    if (own.count == 0 || own.which > 0) continue;
    for (int y = 0; y < bsk_decode_rows_of(decode, own.item).count; y++) join_row(decode, part, y);
  }
}

// Which strips share a load changes no result, so each goes its own way here.
static void run_strip(worker *it, const bsk_select_call *maps, bsk_decode_rows rows) {
  const bsk_attention_call *call = it->call;
  const bsk_range unmasked = bsk_unmasked_keys(call, rows);
  const int length = bsk_band_of(call, BSK_BY_QUERIES, rows.first.batch).cols;
  model_require(rows.count <= BSK_STRIP, "a strip has %d rows", rows.count);
  it->tile.rows = rows;
  start_rows(it);
  for (bsk_key_cursor at = bsk_first_keys(it->decode, rows); at.key != BSK_NO_KEY;
       bsk_next_keys(&call->layouts[BSK_BY_QUERIES], &at))
    for (int key = at.key; key < at.key + BSK_STEP; key++) {
      const bsk_walk_item source = {rows.first.batch, rows.first.head / call->group, key};
      for (int i = 0; i < 2; i++) {
        const bsk_attention_tensor *tensor = i ? &call->v : &call->k;
        const void *address =
            locate_token(call, BSK_BY_KEYS, tensor, &maps->cols[i], BSK_STEP, source);
        load_token(it->cols[i], tensor, key < length ? address : NULL, it->size);
      }
      for (int y = 0; y < rows.count; y++)
        visit(it, y, bsk_decode_row(rows, y), key, key < unmasked.first || key >= unmasked.end);
    }
  for (int y = 0; y < rows.count; y++)
    finish_row(it->decode, bsk_decode_row(rows, y), it->states[y], it->acc[0][y], it->acc[1][y]);
}

static void run_select(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_select_call *maps = launch->arguments;
  worker *it = new_worker(&maps->decode, BSK_TASK_FORWARD);
  for (int32_t index = 0; index < maps->decode.tiling.count; index++) {
    const bsk_walk_item item = bsk_select_item(&maps->decode, index);
    for (int strip = 0; item.row != BSK_NO_ROW && strip < BSK_SELECT_STRIPS; strip++) {
      const bsk_decode_rows rows = bsk_select_rows(&maps->decode, item, strip);
      if (rows.count > 0) run_strip(it, maps, rows);
    }
  }
  free(it);
}

#define SELECT MODEL_KERNEL(BSK_PATH_SM90, run_select, NULL, 512, 0)
#define TILES(task, bytes)                                                                         \
  MODEL_KERNEL(BSK_PATH_SM80, run_tiles, &(const bsk_attention_task){task}, 128, bytes)
#define FORWARD(size, bytes) TILES(BSK_TASK_FORWARD, BSK_DECODE_FORWARD_BYTES(size, bytes))
#define FORWARD_SIZES(bytes) {FORWARD(64, bytes), FORWARD(128, bytes), FORWARD(256, bytes)}
#define BACKWARD(task, size) TILES(task, BSK_DECODE_BACKWARD_BYTES(size))
#define BACKWARD_SIZES(task) {BACKWARD(task, 64), BACKWARD(task, 128), BACKWARD(task, 256)}

const bsk_attention_kernels bsk_attention_decode_forward = {{FORWARD_SIZES(2), FORWARD_SIZES(2)}};
const bsk_kernel bsk_attention_decode_e4m3[] = FORWARD_SIZES(1);
const bsk_attention_kernels bsk_attention_decode_d_queries = {
    {BACKWARD_SIZES(BSK_TASK_D_QUERIES), BACKWARD_SIZES(BSK_TASK_D_QUERIES)}};
const bsk_attention_kernels bsk_attention_decode_d_keys = {
    {BACKWARD_SIZES(BSK_TASK_D_KEYS), BACKWARD_SIZES(BSK_TASK_D_KEYS)}};
const bsk_kernel bsk_attention_decode_merge_kernel =
    MODEL_KERNEL(BSK_PATH_GENERIC, run_join, NULL, 256, 0);
const bsk_kernel bsk_attention_decode_add_kernel =
    MODEL_KERNEL(BSK_PATH_GENERIC, run_join, NULL, 256, 0);
const bsk_attention_kernels bsk_attention_sm90_select = {{{SELECT, SELECT}, {SELECT, SELECT}}};
