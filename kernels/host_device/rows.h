// What the host hands to softmax, its gradient and the reductions. row_share.h says how their
// threads divide a row.
#pragma once

#include <bsk/reduce.h>

#include "host_device/squares.h"

enum {
  BSK_SOFTMAX_PIECES = 4, // that a thread keeps in registers
  BSK_SOFTMAX_THREADS = 1024,
  BSK_SOFTMAX_STATIC_BYTES = 2 * BSK_SOFTMAX_THREADS * sizeof(float), // of shared memory
  BSK_REDUCE_PIECES = 8,                                              // that a thread has in flight
  BSK_REDUCE_THREADS = 256,
  BSK_SKEW_PIECES = 8, // a cache line, at which skewed pieces start if a row has the threads
  BSK_LONGEST_CHUNKED_ROW = 1 << 30
};

typedef struct bsk_strip {
  alignas(16) int64_t row; // its first
  int32_t batch, head;     // of its pattern
  int32_t first, end;      // its block row's entries
  int32_t row_shift;       // the logarithm of the threads' rows
} bsk_strip;

// How a block row of any length is cut into strips. Each of these is a logarithm.
typedef struct bsk_strip_rule {
  int32_t threads;    // of a CTA
  int32_t elements;   // of a row, that one thread should get
  int32_t least_rows; // of the threads
  int32_t strips;     // that a topology's block rows each get, enough for the longest
} bsk_strip_rule;

// What a CTA on a topology needs to find its block row.
typedef struct bsk_stacking {
  uint32_t block_rows, heads; // of a pattern, and of the layout
} bsk_stacking;

typedef struct bsk_row_partition {
  const bsk_strip *strips; // NULL if dense, where they are all alike, and on a topology
  int64_t strips_per_slab, slab_heads;
  int32_t lane_shift; // the logarithm of the threads side by side in a segment
  int32_t row_shift;  // of dense strips
  int32_t parts;      // CTAs that share a strip
  bsk_strip_rule rule;
  bsk_stacking stacking;
  bool hides; // some threads may meet an edge or a mask
} bsk_row_partition;

typedef struct bsk_softmax_call {
  bsk_array in, gradient, out; // x, nothing and y; or y, dy and dx
  bsk_row_partition partition;
  int64_t diagonal; // row i sees the columns up to i + diagonal
  float scale;
} bsk_softmax_call;

typedef struct bsk_reduce_call {
  bsk_array in, out; // out has a column for each part
  bsk_row_partition partition;
  bsk_reduction reduction;
} bsk_reduce_call;

// How a kernel reads.
typedef enum bsk_row_access {
  BSK_READ_SINGLY,    // single elements of any type
  BSK_READ_ALONG,     // 16 bytes of a row
  BSK_READ_SKEWED,    // the same, of rows that may start and end anywhere
  BSK_READ_STAGED,    // skewed, and a whole dense row at once into shared memory
  BSK_READ_ACROSS,    // 16 bytes across rows
  BSK_READ_STRADDLING // the same, each from the two aligned chunks that it straddles
} bsk_row_access;

typedef struct bsk_row_kernels {
  bsk_kernel singly, along[BSK_WIDE_FLOATS], skewed[BSK_WIDE_FLOATS];
  bsk_kernel staged[BSK_WIDE_FLOATS]; // only the forward softmax has these
  bsk_kernel across[BSK_WIDE_FLOATS], straddling[BSK_WIDE_FLOATS]; // softmax has neither
} bsk_row_kernels;

BSK_BEGIN_DECLS
extern const bsk_row_kernels bsk_softmax_kernels, bsk_softmax_backward_kernels;
extern const bsk_row_kernels bsk_reduce_kernels;
BSK_END_DECLS
