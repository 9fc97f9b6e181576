/* An operand describes a batch of matrices in memory, without pointing to them. */
#ifndef BSK_OPERAND_H
#define BSK_OPERAND_H

#include "layout.h"

BSK_BEGIN_DECLS

typedef enum bsk_format {
  BSK_NO_FORMAT = 0, /* an optional operand that was left out */
  BSK_FORMAT_DENSE = 1,
  BSK_FORMAT_BLOCKS = 2,
  /* Compressed 2:4, with or without blocks: see two_four.h. The meaning of its bytes is fixed for
   * good, and another encoding would get another number, so store this one beside them. */
  BSK_FORMAT_2_4_V1 = 3
} bsk_format;

typedef enum bsk_orientation { BSK_AS_STORED = 0, BSK_TRANSPOSED = 1 } bsk_orientation;

/* Start from bsk_dense() or bsk_sparse(), then change what differs. A zero here is literal.
 *
 * Extents and strides describe the matrix as it is stored, and count elements. Matrix (i, h) of the
 * batch starts at i * batch_stride + h * head_stride. An input's level of 1 broadcasts.
 *
 * Where a layout has a pattern for each matrix of a level, it places their blocks itself: the
 * operand has the same extent there, and a stride of 0. */
typedef struct bsk_operand {
  bsk_format format;
  bsk_type type;
  bsk_orientation orientation;
  int32_t alignment;        /* in bytes, that each run's pointer promises; below 16 is slower */
  const bsk_layout *layout; /* NULL if there are no blocks */
  int64_t batch, heads, rows, cols;
  int64_t batch_stride, head_stride;
  int64_t row_stride; /* dense only; fastest as a multiple of 16 bytes */
  int64_t reserved[6];
} bsk_operand;

/* One row-major matrix without gaps, aligned to 16 bytes. */
BSK_API bsk_operand bsk_dense(int64_t rows, int64_t cols, bsk_type type);

/* The packed values of a layout, aligned to 16 bytes. */
BSK_API bsk_operand bsk_sparse(const bsk_layout *layout, bsk_type type);

/* The compressed form of a dense or sparse operand, with groups along the rows as they are stored.
 * `format` is BSK_FORMAT_2_4_V1. The batch is kept, without gaps; other strides between matrices
 * must be multiples of 16 bytes, as must the alignment. */
BSK_API bsk_operand bsk_compressed(bsk_operand operand, bsk_format format);

/* The same memory, read or written as its transpose. */
BSK_API bsk_operand bsk_transposed(bsk_operand operand);

/* batch * heads such matrices, one after another, the head running fastest. */
BSK_API bsk_operand bsk_batched(bsk_operand operand, int64_t batch, int64_t heads);

/* Bytes from an operand's first element to the end of its last: what to allocate for it. 0 if it is
 * empty or invalid. */
BSK_API size_t bsk_operand_bytes(bsk_operand operand);

BSK_END_DECLS

#endif
