// The teams of a persistent CTA, and how they claim their items.
#pragma once

#include "attention/kv_iterator.cuh"
#include "host_device/item_parts.h"

namespace bsk {

constexpr int WARPGROUP_ROWS = 64;

// Who a warp is, in a CTA with tiles of ROWS rows.
template <int ROWS> struct Role {
  static constexpr int TEAMS = 2 * WARPGROUP_ROWS / ROWS, TEAM_WARPS = ROWS / BSK_STRIP;
  int warp = uniform(threadIdx.x / WARP);

  BSK_DEVICE bool in_producer_group() const { return warp < 4; }
  BSK_DEVICE bool founds_team() const { return warp < TEAMS; }
  BSK_DEVICE int consumer() const { return warp - 4; }
  BSK_DEVICE int team() const { return (warp < 4 ? warp : consumer() / TEAM_WARPS) % TEAMS; }
  BSK_DEVICE int strip_row() const { return consumer() % TEAM_WARPS * BSK_STRIP; }
  BSK_DEVICE int warpgroup() const { return strip_row() / WARPGROUP_ROWS; } // within its team
};

static_assert(Role<bsk_attention_sm90_64_shape.tile_rows>::TEAMS ==
              bsk_attention_sm90_64_shape.teams);
static_assert(Role<bsk_attention_sm90_128_shape.tile_rows>::TEAMS ==
              bsk_attention_sm90_128_shape.teams);

// A team's first task is fixed, and it claims the later ones as it becomes free. There is no
// counter if the first tasks are all. Calls visit(task, item).
template <bsk_side SIDE, bool TAKES_PARTS, int ROWS, class Visit>
BSK_DEVICE void for_each_task(const bsk_attention_call &call, Role<ROWS> role, Visit visit) {
  for (unsigned ticket = role.team() * gridDim.x + blockIdx.x;
       ticket < (TAKES_PARTS ? bsk_task_count(&call, SIDE) : call.walks[SIDE].item_count);) {
    const int task =
        TAKES_PARTS && SIDE == BSK_BY_KEYS ? bsk_task_of_ticket(&call, ticket) : ticket;
    const bsk_walk_item item =
        TAKES_PARTS ? bsk_item_of_task(&call, SIDE, task) : call.walks[SIDE].items[task];
    if (item.row == BSK_NO_ROW) break;
    visit(task, item);
    if (!call.claimed) break;
    if (lane_index() == 0) ticket = atomicAdd(call.claimed + SIDE, 1);
    ticket = uniform(ticket) + Role<ROWS>::TEAMS * gridDim.x;
  }
}

} // namespace bsk
