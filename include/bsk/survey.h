/* Layouts from values, which stay on their device. */
#ifndef BSK_SURVEY_H
#define BSK_SURVEY_H

#include "context.h"
#include "operand.h"

BSK_BEGIN_DECLS

/* A block of zeros, of either sign, is never kept. Blocks are ranked by their Frobenius norm; one
 * that holds a NaN ranks first, and of equals the earlier wins. */
typedef enum bsk_selection {
  BSK_KEEP_NONZERO = 0,
  BSK_KEEP_LARGEST = 1,        /* up to `count` blocks of each matrix */
  BSK_KEEP_LARGEST_PER_ROW = 2 /* up to `count` blocks of each block row */
} bsk_selection;

typedef struct bsk_survey {
  BSK_SIZE_FIELD(bsk_survey);
  bsk_operand operand; /* of any type: dense, or packed at any block size */
  const void *values;  /* in the context's memory */
  int32_t block;       /* of the new layout */
  bsk_selection selection;
  int64_t count;
} bsk_survey;

#define BSK_SURVEY(...) BSK_PARAMS(bsk_survey, __VA_ARGS__)

/* The layout has the operand's extents after transposition, and a pattern for each of its matrices.
 * The call runs after the work queued on `stream`, and waits. */
BSK_API bsk_status bsk_layout_from_values(bsk_context *context, const bsk_survey *survey,
                                          bsk_stream stream, bsk_layout **layout);

BSK_END_DECLS

#endif
