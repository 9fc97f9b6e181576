/* Gather and scatter, as torch.gather and torch.scatter define them. Along columns:
 *
 *     gather      out[i][j] = weights[i][j] * in[i][index[i][j]]
 *     scatter     out[i][index[i][j]] = weights[i][j] * in[i][j]
 *
 * Gather's out and scatter's in are the listed operand. `index` (i32 or i64) and the optional
 * `weights` have its layout and orientation, or are dense, and then an extent of 1 broadcasts. So
 * an index of n x 1 along rows moves whole rows, as expert routing does.
 *
 * The other operand is the addressed one, with any layout and the same type. Off the axis it is at
 * least as large as the listed one, or has a batch or heads of 1, which serves all. Its absent
 * blocks read as 0 and drop what is written. An index out of range does the same, and is counted.
 *
 * Gather and the summing scatter are each other's gradient. */
#ifndef BSK_GATHER_H
#define BSK_GATHER_H

#include "reduce.h"

BSK_BEGIN_DECLS

typedef enum bsk_axis {
  BSK_AXIS_COL = 0,
  BSK_AXIS_ROW = 1,
  BSK_AXIS_HEAD = 2,
  BSK_AXIS_BATCH = 3
} bsk_axis;

/* ---- Gather ---- */

typedef struct bsk_gather_params {
  BSK_SIZE_FIELD(bsk_gather_params);
  bsk_operand in, index, out; /* in and out have any type */
  bsk_operand weights;        /* optional; it, in and out are then f16, bf16 or f32 */
  bsk_axis axis;
  int32_t reserved;
} bsk_gather_params;

#define BSK_GATHER(...) BSK_PARAMS(bsk_gather_params, __VA_ARGS__)

typedef struct bsk_gather_args {
  BSK_SIZE_FIELD(bsk_gather_args);
  const void *in, *index, *weights;
  void *out;
  /* Optional device memory. It rises by one for each listed element whose index is out of range. */
  uint64_t *bad_indices;
  /* On the host: a dense operand's rows, up to the planned ones (NULL). */
  const int64_t *in_rows, *out_rows;
  const void *in_topology, *out_topology; /* each exactly when that layout is dynamic */
} bsk_gather_args;

#define BSK_GATHER_ARGS(...) BSK_PARAMS(bsk_gather_args, __VA_ARGS__)

/* Plans a gather. The indices themselves come with each run. */
BSK_API bsk_status bsk_gather_plan(bsk_context *context, const bsk_gather_params *params,
                                   bsk_plan **plan);

/* Writes every element that `out` stores. */
BSK_API bsk_status bsk_gather(const bsk_plan *plan, const bsk_gather_args *args, bsk_stream stream);

/* ---- Scatter ---- */

typedef enum bsk_scatter_start {
  BSK_SCATTER_FROM_NOTHING = 0, /* `out` is never read; places that no index reaches become zero */
  BSK_SCATTER_FROM_OUT = 1      /* they keep their values, and the others' take part in reducing */
} bsk_scatter_start;

/* Where indices repeat, a GPU takes them in no fixed order. Which element overwrites the others,
 * and the rounding of a float sum, may then differ between runs. */
typedef struct bsk_scatter_params {
  BSK_SIZE_FIELD(bsk_scatter_params);
  bsk_operand in, index, out;
  bsk_operand weights; /* optional, for sums; it, in and out are then f16, bf16 or f32 */
  bsk_axis axis;
  /* Overwriting takes any type; sum and maximum take f16, bf16, f32, f64, i32 and i64. The 16-bit
   * floats are summed in f32, and integers wrap around. */
  bsk_reduction reduction;
  bsk_scatter_start start;
  int32_t reserved;
} bsk_scatter_params;

#define BSK_SCATTER(...) BSK_PARAMS(bsk_scatter_params, __VA_ARGS__)

typedef struct bsk_scatter_args {
  BSK_SIZE_FIELD(bsk_scatter_args);
  const void *in, *index, *weights;
  void *out;
  uint64_t *bad_indices;             /* as for gather */
  const int64_t *in_rows, *out_rows; /* as for gather */
  void *workspace;
  size_t workspace_bytes;
  const void *in_topology, *out_topology; /* each exactly when that layout is dynamic */
} bsk_scatter_args;

#define BSK_SCATTER_ARGS(...) BSK_PARAMS(bsk_scatter_args, __VA_ARGS__)

/* Plans a scatter. A sum of f16 or bf16 may need a workspace. */
BSK_API bsk_status bsk_scatter_plan(bsk_context *context, const bsk_scatter_params *params,
                                    bsk_plan **plan);

/* Sends every element that `in` stores to its place in `out`. */
BSK_API bsk_status bsk_scatter(const bsk_plan *plan, const bsk_scatter_args *args,
                               bsk_stream stream);

/* ---- The addressed operand's layout ---- */

typedef struct bsk_indices {
  BSK_SIZE_FIELD(bsk_indices);
  bsk_operand index;  /* with the listed operand's rows and columns */
  const void *values; /* in the context's memory */
  bsk_axis axis;
  int32_t reserved;
} bsk_indices;

#define BSK_INDICES(...) BSK_PARAMS(bsk_indices, __VA_ARGS__)

/* Stores each block of `grid` that an index reaches. Indices out of range reach none. It runs after
 * the work queued on `stream` and waits, and meanwhile holds one bit for every block of `grid`. */
BSK_API bsk_status bsk_layout_from_indices(bsk_context *context, bsk_block_grid grid,
                                           const bsk_indices *indices, bsk_stream stream,
                                           bsk_layout **layout);

BSK_END_DECLS

#endif
