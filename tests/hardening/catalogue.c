#include "hardening/describe.h"

#include "hardening/experts.h"
#include "hardening/serving.h"
#include "support/tensor.h"

ADAPT(matmul, bsk_matmul_plan)
ADAPT(attention, bsk_attention_plan)
ADAPT(attention_backward, bsk_attention_backward_plan)
ADAPT(softmax, bsk_softmax_plan)
ADAPT(softmax_backward, bsk_softmax_plan)
ADAPT(reduce, bsk_reduce_plan)
ADAPT(elementwise, bsk_elementwise_plan)
ADAPT(move, bsk_move_plan)
ADAPT(gather, bsk_gather_plan)
ADAPT(scatter, bsk_scatter_plan)
ADAPT(prune, bsk_prune_plan)
ADAPT(prune_check, bsk_prune_check_plan)
ADAPT(compress, bsk_compress_plan)
ADAPT(decompress, bsk_decompress_plan)
ADAPT(topology, bsk_topology_plan)
ADAPT(block_means, bsk_block_means_plan)
ADAPT(block_norms, bsk_block_norms_plan)

// Clearing padding takes no structs, so it borrows a move's.
static bsk_status plan_clear_padding(bsk_context *context, const void *params, bsk_plan **plan) {
  return bsk_clear_padding_plan(context, ((const bsk_move_params *)params)->out, plan);
}

static bsk_status run_clear_padding(const bsk_plan *plan, const void *args, bsk_stream stream) {
  return bsk_clear_padding(plan, ((const bsk_move_args *)args)->out, stream);
}

// So does transposing a topology.
static bsk_status plan_transpose_topology(bsk_context *context, const void *params,
                                          bsk_plan **plan) {
  const bsk_move_params *move = params;
  return bsk_transpose_topology_plan(context, move->in.layout, move->out.layout, plan);
}

static bsk_status run_transpose_topology(const bsk_plan *plan, const void *args,
                                         bsk_stream stream) {
  const bsk_move_args *move = args;
  return bsk_transpose_topology(plan, move->in, move->out, stream);
}

// ---- Sparse operands ----

static bsk_operand on_layout(call *it, int which, bsk_block_grid grid, bsk_type type) {
  if (!it->layouts[which])
    assert_ok(bsk_layout_random(grid, it->size.density, which, &it->layouts[which]));
  return bsk_batched(bsk_sparse(it->layouts[which], type), it->size.batch, 1);
}

static bsk_operand sparse(call *it, int32_t block, bsk_type type) {
  return on_layout(it, 0, bsk_grid(it->size.rows, it->size.cols, block), type);
}

static bsk_operand mirrored(call *it, int32_t block, bsk_type type) {
  return bsk_transposed(on_layout(it, 1, bsk_grid(it->size.cols, it->size.rows, block), type));
}

// The same blocks as sparse() has, in a topology.
static bsk_operand dynamic(call *it, int32_t block, bsk_type type) {
  const bsk_layout *fixed = sparse(it, block, type).layout;
  const int64_t row_blocks = bsk_layout_blocks(fixed) / bsk_layout_block_rows(fixed);
  if (!it->dynamic)
    assert_ok(bsk_layout_dynamic(bsk_layout_grid(fixed), BSK_CAPACITY(.row_blocks = row_blocks),
                                 &it->dynamic));
  return bsk_batched(bsk_sparse(it->dynamic, type), it->size.batch, 1);
}

static bsk_operand topology_of(const call *it) {
  return bsk_dense(1, (int64_t)bsk_topology_bytes(it->dynamic), BSK_U8);
}

#define READS_TOPOLOGY(op, name) POINTER(op, name, topology_of(it), READ | TOPOLOGY)

// ---- Matmul ----

void start_matmul(call *it) {
  START(matmul), WORKSPACE(matmul), VARIANTS(matmul, bsk_matmul_variant);
}

