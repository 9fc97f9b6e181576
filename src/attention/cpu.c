#include "attention/cpu.h"

#include <math.h>

#include "core/element.h"
#include "host_device/sequences.h"

// One row of q, k, v, out or a gradient.
typedef struct token {
  int32_t size;
  double elements[BSK_MAX_WIDE_HEAD_SIZE];
} token;

static void load(token *into, double factor, const bsk_attention_tensor *tensor,
                 bsk_token_place place, int32_t head) {
  const bsk_view *view = &tensor->view;
  const int64_t first = bsk_token_offset(view, place, head);
  into->size = view->cols;
  for (int32_t i = 0; i < into->size; i++)
    into->elements[i] =
        place.matrix == BSK_NO_PAGE
            ? 0
            : factor * bsk_load_element(view->type, tensor->data, first + i * view->col_stride);
}

static void store(const token *from, double factor, const bsk_attention_tensor *tensor,
                  bsk_token_place place, int32_t head) {
  const bsk_view *view = &tensor->view;
  const int64_t first = bsk_token_offset(view, place, head);
  for (int32_t i = 0; i < view->cols; i++)
    bsk_store_element(view->type, tensor->data, first + i * view->col_stride,
                      factor * from->elements[i]);
}

static double dot(const token *a, const token *b) {
  double sum = 0;
  for (int32_t i = 0; i < a->size && i < b->size; i++) sum += a->elements[i] * b->elements[i];
  return sum;
}

static void accumulate(token *sums, double decay, double P, const token *term) {
  for (int32_t i = 0; i < term->size; i++)
    sums->elements[i] = decay * sums->elements[i] + P * term->elements[i];
}

// A query and a key of one head, with their tokens.
typedef struct pair {
  const bsk_attention_call *call;
  int32_t batch, head, query, key;
  token q, d_out, k, v;
} pair;

static bsk_token_place query_place(const pair *at) {
  return bsk_place_token(at->call, BSK_BY_QUERIES, at->batch, at->query);
}

static void move_to_query(pair *at, int32_t query) {
  at->query = query;
  load(&at->q, 1, &at->call->q, query_place(at), at->head);
  load(&at->d_out, 1, &at->call->d_out, query_place(at), at->head);
}

static void move_to_key(pair *at, int32_t key) {
  const bsk_attention_call *call = at->call;
  const bsk_token_place place = bsk_place_token(call, BSK_BY_KEYS, at->batch, key);
  const int32_t head = at->head / call->group;
  at->key = key;
  load(&at->k, bsk_head_scale(call->key_scales, head), &call->k, place, head);
  load(&at->v, bsk_head_scale(call->value_scales, head), &call->v, place, head);
}

// The first column from `col` on that the layout and the band leave to the pair's row, or -1.
static int32_t next_col(const pair *at, bsk_side side, int32_t col) {
  const int32_t row = side == BSK_BY_KEYS ? at->key : at->query;
  const bsk_range reach = bsk_band_reach(bsk_band_of(at->call, side, at->batch), row, 1);
  if (col >= reach.end) return -1;
  col = bsk_next_attended(at->call, side, at->batch, at->head, row,
                          col < reach.first ? reach.first : col);
  return col < reach.end ? col : -1;
}

// Also moves there.
static int32_t seek(pair *at, bsk_side side, int32_t col) {
  col = next_col(at, side, col);
  if (col >= 0) (side == BSK_BY_KEYS ? move_to_query : move_to_key)(at, col);
  return col;
}

static double extra_of(const pair *at, const bsk_attention_tensor *extra) {
  if (!extra->data) return 0;
  const int64_t offset = bsk_view_locate(&extra->view, at->batch, at->head, at->query, at->key);
  return offset < 0 ? 0 : bsk_load_element(extra->view.type, extra->data, offset);
}

static bsk_walk_item query_of(const pair *at) {
  return (bsk_walk_item){at->batch, at->head, at->query};
}

static double relative_bias_of(const pair *at) {
  const bsk_attention_call *call = at->call;
  if (!call->relative.data) return 0;
  const int32_t entry = bsk_first_relative_entry(call, at->batch) + at->key - at->query;
  return bsk_load_element(call->relative.view.type, call->relative.data,
                          bsk_relative_row(call, query_of(at)) + bsk_relative_entry(call, entry));
}

typedef struct score {
  double value, slope; // the second is the soft cap's derivative
} score;

static score score_of(const pair *at) {
  if (!bsk_is_valid_key(at->call, at->batch, at->key) || extra_of(at, &at->call->mask) != 0)
    return (score){-INFINITY, 0};
  const double cap = at->call->soft_cap, product = at->call->scale * dot(&at->q, &at->k);
  const double biases = extra_of(at, &at->call->bias) + relative_bias_of(at);
  if (cap == 0) return (score){product + biases, 1};
  const double share = tanh(product / cap);
  return (score){cap * share + biases, 1 - share * share};
}

typedef struct softmax {
  double row_max, row_sum;
  token out; // not yet divided by the total
} softmax;

