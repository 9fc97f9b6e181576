// Where a sequence's tokens and tiles lie, whether its tensors are padded, packed or paged.
#pragma once

#include "host_device/attention.h"

enum { BSK_NO_PAGE = -1 };

BSK_INLINE int32_t bsk_page_of(const bsk_attention_call *call, int32_t batch, int32_t key) {
  const bsk_page_table *table = &call->page_table;
  if (key >= call->keys) return BSK_NO_PAGE;
  const int32_t page = table->pages[batch * table->batch_stride + (key >> table->shift)];
  return page >= 0 && page < table->count ? page : BSK_NO_PAGE;
}

// A matrix of a tensor's batch, or BSK_NO_PAGE; and a row of it.
typedef struct bsk_token_place {
  int32_t matrix, row;
} bsk_token_place;

// The tokens of a strip are always adjacent rows.
BSK_INLINE bsk_token_place bsk_place_token(const bsk_attention_call *call, bsk_side side,
                                           int32_t batch, int32_t token) {
  bsk_token_place place = {batch, token};
  if (side == BSK_BY_KEYS && call->page_table.pages) {
    place.matrix = bsk_page_of(call, batch, token);
    place.row &= (1 << call->page_table.shift) - 1;
  } else {
    place.row += bsk_sequence_of(call, side, batch).first;
  }
  return place;
}

// Of the token's first element.
BSK_INLINE int64_t bsk_token_offset(const bsk_view *view, bsk_token_place place, int32_t head) {
  return bsk_view_matrix(view, place.matrix, head) + place.row * view->row_stride;
}

// The same for a tensor that is not paged.
BSK_INLINE int64_t bsk_row_offset(const bsk_attention_call *call, bsk_side side,
                                  const bsk_view *view, bsk_walk_item at) {
  const bsk_token_place place = {at.batch, bsk_sequence_of(call, side, at.batch).first + at.row};
  return bsk_token_offset(view, place, at.head);
}

BSK_INLINE float bsk_head_scale(const float *scales, int32_t key_head) {
  return scales ? scales[key_head] : 1;
}

BSK_INLINE int32_t bsk_tiles_of_sequence(const bsk_attention_call *call, bsk_side side,
                                         int32_t tile_rows) {
  return (bsk_most_tokens(call, side) + tile_rows - 1) / tile_rows;
}

// Tiles are counted in slots where that is fewer than if every sequence were the longest.
BSK_INLINE bool bsk_counts_slots(const bsk_attention_call *call, bsk_side side, int32_t tile_rows) {
  return call->packed[side] &&
         bsk_slot_count(call, side, tile_rows) <
             (int64_t)call->batch * bsk_tiles_of_sequence(call, side, tile_rows);
}

// Over the whole batch.
BSK_INLINE int64_t bsk_tiles_of_head(const bsk_attention_call *call, bsk_side side,
                                     int32_t tile_rows) {
  if (bsk_counts_slots(call, side, tile_rows)) return bsk_slot_count(call, side, tile_rows);
  return (int64_t)call->batch * bsk_tiles_of_sequence(call, side, tile_rows);
}

BSK_INLINE bsk_walk_item bsk_tile_in_slot(const bsk_attention_call *call, bsk_side side,
                                          int32_t slot, int32_t head, int32_t tile_rows) {
  bsk_walk_item tile = {0, head, 0};
  for (int32_t end = call->batch; end - tile.batch > 1;) {
    const int32_t middle = tile.batch + (end - tile.batch) / 2;
    if (bsk_first_slot(call, side, middle, tile_rows) <= slot)
      tile.batch = middle;
    else
      end = middle;
  }
  const int32_t tiles_before = slot - bsk_first_slot(call, side, tile.batch, tile_rows);
  tile.row = bsk_clamp(tiles_before, -1, BSK_MAX_TOKENS / tile_rows) * tile_rows;
  return tile;
}

// Tile `index` of heads x bsk_tiles_of_head. In slots, `adjacent_heads` of them run fastest.
BSK_INLINE bsk_walk_item bsk_tile_of_batch(const bsk_attention_call *call, bsk_side side,
                                           int32_t index, int32_t heads, int32_t adjacent_heads,
                                           int32_t tile_rows) {
  bsk_walk_item tile;
  if (bsk_counts_slots(call, side, tile_rows)) {
    const int32_t slots = bsk_slot_count(call, side, tile_rows), place = index / adjacent_heads;
    tile = bsk_tile_in_slot(call, side, place % slots,
                            place / slots * adjacent_heads + index % adjacent_heads, tile_rows);
  } else {
    tile = bsk_tile_at(index, heads, bsk_tiles_of_sequence(call, side, tile_rows), tile_rows);
  }
  if (tile.row < 0 || tile.row >= bsk_sequence_of(call, side, tile.batch).tokens)
    tile.row = BSK_NO_ROW;
  return tile;
}
