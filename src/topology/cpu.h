#pragma once

#include "host_device/topology_build.h"

// One step of a build, on host memory.
void bsk_topology_on_cpu(const bsk_topology_call *call, bsk_topology_step step);
