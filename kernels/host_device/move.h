// Filling one operand from another, square by square.
#pragma once

#include <bsk/move.h>

#include "host_device/squares.h"

typedef struct bsk_place_map {
  bsk_mapping mapping;
  bsk_place smaller; // on each axis, the lesser of the two operands' extents
  bsk_place factors; // the greater over the lesser
  int64_t terms;     // elements of the input that are summed into one of the output
} bsk_place_map;

typedef struct bsk_transfer_call {
  bsk_array in, out; // in.data may be NULL, which reads as absent
  bsk_tiling tiling; // of out
  bsk_place_map map;
  uint64_t fill_bits; // the fill in out's type, repeated
  double fill;
  int32_t element_bytes; // of out
  bool transposes;       // the two differ in orientation
  int64_t in_bytes;      // from in's first element to the end of its last
} bsk_transfer_call;

// Takes this axis's digit out of `term`.
BSK_INLINE int64_t bsk_source_along(bsk_mapping mapping, int64_t at, int64_t smaller,
                                    int64_t factor, int64_t *term) {
  if (factor == 1) return at;
  if (mapping == BSK_MAP_REPEAT) return at % smaller;
  if (mapping == BSK_MAP_INTERLEAVE) return at / factor;
  const int64_t copy = *term % factor;
  *term /= factor;
  return mapping == BSK_MAP_SUM_REPEATS ? copy * smaller + at : at * factor + copy;
}

// The offset in the input of one term of the output's element, or -1 if it is absent.
BSK_INLINE int64_t bsk_transfer_source(const bsk_transfer_call *call, bsk_place at, int64_t term) {
  const bsk_mapping mapping = call->map.mapping;
  const bsk_place *smaller = &call->map.smaller, *factors = &call->map.factors;
  if (!call->in.data) return -1;
  if (mapping == BSK_MAP_SPLIT) {
    at.col += at.head % factors->col * smaller->col;
    at.head /= factors->col;
  } else if (mapping == BSK_MAP_MERGE) {
    at.head = at.head * factors->col + at.col / smaller->col;
    at.col %= smaller->col;
  } else if (mapping != BSK_MAP_DIRECT) {
    at.col = bsk_source_along(mapping, at.col, smaller->col, factors->col, &term);
    at.row = bsk_source_along(mapping, at.row, smaller->row, factors->row, &term);
    at.head = bsk_source_along(mapping, at.head, smaller->head, factors->head, &term);
    at.batch = bsk_source_along(mapping, at.batch, smaller->batch, factors->batch, &term);
  }
  return bsk_locate(&call->in.view, at);
}

BSK_INLINE bool bsk_copies_bits(const bsk_transfer_call *call) {
  return call->in.view.type == call->out.view.type && call->map.terms == 1;
}

// A thread that sums keeps its pieces in registers, so it takes fewer.
enum { BSK_SUMMED_PIECES = 4 };

// A block with padding, and how much of it lies inside the matrix.
typedef struct bsk_edge_block {
  int32_t block;
  int16_t rows, cols;
} bsk_edge_block;

typedef struct bsk_padding_call {
  bsk_array values;
  const bsk_edge_block *edges;
  int64_t edge_count, slab_heads;
  int32_t element_bytes;
} bsk_padding_call;

// The first byte of an edge block, counted through all slabs.
BSK_INLINE char *bsk_edge_start(const bsk_padding_call *call, int64_t index) {
  const bsk_view *view = &call->values.view;
  const int64_t slab = index / call->edge_count;
  const int64_t offset = bsk_view_matrix(view, slab / call->slab_heads, slab % call->slab_heads) +
                         bsk_view_block(view, call->edges[index % call->edge_count].block);
  return (char *)call->values.data + offset * call->element_bytes;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_copy_kernels[BSK_ELEMENT_SIZES];
extern const bsk_kernel bsk_transpose_kernels[BSK_ELEMENT_SIZES];
extern const bsk_kernel bsk_unaligned_copy_kernels[BSK_ELEMENT_SIZES]; // which also transpose
extern const bsk_kernel bsk_convert_kernel, bsk_sum_terms_kernel;
extern const bsk_kernel bsk_transfer_generic_kernel, bsk_padding_kernel;
BSK_END_DECLS
