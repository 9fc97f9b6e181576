// The models of the attention kernels. The tensor-core kernels follow their walks; the generic and
// f32 ones read what the CPU path reads, and are that path here.
#include <stdlib.h>

#include "attention/cpu.h"
#include "core/arithmetic.h"
#include "host_device/attention_f32.h"
#include "host_device/walk_build.h"
#include "model/tokens.h"

enum { MOST_ROWS = 128 };

typedef struct tensor_core_kernel {
  const bsk_attention_shape *shape;
  bsk_attention_task task;
  bool sums_d_q;
} tensor_core_kernel;

// One item of a walk. Its two tensors of rows are q and d_out, or k and v; the others are columns.
typedef struct worker {
  const bsk_attention_call *call;
  const bsk_attention_sm90_call *maps; // NULL without TMA
  const tensor_core_kernel *kernel;
  bsk_kv_shape shape;
  int32_t item_rows;
  int32_t task;
  bsk_walk_item item;
  int size; // the widest head
  token rows[2][MOST_ROWS], cols[2], acc[2][MOST_ROWS];
  softmax states[MOST_ROWS];
} worker;

static const bsk_attention_tensor *input_of(const bsk_attention_call *call, bool is_key,
                                            int which) {
  const bsk_attention_tensor *inputs[2][2] = {{&call->q, &call->d_out}, {&call->k, &call->v}};
  return inputs[is_key][which];
}

// Row y of the tile and one column, of the query head `head`.
typedef struct pair {
  int y, head, query, key;
} pair;

static void differentiate(worker *it, pair at, double score, double slope) {
  const bsk_attention_call *call = it->call;
  const int64_t query = bsk_padded_query(call, it->item.batch, at.head, at.query);
  const double P = exp2(score * LOG2_E - call->lse2[query]);
  const double dS =
      slope * P * (dot(it->rows[1][at.y], it->cols[1], it->size) - call->deltas[query]);
  add_scaled(it->acc[0][at.y], 1, dS, it->cols[0], it->size);
  if (it->shape.side == BSK_BY_KEYS) add_scaled(it->acc[1][at.y], 1, P, it->cols[1], it->size);
  for (int i = 0; it->kernel->sums_d_q && i < it->size; i++)
    call->d_q_sums[query * call->d_q_width + i] += (float)(dS * it->rows[0][at.y][i]);
}

// A span's flags alone say what must be masked. The tile starts at the item's row `top`.
static void visit_column(worker *it, const bsk_kv_iterator *iterator, int top, int head,
                         bsk_span span, int col) {
  const bsk_attention_call *call = it->call;
  const bool by_keys = it->shape.side == BSK_BY_KEYS;
  const bsk_walk_item source = {it->item.batch, by_keys ? head : head / call->group, col};
  for (int i = 0; i < 2; i++) {
    const bsk_attention_tensor *tensor = input_of(call, !by_keys, i);
    const void *address = locate_token(call, by_keys ? BSK_BY_QUERIES : BSK_BY_KEYS, tensor,
                                       it->maps ? &it->maps->cols[i] : NULL,
                                       1 << call->walks[it->shape.side].span_shift, source);
    load_token(it->cols[i], tensor, col < iterator->band.cols ? address : NULL, it->size);
  }
  for (int y = top; y < top + it->shape.rows; y++) {
    const int row = it->item.row + y;
    if (!by_keys && row >= bsk_sequence_of(call, BSK_BY_QUERIES, it->item.batch).tokens) break;
    const pair at = {y, head, by_keys ? col : row, by_keys ? row : col};
    if (it->shape.rows == BSK_STEP && span >> (y - top) / BSK_STRIP & 1) continue;
    if (span & BSK_SPAN_PARTIAL && !bsk_band_covers(iterator->band, row, 1, col, 1)) continue;
    if (span & BSK_SPAN_SHORT && !bsk_is_valid_key(call, it->item.batch, at.key)) continue;
    if (span & (call->masks_keys ? BSK_SPAN_SHORT : BSK_SPAN_EXTRAS) &&
        extra_at(&call->mask, it->item.batch, head, at.query, at.key) != 0)
      continue;
    double score = call->scale * dot(it->rows[0][y], it->cols[0], it->size), slope = 1;
    if (span & BSK_SPAN_EXTRAS) {
      slope = cap_score(call, &score);
      score += biases_at(call, (bsk_walk_item){it->item.batch, head, at.query}, at.key);
    }
    if (score == -INFINITY) continue;
    if (it->kernel->task == BSK_TASK_FORWARD)
      absorb(&it->states[y], it->acc[0][y], (softmax){score, 1}, it->cols[1], it->size);
    else
      differentiate(it, at, score, slope);
  }
}