static void product(call *it, bsk_operand a, bsk_operand b, bsk_operand out) {
  start_matmul(it);
  OPERAND(matmul, a, a, READ), OPERAND(matmul, b, b, READ), OPERAND(matmul, out, out, WRITTEN);
  CHOICE(matmul, precision, 0), CHOICE(matmul, split_k, BSK_SPLIT_K_NONE);
  CHOICE(matmul, split_factor, 0), CHOICE(matmul, reserved, 0);
  EXTENT(matmul, m), EXTENT(matmul, n), EXTENT(matmul, k);
}

static void sparse_by_dense(call *it, int32_t block) {
  product(it, sparse(it, block, BSK_BF16), deep(it, BSK_BF16), tall(it, BSK_BF16));
}

static void with_epilogue(call *it, int32_t block) {
  sparse_by_dense(it, block);
  CHOICE(matmul, a_scale, BSK_PER_ROW),
      POINTER(matmul, a_scale, bsk_dense(1, it->size.rows, BSK_F32), READ);
  CHOICE(matmul, b_scale, BSK_PER_TENSOR), POINTER(matmul, b_scale, bsk_dense(1, 1, BSK_F32), READ);
  CHOICE(matmul, bias, BSK_PER_COL),
      POINTER(matmul, bias, bsk_dense(1, it->size.width, BSK_F16), READ);
  CHOICE(matmul, bias_type, BSK_F16), CHOICE(matmul, activation, BSK_ACTIVATION_RELU);
  CHOICE(matmul, second_output, BSK_SECOND_OUTPUT_PRE_ACTIVATION);
  POINTER(matmul, second_output, it->params.matmul.out, WRITTEN);
}

static void split_in_one_kernel(call *it, int32_t block) {
  sparse_by_dense(it, block);
  it->params.matmul.split_k = BSK_SPLIT_K_ONE_KERNEL;
}

static void sampled(call *it, int32_t block) {
  product(it, tall(it, BSK_F16), bsk_transposed(deep(it, BSK_F16)), sparse(it, block, BSK_F16));
}

static void split_in_two_kernels(call *it, int32_t block) {
  sampled(it, block);
  it->params.matmul.split_k = BSK_SPLIT_K_TWO_KERNELS;
}

static void all_sparse(call *it, int32_t block) {
  const bsk_operand b = on_layout(it, 1, bsk_grid(it->size.cols, it->size.cols, block), BSK_F16);
  product(it, sparse(it, block, BSK_F16), bsk_transposed(b), sparse(it, block, BSK_F16));
}

static void product_on_topology(call *it, int32_t block) {
  product(it, dynamic(it, block, BSK_BF16), deep(it, BSK_BF16), tall(it, BSK_BF16));
  READS_TOPOLOGY(matmul, a_topology);
}

static void sampled_on_topology(call *it, int32_t block) {
  product(it, tall(it, BSK_F16), bsk_transposed(deep(it, BSK_F16)), dynamic(it, block, BSK_F16));
  READS_TOPOLOGY(matmul, out_topology);
}

static void two_four_floats(call *it, int32_t block) {
  product(it, compressed(sparse(it, block, BSK_F16)), deep(it, BSK_F16), tall(it, BSK_F16));
}

static void two_four_integers(call *it, int32_t block) {
  (void)block;
  product(it, compressed(whole(it, BSK_I8)),
          bsk_transposed(dense(it, it->size.width, it->size.cols, BSK_I8)), tall(it, BSK_I32));
}

// ---- Attention. Small blocks come with a mask, a bias and lengths. ----

#define START_PASS(op) (START(op), WORKSPACE(op), VARIANTS(op, bsk_attention_variant))

void start_attention(call *it) { START_PASS(attention); }
void start_attention_backward(call *it) { START_PASS(attention_backward); }

#define ATTENTION(op, results)                                                                     \
  start_##op(it);                                                                                  \
  it->params.op.layout = sparse(it, block, BSK_BF16).layout;                                       \
  OPERAND(op, q, tall(it, BSK_BF16), READ), OPERAND(op, k, deep(it, BSK_BF16), READ);              \
  OPERAND(op, v, deep(it, BSK_BF16), READ), OPERAND(op, out, tall(it, BSK_BF16), results);         \
  POINTER(op, lse, column(it, BSK_F32), (results) == READ ? READ : WRITTEN | OPTIONAL);            \
  CHOICE(op, causality, 0), CHOICE(op, diagonal, 0), CHOICE(op, determinism, 0);                   \
  CHOICE(op, lengths, block < 128 ? BSK_LENGTHS_BOTH : BSK_LENGTHS_NONE);                          \
  if (block == 128) return;                                                                        \
  OPERAND(op, mask, mirrored(it, 32, BSK_U8), READ);                                               \
  OPERAND(op, bias, sparse(it, block, BSK_BF16), READ);                                            \
  POINTER(op, query_lengths, dense(it, 1, 1, BSK_I32), READ);                                      \
  POINTER(op, key_lengths, dense(it, 1, 1, BSK_I32), READ)

