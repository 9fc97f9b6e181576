#include "served.h"

#include <math.h>
#include <stdlib.h>

enum { QUERIES, KEYS };
enum { LEADING_TOKENS = 3, TRAILING_TOKENS = 21, INVALID_TOKENS = 5, SPARE_PAGES = 2 };

static bool is_packed(const served *it, int side) {
  return it->how.packing & (side == KEYS ? BSK_PACKED_KEYS : BSK_PACKED_QUERIES);
}

static int64_t valid_tokens(const served *it, int side, int64_t batch) {
  return (side == KEYS ? valid_keys : valid_queries)(&it->padded, batch);
}

// Those that a sequence has in memory.
static int64_t own_tokens(const served *it, int side, int64_t batch) {
  const int64_t most = side == KEYS ? it->padded.k.rows : it->padded.q.rows;
  const int64_t tokens = valid_tokens(it, side, batch) + it->how.keeps_lengths * INVALID_TOKENS;
  return is_packed(it, side) && tokens < most ? tokens : most;
}

static int64_t offset_of(const served *it, int side, int64_t batch) {
  int64_t offset = LEADING_TOKENS;
  while (batch--) offset += own_tokens(it, side, batch);
  return offset;
}

static int64_t pages_of_sequence(const served *it) {
  return (it->padded.k.rows + it->how.page_tokens - 1) / it->how.page_tokens;
}

static bsk_operand stored_operand(const served *it, int side, const tensor *padded) {
  const bool paged = side == KEYS && it->how.page_tokens;
  const bsk_type type = side == KEYS && it->how.e4m3 ? BSK_F8_E4M3 : padded->operand.type;
  int64_t batch = padded->batch, tokens = padded->rows;
  if (paged) batch = batch * pages_of_sequence(it) + SPARE_PAGES, tokens = it->how.page_tokens;
  if (is_packed(it, side)) tokens = offset_of(it, side, batch) + TRAILING_TOKENS, batch = 1;
  bsk_operand operand =
      it->how.interleaved
          ? bsk_interleaved_heads(batch, tokens, padded->heads, padded->cols, type)
          : bsk_batched(bsk_dense(tokens, padded->cols, type), batch, padded->heads);
  operand.alignment = padded->operand.alignment;
  return operand;
}

static bsk_attention_params stored_params(const served *it) {
  bsk_attention_params params = it->padded.params;
  params.q = stored_operand(it, QUERIES, &it->padded.q);
  params.k = stored_operand(it, KEYS, &it->padded.k);
  params.v = stored_operand(it, KEYS, &it->padded.v);
  params.out = stored_operand(it, QUERIES, &it->padded.out);
  params.d_out = params.d_q = params.d_k = params.d_v = (bsk_operand){0};
  params.packing = it->how.packing;
  params.sequences = params.packing ? it->padded.q.batch : 0;
  if (!it->how.keeps_lengths) params.lengths &= ~(unsigned)params.packing;
  if (it->how.page_tokens)
    params.page_table = bsk_dense(it->padded.q.batch, pages_of_sequence(it) + 1, BSK_I32);
  return params;
}

double *served_page(const served *it, int64_t batch, int64_t key) {
  const tensor *table = &it->stored.page_table;
  return table->values + batch * table->cols + key / it->how.page_tokens;
}

// Entries past a sequence's last page are left as garbage.
static void shuffle_pages(served *it, rng *random) {
  const int64_t count = it->stored.k.batch;
  int64_t *order = zeroed(count, sizeof *order), next = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t place = rng_below(random, i + 1);
    order[i] = order[place];
    order[place] = i;
  }
  tensor_fill_integers(&it->stored.page_table, random, -9, 2 * (int)count);
  for (int64_t batch = 0; batch < it->padded.q.batch; batch++)
    for (int64_t key = 0; key < valid_tokens(it, KEYS, batch); key += it->how.page_tokens)
      *served_page(it, batch, key) = (double)order[next++];
  free(order);
}

static tensor draw_scales(const served *it, rng *random) {
  tensor scales = tensor_new(it->padded.on->context, bsk_dense(1, it->padded.k.heads, BSK_F32));
  for (int64_t i = 0; i < scales.count; i++)
    scales.values[i] = 0.02 * (double)(1 + rng_below(random, 40));
  tensor_upload(&scales, 0);
  return scales;
}

served served_new(target *on, bsk_attention_params params, storage how,
                  const int32_t query_lengths[MAX_BATCH], const int32_t key_lengths[MAX_BATCH],
                  rng *random) {
  served it = {.how = how, .padded = job_unplanned(on, params)};
  memcpy(it.padded.query_lengths, query_lengths, sizeof it.padded.query_lengths);
  memcpy(it.padded.key_lengths, key_lengths, sizeof it.padded.key_lengths);
  it.stored = job_new(on, stored_params(&it));
  memcpy(it.stored.query_lengths, query_lengths, sizeof it.stored.query_lengths);
  memcpy(it.stored.key_lengths, key_lengths, sizeof it.stored.key_lengths);
  if (!it.stored.forward) return it;
  job_fill(&it.padded, random);
  if (how.page_tokens) shuffle_pages(&it, random);
  if (how.e4m3) it.stored.key_scales = draw_scales(&it, random);
  if (how.e4m3 && !one_in(random, 4)) it.stored.value_scales = draw_scales(&it, random);
  if (how.on_topology) {
    it.pattern = twin_new(on->context, params.layout, 1);
    job_plan_dynamic(&it.stored, it.pattern.layout, it.pattern.topology.data);
  }
  return it;
}