static softmax softmax_of(pair *at) {
  softmax row = {.row_max = bsk_sink_of(at->call, at->head)};
  row.row_sum = row.row_max != -INFINITY;
  for (int32_t key = 0; (key = seek(at, BSK_BY_QUERIES, key)) >= 0; key++) {
    const double S = score_of(at).value;
    if (S == -INFINITY) continue;
    const double top = fmax(row.row_max, S);
    const double decay = exp(row.row_max - top), P = exp(S - top);
    accumulate(&row.out, decay, P, &at->v);
    row.row_sum = decay * row.row_sum + P;
    row.row_max = top;
  }
  return row;
}

static float *lse_of(const pair *at) {
  return at->call->lse + bsk_query_index(at->call, at->batch, at->head, at->query);
}

static void attend(pair *at) {
  const softmax row = softmax_of(at);
  store(&row.out, row.row_sum == 0 ? 0 : 1 / row.row_sum, &at->call->out, query_place(at),
        at->head);
  if (at->call->lse) *lse_of(at) = (float)(row.row_max + log(row.row_sum));
}

static void for_each_query(const bsk_attention_call *call, void (*visit)(pair *)) {
  pair at = {.call = call};
  for (at.batch = 0; at.batch < call->batch; at.batch++)
    for (at.head = 0; at.head < call->heads; at.head++)
      for (int32_t query = 0; query < bsk_sequence_of(call, BSK_BY_QUERIES, at.batch).tokens;
           query++) {
        move_to_query(&at, query);
        visit(&at);
      }
}

typedef struct gradient {
  double P, dS;     // the probability, and the gradient of the score
  double d_product; // that of scale * q . k
} gradient;

static int64_t in_workspace(const pair *at) {
  return bsk_padded_query(at->call, at->batch, at->head, at->query);
}

static double probability_of(const pair *at, double S) {
  return exp(S - *lse_of(at) - at->call->lse_residuals[in_workspace(at)]);
}

static gradient gradient_of(const pair *at) {
  const score S = score_of(at);
  if (S.value == -INFINITY) return (gradient){0};
  const double P = probability_of(at, S.value);
  const double dS = P * (dot(&at->d_out, &at->v) - at->call->deltas[in_workspace(at)]);
  return (gradient){P, dS, dS * S.slope};
}

static float lse_residual(pair *at) {
  const float lse = *lse_of(at);
  if (!bsk_is_large_lse(lse)) return 0;
  const softmax row = softmax_of(at);
  return bsk_lse_residual(lse, (float)(row.row_max - lse + log(row.row_sum)));
}

// Also leaves the query's delta and residual for the other gradients.
static void query_gradient(pair *at) {
  token out, d_q = {0};
  load(&out, 1, &at->call->out, query_place(at), at->head);
  const float d_lse = bsk_lse_gradient(at->call, lse_of(at) - at->call->lse);
  at->call->deltas[in_workspace(at)] = (float)(dot(&out, &at->d_out) - d_lse);
  at->call->lse_residuals[in_workspace(at)] = lse_residual(at);
  for (int32_t key = 0; (key = seek(at, BSK_BY_QUERIES, key)) >= 0; key++)
    accumulate(&d_q, 1, gradient_of(at).d_product, &at->k);
  store(&d_q, at->call->scale, &at->call->d_q, query_place(at), at->head);
}

static void key_gradients(const bsk_attention_call *call, int32_t batch, int32_t key_head,
                          int32_t key) {
  pair at = {.call = call, .batch = batch};
  token d_k = {0}, d_v = {0};
  for (at.head = key_head * call->group; at.head < (key_head + 1) * call->group; at.head++) {
    move_to_key(&at, key);
    for (int32_t query = 0; (query = seek(&at, BSK_BY_KEYS, query)) >= 0; query++) {
      const gradient of_pair = gradient_of(&at);
      accumulate(&d_k, 1, of_pair.d_product, &at.q);
      accumulate(&d_v, 1, of_pair.P, &at.d_out);
    }
  }
  const bsk_token_place place = bsk_place_token(call, BSK_BY_KEYS, batch, key);
  store(&d_k, call->scale, &call->d_k, place, key_head);
  store(&d_v, 1, &call->d_v, place, key_head);
}

double bsk_attention_dS_on_cpu(const bsk_attention_call *call, bsk_walk_item query, int32_t key) {
  if (!bsk_band_covers(bsk_band_of(call, BSK_BY_QUERIES, query.batch), query.row, 1, key, 1) ||
      !bsk_attends(call, query.batch, query.head, query.row, key))
    return 0;
  pair at; // clearing its tokens would take longer than all else
  at.call = call, at.batch = query.batch, at.head = query.head;
  move_to_query(&at, query.row);
  move_to_key(&at, key);
  return gradient_of(&at).dS;
}

// The sum over the matrices that share one element of the bias.
static double shared_dS(const bsk_attention_call *call, bsk_walk_item row, int32_t key) {
  double sum = 0;
  for (bsk_walk_item query = row; query.batch < call->batch; query.batch += call->bias_batch)
    for (query.head = row.head; query.head < call->heads; query.head += call->bias_heads)
      sum += bsk_attention_dS_on_cpu(call, query, key);
  return sum;
}