static void attention(call *it, int32_t block) { ATTENTION(attention, WRITTEN); }
static void backward_inputs(call *it, int32_t block) { ATTENTION(attention_backward, READ); }

static void attention_backward(call *it, int32_t block) {
  backward_inputs(it, block);
  OPERAND(attention_backward, d_out, tall(it, BSK_BF16), READ);
  OPERAND(attention_backward, d_q, tall(it, BSK_BF16), WRITTEN);
  OPERAND(attention_backward, d_k, deep(it, BSK_BF16), WRITTEN);
  OPERAND(attention_backward, d_v, deep(it, BSK_BF16), WRITTEN);
  if (block < 128)
    POINTER(attention_backward, d_bias, it->params.attention.bias, WRITTEN | OPTIONAL);
}

#define ON_TOPOLOGY(op)                                                                            \
  it->params.op.layout = dynamic(it, block, BSK_BF16).layout, READS_TOPOLOGY(op, topology);        \
  OPERAND(op, key_block_lengths, dense(it, 1, it->size.cols / block, BSK_I32), READ)

static void attention_on_topology(call *it, int32_t block) {
  attention(it, block);
  ON_TOPOLOGY(attention);
}

static void attention_backward_on_topology(call *it, int32_t block) {
  attention_backward(it, block);
  ON_TOPOLOGY(attention_backward);
}

// ---- Building topologies, each with a pattern for each matrix ----

static void topology(call *it, int32_t block, bsk_source source, bsk_operand in) {
  const bsk_block_grid grid = bsk_grid(it->size.rows, it->size.cols, block);
  assert_ok(bsk_layout_dynamic(
      bsk_grid_batched(grid, it->size.batch, 1),
      BSK_CAPACITY(.row_blocks = 3, .pattern_blocks = 2 * grid.rows / block), &it->dynamic));
  START(topology), WORKSPACE(topology), OPERAND(topology, in, in, READ);
  POINTER(topology, out, topology_of(it), WRITTEN | TOPOLOGY);
  POINTER(topology, tally, bsk_dense(1, 3, BSK_I64), WRITTEN | OPTIONAL | TOTAL);
  CHOICE(topology, source, source), CHOICE(topology, reserved, 0);
  CHOICE(topology, causality, 0), CHOICE(topology, diagonal, 0);
  it->params.topology.layout = it->dynamic;
}

static bsk_operand by_block(const call *it, int32_t block, bsk_type type) {
  return dense(it, it->size.rows / block, it->size.cols / block, type);
}

static void topology_from_columns(call *it, int32_t block) {
  topology(it, block, BSK_FROM_COLUMNS, dense(it, it->size.rows / block, 100, BSK_I64));
  OPERAND(topology, counts, dense(it, 1, it->size.rows / block, BSK_I32), READ);
}

static void topology_from_bsr(call *it, int32_t block) {
  topology(it, block, BSK_FROM_BSR, dense(it, 1, 200, BSK_I32));
  OPERAND(topology, offsets, dense(it, 1, it->size.rows / block + 1, BSK_I64), READ);
}

static void topology_from_mask(call *it, int32_t block) {
  topology(it, block, BSK_FROM_MASK, by_block(it, block, BSK_U8));
}

static void topology_from_top(call *it, int32_t block) {
  topology(it, block, BSK_FROM_TOP_OF_PATTERN, by_block(it, block, BSK_F32));
}

static void topology_from_share(call *it, int32_t block) {
  topology(it, block, BSK_FROM_SHARE_OF_ROW, by_block(it, block, BSK_BF16));
  it->params.topology.share = 0.3;
}