static void start_item(worker *it) {
  const bsk_band band = bsk_band_of(it->call, it->shape.side, it->item.batch);
  const int box_rows = it->kernel->task == BSK_TASK_FORWARD ? it->shape.cols : it->shape.rows;
  for (int y = 0; y < it->item_rows; y++) {
    const bsk_walk_item at = {it->item.batch, it->item.head, it->item.row + y};
    it->states[y] = empty_softmax;
    for (int i = 0; i < 2; i++) {
      const bsk_attention_tensor *tensor = input_of(it->call, it->shape.side == BSK_BY_KEYS, i);
      const bool exists = tensor->data && at.row < band.rows;
      load_token(it->rows[i][y], tensor,
                 exists ? locate_token(it->call, it->shape.side, tensor,
                                       it->maps ? &it->maps->rows[i] : NULL, box_rows, at)
                        : NULL,
                 it->size);
      load_token(it->acc[i][y], tensor, NULL, it->size);
    }
  }
}

static void *locate_result(const worker *it, int which, const bsk_attention_tensor *tensor, int y) {
  const bsk_walk_item at = {it->item.batch, it->item.head, it->item.row + y};
  return locate_token(it->call, it->shape.side, tensor, it->maps ? &it->maps->results[which] : NULL,
                      BSK_STRIP, at);
}

static void store_row(const worker *it, int which, const bsk_attention_tensor *tensor, int y,
                      double factor) {
  store_token(tensor, locate_result(it, which, tensor, y), it->acc[which][y], factor);
}

static void store_part(const worker *it, int y) {
  model_require(it->maps && it->call->part_rows == it->shape.rows &&
                    it->call->part_width >= it->size,
                "the kernel cannot store this part");
  for (int gradient = 0; gradient < 2; gradient++) {
    float *sums = bsk_part_sums(it->call, it->task, gradient, y);
    model_check_memory("a part's sums", sums, it->call->part_width * sizeof *sums);
    for (int i = 0; i < it->size; i++) sums[i] = (float)it->acc[gradient][y][i];
  }
}

static void finish_item(const worker *it) {
  const bsk_attention_call *call = it->call;
  for (int y = 0; y < it->item_rows; y++) {
    const bsk_walk_item query = {it->item.batch, it->item.head, it->item.row + y};
    if (it->kernel->task == BSK_TASK_D_QUERIES) {
      store_row(it, 0, &call->d_q, y, call->scale);
    } else if (it->kernel->task == BSK_TASK_D_KEYS && bsk_is_part(call, it->task)) {
      store_part(it, y);
    } else if (it->kernel->task == BSK_TASK_D_KEYS) {
      store_row(it, 0, &call->d_k, y, call->scale);
      store_row(it, 1, &call->d_v, y, 1);
    } else if (bsk_is_part(call, it->task)) {
      store_partial_row(call, it->task, y, it->states[y], it->acc[0][y]);
    } else {
      finish_query(call, query, locate_result(it, 0, &call->out, y), it->states[y], it->acc[0][y]);
    }
  }
}

static bool takes_parts(const worker *it) { return it->kernel->task != BSK_TASK_D_QUERIES; }

