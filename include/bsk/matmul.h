/* out = activation(alpha * a_scale * b_scale * A B + beta * out + bias)
 *
 * A is m x k, B is k x n and out is m x n, after transposition. Each may be dense or sparse. An
 * absent block of an input is never multiplied, and an absent block of the output is not written.
 * The padding of an input's edge blocks must be zero. A plan gives the same bits on every run of
 * the same extents, as long as those all pass the workspace or all leave it out.
 *
 * One input may be compressed 2:4, with its groups along k: A as stored, or B transposed. The
 * elements that it dropped are never multiplied, and it fixes its two extents as a layout does.
 *
 * A *grouped* product has offsets, a gathered input, a gated activation or block scales; see
 * docs/experts.md. One of its inputs, the weights, may be sparse or compressed. The other holds
 * tokens and is dense. It takes no i8, no tuning text and no bias for each token, and no batch but
 * its groups. A run may shorten the tokens alone, and needs no workspace. With a gate or a gradient
 * its beta must be 0.
 *
 *     A and B            out
 *     f16 or bf16        the same type, or f32
 *     f32                f32
 *     e4m3 and e5m2      f16, bf16 or f32 (A's and B's types may differ)
 *     i8                 i8, f16, bf16 or f32; or i32, which takes the exact sums as they are
 */
#ifndef BSK_MATMUL_H
#define BSK_MATMUL_H

#include "context.h"
#include "operand.h"
#include "plan.h"

BSK_BEGIN_DECLS

/* How many values a scale or a bias has. Rows and columns are the output's. Every matrix of a batch
 * uses the same values, but with BSK_RAGGED_M each group has its own b_scale and bias. */
typedef enum bsk_spread {
  BSK_ABSENT = 0,
  BSK_PER_TENSOR = 1, /* one */
  BSK_PER_ROW = 2,    /* m */
  BSK_PER_COL = 3,    /* n */

  /* Block scales of fp8 inputs, as bsk_quantise writes them: row by row over the input as it is
   * stored, and matrix after matrix. The tokens, whose k must be contiguous, take the first kind
   * and the weights the second. */
  BSK_PER_1X128 = 4,
  BSK_PER_128X128 = 5
} bsk_spread;

typedef enum bsk_activation {
  BSK_ACTIVATION_NONE = 0,
  BSK_ACTIVATION_RELU = 1,
  BSK_ACTIVATION_GELU = 2, /* x * Phi(x), by the error function */
  BSK_ACTIVATION_SILU = 3, /* x * sigmoid(x) */

  /* For a backward pass: x times the activation's derivative at `saved_input`. */
  BSK_ACTIVATION_RELU_GRADIENT = 4, /* the derivative is 1 in (0, relu_limit], and otherwise 0 */
  BSK_ACTIVATION_GELU_GRADIENT = 5,
  BSK_ACTIVATION_SILU_GRADIENT = 6,

  /* Gates: the product has 2 n columns [gate, up], and out is activation(gate) * up. */
  BSK_ACTIVATION_SWIGLU = 7, /* by SiLU */
  BSK_ACTIVATION_GEGLU = 8,

  /* The product is the gradient of a gate's n results. `saved_input` is its [gate, up], and out has
   * their gradients in 2 n columns. */
  BSK_ACTIVATION_SWIGLU_GRADIENT = 9,
  BSK_ACTIVATION_GEGLU_GRADIENT = 10
} bsk_activation;

typedef enum bsk_second_output {
  BSK_SECOND_OUTPUT_NONE = 0,
  BSK_SECOND_OUTPUT_PRE_ACTIVATION = 1 /* like `out`; before a gate, twice its row and stride */
} bsk_second_output;

/* Sharing one tile's sum among several thread blocks, which helps when tiles are few or uneven. The
 * parts go through the workspace and are added in a fixed order. The CPU path, the generic and the
 * sampled kernel, and tables made from a topology accept every mode and never split. Kernels that
 * need no workspace for it may split k in the automatic mode alone. */
typedef enum bsk_split_k {
  BSK_SPLIT_K_AUTO = 0, /* stream-K where it pays, in runs that pass the workspace */
  BSK_SPLIT_K_NONE = 1,
  BSK_SPLIT_K_ONE_KERNEL = 2,  /* `split_factor` parts a tile; the last to finish adds them */
  BSK_SPLIT_K_TWO_KERNELS = 3, /* the same parts, added by a second launch */
  BSK_SPLIT_K_STREAM = 4       /* parts of equal length, `split_factor` to a multiprocessor */
} bsk_split_k;

/* The extent that offsets on the device cut into groups. Group g has offsets[g] up to
 * offsets[g + 1], and may be empty. An offset is raised to the one before, and cut to the extent.
 * What lies in no group is neither used nor written. */