#define SUMMARY(op, values, results)                                                               \
  START(op), OPERAND(op, in, values, READ), OPERAND(op, out, results, WRITTEN);                    \
  CHOICE(op, block, block), CHOICE(op, reserved, 0)

static void block_means(call *it, int32_t block) {
  SUMMARY(block_means, tall(it, BSK_BF16),
          dense(it, it->size.rows / block, it->size.width, BSK_F32));
  OPERAND(block_means, lengths, dense(it, 1, it->size.rows / block, BSK_I32), READ);
}

static void block_norms(call *it, int32_t block) {
  SUMMARY(block_norms, dynamic(it, block, BSK_F16), by_block(it, block, BSK_F32));
  READS_TOPOLOGY(block_norms, topology);
}

// ---- Rows and elements. A block of 0 stands for a dense or transposed form. ----

static void softmax(call *it, int32_t block) {
  const bsk_operand x = block ? sparse(it, block, BSK_BF16) : mirrored(it, 32, BSK_F16);
  START(softmax), EXTENT(softmax, rows), EXTENT(softmax, cols);
  OPERAND(softmax, x, x, READ | IN_PLACE), OPERAND(softmax, y, x, WRITTEN);
  CHOICE(softmax, mask, BSK_SOFTMAX_CAUSAL), CHOICE(softmax, reserved, 0);
}

static void softmax_backward(call *it, int32_t block) {
  const bsk_operand x = block ? sparse(it, block, BSK_BF16) : tall(it, BSK_F32);
  START(softmax_backward), EXTENT(softmax_backward, rows), EXTENT(softmax_backward, cols);
  PARAMETER(softmax_backward, x, x, 0), OPERAND(softmax_backward, y, x, READ | IN_PLACE);
  POINTER(softmax_backward, dy, x, READ | IN_PLACE), POINTER(softmax_backward, dx, x, WRITTEN);
}

static void reduction(call *it, bsk_operand in, bsk_operand out, bsk_reduction kind) {
  START(reduce), WORKSPACE(reduce), EXTENT(reduce, rows), EXTENT(reduce, cols);
  OPERAND(reduce, in, in, READ), OPERAND(reduce, out, out, WRITTEN);
  CHOICE(reduce, reduction, kind), CHOICE(reduce, reserved, 0);
}

static void row_sums(call *it, int32_t block) {
  reduction(it, sparse(it, block, BSK_BF16), column(it, BSK_F32), BSK_REDUCTION_SUM);
}
static void column_maxima(call *it, int32_t block) {
  reduction(it, mirrored(it, block, BSK_F16), column(it, BSK_F16), BSK_REDUCTION_MAX);
}

static void one_long_row(call *it, int32_t block) {
  (void)block;
  reduction(it, dense(it, 1, it->size.rows * it->size.width, BSK_F32), dense(it, 1, 1, BSK_F32),
            BSK_REDUCTION_SUM);
}

static void elementwise(call *it, int32_t block) {
  START(elementwise), EXTENT(elementwise, rows), EXTENT(elementwise, cols);
  OPERAND(elementwise, a, sparse(it, block, BSK_F16), READ | IN_PLACE);
  OPERAND(elementwise, b, column(it, BSK_F32), READ);
  OPERAND(elementwise, out, sparse(it, block, BSK_F16), WRITTEN);
  CHOICE(elementwise, arithmetic, BSK_SUBTRACT), CHOICE(elementwise, reserved, 0);
}

// ---- Moves ----

static void move(call *it, bsk_operand in, bsk_operand out, bsk_mapping mapping) {
  const int shape = mapping == BSK_MAP_DIRECT ? 0 : ANY_SHAPE;
  START(move), EXTENT(move, rows), EXTENT(move, cols);
  OPERAND(move, in, in, READ | shape), OPERAND(move, out, out, WRITTEN | shape);
  CHOICE(move, mapping, mapping), CHOICE(move, reserved, 0);
}

