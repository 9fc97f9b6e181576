// What was asked of a topology's builder, checked.
#pragma once

#include "host_device/topology_build.h"

typedef struct bsk_topology_problem {
  bsk_topology_params asked;
  bsk_topology_call call; // but for `always` and what a run adds
  bool can_overflow;      // a pattern, even though each of its rows fits
} bsk_topology_problem;

bsk_status bsk_topology_problem_init(const bsk_topology_params *params,
                                     bsk_topology_problem *problem);