void served_free(served *it) {
  if (it->pattern.layout) twin_free(&it->pattern);
  job_free_tensors(&it->padded);
  job_free(&it->stored);
}

// Where element `index` of a padded tensor lies in the stored one; -1 if nowhere.
static int64_t stored_index(const served *it, int side, const tensor *padded, int64_t index,
                            const tensor *stored) {
  const int64_t matrix = index / padded->cols / padded->rows;
  int64_t batch = matrix / padded->heads, token = index / padded->cols % padded->rows;
  if (token >= own_tokens(it, side, batch)) return -1;
  if (side == KEYS && it->how.page_tokens) {
    if (token >= valid_tokens(it, side, batch)) return -1;
    batch = (int64_t)*served_page(it, batch, token);
    token %= it->how.page_tokens;
    if (batch < 0 || batch >= stored->batch) return -1;
  } else if (is_packed(it, side)) {
    token += offset_of(it, side, batch);
  }
  return tensor_index(stored, batch, matrix % padded->heads, token, index % padded->cols);
}

static double scale_at(const tensor *scales, const tensor *padded, int64_t index) {
  const int64_t head = index / padded->cols / padded->rows % padded->heads;
  return scales && scales->count ? scales->values[head] : 1;
}

// The padded values become what the stored ones stand for.
static void store(const served *it, int side, tensor *padded, tensor *stored,
                  const tensor *scales) {
  for (int64_t i = 0; i < stored->count; i++) stored->values[i] = NAN;
  for (int64_t i = 0; i < padded->count; i++) {
    const int64_t at = stored_index(it, side, padded, i, stored);
    if (at >= 0) stored->values[at] = padded->values[i] / scale_at(scales, padded, i);
  }
  tensor_upload(stored, 0);
  for (int64_t i = 0; i < padded->count; i++) {
    const int64_t at = stored_index(it, side, padded, i, stored);
    padded->values[i] = at >= 0 ? stored->values[at] * scale_at(scales, padded, i) : 0;
  }
}

static void copy_values(const tensor *from, tensor *to, double padding) {
  if (from->count == 0) return;
  memcpy(to->values, from->values, from->count * sizeof *from->values);
  tensor_upload(to, padding);
}

static void store_inputs(served *it) {
  job *padded = &it->padded, *stored = &it->stored;
  store(it, QUERIES, &padded->q, &stored->q, NULL);
  store(it, QUERIES, &padded->d_out, &stored->d_out, NULL);
  store(it, KEYS, &padded->k, &stored->k, &stored->key_scales);
  store(it, KEYS, &padded->v, &stored->v, &stored->value_scales);
  if (padded->d_lse.count) {
    stored->d_lse = tensor_new(stored->on->context, stored->lse.operand);
    store(it, QUERIES, &padded->d_lse, &stored->d_lse, NULL);
  }
  if (padded->sinks.count) job_add_sinks(stored, &(rng){1});
  copy_values(&padded->sinks, &stored->sinks, 0);
  copy_values(&padded->relative, &stored->relative, 0);
  copy_values(&padded->mask, &stored->mask, 0);
  copy_values(&padded->bias, &stored->bias, NAN);
  copy_values(&padded->key_block_lengths, &stored->key_block_lengths, 0);
  if (it->how.page_tokens) tensor_upload(&stored->page_table, 0);
  for (int side = QUERIES; side <= KEYS; side++) {
    tensor *offsets = &stored->offsets[side];
    for (int64_t i = 0; i < offsets->count; i++)
      offsets->values[i] = (double)offset_of(it, side, i);
    if (offsets->count) tensor_upload(offsets, 0);
  }
  stored->scale = padded->scale;
}

// Rows that are not stored get what a padded run gives them.
static void fetch(const served *it, int side, tensor *padded, tensor *stored, double unseen) {
  for (int64_t i = 0; i < padded->count; i++) {
    const int64_t at = stored_index(it, side, padded, i, stored);
    padded->values[i] = at >= 0 ? stored->values[at] : unseen;
    if (at >= 0) stored->values[at] = NAN;
  }
  for (int64_t i = 0; i < stored->count; i++)
    if (!isnan(stored->values[i]))
      fail_test("seed %d: row %ld of a result belongs to no sequence, but was written",
                it->padded.seed, (long)(i / stored->cols % stored->rows));
}

// A query that is not stored would have seen its sink alone.
static void fetch_lse(served *it) {
  tensor *lse = &it->padded.lse;
  fetch(it, QUERIES, lse, &it->stored.lse, -INFINITY);
  for (int64_t i = 0; it->padded.sinks.count && i < lse->count; i++)
    if (stored_index(it, QUERIES, lse, i, &it->stored.lse) < 0)
      lse->values[i] = it->padded.sinks.values[i / lse->rows % lse->heads];
}

bool served_verify(served *it) {
  job *padded = &it->padded, *stored = &it->stored;
  if (!stored->forward) return false;
  store_inputs(it);
  job_forward(stored);
  fetch(it, QUERIES, &padded->out, &stored->out, 0);
  fetch_lse(it);
  const bool with_gradients = job_backward(stored);
  if (with_gradients) {
    fetch(it, QUERIES, &padded->d_q, &stored->d_q, 0);
    fetch(it, KEYS, &padded->d_k, &stored->d_k, 0);
    fetch(it, KEYS, &padded->d_v, &stored->d_v, 0);
    copy_values(&stored->d_bias, &padded->d_bias, 0);
    copy_values(&stored->d_relative, &padded->d_relative, 0);
    copy_values(&stored->d_sinks, &padded->d_sinks, 0);
  }
  job_hold_to_bounds(padded, with_gradients);
  return true;
}
