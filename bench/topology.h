// A layout's blocks as a step would hold them: unsorted lists on the device, and the run that
// builds their topology.
#pragma once

#include "bench.h"

typedef struct bench_topology {
  bsk_layout *layout; // dynamic, with room for the longest row and the fullest pattern
  bsk_plan *plan;
  bsk_topology_args args;
  void *data;
} bench_topology;

// Plans the run and allocates its memory, all but the source. `params` lacks its layout.
bool bench_plan_topology(bench *on, bsk_block_grid grid, const bsk_capacity *capacity,
                         bsk_topology_params params, bench_topology *topology);

// The same from shuffled lists of an ordinary layout's columns. It does not build the topology.
bool bench_list_topology(bench *on, const bsk_layout *layout, bsk_traversal traversal,
                         bench_topology *topology);

bool bench_build_topology(const bench_topology *topology, bsk_stream stream);

// The median time of what `queue` launches: as one CUDA graph, or on the CPU as it is.
bool bench_time_step(bench *on, bool (*queue)(const void *closure, bsk_stream stream),
                     const void *closure, timing *median);
