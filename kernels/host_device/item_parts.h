// Splitting the long items of a walk: in the forward pass a global block's row, and by keys a
// column that every query picks.
//
// Workers take the parts, and then the items that are whole; those that are longer than half a
// fine part go ahead. A part visits its share of its heads' spans, and leaves its sums in f32. A
// later launch joins the parts in order.
//
//     items     A B | C D E           the split ones come first
//     tasks     A0 A1 A2 B0 B1 | C D E
//     tickets   C | A0 A1 A2 B0 B1 | D E
#pragma once

#include "host_device/kv_iterator.h"

// An item is split if it has more blocks than a worker's share of all with a margin, and than this.
enum { BSK_LONGEST_SHORT_ITEM = 32 };

BSK_INLINE int64_t bsk_worker_share(int64_t total_cost, int32_t workers, int32_t margin) {
  const int64_t share = (total_cost + workers - 1) / workers + margin;
  return share > BSK_LONGEST_SHORT_ITEM ? share : (int64_t)BSK_LONGEST_SHORT_ITEM;
}

// Parts are at most half a share, so that they even out. Where heads share their keys, all items by
// keys may be split, with no short ones to fill the last wave; so those parts are fine: a quarter
// on average.
BSK_INLINE bool bsk_has_fine_parts(const bsk_walk *walk) { return walk->phase_shift > 0; }

BSK_INLINE int32_t bsk_longest_part(const bsk_walk *walk, int64_t share) {
  const int64_t longest = (share + 1) / (bsk_has_fine_parts(walk) ? 4 : 2);
  return longest > BSK_LONGEST_SHORT_ITEM / 2 ? (int32_t)longest : BSK_LONGEST_SHORT_ITEM / 2;
}

// There are no more for each share.
BSK_INLINE int32_t bsk_parts_per_share(const bsk_walk *walk) {
  return bsk_has_fine_parts(walk) ? 8 : 3;
}

BSK_INLINE int32_t bsk_parts_of(const bsk_walk *walk, int32_t cost, int64_t share) {
  const int32_t longest = bsk_longest_part(walk, share), shift = walk->phase_shift;
  return cost > share ? (((cost - 1) / longest >> shift) + 1) << shift : 1;
}

// What ordering needs to know of all items' costs.
typedef struct bsk_cost_summary {
  int32_t most;
  float mean;
  int64_t share; // above which an item is split
} bsk_cost_summary;

BSK_INLINE bool bsk_precedes_parts(const bsk_walk *walk, int32_t cost, bsk_cost_summary all) {
  return bsk_has_fine_parts(walk) && all.most > all.share && cost <= all.share &&
         cost > bsk_longest_part(walk, all.share) / 2;
}

BSK_INLINE bsk_item_part bsk_part_of(bsk_walk_item item, int32_t which, int32_t count) {
  const bsk_item_part part = {item, (uint16_t)which, (uint16_t)count};
  return part;
}

BSK_INLINE int32_t bsk_task_count(const bsk_attention_call *call, bsk_side side) {
  const int32_t items = call->walks[side].item_count;
  return call->splits ? items - call->splits->items + call->splits->parts : items;
}

// By keys.
BSK_INLINE int32_t bsk_task_of_ticket(const bsk_attention_call *call, int32_t ticket) {
  if (!call->splits || ticket >= call->splits->ahead + call->splits->parts) return ticket;
  if (ticket < call->splits->ahead) return ticket + call->splits->parts;
  const int32_t shift = call->walks[BSK_BY_KEYS].phase_shift, part = ticket - call->splits->ahead;
  const int32_t in_phase = call->splits->parts >> shift;
  return (part % in_phase << shift) + part / in_phase;
}

BSK_INLINE bool bsk_is_part(const bsk_attention_call *call, int32_t task) {
  return call->splits && task < call->splits->parts;
}

BSK_INLINE bsk_walk_item bsk_item_of_task(const bsk_attention_call *call, bsk_side side,
                                          int32_t task) {
  if (bsk_is_part(call, task)) return call->parts[task].item;
  if (call->splits) task += call->splits->items - call->splits->parts;
  return call->walks[side].items[task];
}

// By keys, the parts start in 1, 2 or 4 phases, each over its own heads of every group. Parts over
// all heads would bring all of Q, d_out and d_q through L2 in each wave. A phase takes half of the
// heads that are left, and the last one all, so that short parts even out the finish.
BSK_INLINE bsk_range bsk_heads_of_task(const bsk_attention_call *call, int32_t task,
                                       bsk_walk_item item) {
  const int32_t last =
      bsk_is_part(call, task) ? (1 << call->walks[BSK_BY_KEYS].phase_shift) - 1 : 0;
  const int32_t phase = task & last, left = call->group >> phase,
                end = (item.head + 1) * call->group;
  const bsk_range heads = {end - left, phase == last ? end : end - left / 2};
  return heads;
}

// Cuts a head's spans down to a task's. The shares rotate, in case there are fewer spans than
// parts.
BSK_INLINE void bsk_keep_share(const bsk_attention_call *call, bsk_side side, int32_t task,
                               int32_t head, bsk_kv_iterator *spans) {
  if (!bsk_is_part(call, task)) return;
  const int32_t shift = side == BSK_BY_KEYS ? call->walks[side].phase_shift : 0;
  const uint32_t parts = call->parts[task].count >> shift;
  const uint32_t which = ((call->parts[task].which >> shift) + head) % parts;
  const uint32_t each = spans->count / parts, extra = spans->count % parts;
  spans->first += (int32_t)(which * each + (which < extra ? which : extra));
  spans->count = (int32_t)(each + (which < extra));
}

// By keys, a part's sums are [d_k, d_v][row of the tile][part_width].
BSK_INLINE float *bsk_part_sums(const bsk_attention_call *call, int32_t part, int32_t gradient,
                                int32_t row) {
  return call->part_sums +
         (((int64_t)part * 2 + gradient) * call->part_rows + row) * call->part_width;
}

// In the forward pass each row of a part is `part_width` weighted sums, not yet divided, and then
// these. A log-sum-exp in their place would lose the sum beside a large maximum.
enum { BSK_ROW_MAX, BSK_ROW_SUM, BSK_ROW_STATE = 4 };

BSK_INLINE float *bsk_partial_row(const bsk_attention_call *call, int32_t part, int32_t row) {
  return call->part_sums +
         ((int64_t)part * call->part_rows + row) * (call->part_width + BSK_ROW_STATE);
}

// Each has a CTA for each part that there may be.
BSK_BEGIN_DECLS
extern const bsk_kernel bsk_attention_add_parts_kernel, bsk_attention_merge_parts_kernel;
BSK_END_DECLS