static void pack(call *it, int32_t block) {
  move(it, whole(it, BSK_U8), sparse(it, block, BSK_U8), BSK_MAP_DIRECT);
}
static void unpack_and_convert(call *it, int32_t block) {
  move(it, sparse(it, block, BSK_F16), whole(it, BSK_BF16), BSK_MAP_DIRECT);
}
static void transpose(call *it, int32_t block) {
  move(it, mirrored(it, block, BSK_F16), sparse(it, block, BSK_F16), BSK_MAP_DIRECT);
}
static void sum_repeats(call *it, int32_t block) {
  move(it, sparse(it, block, BSK_F16), dense(it, it->size.rows, it->size.cols / 2, BSK_F16),
       BSK_MAP_SUM_REPEATS);
}
static void interleave(call *it, int32_t block) {
  move(it, dense(it, it->size.rows, it->size.cols / 2, BSK_U8), sparse(it, block, BSK_U8),
       BSK_MAP_INTERLEAVE);
}

static void clear_padding(call *it, int32_t block) {
  const bsk_operand values =
      on_layout(it, 0, bsk_grid(it->size.rows - 3, it->size.cols - 5, block), BSK_F16);
  it->plan = plan_clear_padding, it->run = run_clear_padding;
  it->params.move.out = values;
  note(it, &it->operands, "values", &it->params.move.out, ANY_SHAPE, values);
  note(it, &it->pointers, "values", &it->args.move.out, READ | WRITTEN, values);
}

// ---- Gather and scatter ----

#define INDEXED(op, values, indices, along)                                                        \
  START(op), EXTENT(op, in_rows), EXTENT(op, out_rows);                                            \
  OPERAND(op, in, values, READ | ANY_SHAPE), OPERAND(op, index, indices, READ);                    \
  OPERAND(op, out, values, WRITTEN | ANY_SHAPE);                                                   \
  POINTER(op, bad_indices, bsk_dense(1, 1, BSK_I64), READ | WRITTEN | OPTIONAL);                   \
  CHOICE(op, axis, along), CHOICE(op, reserved, 0)

static void gather_columns(call *it, int32_t block) {
  INDEXED(gather, sparse(it, block, BSK_F16), sparse(it, block, BSK_I32), BSK_AXIS_COL);
}

static void gather_rows(call *it, int32_t block) {
  INDEXED(gather, block ? sparse(it, block, BSK_F16) : tall(it, BSK_F16), column(it, BSK_I64),
          BSK_AXIS_ROW);
  OPERAND(gather, weights, column(it, BSK_F32), READ);
}

static void scatter(call *it, bsk_operand values, bsk_operand indices, bsk_axis along,
                    bsk_reduction kind) {
  INDEXED(scatter, values, indices, along);
  WORKSPACE(scatter), CHOICE(scatter, reduction, kind), CHOICE(scatter, start, 0);
}

static void scatter_columns(call *it, int32_t block) {
  scatter(it, sparse(it, block, BSK_F16), sparse(it, block, BSK_I32), BSK_AXIS_COL,
          BSK_REDUCTION_SUM);
}

static void scatter_rows(call *it, int32_t block) {
  scatter(it, block ? sparse(it, block, BSK_F16) : tall(it, BSK_F16), column(it, BSK_I32),
          BSK_AXIS_ROW, block ? BSK_REDUCTION_MAX : BSK_REDUCTION_SUM);
}

// ---- The memory-bound operations on a topology ----

static void softmax_on_topology(call *it, int32_t block) {
  const bsk_operand x = dynamic(it, block, BSK_BF16);
  START(softmax), READS_TOPOLOGY(softmax, topology);
  OPERAND(softmax, x, x, READ | IN_PLACE), OPERAND(softmax, y, x, WRITTEN);
}

static void softmax_backward_on_topology(call *it, int32_t block) {
  const bsk_operand x = dynamic(it, block, BSK_F16);
  START(softmax_backward), READS_TOPOLOGY(softmax_backward, topology);
  PARAMETER(softmax_backward, x, x, 0), OPERAND(softmax_backward, y, x, READ | IN_PLACE);
  POINTER(softmax_backward, dy, x, READ | IN_PLACE), POINTER(softmax_backward, dx, x, WRITTEN);
}

