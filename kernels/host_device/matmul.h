// What the host hands to the matmul kernels.
//
// Kernels see a normalised product: if just one input is sparse, it is A. B is given as its
// transpose, so that both inputs have k along their rows.
#pragma once

#include <bsk/matmul.h>

#include "host_device/view.h"

// The side of the smallest block. Every path works in squares of it, or in multiples.
enum { BSK_PATCH = 16 };

// A scale or bias: the value for (row, col) is data[row * row_step + col * col_step].
typedef struct bsk_matmul_vector {
  const void *data; // NULL if there is none
  int32_t row_step, col_step;
} bsk_matmul_vector;

BSK_INLINE bool bsk_is_gradient(bsk_activation activation) {
  return activation >= BSK_ACTIVATION_RELU_GRADIENT;
}

typedef struct bsk_epilogue {
  void *out, *pre_activation;
  const void *saved_input; // NULL unless the activation is a gradient
  bsk_matmul_vector scales[2], bias;
  bsk_type bias_type;
  bsk_activation activation;
  float alpha, beta, relu_limit;
  bool plain;        // float sums times alpha and nothing else, with no padding to clear
  bool plain_inside; // the same, but for the padding of a sparse output's edge blocks
  bool wide_store;   // the output and its strides are aligned to 8 bytes
} bsk_epilogue;

// The part of the work that the layouts fix: one tile of a sparse output, or one row of tiles of a
// dense one, with a stretch of k. A run repeats it for every slab, which is a column of tiles in
// one of the matrices that share a pattern. Tables thus cover the sparse dimensions only.
//
//                A's entries       slab 0  slab 1  slab 2
//     item 0     x . x .          [ tile ][ tile ][ tile ]
//     item 1     . x x x          [ tile ][ tile ][ tile ]
typedef struct bsk_work_item {
  int32_t batch, head;        // 0 at a level where no layout has patterns
  int32_t tile_row, tile_col; // the column is 0 if the output is dense
  int32_t block;              // the packed block of a sparse output that holds the tile
  int32_t gathered;           // a tile of scattered rows has this record instead of those three
  int32_t first, count;       // its stretch of the kernel's table along k; unused if A is dense
  int16_t part, parts;        // split-K: it takes this share of the stretch
  int32_t slot;               // split-K: where the tile's part 0 lies in a slab's workspace
} bsk_work_item;

// Tables made from a topology have room for its capacity, and fill what is left with such items.
BSK_INLINE bool bsk_is_idle(const bsk_work_item *item) { return item->parts == 0; }

typedef enum bsk_split_phase {
  BSK_SPLIT_LAST_ADDS, // each part is stored and counted, and the last to arrive adds them
  BSK_SPLIT_STORE,     // each part is stored
  BSK_SPLIT_ADD,       // nothing is multiplied; part 0 adds what an earlier launch stored
  BSK_SPLIT_OFF        // there is no workspace: part 0 takes the whole range
} bsk_split_phase;

typedef struct bsk_split {
  bsk_split_phase phase;
  int32_t slots;     // per slab
  void *partials;    // [slab][slot][one tile of sums]
  int32_t *arrivals; // [slab][slot][BSK_SPLIT_WARPS], zero at the start
} bsk_split;

enum { BSK_SPLIT_WARPS = 32 }; // the most that work on one tile

typedef struct bsk_product {
  bsk_view a, b, out;
  const void *a_data, *b_data;
  bool a_is_k_major, b_is_k_major, out_is_row_major;
  bool a_is_read_once; // by one tile, so L2 need not keep it
  bsk_precision precision;
  bsk_epilogue epilogue;
  bsk_split split;
  int32_t *claims; // a persistent kernel's counters, zero at the start; NULL if it claims nothing

  const bsk_work_item *items;
  int32_t item_count;
  int32_t tile_rows;
  int32_t raster_group; // columns of tiles that all items finish before the next ones start
  int64_t col_tiles;    // 1 if the output is sparse
  int64_t slab_heads;   // heads that share a pattern
  int64_t slabs;        // col_tiles * slab_heads * the batch entries that share a pattern
} bsk_product;

// What a kernel is built for. The kernel takes its constants from this, and the host its tables.
typedef struct bsk_matmul_shape {
  int32_t rows, cols;                 // of one CTA's tile
  int32_t cluster_rows, cluster_cols; // CTAs of a cluster, down and across; 0 means 1
  int32_t warps_down, warps_across;   // that multiply
  int32_t depth_bytes, stages;        // k in one stage of the pipeline, and the stages
  int32_t out_buffers;                // in shared memory, for each warpgroup's results
  int32_t block;                      // the one block size of A that it takes, or 0
  int32_t residents;                  // CTAs that fit on an SM, which caps the registers
  int32_t saturating;                 // CTAs that keep an SM busy; 0 if it never splits k
} bsk_matmul_shape;

// Declares a kernel, and its shape as `name`_shape.
#define BSK_MATMUL_KERNEL(name, ...)                                                               \
  BSK_CONSTANT bsk_matmul_shape name##_shape = {__VA_ARGS__};                                      \
  extern const bsk_kernel name

BSK_CONSTANT_FUNCTION int32_t bsk_cluster_rows(bsk_matmul_shape shape) {
  return shape.cluster_rows ? shape.cluster_rows : 1;
}
BSK_CONSTANT_FUNCTION int32_t bsk_cluster_cols(bsk_matmul_shape shape) {
  return shape.cluster_cols ? shape.cluster_cols : 1;
}

BSK_BEGIN_DECLS
BSK_MATMUL_KERNEL(bsk_matmul_generic, .rows = BSK_PATCH, .cols = BSK_PATCH);
BSK_END_DECLS
