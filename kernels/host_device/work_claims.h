// Sharing out the work of persistent workers that start late, as those do whose SM another stream
// holds. A tile's result does not depend on who computes it.
//
// Each work list has a counter, which starts at 0:
//
//     0 -------------------> CLOSED     its worker is on time, and follows the list alone
//     0 -> OPEN -> ... ----> CLOSED     any worker draws tickets, one for each tile
//
// Worker 0 opens the lists that nobody has closed after a short while. A worker that is late, or at
// the end of its own list, draws from those. So an idle GPU keeps the order that the host chose.
// Lists that nobody could balance, as those of a topology with uneven rows, start open.
#pragma once

#include "host_device/tile_scheduler.h"

enum { BSK_LIST_OPEN = 1, BSK_TICKET = 2, BSK_LIST_CLOSED = 1 << 30 };

// The tile that a ticket stands for.
typedef struct bsk_claim {
  bsk_work_cursor at;
  int32_t list, ticket; // the list is -1 before the first claim
} bsk_claim;

// Moves a worker's claim to the ticket that it drew, when the list's counter stood at `counter`.
// False if the list has no more tiles.
BSK_INLINE bool bsk_redeem(const bsk_product *product, const bsk_work_lists *lists, int32_t list,
                           int32_t counter, bsk_claim *claim) {
  if (counter >= BSK_LIST_CLOSED) return false;
  if (claim->list != list) {
    const bsk_claim first = {{list, 0}, list, 0};
    *claim = first;
  }
  for (; bsk_cursor_find(product, lists, list, &claim->at); claim->ticket++) {
    if (claim->ticket == counter / BSK_TICKET) return true;
    bsk_cursor_advance(lists, &claim->at);
  }
  return false;
}