static bsk_kv_iterator spans_of(const worker *it, int head, int row) {
  bsk_kv_iterator iterator =
      bsk_kv_start(it->call, it->shape, (bsk_walk_item){it->item.batch, head, row});
  if (takes_parts(it))
    bsk_keep_share(it->call, it->shape.side, it->task, it->shape.side == BSK_BY_KEYS ? head : 0,
                   &iterator);
  return iterator;
}

// The flags are the tile's `own`, and the columns those of the tile for which they were `loaded`.
static void run_step(worker *it, const bsk_kv_iterator *own, const bsk_kv_iterator *loaded, int top,
                     int head, int step) {
  const int width = it->shape.cols / 4;
  bsk_span quarters[4], is_short = 0;
  int cols[4];
  for (int i = 0; i < 4; i++) {
    quarters[i] = bsk_kv_quarter(it->call, it->shape, own, step, i);
    cols[i] = bsk_span_col(bsk_kv_quarter(it->call, it->shape, loaded, step, i));
    is_short |= quarters[i] & BSK_SPAN_SHORT;
  }
  for (int x = 0; x < it->shape.cols; x++)
    visit_column(it, own, top, head, quarters[x / width] | is_short, cols[x / width] + x % width);
}

static void run_tile(worker *it) {
  const bsk_range heads = it->shape.side == BSK_BY_KEYS
                              ? bsk_heads_of_task(it->call, it->task, it->item)
                              : (bsk_range){it->item.head, it->item.head + 1};
  for (int head = heads.first; head < heads.end; head++) {
    const bsk_kv_iterator iterator = spans_of(it, head, it->item.row);
    for (int step = 0; step < bsk_kv_steps(it->call, it->shape, &iterator); step++)
      run_step(it, &iterator, &iterator, 0, head, step);
  }
}

static void run_pair(worker *it) {
  const bsk_attention_call *call = it->call;
  const int head = it->item.head;
  const bsk_kv_iterator first = spans_of(it, head, it->item.row);
  const bsk_kv_iterator second = spans_of(it, head, bsk_second_of_pair(call, it->item.row));
  int spans = 0;
  while (bsk_is_common_span(call, &first, &second, spans)) spans++;
  const int common = bsk_common_steps(call, &first, &second, spans);
  const int steps = bsk_kv_steps(call, it->shape, first.count > second.count ? &first : &second);
  for (int step = 0; step < steps; step++) {
    run_step(it, &first, step < common ? &second : &first, 0, head, step);
    run_step(it, &second, &second, it->shape.rows, head, step);
  }
}

static void run_item(worker *it) {
  start_item(it);
  it->kernel->shape->in_pairs ? run_pair(it) : run_tile(it);
  finish_item(it);
}

static void run_walk(const bsk_launch *launch, const void *detail) {
  const tensor_core_kernel *kernel = detail;
  const int teams = kernel->shape->teams;
  worker *it = zeroed(1, sizeof *it);
  it->maps = teams ? launch->arguments : NULL;
  const bsk_attention_call *call = it->call = teams ? &it->maps->call : launch->arguments;
  it->kernel = kernel;
  it->size = bsk_max(call->q.view.cols, call->v.view.cols);
  it->item_rows = bsk_item_rows(kernel->shape);
  it->shape = (bsk_kv_shape){
      kernel->task == BSK_TASK_D_KEYS ? BSK_BY_KEYS : BSK_BY_QUERIES, kernel->shape->tile_rows,
      kernel->task == BSK_TASK_FORWARD ? bsk_forward_cols(it->item_rows, it->size) : BSK_STEP};
  const bsk_walk *walk = &call->walks[it->shape.side];
  model_check_memory("a walk", walk->items, walk->item_count * sizeof *walk->items);
  model_require(teams || launch->ctas == walk->item_count, "the grid is not the walk's items");

  // Each team has a first task, and claims the later ones.
  const int64_t fixed = launch->ctas * bsk_max(teams, 1);
  const bsk_side side = it->shape.side;
  bool is_over = false;
  for (int32_t ticket = 0;
       ticket < (takes_parts(it) ? bsk_task_count(call, side) : walk->item_count); ticket++) {
    it->task = side == BSK_BY_KEYS ? bsk_task_of_ticket(call, ticket) : ticket;
    if (ticket >= fixed)
      model_require(call->claimed && call->claimed[it->shape.side]++ == ticket - fixed,
                    "the counter of items is missing or stale");
    it->item = takes_parts(it) ? bsk_item_of_task(call, side, it->task) : walk->items[it->task];
    model_require(!is_over || it->item.row == BSK_NO_ROW, "an item follows one without rows");
    is_over = it->item.row == BSK_NO_ROW;
    if (!is_over) run_item(it);
  }
  free(it);
}

