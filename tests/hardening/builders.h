// Every function that makes a layout, behind one signature.
#pragma once

#include "topology/twin.h"

// What the builders read, for a grid of 2 x 2 blocks of 16.
typedef struct sources {
  bsk_context *context;
  bsk_layout *layout;
  tensor values; // of i32, so they serve as indices too
  twin dynamic;
} sources;

sources sources_new(bsk_context *context);
void sources_free(sources *from);

enum { BUILDERS = 21, GRID_BUILDERS = 15 }; // the first ones take a grid

bsk_status build_layout(int which, const sources *from, bsk_block_grid grid, bsk_layout **layout);
