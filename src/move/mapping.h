// What a mapping asks of two sets of extents.
#pragma once

#include "host_device/move.h"

// Works out the factors, or refuses extents that the mapping cannot relate.
bsk_status bsk_relate_extents(bsk_mapping mapping, bsk_place in, bsk_place out, bsk_place_map *map);