static void column_sums_on_topology(call *it, int32_t block) {
  reduction(it, bsk_transposed(dynamic(it, block, BSK_BF16)), dense(it, it->size.cols, 1, BSK_F32),
            BSK_REDUCTION_SUM);
  READS_TOPOLOGY(reduce, topology);
}

static void elementwise_on_topology(call *it, int32_t block) {
  START(elementwise), OPERAND(elementwise, a, dynamic(it, block, BSK_F16), READ | IN_PLACE);
  OPERAND(elementwise, b, column(it, BSK_F32), READ);
  OPERAND(elementwise, out, dynamic(it, block, BSK_F16), WRITTEN);
  READS_TOPOLOGY(elementwise, topology);
}

#define BETWEEN_TOPOLOGIES(op) READS_TOPOLOGY(op, in_topology), READS_TOPOLOGY(op, out_topology)

static void move_between_topologies(call *it, int32_t block) {
  move(it, dynamic(it, block, BSK_U8), dynamic(it, block, BSK_U8), BSK_MAP_DIRECT);
  BETWEEN_TOPOLOGIES(move);
}

static void gather_on_topology(call *it, int32_t block) {
  INDEXED(gather, dynamic(it, block, BSK_F16), dynamic(it, block, BSK_I32), BSK_AXIS_COL);
  BETWEEN_TOPOLOGIES(gather);
}

static void scatter_on_topology(call *it, int32_t block) {
  scatter(it, dynamic(it, block, BSK_F16), column(it, BSK_I32), BSK_AXIS_ROW, BSK_REDUCTION_SUM);
  BETWEEN_TOPOLOGIES(scatter);
}

// A square grid is its own transpose.
static void transpose_topology(call *it, int32_t block) {
  const bsk_block_grid grid = bsk_grid(it->size.rows, it->size.rows, block);
  const int64_t blocks = bsk_layout_blocks(on_layout(it, 0, grid, BSK_U8).layout);
  assert_ok(bsk_layout_dynamic(grid, BSK_CAPACITY(.pattern_blocks = blocks), &it->dynamic));
  it->plan = plan_transpose_topology, it->run = run_transpose_topology;
  it->params.move.in.layout = it->params.move.out.layout = it->dynamic;
  READS_TOPOLOGY(move, in), POINTER(move, out, topology_of(it), WRITTEN | TOPOLOGY);
}

// ---- 2:4 ----

static void prune(call *it, int32_t block) {
  START(prune), CHOICE(prune, pruning, BSK_PRUNING_TILE), CHOICE(prune, reserved, 0);
  OPERAND(prune, in, sparse(it, block, BSK_F16), READ | IN_PLACE);
  OPERAND(prune, out, sparse(it, block, BSK_F16), WRITTEN);
}

static void prune_check(call *it, int32_t block) {
  START(prune_check), OPERAND(prune_check, in, sparse(it, block, BSK_I8), READ | ANY_SHAPE);
  POINTER(prune_check, offender, bsk_dense(1, 1, BSK_I64), WRITTEN);
}

static void compress(call *it, int32_t block) {
  START(compress), OPERAND(compress, in, mirrored(it, block, BSK_F16), READ);
  OPERAND(compress, out, compressed(whole(it, BSK_F16)), WRITTEN);
}

static void decompress(call *it, int32_t block) {
  START(decompress), OPERAND(decompress, in, compressed(sparse(it, block, BSK_I8)), READ);
  OPERAND(decompress, out, whole(it, BSK_I8), WRITTEN);
}

// ---- The list ----

#define ENTRY(describe, block) {#describe " " #block, describe, block}

