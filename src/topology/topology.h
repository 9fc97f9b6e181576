// What an operation needs to run on a topology.
//
// While planning, it opts in by checking an operand with bsk_check_operand and BSK_TAKES_DYNAMIC.
// Such a layout has no `starts` or `columns`, and its `blocks` is the capacity, from which strides,
// sizes and grids follow. bsk_plan_view leaves its view without arrays.
//
// A run checks its pointer as a region of bsk_topology_operand, and points its views at it. Kernels
// learn the count on the device, and must touch no entry, place or block past it.
#pragma once

#include "host_device/topology.h"
#include "layout/layout.h"
#include "plan/regions.h"

// The memory of a topology, for a plan to keep. It has no format unless the layout is dynamic, so
// that a run must then pass NULL. `layout` may be NULL.
bsk_operand bsk_topology_operand(const bsk_layout *layout);

// Where the arrays of a dynamic layout's topology lie. It reads nothing.
bsk_topology_arrays bsk_topology_at(const bsk_layout *layout, const void *topology);

// Gives an operand's view its arrays, by columns if it is transposed. It does nothing unless the
// operand's layout is dynamic.
void bsk_view_topology(bsk_view *view, const bsk_operand *operand, const void *topology);