// ---- Building a walk from a topology ----

static void split_items(const bsk_walk_call *build, bsk_cost_summary all) {
  bsk_split_counts counts = {0};
  const bsk_walk *walk = &build->call.walks[build->recipe.side];
  for (int32_t i = 0; i < walk->item_count; i++) {
    const int32_t count = bsk_parts_of(walk, build->costs[i], all.share);
    counts.ahead += bsk_precedes_parts(walk, build->costs[i], all);
    counts.items += count > 1;
    for (int32_t which = 0; count > 1 && which < count; which++)
      ((bsk_item_part *)build->call.parts)[counts.parts++] =
          bsk_part_of(bsk_item_at(&build->call, &build->recipe, i), which, count);
  }
  *(bsk_split_counts *)build->call.splits = counts;
}

static void order_items(const bsk_walk_call *build) {
  const bsk_walk *walk = &build->call.walks[build->recipe.side];
  int32_t most = 0, places[BSK_ORDER_BINS + 1] = {0};
  int64_t total = 0;
  model_check_memory("the costs", build->costs, walk->item_count * sizeof *build->costs);
  build->call.claimed[build->recipe.side] = 0;
  for (int32_t i = 0; i < walk->item_count; i++) {
    build->costs[i] =
        bsk_item_cost(&build->call, &build->recipe, bsk_item_at(&build->call, &build->recipe, i));
    const int32_t like = bsk_item_like(&build->call, &build->recipe, i);
    model_require(like <= i && build->costs[like] == build->costs[i], "item %d is not like %d", i,
                  like);
    most = bsk_max(most, build->costs[i]);
    total += bsk_max(build->costs[i], 0);
  }
  const bsk_cost_summary all = bsk_summarise_costs(build, most, total);
  if (build->recipe.may_split) split_items(build, all);
  for (int32_t i = 0; i < walk->item_count; i++) {
    const int32_t bin = build->costs[i] = bsk_order_bin(build, i, all);
    model_require(bin >= 0 && bin < BSK_ORDER_BINS, "there is no bin %d", bin);
    places[bin + 1]++;
  }
  for (int bin = 0; bin < BSK_ORDER_BINS; bin++) places[bin + 1] += places[bin];
  for (int32_t i = 0; i < walk->item_count; i++)
    ((bsk_walk_item *)walk->items)[places[build->costs[i]]++] =
        bsk_item_at(&build->call, &build->recipe, i);
}

// Tiles are written at once, so their slots must lie apart. Returns the end of this one's.
static int32_t write_tile(const bsk_walk_call *build, int32_t index, int32_t free_slot) {
  const bsk_walk_recipe *recipe = &build->recipe;
  const bsk_view *layout = &build->call.layouts[recipe->side];
  const bsk_walk *walk = &build->call.walks[recipe->side];
  const bsk_walk_item tile = bsk_table_tile(&build->call, recipe, index);
  const int32_t *starts = bsk_pattern_starts(&build->call, recipe->side, tile);
  const bsk_range slots = bsk_tile_slots(build, index, tile);
  bsk_span *spans = (bsk_span *)walk->spans;
  model_require(slots.first >= free_slot &&
                    slots.end <= (index / recipe->tiles + 1) * build->pattern_slots,
                "tile %d has slots of another", index);
  for (int32_t which = 0; which < bsk_block_rows_in(layout, recipe->tile_rows); which++) {
    const bsk_entry_range row = bsk_tile_entries(layout, starts, tile.row, which);
    for (int32_t entry = row.first; entry < row.end; entry++)
      bsk_place_entry(build, tile, which, entry, spans + slots.first);
  }
  bsk_range kept = {slots.first, slots.first};
  for (int32_t slot = slots.first; slot < slots.end; slot++) {
    const bsk_span span = spans[slot];
    if (span != BSK_NO_SPAN)
      spans[bsk_pair_shares(&build->call, recipe, tile, span) ? --kept.first : kept.end++] = span;
  }
  model_require(kept.first >= free_slot, "tile %d has spans in the room of another", index);
  ((bsk_range *)walk->tiles)[index] = kept;
  return slots.end;
}