static const struct {
  const char *name;
  void (*describe)(call *it, int32_t block);
  int32_t block;
} entries[] = {
    ENTRY(sparse_by_dense, 16),
    ENTRY(sparse_by_dense, 32),
    ENTRY(sparse_by_dense, 64),
    ENTRY(sparse_by_dense, 128),
    ENTRY(with_epilogue, 64),
    ENTRY(with_epilogue, 128),
    ENTRY(split_in_one_kernel, 64),
    ENTRY(split_in_two_kernels, 128),
    ENTRY(sampled, 16),
    ENTRY(sampled, 128),
    ENTRY(all_sparse, 64),
    ENTRY(product_on_topology, 32),
    ENTRY(product_on_topology, 128),
    ENTRY(sampled_on_topology, 64),
    ENTRY(two_four_floats, 128),
    ENTRY(two_four_integers, 0),
    ENTRY(attention, 32),
    ENTRY(attention, 128),
    ENTRY(attention_backward, 64),
    ENTRY(attention_backward, 128),
    ENTRY(attention_on_topology, 32),
    ENTRY(attention_backward_on_topology, 128),
    ENTRY(paged_attention, 128),
    ENTRY(e4m3_attention, 64),
    ENTRY(packed_attention, 128),
    ENTRY(packed_attention_backward, 128),
    ENTRY(low_block_attention_backward, 32),
    ENTRY(scored_attention, 128),
    ENTRY(scored_attention_backward, 64),
    ENTRY(attention_merge, 0),
    ENTRY(topology_from_columns, 16),
    ENTRY(topology_from_bsr, 16),
    ENTRY(topology_from_mask, 32),
    ENTRY(topology_from_top, 16),
    ENTRY(topology_from_share, 16),
    ENTRY(block_means, 64),
    ENTRY(block_norms, 128),
    ENTRY(softmax, 16),
    ENTRY(softmax, 0),
    ENTRY(softmax_backward, 64),
    ENTRY(softmax_backward, 0),
    ENTRY(row_sums, 32),
    ENTRY(column_maxima, 64),
    ENTRY(one_long_row, 0),
    ENTRY(elementwise, 32),
    ENTRY(pack, 32),
    ENTRY(unpack_and_convert, 16),
    ENTRY(transpose, 64),
    ENTRY(sum_repeats, 32),
    ENTRY(interleave, 64),
    ENTRY(clear_padding, 64),
    ENTRY(gather_columns, 32),
    ENTRY(gather_rows, 0),
    ENTRY(gather_rows, 64),
    ENTRY(scatter_columns, 32),
    ENTRY(scatter_rows, 0),
    ENTRY(scatter_rows, 64),
    ENTRY(softmax_on_topology, 64),
    ENTRY(softmax_backward_on_topology, 16),
    ENTRY(column_sums_on_topology, 32),
    ENTRY(elementwise_on_topology, 32),
    ENTRY(move_between_topologies, 16),
    ENTRY(gather_on_topology, 32),
    ENTRY(scatter_on_topology, 64),
    ENTRY(transpose_topology, 16),
    ENTRY(prune, 64),
    ENTRY(prune_check, 64),
    ENTRY(compress, 64),
    ENTRY(decompress, 128),
    ENTRY(gated_groups, 0),
    ENTRY(gated_groups, 64),
    ENTRY(gradient_of_gates, 128),
    ENTRY(sums_of_groups, 0),
    ENTRY(sums_of_groups, 32),
    ENTRY(scaled_groups, 128),
    ENTRY(route, 4),
    ENTRY(combine, 4),
    ENTRY(combine_backward, 0),
    ENTRY(quantise, 1),
    ENTRY(quantise, 128),
};

int call_count(void) { return COUNT_OF(entries); }

const char *call_name(int index) { return entries[index].name; }

call call_new(int index, scale size) {
  call it = {.name = entries[index].name, .size = size};
  entries[index].describe(&it, entries[index].block);
  return it;
}

void call_free(call *it) {
  for (size_t i = 0; i < COUNT_OF(it->layouts); i++) bsk_layout_destroy(it->layouts[i]);
  bsk_layout_destroy(it->dynamic);
}

bool plan_next_variant(bsk_context *context, call *it, int *next, bsk_plan **plan) {
  for (;;) {
    const int index = (*next)++;
    const char *variant = index && it->variants ? it->variants(index - 1) : NULL;
    if (it->variant) FIELD(const char *, it, it->variant) = variant;
    if (index && !variant) return false;
    const bsk_status status = it->plan(context, &it->params, plan);
    if (status == BSK_OK) return true;
    if (!variant || status != BSK_ERROR_UNSUPPORTED)
      fail_test("%s: %s", it->name, bsk_error_message());
  }
}
