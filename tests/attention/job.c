#include "job.h"

#include <math.h>
#include <string.h>

bsk_attention_params plain_params(const bsk_layout *layout, int64_t heads, int64_t size,
                                  bsk_type type) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const bsk_operand q = bsk_batched(bsk_dense(grid.rows, size, type), 1, heads);
  const bsk_operand k = bsk_batched(bsk_dense(grid.cols, size, type), 1, heads);
  return *BSK_ATTENTION(.layout = layout, .q = q, .k = k, .v = k, .out = q);
}

static tensor optional_tensor(bsk_context *context, bsk_operand operand) {
  return operand.format ? tensor_new(context, operand) : (tensor){0};
}

const char *half_variant(int index) {
  const char *name;
  for (int i = 0; (name = bsk_attention_variant(i)); i++)
    if (!strstr(name, "f32") && index-- == 0) break;
  return name;
}

static void plan_passes(job *work, const bsk_attention_params *params) {
  target *on = work->on;
  planned(on, bsk_attention_plan(on->context, params, &work->forward));
  const bool is_cache = params->page_table.format || params->k.type == BSK_F8_E4M3;
  if (work->forward && !is_cache && (params->packing || params->k.batch == params->q.batch))
    planned(on, bsk_attention_backward_plan(on->context, params, &work->backward));
}

void job_plan_dynamic(job *work, const bsk_layout *dynamic, const void *topology) {
  bsk_attention_params params = work->params;
  params.layout = dynamic;
  bsk_plan_destroy(work->forward);
  bsk_plan_destroy(work->backward);
  work->forward = work->backward = NULL;
  work->topology = topology;
  plan_passes(work, &params);
}

job job_unplanned(target *on, bsk_attention_params params) {
  bsk_context *context = on->context;
  job work = {.params = params, .on = on};
  work.q = tensor_new(context, params.q);
  work.k = tensor_new(context, params.k);
  work.v = tensor_new(context, params.v);
  work.mask = optional_tensor(context, params.mask);
  work.bias = optional_tensor(context, params.bias);
  work.out = tensor_new(context, params.out);
  work.lse = tensor_new(
      context, bsk_batched(bsk_dense(work.q.rows, 1, BSK_F32), work.q.batch, work.q.heads));
  work.d_out = tensor_new(context, params.d_out.format ? params.d_out : params.out);
  work.d_q = tensor_new(context, params.d_q.format ? params.d_q : params.q);
  work.d_k = tensor_new(context, params.d_k.format ? params.d_k : params.k);
  work.d_v = tensor_new(context, params.d_v.format ? params.d_v : params.v);
  work.d_bias = optional_tensor(context, params.bias);
  work.relative = optional_tensor(context, params.relative_bias);
  work.d_relative = optional_tensor(context, params.relative_bias);
  work.key_block_lengths = optional_tensor(context, params.key_block_lengths);
  work.page_table = optional_tensor(context, params.page_table);
  for (int side = 0; side < 2; side++)
    if (params.packing & (side ? BSK_PACKED_KEYS : BSK_PACKED_QUERIES))
      work.offsets[side] = tensor_new(context, bsk_dense(1, params.sequences + 1, BSK_I32));
  work.lengths = buffer_new(context, sizeof(int32_t[2][MAX_BATCH]), 4);
  return work;
}

job job_new(target *on, bsk_attention_params params) {
  params.variant = on->variant;
  job work = job_unplanned(on, params);
  plan_passes(&work, &params);
  return work;
}

void job_free_tensors(job *work) {
  tensor *tensors[] = {&work->q,
                       &work->k,
                       &work->v,
                       &work->mask,
                       &work->bias,
                       &work->out,
                       &work->lse,
                       &work->d_out,
                       &work->d_q,
                       &work->d_k,
                       &work->d_v,
                       &work->d_bias,
                       &work->relative,
                       &work->d_relative,
                       &work->sinks,
                       &work->d_sinks,
                       &work->key_block_lengths,
                       &work->page_table,
                       &work->offsets[0],
                       &work->offsets[1],
                       &work->d_lse,
                       &work->key_scales,
                       &work->value_scales};
  for (size_t i = 0; i < COUNT_OF(tensors); i++)
    if (tensors[i]->values) tensor_free(tensors[i]);
  buffer_free(&work->lengths);
}

