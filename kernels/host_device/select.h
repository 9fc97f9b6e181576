// The tiles of the forward pass for many queries that each select their own blocks, as in NSA.
//
// Decoding each query alone would load a block once for every query that lists it, which is more
// than L2 delivers. So a CTA takes the strips of neighbouring queries, and loads each 64 keys that
// any of them lists once. A strip is a tile of decode.h with at most 16 rows.
//
//     strip 0   x . . x        key     0   64  192
//     strip 1   . x . x        users  01   10   11
#pragma once

#include "host_device/decode.h"

enum { BSK_SELECT_STRIPS = 12, BSK_NO_KEY = INT32_MAX };

typedef struct bsk_select_call {
  bsk_tensor_map cols[2]; // k and v
  bsk_decode_call decode; // its tiling is that of a strip, but counts whole tiles
} bsk_select_call;

BSK_INLINE bsk_walk_item bsk_select_item(const bsk_decode_call *decode, int32_t index) {
  const bsk_attention_call *call = &decode->call;
  bsk_walk_item item = bsk_tile_of_batch(call, BSK_BY_QUERIES, index, call->key_heads, 1,
                                         BSK_SELECT_STRIPS * decode->tiling.tokens);
  item.head *= call->group;
  return item;
}

// It may have no rows.
BSK_INLINE bsk_decode_rows bsk_select_rows(const bsk_decode_call *decode, bsk_walk_item item,
                                           int32_t strip) {
  item.row += strip * decode->tiling.tokens;
  return bsk_decode_rows_of(decode, item);
}

// A strip's way through its blocks, which are at least BSK_STEP wide.
typedef struct bsk_key_cursor {
  bsk_entry_range entries;
  int32_t key; // the first of its next step, or BSK_NO_KEY
} bsk_key_cursor;

BSK_INLINE void bsk_enter_block(const bsk_view *layout, bsk_key_cursor *at) {
  at->key = at->entries.first < at->entries.end
                ? layout->columns[at->entries.first++] * layout->block_width
                : BSK_NO_KEY;
}

BSK_INLINE bsk_key_cursor bsk_first_keys(const bsk_decode_call *decode, bsk_decode_rows rows) {
  bsk_key_cursor at = {{0, 0}, 0};
  if (rows.count > 0) at.entries = bsk_decode_tile_of(decode, rows.first).entries;
  bsk_enter_block(&decode->call.layouts[BSK_BY_QUERIES], &at);
  return at;
}

BSK_INLINE void bsk_next_keys(const bsk_view *layout, bsk_key_cursor *at) {
  at->key += BSK_STEP;
  if (bsk_col_in_block(layout, at->key) == 0) bsk_enter_block(layout, at);
}

// The keys whose scores need no masking in any of the rows.
BSK_INLINE bsk_range bsk_unmasked_keys(const bsk_attention_call *call, bsk_decode_rows rows) {
  const bsk_band band = bsk_band_of(call, BSK_BY_QUERIES, rows.first.batch);
  const int32_t last = rows.first.row + rows.count / rows.heads - 1;
  bsk_range keys = {0, 0};
  if (call->mask.data || call->bias.data || call->relative.data || call->key_block_lengths ||
      last >= band.rows)
    return keys;
  keys.first = bsk_band_reach(band, last, 1).first;
  keys.end = bsk_band_reach(band, rows.first.row, 1).end;
  return keys;
}

BSK_BEGIN_DECLS
extern const bsk_attention_kernels bsk_attention_sm90_select;
BSK_END_DECLS