static void run_build(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_walk_call *build = launch->arguments;
  const int32_t tiles = launch->ctas > 1 ? bsk_table_tiles(&build->recipe) : 0;
  model_require(launch->ctas == 1 + bsk_ceil_div(tiles, BSK_WALK_WARPS),
                "the grid is not the table's tiles");
  order_items(build);
  for (int32_t index = 0, free_slot = 0; index < tiles; index++)
    free_slot = write_tile(build, index, free_slot);
}

// ---- The launches without a walk ----

static void prepare_query(const bsk_attention_call *call, bsk_walk_item at) {
  const int64_t padded = bsk_padded_query(call, at.batch, at.head, at.row);
  const bool exists = at.row < bsk_band_of(call, BSK_BY_QUERIES, at.batch).rows;
  const int64_t index = bsk_query_index(call, at.batch, at.head, at.row);
  const float lse = exists ? call->lse[index] : -INFINITY;
  const int row = bsk_place_token(call, BSK_BY_QUERIES, at.batch, at.row).row;
  double delta = exists ? -bsk_lse_gradient(call, index) : 0;
  for (int i = 0; exists && i < call->out.view.cols; i++)
    delta += extra_at(&call->out, at.batch, at.head, row, i) *
             extra_at(&call->d_out, at.batch, at.head, row, i);
  call->lse2[padded] = fabsf(lse) >= 0x1p24f ? INFINITY : (float)(lse * LOG2_E);
  call->deltas[padded] = (float)delta;
  for (int i = 0; i < call->d_q_width; i++) call->d_q_sums[padded * call->d_q_width + i] = 0;
}

static void round_query(const bsk_attention_call *call, bsk_walk_item at) {
  const float *sums =
      call->d_q_sums + bsk_padded_query(call, at.batch, at.head, at.row) * call->d_q_width;
  void *address = locate_token(call, BSK_BY_QUERIES, &call->d_q, NULL, 0, at);
  for (int i = 0; address && i < call->d_q.view.cols; i++)
    bsk_store_element(call->d_q.view.type, address, i, sums[i] * call->scale);
}

static void for_each_query(const bsk_launch *launch,
                           void (*visit)(const bsk_attention_call *, bsk_walk_item)) {
  const bsk_attention_call *call = launch->arguments;
  model_check_memory("the workspace", call->lse2,
                     bsk_padded_query_count(call) * (2 + call->d_q_width) * sizeof(float));
  for (int cta = 0; cta < launch->ctas; cta++) {
    bsk_walk_item at = bsk_rows_of_cta(call, BSK_BY_QUERIES, cta, BSK_STEP);
    for (int y = 0; at.row != BSK_NO_ROW && y < BSK_STEP; y++, at.row++) visit(call, at);
  }
}

static void run_prepare(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_attention_call *call = launch->arguments;
  call->claimed[BSK_BY_QUERIES] = call->claimed[BSK_BY_KEYS] = 0;
  for_each_query(launch, prepare_query);
}

static void run_round(const bsk_launch *launch, const void *detail) {
  (void)detail;
  for_each_query(launch, round_query);
}