typedef enum bsk_ragged {
  BSK_RAGGED_NONE = 0,
  BSK_RAGGED_M =
      1, /* the rows of A and out, both as stored; B's batch has a matrix for each group */
  BSK_RAGGED_K = 2 /* the stored rows of A, transposed, and of B; out's batch has a matrix for each
                      group, and may be sparse. Its only epilogue is alpha and beta. */
} bsk_ragged;

/* The input whose stored rows are gathered: the product takes row sources[i] as its row i, and
 * zeros if there is no such row. Those rows must be tokens: A's m, or a ragged k. The operand
 * describes the memory, and scales go by its rows. */
typedef enum bsk_gathered {
  BSK_GATHERED_NONE = 0,
  BSK_GATHERED_A = 1,
  BSK_GATHERED_B = 2
} bsk_gathered;

typedef struct bsk_matmul_params {
  BSK_SIZE_FIELD(bsk_matmul_params);
  bsk_operand a, b, out; /* an extent that no layout fixes is a maximum; a run may use less */
  bsk_precision precision;
  bsk_spread a_scale; /* per tensor, row or block */
  bsk_spread b_scale; /* per tensor, column or block */
  bsk_spread bias;
  bsk_type bias_type; /* f16, bf16 or f32 (the default) */
  bsk_activation activation;
  bsk_second_output second_output;
  bsk_split_k split_k;
  int32_t split_factor; /* up to 256; 0 lets the plan choose */
  int32_t reserved;
  const char *variant; /* a name from bsk_matmul_variant; NULL lets the plan choose */
  const char *tuning;  /* a text from bsk_matmul_tune, which stands for the choices left open */
  bsk_ragged ragged;
  bsk_gathered gathered;
} bsk_matmul_params;

#define BSK_MATMUL(...) BSK_PARAMS(bsk_matmul_params, __VA_ARGS__)

typedef struct bsk_matmul_args {
  BSK_SIZE_FIELD(bsk_matmul_args);

  /* Device memory. The optional ones are given exactly when the plan asked for them. */
  const void *a, *b;
  void *out;
  const float *a_scale, *b_scale;
  const void *bias;
  void *second_output;

  /* Host values, read during the call. */
  const float *alpha;       /* NULL means 1. Into i32 it must be 1. */
  float beta;               /* with 0, `out` is never read. Into i32 it must be 0 or 1. */
  float relu_limit;         /* ReLU's upper bound; 0 means none */
  const int64_t *m, *n, *k; /* extents up to the planned ones, which NULL means. Strides stay. */

  void *workspace;
  size_t workspace_bytes;

  /* For an activation's gradient: what the activation was applied to, such as the forward pass's
   * second output. Device memory, laid out and typed like `out`. */
  const void *saved_input;

  /* Each is given exactly when that operand's layout is dynamic; see topology.h. The run then
   * needs the plan's workspace, in which it writes its tables. */
  const void *a_topology, *b_topology, *out_topology;

  /* Device memory, given exactly when the plan is ragged, or gathers. */
  const int32_t *offsets;     /* one more than the groups */
  const int32_t *sources;     /* one for each token of the product */
  const int64_t *source_rows; /* a host value: the gathered input's rows, if fewer than planned */
} bsk_matmul_args;

#define BSK_MATMUL_ARGS(...) BSK_PARAMS(bsk_matmul_args, __VA_ARGS__)

/* Chooses a variant and builds its tables. Its time follows the stored blocks. */
BSK_API bsk_status bsk_matmul_plan(bsk_context *context, const bsk_matmul_params *params,
                                   bsk_plan **plan);

/* Writes every element that `out` stores. Inputs may share memory; outputs may not. */
BSK_API bsk_status bsk_matmul(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream);

/* Whether bsk_matmul_plan would accept `params`, without building any table. Unless `variant` is
 * NULL, it receives the name of the variant that would run. */
BSK_API bsk_status bsk_matmul_check(const bsk_context *context, const bsk_matmul_params *params,
                                    const char **variant);

/* The names of all variants, from index 0 until NULL. Later releases may add and drop variants; a
 * plan that forces a dropped one chooses for itself, and logs a warning. */
BSK_API const char *bsk_matmul_variant(int index);

#define BSK_TUNING_BYTES 128

/* Times every variant and split-K mode that `params` leaves open, on scratch operands of its own,
 * and writes the fastest as one line of text. Store it, and pass it as `tuning` to later plans. A
 * text that no longer applies is ignored with a warning in the log. It refuses dynamic layouts and
 * grouped products. */
BSK_API bsk_status bsk_matmul_tune(bsk_context *context, const bsk_matmul_params *params,
                                   char text[BSK_TUNING_BYTES]);

BSK_END_DECLS

#endif
