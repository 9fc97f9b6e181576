// What a matmul's worker does to one tile, whichever way it came by it: loading, multiplying,
// split-K and storing.
#pragma once

#include "host_device/matmul_sm90.h"
#include "model/model.h"

enum { MOST_TILE_ROWS = 512, MOST_TILE_COLS = 256, MOST_DEPTH = 256 };

typedef struct model_tile {
  const bsk_product *product;
  const bsk_sm90_product *maps; // NULL without TMA
  bsk_tile at;
  int rows, cols;
} model_tile;

typedef enum model_input { INPUT_A, INPUT_B } model_input;

// Rows of A or columns of B, over one step's k.
typedef struct model_load {
  model_input input;
  int first, count; // in the tile
  int block, row;   // where they lie: the packed block, and the first row in the matrix
  int k, depth;
} model_load;

// A rectangle of the tile, and its place in the output.
typedef struct model_store {
  int y, x, rows, cols;
  int block, row, col;
} model_store;

void model_start_tile(const model_tile *tile);

// By addresses, with zeros beyond the matrix. A may be compressed.
void model_copy(const model_tile *tile, model_load load);

// As one box of the input's tensor map. `corner` may be NULL for the usual one.
void model_load_box(const model_tile *tile, model_load load, const bsk_corner *corner);

// Adds the product of what was last loaded, for `count` rows from `first` on.
void model_multiply(int first, int count, int depth);

// Passes a split tile's sums through the workspace. Returns whether this worker stores the tile.
bool model_join_parts(const model_tile *tile);

// The rectangle is one box if the launch stores by boxes of 16-bit elements.
void model_store_results(const model_tile *tile, model_store store);