static void add_parts_of_row(const bsk_attention_call *call, int32_t first, int gradient, int y) {
  const bsk_attention_tensor *result = gradient ? &call->d_v : &call->d_k;
  bsk_walk_item at = call->parts[first].item;
  at.row += y;
  void *address = locate_token(call, BSK_BY_KEYS, result, NULL, 0, at);
  for (int i = 0; address && i < result->view.cols; i++) {
    float sum = 0;
    for (int32_t part = first; part < first + call->parts[first].count; part++)
      sum += bsk_part_sums(call, part, gradient, y)[i];
    bsk_store_element(result->view.type, address, i, gradient ? sum : sum * call->scale);
  }
}

static void run_add_parts(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_attention_call *call = launch->arguments;
  model_require(launch->ctas >= call->splits->parts, "the grid is short of the parts");
  for (int32_t first = 0; first < call->splits->parts; first += call->parts[first].count)
    for (int i = 0; i < 2 * call->part_rows; i++) add_parts_of_row(call, first, i % 2, i / 2);
}

static void run_merge_parts(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_attention_call *call = launch->arguments;
  model_require(launch->ctas >= call->splits->parts, "the grid is short of the parts");
  for (int32_t first = 0; first < call->splits->parts; first += call->parts[first].count) {
    bsk_walk_item at = call->parts[first].item;
    for (int y = 0; y < call->part_rows; y++, at.row++) {
      softmax state = empty_softmax;
      token acc = {0};
      for (int32_t part = first; part < first + call->parts[first].count; part++)
        absorb_partial_row(call, part, y, &state, acc);
      finish_query(call, at, locate_token(call, BSK_BY_QUERIES, &call->out, NULL, 0, at), state,
                   acc);
    }
  }
}

static void run_merge(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_merge_call *call = launch->arguments;
  model_require(launch->ctas == bsk_ceil_div(call->rows, BSK_MERGE_ROWS_PER_CTA),
                "the grid is not the rows");
  bsk_attention_merge_on_cpu(call);
}

typedef struct plain_kernel {
  bsk_attention_task task;
  int32_t rows;
} plain_kernel;

// The f32 kernels take their tiles in an order of their own, which must leave none out.
static void check_f32_order(const bsk_attention_call *call, bsk_side side, int32_t ctas) {
  const int32_t tiles = bsk_tiles_of_sequence(call, side, BSK_F32_ROWS);
  int8_t *balance = zeroed((size_t)call->batch * bsk_max(call->heads, call->key_heads) * tiles, 1);
  for (int32_t i = 0; i < 2 * ctas; i++) {
    const bsk_walk_item at = i < ctas ? bsk_rows_of_cta(call, side, i, BSK_F32_ROWS)
                                      : bsk_f32_rows_of_cta(call, side, i - ctas);
    if (at.row == BSK_NO_ROW) continue;
    int8_t *own = balance + (at.head * call->batch + at.batch) * tiles + at.row / BSK_F32_ROWS;
    *own += i < ctas ? 1 : -1;
    model_require(*own >= 0, "two CTAs have one tile");
  }
  free(balance);
}

static void run_strips(const bsk_launch *launch, const void *detail) {
  const plain_kernel *kernel = detail;
  const bsk_attention_call *call = launch->arguments;
  const bsk_side side = kernel->task == BSK_TASK_D_KEYS ? BSK_BY_KEYS : BSK_BY_QUERIES;
  model_require(launch->ctas == bsk_ctas_of_rows(call, side, kernel->rows),
                "the grid is not the tiles");
  if (kernel->rows == BSK_F32_ROWS) check_f32_order(call, side, launch->ctas);
  bsk_attention_on_cpu(call, kernel->task);
}

// ---- The kernels ----

#define PLAIN(run, detail) MODEL_KERNEL(BSK_PATH_GENERIC, run, detail, 256, 0)
#define STRIPS(task) PLAIN(run_strips, (&(const plain_kernel){task, BSK_STRIP}))
#define F32(task, row_tiles)                                                                       \
  MODEL_KERNEL(BSK_PATH_SM80, run_strips, (&(const plain_kernel){task, BSK_F32_ROWS}), 128,        \
               BSK_F32_SHARED_BYTES(row_tiles))