void job_free(job *work) {
  job_free_tensors(work);
  bsk_plan_destroy(work->forward);
  bsk_plan_destroy(work->backward);
  bsk_layout_destroy((bsk_layout *)work->params.layout);
  bsk_layout_destroy((bsk_layout *)work->params.mask.layout);
  bsk_layout_destroy((bsk_layout *)work->params.bias.layout);
}

static int64_t clamped(int64_t length, int64_t extent) {
  return length < 0 ? 0 : length > extent ? extent : length;
}

int64_t valid_queries(const job *work, int64_t batch) {
  if (!(work->params.lengths & BSK_LENGTHS_QUERIES)) return work->q.rows;
  return clamped(work->query_lengths[batch], work->q.rows);
}

int64_t valid_keys(const job *work, int64_t batch) {
  if (!(work->params.lengths & BSK_LENGTHS_KEYS)) return work->k.rows;
  return clamped(work->key_lengths[batch], work->k.rows);
}

static void fill_tokens(const job *work, tensor *tokens, int64_t (*valid)(const job *, int64_t),
                        rng *random) {
  for (int64_t i = 0; i < tokens->count; i++) {
    const int64_t row = i / tokens->cols % tokens->rows;
    const int64_t batch = i / tokens->cols / tokens->rows / tokens->heads;
    const bool shared = tokens->batch != work->q.batch;
    tokens->values[i] = shared || row < valid(work, batch) ? rng_normal(random) : NAN;
  }
  tensor_upload(tokens, 0);
}

void job_fill(job *work, rng *random) {
  fill_tokens(work, &work->q, valid_queries, random);
  fill_tokens(work, &work->d_out, valid_queries, random);
  fill_tokens(work, &work->k, valid_keys, random);
  fill_tokens(work, &work->v, valid_keys, random);
  for (int64_t i = 0; i < work->mask.count; i++)
    work->mask.values[i] = rng_below(random, 4) ? 0 : 1 + (double)rng_below(random, 255);
  for (int64_t i = 0; i < work->bias.count; i++) work->bias.values[i] = rng_normal(random);
  if (work->mask.values) tensor_upload(&work->mask, 0);
  if (work->bias.values) tensor_upload(&work->bias, NAN);
  if (work->relative.values) tensor_fill_normal(&work->relative, random);
  const int block = bsk_layout_grid(work->params.layout).block;
  if (work->key_block_lengths.values)
    tensor_fill_integers(&work->key_block_lengths, random, -2, 3 * block / 2);
}

void job_add_d_lse(job *work, rng *random) {
  work->d_lse = tensor_new(work->on->context, work->lse.operand);
  fill_tokens(work, &work->d_lse, valid_queries, random);
}

void job_add_sinks(job *work, rng *random) {
  work->sinks = tensor_new(work->on->context, bsk_dense(1, work->q.heads, BSK_F32));
  work->d_sinks = tensor_new(work->on->context, work->sinks.operand);
  for (int64_t i = 0; i < work->sinks.count; i++)
    work->sinks.values[i] = 3 + 2 * rng_normal(random);
  tensor_upload(&work->sinks, 0);
}

static const int32_t *upload_lengths(const job *work, bsk_lengths which) {
  if (!(work->params.lengths & which)) return NULL;
  const bool of_keys = which == BSK_LENGTHS_KEYS;
  int32_t *device = (int32_t *)work->lengths.data + of_keys * MAX_BATCH;
  assert_ok(bsk_copy(work->on->context, device, of_keys ? work->key_lengths : work->query_lengths,
                     sizeof work->key_lengths, NULL));
  return device;
}

#define SHARED_ARGUMENTS(work, scratch)                                                            \
  .q = (work)->q.data, .k = (work)->k.data, .v = (work)->v.data, .mask = (work)->mask.data,        \
  .bias = (work)->bias.data, .query_lengths = upload_lengths((work), BSK_LENGTHS_QUERIES),         \
  .key_lengths = upload_lengths((work), BSK_LENGTHS_KEYS), .out = (work)->out.data,                \
  .lse = (work)->lse.data, .scale = (work)->scale, .workspace = (scratch)->data,                   \
  .workspace_bytes = (scratch)->bytes, .topology = (work)->topology,                               \
  .key_block_lengths = (work)->key_block_lengths.data, .query_offsets = (work)->offsets[0].data,   \
  .key_offsets = (work)->offsets[1].data, .relative_bias = (work)->relative.data,                  \
  .sinks = (work)->sinks.data

