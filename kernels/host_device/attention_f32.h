// What the host knows of the kernels that multiply f32 on tensor cores.
#pragma once

#include "host_device/kv_iterator.h"

enum {
  BSK_F32_HEAD_SIZE = 128, // at most
  BSK_F32_ROWS = 64,       // of a CTA
  BSK_F32_COLS = 32,       // of a step
  BSK_F32_ROUND = 16       // the matrices whose tiles are sorted together
};

#define BSK_F32_SHARED_BYTES(row_tiles)                                                            \
  (((row_tiles) * BSK_F32_ROWS + 2 * BSK_F32_COLS) * (4 * BSK_F32_HEAD_SIZE + BSK_CHUNK_BYTES))

// Causality gives the last queries and the first keys the most work, so within a round those start
// first. More matrices at once would push each other's columns out of L2.
BSK_INLINE bsk_walk_item bsk_f32_rows_of_cta(const bsk_attention_call *call, bsk_side side,
                                             int32_t cta) {
  if (!bsk_counts_slots(call, side, BSK_F32_ROWS)) {
    const int32_t tiles = bsk_tiles_of_sequence(call, side, BSK_F32_ROWS);
    const int32_t matrices = call->batch * (side == BSK_BY_KEYS ? call->key_heads : call->heads);
    const int32_t first = cta / tiles / BSK_F32_ROUND * BSK_F32_ROUND, place = cta - first * tiles;
    const int32_t count = bsk_clamp(matrices - first, 1, BSK_F32_ROUND), turn = place / count;
    cta = (first + place % count) * tiles + (side == BSK_BY_KEYS ? turn : tiles - 1 - turn);
  }
  return bsk_rows_of_cta(call, side, cta, BSK_F32_ROWS);
}

// By task, up to BSK_TASK_D_KEYS.
BSK_BEGIN_DECLS
extern const bsk_kernel bsk_attention_f32_kernels[3];
BSK_END_DECLS