#define WALK(path, shape, task, sums_d_q, bytes)                                                   \
  MODEL_KERNEL(path, run_walk, (&(const tensor_core_kernel){&(shape), task, sums_d_q}), 128, bytes)
#define SM80(task, size, row_tiles)                                                                \
  WALK(BSK_PATH_SM80, bsk_attention_sm80_shape, task, false,                                       \
       BSK_ATTENTION_SM80_BYTES(size, row_tiles))
#define SM80_SIZES(task, row_tiles)                                                                \
  {SM80(task, 64, row_tiles), SM80(task, 128, row_tiles), SM80(task, 256, row_tiles)}
#define SM90_TWO(...) WALK(BSK_PATH_SM90, __VA_ARGS__, 0), WALK(BSK_PATH_SM90, __VA_ARGS__, 0)
#define SM90_SIZES(...) {SM90_TWO(__VA_ARGS__)}
#define SM90_ALL_SIZES(...) {SM90_TWO(__VA_ARGS__), SM90_TWO(__VA_ARGS__)}
#define KERNELS(name, ...)                                                                         \
  const bsk_attention_kernels bsk_attention_##name = {{__VA_ARGS__, __VA_ARGS__}}

const bsk_kernel bsk_attention_walk_kernel = PLAIN(run_build, NULL);
const bsk_kernel bsk_attention_add_parts_kernel = PLAIN(run_add_parts, NULL);
const bsk_kernel bsk_attention_merge_parts_kernel = PLAIN(run_merge_parts, NULL);
const bsk_kernel bsk_attention_merge_kernel = PLAIN(run_merge, NULL);
const bsk_kernel bsk_attention_prepare_kernel = PLAIN(run_prepare, NULL);
const bsk_kernel bsk_attention_round_d_q_kernel = PLAIN(run_round, NULL);
const bsk_kernel bsk_attention_generic_kernels[] = {
    STRIPS(BSK_TASK_FORWARD), STRIPS(BSK_TASK_D_QUERIES), STRIPS(BSK_TASK_D_KEYS)};
const bsk_kernel bsk_attention_f32_kernels[] = {
    F32(BSK_TASK_FORWARD, 1), F32(BSK_TASK_D_QUERIES, 2), F32(BSK_TASK_D_KEYS, 2)};
KERNELS(sm80_forward, SM80_SIZES(BSK_TASK_FORWARD, 1));
KERNELS(sm80_d_queries, SM80_SIZES(BSK_TASK_D_QUERIES, 2));
KERNELS(sm80_d_keys, SM80_SIZES(BSK_TASK_D_KEYS, 2));
KERNELS(sm90_forward_64, SM90_ALL_SIZES(bsk_attention_sm90_64_shape, BSK_TASK_FORWARD, false));
KERNELS(sm90_forward_128, SM90_ALL_SIZES(bsk_attention_sm90_128_shape, BSK_TASK_FORWARD, false));
KERNELS(sm90_forward_pairs, SM90_SIZES(bsk_attention_sm90_pairs_shape, BSK_TASK_FORWARD, false));
KERNELS(sm90_d_queries, SM90_SIZES(bsk_attention_sm90_64_shape, BSK_TASK_D_QUERIES, false));
KERNELS(sm90_d_keys, SM90_SIZES(bsk_attention_sm90_64_shape, BSK_TASK_D_KEYS, false));
KERNELS(sm90_d_all, SM90_SIZES(bsk_attention_sm90_128_shape, BSK_TASK_D_KEYS, true));
KERNELS(sm90_d_all_256,
        {[2] = WALK(BSK_PATH_SM90, bsk_attention_sm90_wide_shape, BSK_TASK_D_KEYS, true, 0)});
KERNELS(sm90_d_all_192,
        {[3] = WALK(BSK_PATH_SM90, bsk_attention_sm90_128_shape, BSK_TASK_D_KEYS, true, 0)});