buffer job_workspace(const job *work) {
  return buffer_new(
      work->on->context,
      bsk_plan_workspace_bytes(work->forward) + bsk_plan_workspace_bytes(work->backward), 16);
}

void job_launch_forward(const job *work, const buffer *scratch, bsk_stream stream) {
  assert_ok(bsk_attention(work->forward,
                          BSK_ATTENTION_ARGS(SHARED_ARGUMENTS(work, scratch),
                                             .page_table = work->page_table.data,
                                             .key_scales = work->key_scales.data,
                                             .value_scales = work->value_scales.data),
                          stream));
}

void job_launch_backward(const job *work, const buffer *scratch, bsk_stream stream) {
  assert_ok(bsk_attention_backward(
      work->backward,
      BSK_ATTENTION_BACKWARD_ARGS(
          SHARED_ARGUMENTS(work, scratch), .d_out = work->d_out.data, .d_q = work->d_q.data,
          .d_k = work->d_k.data, .d_v = work->d_v.data, .d_bias = work->d_bias.data,
          .d_lse = work->d_lse.data, .d_relative_bias = work->d_relative.data,
          .d_sinks = work->d_sinks.data),
      stream));
}

bool job_forward(job *work) {
  if (!work->forward) return false;
  const size_t bytes = work->forward_workspace;
  buffer scratch =
      buffer_new(work->on->context, bytes ? bytes : bsk_plan_workspace_bytes(work->forward), 16);
  job_launch_forward(work, &scratch, NULL);
  buffer_free(&scratch);
  tensor_download(&work->out);
  tensor_download(&work->lse);
  return true;
}

bool job_backward(job *work) {
  if (!work->backward) return false;
  const size_t bytes = work->backward_workspace;
  buffer scratch =
      buffer_new(work->on->context, bytes ? bytes : bsk_plan_workspace_bytes(work->backward), 16);
  job_launch_backward(work, &scratch, NULL);
  buffer_free(&scratch);
  tensor_download(&work->d_q);
  tensor_download(&work->d_k);
  tensor_download(&work->d_v);
  if (work->d_bias.values) tensor_download(&work->d_bias);
  if (work->d_relative.values) tensor_download(&work->d_relative);
  if (work->d_sinks.values) tensor_download(&work->d_sinks);
  return true;
}

static void expect_same(const job *work, const char *name, const tensor *expected,
                        const tensor *actual, double share_of_largest) {
  double largest = 0;
  for (int64_t i = 0; share_of_largest && i < expected->count; i++)
    largest = fmax(largest, fabs(expected->values[i]));
  for (int64_t i = 0; i < expected->count; i++)
    if (!agrees(actual->values[i], expected->values[i], share_of_largest * largest))
      fail_test("seed %d: %s[%ld] is %.9g, not %.9g", work->seed, name, (long)i, actual->values[i],
                expected->values[i]);
}

void job_expect_same(job *fixed, const job *other) {
  assert_string_equal(bsk_plan_variant(fixed->forward), bsk_plan_variant(other->forward));
  assert_string_equal(bsk_plan_variant(fixed->backward), bsk_plan_variant(other->backward));
  if (!job_forward(fixed)) return;
  expect_same(fixed, "out", &fixed->out, &other->out, 0);
  expect_same(fixed, "lse", &fixed->lse, &other->lse, 0);
  if (!job_backward(fixed)) return;
  const bool any_order = strcmp(bsk_plan_variant(fixed->backward), "sm90-128") == 0;
  expect_same(fixed, "d_q", &fixed->d_q, &other->d_q,
              any_order ? 2 * unit_roundoff(fixed->params.q.type) : 0);
  expect_same(fixed, "d_k", &fixed->d_k, &other->d_k, 0);
  expect_same(fixed, "d_v", &fixed->d_v, &other->d_v, 0);
  expect_same(fixed, "d_bias", &fixed->d_bias, &other->d_bias, 0);
  expect_same(fixed, "d_relative_bias", &fixed->d_relative, &other->d_relative, 0);
  expect_same(fixed, "d_sinks", &fixed->d_sinks, &other->d_sinks, 0);
}
