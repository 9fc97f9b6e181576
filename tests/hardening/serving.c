#include "hardening/serving.h"

#include "hardening/describe.h"

ADAPT(attention_merge, bsk_attention_merge_plan)

enum { PAGE_TOKENS = 16, PAGES = 192 }; // some of the page numbers that a stage draws are too large

static void use_layout(call *it, bsk_block_grid grid) {
  assert_ok(bsk_layout_random(grid, it->size.density, 0, &it->layouts[0]));
  it->params.attention.layout = it->layouts[0];
}

static void attend_to_pool(call *it, bsk_block_grid grid, bsk_type type) {
  const bsk_operand pool = bsk_batched(bsk_dense(PAGE_TOKENS, it->size.width, type), PAGES, 1);
  const int64_t pages = it->size.cols / PAGE_TOKENS;
  start_attention(it);
  use_layout(it, grid);
  OPERAND(attention, q, tall(it, BSK_BF16), READ);
  OPERAND(attention, k, pool, READ), OPERAND(attention, v, pool, READ);
  OPERAND(attention, out, tall(it, BSK_BF16), WRITTEN);
  POINTER(attention, lse, column(it, BSK_F32), WRITTEN | OPTIONAL);
  PARAMETER(attention, page_table, bsk_dense(it->size.batch, pages, BSK_I32), 0);
  POINTER(attention, page_table, dense(it, 1, pages, BSK_I32), READ);
  CHOICE(attention, lengths, BSK_LENGTHS_KEYS);
  POINTER(attention, key_lengths, dense(it, 1, 1, BSK_I32), READ);
}

void paged_attention(call *it, int32_t block) {
  attend_to_pool(it, bsk_grid(it->size.rows, it->size.cols, block), BSK_BF16);
}

void e4m3_attention(call *it, int32_t block) {
  attend_to_pool(it, bsk_grid_rectangular(it->size.rows, it->size.cols, 32, block), BSK_F8_E4M3);
  POINTER(attention, key_scales, bsk_dense(1, 1, BSK_F32), READ | OPTIONAL);
  POINTER(attention, value_scales, bsk_dense(1, 1, BSK_F32), READ | OPTIONAL);
}

// With one head, the memory is that of a batch whose sequences the offsets cut otherwise.
#define PACKED(op, name, traits)                                                                   \
  (PARAMETER(op, name, bsk_dense(it->size.batch * it->size.rows, it->size.width, BSK_BF16), 0),    \
   POINTER(op, name, tall(it, BSK_BF16), traits))

#define PACKED_ATTENTION(op, results, keys)                                                        \
  start_##op(it);                                                                                  \
  use_layout(it, bsk_grid(it->size.rows + 128, keys, block));                                      \
  PACKED(op, q, READ), PACKED(op, k, READ), PACKED(op, v, READ), PACKED(op, out, results);         \
  POINTER(op, lse, column(it, BSK_F32), (results) == READ ? READ : WRITTEN | OPTIONAL);            \
  CHOICE(op, packing, BSK_PACKED_BOTH);                                                            \
  it->params.op.sequences = (int32_t)it->size.batch;                                               \
  POINTER(op, query_offsets, bsk_dense(1, it->size.batch + 1, BSK_I32), READ | SEQUENCES);         \
  POINTER(op, key_offsets, bsk_dense(1, it->size.batch + 1, BSK_I32), READ | SEQUENCES)

// With more keys, decoding would split the rows of a short batch only, and so round otherwise.
void packed_attention(call *it, int32_t block) {
  PACKED_ATTENTION(attention, WRITTEN, it->size.cols);
}

void packed_attention_backward(call *it, int32_t block) {
  PACKED_ATTENTION(attention_backward, READ, it->size.cols + 128);
  PACKED(attention_backward, d_out, READ), PACKED(attention_backward, d_q, WRITTEN);
  PACKED(attention_backward, d_k, WRITTEN), PACKED(attention_backward, d_v, WRITTEN);
  POINTER(attention_backward, d_lse, column(it, BSK_F32), READ | OPTIONAL);
}

void low_block_attention_backward(call *it, int32_t block) {
  const bsk_operand queries = tall(it, BSK_F16), keys = deep(it, BSK_F16);
  start_attention_backward(it);
  use_layout(it, bsk_grid_rectangular(it->size.rows, it->size.cols, 8, block));
  OPERAND(attention_backward, q, queries, READ), OPERAND(attention_backward, k, keys, READ);
  OPERAND(attention_backward, v, keys, READ), OPERAND(attention_backward, out, queries, READ);
  POINTER(attention_backward, lse, column(it, BSK_F32), READ);
  OPERAND(attention_backward, d_out, queries, READ);
  OPERAND(attention_backward, d_q, queries, WRITTEN);
  OPERAND(attention_backward, d_k, keys, WRITTEN), OPERAND(attention_backward, d_v, keys, WRITTEN);
}

// With a soft cap, sinks, a mask of keys, and a relative bias for each query.
#define SCORED_ATTENTION(op, type, results)                                                        \
  start_##op(it);                                                                                  \
  use_layout(it, bsk_grid(it->size.rows, it->size.cols, block));                                   \
  OPERAND(op, q, tall(it, type), READ), OPERAND(op, k, deep(it, type), READ);                      \
  OPERAND(op, v, deep(it, type), READ), OPERAND(op, out, tall(it, type), results);                 \
  POINTER(op, lse, column(it, BSK_F32), (results) == READ ? READ : WRITTEN | OPTIONAL);            \
  OPERAND(op, mask, dense(it, 1, it->size.cols, BSK_U8), READ);                                    \
  OPERAND(op, relative_bias, dense(it, it->size.rows, 24, type), READ);                            \
  POINTER(op, sinks, bsk_dense(1, 1, BSK_F32), (results) == READ ? READ : READ | OPTIONAL);        \
  CHOICE(op, precision, 0);                                                                        \
  it->params.op.relative_origin = 8, it->params.op.soft_cap = 30

void scored_attention(call *it, int32_t block) { SCORED_ATTENTION(attention, BSK_F32, WRITTEN); }

void scored_attention_backward(call *it, int32_t block) {
  SCORED_ATTENTION(attention_backward, BSK_BF16, READ);
  OPERAND(attention_backward, d_out, tall(it, BSK_BF16), READ);
  OPERAND(attention_backward, d_q, tall(it, BSK_BF16), WRITTEN);
  OPERAND(attention_backward, d_k, deep(it, BSK_BF16), WRITTEN);
  OPERAND(attention_backward, d_v, deep(it, BSK_BF16), WRITTEN);
  POINTER(attention_backward, d_relative_bias, it->params.attention.relative_bias,
          WRITTEN | OPTIONAL);
  POINTER(attention_backward, d_sinks, bsk_dense(1, 1, BSK_F32), WRITTEN | OPTIONAL | TOTAL);
}

void attention_merge(call *it, int32_t block) {
  (void)block;
  START(attention_merge);
  OPERAND(attention_merge, a, tall(it, BSK_F32), READ | IN_PLACE);
  OPERAND(attention_merge, b, tall(it, BSK_BF16), READ);
  OPERAND(attention_merge, out, tall(it, BSK_F32), WRITTEN);
  OPERAND(attention_merge, a_lse, column(it, BSK_F32), READ | IN_PLACE);
  OPERAND(attention_merge, b_lse, column(it, BSK_F32), READ | IN_PLACE);
  OPERAND(attention_merge, lse, column(it, BSK_F32), WRITTEN | OPTIONAL);
}