static void bias_gradient(const bsk_attention_call *call, int32_t batch, int32_t head) {
  const bsk_view *bias = &call->bias.view;
  const int32_t cols = bsk_stored_cols(bias, call->keys);
  for (int32_t query = 0; query < bsk_stored_rows(bias, call->queries); query++)
    for (int32_t key = 0; (key = bsk_next_column(bias, batch, head, query, key)) < cols; key++)
      bsk_store_element(bias->type, call->d_bias, bsk_view_locate(bias, batch, head, query, key),
                        shared_dS(call, (bsk_walk_item){batch, head, query}, key));
}

// The sum over the keys whose distance from the pair's query is clipped to `entry`.
static double dS_of_entry(pair *at, int32_t entry) {
  const int32_t own = entry + at->query - bsk_first_relative_entry(at->call, at->batch);
  const int32_t last = entry + 1 == at->call->relative.view.cols ? BSK_MAX_TOKENS : own;
  double sum = 0;
  for (int32_t key = entry == 0 ? 0 : own;
       (key = next_col(at, BSK_BY_QUERIES, key)) >= 0 && key <= last; key++) {
    move_to_query(at, at->query);
    move_to_key(at, key);
    sum += gradient_of(at).dS;
  }
  return sum;
}

// The same over the queries that share a row of the table.
static double shared_dS_of_entry(pair *at, bsk_walk_item row, int32_t entry) {
  const bsk_attention_call *call = at->call;
  double sum = 0;
  for (at->batch = row.batch; at->batch < call->batch; at->batch += call->relative_batch)
    for (at->head = row.head; at->head < call->heads; at->head += call->relative_heads)
      for (at->query = row.row; at->query < call->queries; at->query += call->relative_rows)
        sum += dS_of_entry(at, entry);
  return sum;
}

static void relative_gradient(const bsk_attention_call *call) {
  pair at = {.call = call};
  for (bsk_walk_item row = {0}; row.batch < call->relative_batch; row.batch++)
    for (row.head = 0; row.head < call->relative_heads; row.head++)
      for (row.row = 0; row.row < call->relative_rows; row.row++)
        for (int32_t entry = 0; entry < call->relative.view.cols; entry++)
          bsk_store_element(call->relative.view.type, call->d_relative,
                            bsk_relative_row(call, row) + bsk_relative_entry(call, entry),
                            shared_dS_of_entry(&at, row, entry));
}

// A sink's value is 0, and so is the gradient of its probability.
static void sink_gradient(const bsk_attention_call *call, int32_t head) {
  pair at = {.call = call, .head = head};
  double sum = 0;
  for (; call->sinks[head] != -INFINITY && at.batch < call->batch; at.batch++)
    for (at.query = 0; at.query < bsk_band_of(call, BSK_BY_QUERIES, at.batch).rows; at.query++)
      sum -= probability_of(&at, call->sinks[head]) * call->deltas[in_workspace(&at)];
  call->d_sinks[head] = (float)sum;
}

void bsk_attention_on_cpu(const bsk_attention_call *call, bsk_attention_task task) {
  if (task == BSK_TASK_FORWARD) for_each_query(call, attend);
  if (task == BSK_TASK_D_QUERIES) for_each_query(call, query_gradient);
  for (int32_t batch = 0; task == BSK_TASK_D_KEYS && batch < call->batch; batch++)
    for (int32_t key_head = 0; key_head < call->key_heads; key_head++)
      for (int32_t key = 0; key < bsk_sequence_of(call, BSK_BY_KEYS, batch).tokens; key++)
        key_gradients(call, batch, key_head, key);
  for (int32_t batch = 0; task == BSK_TASK_D_BIAS && batch < call->bias_batch; batch++)
    for (int32_t head = 0; head < call->bias_heads; head++) bias_gradient(call, batch, head);
  if (task == BSK_TASK_D_RELATIVE) relative_gradient(call);
  for (int32_t head = 0; task == BSK_TASK_D_SINKS && head < call->heads; head++)
    sink_gradient(call, head);
}

static void merge_row(const bsk_merge_call *call, bsk_merge_row at) {
  const bsk_merge_weights weights = bsk_merge_weights_of(call, at);
  for (int64_t col = 0; col < call->out.view.cols; col++) {
    double sum = 0;
    for (int i = 0; i < 2; i++) {
      const bsk_attention_tensor *in = &call->ins[i];
      if (weights.of[i] != 0)
        sum +=
            weights.of[i] * bsk_load_element(in->view.type, in->data,
                                             bsk_merge_offset(in, at) + col * in->view.col_stride);
    }
    bsk_store_element(call->out.view.type, call->out.data,
                      bsk_merge_offset(&call->out, at) + col * call->out.view.col_stride, sum);
  }
  if (call->lse.data) ((float *)call->lse.data)[bsk_merge_offset(&call->lse, at)] = weights.lse;
}

void bsk_attention_merge_on_cpu(const bsk_merge_call *call) {
  for (int64_t row = 0; row < call->rows; row++) merge_row(call, bsk_merge_row_at(call, row));
}
